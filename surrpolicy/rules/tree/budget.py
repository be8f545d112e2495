"""A cap on the share of the rows that a tree takes away from the control.

A price on acting gives trees that no other beats without acting on more. But a tree's share jumps
as the price rises, so the trees on either side of the budget each have one split moved to meet it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.rules.tree.search import Cut, Found, Path, best_tree, reached
from surrpolicy.rules.tree.tally import Tally

# About how many prices are tried.
SEARCHES = 6
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Priced:
    """A tree within the budget, the shadow price, and the best tree at that price."""

    tree: Found
    price: float
    at_price: Found


@dataclass(frozen=True)
class _Option:
    tree: Found
    gain: float
    weight: float


def within_budget(tally: Tally, depth: int, least: int, budget: float | None) -> Priced:
    """The tally's sums are the rows, each action's gain over the control, and the weight."""

    def best_at(price: float) -> _Option:
        tree = best_tree(tally.mapped(partial(_charged, price)), depth, least)
        return _Option(tree, *_total(tally, [], tree))

    over, sums = best_at(0.0), tally.over([]).sums
    allowed = np.inf if budget is None else budget * sums[:, -1].sum() * (1 + _ROUNDING)
    if over.weight <= allowed:
        return Priced(over.tree, 0.0, over.tree)
    under, tie = _Option(Found(), 0.0, 0.0), _ROUNDING * np.abs(sums[:, 1:-1]).sum()
    while True:
        # At this price the two are equally good. It is the last if no third tree is better.
        price = (over.gain - under.gain) / (over.weight - under.weight)
        new = best_at(price)
        if new.gain - under.gain - price * (new.weight - under.weight) <= tie:
            break
        under, over = (new, over) if new.weight <= allowed else (under, new)
    best, mover = under, _Mover(tally, least, allowed, tie)
    for start in (under, over):
        for option in mover.moves(start, start.tree, [], depth):
            if option.gain > best.gain + tie:
                best = option
    return Priced(mover.pruned(best.tree, []), float(price), under.tree)


def _charged(price: float, sums: Array) -> Array:
    return np.column_stack([sums[:, 0], sums[:, 1:-1] - price * sums[:, -1:]])


def _by_code(tally: Tally, path: Path, tree: Found, by: int | None) -> Iterator[Array]:
    """For each leaf of a tree at the end of a path: its rows, its gain and the weight acted on."""
    if tree.cut is None:
        acts = float(tree.action > 0)
        yield reached(tally, path, by)[:, [0, tree.action, -1]] * [1, acts, acts]
        return
    for right, child in zip((False, True), tree.children, strict=True):
        yield from _by_code(tally, [*path, (tree.cut, right)], child, by)


def _total(tally: Tally, path: Path, tree: Found) -> Array:
    """The gain of a tree at the end of a path, and the weight that it acts on."""
    return np.sum(list(_by_code(tally, path, tree, None)), axis=0)[0, 1:]


def _grafted(tree: Found, path: Path, graft: Found) -> Found:
    if not path:
        return graft
    children, side = list(tree.children), int(path[0][1])
    children[side] = _grafted(children[side], path[1:], graft)
    return replace(tree, children=tuple(children))


@dataclass(frozen=True)
class _Mover:
    tally: Tally
    least: int
    allowed: float
    tie: float

    def moves(self, start: _Option, node: Found, path: Path, depth: int) -> Iterator[_Option]:
        """The best trees within the budget that ask another question at this node or below it."""
        if not depth:
            return
        rest = np.array([start.gain, start.weight]) - _total(self.tally, path, node)
        actions = range(self.tally.over([]).sums.shape[1] - 1)
        pairs = node.children or [Found(action) for action in actions]
        for left, right in permutations(pairs, 2):
            for j in range(len(self.tally.axes)):
                if best := self._best_cut(path, j, left, right, rest):
                    yield replace(best, tree=_grafted(start.tree, path, best.tree))
        if node.cut is not None:
            for side, child in zip((False, True), node.children, strict=True):
                yield from self.moves(start, child, [*path, (node.cut, side)], depth - 1)

    def pruned(self, node: Found, path: Path) -> Found:
        """The tree without the splits that a move has left with no effect on any action."""
        if node.cut is None:
            return node
        own = _total(self.tally, path, node)
        for child in node.children:
            gain, weight = np.abs(_total(self.tally, path, child) - own)
            if gain <= self.tie and weight <= _ROUNDING * self.allowed:
                return self.pruned(child, path)
        sides = zip((False, True), node.children, strict=True)
        below = (self.pruned(child, [*path, (node.cut, side)]) for side, child in sides)
        return replace(node, children=tuple(below))

    def _best_cut(
        self, path: Path, j: int, left: Found, right: Found, rest: Array
    ) -> _Option | None:
        first, second = (np.array(list(_by_code(self.tally, path, x, j))) for x in (left, right))
        order = np.arange(self.tally.axes[j].size)
        if unordered := self.tally.axes[j].unordered:
            _, gain, weight = (first.sum(axis=0) - second.sum(axis=0)).T
            order = np.argsort(-gain / np.where(weight, np.abs(weight), 1), kind="stable")
        before = first[:, order].cumsum(axis=1)
        after = second.sum(axis=1, keepdims=True) - second[:, order].cumsum(axis=1)
        each = np.concatenate([before, after])
        gain, weight = (rest + each.sum(axis=0)[:, 1:]).T
        gain[(weight > self.allowed) | (each[:, :, 0].min(axis=0) < self.least)] = -np.inf
        if gain.max() == -np.inf:
            return None
        last = int(np.argmax(gain >= gain.max() - self.tie))
        at = int((1 << order[: last + 1]).sum()) if unordered else last
        return _Option(Found(cut=Cut(j, at), children=(left, right)), gain[last], weight[last])
