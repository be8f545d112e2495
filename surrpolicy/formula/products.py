"""Products among the controls, as ordinary terms."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from math import prod
from operator import getitem
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import MOST_LEVELS, as_labels, label_text, read_column
from surrpolicy.formula.expression import Term
from surrpolicy.formula.tree import Call, Column


def product_terms(factors: Sequence[Term], levels: Mapping[str, Any]) -> list[Term]:
    """The cells if all the factors have ``levels``, or else the numbers' product in each cell."""
    columns = tuple({name: None for term in factors for name in term.columns})
    required = {name for term in factors for name in term.required}
    term = partial(Term, columns=columns, optional=tuple(c for c in columns if c not in required))
    name, trees = ":".join(factor.name for factor in factors), tuple(map(_tree, factors))
    if all(levels[factor.name] for factor in factors):
        return [term(name=name, code=Call(_cells, trees), categorical=True)]
    choices = [levels[factor.name] or [None] for factor in factors]
    if prod(map(len, choices)) > MOST_LEVELS:
        raise PolicyError(f"{name!r} has more than {MOST_LEVELS:,} columns. Group its labels.")
    return [
        term(name=_name(factors, cell), code=Call(_in_cell, (cell, *trees)))
        for cell in product(*choices)
    ]


def _tree(term: Term) -> Any:
    tree = Column(term.columns[0], "int") if term.code is None else term.code
    if term.component is None:
        return tree
    return Call(getitem, (Call(np.asarray, (tree,)), (slice(None), term.component)))


def _name(factors: Sequence[Term], cell: Sequence[Any]) -> str:
    return ":".join(
        factor.name if level is None else f"{factor.name}[{label_text(level)}]"
        for factor, level in zip(factors, cell, strict=True)
    )


def _labels(values: Any) -> pd.Categorical:
    return as_labels(read_column(pd.Series(values), "a factor of the product"))


def _cells(*factors: Any) -> Array:
    cells = np.full(len(factors[0]), "", dtype=object)
    for labels in map(_labels, factors):
        texts = np.array([f"[{label_text(label)}]" for label in labels.categories], dtype=object)
        cells += texts[labels.codes]
    return cells


def _in_cell(cell: Sequence[Any], *factors: Any) -> Array:
    return np.prod(
        [
            np.asarray(values, float) if level is None else _labels(values).isin([level])
            for values, level in zip(factors, cell, strict=True)
        ],
        axis=0,
    )
