"""What the solver minimises: each row's loss as a function of ``g``."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surrpolicy.core.losses import Surrogate, Terms
from surrpolicy.core.rows import Array, Block, weighted, weights


class Objective(Protocol):
    """Each row's weighted loss with its first and second derivative in ``g``."""

    def __call__(self, block: Block, g: Array, /) -> Terms: ...


def gain(block: Block) -> Array:
    """What acting adds to each row's payoff."""
    return block["psi1"] - block["psi0"]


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


@dataclass(frozen=True, kw_only=True)
class Published:
    """The paper's weights (2.5) on payoffs measured from ``origin``, in one fold or in all."""

    loss: Surrogate
    origin: float
    columns: tuple[str, str] = ("psi1", "psi0")
    fold: int | None = None

    def __call__(self, block: Block, g: Array) -> Terms:
        psi1, psi0 = (weighted(block, block[name] - self.origin) for name in self.columns)
        counted = True if self.fold is None else block["fold"] == self.fold
        plus = counted * (np.maximum(-psi1, 0) + np.maximum(psi0, 0))
        minus = counted * (np.maximum(psi1, 0) + np.maximum(-psi0, 0))
        down, up = self.loss(-g), self.loss(g)
        return (
            plus * down[0] + minus * up[0],
            minus * up[1] - plus * down[1],
            plus * down[2] + minus * up[2],
        )


def least_squares(block: Block, g: Array) -> Terms:
    """Regress the gain on the sieve, so that ``g`` is in the payoffs' units."""
    error = g - gain(block)
    slope = weighted(block, error)
    return slope * error / 2, slope, weights(block)


def acts(g: Array) -> Array:
    """Where ``g >= 0``. An exact tie counts as acting, however it was rounded."""
    return g >= -1e-12
