"""Covariates as one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.plain import plain_columns, plain_names
from surrpolicy.data.variables import Variable


@dataclass(frozen=True, eq=False)
class Columns:
    """Covariates in their own units.

    A category has a dummy for every level, since a penalty would otherwise favour the reference
    level. One with two levels has a single dummy, as it would if it were coded 0 and 1.
    """

    variables: Sequence[Variable]

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        names = plain_names(self.variables)
        return [names[index] for index in np.flatnonzero(self.kept)]

    def __call__(self, block: Block) -> Array:
        values, kept = plain_columns(self.variables, block), self.kept
        return values if kept.all() else values[:, kept]

    @property
    def kept(self) -> Array:
        """Which of the plain columns are used."""
        counts = [len(variable.levels or [0]) for variable in self.variables]
        return np.array([count != 2 or level == 1 for count in counts for level in range(count)])
