"""Overlap: which propensities are too extreme, and which rows to keep."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.nuisance.learner import ASSIGNMENT, expected
from surrpolicy.nuisance.strata import STRATUM

_BINS = 400


def estimated(block: Block) -> Array:
    """The estimated probability of treatment, before it is clipped."""
    return block[expected(ASSIGNMENT)][:, 1]


def lacks_overlap(clipped: int, n: int) -> bool:
    """Whether over 5% of rows are extreme, beyond the few that a small sample's noise makes."""
    return clipped > 0.05 * n + min(20, 0.1 * n)


def clipping_bounds(share_treated: float) -> tuple[float, float]:
    """0.01 and 0.99, widened to a tenth of an arm's share to spare a rare treatment."""
    return min(0.01, share_treated / 10), 1 - min(0.01, (1 - share_treated) / 10)


def with_overlap(propensity: Array, bounds: tuple[float, float]) -> Array:
    """The rows within the bounds on which the average effect is most precisely estimable.

    This is the rule of Crump, Hotz, Imbens and Mitnik (2009): keep the rows whose
    ``1 / (p (1 - p))`` is under the cut-off that minimises its sum over their count squared.
    """
    inside = (propensity >= bounds[0]) & (propensity <= bounds[1])
    noise = np.divide(
        1, propensity * (1 - propensity), out=np.full(len(inside), np.inf), where=inside
    )
    return most_precise(noise, inside)


def most_precise(noise: Array, inside: Array) -> Array:
    """The least noisy of the rows ``inside``, as many as make their mean most precise."""
    if not inside.any():
        return inside
    ordered = np.sort(noise[inside])
    variance = ordered.cumsum() / np.arange(1, len(ordered) + 1) ** 2
    return inside & (noise <= ordered[variance.argmin()])


@dataclass(frozen=True, kw_only=True, eq=False)
class Survey:
    """How many propensities pass the ``extremes`` and the ``bounds``, and each stratum's tilt.

    The tilt is the factor on the odds that gives both arms the same total inverse-propensity
    weight, so that no level of the outcome can leak into their difference. ``deserted`` counts the
    rows at either end of the propensities in which an arm is all but absent, whatever they say.
    """

    extremes: tuple[float, float]
    bounds: tuple[float, float]
    extreme: int
    deserted: int
    clipped: int
    tilt: Array

    @classmethod
    def of(cls, rows: Rows, extremes: tuple[float, float], bounds: tuple[float, float]) -> "Survey":
        """One pass over the estimated propensities."""
        strata = int(rows.gather(itemgetter(STRATUM)).max()) + 1 if STRATUM in rows.sample else 1
        extreme, clipped, counts, sums = rows.sum(partial(_survey, extremes, bounds, strata))
        # The root of: treated + against / tilt = controls + favouring * tilt.
        gap, against, favouring = sums
        root = np.sqrt(gap**2 + 4 * against * favouring)
        tilt = np.divide(gap + root, 2 * favouring, out=np.ones(strata), where=favouring > 0)
        deserted = _deserted(counts, extremes[0]) + _deserted(counts[::-1, ::-1], 1 - extremes[1])
        return cls(
            extremes=extremes,
            bounds=bounds,
            extreme=extreme,
            deserted=0 if "cluster" in rows.sample else deserted,
            clipped=clipped,
            tilt=tilt,
        )


def _deserted(counts: Array, least: float) -> int:
    """The most rows, from the first bin on, whose share in arm 1 is clearly under ``least``.

    A model that shrinks gives a modest propensity even to people who are never treated.
    """
    rows, seen = counts.sum(axis=0).cumsum(), counts[1].cumsum()
    return int(rows[2 * (seen + 1) < least * rows].max(initial=0))


def _survey(
    extremes: tuple[float, float], bounds: tuple[float, float], strata: int, block: Block
) -> Sums:
    chance, weight = estimated(block), weights(block)
    counts: list[Any] = [
        np.count_nonzero((chance < low) | (chance > high)) for low, high in (extremes, bounds)
    ]
    # The square root makes the bins finest where the propensities are most extreme.
    place = ((1 + np.sqrt(chance) - np.sqrt(1 - chance)) * ((_BINS - 1) / 2)).astype(np.intp)
    counts.append(
        np.bincount(place + _BINS * block[ASSIGNMENT], minlength=2 * _BINS).reshape(2, -1)
    )
    chance = np.clip(chance, *bounds)
    odds, treated = chance / (1 - chance), weight * block[ASSIGNMENT]
    parts = 2 * treated - weight, treated / odds, (weight - treated) * odds
    if STRATUM not in block:
        return *counts, np.array([[part.sum()] for part in parts])
    return *counts, np.array([np.bincount(block[STRATUM], part, strata) for part in parts])
