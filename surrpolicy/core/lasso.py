"""Many small Lasso problems at once, from their Gram matrices.

A problem minimises ``b' gram b / 2 - linear' b + sum(penalty * |b|)``. Its first column is the
intercept, which is never penalised. Leading axes index the problems.
"""

from typing import Any

import numpy as np

from surrpolicy.core.rows import Array

_GRID = np.geomspace(1, 1e-3, 16)
_WIDE = 64
_STEP = 0.3
_RELAXATION = 1.7
_BATCH_ENTRIES = 2_000_000


def spread(gram: Array) -> Array:
    """Each column's standard deviation: 0 for the intercept and for a constant column."""
    count = gram[..., :1, 0]
    square = np.diagonal(gram, axis1=-2, axis2=-1) / count
    variance = square - (gram[..., 0] / count) ** 2
    return np.sqrt(np.where(variance > 1e-10 * square, variance, 0))


def penalty_grid(gram: Array, linear: Array) -> Array:
    """``(problems, columns, grid)`` penalties per unit of weight, on standardised columns.

    They fall from the least that leaves only the intercept to a thousandth of it.
    """
    scale = spread(gram)
    centred = linear - gram[:, 0] * linear[:, :1] / gram[:, :1, 0]
    pull = np.abs(centred) / np.where(scale > 0, scale, np.inf) / gram[:, :1, 0]
    return (pull.max(axis=1, keepdims=True) * scale)[..., None] * _GRID


def cross_validate(gram: Array, linear: Array, mass: Array, grid: Array) -> Array:
    """The ``(problems, columns)`` penalty from the grid with the least held-out loss.

    The second axis of ``gram``, ``linear`` and ``mass``, the summed weights, is the folds.
    """
    batch = max(1, _BATCH_ENTRIES // gram[0].size)
    best = []
    for part in (slice(start, start + batch) for start in range(0, len(gram), batch)):
        held = gram[part], linear[part], mass[part]
        rest_gram, rest_linear, rest_mass = (x.sum(axis=1, keepdims=True) - x for x in held)
        penalty = grid[part, None] * rest_mass[..., None, None]
        coef = solve(rest_gram, rest_linear, penalty, tolerance=1e-3, most_steps=60)
        loss = (coef * (held[0] @ coef / 2 - held[1][..., None])).sum(axis=(1, 2))
        # Rounding must not choose among penalties that give the same fit.
        slack = 1e-9 * np.ptp(loss, axis=1, keepdims=True)
        best.append((loss <= loss.min(axis=1, keepdims=True) + slack).argmax(axis=1))
    return grid[np.arange(len(grid)), :, np.concatenate(best)]


def solve(
    gram: Array, linear: Array, penalty: Array, *, tolerance: float = 1e-7, most_steps: int = 400
) -> Array:
    """Coefficients for each penalty along the last axis, by over-relaxed ADMM.

    ADMM takes every problem and penalty through the same few array operations, and its one
    inverse exists even when columns are collinear.
    """
    count = gram[..., :1, 0]
    mean = gram[..., 0, 1:] / count
    level = linear[..., :1] / count
    scale = spread(gram)[..., 1:]
    unit = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    correlation = gram[..., 1:, 1:] / count[..., None] - mean[..., None] * mean[..., None, :]
    correlation *= unit[..., None] * unit[..., None, :]
    target = ((linear[..., 1:] / count - mean * level) * unit)[..., None]
    threshold = penalty[..., 1:, :] * (unit / count / _STEP)[..., None]
    # Single precision is enough to rank penalties, and halves the cost of wide problems.
    kind: Any = np.float32 if tolerance > 1e-4 and unit.shape[-1] > _WIDE else np.float64
    correlation, target, threshold = (np.asarray(x, kind) for x in (correlation, target, threshold))
    slopes = _admm(correlation, target, threshold, tolerance, most_steps) * unit[..., None]
    return np.concatenate([level[..., None] - mean[..., None, :] @ slopes, slopes], axis=-2)


def _admm(gram: Array, target: Array, threshold: Array, tolerance: float, most_steps: int) -> Array:
    inverse = np.linalg.inv(gram + _STEP * np.eye(gram.shape[-1], dtype=gram.dtype))
    ridge, inverse = inverse @ target, inverse * _STEP
    enough = tolerance * np.abs(target).max(axis=-2, keepdims=True, initial=0)
    floor = -threshold
    state = ridge + np.clip(target / _STEP, floor, threshold) * 0.5
    for step in range(most_steps):
        dual = np.minimum(np.maximum(state, floor), threshold)
        coef = state - dual
        change = inverse @ (coef - dual) + ridge - coef
        if step % 4 == 3 and (np.abs(change) <= enough).all():
            break
        state += _RELAXATION * change
    return coef
