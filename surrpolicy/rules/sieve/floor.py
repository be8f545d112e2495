"""A floor under a band's standard errors, for samples that missed their rare large gains.

Where no such gain turned up, the estimate is off and the sandwich is small at the same time. The
floor is the sandwich with each row's squared slope averaged with its twin's.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.basis import quadratic_forms
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit
from surrpolicy.rules.sieve.leave_out import LeaveOut
from surrpolicy.rules.sieve.objectives import least_squares
from surrpolicy.scores.twins import effective_units, row_odds, twin_moments

_UNITS_PER_TERM = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class Floor:
    """The floor's covariance. It counts for less as the effective ``units_per_term`` grow."""

    covariance: Array
    units_per_term: float

    @classmethod
    def of(cls, rows: Rows, fit: LeaveOut) -> "Floor":
        """The floor for a fit."""
        meat, unexplained, total, *moments = rows.sum(partial(_meat, fit))
        meat = meat * (unexplained / (total or 1.0))
        units = effective_units(*moments) / len(fit.coef)
        return cls(covariance=fit.inverse @ meat @ fit.inverse, units_per_term=units)

    def lift(self, se: Array, design: Array) -> Array:
        """Standard errors moved up towards the floor where they are below it."""
        floor = quadratic_forms(self.covariance, design)
        weight = min(1.0, _UNITS_PER_TERM / self.units_per_term)
        return np.sqrt(se**2 + weight * np.maximum(floor - se**2, 0))


def _meat(fit: LeaveOut, block: Block) -> Sums:
    """The floor's meat, from slopes that do not vanish where the rows all agree.

    A classifier's are taken at ``g = 0`` and the fit's curvature. Those of least squares are taken
    about the mean, and the share of their variance that the fit explains is later taken out.
    """
    design = block["design"]
    _, first, second = fit.objective(block, design @ fit.coef)
    if fit.objective is least_squares:
        slopes = fit.objective(block, design[:, 0] * fit.coef[0])[1]
    else:
        _, first_at_zero, second_at_zero = fit.objective(block, np.zeros_like(first))
        slopes = first = first_at_zero * np.sqrt(second / np.maximum(second_at_zero, 1e-300))
    scores = by_unit(block, (design.T * (slopes * np.sqrt(row_odds(block)))).T)
    return scores.T @ scores, first @ first, slopes @ slopes, *twin_moments(block, slopes)
