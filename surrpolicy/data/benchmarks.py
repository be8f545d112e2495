"""Rules that a user brings, as each row's probability of being acted on."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data import arm_benchmarks
from surrpolicy.data.arms import YES_AND_NO, is_label, key_of
from surrpolicy.data.request import is_dask
from surrpolicy.data.study import RowFunction, Study, align, shape_of
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import as_labels, as_numbers, column, normalise, quoted, read_column
from surrpolicy.formula.condition import parse_condition
from surrpolicy.formula.expression import PROBED_ROWS, Term
from surrpolicy.formula.labels import check_labels
from surrpolicy.formula.names import Names
from surrpolicy.formula.split import Parser
from surrpolicy.report import vocabulary


@dataclass(frozen=True, kw_only=True, eq=False)
class Benchmark:
    """A named rule: the same ``chances`` on every row, or else the rows' column ``key``.

    That column holds the chance of acting, or among a ``count`` above two the action's number.
    """

    name: str
    chances: tuple[float, ...] | None = None
    key: str = ""
    count: int = 2

    def __call__(self, block: Block) -> Array:
        """Each row's chance of each action but the control."""
        if self.chances is not None:
            return np.broadcast_to(self.chances, (len(block["position"]), len(self.chances)))
        values = block[self.key][:, None]
        return values if self.count == 2 else values == np.arange(1, self.count)


@dataclass(frozen=True, kw_only=True, eq=False)
class Benchmarks:
    """Reads benchmarks for one study.

    ``named`` maps words to their names and their chances of acting, which several arms share
    equally. ``labels`` are the actions as the data spells them, the control first.
    """

    study: Study
    named: Mapping[str, tuple[str, float]]
    labels: tuple[Any, ...]

    @property
    def _lazy(self) -> bool:
        return is_dask(self.study.data)

    def attach(self, rows: Rows, given: Any, key: str) -> tuple[Rows, Benchmark]:
        """The benchmark, and the rows with any column that it needs."""
        others = len(self.labels) - 1
        if isinstance(given, arm_benchmarks.Always):
            label = self.labels[arm_benchmarks.number_of(given.label, self.labels)]
            chances = arm_benchmarks.shares_of({label: 1}, self.labels)
            return rows, Benchmark(name=vocabulary.always(label), chances=chances)
        if isinstance(given, Mapping):
            chances = arm_benchmarks.shares_of(given, self.labels)
            shares = ", ".join(f"{label}: {float(share):.3g}" for label, share in given.items())
            return rows, Benchmark(name=f"random ({shares})", chances=chances)
        if arm_benchmarks.is_best_arm(given):
            raise PolicyError(
                "The best arm is picked on these rows, so only test_against() and "
                "value_ci(relative_to=) can take it. Name one arm with always(label)."
            )
        if isinstance(given, str) and (word := given.strip().casefold()) in self.named:
            name, chance = self.named[word]
            return rows, Benchmark(name=name, chances=(chance / others,) * others)
        if isinstance(given, Real | np.bool_):
            if others > 1:
                raise PolicyError(
                    f"The benchmark {given} is ambiguous with several arms, where a number could "
                    f"be a label or a share. {self._choices()}"
                )
            self._check_not_label(given)
            if not 0 <= float(given) <= 1:
                raise PolicyError(f"The benchmark {given} must be a probability, from 0 to 1.")
            return rows, Benchmark(name=f"random ({float(given):.3g})", chances=(float(given),))
        name, function = self._reader(given)
        return self.study.attach(rows, key, function), Benchmark(
            name=name, key=key, count=others + 1
        )

    def _check_not_label(self, number: Any) -> None:
        """Refuse a number that names one arm as a label, and another as a probability."""
        arms = set(map(key_of, self.study.coding.tally.all_arms))
        keys = list(map(key_of, self.labels))
        if isinstance(number, bool | np.bool_) or float(number) not in arms | set(keys):
            return
        if number not in (0, 1) or keys[int(number)] != number:
            raise PolicyError(
                f"The benchmark {number} is ambiguous: a number is a probability of acting, but "
                f"this one is also a label in the data. Write 'everyone' for {self.labels[1]!r} or "
                f"'nobody' for {self.labels[0]!r}."
            )

    def _reader(self, given: Any) -> tuple[str, RowFunction]:
        if isinstance(given, str):
            self._check_known_beforehand(term := self._condition(given))
            name, source = given, partial(_evaluate, term, self._lazy)
        elif hasattr(given, "acts"):
            name, source = "given rule", partial(_call, self._as_here(given), True)
        elif callable(given):
            name = getattr(given, "__name__", "<")
            name, source = "given function" if "<" in name else name, partial(_call, given, False)
        elif self._lazy:
            raise PolicyError("With a Dask frame, give a benchmark as a condition or a function.")
        elif np.iterable(given):
            name, source = (
                str(getattr(given, "name", None) or "given vector"),
                partial(_pick, given),
            )
        else:
            raise PolicyError(f"{given!r} is not a benchmark. {self._choices()}")
        chances = partial(_chances, name, source, self.labels, not self._lazy)
        return name, partial(_row_by_row, name, chances) if self._lazy else chances

    def _condition(self, text: str) -> Term:
        columns = self.study.data.columns
        if text in columns:
            return Term.of_column(text)
        if len(self.labels) > 2 and key_of(text) in ("everyone", *map(key_of, self.labels)):
            raise PolicyError(
                f"{text!r} is no benchmark with several arms. To give everyone one of "
                f"{listing(self.labels, 20)}, write always(label)."
            )
        if re.fullmatch(r"[\w\s]*", text) and not re.search(r"\b(not|and|or|in)\b", text):
            Parser(Names(columns, self.study.data, {})).spelled(text)
            raise PolicyError(f"{text!r} is neither a benchmark nor a column. {self._choices()}")
        term = parse_condition(text, self.study.data)
        check_labels(term.labels, self.study.data)
        return term

    def _as_here(self, rule: Any) -> Callable[[pd.DataFrame], pd.Series]:
        """Whether a saved rule takes this study's action, which may be its other one."""
        own, theirs = (tuple(map(key_of, labels)) for labels in (self.labels, rule.labels))
        if len(own) > 2:
            for label in rule.labels:
                arm_benchmarks.number_of(label, self.labels)
            return rule.decide
        # In a rule for payoffs or choices 1 means acting, whichever arm is treated here.
        if theirs == own[::-1] and set(own) != {0, 1}:
            return partial(_opposite, rule.acts)
        if theirs != own and not all(pair[::-1] in YES_AND_NO for pair in (own, theirs)):
            raise PolicyError(
                f"The given rule chooses between {listing(rule.labels)}, but here the actions are "
                f"{listing(self.labels)}. If its {rule.labels[1]!r} means {self.labels[1]!r}, pass "
                "rule.acts."
            )
        return rule.acts

    def _check_known_beforehand(self, term: Term) -> None:
        """Doubly robust scores value only rules that look at neither treatment nor outcome."""
        reader = self.study.coding.reader
        if reader.binary is None or "outcome" not in reader.numbers:
            return
        for answer in (reader.binary, reader.numbers["outcome"]):
            if set(term.columns).issuperset(answer.columns):
                raise PolicyError(
                    f"The benchmark {term.name!r} uses {answer.name!r}, the outcome or the "
                    "treatment. A rule may use only what is known beforehand."
                )

    def _choices(self) -> str:
        if len(self.labels) > 2:
            return arm_benchmarks.CHOICES
        return (
            f"Give one of {listing(self.named, 3)}, a probability, a condition such as 'edu < "
            "12', a boolean vector, a function of the data or a PolicyRule."
        )


def meets(condition: str, frame: pd.DataFrame) -> pd.Series:
    """A condition's value on every row of a frame."""
    return _evaluate(parse_condition(condition, frame), False, frame, np.ones(len(frame), bool))


def _evaluate(term: Term, partition: bool, frame: pd.DataFrame, kept: Array) -> pd.Series:
    if term.code is None:
        return column(frame, term.columns[0])[kept]
    sources = {name: read_column(column(frame, name), name)[kept] for name in term.columns}
    for name, values in sources.items():
        if name in term.required and (gaps := np.count_nonzero(pd.isna(values))):
            raise PolicyError(
                f"The benchmark {term.name!r} needs {name!r}, which is missing in {gaps:,} of the "
                f"rows used. Say what to do with them, as in {quoted(name)}.fillna(0)."
            )
    if partition:
        term.check_rowwise(sources)
    values = term.evaluate(sources)
    return pd.Series(values == 1 if np.isin(values, (0, 1)).all() else values)


def _call(
    function: Callable[[Any], Any], only_kept: bool, frame: pd.DataFrame, kept: Array
) -> pd.Series:
    try:
        # A copy, so that a function that edits its argument harms nothing.
        values = function(frame[kept] if only_kept else frame.copy())
    except PolicyError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise PolicyError(
            f"The benchmark's function raised {error!r}. It is given a whole frame, not a row, as "
            "in lambda data: data.edu < 12."
        ) from error
    return _pick(values, frame, kept)


def _opposite(acts: Callable[[pd.DataFrame], pd.Series], frame: pd.DataFrame) -> pd.Series:
    return ~acts(frame)


def _row_by_row(name: str, chances: RowFunction, frame: pd.DataFrame, kept: Array) -> Array:
    """A partition's chances, refused if they shift when its like rows stand alone."""
    whole, used = chances(frame, kept), np.flatnonzero(kept)
    for extreme in {whole.min(), whole.max()}:
        like = used[whole == extreme][:PROBED_ROWS]
        if not np.allclose(chances(frame.iloc[like], np.ones(len(like), bool)), extreme):
            raise PolicyError(
                f"The benchmark {name!r} depends on the other rows, or on chance, so it would vary "
                "with the partitions of a Dask frame. Make it a column first."
            )
    return whole


def _pick(values: Any, frame: pd.DataFrame, kept: Array) -> pd.Series:
    if shape_of(values) == (kept.sum(),) and not kept.all():
        return align(values, frame[kept], "The benchmark")
    return align(values, frame, "The benchmark")[kept]


def _chances(
    name: str,
    source: Callable[..., pd.Series],
    labels: tuple[Any, ...],
    whole: bool,
    frame: pd.DataFrame,
    kept: Array,
) -> Array:
    series = source(frame, kept)
    values = normalise(series, name)
    if gaps := np.count_nonzero(pd.isna(values)):
        raise PolicyError(
            f"The benchmark {name!r} is missing in {gaps:,} of the rows used. Fill it in."
        )
    if len(labels) > 2:
        return arm_benchmarks.numbers_of(name, series, values, labels)
    if pd.api.types.infer_dtype(series) != "boolean":
        named = as_labels(values)
        keys = list(map(key_of, labels))
        if all(key_of(label) in keys for label in named.categories):
            if keys == [1, 0]:
                raise PolicyError(
                    f"The benchmark {name!r} holds 0 and 1, but here 0 is the treated arm, so it "
                    "could be read both ways. Give True where it treats and False elsewhere."
                )
            if whole and [*map(key_of, named.categories)] == keys[:1] == [1]:
                raise PolicyError(
                    f"The benchmark {name!r} is 1 throughout, but here 1 is the control arm, so it "
                    "could be read both ways. Write 'everyone' or 'nobody'."
                )
            return 1.0 * is_label(named, labels[1])
        if words := [x for x in named.categories[:100] if isinstance(key_of(x), str)]:
            raise PolicyError(
                f"The benchmark {name!r} has the values {listing(words)}. It must give True or "
                f"False, a probability, or one of the actions {listing(labels)} for each row."
            )
    chances = as_numbers(values, name)
    if (bad := chances[(chances < 0) | (chances > 1)]).size:
        raise PolicyError(
            f"The benchmark {name!r} must give True or False, or a probability, for each row, but "
            f"it has values such as {listing(bad[:3].tolist())}."
        )
    return chances
