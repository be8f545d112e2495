"""The table of a tree's leaves."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.report import numbers
from surrpolicy.report import tree as diagram
from surrpolicy.report.axes import literal
from surrpolicy.report.layout import INDENT
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.results.base import Record
from surrpolicy.rules.tree.effects import ChosenLeaves
from surrpolicy.rules.tree.nodes import leaves
from surrpolicy.rules.tree.rule import TreeRule
from surrpolicy.rules.tree.wording import region

_CHARACTERS = 32


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Leaves(Table):
    """Each leaf of a tree with its action, its size, and its effect with an interval."""

    alpha: float
    _frame: pd.DataFrame
    _outline: diagram.Branch
    _effect: str

    @classmethod
    def of(cls, record: Record, rule: TreeRule, chosen: ChosenLeaves, alpha: float) -> "Leaves":
        """:meta private:"""
        leaf, (lower, upper), arms = chosen.estimates, chosen.limits(alpha), record.labels[1:]
        names = [region(rule.covariates, route) for route, _ in leaves(rule.root)]
        index = pd.MultiIndex.from_product([names, arms], names=["leaf", "arm"])
        each = np.repeat(np.arange(len(names)), len(arms))
        columns = {
            "action": [record.labels[action] for action in leaf.action[each]],
            "rows": leaf.rows[each],
            "share": leaf.share[each],
            "effect": leaf.effect.ravel(),
            "se": leaf.se.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
        }
        return cls(
            alpha=alpha,
            _frame=pd.DataFrame(columns, index),
            _outline=rule.outline(record.labels),
            _effect=record.vocabulary.effect,
        )

    @property
    def frame(self) -> pd.DataFrame:
        """``action``, ``rows``, ``share``, ``effect``, ``se``, ``lower`` and ``upper`` by leaf.

        With several arms there is a row for each leaf and each arm but the control.
        """
        return self._frame.copy() if self._several else self._frame.droplevel("arm")

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree with each leaf's share, effect and interval. Returns the axes."""
        write, details = self._precision, []
        for _, leaf in self._frame.groupby("leaf", sort=False):
            lines = [f"{numbers.percent(leaf['share'].iloc[0])} of the rows"]
            for (_, arm), row in leaf.iterrows():
                limits = write.interval(row["lower"], row["upper"])
                name = f"{arm}:" if self._several else "Effect"
                lines.append(literal(f"{name} {write(row['effect'])} {limits}"))
            details.append("\n".join(lines))
        return diagram.plot(self._outline, details, ax)

    @property
    def _several(self) -> bool:
        return self._frame.index.get_level_values("arm").nunique() > 1

    @property
    def _precision(self) -> Precision:
        return Precision.of([self._frame["se"].min() or self._frame["effect"].abs().max()], 2)

    def _layout(self) -> Layout:
        write, rows = self._precision, []
        for name, leaf in self._frame.groupby("leaf", sort=False):
            action, count, share = (leaf[key].iloc[0] for key in ("action", "rows", "share"))
            *lines, last = textwrap.wrap(
                str(name), _CHARACTERS, subsequent_indent=INDENT, break_long_words=False
            )
            rows += [[line, *[""] * 5] for line in lines]
            about = [last, str(action), f"{count:,}", numbers.percent(share)]
            if self._several:
                rows.append([*about, "", ""])
            for (_, arm), row in leaf.iterrows():
                first = [f"{INDENT}{arm}", "", "", ""] if self._several else about
                limits = write.interval(row["lower"], row["upper"])
                rows.append([*first, write(row["effect"]), limits])
        interval = f"{numbers.level(self.alpha)} interval"
        note = (
            f"An effect is the leaf's mean {self._effect}. The search prefers leaves whose noise "
            "favours their action, so each interval reaches further the other way."
        )
        return Layout(
            title="Leaves of the tree",
            panels=[Panel(header=["", "Choose", "Rows", "Share", "Effect", interval], rows=rows)],
            notes=[note],
        )
