"""The separating hyperplane through the origin with the widest margin."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix

_SLACK = 1e-5


@dataclass(frozen=True, kw_only=True, eq=False)
class Hyperplane:
    """The shortest ``coef`` with ``label * x'coef >= 1``. It equals ``(dual * label) @ x``."""

    coef: Array
    dual: Array


def max_margin(matrix: Matrix, label: Array) -> Hyperplane | None:
    """The hard-margin solution, or None if no hyperplane separates the labels.

    This is Lawson and Hanson's least-distance problem, which one non-negative least squares fit
    solves exactly. An intercept is a column of ones, and so counts in the norm, as it does in the
    limit of gradient descent.
    """
    from scipy.optimize import nnls

    rows = matrix.values
    if matrix.wide:
        spectrum, vectors = np.linalg.eigh(matrix.kernel)
        rows = vectors * np.sqrt(np.maximum(spectrum, 0))
    radius = np.linalg.norm(rows, axis=1).max()
    if radius == 0:
        return None
    system = np.vstack([rows.T * label / radius, np.ones(len(label))])
    target = np.append(np.zeros(len(system) - 1), 1)
    mass, _ = nnls(system, target, maxiter=30 * max(system.shape))
    # The mass, rescaled, picks the point of the signed rows' convex hull nearest the origin.
    mass /= mass.sum()
    nearest = (mass * label) @ matrix.values
    squared_margin = nearest @ nearest
    if squared_margin <= (1e-9 * radius) ** 2:
        return None
    coef = nearest / squared_margin
    if (label * (matrix.values @ coef)).min() < 1 - _SLACK:
        return None
    return Hyperplane(coef=coef, dual=mass / squared_margin)
