"""Where a tree may cut each covariate, and the round numbers that stand for its cuts."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10
from operator import itemgetter

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.rules.tree.tally import Axis

# The share of a bin by which an edge may move to reach a rounder number.
_PLAY = 0.25


@dataclass(frozen=True)
class Covariate:
    """A column of the blocks: numbers, which may be ``binary``, or the codes of ``levels``."""

    key: str
    name: str
    levels: int | None = None
    binary: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
    """A number's code is how many of its ``edges`` lie below it.

    The edges are every value in the data, unless there are ``bins``.
    """

    covariates: Sequence[Covariate]
    edges: Sequence[Array]
    bins: int | None

    @classmethod
    def of(cls, rows: Rows, covariates: Sequence[Covariate], bins: int | None) -> "Grid":
        """Without ``bins``, the rows must be in memory."""
        edges = []
        for covariate in covariates:
            if covariate.levels is not None:
                edges.append(np.empty(0))
            elif bins is None:
                edges.append(np.unique(rows.gather(itemgetter(covariate.key))))
            else:
                edges.append(bin_edges(rows.sample[covariate.key], bins))
        return cls(covariates=covariates, edges=edges, bins=bins)

    @property
    def axes(self) -> list[Axis]:
        """The covariates as the search sees them."""
        return [
            Axis(len(edges) + bool(self.bins))
            if x.levels is None
            else Axis(x.levels, unordered=True)
            for x, edges in zip(self.covariates, self.edges, strict=True)
        ]

    def code(self, covariate: int, block: Block) -> Array:
        """One covariate's codes."""
        values = block[self.covariates[covariate].key]
        if self.covariates[covariate].levels is not None:
            return values
        return np.searchsorted(self.edges[covariate], values)

    def threshold(self, covariate: int, last_left: int, first_right: int) -> float:
        """A number that the rows of one code do not exceed, and those of a later code do."""
        edges = self.edges[covariate]
        if self.bins:
            return float(edges[last_left])
        return roundest(float(edges[last_left]), float(edges[first_right]))


def bin_edges(values: Array, bins: int) -> Array:
    """Round numbers that divide values into at most ``bins`` groups of about equal size."""
    points, counts = np.unique(values, return_counts=True)
    if len(points) <= bins:
        lows, highs = points[:-1], points[1:]
    else:
        shares = counts.cumsum() / len(values) * bins
        first, last = (np.searchsorted(shares, np.arange(1, bins) + d) for d in (-_PLAY, _PLAY))
        lows, highs = points[:-1].take(first, mode="clip"), points[1:].take(last, mode="clip")
    return np.unique([roundest(*ends) for ends in zip(lows.tolist(), highs.tolist(), strict=True)])


def roundest(low: float, high: float) -> float:
    """The most central of the roundest numbers that are at least ``low`` and below ``high``."""
    if low <= 0 < high:
        return 0.0
    first = -floor(log10(max(abs(low), abs(high))))
    for decimals in range(first, first + 17):
        # Where the middle rounds up to `high`, `low` may be just as round.
        for candidate in (round(low / 2 + high / 2, decimals), round(low, decimals)):
            if low <= candidate < high:
                return candidate
    return low
