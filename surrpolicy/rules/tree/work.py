"""How long a search would take, so that one that would not finish is refused before it starts.

The rates are seconds on one core, as ``benchmarks/trees.py --forecasts`` checks. They are fixed, so
the same search is accepted or refused on every machine.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb, inf, prod

from surrpolicy.errors import PolicyError
from surrpolicy.rules.tree.tally import Axis

# One fit searches about 30 times, mostly on part of the rows.
MOST_SECONDS = 10.0
MOST_LEVELS = 20
MOST_ENTRIES = 2_000_000

_PER_CALL = 1e-5
_PER_ENTRY = 2e-9
_PER_NODE = 4e-9
_BINS_TO_OFFER = (256, 128, 64, 32, 16, 8, 4)


def by_table(root: Axis, child: Axis, lines: int) -> bool:
    """Whether a pair of covariates is quicker to search by its table than line by line."""
    if root.unordered or child.unordered:
        return True
    return root.size * child.size <= lines * child.size.bit_length()


@dataclass(frozen=True, kw_only=True)
class Work:
    """The size of a search, which a budget makes ``searches`` times.

    Rows that are not ``in_memory`` can be read only as histograms.
    """

    axes: Sequence[Axis]
    depth: int
    rows: int
    actions: int
    in_memory: bool
    searches: int = 1

    @property
    def seconds(self) -> float:
        """The time of the quicker way."""
        return min(self._on_rows(), self._on_histograms())

    @property
    def entries(self) -> int:
        """How many numbers the histograms hold."""
        order = min(self.depth, len(self.axes))
        cells = [1] + [0] * order
        for axis in self.axes:
            cells = [1] + [cells[i + 1] + cells[i] * axis.size for i in range(order)]
        return cells[order] * (self.actions + 1)

    @property
    def wants_histograms(self) -> bool:
        """Whether histograms are quicker to search than rows."""
        return self._on_histograms() <= self._on_rows()

    def check(self, names: Sequence[str]) -> None:
        """Refuse a search that is too large, and name the nearest ones that are not."""
        for name, axis in zip(names, self.axes, strict=True):
            if axis.unordered and axis.size > MOST_LEVELS:
                raise PolicyError(
                    f"{name!r} has {axis.size:,} levels. A tree tries every way to divide them in "
                    f"two, which it can do for at most {MOST_LEVELS}. Group the levels, or replace "
                    "them by a number that describes them."
                )
        if self.seconds <= MOST_SECONDS:
            return
        nearest = (self._nearest(depth) for depth in range(self.depth, 0, -1))
        ways = [f"rule={tree}" for tree in nearest if tree][:2]
        levels, name = max((a.size * a.unordered, x) for a, x in zip(self.axes, names, strict=True))
        grouping = f", or group the {levels} levels of {name!r}" if levels > 6 else ""
        raise PolicyError(
            f"The search for the best tree of depth {self.depth} on {self.rows:,} rows and "
            f"{len(names):,} covariates is too large, given that a fit repeats it about 30 times. "
            f"Use {' or '.join([*ways, 'fewer policy covariates'])}{grouping}."
        )

    def _nearest(self, depth: int) -> str | None:
        if self.in_memory and replace(self, depth=depth).seconds <= MOST_SECONDS:
            return f"Tree(depth={depth})"
        for bins in _BINS_TO_OFFER:
            axes = [axis if axis.unordered else Axis(min(axis.size, bins)) for axis in self.axes]
            if replace(self, axes=axes, depth=depth).seconds <= MOST_SECONDS:
                return f"Tree(depth={depth}, bins={bins})"
        return None

    def _on_rows(self) -> float:
        return self.searches * self._search(self.rows, bounded=True) if self.in_memory else inf

    def _on_histograms(self) -> float:
        order = min(self.depth, len(self.axes))
        if self.entries > MOST_ENTRIES:
            return inf
        tables = comb(len(self.axes), order)
        largest = prod(sorted((axis.size for axis in self.axes), reverse=True)[:order])
        search = self.searches * self._search(min(largest, self.rows), bounded=tables == 1)
        # Workers share the passes over rows that are not in memory, and a user expects those.
        return search + self.in_memory * tables * self.rows * self.actions * _PER_ENTRY

    def _search(self, lines: int, *, bounded: bool) -> float:
        if self.depth == 1:
            return len(self.axes) * (_PER_CALL + lines * self.actions * _PER_ENTRY)
        kinds = Counter(axis for axis in self.axes if axis.size > 1).items()
        pairs = sum(i * j * self._pair(a, b, lines) for a, i in kinds for b, j in kinds)
        if self.depth == 2:
            return pairs
        # Bounds skip most first cuts of a number, though fewer where the least leaf size binds.
        tried = (
            count
            * (min(axis.cuts, 50 + axis.cuts / 8) if bounded and not axis.unordered else axis.cuts)
            for axis, count in kinds
        )
        return pairs * (1 + sum(tried))

    def _pair(self, root: Axis, child: Axis, lines: int) -> float:
        contrasts = comb(self.actions, 2)
        if not by_table(root, child, lines):
            # A large segment tree outgrows the processor's cache.
            nodes = child.size.bit_length() * (1 + min(4, child.size / 75_000))
            return _PER_CALL + 2 * lines * contrasts * nodes * _PER_NODE
        scans = (self.depth - 1) * root.cuts * (child.size + 10) * (self.actions + 2 * contrasts)
        return _PER_CALL + (lines * self.actions + scans) * _PER_ENTRY
