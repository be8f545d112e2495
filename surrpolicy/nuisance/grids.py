"""A pass over residuals in the cells of coarse grids, for what no term of the search describes."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.nuisance.candidates import normal_score

# For grids of one, two and three covariates: the most covariates tried, and the bins of each.
_GRIDS = {1: (100, 12), 2: (16, 6), 3: (8, 4)}
_FALSE_ALARMS = 0.02


def ranked(values: Array) -> Array:
    """Each value's rank as a share of the rows, the same for ties."""
    _, index, count = np.unique(values, return_inverse=True, return_counts=True)
    return ((count.cumsum() - count / 2) / len(values))[index]


def uneven(ranks: Mapping[str, Array], scores: Array) -> list[str]:
    """The covariates of grids in whose cells the residuals differ beyond chance, worst first.

    ``ranks`` come most relevant first. ``scores`` has a row of residuals for each regression.
    """
    grids: dict[tuple[str, ...], float] = {}
    squares, inside = scores**2, 1.0 * (scores != 0)
    for order, (most, bins) in _GRIDS.items():
        codes = {key: (rank * bins).astype(np.intp) for key, rank in list(ranks.items())[:most]}
        for keys in combinations(codes, order):
            cell = codes[keys[0]]
            for key in keys[1:]:
                cell = cell * bins + codes[key]
            total, own, count = (
                np.array([np.bincount(cell, row) for row in x]) for x in (scores, squares, inside)
            )
            noise = np.maximum(own, count / np.maximum(count.sum(axis=1, keepdims=True), 1))
            chi_square = np.sum(total[count > 0] ** 2 / noise[count > 0])
            grids[keys] = float(normal_score(chi_square, np.sum(count > 0) - len(scores)))
    bar = np.sqrt(2 * np.log(len(grids) / _FALSE_ALARMS))
    worst = sorted(grids, key=lambda keys: -round(grids[keys], 6))
    return list(dict.fromkeys(key for keys in worst if grids[keys] > bar for key in keys))
