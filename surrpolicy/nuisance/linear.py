"""The paper's nuisances: a Lasso in each arm and an l1 logit, linear in the covariates."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.nuisance.features import Features
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.learner import ASSIGNMENT, Learned, Task, expected, with_control
from surrpolicy.nuisance.penalised import Training, fit_penalised, out_of_fold


class LinearLearner:
    """Learns from every row, on one split."""

    def fit(self, task: Task) -> Learned:
        """Fit without each fold, and on the whole sample."""
        (folds,) = task.splits
        features = Features.linear(task.covariates, task.rows, tails=True)
        training = Training(rows=task.rows, features=features, folds=folds, uses=task.uses)
        coef = fit_penalised(training, task.targets)
        names = {target: "Lasso logit" if target == ASSIGNMENT else "Lasso" for target in coef}
        return Learned(predict=partial(_predict, features, folds, coef), models=names)


def _predict(features: Features, folds: Folds, coef: Mapping[str, Array], block: Block) -> Block:
    from scipy.special import expit

    matrix, fold, predictions = features(block), folds.fold(block), {}
    for whole, training_set in ((False, fold), (True, np.full(len(fold), folds.count))):
        for target in coef:
            values = out_of_fold(coef[target], matrix, training_set)
            if target == ASSIGNMENT:
                values = with_control(expit(values[:, 0]))
            predictions[expected(target, whole=whole)] = values
    return predictions
