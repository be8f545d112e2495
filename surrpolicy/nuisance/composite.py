"""Reaching inside a scikit-learn estimator: its seeds, and the way of weights and groups."""

from collections.abc import Iterator, Mapping
from typing import Any

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError


def parts(value: Any) -> Iterator[Any]:
    """An estimator and all that it holds: steps, members, splitters and a search's candidates."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts(item)
    elif not isinstance(value, type):
        yield value
        if hasattr(value, "get_params"):
            yield from parts(value.get_params(deep=False))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every ``random_state`` left at None is ``seed``."""
    from sklearn.base import clone

    copy = clone(estimator)
    for part in parts(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed
    return copy


def weight_keyword(option: str, estimator: Any) -> str:
    """The argument of ``fit`` that takes weights, refused if some predictor would ignore them."""
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_keyword(option, last)}"
    if members := getattr(estimator, "estimators", None):
        for _, member in members:
            if member != "drop":
                weight_keyword(option, member)
        return "sample_weight"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    for wrapped in ("estimator", "regressor"):
        if getattr(estimator, wrapped, None) is not None:
            return weight_keyword(option, getattr(estimator, wrapped))
    raise PolicyError(
        f"{option} ends in {type(estimator).__name__}, which takes no sample_weight, so it cannot "
        "honour the weights. Use an estimator that does."
    )


def fit_routed(
    option: str, model: Any, table: Any, target: Array, weight: Array | None, groups: Array | None
) -> None:
    """Fit a clone, with weights for its predictors and scorers, and groups for its splitters."""
    from sklearn import config_context
    from sklearn.utils.metadata_routing import get_routing_for_object

    keywords = {}
    splitters = [part for part in parts(model) if hasattr(part, "get_n_splits")]
    if any(get_routing_for_object(part).consumes("split", ["groups"]) for part in splitters):
        if groups is None:
            raise PolicyError(f"{option} splits by groups. Name them with cluster=.")
        keywords["groups"] = groups
    if weight is not None:
        keywords["sample_weight"] = weight
    with config_context(enable_metadata_routing=True):
        routed = bool(keywords) and all(map(_routes, parts(model)))
        if routed and weight is not None:
            _request_weights(option, model)
            # No request reaches an estimator that another makes for itself, as RANSAC does.
            routed = bool(get_routing_for_object(model).consumes("fit", ["sample_weight"]))
    if not routed and weight is not None:
        _check_tuning(option, model)
        keywords[weight_keyword(option, model)] = keywords.pop("sample_weight")
    with config_context(enable_metadata_routing=routed):
        model.fit(table, target, **keywords)


def _routes(part: Any) -> bool:
    """Whether it takes part in metadata routing, which scikit-learn is adopting class by class."""
    if not hasattr(part, "fit"):
        return True
    try:
        part.get_metadata_routing()
    except (AttributeError, NotImplementedError):
        return False
    return True


def _request_weights(option: str, model: Any) -> None:
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.utils.validation import has_fit_parameter

    for part in list(parts(model)):
        if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
            part.set_fit_request(sample_weight=hasattr(type(part), "predict"))
        if isinstance(part, LogisticRegressionCV):
            # It scores by its scorer alone, and makes the default where no request can reach it.
            part.scoring = "accuracy" if part.scoring in (None, "warn") else part.scoring
        elif hasattr(part, "fit") and hasattr(part, "set_score_request"):
            part.set_score_request(sample_weight=True)
        if hasattr(part, "cv") and getattr(part, "scoring", None) is not None:
            part.scoring = _weighted(option, part.scoring)


def _weighted(option: str, scoring: Any) -> Any:
    from sklearn.metrics import get_scorer

    if isinstance(scoring, Mapping):
        return {name: _weighted(option, scorer) for name, scorer in scoring.items()}
    if isinstance(scoring, list | tuple | set):
        return {name: _weighted(option, name) for name in scoring}
    if not hasattr(scorer := get_scorer(scoring), "set_score_request"):
        raise PolicyError(
            f"{option} is tuned by a function that cannot be given the weights. Name a scorer, or "
            "build one with sklearn.metrics.make_scorer."
        )
    return scorer.set_score_request(sample_weight=True)


def _check_tuning(option: str, model: Any) -> None:
    """Without routing, a search weights its scores only from 1.7 on, and not over a pipeline."""
    import sklearn

    recent = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 7)
    for search in (p for p in parts(model) if hasattr(p, "refit") and hasattr(p, "estimator")):
        if not recent or weight_keyword(option, search) != "sample_weight":
            other = [search.estimator, *(p for p in parts(model) if not _routes(p))][-1]
            raise PolicyError(
                f"{option} would be tuned without the weights, since this scikit-learn cannot "
                f"route them through {type(other).__name__}. Use another estimator, or fix its "
                "settings in place of the search."
            )
