"""One term of a formula: a column, or an expression in columns."""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError
from surrpolicy.formula import tree as trees
from surrpolicy.formula.build import Builder
from surrpolicy.formula.columns import (
    Values,
    as_labels,
    as_values,
    check_categories,
    clean,
    quoted,
    read_column,
    require_column,
)
from surrpolicy.formula.labels import Label, named_labels
from surrpolicy.formula.names import Names, column_name
from surrpolicy.formula.tree import Sources

_HANDLE_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
PROBED_ROWS = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class Term:
    """One value per row. ``code`` is its tree, or None for its only column as it stands.

    ``categorical`` and ``reference`` come from ``C()``. ``component`` picks one column of code that
    makes several, as ``bs()`` does. ``optional`` are the columns whose gaps the code itself
    handles, and ``labels`` the text that it looks for in them.
    """

    name: str
    columns: tuple[Hashable, ...]
    code: Any = None
    categorical: bool = False
    reference: float | str | None = None
    component: int | None = None
    optional: tuple[Hashable, ...] = ()
    labels: tuple[Label, ...] = ()

    @classmethod
    def of_column(cls, name: Hashable) -> "Term":
        """A column as it stands."""
        return cls(name=str(name), columns=(name,))

    @property
    def required(self) -> list[Hashable]:
        """The columns that a row must have."""
        return [name for name in self.columns if name not in self.optional]

    @property
    def written(self) -> str:
        """The name in the formula, which all the columns of one basis share."""
        return self.name if self.component is None else self.name.rpartition("[")[0]

    @property
    def reads_codes(self) -> bool:
        """Whether it takes its columns' numbers as codes, between which no value has a meaning."""
        calls = [node for node in trees.walk(self.code) if isinstance(node, trees.Call)]
        as_text = any(call.function == "astype" and call.args[1] == "str" for call in calls)
        by_digits = all(call.function in ("mod", "floor_divide") for call in calls)
        return as_text or (self.categorical and by_digits)

    @property
    def stateful(self) -> bool:
        """Whether it has yet to learn from the rows."""
        return any(map(trees.is_stateful, trees.walk(self.code)))

    def learn(self, sources: Sources) -> list["Term"]:
        """The term with its transforms fitted: one term for each column that it makes."""
        if self.code is None or self.component is not None:
            return [self]
        term = replace(self, code=self._run(trees.learn, sources))
        shape = term._run(_compute, sources).shape
        if len(shape) != 2 or not shape[1]:
            return [term]
        return [replace(term, name=f"{self.name}[{j}]", component=j) for j in range(shape[1])]

    def evaluate(self, sources: Sources) -> Values:
        """The term's values on rows with nothing missing."""
        values = sources[self.columns[0]]
        if self.code is not None:
            made = self._run(_compute, sources)
            if self.component is not None and made.ndim == 2:
                made = np.asarray(made)[:, self.component]
            if made.shape != (len(values),):
                raise PolicyError(f"{self.name!r} must give one value for each row.")
            values = read_column(pd.Series(made), self.name)
        if self.categorical and isinstance(values, np.ndarray):
            return as_labels(values)
        return as_values(values, self.name)

    def check_rowwise(self, sources: Sources) -> None:
        """Refuse code whose value depends on other rows, and so would shift on new data."""
        if self.code is None:
            return
        rows = self._probe(sources)
        few = {name: sources[name][rows] for name in self.columns}
        whole = self.evaluate(few)
        order = np.argsort(whole.codes if isinstance(whole, pd.Categorical) else whole)
        # A mean, a quantile or a rank shows when an extreme row, or one with a gap, stands alone.
        for part in (order[:1], order[-1:], order[: len(order) // 2 + 1], [len(rows) - 1]):
            alone = self.evaluate({name: values[part] for name, values in few.items()})
            if not _same(alone, whole[part]):
                raise PolicyError(
                    f"{self.name!r} depends on the other rows, so it would mean something else on "
                    "other data. Use center() or standardize(), fixed numbers, or a column of "
                    "its own."
                )

    def _probe(self, sources: Sources) -> Array:
        """Rows from all over the data, ending with one that has a gap if there is any."""
        n = len(sources[self.columns[0]])
        spread = np.linspace(0, n - 1, min(n, PROBED_ROWS)).astype(int)
        gaps = [np.flatnonzero(pd.isna(sources[name]))[:1] for name in self.optional]
        return np.concatenate([spread, *gaps])

    def _run(self, function: Callable[[Any, Sources], Any], sources: Sources) -> Any:
        try:
            with np.errstate(all="ignore"):
                return function(self.code, sources)
        except Exception as error:  # The user's code may raise anything.
            for name in self.columns:
                if isinstance(values := sources[name], pd.Categorical):
                    check_categories(values.categories, name)
            raise _failure(self.name, error) from None


def _failure(name: str, error: Exception) -> PolicyError:
    cause = error.message if isinstance(error, patsy.PatsyError) else error
    return PolicyError(f"{name!r} could not be computed: {cause}")


def _compute(code: Any, sources: Sources) -> Any:
    made = trees.evaluate(code, sources)
    if isinstance(made, pd.Series | pd.Categorical):
        return made
    array = np.asarray(made)
    return np.asarray(made, dtype=object) if array.dtype.kind == "U" else array


def _same(first: Values, second: Values) -> bool:
    if isinstance(first, pd.Categorical) or isinstance(second, pd.Categorical):
        return list(map(str, first)) == list(map(str, second))
    return np.allclose(first, second, rtol=1e-9, atol=1e-300, equal_nan=True)


def parse_term(tree: ast.expr, names: Names) -> Term:
    """The term for an expression. Names are columns, or else the caller's functions and scalars."""
    name, options, columns = ast.unparse(tree), dict[str, Any](), names.columns
    if _calls(tree, "C"):
        tree, options = _unwrap_categorical(tree)
    if (bare := column_name(tree)) is not None:
        require_column(bare, columns)
        return Term(name=name if options else str(bare), columns=(bare,), **options)
    try:
        with np.errstate(all="ignore"):
            code = Builder(names).build(tree)
    except PolicyError:
        raise
    except Exception as error:  # The parts that use no column have run, and may raise anything.
        raise _failure(name, error) from None
    if not (used := trees.columns_of(code)):
        for word in (node.id for node in ast.walk(tree) if isinstance(node, ast.Name)):
            if word in names.scope and not (callable(names.scope[word]) or names.module(word)):
                require_column(word, columns)
        typed = {str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        hint = "".join(f" Write the column as {quoted(c)}." for c in columns if str(c) in typed)
        raise PolicyError(f"{name!r} uses no column of the data.{hint}")
    handled = _with_gaps_handled(tree)
    return Term(
        name=name,
        columns=used,
        code=code,
        optional=tuple(column for column in used if column in handled),
        labels=tuple(label for label in named_labels(tree) if label[0] in columns),
        **options,
    )


def _with_gaps_handled(tree: ast.expr) -> set[Hashable]:
    """The names that pass through ``fillna``, ``np.isnan`` or the like."""
    return {
        column_name(part)
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and getattr(node.func, "attr", getattr(node.func, "id", None)) in _HANDLE_MISSING
        for part in ast.walk(node)
    }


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
