"""Who the rule acts on, and whether the design supports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.means import group_moments
from surrpolicy.data.plain import plain_columns, plain_names
from surrpolicy.data.variables import Variable
from surrpolicy.report import numbers, plots
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import sentence_case
from surrpolicy.results.base import Record
from surrpolicy.scores import balance

_MOST_ROWS_SHOWN = 40
_MOST_BALANCE_ROWS = 20
_MOST_LEVELS_DESCRIBED = 100


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Table):
    """Covariate means by the rule's decision."""

    _frame: pd.DataFrame
    _levels: Mapping[str, str]

    @classmethod
    def of(cls, record: Record, variables: Sequence[Variable]) -> "Profile":
        """:meta private:"""
        variables = _describable(variables)
        mass, means, _ = group_moments(
            record.rows, partial(plain_columns, variables), balance.by_decision
        )
        columns = [*record.vocabulary.verdicts[:2], "all"]
        values = np.vstack([mass / mass[-1], means.T])
        frame = pd.DataFrame(values, ["share of rows", *plain_names(variables)], columns)
        return cls(frame, _levels(variables))

    @property
    def frame(self) -> pd.DataFrame:
        """The share of rows and then each covariate's mean, with a column for each decision."""
        return self._frame.copy()

    def panel(self, most: int = _MOST_ROWS_SHOWN, *, brief: bool = False) -> Panel:
        """If ``brief``, a category shows only the level that the rule favours most.

        :meta private:
        """
        shares, means = self._frame.iloc[0], self._frame.iloc[1:]
        if brief:
            lead = (means.iloc[:, 0] - means.iloc[:, 1]).fillna(means.iloc[:, 2])
            covariates = [self._levels.get(name, name) for name in means.index]
            means = means.loc[lead.groupby(np.array(covariates), sort=False).idxmax()]
        rows = [["Share", *map(numbers.percent, shares)]]
        for name, *values in means.iloc[:most].itertuples(name=None):
            level = name in self._levels
            rows.append([name if level else f"Mean {name}", *_written(values, level)])
        rows += _more(len(means) - most, 4)
        return Panel(header=["Who", *map(sentence_case, self._frame.columns)], rows=rows)

    def _layout(self) -> Layout:
        return Layout(title="Covariate means by decision", panels=[self.panel()])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diagnostics(Table):
    """Overlap, covariate balance and out-of-fold fit."""

    _balance: pd.DataFrame
    _levels: Mapping[str, str]
    _arms: pd.DataFrame
    _histogram: pd.DataFrame
    _notes: tuple[str, ...]

    @classmethod
    def of(cls, record: Record, bounds: tuple[float, float]) -> "Diagnostics":
        """:meta private:"""
        variables, arms = _describable(record.study.covariates), ["treated", "control"]
        differences = balance.differences(record.rows, partial(plain_columns, variables), bounds)
        edges, shares = balance.propensity_histogram(record.rows)
        return cls(
            _balance=pd.DataFrame(differences, index=plain_names(variables)),
            _levels=_levels(variables),
            _arms=pd.DataFrame(balance.by_arm_summary(record.rows, bounds), index=arms),
            _histogram=pd.DataFrame(
                {"from": edges[:-1], "to": edges[1:]} | dict(zip(arms, shares, strict=True))
            ),
            _notes=record.notes,
        )

    @property
    def frame(self) -> pd.DataFrame:
        """Covariate means by arm, and standardised differences ``before`` and ``after``."""
        return self._balance.copy()

    @property
    def arms(self) -> pd.DataFrame:
        """Each arm's propensities, effective size and out-of-fold R-squared."""
        return self._arms.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw the propensities and the balance on two matplotlib axes, and return them."""
        return plots.plot_diagnostics(self._histogram, self._least_balanced(), ax)

    def _least_balanced(self) -> pd.DataFrame:
        gaps = self._balance[["before", "after"]].abs().max(axis=1).to_numpy()
        return self._balance.iloc[np.argsort(-gaps, kind="stable")[:_MOST_BALANCE_ROWS]]

    def _layout(self) -> Layout:
        three, whole = Precision(3), Precision(0)
        labels = {
            "rows": ("Rows", whole),
            "effective_rows": ("Effective rows after weighting", whole),
            "lowest": ("Lowest propensity", three),
            "mean": ("Mean propensity", three),
            "highest": ("Highest propensity", three),
            "r2": ("Outcome's out-of-fold R-squared", three),
        }
        arms = [[label, *map(write, self._arms[key])] for key, (label, write) in labels.items()]
        rows = [
            [name, *_written(means, name in self._levels), three(before), three(after)]
            for name, *means, before, after in self._least_balanced().itertuples(name=None)
        ]
        rows += _more(len(self._balance) - len(rows), 5)
        return Layout(
            title="Overlap, balance and fit",
            panels=[
                Panel(header=["", "Treated", "Control"], rows=arms),
                Panel(
                    header=["Balance, worst first", "Treated", "Control", "Before", "After"],
                    rows=rows,
                ),
            ],
            notes=[
                "Before and after are differences in means in standard deviations, without and "
                "with inverse-propensity weights. Within 0.1 after weighting is usually taken as "
                "balanced.",
                " ".join(self._notes),
            ],
        )


def _levels(variables: Sequence[Variable]) -> dict[str, str]:
    """The covariate that each level's dummy belongs to."""
    return {name: v.name for v in variables if v.levels is not None for name in plain_names([v])}


def _written(means: Sequence[float], level: bool) -> list[str]:
    return list(map(numbers.percent if level else Precision.of(means), means))


def _more(hidden: int, columns: int) -> list[list[str]]:
    return [[f"and {hidden} more", *[""] * (columns - 1)]] * (hidden > 0)


def _describable(variables: Sequence[Variable]) -> list[Variable]:
    return [v for v in variables if len(v.levels or ()) <= _MOST_LEVELS_DESCRIBED]
