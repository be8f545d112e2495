"""The columns on which the nuisances are learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from operator import itemgetter
from typing import Any

import numpy as np

from surrpolicy.core.basis import Product, multiply, orthonormalise
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data.plain import plain_columns
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError

MOST_FEATURES = 1_200
_DEGREE = 3
_TAIL_ROWS = 30
# The ratio of the two tails' lengths beyond which a cubic cannot follow a logarithm.
_SKEWED, _MOST_SKEWED = np.exp(1.5), 1e12
_MOST_INTERACTING = 12
_MOST_INTERACTING_LEVELS = 4
_MOST_DENSE_LEVELS = 40


@dataclass(frozen=True)
class _Scale:
    """A range mapped onto -1 to 1: evenly, or by ``log1p(bend * share)`` of the way along it."""

    start: float
    end: float
    bend: float = 0.0

    @classmethod
    def inner(cls, variable: Variable, rows: Rows) -> list["_Scale"]:
        """An even scale, and for a skewed covariate the logarithmic one that makes it symmetric."""
        # Powers run wild on a held-out row beyond the rest, so the last few are held together.
        values = np.sort(rows.sample[variable.key])
        tail = max(1, min(len(values) // 100, _TAIL_ROWS * len(values) // rows.n))
        low, high = values[tail], values[-1 - tail]
        if low == high:
            return [cls(variable.low, variable.high)]
        between = values[(values > low) & (values < high)]
        if np.count_nonzero(np.diff(between)) > _DEGREE:
            middle = np.median(between)
            for start, end in ((low, high), (high, low)):
                if (ratio := (end - middle) / (middle - start)) > _SKEWED:
                    return [cls(low, high), cls(start, end, min(ratio, _MOST_SKEWED) ** 2 - 1)]
        return [cls(low, high)]

    def powers(self, values: Array, degree: int) -> Array:
        share = np.clip((values - self.start) / (self.end - self.start), 0, 1)
        if self.bend:
            share = np.log1p(self.bend * share) / np.log1p(self.bend)
        return np.polynomial.polynomial.polyvander(2 * share - 1, degree).T


@dataclass(frozen=True, kw_only=True, eq=False)
class _Powers:
    """A numeric covariate's polynomials, orthonormal on the sample so that each power is new."""

    key: str
    scale: _Scale
    whitening: Array

    @classmethod
    def learn(cls, key: str, scale: _Scale, sample: Block, degree: int) -> "_Powers":
        powers = scale.powers(np.append(sample[key], [scale.start, scale.end]), degree)
        kept, whitening = orthonormalise(powers.T / np.sqrt(powers.shape[1]), 1e-6)
        size = np.count_nonzero(kept == np.arange(len(kept)))
        return cls(key=key, scale=scale, whitening=whitening[:size, 1:size].T)

    def __len__(self) -> int:
        return len(self.whitening)

    def __call__(self, block: Block) -> Array:
        return self.whitening @ self.scale.powers(block[self.key], len(self))


@dataclass(frozen=True, kw_only=True, eq=False)
class _Dummies:
    """Every level's dummy, since a penalty would otherwise favour the reference level."""

    key: str
    levels: int

    def __len__(self) -> int:
        return 1 if self.levels == 2 else self.levels

    def __call__(self, block: Block) -> Array:
        return (block[self.key] == np.arange(len(self))[:, None]) - 1 / self.levels


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """An intercept, main effects and products. Categories with many levels make it sparse."""

    factors: Sequence[_Powers | _Dummies]
    products: Sequence[Product]
    sparse: Sequence[_Dummies]

    @classmethod
    def learn(cls, variables: Sequence[Variable], rows: Rows, *, rich: bool) -> "Features":
        """Linear terms, or if ``rich`` also squares, cubes, logarithms and products of pairs.

        Among many covariates, only those most related to the outcome or the treatment get cubes and
        products.
        """
        leading = _leading(variables, rows.sample) if rich else []
        factors: list[_Powers | _Dummies] = []
        sparse, interacting = [], []
        for variable in variables:
            index = len(factors)
            if variable.levels is None:
                degree = _DEGREE if variable in leading else 1 + rich
                whole = _Scale(variable.low, variable.high)
                scales = _Scale.inner(variable, rows) if rich else [whole]
                for scale, most in zip(scales, (degree, degree - 1), strict=False):
                    factors.append(_Powers.learn(variable.key, scale, rows.sample, most))
            elif len(variable.levels) <= _MOST_DENSE_LEVELS:
                factors.append(_Dummies(key=variable.key, levels=len(variable.levels)))
            else:
                sparse.append(_Dummies(key=variable.key, levels=len(variable.levels)))
            if variable in leading:
                interacting += [(index, j) for j in range(_linear_width(variable))]
        products: list[Product] = [
            (),
            *(((i, j),) for i, f in enumerate(factors) for j in range(len(f))),
        ]
        products += [pair for pair in combinations(interacting, 2) if pair[0][0] != pair[1][0]]
        if (size := len(products) + sum(map(len, sparse))) > MOST_FEATURES:
            raise PolicyError(
                f"The covariates expand to {size:,} columns, and the default nuisances take at "
                f"most {MOST_FEATURES:,}. Use fewer, or pass outcome_model= and propensity_model=."
            )
        return cls(factors=factors, products=products, sparse=sparse)

    @property
    def linear(self) -> list[int]:
        """The positions of the linear terms, the logarithms and the dummies."""
        linear = [
            index
            for index, product in enumerate(self.products)
            if len(product) == 1
            and (product[0][1] == 0 or isinstance(self.factors[product[0][0]], _Dummies))
        ]
        return [
            *linear,
            *range(len(self.products), len(self.products) + sum(map(len, self.sparse))),
        ]

    def __call__(self, block: Block) -> Any:
        n = len(block["position"])
        dense = multiply([factor(block) for factor in self.factors], self.products, n)
        if not self.sparse:
            return dense
        from scipy.sparse import csr_array

        starts = np.cumsum([len(self.products), *map(len, self.sparse)])
        levels = [block[d.key] + start for d, start in zip(self.sparse, starts, strict=False)]
        columns = np.column_stack([np.broadcast_to(np.arange(starts[0]), dense.shape), *levels])
        values = np.column_stack([dense, np.ones((n, len(levels)))])
        edges = np.arange(n + 1) * values.shape[1]
        return csr_array((values.ravel(), columns.ravel(), edges), shape=(n, starts[-1]))


def logarithms(variables: Sequence[Variable], rows: Rows) -> list[Array]:
    """For each skewed covariate, the column that makes it symmetric."""
    return [
        scale.powers(rows.gather(itemgetter(variable.key)), 1)[1]
        for variable in variables
        if variable.levels is None
        for scale in _Scale.inner(variable, rows)[1:]
    ]


def _linear_width(variable: Variable) -> int:
    return 1 if variable.levels is None or len(variable.levels) == 2 else len(variable.levels)


def _leading(variables: Sequence[Variable], sample: Block) -> list[Variable]:
    eligible = [v for v in variables if _linear_width(v) <= _MOST_INTERACTING_LEVELS]
    if sum(map(_linear_width, eligible)) <= _MOST_INTERACTING:
        return eligible
    responses = _standardised(np.column_stack([sample["outcome"], sample["treated"]]))

    def relevance(variable: Variable) -> float:
        columns = _standardised(plain_columns([variable], sample))
        return np.abs(np.hstack([columns, _standardised(columns**2)]).T @ responses).max().round(6)

    ranked = sorted(eligible, key=relevance, reverse=True)
    return ranked[
        : np.searchsorted(np.cumsum(list(map(_linear_width, ranked))), _MOST_INTERACTING, "right")
    ]


def _standardised(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    return centred / np.where(norms > 1e-9 * np.abs(columns).max(axis=0), norms, np.inf)
