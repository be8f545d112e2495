"""The saved-rule format, which docs/saving.md specifies."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError
from surrpolicy.formula.expression import Term
from surrpolicy.formula.portable import from_json, to_json
from surrpolicy.formula.tree import columns_of
from surrpolicy.rules.digest import Digest
from surrpolicy.rules.learner import Rule
from surrpolicy.rules.sieve.design import MOST_K
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.sieve.terms import Axis, Sieve
from surrpolicy.rules.tree.rule import TreeRule
from surrpolicy.rules.tree.saved import is_number, node_as_json, node_from_json

FORMAT = "surrpolicy rule"
VERSION = 2
MOST_BYTES = 20_000_000
_MOST_TERMS = 25_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Content:
    """What a file holds."""

    function: Rule
    labels: tuple[Any, ...]
    budget: float | None
    digest: Digest | None


def write(path: str | PathLike[str], saved: Content) -> None:
    """Write beside the target and rename, so that a failure leaves any old file whole."""
    rule = {
        "labels": list(saved.labels),
        **_write_function(saved.function),
        "budget": saved.budget,
        "digest": None if saved.digest is None else saved.digest.as_json(),
    }
    try:
        _rebuild(json.loads(json.dumps(rule, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise PolicyError(
            f"The rule cannot be saved in a form that would load: {error}. Its columns need names "
            "that are text or whole numbers, and its labels must be finite."
        ) from None
    content = {"format": FORMAT, "version": VERSION, "sha256": checksum(rule), "rule": rule}
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save the rule in.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            json.dump(content, file, indent=1, allow_nan=False)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # The draft's name would mean nothing to the user.
        del error.filename2
        raise
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | PathLike[str]) -> Content:
    """The rule in a file, all checked."""
    with Path(path).expanduser().open("rb") as file:
        raw = file.read(MOST_BYTES + 1)
    try:
        _require(len(raw) <= MOST_BYTES, f"it is larger than {MOST_BYTES:,} bytes")
        match json.loads(raw):
            case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
                raise PolicyError(
                    f"{os.fspath(path)!r} is a rule of format {version}, and this surrpolicy "
                    f"reads up to format {VERSION}. Upgrade surrpolicy."
                )
            case {"format": name, "version": 1 | 2, "sha256": digest, "rule": rule} if (
                name == FORMAT
            ):
                _require(digest == checksum(rule), "its checksum does not match its content")
                return _rebuild(rule)
        raise ValueError("it lacks the format's header")
    except PolicyError:
        raise
    except (ValueError, RecursionError, OverflowError) as error:
        raise PolicyError(
            f"{os.fspath(path)!r} is damaged or is not a saved rule: {error}. Save the rule again."
        ) from None


def checksum(rule: Any) -> str:
    """A digest of the rule that ignores the file's layout."""
    return hashlib.sha256(json.dumps(rule, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _describe_variable(variable: Variable) -> dict[str, Any]:
    term = variable.term
    entry = {"name": term.name, "value": to_json(term), "optional": list(term.optional)}
    if variable.trimmed:
        entry["trimmed"] = list(variable.trimmed)
    return entry if variable.levels is None else entry | {"levels": list(variable.levels)}


def _describe(axis: Axis) -> dict[str, Any]:
    entry = _describe_variable(axis.variable)
    if axis.variable.levels is not None:
        return entry
    return entry | {"knots": list(axis.knots), "degree": "linear" if axis.linear else axis.width}


def _write_function(function: Rule) -> dict[str, Any]:
    if isinstance(function, SieveRule):
        return {
            "kind": "sieve",
            "covariates": [_describe(axis) for axis in function.sieve.axes],
            "terms": [[list(factor) for factor in term] for term in function.sieve.products],
            "coefficients": function.coef.tolist(),
        }
    if isinstance(function, TreeRule):
        return {
            "kind": "tree",
            "covariates": [_describe_variable(variable) for variable in function.variables],
            "tree": node_as_json(function.root, list(function.covariates)),
            "price": function.price,
        }
    raise PolicyError(
        "A rule file holds no code, so it cannot hold random features, an estimator of yours or a "
        "learner of your own. Keep this rule with pickle."
    )


def _rebuild(rule: Any) -> Content:
    """Format 1 is a sieve without the keys ``kind``, ``budget`` and ``digest``."""
    match rule:
        case {"labels": [no, yes]} if _are(str | int | float, [no, yes]) and no != yes:
            kind, budget, digest = rule.get("kind", "sieve"), rule.get("budget"), rule.get("digest")
        case _:
            raise ValueError("its labels are not two values")
    _require(isinstance(kind, str) and kind in _READERS, "its kind is unknown")
    share = isinstance(budget, int | float) and 0 < budget <= 1
    _require(budget is None or share, "its budget is not a share")
    return Content(
        function=_READERS[kind](rule),
        labels=(no, yes),
        budget=budget,
        digest=None if digest is None else Digest.from_json(digest),
    )


def _read_sieve(rule: Any) -> SieveRule:
    match rule:
        case {
            "covariates": list(entries),
            "terms": list(terms),
            "coefficients": list(coef),
        }:
            pass
        case _:
            raise ValueError("a part of the rule is missing")
    _require(0 < len(coef) == len(terms) <= _MOST_TERMS, "its terms and coefficients do not match")
    _require(_are(int | float, coef), "a coefficient is not a number")
    axes = [_axis(entry) for entry in entries]
    _require(len({axis.variable.name for axis in axes}) == len(axes), "a covariate is repeated")
    _require(_are(list, terms), "a term is not a list")
    products = [tuple(_factor(factor, axes) for factor in term) for term in terms]
    _require(all(len(dict(p)) == len(p) for p in products), "a term repeats a covariate")
    return SieveRule(sieve=Sieve(axes=axes, products=products), coef=np.array(coef, float))


def _read_tree(rule: Any) -> TreeRule:
    match rule:
        case {"covariates": list(entries), "tree": tree, "price": price} if is_number(price):
            variables = [_variable(entry) for entry in entries]
        case _:
            raise ValueError("a part of the rule is missing")
    _require(len({v.name for v in variables}) == len(variables), "a covariate is repeated")
    return TreeRule.of(node_from_json(tree, variables, len(rule["labels"])), variables, price)


_READERS: dict[str, Callable[[Any], Rule]] = {"sieve": _read_sieve, "tree": _read_tree}


def _variable(entry: Any) -> Variable:
    match entry:
        case {"name": str(name), "value": dict(tree), "optional": list(optional)}:
            columns = columns_of(code := from_json(tree))
        case _:
            raise ValueError("a covariate lacks its name or value")
    _require(bool(columns), f"{name!r} uses no column")
    _require(all(column in columns for column in optional), f"{name!r} has a bad optional column")
    term = Term(
        name=name,
        columns=columns,
        code=None if tree.keys() == {"column"} else code,
        categorical="levels" in entry,
        optional=tuple(optional),
    )
    match entry:
        case {"levels": list(levels)} if (
            _are(str | int | float, levels) and 1 < len(set(levels)) == len(levels) <= 1000
        ):
            trimmed = entry.get("trimmed", [])
            labels = isinstance(trimmed, list) and _are(str | int | float, trimmed)
            _require(labels, f"{name!r} has bad trimmed levels")
            return Variable(term=term, levels=tuple(levels), trimmed=tuple(trimmed))
    _require("levels" not in entry, f"{name!r} has bad levels")
    return Variable(term=term)


def _axis(entry: Any) -> Axis:
    variable = _variable(entry)
    if variable.levels is not None:
        return Axis(variable=variable, width=len(variable.levels) - 1)
    name = variable.name
    match entry:
        case {"knots": [_, _, *_] as knots, "degree": degree} if _are(int | float, knots):
            _require(
                all(a < b for a, b in pairwise(map(float, knots))), f"{name!r} has unordered knots"
            )
            span = float(knots[-1]) - float(knots[0])
            _require(1e-300 < span < 1e300, f"{name!r} has a range that cannot be scaled")
            linear = degree == "linear"
            _require(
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


def _are(kind: Any, values: list[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
