"""Gain against the share acted on, when rows are taken in order of their estimated gain.

The units are dealt into slices, and each slice is ranked by a fit to the slices before it. Ranking
each by all the others would tie their errors together, and tests would reject too often.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.means import PerRow, means
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit, weighted, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.band import Process
from surrpolicy.evaluation.value import Value
from surrpolicy.nuisance.folds import Folds
from surrpolicy.rules.sieve.floor import Floor
from surrpolicy.rules.sieve.smoothing import Roughness, Smoother
from surrpolicy.scores.scores import gain
from surrpolicy.scores.twins import effective_gains, row_odds

SHARES = np.arange(21) / 20
_SLICES = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class _Ranking:
    coef: Array
    ordered: Array
    share_below: Array

    @classmethod
    def of(cls, sample: Block, coef: Array) -> "_Ranking":
        priority = sample["design"] @ coef
        order = priority.argsort()
        below = np.concatenate([[0], weights(sample)[order].cumsum()])
        return cls(coef=coef, ordered=priority[order], share_below=below / below[-1])

    def actions(self, design: Array) -> Array:
        """``(n, shares)`` chances of acting. Rows that tie at the edge share what is left."""
        priority, tie = design @ self.coef, 1e-10 * np.abs(self.ordered).max()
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
def estimate(rows: Rows, roughness: Roughness, rng: np.random.Generator) -> Gains:
    """The gain curve. The rankings are smoothed least squares of the gain on the sieve."""
    folds = Folds.draw(_SLICES, rng)
    centre = float(gain(rows.sample).mean())
    gram, linear, noise = (x.cumsum(axis=0) for x in rows.sum(partial(_slice_sums, folds, centre)))
    rankings = []
    for earlier in range(_SLICES - 1):
        coef = np.zeros(linear.shape[1])
        if noise[earlier] > 0:
            dispersion = noise[earlier] / np.trace(gram[earlier])
            smoother = Smoother(roughness, gram[earlier])
            coef = smoother.coef(linear[earlier, :, None], dispersion)[:, 0]
        coef[0] = 0
        rankings.append(_Ranking.of(rows.sample, coef))
    average = centre + linear[-1, 0] / rows.n
    scored = 1 - gram[0, 0, 0] / rows.n
    scores = partial(_scores, folds, rankings, average, scored)
    result = means(rows, scores)
    twins = means(rows, partial(_with_twins, scores, result.estimate))
    floor = Floor(covariance=twins.covariance, units_per_term=effective_gains(rows))
    lifted = floor.lift(result.se, np.eye(len(result.se)))
    process = Process(
        estimate=result.estimate[:-1],
        se=lifted[:-1],
        design=np.eye(len(SHARES)),
        covariance=result.covariance[:-1, :-1],
        dof=result.dof,
    )
    area, se = float(result.estimate[-1]), float(lifted[-1])
    return Gains(
        process=process,
        area=Value(estimate=area, held_out=area, se=se, dof=result.dof, bracketed=False),
    )


def _with_twins(scores: PerRow, centre: Array, block: Block) -> Array:
    return (scores(block) - centre) * np.sqrt(row_odds(block))[:, None]


def _slice_sums(folds: Folds, centre: float, block: Block) -> Sums:
    fold, design = folds.fold(block), block["design"]
    scaled = weighted(block, design)
    pulls = scaled * (gain(block) - centre)[:, None]
    member = fold == np.arange(folds.count)[:, None]
    noise = (by_unit(block, member.T) > 0).T @ np.square(by_unit(block, pulls)).sum(axis=1)
    return np.array([scaled[rows].T @ design[rows] for rows in member]), member @ pulls, noise


def _scores(
    folds: Folds, rankings: list[_Ranking], average: float, scored: float, block: Block
) -> Array:
    fold, net = folds.fold(block), gain(block)
    targeting = np.zeros((len(net), len(SHARES)))
    for index, ranking in enumerate(rankings, start=1):
        rows = fold == index
        targeting[rows] = ranking.actions(block["design"][rows]) - SHARES
    targeting *= ((net - average) / scored)[:, None]
    return np.column_stack([net[:, None] * SHARES + targeting, targeting[:, 1:-1].mean(axis=1)])
