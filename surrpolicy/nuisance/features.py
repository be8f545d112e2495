"""The terms of the linear nuisances: products of lines, steps, hinges and dummies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError

MOST_FEATURES = 1_200
_TAIL_ROWS = 30
_MOST_DENSE_LEVELS = 40


@dataclass(frozen=True)
class Factor:
    """A function of one covariate, or else ``of`` some lines: their ``mix``, or their product.

    A line is held within ``low`` to ``high``, and so is a hinge, whose ``low`` is its knot. A step
    is 1 above ``low``, and a dummy is 1 at the level ``low``.
    """

    key: str
    kind: Literal["line", "hinge", "step", "dummy"]
    low: float
    high: float = 0.0
    centre: float = 0.0
    of: "Term" = ()
    mix: tuple[float, ...] = ()

    def argument(self, block: Block) -> Array:
        """The values that it is a function of."""
        if self.mix:
            return np.array(self.mix) @ evaluate([(line,) for line in self.of], block)
        return evaluate([self.of], block)[0] if self.of else block[self.key]

    def __call__(self, block: Block) -> Array:
        values = self.argument(block)
        if self.kind == "dummy":
            return (values == self.low) - self.centre
        if self.kind == "step":
            return (values > self.low) - self.centre
        return (np.clip(values, self.low, self.high) - self.centre) / (self.high - self.low)


Term = tuple[Factor, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """An intercept, the ``terms``, and then the dummies of categories with many levels."""

    terms: Sequence[Term]
    sparse: Sequence[Variable] = ()

    @classmethod
    def linear(cls, variables: Sequence[Variable], rows: Rows, *, tails: bool) -> "Features":
        """Each covariate as it is. Without ``tails``, its few outermost rows are held together.

        A category has every level's dummy, since a penalty would otherwise favour the reference.
        """
        factors, sparse = [], []
        for variable in variables:
            if variable.levels is None:
                low, high = (variable.low, variable.high) if tails else inner_range(variable, rows)
                centre = float(np.clip(rows.sample[variable.key], low, high).mean())
                factors.append(Factor(variable.key, "line", low, high, centre))
            elif (count := len(variable.levels)) <= _MOST_DENSE_LEVELS:
                # Two levels make one centred column. More stay apart, as do their products.
                centre = float(np.mean(rows.sample[variable.key] == 0)) if count == 2 else 0.0
                levels = range(1 if count == 2 else count)
                factors += [Factor(variable.key, "dummy", level, 0, centre) for level in levels]
            else:
                sparse.append(variable)
        features = cls(terms=[(factor,) for factor in factors], sparse=sparse)
        if len(features) > MOST_FEATURES:
            raise PolicyError(
                f"The covariates expand to {len(features):,} columns, and the default nuisances "
                f"take at most {MOST_FEATURES:,}. Use fewer, or pass outcome_model= and "
                "propensity_model=."
            )
        return features

    def __len__(self) -> int:
        return 1 + len(self.terms) + sum(len(variable.levels or ()) for variable in self.sparse)

    def dense(self, block: Block) -> Array:
        """The intercept and the terms."""
        return evaluate([(), *self.terms], block).T

    def __call__(self, block: Block) -> Any:
        dense = self.dense(block)
        if not self.sparse:
            return dense
        from scipy.sparse import csr_array

        n, width = dense.shape
        starts = np.cumsum([width, *(len(variable.levels or ()) for variable in self.sparse)])
        levels = [block[v.key] + start for v, start in zip(self.sparse, starts, strict=False)]
        columns = np.column_stack([np.broadcast_to(np.arange(width), dense.shape), *levels])
        values = np.column_stack([dense, np.ones((n, len(levels)))])
        edges = np.arange(n + 1) * values.shape[1]
        return csr_array((values.ravel(), columns.ravel(), edges), shape=(n, starts[-1]))


def evaluate(
    terms: Sequence[Term], block: Block, known: dict[Factor, Array] | None = None
) -> Array:
    """The terms' values, a row each. Factors are looked up in ``known``, and added to it."""
    known = {} if known is None else known
    values = np.ones((len(terms), len(block["position"])))
    for row, term in zip(values, terms, strict=True):
        for factor in term:
            if factor not in known:
                known[factor] = factor(block)
            row *= known[factor]
    return values


def keys_of(terms: Sequence[Term]) -> list[str]:
    """The covariates that the terms read, in the order in which they first appear."""
    lines = (line for term in terms for factor in term for line in factor.of or [factor])
    return list(dict.fromkeys(line.key for line in lines))


def inner_range(variable: Variable, rows: Rows) -> tuple[float, float]:
    """The range without its last few rows, on which a held-out product would run wild."""
    values = np.sort(rows.sample[variable.key])
    tail = max(1, min(len(values) // 100, _TAIL_ROWS * len(values) // rows.n))
    low, high = float(values[tail]), float(values[-1 - tail])
    return (low, high) if low < high else (variable.low, variable.high)
