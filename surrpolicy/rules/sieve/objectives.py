"""What the solver minimises: each row's loss as a function of ``g``."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.losses import Surrogate, Terms
from surrpolicy.core.rows import Array, Block, weighted, weights
from surrpolicy.scores.scores import gain


@dataclass(frozen=True)
class Contrast:
    """Classify the sign of the gain, less a shadow ``price``, weighting by its size."""

    loss: Surrogate
    price: float = 0.0

    def __call__(self, block: Block, g: Array) -> Terms:
        net = weighted(block, gain(block) - self.price)
        value, first, second = self.loss(np.sign(net) * g)
        size = np.abs(net)
        return size * value, net * first, size * second


def least_squares(block: Block, g: Array) -> Terms:
    """Regress the gain on the sieve, so that ``g`` is in the payoffs' units."""
    error = g - gain(block)
    slope = weighted(block, error)
    return slope * error / 2, slope, weights(block)
