"""A study: the rows that a model uses, as arrays, with the way back to the user's frame."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows, by_position
from surrpolicy.data.arms import Arms, is_label
from surrpolicy.data.reader import (
    OTHER_ARMS,
    Reader,
    Selection,
    Tally,
    missing_by_column,
    responses_among,
)
from surrpolicy.data.variables import Variable, key_for
from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import Values

LEAST_ROWS = 20
_HUGE = 1e60

# A function of a frame and the mask of its rows that are used, with a value for each of those.
RowFunction = Callable[[pd.DataFrame, Array], Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class Coding:
    """What all the partitions must agree on before any becomes a block."""

    reader: Reader
    tally: Tally
    variables: Mapping[str, Variable]
    arms: Arms | None

    @classmethod
    def agree(cls, reader: Reader, tally: Tally) -> "Coding":
        """The coding implied by the whole data's tally."""
        arms = None
        # Where two named arms leave too few rows, a misspelt label is the likelier cause.
        if reader.binary is not None and (tally.n >= LEAST_ROWS or OTHER_ARMS in tally.left_out):
            arms = reader.choice.resolve(reader.binary.name, tally.arms, list(tally.all_arms))
        check_enough(tally)
        for key, term in [*reader.numbers.items(), *((key_for(t), t) for t in reader.covariates)]:
            _check_size(term.name, max(map(abs, tally.ranges.get(key, (0,)))))
        variables = {}
        for term in (*reader.covariates, *reader.inputs):
            if (key := key_for(term)) not in tally.levels:
                low, high = map(float, tally.ranges[key])
                variables[term.name] = Variable(term=term, low=low, high=high)
            elif key in tally.ranges and not np.isnan(tally.ranges[key][0]):
                raise PolicyError(f"{term.name!r} holds both numbers and text. Convert it to one.")
            else:
                check = term in reader.covariates
                variables[term.name] = Variable.of_levels(term, tally.levels[key], check=check)
        return cls(reader=reader, tally=tally, variables=variables, arms=arms)

    def encode(
        self, selection: Selection, values: Mapping[str, Values], earlier: Sequence[int] = ()
    ) -> dict[str, Array]:
        """The rows as arrays. ``earlier`` counts each arm's rows that come before.

        ``rank`` numbers the independent units within each arm, and the folds are dealt from it.
        """
        block = {key: np.asarray(values[key]) for key in self.reader.numbers}
        for variable in self.variables.values():
            block[variable.key] = variable.encode(values[variable.key], unseen_as_missing=True)
        if "weight" in block:
            block["weight"] = block["weight"] / (self.tally.weight / self.tally.n)
        member = np.ones((1, selection.tally.n), bool)
        if self.arms is not None and selection.arms is not None:
            member = np.array([is_label(selection.arms, label) for label in self.arms.labels])
            block["treated"] = ~member[0]
            if len(member) > 2:
                block["arms"] = member.T
        units: Any = slice(None)
        if selection.clusters is not None:
            units = block["cluster"] = pd.factorize(selection.clusters)[0]
            member = _by_rarest_arm(member, units)
        rank = np.empty(member.shape[1], np.int64)
        for own, before in zip(member, earlier or [0] * len(member), strict=True):
            rank[own] = before + np.arange(np.count_nonzero(own))
        block["rank"] = rank[units]
        return block


def _by_rarest_arm(member: Array, cluster: Array) -> Array:
    """Each cluster under the rarest arm that it holds, whatever that arm is called."""
    order = np.lexsort([member.argmax(axis=1), member.sum(axis=1)])
    holds = np.array([np.bincount(cluster, member[arm]) > 0 for arm in order])
    return holds.argmax(axis=0) == np.arange(len(holds))[:, None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    """The rows used from a pandas frame. ``kept`` marks them in ``data``."""

    data: Any
    coding: Coding
    rows: Rows
    kept: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, reader: Reader) -> "Study":
        """Check a frame and turn it into blocks."""
        selection = reader.select(frame)
        if not selection.tally.n:
            Coding.agree(reader, selection.tally)
        reader = reader.learn(selection)
        values = reader.evaluate(selection)
        for term in reader.policy:
            term.check_rowwise(selection.sources)
        coding = Coding.agree(reader, reader.survey(frame, selection, values))
        rows = Rows.from_columns(coding.encode(selection, values))
        return cls(data=frame, coding=coding, rows=rows, kept=selection.kept)

    @property
    def policy(self) -> list[Variable]:
        """The covariates that the rule may use."""
        return [self.coding.variables[term.name] for term in self.coding.reader.policy]

    @property
    def covariates(self) -> list[Variable]:
        """The policy covariates and then the controls."""
        return [self.coding.variables[term.name] for term in self.coding.reader.covariates]

    @property
    def arms(self) -> Arms:
        """The labels and sizes of the arms, or of a binary column's two values."""
        assert self.coding.arms is not None, "This study has no binary column."
        return self.coding.arms

    @property
    def action_count(self) -> int:
        """The number of arms, or else of columns of costs."""
        arms = self.coding.arms
        return len(arms.labels if arms else responses_among(self.coding.reader.numbers))

    @property
    def clusters(self) -> int | None:
        """How many clusters there are, if the rows are clustered."""
        last = self.rows.blocks[-1] if self.coding.reader.cluster is not None else None
        return None if last is None else int(last["cluster"][-1]) + 1

    def restrict(self, keep: Array) -> "Study":
        """The study on those of its rows that have overlap."""
        only = np.zeros(len(self.kept), bool)
        only[self.kept] = keep
        study = Study.read(self.data, replace(self.coding.reader, only=only))
        variables = dict(study.coding.variables)
        for before in (variable for variable in self.policy if variable.levels):
            after = variables[before.name]
            lost = [x for x in before.levels or () if x not in (after.levels or ())]
            variables[before.name] = replace(after, trimmed=(*before.trimmed, *lost))
        return replace(study, coding=replace(study.coding, variables=variables))

    def attach(self, rows: Rows, name: str, function: RowFunction) -> Rows:
        """The rows with a column computed from the user's frame."""
        return rows.derive(
            partial(by_position, {name: function(self.data, self.kept)}), store=False
        )

    def table(self, rows: Rows, function: Callable[[Block], Array], names: Sequence[Any]) -> Any:
        """A function's columns as a DataFrame on the index of the rows used."""
        values = rows.gather(function)
        return pd.DataFrame(values, index=self.data.index[self.kept], columns=names)


def check_enough(tally: Tally) -> None:
    """Refuse data with too few usable rows for any fit."""
    if tally.n < LEAST_ROWS:
        gaps = f" Values are missing in {missing_by_column(tally)}." if tally.missing else ""
        gaps += "".join(f" Left out {n:,} {reason}." for reason, n in tally.left_out.items())
        raise PolicyError(
            f"Only {tally.n} rows can be used; at least {LEAST_ROWS} are needed.{gaps}"
        )


def _check_size(name: str, largest: float) -> None:
    """Refuse numbers whose squares would overflow or vanish."""
    if largest > _HUGE or 0 < largest < 1 / _HUGE:
        raise PolicyError(
            f"{name!r} reaches a size of {largest:.3g}, beyond what can be computed with. If that "
            "is a code for a missing value, make it NaN; otherwise change the units."
        )


def align(values: Any, frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """One value for each row of a frame: a Series by its index, anything else by position."""
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        if values.index.is_unique and frame.index.isin(values.index).all():
            return values.reindex(frame.index)
        raise PolicyError(
            f"{name} is a Series whose index does not match the data's. Align it, or pass "
            ".to_numpy() to match rows by position."
        )
    if hasattr(values, "__dask_graph__"):
        raise PolicyError(f"{name} is lazy, but the data is not. Pass its .compute().")
    if (shape := shape_of(values)) != (len(frame),):
        raise PolicyError(
            f"{name} must have one value for each of the data's {len(frame):,} rows, but its shape "
            f"is {shape}. Give a list, an array or a Series."
        )
    flat = values.to_flat_index() if isinstance(values, pd.MultiIndex) else values
    return pd.Series(flat, index=frame.index, copy=True)


def shape_of(values: Any) -> tuple[int, ...]:
    """An array's shape, or a list's length whatever it holds."""
    return (len(values),) if isinstance(values, list | tuple) else np.shape(values)
