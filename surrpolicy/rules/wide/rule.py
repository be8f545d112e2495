"""A high-dimensional fit as a rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.matrix import Columns
from surrpolicy.data.variables import Variable
from surrpolicy.rules.learner import Rule
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.sieve.terms import Axis, Sieve
from surrpolicy.rules.wide.solvers import Learned
from surrpolicy.rules.wide.terms import Terms


@dataclass(frozen=True, kw_only=True, eq=False)
class WideRule:
    """The three steps from a block of covariates to ``g``."""

    columns: Columns
    terms: Terms
    learned: Learned

    def __call__(self, block: Block) -> Array:
        return self.learned(self.terms(self.columns(block)))[:, None]

    @property
    def variables(self) -> Sequence[Variable]:
        """The covariates."""
        return self.columns.variables

    @property
    def names(self) -> list[str]:
        """The names of the terms."""
        names = self.columns.names
        if self.terms.features is not None:
            names = [f"feature {j + 1}" for j in range(len(self.terms.unit))]
        return ["Intercept"] * self.terms.intercept + names

    def describe(self, labels: tuple[Any, ...]) -> None:
        """It has no short form."""

    def using(self, learned: Learned) -> "WideRule":
        """Another fit on the same terms, without the solver's account, which may hold rows."""
        return replace(self, learned=replace(learned, detail=None))

    def simplest(self) -> Rule:
        """The same rule on a sieve, which can be saved, if it is linear in the covariates."""
        if self.learned.coef is None or self.terms.features is not None:
            return self.using(self.learned)
        line, first = self.terms.in_own_units(self.learned.coef), int(self.terms.intercept)
        coef = on_sieve(self.columns, line[:first].sum(), line[first:])
        return SieveRule(sieve=linear_sieve(self.columns), coef=coef)


def linear_sieve(columns: Columns) -> Sieve:
    """The linear sieve that spans these columns and an intercept."""
    axes = [
        Axis(variable=v, width=1, knots=(v.low, v.high), linear=True)
        if v.levels is None
        else Axis(variable=v, width=len(v.levels) - 1)
        for v in columns.variables
    ]
    terms = [((index, j),) for index, axis in enumerate(axes) for j in range(axis.width)]
    return Sieve(axes=axes, products=[(), *terms])


def on_sieve(columns: Columns, intercept: float, slopes: Array) -> Array:
    """A line in these columns, as coefficients of `linear_sieve`."""
    every = np.zeros(len(columns.kept))
    every[columns.kept] = slopes
    ends = np.cumsum([len(variable.levels or [0]) for variable in columns.variables])
    coef = []
    for variable, own in zip(columns.variables, np.split(every, ends[:-1]), strict=True):
        if variable.levels is None:
            intercept += own[0] * (variable.low + variable.high) / 2
            coef.append(own * (variable.high - variable.low) / np.sqrt(12))
        else:
            intercept += own[0]
            coef.append(own[1:] - own[0])
    return np.concatenate([[intercept], *coef])
