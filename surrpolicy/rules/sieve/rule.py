"""A sum of products of the covariates' columns, as a rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.report import numbers
from surrpolicy.rules.sieve.terms import Sieve

_MOST_TERMS_SHOWN = 12


@dataclass(frozen=True, kw_only=True, eq=False)
class SieveRule:
    """Act where ``g``, the terms times ``coef``, is at least zero.

    With several actions ``coef`` has a column for each but the control.
    """

    sieve: Sieve
    coef: Array

    def __post_init__(self) -> None:
        self.coef.flags.writeable = False

    @property
    def variables(self) -> list[Variable]:
        """The covariates."""
        return [axis.variable for axis in self.sieve.axes]

    def __call__(self, block: Block) -> Array:
        g = self.sieve.matrix(block) @ self.coef
        return g[:, None] if g.ndim == 1 else g

    def describe(self, labels: tuple[Any, ...]) -> str | None:
        """A short linear rule as an inequality in the data's units."""
        curved = any(not a.linear and a.variable.levels is None for a in self.sieve.axes)
        if curved or self.coef.ndim > 1 or len(self.coef) > _MOST_TERMS_SHOWN:
            return None
        names, restate = self.sieve.in_data_units()
        intercept, *slopes = restate @ self.coef
        if not any(slopes):
            return f"Always choose {labels[int(intercept >= 0)]!r}."
        lead = next(slope for slope in slopes if slope)
        terms = []
        for name, slope in zip(names[1:], np.divide(slopes, lead).tolist(), strict=True):
            name = name.replace("[T.", "[").replace(":", " * ")
            size = "" if abs(slope) == 1 else f"{numbers.number(abs(slope))} * "
            if slope:
                terms.append(f"{'-' if slope < 0 else '+'} {size}{name}")
        left, right = " ".join(terms).removeprefix("+ "), f"{-intercept / lead:,.6g}"
        return (
            f"Choose {labels[1]!r} if {left} {'>=' if lead > 0 else '<='} {right}, "
            f"and otherwise {labels[0]!r}."
        )
