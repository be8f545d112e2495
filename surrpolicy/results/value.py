"""Value intervals and tables of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real

import pandas as pd

from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.value import Value
from surrpolicy.report import numbers
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import sentence_case

SIDES = ("two-sided", "left", "right")
_LEARNED = "The interval is for the learned rule on new rows"
_COVERS = {
    "learned": f"{_LEARNED}.",
    "best": f"{_LEARNED}, and covers the best rule of its kind too.",
}
_FIELDS = ["estimate", "held_out", "se", "lower", "upper"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValueInterval(Table):
    """A rule's value per row, or its gain over a benchmark. It unpacks as ``lower, upper``.

    Attributes
    ----------
    estimate : float
        The plug-in estimate, which scores the rule on the rows that chose it.
    held_out : float
        Each row scored by a rule learned without it.
    se, lower, upper : float
        The larger of the two estimates' standard errors, and the interval.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
    >>> gain = res.value_ci(relative_to="nobody")
    >>> lower, upper = gain
    >>> 0 < lower < gain.estimate < upper
    True
    >>> gain.test(0).pvalue < 0.05
    True
    """

    estimate: float
    held_out: float
    se: float
    lower: float
    upper: float
    alpha: float
    title: str
    rule: str
    _value: Value

    @classmethod
    def of(cls, value: Value, alpha: float, *, title: str, rule: str) -> "ValueInterval":
        """:meta private:"""
        lower, upper = value.interval(alpha)
        known = {
            "estimate": value.plug_in.centre,
            "held_out": value.held_out,
            "se": value.se,
        }
        return cls(
            **known, lower=lower, upper=upper, alpha=alpha, title=title, rule=rule, _value=value
        )

    @property
    def frame(self) -> pd.DataFrame:
        """The numbers as one row."""
        return pd.DataFrame([[getattr(self, name) for name in _FIELDS]], [self.rule], _FIELDS)

    def test(self, null: float = 0.0) -> "ValueTest":
        """Test that the value, or the gain, equals ``null`` (section 6.3 of the paper)."""
        if not isinstance(null, Real) or not math.isfinite(null):
            raise PolicyError(f"null={null!r} must be a finite number.")
        return ValueTest(interval=self, null=null, _pvalues=self._value.pvalues(null))

    def cells(self, write: Precision) -> list[str]:
        """:meta private:"""
        estimates = (self.estimate, self.held_out) if self._value.in_sample else (self.estimate,)
        return [*map(write, (*estimates, self.se)), write.interval(*self)]

    def header(self) -> list[str]:
        """:meta private:"""
        estimates = ["Estimate" if self._value.covers == "given" else "Held out"]
        if self._value.in_sample:
            estimates = ["In sample", "Held out"]
        return [*estimates, "Std. err.", f"{numbers.level(self.alpha)} interval"]

    def notes(self) -> list[str]:
        """:meta private:"""
        return [] if self._value.covers == "given" else [_COVERS[self._value.covers]]

    def __iter__(self) -> Iterator[float]:
        return iter((self.lower, self.upper))

    def _layout(self) -> Layout:
        row = [self.rule, *self.cells(precision([self]))]
        panel = Panel(header=["", *self.header()], rows=[row])
        return Layout(title=self.title, panels=[panel], notes=self.notes())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValueTest(Table):
    """The test that a value equals ``null``. It rejects exactly when the interval excludes it."""

    interval: ValueInterval
    null: float
    _pvalues: tuple[float, float, float]

    @property
    def pvalue(self) -> float:
        """The two-sided p-value."""
        return self._pvalues[0]

    @property
    def frame(self) -> pd.DataFrame:
        """The two-, left- and right-sided p-values."""
        return pd.DataFrame({"pvalue": self._pvalues}, index=list(SIDES))

    def _layout(self) -> Layout:
        null = numbers.number(float(self.null))
        alternatives = (f"It differs from {null}", f"It is below {null}", f"It is above {null}")
        rows = [
            [text, numbers.pvalue(p)] for text, p in zip(alternatives, self._pvalues, strict=True)
        ]
        return Layout(
            title=self.interval.title, panels=[Panel(header=["Alternative", "p-value"], rows=rows)]
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValueTable(Table):
    """The paper's Table 4: the gains of the learned rule, always acting and acting at random."""

    intervals: tuple[ValueInterval, ...]

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each rule."""
        return pd.concat([interval.frame for interval in self.intervals])

    def header(self) -> list[str]:
        """:meta private:"""
        return ["", *(sentence_case(interval.rule) for interval in self.intervals)]

    def rows(self) -> list[list[str]]:
        """:meta private:"""
        write, level = precision(self.intervals), numbers.level(self.intervals[0].alpha)
        return [
            ["Estimated gain", *(write(interval.estimate) for interval in self.intervals)],
            [f"{level} interval", *(write.interval(*interval) for interval in self.intervals)],
        ]

    def _layout(self) -> Layout:
        first, panel = self.intervals[0], Panel(header=self.header(), rows=self.rows())
        return Layout(title=first.title, panels=[panel], notes=first.notes())


def precision(intervals: Iterable[ValueInterval]) -> Precision:
    """Decimals that suit the standard errors."""
    return Precision.of([interval.se or interval.estimate for interval in intervals], 2)
