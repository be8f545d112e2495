"""Gain against the places or money used, when rows are taken in order of their gain per unit.

Each slice is ranked by a fit to the slices before it, as in one order of a `Plan`. Ranking each
by all the others would tie their errors together, and the test would reject too often.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.means import means
from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.band import Process
from surrpolicy.evaluation.evaluation import Evaluation
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.evaluation.span import Span, measure
from surrpolicy.evaluation.upgrades import Upgrades
from surrpolicy.evaluation.value import Value
from surrpolicy.scores.scores import gains

SHARES = np.arange(21) / 20

# For a block, what each action but the control uses on each row.
Usage = Callable[[Block], Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class Gains:
    """The gain over the control at each of the ``levels``, and that of using as much at random.

    ``area`` is the mean excess of the one over the other.
    """

    levels: Array
    process: Process
    random: Array
    area: Value


@dataclass(frozen=True, kw_only=True, eq=False)
class _Ranking:
    """One fit's upgrades by rising gain per unit, and the share of their use below each."""

    ordered: Array
    share_below: Array

    @classmethod
    def of(cls, upgrades: Upgrades, weight: Array) -> "_Ranking":
        rows, arms = np.nonzero(upgrades.extra)
        order = upgrades.enter[rows, arms].argsort()
        below = np.concatenate([[0], (weight[rows] * upgrades.extra[rows, arms])[order].cumsum()])
        return cls(ordered=upgrades.enter[rows, arms][order], share_below=below / below[-1])

    def queue(self, upgrades: Upgrades) -> Array:
        """Where each row stands in the queue into each action, and in the queue out of it.

        The ``(n, 2, 2, K - 1)`` places are the share that is ahead, and the share that ties.
        """
        (n, arms), paid = upgrades.enter.shape, np.nonzero(upgrades.extra)
        ratios, tie = upgrades.enter[paid], 1e-10 * np.median(np.abs(self.ordered))
        low = self.share_below[np.searchsorted(self.ordered, ratios - tie, "left")]
        high = self.share_below[np.searchsorted(self.ordered, ratios + tie, "right")]
        # The last column stands for no action to move on to.
        ahead, tied = np.full((n, arms + 1), np.inf), np.ones((n, arms + 1))
        ahead[:, :-1][upgrades.enter == np.inf] = -np.inf
        ahead[paid], tied[paid] = 1 - high, np.maximum(high - low, 1e-12)
        places = np.stack([ahead, tied], axis=1)
        out = np.take_along_axis(places, upgrades.following[:, None], axis=2)
        return np.stack([places[..., :-1], out], axis=1)


def _chances(queue: Array, shares: Array) -> Array:
    """The ``(levels, K - 1, n)`` chances of the actions. Ties at the edge share what is left."""
    bought = []
    for ahead, tied in np.ascontiguousarray(np.moveaxis(queue, 0, -1)):
        chance = shares[:, None, None] - ahead
        chance /= tied
        np.clip(chance, 0, 1, out=chance)
        chance[shares == 1] = ahead < np.inf
        bought.append(chance)
    return np.subtract(bought[0], bought[1], out=bought[0])


def _at_random(
    ranking: _Ranking, upgrades: Upgrades, usage: Array, weight: Array, shares: Array
) -> Array:
    """The ``(levels, K - 1)`` chances that use as much on each action as the ranking does."""
    if usage.shape[1] == 1:
        return shares[:, None]
    used = weight * np.where(usage.any(axis=0), usage, 1).T
    return np.einsum("lkn,kn->lk", _chances(ranking.queue(upgrades), shares), used) / used.sum(
        axis=1
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class _Curve:
    """The multiples of the gains that make the curve, whose last line is for the area.

    ``random`` are the chances at random by level, action and slice, and ``rates`` each action's
    average gain per unit used.
    """

    plan: Plan
    random: Array
    usage: Usage
    shares: Array
    rates: Array

    def parts(self, block: Block) -> tuple[Array, Array]:
        """The ``(levels, K - 1, n)`` chances at random, and how far targeting exceeds them.

        A slice counts by its credit. With two actions the random part needs no ranking, so all the
        rows count alike in it.
        """
        slices = self.plan.slice_of(block)
        random, credit = self.random.take(slices, axis=-1), self.plan.credit[:, 1].take(slices)
        excess = _chances(block["queue"], self.shares)
        excess -= random
        excess *= credit
        if random.shape[1] > 1:
            random *= credit
        return random, excess

    def scores(self, block: Block) -> Array:
        """The curve and its area, and then the curve at random."""
        (random, excess), net = self.parts(block), gains(block).T
        # Targeting uses no more than chance does, so the average gain per unit adds only noise.
        centred = net - self.rates[:, None] * self.usage(block).T
        at_random, added = (np.einsum("lkn,kn->ln", *x) for x in [(random, net), (excess, centred)])
        return np.vstack([at_random + added, added[1:-1].mean(axis=0), at_random]).T

    def mixes(self, block: Block) -> Array:
        """The multiples of all the payoffs in the curve and its area."""
        random, excess = self.parts(block)
        mix = np.empty((len(excess) + 1, excess.shape[1] + 1, excess.shape[2]))
        np.add(random, excess, out=mix[:-1, 1:])
        mix[-1, 1:] = excess[1:-1].mean(axis=0)
        mix[:, 0] = -mix[:, 1:].sum(axis=1)
        return mix


@single_threaded_blas
def estimate(
    evaluation: Evaluation,
    plan: Plan,
    refits: Refits,
    keys: list[str],
    usage: Usage | None = None,
    most: float | None = None,
) -> Gains:
    """The gain curve of the estimated gains ``refits``, which read the columns ``keys``.

    It runs over places, or over ``usage``, up to ``most`` a head or else all that can be used.
    """
    rows, pilot, usage = evaluation.rows, evaluation.rows.sample, usage or _places
    full, rates = _totals(rows, usage)
    shares = SHARES if most is None else SHARES * min(most / full, 1)
    used, weight, rankings, random = usage(pilot), weights(pilot), [], []
    for priority in refits(pilot, plan.judges[:, 1]).swapaxes(0, 1):
        rankings.append(_Ranking.of(upgrades := Upgrades.of(priority, used), weight))
        random.append(_at_random(rankings[-1], upgrades, used, weight, shares))
    rows = rows.derive(partial(_queue, plan, refits, keys, usage, rankings))
    curve = _Curve(plan=plan, random=np.stack(random, -1), usage=usage, shares=shares, rates=rates)
    result, last = means(rows, curve.scores), len(shares)
    spans = measure(rows, evaluation.noise, curve.mixes)
    missed = np.array([span.guarded_se**2 - span.se**2 for span in spans])
    se = np.sqrt(result.se[: last + 1] ** 2 + missed)
    process = Process(
        estimate=result.estimate[:last],
        se=se[:last],
        design=np.eye(last),
        covariance=result.covariance[:last, :last],
        dof=result.dof,
    )
    area = Span(centre=float(result.estimate[last]), se=float(se[-1]), guarded_se=float(se[-1]))
    return Gains(
        levels=shares * full,
        process=process,
        random=result.estimate[last + 1 :],
        area=Value.of(area, result.dof),
    )


def _places(block: Block) -> Array:
    return np.ones(gains(block).shape)


def _totals(rows: Rows, usage: Usage) -> tuple[float, Array]:
    """The most that can be used a head, and each action's gain per unit."""
    mass, full, used, gained = rows.sum(partial(_sums, usage))
    return full / mass, gained / np.where(used > 0, used, np.inf)


def _sums(usage: Usage, block: Block) -> Sums:
    weight, used = weights(block), usage(block)
    return weight.sum(), (weight * used.max(axis=1)).sum(), weight @ used, weight @ gains(block)


def _queue(
    plan: Plan,
    refits: Refits,
    keys: list[str],
    usage: Usage,
    rankings: list[_Ranking],
    block: Block,
) -> Block:
    priority, used = plan.advantages(refits, keys, block)[:, 1], usage(block)
    slices, queue = plan.slice_of(block), np.empty((len(used), 2, 2, used.shape[1]))
    for number, ranking in enumerate(rankings):
        rows = np.flatnonzero(slices == number)
        queue[rows] = ranking.queue(Upgrades.of(priority[rows], used[rows]))
    return {"queue": queue}
