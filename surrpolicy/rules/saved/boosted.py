"""Boosted trees' part of a rule file."""

from collections.abc import Sequence
from typing import Any

from surrpolicy.data.variables import Variable
from surrpolicy.rules.saved.checks import MISSING, is_index, is_number, require
from surrpolicy.rules.saved.covariates import read_variables, write_variable
from surrpolicy.rules.stack.arms import BoostedArms, Boosting
from surrpolicy.rules.stack.rule import BoostedTrees, Fork

MOST_TREES, MOST_DEPTH = 1_000, 7


def write(effects: Boosting) -> dict[str, Any]:
    """The trees' keys. JSON writes a `Fork` as a list."""
    keys = {"kind": "boosted", "covariates": [write_variable(v) for v in effects.variables]}
    if isinstance(effects, BoostedArms):
        return keys | {"actions": [_write_sum(own) for own in effects.by_action]}
    return keys | _write_sum(effects)


def read(rule: Any) -> Boosting:
    """The trees, checked."""
    require(isinstance(rule.get("covariates"), list), MISSING)
    variables = read_variables(rule["covariates"])
    if len(rule["labels"]) == 2:
        return _read_sum(rule, variables)
    sums = rule.get("actions")
    require(isinstance(sums, list) and len(sums) == len(rule["labels"]), "an action has no trees")
    return BoostedArms([_read_sum(entry, variables) for entry in sums])


def _write_sum(effects: BoostedTrees) -> dict[str, Any]:
    return {"base": effects.base, "trees": list(effects.trees)}


def _read_sum(entry: Any, variables: Sequence[Variable]) -> BoostedTrees:
    match entry:
        case {"base": base, "trees": list(trees)} if is_number(base):
            require(len(trees) <= MOST_TREES, f"it has more than {MOST_TREES:,} trees")
            nodes = [_node(tree, variables, 0) for tree in trees]
            return BoostedTrees(variables=variables, base=float(base), trees=nodes)
    raise ValueError(MISSING)


def _node(entry: Any, variables: Sequence[Variable], depth: int) -> Fork | float:
    if is_number(entry):
        return float(entry)
    match entry:
        case [j, value, left, right]:
            require(depth < MOST_DEPTH, f"a tree is more than {MOST_DEPTH} deep")
            exists = is_index(j, len(variables))
            require(exists, "a split refers to a covariate that does not exist")
            levels = variables[j].levels
            suits = is_number(value) if levels is None else is_index(value, len(levels))
            require(suits, f"a split of {variables[j].name!r} does not suit that covariate")
            sides = (_node(side, variables, depth + 1) for side in (left, right))
            return Fork(j, float(value) if levels is None else value, *sides)
    raise ValueError("a part of a tree is neither a leaf nor a split")
