"""A sieve's covariates on data that it was not fitted to, and grids of such data."""

from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.request import as_frame
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import OverlapWarning, PolicyError, listing, suggestion, warn
from surrpolicy.formula.columns import Values, as_labels, check_finite, column, read_column

MOST_POINTS = 100_000
_FEW_VALUES = 25
_BULK = (0.025, 0.975)
_MOST_PANELS = 6


def read_covariates(
    variables: Sequence[Variable], frame: pd.DataFrame, *, lenient: bool = False
) -> tuple[Block, Array]:
    """The covariates of the rows that have them all, and the mask of those rows.

    A category that trimming removed counts as missing. If ``lenient``, so does any value that the
    rule cannot use.
    """
    names = {name: None for variable in variables for name in variable.term.columns}
    sources = {name: read_column(column(frame, name), name) for name in names}
    complete = np.ones(len(frame), bool)
    for name in {name for variable in variables for name in variable.term.required}:
        complete &= ~pd.isna(sources[name])
    if not complete.all():
        sources = {name: values[complete] for name, values in sources.items()}
    block = {"position": np.flatnonzero(complete)}
    usable = np.ones(len(block["position"]), bool)
    for variable in variables if usable.size else ():
        made = variable.term.evaluate(sources)
        values = variable.encode(made, unseen_as_missing=lenient)
        if variable.trimmed:
            _warn_of_trimmed(variable, made)
        if not lenient:
            check_finite(values, variable.name)
        usable &= np.isfinite(values) if variable.levels is None else values >= 0
        block[variable.key] = values
    if usable.all():
        return block, complete
    complete[complete] = usable
    return {key: values[usable] for key, values in block.items()}, complete


def read_with_gaps(
    variables: Sequence[Variable], frame: pd.DataFrame, *, lenient: bool = False
) -> tuple[Block, Array]:
    """Like `read_covariates`, but every row is kept, with NaN for each covariate that it lacks."""
    block = {"position": np.arange(len(frame))}
    for variable in variables:
        own, known = read_covariates([variable], frame, lenient=lenient)
        block[variable.key] = np.full(len(frame), np.nan)
        if known.any():
            block[variable.key][known] = own[variable.key]
    return block, np.ones(len(frame), bool)


def _warn_of_trimmed(variable: Variable, values: Values) -> None:
    if count := np.count_nonzero(as_labels(values).isin(variable.trimmed)):
        warn(
            f"{count:,} rows are in a category of {variable.name!r} that trimming removed "
            f"({listing(variable.trimmed)}). Where the rule needs it, their decision is missing.",
            OverlapWarning,
        )


class Grid:
    """Points in the units of the columns behind the policy covariates."""

    def __init__(self, study: Study, variables: Sequence[Variable]) -> None:
        self._values: dict[Hashable, pd.Series] = {}
        self._known = {name for variable in study.policy for name in variable.term.columns}
        self.labelled = {v.term.columns[0] for v in variables if v.levels and v.term.code is None}
        for name in (name for variable in variables for name in variable.term.columns):
            source = study.coding.variables[str(name)]
            values = study.rows.sample[source.key]
            if source.levels is not None:
                self.labelled.add(name)
                # The sample may have missed a rare level.
                values = np.append(values, np.arange(len(source.levels)))
                values = np.array([*source.levels, None], dtype=object)[values]
            self._values[name] = pd.Series(values).dropna().infer_objects()

    @property
    def names(self) -> list[Hashable]:
        """The columns, those with many values first."""
        return sorted(
            self._values, key=lambda n: n in self.labelled or self._values[n].nunique() < 3
        )

    def points(self, at: Any) -> pd.DataFrame:
        """The points asked for, with other columns at their median or mode."""
        if at is None:
            names = self.names
            at = {name: self.bulk(name, 41) for name in names[:1]}
            at |= {name: self._panels(name) for name in names[1:2]}
        if hasattr(at, "to_pandas"):
            at = as_frame(at)
        if isinstance(at, pd.DataFrame):
            if not self._known.issuperset(at.columns):
                at = pd.concat([column(at, name) for name in self._values], axis=1)
            points = at.copy()
        elif isinstance(at, Mapping):
            points = self._product(at)
        else:
            raise PolicyError("at= must be a DataFrame of points or a dict of values by covariate.")
        _check_count(len(points))
        for name in (name for name in self._values if name not in points.columns):
            points[name] = self._typical(name)
        return points

    def bulk(self, name: Hashable, count: int) -> list[Any]:
        """Values that span the central 95% of a column, or all its labels."""
        values = self._column(name)
        if name in self.labelled or values.nunique() < 3:
            return sorted(values.unique(), key=lambda x: (isinstance(x, str), x))
        low, high = np.quantile(values, _BULK, method="nearest")
        if low == high:
            low, high = values.min(), values.max()
        if values.nunique() <= _FEW_VALUES:
            return sorted(values[values.between(low, high)].unique())
        return np.linspace(low, high, count).tolist()

    def _column(self, name: Hashable) -> pd.Series:
        if name not in self._values:
            raise PolicyError(f"The rule does not use {name!r}. {suggestion(name, self._values)}")
        return self._values[name]

    def _panels(self, name: Hashable) -> list[Any]:
        values = self._values[name]
        if name in self.labelled or values.nunique() < 3:
            common = set(values.value_counts().index[:_MOST_PANELS])
            return [value for value in self.bulk(name, 0) if value in common]
        return np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="nearest")).tolist()

    def _typical(self, name: Hashable) -> Any:
        values = self._values[name]
        if name in self.labelled:
            return values.value_counts().index[0]
        return values.quantile(0.5, "lower" if values.nunique() <= _FEW_VALUES else "linear")

    def _product(self, at: Mapping[Hashable, Any]) -> pd.DataFrame:
        for name in at.keys() - self._known:
            self._column(name)
        axes: dict[Hashable, Any] = {
            name: values if np.iterable(values) and not isinstance(values, str) else [values]
            for name, values in at.items()
        }
        if unsized := [name for name, values in axes.items() if not hasattr(values, "__len__")]:
            raise PolicyError(f"at= needs a list of values for {listing(unsized)}.")
        _check_count(count := prod(len(values) for values in axes.values()))
        # The first covariate varies fastest, so that each panel's rows are adjacent.
        columns, stride = {}, 1
        for name, values in axes.items():
            picks = np.arange(count) // stride % len(values)
            columns[name], stride = pd.Series(list(values)).array.take(picks), stride * len(values)
        return pd.DataFrame(columns, index=pd.RangeIndex(count))


def _check_count(points: int) -> None:
    if not 0 < points <= MOST_POINTS:
        raise PolicyError(f"at= gives {points:,} points. A band needs from 1 to {MOST_POINTS:,}.")
