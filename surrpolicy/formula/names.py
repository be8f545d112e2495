"""What a name in an expression stands for: a column, or one of the caller's variables."""

import ast
import builtins
from collections.abc import Collection, Hashable, Mapping, Sized
from copy import copy
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from pandas.api import types

from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import clean, column, require_column
from surrpolicy.formula.legendre import legendre
from surrpolicy.formula.tree import Column, Kind

_PROVIDED: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "legendre": legendre,
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
}
_IN_PLACE_OF_R = {
    "poly": "Write the column alone: k= sets the polynomials.",
    "factor": "Write C() for categories.",
    "ifelse": "Write np.where().",
    "ns": "Write cr(x, df=4), with k='linear'.",
}
_KINDS: dict[str, Kind] = {"integer": "int", "boolean": "bool"}
_MOST_CONSTANTS = 100


@dataclass(frozen=True, eq=False)
class Names:
    """The columns that may be named, the frame that has them, and the caller's variables."""

    columns: Collection[Hashable]
    frame: Any
    scope: Mapping[str, Any]

    def value(self, name: Any, *, quoted: bool = False) -> Any:
        """A column, or else a variable that is not data."""
        if not (quoted or name in self.columns):
            for value in self._variables(name):
                # A copy, so that editing a list of bin edges later does not edit the rule.
                return copy(value) if isinstance(value, list | dict | set | np.ndarray) else value
        require_column(name, self.columns)
        series = self._series(name)
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.cat.categories
        elif not isinstance(series, pd.Series):
            series = series._meta_nonempty
        return Column(name, _KINDS.get(types.infer_dtype(series), "float"))

    def function(self, name: str) -> Any:
        """A function, which a column named C or I does not hide."""
        for value in filter(callable, self._variables(name)):
            return value
        hint = f"Did you mean np.{name}?" if name in vars(np) else "Define or import it first."
        raise PolicyError(f"The function {name!r} is not defined. {_IN_PLACE_OF_R.get(name, hint)}")

    def module(self, name: str) -> ModuleType | None:
        """The module of that name, if it is one."""
        value = self.scope.get(name, _PROVIDED.get(name))
        return value if isinstance(value, ModuleType) else None

    def categories(self, name: Hashable) -> list[Any]:
        """The labels that a ``category`` column declares, in its order."""
        labels = map(clean, self._series(name).cat.categories)
        return list(dict.fromkeys(label for label in labels if label is not None))

    def order(self, name: Hashable) -> list[Any] | None:
        """The labels of an ordered category, unless they are numbers in their own order."""
        if not getattr(self._series(name).dtype, "ordered", False):
            return None
        labels = self.categories(name)
        return labels if str in map(type, labels) or labels != sorted(labels) else None

    def is_vector(self, value: Any) -> bool:
        """Whether a variable looks like data, and not like a few constants such as bin edges."""
        if isinstance(value, pd.Series | pd.DataFrame):
            return True
        if isinstance(value, str | Mapping | set | frozenset | type) or not np.iterable(value):
            return False
        rows = len(self.frame) if isinstance(self.frame, pd.DataFrame) else None
        return isinstance(value, Sized) and (len(value) > _MOST_CONSTANTS or len(value) == rows)

    def _variables(self, name: str) -> list[Any]:
        found = [names[name] for names in (self.scope, _PROVIDED, vars(builtins)) if name in names]
        return [value for value in found if not self.is_vector(value)]

    def _series(self, name: Hashable) -> Any:
        series = column(self.frame, name)
        if isinstance(series.dtype, pd.CategoricalDtype) and not getattr(series.cat, "known", True):
            return series.cat.as_known()
        return series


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
