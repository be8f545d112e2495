"""The null distribution of the plug-in t statistic when acting helps nobody and harms nobody.

Each draw swaps units' gains for their twins at random, refits the rule by one linear step and
scores it on the same rows, so it carries the optimism of the real statistic.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.newton import invert
from surrpolicy.core.rows import Array, Block, by_unit, unit_starts, weighted, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.value import FLIP_DRAWS
from surrpolicy.rules.sieve.smoothing import Roughness, Smoother
from surrpolicy.scores.scores import gain
from surrpolicy.scores.twins import effective_units, row_odds, twin_moments, unit_odds

_UNITS_PER_TERM = 20
_NUISANCE_NOISE = 0.3
_MOST_TERMS_REWEIGHED = 27
_ENTRIES_AT_ONCE = 100_000
_ENTRIES_KEPT = 4_000_000

# Single precision is ample for a tail probability, and twice as fast.
_single = partial(np.asarray, dtype=np.float32)


@single_threaded_blas
def null_statistics(
    block: Block, *, roughness: Roughness | None, budget: float | None, rng: np.random.Generator
) -> Array:
    """``(benchmarks, draws)`` statistics on a `null_sample` with its design.

    Tuning and the budget are repeated in every draw.
    """
    # Dividing by the root of the chance of inclusion keeps the variance of every sum.
    root = np.sqrt(block["inclusion"])
    net = weighted(block, gain(block)) / root
    net /= np.abs(net).max() or 1.0
    effective, odds = effective_units(*twin_moments(block, net)), unit_odds(block)
    refit = _refit(block, net, roughness, effective)
    design, pulls = (
        _single(block["design"]),
        _single(by_unit(block, block["design"] * net[:, None])),
    )
    rivals = _single(by_unit(block, block["benchmarks"] * net[:, None]).T, order="C")
    mass = weights(block) / block["inclusion"]
    actions, t = _action_rule(mass, budget), _t_rule(block, mass * root / mass.sum())
    statistics = []
    for many in _batches(FLIP_DRAWS, _ENTRIES_KEPT // len(odds)):
        factors = _factors(odds, many.stop - many.start, rng)
        coef = _single(refit(factors, (factors @ pulls).astype(float)))
        for few in _batches(len(coef), _ENTRIES_AT_ONCE // len(net)):
            learned = by_unit(block, (actions(coef[few] @ design.T) * _single(net)).T).T
            statistics.append([t((learned - rival) * factors[few]) for rival in rivals])
    # The draws hold the nuisances fixed. Their noise shows when a handful of units carry the gains.
    return np.hstack(statistics) * np.sqrt(1 + _NUISANCE_NOISE / effective)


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
    factors = keep * _single(1 + odds)
    factors -= _single(odds)
    return factors


def _action_rule(mass: Array, budget: float | None) -> Callable[[Array], Array]:
    if budget is None:
        return lambda g: g >= 0
    # Rows repeated in proportion to their weight, so that a plain quantile is a weighted one.
    even = np.searchsorted(mass.cumsum(), (np.arange(len(mass)) + 0.5) * mass.mean())
    edge = partial(np.quantile, q=1 - budget, axis=1, keepdims=True, method="lower")
    return lambda g: (g >= 0) & (g > edge(g[:, even]))


def _t_rule(block: Block, row_share: Array) -> Callable[[Array], Array]:
    """The t ratio of `means`, for each row of a ``(draws, units)`` array of scores."""
    share = _single(by_unit(block, row_share))
    inflation = (1 - share) ** -2 if "cluster" in block else np.ones_like(share)
    sums = np.column_stack([np.ones_like(share), share * inflation])

    def t(scores: Array) -> Array:
        total, cross = (scores @ sums).T
        variance = np.square(scores, out=scores) @ inflation
        variance += total * (total * (share**2 @ inflation) - 2 * cross)
        return total / np.sqrt(np.maximum(variance, 1e-20))

    return t


def _refit(
    block: Block, net: Array, roughness: Roughness | None, effective: float
) -> Callable[[Array, Array], Array]:
    """The map from draws' factors and gradients to their coefficients."""
    design, odds = block["design"], row_odds(block)
    terms, size = design.shape[1], np.abs(net) / np.sqrt(block["inclusion"])
    hessian = weighted_gram(design, size * 2 * odds / (1 + odds))
    ridge = 1e-6 * hessian[0, 0] * np.eye(terms)
    if roughness is not None:
        noise = np.square(by_unit(block, design * net[:, None])).sum(axis=1) / np.trace(hessian)
        smoother = Smoother(roughness, hessian)
        return lambda factors, gradients: smoother.coef(gradients.T, factors**2 @ _single(noise)).T
    if terms > _MOST_TERMS_REWEIGHED or effective > _UNITS_PER_TERM * terms:
        inverse = invert(hessian + ridge)
        return lambda _, gradients: gradients @ inverse
    # With few effective units the Hessian varies from draw to draw, and each needs its own.
    starts = unit_starts(block)
    grams = np.empty((len(starts), terms, terms), np.float32)
    for term, column in enumerate(design.T):
        grams[:, term] = by_unit(block, design * (size * column)[:, None])
    return lambda factors, gradients: np.linalg.solve(
        (np.abs(factors) @ grams.reshape(len(starts), -1)).reshape(-1, terms, terms) + ridge,
        gradients[..., None],
    )[..., 0]
