"""Who the rule acts on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from surrpolicy.core.means import group_moments
from surrpolicy.data.plain import plain_columns, plain_names
from surrpolicy.data.variables import Variable
from surrpolicy.report import numbers
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import sentence_case
from surrpolicy.results.base import Record
from surrpolicy.scores import balance

_MOST_ROWS_SHOWN = 40
_MOST_LEVELS_DESCRIBED = 100


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Table):
    """Covariate means by the rule's decision."""

    _frame: pd.DataFrame
    _levels: Mapping[str, str]

    @classmethod
    def of(cls, record: Record, variables: Sequence[Variable]) -> "Profile":
        """:meta private:"""
        variables = describable(variables)
        groups, columns = balance.by_decision, [*record.vocabulary.verdicts[:2], "all"]
        if (count := len(record.labels)) > 2:
            groups, columns = partial(balance.by_action, count), [*record.labels, "all"]
        mass, means, _ = group_moments(record.rows, partial(plain_columns, variables), groups)
        values = np.vstack([mass / mass[-1], means.T])
        frame = pd.DataFrame(values, ["share of rows", *plain_names(variables)], columns)
        return cls(frame, level_owners(variables))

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
            rows.append([name if level else f"Mean {name}", *written_means(values, level)])
        rows += more_row(len(means) - most, 1 + len(shares))
        written = sentence_case if len(shares) == 3 else str  # Arms keep their own spelling.
        return Panel(header=["Who", *map(written, self._frame.columns)], rows=rows)

    def _layout(self) -> Layout:
        return Layout(title="Covariate means by decision", panels=[self.panel()])


def level_owners(variables: Sequence[Variable]) -> dict[str, str]:
    """The covariate that each level's dummy belongs to."""
    return {name: v.name for v in variables if v.levels is not None for name in plain_names([v])}


def written_means(means: Sequence[float], level: bool) -> list[str]:
    """Means as text: percentages for a category's level."""
    return list(map(numbers.percent if level else Precision.of(means), means))


def more_row(hidden: int, columns: int) -> list[list[str]]:
    """The row that counts those not shown, if there are any."""
    return [[f"and {hidden} more", *[""] * (columns - 1)]] * (hidden > 0)


def describable(variables: Sequence[Variable]) -> list[Variable]:
    """The covariates, less categories with too many levels to list."""
    return [v for v in variables if len(v.levels or ()) <= _MOST_LEVELS_DESCRIBED]
