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
from surrpolicy.errors import PolicyError, listing, suggestion
from surrpolicy.formula.arms import is_label, key_of
from surrpolicy.formula.code import column_name, invoke
from surrpolicy.formula.columns import as_labels, as_numbers, column, normalise
from surrpolicy.formula.expression import Term, parse_term
from surrpolicy.formula.request import is_dask
from surrpolicy.formula.split import STRING, Parser, caller_scope, syntax_tree
from surrpolicy.formula.study import RowFunction, Study, align, shape_of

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
        if isinstance(given, Real | np.bool_):
            if not 0 <= float(given) <= 1:
                raise PolicyError(f"The benchmark {given} must be a probability, from 0 to 1.")
            return rows, Benchmark(name=f"random ({float(given):.3g})", chance=float(given))
        name, function = self._reader(given)
        return self.study.attach(rows, key, function), Benchmark(name=name, key=key)

    def _reader(self, given: Any) -> tuple[str, RowFunction]:
        if isinstance(given, str):
            self._check_known_beforehand(term := self._condition(given))
            name, source = given, partial(_evaluate, term)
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
        tree = _Elementwise().visit(syntax_tree(spelled))
        rows = None if is_dask(self.study.data) else len(self.study.data)
        if rows is not None:
            _check_labels(syntax_tree(spelled), self.study.data)
        return replace(parse_term(tree, columns, caller_scope(), rows), name=text)

    def _check_known_beforehand(self, term: Term) -> None:
        """Doubly robust scores value only rules that look at neither treatment nor outcome."""
        reader = self.study.coding.reader
        if reader.binary is None or "outcome" not in reader.numbers:
            return
        for answer in (reader.binary, reader.numbers["outcome"]):
            if set(term.columns).issuperset(answer.columns):
                raise PolicyError(
                    f"The benchmark {term.name!r} uses {answer.name!r}, the outcome or the "
                    "treatment. A rule may use only what is known beforehand."
                )

    def _choices(self) -> str:
        return (
            f"Give one of {listing(self.named, 3)}, a probability, a condition such as 'edu < "
            "12', a boolean vector, a function of the data or a PolicyRule."
        )


def _check_labels(tree: ast.expr, frame: pd.DataFrame) -> None:
    """Refuse a misspelt label, which would quietly match no row."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
                name = column_name(left)
                typed = [getattr(part, "value", None) for part in getattr(right, "elts", [right])]
                words = [word for word in typed if isinstance(word, str)]
                if not words or name not in frame.columns:
                    continue
                if isinstance(values := normalise(column(frame, name), name), pd.Categorical):
                    for word in (word for word in words if word not in values.categories):
                        hint = suggestion(word, values.categories)
                        raise PolicyError(f"{name!r} has no label {word!r}. {hint}")


class _Elementwise(ast.NodeTransformer):
    """Makes ``and``, ``or``, ``not``, ``in`` and chained comparisons work row by row."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        join = partial(invoke, "both" if isinstance(node.op, ast.And) else "either")
        return reduce(join, map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return invoke("negation", self.visit(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        links = map(_link, deepcopy(sides), node.ops, sides[1:])
        return reduce(partial(invoke, "both"), links)


def _link(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    if not isinstance(operator, ast.In | ast.NotIn):
        return ast.Compare(left, [operator], [right])
    match = invoke("among", left, right)
    return invoke("negation", match) if isinstance(operator, ast.NotIn) else match


def _evaluate(term: Term, frame: pd.DataFrame, kept: Array) -> pd.Series:
    if term.code is None:
        return column(frame, term.columns[0])[kept]
    sources = {name: normalise(column(frame, name), name)[kept] for name in term.columns}
    for name, values in sources.items():
        if name in term.required and (gaps := np.count_nonzero(pd.isna(values))):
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
    if shape_of(values) == (kept.sum(),) and not kept.all():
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
        keys = list(map(key_of, labels))
        if all(key_of(label) in keys for label in named.categories):
            if keys == [1, 0]:
                raise PolicyError(
                    f"The benchmark {name!r} holds 0 and 1, but here 0 is the treated arm, so it "
                    "could be read both ways. Give True where it treats and False elsewhere."
                )
            return 1.0 * is_label(named, labels[1])
        if words := [x for x in named.categories[:100] if isinstance(key_of(x), str)]:
            raise PolicyError(
                f"The benchmark {name!r} has the values {listing(words)}. It must give True or "
                f"False, a probability, or one of the actions {listing(labels)} for each row."
            )
    chances = as_numbers(values, name)
    if (bad := chances[(chances < 0) | (chances > 1)]).size:
        raise PolicyError(
            f"The benchmark {name!r} must give True or False, or a probability, for each row, but "
            f"it has values such as {listing(bad[:3].tolist())}."
        )
    return chances
