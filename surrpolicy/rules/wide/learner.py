"""The learner behind `highdim_policy`."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.blend import Blend
from surrpolicy.core.rows import Array, weights
from surrpolicy.core.streams import stream
from surrpolicy.core.wide import Matrix
from surrpolicy.data.matrix import Columns
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.rules.learner import Fit, Learner, Rule, Task, informative, refit_each
from surrpolicy.rules.wide.geometry import Geometry
from surrpolicy.rules.wide.margin import Hyperplane
from surrpolicy.rules.wide.options import SolverOptions
from surrpolicy.rules.wide.rule import WideRule
from surrpolicy.rules.wide.solvers import Solver
from surrpolicy.scores.scores import payoffs

_LARGEST_SQUARE = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class WideFit(Fit):
    """The solver's own account of the rule, and the ``gain`` of each row that it was given."""

    function: WideRule
    geometry: Geometry
    solver: Solver
    gain: Array

    @property
    def effects(self) -> Rule | None:
        """Only a regression estimates the gains."""
        return self.rule if isinstance(self.function.learned.detail, Blend) else None

    def terms(self, task: Task) -> Array:
        """The columns that the solver saw."""
        return self.function.terms(task.rows.gather(self.function.columns))

    def refit(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """The terms depend on no outcome, so all the fits share them and their inner products."""
        matrix, weight = Matrix(self.terms(task)), task.rows.gather(weights)
        slices = task.rows.gather(plan.slice_of)

        def learn(number: int) -> WideRule:
            kept = plan.holds[number][slices]
            return self.function.using(
                self.solver(matrix.take(kept), self.gain[kept], weight[kept])
            )

        return refit_each(plan, learn)


@dataclass(frozen=True, eq=False)
class WideLearner:
    """A solver on every covariate, or on random features of them."""

    options: SolverOptions

    def check(self, study: Study) -> None:
        """Refuse a study with nothing to learn from, or too large both ways."""
        if not informative(study.policy, study.rows)[0]:
            raise PolicyError("No policy covariate varies, so there is no rule to learn. Add one.")
        widest = max(len(Columns(study.covariates).names), self.options.random_features or 0)
        if min(widest, study.rows.n) > _LARGEST_SQUARE:
            raise PolicyError(
                f"There are {study.rows.n:,} rows and {widest:,} columns, and one of the two must "
                f"be at most {_LARGEST_SQUARE:,}. Use fewer covariates or features."
            )

    def learn(self, task: Task) -> WideFit:
        """See `Learner`."""
        options, rows, columns = self.options, task.rows, Columns(task.variables)
        if options.ipw and task.scores.nuisances is not None:
            rows = rows.derive(task.scores.nuisances.inverse_propensity)
        payoff, weight, covariates = (rows.gather(x) for x in (payoffs, weights, columns))
        gain = payoff[:, 1] - payoff[:, 0]
        if not gain.any():
            raise PolicyError("Both actions pay the same on every row, so no rule beats another.")
        terms = options.recipe.learn(covariates, weight, stream(task.seed, "features"))
        matrix = Matrix(terms(covariates))
        solver = options.build(int(stream(task.seed, "solver").integers(2**31)))
        learned = solver(matrix, gain, weight)
        function = WideRule(columns=columns, terms=terms, learned=learned)
        geometry = Geometry.of(learned, matrix.values, payoff[:, ::-1], weight)
        how = f"{options.describe(covariates.shape[1])}, seed {task.seed}."
        if options.ipw:
            how += " These scores, and so the rule, depend on where the outcome's zero lies."
        return WideFit(
            rule=function.simplest(),
            notes=(how, *_findings(function, geometry)),
            interpolates=True,
            function=function,
            geometry=geometry,
            solver=solver,
            gain=gain,
        )


def _findings(function: WideRule, geometry: Geometry) -> list[str]:
    detail, plane = function.learned.detail, geometry.plane
    if isinstance(detail, Blend):
        return [
            f"The Lasso's share is {detail.lasso_share:.0%}, and there are "
            f"{detail.effective_terms:,.1f} effective terms."
        ]
    if detail is None or plane is None:
        return []
    size = f"margin {plane.margin:.3g}, norm {plane.norm:.3g}"
    if isinstance(detail, Hyperplane):
        return [f"It has {np.count_nonzero(detail.dual > 0):,} support vectors, {size}."]
    steps = f"{detail.steps[-1]:,} steps"
    if plane.margin > 0:
        return [f"After {steps} it separates the labels: {size}."]
    if detail.converged:
        return [f"It converged within {steps}, to norm {plane.norm:.3g}."]
    return [f"It stopped after {steps} at norm {plane.norm:.3g}, with the loss still falling."]
