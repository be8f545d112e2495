"""Transforms as plain data, so that loading a rule runs no code from its file.

A tree is a number, a string, ``{"column": name}`` or ``{"op": name, "args": [trees]}``.
"""

import ast
import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
import patsy.state

from surrpolicy.errors import PolicyError
from surrpolicy.formula.expression import COLUMNS, Code, Term

_ONE = "abs ceil exp expm1 floor log log10 log1p log2 negative sign sqrt square cbrt"
_ONE += " arcsinh sin cos tanh isnan logical_not"
_TWO = "add subtract multiply divide floor_divide mod power minimum maximum"
_TWO += " less less_equal greater greater_equal logical_and logical_or"
OPERATIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _ONE.split()},
    **{name: (getattr(np, name), 2) for name in _TWO.split()},
    "equal": (operator.eq, 2),
    "not_equal": (operator.ne, 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_SYNTAX = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
}
_LOGICAL = {"logical_and", "logical_or", "logical_not"}
_TRUTHS = _LOGICAL | {
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "equal",
    "not_equal",
    "isnan",
}
_MOST_DEPTH = 100


@dataclass(frozen=True, eq=False)
class Tree:
    """A checked tree, to be called like a term's code."""

    root: Any

    def __call__(self, columns: Mapping[Hashable, pd.Series]) -> Any:
        return _evaluate(self.root, columns)


def to_tree(term: Term) -> Any:
    """A term's code as a tree, refused if it goes beyond the fixed operations."""
    if not isinstance(term.code, Code):
        return term.code.root if isinstance(term.code, Tree) else None
    try:
        return _convert(ast.parse(term.code.source, mode="eval").body, term.code.scope())
    except (LookupError, AttributeError, ValueError):
        raise PolicyError(
            f"A rule that uses {term.name!r} cannot be saved: its file may hold only arithmetic, "
            "comparisons, center, standardize and NumPy's common functions, such as np.log1p. Make "
            "that term a column and fit again."
        ) from None


def tree_columns(tree: Any, depth: int = 0) -> list[Hashable]:
    """The columns that a tree reads. Raises ``ValueError`` if it is not a tree."""
    match tree:
        case float() | int() | str():
            return []
        case {"column": str() | int() as name}:
            return [name]
        case {"op": str(name), "args": list(args)} if depth < _MOST_DEPTH:
            if name in OPERATIONS and OPERATIONS[name][1] == len(args):
                return [column for part in args for column in tree_columns(part, depth + 1)]
    raise ValueError("a transform is not one of those allowed")


def _evaluate(tree: Any, columns: Mapping[Hashable, pd.Series]) -> Any:
    if not isinstance(tree, dict):
        return tree if isinstance(tree, str) else np.float64(tree)
    if "column" in tree:
        return columns[tree["column"]].to_numpy()
    return OPERATIONS[tree["op"]][0](*(_evaluate(part, columns) for part in tree["args"]))


def _apply(name: str, *args: Any) -> dict[str, Any]:
    if OPERATIONS[name][1] != len(args):
        raise ValueError(name)
    # On integers, & and | work bit by bit, which the logical operations would not reproduce.
    if name in _LOGICAL and not all(isinstance(a, dict) and a.get("op") in _TRUTHS for a in args):
        raise ValueError(name)
    return {"op": name, "args": list(args)}


def _convert(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    match node:
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=key)) if (
            name == COLUMNS
        ):
            return {"column": key}
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _apply(_SYNTAX[type(op)], _convert(left, scope), _convert(right, scope))
        case ast.UnaryOp(op, operand):
            return _apply(_SYNTAX[type(op)], _convert(operand, scope))
        case ast.Call():
            return _convert_call(node, scope)
    value = node.value if isinstance(node, ast.Constant) else _resolve(node, scope)
    if isinstance(value, Real) and np.isfinite(float(value)):
        return float(value)
    if isinstance(value, str):
        return value
    raise ValueError(value)


def _convert_call(node: ast.Call, scope: Mapping[str, Any]) -> Any:
    function, args = _resolve(node.func, scope), [_convert(part, scope) for part in node.args]
    if isinstance(
        getattr(function, "__self__", None), patsy.state.Center | patsy.state.Standardize
    ):
        options = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
        # Both transforms are straight lines, so two distant points fix them.
        at_zero, far = function(np.array([0.0, 2.0**40]), *args[1:], **options)
        return _apply("add", _apply("multiply", args[0], (far - at_zero) / 2.0**40), at_zero)
    if node.keywords:
        raise ValueError(node.keywords)
    if function is patsy.builtins.I:
        return args[0]
    names = {id(known): name for name, (known, _) in OPERATIONS.items()} | {id(abs): "abs"}
    return _apply(names[id(function)], *args)


def _resolve(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_resolve(node.value, scope), node.attr)
    if isinstance(node, ast.Name):
        return scope[node.id]
    raise ValueError(node)
