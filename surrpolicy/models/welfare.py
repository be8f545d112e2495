"""`policy`: who should be treated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from surrpolicy.core.losses import Loss
from surrpolicy.data.arms import ArmChoice, key_of
from surrpolicy.data.by_arm import request_by_arm
from surrpolicy.data.request import Request
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.formula.split import Covariates
from surrpolicy.models.arm_options import chances_by_arm, costs_by_arm, for_two_arms
from surrpolicy.models.budget_options import BudgetOptions
from surrpolicy.models.model import PolicyModel
from surrpolicy.models.rule_options import RuleOptions
from surrpolicy.nuisance.estimators import check_estimator
from surrpolicy.rules.sieve.design import K
from surrpolicy.scores.arms import SeveralArms
from surrpolicy.scores.doubly_robust import Welfare
from surrpolicy.scores.problem import check_clusters

SHAPE = "outcome ~ treatment | policy covariates | optional controls"


def policy(
    formula: str,
    data: Any = None,
    *,
    rule: Any = "smooth",
    loss: str | Loss = "logistic",
    k: K | None = None,
    interactions: int | None = None,
    cost: Any = 0,
    budget: Any = None,
    spend: Any = None,
    budget_by: str | None = None,
    lottery: bool | str = False,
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
) -> PolicyModel:
    """A model of who should be treated. Call ``fit()`` on it.

    A per-row option is a column's name, an array, or a Series on the data's index.

    Parameters
    ----------
    formula : str
        ``"outcome ~ treatment | policy covariates | controls"``. The rule may use only the policy
        covariates. The optional controls help only to estimate outcomes and propensities.
    data : DataFrame, optional
        A pandas or Dask frame. Without it, names are the caller's variables.
    rule : {"smooth", "tree", "boosted", "best"}, Tree, regressor or Learner, default "smooth"
        The kind of rule. ``"best"`` stacks several by held-out error, and a scikit-learn regressor
        is fitted to the gains. ``loss``, ``k`` and ``interactions`` belong to the smooth one.
    loss : {"logistic", "exponential", "squared"} or Loss, default "logistic"
        The surrogate for the 0-1 loss.
    k : "auto", int, dict or "linear", optional
        Polynomials per covariate, of degree 0 to ``k - 1``; a dict sets it by covariate.
        ``"auto"``, the default, lets the data choose the smoothness. The paper's method takes 3.
    interactions : int, optional
        The most covariates in one term. By default all of them up to three covariates, pairs
        beyond that, and none for ``k="linear"``.
    cost : float, per-row or dict, default 0
        The cost of treating one row, in the outcome's units. A dict gives it by arm.
    budget : float or dict, optional
        The largest share that may be treated, or a dict of such shares by arm.
    spend : float, optional
        The most money per head, in the units of ``cost``.
    budget_by : str, optional
        A column of groups, within each of which ``budget`` and ``spend`` hold. In place of a
        number they may then be a Series by group.
    lottery : bool or str, default False
        Whether rows that tie at a limit's edge draw lots for what is left. The draw depends on the
        fit's seed and on the frame's index, or on the column of ids that is named here.
    propensity : float, per-row or dict, optional
        The known probability of treatment, or a dict of every arm's. By default it is estimated.
    treated, control : optional
        The labels of the arms. With three or more, ``control`` alone asks for one rule over them
        all, and ``treated`` picks one of the others or a list of them.
    minimize : bool, default False
        Whether less of the outcome is better.
    trim : bool, default False
        Whether to keep only the rows with overlap.
    outcome_model, propensity_model : scikit-learn estimator, optional
        In place of the default models. They are cloned, and get a DataFrame of the
        covariates and controls with a dummy for each category.
    weights, cluster : per-row, optional
        Survey weights, and the groups that were sampled or assigned together.
    missing : {"drop", "raise"}, default "drop"
        What to do with incomplete rows.

    Notes
    -----
    With cross-fitted doubly robust scores ``psi1`` and ``psi0`` and ``G = psi1 - psi0``, the rule
    treats where ``g(x) >= 0``, and ``g`` minimises ``sum(abs(G) * loss(sign(G) * g(x)))`` over the
    sieve. This is the welfare problem of Liu, Liu, Sasaki and Wan, section 2.3.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training(), cost=774).fit()
    >>> 0.5 < res.share_treated < 0.9
    True
    """
    request = Request(formula, data)
    outcome, treatment, *parts = request.parser.split(formula, SHAPE, (3, 4))
    covariates, *controls = map(request.parser.covariates, parts)
    options = WelfareOptions(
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
    study, problem = options.read(request, outcome, treatment, covariates, *controls)
    kind = RuleOptions(
        rule, loss, k, interactions, BudgetOptions(budget, spend, budget_by, lottery)
    )
    return kind.model(formula, study, problem, covariates)


@dataclass(frozen=True, kw_only=True, eq=False)
class WelfareOptions:
    """The keywords of `policy` that describe the study and its scores, as the user gave them."""

    cost: Any
    propensity: Any
    treated: Any
    control: Any
    minimize: bool
    trim: bool
    outcome_model: Any
    propensity_model: Any
    weights: Any
    cluster: Any
    missing: str

    def read(
        self,
        request: Request,
        outcome: str,
        treatment: str,
        covariates: Covariates,
        controls: Covariates | None = None,
    ) -> tuple[Study, Welfare]:
        """Check the options and the data."""
        self._check(request)
        response = request.numbers["outcome"] = request.parser.single(outcome, "outcome")
        cost = _entries(request, "cost", "cost", self.cost)
        known = self.propensity
        if known is not None:
            known = _entries(request, "known_propensity", "propensity", known)
        if isinstance(known, float) and not 0 < known < 1:
            raise PolicyError(f"The known propensity={known:g} must lie strictly between 0 and 1.")
        study = request.read(
            covariates,
            controls=controls,
            binary=request.parser.single(treatment, "treatment"),
            choice=ArmChoice(role="treatment", treated=self._treated(), control=self.control),
            weights=self.weights,
            cluster=self.cluster,
            missing=self.missing,
        )
        several = len(study.arms.labels) > 2
        if not several and (isinstance(cost, Mapping) or isinstance(known, Mapping)):
            read = {"cost": cost, "propensity": known}
            plain = replace(self, **for_two_arms(study, self.cost, self.propensity, read))
            request.numbers = {}
            return plain.read(request, outcome, treatment, covariates, controls)
        problem = Welfare(
            response=response.name,
            arms=study.arms,
            cost=cost if isinstance(cost, float) else None,
            propensity=known if isinstance(known, float) else None,
            minimize=self.minimize,
            trim=self.trim,
            outcome_model=self.outcome_model,
            propensity_model=self.propensity_model,
        )
        if several:
            problem = SeveralArms(
                **vars(problem),
                costs=costs_by_arm(study, cost),
                known=None if known is None else chances_by_arm(study, known),
            )
        check_clusters(study)
        problem.check(study)
        problem.check_given_columns(study)
        return study, problem

    def _treated(self) -> Any:
        """One label, or a tuple of several."""
        if not np.ndim(self.treated):
            return self.treated
        labels = tuple(np.ravel(np.array(self.treated, object)))
        if not labels or len(set(map(key_of, labels))) < len(labels):
            raise PolicyError(f"treated={self.treated!r} must list at least one arm, each once.")
        if len(labels) > 1 and self.control is None:
            raise PolicyError(
                "treated= lists several arms, so name their control= too. To pool arms, recode "
                "the treatment."
            )
        return labels if len(labels) > 1 else labels[0]

    def _check(self, request: Request) -> None:
        for option in ("minimize", "trim"):
            if not isinstance(value := getattr(self, option), bool | np.bool_):
                raise PolicyError(f"{option}={value!r} must be True or False.")
        if np.ndim(self.control) or isinstance(self.control, set | dict):
            raise PolicyError("control= takes one label. To pool arms, recode the treatment.")
        if isinstance(self.treated, set | dict):
            raise PolicyError("treated= takes one label, or a list of them.")
        models = {"outcome_model": self.outcome_model, "propensity_model": self.propensity_model}
        request.refuse_on_dask(trim=bool(self.trim), **models)
        if self.propensity is not None and self.propensity_model is not None:
            raise PolicyError("Give a known propensity= or a propensity_model=, not both.")
        for option, estimator in models.items():
            if estimator is not None:
                check_estimator(option, estimator, weighted=self.weights is not None)


def _entries(request: Request, key: str, option: str, given: Any) -> Any:
    """A number, the name of the rows' column, or a dict of those by arm."""
    if isinstance(given, Mapping):
        return request_by_arm(request, key, option, given)
    number = request.number_or_column(key, option, given)
    return key if number is None else number
