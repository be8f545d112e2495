"""The default nuisances: a Lasso for each arm's outcome and an l1 logit for the propensity.

One pass collects a Gram matrix for every fold, sub-fold and arm. Each training set's penalty is
then tuned on its own sub-folds, and its model fitted, without going back to the rows.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from surrpolicy.core import lasso
from surrpolicy.core.basis import weighted_gram
from surrpolicy.core.rows import Array, Block, Rows, Sums, take, weighted, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.nuisance.folds import TUNING_FOLDS, Folds
from surrpolicy.nuisance.unpenalised import NONE, Unpenalised

# A dense or SciPy sparse matrix whose first column is 1.
Features = Callable[[Block], Any]

_MOST_SHARED_ENTRIES = 10_000_000
_MOST_LOGIT_STEPS = 12
_MOST_TUNINGS = 5
# Root mean square changes in the log odds. A Newton step leaves about its square.
_SETTLED = 0.05
_NEAR = 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """The training sets: ``uses[t, f]`` says whether set t holds fold f."""

    rows: Rows
    features: Features
    folds: Folds
    uses: Array
    free: Unpenalised = NONE


@single_threaded_blas
def fit_penalised(training: Training, wanted: Collection[str]) -> dict[str, Array]:
    """``(training sets, features)`` coefficients of ``mu0``, ``mu1`` and ``propensity``, as wanted.

    The outcomes' are in the outcome's units and the propensity's in log odds.
    """
    size = training.features(take(training.rows.sample, slice(1))).shape[1]
    if training.folds.count * TUNING_FOLDS * size**2 > _MOST_SHARED_ENTRIES:
        # Each thread would hold its own copy of all the Gram matrices.
        training = replace(training, rows=replace(training.rows, n_jobs=1))
    origin = training.rows.sample["outcome"].mean()
    sums = training.rows.sum(partial(_cell_sums, training.features, training.folds, origin))
    gram, linear = (np.tensordot(training.uses, cells, axes=1) for cells in sums)
    coef = {}
    if "mu0" in wanted:
        arm_gram, arm_linear = (np.concatenate([x[:, :, 0], x[:, :, 1]]) for x in (gram, linear))
        start = np.tile(training.free.shared_slopes(gram, linear), (2, 1))
        arm_linear -= (arm_gram @ start[:, None, :, None])[..., 0]
        fitted = start + _tuned_lasso(arm_gram, arm_linear, free=training.free.each)
        fitted[:, 0] += origin
        coef["mu0"], coef["mu1"] = np.split(fitted, 2)
    if "propensity" in wanted:
        coef["propensity"] = _tuned_logit(training, gram.sum(axis=2), gram[:, :, 1, 0])
    return coef


def expit(log_odds: Array) -> Array:
    """Probabilities that stay strictly between 0 and 1."""
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))


def _tuned_lasso(gram: Array, linear: Array, *, free: Sequence[int]) -> Array:
    mass, whole = gram[..., 0, 0], (gram.sum(axis=1), linear.sum(axis=1))
    grid = lasso.penalty_grid(*whole)
    grid[:, list(free)] = 0
    penalty = lasso.cross_validate(gram, linear, mass, grid)
    return lasso.solve(*whole, (penalty * mass.sum(axis=1, keepdims=True))[..., None])[..., 0]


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


def _cell_sums(features: Features, folds: Folds, origin: float, block: Block) -> Sums:
    shape = (folds.count, TUNING_FOLDS, 2)
    fold, tuning_fold = folds.cells(block)
    cell = (fold * TUNING_FOLDS + tuning_fold) * 2 + block["treated"]
    block, cells = _grouped(block, cell, int(np.prod(shape)))
    matrix, outcome = features(block), weighted(block, block["outcome"] - origin)
    size = matrix.shape[1]
    gram, linear = np.empty((len(cells), size, size)), np.empty((len(cells), size))
    for index, part in enumerate(cells):
        piece = matrix[part]
        gram[index] = _gram(piece, block["weight"][part] if "weight" in block else None)
        linear[index] = piece.T @ outcome[part]
    return gram.reshape(*shape, size, size), linear.reshape(*shape, size)


def _logit_sums(features: Features, folds: Folds, uses: Array, coef: Array, block: Block) -> Sums:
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
