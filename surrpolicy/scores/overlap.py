"""Overlap: which propensities are too extreme, and which rows to keep."""

import numpy as np

from surrpolicy.core.rows import Array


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
    if not inside.any():
        return inside
    noise = np.divide(
        1, propensity * (1 - propensity), out=np.full(len(inside), np.inf), where=inside
    )
    ordered = np.sort(noise[inside])
    variance = ordered.cumsum() / np.arange(1, len(ordered) + 1) ** 2
    return noise <= ordered[variance.argmin()]
