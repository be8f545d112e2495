"""The covariance of several contrasts' coefficients."""

from functools import partial

import numpy as np

from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.means import degrees_of_freedom
from surrpolicy.core.newton import Solution, invert
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_unit
from surrpolicy.rules.sieve.arms.objectives import Objective, Regression, terms_at
from surrpolicy.rules.sieve.estimate import Estimate, flat_directions, inflate
from surrpolicy.scores.noise import Noise


def sandwich(rows: Rows, objective: Objective, solution: Solution, noise: Noise) -> Estimate:
    """The sandwich, with each unit's leverage taken at its mean curvature, and with its floor."""
    width, inverse = objective.contrasts.width, invert(solution.hessian)
    size = len(inverse) // width
    mean_inverse = np.einsum("aiaj->ij", inverse.reshape(width, size, width, size)) / width
    (meat,) = rows.sum(partial(_meat, objective, solution.coef, mean_inverse))
    typical = np.square(terms_at(objective, 0 * solution.coef, rows.sample).slopes).mean()
    # A penalty holds every direction but the levels, so only those can be fitted exactly.
    free = meat if solution.penalty is None else meat[::size, ::size]
    estimate = Estimate(
        coef=solution.coef,
        covariance=inverse @ meat @ inverse,
        flat=flat_directions(solution, free, rows.n * typical),
        dof=degrees_of_freedom(rows),
    )
    scale = rows.n / len(rows.sample["position"])
    modelled, second, fourth = (
        scale * x for x in _modelled(objective, solution, noise, rows.sample)
    )
    return estimate.floored(solution, modelled, second, fourth, width)


def _meat(objective: Objective, coef: Array, inverse: Array, block: Block) -> Sums:
    design, terms = block["design"], terms_at(objective, coef, block)
    slopes = inflate(block, (inverse @ design.T).T, terms.slopes.T, terms.curvature).T
    scores = by_unit(block, (slopes[:, None] * design.T).reshape(len(coef), -1).T)
    return (scores.T @ scores,)


def _modelled(objective: Objective, solution: Solution, noise: Noise, block: Block) -> Sums:
    """The meat under modelled noise, and the summed moments of the pair that is least sure."""
    design, contrasts = block["design"], objective.contrasts
    width, count = contrasts.width, contrasts.width + 1
    coef = solution.coef.reshape(width, -1)
    sensitivity = objective.sensitivity(block, coef @ design.T)
    meat, moments = np.zeros_like(solution.hessian), []
    for earlier, later in zip(contrasts.earlier, contrasts.later, strict=True):
        mix = np.eye(count)[later] - np.eye(count)[earlier]
        second, fourth = noise.moments(block, np.outer(mix, sensitivity))
        moments.append((second.sum(), fourth.sum()))
        # The covariance of any contrasts follows from the variances of the pairs' differences.
        both = np.outer(contrasts.basis[:, earlier], contrasts.basis[:, later])
        meat -= np.kron((both + both.T) / 2, weighted_gram(design, second))
    if isinstance(objective, Regression):
        level = coef * (np.arange(coef.shape[1]) == 0)
        left, total = (np.square(terms_at(objective, x, block).slopes).sum() for x in (coef, level))
        meat *= min(1, left / total) if total else 1
    return meat, *max(moments, key=lambda pair: pair[1] / (pair[0] ** 2 or 1))
