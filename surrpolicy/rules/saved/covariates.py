"""The covariates in a rule file."""

from typing import Any

from surrpolicy.data.variables import Variable
from surrpolicy.formula.expression import Term
from surrpolicy.formula.portable import from_json, to_json
from surrpolicy.formula.tree import columns_of
from surrpolicy.rules.saved.checks import are, require


def write_variable(variable: Variable) -> dict[str, Any]:
    """How a covariate is made from the columns."""
    term = variable.term
    entry = {"name": term.name, "value": to_json(term), "optional": list(term.optional)}
    if variable.trimmed:
        entry["trimmed"] = list(variable.trimmed)
    return entry if variable.levels is None else entry | {"levels": list(variable.levels)}


def read_variables(entries: list[Any]) -> list[Variable]:
    """The covariates of a list of entries."""
    variables = [_variable(entry) for entry in entries]
    require(len({v.name for v in variables}) == len(variables), "a covariate is repeated")
    return variables


def _variable(entry: Any) -> Variable:
    match entry:
        case {"name": str(name), "value": dict(tree), "optional": list(optional)}:
            columns = columns_of(code := from_json(tree))
        case _:
            raise ValueError("a covariate lacks its name or value")
    require(bool(columns), f"{name!r} uses no column")
    require(all(column in columns for column in optional), f"{name!r} has a bad optional column")
    term = Term(
        name=name,
        columns=columns,
        code=None if tree.keys() == {"column"} else code,
        categorical="levels" in entry,
        optional=tuple(optional),
    )
    match entry:
        case {"levels": list(levels)} if (
            are(str | int | float, levels) and 1 < len(set(levels)) == len(levels) <= 1000
        ):
            trimmed = entry.get("trimmed", [])
            labels = isinstance(trimmed, list) and are(str | int | float, trimmed)
            require(labels, f"{name!r} has bad trimmed levels")
            return Variable(term=term, levels=tuple(levels), trimmed=tuple(trimmed))
    require("levels" not in entry, f"{name!r} has bad levels")
    return Variable(term=term)
