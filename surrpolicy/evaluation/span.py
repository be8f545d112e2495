"""The mean of a score, and how far the truth may lie from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import copysign, hypot, sqrt

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit, weights
from surrpolicy.scores.noise import Noise, effective_rows
from surrpolicy.scores.scores import baseline, gains

_ROWS_FOR_A_VARIANCE = 5

# For a block, the ``(m, K, n)`` multiples of each action's payoff that make each of m scores.
Mixes = Callable[[Block], Array]


@dataclass(frozen=True, kw_only=True)
class Span:
    """An estimate with its standard error.

    Limits use ``guarded_se``, which allows for noise that the rows may have missed. Towards the
    score's skew their variance grows by ``lean`` per unit, as in Wilson's interval.
    """

    centre: float
    se: float
    guarded_se: float
    lean: float = 0.0

    def plain(self) -> "Span":
        """The span of the normal approximation."""
        return Span(centre=self.centre, se=self.se, guarded_se=self.se)

    def widened(self, se: float) -> "Span":
        """The span with a further error, independent of its own."""
        return replace(self, se=hypot(self.se, se), guarded_se=hypot(self.guarded_se, se))

    def limit(self, critical: float) -> float:
        """The value that lies ``critical`` of its own errors above the centre."""
        shift = critical * max(critical * self.lean, 0) / 2
        return self.centre + shift + copysign(hypot(shift, critical * self.guarded_se), critical)

    def distance(self, null: float, side: int) -> float:
        """How many of its own errors a value lies above the centre, or below if ``side`` is -1."""
        gap = null - self.centre
        error = hypot(self.guarded_se, sqrt(max(gap * self.lean, 0)))
        if error > 0:
            return side * gap / error
        # Without any error, a gap of zero is no evidence at all.
        return np.inf if side * gap > 0 else -np.inf


def average(spans: Sequence[Span], overlap: float) -> Span:
    """The mean of estimates from the same rows, with ``overlap`` times their mean variance."""
    return Span(
        centre=float(np.mean([span.centre for span in spans])),
        se=sqrt(overlap * np.mean([span.se**2 for span in spans])),
        guarded_se=sqrt(overlap * np.mean([span.guarded_se**2 for span in spans])),
        lean=overlap * float(np.mean([span.lean for span in spans])),
    )


def measure(rows: Rows, noise: Noise, mixes: Mixes) -> list[Span]:
    """The weighted mean of each score, in one pass. Clusters get the jackknife's variance."""
    # Sums about a provisional level keep their digits when the payoffs are far from zero.
    level = float(baseline(rows.sample).mean())
    total, offset, powers, second, fourth = rows.sum(partial(_sums, noise, mixes, level, rows.n))
    mean, t = total / rows.n, powers
    squares = np.maximum(t[2, 0] - 2 * mean * t[1, 1] + mean**2 * t[0, 2], 0)
    cubes = t[3, 0] - 3 * mean * t[2, 1] + 3 * mean**2 * t[1, 2] - mean**3 * t[0, 3]
    squares[squares <= 1e-13 * t[2, 0]] = 0
    doubt = np.minimum(1, _ROWS_FOR_A_VARIANCE / effective_rows(second, fourth))
    guarded = squares + doubt * np.maximum(second - squares, 0)
    leans = cubes / np.where(squares > 0, squares, np.inf)
    columns = np.array([total + level * offset, np.sqrt(squares), np.sqrt(guarded), leans]) / rows.n
    return [Span(centre=c, se=s, guarded_se=g, lean=k) for c, s, g, k in columns.T.tolist()]


def _sums(noise: Noise, mixes: Mixes, level: float, n: int, block: Block) -> Sums:
    """Totals, the sums ``powers[i, j]`` of the units' totals^i masses^j, and modelled moments."""
    mix, masses = mixes(block), by_unit(block, weights(block))
    if "weight" in block:
        mix = mix * block["weight"]
    scores = np.einsum("mkn,nk->mn", mix[:, 1:], gains(block))
    offset = np.zeros(len(mix))
    # A gain's multiples add up to nothing, so only a level needs the control's payoff.
    if mix[..., :1].sum(axis=1).any():
        on_baseline = mix.sum(axis=1)
        scores += on_baseline * (baseline(block) - level)
        offset = on_baseline.sum(axis=1)
    totals = by_unit(block, scores.T).T
    total = totals.sum(axis=1)
    if "cluster" in block:
        totals, masses = totals * (n / (n - masses)), masses * (n / (n - masses))
    squares, powers = totals * totals, np.zeros((4, 4, len(mix)))
    powers[0, 2], powers[0, 3] = masses @ masses, masses**2 @ masses
    powers[1, 1], powers[1, 2] = totals @ masses, totals @ masses**2
    powers[2, 0], powers[2, 1] = np.einsum("mn,mn->m", totals, totals), squares @ masses
    powers[3, 0] = np.einsum("mn,mn->m", squares, totals)
    return total, offset, powers, *noise.summed(block, mix)
