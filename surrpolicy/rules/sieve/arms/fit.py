"""From the scores of several actions to fitted functions on the sieve."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from surrpolicy.core.basis import quadratic_forms
from surrpolicy.core.losses import Surrogate
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.rules.learner import Learner, Task
from surrpolicy.rules.sieve.arms import solve
from surrpolicy.rules.sieve.arms.estimate import sandwich
from surrpolicy.rules.sieve.arms.objectives import (
    Choice,
    Contrasts,
    Objective,
    Regression,
    contrasts_of,
)
from surrpolicy.rules.sieve.design import Design
from surrpolicy.rules.sieve.fit import Minimum, SieveFit
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.sieve.smoothing import Roughness
from surrpolicy.rules.sieve.terms import Sieve
from surrpolicy.rules.sieve.tuning import bolder, smoothing_error, spread_of_gains
from surrpolicy.scores.scores import gains


@dataclass(frozen=True, kw_only=True, eq=False)
class ArmsFit(SieveFit):
    """A sieve's fit whose coefficients run through the design once for each contrast."""

    objective: Choice

    @classmethod
    @single_threaded_blas
    def learn(cls, task: Task, design: Design, loss: Surrogate) -> "ArmsFit":
        """One fit to all the scores."""
        rows, roughness = design.on(task.rows), design.tuning()
        spread = None if roughness is None else spread_of_gains(rows.sample, roughness)
        contrasts = contrasts_of(len(task.scores.labels))
        objective = Choice(loss=loss, spread=spread, contrasts=contrasts)
        minimum = _minimum(task, rows, design, objective)
        return cls(
            rule=_rule(design, contrasts, minimum),
            rivals=_functions(design, contrasts, _rivals(minimum, contrasts)),
            task=task,
            design=design,
            minimum=minimum,
            objective=objective,
        )

    @property
    def contrasts(self) -> Contrasts:
        """How the coefficients' contrasts relate to the actions."""
        return self.objective.contrasts

    @cached_property
    @single_threaded_blas
    def effect(self) -> Minimum:
        """Least squares of the gains on the sieve."""
        objective = Regression(spread=self.objective.spread, contrasts=self.contrasts)
        return _minimum(self.task, self.minimum.rows, self.design, objective)

    @property
    def effects(self) -> SieveRule:
        """Each action's estimated gain over the control."""
        return _rule(self.design, self.contrasts, self.effect)

    @single_threaded_blas
    def refit(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """One step on each training set."""
        minimum = self.minimum
        expansions = minimum.expansions
        # Where the rows are separated, a step from the fit would keep what was left out.
        if len(expansions) == 1 and not minimum.solution.flat.size:
            at = minimum.solution.coef.reshape(self.contrasts.width, -1).T
            expansions += (solve.expansion(minimum.rows, self.objective, at, None),)
        coef = solve.step_from(minimum.rows, self.objective, expansions, plan)
        return _functions(self.design, self.contrasts, coef)

    @single_threaded_blas
    def least_squares(self, plan: Plan, roughness: Roughness | None) -> Refits:
        """The effects that each training set gives, in the payoffs' units."""
        rows, objective = self.minimum.rows, Regression(contrasts=self.contrasts)
        at = np.zeros((len(self.design.whitening), self.contrasts.width))
        level = solve.expansion(rows, objective, at, None)
        at[0] = level.linear[0] / level.hessian[0, 0]
        expansion = solve.expansion(rows, objective, at, roughness)
        coef = solve.step_from(rows, objective, [expansion], plan)
        return _functions(self.design, self.contrasts, coef)


def smooth_gains_by_arm(design: Design, rows: Rows) -> SieveRule:
    """Tuned least squares of the gains, without a covariance."""
    rows, roughness = design.on(rows), design.roughness()
    contrasts = contrasts_of(gains(rows.sample).shape[1] + 1)
    objective = Regression(spread=spread_of_gains(rows.sample, roughness), contrasts=contrasts)
    coef = np.zeros((len(design.whitening), contrasts.width))
    for _ in range(2):
        expansion = solve.expansion(rows, objective, coef, roughness)
        coef = expansion.solve(expansion.linear)
    return SieveRule(sieve=design.sieve, coef=design.whitening @ coef @ contrasts.over_control.T)


def _minimum(task: Task, rows: Rows, design: Design, objective: Objective) -> Minimum:
    roughness, each = design.tuning(), np.eye(objective.contrasts.width)
    zero = np.zeros((len(design.whitening), len(each)))
    first = solve.expansion(rows, objective, zero, roughness)
    start = first.solve(first.linear)
    if roughness is None:
        solution = solve.minimise(rows, objective, first, start, None)
        estimate = sandwich(rows, objective, solution, task.noise)
        fitted = {"solution": solution, "bold": solution}
        return Minimum(
            rows=rows, objective=objective, estimate=estimate, expansions=(first,), **fitted
        )
    second = solve.expansion(rows, objective, start, roughness)
    penalty = second.penalty()
    start = second.solve(second.linear)
    solution = solve.minimise(rows, objective, first, start, np.kron(each, penalty))
    light = np.kron(each, bolder(penalty, roughness.fixed_penalty(second.hessian[0, 0])))
    bold = solution.under(light)
    estimate = sandwich(rows, objective, bold, task.noise)
    estimate = estimate.widened(smoothing_error(solution, bold, light, second.dispersion))
    return Minimum(
        rows=rows,
        objective=objective,
        solution=solution,
        bold=bold,
        estimate=replace(estimate, coef=solution.coef),
        expansions=(first, second),
    )


def _rivals(minimum: Minimum, contrasts: Contrasts) -> Array:
    """``(terms, K, contrasts)``: the bold fit with each action raised by its typical error."""
    width, firm = contrasts.width, minimum.estimate.firm_covariance
    size = len(firm) // width
    typical = np.einsum("aibi->ab", firm.reshape(width, size, width, size))
    variances = np.zeros((width + 1, width + 1))
    variances[contrasts.earlier, contrasts.later] = quadratic_forms(typical, contrasts.pairs)
    shifts = np.sqrt(np.maximum((variances + variances.T).sum(axis=0), 0) / width)
    coef = minimum.bold.coef.reshape(width, size).T[:, None].repeat(width + 1, axis=1)
    coef[0] += shifts[:, None] * contrasts.basis.T
    return coef


def _rule(design: Design, contrasts: Contrasts, minimum: Minimum) -> SieveRule:
    coef = contrasts.over_control @ minimum.solution.coef.reshape(contrasts.width, -1)
    return SieveRule(sieve=design.sieve, coef=design.whitening @ coef.T)


def _functions(design: Design, contrasts: Contrasts, coef: Array) -> partial[Array]:
    """The advantages under each of ``(terms, fits, contrasts)`` coefficients."""
    return partial(
        _apply, design.sieve, np.tensordot(design.whitening, coef, 1) @ contrasts.over_control.T
    )


def _apply(sieve: Sieve, coef: Array, block: Block, sets: Array | slice = slice(None)) -> Array:
    return np.tensordot(sieve.matrix(block), coef[:, sets], 1)
