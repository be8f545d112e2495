"""Rules that a user brings, as candidates, and whether they are independent of the rows."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from numbers import Real
from typing import Any

import numpy as np

from surrpolicy.core.rows import Block, Rows, Sums
from surrpolicy.data.arm_benchmarks import Always
from surrpolicy.data.benchmarks import Benchmarks
from surrpolicy.data.study import LEAST_ROWS
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.actions import Actions
from surrpolicy.evaluation.evaluation import Candidate
from surrpolicy.report.vocabulary import Vocabulary
from surrpolicy.rules.digest import Digest
from surrpolicy.rules.rule import MADE_FROM, PolicyRule
from surrpolicy.scores.scores import Scores

_MOST_BENCHMARKS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Given:
    """A rule read onto the rows.

    ``seen`` says whether it was learned on them. It is None where that cannot be told, as for a
    bare vector.
    """

    rows: Rows
    candidate: Candidate
    seen: bool | None

    @classmethod
    def read(
        cls,
        scores: Scores,
        rows: Rows,
        given: Any,
        key: str,
        words: Vocabulary,
        share: float | None,
    ) -> "Given":
        """Read any benchmark but a fit. ``share`` is that of "random" under a budget."""
        count = len(scores.labels)
        random = ("random", 1 - 1 / count) if share is None else (f"random ({share:.3g})", share)
        named = {"everyone": (words.everyone, 1.0), "nobody": (words.nobody, 0.0), "random": random}
        if count > 2:
            del named["everyone"]
        named |= {entry[0].casefold(): entry for entry in named.values()}
        reader = Benchmarks(study=scores.study, named=named, labels=scores.labels)
        sources = [given, getattr(given, "__self__", None)]
        watched = _watched(given, sources) if callable(given) else given
        rows, benchmark = reader.attach(rows, watched, key)
        seen: bool | None = None
        if digest := next(filter(None, map(_digest_of, sources)), None):
            seen = digest.recognises(scores.study, scores.rows)
        elif isinstance(given, Real | Always | Mapping) or (
            isinstance(given, str) and given not in scores.study.data.columns
        ):
            seen = False
        candidate = Candidate(name=benchmark.name, actions=benchmark)
        return cls(rows=rows, candidate=candidate, seen=seen)

    def distance(self, actions: Actions) -> int:
        """On how many rows it departs from these actions."""
        return distance(self.rows, self.candidate.actions, actions)

    def independent(self, remedy: str) -> Candidate:
        """The candidate, unless it was learned on these rows."""
        if self.seen:
            raise PolicyError(
                "The given rule was learned on these rows, or on many of them, so they would "
                f"flatter it. {remedy}"
            )
        return self.candidate


def as_list(benchmark: Any) -> list[Any] | None:
    """The benchmarks of a list of them, or None if this is one benchmark."""
    if not isinstance(benchmark, list | tuple) or len(benchmark) > _MOST_BENCHMARKS:
        return None
    if not benchmark:
        raise PolicyError(f"Give from 1 to {_MOST_BENCHMARKS} benchmarks, not 0.")
    numeric = all(isinstance(value, Real | np.bool_) for value in benchmark)
    vector = numeric and len(benchmark) >= LEAST_ROWS and set(benchmark) <= {0, 1}
    return None if vector else list(benchmark)


def distance(rows: Rows, first: Actions, second: Actions) -> int:
    """On how many rows two rules differ."""
    return int(rows.sum(partial(_differences, first, second))[0])


def _watched(function: Callable[[Any], Any], results: list[Any]) -> Callable[[Any], Any]:
    """The function, keeping its first result, which may be a rule's marked decisions."""
    count = len(results)

    @wraps(function)
    def watched(frame: Any) -> Any:
        result = function(frame)
        results[count:] = results[count:] or [result]
        return result

    watched.__name__ = getattr(function, "__name__", "<function>")
    return watched


def _digest_of(source: Any) -> Digest | None:
    if isinstance(source, PolicyRule):
        return source.digest
    if mark := getattr(source, "attrs", {}).get(MADE_FROM):
        return Digest.from_json(json.loads(mark))
    return None


def _differences(first: Actions, second: Actions, block: Block) -> Sums:
    return (np.count_nonzero((first(block) != second(block)).any(axis=1)),)
