"""Tests of the learned rule against benchmarks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from surrpolicy.report import numbers
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.results.value import SIDES

_MEANING = (
    "The p-values are two-, left- and right-sided. A small right-sided one says that the rule "
    "beats the benchmark."
)
_TRUST = (
    "Trust the calibrated ones: the published test scores the rule on the rows that chose it, so "
    "it rejects too often when effects are small."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BenchmarkTest(Table):
    """Whether a rule is worth more than a benchmark.

    Attributes
    ----------
    gain, se, statistic : float
        The plug-in gain per row over the benchmark, its standard error and their ratio.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
    >>> test = res.test_against("nobody")
    >>> test.pvalue < 0.01, list(test.pvalues.columns)
    (True, ['calibrated', 'published'])
    """

    rule: str
    benchmark: str
    gain: float
    se: float
    statistic: float
    method: str
    _calibrated: tuple[float, float, float]
    _published: tuple[float, float, float] | None

    @property
    def pvalue(self) -> float:
        """The right-sided p-value by the fit's method."""
        return float(self.own_pvalues[2])

    @property
    def own_pvalues(self) -> tuple[float, float, float]:
        """:meta private:"""
        return self._kinds["published" if self.method == "paper" else "calibrated"]

    @property
    def pvalues(self) -> pd.DataFrame:
        """The two-, left- and right-sided p-values, calibrated and as published."""
        return pd.DataFrame(self._kinds, list(SIDES))

    @property
    def frame(self) -> pd.DataFrame:
        """The numbers as one row."""
        row = {"gain": self.gain, "se": self.se, "statistic": self.statistic, "pvalue": self.pvalue}
        for kind, values in self._kinds.items():
            row |= {
                f"{kind}_{side.replace('-', '_')}": p for side, p in zip(SIDES, values, strict=True)
            }
        return pd.DataFrame([row], index=pd.Index([self.benchmark], name="benchmark"))

    @property
    def _kinds(self) -> dict[str, tuple[float, float, float]]:
        published = {} if self._published is None else {"published": self._published}
        return {"calibrated": self._calibrated, **published}

    def _layout(self) -> Layout:
        return _layout([self])


@dataclass(frozen=True, eq=False, repr=False)
class BenchmarkTests(Table):
    """Several tests in one table. Indexing or iterating gives each `BenchmarkTest`."""

    tests: tuple[BenchmarkTest, ...]

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each benchmark."""
        return pd.concat([test.frame for test in self.tests])

    def __getitem__(self, index: int) -> BenchmarkTest:
        return self.tests[index]

    def __iter__(self) -> Iterator[BenchmarkTest]:
        return iter(self.tests)

    def __len__(self) -> int:
        return len(self.tests)

    def _layout(self) -> Layout:
        return _layout(self.tests)


def _subject(rule: str) -> str:
    return f"The {rule}" if rule.endswith("rule") else f'The rule "{rule}"'


def _layout(tests: Sequence[BenchmarkTest]) -> Layout:
    write = Precision.of([test.se or test.gain for test in tests], 2)
    rows = [
        [
            test.benchmark,
            write(test.gain),
            Precision(2)(test.statistic),
            *(numbers.pvalue(p) for sides in test._kinds.values() for p in sides),
        ]
        for test in tests
    ]
    kinds = [f"{kind.title()} p" for kind in tests[0]._kinds]
    panel = Panel(
        header=["Benchmark", "Gain", "t", *["Two", "Left", "Right"] * len(kinds)],
        groups=[*[""] * 3, *(kind for kind in kinds for _ in SIDES)],
        rows=rows,
    )
    notes = [_MEANING, _TRUST][: len(kinds)]
    return Layout(
        title=f"{_subject(tests[0].rule)} against benchmarks", panels=[panel], notes=notes
    )
