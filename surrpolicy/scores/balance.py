"""Descriptions of the two arms: propensities, balance and out-of-fold fit."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from surrpolicy.core.means import PerRow, group_moments
from surrpolicy.core.rows import Array, Block, Rows, Sums, weighted, weights
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.features import Factor, Term, evaluate
from surrpolicy.nuisance.learner import arm_count, in_arms, own_arm
from surrpolicy.report import numbers
from surrpolicy.scores.scores import Nuisances

_EDGES = np.linspace(0, 1, 41)
_QUANTILES = 0.1, 0.25, 0.5, 0.75, 0.9
_MOST_COLUMNS, _MOST_LEVELS = 15, 5


def by_decision(block: Block) -> Array:
    """Membership of the rows acted on, of the others, and of all."""
    act = block["act"]
    return np.array([act, 1 - act, np.ones(len(act))]).T


def by_action(count: int, block: Block) -> Array:
    """Membership of the rows given each of several actions, and of all."""
    act = block["act"]
    others = act if act.ndim == 2 else act[:, None] == np.arange(1, count)
    return np.column_stack([1 - others.sum(axis=1), others, np.ones(len(act))])


def differences(rows: Rows, covariates: PerRow) -> dict[str, Array]:
    """Means by arm, and their gap in pooled standard deviations before and after weighting.

    Among several arms, the gap is that of the arm which differs most from the control.
    """
    count = arm_count(rows.sample)
    _, means, variances = group_moments(rows, covariates, _plain_and_weighted)
    means[np.abs(means) <= 1e-12 * np.abs(means).max(axis=0)] = 0
    pooled = np.sqrt(variances[:count].mean(axis=0))
    pooled[pooled <= 1e-12 * np.abs(means[0])] = np.inf
    gaps = np.array([part[:-1] - part[-1] for part in (means[:count], means[count:])]) / pooled
    before, after = np.take_along_axis(gaps, np.abs(gaps).argmax(axis=1)[:, None], 1)[:, 0]
    return {"means": means[:count], "before": before, "after": after}


def differences_beyond_means(
    rows: Rows, variables: Sequence[Variable]
) -> tuple[list[str], dict[str, Array]]:
    """The names and `differences` of thresholds, squares and products of the first few columns."""
    columns: dict[Factor, str] = {}
    terms: dict[str, Term] = {}
    for variable in variables:
        values, key, name = rows.sample[variable.key], variable.key, variable.name
        if len(columns) >= _MOST_COLUMNS or variable.constant:
            continue
        for level, label in enumerate(variable.level_names()[:_MOST_LEVELS]):
            columns[Factor(key, "dummy", level)] = f"{name}={label}"
        if variable.levels is None:
            columns[Factor(key, "line", variable.low, variable.high, values.mean())] = name
            for cut in np.unique(np.quantile(values, _QUANTILES, method="lower")):
                if cut < variable.high:
                    terms[f"{name} > {numbers.number(cut)}"] = (Factor(key, "step", cut),)
    for first, second in combinations_with_replacement(columns, 2):
        if first.key != second.key:
            terms[f"{columns[first]} x {columns[second]}"] = first, second
        elif first.kind == "line":
            terms[f"{columns[first]} squared"] = first, second
    gaps = differences(rows, partial(_values, list(terms.values())))
    return list(terms), {name: gaps[name] for name in ("before", "after")}


def _values(terms: Sequence[Term], block: Block) -> Array:
    return evaluate(terms, block).T


def propensity_histogram(rows: Rows) -> tuple[Array, Array]:
    """The bins' edges, and each arm's share in each bin."""
    counts = np.array(rows.sum(_histogram))
    return _EDGES, counts / counts.sum(axis=1, keepdims=True)


def by_arm_summary(rows: Rows) -> dict[str, Array]:
    """Each arm's size, effective size under weighting, propensities and out-of-fold R-squared."""
    _, means, variances = group_moments(rows, _fit_columns, _arms)
    count, mass, squares, extremes = rows.sum(_arm_sums)
    error = variances[:, 2] + means[:, 2] ** 2
    unexplained = np.divide(
        error, variances[:, 1], out=np.full(len(error), np.nan), where=variances[:, 1] > 0
    )
    return {
        "rows": count,
        "effective_rows": mass**2 / squares,
        "lowest": np.min(extremes, axis=0)[0],
        "mean": means[:, 0],
        "highest": np.max(extremes, axis=0)[1],
        "r2": 1 - unexplained,
    }


def _propensity(block: Block) -> Array:
    """The chance of treatment, or among several arms that of the row's own."""
    chances = Nuisances.chances(block)
    return chances[:, 1] if arm_count(block) == 2 else own_arm(block, chances)


def _arms(block: Block) -> Array:
    """Membership of the arms, with the control last."""
    return np.roll(in_arms(block), -1, axis=1)


def _inverse_weights(block: Block) -> Array:
    return _arms(block) / np.roll(Nuisances.chances(block), -1, axis=1)


def _plain_and_weighted(block: Block) -> Array:
    return np.hstack([_arms(block), _inverse_weights(block)])


def _fit_columns(block: Block) -> Array:
    return np.array([_propensity(block), block["outcome"], Nuisances.residuals(block)]).T


def _arm_sums(block: Block) -> Sums:
    arms, inverse = _arms(block), weighted(block, _inverse_weights(block))
    chances = [_propensity(block)[arm] for arm in arms.T]
    extremes = [[p.min(initial=1) for p in chances], [p.max(initial=0) for p in chances]]
    return arms.sum(axis=0), inverse.sum(axis=0), np.square(inverse).sum(axis=0), [extremes]


def _histogram(block: Block) -> Sums:
    weight = weights(block)
    return tuple(
        np.histogram(_propensity(block), _EDGES, weights=weight * arm)[0] for arm in _arms(block).T
    )
