"""From rows to the best tree on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.distributed import DaskRows
from surrpolicy.core.means import PerRow
from surrpolicy.core.rows import Array, Block, Rows, Sums, take, weighted, weights
from surrpolicy.rules.tree.budget import SEARCHES, within_budget
from surrpolicy.rules.tree.grid import Covariate, Grid
from surrpolicy.rules.tree.nodes import Leaf, Node, Split
from surrpolicy.rules.tree.search import Found, Path, reached
from surrpolicy.rules.tree.tally import Tally, histograms
from surrpolicy.rules.tree.work import MOST_ENTRIES, Work


@dataclass(frozen=True)
class Grown:
    """A tree, the shadow price of its budget, and the best tree of all at that price."""

    tree: Node
    price: float
    at_price: Node


@dataclass(frozen=True, kw_only=True, eq=False)
class Search:
    """A search that is small enough to finish: where it may cut, and how it reads the rows."""

    grid: Grid
    work: Work
    gains: PerRow

    @classmethod
    def checked(
        cls,
        rows: Rows,
        covariates: Sequence[Covariate],
        gains: PerRow,
        *,
        depth: int,
        bins: int | None = None,
        budgeted: bool = False,
    ) -> "Search":
        """Refused if it is too large. Rows on Dask need ``bins``."""
        grid = Grid.of(rows, covariates, bins)
        work = Work(
            axes=grid.axes,
            depth=depth,
            rows=rows.n,
            actions=1 + gains(rows.sample).shape[1],
            in_memory=not isinstance(rows, DaskRows),
            searches=SEARCHES if budgeted else 1,
        )
        work.check([covariate.name for covariate in covariates])
        return cls(grid=grid, work=work, gains=gains)

    def tally(self, rows: Rows) -> Tally:
        """Sums of the rows, the weighted gain of each action but the control, and the weight."""
        axes = self.work.axes
        if self.work.wants_histograms:
            return Tally.of_histograms(axes, self.work.depth, rows.sum(self._histograms))
        codes = [rows.gather(partial(self.grid.code, j)) for j in range(len(axes))]
        return Tally.of_rows(axes, codes, rows.gather(self._sums))

    def tallies(self, rows: Rows, part_of: PerRow, count: int) -> Callable[[Array], Tally]:
        """The tally of any mask of ``count`` parts. Histograms take the fewest passes that fit."""
        if not self.work.wants_histograms:
            whole, part = self.tally(rows).over([]), rows.gather(part_of)
            return lambda mask: Tally.of_rows(
                self.work.axes,
                [x[mask[part]] for x in whole.codes.values()],
                whole.sums[mask[part]],
            )
        batch, tables = MOST_ENTRIES // self.work.entries, []
        for first in range(0, count, batch):
            parts = range(first, min(first + batch, count))
            tables.append(rows.sum(partial(self._histograms_by_part, part_of, parts)))
        stacks = [np.concatenate(pieces) for pieces in zip(*tables, strict=True)]

        def tally(mask: Array) -> Tally:
            summed = tuple(stack[mask].sum(axis=0) for stack in stacks)
            return Tally.of_histograms(self.work.axes, self.work.depth, summed)

        return tally

    def grow(self, tally: Tally, least: int, budget: float | None = None) -> Grown:
        """The best tree whose leaves have at least ``least`` rows."""
        priced = within_budget(tally, self.work.depth, least, budget)
        tree = _node(self.grid, tally, priced.tree)
        at_price = _node(self.grid, tally, priced.at_price) if priced.price else tree
        return Grown(tree, priced.price, at_price)

    def _sums(self, block: Block) -> Array:
        weight = weights(block)
        return np.column_stack([np.ones(len(weight)), weighted(block, self.gains(block)), weight])

    def _histograms(self, block: Block) -> Sums:
        codes = [self.grid.code(j, block) for j in range(len(self.work.axes))]
        return histograms(self.work.axes, self.work.depth, codes, self._sums(block))

    def _histograms_by_part(self, part_of: PerRow, parts: range, block: Block) -> Sums:
        part = part_of(block)
        each = [self._histograms(take(block, part == number)) for number in parts]
        return tuple(np.stack(tables) for tables in zip(*each, strict=True))


def _node(grid: Grid, tally: Tally, found: Found, path: Path = ()) -> Node:
    """A tree on codes, in the covariates' units."""
    if found.cut is None:
        sums = reached(tally, path).sum(axis=0)
        return Leaf(action=found.action, effects=tuple((sums[1:-1] / sums[-1]).tolist()))
    j, axis = found.cut.covariate, tally.axes[found.cut.covariate]
    rows, right = reached(tally, path, j)[:, 0], axis.goes_right(found.cut.at)
    # What was never seen here, a missing value or a level, goes where most rows went.
    most_left = bool(rows[~right].sum() >= rows[right].sum())
    threshold, levels = None, []
    if axis.unordered:
        levels = np.flatnonzero(np.where(rows > 0, ~right, most_left)).tolist()
    else:
        seen = np.flatnonzero(rows)
        threshold = grid.threshold(j, seen[~right[seen]][-1], seen[right[seen]][0])
    return Split(
        covariate=j,
        threshold=threshold,
        levels=tuple(levels),
        binary=grid.covariates[j].binary,
        missing_left=most_left,
        left=_node(grid, tally, found.children[0], [*path, (found.cut, False)]),
        right=_node(grid, tally, found.children[1], [*path, (found.cut, True)]),
    )
