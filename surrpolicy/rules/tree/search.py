"""The tree of depth 1 to 3 with the largest total gain.

Every split pays a toll that is far above rounding error and far below any gain that matters. Of
trees that tie, the smallest therefore wins, and no split survives that changes no action.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.rules.tree.tally import Cells, Tally, totals
from surrpolicy.rules.tree.work import by_table

_TOLL = 1e-11


@dataclass(frozen=True)
class Cut:
    """A split of one covariate, at a code or by a bit mask of the levels that go left."""

    covariate: int
    at: int


@dataclass(frozen=True)
class Found:
    """A tree on codes: a leaf's action, or a cut with the trees to its left and right."""

    action: int = 0
    cut: Cut | None = None
    children: tuple["Found", ...] = ()


# Cuts from the root down, each with whether the path turns right.
Path = Sequence[tuple[Cut, bool]]


def best_tree(tally: Tally, depth: int, least: int = 1) -> Found:
    """The best tree whose leaves have at least ``least`` rows, or else a single leaf.

    The tally's sums are a number of rows, then a gain for each action but the control.
    """
    scale = float(np.abs(tally.over([]).sums[:, 1:]).sum())
    if not scale:
        return Found()
    return _Search(tally, float(least), _TOLL * scale).tree([], depth if tally.axes else 0)


def reached(tally: Tally, path: Path, by: int | None = None) -> Array:
    """The sums of the rows at the end of a path, in one line or ``by`` a covariate's codes."""
    cells = tally.over({cut.covariate for cut, _ in path} | ({by} if by is not None else set()))
    inside = np.ones(len(cells.sums), bool)
    for cut, right in path:
        taken = tally.axes[cut.covariate].goes_right(cut.at) == right
        inside &= taken[cells.codes[cut.covariate]]
    if by is None:
        return (inside @ cells.sums)[None]
    return totals(cells.codes[by], cells.sums.T * inside, tally.axes[by].size)


@dataclass
class _Best:
    """The best first cut so far. ``free`` is the value that leaves of any size would reach."""

    value: float
    free: float
    cut: Cut | None = None


class _Search:
    def __init__(self, tally: Tally, least: float, toll: float) -> None:
        from surrpolicy.rules.tree import kernels

        self.kernels = kernels
        self.tally, self.axes = tally, tally.axes
        self.least, self.toll, self.tie = least, toll, toll / 64
        self.varying = [j for j, axis in enumerate(self.axes) if axis.size > 1]
        self.over = cache(tally.over)

    def tree(self, path: Path, depth: int) -> Found:
        """Find the best first cut, then the best trees below it."""
        if depth == 3:
            cut = self.first_of_three()
        elif depth == 2:
            cut = self.first_of_two(path[0][0])[path[0][1]].cut if path else self.whole().cut
        else:
            cut = self.only_cut(path) if depth else None
        if cut is None:
            gains = np.append(0.0, reached(self.tally, path)[0, 1:])
            return Found(action=int(np.argmax(gains >= gains.max() - self.tie)))
        below = (self.tree([*path, (cut, right)], depth - 1) for right in (False, True))
        return Found(cut=cut, children=tuple(below))

    def only_cut(self, path: Path) -> Cut | None:
        best, cut = -np.inf, None
        for j in self.varying:
            sums, unordered = reached(self.tally, path, j), self.axes[j].unordered
            value, _, at = self.kernels.best_stump(sums, unordered, self.least, self.toll, best)
            if at >= 0:
                best, cut = value, Cut(j, at)
        return cut

    def whole(self) -> _Best:
        """The best tree of depth 2 on all the rows."""
        return self.first_of_two(None)[0]

    def first_of_two(self, above: Cut | None) -> list[_Best]:
        """The best tree of depth 2 on each side of a cut, or on all the rows."""
        top = above.covariate if above else 0
        parts = np.zeros(self.axes[top].size, np.int32)
        if above:
            parts += self.axes[top].goes_right(above.at)
        cells, found = self.over((top,)), []
        for sums in totals(parts[cells.codes[top]], cells.sums.T, 2 if above else 1):
            leaf = sums[1:].max(initial=0.0)
            found.append(_Best(leaf if sums[0] >= self.least else -np.inf, leaf))
        for root in self.varying:
            values = np.full((len(found), self.axes[root].cuts, 2, 2), -np.inf)
            for child in self.varying:
                cells = self.over((top, root, child) if above else (root, child))
                # With no cut above, any codes of the right range will do, as all are in part 0.
                codes = cells.codes[top] if above else np.zeros(len(cells.sums), np.int32)
                self.sweep(cells, codes, parts, root, child, values)
            both = values[:, :, 0] + values[:, :, 1] - self.toll
            for best, (value, free) in zip(found, both.transpose(0, 2, 1), strict=True):
                best.free = max(best.free, free.max())
                if (highest := value.max()) > best.value + self.tie:
                    at = int(np.argmax(value >= highest - self.tie))
                    best.value, best.cut = highest, Cut(root, at)
        return found

    def sweep(
        self, cells: Cells, top: Array, parts: Array, root: int, child: int, values: Array
    ) -> None:
        first, second = self.axes[root], self.axes[child]
        lines = top, parts, cells.codes[root], cells.codes[child], cells.sums
        if by_table(first, second, len(top)):
            shape, unordered = (first.size, second.size), (first.unordered, second.unordered)
            self.kernels.sweep_table(*lines, shape, unordered, self.least, self.toll, values)
        else:
            size = 1 << (second.size - 1).bit_length()
            self.kernels.sweep_lines(*lines, cells.order(root), size, self.least, self.toll, values)

    def first_of_three(self) -> Cut | None:
        """Try first cuts, and skip the ranges of them that cannot win.

        With leaves of any size, a tree's shortfall from giving each row its best action can only
        grow as rows are added. So between two cuts, no tree falls short by less than the best one
        left of the first plus the best one right of the second.
        """
        best = self.whole()

        def attempt(cut: Cut) -> list[_Best]:
            left, right = sides = self.first_of_two(cut)
            if (value := left.value + right.value - self.toll) > best.value + self.tie:
                best.value, best.cut = value, cut
            return sides

        ideals: dict[int, Array] = {}
        ranges: list[tuple[float, int, int, int, float, float]] = []
        for j in self.varying:
            axis, cells = self.axes[j], self.over((j,))
            # Histograms hide how rows differ on other covariates, and so hide their best actions.
            if axis.unordered or len(self.tally.groupings) > 1:
                for at in range(axis.cuts):
                    attempt(Cut(j, at))
                continue
            ideal = cells.sums[:, 1:].max(axis=1, initial=0.0)
            by_code = totals(cells.codes[j], np.array([cells.sums[:, 0], ideal]), axis.size)
            rows, ideals[j] = by_code.cumsum(axis=0).T
            allowed = np.flatnonzero((rows >= self.least) & (rows <= rows[-1] - self.least))
            if allowed.size:
                ranges.append((0.0, j, int(allowed[0]), int(allowed[-1]), 0.0, 0.0))
        while ranges:
            shortfall, j, low, high, before, after = heapq.heappop(ranges)
            if ideals[j][-1] - shortfall - self.toll <= best.value + self.tie:
                break
            at = (low + high) // 2
            left, right = attempt(Cut(j, at))
            on_left = ideals[j][at] - left.free
            on_right = ideals[j][-1] - ideals[j][at] - right.free
            if low < at:
                heapq.heappush(ranges, (before + on_right, j, low, at - 1, before, on_right))
            if at < high:
                heapq.heappush(ranges, (on_left + after, j, at + 1, high, on_left, after))
        return best.cut
