"""Weighted means of per-row scores, with their covariance across independent units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit, weighted, weights

PerRow = Callable[[Block], Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class Means:
    """Estimates, their covariance, and the degrees of freedom of their t statistics."""

    estimate: Array
    covariance: Array
    dof: float

    @property
    def se(self) -> Array:
        """The standard errors."""
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))


def means(rows: Rows, scores: PerRow) -> Means:
    """The means of the columns of an ``(n, m)`` score. Clusters get the jackknife covariance."""
    # Sums about a provisional centre keep their digits when the scores are far from zero.
    centre = scores(rows.sample).mean(axis=0)
    total, squares, cross, masses = rows.sum(partial(_moments, scores, centre, rows.n))
    shift = total / rows.n
    mixed = np.outer(cross, shift)
    covariance = (squares - mixed - mixed.T + masses * np.outer(shift, shift)) / rows.n**2
    return Means(estimate=centre + shift, covariance=covariance, dof=degrees_of_freedom(rows))


def degrees_of_freedom(rows: Rows) -> float:
    """One less than the effective number of clusters, or infinity without clusters."""
    if "cluster" not in rows.sample:
        return np.inf
    return max(rows.n**2 / rows.sum(_squared_masses)[0] - 1, 1.0)


def group_moments(rows: Rows, values: PerRow, membership: PerRow) -> tuple[Array, Array, Array]:
    """Each group's total weight, and its ``(groups, m)`` means and variances.

    ``membership`` gives the ``(n, groups)`` weights with which rows count in each group.
    """
    centre = values(rows.sample).mean(axis=0)
    mass, first, second = rows.sum(partial(_group_sums, values, membership, centre))
    count = np.where(mass > 0, mass, np.nan)[:, None]
    return mass, centre + first / count, np.maximum(second / count - (first / count) ** 2, 0)


def _moments(scores: PerRow, centre: Array, n: int, block: Block) -> Sums:
    errors = by_unit(block, weighted(block, scores(block) - centre))
    mass, total = by_unit(block, weights(block)), errors.sum(axis=0)
    if "cluster" in block:
        inflation = n / (n - mass)
        errors, mass = errors * inflation[:, None], mass * inflation
    return total, errors.T @ errors, mass @ errors, mass @ mass


def _squared_masses(block: Block) -> Sums:
    return (np.square(by_unit(block, weights(block))).sum(),)


def _group_sums(values: PerRow, membership: PerRow, centre: Array, block: Block) -> Sums:
    member, errors = weighted(block, membership(block)).astype(float), values(block) - centre
    return member.sum(axis=0), member.T @ errors, member.T @ errors**2
