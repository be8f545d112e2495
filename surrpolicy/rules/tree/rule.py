"""A tree as a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.report.tree import Branch, as_text
from surrpolicy.rules.tree.nodes import Leaf, Node, Route, leaves, locate
from surrpolicy.rules.tree.wording import condition

# Enough to be read as less than zero by `choose`.
_BEHIND = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False)
class TreeRule:
    """Give each row its leaf's action. ``covariates`` are those that the splits refer to."""

    root: Node
    covariates: Mapping[int, Variable]
    price: float = 0.0

    @classmethod
    def of(cls, root: Node, variables: Sequence[Variable], price: float = 0.0) -> Self:
        """The rule, which keeps only the covariates that it asks about."""
        used = {split.covariate for route, _ in leaves(root) for split, _ in route}
        return cls(root=root, covariates={j: variables[j] for j in sorted(used)}, price=price)

    @property
    def variables(self) -> list[Variable]:
        """The covariates."""
        return list(self.covariates.values())

    def leaf_of(self, block: Block) -> Array:
        """The number of each row's leaf. A covariate may be NaN."""
        columns = {j: block[variable.key] for j, variable in self.covariates.items()}
        return locate(self.root, columns, len(block["position"]))

    def __call__(self, block: Block) -> Array:
        return np.array([self._at(leaf) for _, leaf in leaves(self.root)])[self.leaf_of(block)]

    def describe(self, labels: tuple[Any, ...]) -> str:
        """The questions and actions as indented text."""
        return as_text(self.outline(labels))

    def outline(self, labels: tuple[Any, ...]) -> Branch:
        """The tree in words."""
        return self._branch(self.root, (), labels)

    def _branch(self, node: Node, route: Route, labels: tuple[Any, ...]) -> Branch:
        words = condition(self.covariates, route) if route else ""
        if isinstance(node, Leaf):
            return Branch(condition=words, action=node.action, label=labels[node.action])
        left = self._branch(node.left, (*route, (node, True)), labels)
        right = self._branch(node.right, (*route, (node, False)), labels)
        return Branch(condition=words, branches=(left, right))

    def _at(self, leaf: Leaf) -> Array:
        """The effects less the price. Where a tie or a budget overrules them, the action leads."""
        net = np.array(leaf.effects) - self.price
        if not leaf.action:
            return np.minimum(net, -_BEHIND)
        lead = max(net[leaf.action - 1], 0.0)
        net = np.minimum(net, np.nextafter(lead, -np.inf))
        net[leaf.action - 1] = lead
        return net


class LeafEffects(TreeRule):
    """The same tree, giving each row its leaf's effects."""

    def _at(self, leaf: Leaf) -> Array:
        return np.array(leaf.effects)
