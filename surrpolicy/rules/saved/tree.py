"""A tree's part of a rule file, which docs/saving.md specifies."""

from collections.abc import Sequence
from typing import Any

from surrpolicy.data.variables import Variable
from surrpolicy.rules.saved.checks import MISSING, is_index, is_number
from surrpolicy.rules.saved.covariates import read_variables, write_variable
from surrpolicy.rules.tree.learner import MOST_DEPTH
from surrpolicy.rules.tree.nodes import Leaf, Node, Split
from surrpolicy.rules.tree.rule import TreeRule


def write(rule: TreeRule) -> dict[str, Any]:
    """The tree's keys."""
    return {
        "kind": "tree",
        "covariates": [write_variable(variable) for variable in rule.variables],
        "tree": node_as_json(rule.root, list(rule.covariates)),
        "price": rule.price,
    }


def read(rule: Any) -> TreeRule:
    """The tree, checked."""
    match rule:
        case {"covariates": list(entries), "tree": tree, "price": price} if is_number(price):
            variables = read_variables(entries)
            root = node_from_json(tree, variables, len(rule["labels"]))
            return TreeRule.of(root, variables, price)
    raise ValueError(MISSING)


def node_as_json(node: Node, covariates: Sequence[int]) -> dict[str, Any]:
    """A node, whose covariates are numbered by their place in ``covariates``."""
    if isinstance(node, Leaf):
        return {"action": node.action, "effects": list(node.effects)}
    test = {"levels": list(node.levels)} if node.threshold is None else {"at_most": node.threshold}
    return {
        "covariate": covariates.index(node.covariate),
        **test,
        "binary": node.binary,
        "missing": "left" if node.missing_left else "right",
        "left": node_as_json(node.left, covariates),
        "right": node_as_json(node.right, covariates),
    }


def node_from_json(entry: Any, variables: Sequence[Variable], actions: int, depth: int = 0) -> Node:
    """Raises ``ValueError`` unless the entry is a tree on these covariates and actions."""
    match entry:
        case {"action": action, "effects": list(effects)} if len(entry) == 2:
            if not is_index(action, actions):
                raise ValueError("a leaf's action does not exist")
            if len(effects) != actions - 1 or not all(map(is_number, effects)):
                raise ValueError("a leaf lacks a number for each action but the control")
            return Leaf(action=action, effects=tuple(map(float, effects)))
        case {"covariate": j, "missing": "left" | "right" as side, "left": left, "right": right}:
            if depth == MOST_DEPTH:
                raise ValueError(f"its tree is more than {MOST_DEPTH} deep")
            if not is_index(j, len(variables)):
                raise ValueError("a split refers to a covariate that does not exist")
            threshold, levels = _question(entry, variables[j])
            return Split(
                covariate=j,
                threshold=threshold,
                levels=levels,
                binary=entry.get("binary") is True,
                missing_left=side == "left",
                left=node_from_json(left, variables, actions, depth + 1),
                right=node_from_json(right, variables, actions, depth + 1),
            )
    raise ValueError("a part of its tree is neither a leaf nor a split")


def _question(entry: Any, variable: Variable) -> tuple[float | None, tuple[int, ...]]:
    match entry, variable.levels:
        case {"at_most": threshold}, None if is_number(threshold):
            return float(threshold), ()
        case {"levels": list(codes)}, tuple(levels) if all(is_index(c, len(levels)) for c in codes):
            return None, tuple(codes)
    raise ValueError(f"a split of {variable.name!r} does not suit that covariate")
