"""The options that say what kind of rule to learn."""

from dataclasses import dataclass
from typing import Any

from surrpolicy.core.losses import Loss
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError, check_choice
from surrpolicy.formula.split import Covariates
from surrpolicy.models.budget_options import BudgetOptions
from surrpolicy.models.model import PolicyModel
from surrpolicy.rules.learner import Learner
from surrpolicy.rules.regressor import Regressor
from surrpolicy.rules.sieve.design import K
from surrpolicy.rules.sieve.learner import SieveLearner
from surrpolicy.rules.stack.learner import Best, Boosted
from surrpolicy.rules.tree.learner import Tree
from surrpolicy.scores.problem import Problem, check_study

_NAMED: dict[str, type[Learner]] = {"tree": Tree, "boosted": Boosted, "best": Best}


@dataclass(frozen=True, eq=False)
class RuleOptions:
    """The keywords that the front doors share, as the user gave them."""

    rule: Any
    loss: str | Loss
    k: K | None
    interactions: int | None
    limits: BudgetOptions

    def model(
        self, formula: str, study: Study, problem: Problem, covariates: Covariates
    ) -> PolicyModel:
        """The model, once the study and the options are checked."""
        check_study(study)
        return PolicyModel(formula, study, problem, self._learner(study, covariates), self.limits)

    def _learner(self, study: Study, covariates: Covariates) -> Learner:
        if isinstance(self.rule, str):
            check_choice("rule", self.rule, ["smooth", *_NAMED])
            if self.rule == "smooth":
                sieve = self.loss, self.k, self.interactions, covariates.interactions
                return SieveLearner.checked(study, *sieve)
        defaults = {"loss": "logistic", "k": None, "interactions": None}
        for option, default in defaults.items():
            if getattr(self, option) != default:
                raise PolicyError(f"{option}= belongs to rule='smooth'. Leave it out.")
        if isinstance(self.rule, str):
            return _NAMED[self.rule]()
        if isinstance(self.rule, Learner) and not isinstance(self.rule, type):
            return self.rule
        if hasattr(self.rule, "get_params") and not isinstance(self.rule, type):
            return Regressor.checked(self.rule, study)
        raise PolicyError(
            f"rule={self.rule!r} must be the name of a kind of rule, a scikit-learn regressor such "
            "as RandomForestRegressor(), or a Learner."
        )
