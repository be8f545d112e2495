"""Ways to learn a rule from each row's gain.

A solver maps standardised terms, gains and positive weights to a `Learned`. All but the first
treat the problem as classification, with the label ``sign(gain)`` and the weight ``|gain|``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.blend import Blend, Regression
from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.estimators import fit_estimator
from surrpolicy.rules.wide.descent import Descent, descend
from surrpolicy.rules.wide.margin import Hyperplane, max_margin


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned:
    """Coefficients or else a classifier, and the solver's own account of them."""

    coef: Array | None = None
    classifier: Any = None
    detail: Blend | Descent | Hyperplane | None = None

    def __call__(self, terms: Array) -> Array:
        """``g`` at some rows."""
        return _confidence(self.classifier, terms) if self.coef is None else terms @ self.coef


Solver = Callable[[Matrix, Array, Array], Learned]


def penalised(matrix: Matrix, gain: Array, weight: Array, *, intercept: bool) -> Learned:
    """Tuned least squares on the gains. With an intercept, the first term is a column of ones."""
    blend = Regression(matrix, weight, intercept=intercept).fit(gain, shrink_intercept=intercept)
    coef = np.array([blend.intercept, *blend.slopes[1:]]) if intercept else blend.slopes
    return Learned(coef=coef, detail=blend)


def descended(matrix: Matrix, gain: Array, weight: Array, *, steps: int, rate: float) -> Learned:
    """Gradient descent on the weighted logistic loss."""
    if not gain.any():
        return Learned(coef=np.zeros(matrix.values.shape[1]))
    descent = descend(matrix, np.sign(gain), weight * np.abs(gain), steps=steps, rate=rate)
    return Learned(coef=descent.coef[-1], detail=descent)


def separated(matrix: Matrix, gain: Array, weight: Array) -> Learned:
    """The limit of gradient descent, which no positive weight affects."""
    labelled = gain != 0
    if not labelled.any():
        return Learned(coef=np.zeros(matrix.values.shape[1]))
    plane = max_margin(matrix.take(labelled), np.sign(gain[labelled]))
    if plane is None:
        raise PolicyError(
            f"No linear rule in these {matrix.values.shape[1]:,} terms separates the "
            f"{labelled.sum():,} labelled rows, so there is no max-margin rule. Separation usually "
            "takes at least half as many terms as rows, and no equal rows with opposite labels. "
            "Use solver='auto' or 'gd', or add terms with random_features."
        )
    dual = np.zeros(len(gain))
    dual[labelled] = plane.dual
    return Learned(coef=plane.coef, detail=Hyperplane(coef=plane.coef, dual=dual))


def classified(matrix: Matrix, gain: Array, weight: Array, *, estimator: Any, seed: int) -> Learned:
    """A scikit-learn classifier, trained with weights whose mean is 1."""
    labelled = gain != 0
    label, cost = 1 * (gain[labelled] > 0), (weight * np.abs(gain))[labelled]
    if len(np.unique(label)) < 2:
        from sklearn.dummy import DummyClassifier

        return Learned(classifier=DummyClassifier().fit([[0]], [int(label.all())]))
    table, cost = matrix.values[labelled], cost / cost.mean()
    model = fit_estimator("solver", estimator, table, label, seed=seed, weight=cost)
    return Learned(classifier=model)


def _confidence(classifier: Any, terms: Array) -> Array:
    """A number whose size is the classifier's confidence and whose sign is its prediction."""
    if not len(terms):
        return np.empty(0)
    size = np.ones(len(terms))
    if hasattr(classifier, "decision_function"):
        size = np.ravel(classifier.decision_function(terms))
    elif hasattr(classifier, "predict_proba"):
        size = classifier.predict_proba(terms)[:, -1] - 0.5
    size = np.maximum(np.abs(size), np.finfo(float).tiny)
    return np.where(classifier.predict(terms) == 1, size, -size)
