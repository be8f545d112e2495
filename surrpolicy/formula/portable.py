"""An expression tree as JSON and back. Only the fixed operations pass, so a file runs no code."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from surrpolicy.errors import PolicyError
from surrpolicy.formula.expression import Term
from surrpolicy.formula.operations import OPERATIONS
from surrpolicy.formula.tree import Call, Column

_MOST_DEPTH = 100


def to_json(term: Term) -> Any:
    """A term's tree as plain data, refused if it goes beyond the fixed operations."""
    try:
        data = _plain(Column(term.columns[0]) if term.code is None else term.code)
        if term.code is not None:
            from_json(data)
    except ValueError:
        raise PolicyError(
            f"A rule that uses {term.name!r} cannot be saved: its file may hold only arithmetic, "
            "comparisons, center, standardize and the common functions of NumPy and pandas, such "
            "as np.log1p and fillna. Make that term a column and fit again."
        ) from None
    return data


def from_json(data: Any, depth: int = 0) -> Any:
    """The tree that plain data describes. Raises ``ValueError`` if it describes none."""
    match data:
        case {"column": str() | int() as name, **rest} if not rest:
            return Column(name)
        case {"column": str() | int() as name, "type": "int" | "bool" as kind} if len(data) == 2:
            return Column(name, kind)
        case {"op": str(name), "args": list(args)} if len(data) == 2 and depth < _MOST_DEPTH:
            if name in OPERATIONS and OPERATIONS[name].arity == len(args):
                return Call(name, tuple(from_json(part, depth + 1) for part in args))
        case list() if depth:
            return list(map(_scalar, data))
        case _ if depth:
            return _scalar(data)
    raise ValueError("a transform is not one of those allowed")


def _scalar(data: Any) -> Any:
    match data:
        case int() if abs(data) >= 2**64:
            return float(data)
        case None | int() | float() | str():
            return data
        case {"number": "inf" | "-inf" | "nan" as text} if len(data) == 1:
            return float(text)
    raise ValueError("a transform is not one of those allowed")


def _plain(node: Any) -> Any:
    match node:
        case Column(name, kind):
            return {"column": name} if kind == "float" else {"column": name, "type": kind}
        case Call(str(name), args):
            return {"op": name, "args": list(map(_plain, args))}
        case np.ndarray() | np.generic():
            return _plain(node.tolist())
        case list() | tuple() | range():
            return list(map(_plain, node))
        case set() | frozenset():
            return _plain(sorted(node, key=repr))
        case None | str() | Integral():
            return node
        case Real():
            return float(node) if np.isfinite(float(node)) else {"number": str(float(node))}
    raise ValueError(node)
