"""The rows from which the default nuisances are learned."""

from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, concatenate, scramble, take, weights
from surrpolicy.nuisance.learner import arm_of, in_arms
from surrpolicy.nuisance.strata import STRATUM

# The bias of a score is a product of two errors, each of order 1 / sqrt(rows learned from). So it
# stays a small share of the standard error if they grow as the square root of all the rows.
_ROWS_PER_ROOT = 100
_MOST_ROWS = 150_000
_KEY = np.uint64(0x5DEECE66D)


def learning_sample(rows: Rows) -> Block:
    """Every row of a small study, and otherwise some that depend on their positions alone.

    A rare arm is kept whole, and the weights undo that. Small strata need all their rows.
    """
    size = rows.n if STRATUM in rows.sample else min(_ROWS_PER_ROOT * rows.n**0.5, _MOST_ROWS)
    counts = np.maximum(in_arms(rows.sample).mean(axis=0) * rows.n, 1)
    rates = np.full(len(counts), min(size / rows.n, 1))
    if rates[0] < 1 and 2 * counts.min() < counts.max():
        rates = np.minimum(size / len(counts) / counts, 1)
    sample = concatenate(rows.sum(partial(_draw, rates))[0])
    if np.ptp(rates) or "weight" in sample:
        weight = weights(sample) / rates[arm_of(sample)]
        sample["weight"] = weight / weight.mean()
    return sample


def _draw(rates: Array, block: Block) -> Sums:
    if rates.min() == 1:
        return ([block],)
    luck = (scramble(block["position"], _KEY) >> np.uint64(11)) * 2.0**-53
    return ([take(block, np.flatnonzero(luck < rates[arm_of(block)]))],)
