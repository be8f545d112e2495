"""The sieve: each covariate's columns, and the products of them that make up ``g``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product as cartesian
from itertools import starmap
from math import prod

import numpy as np

from surrpolicy.core.basis import Product, multiply
from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.formula.legendre import Legendre

# A column as a weighted sum of products.
Expansion = list[tuple[Product, float]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Axis:
    """One covariate's ``width`` columns: dummies, a straight line, or polynomials.

    Polynomials are on the range from the first of ``knots`` to the last. Further knots are spaced
    evenly before the polynomials are taken, which spreads out a skewed covariate.
    """

    variable: Variable
    width: int
    knots: tuple[float, ...] = ()
    linear: bool = False

    def columns(self, values: Array) -> Array:
        """A ``(width, n)`` array."""
        if self.variable.levels is not None:
            return 1.0 * (values == np.arange(1, self.width + 1)[:, None])
        polynomials = Legendre(self.knots[0], self.knots[-1])
        if self.linear:
            return np.sqrt(3) * polynomials.unit(values)[None]
        if len(self.knots) > 2:
            even = np.linspace(self.knots[0], self.knots[-1], len(self.knots))
            values = np.interp(values, self.knots, even)
        return polynomials.transform(values, self.width + 1).T

    def label(self, column: int) -> str:
        """A column's name. ``L2(edu)`` is the Legendre polynomial of degree 2 in ``edu``."""
        name = self.variable.name
        if self.variable.levels is not None:
            return f"{name}[T.{self.variable.level_names()[column + 1]}]"
        return name if self.linear else f"L{column + 1}({name})"

    def degree(self, column: int) -> int:
        """A column's degree. A dummy's is 1."""
        return column + 1 if self.variable.levels is None else 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Sieve:
    """The terms of ``g``, the first being the intercept."""

    axes: Sequence[Axis]
    products: Sequence[Product]

    def matrix(self, block: Block) -> Array:
        """The ``(n, terms)`` design."""
        factors = [axis.columns(block[axis.variable.key]) for axis in self.axes]
        return multiply(factors, self.products, len(block["position"]))

    def label(self, product: Product) -> str:
        """A term's name."""
        return ":".join(self.axes[axis].label(column) for axis, column in product) or "Intercept"

    def degree(self, product: Product) -> int:
        """A term's total degree."""
        return sum(self.axes[axis].degree(column) for axis, column in product)

    def in_data_units(self) -> tuple[list[str], Array]:
        """Names, and the matrix that restates linear terms' coefficients in the data's units."""
        rows = self._restate(self._raw_line)
        return [self.label(term) for term in rows], np.array(list(rows.values()))

    def from_contrasts(self) -> Array:
        """The matrix that makes the terms with orthonormal contrasts in place of dummies.

        A penalty that treats those alike treats the levels alike, whichever is the reference.
        """
        return np.array(list(self._restate(self._contrast).values())[: len(self.products)])

    def _restate(self, expand: Callable[[int, int], Expansion]) -> dict[Product, Array]:
        rows: dict[Product, Array] = {term: np.zeros(len(self.products)) for term in self.products}
        for index, term in enumerate(self.products):
            for parts in cartesian(*starmap(expand, term)):
                raw = tuple(factor for factors, _ in parts for factor in factors)
                if raw not in rows:
                    rows[raw] = np.zeros(len(self.products))
                rows[raw][index] += prod(weight for _, weight in parts)
        return rows

    def _raw_line(self, index: int, column: int) -> Expansion:
        axis, itself = self.axes[index], ((index, column),)
        if not axis.linear:
            return [(itself, 1.0)]
        slope = 2 * np.sqrt(3) / (axis.knots[-1] - axis.knots[0])
        return [(itself, slope), ((), -slope * (axis.knots[0] + axis.knots[-1]) / 2)]

    def _contrast(self, index: int, column: int) -> Expansion:
        """Helmert's contrast of a level with all the later ones and the reference."""
        axis, itself = self.axes[index], ((index, column),)
        if axis.variable.levels is None:
            return [(itself, 1.0)]
        others = axis.width - column
        unit = np.sqrt((axis.width + 1) / (axis.width * others * (others + 1)))
        earlier: Expansion = [(((index, j),), unit) for j in range(column)]
        return [((), -unit), *earlier, (itself, (others + 1) * unit)]
