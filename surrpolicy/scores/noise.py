"""How noisy a row's score is expected to be, judged from all the rows and not from its own.

Where large gains or losses are rare, the rows of a region may all have missed them. Their own
squares then understate the noise just when their mean is off.
"""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weighted, weights
from surrpolicy.scores.scores import Nuisances, Scores, payoffs


class Noise(Protocol):
    """A model of the noise in the rows' payoffs."""

    def moments(self, block: Block, mix: Array) -> tuple[Array, Array]:
        """Each row's second and fourth moment of its payoffs times a ``(..., K, n)`` mix."""

    def summed(self, block: Block, mix: Array) -> tuple[Array, Array]:
        """Those moments summed over the rows, for each of ``(m, K, n)`` mixes."""


@dataclass(frozen=True, eq=False)
class ArmNoise:
    """A score's noise is its own arm's residual, over the chance of that arm."""

    second: Array
    fourth: Array

    @classmethod
    def of(cls, rows: Rows) -> "ArmNoise":
        """Each arm's moments, or those of all the arms if they are larger.

        A small arm may have missed the rare outcomes that the others show.
        """
        mass, second, fourth = rows.sum(_residual_sums)
        return cls(*(np.maximum(x / mass, x.sum() / mass.sum())[:, None] for x in (second, fourth)))

    def moments(self, block: Block, mix: Array) -> tuple[Array, Array]:
        """See `Noise`."""
        (second, fourth), squares = self._by_arm(block), mix * mix
        return (squares * second).sum(axis=-2), (squares * squares * fourth).sum(axis=-2)

    def summed(self, block: Block, mix: Array) -> tuple[Array, Array]:
        """See `Noise`."""
        (second, fourth), powers = self._by_arm(block), np.square(mix).reshape(len(mix), -1)
        return powers @ second.ravel(), np.square(powers, out=powers) @ fourth.ravel()

    def _by_arm(self, block: Block) -> tuple[Array, Array]:
        inverse = 1 / Nuisances.chances(block).T
        return self.second * inverse, self.fourth * inverse * inverse * inverse


@dataclass(frozen=True, eq=False)
class PooledNoise:
    """Observed payoffs are taken to vary on each row as they do over all the rows."""

    covariance: Array
    kurtosis: float

    @classmethod
    def of(cls, rows: Rows) -> "PooledNoise":
        """The payoffs' covariance, and the kurtosis of their differences."""
        centre = payoffs(rows.sample).mean(axis=0)
        covariance, second, fourth = rows.sum(partial(_payoff_sums, centre))
        return cls(covariance / rows.n, rows.n * fourth / second**2 if second else 1.0)

    def moments(self, block: Block, mix: Array) -> tuple[Array, Array]:
        """See `Noise`."""
        second = np.maximum(np.einsum("...kn,...kn->...n", self.covariance @ mix, mix), 0)
        return second, self.kurtosis * second**2

    def summed(self, block: Block, mix: Array) -> tuple[Array, Array]:
        """See `Noise`."""
        second, fourth = self.moments(block, mix)
        return second.sum(axis=1), fourth.sum(axis=1)


def noise_of(scores: Scores) -> Noise:
    """The model that suits how the scores came about."""
    return PooledNoise.of(scores.rows) if scores.nuisances is None else ArmNoise.of(scores.rows)


def effective_rows(second: Array, fourth: Array) -> Array:
    """How many equal rows would pin down a variance as well as rows with these summed moments."""
    return np.maximum(second**2 / np.where(fourth > 0, fourth, np.inf), 1)


def _residual_sums(block: Block) -> Sums:
    squares, count = Nuisances.residuals(block) ** 2, Nuisances.chances(block).shape[1]
    by_arm = partial(np.bincount, Nuisances.arms(block), minlength=count)
    return by_arm(weights(block)), *(by_arm(weighted(block, x)) for x in (squares, squares**2))


def _payoff_sums(centre: Array, block: Block) -> Sums:
    errors = payoffs(block) - centre
    squares = np.square(errors[:, 1:] - errors[:, :1]).sum(axis=1)
    weight = weights(block)
    return weighted(block, errors).T @ errors, weight @ squares, weight @ squares**2
