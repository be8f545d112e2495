"""The labels that a term's code names, checked against those in the data."""

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Any

import pandas as pd

from surrpolicy.errors import PolicyError, suggestion
from surrpolicy.formula.columns import MOST_LEVELS, column, read_column
from surrpolicy.formula.names import column_name

# A column and a word that it is matched against.
Label = tuple[Hashable, str]


def named_labels(tree: ast.expr) -> Iterator[Label]:
    """The text that is matched against a bare column by ``==``, ``!=``, ``in`` or ``isin``."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(
                left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]
            ) | ast.Call(ast.Attribute(left, "isin" | "eq" | "ne"), [right]):
                for side, other in ((left, right), (right, left)):
                    typed = (getattr(part, "value", 0) for part in getattr(other, "elts", [other]))
                    if (name := column_name(side)) is not None:
                        yield from ((name, word) for word in typed if isinstance(word, str))


def check_labels(labels: Iterable[Label], frame: Any) -> None:
    """Refuse a misspelt label, which would quietly match no row."""
    wanted: dict[Hashable, list[str]] = {}
    for name, word in labels:
        wanted.setdefault(name, []).append(word)
    for name, words in wanted.items():
        series = column(frame, name)
        if isinstance(series, pd.Series):
            known = _some_labels(series, name, words)
        else:
            known = series.map_partitions(_some_labels, name, words, meta=(None, object)).compute()
        for word in (word for word in words if len(known) and word not in set(known)):
            raise PolicyError(f"{name!r} has no label {word!r}. {suggestion(word, known)}")


def _some_labels(series: pd.Series, name: Hashable, words: Collection[str]) -> pd.Series:
    """The words that occur, and enough other labels to suggest a spelling."""
    labels = getattr(read_column(series, name), "categories", [])
    return pd.Series([*labels[:MOST_LEVELS], *(w for w in words if w in labels)], dtype=object)
