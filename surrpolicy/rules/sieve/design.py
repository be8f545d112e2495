"""Choosing the sieve from ``k`` and ``interactions``, and making its columns orthonormal."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise
from itertools import product as cartesian
from math import comb, prod
from typing import Literal

import numpy as np

from surrpolicy.core.basis import Product, Root, orthonormalise
from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError, check_choice, check_count, suggestion
from surrpolicy.rules.sieve.smoothing import Roughness
from surrpolicy.rules.sieve.terms import Axis, Sieve

K = int | Literal["linear", "auto"] | Mapping[str, int | Literal["linear"]]

MOST_TERMS = 1_000
ROWS_PER_TERM = 4
MOST_K = 20
_AUTO_K = 9
_AUTO_TERMS = 200
_AUTO_KNOTS = 33
_STORED_TERMS = 16
_STORED_ENTRIES = 10_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Design:
    """A sieve of full rank. ``matrix @ whitening`` has orthonormal columns on the rows used."""

    sieve: Sieve
    whitening: Array
    left_out: Sequence[str]
    tuned: bool

    @classmethod
    def of(cls, sieve: Sieve, rows: Rows, *, tuned: bool) -> "Design":
        """Leave out the terms that earlier ones span."""
        sampled = len(rows.sample["position"])
        kept, whitening = orthonormalise(_root(sieve, sampled, rows.sample)[0].matrix, 1e-8)
        if rows.n > sampled and (len(kept) < len(sieve.products) or np.abs(whitening).max() > 1e3):
            kept, whitening = orthonormalise(rows.sum(partial(_root, sieve, rows.n))[0].matrix)
        left_out = [sieve.label(term) for i, term in enumerate(sieve.products) if i not in kept]
        sieve = replace(sieve, products=[sieve.products[index] for index in kept])
        return cls(sieve=sieve, whitening=whitening, left_out=left_out, tuned=tuned)

    def __call__(self, block: Block) -> Block:
        return {"design": (self.whitening.T @ self.sieve.matrix(block).T).T}

    def on(self, rows: Rows) -> Rows:
        """The rows with the design, which is stored unless it is both wide and long."""
        terms = len(self.whitening)
        return rows.derive(self, store=terms <= _STORED_TERMS or terms * rows.n <= _STORED_ENTRIES)

    def tuning(self) -> Roughness | None:
        """The roughness if the data choose the smoothness, and otherwise None."""
        return self.roughness() if self.tuned else None

    def roughness(self) -> Roughness:
        """What a smoothness penalty needs to know of the terms."""
        return Roughness(
            degrees=np.array([self.sieve.degree(term) for term in self.sieve.products]),
            covariates=[frozenset(axis for axis, _ in term) for term in self.sieve.products],
            columns=np.linalg.solve(self.whitening, self.sieve.from_contrasts()),
        )


def check_sieve_options(k: K, interactions: int | None, names: Collection[str]) -> None:
    """Refuse a ``k`` or an ``interactions`` that means nothing."""
    if interactions is not None:
        check_count("interactions", interactions, 1, MOST_TERMS)
    for name, size in k.items() if isinstance(k, Mapping) else [(None, k)]:
        if name is not None and name not in names:
            raise PolicyError(
                f"k names {name!r}, which is no policy covariate. {suggestion(name, names)}"
            )
        if isinstance(size, str):
            check_choice("k", size, ("linear",) if name else ("linear", "auto"))
        else:
            check_count("k", size, 1, MOST_K)


def choose_sieve(
    variables: Sequence[Variable],
    sample: Block,
    *,
    k: K,
    interactions: int | None,
    spelled_out: Iterable[frozenset[str]],
    capacity: tuple[int, str],
) -> Sieve:
    """The sieve, refused before it is built if it has more terms than ``capacity`` allows."""
    axes = [axis for axis in (_axis(variable, sample, k) for variable in variables) if axis.width]
    order = interactions or (1 if k == "linear" else len(axes) if len(axes) <= 3 else 2)
    order = min(order, len(axes))
    spelled = {
        tuple(i for i, axis in enumerate(axes) if _base_name(axis) in names)
        for names in spelled_out
    }
    if k == "auto":
        return _rich_sieve(axes, order, min(order, interactions or 1), spelled, capacity)
    return _ordered(axes, _all_terms(axes, order, spelled, capacity))


def _all_terms(
    axes: Sequence[Axis], order: int, spelled: set[tuple[int, ...]], capacity: tuple[int, str]
) -> list[Product]:
    _check_size(_count_terms([axis.width for axis in axes], order), capacity)
    groups = spelled | {
        g for size in range(order + 1) for g in combinations(range(len(axes)), size)
    }
    _check_size(sum(prod(axes[i].width for i in group) for group in groups), capacity)
    return [term for group in groups for term in _products(axes, group)]


def _axis(variable: Variable, sample: Block, k: K) -> Axis:
    size = k.get(variable.name, 3) if isinstance(k, Mapping) else k
    if variable.levels is not None:
        return Axis(variable=variable, width=0 if size == 1 else len(variable.levels) - 1)
    if size == "linear":
        return Axis(variable=variable, width=1, knots=(variable.low, variable.high), linear=True)
    if variable.term.component is not None:
        raise PolicyError(f"{variable.name!r} is already a basis. Use it with k='linear'.")
    low, high = variable.fenced(sample)
    width = min(_AUTO_K if isinstance(size, str) else size, variable.distinct(sample)) - 1
    knots = _spread_knots(sample[variable.key], low, high) if size == "auto" else (low, high)
    return Axis(variable=variable, width=width, knots=knots)


def _spread_knots(values: Array, low: float, high: float) -> tuple[float, ...]:
    """Knots evenly spaced on a scale that mixes the covariate's values with its ranks."""
    points, counts = np.unique(
        np.clip(np.append(values, [low, high]), low, high), return_counts=True
    )
    ranks = counts.cumsum() - counts / 2
    scale = 0.25 * (ranks - ranks[0]) / np.ptp(ranks) + 0.75 * (points - low) / (high - low)
    return tuple(np.interp(np.linspace(0, 1, _AUTO_KNOTS), scale, points).tolist())


def _base_name(axis: Axis) -> str:
    name = axis.variable.name
    return name if axis.variable.term.component is None else name.rpartition("[")[0]


def _count_terms(widths: Sequence[int], order: int) -> int:
    by_order = [1] + [0] * order
    for width in widths:
        by_order = [1] + [more + fewer * width for fewer, more in pairwise(by_order)]
    return sum(by_order)


def _check_size(terms: int, capacity: tuple[int, str]) -> None:
    most, reason = min(capacity, (MOST_TERMS, "a sieve"))
    if terms > most:
        raise PolicyError(
            f"The rule would have {terms:,} terms, but {reason} can carry at most {most:,}. Lower "
            "k or interactions, use fewer policy covariates, or use highdim_policy."
        )


def _products(axes: Sequence[Axis], group: tuple[int, ...]) -> Iterable[Product]:
    return cartesian(*([(i, column) for column in range(axes[i].width)] for i in group))


def _ordered(axes: Sequence[Axis], terms: Sequence[Product]) -> Sieve:
    """Main effects and low degrees first, so that a term left out is the less natural one."""
    sieve = Sieve(axes=axes, products=terms)
    return replace(sieve, products=sorted(terms, key=lambda t: (len(t), sieve.degree(t), t)))


def _rich_sieve(
    axes: Sequence[Axis],
    order: int,
    asked: int,
    spelled: set[tuple[int, ...]],
    capacity: tuple[int, str],
) -> Sieve:
    """The linear terms with the interactions asked for, then the smoothest others that fit."""
    lines = [axis if axis.variable.levels else replace(axis, width=1) for axis in axes]
    terms = set(_all_terms(lines, asked, spelled, capacity))
    most = min(_AUTO_TERMS, capacity[0] // 2)
    sizes = [size for size in range(1, order + 1) if size == 1 or comb(len(axes), size) <= most]
    groups = spelled | {g for size in sizes for g in combinations(range(len(axes)), size)}
    groups = {group for group in groups if prod(axes[i].width for i in group) <= MOST_TERMS}
    sieve = Sieve(axes=axes, products=[])
    # Whole layers only, so that no covariate is favoured by its place in the formula.
    for roughness in range(2, _AUTO_K):
        low = [a if a.variable.levels else replace(a, width=min(a.width, roughness)) for a in axes]
        near = (term for g in groups if 2 * len(g) - 1 <= roughness for term in _products(low, g))
        layer = {term for term in near if sieve.degree(term) + len(term) - 1 == roughness}
        if len(terms | layer) > most:
            break
        terms |= layer
    return _ordered(axes, list(terms))


def _root(sieve: Sieve, n: int, block: Block) -> Sums:
    return (Root((sieve.matrix(block).T * np.sqrt(weights(block) / n)).T),)
