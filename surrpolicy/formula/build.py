"""From Python's syntax to the expression tree, settling what each name stands for."""

import ast
import importlib
import operator
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from inspect import signature
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import patsy.builtins

from surrpolicy.errors import PolicyError
from surrpolicy.formula.logic import BRACKETS
from surrpolicy.formula.names import Names, column_name
from surrpolicy.formula.operations import FUNCTIONS, METHODS, OPERATIONS
from surrpolicy.formula.tree import Call, Column, evaluate

# The fixed operation for each sign, and Python's own, which suits constants such as lists.
_SIGNS: dict[type, tuple[str | None, Any]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("mod", operator.mod),
    ast.Pow: ("power", operator.pow),
    ast.USub: ("negative", operator.neg),
    ast.BitAnd: ("and", operator.and_),
    ast.BitOr: ("or", operator.or_),
    ast.Invert: ("not", operator.invert),
    ast.Not: ("not", operator.not_),
}
_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_ORDERINGS = {"less", "less_equal", "greater", "greater_equal"}
_TYPES = {"str": (str, "string"), "int": (int, "int64"), "float": (float, "float64")}
_TYPES |= {"bool": (bool, "boolean")}
_PLAIN = (int, float, str, list, tuple, dict, set, range, slice, np.ndarray, np.generic)


@dataclass(frozen=True, eq=False)
class Builder:
    """Builds trees. The fixed operations are used wherever they mean what was written."""

    names: Names

    def build(self, node: ast.expr) -> Any:
        """The tree of an expression."""
        if (name := column_name(node)) is not None:
            return self.names.value(name, quoted=isinstance(node, ast.Call))
        match node:
            case ast.Constant(value):
                return value
            case ast.BinOp(_, ast.BitXor(), ast.Constant(int() | float())):
                power = ast.unparse(node).replace(" ^ ", "**")
                raise PolicyError(f"In Python, ^ is not a power. Write {power}.")
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return self._signed(sign, self.build(left), self.build(right))
            case ast.UnaryOp(sign, operand) if type(sign) in _SIGNS:
                return self._signed(sign, self.build(operand))
            case ast.BoolOp(sign, values):
                join = "and" if isinstance(sign, ast.And) else "or"
                return reduce(lambda *pair: Call(join, pair), map(self.build, values))
            case ast.Compare(left, signs, rights) if not {ast.Is, ast.IsNot} & {*map(type, signs)}:
                return self._chain([left, *rights], signs)
            case ast.Call(function, args, keywords) if _spelled_out(node):
                options = {str(word.arg): self.build(word.value) for word in keywords}
                return self._call(function, tuple(map(self.build, args)), options)
            case ast.Attribute(owner, attribute):
                return self._attribute(owner, attribute)
            case ast.Subscript(ast.Attribute(owner, "str"), ast.Slice(start, stop, None)):
                ends = (None if end is None else self.build(end) for end in (start, stop))
                return Call("str.slice", (self.build(owner), *ends))
            case ast.Subscript(ast.Attribute(owner, "str"), ast.Constant() | ast.UnaryOp() as at):
                return Call("str.get", (self.build(owner), self.build(at)))
            case ast.Subscript(owner, index):
                return _folded(operator.getitem, self.build(owner), self.build(index))
            case ast.Slice(start, stop, step):
                return _folded(slice, *(end and self.build(end) for end in (start, stop, step)))
            case ast.List(items) | ast.Tuple(items) if ast.Starred not in map(type, items):
                kind = list if isinstance(node, ast.List) else tuple
                return _folded(_collect, kind, *map(self.build, items))
        return self._inline(node)

    def _signed(self, sign: ast.AST, *args: Any) -> Any:
        name, python = _SIGNS[type(sign)]
        if not any(map(_varies, args)):
            return _folded(python, *args)
        if name in ("and", "or") and not all(map(_varies, args)):
            raise PolicyError(f"& or | has a constant on one side. {BRACKETS}.")
        return self._operation(name, args)

    def _chain(self, sides: list[ast.expr], signs: list[ast.cmpop]) -> Call:
        joined = (
            isinstance(getattr(side, "op", 0), ast.BitAnd | ast.BitOr) for side in sides[1:-1]
        )
        if any(joined):
            raise PolicyError(f"& and | bind more tightly than comparisons. {BRACKETS}.")
        links = []
        for sign, pair in zip(signs, pairwise(map(self.build, sides)), strict=True):
            listed = isinstance(sign, ast.Eq | ast.NotEq) and isinstance(pair[1], list | tuple)
            if listed or isinstance(sign, ast.In | ast.NotIn):
                found = Call("isin", pair)
                links.append(found if isinstance(sign, ast.Eq | ast.In) else Call("not", (found,)))
            else:
                links.append(self._operation(_COMPARISONS[type(sign)], pair))
        return reduce(lambda *pair: Call("and", pair), links)

    def _call(self, callee: ast.expr, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if isinstance(callee, ast.Name):
            function = self.names.function(callee.id)
        else:
            function = self.build(callee)
        if isinstance(function, Call):
            method = self._method(function, args, options)
            return method or Call(operator.call, (function, *args), options)
        if function is patsy.builtins.I and len(args) == 1:
            return args[0]
        if not any(map(_varies, (*args, *options.values()))):
            return _folded(function, *args, **options)
        if function is np.reciprocal and len(args) == 1:
            return Call("divide", (1.0, *args))  # NumPy's would round a whole number's to 0.
        if isinstance(function, np.ufunc) or hasattr(function, "__patsy_stateful_transform__"):
            args = tuple(map(_counted, args))
        name = next((name for known, name in FUNCTIONS.items() if known is function), None)
        if name == "cut" and np.isscalar(options.get("bins", args[1] if len(args) > 1 else 0)):
            name = None  # A number of bins takes its edges from the rows.
        if not callable(function):
            raise PolicyError(f"{ast.unparse(callee)!r} is not a function.")
        return self._fixed(name, args, options) or Call(function, args, options)

    def _method(self, bound: Call, args: tuple[Any, ...], options: dict[str, Any]) -> Call | None:
        """A call of a Series' method as fixed operations, if it is one of them."""
        if bound.function is not getattr:
            return None
        owner, method = bound.args
        if isinstance(owner, Call) and owner.function is getattr and owner.args[1] == "str":
            owner, method = owner.args[0], f"str.{method}"
        match method, args, len(options):
            case "between", (low, high), 0:
                ends = (self._operation("less_equal", p) for p in ((low, owner), (owner, high)))
                return Call("and", tuple(ends))
            case "clip", _, _ if any(map(_varies, (*args, *options.values()))):
                return None  # Unlike NumPy, pandas ignores a bound that is missing.
            case "map", (table,), 0 if type(table) is dict:
                return Call("map", (owner, list(table), list(table.values())))
            case "astype", (str() | type() as dtype,), 0:
                for name, others in _TYPES.items():
                    if dtype in (name, *others):
                        return Call("astype", (owner, name))
        return self._fixed(METHODS.get(method), (owner, *args), options)

    def _fixed(self, name: str | None, args: tuple[Any, ...], options: Any) -> Call | None:
        """The operation with its arguments in order, if it takes them."""
        if name is None:
            return None
        if name in ("clip", "round", "fillna", "cut"):
            try:
                bound = signature(OPERATIONS[name].function).bind(*args, **options)
            except TypeError:
                return None
            bound.apply_defaults()
            args, options = bound.args, {}
        if options or len(args) != OPERATIONS[name].arity:
            return None
        return self._operation(name, args)

    def _operation(self, name: Any, args: tuple[Any, ...]) -> Call:
        if name in _ORDERINGS:
            args = tuple(map(self._in_order, args))
        elif name not in ("and", "or", "not", "where", "fillna"):
            args = tuple(map(_counted, args))
        return Call(name, args)

    def _in_order(self, node: Any) -> Any:
        """An ordered category with its order, which new data may lack."""
        column = node.args[0] if _is_filled(node) else node
        order = self.names.order(column.name) if isinstance(column, Column) else None
        return node if order is None else Call("ordered", (node, order))

    def _attribute(self, owner: ast.expr, attribute: str) -> Any:
        # A column named np must not hide the module.
        if hasattr(module := self.names.module(getattr(owner, "id", "")), attribute) and module:
            return getattr(module, attribute)
        if isinstance(built := self.build(owner), Column) and attribute == "cat":
            built = Call("ordered", (built, self.names.categories(built.name)))
        return _folded(getattr, built, attribute)

    def _inline(self, node: ast.expr) -> Any:
        """Any other Python, such as a lambda, as a function of the names that it uses."""
        node, words = deepcopy(node), dict[str, Any]()
        own = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)} | {
            part.id
            for part in ast.walk(node)
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
        }
        for part in ast.walk(node):  # Parents come first.
            match part:
                case ast.Call(ast.Name("Q")):
                    word = f"_column{len(words)}"
                    words[word] = self.build(part)
                    part.func, part.args = ast.Name("I"), [ast.Name(word)]
                    words["I"] = patsy.builtins.I
                case ast.Call(ast.Name(word)) if word not in own:
                    words.setdefault(word, self.names.function(word))
                case ast.Attribute(ast.Name(word)) if word not in own and self.names.module(word):
                    words.setdefault(word, self.names.module(word))
                case ast.Name(word) if word not in own and word not in words:
                    words[word] = self.names.value(word)
        modules = {w: words.pop(w).__name__ for w in [*words] if isinstance(words[w], ModuleType)}
        return _folded(_run, ast.unparse(node), modules, **words)


def _run(source: str, modules: Mapping[str, str], /, **words: Any) -> Any:
    return eval(source, {w: importlib.import_module(m) for w, m in modules.items()} | words)


def _collect(kind: type, *items: Any) -> Any:
    return kind(items)


def _folded(function: Any, /, *args: Any, **options: Any) -> Any:
    """The call, or its value if that is a constant that can be kept."""
    call = Call(function, args, options)
    if any(map(_varies, (*args, *options.values()))):
        return call
    value = evaluate(call, {})
    return value if function is getattr or isinstance(value, _PLAIN) else call


def _varies(node: Any) -> bool:
    return isinstance(node, Column | Call)


def _is_filled(node: Any) -> bool:
    return isinstance(node, Call) and node.function == "fillna"


def _counted(node: Any) -> Any:
    """A column of true and false as 1 and 0, so that two of them add up to 2."""
    if _is_filled(node):
        return replace(node, args=(_counted(node.args[0]), *node.args[1:]))
    return replace(node, kind="int") if isinstance(node, Column) and node.kind == "bool" else node


def _spelled_out(call: ast.Call) -> bool:
    """Whether a call has neither ``*`` nor ``**`` among its arguments."""
    return ast.Starred not in map(type, call.args) and all(word.arg for word in call.keywords)
