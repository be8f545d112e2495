"""A stack's part of a rule file."""

from typing import Any

from surrpolicy.rules.learner import Rule
from surrpolicy.rules.saved import boosted, sieve, tree
from surrpolicy.rules.saved.checks import MISSING, is_number, require
from surrpolicy.rules.saved.covariates import write_variable
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.stack.arms import Boosting
from surrpolicy.rules.stack.rule import Part, Stack
from surrpolicy.rules.tree.rule import LeafEffects

MOST_PARTS = 8


def write(stack: Stack) -> dict[str, Any]:
    """The stack's keys."""
    parts = [{"name": p.name, "share": p.share, **write_effects(p.effects)} for p in stack.parts]
    return {"kind": "stack", "parts": parts}


def read(rule: Any) -> Stack:
    """The stack, checked."""
    entries = rule.get("parts")
    require(isinstance(entries, list), MISSING)
    require(0 < len(entries) <= MOST_PARTS, f"a stack has from 1 to {MOST_PARTS} parts")
    stack = Stack([_part(entry, rule["labels"]) for entry in entries])
    meant = {variable.name: write_variable(variable) for variable in stack.variables}
    for variable in (variable for part in stack.parts for variable in part.effects.variables):
        same = write_variable(variable) == meant[variable.name]
        require(same, f"its parts disagree about {variable.name!r}")
    return stack


def write_effects(effects: Rule) -> dict[str, Any]:
    """The keys of a sieve, a tree or boosted trees that estimate effects."""
    if isinstance(effects, SieveRule):
        return sieve.write(effects)
    if isinstance(effects, Boosting):
        return boosted.write(effects)
    assert isinstance(effects, LeafEffects)
    return tree.write(effects)


def _part(entry: Any, labels: list[Any]) -> Part:
    match entry:
        case {"name": str(name), "share": share} if is_number(share) and 0 < share <= 1:
            return Part(name=name, share=share, effects=read_effects(entry, labels))
    raise ValueError("a part of its stack lacks a name or a share")


def read_effects(entry: Any, labels: list[Any]) -> Rule:
    """What `write_effects` wrote."""
    match entry.get("kind"):
        case "sieve":
            return sieve.read(entry | {"labels": labels})
        case "boosted":
            return boosted.read(entry | {"labels": labels})
        case "tree":
            rule = tree.read(entry | {"labels": labels})
            return LeafEffects(root=rule.root, covariates=rule.covariates)
    raise ValueError("one of its parts is of an unknown kind")
