"""A few thousand units on which the sign-flip null is that of all the rows.

That null hardly depends on the number of units, except through the few that carry large gains.
So a unit is drawn with a chance that grows with its squared gain, and is scaled up to stand for
those passed over.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surrpolicy.core.rows import (
    SAMPLE_ROWS,
    Block,
    Rows,
    Sums,
    by_unit,
    concatenate,
    scramble,
    spread,
    take,
    unit_starts,
    weighted,
)
from surrpolicy.evaluation.value import Assignment
from surrpolicy.scores.scores import gain
from surrpolicy.scores.twins import unit_odds

_LEAST_ROWS = 2_000
_ROWS_PER_TERM = 20
_LEAST_UNITS = 200
_LEAST_EFFECTIVE_UNITS = 300


def null_sample(
    rows: Rows, benchmarks: Sequence[Assignment], terms: int, rng: np.random.Generator
) -> Block:
    """The chosen rows, with their chance of ``inclusion`` and their ``benchmarks``' actions."""
    units, variance = rows.sum(_totals)
    odds = unit_odds(rows.sample)
    # At long odds few twins turn up in a draw, so more rows are needed.
    kurtosis = np.mean(odds * (1 - odds + odds**2)) / np.mean(odds) ** 2
    size = max(
        _LEAST_ROWS, _ROWS_PER_TERM * terms, min(_LEAST_EFFECTIVE_UNITS * kurtosis, SAMPLE_ROWS)
    )
    share = max(size / rows.n, _LEAST_UNITS / units)
    rates, key = (1.0, 0.0), np.uint64(0)
    if share < 1:
        rates = share / 2, share / 2 * units / (variance or 1.0)
        key = rng.integers(2**63, dtype=np.uint64)
    return concatenate(rows.sum(partial(_choose, benchmarks, rates, key))[0])


def _variances(block: Block) -> np.ndarray:
    return by_unit(block, weighted(block, gain(block))) ** 2 * unit_odds(block)


def _totals(block: Block) -> Sums:
    variances = _variances(block)
    return len(variances), variances.sum()


def _choose(
    benchmarks: Sequence[Assignment], rates: tuple[float, float], key: np.uint64, block: Block
) -> Sums:
    inclusion = np.minimum(rates[0] + rates[1] * _variances(block), 1)
    chosen = scramble(block["position"][unit_starts(block)], key) / 2.0**64 <= inclusion
    piece = take(
        {**block, "inclusion": spread(block, inclusion)}, np.flatnonzero(spread(block, chosen))
    )
    return ([{**piece, "benchmarks": np.array([1.0 * rule(piece) for rule in benchmarks]).T}],)
