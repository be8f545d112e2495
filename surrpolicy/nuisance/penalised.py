"""A Lasso for each arm's outcome and an l1 logit for the propensity.

One pass collects a Gram matrix for every fold, sub-fold and arm. Each training set's penalty is
then tuned on its own sub-folds, and its model fitted, without going back to the rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from surrpolicy.core import lasso
from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.rows import Array, Block, Rows, Sums, take, weighted, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.nuisance.folds import TUNING_FOLDS, Folds
from surrpolicy.nuisance.learner import ASSIGNMENT, arm_count, arm_of

# A dense or SciPy sparse matrix whose first column is 1.
Features = Callable[[Block], Any]

_MOST_SHARED_ENTRIES = 10_000_000
_MOST_LOGIT_STEPS = 12
_MOST_TUNINGS = 5
# Root mean square changes in the log odds. A Newton step leaves about its square.
_SETTLED = 0.05
_NEAR = 0.5


# The outcomes' slopes that escape the penalty: each arm's, those that the arms share, or none.
Unpenalised = Literal["each", "shared", "none"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """The training sets: ``uses[t, f]`` says whether set t holds fold f."""

    rows: Rows
    features: Features
    folds: Folds
    uses: Array
    free: Unpenalised = "none"


@single_threaded_blas
def fit_penalised(training: Training, targets: Sequence[str]) -> dict[str, Array]:
    """Each target's ``(arms, training sets, features)`` coefficients.

    The assignment has one row of them, for the log odds of treatment.
    """
    size = training.features(take(training.rows.sample, slice(1))).shape[1]
    if training.folds.count * TUNING_FOLDS * size**2 > _MOST_SHARED_ENTRIES:
        # Each thread would hold its own copy of all the Gram matrices.
        training = replace(training, rows=replace(training.rows, n_jobs=1))
    origins = {t: training.rows.sample[t].mean() for t in targets if t != ASSIGNMENT}
    sums = training.rows.sum(partial(_cell_sums, training.features, training.folds, origins))
    gram, *linears = (np.tensordot(training.uses, cells, axes=1) for cells in sums)
    coef = {}
    for (target, origin), linear in zip(origins.items(), linears, strict=True):
        coef[target] = _by_arm(gram, linear, training.free)
        coef[target][..., 0] += origin
    if ASSIGNMENT in targets:
        coef[ASSIGNMENT] = _tuned_logit(training, gram.sum(axis=2), gram[:, :, 1, 0])[None]
    return coef


def out_of_fold(coef: Array, matrix: Any, fold: Array) -> Array:
    """The ``(n, arms)`` predictions, each row's by the training set that lacks its fold."""
    own = fold.astype(np.intp) * len(fold) + np.arange(len(fold))
    return np.array([(arm @ matrix.T).take(own) for arm in coef]).T


def least_squares(gram: Array, linear: Array, *, shared: bool) -> Array:
    """Each arm's coefficients, from sums whose first axis is the arms.

    If ``shared``, the arms have one set of slopes, which each multiplies by a factor of its own.
    Otherwise an arm takes the common slope only where it has no rows to learn its own.
    """
    mean, level = gram[..., 0] / gram[..., :1, 0], linear[..., :1] / gram[..., :1, 0]
    within = gram - mean[..., None] * gram[..., :1, :]
    pull = (linear - mean * linear[..., :1])[..., None]
    scale = np.sqrt(np.einsum("...ii->...i", gram.sum(axis=0)))[..., None] + 1e-100

    def solve(square: Array, target: Array) -> Array:
        # A trace of ridge settles columns that are collinear, or constant among the rows.
        square = square / scale / np.swapaxes(scale, -1, -2) + 1e-8 * np.eye(gram.shape[-1])
        return np.linalg.solve(square, target / scale) / scale

    slopes = solve(within.sum(axis=0), pull.sum(axis=0))
    if shared:
        along, size = ((slopes * x).sum(axis=-2, keepdims=True) for x in (pull, within @ slopes))
        slopes = slopes * np.divide(along, size, out=np.zeros_like(size), where=size > 0)
    else:
        slopes = slopes + solve(within, pull - within @ slopes)
    coef = slopes[..., 0]
    coef[..., :1] = level - (mean * coef)[..., 1:].sum(axis=-1, keepdims=True)
    return coef


def _by_arm(gram: Array, linear: Array, free: Unpenalised) -> Array:
    """Each arm's regression, from sums by training set, tuning fold and arm."""
    gram, linear = np.moveaxis(gram, 2, 0), np.moveaxis(linear, 2, 0)
    start = np.zeros_like(linear[:, :, 0])
    if free != "none":
        start = least_squares(gram.sum(axis=2), linear.sum(axis=2), shared=free == "shared")
    if free == "each":
        return start
    linear = linear - (gram @ start[:, :, None, :, None])[..., 0]
    gram, linear = np.concatenate(gram), np.concatenate(linear)
    mass, whole = gram[..., 0, 0], (gram.sum(axis=1), linear.sum(axis=1))
    penalty = lasso.cross_validate(gram, linear, mass, lasso.penalty_grid(*whole))
    fitted = lasso.solve(*whole, (penalty * mass.sum(axis=1, keepdims=True))[..., None])
    return start + fitted.reshape(start.shape)


def _tuned_logit(training: Training, gram: Array, treated: Array) -> Array:
    """Proximal Newton from the constant model, whose quadratic expansion is already at hand.

    The penalty is tuned on the expansions until they stop moving much.
    """
    mass = gram[..., 0, 0]
    total = mass.sum(axis=1, keepdims=True)
    grid = lasso.penalty_grid(gram.sum(axis=1), treated.sum(axis=1))
    share = treated[..., 0].sum(axis=1, keepdims=True) / total
    coef = np.zeros_like(treated[:, 0])
    coef[:, :1] = np.log(share / (1 - share))
    hessian = gram * (share * (1 - share))[..., None, None]
    score = treated - gram[:, :, 0] * share[..., None]
    # Later expansions have seen the held-out rows, which with too few would talk the penalty down.
    tunings = _MOST_TUNINGS if (total * np.minimum(share, 1 - share)).min() > coef.shape[1] else 1
    change = np.inf
    for step in range(_MOST_LOGIT_STEPS):
        if step:
            hessian, score = training.rows.sum(
                partial(_logit_sums, training.features, training.folds, training.uses, coef)
            )
        linear = score + (hessian @ coef[:, None, :, None])[..., 0]
        if change > _NEAR and step < tunings:
            penalty = lasso.cross_validate(hessian, linear, mass, grid)
        whole = hessian.sum(axis=1)
        move = lasso.solve(whole, linear.sum(axis=1), (penalty * total)[..., None])[..., 0] - coef
        change = np.sqrt((np.einsum("ti,tij,tj->t", move, whole, move) / whole[:, 0, 0]).max())
        coef = coef + (_damp(training, coef, move, penalty) if change > _NEAR else move)
        if change < _SETTLED:
            break
    return coef


def _damp(training: Training, coef: Array, move: Array, penalty: Array) -> Array:
    """Shorten each move to the halving with the least penalised deviance on the sample."""
    sample = training.rows.sample
    features = training.features(sample)
    weight = training.uses[:, training.folds.fold(sample)] * weights(sample)
    sign = np.where(sample["treated"], -1, 1)
    start, direction = (sign * (features @ x.T).T for x in (coef, move))
    lengths = 0.5 ** np.arange(6)
    deviance = [
        (weight * np.logaddexp(0, start + length * direction)).sum(axis=1) / weight.sum(axis=1)
        + (penalty * np.abs(coef + length * move)).sum(axis=1)
        for length in lengths
    ]
    return move * lengths[np.argmin(deviance, axis=0), None]


def _grouped(block: Block, group: Array, count: int) -> tuple[Block, list[slice]]:
    edges = np.bincount(group, minlength=count).cumsum()
    ordered = take(block, np.argsort(group, kind="stable"))
    return ordered, [slice(*ends) for ends in pairwise([0, *edges])]


def _gram(features: Any, weight: Array | None) -> Array:
    if isinstance(features, np.ndarray):
        return features.T @ features if weight is None else weighted_gram(features, weight)
    scaled = features if weight is None else features.multiply(weight[:, None])
    return (features.T @ scaled).toarray()


def _cell_sums(
    features: Features, folds: Folds, origins: Mapping[str, float], block: Block
) -> Sums:
    shape = (folds.count, TUNING_FOLDS, arm_count(block))
    fold, tuning_fold = folds.cells(block)
    cell = (fold * TUNING_FOLDS + tuning_fold) * shape[2] + arm_of(block)
    block, cells = _grouped(block, cell, int(np.prod(shape)))
    matrix = features(block)
    pieces = [matrix[part] for part in cells]
    weight = [block["weight"][part] if "weight" in block else None for part in cells]
    sums = [np.array([*map(_gram, pieces, weight)])]
    for target, origin in origins.items():
        values = weighted(block, block[target] - origin)
        sums.append(np.array([x.T @ values[part] for x, part in zip(pieces, cells, strict=True)]))
    return tuple(total.reshape(*shape, *total.shape[1:]) for total in sums)


def _logit_sums(features: Features, folds: Folds, uses: Array, coef: Array, block: Block) -> Sums:
    from scipy.special import expit

    fold, tuning_fold = folds.cells(block)
    block, parts = _grouped({**block, "fold": fold}, tuning_fold, TUNING_FOLDS)
    matrix, weight = features(block), weights(block)
    sets, size = coef.shape
    hessian, score = np.empty((sets, len(parts), size, size)), np.empty((sets, len(parts), size))
    for index, part in enumerate(parts):
        piece, counted = matrix[part], uses[:, block["fold"][part]] * weight[part]
        chance = expit(coef @ piece.T)
        score[:, index] = (counted * (block["treated"][part] - chance)) @ piece
        hessian[:, index] = [_gram(piece, w) for w in counted * chance * (1 - chance)]
    return hessian, score
