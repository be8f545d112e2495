"""Gradient descent on the weighted logistic loss of a linear rule."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.losses import logistic
from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix

_RECORDS = 60
_TOLERANCE = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False)
class Descent:
    """The iterates at steps spaced evenly on a log scale. The last one is the fit.

    ``loss`` is the mean weighted loss over the mean weight, so it starts at log 2.
    """

    steps: Array
    coef: Array
    loss: Array
    converged: bool


def descend(matrix: Matrix, label: Array, weight: Array, *, steps: int, rate: float = 1) -> Descent:
    """Minimise ``sum(weight * log(1 + exp(-label * x'b)))`` from zero with a constant step.

    The step is ``rate`` over the loss's largest curvature, so the loss falls for any rate under 2.
    Separable rows have no minimum: the iterates grow for ever, towards the max-margin direction.
    """
    from scipy.linalg import eigvalsh
    from scipy.special import expit

    share, values = weight / weight.sum(), matrix.values
    root = np.sqrt(share)
    # The iterates stay in the span of the rows, so a wide problem needs only inner products.
    basis = matrix.kernel if matrix.wide else values
    square = basis * np.outer(root, root) if matrix.wide else (values.T * share) @ values
    curvature = eigvalsh(square, subset_by_index=[len(square) - 1] * 2, check_finite=False)[0] / 4
    pull = share * label * rate / max(curvature, np.finfo(float).tiny)
    recorded = set(np.geomspace(1, steps, _RECORDS).round().astype(int))
    state, margin = np.zeros(basis.shape[1]), np.zeros(len(label))
    path, converged = [], False
    for step in range(1, steps + 1):
        move = pull * expit(-margin)
        state = state + (move if matrix.wide else move @ values)
        previous, margin = margin, label * (basis @ state)
        if step in recorded:
            path.append((step, state, share @ logistic(margin)[0]))
            converged = np.abs(margin - previous).max() < _TOLERANCE * rate
            if converged:
                break
    numbers, states, losses = (np.array(column) for column in zip(*path, strict=True))
    coef = states @ values if matrix.wide else states
    return Descent(steps=numbers, coef=coef, loss=losses, converged=bool(converged))
