"""The compiled loops of the search. Import this module only when a tree is about to be fitted.

A line of ``sums`` holds a number of rows, then their total gain under each action but the control.
A cut of ordered codes is the last code that goes left; a cut of levels is the bit mask of those
that go left. A stump is a tree of at most one split, and its value is its total gain, less ``toll``
if it splits. Values come in pairs: with leaves of at least ``least`` rows, and with any leaves.

The two sweeps try every cut of a ``root`` covariate, with the best stump on a ``child`` covariate
on either side. They raise ``values[part, cut, side]`` to that stump's pair. Line ``i`` belongs to
part ``parts[top[i]]``, which lets one call serve both sides of a split above the root.
"""

import numpy as np
from numba import njit

from surrpolicy.core.rows import Array

compiled = njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})

_SUM, _HIGH, _LOW, _ROWS = range(4)


@compiled
def _gain(sums: Array, line: int, action: int) -> float:
    return sums[line, action] if action else 0.0


@compiled
def best_stump(
    sums: Array, unordered: bool, least: float, toll: float, floor: float
) -> tuple[float, float, int]:
    """The pair of values and the cut, or -1 for no split, given a line for each code.

    A split must beat ``floor`` to count towards the first value.
    """
    best, free, cut = -np.inf, -np.inf, -1
    for b in range(1, sums.shape[1]):
        for a in range(b):
            rows = all_a = all_b = 0.0
            for code in range(len(sums)):
                rows += sums[code, 0]
                all_a += _gain(sums, code, a)
                all_b += sums[code, b]
            leaf = max(all_a, all_b)
            free = max(free, leaf)
            if rows >= least and leaf > best:
                best, cut = leaf, -1
            # A tie goes to the earlier cut, whatever the rounding.
            bar = max(best, floor) + toll / 64
            if unordered:
                value, loose, mask = _best_levels(sums, a, b, least, rows, all_a - toll, bar)
                free = max(free, loose)
                if mask:
                    best, cut = value, mask
                continue
            left = run = 0.0
            for code in range(len(sums) - 1):
                left += sums[code, 0]
                run += sums[code, b] - _gain(sums, code, a)
                value = max(all_a + run, all_b - run) - toll
                free = max(free, value)
                if value > bar and least <= left <= rows - least:
                    best, cut, bar = value, code, value + toll / 64
    return best, free, cut


@compiled
def _best_levels(
    sums: Array, a: int, b: int, least: float, rows: float, base: float, bar: float
) -> tuple[float, float, int]:
    """The levels to give ``b`` and not ``a``, or 0 if none beat ``bar``, after the two values."""
    wanted, free, left = 0, base, 0.0
    for level in range(len(sums)):
        change = sums[level, b] - _gain(sums, level, a)
        if change > 0 and sums[level, 0]:
            wanted |= 1 << level
            free += change
            left += sums[level, 0]
    if free <= bar or rows < 2 * least:
        return bar, free, 0
    if least <= left <= rows - least:
        return free, free, wanted
    # A leaf is too small, so some levels must get the worse action. Count through the sets of them.
    found, moved = 0, 1
    while moved < 1 << len(sums):
        value, size = free, left
        for level in range(len(sums)):
            if moved >> level & 1:
                count = sums[level, 0]
                value -= abs(sums[level, b] - _gain(sums, level, a)) if count else np.inf
                size += -count if wanted >> level & 1 else count
        if value > bar and least <= size <= rows - least:
            bar, found = value, wanted ^ moved
        # Moving more levels can only lose more, so skip the sets that add lower bits to this one.
        moved += 1 if value > bar else moved & -moved
    return bar, free, found


@compiled
def sweep_table(
    top: Array,
    parts: Array,
    root: Array,
    child: Array,
    sums: Array,
    shape: tuple[int, int],
    unordered: tuple[bool, bool],
    least: float,
    toll: float,
    values: Array,
) -> None:
    """The sweep for levels or few values: move whole lines of the pair's table across the cut."""
    width = sums.shape[1]
    table = np.zeros((len(values), shape[0], shape[1], width))
    for line in range(len(sums)):
        for k in range(width):
            table[parts[top[line]], root[line], child[line], k] += sums[line, k]
    for part in range(len(values)):
        left, right = np.zeros((shape[1], width)), np.zeros((shape[1], width))
        present = np.zeros((shape[0], 1))
        for code in range(shape[0]):
            for other in range(shape[1]):
                present[code, 0] += table[part, code, other, 0]
                for k in range(width):
                    right[other, k] += table[part, code, other, k]
        absent = 0
        for step in range(values.shape[1]):
            code, cut, sign = step, step, 1.0
            if unordered[0]:
                if step == 0:
                    continue
                # In Gray's order each set of levels differs from the last by one level.
                code, cut = 0, step ^ step >> 1
                while not step >> code & 1:
                    code += 1
                sign = 1.0 if cut >> code & 1 else -1.0
            if not present[code, 0]:
                absent ^= 1 << code if unordered[0] else 0
                if absent or not unordered[0]:
                    continue
            for other in range(shape[1]):
                for k in range(width):
                    moved = sign * table[part, code, other, k]
                    left[other, k] += moved
                    right[other, k] -= moved
            if absent:
                continue
            for side in range(2):
                floor = values[part, cut, side, 0]
                best, free, _ = best_stump(
                    right if side else left, unordered[1], least, toll, floor
                )
                values[part, cut, side, 0] = max(floor, best)
                values[part, cut, side, 1] = max(values[part, cut, side, 1], free)


@compiled
def sweep_lines(
    top: Array,
    parts: Array,
    root: Array,
    child: Array,
    sums: Array,
    order: Array,
    size: int,
    least: float,
    toll: float,
    values: Array,
) -> None:
    """The sweep for two ordered covariates with many values. ``order`` sorts the lines by root.

    Lines enter one at a time. For each pair of actions, a segment tree over the child's codes holds
    the highest and lowest running sum of their difference. ``size`` is a power of two.
    """
    stack = np.zeros((64, 3))
    for part in range(len(values)):
        for side in range(2):
            for b in range(1, sums.shape[1]):
                for a in range(b):
                    nodes = np.zeros((2 * size, 4))
                    all_a, last = 0.0, -1
                    for step in range(len(order)):
                        line = order[len(order) - 1 - step if side else step]
                        if parts[top[line]] != part:
                            continue
                        if last >= 0 and root[line] != last:
                            cut = root[line] if side else last
                            leaf = all_a + max(nodes[1, _SUM], 0.0)
                            free = all_a + max(nodes[1, _HIGH], nodes[1, _SUM] - nodes[1, _LOW])
                            free = max(leaf, free - toll)
                            best = values[part, cut, side, 0]
                            if nodes[1, _ROWS] >= least and free > best:
                                bar = max(best, leaf) - all_a + toll
                                split = _best_inside(nodes, stack, least, bar)
                                best = all_a + split - toll if split > bar else max(best, leaf)
                            values[part, cut, side, 0] = best
                            values[part, cut, side, 1] = max(values[part, cut, side, 1], free)
                        last = root[line]
                        all_a += _gain(sums, line, a)
                        change = sums[line, b] - _gain(sums, line, a)
                        _enter(nodes, size + child[line], change, sums[line, 0])


@njit(inline="always")
def _enter(nodes: Array, leaf: int, change: float, rows: float) -> None:
    """Add a line to a segment tree."""
    # Unsigned indices spare the check for negative ones, in the search's hottest loop.
    node, one = np.uint64(leaf), np.uint64(1)
    total = nodes[node, _SUM] + change
    high, low = max(total, 0.0), min(total, 0.0)
    while node:
        nodes[node, _SUM], nodes[node, _HIGH], nodes[node, _LOW] = total, high, low
        nodes[node, _ROWS] += rows
        other = node ^ one
        before = nodes[other, _SUM] * (node & one)
        after = total * (other & one)
        high = max(before + high, after + nodes[other, _HIGH])
        low = min(before + low, after + nodes[other, _LOW])
        total += nodes[other, _SUM]
        node >>= one


@compiled
def _best_inside(nodes: Array, stack: Array, least: float, bar: float) -> float:
    """The largest sum before or after a cut that leaves ``least`` rows each side, or ``bar``."""
    most, total = nodes[1, _ROWS] - least, nodes[1, _SUM]
    stack[0, 0], stack[0, 1], stack[0, 2] = 1.0, 0.0, 0.0
    waiting = 1
    while waiting:
        waiting -= 1
        node, rows, run = int(stack[waiting, 0]), stack[waiting, 1], stack[waiting, 2]
        while rows <= most and rows + nodes[node, _ROWS] >= least:
            reach = max(run + nodes[node, _HIGH], total - run - nodes[node, _LOW])
            if reach <= bar:
                break
            if rows >= least and rows + nodes[node, _ROWS] <= most:
                bar = reach
                break
            if 2 * node >= len(nodes):
                break
            node *= 2
            middle, through = rows + nodes[node, _ROWS], run + nodes[node, _SUM]
            if least <= middle <= most:
                bar = max(bar, max(through, total - through))
            stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = node + 1.0, middle, through
            waiting += 1
    return bar
