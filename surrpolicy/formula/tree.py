"""The expression tree behind formulas, benchmarks and saved rules.

A node is a `Column`, a `Call`, or else a constant.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
from math import prod
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import patsy.state

from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import EXACT, MOST_LEVELS, Source
from surrpolicy.formula.operations import OPERATIONS

Sources = Mapping[Hashable, Source]
Kind = Literal["float", "int", "bool"]
_MOST_DEGREES = 100


@dataclass(frozen=True)
class Column:
    """A column, with the kind of number that it held when the expression was written.

    So ``k.astype(str)`` still gives ``"1"`` on new data where a gap has made ``k`` a float.
    """

    name: Hashable
    kind: Kind = "float"

    def read(self, source: Source, fill: Any = None) -> pd.Series:
        """A copy of the column for an expression to work on."""
        if isinstance(source, pd.Categorical):
            values = np.asarray(source, dtype=object)
            # Text that is missing on every row at hand must not turn into numbers.
            text = [isinstance(label, str) for label in source.categories]
            if all(text) or np.append(text, False)[source.codes].any():
                series = pd.Series(values, dtype=object)
                return series if fill is None else series.fillna(fill)
        elif isinstance(source, np.ndarray):
            values = source
        else:
            return pd.Series(source, copy=True)
        if fill is not None:
            values = np.where(pd.isna(values), fill, values)
        floats = values.astype(float)
        if self.kind == "bool" and np.isin(floats, (0, 1)).all():
            return pd.Series(floats == 1)
        if self.kind == "int" and (fill or 0) % 1 == 0 and (floats % 1 == 0).all():
            small = (np.abs(floats) < EXACT).all()
            return pd.Series(floats.astype(np.int64) if small else list(map(int, values)))
        return pd.Series(floats)


@dataclass(frozen=True, eq=False)
class Call:
    """One of the fixed operations by its name, or any other function, which cannot be saved."""

    function: str | Callable[..., Any]
    args: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Learned:
    """A fitted patsy transform as plain values, since the transform refuses to be pickled."""

    kind: type
    state: dict[str, Any]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        transform = self.kind()
        vars(transform).update(self.state)
        return transform.transform(*args, **keywords)


def evaluate(node: Any, sources: Sources) -> Any:
    """A node's value."""
    match node:
        case Column(name):
            return node.read(sources[name])
        case Call("fillna", (Column() as column, Real() as fill)):
            # Filled first, a column of whole numbers never passes through floats.
            return column.read(sources[column.name], fill)
        case Call(function):
            args, keywords = _arguments(node, sources)
            run = OPERATIONS[function].function if isinstance(function, str) else function
            return run(*args, **keywords)
    return node


def walk(node: Any) -> Iterator[Any]:
    """A node and all those below it."""
    yield node
    if isinstance(node, Call):
        for part in (*node.args, *node.keywords.values()):
            yield from walk(part)


def columns_of(node: Any) -> tuple[Hashable, ...]:
    """The columns that a tree reads."""
    return tuple({part.name: None for part in walk(node) if isinstance(part, Column)})


def is_stateful(node: Any) -> bool:
    """Whether the node is a transform, such as ``center``, that has yet to learn from the rows."""
    return isinstance(node, Call) and hasattr(node.function, "__patsy_stateful_transform__")


def learn(node: Any, sources: Sources) -> Any:
    """The tree with its stateful transforms fitted to these rows."""
    if not isinstance(node, Call):
        return node
    node = replace(
        node,
        args=tuple(learn(part, sources) for part in node.args),
        keywords={word: learn(part, sources) for word, part in node.keywords.items()},
    )
    if not is_stateful(node):
        return node
    transform = node.function.__patsy_stateful_transform__()
    args, keywords = _arguments(node, sources)
    options = signature(transform.transform).bind(*args, **keywords).arguments
    _check_size(options, args)
    transform.memorize_chunk(*args, **keywords)
    transform.memorize_finish()
    # patsy sums in long doubles, which a saved rule could not repeat.
    state = {
        key: value.astype(float) if getattr(value, "dtype", "") == np.longdouble else value
        for key, value in vars(transform).items()
    }
    learned = _Learned(type(transform), state)
    if learned.kind is patsy.state.Center and args and np.ndim(args[0]) == 1:
        return Call("add", (node.args[0], learned(np.zeros(1)).item()))
    if learned.kind is patsy.state.Standardize and args and np.ndim(args[0]) == 1:
        mean = state["current_mean"].item() if options.get("center", True) else 0.0
        variance = state["current_M2"] / (state["current_n"] - options.get("ddof", 0))
        spread = np.sqrt(variance).item() if options.get("rescale", True) else 1.0
        return Call("divide", (Call("subtract", (node.args[0], mean)), spread))
    return replace(node, function=learned)


def _arguments(call: Call, sources: Sources) -> tuple[list[Any], dict[str, Any]]:
    args = [evaluate(part, sources) for part in call.args]
    return args, {word: evaluate(part, sources) for word, part in call.keywords.items()}


def _check_size(options: Mapping[str, Any], args: list[Any]) -> None:
    """Refuse a basis that is too large, before it is built."""
    for option in ("df", "degree"):
        if (options.get(option) or 0) > _MOST_DEGREES:
            raise PolicyError(f"{option} may be at most {_MOST_DEGREES}. Use a smaller one.")
    if prod(part.shape[1] for part in args if getattr(part, "ndim", 1) == 2) > MOST_LEVELS:
        raise PolicyError(f"it would have more than {MOST_LEVELS:,} columns. Use a smaller df.")
