"""Each row's loss as a function of one number for every action.

Only the differences between those numbers matter, so ``g`` holds ``K - 1`` orthonormal contrasts of
them. Every loss here bends only along pairs of actions, which is how it gives its curvature.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from surrpolicy.core import losses
from surrpolicy.core.rows import Array, Block
from surrpolicy.rules.sieve.objectives import Weighted
from surrpolicy.scores.scores import gains


@dataclass(frozen=True, kw_only=True, eq=False)
class Contrasts:
    """Helmert's ``(K - 1, K)`` ``basis``, and every pair of actions, the control's pairs first.

    ``pairs @ g`` is each ``later`` action's number less the ``earlier`` one's.
    """

    basis: Array
    earlier: Array
    later: Array
    pairs: Array

    @property
    def width(self) -> int:
        """The number of contrasts."""
        return len(self.basis)

    @property
    def over_control(self) -> Array:
        """The rows of ``pairs`` that give each action's advantage over the control."""
        return self.pairs[: self.width]


@cache
def contrasts_of(actions: int) -> Contrasts:
    """The contrasts of so many actions."""
    from scipy.linalg import helmert

    basis, (earlier, later) = helmert(actions), np.triu_indices(actions, 1)
    pairs = (basis[:, later] - basis[:, earlier]).T
    return Contrasts(basis=basis, earlier=earlier, later=later, pairs=pairs)


@dataclass(frozen=True, eq=False)
class Terms:
    """The rows' losses, their ``(K - 1, n)`` slopes, and their curvature along each pair."""

    value: Array
    slopes: Array
    bends: Array

    @property
    def curvature(self) -> Array:
        """Each row's mean curvature over the contrasts."""
        return self.bends.sum(axis=0) * (2 / len(self.slopes))


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice(Weighted):
    """Classify the rows, with each action weighted by what it pays beyond the row's worst.

    The best functions are ordered as the expected payoffs are. The logistic loss takes the softmax
    form, and the others are summed over the pairs. With two actions each is the usual loss.
    """

    loss: losses.Surrogate
    contrasts: Contrasts

    def __call__(self, block: Block, g: Array) -> Terms:
        paid = _paid(block)
        weight = (paid - paid.min(axis=0)) * self.mass(block)
        return self._softmax(weight, g) if self.loss is losses.logistic else self._pairs(weight, g)

    def sensitivity(self, block: Block, g: Array) -> Array:
        """How far a unit of noise in a contrast of the payoffs moves a row's slope in it."""
        curvature, at_zero = self(block, g).curvature, self(block, 0 * g).curvature
        eased = np.divide(curvature, at_zero, out=np.ones(len(curvature)), where=at_zero > 0)
        unit = 1 if self.loss is losses.logistic else (len(g) + 1) * -self.loss(np.zeros(1))[1]
        return self.mass(block) * unit * np.sqrt(eased)

    def _softmax(self, weight: Array, g: Array) -> Terms:
        c, total = self.contrasts, weight.sum(axis=0)
        logs = c.basis.T @ g
        logs -= logs.max(axis=0)
        shares = np.exp(logs)
        scale = shares.sum(axis=0)
        shares /= scale
        value = total * np.log(scale) - np.einsum("kn,kn->n", weight, logs)
        fitted = total * shares
        return Terms(value, c.basis @ (fitted - weight), fitted[c.earlier] * shares[c.later])

    def _pairs(self, weight: Array, g: Array) -> Terms:
        c = self.contrasts
        margin, earlier, later = c.pairs @ g, weight[c.earlier], weight[c.later]
        up, down = self.loss(margin), self.loss(-margin)
        return Terms(
            (later * up[0] + earlier * down[0]).sum(axis=0),
            c.pairs.T @ (later * up[1] - earlier * down[1]),
            later * up[2] + earlier * down[2],
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Regression(Weighted):
    """Least squares of the payoffs' contrasts, so that ``g`` is in the payoffs' units."""

    contrasts: Contrasts

    def __call__(self, block: Block, g: Array) -> Terms:
        error, mass = g - self.contrasts.basis @ _paid(block), self.mass(block)
        slopes = mass * error
        bends = np.broadcast_to(mass / (len(g) + 1), (len(self.contrasts.pairs), len(mass)))
        return Terms(np.einsum("kn,kn->n", slopes, error) / 2, slopes, bends)

    def sensitivity(self, block: Block, g: Array) -> Array:
        """See `Choice`."""
        return self.mass(block)


Objective = Choice | Regression


def terms_at(objective: Objective, coef: Array, block: Block) -> Terms:
    """The terms for coefficients that run through the design once for each contrast."""
    return objective(block, coef.reshape(objective.contrasts.width, -1) @ block["design"].T)


def _paid(block: Block) -> Array:
    """The ``(K, n)`` payoffs, measured from the control's."""
    return np.vstack([np.zeros(len(block["position"])), gains(block).T])
