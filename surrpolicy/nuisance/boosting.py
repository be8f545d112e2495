"""scikit-learn's boosted trees on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array

_TREES = {"learning_rate": 0.2, "max_leaf_nodes": 8, "early_stopping": False, "random_state": 0}
_BINS = 255


@dataclass(frozen=True, eq=False)
class Bins:
    """Each column's cuts. scikit-learn's own take longer than the trees if rows have weights."""

    cuts: Sequence[Array]

    @classmethod
    def of(cls, x: Array) -> "Bins":
        """Every value of a column with few, and otherwise its quantiles."""
        cuts = []
        for column in np.sort(x.T):
            values = np.unique(column)
            spaced = np.arange(1, _BINS) * len(column) // _BINS
            cuts.append(values[:-1] if len(values) <= _BINS else np.unique(column[spaced]))
        return cls(cuts)

    def __call__(self, x: Array) -> Array:
        return np.array([*map(np.searchsorted, self.cuts, x.T)], float).T


@dataclass(frozen=True, kw_only=True, eq=False)
class BoostedByArm:
    """A regression boosted on all arms together, and then within each on what that leaves.

    What the arms share is learned from all the rows, and adds no noise to their difference.
    """

    bins: Bins
    pooled: Any
    by_arm: Sequence[Any]

    @classmethod
    def fit(
        cls, x: Array, arm: Array, target: Array, weight: Array | None = None, *, trees: int
    ) -> "BoostedByArm":
        """``arm`` counts from 0. Each arm gets half as many ``trees`` as the pooled stage."""
        bins, arms = Bins.of(x), [arm == index for index in range(arm.max() + 1)]
        x = bins(x)
        levels = np.array([np.average(target[own], weights=_of(weight, own)) for own in arms])
        pooled = _regress(x, target - levels[arm], weight, trees)
        left = target - pooled.predict(x)
        by_arm = [_regress(x[own], left[own], _of(weight, own), -(-trees // 2)) for own in arms]
        return cls(bins=bins, pooled=pooled, by_arm=by_arm)

    def stages(self, x: Array) -> Array:
        """The ``(2, n, K)`` parts of the predictions: the pooled one, and each arm's own."""
        x = self.bins(x)
        own = np.array([model.predict(x) for model in self.by_arm]).T
        return np.array([np.broadcast_to(self.pooled.predict(x)[:, None], own.shape), own])

    def predict(self, x: Array) -> Array:
        """The ``(n, K)`` predictions."""
        return self.stages(x).sum(axis=0)


@dataclass(frozen=True, kw_only=True, eq=False)
class BoostedOdds:
    """The log odds of an event."""

    bins: Bins
    model: Any

    @classmethod
    def fit(
        cls, x: Array, event: Array, weight: Array | None = None, *, trees: int
    ) -> "BoostedOdds":
        """Boost the deviance."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        # Without a penalty, a leaf of rows that were all but certain takes an unbounded step.
        model = HistGradientBoostingClassifier(max_iter=trees, l2_regularization=1, **_TREES)
        bins = Bins.of(x)
        return cls(bins=bins, model=_fitted(model, bins(x), event, weight))

    def stages(self, x: Array) -> Array:
        """The log odds, as one stage with one column."""
        return self.model.decision_function(self.bins(x))[None, :, None]


def _regress(x: Array, target: Array, weight: Array | None, trees: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(max_iter=trees, **_TREES)
    return _fitted(model, x, target, weight)


def _fitted(model: Any, x: Array, target: Array, weight: Array | None) -> Any:
    # Trees this small gain nothing from threads, which on a busy machine spin against each other.
    with _openmp().limit(limits=1):
        return model.fit(x, target, sample_weight=weight)


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _of(weight: Array | None, rows: Array) -> Array | None:
    return None if weight is None else weight[rows]
