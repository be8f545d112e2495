"""What the solver minimises: each row's loss as a function of ``g``."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.losses import Surrogate, Terms
from surrpolicy.core.rows import Array, Block, weights
from surrpolicy.scores.scores import gain

_LEAST_SPREAD = 0.25


@dataclass(frozen=True, kw_only=True, eq=False)
class Weighted:
    """Rows count by their weights, over the square of ``design @ spread`` if that is given.

    Any positive function of the covariates leaves the sign of the best ``g`` as it is.
    """

    spread: Array | None = None

    def mass(self, block: Block) -> Array:
        """What each row counts for."""
        if self.spread is None:
            return weights(block)
        return weights(block) / np.maximum(block["design"] @ self.spread, _LEAST_SPREAD) ** 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Contrast(Weighted):
    """Classify the sign of the gain, less a shadow ``price``, weighting by its size."""

    loss: Surrogate
    price: float = 0.0

    def __call__(self, block: Block, g: Array) -> Terms:
        net = self.mass(block) * (gain(block) - self.price)
        value, first, second = self.loss(np.sign(net) * g)
        size = np.abs(net)
        return size * value, net * first, size * second

    def sensitivity(self, block: Block, g: Array) -> Array:
        """How far a unit of noise in the gain moves a row's slope, even if the rows all agree."""
        _, first, second = self.loss(np.zeros(1))
        curvature = self.loss(np.sign(gain(block) - self.price) * g)[2]
        return self.mass(block) * np.abs(first) * np.sqrt(curvature / second)


@dataclass(frozen=True, kw_only=True, eq=False)
class LeastSquares(Weighted):
    """Regress the gain on the sieve, so that ``g`` is in the payoffs' units."""

    def __call__(self, block: Block, g: Array) -> Terms:
        error, mass = g - gain(block), self.mass(block)
        slope = mass * error
        return slope * error / 2, slope, mass

    def sensitivity(self, block: Block, g: Array) -> Array:
        """How far a unit of noise in the gain moves a row's slope."""
        return self.mass(block)
