"""The Python code of a term, and what each name in it stands for."""

import ast
import builtins
import importlib
from collections.abc import Collection, Hashable, Mapping, Sized
from copy import copy
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from surrpolicy.errors import PolicyError
from surrpolicy.formula import operators
from surrpolicy.formula.columns import require_column
from surrpolicy.formula.legendre import legendre

COLUMNS = "_columns"
_OPERATORS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.BitAnd: "both",
    ast.BitOr: "either",
    ast.Invert: "negation",
}
_METHODS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "isin": "among",
}
PROVIDED: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "legendre": legendre,
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{f"_{name}": getattr(operators, name) for name in [*_OPERATORS.values(), "among"]},
}
_MOST_CONSTANTS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Code:
    """Python code on ``_columns``, the names it takes from its caller, and what patsy learned.

    patsy's objects and modules refuse to be pickled, so both are kept as plain values.
    """

    source: str
    names: Mapping[str, Any]
    modules: Mapping[str, str]
    stateful: frozenset[str] = frozenset()
    learned: Mapping[str, tuple[type, dict[str, Any]]] = field(default_factory=dict)

    def __call__(self, columns: Mapping[Hashable, pd.Series]) -> Any:
        return eval(self.source, {**self.scope(), COLUMNS: columns})

    def scope(self) -> dict[str, Any]:
        """What each name in the source stands for."""
        scope = {name: importlib.import_module(module) for name, module in self.modules.items()}
        for name, (kind, state) in self.learned.items():
            scope[name] = kind()
            vars(scope[name]).update(state)
        return {**PROVIDED, **self.names, **scope}

    def learn(self, columns: Mapping[Hashable, pd.Series]) -> "Code":
        """The code with its stateful transforms, such as ``center``, fitted to these columns."""
        if not self.stateful:
            return self
        factor, state = patsy.EvalFactor(self.source), dict[str, Any]()
        for sweep in range(
            factor.memorize_passes_needed(state, patsy.EvalEnvironment([self.scope()]))
        ):
            factor.memorize_chunk(state, sweep, {COLUMNS: columns})
            factor.memorize_finish(state, sweep)
        return Code(
            source=state["eval_code"],
            names={name: self.names[name] for name in self.names.keys() - self.stateful},
            modules=self.modules,
            learned={
                name: (type(t), _in_doubles(vars(t))) for name, t in state["transforms"].items()
            },
        )


def _in_doubles(state: dict[str, Any]) -> dict[str, Any]:
    """patsy's long doubles as floats, so that a saved rule repeats its arithmetic exactly."""
    long = [key for key, value in state.items() if getattr(value, "dtype", "") == np.longdouble]
    return state | {key: state[key].astype(float) for key in long}


def column_name(tree: ast.AST) -> Hashable | None:
    """The column that a bare name or a ``Q()`` stands for."""
    match tree:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=label)], keywords=[]):
            return label
        case ast.Call(func=ast.Name(id="Q")):
            raise PolicyError(f'{ast.unparse(tree)} must hold one name in quotes, as in Q("a b").')
    return None


def is_vector(value: Any, rows: int | None = None) -> bool:
    """Whether a variable looks like data, and not like a few constants such as bin edges."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return True
    if isinstance(value, str | Mapping | set | frozenset | type) or not np.iterable(value):
        return False
    return isinstance(value, Sized) and (len(value) > _MOST_CONSTANTS or len(value) == rows)


def invoke(function: str, *arguments: ast.expr) -> ast.expr:
    """A call of one of the checked operators."""
    return ast.Call(ast.Name(f"_{function}", ast.Load()), list(arguments), [])


class Binder(ast.NodeTransformer):
    """Points column names at ``_columns`` and records the other names that the code needs."""

    def __init__(
        self, columns: Collection[Hashable], scope: Mapping[str, Any], rows: int | None
    ) -> None:
        self.used: dict[Hashable, None] = {}
        self.names: dict[str, Any] = {}
        self._columns, self._scope, self._rows = columns, scope, rows
        self._modules: dict[str, str] = {}
        self._own: set[str] = set()

    def bind(self, tree: ast.expr) -> Code:
        """The code of an expression."""
        self._own = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        tree = self.visit(tree)
        values, words = PROVIDED | self.names, {getattr(n, "id", "") for n in ast.walk(tree)}
        stateful = {w for w in words if hasattr(values.get(w), "__patsy_stateful_transform__")}
        code = Code(source=ast.unparse(tree), names=self.names, modules=self._modules)
        return replace(code, stateful=frozenset(stateful))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := column_name(node)) is not None:
            return self._column(name)
        if not isinstance(function := node.func, ast.Name):
            return self.generic_visit(node)
        # A column named C or I must not hide the function.
        self._look_up(function.id, called=True)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = getattr(node.value, "id", "")
        # Nor must a column named np hide the module.
        if isinstance(module := self._scope.get(name, PROVIDED.get(name)), ModuleType) and (
            hasattr(module, node.attr)
        ):
            self._modules[name] = module.__name__
            return node
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._own:
            return node
        if node.id in self._columns:
            return self._column(node.id)
        self._look_up(node.id, called=False)
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        match node := super().generic_visit(node):
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if isinstance(op, ast.BitAnd | ast.BitOr) and ast.Constant in map(
                    type, (left, right)
                ):
                    raise PolicyError(f"& or | has a constant on one side. {operators.BRACKETS}.")
                if type(op) in _OPERATORS:
                    return invoke(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(ast.Invert(), operand):
                return invoke("negation", operand)
            case ast.Call(ast.Attribute(ast.Subscript() as values, name), [other], []) if (
                name in _METHODS
            ):
                return invoke(_METHODS[name], values, other)
            case ast.Call(ast.Attribute(ast.Subscript() as values, "between"), [low, high], []):
                ends = invoke("less_equal", low, values), invoke("less_equal", values, high)
                return invoke("both", *ends)
        return node

    def _column(self, name: Any) -> ast.AST:
        require_column(name, self._columns)
        self.used[name] = None
        return ast.Subscript(ast.Name(COLUMNS, ast.Load()), ast.Constant(name), ast.Load())

    def _look_up(self, name: str, *, called: bool) -> None:
        for names in (self._scope, PROVIDED, vars(builtins)):
            if name not in names or is_vector(value := names[name], self._rows):
                continue
            if called and not callable(value):
                continue
            if isinstance(value, ModuleType):
                self._modules[name] = value.__name__
            elif name not in PROVIDED or value is not PROVIDED[name]:
                # A copy, so that editing a list of bin edges later does not edit the rule.
                editable = isinstance(value, list | dict | set | np.ndarray)
                self.names[name] = copy(value) if editable else value
            return
        if called:
            hint = f"Did you mean np.{name}?" if name in vars(np) else "Define or import it first."
            raise PolicyError(f"The function {name!r} is not defined. {hint}")
        require_column(name, self._columns)
