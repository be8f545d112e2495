"""A user's scikit-learn regressor of the gains, as a kind of rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.estimators import check_estimator, fit_estimator, is_classifier
from surrpolicy.rules.learner import Fit, Task
from surrpolicy.rules.training import TrainingData
from surrpolicy.scores.scores import leads


@dataclass(frozen=True, eq=False)
class Regressor:
    """Act where a copy of the estimator predicts a gain."""

    estimator: Any

    @classmethod
    def checked(cls, estimator: Any, study: Study) -> "Regressor":
        """The learner, if the estimator is a regressor that can take the study's weights."""
        from sklearn.base import clone

        if is_classifier(estimator):
            raise PolicyError(
                f"rule={type(estimator).__name__}() is a classifier, but the gains are numbers. "
                "Use a regressor."
            )
        check_estimator("rule", estimator, weighted="weight" in study.rows.sample)
        return cls(clone(estimator))

    def learn(self, task: Task) -> Fit:
        """See `Learner`."""
        data = TrainingData(task)
        if not task.variables:
            return _mean_gain(data)
        try:
            return data.fit(self._predictor(task, data), type(self.estimator).__name__)
        except PolicyError:
            # The first refits of a sequence have a tenth of the rows, which may be too few for the
            # estimator's folds or neighbours. Any decision is valid there.
            if 2 * task.rows.n > task.scores.study.rows.n:
                raise
            return _mean_gain(data)

    def _predictor(self, task: Task, data: TrainingData) -> Callable[[Any], Any]:
        if data.gains.ndim == 1:
            return self._fitted(task, data, data.gains).predict
        return partial(_over_control, [self._fitted(task, data, x) for x in leads(data.gains)])

    def _fitted(self, task: Task, data: TrainingData, target: Array) -> Any:
        model = fit_estimator(
            "rule",
            self.estimator,
            data.covariates,
            target,
            seed=task.seed,
            weight=data.weights if "weight" in task.rows.sample else None,
            groups=data.clusters,
        )
        try:
            model.predict(data.covariates[:1])
        except ValueError as error:
            raise PolicyError(f"rule could not predict: {error}") from error
        return model


def _over_control(models: Sequence[Any], table: Any) -> Array:
    control, *others = (np.ravel(model.predict(table)) for model in models)
    return np.column_stack([other - control for other in others])


def _mean_gain(data: TrainingData) -> Fit:
    from sklearn.dummy import DummyRegressor

    model = DummyRegressor().fit(data.covariates, data.gains, data.weights)
    return data.fit(model.predict, "the mean gain")
