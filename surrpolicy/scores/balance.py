"""Descriptions of the two arms: propensities, balance and out-of-fold fit."""

from functools import partial

import numpy as np

from surrpolicy.core.means import PerRow, group_moments
from surrpolicy.core.rows import Array, Block, Rows, Sums, weighted, weights

_EDGES = np.linspace(0, 1, 41)


def by_decision(block: Block) -> Array:
    """Membership of the rows acted on, of the others, and of all."""
    act = block["act"]
    return np.array([act, 1 - act, np.ones(len(act))]).T


def differences(rows: Rows, covariates: PerRow, bounds: tuple[float, float]) -> dict[str, Array]:
    """Means by arm, and their gap in pooled standard deviations before and after weighting."""
    _, means, variances = group_moments(rows, covariates, partial(_plain_and_weighted, bounds))
    pooled = np.sqrt(variances[:2].mean(axis=0))
    pooled[pooled <= 1e-12 * np.abs(means[0])] = np.inf
    before, after = (means[::2] - means[1::2]) / pooled
    return {"treated": means[0], "control": means[1], "before": before, "after": after}


def propensity_histogram(rows: Rows) -> tuple[Array, Array]:
    """The bins' edges, and each arm's share in each bin."""
    counts = np.array(rows.sum(_histogram))
    return _EDGES, counts / counts.sum(axis=1, keepdims=True)


def by_arm_summary(rows: Rows, bounds: tuple[float, float]) -> dict[str, Array]:
    """Each arm's size, effective size under weighting, propensities and out-of-fold R-squared."""
    _, means, variances = group_moments(rows, _fit_columns, _arms)
    count, mass, squares, extremes = rows.sum(partial(_arm_sums, bounds))
    error = variances[:, 2] + means[:, 2] ** 2
    unexplained = np.divide(
        error, variances[:, 1], out=np.full(2, np.nan), where=variances[:, 1] > 0
    )
    return {
        "rows": count,
        "effective_rows": mass**2 / squares,
        "lowest": np.min(extremes, axis=0)[0],
        "mean": means[:, 0],
        "highest": np.max(extremes, axis=0)[1],
        "r2": 1 - unexplained,
    }


def _arms(block: Block) -> Array:
    return np.array([block["treated"], ~block["treated"]]).T


def _inverse_weights(bounds: tuple[float, float], block: Block) -> Array:
    chance = np.clip(block["propensity"], *bounds)
    return _arms(block) / np.array([chance, 1 - chance]).T


def _plain_and_weighted(bounds: tuple[float, float], block: Block) -> Array:
    return np.hstack([_arms(block), _inverse_weights(bounds, block)])


def _fit_columns(block: Block) -> Array:
    return np.array([block["propensity"], block["outcome"], block["residual"]]).T


def _arm_sums(bounds: tuple[float, float], block: Block) -> Sums:
    arms, inverse = _arms(block), weighted(block, _inverse_weights(bounds, block))
    chances = [block["propensity"][arm] for arm in arms.T]
    extremes = [[p.min(initial=1) for p in chances], [p.max(initial=0) for p in chances]]
    return arms.sum(axis=0), inverse.sum(axis=0), np.square(inverse).sum(axis=0), [extremes]


def _histogram(block: Block) -> Sums:
    weight = weights(block)
    return tuple(
        np.histogram(block["propensity"], _EDGES, weights=weight * arm)[0] for arm in _arms(block).T
    )
