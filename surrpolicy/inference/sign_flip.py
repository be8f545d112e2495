"""The null distribution of the plug-in t statistic when acting helps nobody and harms nobody.

Each draw flips the sign of every unit's gain at random, refits the rule by one linear step and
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
from surrpolicy.inference.fit import dispersion
from surrpolicy.inference.value import Assignment

DRAWS = 1_999
_LEAST_ROWS = 2_000
_LEAST_EFFECTIVE_ROWS = 300
_ENTRIES_AT_ONCE = 250_000


def null_statistics(
    sample: Block,
    benchmarks: Sequence[Assignment],
    *,
    roughness: Roughness | None,
    budget: float | None,
    rng: np.random.Generator,
) -> Array:
    """``(benchmarks, DRAWS)`` statistics. Tuning and the budget are repeated in every draw."""
    block = _subset(sample, rng)
    net = weighted(block, gain(block))
    if not net.any():
        return np.zeros((len(benchmarks), DRAWS))
    net = net / np.abs(net).max()
    design, pulls = block["design"], by_unit(block, block["design"] * net[:, None])
    refit = _refit(block, net, roughness)
    rivals = np.array([by_unit(block, net * rule(block)) for rule in benchmarks], np.float32)
    flips = rng.integers(256, size=(DRAWS, (len(pulls) + 7) // 8), dtype=np.uint8)
    # Single precision is ample for a tail probability, and twice as fast.
    design, pulls, net = (x.astype(np.float32) for x in (design, pulls, net))
    batch = max(1, _ENTRIES_AT_ONCE // len(net))
    parts = [slice(start, start + batch) for start in range(0, DRAWS, batch)]
    signs = partial(_signs, flips, len(pulls))
    coef = refit(np.vstack([signs(part) @ pulls for part in parts]).T).T.astype(np.float32)
    mass = by_unit(block, weights(block))
    inflation = mass.sum() / (mass.sum() - mass) if "cluster" in block else np.ones(len(mass))
    statistics = []
    for part in parts:
        g = coef[part] @ design.T
        act = g >= 0
        if budget is not None:
            act &= g > np.quantile(g, 1 - budget, axis=1, keepdims=True)
        learned = by_unit(block, (act * net).T).T
        statistics.append(_t_statistics(learned, rivals, signs(part), inflation.astype(np.float32)))
    return np.hstack(statistics)


def right_pvalue(statistic: float, draws: Array) -> float:
    """The share of draws, the data among them, that are at least as large."""
    return (1 + np.count_nonzero(draws >= statistic - 1e-5)) / (len(draws) + 1)


def _signs(flips: Array, units: int, part: slice) -> Array:
    bits = np.unpackbits(flips[part], axis=1, count=units).view(np.int8)
    return (2 * bits - 1).astype(np.float32)


def _t_statistics(learned: Array, rivals: Array, signs: Array, inflation: Array) -> Array:
    statistics = []
    for rival in rivals:
        gap = learned - rival
        total = np.einsum("ij,ij->i", gap, signs)
        variance = np.square(gap, out=gap) @ inflation**2 - total**2 * np.mean(inflation**2) / len(
            rival
        )
        statistics.append(total / np.sqrt(np.maximum(variance, 1e-20)))
    return np.array(statistics)


def _refit(block: Block, net: Array, roughness: Roughness | None) -> Callable[[Array], Array]:
    hessian = (block["design"].T * np.abs(net)) @ block["design"]
    if roughness is None:
        return partial(np.matmul, invert(hessian + 1e-9 * hessian[0, 0] * np.eye(len(hessian))))
    return Smoother(roughness, hessian, dispersion(block, net, np.abs(net))).coef


def _subset(sample: Block, rng: np.random.Generator) -> Block:
    """Enough random units for the null to have settled: more when a few rows carry the gains."""
    n, starts = len(sample["position"]), unit_starts(sample)
    squares = np.square(weighted(sample, gain(sample)))
    squares /= squares.max() or 1.0
    effective = squares.sum() ** 2 / max(squares @ squares, 1.0)
    least = max(_LEAST_ROWS, 20 * sample["design"].shape[1])
    share = max(least / n, _LEAST_EFFECTIVE_ROWS / max(effective, 1), SAMPLE_CLUSTERS / len(starts))
    if share >= 1:
        return sample
    chosen = rng.permutation(len(starts)) < share * len(starts)
    return take(sample, np.repeat(chosen, np.diff(starts, append=n)))
