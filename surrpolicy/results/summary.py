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
from surrpolicy.results.value import ValueInterval, interval_header, precision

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary(Table):
    """Who the rule acts on, what that gains, the coefficients, and how it was fitted."""

    _record: Record
    _profile: Profile
    _headline: Sequence[tuple[ValueInterval, BenchmarkTest]]
    _coefficients: Coefficients
    _notes: Sequence[str]

    @property
    def frame(self) -> pd.DataFrame:
        """The gain over each benchmark, with its interval and right-sided p-value."""
        return pd.concat([value.frame.assign(pvalue=test.pvalue) for value, test in self._headline])

    def _layout(self) -> Layout:
        words, n = self._record.vocabulary, self._record.rows.n
        share = self._profile.frame.iloc[0, 0]
        who = f"{round(share * n):,} of {n:,} rows ({numbers.percent(share)})"
        if "weight" in self._record.rows.sample:
            who = f"{numbers.percent(share)} of the population that the {n:,} rows represent"
        return Layout(
            title=words.title,
            lead=f'The rule says "{words.act}" for {who}.',
            panels=[
                self._profile.panel(_MOST_COVARIATES, brief=True),
                gains_panel(self._headline),
                self._coefficients.panel(_MOST_COEFFICIENTS),
            ],
            notes=[self._key(), " ".join(self._notes)],
        )

    def _key(self) -> str:
        words = self._record.vocabulary
        terms = self._coefficients.frame.index
        return (
            f"A gain is the {words.gain}; a small p-value beside it says that the rule beats that "
            f'benchmark. The rule says "{words.act}" where g is at least 0. Only the sign of g has '
            "a meaning."
        ) + " Lj(x) is a polynomial of degree j in x." * any(t.startswith("L1(") for t in terms)


def gains_panel(headline: Sequence[tuple[ValueInterval, BenchmarkTest]]) -> Panel:
    """A row for the gain over each benchmark."""
    write = precision([value for value, _ in headline])
    rows = [
        [value.rule, *value.cells(write), numbers.pvalue(test.pvalue)] for value, test in headline
    ]
    return Panel(header=["Gain over", *interval_header(headline[0][0].alpha), "p-value"], rows=rows)
