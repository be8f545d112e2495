"""The default nuisances when there may be more covariates than rows."""

from collections.abc import Collection, Sequence

import numpy as np

from surrpolicy.core.blend import Regression
from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix
from surrpolicy.nuisance.penalised import expit

_CALIBRATION_STEPS = 12
# Normal priors keep the slopes finite if an index separates the arms, and the bends modest.
_PRECISIONS = (0.0, 1.0, 1.0, 25.0, 25.0)


def cross_blend(
    matrix: Matrix,
    treated: Array,
    outcome: Array,
    fold: Array,
    weight: Array,
    wanted: Collection[str],
) -> dict[str, Array]:
    """Out-of-fold ``mu0``, ``mu1`` and ``propensity``, as wanted, from standardised covariates."""
    predictions = {}
    if "mu0" in wanted:
        arms = [_out_of_fold(matrix, [outcome], arm, fold, weight) for arm in (~treated, treated)]
        damped = _damped(np.vstack(arms), treated, outcome, fold, weight)
        predictions["mu0"], predictions["mu1"] = damped
    if "propensity" in wanted:
        indices = _out_of_fold(matrix, [1.0 * treated, outcome], treated | True, fold, weight)
        predictions["propensity"] = _calibrated(indices, treated, fold, weight)
    return predictions


def _out_of_fold(
    matrix: Matrix, targets: Sequence[Array], among: Array, fold: Array, weight: Array
) -> Array:
    """A row of predictions for each target, from fits on the other folds' rows ``among``."""
    predictions = np.empty((len(targets), len(fold)))
    for held in (fold == number for number in np.unique(fold)):
        train = among & ~held
        regression, values = Regression(matrix.take(train), weight[train]), matrix.values[held]
        predictions[:, held] = [regression.fit(t[train]).predict(values) for t in targets]
    return predictions


def _damped(arms: Array, treated: Array, outcome: Array, fold: Array, weight: Array) -> Array:
    """Shrink the arms' common part, and their difference, to what holds up on the other folds.

    Arms that are fitted apart leave noise in their common part, which passes straight into the
    scores. Where only the effect varies, that would make them noisier than with no model at all.
    """
    common, apart = arms.mean(axis=0), np.array([[-0.5], [0.5]]) * (arms[1] - arms[0])
    parts = np.array([[common, common], apart])
    own, arm = parts[:, 1 * treated, np.arange(len(fold))], np.array([~treated, treated])
    damped = np.empty_like(arms)
    for held in (fold == number for number in np.unique(fold)):
        share = arm * weight * ~held
        share = share / share.sum(axis=1, keepdims=True)
        centres, levels, root = own @ share.T, share @ outcome, np.sqrt(weight * ~held)
        design, target = (own - centres @ arm) * root, (outcome - levels @ arm) * root
        factors = np.linalg.lstsq(design.T, target, rcond=None)[0].clip(0, 1)
        spread = np.tensordot(factors, parts[..., held] - centres[..., None], axes=1)
        damped[:, held] = levels[:, None] + spread
    return damped


def _calibrated(indices: Array, treated: Array, fold: Array, weight: Array) -> Array:
    """Probabilities from linear indices of the treatment and the outcome, by a small logit.

    Least squares finds a logit's direction, exactly so for normal covariates, at a small part of
    the cost. The logit, fitted on the other folds, then undoes the shrinkage. It may bend in each
    tail, where a skewed covariate would otherwise claim a certainty that the rows deny. The
    outcome's index catches confounders that move the treatment too little to be found from it.
    """
    z, prognosis = ((index - index.mean()) / (index.std() or 1) for index in indices)
    tails = np.minimum(z + 1, 0), np.maximum(z - 1, 0)
    design, chance = np.column_stack([np.ones(len(z)), prognosis, z, *tails]), np.empty(len(z))
    for held in (fold == number for number in np.unique(fold)):
        coef = _logit(design, treated, weight * ~held)
        if coef[2] <= 0:  # A treatment index that points the wrong way is noise.
            coef = _logit(design[:, :2], treated, weight * ~held)
        chance[held] = expit(design[held, : len(coef)] @ coef)
    return chance


def _logit(design: Array, treated: Array, weight: Array) -> Array:
    share, coef = np.average(treated, weights=weight), np.zeros(design.shape[1])
    coef[0], prior = np.log(share / (1 - share)), np.diag(_PRECISIONS[: len(coef)])
    for _ in range(_CALIBRATION_STEPS):
        chance = expit(design @ coef)
        hessian = (design.T * (weight * chance * (1 - chance))) @ design + prior
        move = np.linalg.solve(hessian, (weight * (treated - chance)) @ design - prior @ coef)
        coef = coef + move / max(1, np.abs(move).max())
        if np.abs(move).max() < 1e-6:
            break
    return coef
