"""Choosing the penalty for ``k="auto"``, and the error that it brings."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.newton import Objective, Solution, invert
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit, weights
from surrpolicy.rules.sieve.smoothing import Roughness, Smoother
from surrpolicy.scores.scores import gains

LEAST_DISPERSION = np.finfo(float).tiny ** 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Expansion:
    """An objective near the point ``at``, as ``coef' hessian coef / 2 - linear' coef``.

    The noise in ``linear`` has about the covariance ``dispersion * hessian``. Without a
    ``smoother`` there is no penalty.
    """

    at: Array
    hessian: Array
    linear: Array
    dispersion: float
    smoother: Smoother | None

    @classmethod
    def of(
        cls, rows: Rows, objective: Objective, at: Array, roughness: Roughness | None
    ) -> "Expansion":
        """Expand the objective, in one pass."""
        slope, hessian, noise = rows.sum(partial(_sums, objective, at))
        return cls(
            at=at,
            hessian=hessian,
            linear=hessian @ at - slope,
            dispersion=max(noise / np.trace(hessian), LEAST_DISPERSION),
            smoother=None if roughness is None else Smoother(roughness, hessian),
        )

    def solve(self, linear: Array, shares: Array | float = 1.0) -> Array:
        """The tuned fit to each column of ``linear``, as if from that share of the rows."""
        if self.smoother is None:
            return invert(self.hessian) @ linear
        return self.smoother.coef(linear, self.dispersion / shares)

    @property
    def coef(self) -> Array:
        """The tuned fit to all the rows."""
        return self.solve(self.linear[:, None])[:, 0]

    def penalty(self) -> Array:
        """The one penalty under which the minimum is `coef`."""
        assert self.smoother is not None
        return self.smoother.equivalent(self.linear, self.dispersion)


def spread_of_gains(pilot: Block, roughness: Roughness) -> Array:
    """Coefficients for the root of the gains' typical size, as a multiple of its mean.

    Noisy rows would otherwise have the most say on how smooth the rule is, and would drown what the
    quiet ones show. Weighting by the size makes it that of the rare large gains, where those hold
    the variance. The fit is flat unless the rows clearly say otherwise.
    """
    size = gains(pilot).max(axis=1, initial=0) - gains(pilot).min(axis=1, initial=0)
    mass = weights(pilot) * size
    flat = np.zeros(pilot["design"].shape[1])
    flat[0] = 1 / pilot["design"][0, 0]
    if not mass.any():
        return flat
    target = np.sqrt(size) / np.average(np.sqrt(size), weights=mass)

    def objective(block: Block, g: Array) -> Sums:
        return g, mass * (g - target), mass

    rows = Rows(blocks=[pilot], sample=pilot, n=len(size))
    return Expansion.of(rows, objective, flat, roughness.main_effects()).coef


def bolder(tuned: Array, fixed: Array) -> Array:
    """The penalty whose prior variance is the sum of two penalties'."""
    penalty, own, other = np.zeros_like(tuned), tuned[1:, 1:], fixed[1:, 1:]  # The level is free.
    penalty[1:, 1:] = other @ np.linalg.lstsq(own + other, own, rcond=None)[0]
    return (penalty + penalty.T) / 2


def smoothing_error(tuned: Solution, bold: Solution, light: Array, dispersion: float) -> Array:
    """What the ``light`` penalty may hide in ``bold``, and all that tuning takes beyond it."""
    inverse, shrinkage = invert(bold.hessian), tuned.coef - bold.coef
    hidden = dispersion * inverse @ light @ inverse
    return hidden + np.outer(shrinkage, shrinkage)


def _sums(objective: Objective, coef: Array, block: Block) -> Sums:
    design = block["design"]
    _, first, second = objective(block, design @ coef)
    scores = by_unit(block, (design.T * first).T)
    return first @ design, weighted_gram(design, second), np.einsum("ij,ij->", scores, scores)
