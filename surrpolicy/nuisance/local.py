"""A last correction of an outcome model, by the residuals of each row's nearest neighbours.

A model tuned for its own error shrinks, and where the propensity shrinks alike the product of their
errors is a bias. Neighbours' residuals are noisy but not shrunk, so they take out most of it. This
is a second-order correction in the sense of Robins, Li, Tchetgen Tchetgen and van der Vaart (2008).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, by_unit, weights
from surrpolicy.nuisance.calibration import trust
from surrpolicy.nuisance.folds import Folds

_NEIGHBOURS = 16
_MOST_DIMENSIONS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class LocalMeans:
    """``share`` of the mean residual of the nearest rows in other folds, by ranks of ``keys``."""

    keys: Sequence[str]
    ordered: Sequence[Array]
    folds: Folds
    residual: Array
    weight: Array
    # For each fold, the sample's other rows and their k-d tree.
    others: Sequence[tuple[Array, Any]] = ()
    share: float = 1.0

    @classmethod
    def fit(
        cls, sample: Block, keys: Sequence[str], folds: Folds, residual: Array, surprise: Array
    ) -> "LocalMeans | None":
        """The correction along the first few keys that best predicts the assignment's ``surprise``.

        There is none if the two residuals show no common pattern.
        """
        from scipy.spatial import KDTree

        best, fold, weight = None, folds.fold(sample), weights(sample)
        others = [np.flatnonzero(fold != index) for index in range(folds.count)]
        for count in range(min(2, len(keys)), min(len(keys), _MOST_DIMENSIONS) + 1):
            ordered = [np.sort(sample[key]) for key in keys[:count]]
            local = cls(
                keys=keys[:count], ordered=ordered, folds=folds, residual=residual, weight=weight
            )
            points = local._points(sample)
            local = replace(local, others=[(rows, KDTree(points[rows])) for rows in others])
            scores = by_unit(sample, weight * surprise * local(sample))
            share = trust(scores.sum(), float(scores @ scores))
            if share > (best.share if best else 0):
                best = replace(local, share=share)
        # What is shrunk away here stays as bias, so a correction is soon taken whole.
        return best and replace(best, share=min(2 * best.share, 1))

    def __call__(self, block: Block) -> Array:
        points, fold = self._points(block), self.folds.fold(block)
        means = np.zeros(len(fold))
        for index, (rows, tree) in enumerate(self.others):
            near = rows[tree.query(points[fold == index], min(_NEIGHBOURS, len(rows)))[1]]
            weight = self.weight[near]
            means[fold == index] = (weight * self.residual[near]).sum(axis=1) / weight.sum(axis=1)
        return self.share * means

    def _points(self, block: Block) -> Array:
        return np.column_stack(
            [
                sum(np.searchsorted(values, block[key], side) for side in ("left", "right"))
                for key, values in zip(self.keys, self.ordered, strict=True)
            ]
        )
