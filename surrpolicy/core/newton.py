"""Newton-Raphson with a line search, on the orthonormal columns ``block["design"]``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.losses import Terms
from surrpolicy.core.rows import Array, Block, Rows, Sums

MAX_STEPS = 100
# All three are relative to the objective at g = 0, so the payoffs' units do not matter.
_TOLERANCE = 1e-19
_SEPARATED_TOLERANCE = 1e-12
_FLAT = 1e-11
# The error left by such a step is far below what the choice of a penalty moves.
NEAR = 1e-5


class Objective(Protocol):
    """Each row's weighted loss with its first and second derivative in ``g``."""

    def __call__(self, block: Block, g: Array, /) -> Terms: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    """A minimum. The columns of ``flat`` are directions in which the loss falls without end."""

    coef: Array
    hessian: Array
    flat: Array
    converged: bool
    penalty: Array | None = None

    @property
    def effective_terms(self) -> float:
        """The number of coefficients, less what the penalty takes."""
        taken = 0 if self.penalty is None else np.trace(invert(self.hessian) @ self.penalty)
        return float(len(self.coef) - taken)

    def under(self, penalty: Array) -> "Solution":
        """The minimum under another penalty, to one Newton step."""
        change = penalty - (0 if self.penalty is None else self.penalty)
        hessian = self.hessian + change
        coef = self.coef - invert(hessian) @ change @ self.coef
        return replace(self, coef=coef, hessian=hessian, penalty=penalty)


def minimise(
    rows: Rows,
    objective: Objective,
    *,
    penalty: Array | None = None,
    start: Array | None = None,
    near: float = 0.0,
) -> Solution:
    """Minimise the summed objective plus ``coef' penalty coef / 2``.

    Under separation the curvature vanishes in some directions. The search leaves those once they
    are flat, at ``|g|`` near 25, and converges in the others. A step that promises less than the
    share ``near`` of the loss is the last, and is taken without another pass.
    """
    size = rows.sample["design"].shape[1]
    if start is None:
        start = _warm_start(rows, objective, np.zeros((size, size)) if penalty is None else penalty)
    expansion, scales = partial(expand, rows, objective), _scales(rows, objective)
    return descend(expansion, start, scales, penalty=penalty, near=near)


def descend(
    expansion: Callable[[Array], Sums],
    start: Array,
    scales: tuple[float, float],
    *,
    penalty: Array | None,
    near: float,
) -> Solution:
    """`minimise` for any value, gradient and Hessian. ``scales``: the curvature and loss at 0."""
    given, penalty = penalty, np.zeros((len(start), len(start))) if penalty is None else penalty
    curvature_scale, loss_scale = scales

    def evaluate(coef: Array) -> Sums:
        value, slope, curvature = expansion(coef)
        pull = penalty @ coef
        return value + coef @ pull / 2, slope + pull, curvature + penalty

    coef, converged = start, False
    value, slope, hessian = evaluate(coef)
    for _ in range(MAX_STEPS):
        curvatures, axes = np.linalg.eigh(hessian)
        firm = curvatures > _FLAT * curvature_scale
        step = -axes[:, firm] @ (slope @ axes[:, firm] / curvatures[firm])
        decrement = -slope @ step
        converged = decrement <= loss_scale * (_TOLERANCE if firm.all() else _SEPARATED_TOLERANCE)
        if converged:
            break
        if decrement <= near * min(loss_scale, value) and firm.all():
            coef, converged = coef + step, True
            break
        for length in 0.5 ** np.arange(40):
            trial = evaluate(coef + length * step)
            rounding = 1e-12 * (abs(value) + loss_scale)
            if trial[0] <= value - 1e-4 * length * decrement + rounding:
                break
        else:
            break
        coef, (value, slope, hessian) = coef + length * step, trial
    return Solution(
        coef=coef, hessian=hessian, flat=axes[:, ~firm], converged=bool(converged), penalty=given
    )


def expand(rows: Rows, objective: Objective, coef: Array) -> Sums:
    """The objective's value, gradient and Hessian."""
    return rows.sum(partial(_expand_block, objective, coef))


def invert(hessian: Array) -> Array:
    """The inverse of a Hessian, finite even in flat directions."""
    curvatures, axes = np.linalg.eigh(hessian)
    floor = max(1e-14 * curvatures[-1], 1e-150)
    return (axes / np.maximum(curvatures, floor)) @ axes.T


def _expand_block(objective: Objective, coef: Array, block: Block) -> Sums:
    design = block["design"]
    value, first, second = objective(block, design @ coef)
    return value.sum(), first @ design, weighted_gram(design, second)


def _scales(rows: Rows, objective: Objective) -> tuple[float, float]:
    sampled = len(rows.sample["position"])
    _, first, second = objective(rows.sample, np.zeros(sampled))
    curvature = second.sum() * rows.n / sampled
    if curvature == 0:  # The sample missed the few rows that have any weight.
        whole = expand(rows, objective, np.zeros(rows.sample["design"].shape[1]))[2][0, 0]
        return whole, whole
    reach = np.abs(first).sum() / second.sum()
    return curvature, curvature * (reach**2 or 1.0)


def _warm_start(rows: Rows, objective: Objective, penalty: Array) -> Array:
    zero, sampled = np.zeros(len(penalty)), len(rows.sample["position"])
    if rows.n < 2 * sampled:
        return zero
    few = Rows(blocks=[rows.sample], sample=rows.sample, n=sampled)
    # A few rows' worth of ridge keeps the start finite where only the sample is separated.
    ridge = np.eye(len(zero)) * 3 * _scales(few, objective)[0] / sampled
    return minimise(few, objective, penalty=penalty * sampled / rows.n + ridge, start=zero).coef
