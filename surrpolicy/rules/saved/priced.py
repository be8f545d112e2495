"""A priced rule's part of a rule file."""

from typing import Any

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.data.variables import Variable
from surrpolicy.rules.budget.budget import Costs
from surrpolicy.rules.budget.lottery import Lottery
from surrpolicy.rules.budget.rule import PricedRule, Tariff
from surrpolicy.rules.saved import stack
from surrpolicy.rules.saved.checks import MISSING, is_index, is_number, require
from surrpolicy.rules.saved.covariates import read_variables, write_variable
from surrpolicy.rules.stack.rule import Stack


def write(rule: PricedRule) -> dict[str, Any]:
    """The keys of the effects and their tariff."""
    effects, tariff = rule.effects, rule.tariff
    costs = None
    if tariff.costs is not None:
        costs = [
            write_variable(c) if isinstance(c, Variable) else c for c in tariff.costs.by_action
        ]
    return {
        "kind": "priced",
        "effects": stack.write(effects)
        if isinstance(effects, Stack)
        else stack.write_effects(effects),
        "per_head": tariff.per_head.tolist(),
        "per_money": tariff.per_money.tolist(),
        "costs": costs,
        "groups": None if tariff.groups is None else write_variable(tariff.groups),
        "lottery": None if tariff.lottery is None else vars(tariff.lottery),
    }


def read(rule: Any) -> PricedRule:
    """The rule, checked."""
    match rule:
        case {"effects": dict(entry), "per_head": list(per_head), "per_money": per_money}:
            labels, groups = rule["labels"], _groups(rule.get("groups"))
        case _:
            raise ValueError(MISSING)
    count = 1 if groups is None else len(groups.levels or ())
    require(len(per_head) == count, "its prices do not match its groups")
    tariff = Tariff(
        per_head=np.array([_prices(prices, len(labels) - 1) for prices in per_head]),
        per_money=_prices(per_money, count),
        costs=_costs(rule.get("costs"), len(labels) - 1),
        groups=groups,
        lottery=_lottery(rule.get("lottery")),
    )
    if entry.get("kind") == "stack":
        priced = PricedRule(effects=stack.read(entry | {"labels": labels}), tariff=tariff)
    else:
        priced = PricedRule(effects=stack.read_effects(entry, labels), tariff=tariff)
    meant = {variable.name: write_variable(variable) for variable in priced.variables}
    agreed = all(write_variable(v) == meant[v.name] for v in priced.variables)
    require(agreed, "two of its columns have one name")
    return priced


def _prices(values: Any, count: int) -> Array:
    whole = isinstance(values, list) and len(values) == count and all(map(is_number, values))
    require(whole, "a price is missing or is not a number")
    return np.array(values, float)


def _groups(entry: Any) -> Variable | None:
    if entry is None:
        return None
    (groups,) = read_variables([entry])
    require(groups.levels is not None, "its groups have no levels")
    return groups


def _costs(entries: Any, count: int) -> Costs | None:
    if entries is None:
        return None
    require(
        isinstance(entries, list) and len(entries) == count, "its costs do not match its labels"
    )
    costs = Costs([float(c) if is_number(c) else read_variables([c])[0] for c in entries])
    require(all(v.levels is None for v in costs.variables), "a cost is a category")
    require(all(isinstance(c, Variable) or c >= 0 for c in costs.by_action), "a cost is negative")
    return costs


def _lottery(entry: Any) -> Lottery | None:
    match entry:
        case None:
            return None
        case {"ids": None | str() as ids, "key": key, "width": width} if is_index(
            key, 2**53
        ) and is_number(width):
            return Lottery(ids=ids, key=key, width=float(width))
    raise ValueError("its lottery is malformed")
