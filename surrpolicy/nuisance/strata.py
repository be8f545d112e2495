"""Many small strata, such as matched pairs, whose rows are compared with each other.

A dummy cannot be learned from a few rows, and the other folds' treated share runs against a row's
own arm. So the category is kept from the models, and each row is set against its neighbours.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, concatenate, take, weights
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.learner import arm_count, arm_of, in_arms

STRATUM, STRATUM_ODDS = "stratum", "stratum_odds"
# The number of the row, or of its cluster if clusters were assigned whole.
ASSIGNED = "assigned"
LEAST_STRATA = 10
# Units in a level: the average up to which strata are small, and the most that make one cluster.
_SMALL, _TINY = 25, 10


def small_strata(variables: Sequence[Variable], rows: Rows, *, scarce: int) -> Variable | None:
    """The category with the most levels, if they average few units or are ``scarce`` or more."""
    categories = [v for v in variables if len(v.levels or ()) >= LEAST_STRATA]
    if not categories:
        return None
    finest = max(categories, key=lambda variable: len(variable.levels or ()))
    units = rows.n
    if "cluster" in rows.sample:
        units = _links(*(rows.gather(itemgetter(k)) for k in (finest.key, "cluster"))).shape[1]
    return finest if len(finest.levels or ()) >= min(units / _SMALL, scarce) else None


def whole(rows: Rows) -> dict[str, Array]:
    """Rows in memory as one block, in their original order."""
    block = concatenate(rows.blocks)
    return take(block, block["position"].argsort())


def has_both_arms(block: Block, stratum: Array) -> Array:
    """Whether each row's stratum holds every arm."""
    return np.all([np.bincount(stratum, arm) > 0 for arm in in_arms(block).T], axis=0)[stratum]


def in_strata(rows: Rows, key: str, *, shares: bool) -> Rows:
    """The rows with their `STRATUM`, which joins them in a cluster if it is tiny.

    ``shares`` adds the log odds of the share treated in it, or with several arms of each one's.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    block = whole(rows)
    stratum = block[STRATUM] = block[key].astype(np.intp)
    if shares:
        share = level_means(stratum, in_arms(block), weights(block))[stratum]
        share = share if arm_count(block) > 2 else share[:, 1]
        block[STRATUM_ODDS] = np.log(share / (1 - share))
    unit = block.get("cluster", block["position"])
    levels, units = _links(stratum, unit)
    tiny, size = np.bincount(levels)[levels] <= _TINY, rows.n + stratum.max() + 1
    # Older SciPy gives wrong components for 64-bit indices.
    ends = np.array([units[tiny], rows.n + levels[tiny]], np.int32)
    graph = coo_array((np.ones(tiny.sum()), tuple(ends)), (size, size))
    joined = np.unique(connected_components(graph, directed=False)[1][unit], return_inverse=True)[1]
    mixed = _links(arm_of(block), unit).shape[1] > len(np.unique(unit))
    block[ASSIGNED] = block["position"] if mixed else unit
    if tiny.any() and joined.max() + 1 >= LEAST_STRATA:
        # Ranks that run through the clusters by their share treated deal each arm evenly to folds.
        order = (np.bincount(joined, arm_of(block)) / np.bincount(joined)).argsort(kind="stable")
        block["cluster"], block["rank"] = joined, order.argsort()[joined]
    return replace(Rows.from_columns(block), n_jobs=rows.n_jobs)


def level_means(level: Array, values: Array, weight: Array) -> Array:
    """The weighted means of ``(n, m)`` values at each level."""
    mass = np.bincount(level, weight)
    totals = np.array([np.bincount(level, weight * column) for column in values.T]).T
    return totals / np.where(mass > 0, mass, 1)[:, None]


def within(block: Block, values: Array) -> Array:
    """``(n, m)`` values less their stratum's mean."""
    return values - level_means(block[STRATUM], values, weights(block))[block[STRATUM]]


def absorbed(block: Block, target: str, design: Array) -> Array:
    """A target less its stratum's fixed effect, in least squares on a design and the arms."""
    design = np.column_stack([design, in_arms(block)[:, 1:]])
    root, response = np.sqrt(weights(block))[:, None], block[target][:, None]
    left, columns = within(block, response), within(block, design)
    # Rounding is all that is left of a column that is constant within the strata.
    columns *= np.abs(columns).max(axis=0) > 1e-9
    slopes = np.linalg.lstsq(columns * root, left * root, rcond=1e-7)[0]
    fitted = (design - design.mean(axis=0)) @ slopes
    return (response.mean() + fitted + left - columns @ slopes)[:, 0]


def neighbours(block: Block, residual: Array, *, fixed_counts: bool) -> Array:
    """The mean residual of the others in each row's stratum, or 0 where that would be biased.

    With ``fixed_counts`` in the arms, a row's own arm tells which arms the others are in. Each arm
    then keeps its weight whoever is left out, and one with a single unit has none.
    """
    stratum, weight = block[STRATUM], weights(block)
    unit = block[ASSIGNED]
    arm = arm_of(block) if fixed_counts else np.zeros(len(unit), np.intp)
    own = np.unique(unit * (stratum.max() + 1) + stratum, return_inverse=True)[1]
    total, mass = np.zeros((2, len(unit)))
    for index in range(arm_count(block) if fixed_counts else 1):
        inside = weight * (arm == index)
        sums, masses = (
            np.bincount(stratum, x)[stratum] - np.bincount(own, x)[own]
            for x in (inside * residual, inside)
        )
        units = np.bincount(stratum, (arm == index) / np.bincount(own)[own])[stratum]
        share = np.bincount(stratum, inside)[stratum] * (units > 1.5)
        total += share * sums / np.where(share > 0, masses, 1)
        mass += share
    return total / np.where(mass > 0, mass, 1)


def _links(stratum: Array, unit: Array) -> Array:
    """The distinct pairs of a stratum and a unit, as two rows."""
    count = int(unit.max()) + 1
    return np.array(np.divmod(np.unique(stratum.astype(np.int64) * count + unit), count))
