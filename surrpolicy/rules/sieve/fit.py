"""From payoffs to a fitted function with its covariance, by either method."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.basis import quadratic_forms
from surrpolicy.core.losses import Surrogate, logistic, squared
from surrpolicy.core.means import degrees_of_freedom
from surrpolicy.core.newton import Objective, Solution, expand, invert, minimise
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.actions import acts
from surrpolicy.evaluation.band import Process
from surrpolicy.rules.sieve.budget import Repricing, meet_budget
from surrpolicy.rules.sieve.floor import Floor
from surrpolicy.rules.sieve.leave_out import LeaveOut
from surrpolicy.rules.sieve.objectives import Contrast, least_squares
from surrpolicy.rules.sieve.smoothing import Roughness, Smoother

_LEAST_DOF = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class Curve:
    """Coefficients on the orthonormal design.

    The data say nothing reliable along the orthonormal columns of ``flat``. ``price`` is the shadow
    price of a budget. ``leave_out`` makes the rows' decisions.
    """

    coef: Array
    covariance: Array
    flat: Array
    dof: float
    converged: bool
    effective_terms: float
    leave_out: LeaveOut
    price: float = 0.0
    floor: Floor | None = None

    def se(self, design: Array) -> Array:
        """Standard errors of ``design @ coef``: NaN where it leans on a flat direction."""
        variance = quadratic_forms(self.covariance, design)
        exists = variance > 0
        if self.flat.size:
            lean = np.linalg.norm(design @ self.flat, axis=1)
            exists &= lean <= 1e-4 * np.linalg.norm(design, axis=1)
        return np.sqrt(np.where(exists, variance, np.nan))

    def decisions(self, block: Block) -> Block:
        """The step that adds the rows' actions, and those a standard error either side of ``g``."""
        process = self.process(block["design"])
        g, doubt = process.estimate, np.nan_to_num(process.se)
        shifted = {"act_more": acts(g + doubt), "act_fewer": acts(g - doubt)}
        return {**self.leave_out.decisions(block), **shifted}

    def process(self, design: Array) -> Process:
        """The function at some points, with standard errors raised towards the floor."""
        se = self.se(design)
        return Process(
            estimate=design @ self.coef,
            se=se if self.floor is None else self.floor.lift(se, design),
            design=design,
            covariance=self.covariance,
            dof=self.dof,
        )


def fit_calibrated(
    rows: Rows, loss: Surrogate, *, budget: float | None, roughness: Roughness | None
) -> Curve:
    """One fit on the pooled contrasts, with the leverage-corrected sandwich."""
    light = _light_penalty(rows, Contrast(loss), roughness)
    objective, solution = meet_budget(rows, Contrast(loss), budget, light)
    curve = with_sandwich(rows, objective, solution, light)
    if loss not in (logistic, squared):
        curve = _with_student(curve)
    if repricing := Repricing.of(rows, objective, solution):
        curve = replace(curve, covariance=repricing.widen(curve.covariance, rows, solution.coef))
    if roughness is not None and not solution.flat.size:
        penalty, inverse = _tune(rows, objective, solution.coef, roughness)
        objective, solution = meet_budget(rows, Contrast(loss), budget, penalty)
        curve = _smoothed(curve, objective, solution, penalty, inverse)
        repricing = Repricing.of(rows, objective, solution)
    leave_out = replace(curve.leave_out, keep=repricing.keep if repricing else None)
    return replace(curve, leave_out=leave_out, price=objective.price)


@single_threaded_blas
def fit_effect(rows: Rows, roughness: Roughness | None) -> Curve:
    """Least squares of the gain on the sieve."""
    light = _light_penalty(rows, least_squares, roughness)
    curve = with_sandwich(rows, least_squares, minimise(rows, least_squares, penalty=light), light)
    curve = _with_student(curve)
    if roughness is None or curve.flat.size:
        return curve
    penalty, inverse = _tune(rows, least_squares, curve.coef, roughness)
    solution = minimise(rows, least_squares, penalty=penalty)
    return _smoothed(curve, least_squares, solution, penalty, inverse)


def _noise(objective: Objective, coef: Array, block: Block) -> Sums:
    """The traces of the gradient's covariance and of the Hessian, and the summed derivatives."""
    design = block["design"]
    _, first, second = objective(block, design @ coef)
    noise = np.square(by_unit(block, (design.T * first).T)).sum()
    return noise, second @ np.einsum("ij,ij->i", design, design), np.abs(first).sum(), second.sum()


def with_sandwich(
    rows: Rows,
    objective: Objective,
    solution: Solution,
    light: Array | None,
    corrected: bool = True,
) -> Curve:
    inverse = invert(solution.hessian)
    leave_out = LeaveOut(objective=objective, coef=solution.coef, inverse=inverse)
    covariance, meat = rows.sum(replace(leave_out, corrected=corrected).sandwich)
    flat = solution.flat
    if light is None:
        # Where every row is fitted exactly, the sandwich is zero but the estimate is not certain.
        _, first, _ = objective(rows.sample, np.zeros(len(rows.sample["position"])))
        spreads, axes = np.linalg.eigh(meat)
        flat = np.hstack([flat, axes[:, spreads <= 1e-12 * rows.n * np.mean(first**2)]])
    else:
        covariance = covariance + inverse @ light @ inverse * np.trace(meat) / np.trace(
            solution.hessian
        )
    if flat.size:
        axes, lengths, _ = np.linalg.svd(flat, full_matrices=False)
        flat = axes[:, lengths > 1e-3]
    return Curve(
        coef=solution.coef,
        covariance=covariance,
        flat=flat,
        dof=degrees_of_freedom(rows),
        converged=solution.converged,
        effective_terms=len(solution.coef),
        leave_out=leave_out,
        floor=Floor.of(rows, leave_out) if corrected else None,
    )


def _with_student(curve: Curve) -> Curve:
    """Satterthwaite's allowance, for a loss whose steep slopes make the variance noisy."""
    units = np.inf if curve.floor is None else curve.floor.units_per_term
    return replace(curve, dof=min(curve.dof, max(3 * units, _LEAST_DOF)))


def _light_penalty(rows: Rows, objective: Objective, roughness: Roughness | None) -> Array | None:
    if roughness is None:
        return None
    zero = np.zeros(len(roughness.degrees))
    noise, curvature, slope, mass = rows.sum(partial(_noise, objective, zero))
    return roughness.light_penalty(noise / curvature, reach=slope / mass / 2)


def _tune(
    rows: Rows, objective: Objective, pilot: Array, roughness: Roughness
) -> tuple[Array, Array]:
    _, slope, hessian = expand(rows, objective, pilot)
    smoother, linear = Smoother(roughness, hessian), hessian @ pilot - slope

    def dispersion(coef: Array) -> float:
        noise, curvature, _, _ = rows.sum(partial(_noise, objective, coef))
        return noise / curvature

    # The pilot bends to fit rare large gains, so its own residuals would understate the noise.
    cautious = smoother.coef(linear[:, None], dispersion(np.zeros_like(pilot)))[:, 0]
    return smoother.equivalent(linear, dispersion(cautious))


def _smoothed(
    light: Curve, objective: Objective, solution: Solution, penalty: Array, inverse: Array
) -> Curve:
    """The tuned fit. Its error is put at the light fit's variance plus the squared shrinkage."""
    shrinkage = solution.coef - light.coef
    return replace(
        light,
        coef=solution.coef,
        covariance=light.covariance + np.outer(shrinkage, shrinkage),
        converged=light.converged and solution.converged,
        effective_terms=len(penalty) - np.trace(invert(solution.hessian) @ penalty),
        leave_out=LeaveOut(objective=objective, coef=solution.coef, inverse=inverse),
    )
