"""Whether the design supports the answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.data.plain import plain_columns, plain_names
from surrpolicy.nuisance.learner import ASSIGNMENT
from surrpolicy.report import plots
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.results.base import Record
from surrpolicy.results.describe import describable, level_owners, more_row, written_means
from surrpolicy.scores import balance
from surrpolicy.scores.scores import Nuisances

_MOST_BALANCE_ROWS = 20
_MOST_ROWS_BEYOND_MEANS = 4
_COLUMNS = "before", "after", "from", "to"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diagnostics(Table):
    """Overlap, covariate balance and out-of-fold fit."""

    _balance: pd.DataFrame
    _beyond: pd.DataFrame
    _models: Mapping[str, str]
    _levels: Mapping[str, str]
    _arms: pd.DataFrame
    _histogram: pd.DataFrame
    _notes: tuple[str, ...]

    @classmethod
    def of(cls, record: Record, nuisances: Nuisances) -> "Diagnostics":
        """:meta private:"""
        variables, arms = describable(record.study.covariates), ["treated", "control"]
        if len(record.labels) > 2:
            named = (*record.labels[1:], record.labels[0])
            arms = [f"{label}_" if label in _COLUMNS else label for label in named]
        differences = balance.differences(record.rows, partial(plain_columns, variables))
        edges, shares = balance.propensity_histogram(record.rows)
        means = dict(zip(arms, differences.pop("means"), strict=True))
        frame = pd.DataFrame(means | differences, index=plain_names(variables))
        gaps = frame["before"].abs().round(9)
        worst = sorted(variables, key=lambda v: -gaps[plain_names([v])].max())
        names, beyond = balance.differences_beyond_means(record.rows, worst)
        models = nuisances.models
        return cls(
            _balance=frame,
            _beyond=pd.DataFrame(beyond, names).sort_values(
                "after", key=lambda gap: -gap.abs().round(9), kind="stable"
            ),
            _models={"outcome": models["outcome"], "propensity": models.get(ASSIGNMENT, "known")},
            _levels=level_owners(variables),
            _arms=pd.DataFrame(balance.by_arm_summary(record.rows), index=arms),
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
    def beyond_means(self) -> pd.DataFrame:
        """The same differences for thresholds, squares and products, the worst ``after`` first.

        Among many covariates, only those whose means differ most are used.
        """
        return self._beyond.copy()

    @property
    def models(self) -> dict[str, str]:
        """The model that was chosen for the ``"outcome"``, and for the ``"propensity"``."""
        return dict(self._models)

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
        names, notes = ["Treated", "Control"], []
        if len(self._arms) > 2:
            names = list(map(str, self._arms.index))
            notes.append(
                "A propensity is the chance of a row's own arm. A difference is that of the arm "
                f"farthest from the control, {names[-1]}."
            )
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
            [name, *written_means(means, name in self._levels), three(before), three(after)]
            for name, *means, before, after in self._least_balanced().itertuples(name=None)
        ]
        rows += more_row(len(self._balance) - len(rows), 3 + len(names))
        beyond = [
            [name, three(before), three(after)]
            for name, before, after in self._beyond[:_MOST_ROWS_BEYOND_MEANS].itertuples(name=None)
        ]
        panels = [
            Panel(header=["", *names], rows=arms),
            Panel(header=["Balance, worst first", *names, "Before", "After"], rows=rows),
            Panel(header=["Beyond the means, worst first", "Before", "After"], rows=beyond),
        ]
        return Layout(
            title="Overlap, balance and fit",
            panels=[panel for panel in panels if panel.rows],
            notes=[
                "Before and after are differences in means in standard deviations, without and "
                "with inverse-propensity weights. Within 0.1 after weighting is usually taken as "
                "balanced.",
                " ".join([*notes, *self._notes]),
            ],
        )
