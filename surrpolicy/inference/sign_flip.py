"""The null distribution of the plug-in t statistic when acting helps nobody and harms nobody.

Each draw swaps units' gains for their twins at random, refits the rule by one linear step and
scores it on the same rows, so it carries the optimism of the real statistic.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from surrpolicy.core.newton import invert
from surrpolicy.core.objectives import gain
from surrpolicy.core.rows import (
    SAMPLE_CLUSTERS,
    Array,
    Block,
    by_unit,
    take,
    unit_starts,
    weighted,
    weights,
)
from surrpolicy.core.smoothing import Roughness, Smoother
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.inference.twins import effective_units, row_odds, unit_odds
from surrpolicy.inference.value import FLIP_DRAWS, Assignment

_LEAST_ROWS = 2_000
_LEAST_EFFECTIVE_UNITS = 300
_UNITS_PER_TERM = 20
_NUISANCE_NOISE = 0.3
_MOST_TERMS_REWEIGHED = 27
_ENTRIES_AT_ONCE = 100_000
_ENTRIES_KEPT = 4_000_000


@single_threaded_blas
def null_statistics(
    sample: Block,
    benchmarks: Sequence[Assignment],
    *,
    roughness: Roughness | None,
    budget: float | None,
    rng: np.random.Generator,
) -> Array:
    """``(benchmarks, FLIP_DRAWS)`` statistics. Tuning and the budget are repeated in every draw."""
    block = _subset(sample, rng)
    net = weighted(block, gain(block))
    if not net.any():
        return np.zeros((len(benchmarks), FLIP_DRAWS))
    net = net / np.abs(net).max()
    refit, odds = _refit(block, net, roughness), unit_odds(block)
    # Single precision is ample for a tail probability, and twice as fast.
    single = partial(np.asarray, dtype=np.float32)
    design, pulls = single(block["design"]), single(by_unit(block, block["design"] * net[:, None]))
    rivals = single([by_unit(block, net * rule(block)) for rule in benchmarks])
    mass = by_unit(block, weights(block))
    inflation = single(mass.sum() / (mass.sum() - mass * ("cluster" in block)))
    statistics = []
    for many in _batches(FLIP_DRAWS, _ENTRIES_KEPT // len(odds)):
        factors = _factors(odds, many.stop - many.start, rng)
        coef = single(refit(factors, (factors @ pulls).astype(float)))
        for few in _batches(len(coef), _ENTRIES_AT_ONCE // len(net)):
            learned = by_unit(block, (_actions(coef[few] @ design.T, budget) * single(net)).T).T
            statistics.append([_t((learned - r) * factors[few], inflation) for r in rivals])
    # The draws hold the nuisances fixed. Their noise shows when a handful of units carry the gains.
    return np.hstack(statistics) * np.sqrt(1 + _NUISANCE_NOISE / _effective(block))


def right_pvalue(statistic: float, draws: Array) -> float:
    """The share of draws, the data among them, that are at least as large."""
    return (1 + np.count_nonzero(draws >= statistic - 1e-5)) / (len(draws) + 1)


def _batches(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _factors(odds: Array, draws: int, rng: np.random.Generator) -> Array:
    """1 where a unit keeps its gain, and ``-odds`` where it takes its twin's."""
    size = draws * len(odds)
    dice = rng.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size].reshape(draws, -1)
    keep = dice < np.minimum(np.rint(odds / (1 + odds) * 2**16), 2**16 - 1).astype(np.uint16)
    factors = keep * (1 + odds).astype(np.float32)
    factors -= odds.astype(np.float32)
    return factors


def _actions(g: Array, budget: float | None) -> Array:
    if budget is None:
        return g >= 0
    return (g >= 0) & (g > np.quantile(g, 1 - budget, axis=1, keepdims=True, method="lower"))


def _t(scores: Array, inflation: Array) -> Array:
    total, squares = scores @ np.ones_like(inflation), inflation**2
    variance = np.square(scores, out=scores) @ squares - total**2 * squares.mean() / len(squares)
    return total / np.sqrt(np.maximum(variance, 1e-20))


def _refit(
    block: Block, net: Array, roughness: Roughness | None
) -> Callable[[Array, Array], Array]:
    """The map from draws' factors and gradients to their coefficients."""
    design, odds = block["design"], row_odds(block)
    terms = design.shape[1]
    hessian = (design.T * (np.abs(net) * 2 * odds / (1 + odds))) @ design
    ridge = 1e-6 * hessian[0, 0] * np.eye(terms)
    if roughness is not None:
        noise = np.square(by_unit(block, design * (net * np.sqrt(odds))[:, None])).sum()
        smoother = Smoother(roughness, hessian, noise / np.trace(hessian))
        return lambda _, gradients: smoother.coef(gradients.T).T
    if terms > _MOST_TERMS_REWEIGHED or _effective(block) > _UNITS_PER_TERM * terms:
        inverse = invert(hessian + ridge)
        return lambda _, gradients: gradients @ inverse
    # With few effective units the Hessian varies from draw to draw, and each needs its own.
    outer = np.einsum("i,ij,ik->ijk", np.abs(net), design, design).reshape(len(net), -1)
    outer = by_unit(block, outer).astype(np.float32)
    return lambda factors, gradients: np.linalg.solve(
        (np.abs(factors) @ outer).reshape(-1, terms, terms) + ridge, gradients[..., None]
    )[..., 0]


def _effective(block: Block) -> float:
    return effective_units(block, weighted(block, gain(block)))


def _subset(sample: Block, rng: np.random.Generator) -> Block:
    """Enough random units for the null to have settled: more when a few rows carry the gains."""
    n, starts = len(sample["position"]), unit_starts(sample)
    effective = _effective(sample)
    least = max(_LEAST_ROWS, 20 * sample["design"].shape[1])
    share = max(least / n, _LEAST_EFFECTIVE_UNITS / effective, SAMPLE_CLUSTERS / len(starts))
    if share >= 1:
        return sample
    chosen = rng.permutation(len(starts)) < share * len(starts)
    return take(sample, np.repeat(chosen, np.diff(starts, append=n)))
