"""A function on the sieve with its covariance: the source of bands and standard errors."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.basis import quadratic_forms, weighted_gram
from surrpolicy.core.means import degrees_of_freedom
from surrpolicy.core.newton import Objective, Solution, invert
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit, unit_sizes, unit_starts
from surrpolicy.evaluation.band import Process
from surrpolicy.rules.sieve.objectives import Contrast, LeastSquares
from surrpolicy.scores.noise import Noise, effective_rows

_ROWS_PER_TERM = 30
# A unit that alone determines a direction has leverage 1.
_LEAST_REMAINDER = 1e-6


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """Coefficients on the orthonormal design.

    The data say nothing reliable along the orthonormal columns of ``flat``. ``floor`` is the
    covariance under modelled noise, towards which a band's variance moves by the share ``doubt``.
    """

    coef: Array
    covariance: Array
    flat: Array
    dof: float
    floor: Array | None = None
    doubt: float = 0.0

    @classmethod
    def of(
        cls, rows: Rows, objective: Objective, solution: Solution, *, leverage: bool = True
    ) -> "Estimate":
        """The sandwich, by default with each unit's slope taken at the fit that leaves it out."""
        inverse = invert(solution.hessian)
        covariance, meat = rows.sum(partial(_sandwich, objective, solution, inverse, leverage))
        return cls(
            coef=solution.coef,
            covariance=covariance,
            flat=_flat(rows, objective, solution, meat),
            dof=degrees_of_freedom(rows),
        )

    @property
    def typical_se(self) -> float:
        """The root mean square over the rows of the standard error, where there is one."""
        return float(np.sqrt(max(np.trace(self.firm_covariance), 0)))

    @property
    def firm_covariance(self) -> Array:
        """The covariance without the flat directions."""
        firm = np.eye(len(self.coef)) - self.flat @ self.flat.T
        return firm @ self.covariance @ firm

    def with_floor(
        self, rows: Rows, objective: Contrast | LeastSquares, solution: Solution, noise: Noise
    ) -> "Estimate":
        """Allow for rare large gains that the rows of a region may have missed."""
        sums = _modelled_meat(objective, solution.coef, noise, rows.sample)
        scale = rows.n / len(rows.sample["position"])
        meat, second, fourth, unexplained, total = (scale * x for x in sums)
        if isinstance(objective, LeastSquares) and total:
            meat = meat * min(1, unexplained / total)
        return self.floored(solution, meat, second, fourth)

    def floored(
        self, solution: Solution, meat: Array, second: Array, fourth: Array, functions: int = 1
    ) -> "Estimate":
        """The estimate with a modelled meat as its floor, given that noise's summed moments."""
        inverse = invert(solution.hessian)
        terms = len(inverse) if solution.penalty is None else solution.effective_terms
        doubt = min(1.0, _ROWS_PER_TERM * terms / functions / float(effective_rows(second, fourth)))
        return replace(self, floor=inverse @ meat @ inverse, doubt=doubt)

    def widened(self, extra: Array) -> "Estimate":
        """The estimate with a further source of error."""
        floor = None if self.floor is None else self.floor + extra
        return replace(self, covariance=self.covariance + extra, floor=floor)

    def se(self, design: Array) -> Array:
        """Standard errors of ``design @ coef``: NaN where it leans on a flat direction."""
        variance = quadratic_forms(self.covariance, design)
        exists = variance > 0
        if self.flat.size:
            lean = np.linalg.norm(design @ self.flat, axis=1)
            exists &= lean <= 1e-4 * np.linalg.norm(design, axis=1)
        return np.sqrt(np.where(exists, variance, np.nan))

    def process(self, design: Array) -> Process:
        """The function at some points, with standard errors raised towards the floor."""
        se = self.se(design)
        if self.floor is not None:
            missed = np.maximum(quadratic_forms(self.floor, design) - se**2, 0)
            se = np.sqrt(se**2 + self.doubt * missed)
        return Process(
            estimate=design @ self.coef,
            se=se,
            design=design,
            covariance=self.covariance,
            dof=self.dof,
        )


def _flat(rows: Rows, objective: Objective, solution: Solution, meat: Array) -> Array:
    _, first, _ = objective(rows.sample, np.zeros(len(rows.sample["position"])))
    return flat_directions(solution, meat, rows.n * np.mean(first**2))


def flat_directions(solution: Solution, meat: Array, meat_at_zero: float) -> Array:
    """Where every row is fitted exactly, the sandwich is zero but the estimate is not certain."""
    spreads, axes = np.linalg.eigh(meat)
    exact = axes[:, spreads <= 1e-12 * meat_at_zero]
    if solution.penalty is not None:
        every = np.eye(len(solution.coef))
        return every if solution.flat.size or exact.size else every[:, :0]
    flat = np.hstack([solution.flat, exact])
    if not flat.size:
        return flat
    axes, lengths, _ = np.linalg.svd(flat, full_matrices=False)
    return axes[:, lengths > 1e-3]


def _sandwich(
    objective: Objective, solution: Solution, inverse: Array, leverage: bool, block: Block
) -> Sums:
    """The squares of the units' pulls on the coefficients, and of their plain scores."""
    design = block["design"]
    _, first, second = objective(block, design @ solution.coef)
    reach = (inverse @ design.T).T
    slopes = inflate(block, reach, first[:, None], second)[:, 0] if leverage else first
    # A penalty holds every direction but the level, so only that one can be fitted exactly.
    free = design if solution.penalty is None else design[:, :1]
    shifts, scores = by_unit(block, (reach.T * slopes).T), by_unit(block, (free.T * first).T)
    return shifts.T @ shifts, scores.T @ scores


def _modelled_meat(
    objective: Contrast | LeastSquares, coef: Array, noise: Noise, block: Block
) -> Sums:
    """The meat with its moments, and the squared slopes at the fit and at its intercept alone."""
    design = block["design"]
    g = design @ coef
    second, fourth = noise.moments(block, np.outer([-1, 1], objective.sensitivity(block, g)))
    slopes = (objective(block, at)[1] for at in (g, design[:, 0] * coef[0]))
    return weighted_gram(design, second), second.sum(), fourth.sum(), *(x @ x for x in slopes)


def inflate(block: Block, reach: Array, first: Array, second: Array) -> Array:
    """The ``(n, m)`` slopes under the fit that leaves a row's unit out: ``(I - leverage)^-1``."""
    design = block["design"]
    if "cluster" not in block:
        leverage = second * np.einsum("ij,ij->i", reach, design)
        return first / np.maximum(1 - leverage, _LEAST_REMAINDER)[:, None]
    starts = unit_starts(block)
    sizes = unit_sizes(block)
    inflated = np.empty_like(first)
    for size in np.unique(sizes):
        members = starts[sizes == size, None] + np.arange(size)
        left, right = design[members] * second[members, None], reach[members].swapaxes(1, 2)
        slope = first[members]
        # (I - LR)^-1 = I + L (I - RL)^-1 R, so the smaller of the two systems will do.
        if size <= design.shape[1]:
            inflated[members] = _solve_remainder(left @ right, slope)
        else:
            inflated[members] = slope + left @ _solve_remainder(right @ left, right @ slope)
    return inflated


def _solve_remainder(leverage: Array, target: Array) -> Array:
    return np.linalg.solve((1 + 1e-10) * np.eye(leverage.shape[-1]) - leverage, target)
