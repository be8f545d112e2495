"""Orthonormal Legendre polynomials as a patsy stateful transform."""

from dataclasses import dataclass

import numpy as np
import patsy
from numpy.typing import ArrayLike

from surrpolicy.core.basis import legendre_rows
from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError, check_count

_MOST_K = 100


@dataclass
class Legendre:
    """Polynomials of degree 1 to ``k - 1`` on the range seen in training.

    Outside that range they hold their edge values. As ``legendre(x, k)`` the transform works in any
    patsy formula, so statsmodels can be given the design that ``policy`` uses.

    Examples
    --------
    >>> import patsy
    >>> from surrpolicy import legendre
    >>> patsy.dmatrix("legendre(x, 3)", {"x": [0, 5, 10]}).round(2).tolist()
    [[1.0, -1.73, 2.24], [1.0, 0.0, -1.12], [1.0, 1.73, 2.24]]
    """

    low: float = np.inf
    high: float = -np.inf

    def memorize_chunk(self, x: ArrayLike, k: int = 3) -> None:
        """Widen the range to hold these values."""
        check_count("k", k, 2, _MOST_K)
        values = np.asarray(x, dtype=float)
        self.low = float(np.nanmin(values, initial=self.low))
        self.high = float(np.nanmax(values, initial=self.high))

    def memorize_finish(self) -> None:
        """Refuse a range that cannot be mapped to [-1, 1]."""
        if not 0 < self.high - self.low < np.inf:
            raise PolicyError("legendre() needs finite values that are not all the same.")

    def transform(self, x: ArrayLike, k: int = 3) -> Array:
        """An ``(n, k - 1)`` array of the polynomials."""
        return legendre_rows(np.clip(self.unit(x), -1, 1), k - 1).T

    def unit(self, x: ArrayLike) -> Array:
        """Values on the scale where the training range is [-1, 1]."""
        return (np.asarray(x, dtype=float) - self.low) * (2 / (self.high - self.low)) - 1


legendre = patsy.stateful_transform(Legendre)
