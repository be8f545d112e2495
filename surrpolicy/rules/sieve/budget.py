"""A cap on the share treated, met by a shadow price on acting."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.means import means
from surrpolicy.core.newton import Solution, expand, invert, minimise
from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.evaluation.actions import acts
from surrpolicy.rules.sieve.objectives import Contrast
from surrpolicy.scores.scores import gain


def meet_budget(
    rows: Rows, objective: Contrast, solution: Solution, budget: float
) -> tuple[Contrast, Solution]:
    """The least price at which the fitted rule acts on at most the budget, and that fit.

    Rows that tie at the edge are all left out, so the budget is never exceeded.
    """
    penalty = solution.penalty
    if solution.flat.size and penalty is None and _share(rows, solution) > budget:
        # No price moves a separated fit until it erases every gain. One row's worth of ridge does.
        zero = np.zeros(len(solution.coef))
        ridge = np.diag(np.arange(len(zero)) > 0) * expand(rows, objective, zero)[2][0, 0] / rows.n
        steadied = minimise(rows, objective, penalty=ridge)
        objective, steadied = meet_budget(rows, objective, steadied, budget)
        return objective, replace(steadied, flat=solution.flat, penalty=None)
    from scipy.optimize import brentq

    tried: dict[float, tuple[float, Solution]] = {}

    def excess(price: float) -> float:
        if price not in tried:
            near = tried[min(tried, key=lambda p: abs(p - price))][1] if tried else solution
            start = None if near.flat.size else near.coef
            fit = minimise(rows, replace(objective, price=price), penalty=penalty, start=start)
            over = _share(rows, fit) - budget
            tried[price] = (0.0 if -1e-4 <= over <= 1e-12 else over), fit
        return tried[price][0]

    if excess(0.0) > 0:
        scale = float(np.abs(gain(rows.sample)).mean()) or 1.0
        low, high = 0.0, 0.3 * scale
        while excess(high) > 0:
            low, high = high, 2 * high
        brentq(excess, low, high, xtol=1e-7 * scale)
    price = min(price for price, (over, _) in tried.items() if over <= 0)
    return replace(objective, price=price), tried[price][1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Repricing:
    """How the price answers a change in the coefficients.

    It moves them along ``drift`` until the share acted on is back at the budget. The matrix
    ``keep`` gives what is left of the change.
    """

    drift: Array
    keep: Array

    @classmethod
    def of(cls, rows: Rows, objective: Contrast, solution: Solution) -> "Repricing":
        """The share responds through the rows near ``g = 0``, by a kernel."""
        sample, coef = rows.sample, solution.coef
        g, weight = sample["design"] @ coef, weights(sample)
        if np.ptp(g) == 0:
            return cls(drift=np.zeros(len(coef)), keep=np.eye(len(coef)))
        step = 0.01 * float(np.abs(gain(sample) - objective.price).mean())
        above, below = (
            expand(rows, replace(objective, price=objective.price + sign * step), coef)[1]
            for sign in (1, -1)
        )
        drift = invert(solution.hessian) @ (above - below)
        width = max(1.06 * float(np.median(np.abs(g))) * len(g) ** -0.2, np.abs(g).min(), 1e-12)
        kernel = weight * np.exp(-((g / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
        response = kernel @ sample["design"] / weight.sum()
        drift /= response @ drift
        return cls(drift=drift, keep=np.eye(len(coef)) - np.outer(drift, response))

    def excess(self, covariance: Array, rows: Rows, coef: Array) -> Array:
        """What estimating the price adds to the coefficients' covariance."""
        share_variance = means(rows, partial(_acting, coef)).covariance[0, 0]
        priced = self.keep @ covariance @ self.keep.T
        priced += share_variance * np.outer(self.drift, self.drift)
        # Noise spreads g out, which pushes a budget's edge away from the mean of g. That bias is
        # all of the mean where the spread is only noise.
        noise, spread = np.trace(covariance[1:, 1:]), coef[1:] @ coef[1:]
        if spread:
            priced[0, 0] += (coef[0] * min(1, 2 * noise / spread)) ** 2
        # A kernel blurs the edge, and with it how fully the price cancels noise, so keep the larger
        # of the two variances in every direction.
        excess, axes = np.linalg.eigh(priced - covariance)
        return (axes * np.maximum(excess, 0)) @ axes.T


def _share(rows: Rows, solution: Solution) -> float:
    return rows.sum(partial(_acting_mass, solution.coef))[0] / rows.n


def _acting_mass(coef: Array, block: Block) -> Sums:
    return (weights(block) @ acts(block["design"] @ coef),)


def _acting(coef: Array, block: Block) -> Array:
    return 1.0 * acts(block["design"] @ coef)[:, None]
