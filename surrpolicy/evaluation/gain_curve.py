"""Gain against the share acted on, when rows are taken in order of their estimated gain.

Each slice is ranked by a fit to the slices before it, as in one order of a `Plan`. Ranking each
by all the others would tie their errors together, and the test would reject too often.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.means import means
from surrpolicy.core.rows import Array, Block, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.band import Process
from surrpolicy.evaluation.evaluation import Evaluation
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.evaluation.span import Span, measure
from surrpolicy.evaluation.value import Value
from surrpolicy.scores.scores import gain

SHARES = np.arange(21) / 20


@dataclass(frozen=True, kw_only=True, eq=False)
class _Ranking:
    """How one fit's estimated gains are distributed."""

    ordered: Array
    share_below: Array

    @classmethod
    def of(cls, priority: Array, weight: Array) -> "_Ranking":
        order = priority.argsort()
        below = np.concatenate([[0], weight[order].cumsum()])
        return cls(ordered=priority[order], share_below=below / below[-1])

    def actions(self, priority: Array) -> Array:
        """``(n, shares)`` chances of acting. Rows that tie at the edge share what is left."""
        tie = 1e-10 * np.abs(self.ordered).max()
        low = self.share_below[np.searchsorted(self.ordered, priority - tie, "left")]
        high = self.share_below[np.searchsorted(self.ordered, priority + tie, "right")]
        ahead, tied = 1 - high[:, None], np.maximum(high - low, 1e-12)[:, None]
        chance = np.clip((SHARES - ahead) / tied, 0, 1)
        chance[:, -1] = 1
        return chance


@dataclass(frozen=True, kw_only=True, eq=False)
class Gains:
    """The gain over never acting at each share, and its mean excess over acting at random."""

    process: Process
    area: Value


@single_threaded_blas
def estimate(evaluation: Evaluation, plan: Plan, refits: Refits, keys: list[str]) -> Gains:
    """The gain curve of the estimated gains ``refits``, which read the columns ``keys``."""
    rows, pilot = evaluation.rows, evaluation.rows.sample
    priorities = refits(pilot, plan.judges[:, 1])[..., 0]
    rankings = [_Ranking.of(priority, weights(pilot)) for priority in priorities.T]
    rows = rows.derive(partial(_priority, plan, refits, keys))
    targeting = partial(_targeting, plan, rankings)
    average = float(means(rows, _gain_column).estimate[0])
    result = means(rows, partial(_scores, targeting, average))
    spans = measure(rows, evaluation.noise, partial(_mixes, targeting))
    missed = np.array([span.guarded_se**2 - span.se**2 for span in spans])
    se = np.sqrt(result.se**2 + missed)
    process = Process(
        estimate=result.estimate[:-1],
        se=se[:-1],
        design=np.eye(len(SHARES)),
        covariance=result.covariance[:-1, :-1],
        dof=result.dof,
    )
    area = Span(centre=float(result.estimate[-1]), se=float(se[-1]), guarded_se=float(se[-1]))
    return Gains(process=process, area=Value.of(area, result.dof))


def _priority(plan: Plan, refits: Refits, keys: list[str], block: Block) -> Block:
    return {"priority": plan.advantages(refits, keys, block)[:, 1, 0].copy()}


def _targeting(plan: Plan, rankings: list[_Ranking], block: Block) -> Array:
    """How much likelier than at random each row is acted on: at each share, and on average."""
    slices = plan.slice_of(block)
    excess = np.zeros((len(slices), len(SHARES)))
    for number, ranking in enumerate(rankings):
        rows = slices == number
        excess[rows] = plan.credit[number, 1] * (ranking.actions(block["priority"][rows]) - SHARES)
    return np.column_stack([excess, excess[:, 1:-1].mean(axis=1)])


def _gain_column(block: Block) -> Array:
    return gain(block)[:, None]


def _scores(targeting: Callable[[Block], Array], average: float, block: Block) -> Array:
    net = _gain_column(block)
    return net * np.append(SHARES, 0) + (net - average) * targeting(block)


def _mixes(targeting: Callable[[Block], Array], block: Block) -> Array:
    chances = (np.append(SHARES, 0) + targeting(block)).T
    return np.stack([-chances, chances], axis=1)
