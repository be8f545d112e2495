"""Matrices that may have more columns than rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surrpolicy.core.rows import Array


@dataclass(frozen=True, eq=False)
class Matrix:
    """Rows of covariates, and their inner products where those are the smaller square.

    A subset of the rows inherits its inner products, so the folds of a fit compute them once.
    """

    values: Array
    inherited: Array | None = None

    @property
    def wide(self) -> bool:
        """Whether the columns outnumber the rows."""
        return self.values.shape[1] > self.values.shape[0]

    @cached_property
    def kernel(self) -> Array:
        """``values @ values.T``."""
        return self.values @ self.values.T if self.inherited is None else self.inherited

    def take(self, keep: Array) -> "Matrix":
        """The rows that a boolean mask keeps."""
        if keep.all():
            return self
        return Matrix(self.values[keep], self.kernel[np.ix_(keep, keep)] if self.wide else None)


def standardisation(values: Array, weight: Array, *, centre: bool) -> tuple[Array, Array]:
    """Each column's origin and unit: its mean or 0, and its root mean square about that."""
    share = weight / weight.sum()
    origin = share @ values if centre else np.zeros(values.shape[1])
    unit = np.sqrt(share @ (values - origin) ** 2)
    return origin, np.where(unit > 1e-12 * np.abs(origin), unit, 1)
