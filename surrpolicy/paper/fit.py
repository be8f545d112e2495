"""The paper's fit: its weights, its fold-wise coefficients and its sandwich."""

from dataclasses import dataclass, replace

import numpy as np

from surrpolicy.core.losses import Surrogate, Terms
from surrpolicy.core.newton import Solution, expand, minimise
from surrpolicy.core.rows import Array, Block, weighted
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.errors import PolicyError
from surrpolicy.rules.learner import Learner, Task
from surrpolicy.rules.sieve.design import Design
from surrpolicy.rules.sieve.estimate import Estimate
from surrpolicy.rules.sieve.fit import Minimum
from surrpolicy.rules.sieve.learner import SieveLearner
from surrpolicy.scores.scores import payoffs


@dataclass(frozen=True, kw_only=True)
class Published:
    """The paper's weights (2.5) on payoffs measured from ``origin``, in one fold or in all."""

    loss: Surrogate
    origin: float | None
    whole_sample: bool = False
    fold: int | None = None

    def __call__(self, block: Block, g: Array) -> Terms:
        measured = block["whole_payoffs"] if self.whole_sample else payoffs(block)
        origin = measured.min(axis=1, keepdims=True) if self.origin is None else self.origin
        psi0, psi1 = weighted(block, measured - origin).T
        counted = True if self.fold is None else block["fold"] == self.fold
        plus = counted * (np.maximum(-psi1, 0) + np.maximum(psi0, 0))
        minus = counted * (np.maximum(psi1, 0) + np.maximum(-psi0, 0))
        down, up = self.loss(-g), self.loss(g)
        return (
            plus * down[0] + minus * up[0],
            minus * up[1] - plus * down[1],
            plus * down[2] + minus * up[2],
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class PaperLearner(SieveLearner):
    """The sieve, fitted on each of ``folds`` with the paper's weights."""

    folds: int

    @classmethod
    def of(cls, learner: Learner, budgeted: bool, folds: int) -> "PaperLearner":
        """The paper's counterpart of a learner, if it has one."""
        if not isinstance(learner, SieveLearner):
            raise PolicyError(
                "method='paper' values a sieve on the rows that chose it, which means nothing for "
                "this kind of rule. Leave method= out."
            )
        if budgeted or learner.k == "auto":
            raise PolicyError(
                "The paper has no budget=, spend= or k='auto'. Use method='calibrated'."
            )
        return cls(**vars(replace(learner, k=3 if learner.k is None else learner.k)), folds=folds)

    @property
    def method(self) -> str:
        """The method, in the summary's words."""
        return "The paper's method, for replication (it overstates gains when effects are small)"

    @single_threaded_blas
    def minimise(self, task: Task, design: Design) -> Minimum:
        """The mean of the fold-wise fits (5.1), with the sandwich (5.10) and (5.11)."""
        rows = design.on(task.rows)
        objective = Published(loss=self.loss, origin=task.scores.origin)
        fits = [minimise(rows, replace(objective, fold=fold)) for fold in range(self.folds)]
        coef = np.mean([fit.coef for fit in fits], axis=0)
        whole = replace(objective, whole_sample=task.scores.nuisances is not None)
        solution = Solution(
            coef=coef,
            hessian=expand(rows, whole, coef)[2],
            flat=np.hstack([fit.flat for fit in fits]),
            converged=all(fit.converged for fit in fits),
        )
        estimate = Estimate.of(rows, whole, solution, leverage=False)
        return Minimum(
            rows=rows, objective=objective, solution=solution, bold=solution, estimate=estimate
        )
