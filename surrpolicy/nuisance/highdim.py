"""The default nuisances when there may be more covariates than rows."""

from collections.abc import Collection

import numpy as np

from surrpolicy.core.blend import Regression
from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix
from surrpolicy.nuisance.penalised import expit

_CALIBRATION_STEPS = 12


def cross_blend(
    matrix: Matrix,
    treated: Array,
    outcome: Array,
    fold: Array,
    weight: Array,
    wanted: Collection[str],
) -> dict[str, Array]:
    """Out-of-fold ``mu0``, ``mu1`` and ``propensity``, as wanted, from standardised covariates."""
    jobs = {
        "mu0": (outcome, ~treated),
        "mu1": (outcome, treated),
        "propensity": (1.0 * treated, treated | True),
    }
    predictions = {name: np.empty(len(fold)) for name in wanted}
    for held in (fold == number for number in np.unique(fold)):
        for name, values in predictions.items():
            target, among = jobs[name]
            train = among & ~held
            fit = Regression(matrix.take(train), weight[train]).fit(target[train])
            values[held] = fit.predict(matrix.values[held])
    if "mu0" in predictions:
        arms = np.array([predictions["mu0"], predictions["mu1"]])
        predictions["mu0"], predictions["mu1"] = _damped(arms, treated, outcome, fold, weight)
    if "propensity" in predictions:
        predictions["propensity"] = _calibrated(predictions["propensity"], treated, fold, weight)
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


def _calibrated(index: Array, treated: Array, fold: Array, weight: Array) -> Array:
    """Turn a linear index into probabilities, by a logit fitted on the other folds.

    Least squares finds a logit's direction, exactly so for normal covariates, at a small part of
    the cost. The logit then undoes the shrinkage and keeps the result between 0 and 1. It may bend
    in each tail, where a skewed covariate would otherwise claim a certainty that the rows deny.
    """
    z = (index - index.mean()) / (index.std() or 1)
    design = np.column_stack([np.ones(len(z)), z, np.minimum(z + 1, 0), np.maximum(z - 1, 0)])
    chance = np.empty(len(index))
    for held in (fold == number for number in np.unique(fold)):
        chance[held] = expit(design[held] @ _rising_logit(design, treated, weight * ~held))
    return chance


def _rising_logit(design: Array, treated: Array, weight: Array) -> Array:
    """The intercept, slope and two bends. An index that points the wrong way is noise."""
    share = np.average(treated, weights=weight)
    coef = flat = np.array([np.log(share / (1 - share)), 0, 0, 0])
    # Normal priors keep the slope finite if the index separates the arms, and the bends modest.
    prior = np.diag([0, 1.0, 25, 25])
    for _ in range(_CALIBRATION_STEPS):
        chance = expit(design @ coef)
        hessian = (design.T * (weight * chance * (1 - chance))) @ design + prior
        move = np.linalg.solve(hessian, (weight * (treated - chance)) @ design - prior @ coef)
        coef = coef + move / max(1, np.abs(move).max())
        if np.abs(move).max() < 1e-6:
            break
    return coef if coef[1] > 0 else flat
