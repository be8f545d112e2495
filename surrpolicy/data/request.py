"""Gathering a model's formula, data and per-row options into one study."""

import sys
from collections.abc import Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.data.arms import ArmChoice
from surrpolicy.data.reader import Reader, responses_among
from surrpolicy.data.separation import check_no_copy
from surrpolicy.data.study import LEAST_ROWS, Study, align
from surrpolicy.errors import PolicyError, check_choice, suggestion
from surrpolicy.formula.columns import require_column
from surrpolicy.formula.expression import Term
from surrpolicy.formula.labels import check_labels
from surrpolicy.formula.names import Names
from surrpolicy.formula.products import product_terms
from surrpolicy.formula.split import Covariates, Parser, caller_scope, mentioned_names


def is_dask(data: Any) -> bool:
    """Whether this is a Dask DataFrame, without importing Dask to find out."""
    return "dask.dataframe" in sys.modules and isinstance(
        data, sys.modules["dask.dataframe"].DataFrame
    )


def as_frame(data: Any) -> Any:
    """A pandas or Dask frame, from one of those, a polars or Arrow table, or a dict of columns."""
    if is_dask(data):
        return data
    if hasattr(data, "to_pandas") and hasattr(data, "schema"):
        # Whole numbers with gaps would otherwise become floats, and long ids would merge.
        data = data.to_pandas(integer_object_nulls=True)
    if isinstance(data, pd.DataFrame):
        return _without_views(data)
    if not isinstance(data, Mapping):
        remedy = "Read a file or convert a table with pandas first."
        if isinstance(data, pd.Series):
            remedy = "For one row, pass row.to_dict(); for one column, column.to_frame()."
        elif hasattr(data, "collect"):
            remedy = "Pass its .collect()."
        kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
        raise PolicyError(
            f"The data must be a DataFrame, not {kind.removeprefix('builtins.')}. {remedy}"
        )
    try:
        return pd.DataFrame(data, index=None if any(map(np.ndim, data.values())) else [0])
    except ValueError as error:
        raise PolicyError(f"The columns do not form a table: {error}.") from None


def _without_views(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with ordinary text in place of Arrow's ``string_view``, which pandas cannot use."""
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and "_view" in str(dtype):
            text = frame.iloc[:, place].array.__arrow_array__().to_pandas()
            frame = frame.copy(deep=False)
            frame.isetitem(place, text.array)
    return frame


class Request:
    """Collects terms and options, then reads them all at once."""

    def __init__(self, formula: str, data: Any) -> None:
        self._scope = caller_scope()
        self._from_scope = data is None
        self.frame = self._scope_frame(formula) if data is None else _snapshot(as_frame(data))
        columns = self._vectors() if data is None else self.frame.columns
        self.parser = Parser(Names(columns, self.frame, self._scope))
        self.numbers: dict[str, Term] = {}
        self._extras: dict[Hashable, pd.Series] = {}

    def refuse_on_dask(self, **options: Any) -> None:
        """Refuse, by name, options that need all the rows in one place."""
        for option, value in options.items():
            if is_dask(self.frame) and value is not None and value is not False:
                raise PolicyError(
                    f"{option}= cannot be distributed over a Dask frame. Leave it out, or pass "
                    "data.compute()."
                )

    def number_or_column(self, key: str, option: str, value: Any) -> float | None:
        """The number, if the value is one. Otherwise the rows get the column ``key``."""
        if isinstance(value, Real | Decimal) and not isinstance(value, bool):
            if not np.isfinite(float(value)):
                raise PolicyError(f"{option}={value} must be a finite number.")
            return float(value)
        if not np.iterable(value):
            raise PolicyError(f"{option}={value!r} must be a number, a column's name or an array.")
        self.numbers[key] = Term.of_column(self._per_row(option, value))
        return None

    def read(
        self,
        policy: Covariates,
        *,
        controls: Covariates | None = None,
        binary: Term | None = None,
        choice: ArmChoice | None = None,
        weights: Any = None,
        cluster: Any = None,
        missing: str = "drop",
    ) -> Study:
        """Check the data and turn it into blocks."""
        check_choice("missing", missing, ("drop", "raise"))
        self.refuse_on_dask(cluster=cluster)
        policy.check_main_effects()
        controls = controls or Covariates()
        named = {term.name for term in policy.terms}
        others = tuple(t for t in controls.terms if t.name not in named)
        responses = responses_among(self.numbers)
        _check_apart([*policy.terms, *others], responses, binary)
        terms = [*policy.terms, *others, *responses, *filter(None, [binary])]
        check_labels([label for term in terms for label in term.labels], self.frame)
        if weights is not None:
            self.numbers["weight"] = Term.of_column(self._per_row("weights", weights))
        reader = Reader(
            policy=policy.terms,
            controls=others,
            numbers=self.numbers,
            binary=binary,
            choice=choice or ArmChoice(role="treatment"),
            cluster=None if cluster is None else self._per_row("cluster", cluster),
            extras=self._extras,
            missing=missing,
        )
        study = self._read(reader)
        if binary is not None and reader.choice.role == "treatment":
            check_no_copy(study, randomised=False)
        if controls.interactions:
            # The factors' levels, and the columns of their bases, are known only now.
            study = self._read(_with_products(study, controls))
        return study

    def _read(self, reader: Reader) -> Study:
        if is_dask(self.frame):
            from surrpolicy.data.distributed import DaskStudy

            return DaskStudy.read(self.frame, reader)
        return Study.read(self.frame, reader)

    def _per_row(self, option: str, value: Any) -> Hashable:
        if isinstance(value, str):
            if value in self.frame.columns or not (self._from_scope and value in self._scope):
                require_column(value, self.frame.columns)
                return value
            value = self._scope[value]
        few = isinstance(value, list | tuple) and 0 < len(value) < LEAST_ROWS
        if few and all(isinstance(name, str) and name in self.frame.columns for name in value):
            why = " Only one-way clustering is supported." if option == "cluster" else ""
            raise PolicyError(
                f"{option}={value!r} must name one column, as in {option}={value[0]!r}.{why}"
            )
        if is_dask(self.frame):
            raise PolicyError(f"With a Dask frame, {option}= must be the name of a column.")
        if not np.iterable(value):
            raise PolicyError(f"{option}={value!r} must be a column's name or an array.")
        name = f"{option}="
        self._extras[name] = align(value, self.frame, name)
        return name

    def _vectors(self) -> list[Hashable]:
        return [name for name, value in self._scope.items() if _is_column(value)]

    def _scope_frame(self, formula: str) -> pd.DataFrame:
        names = [str(name) for name in mentioned_names(formula)] if isinstance(formula, str) else []
        found = {name: self._scope[name] for name in names if _is_column(self._scope.get(name))}
        if not found:
            known = self._vectors()
            hint = f" {suggestion(names[0], known)}" if names and known else ""
            raise PolicyError(
                f"No data was given, and {formula!r} names no vector. Pass data=.{hint}"
            )
        indexed = [values.index for values in found.values() if isinstance(values, pd.Series)]
        index = indexed[0] if indexed else pd.RangeIndex(max(map(len, found.values())))
        frame = pd.DataFrame(index=index)
        return pd.DataFrame(
            {k: align(v, frame, repr(k)).array for k, v in found.items()}, index=index
        )


def _with_products(study: Study, controls: Covariates) -> Reader:
    reader, levels = study.coding.reader, {v.name: v.levels for v in study.covariates}
    made = {
        term.name: [part for part in reader.covariates if part.written == term.name]
        for term in controls.terms
    }
    terms = [term for term in reader.controls if term.written not in controls.implied]
    for group in controls.interactions:
        for factors in product(*(parts for name, parts in made.items() if name in group)):
            terms += product_terms(factors, levels)
    return replace(reader, controls=tuple(terms))


def _is_column(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return len(value) >= LEAST_ROWS and not isinstance(value[0], list | tuple | np.ndarray)
    arrays = np.ndarray, pd.Index, pd.api.extensions.ExtensionArray
    return isinstance(value, pd.Series) or (
        isinstance(value, arrays) and value.ndim == 1 and len(value) >= LEAST_ROWS
    )


def _snapshot(frame: Any) -> Any:
    """The frame as it is now. From pandas 3 on, that costs nothing until one side is changed."""
    if is_dask(frame):
        return frame.copy()
    return frame.copy(deep=int(pd.__version__.split(".")[0]) < 3)


def _check_apart(covariates: list[Term], responses: list[Term], binary: Term | None) -> None:
    """Refuse covariates made from the outcome or the treatment, which a rule cannot know."""
    answers = [*responses, *filter(None, [binary])]
    if binary is not None and any(term.name == binary.name for term in responses):
        raise PolicyError(f"{binary.name!r} is both the outcome and the treatment.")
    used = {name for term in covariates for name in term.columns}
    known = [term for term in responses if used.issuperset(term.columns)]
    if 0 < len(known) < len(responses) and all(term.code is not None for term in known):
        return  # All the costs but one may be formulas in what is known beforehand.
    for term in answers:
        # In I(after - before) only the baseline may also be a covariate.
        if used.issuperset(term.columns):
            raise PolicyError(
                f"{term.name!r} is the outcome or the treatment, so it cannot also be among the "
                "covariates: a rule may use only what is known beforehand. Remove it."
            )
