"""The nuisances when there may be more covariates than rows."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from surrpolicy.core.blend import Regression
from surrpolicy.core.rows import Array, Block, Rows, by_position, weights
from surrpolicy.core.wide import Matrix, standardisation
from surrpolicy.data.matrix import Columns
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.calibration import logit
from surrpolicy.nuisance.features import inner_range
from surrpolicy.nuisance.learner import ASSIGNMENT, Learned, Task, expected, with_control
from surrpolicy.nuisance.strata import whole

_FEW_COLUMNS, _ROWS_PER_COLUMN = 50, 100
# The ratio of the two tails' lengths beyond which a covariate also enters by its logarithm.
_SKEWED = np.exp(1.5)
# Normal priors keep the slopes finite if an index separates the arms, and the bends modest.
_PRECISIONS = (0.0, 1.0, 1.0, 25.0, 25.0)


class WideLearner:
    """Linear models that mix ridge and the Lasso."""

    @staticmethod
    def suits(covariates: Sequence[Variable], n: int) -> bool:
        """Whether so many rows are too few, or the columns too many, for the default."""
        columns = len(Columns(covariates).names)
        return columns > _FEW_COLUMNS or n < _ROWS_PER_COLUMN * columns

    def fit(self, task: Task) -> Learned:
        """Learn from every row, in memory."""
        block = whole(task.rows)
        logarithms = [x for v in task.covariates for x in _logarithm(v, task.rows, block)]
        values = np.column_stack([Columns(task.covariates)(block), *logarithms])
        weight = weights(block)
        origin, unit = standardisation(values, weight, centre=True)
        blend = partial(cross_blend, Matrix((values - origin) / unit), block[ASSIGNMENT])
        columns, names = {}, {}
        for target in task.targets:
            wanted = ["propensity"] if target == ASSIGNMENT else ["mu0", "mu1"]
            outcome = block["outcome" if target == ASSIGNMENT else target]
            fits = [blend(outcome, folds.fold(block), weight, wanted) for folds in task.splits]
            mean = np.mean([[fit[name] for name in wanted] for fit in fits], axis=0)
            columns[expected(target)] = with_control(mean[0]) if target == ASSIGNMENT else mean.T
            names[target] = "calibrated " * (target == ASSIGNMENT) + "ridge and Lasso"
        return Learned(predict=partial(by_position, columns), models=names)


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
    from scipy.special import expit

    z, prognosis = ((index - index.mean()) / (index.std() or 1) for index in indices)
    tails = np.minimum(z + 1, 0), np.maximum(z - 1, 0)
    design, chance = np.column_stack([np.ones(len(z)), prognosis, z, *tails]), np.empty(len(z))
    for held in (fold == number for number in np.unique(fold)):
        train = {ASSIGNMENT: treated, "weight": weight * ~held, "position": fold}
        coef = logit(train, design, np.array(_PRECISIONS))
        if coef[2] <= 0:  # A treatment index that points the wrong way is noise.
            coef = logit(train, design[:, :2], np.array(_PRECISIONS[:2]))
        chance[held] = expit(design[held, : len(coef)] @ coef)
    return chance


def _logarithm(variable: Variable, rows: Rows, block: Block) -> list[Array]:
    """The column that makes a skewed covariate symmetric, or none."""
    if variable.levels is not None:
        return []
    low, high = inner_range(variable, rows)
    share = np.clip((block[variable.key] - low) / (high - low), 0, 1)
    between = share[(share > 0) & (share < 1)]
    middle = np.median(between) if between.size else 0.5
    if middle > 0.5:
        share, middle = 1 - share, 1 - middle
    ratio = (1 - middle) / max(middle, 1e-12)
    return [np.log1p((ratio**2 - 1) * share)] if ratio > _SKEWED else []
