"""Clusters that are also strata: a category marks them out, and each holds both arms.

Holding such a cluster out whole would leave its dummy unlearned, and so its confounding in the
scores. The paper's folds then go by row. Everything else still goes by cluster.
"""

from collections.abc import Collection
from functools import partial
from operator import itemgetter

import numpy as np

from surrpolicy.core.rows import Array, Rows, by_position

ROW_RANK = "row_rank"
_FEW_CLUSTERS = 2
_SHARE_OF_ROWS = 0.05


def with_row_ranks(rows: Rows, categories: Collection[str]) -> Rows:
    """The rows with `ROW_RANK`, if one of these columns of levels marks out such clusters."""
    if "cluster" not in rows.sample or not categories:
        return rows
    cluster, treated = (rows.gather(itemgetter(name)) for name in ("cluster", "treated"))
    mixed = (np.bincount(cluster, treated) % np.bincount(cluster) > 0)[cluster]
    nested = (_in_few_clusters(rows.gather(itemgetter(name)), cluster) for name in categories)
    if not any((mixed & rare).mean() > _SHARE_OF_ROWS for rare in nested):
        return rows
    # Ranks that run through one cluster after another deal each evenly to the folds.
    order, rank = np.lexsort([cluster, treated]), np.empty(rows.n, np.int64)
    rank[order] = np.arange(rows.n) - np.count_nonzero(~treated) * treated[order]
    return rows.derive(partial(by_position, {ROW_RANK: rank}))


def _in_few_clusters(level: Array, cluster: Array) -> Array:
    count = int(level.max()) + 1
    pairs = np.unique(cluster.astype(np.int64) * count + level)
    return (np.bincount(pairs % count) <= _FEW_CLUSTERS)[level]
