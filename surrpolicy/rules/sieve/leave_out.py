"""The fit without each unit, to one Newton step: the source of covariances and held-out rules."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.newton import Objective
from surrpolicy.core.rows import (
    Array,
    Block,
    Sums,
    by_unit,
    spread,
    unit_sizes,
    unit_starts,
    weighted,
)
from surrpolicy.evaluation.actions import acts

# A unit that alone determines a direction has leverage 1.
_LEAST_REMAINDER = 1e-6
_AT_THE_EDGE = 1e-5


@dataclass(frozen=True, kw_only=True, eq=False)
class LeaveOut:
    """A fit at ``coef`` whose Hessian has the given ``inverse``.

    Under a binding budget, ``keep`` gives what is left of a step once the price has answered it.
    """

    objective: Objective
    coef: Array
    inverse: Array
    corrected: bool = True
    keep: Array | None = None

    def sandwich(self, block: Block) -> Sums:
        """The block's part of the covariance, and of the raw scores' sum of squares."""
        design = block["design"]
        _, first, second = self.objective(block, design @ self.coef)
        reach = self._reach(design)
        residual = _inflate(block, reach, first, second) if self.corrected else first
        shifts, scores = (
            by_unit(block, (x.T * r).T) for x, r in ((reach, residual), (design, first))
        )
        return shifts.T @ shifts, scores.T @ scores

    def decisions(self, block: Block) -> Block:
        """The step that adds each row's action, by the rule and by the rule without its unit."""
        design = block["design"]
        g = design @ self.coef
        _, first, second = self.objective(block, g)
        reach = self._reach(design)
        residual = _inflate(block, reach, first, second)
        shifts = spread(block, by_unit(block, (reach.T * residual).T))
        moves = np.einsum("ij,ij->i", design if self.keep is None else design @ self.keep, shifts)
        if self.keep is not None:
            # The price holds rows tied at a budget's edge at zero, whichever of them is left out.
            moves[np.abs(g) < _AT_THE_EDGE] = 0
        return {"act": acts(g), "act_held_out": acts(g + moves)}

    def _reach(self, design: Array) -> Array:
        return (self.inverse @ design.T).T


def acting_mass(coef: Array, block: Block) -> Sums:
    """The weight of the rows on which a rule acts."""
    return (weighted(block, acts(block["design"] @ coef)).sum(),)


def _inflate(block: Block, reach: Array, first: Array, second: Array) -> Array:
    """Each row's slope under the fit that leaves its unit out: ``(I - leverage)^-1 slope``."""
    design = block["design"]
    if "cluster" not in block:
        leverage = second * np.einsum("ij,ij->i", reach, design)
        return first / np.maximum(1 - leverage, _LEAST_REMAINDER)
    starts = unit_starts(block)
    sizes = unit_sizes(block)
    inflated = np.empty_like(first)
    for size in np.unique(sizes):
        members = starts[sizes == size, None] + np.arange(size)
        left, right = design[members] * second[members, None], reach[members].swapaxes(1, 2)
        slope = first[members, None]
        # (I - LR)^-1 = I + L (I - RL)^-1 R, so the smaller of the two systems will do.
        if size <= design.shape[1]:
            inflated[members] = _solve_remainder(left @ right, slope)[..., 0]
        else:
            inflated[members] = (slope + left @ _solve_remainder(right @ left, right @ slope))[
                ..., 0
            ]
    return inflated


def _solve_remainder(leverage: Array, target: Array) -> Array:
    return np.linalg.solve((1 + 1e-10) * np.eye(leverage.shape[-1]) - leverage, target)
