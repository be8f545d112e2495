"""From held-out indices of the assignment to probabilities that the rows bear out."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.losses import Terms, logistic
from surrpolicy.core.newton import minimise
from surrpolicy.core.rows import Array, Block, Rows, by_unit, weights
from surrpolicy.nuisance.learner import ASSIGNMENT
from surrpolicy.nuisance.strata import STRATUM, STRATUM_ODDS, level_means

# The squared z statistic up to which an index is taken for noise.
_NOISE = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    """A logit on held-out indices. With small strata, it compares rows within them."""

    intercept: float
    slopes: Array
    centres: Array

    @classmethod
    def fit(cls, sample: Block, indices: Array) -> "Calibration":
        """Slopes that are never negative, shrunk towards none unless the units clearly want them.

        ``indices`` is ``(n, m)``.
        """
        weight, treated = weights(sample), sample[ASSIGNMENT]
        stratum = sample.get(STRATUM, np.zeros(len(weight), np.intp))
        centres = level_means(stratum, indices, weight)
        apart = indices - centres[stratum]
        scale = np.sqrt(weight @ apart**2 / weight.sum())
        scale[scale <= 1e-9 * np.abs(indices).max(axis=0)] = np.inf
        design = np.column_stack([np.ones(len(weight)), apart / scale])
        used, coef = np.append(True, np.isfinite(scale)), np.zeros(design.shape[1])
        while True:
            coef[:] = 0
            coef[used] = logit(sample, design[:, used], np.append(0, np.ones(used.sum() - 1)))
            if coef[1:].min() >= 0:
                break
            used[1 + coef[1:].argmin()] = False
        index = design[:, 1:] @ coef[1:]
        flat = level_means(stratum, treated[:, None], weight)[stratum, 0]
        scores = by_unit(sample, weight * (treated - flat) * index)
        # Rare arms show their noise in few units, so the binomial variance is a floor.
        noise = max(scores @ scores, (weight * index) ** 2 @ (flat * (1 - flat)))
        share = trust(scores.sum(), float(noise))
        level = 0.0 if STRATUM in sample else np.log(flat[0] / (1 - flat[0]))
        return cls(
            intercept=level + share * (coef[0] - level),
            slopes=share * coef[1:] / scale,
            centres=centres,
        )

    def __call__(self, block: Block, indices: Array) -> Array:
        """The probability of treatment."""
        from scipy.special import expit

        shift = self.intercept - (self.centres @ self.slopes)[block.get(STRATUM, 0)]
        return expit(indices @ self.slopes + (shift + block.get(STRATUM_ODDS, 0)))


def trust(total: float, variance: float) -> float:
    """The share of an estimate to keep: none if it could be noise, and nearly all if it cannot."""
    return float(1 - _NOISE * variance / total**2) if total**2 > _NOISE * variance > 0 else 0.0


def logit(sample: Block, design: Array, precisions: Array) -> Array:
    """The coefficients of a logit of the assignment, with a normal prior on each."""
    block = {**sample, "design": design}
    rows = Rows(blocks=[block], sample=block, n=len(design))
    return minimise(rows, _deviance, penalty=np.diag(precisions)).coef


def _deviance(block: Block, index: Array) -> Terms:
    sign, weight = 2.0 * block[ASSIGNMENT] - 1, block.get("weight", 1.0)
    value, first, second = logistic(sign * (index + block.get(STRATUM_ODDS, 0)))
    return weight * value, weight * sign * first, weight * second
