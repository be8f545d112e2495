"""Rules that a user brings, as each row's probability of being acted on."""

import ast
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.arms import is_label, key_of
from surrpolicy.formula.columns import as_labels, as_numbers, column, normalise
from surrpolicy.formula.expression import Term, parse_term
from surrpolicy.formula.request import is_dask
from surrpolicy.formula.split import STRING, Parser, caller_scope, syntax_tree
from surrpolicy.formula.study import RowFunction, Study, align

_STRING_OR_OPERATOR = re.compile(f"({STRING.pattern})|[&|]")


@dataclass(frozen=True, kw_only=True, eq=False)
class Benchmark:
    """A named rule: one ``chance`` for every row, or else the rows' column ``key``."""

    name: str
    chance: float | None = None
    key: str = ""

    def __call__(self, block: Block) -> Array:
        if self.chance is None:
            return block[self.key]
        return np.full(len(block["position"]), self.chance)


@dataclass(frozen=True, kw_only=True, eq=False)
class Benchmarks:
    """Reads benchmarks for one study.

    ``named`` maps words to their names and chances. ``labels`` are the actions as the data spells
    them: not acting, then acting.
    """

    study: Study
    named: Mapping[str, tuple[str, float]]
    labels: tuple[Any, Any]

    def attach(self, rows: Rows, given: Any, key: str) -> tuple[Rows, Benchmark]:
        """The benchmark, and the rows with any column that it needs."""
        if isinstance(given, str) and (word := given.strip().casefold()) in self.named:
            name, chance = self.named[word]
            return rows, Benchmark(name=name, chance=chance)
        if isinstance(given, Real):
            if not 0 <= float(given) <= 1:
                raise PolicyError(f"The benchmark {given} must be a probability, from 0 to 1.")
            return rows, Benchmark(name=f"random ({float(given):.3g})", chance=float(given))
        name, function = self._reader(given)
        return self.study.attach(rows, key, function), Benchmark(name=name, key=key)

    def _reader(self, given: Any) -> tuple[str, RowFunction]:
        if isinstance(given, str):
            name, source = given, partial(_evaluate, self._condition(given))
        elif hasattr(given, "acts"):
            name, source = "given rule", partial(_call, given.acts, True)
        elif callable(given):
            name = getattr(given, "__name__", "<")
            name, source = "given function" if "<" in name else name, partial(_call, given, False)
        elif is_dask(self.study.data):
            raise PolicyError("With a Dask frame, give a benchmark as a condition or a function.")
        elif np.iterable(given):
            name, source = (
                str(getattr(given, "name", None) or "given vector"),
                partial(_pick, given),
            )
        else:
            raise PolicyError(f"{given!r} is not a benchmark. {self._choices()}")
        return name, partial(_chances, name, source, self.labels)

    def _condition(self, text: str) -> Term:
        columns = self.study.data.columns
        if text in columns:
            return Term.of_column(text)
        Parser(columns, {}).check_quoting(text)
        if re.fullmatch(r"[\w\s]*", text) and not re.search(r"\b(not|and|or|in)\b", text):
            raise PolicyError(f"{text!r} is neither a benchmark nor a column. {self._choices()}")
        # As in DataFrame.query, & and | bind more loosely than comparisons.
        spelled = _STRING_OR_OPERATOR.sub(lambda m: m[1] or {"&": " and ", "|": " or "}[m[0]], text)
        term = parse_term(
            _Elementwise().visit(syntax_tree(spelled)), columns, {**_LOGIC, **caller_scope()}
        )
        return replace(term, name=text)

    def _choices(self) -> str:
        return (
            f"Give one of {listing(self.named, 3)}, a probability, a condition such as 'edu < "
            "12', a boolean vector, a function of the data or a PolicyRule."
        )


def _compare(operator: str, left: Any, right: Any) -> Any:
    """``==``, ``!=`` or ``in``, refusing a match between text and numbers, which is never true."""
    wanted = list(right) if operator == "in" else [right]
    if isinstance(left, pd.Series) and not isinstance(right, pd.Series) and len(left):
        kinds = {isinstance(value, str) for value in wanted}
        if kinds and not kinds & {isinstance(value, str) for value in left.unique()}:
            raise ValueError(
                f"it matches text against numbers, {listing(left[:1])} and {listing(wanted)}"
            )
    return left.isin(wanted) if operator == "in" else left == right


_LOGIC = {
    "_all": np.logical_and,
    "_any": np.logical_or,
    "_not": np.logical_not,
    "_compare": _compare,
}


class _Elementwise(ast.NodeTransformer):
    """Makes ``and``, ``or``, ``not``, ``in`` and chained comparisons work row by row."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        join = partial(_invoke, "_all" if isinstance(node.op, ast.And) else "_any")
        return reduce(join, map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not | ast.Invert):
            return _invoke("_not", self.visit(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        links = map(_link, deepcopy(sides), node.ops, sides[1:])
        return reduce(partial(_invoke, "_all"), links)


def _link(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    if not isinstance(operator, ast.In | ast.NotIn | ast.Eq | ast.NotEq):
        return ast.Compare(left, [operator], [right])
    kind = "in" if isinstance(operator, ast.In | ast.NotIn) else "=="
    match = _invoke("_compare", ast.Constant(kind), left, right)
    return _invoke("_not", match) if isinstance(operator, ast.NotIn | ast.NotEq) else match


def _invoke(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])


def _evaluate(term: Term, frame: pd.DataFrame, kept: Array) -> pd.Series:
    if term.code is None:
        return column(frame, term.columns[0])[kept]
    sources = {name: normalise(column(frame, name), name)[kept] for name in term.columns}
    for name, values in sources.items():
        if not term.handles_missing and (gaps := np.count_nonzero(pd.isna(values))):
            raise PolicyError(
                f"The benchmark {term.name!r} needs {name!r}, which is missing in {gaps:,} of the "
                f"rows used. Say what to do with them, as in {name}.fillna(0)."
            )
    values = term.evaluate(sources)
    return pd.Series(values == 1 if np.isin(values, (0, 1)).all() else values)


def _call(
    function: Callable[[Any], Any], only_kept: bool, frame: pd.DataFrame, kept: Array
) -> pd.Series:
    # A copy, so that a function that edits its argument harms nothing.
    return _pick(function(frame[kept] if only_kept else frame.copy()), frame, kept)


def _pick(values: Any, frame: pd.DataFrame, kept: Array) -> pd.Series:
    if np.shape(values) == (kept.sum(),) and not kept.all():
        return align(values, frame[kept], "The benchmark")
    return align(values, frame, "The benchmark")[kept]


def _chances(
    name: str,
    source: Callable[..., pd.Series],
    labels: tuple[Any, Any],
    frame: pd.DataFrame,
    kept: Array,
) -> Array:
    series = source(frame, kept)
    values = normalise(series, name)
    if gaps := np.count_nonzero(pd.isna(values)):
        raise PolicyError(
            f"The benchmark {name!r} is missing in {gaps:,} of the rows used. Fill it in."
        )
    if pd.api.types.infer_dtype(series) != "boolean":
        named = as_labels(values)
        if {key_of(x) for x in named.categories[:3]} <= set(map(key_of, labels)):
            return 1.0 * is_label(named, labels[1])
    chances = as_numbers(values, name)
    if (bad := chances[(chances < 0) | (chances > 1)]).size:
        raise PolicyError(
            f"The benchmark {name!r} must give True or False, or a probability, for each row, but "
            f"it has values such as {listing(bad[:3].tolist())}."
        )
    return chances
