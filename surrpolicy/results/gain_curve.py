"""The gain curve as a table and a plot."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import pandas as pd

from surrpolicy.errors import PolicyError, check_alpha, check_choice
from surrpolicy.report import numbers, plots
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import Vocabulary, sentence_case
from surrpolicy.results.base import Record
from surrpolicy.results.learning import Learning
from surrpolicy.rules.budget.budget import Costs

Over = Literal["share", "spend"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GainCurve(Table):
    """The gain per row over never acting, against the share or the money used (the Qini curve).

    Attributes
    ----------
    area, area_se : float
        The curve's mean height above using as much at random, and its standard error.
    pvalue : float
        For the null that targeting does no better than that.
    """

    area: float
    area_se: float
    pvalue: float
    critical_value: float
    alpha: float
    _frame: pd.DataFrame
    _words: Vocabulary

    @classmethod
    def of(
        cls, record: Record, learning: Learning, alpha: float, over: Over | None, up_to: Any
    ) -> "GainCurve":
        """:meta private:"""
        check_alpha(alpha)
        if up_to is not None and not (isinstance(up_to, Real) and 0 < float(up_to) < math.inf):
            raise PolicyError(f"up_to={up_to!r} must be a share, or money a head, above 0.")
        costs = _costs(record, over)
        curve = learning.gain_curve(
            record.evaluation, record.seed, costs, None if up_to is None else float(up_to)
        )
        limits = curve.process.limits(alpha, "two-sided", record.rng("band"))
        columns = {"spend" if costs else "share": curve.levels}
        columns |= {"gain": curve.process.estimate, "se": curve.process.se}
        columns |= {"lower": limits.lower, "upper": limits.upper, "random": curve.random}
        return cls(
            area=curve.area.plug_in.centre,
            area_se=curve.area.plug_in.se,
            pvalue=curve.area.published().pvalues()[2],
            critical_value=limits.critical_value,
            alpha=alpha,
            _frame=pd.DataFrame(columns),
            _words=record.vocabulary,
        )

    @property
    def frame(self) -> pd.DataFrame:
        """``share`` or ``spend``, ``gain``, ``se``, the band's ``lower``, ``upper``, ``random``."""
        return self._frame.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve on matplotlib axes, and return them."""
        return plots.plot_gain_curve(
            self._frame,
            xlabel="Spending a head" if self._money else f'Share assigned "{self._words.act}"',
            ylabel=sentence_case(self._words.gain),
            level=numbers.level(self.alpha),
            ax=ax,
        )

    @property
    def _money(self) -> bool:
        return "spend" in self._frame

    def _layout(self) -> Layout:
        write, shown = Precision.of(self._frame["se"], 2), self._frame.iloc[2::2]
        levels, over = shown.iloc[:, 0].tolist(), "spending" if self._money else "share"
        texts = numbers.column(levels) if self._money else [f"{100 * x:.3g}%" for x in levels]
        rows = [
            [text, write(row.gain), write.interval(row.lower, row.upper), write(row.random)]
            for text, row in zip(texts, shown.itertuples(), strict=True)
        ]
        header = [over.title(), "Gain", f"{numbers.level(self.alpha)} uniform band", "At random"]
        return Layout(
            title=f'Gain over "{self._words.nobody}" by {over}: {self._words.gain}',
            panels=[Panel(header=header, rows=rows)],
            notes=[
                f"Averaged over {'budgets' if self._money else 'shares'}, targeting adds "
                f"{write(self.area)} to choosing at random (std. err. {write(self.area_se)}). The "
                f"null that it adds nothing has p-value {numbers.pvalue(self.pvalue)}. Each row is "
                "ranked by a fit that did not see it."
            ],
        )


def _costs(record: Record, over: Over | None) -> Costs | None:
    """The costs, if the curve is to run over money."""
    costs = record.costs if record.costs is not None and record.costs.spendable else None
    if over is None:
        under_spend = record.limits is not None and record.limits.costs is not None
        return costs if under_spend or len(record.labels) > 2 else None
    check_choice("over", over, ("share", "spend"))
    if over == "spend" and costs is None:
        raise PolicyError("A curve over money needs cost=, never below 0. Use over='share'.")
    return costs if over == "spend" else None
