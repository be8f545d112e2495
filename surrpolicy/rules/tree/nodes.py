"""A tree in the covariates' own units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array


@dataclass(frozen=True, kw_only=True)
class Leaf:
    """An action, and the mean gain over the control of each other action on the leaf's rows."""

    action: int
    effects: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Split:
    """A question. Rows go left if they have one of ``levels``, or are at most ``threshold``.

    A ``binary`` covariate was only ever 0 or 1, which changes nothing but the wording.
    """

    covariate: int
    threshold: float | None = None
    levels: tuple[int, ...] = ()
    binary: bool = False
    missing_left: bool
    left: "Node"
    right: "Node"

    def goes_left(self, values: Array) -> Array:
        """The answer for each value. A missing number or level is NaN."""
        left = np.isin(values, self.levels) if self.threshold is None else values <= self.threshold
        return left | np.isnan(values) if self.missing_left else left


Node = Leaf | Split
Route = tuple[tuple[Split, bool], ...]


def leaves(node: Node, route: Route = ()) -> Iterator[tuple[Route, Leaf]]:
    """The leaves in order, each with the splits above it and whether it lies to their left."""
    if isinstance(node, Leaf):
        yield route, node
    else:
        yield from leaves(node.left, (*route, (node, True)))
        yield from leaves(node.right, (*route, (node, False)))


def locate(node: Node, columns: Mapping[int, Array], rows: int) -> Array:
    """The number of each row's leaf, counted from the left."""
    if isinstance(node, Leaf):
        return np.zeros(rows, np.intp)
    left, right = locate(node.left, columns, rows), locate(node.right, columns, rows)
    before = len(list(leaves(node.left)))
    return np.where(node.goes_left(columns[node.covariate]), left, before + right)
