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
    """One fit's upgrades in rising order of gain per unit, and the share of their use below each.

    ``random`` are the ``(levels, K - 1)`` chances that use as much on each action.
    """

    ordered: Array
    share_below: Array
    random: Array

    @classmethod
    def of(cls, upgrades: Upgrades, usage: Array, weight: Array, shares: Array) -> "_Ranking":
        rows, arms = np.nonzero(upgrades.extra)
        order = upgrades.enter[rows, arms].argsort()
        below = np.concatenate([[0], (weight[rows] * upgrades.extra[rows, arms])[order].cumsum()])
        ordered, share_below = upgrades.enter[rows, arms][order], below / below[-1]
        if usage.shape[1] == 1:
            return cls(ordered=ordered, share_below=share_below, random=shares[:, None])
        chances = cls(ordered=ordered, share_below=share_below, random=shares)(upgrades, shares)
        used = weight[:, None] * np.where(usage.any(axis=0), usage, 1)
        random = np.einsum("lkn,nk->lk", chances, used) / used.sum(axis=0)
        return cls(ordered=ordered, share_below=share_below, random=random)

    def __call__(self, upgrades: Upgrades, shares: Array) -> Array:
        """The ``(levels, K - 1, n)`` chances of the actions."""
        return self._bought(upgrades.enter.T, shares) - self._bought(upgrades.leave.T, shares)

    def _bought(self, ratios: Array, shares: Array) -> Array:
        """The chance that an upgrade is bought. Those that tie at the edge share what is left."""
        bought = np.zeros((len(shares), *ratios.shape))
        bought[:, ratios == np.inf] = 1
        finite, tie = np.isfinite(ratios), 1e-10 * np.median(np.abs(self.ordered))
        low = self.share_below[np.searchsorted(self.ordered, ratios[finite] - tie, "left")]
        high = self.share_below[np.searchsorted(self.ordered, ratios[finite] + tie, "right")]
        chance = np.clip((shares[:, None] - (1 - high)) / np.maximum(high - low, 1e-12), 0, 1)
        chance[shares == 1] = 1
        bought[:, finite] = chance
        return bought


@dataclass(frozen=True, kw_only=True, eq=False)
class _Curve:
    """The multiples of the gains that make the curve, whose last line is for the area.

    A slice counts by its credit. With two actions the random part needs no ranking, so all the rows
    count alike in it. ``rates`` are each action's average gain per unit used.
    """

    plan: Plan
    rankings: list[_Ranking]
    usage: Usage
    shares: Array
    rates: Array

    def parts(self, block: Block) -> tuple[Array, Array]:
        """The ``(levels + 1, K - 1, n)`` chances at random, and how far targeting exceeds them."""
        slices, usage = self.plan.slice_of(block), self.usage(block)
        credit = self.plan.credit[:, 1]
        excess = np.zeros((len(self.shares) + 1, *usage.T.shape))
        for number, ranking in enumerate(self.rankings):
            rows = np.flatnonzero(slices == number)
            chances = ranking(Upgrades.of(block["priority"][rows], usage[rows]), self.shares)
            excess[:-1, :, rows] = credit[number] * (chances - ranking.random[..., None])
        excess[-1] = excess[1:-2].mean(axis=0)
        random = np.zeros((*excess.shape[:2], len(credit)))
        random[:-1] = np.stack([ranking.random for ranking in self.rankings], axis=-1)
        return (random if usage.shape[1] == 1 else random * credit).take(slices, axis=-1), excess

    def scores(self, block: Block) -> Array:
        """The curve and its area, and then the curve at random."""
        (random, excess), net = self.parts(block), gains(block).T
        # Targeting uses no more than chance does, so the average gain per unit adds only noise.
        centred = net - self.rates[:, None] * self.usage(block).T
        at_random = np.einsum("lkn,kn->ln", random, net)
        return np.vstack([at_random + np.einsum("lkn,kn->ln", excess, centred), at_random[:-1]]).T

    def mixes(self, block: Block) -> Array:
        chances = np.add(*self.parts(block))
        return np.concatenate([-chances.sum(axis=1, keepdims=True), chances], axis=1)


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
    priorities, used = refits(pilot, plan.judges[:, 1]), usage(pilot)
    rankings = [
        _Ranking.of(Upgrades.of(priority, used), used, weights(pilot), shares)
        for priority in priorities.swapaxes(0, 1)
    ]
    rows = rows.derive(partial(_priority, plan, refits, keys))
    curve = _Curve(plan=plan, rankings=rankings, usage=usage, shares=shares, rates=rates)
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


def _priority(plan: Plan, refits: Refits, keys: list[str], block: Block) -> Block:
    return {"priority": plan.advantages(refits, keys, block)[:, 1].copy()}
