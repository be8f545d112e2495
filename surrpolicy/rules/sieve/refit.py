"""The sieve's shortcut to its fits on many training sets: one step from sums by slice.

A step from ``g = 0`` owes nothing to the gains that were left out, so the orders take it. A step
from the fit to all the rows lands nearer the true refit, so the first round takes that one. Both
use the Hessian of all the rows, which is decomposed once.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from surrpolicy.core.newton import Objective
from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.evaluation.plan import SLICES, Plan, Refits
from surrpolicy.rules.sieve.design import Design
from surrpolicy.rules.sieve.objectives import Contrast
from surrpolicy.rules.sieve.terms import Sieve
from surrpolicy.rules.sieve.tuning import Expansion


def step_from(
    rows: Rows, objective: Objective, expansions: Sequence[Expansion], plan: Plan
) -> Array:
    """``(terms, training sets)`` coefficients: from the first expansion, or for folds the last."""
    points = [expansion.at for expansion in expansions]
    (sums,) = rows.sum(partial(_slice_sums, objective, points, plan))
    fits = []
    for expansion, (linear, curvature) in zip(expansions, sums @ plan.holds.T, strict=True):
        fits.append(one_step(expansion, linear, curvature, plan.shares))
    return np.hstack([fits[-1][:, : plan.folds], fits[0][:, plan.folds :]])


def one_step(expansion: Expansion, linear: Array, curvature: Array, shares: Array) -> Array:
    """The fit to each column of sums, which come from that share of the rows."""
    # The level is taken out first, or it would pass for slopes wherever a set is lopsided.
    level = linear[0] / np.where(curvature[0] > 0, curvature[0], np.inf)
    scaled = (linear - curvature * level) / shares + expansion.hessian[:, :1] * level
    return expansion.solve(scaled, shares)


def within_budget(
    coef: Array, rows: Rows, objective: Contrast, expansion: Expansion, budget: float
) -> Array:
    """Each fit with its intercept moved until it meets the budget, as a change of price would."""
    pilot = rows.sample
    design, weight = pilot["design"], weights(pilot)
    g = design @ expansion.at
    priced, free = (o(pilot, g)[1] @ design[:, 0] for o in (objective, replace(objective, price=0)))
    # Dropping the price to zero would raise g by this much, and it can drop no further.
    slack = (priced - free) * rows.n / len(g) / expansion.hessian[0, 0] * design[0, 0]
    # Rows repeated in proportion to their weight, so that a plain quantile is a weighted one.
    even = np.searchsorted(weight.cumsum(), (np.arange(len(g)) + 0.5) * weight.mean())
    edges = np.quantile(coef.T @ design[even].T, 1 - budget, axis=1, method="inverted_cdf")
    moved = coef.copy()
    moved[0] -= np.maximum(edges + 1e-9, -slack) / design[0, 0]
    return moved


def as_refits(design: Design, coef: Array) -> Refits:
    """The functions with these coefficients."""
    return partial(apply, design.sieve, design.whitening @ coef)


def apply(sieve: Sieve, coef: Array, block: Block, sets: Array | slice = slice(None)) -> Array:
    """The ``(n, sets, 1)`` values of the functions with some columns of these coefficients."""
    return (sieve.matrix(block) @ coef[:, sets])[..., None]


def _slice_sums(objective: Objective, points: Sequence[Array], plan: Plan, block: Block) -> Sums:
    """``(points, 2, terms, slices)`` linear terms, and first columns of the Hessian."""
    design = block["design"]
    members = 1.0 * (plan.slice_of(block) == np.arange(SLICES)[:, None])
    sums = []
    for point in points:
        g = design @ point
        _, first, second = objective(block, g)
        sums.append(
            [design.T @ (members * x).T for x in (second * g - first, second * design[:, 0])]
        )
    return (np.array(sums),)
