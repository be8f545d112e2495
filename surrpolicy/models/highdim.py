"""`highdim_policy`: who should be treated, from many covariates."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal

from surrpolicy.data.request import Request, is_dask
from surrpolicy.errors import PolicyError
from surrpolicy.formula.dot import Part, expand_parts
from surrpolicy.models.model import PolicyModel
from surrpolicy.models.welfare import SHAPE, WelfareOptions
from surrpolicy.results.wide import HighDimResults
from surrpolicy.rules.wide.learner import WideLearner
from surrpolicy.rules.wide.options import SolverOptions
from surrpolicy.scores.problem import FitOptions, Method, check_study

_FOLDS, _MANY_CLUSTERS = 10, 100


class HighDimModel(PolicyModel):
    """A `PolicyModel` whose ``fit`` returns `HighDimResults`."""

    _results = HighDimResults

    def _options(
        self, method: Method, folds: int | None, repeats: int, seed: int, n_jobs: int | None
    ) -> FitOptions:
        # Rows are scarce here, so the nuisances are given more of them.
        if folds is None and (self._study.clusters or _MANY_CLUSTERS) >= _MANY_CLUSTERS:
            folds = _FOLDS
        return super()._options(method, folds, repeats, seed, n_jobs)


def highdim_policy(
    formula: str,
    data: Any = None,
    *,
    solver: Any = "auto",
    scores: Literal["aipw", "ipw"] | None = None,
    standardize: bool | None = None,
    random_features: int | None = None,
    activation: str | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    cost: Any = 0,
    budget: float | None = None,
    propensity: Any = None,
    treated: Any = None,
    control: Any = None,
    minimize: bool = False,
    trim: bool = False,
    outcome_model: Any = None,
    propensity_model: Any = None,
    weights: Any = None,
    cluster: Any = None,
    missing: Literal["drop", "raise"] = "drop",
) -> HighDimModel:
    """A model of who should be treated that takes more covariates than rows. Call ``fit()`` on it.

    Parameters
    ----------
    formula : str
        ``"outcome ~ treatment | policy covariates | controls"``. A ``.`` stands for every column
        that the formula and the options do not otherwise name. ``. - id`` leaves one out, and
        ``- 1`` removes the rule's intercept.
    data : DataFrame, optional
        A pandas frame. Without it, names are the caller's variables.
    solver : {"auto", "gd", "max-margin"} or scikit-learn classifier, default "auto"
        ``"auto"`` regresses the scores on the covariates with a tuned mix of ridge and the Lasso.
        ``"gd"`` is gradient descent on the weighted logistic loss, and ``"max-margin"`` its limit
        on separable rows. A classifier must take ``sample_weight``.
    scores : {"aipw", "ipw"}, optional
        What the rule learns from. The default is ``"ipw"`` for ``"gd"`` and ``"max-margin"``, and
        otherwise the doubly robust ``"aipw"``, which values every rule.
    standardize : bool, optional
        Whether the solver sees standardised columns. By default it does, except for a classifier
        on the covariates themselves, which gets them in their own units.
    random_features : int, optional
        Learn the rule on this many features ``activation(w'x)``, each with a normal ``w``.
    activation : {"relu", "tanh", "sigmoid", "softplus", "identity"}, default "relu"
    steps : int, default 1000
        The most steps of ``"gd"``.
    learning_rate : float, default 1
        The step of ``"gd"`` times the loss's largest curvature. It must be under 2.
    cost, propensity, treated, control, minimize, trim, weights, cluster, missing
        As for `policy`.
    outcome_model, propensity_model : scikit-learn estimator, optional
        As for `policy`. The defaults are linear, with the penalty of ``"auto"``. With at most 50
        columns and at least 100 rows for each, they are `policy`'s own.
    budget : None
        Refused, since the share treated in sample does not carry over to new rows.

    Notes
    -----
    With a score ``G`` for each row's gain from treatment, the classifying solvers use the label
    ``sign(G)`` and the weight ``abs(G)``. For ``"ipw"`` these are the labels and weights of Wu
    (2026), "Policy Learning in High Dimensional Settings".

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from surrpolicy import highdim_policy
    >>> rng = np.random.default_rng(0)
    >>> df = pd.DataFrame(rng.normal(size=(200, 300))).add_prefix("x")
    >>> df = df.assign(a=rng.integers(0, 2, 200))
    >>> df = df.assign(y=df.a * (2 * df.x1 - df.x2) + rng.normal(size=200))
    >>> res = highdim_policy("y ~ a | .", df, propensity=0.5).fit()
    >>> list(res.params.abs().nlargest(2).index)
    ['x1', 'x2']
    >>> res.test_against("everyone").pvalue < 0.01
    True
    """
    if is_dask(data):
        raise PolicyError(
            "highdim_policy needs all the rows in one place, so it takes no Dask frame. Pass "
            "data.compute()."
        )
    if budget is not None:
        raise PolicyError(
            "highdim_policy takes no budget=, because the share that its rule treats in sample "
            "does not carry over to new rows. Fit with solver='auto' and treat the new rows with "
            "the largest predict(), or use policy()."
        )
    request = Request(formula, data)
    outcome, treatment, *texts = request.parser.split(formula, SHAPE, (3, 4))
    parts = [Part.read(request.parser, text) for text in texts]
    if data is None and any(part.dot for part in parts):
        raise PolicyError("'.' stands for the other columns of a frame. Pass data=.")
    if not parts[-1].intercept and len(parts) > 1:
        raise PolicyError("The nuisances always have an intercept. Remove it from the rule alone.")
    options = SolverOptions(
        solver=solver,
        scores=scores,
        standardize=standardize,
        random_features=random_features,
        activation=activation,
        steps=steps,
        learning_rate=learning_rate,
        intercept=parts[0].intercept,
    )
    welfare = WelfareOptions(
        cost=cost,
        propensity=propensity,
        treated=treated,
        control=control,
        minimize=minimize,
        trim=trim,
        outcome_model=outcome_model,
        propensity_model=propensity_model,
        weights=weights,
        cluster=cluster,
        missing=missing,
    )
    taken = [
        *request.parser.single(outcome, "outcome").columns,
        *request.parser.single(treatment, "treatment").columns,
        *map(_column_of, (cost, propensity, weights, cluster)),
    ]
    covariates = expand_parts(parts, request.frame.columns, taken)
    study, problem = welfare.read(request, outcome, treatment, *covariates)
    if len(problem.labels) > 2:
        raise PolicyError("highdim_policy takes two arms. Pick them with treated= and control=.")
    learner = WideLearner(options)
    check_study(study)
    learner.check(study)
    return HighDimModel(formula, study, replace(problem, wide=True), learner)


def _column_of(option: Any) -> Hashable:
    """The column that a per-row option names, or that it was taken from."""
    return option if isinstance(option, str) else getattr(option, "name", None)
