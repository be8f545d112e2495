"""Newton's method, tuning and refits for several contrasts.

The solver takes the exact Hessian. Tuning and refits give every contrast the rows' mean curvature,
so that one terms-by-terms matrix serves them all, and the contrasts are just further columns.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surrpolicy.core import newton
from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit
from surrpolicy.evaluation.plan import SLICES, Plan
from surrpolicy.rules.sieve.arms.objectives import Objective, Regression, terms_at
from surrpolicy.rules.sieve.refit import one_step
from surrpolicy.rules.sieve.smoothing import Roughness, Smoother
from surrpolicy.rules.sieve.tuning import LEAST_DISPERSION, Expansion


def expansion(
    rows: Rows, objective: Objective, at: Array, roughness: Roughness | None
) -> Expansion:
    """The objective near ``(terms, contrasts)`` coefficients. One smoothness serves them all."""
    slope, hessian, noise = rows.sum(partial(_mean_expansion, objective, at))
    width = at.shape[1]
    return Expansion(
        at=at,
        hessian=hessian,
        linear=hessian @ at - slope,
        dispersion=max(noise / np.trace(hessian) / width, LEAST_DISPERSION),
        smoother=None if roughness is None else Smoother(roughness, hessian, width),
    )


def minimise(
    rows: Rows, objective: Objective, first: Expansion, start: Array, penalty: Array | None
) -> newton.Solution:
    """The minimum, with one contrast's coefficients after another's. ``first`` is taken at zero."""
    curvature = first.hessian[0, 0]
    terms = terms_at(objective, 0 * start, rows.sample)
    reach = np.abs(terms.slopes).sum() / (terms.curvature.sum() or 1)
    return newton.descend(
        partial(_expand, rows, objective),
        start.T.ravel(),
        (curvature, curvature * (reach**2 or 1.0)),
        penalty=penalty,
        near=0.0 if penalty is None else newton.NEAR,
    )


def step_from(
    rows: Rows, objective: Objective, expansions: Sequence[Expansion], plan: Plan
) -> Array:
    """``(terms, training sets, contrasts)`` coefficients, each one step from an expansion."""
    width = objective.contrasts.width
    linears, curvatures = rows.sum(partial(_slice_sums, objective, expansions, plan))
    fits = []
    for point, linear, curvature in zip(expansions, linears, curvatures, strict=True):
        linear = (plan.holds @ linear).reshape(len(linear), -1)
        curvature = (curvature @ plan.holds.T).repeat(width, axis=1)
        coef = one_step(point, linear, curvature, plan.shares.repeat(width))
        fits.append(coef.reshape(len(coef), -1, width))
    return np.concatenate([fits[-1][:, : plan.folds], fits[0][:, plan.folds :]], axis=1)


def _expand(rows: Rows, objective: Objective, coef: Array) -> Sums:
    value, slope, grams = rows.sum(partial(_exact_expansion, objective, coef))
    pairs = objective.contrasts.pairs
    hessian = np.tensordot(pairs[:, :, None] * pairs[:, None], grams, (0, 0))
    return value, slope, hessian.swapaxes(1, 2).reshape(len(coef), -1)


def _exact_expansion(objective: Objective, coef: Array, block: Block) -> Sums:
    design, terms = block["design"], terms_at(objective, coef, block)
    if isinstance(objective, Regression):  # Every pair bends alike.
        grams = [weighted_gram(design, terms.bends[0])] * len(terms.bends)
    else:
        grams = [weighted_gram(design, bend) for bend in terms.bends]
    return terms.value.sum(), (terms.slopes @ design).ravel(), np.array(grams)


def _mean_expansion(objective: Objective, at: Array, block: Block) -> Sums:
    design, terms = block["design"], terms_at(objective, at.T, block)
    if "cluster" in block:
        noise = sum(np.square(by_unit(block, (design.T * x).T)).sum() for x in terms.slopes)
    else:
        noise = np.einsum("ij,ij->i", design, design) @ np.square(terms.slopes).sum(axis=0)
    return (terms.slopes @ design).T, weighted_gram(design, terms.curvature), noise


def _slice_sums(
    objective: Objective, expansions: Sequence[Expansion], plan: Plan, block: Block
) -> Sums:
    """``(points, terms, slices, contrasts)`` linear terms, and first columns of the Hessian."""
    design, columns = block["design"], []
    for point in expansions:
        g = point.at.T @ design.T
        terms = objective(block, g)
        curvature = terms.curvature
        columns.append([*(curvature * g - terms.slopes), curvature * design[:, 0]])
    values, slices = np.array(columns), plan.slice_of(block)
    members = (np.flatnonzero(slices == number) for number in range(SLICES))
    sums = np.array([values[..., own] @ design[own] for own in members]).transpose(1, 3, 0, 2)
    return sums[..., :-1], sums[..., -1]
