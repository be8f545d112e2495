"""A sieve's part of a rule file."""

from itertools import pairwise
from typing import Any

import numpy as np

from surrpolicy.data.variables import Variable
from surrpolicy.rules.saved.checks import MISSING, are, require
from surrpolicy.rules.saved.covariates import read_variables, write_variable
from surrpolicy.rules.sieve.design import MOST_K
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.sieve.terms import Axis, Sieve

_MOST_TERMS = 25_000


def write(rule: SieveRule) -> dict[str, Any]:
    """The sieve's keys."""
    return {
        "kind": "sieve",
        "covariates": [_describe(axis) for axis in rule.sieve.axes],
        "terms": [[list(factor) for factor in term] for term in rule.sieve.products],
        "coefficients": rule.coef.tolist(),
    }


def read(rule: Any) -> SieveRule:
    """The sieve, checked."""
    match rule:
        case {
            "covariates": list(entries),
            "terms": list(terms),
            "coefficients": list(coef),
        }:
            pass
        case _:
            raise ValueError(MISSING)
    require(0 < len(coef) == len(terms) <= _MOST_TERMS, "its terms and coefficients do not match")
    width = len(rule["labels"]) - 1
    rows = [[number] for number in coef] if width == 1 else coef
    require(are(list, rows) and set(map(len, rows)) == {width}, "an action lacks a coefficient")
    require(all(are(int | float, row) for row in rows), "a coefficient is not a number")
    axes = list(map(_axis, entries, read_variables(entries)))
    require(are(list, terms), "a term is not a list")
    products = [tuple(_factor(factor, axes) for factor in term) for term in terms]
    require(all(len(dict(p)) == len(p) for p in products), "a term repeats a covariate")
    return SieveRule(sieve=Sieve(axes=axes, products=products), coef=np.array(coef, float))


def _describe(axis: Axis) -> dict[str, Any]:
    entry = write_variable(axis.variable)
    if axis.variable.levels is not None:
        return entry
    return entry | {"knots": list(axis.knots), "degree": "linear" if axis.linear else axis.width}


def _axis(entry: Any, variable: Variable) -> Axis:
    if variable.levels is not None:
        return Axis(variable=variable, width=len(variable.levels) - 1)
    name = variable.name
    match entry:
        case {"knots": [_, _, *_] as knots, "degree": degree} if are(int | float, knots):
            require(
                all(a < b for a, b in pairwise(map(float, knots))), f"{name!r} has unordered knots"
            )
            span = float(knots[-1]) - float(knots[0])
            require(1e-300 < span < 1e300, f"{name!r} has a range that cannot be scaled")
            linear = degree == "linear"
            require(
                linear or (type(degree) is int and 0 < degree < MOST_K),
                f"{name!r} has a bad degree",
            )
            width = 1 if linear else degree
            return Axis(
                variable=variable,
                width=width,
                knots=tuple(map(float, knots)),
                linear=linear,
            )
    raise ValueError(f"{name!r} has neither levels nor knots")


def _factor(factor: Any, axes: list[Axis]) -> tuple[int, int]:
    match factor:
        case [int(axis), int(column)] if 0 <= axis < len(axes) and 0 <= column < axes[axis].width:
            return int(axis), int(column)
    raise ValueError("a term refers to a column that does not exist")
