"""What a rule uses of each limit."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.evaluation.actions import Actions
from surrpolicy.evaluation.at_random import Ledger
from surrpolicy.report import numbers
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.rules.budget.budget import SPEND, Budget

_MOST_ROWS_SHOWN = 40
# Less than this part of a limit may go unused without any ties, just by rounding.
_SPARE_FROM_TIES = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BudgetTable(Table):
    """Each limit, what the rule uses of it, and its shadow price.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training(), cost=774, spend=200).fit()
    >>> list(res.budget_table().frame.columns)
    ['allowed', 'used', 'price']
    """

    _frame: pd.DataFrame
    _budget: Budget
    _masses: Array

    @classmethod
    def of(
        cls, budget: Budget, rows: Rows, actions: Actions, prices: Array | None
    ) -> "BudgetTable":
        """:meta private:"""
        caps, ledger = budget.caps, budget.ledger
        (heads, money), masses = rows.sum(partial(totals, ledger, actions))
        used = (heads @ caps.heads.T + np.outer(money.sum(axis=1), caps.money)) / masses[:, None]
        index = pd.Index(budget.names, name="limit")
        if (groups := budget.groups) is not None:
            names = [groups.term.columns[0], "limit"]
            levels = [x if isinstance(x, str) or x % 1 else int(x) for x in groups.levels or ()]
            index = pd.MultiIndex.from_product([levels, index], names=names)
        columns = {"allowed": caps.most.ravel(), "used": used.ravel()}
        if prices is not None:
            columns["price"] = prices.ravel()
        return cls(_frame=pd.DataFrame(columns, index), _budget=budget, _masses=masses)

    @property
    def frame(self) -> pd.DataFrame:
        """``allowed`` and ``used`` per head, and for a learned rule ``price``, by limit."""
        return self._frame.copy()

    def notes(self) -> list[str]:
        """Sentences for the summary.

        :meta private:
        """
        budget, frame, notes = self._budget, self._frame, []
        for name in budget.names:
            own = frame[frame.index.get_level_values("limit") == name]
            allowed, used = (np.average(own[x], weights=self._masses) for x in ("allowed", "used"))
            subject = "Spending a head" if name == SPEND else f"The {name}"
            note = f"{subject} is {_amount(name, used)}, with a limit of {_amount(name, allowed)}"
            if budget.groups is not None:
                note += f" set within each {budget.groups.term.columns[0]}"
            notes.append(note + (f"; {self._binding(own['price'])}." if "price" in own else "."))
            if "price" in own and budget.lottery is None:
                spare = (own["allowed"] - own["used"]).to_numpy() * self._masses
                size = np.where(name == SPEND, 0, 1)  # Part of one row's place is not a tie.
                tied = np.maximum(spare - size, 0) @ (own["price"] > 0)
                if tied > _SPARE_FROM_TIES * allowed * self._masses.sum():
                    notes.append("Rows that tie at its edge are left out; try lottery=True.")
        return notes

    def _binding(self, prices: pd.Series) -> str:
        if not prices.any():
            return "it does not bind"
        if self._budget.groups is None:
            return f"its shadow price is {numbers.number(float(prices.iloc[0]))}"
        return f"it binds in {np.count_nonzero(prices):,} of {len(prices):,} groups"

    def _layout(self) -> Layout:
        shown, rows = self._frame.iloc[:_MOST_ROWS_SHOWN], []
        for key, allowed, used, *price in shown.itertuples(name=None):
            *group, name = key if isinstance(key, tuple) else (key,)
            amounts = _amount(name, allowed), _amount(name, used), *map(numbers.number, price)
            rows.append([*map(str, group), name, *amounts])
        labels = [*map(str, shown.index.names[:-1]), "Limit"]
        header = [*labels, *["Allowed", "Used", "Shadow price"][: shown.shape[1]]]
        notes = []
        if "price" in shown:
            notes.append("A shadow price is the gain from one more place, or unit of money.")
        if len(shown) < len(self._frame):
            notes.append(f"{len(shown)} of {len(self._frame):,} limits are shown; .frame has all.")
        panel = Panel(header=header, rows=rows, labels=len(labels))
        return Layout(title="Limits, per head", panels=[panel], notes=notes)


def totals(ledger: Ledger, actions: Actions, block: Block) -> Sums:
    """The ledger's totals under some actions, and the weight of each group."""
    weight = weights(block)
    masses = np.bincount(ledger.group(block), weight, ledger.groups)
    return ledger.totals(block, weight, actions(block)), masses


def _amount(limit: str, value: float) -> str:
    return numbers.number(float(value)) if limit == SPEND else numbers.percent(value)
