"""From scores to a fitted function on the sieve."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from surrpolicy.core.losses import Surrogate
from surrpolicy.core.newton import NEAR, Solution, minimise
from surrpolicy.core.rows import Array, Rows
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.rules.learner import Fit, Learner, Task
from surrpolicy.rules.sieve import refit
from surrpolicy.rules.sieve.budget import Repricing, meet_budget
from surrpolicy.rules.sieve.design import Design
from surrpolicy.rules.sieve.estimate import Estimate
from surrpolicy.rules.sieve.objectives import Contrast, LeastSquares
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.sieve.smoothing import Roughness
from surrpolicy.rules.sieve.tuning import Expansion, bolder, smoothing_error, spread_of_gains


@dataclass(frozen=True, kw_only=True, eq=False)
class Minimum:
    """An objective's minimum on rows with their design. ``bold`` is shrunk much less, if tuned."""

    rows: Rows
    objective: Any
    solution: Solution
    bold: Solution
    estimate: Estimate
    expansions: tuple[Expansion, ...] = ()

    def rivals(self) -> Array:
        """The bold fit, raised and lowered by its typical standard error."""
        shift = np.zeros(len(self.bold.coef))
        shift[0] = self.estimate.typical_se
        return np.column_stack([self.bold.coef + sign * shift for sign in (1, -1)])


@dataclass(frozen=True, kw_only=True, eq=False)
class SieveFit(Fit):
    """A rule on a sieve, with what its coefficients and bands are made from."""

    task: Task
    design: Design
    minimum: Minimum
    orders: int = 4

    @classmethod
    def of(cls, task: Task, design: Design, minimum: Minimum) -> "SieveFit":
        """The fit for a minimum."""
        return cls(
            rule=_rule(design, minimum.solution.coef),
            rivals=partial(refit.apply, design.sieve, design.whitening @ minimum.rivals()),
            price=getattr(minimum.objective, "price", 0.0),
            task=task,
            design=design,
            minimum=minimum,
        )

    @cached_property
    @single_threaded_blas
    def effect(self) -> Minimum:
        """Least squares of the gain on the sieve."""
        objective = LeastSquares(spread=getattr(self.minimum.objective, "spread", None))
        return _minimum(replace(self.task, budget=None), self.minimum.rows, self.design, objective)

    @property
    def effects(self) -> SieveRule:
        """The estimated gain from acting."""
        return _rule(self.design, self.effect.solution.coef)

    @single_threaded_blas
    def refit(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """One step on each training set."""
        rows, minimum = self.minimum.rows, self.minimum
        objective, solution = minimum.objective, minimum.solution
        # Where the rows are separated, a step from the fit would keep what was left out.
        points = [0 * solution.coef] if solution.flat.size else [0 * solution.coef, solution.coef]
        expansions = minimum.expansions
        if not expansions or self.price:
            tuning = self.design.tuning()
            expansions = tuple(Expansion.of(rows, objective, point, tuning) for point in points)
        coef = refit.step_from(rows, objective, expansions, plan)
        if task.budget is not None and isinstance(objective, Contrast):
            coef = refit.within_budget(coef, rows, objective, expansions[-1], task.budget)
        return refit.as_refits(self.design, coef)

    def rank(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """Smoothed least squares, since the size of ``g`` mixes the gain with its noise."""
        return self.least_squares(plan, self.design.roughness())

    @single_threaded_blas
    def least_squares(self, plan: Plan, roughness: Roughness | None) -> Refits:
        """The effects that each training set gives, smoothed if there is a roughness."""
        rows, objective = self.minimum.rows, LeastSquares()
        zero = np.zeros(len(self.design.whitening))
        level = Expansion.of(rows, objective, zero, None)
        zero[0] = level.linear[0] / level.hessian[0, 0]
        expansion = Expansion.of(rows, objective, zero, roughness)
        return refit.as_refits(self.design, refit.step_from(rows, objective, [expansion], plan))


@single_threaded_blas
def fit_surrogate(task: Task, design: Design, loss: Surrogate) -> Minimum:
    """One fit to all the scores, with the leverage-corrected sandwich."""
    rows, roughness = design.on(task.rows), design.tuning()
    spread = None if roughness is None else spread_of_gains(rows.sample, roughness)
    return _minimum(task, rows, design, Contrast(loss=loss, spread=spread))


def _minimum(task: Task, rows: Rows, design: Design, objective: Contrast | LeastSquares) -> Minimum:
    roughness, penalty, start = design.tuning(), None, None
    expansions: tuple[Expansion, ...] = ()
    if roughness is not None:
        first = Expansion.of(rows, objective, np.zeros(len(design.whitening)), roughness)
        # The second tuning sees the loss's true curvature, and the noise about a cautious fit.
        second = Expansion.of(rows, objective, first.coef, roughness)
        expansions, penalty, start = (first, second), second.penalty(), second.coef
    near = 0.0 if roughness is None else NEAR
    solution = bold = minimise(rows, objective, penalty=penalty, start=start, near=near)
    if task.budget is not None and isinstance(objective, Contrast):
        objective, solution = meet_budget(rows, objective, solution, task.budget)
        bold = solution
    if roughness is None or penalty is None:
        estimate = Estimate.of(rows, objective, solution)
        estimate = estimate.with_floor(rows, objective, solution, task.noise)
    else:
        light = bolder(penalty, roughness.fixed_penalty(second.hessian[0, 0]))
        bold = solution.under(light)
        estimate = Estimate.of(rows, objective, bold).with_floor(rows, objective, bold, task.noise)
        estimate = estimate.widened(smoothing_error(solution, bold, light, second.dispersion))
    if isinstance(objective, Contrast) and objective.price:
        repricing = Repricing.of(rows, objective, bold)
        estimate = estimate.widened(repricing.excess(estimate.covariance, rows, bold.coef))
    return Minimum(
        rows=rows,
        objective=objective,
        solution=solution,
        bold=bold,
        estimate=replace(estimate, coef=solution.coef),
        expansions=expansions,
    )


def _rule(design: Design, coef: Array) -> SieveRule:
    return SieveRule(sieve=design.sieve, coef=design.whitening @ coef)
