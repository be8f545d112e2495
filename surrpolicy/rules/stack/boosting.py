"""scikit-learn's boosted trees on a block's covariates, read back as plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.boosting import Bins
from surrpolicy.rules.stack.rule import BoostedTrees, Fork

LEAST_LEAF = 20
_MOST_DUMMIES = 50


@dataclass(frozen=True, eq=False)
class Columns:
    """Each column's covariate, by its place in ``variables``, and for a dummy its level."""

    variables: Sequence[Variable]
    sources: Sequence[tuple[int, int | None]]

    @classmethod
    def of(cls, variables: Sequence[Variable], block: Block) -> "Columns":
        """The numbers, and the commonest levels among those that could fill a leaf."""
        sources: list[tuple[int, int | None]] = []
        for j, variable in enumerate(variables):
            if variable.levels is None:
                sources.append((j, None))
                continue
            counts = np.bincount(block[variable.key])
            common = np.argsort(-counts, kind="stable")[:_MOST_DUMMIES].tolist()
            sources += [(j, level) for level in common if counts[level] >= LEAST_LEAF]
        return cls(variables, sources)

    def __call__(self, block: Block) -> Array:
        values = [(block[self.variables[j].key], level) for j, level in self.sources]
        return np.array([x if level is None else x == level for x, level in values], float).T


def boost(
    variables: Sequence[Variable],
    block: Block,
    target: Array,
    weight: Array,
    *,
    trees: int,
    leaves: int,
) -> BoostedTrees:
    """Least squares by so many trees, or just the mean where no tree could split."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    base, columns = float(np.average(target, weights=weight)), Columns.of(variables, block)
    if len(target) < 2 * LEAST_LEAF or not columns.sources or not np.ptp(target):
        return BoostedTrees(variables=variables, base=base)
    table, scale = columns(block), float(np.abs(target - base).max())
    bins = Bins.of(table)
    model = HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_iter=trees,
        max_leaf_nodes=leaves,
        min_samples_leaf=LEAST_LEAF,
        early_stopping=False,
        random_state=0,
    )
    # Its gradients are single floats, so the target is brought to a size that they can hold.
    model.fit(bins(table), (target - base) / scale, sample_weight=weight / weight.mean())

    def node(nodes: Any, index: int) -> Fork | float:
        entry = nodes[index]
        if entry["is_leaf"]:
            return float(entry["value"]) * scale
        column = entry["feature_idx"]
        j, level = columns.sources[column]
        value = float(bins.cuts[column][int(entry["num_threshold"])]) if level is None else level
        return Fork(j, value, node(nodes, entry["left"]), node(nodes, entry["right"]))

    # scikit-learn has no public view of these trees. A test holds them to its predictions.
    grown = [node(predictor.nodes, 0) for (predictor,) in model._predictors]
    return BoostedTrees(variables=variables, base=base, trees=grown)
