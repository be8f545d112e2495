"""Transforms as plain data, so that loading a rule runs no code from its file.

A tree is a number, a string, ``{"column": name}`` or ``{"op": name, "args": [trees]}``.
"""

import ast
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
import patsy.state

from surrpolicy.errors import PolicyError
from surrpolicy.formula import operators
from surrpolicy.formula.code import COLUMNS, Code
from surrpolicy.formula.expression import Term

_ONE = "abs ceil exp expm1 floor log log10 log1p log2 negative sign sqrt square cbrt"
_ONE += " arcsinh sin cos tanh isnan logical_not"
_TWO = "add subtract multiply divide floor_divide mod power minimum maximum logical_and logical_or"
_COMPARISONS = "equal not_equal less less_equal greater greater_equal"
OPERATIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _ONE.split()},
    **{name: (getattr(np, name), 2) for name in _TWO.split()},
    **{name: (getattr(operators, name), 2) for name in _COMPARISONS.split()},
    "and": (operators.both, 2),
    "or": (operators.either, 2),
    "not": (operators.negation, 1),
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
}
# On text these repeat or format it, so that a short file could ask for any amount of memory.
_NOT_ON_TEXT = {"multiply", "mod", "square", "power"}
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
        tree = _convert(ast.parse(term.code.source, mode="eval").body, term.code.scope())
        tree_columns(tree)
    except (LookupError, AttributeError, TypeError, ValueError):
        raise PolicyError(
            f"A rule that uses {term.name!r} cannot be saved: its file may hold only arithmetic, "
            "comparisons, center, standardize and NumPy's common functions, such as np.log1p. Make "
            "that term a column and fit again."
        ) from None
    return tree


def tree_columns(tree: Any, depth: int = 0) -> list[Hashable]:
    """The columns that a tree reads. Raises ``ValueError`` if it is not a tree."""
    match tree:
        case float() | int() | str() if depth:
            return []
        case {"column": str() | int() as name} if len(tree) == 1:
            return [name]
        case {"op": str(name), "args": list(args)} if len(tree) == 2 and depth < _MOST_DEPTH:
            if name in OPERATIONS and OPERATIONS[name][1] == len(args):
                return [column for part in args for column in tree_columns(part, depth + 1)]
    raise ValueError("a transform is not one of those allowed")


def _evaluate(tree: Any, columns: Mapping[Hashable, pd.Series]) -> Any:
    if not isinstance(tree, dict):
        return tree if isinstance(tree, str) else np.float64(tree)
    if "column" in tree:
        return columns[tree["column"]].to_numpy()
    args = [_evaluate(part, columns) for part in tree["args"]]
    if tree["op"] in _NOT_ON_TEXT and any(np.asarray(x).dtype.kind in "OU" for x in args):
        raise ValueError(f"{tree['op']} needs numbers, not text")
    if tree["op"] == "negative" and np.asarray(args[0]).dtype == bool:
        return ~args[0]  # As pandas does.
    return OPERATIONS[tree["op"]][0](*args)


def _apply(name: str, *args: Any) -> dict[str, Any]:
    if OPERATIONS[name][1] != len(args):
        raise ValueError(name)
    return {"op": name, "args": list(args)}


def _convert(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    match node:
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=key)) if (
            name == COLUMNS
        ):
            return {"column": key}
        case ast.BinOp(left, op, right):
            return _apply(_SYNTAX[type(op)], _convert(left, scope), _convert(right, scope))
        case ast.UnaryOp(op, operand):
            return _apply(_SYNTAX[type(op)], _convert(operand, scope))
        case ast.Call():
            return _convert_call(node, scope)
    value = node.value if isinstance(node, ast.Constant) else _resolve(node, scope)
    if isinstance(value, Real | np.bool_) and np.isfinite(float(value)):
        return float(value)
    if isinstance(value, str):
        return value
    raise ValueError(value)


def _convert_call(node: ast.Call, scope: Mapping[str, Any]) -> Any:
    function, args = _resolve(node.func, scope), [_convert(part, scope) for part in node.args]
    learned = getattr(function, "__self__", None)
    if isinstance(learned, patsy.state.Center):
        return _apply("add", *args, function(np.zeros(1)).item())
    if isinstance(learned, patsy.state.Standardize):
        options = {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
        return _standardised(learned, *args, **options)
    if node.keywords:
        raise ValueError(node.keywords)
    if function is patsy.builtins.I:
        return args[0]
    names = {id(known): name for name, (known, _) in OPERATIONS.items()} | {id(abs): "abs"}
    return _apply(names[id(function)], *args)


def _standardised(
    learned: Any, tree: Any, center: bool = True, rescale: bool = True, ddof: float = 0
) -> Any:
    mean = learned.current_mean.item() if center else 0.0
    spread = np.sqrt(learned.current_M2 / (learned.current_n - ddof)).item() if rescale else 1.0
    return _apply("divide", _apply("subtract", tree, mean), spread)


def _resolve(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_resolve(node.value, scope), node.attr)
    if isinstance(node, ast.Name):
        return scope[node.id]
    raise ValueError(node)
