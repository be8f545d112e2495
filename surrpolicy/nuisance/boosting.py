"""scikit-learn's boosted trees on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array

_TREES = {"learning_rate": 0.2, "max_leaf_nodes": 8, "early_stopping": False, "random_state": 0}


@dataclass(frozen=True, kw_only=True, eq=False)
class BoostedByArm:
    """A regression boosted on all arms together, and then within each on what that leaves.

    What the arms share is learned from all the rows, and adds no noise to their difference.
    """

    pooled: Any
    by_arm: Sequence[Any]

    @classmethod
    def fit(
        cls, x: Array, arm: Array, target: Array, weight: Array | None = None, *, trees: int
    ) -> "BoostedByArm":
        """``arm`` counts from 0. Each arm gets half as many ``trees`` as the pooled stage."""
        arms = [arm == index for index in range(arm.max() + 1)]
        levels = np.array([np.average(target[own], weights=_of(weight, own)) for own in arms])
        pooled = _regress(x, target - levels[arm], weight, trees)
        left = target - pooled.predict(x)
        by_arm = [_regress(x[own], left[own], _of(weight, own), -(-trees // 2)) for own in arms]
        return cls(pooled=pooled, by_arm=by_arm)

    def stages(self, x: Array) -> Array:
        """The ``(2, n, K)`` parts of the predictions: the pooled one, and each arm's own."""
        own = np.array([model.predict(x) for model in self.by_arm]).T
        return np.array([np.broadcast_to(self.pooled.predict(x)[:, None], own.shape), own])

    def predict(self, x: Array) -> Array:
        """The ``(n, K)`` predictions."""
        return self.stages(x).sum(axis=0)


def boost_log_odds(x: Array, event: Array, weight: Array | None, *, trees: int) -> Any:
    """A fitted classifier, whose ``decision_function`` is the log odds of the event."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    # Without a penalty, a leaf of rows that were all but certain takes an unbounded Newton step.
    model = HistGradientBoostingClassifier(max_iter=trees, l2_regularization=1, **_TREES)
    return model.fit(x, event, sample_weight=weight)


def _regress(x: Array, target: Array, weight: Array | None, trees: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    model = HistGradientBoostingRegressor(max_iter=trees, **_TREES)
    return model.fit(x, target, sample_weight=weight)


def _of(weight: Array | None, rows: Array) -> Array | None:
    return None if weight is None else weight[rows]
