"""Comparisons and logic on columns, mending or refusing what NumPy would quietly get wrong."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from surrpolicy.errors import listing

BRACKETS = "Put each comparison in brackets, as in (x > 0) & (z < 1)"


def equal(left: Any, right: Any) -> Any:
    """``==``."""
    _check_comparable(left, right)
    return as_typed(left) == as_typed(right)


def not_equal(left: Any, right: Any) -> Any:
    """``!=``."""
    return np.logical_not(equal(left, right))


def less(left: Any, right: Any) -> Any:
    """``<``."""
    left, right = _comparable_in_order(left, right)
    return left < right


def less_equal(left: Any, right: Any) -> Any:
    """``<=``."""
    left, right = _comparable_in_order(left, right)
    return left <= right


def greater(left: Any, right: Any) -> Any:
    """``>``."""
    return less(right, left)


def greater_equal(left: Any, right: Any) -> Any:
    """``>=``."""
    return less_equal(right, left)


def among(left: pd.Series, right: Iterable[Any]) -> Any:
    """``in``."""
    wanted = [right] if isinstance(right, str) else list(right)
    _check_comparable(left, np.array(wanted, dtype=object))
    return pd.Series(as_typed(left)).isin(list(map(as_typed, wanted)))


def ordered(values: Any, labels: list[Any]) -> pd.Series:
    """Labels as an ordered category."""
    values, order = pd.Series(values), pd.Index(labels, dtype=object)
    codes = order.get_indexer(values.astype(object))
    if len(unknown := values[(codes < 0) & values.notna()]):
        raise ValueError(f"{listing(unknown.unique())} has no place in the order {listing(labels)}")
    return pd.Series(pd.Categorical.from_codes(codes, order, ordered=True))


def both(left: Any, right: Any) -> Any:
    """``&``."""
    return _truth(left) & _truth(right)


def either(left: Any, right: Any) -> Any:
    """``|``."""
    return _truth(left) | _truth(right)


def negation(operand: Any) -> Any:
    """``~``."""
    return np.logical_not(_truth(operand))


def as_typed(side: Any) -> Any:
    """Single-precision numbers as the short decimals behind them, so that Stata's 0.2 is 0.2."""
    if _is_category(side) or np.asarray(side).dtype.kind != "f":
        return side
    typed = np.array(side, float)
    with np.errstate(all="ignore"):
        single = (typed.astype(np.float32) == typed) & (typed != np.round(typed))
        values = typed[single]
        scale = 10 ** np.clip(6 - np.floor(np.log10(np.abs(values))), 0, 22)
        short = np.round(values * scale) / scale
        typed[single] = np.where(short.astype(np.float32) == values, short, values)
    return pd.Series(typed, side.index) if isinstance(side, pd.Series) else typed[()]


def _truth(values: Any) -> Any:
    if not np.all((values == 1) | (values == 0)):
        raise ValueError(f"&, | and ~ need true or false values. {BRACKETS}")
    return values == 1


def _is_category(side: Any) -> bool:
    return isinstance(getattr(side, "dtype", None), pd.CategoricalDtype)


def _comparable_in_order(left: Any, right: Any) -> tuple[Any, Any]:
    """Two sides, refused if they are labels that would go by the alphabet and not by meaning."""
    for side, other in ((left, right), (right, left)):
        if _is_category(side) and side.dtype.ordered:
            labels = list(side.dtype.categories)
            if np.ndim(other) == 0:
                ordered([other], labels)
            return left, right
    if all(infer_dtype(np.ravel(side)) == "string" for side in (left, right)):
        raise ValueError("labels have no order here. List them, as in x.isin(['good', 'fair'])")
    return as_typed(left), as_typed(right)


def _check_comparable(left: Any, right: Any) -> None:
    """Refuse a match between text and numbers, which is never true."""
    sides = [np.ravel(side) for side in (left, right)]
    sides = [side[~pd.isna(side)] if side.dtype == object else side[:1] for side in sides]
    sides = [side for side in sides if len(side) and not pd.isna(side[0])]
    if any(side.dtype.kind in "mM" or isinstance(side[0], date) for side in sides):
        return
    if len(sides) < 2 or isinstance(sides[0][0], str) == isinstance(sides[1][0], str):
        return
    if all(len({isinstance(value, str) for value in side}) == 1 for side in sides):
        shown = " and ".join(listing(side[:1].tolist()) for side in sides)
        raise ValueError(f"it matches text against numbers, {shown}. Make them of one type")
