"""One term of a formula: a column, or Python code on columns."""

import ast
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError
from surrpolicy.formula.code import Binder, Code, column_name
from surrpolicy.formula.columns import (
    Values,
    as_labels,
    check_categories,
    clean,
    normalise,
    quoted,
    require_column,
)
from surrpolicy.formula.labels import Label, named_labels

_HANDLE_MISSING = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}
PROBED_ROWS = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class Term:
    """One value per row. Without ``code`` it is its only column as it stands.

    ``categorical`` and ``reference`` come from ``C()``. ``component`` picks one column of code that
    makes several, as ``bs()`` does. ``optional`` are the columns whose gaps the code itself
    handles, and ``labels`` the text that it looks for in them.
    """

    name: str
    columns: tuple[Hashable, ...]
    code: Callable[[Mapping[Hashable, pd.Series]], Any] | None = None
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

    def learn(self, sources: Mapping[Hashable, Values]) -> list["Term"]:
        """The term with its transforms fitted: one term for each column that it makes."""
        if not isinstance(self.code, Code):
            return [self]
        term = replace(self, code=self._run(self.code.learn, sources))
        shape = term._run(term._compute, sources).shape
        if len(shape) != 2 or not shape[1]:
            return [term]
        return [replace(term, name=f"{self.name}[{j}]", component=j) for j in range(shape[1])]

    def evaluate(self, sources: Mapping[Hashable, Values]) -> Values:
        """The term's values on rows with nothing missing."""
        values = sources[self.columns[0]]
        if self.code is not None:
            made = self._run(self._compute, sources)
            if self.component is not None and made.ndim == 2:
                made = np.asarray(made)[:, self.component]
            if made.shape != (len(values),):
                raise PolicyError(f"{self.name!r} must give one value for each row.")
            values = normalise(pd.Series(made), self.name)
        return as_labels(values) if self.categorical else values

    def check_rowwise(self, sources: Mapping[Hashable, Values]) -> None:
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

    def _probe(self, sources: Mapping[Hashable, Values]) -> Array:
        """Rows from all over the data, ending with one that has a gap if there is any."""
        n = len(sources[self.columns[0]])
        spread = np.linspace(0, n - 1, min(n, PROBED_ROWS)).astype(int)
        gaps = [np.flatnonzero(pd.isna(sources[name]))[:1] for name in self.optional]
        return np.concatenate([spread, *gaps])

    def _compute(self, columns: Mapping[Hashable, pd.Series]) -> Any:
        assert self.code is not None
        made = self.code(columns)
        if isinstance(made, pd.Series | pd.Categorical):
            return made
        array = np.asarray(made)
        return np.asarray(made, dtype=object) if array.dtype.kind == "U" else array

    def _run(self, function: Any, sources: Mapping[Hashable, Values]) -> Any:
        columns = {name: _series(sources[name]) for name in self.columns}
        try:
            with np.errstate(all="ignore"):
                return function(columns)
        except Exception as error:  # The user's code may raise anything.
            for name in self.columns:
                if isinstance(values := sources[name], pd.Categorical):
                    check_categories(values.categories, name)
            cause = error.message if isinstance(error, patsy.PatsyError) else error
            raise PolicyError(f"{self.name!r} could not be computed: {cause}") from None


def _series(values: Values) -> pd.Series:
    if isinstance(values, pd.Categorical):
        labels = pd.Series(np.asarray(values, dtype=object), dtype=object)
        # Text that is missing on every row at hand must not turn into numbers.
        text = all(isinstance(label, str) for label in values.categories)
        return labels if text else labels.infer_objects()
    return pd.Series(values, copy=True)


def _same(first: Values, second: Values) -> bool:
    if isinstance(first, pd.Categorical) or isinstance(second, pd.Categorical):
        return list(map(str, first)) == list(map(str, second))
    return np.allclose(first, second, rtol=1e-9, atol=1e-300, equal_nan=True)


def parse_term(
    tree: ast.expr, columns: Collection[Hashable], scope: Mapping[str, Any], rows: int | None = None
) -> Term:
    """The term for an expression. Names are columns, or else the caller's functions and scalars."""
    name, options = ast.unparse(tree), dict[str, Any]()
    if _calls(tree, "C"):
        tree, options = _unwrap_categorical(tree)
    if (bare := column_name(tree)) is not None:
        require_column(bare, columns)
        return Term(name=name if options else str(bare), columns=(bare,), **options)
    binder, handled = Binder(columns, scope, rows), _with_gaps_handled(tree)
    labels = tuple(label for label in named_labels(tree) if label[0] in columns)
    code = binder.bind(tree)
    if not binder.used:
        for word in binder.names:
            if not callable(binder.names[word]):
                require_column(word, columns)
        typed = {str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        hint = "".join(f" Write the column as {quoted(c)}." for c in columns if str(c) in typed)
        raise PolicyError(f"{name!r} uses no column of the data.{hint}")
    optional = tuple(column for column in binder.used if column in handled)
    return Term(
        name=name,
        columns=tuple(binder.used),
        code=code,
        optional=optional,
        labels=labels,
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
