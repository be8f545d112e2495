"""Gain against the share acted on, when rows are taken in order of their estimated gain.

Each row is ranked by a fit that did not see it, and doubtful ranks add variance as for a value.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.means import means
from surrpolicy.core.rows import Array, Block, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.band import Process
from surrpolicy.evaluation.evaluation import Evaluation
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.evaluation.span import measure
from surrpolicy.evaluation.value import Value
from surrpolicy.scores.scores import gain

SHARES = np.arange(21) / 20
_Targeting = Callable[[int, Block], Array]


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
    priorities = refits(pilot, np.arange(len(plan.holds)))[..., 0]
    rankings = [_Ranking.of(priority, weights(pilot)) for priority in priorities.T]
    rows = rows.derive(partial(_priorities, plan, refits, keys))
    targeting = partial(_targeting, plan, rankings)
    average = float(means(rows, _gain_column).estimate[0])
    result = means(rows, partial(_scores, targeting, average))
    own, doubt = np.split(result.se**2, 2)
    spans = measure(rows, evaluation.noise, partial(_mixes, targeting))
    se = np.sqrt(own + doubt + [span.guarded_se**2 - span.se**2 for span in spans])
    count = len(SHARES)
    process = Process(
        estimate=result.estimate[:count],
        se=se[:count],
        design=np.eye(count),
        covariance=result.covariance[:count, :count],
        dof=result.dof,
    )
    error = float(se[count])
    area = replace(spans[count], centre=float(result.estimate[count]), se=error, guarded_se=error)
    return Gains(process=process, area=Value.of(area, result.dof))


def _priorities(plan: Plan, refits: Refits, keys: list[str], block: Block) -> Block:
    return {"priorities": plan.advantages(refits, keys, block)[..., 0]}


def _targeting(plan: Plan, rankings: list[_Ranking], number: int, block: Block) -> Array:
    """How much likelier than at random each row is acted on: at each share, and on average."""
    sets = plan.judges[plan.slice_of(block), number]
    excess = np.zeros((len(sets), len(SHARES)))
    for judge in np.unique(sets):
        rows = sets == judge
        excess[rows] = rankings[judge].actions(block["priorities"][rows, number]) - SHARES
    return np.column_stack([excess, excess[:, 1:-1].mean(axis=1)])


def _gain_column(block: Block) -> Array:
    return gain(block)[:, None]


def _scores(targeting: _Targeting, average: float, block: Block) -> Array:
    """The curve's scores and the area's, and then the part of each that is in doubt."""
    net, rest, half = _gain_column(block), targeting(0, block), targeting(1, block)
    curve = net * np.append(SHARES, 0) + (net - average) * rest
    return np.hstack([curve, (net - average) * (half - rest)])


def _mixes(targeting: _Targeting, block: Block) -> Array:
    chances = (np.append(SHARES, 0) + targeting(0, block)).T
    return np.stack([-chances, chances], axis=1)
