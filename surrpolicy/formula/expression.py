"""One term of a formula: a column, or Python code on columns that patsy evaluates."""

import ast
import builtins
import importlib
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import (
    Values,
    as_labels,
    check_categories,
    clean,
    normalise,
    require_column,
)
from surrpolicy.formula.legendre import legendre

COLUMNS = "_columns"
_PROVIDED = {"np": np, "legendre": legendre}
_PROVIDED |= {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
_HANDLE_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
_MOST_CONSTANTS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Code:
    """Python code on ``_columns``, the names it takes from its caller, and what patsy learned.

    patsy's objects and modules refuse to be pickled, so both are kept as plain values.
    """

    source: str
    names: Mapping[str, Any]
    modules: Mapping[str, str]
    learned: Mapping[str, tuple[type, dict[str, Any]]] = field(default_factory=dict)

    def __call__(self, columns: Mapping[Hashable, pd.Series]) -> Any:
        return patsy.EvalEnvironment([self.scope(), {COLUMNS: columns}]).eval(self.source)

    def scope(self) -> dict[str, Any]:
        """What each name in the source stands for."""
        scope = {name: importlib.import_module(module) for name, module in self.modules.items()}
        for name, (kind, state) in self.learned.items():
            scope[name] = kind()
            vars(scope[name]).update(state)
        return {**self.names, **scope}

    def learn(self, columns: Mapping[Hashable, pd.Series]) -> "Code":
        """The code with its stateful transforms, such as ``center``, fitted to these columns."""
        factor, state = patsy.EvalFactor(self.source), dict[str, Any]()
        for sweep in range(
            factor.memorize_passes_needed(state, patsy.EvalEnvironment([self.scope()]))
        ):
            factor.memorize_chunk(state, sweep, {COLUMNS: columns})
            factor.memorize_finish(state, sweep)
        learned = {name: (type(t), vars(t)) for name, t in state["transforms"].items()}
        return replace(self, source=state["eval_code"], learned=learned) if learned else self


@dataclass(frozen=True, kw_only=True, eq=False)
class Term:
    """One value per row. Without ``code`` it is its only column as it stands.

    ``categorical`` and ``reference`` come from ``C()``. ``component`` picks one column of code that
    makes several, as ``bs()`` does.
    """

    name: str
    columns: tuple[Hashable, ...]
    code: Callable[[Mapping[Hashable, pd.Series]], Any] | None = None
    categorical: bool = False
    reference: float | str | None = None
    component: int | None = None
    handles_missing: bool = False

    @classmethod
    def of_column(cls, name: Hashable) -> "Term":
        """A column as it stands."""
        return cls(name=str(name), columns=(name,))

    def learn(self, sources: Mapping[Hashable, Values]) -> list["Term"]:
        """The term with its transforms fitted: one term for each column that it makes."""
        if not isinstance(self.code, Code):
            return [self]
        term = replace(self, code=self._run(self.code.learn, sources))
        shape = np.shape(term._run(term.code, sources))
        if len(shape) < 2:
            return [term]
        return [replace(term, name=f"{self.name}[{j}]", component=j) for j in range(shape[1])]

    def evaluate(self, sources: Mapping[Hashable, Values]) -> Values:
        """The term's values on rows with nothing missing."""
        values = sources[self.columns[0]]
        if self.code is not None:
            made = self._run(self.code, sources)
            if self.component is not None:
                made = np.asarray(made)[:, self.component]
            if np.shape(made) != (len(values),):
                raise PolicyError(f"{self.name!r} must give one value for each row.")
            values = normalise(pd.Series(made), self.name)
        return as_labels(values) if self.categorical else values

    def check_rowwise(self, sources: Mapping[Hashable, Values]) -> None:
        """Refuse code whose value depends on other rows, and so would shift on new data."""
        if self.code is None:
            return
        few = {name: sources[name][:200] for name in self.columns}
        whole = np.asarray(self.evaluate(few), dtype=object)
        for part in (slice(0, len(whole) // 2 + 1), slice(-1, None)):
            alone = self.evaluate({name: values[part] for name, values in few.items()})
            if isinstance(alone, pd.Categorical):
                same = np.array_equal(np.asarray(alone, dtype=object), whole[part])
            else:
                same = np.allclose(
                    alone, whole[part].astype(float), rtol=1e-9, atol=0, equal_nan=True
                )
            if not same:
                raise PolicyError(
                    f"{self.name!r} depends on the other rows, so it would mean something else on "
                    "other data. Use center() or standardize(), fixed numbers, or a column of "
                    "its own."
                )

    def _run(self, function: Any, sources: Mapping[Hashable, Values]) -> Any:
        logical = isinstance(self.code, Code) and any(sign in self.code.source for sign in "&|~^")
        columns = {name: _series(sources[name], logical) for name in self.columns}
        try:
            with np.errstate(all="ignore"):
                return function(columns)
        except Exception as error:  # The user's code may raise anything.
            for name in self.columns:
                if isinstance(values := sources[name], pd.Categorical):
                    check_categories(values.categories, name)
            cause = error.message if isinstance(error, patsy.PatsyError) else error
            raise PolicyError(f"{self.name!r} could not be computed: {cause}") from None


def _series(values: Values, logical: bool) -> pd.Series:
    if isinstance(values, pd.Categorical):
        return pd.Series(np.asarray(values, dtype=object), dtype=object).infer_objects()
    if logical and np.isin(values, (0, 1)).all():
        return pd.Series(values.astype(bool))
    return pd.Series(values.astype(np.int64) if logical and (values % 1 == 0).all() else values)


def parse_term(tree: ast.expr, columns: Collection[Hashable], scope: Mapping[str, Any]) -> Term:
    """The term for an expression. Names are columns, or else the caller's functions and scalars."""
    name, options = ast.unparse(tree), dict[str, Any]()
    if _calls(tree, "C"):
        tree, options = _unwrap_categorical(tree)
    if (bare := column_name(tree)) is not None:
        require_column(bare, columns)
        return Term(name=name if options else str(bare), columns=(bare,), **options)
    binder = _Binder(columns, scope)
    words = {getattr(node, "attr", getattr(node, "id", None)) for node in ast.walk(tree)}
    source = ast.unparse(binder.visit(tree))
    if not binder.used:
        for word in binder.names.keys() - _PROVIDED.keys():
            require_column(word, columns)
        raise PolicyError(f"{name!r} uses no column of the data.")
    return Term(
        name=name,
        columns=tuple(binder.used),
        code=Code(source=source, names=binder.names, modules=binder.modules),
        handles_missing=bool(words & _HANDLE_MISSING),
        **options,
    )


def column_name(tree: ast.AST) -> Hashable | None:
    """The column that a bare name or a ``Q()`` stands for."""
    if isinstance(tree, ast.Name):
        return tree.id
    if isinstance(tree, ast.Call) and _calls(tree, "Q") and isinstance(tree.args[0], ast.Constant):
        return tree.args[0].value
    return None


def is_vector(value: Any) -> bool:
    """Whether a variable looks like data, and not like a few constants such as bin edges."""
    if isinstance(value, pd.Series | pd.DataFrame | pd.Categorical):
        return True
    sized = isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )
    return sized and len(value) > _MOST_CONSTANTS


def _calls(tree: ast.AST, function: str) -> bool:
    return (
        isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == function and bool(tree.args)
    )


def _unwrap_categorical(call: Any) -> tuple[ast.expr, dict[str, Any]]:
    inner, *rest = call.args + [keyword.value for keyword in call.keywords]
    if not rest:
        return inner, {"categorical": True}
    if (
        len(rest) == 1
        and isinstance(rest[0], ast.Call)
        and ast.unparse(rest[0].func) == "Treatment"
    ):
        given = rest[0].args + [keyword.value for keyword in rest[0].keywords]
        if len(given) == 1 and isinstance(given[0], ast.Constant):
            return inner, {"categorical": True, "reference": clean(given[0].value)}
    raise PolicyError(
        f"{ast.unparse(call)!r} is not supported, and the coding of categories does not change the "
        "rule. Write C(column), or C(column, Treatment('label')) to pick the reference."
    )


class _Binder(ast.NodeTransformer):
    """Points column names at ``_columns`` and records the other names that the code needs."""

    def __init__(self, columns: Collection[Hashable], scope: Mapping[str, Any]) -> None:
        self.columns, self.scope = columns, scope
        self.used: dict[Hashable, None] = {}
        self.names: dict[str, Any] = {}
        self.modules: dict[str, str] = {}
        self.own: set[str] = set()

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.own |= {argument.arg for argument in node.args.args}
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := column_name(node)) is not None:
            return self._column(name)
        if not isinstance(function := node.func, ast.Name):
            return self.generic_visit(node)
        # A column named C or I must not hide the function.
        self._bind(function.id, called=True)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.own:
            return node
        if node.id in self.columns:
            return self._column(node.id)
        self._bind(node.id, called=False)
        return node

    def _column(self, name: Any) -> ast.AST:
        require_column(name, self.columns)
        self.used[name] = None
        return ast.Subscript(ast.Name(COLUMNS, ast.Load()), ast.Constant(name), ast.Load())

    def _bind(self, name: str, *, called: bool) -> None:
        for names in (self.scope, _PROVIDED, vars(builtins)):
            if name not in names or is_vector(value := names[name]):
                continue
            if isinstance(value, ModuleType):
                self.modules[name] = value.__name__
            elif called and not callable(value):
                continue
            else:
                self.names[name] = value
            return
        if called:
            raise PolicyError(f"The function {name!r} is not defined. Did you mean np.{name}?")
        require_column(name, self.columns)
