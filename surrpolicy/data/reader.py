"""Reading one frame, or one partition: which rows are complete, and what they hold."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array
from surrpolicy.data.arms import ArmChoice, in_own_type
from surrpolicy.data.variables import check_levels, key_for
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import (
    MOST_LEVELS,
    Values,
    as_numbers,
    check_finite,
    check_not_numbers,
    column,
    group_codes,
    read_column,
)
from surrpolicy.formula.expression import Term
from surrpolicy.formula.tree import Sources

OTHER_ARMS = "in other arms"
_MOST_COLUMNS_NAMED = 12


@dataclass(kw_only=True)
class Tally:
    """Counts and ranges that add up over partitions.

    ``missing`` counts by column, and ``left_out`` counts rows by the reason.
    """

    n: int = 0
    weight: float = 0.0
    missing: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    arms: Counter[Any] = field(default_factory=Counter)
    all_arms: Counter[Any] = field(default_factory=Counter)
    levels: dict[str, Counter[Any]] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        ranges, levels = {**self.ranges}, {**self.levels}
        for key, (low, high) in other.ranges.items():
            least, most = ranges.get(key, (low, high))
            ranges[key] = np.fmin(low, least), np.fmax(high, most)
        for key, counts in other.levels.items():
            levels[key] = levels.get(key, Counter()) + counts
        summed = ("n", "weight", "missing", "left_out", "arms", "all_arms")
        totals = {name: getattr(self, name) + getattr(other, name) for name in summed}
        return Tally(levels=levels, ranges=ranges, **totals)


@dataclass(frozen=True, kw_only=True, eq=False)
class Selection:
    """The rows of a frame that are used: their mask, source columns, arms and clusters."""

    kept: Array
    sources: Sources
    arms: pd.Categorical | None
    clusters: Array | None
    tally: Tally


@dataclass(frozen=True, kw_only=True, eq=False)
class Reader:
    """What a model needs from the data.

    ``numbers`` maps names in a block to their terms. ``inputs`` are the columns behind transformed
    policy covariates, kept so that grids can be laid out in the data's own units. ``extras`` are
    per-row values that were not given as columns. ``only`` restricts the rows after trimming.
    """

    policy: tuple[Term, ...]
    numbers: Mapping[str, Term]
    controls: tuple[Term, ...] = ()
    binary: Term | None = None
    choice: ArmChoice
    cluster: Hashable | None = None
    extras: Mapping[Hashable, pd.Series] = field(default_factory=dict)
    missing: str = "drop"
    only: Array | None = None

    @property
    def covariates(self) -> tuple[Term, ...]:
        """The policy covariates and the controls."""
        return self.policy + self.controls

    @property
    def inputs(self) -> tuple[Term, ...]:
        """The columns behind the policy covariates that are not covariates as they stand."""
        names = {name: None for term in self.policy for name in term.columns}
        plain = {term.name for term in self.covariates}
        codes = {name for term in self.policy if term.reads_codes for name in term.columns}
        return tuple(
            replace(Term.of_column(name), categorical=name in codes)
            for name in names
            if str(name) not in plain
        )

    def select(self, frame: pd.DataFrame) -> Selection:
        """Choose the complete rows, once for every input alike."""
        terms = [*self.numbers.values(), *([self.binary] if self.binary else []), *self.covariates]
        names = {name: None for term in terms for name in term.columns}
        sources = {name: read_column(self._column(frame, name), name) for name in names}
        needed = {name for term in terms for name in term.required}
        gaps = {name: pd.isna(values) for name, values in sources.items() if name in needed}
        clusters = arms = None
        if self.cluster is not None:
            clusters = group_codes(self._column(frame, self.cluster), self.cluster)
            gaps[self.cluster] = np.isnan(clusters)
        tally, kept = Tally(), np.ones(len(frame), bool)
        if self.binary is not None:
            arms = self.choice.labels(self.binary.evaluate(sources), self.binary.name)
            tally.all_arms = Counter(list(arms.categories))
            kept = _leave_out(tally, OTHER_ARMS, kept, self.choice.other_arms(arms))
        kept = self._drop_incomplete(tally, kept, gaps)
        if "weight" in self.numbers:
            weights = self.numbers["weight"]
            zero = as_numbers(weights.evaluate(sources), weights.name) == 0
            kept = _leave_out(tally, "with zero weight", kept, zero)
        if self.only is not None:
            kept = _leave_out(tally, "without overlap", kept, ~self.only)
        tally.n = int(kept.sum())
        rows = slice(None) if kept.all() else kept
        return Selection(
            kept=kept,
            sources={name: values[rows] for name, values in sources.items()},
            arms=None if arms is None else arms[rows],
            clusters=None if clusters is None else clusters[rows],
            tally=tally,
        )

    def learn(self, selection: Selection) -> "Reader":
        """The reader with stateful transforms fitted to the rows used."""

        def learned(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(part for term in terms for part in term.learn(selection.sources))

        numbers = {key: learned((term,)) for key, term in self.numbers.items()}
        if wide := [self.numbers[key].name for key, parts in numbers.items() if len(parts) > 1]:
            raise PolicyError(f"{wide[0]!r} must give one value for each row.")
        return replace(
            self,
            policy=learned(self.policy),
            controls=learned(self.controls),
            numbers={key: parts[0] for key, parts in numbers.items()},
        )

    def evaluate(self, selection: Selection) -> dict[str, Values]:
        """Every term's values on the rows used, under its name in a block."""
        values: dict[str, Values] = {}
        for term in filter(None, (*self.numbers.values(), self.binary, *self.covariates)):
            for name in term.columns if term.code else ():
                if (source := selection.sources[name]).dtype == float:
                    check_finite(source[np.isinf(source)], name)
        for key, term in self.numbers.items():
            values[key] = as_numbers(term.evaluate(selection.sources), term.name)
            check_finite(values[key], term.name)
            _check_range(key, term.name, values[key])
        for term in self.covariates:
            made = values[key_for(term)] = term.evaluate(selection.sources)
            is_text = isinstance(made, pd.Categorical)
            if isinstance(made, pd.Categorical) and not term.categorical:
                check_not_numbers(made.categories, term.name)
            check_finite(np.where(pd.isna(made), np.nan, 0) if is_text else made, term.name)
        return values | {key_for(term): term.evaluate(selection.sources) for term in self.inputs}

    def survey(
        self, frame: pd.DataFrame, selection: Selection, values: Mapping[str, Values]
    ) -> Tally:
        """The selection's tally with the ranges, levels and arms of its rows."""
        tally = replace(selection.tally, ranges={}, levels={})
        for key, column_values in values.items():
            if isinstance(column_values, pd.Categorical):
                tally.levels[key] = _count(column_values)
            else:
                tally.ranges[key] = np.fmin.reduce(column_values), np.fmax.reduce(column_values)
        for term in self.covariates:
            if len(levels := tally.levels.get(key_for(term), ())) > MOST_LEVELS:
                check_levels(term, list(levels), tally.n)
        tally.weight = float(np.sum(values["weight"])) if "weight" in values else tally.n
        if self.binary is not None and selection.arms is not None:
            own = None if self.binary.code else self._column(frame, self.binary.columns[0])
            tally.arms = Counter(
                {in_own_type(x, own): n for x, n in _count(selection.arms).items()}
            )
        return tally

    def _column(self, frame: pd.DataFrame, name: Hashable) -> pd.Series:
        return self.extras[name] if name in self.extras else column(frame, name)

    def _drop_incomplete(self, tally: Tally, kept: Array, gaps: Mapping[Hashable, Array]) -> Array:
        gaps = {name: gap & kept for name, gap in gaps.items() if gap.any()}
        tally.missing = +Counter({str(name): int(gap.sum()) for name, gap in gaps.items()})
        if not tally.missing:
            return kept
        if self.missing == "raise":
            raise PolicyError(
                f"Values are missing ({missing_by_column(tally)}) and missing='raise'. Fill them "
                "in, or use missing='drop'."
            )
        chances = [t for key, t in self.numbers.items() if key.startswith("known_propensity")]
        known = [name for term in chances for name in term.columns]
        incomplete = np.zeros(len(kept), bool)
        for name in gaps.keys() - set(known):
            incomplete |= gaps[name]
        if unknown := [name for name in known if name in gaps and (gaps[name] & ~incomplete).any()]:
            raise PolicyError(
                f"The known propensity {unknown[0]!r} is missing (NaN) in rows that are otherwise "
                "complete. Fill it in, or leave propensity= out to have it estimated."
            )
        return _leave_out(tally, "with missing values", kept, incomplete)


def responses_among(numbers: Mapping[str, Term]) -> list[Term]:
    """The outcome, or else each action's cost."""
    return [term for key, term in numbers.items() if re.fullmatch(r"outcome|cost\d+", key)]


def missing_by_column(tally: Tally) -> str:
    """How many values each column lacks, as text. Among many, those that lack most are named."""
    worst = tally.missing.most_common(_MOST_COLUMNS_NAMED)
    more = len(tally.missing) - len(worst)
    return ", ".join(
        [*(f"{name}: {n:,}" for name, n in worst), *[f"and {more:,} more"] * (more > 0)]
    )


def _leave_out(tally: Tally, reason: str, kept: Array, rows: Array) -> Array:
    if count := int(np.count_nonzero(kept & rows)):
        tally.left_out[reason] = count
    return kept & ~rows


def _count(labels: pd.Categorical) -> Counter[Any]:
    counts = np.bincount(labels.codes + np.intp(1), minlength=len(labels.categories) + 1)[1:]
    return +Counter(dict(zip(labels.categories, counts.tolist(), strict=True)))


def _check_range(key: str, name: str, values: Array) -> None:
    if key == "weight" and (bad := values[values < 0]).size:
        raise PolicyError(
            f"The weights {name!r} are negative in {len(bad):,} rows, such as "
            f"{listing(bad[:3].tolist())}. Correct or drop those rows."
        )
    if key.startswith("known_propensity") and (bad := values[(values <= 0) | (values >= 1)]).size:
        raise PolicyError(
            f"The known propensity {name!r} must lie strictly between 0 and 1, but {len(bad):,} "
            f"rows have values such as {listing(bad[:3].tolist())}. Correct or drop those rows."
        )
