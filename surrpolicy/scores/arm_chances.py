"""The chances of three or more arms as the scores use them, and their overlap."""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weighted, weights
from surrpolicy.data.by_arm import ByArm
from surrpolicy.nuisance.learner import ASSIGNMENT, expected, in_arms
from surrpolicy.nuisance.strata import STRATUM
from surrpolicy.scores.overlap import clipping_bounds
from surrpolicy.scores.scorer import Scorer

_BALANCING_PASSES = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class ArmScorer(Scorer):
    """Scores several arms. An estimated chance is at least its arm's entry in ``floors``.

    ``tilt`` has a factor for each stratum and arm.
    """

    costs: ByArm
    known: ByArm | None
    floors: Array

    def chances(self, block: Block, *, whole: bool = False) -> Array:
        """See `Scorer`."""
        if self.known is not None:
            return scaled(self.known(block))
        if "chances" in block:
            return block["chances"]
        chances = estimated_chances(block)
        if self.tilt is not None:
            chances = scaled(chances * self.tilt[block.get(STRATUM, 0)])
        return scaled(np.maximum(chances, self.floors))

    def cost_by_arm(self, block: Block) -> Array:
        """See `Scorer`."""
        return self.costs(block).T

    def balanced(self, rows: Rows) -> "ArmScorer":
        """The scorer under which every arm has the same total inverse-propensity weight.

        No level of the outcome can then leak into a difference between arms.
        """
        strata = int(rows.gather(itemgetter(STRATUM)).max()) + 1 if STRATUM in rows.sample else 1
        tilt = np.ones((strata, len(self.floors)))
        for _ in range(_BALANCING_PASSES):
            (totals,) = rows.sum(partial(_inverse_weights, replace(self, tilt=tilt), strata))
            tilt = scaled(tilt * np.where(totals > 0, totals, 1))
        return replace(self, tilt=tilt)


def estimated_chances(block: Block) -> Array:
    """The ``(n, K)`` estimated chances, before they are clipped."""
    return block[expected(ASSIGNMENT)]


def scaled(chances: Array) -> Array:
    """Chances that add to 1 on every row."""
    return chances / chances.sum(axis=1, keepdims=True)


def least_chances(rows: Rows) -> Array:
    """For each arm, the chance below which a row has no overlap with it."""
    return np.array([clipping_bounds(mass / rows.n)[0] for mass in rows.sum(_masses)[0]])


def count_below(floors: Array, block: Block) -> Sums:
    """The rows whose estimated chance is below the floor: for each arm, and for any."""
    below = estimated_chances(block) < floors
    return below.sum(axis=0), np.count_nonzero(below.any(axis=1))


def _masses(block: Block) -> Sums:
    return (weights(block) @ in_arms(block),)


def _inverse_weights(scorer: ArmScorer, strata: int, block: Block) -> Sums:
    inverse = weighted(block, in_arms(block) / scorer.chances(block))
    if STRATUM not in block:
        return (inverse.sum(axis=0)[None],)
    return (np.array([np.bincount(block[STRATUM], arm, strata) for arm in inverse.T]).T,)
