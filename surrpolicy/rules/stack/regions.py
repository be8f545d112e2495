"""Effects that are constant on a few regions of any shape: trees whose like leaves are pooled.

With several arms each has few rows, and a small leaf orders them by chance. But a region's edge
often shows in the arms' outcomes and in who got which arm, even where their differences hide it. So
those draw the regions, and only then do the scores give each region its effects.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, xlogy

from surrpolicy.core.rows import Array, Block, weights
from surrpolicy.nuisance.boosting import Bins
from surrpolicy.rules.stack.arms import BoostedArms
from surrpolicy.rules.stack.boosting import Columns
from surrpolicy.rules.stack.rule import BoostedTrees, Fork
from surrpolicy.scores.scores import Nuisances, gains, leads

_TREES, _BINS, _DEPTH, _LEAST_IN_ARM = 16, 64, 7, 2
# The p-value at which a covariate splits a leaf, and below which two leaves stay apart.
_SPLIT, _APART = 0.002, 0.001
# Cuts are drawn in proportion to this root of their likelihood, so that the trees differ.
_TEMPERATURE = 3


class _Leaf(NamedTuple):
    rows: Array
    sums: Array  # Each arm's weight, and its weighted outcomes.


def regions(
    columns: Columns, block: Block, outcome: Array, rng: np.random.Generator
) -> BoostedArms:
    """The mean of some such trees. ``outcome`` is each row's own, net of its cost."""
    paid, weight, variables = leads(gains(block)), weights(block), columns.variables
    base = np.average(paid, axis=1, weights=weight)
    noise = np.sqrt(np.average(Nuisances.residuals(block) ** 2, weights=weight))
    forests: list[list[Fork | float]] = [[] for _ in paid]
    if columns.sources and noise:
        grower = _Grower.of(columns, block, (outcome - outcome.mean()) / noise, rng)
        for _ in range(_TREES):
            leaves: list[_Leaf] = []
            shape = grower.grow(np.arange(len(outcome)), frozenset(), leaves)
            values = np.empty((len(paid), len(leaves)))
            for group in _pooled(leaves, chdtri(grower.freedom, _APART)):
                rows = np.concatenate([leaves[number].rows for number in group])
                means = np.average(paid[:, rows], axis=1, weights=weight[rows])
                values[:, group] = (means - base)[:, None] / _TREES
            for forest, own in zip(forests, values, strict=True):
                forest.append(_filled(shape, own))
    return BoostedArms(
        [
            BoostedTrees(variables=variables, base=level, trees=forest)
            for level, forest in zip(base.tolist(), forests, strict=True)
        ]
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class _Grower:
    """``codes`` are the rows' bins by column, and ``values`` what a leaf sums."""

    columns: Columns
    bins: Bins
    codes: Array
    arm: Array
    arms: int
    values: Array
    rng: np.random.Generator

    @classmethod
    def of(
        cls, columns: Columns, block: Block, outcome: Array, rng: np.random.Generator
    ) -> "_Grower":
        table, weight = columns(block), weights(block)
        bins = Bins([cuts[:: 1 + len(cuts) // _BINS] for cuts in Bins.of(table).cuts])
        return cls(
            columns=columns,
            bins=bins,
            codes=bins(table).T.astype(np.intp),
            arm=Nuisances.arms(block),
            arms=gains(block).shape[1] + 1,
            values=np.array([weight, weight * outcome]) / weight.mean(),
            rng=rng,
        )

    @property
    def freedom(self) -> int:
        """How many means and shares a split sets free."""
        return 2 * self.arms - 1

    def grow(
        self, rows: Array, used: frozenset[int], leaves: list[_Leaf], depth: int = 0
    ) -> Fork | float:
        """A tree whose leaves are their places in ``leaves``."""
        count = len(self.codes)
        cells = (
            self.codes[:, rows] + (_BINS + 1) * np.arange(count)[:, None]
        ) * self.arms + self.arm[rows]
        size = count * (_BINS + 1) * self.arms
        sums = [np.bincount(cells.ravel(), np.tile(x, count), size) for x in self.values[:, rows]]
        left = np.reshape(sums, (2, count, _BINS + 1, self.arms)).cumsum(axis=2)
        right = left[:, :, -1:] - left
        # A covariate that is new to the branch was picked from among them all.
        levels = [_SPLIT if column in used else _SPLIT / count for column in range(count)]
        excess = _evidence(left, right) - chdtri(self.freedom, levels)[:, None]
        excess[np.minimum(left[0], right[0]).min(axis=-1) < _LEAST_IN_ARM] = -np.inf
        if depth == _DEPTH or excess.max() < 0:
            leaves.append(_Leaf(rows, left[:, 0, -1]))
            return len(leaves) - 1
        drawn = excess / 2 + _TEMPERATURE * self.rng.gumbel(size=excess.shape)
        column, cut = divmod(int(drawn.argmax()), _BINS + 1)
        below, (covariate, level) = self.codes[column, rows] <= cut, self.columns.sources[column]
        sides = [self.grow(rows[x], used | {column}, leaves, depth + 1) for x in (below, ~below)]
        return Fork(
            covariate, float(self.bins.cuts[column][cut]) if level is None else level, *sides
        )


def _evidence(first: Array, second: Array) -> Array:
    """Twice the log likelihood that two groups gain by their own means and shares of the arms."""

    def fit(sums: Array) -> Array:
        mass, total = np.maximum(sums[0], 1e-9), sums[1]
        shares = mass / mass.sum(axis=-1, keepdims=True)
        return (total**2 / mass + 2 * xlogy(mass, shares)).sum(axis=-1)

    return fit(first) + fit(second) - fit(first + second)


def _pooled(leaves: list[_Leaf], bar: float) -> list[list[int]]:
    """Groups of leaves, from joining the two most alike until all are clearly apart."""
    groups, sums = [[number] for number in range(len(leaves))], [leaf.sums for leaf in leaves]
    while len(groups) > 1:
        each = np.stack(sums, axis=1)
        apart = _evidence(each[:, :, None], each[:, None])
        apart[np.tril_indices(len(groups))] = np.inf
        if apart.min() > bar:
            break
        first, second = divmod(int(apart.argmin()), len(groups))
        groups[first] += groups.pop(second)
        sums[first] = sums[first] + sums.pop(second)
    return groups


def _filled(node: Fork | float, values: Array) -> Fork | float:
    if not isinstance(node, Fork):
        return float(values[int(node)])
    return node._replace(left=_filled(node.left, values), right=_filled(node.right, values))
