"""What the search reads: the rows themselves, or histograms that add over blocks of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import prod

import numpy as np

from surrpolicy.core.rows import Array, Sums


@dataclass(frozen=True)
class Axis:
    """A covariate coded from 0 to ``size - 1``. A category's codes are ``unordered``."""

    size: int
    unordered: bool = False

    @property
    def cuts(self) -> int:
        """The number of cuts. The last level always goes right, and the empty set counts."""
        return 2 ** (self.size - 1) if self.unordered else self.size - 1

    def goes_right(self, cut: int) -> Array:
        """For each code, whether a cut sends it right."""
        codes = np.arange(self.size)
        return (cut >> codes) & 1 == 0 if self.unordered else codes > cut


@dataclass(frozen=True, eq=False)
class Cells:
    """Groups of rows that share the codes of some covariates.

    A line of ``sums`` holds a group's number of rows, then its totals.
    """

    codes: Mapping[int, Array]
    sums: Array
    orders: dict[int, Array] = field(default_factory=dict)

    def order(self, covariate: int) -> Array:
        """The order that sorts the groups by a covariate."""
        if covariate not in self.orders:
            self.orders[covariate] = np.argsort(self.codes[covariate])
        return self.orders[covariate]


@dataclass(frozen=True, eq=False)
class Tally:
    """The same rows, grouped by each of some sets of covariates.

    A path through a tree meets at most as many covariates as the tree is deep, so it is enough to
    have every set of that size.
    """

    axes: Sequence[Axis]
    groupings: Mapping[tuple[int, ...], Cells]

    @classmethod
    def of_rows(cls, axes: Sequence[Axis], codes: Sequence[Array], sums: Array) -> "Tally":
        """Each row as a group of its own."""
        columns = {j: column.astype(np.int32) for j, column in enumerate(codes)}
        return cls(axes, {tuple(columns): Cells(columns, np.ascontiguousarray(sums))})

    @classmethod
    def of_histograms(cls, axes: Sequence[Axis], depth: int, tables: Sums) -> "Tally":
        """From the result of `histograms`, or the sum of several."""
        groupings = {}
        for group, table in zip(groups(len(axes), depth), tables, strict=True):
            filled = np.flatnonzero(table[:, 0])
            codes = np.unravel_index(filled, [axes[j].size for j in group]) if group else ()
            columns = {j: column.astype(np.int32) for j, column in zip(group, codes, strict=True)}
            groupings[group] = Cells(columns, table[filled])
        return cls(axes, groupings)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return int(self.over([]).sums[:, 0].sum())

    def over(self, covariates: Iterable[int]) -> Cells:
        """A grouping that has the codes of these covariates."""
        first = next(iter(self.groupings))
        if len(self.groupings) == 1:
            return self.groupings[first]
        needed = set(covariates)
        spare = [j for j in first if j not in needed]
        return self.groupings[tuple(sorted([*needed, *spare[: len(first) - len(needed)]]))]

    def mapped(self, linear: Callable[[Array], Array]) -> "Tally":
        """The same groups, with a linear function of their sums."""
        groupings = {
            group: replace(cells, sums=np.ascontiguousarray(linear(cells.sums)))
            for group, cells in self.groupings.items()
        }
        return Tally(self.axes, groupings)


def groups(covariates: int, depth: int) -> Iterable[tuple[int, ...]]:
    """The sets of covariates that need a histogram."""
    return combinations(range(covariates), min(depth, covariates))


def histograms(axes: Sequence[Axis], depth: int, codes: Sequence[Array], sums: Array) -> Sums:
    """For each set of covariates, the sums of the rows in every cell of their table."""
    columns, tables = np.ascontiguousarray(sums.T), []
    for group in groups(len(axes), depth):
        cell = np.zeros(len(sums), np.intp)
        for j in group:
            cell *= axes[j].size
            cell += codes[j]
        tables.append(totals(cell, columns, prod(axes[j].size for j in group)))
    return tuple(tables)


def totals(codes: Array, columns: Array, size: int) -> Array:
    """A line for each code, with the total of each column over the entries that have it."""
    return np.column_stack([np.bincount(codes, column, size) for column in columns]).astype(float)
