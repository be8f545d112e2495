"""Estimated effects as plain numbers: a sum of small trees, and a weighted sum of such parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.report import numbers
from surrpolicy.rules.learner import Rule


class Fork(NamedTuple):
    """A number goes left if it is at most ``value``, and a category unless that is its level."""

    covariate: int
    value: float
    left: "Fork | float"
    right: "Fork | float"


@dataclass(frozen=True, kw_only=True, eq=False)
class BoostedTrees:
    """The ``base`` plus a leaf of each of the ``trees``."""

    variables: Sequence[Variable]
    base: float
    trees: Sequence[Fork | float] = ()

    def __call__(self, block: Block) -> Array:
        return self.stages(block, [len(self.trees)])

    def stages(self, block: Block, counts: Sequence[int]) -> Array:
        """A column of predictions for each count of leading trees. The counts must not fall."""
        total, done, columns = np.full(len(block["position"]), self.base), 0, []
        for count in counts:
            for tree in self.trees[done:count]:
                total += self._leaves(tree, block)
            done = count
            columns.append(total.copy())
        return np.column_stack(columns)

    def averaged(self, counts: Sequence[int], shares: Array) -> Self:
        """The trees that predict a weighted mean of those `stages`."""
        factors = shares @ (np.arange(len(self.trees)) < np.array(counts)[:, None])
        return replace(self, trees=list(map(_scaled, self.trees, factors.tolist())))

    def describe(self, labels: tuple[Any, ...]) -> str:
        """How many trees there are."""
        return f"a sum of {len(self.trees)} boosted trees" if self.trees else "the mean gain"

    def _leaves(self, node: Fork | float, block: Block) -> Array | float:
        if not isinstance(node, Fork):
            return node
        variable = self.variables[node.covariate]
        values = block[variable.key]
        left = values <= node.value if variable.levels is None else values != node.value
        return np.where(left, self._leaves(node.left, block), self._leaves(node.right, block))


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """One estimate of the effects, and its share of a stack."""

    name: str
    share: float
    effects: Rule


@dataclass(frozen=True, eq=False)
class Stack:
    """The sum of the parts' effects times their shares."""

    parts: Sequence[Part]

    @property
    def variables(self) -> list[Variable]:
        """The covariates of any part."""
        return list({v.name: v for part in self.parts for v in part.effects.variables}.values())

    def __call__(self, block: Block) -> Array:
        return np.sum([part.share * part.effects(block) for part in self.parts], axis=0)

    def describe(self, labels: tuple[Any, ...]) -> str:
        """The parts and their shares."""
        if len(self.parts) == 1:
            return f"{self.parts[0].name} alone"
        return ", ".join(f"{numbers.percent(part.share)} {part.name}" for part in self.parts)


def _scaled(node: Fork | float, factor: float) -> Fork | float:
    if not isinstance(node, Fork):
        return node * factor
    return node._replace(left=_scaled(node.left, factor), right=_scaled(node.right, factor))
