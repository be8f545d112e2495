"""The paper's fit: its weights, its fold-wise coefficients and its sandwich."""

from dataclasses import dataclass, replace

import numpy as np

from surrpolicy.core.losses import Surrogate, Terms
from surrpolicy.core.newton import Solution, expand, minimise
from surrpolicy.core.rows import Array, Block, Rows, weighted
from surrpolicy.rules.sieve.fit import Curve, with_sandwich
from surrpolicy.scores.scores import payoffs


@dataclass(frozen=True, kw_only=True)
class Published:
    """The paper's weights (2.5) on payoffs measured from ``origin``, in one fold or in all."""

    loss: Surrogate
    origin: float
    whole_sample: bool = False
    fold: int | None = None

    def __call__(self, block: Block, g: Array) -> Terms:
        measured = block["whole_payoffs"] if self.whole_sample else payoffs(block)
        psi0, psi1 = weighted(block, measured - self.origin).T
        counted = True if self.fold is None else block["fold"] == self.fold
        plus = counted * (np.maximum(-psi1, 0) + np.maximum(psi0, 0))
        minus = counted * (np.maximum(psi1, 0) + np.maximum(-psi0, 0))
        down, up = self.loss(-g), self.loss(g)
        return (
            plus * down[0] + minus * up[0],
            minus * up[1] - plus * down[1],
            plus * down[2] + minus * up[2],
        )


def fit_published(rows: Rows, objective: Published, folds: int) -> Curve:
    """The mean of the fold-wise fits (5.1), with the sandwich (5.10) and (5.11)."""
    fits = [minimise(rows, replace(objective, fold=fold)) for fold in range(folds)]
    coef = np.mean([fit.coef for fit in fits], axis=0)
    whole = objective
    if "whole_payoffs" in rows.sample:
        whole = replace(objective, whole_sample=True)
    solution = Solution(
        coef=coef,
        hessian=expand(rows, whole, coef)[2],
        flat=np.hstack([fit.flat for fit in fits]),
        converged=all(fit.converged for fit in fits),
    )
    curve = with_sandwich(rows, whole, solution, None, corrected=False)
    return replace(curve, leave_out=replace(curve.leave_out, objective=objective))
