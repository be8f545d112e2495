"""The one-screen summary, and the table of coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from surrpolicy.report import numbers
from surrpolicy.report.layout import WIDTH
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.results.base import Record
from surrpolicy.results.benchmark_tests import BenchmarkTest
from surrpolicy.results.describe import Profile
from surrpolicy.results.value import ValueInterval, precision

_MOST_COVARIATES = 4
_MOST_COEFFICIENTS = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coefficients(Table):
    """The coefficients of ``g`` with their standard errors, tests and intervals."""

    alpha: float
    _frame: pd.DataFrame

    @property
    def frame(self) -> pd.DataFrame:
        """``coef``, ``se``, ``t``, ``pvalue``, ``lower`` and ``upper`` for each term."""
        return self._frame.copy()

    def panel(self, most: int | None = None) -> Panel:
        """:meta private:"""
        rows = []
        for name, coef, se, t, pvalue, lower, upper in self._frame.iloc[:most].itertuples(
            name=None
        ):
            write = Precision(max(3, Precision.of([se if se > 0 else coef], 2).decimals))
            cells = write(coef), write(se), Precision(2)(t), numbers.pvalue(pvalue)
            rows.append([name, *cells, write.interval(lower, upper)])
        if hidden := len(self._frame) - len(rows):
            rows.append([f"and {hidden} more", *[""] * 5])
        interval = f"{numbers.level(self.alpha)} interval"
        header = ["Terms of g", "Coef.", "Std. err.", "t", "p-value", interval]
        panel = Panel(header=header, rows=rows)
        if most is not None and panel.width() > WIDTH:
            return Panel(header=header[:-1], rows=[row[:-1] for row in rows])
        return panel

    def _layout(self) -> Layout:
        return Layout(title="Coefficients of the rule", panels=[self.panel()])


@dataclass(frozen=True, kw_only=True, eq=False)
class Details:
    """What a kind of rule adds to the summary. ``notes`` say how the rule came about."""

    notes: Sequence[str]
    profile: Profile | None = None
    coefficients: Coefficients | None = None
    panels: Sequence[Panel] = ()
    key: str = ""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary(Table):
    """Who the rule acts on, what that gains, and how it was fitted."""

    _record: Record
    _share: float
    _headline: Sequence[tuple[ValueInterval, BenchmarkTest]]
    _details: Details
    _arms: Panel | None = None

    @property
    def frame(self) -> pd.DataFrame:
        """The gain over each benchmark, with its interval and right-sided p-value."""
        return pd.concat([value.frame.assign(pvalue=test.pvalue) for value, test in self._headline])

    def _layout(self) -> Layout:
        record, details, share = self._record, self._details, self._share
        words, n = record.vocabulary, record.rows.n
        who = f"{round(share * n):,} of {n:,} rows ({numbers.percent(share)})"
        if "weight" in record.rows.sample:
            who = f"{numbers.percent(share)} of the population that the {n:,} rows represent"
        panels = [self._gains(), *details.panels]
        lead = f'The rule says "{words.act}" for {who}.'
        if self._arms is not None:
            lead = f"The rule departs from {record.labels[0]} for {who}."
            panels.insert(0, self._arms)
        elif details.profile is not None:
            panels.insert(0, details.profile.panel(_MOST_COVARIATES, brief=True))
        if details.coefficients is not None:
            panels.append(details.coefficients.panel(_MOST_COEFFICIENTS))
        return Layout(
            title=words.title,
            lead=lead,
            panels=panels,
            notes=[self._key(), " ".join([*details.notes, *record.notes])],
        )

    def _gains(self) -> Panel:
        intervals = [value for value, _ in self._headline]
        write = precision(intervals)
        rows = [
            [value.rule, *value.cells(write), numbers.pvalue(test.pvalue)]
            for value, test in self._headline
        ]
        return Panel(header=["Gain over", *intervals[0].header(), "p-value"], rows=rows)

    def _key(self) -> str:
        words, coefficients = self._record.vocabulary, self._details.coefficients
        sentences = [
            f"A gain is the {words.gain}; a small one-sided p-value says that the rule beats that "
            "benchmark.",
            *self._headline[0][0].notes(),
            self._details.key,
        ]
        choice = f'The rule says "{words.act}" where g is at least 0.'
        if self._arms is not None:
            sentences.append("The line for the best arm allows for its having been picked.")
            choice = "The arm with the largest g is chosen, and the control's g is 0."
        if coefficients is not None:
            sentences.append(choice)
            if any("L1(" in term for term in coefficients.frame.index):
                sentences.append("Lj(x) is a polynomial of degree j in x.")
        return " ".join(filter(None, sentences))
