"""Cross-fitting a user's scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError


@dataclass(frozen=True, kw_only=True, eq=False)
class Learning:
    """Whole columns for scikit-learn. ``table`` is anything that a boolean mask can index."""

    table: Any
    fold: Array
    uses: Array
    weight: Array | None
    seed: int
    n_jobs: int | None


def check_estimator(option: str, estimator: Any, *, weighted: bool) -> None:
    """Refuse an estimator that could not be cross-fitted."""
    needed = ("get_params", "fit", "predict")
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in needed):
        raise PolicyError(
            f"{option}={estimator!r} must be a scikit-learn estimator, such as "
            "HistGradientBoostingRegressor(), or a pipeline."
        )
    from sklearn.base import is_classifier

    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise PolicyError(f"{option} is a classifier without predict_proba. Use one that has it.")
    if weighted:
        weight_keyword(option, estimator)


def weight_keyword(option: str, estimator: Any) -> str:
    """The argument of ``fit`` that takes the rows' weights."""
    from inspect import signature

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_keyword(option, last)}"
    if "sample_weight" in signature(estimator.fit).parameters:
        return "sample_weight"
    if hasattr(estimator, "cv") and hasattr(estimator, "estimator"):  # A search passes them on.
        return weight_keyword(option, estimator.estimator)
    raise PolicyError(
        f"{option} ends in {type(estimator).__name__}, which takes no sample_weight, so it cannot "
        "honour the weights. Use an estimator that does."
    )


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every ``random_state`` left at None is ``seed``."""
    from sklearn.base import clone

    copy = clone(estimator)
    settings = copy.get_params()
    for value in settings.values():
        if getattr(value, "shuffle", False) and getattr(value, "random_state", 0) is None:
            value.random_state = seed  # A splitter, which has no set_params.
    unset = [k for k, v in settings.items() if k.split("__")[-1] == "random_state" and v is None]
    return copy.set_params(**dict.fromkeys(unset, seed))


def cross_predict(
    option: str, estimator: Any, learning: Learning, target: Array, among: Array
) -> Array:
    """Predictions from models fitted on the rows ``among``.

    The first row of the result is out of fold. A second holds the predictions of a training set
    that uses every fold, if there is one.
    """
    from joblib import Parallel, delayed
    from sklearn.base import is_classifier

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
    from sklearn.base import is_classifier

    model, target = seeded_clone(estimator, learning.seed), target[train]
    if np.ptp(target) == 0:
        return np.full(wanted.sum(), target[0])
    keywords = {}
    if learning.weight is not None:
        keywords[weight_keyword(option, model)] = learning.weight[train]
    classifies = is_classifier(model)
    if classifies:
        values, target = np.unique(target, return_inverse=True)
    try:
        model.fit(learning.table[train], target, **keywords)
        if classifies:
            return model.predict_proba(learning.table[wanted]) @ values
        return np.ravel(model.predict(learning.table[wanted]))
    except ValueError as error:
        raise PolicyError(f"{option} could not be fitted: {error}") from error
