"""Cross-fitting a user's scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.composite import fit_routed, seeded_clone, weight_keyword


@dataclass(frozen=True, kw_only=True, eq=False)
class Learning:
    """Whole columns for scikit-learn. ``table`` is anything that a boolean mask can index."""

    table: Any
    fold: Array
    uses: Array
    weight: Array | None
    seed: int
    n_jobs: int | None
    groups: Array | None = None


def check_estimator(option: str, estimator: Any, *, weighted: bool) -> None:
    """Refuse an estimator that could not be cross-fitted."""
    # Asked of the class, since a stack has no predict until it is fitted.
    if not all(hasattr(type(estimator), name) for name in ("get_params", "fit", "predict")):
        raise PolicyError(
            f"{option}={estimator!r} must be a scikit-learn estimator, such as "
            "HistGradientBoostingRegressor(), or a pipeline."
        )
    if not hasattr(type(estimator), "predict_proba"):
        _check_probabilities(option, estimator)
    if weighted:
        weight_keyword(option, estimator)


def fit_estimator(
    option: str,
    estimator: Any,
    table: Any,
    target: Array,
    *,
    seed: int,
    weight: Array | None = None,
    groups: Array | None = None,
) -> Any:
    """A seeded copy of a user's estimator, fitted."""
    model = seeded_clone(estimator, seed)
    try:
        fit_routed(option, model, table, target, weight, groups)
    except PolicyError:
        raise
    except (TypeError, ValueError) as error:
        raise PolicyError(f"{option} could not be fitted: {error}") from error
    return model


def cross_predict(
    option: str, estimator: Any, learning: Learning, target: Array, among: Array
) -> Array:
    """Predictions from models fitted on the rows ``among``.

    The first row of the result is out of fold. A second holds the predictions of a training set
    that uses every fold, if there is one.
    """
    # Unlike joblib's own, these carry scikit-learn's settings to the workers.
    from sklearn.utils.parallel import Parallel, delayed

    if is_classifier(estimator) and len(np.unique(target)) > 2:
        raise PolicyError(
            f"{option} is a classifier, but the outcome is not binary. Use a regressor."
        )
    trained = learning.uses[:, learning.fold]
    wanted = [~inside if not inside.all() else inside for inside in trained]
    predictions = Parallel(n_jobs=learning.n_jobs, prefer="threads")(
        delayed(_fit_predict)(option, estimator, learning, target, inside & among, rows)
        for inside, rows in zip(trained, wanted, strict=True)
    )
    result = np.empty((1 + int(learning.uses[-1].all()), len(target)))
    for rows, values in zip(wanted, predictions, strict=True):
        result[int(rows.all()), rows] = values
    if not np.isfinite(result).all():
        raise PolicyError(f"{option} predicted values that are not finite. Use another estimator.")
    return result


def _fit_predict(
    option: str, estimator: Any, learning: Learning, target: Array, train: Array, wanted: Array
) -> Array:
    values, codes = np.unique(target[train], return_inverse=True)
    if len(values) == 1:
        return np.full(wanted.sum(), values[0])
    classifies = len(values) == 2 and is_classifier(estimator)
    model = fit_estimator(
        option,
        estimator,
        learning.table[train],
        codes if classifies else target[train],
        seed=learning.seed,
        weight=None if learning.weight is None else learning.weight[train],
        groups=None if learning.groups is None else learning.groups[train],
    )
    _check_probabilities(option, model)
    try:
        if classifies:
            return model.predict_proba(learning.table[wanted]) @ values
        return np.ravel(model.predict(learning.table[wanted]))
    except ValueError as error:
        raise PolicyError(f"{option} could not predict: {error}") from error


def is_classifier(estimator: Any) -> bool:
    """Unlike scikit-learn's, this sees a class that lists its mixin after ``BaseEstimator``."""
    from sklearn import base

    declared = base.is_classifier(estimator) or isinstance(estimator, base.ClassifierMixin)
    return declared or hasattr(estimator, "predict_proba")


def _check_probabilities(option: str, estimator: Any) -> None:
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise PolicyError(f"{option} is a classifier without predict_proba. Use one that has it.")
