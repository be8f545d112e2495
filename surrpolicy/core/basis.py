"""Legendre polynomials, tensor products and orthonormal columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array

# One (covariate, column) pair for each factor of a product. The constant is the empty tuple.
Product = tuple[tuple[int, int], ...]


def legendre_rows(unit: Array, degree: int) -> Array:
    """Orthonormal polynomials of degree 1 to ``degree`` at points of [-1, 1], a row each."""
    values = np.polynomial.legendre.legvander(unit, degree).T[1:]
    values *= np.sqrt(2 * np.arange(1, degree + 1) + 1)[:, None]
    return values


def multiply(factors: Sequence[Array], products: Sequence[Product], n: int) -> Array:
    """The ``(n, products)`` design, where ``factors[i][j]`` is column j of covariate i."""
    design = np.empty((len(products), n))
    for column, product in zip(design, products, strict=True):
        parts = [factors[covariate][index] for covariate, index in product]
        if len(parts) < 2:
            column[:] = parts[0] if parts else 1
            continue
        np.multiply(parts[0], parts[1], out=column)
        for part in parts[2:]:
            column *= part
    return design.T


def weighted_gram(design: Array, weight: Array) -> Array:
    """``design' diag(weight) design`` for weights that are not negative."""
    # A matrix times its own transpose takes BLAS half the work.
    scaled = design.T * np.sqrt(np.maximum(weight, 0))
    return scaled @ scaled.T


def quadratic_forms(matrix: Array, design: Array) -> Array:
    """``row' matrix row`` for each row of a design."""
    return np.einsum("ji,ji->i", matrix @ design.T, design.T)


def orthonormalise(root: Array, tolerance: float = 1e-8) -> tuple[Array, Array]:
    """Gram-Schmidt in column order, leaving out each column that the earlier ones span.

    Returns the columns kept and the triangular ``W`` that makes ``root[:, kept] @ W`` orthonormal.
    """
    axes = np.zeros((min(root.shape), len(root)))
    norms = np.linalg.norm(root, axis=0)
    kept: list[int] = []
    for index, column in enumerate(root.T):
        earlier = axes[: len(kept)]
        for _ in range(2):  # The second sweep removes the first one's rounding.
            column = column - (earlier @ column) @ earlier
        length = np.sqrt(column @ column)
        if length > tolerance * max(norms[index], 1e-4 * norms[0]):
            axes[len(kept)] = column / length
            kept.append(index)
    return np.array(kept), np.linalg.inv(np.triu(axes[: len(kept)] @ root[:, kept]))


class Root:
    """A square root ``R`` of a Gram matrix that adds like the Gram matrix.

    High powers of a skewed covariate are so nearly collinear that their Gram matrix loses them to
    rounding. Its root keeps twice the digits.
    """

    def __init__(self, rows: Array) -> None:
        self.matrix: Any = np.linalg.qr(rows, mode="r")

    def __add__(self, other: "Root") -> "Root":
        return Root(np.vstack([self.matrix, other.matrix]))
