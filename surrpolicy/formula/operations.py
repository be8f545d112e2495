"""The fixed operations, which a saved rule may use. docs/saving.md lists them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.formula import logic

_LARGEST_WHOLE = 9e18
_ONE = "abs ceil exp expm1 floor log log10 log1p log2 sign sqrt cbrt arcsinh sin cos tanh"
_ONE += " isnan logical_not"
_TWO = "divide minimum maximum logical_and logical_or"
_WHOLE = "add subtract multiply floor_divide mod power square"
_COMPARISONS = "equal not_equal less less_equal greater greater_equal"
_TYPES = {"str": str, "int": np.int64, "float": float, "bool": bool}


@dataclass(frozen=True)
class Operation:
    """A function, and how many arguments it has in a tree."""

    function: Callable[..., Any]
    arity: int


def _arithmetic(function: np.ufunc, *args: Any) -> Any:
    """Exact on whole numbers, except where they would overflow or the answer is a fraction."""
    kinds = {np.asarray(x).dtype.kind for x in args}
    # Text would be repeated or formatted, so that a short file could ask for any amount of memory.
    if kinds & set("OU") and function is not np.add:
        raise ValueError(f"{function.__name__} needs numbers, not text")
    if kinds <= set("iub") and kinds != {"b"}:
        rough = _as_in_numpy(function, *(x * 1.0 for x in args))
        inverse = function is np.power and np.any(args[1] < 0)
        if inverse or not np.all(np.abs(rough) < _LARGEST_WHOLE):
            return rough
    return _as_in_numpy(function, *args) if kinds <= set("iubf") else function(*args)


def _negative(x: Any) -> Any:
    return ~x if np.asarray(x).dtype == bool else np.negative(x)  # As pandas does.


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    return _as_in_numpy(np.clip, x, lower, upper)


def _as_in_numpy(function: Any, *args: Any) -> Any:
    """NumPy's meaning, which saved rules have, where pandas would put its own in place."""
    made = function(*(x.to_numpy() if isinstance(x, pd.Series) else x for x in args))
    return pd.Series(made) if np.ndim(made) == 1 else made


def _round(x: Any, decimals: int = 0) -> Any:
    return np.round(x, decimals)


def _fillna(x: Any, value: Any) -> pd.Series:
    return pd.Series(x).fillna(pd.Series(value) if np.ndim(value) else value)


def _astype(x: Any, dtype: str) -> pd.Series:
    return pd.Series(logic.as_typed(x) if dtype == "str" else x).astype(_TYPES[dtype])


def _map(x: Any, keys: list[Any], values: list[Any]) -> pd.Series:
    return pd.Series(x).map(dict(zip(keys, values, strict=True)))


def _cut(x: Any, bins: Any, right: bool = True, labels: Any = None) -> pd.Series:
    return pd.cut(pd.Series(x), list(bins), right=right, labels=labels)


def _on_text(method: str, x: Any, *args: Any) -> pd.Series:
    return getattr(pd.Series(x).str, method)(*args)


OPERATIONS = {
    **{name: Operation(getattr(np, name), 1) for name in _ONE.split()},
    **{name: Operation(getattr(np, name), 2) for name in _TWO.split()},
    **{
        name: Operation(partial(_arithmetic, getattr(np, name)), getattr(np, name).nin)
        for name in _WHOLE.split()
    },
    **{name: Operation(getattr(logic, name), 2) for name in _COMPARISONS.split()},
    "negative": Operation(_negative, 1),
    "and": Operation(logic.both, 2),
    "or": Operation(logic.either, 2),
    "not": Operation(logic.negation, 1),
    "clip": Operation(_clip, 3),
    "where": Operation(np.where, 3),
    "isin": Operation(logic.among, 2),
    "ordered": Operation(logic.ordered, 2),
    "isna": Operation(pd.isna, 1),
    "notna": Operation(pd.notna, 1),
    "fillna": Operation(_fillna, 2),
    "round": Operation(_round, 2),
    "astype": Operation(_astype, 2),
    "map": Operation(_map, 3),
    "cut": Operation(_cut, 4),
    **{
        f"str.{name}": Operation(partial(_on_text, name), arity)
        for name, arity in dict(lower=1, upper=1, get=2, startswith=2, endswith=2, slice=3).items()  # noqa: C408
    },
}
# The functions, and the methods of a Series, that these operations stand for.
FUNCTIONS: dict[Any, str] = {
    **{getattr(np, name): name for name in f"{_ONE} {_TWO} {_WHOLE} {_COMPARISONS}".split()},
    **{getattr(np, name): name for name in ("negative", "clip", "where", "round")},
    **{
        abs: "abs",
        round: "round",
        np.isin: "isin",
        pd.isna: "isna",
        pd.notna: "notna",
        pd.cut: "cut",
    },
}
METHODS = {
    **dict(zip(("eq", "ne", "lt", "le", "gt", "ge"), _COMPARISONS.split(), strict=True)),
    **{name: name for name in ("isin", "isna", "notna", "fillna", "abs", "clip", "round")},
    **{name: name for name in OPERATIONS if name.startswith("str.")},
    **{"isnull": "isna", "notnull": "notna", "add": "add", "sub": "subtract", "mul": "multiply"},
    **{"div": "divide", "floordiv": "floor_divide", "mod": "mod", "pow": "power"},
}
