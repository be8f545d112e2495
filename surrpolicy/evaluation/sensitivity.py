"""How far a confounder that was not measured could move a gain.

This is the omitted-variable bound of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis. A
confounder explains the share ``cf_y`` of the outcome's residual variance, and ``cf_d`` of the
variance of the weights that the gain would need. The bias is at most their `strength` times a scale
that the data give.
"""

from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any

import numpy as np

from surrpolicy.core.means import means
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.evaluation.actions import Actions
from surrpolicy.evaluation.evaluation import contrasts
from surrpolicy.evaluation.value import Value, critical_value
from surrpolicy.scores.scores import Nuisances, gains


def strength(cf_y: Any, cf_d: Any) -> Any:
    """The multiple of the scale by which a confounder can bias the gain."""
    return np.sqrt(cf_y * cf_d / (1 - cf_d))


@dataclass(frozen=True, kw_only=True, eq=False)
class Exposure:
    """A gain, the ``scale`` of its bias, and the ``covariance`` of the two estimates.

    The scale is the root of the product of the mean squared ``residuals`` and ``weights``.
    """

    gain: float
    residuals: float
    weights: float
    covariance: Array

    @classmethod
    def of(cls, rows: Rows, actions: Actions, other: Actions) -> "Exposure":
        """The exposure of one rule's gain over another."""
        result = means(rows, partial(_parts, actions, other))
        gain, residuals, debiased, plain = result.estimate.tolist()
        # Where propensities are poor the debiased mean can be negative, which no square is.
        column, weights = (2, debiased) if debiased > 0 else (3, plain)
        slopes = np.zeros((2, 4))
        slopes[0, 0] = 1
        if scale := sqrt(residuals * weights):
            slopes[1, [1, column]] = weights / (2 * scale), residuals / (2 * scale)
        covariance = slopes @ result.covariance @ slopes.T
        return cls(gain=gain, residuals=residuals, weights=weights, covariance=covariance)

    @property
    def scale(self) -> float:
        """The largest bias from a confounder of strength 1."""
        return sqrt(self.residuals * self.weights)

    def bounds(self, strength: float) -> tuple[float, float]:
        """The least and the greatest gain that such a confounder allows."""
        return self.gain - strength * self.scale, self.gain + strength * self.scale

    def limits(self, strength: float, value: Value, alpha: float) -> tuple[float, float]:
        """The gain's own limits, moved by the bias and by the error of estimating that."""
        critical, limits = critical_value(alpha / 2, value.dof), []
        for side, limit in zip((-1, 1), value.interval(alpha), strict=True):
            slopes = np.array([1, side * strength])
            more = sqrt(max(slopes @ self.covariance @ slopes, 0)) - sqrt(self.covariance[0, 0])
            limits.append(limit + side * (strength * self.scale + critical * more))
        return limits[0], limits[1]

    def robustness_value(self) -> float:
        """The ``cf_y = cf_d`` at which a bound reaches zero."""
        if not self.gain:
            return 0.0
        return 2 / (1 + sqrt(1 + 4 * (self.scale / self.gain) ** 2))

    def strength_of(self, short: "Exposure") -> tuple[float, float]:
        """The ``cf_y`` and ``cf_d`` of the covariates that ``short`` was estimated without."""
        ratios = short.residuals / (self.residuals or 1.0), self.weights / short.weights
        cf_y, cf_d = np.clip(np.subtract(ratios, 1), 0, [1, 0.999]).tolist()
        return cf_y, cf_d


def _parts(actions: Actions, other: Actions, block: Block) -> Array:
    """The gain's score, the squared residual, and two scores for the squared weight."""
    (mix,), chances = contrasts([(actions, other)], block), Nuisances.chances(block).T
    own = (mix / chances)[1 * Nuisances.arms(block), np.arange(mix.shape[1])] ** 2
    score = np.einsum("kn,nk->n", mix[1:], gains(block))
    debiased = 2 * (mix**2 / chances).sum(axis=0) - own
    return np.array([score, Nuisances.residuals(block) ** 2, debiased, own]).T
