"""What each row's gain could have been if acting made no difference.

A row's twin is the gain that it would have shown in the other arm, or with the other outcome.
``block["odds"]`` are the odds of the version that was seen, and the twin is ``-odds * gain``, so
the two average to zero. At even odds the twin is a flip of sign. At uneven odds the common
version's twins show the rare large gains that a small sample may have missed.
"""

from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit, spread, unit_sizes, weighted
from surrpolicy.scores.scores import gain


def with_sampling_odds(rows: Rows) -> Rows:
    """The rows with odds that allow for survey weights, which may favour gains of one sign."""
    if "weight" not in rows.sample:
        return rows
    net, weight = gain(rows.sample), rows.sample["weight"]
    if not ((net > 0).any() and (net < 0).any()):
        return rows
    return rows.derive(partial(_tilted, weight[net < 0].mean() / weight[net > 0].mean()))


def _tilted(ratio: float, block: Block) -> Block:
    return {"odds": block["odds"] * ratio ** np.sign(gain(block))}


def unit_odds(block: Block) -> Array:
    """Each unit's odds. They are even for a cluster unless all its rows fell the same way."""
    if "cluster" not in block:
        return block["odds"]
    sizes = unit_sizes(block)
    if "treated" not in block:
        return np.ones(len(sizes))
    alike = by_unit(block, 1 * block["treated"]) % sizes == 0
    return np.where(alike, by_unit(block, block["odds"]) / sizes, 1.0)


def row_odds(block: Block) -> Array:
    """The odds of each row's unit."""
    return spread(block, unit_odds(block))


def twin_moments(block: Block, values: Array) -> Sums:
    """The summed second and fourth moments of the units' totals, averaged with their twins'."""
    squares, odds = np.square(by_unit(block, values)), unit_odds(block)
    return squares @ odds, squares**2 @ (odds * (1 - odds + odds**2))


def effective_units(second: float, fourth: float) -> float:
    """How many equal units would pin down a variance as well as units with these moments."""
    return max(float(second**2 / fourth), 1.0) if fourth else 1.0


def effective_gains(rows: Rows) -> float:
    """The effective units behind the rows' gains."""
    return effective_units(*rows.sum(_gain_moments))


def _gain_moments(block: Block) -> Sums:
    return twin_moments(block, weighted(block, gain(block)))
