"""What was learned about one covariate in training, and how its values become an array."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import (
    MOST_LEVELS,
    Values,
    as_labels,
    as_numbers,
    check_categories,
    check_finite,
    label_text,
    quoted,
)
from surrpolicy.formula.expression import Term

_ID_NAME = re.compile(
    r"(.*[_. ])?id|id[_. ].*|[pu]id|unnamed: \d+"
    r"|.*(rec|hh|household|person|case|user|obs|school|student|patient|subject|customer|firm)id"
)
_COUNTER_NAMES = ("index", "key", "row")
_FENCE = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Variable:
    """A numeric covariate with its range, or a categorical one with its levels.

    ``trimmed`` are the levels that the data had, but only in rows without overlap.
    """

    term: Term
    levels: tuple[float | str, ...] | None = None
    trimmed: tuple[float | str, ...] = ()
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def of_levels(cls, term: Term, counts: Mapping[Any, int], *, check: bool) -> "Variable":
        """A categorical covariate. Its levels are sorted, whatever the column's dtype."""
        levels = sorted(counts, key=lambda x: (x != term.reference, isinstance(x, str), x))
        if check:
            check_levels(term, levels, sum(counts.values()))
        if term.reference not in (None, levels[0]):
            raise PolicyError(f"{term.name!r} has no such level. It has {listing(levels)}.")
        return cls(term=term, levels=tuple(levels))

    @property
    def name(self) -> str:
        """The covariate as the formula spells it."""
        return self.term.name

    @property
    def key(self) -> str:
        """The covariate's name in a block."""
        return key_for(self.term)

    @property
    def constant(self) -> bool:
        """Whether it has a single value."""
        return self.low == self.high if self.levels is None else len(self.levels) == 1

    def encode(self, values: Values, *, unseen_as_missing: bool = False) -> Array:
        """Floats, or the index of each row's level."""
        if self.levels is None:
            return as_numbers(values, self.name)
        labels, index = as_labels(values), {level: i for i, level in enumerate(self.levels)}
        found = list(labels.categories)
        if not any(isinstance(level, int) for level in self.levels):
            # Long ids that were floats in fitting are known only as floats.
            found = [float(label) if isinstance(label, int) else label for label in found]
        known = [*(index.get(label, -1) for label in found), -1]
        codes = np.array(known, np.int16 if len(index) <= MOST_LEVELS else np.int32)[labels.codes]
        unknown = [] if unseen_as_missing else pd.unique(labels[codes < 0])
        if unseen := [label for label in unknown if label not in self.trimmed]:
            raise PolicyError(
                f"{self.name!r} has the category {listing(unseen)}, which "
                f"was not seen in fitting. The rule knows {listing(self.levels, 12)}."
            )
        return codes

    def level_names(self) -> list[str]:
        """The levels as text."""
        return list(map(label_text, self.levels or ()))

    def distinct(self, sample: Block) -> int:
        """How many values it is known to take."""
        if self.levels is not None:
            return len(self.levels)
        return len(np.unique(np.append(sample[self.key], [self.low, self.high])))

    def fenced(self, sample: Block) -> tuple[float, float]:
        """The range, less any values so far out that they would squeeze the rest into a point."""
        values = np.sort(sample[self.key])
        tail = max(1, len(values) // 100)
        first, last = values[tail], values[-1 - tail]
        if first == last:
            return self.low, self.high
        reach = _FENCE * (last - first)
        inside = values[(values >= first - reach) & (values <= last + reach)]
        return (
            self.low if self.low >= first - reach else float(inside[0]),
            self.high if self.high <= last + reach else float(inside[-1]),
        )

    def check_not_id(self, sample: Block, n: int) -> None:
        """Refuse a column of whole numbers that only tells the rows apart."""
        values = sample[self.key]
        if self.levels is not None or self.term.code is not None or (values[:50] % 1).any():
            return
        name, distinct = self.name.casefold(), len(np.unique(values))
        named = _ID_NAME.fullmatch(name) and distinct > 20
        counter = (
            name in _COUNTER_NAMES and (np.diff(values[np.argsort(sample["position"])]) > 0).all()
        )
        # Ranks also tell the rows apart, but they start at the bottom.
        serial = distinct == len(values) and self.high - self.low < 1.2 * n and self.low > n
        if named or counter or serial:
            written = quoted(self.term.columns[0])
            few = distinct <= min(MOST_LEVELS, len(values) / 2)
            groups = f", or C({written}) if it names groups" if few else ""
            raise PolicyError(
                f"{self.name!r} looks like an id, whose size means nothing. Remove it, or write "
                f"I({written}) if it is a quantity{groups}."
            )


def key_for(term: Term) -> str:
    """A term's name in a block, apart from the reserved names."""
    return f"x:{term.name}"


def check_levels(term: Term, levels: list[Any], n: float) -> None:
    """Refuse levels that are really numbers, dates or ids."""
    check_finite(np.array([x for x in levels if not isinstance(x, str)], float), term.name)
    if not term.categorical or "." in levels:
        check_categories(levels, term.name)
    if len(levels) > min(MOST_LEVELS, max(n / 2, 10)):
        raise PolicyError(
            f"{term.name!r} has {len(levels):,} different labels, such as {listing(levels, 3)}, "
            "so it looks like an id. A category needs two rows per label and at most "
            f"{MOST_LEVELS:,} labels. Remove it or group its labels."
        )
