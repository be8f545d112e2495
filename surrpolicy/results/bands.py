"""Uniform bands: along a covariate, over a map of two, and along the gain curve."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.evaluation.band import Limits
from surrpolicy.report import numbers, plots
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import Vocabulary, sentence_case

_MOST_ROWS_SHOWN = 40
_TWO = "two-sided"
_NULLS = {_TWO: "zero", "lower": "at most zero", "upper": "at least zero"}
COLUMNS = ("estimate", "se", "lower", "upper", "pointwise_lower", "pointwise_upper", "verdict")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Band(Table):
    """A band that holds at all its points at once.

    Attributes
    ----------
    critical_value : float
        The multiple of the standard error that makes the band.
    pvalue : float
        For the null that the function is zero at every point (two-sided), at most zero (lower
        band) or at least zero (upper band).

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
    >>> band = res.band(at={"edu": [10, 16], "earn": [0]}, side="lower")
    >>> band.frame["verdict"].tolist()
    ['treat', 'undecided']
    """

    critical_value: float
    pvalue: float
    alpha: float
    side: str
    _frame: pd.DataFrame
    _quantity: str
    _threshold: float
    _labelled: frozenset[Hashable]
    _words: Vocabulary

    @property
    def frame(self) -> pd.DataFrame:
        """The points with their estimates, uniform and pointwise limits, and verdicts."""
        return self._frame.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw the band along the first covariate, with a panel for each value of the second.

        ``ax`` takes as many matplotlib axes as there are panels. The axes are returned.
        """
        frame, covariates = self._frame, self._covariates
        if not covariates:
            frame, covariates = frame.assign(rows="all"), ["rows"]
        drawn = self._drawn(frame, covariates)
        return plots.plot_band(
            frame,
            drawn,
            held=self._held(drawn),
            labelled=drawn[0] in self._categories or not self._covariates,
            quantity=self._quantity,
            level=numbers.level(self.alpha),
            threshold=self._threshold,
            ax=ax,
        )

    @property
    def _covariates(self) -> list[Hashable]:
        return list(self._frame.columns[: -len(COLUMNS)])

    @property
    def _categories(self) -> set[Hashable]:
        """The covariates with nothing between their values."""
        columns = {name: self._frame[name] for name in self._covariates}
        return set(self._labelled) | {
            name
            for name, values in columns.items()
            if not pd.api.types.is_numeric_dtype(values) or values.nunique() < 3
        }

    @staticmethod
    def _drawn(frame: pd.DataFrame, covariates: Sequence[Hashable]) -> list[Hashable]:
        """The covariate along the axis, and then those that make the panels."""
        along = next((name for name in covariates if frame[name].nunique() > 1), covariates[0])
        others = [name for name in covariates if name != along]
        varying = [name for name in others if frame[name].nunique() > 1]
        return [along, *(others if len(others) == 1 else varying)]

    def _held(self, drawn: Sequence[Hashable]) -> dict[Hashable, Any]:
        return {name: self._frame[name].iloc[0] for name in self._covariates if name not in drawn}

    def _notes(self) -> list[str]:
        if np.isnan(self.critical_value):
            return ["No band exists at these points: the rows there are separated."]
        absent = ["Where it says n/a the rows are separated and no band exists."]
        price = [f"Verdicts compare it with the shadow price, {numbers.number(self._threshold)}."]
        return [
            f"Critical value {self.critical_value:.2f}. The null that the function is "
            f"{_NULLS[self.side]} at every point has p-value {numbers.pvalue(self.pvalue)}.",
            *price * bool(self._threshold),
            *absent * bool(self._frame["se"].isna().any()),
        ]

    def _shown(self) -> pd.DataFrame:
        """Evenly spaced rows, at the same values of the first covariate in each panel."""
        frame = self._frame
        if self._covariates and self._covariates[0] not in self._categories:
            place, values = pd.factorize(frame.iloc[:, 0])
            room = _MOST_ROWS_SHOWN * len(values) // len(frame)
            frame = frame[place % -(-len(values) // room) == 0] if room > 1 else frame
        return frame.iloc[:: -(-len(frame) // _MOST_ROWS_SHOWN)]

    def _layout(self) -> Layout:
        frame, shown = self._frame, self._shown()
        write = Precision.of(shown["se"].dropna().nsmallest(1 + len(shown) // 2), 2)
        figures = {"estimate": "Estimate", "se": "Std. err."}
        figures |= {side: side.title() for side in ("lower", "upper") if self.side in (side, _TWO)}
        columns = [
            *(numbers.column(shown[name].tolist()) for name in self._covariates),
            *(map(write, shown[name]) for name in figures),
            shown["verdict"],
        ]
        header = [*map(str, self._covariates), *figures.values(), "Verdict"]
        thinned = [f"{len(shown)} of {len(frame):,} points are shown; .frame has all."]
        rows = list(zip(*columns, strict=True))
        return Layout(
            title=f"{self._quantity}: {self.side} {numbers.level(self.alpha)} uniform band",
            panels=[Panel(header=header, rows=rows, labels=len(self._covariates))],
            notes=self._notes() + thinned * (len(shown) < len(frame)),
        )


def band_frame(
    points: pd.DataFrame,
    estimate: Any,
    se: Any,
    limits: Limits,
    threshold: float,
    verdicts: Sequence[str],
) -> pd.DataFrame:
    """The points and the band's columns. A covariate named like one of those gains a ``_``."""
    choice = np.select([limits.lower > threshold, limits.upper < threshold], [0, 1], 2)
    pointwise = limits.pointwise_lower, limits.pointwise_upper
    values = estimate, se, limits.lower, limits.upper, *pointwise, np.array(verdicts)[choice]
    columns = {
        f"{name}_" if name in COLUMNS else name: points[name].array for name in points.columns
    }
    return pd.DataFrame(columns | dict(zip(COLUMNS, values, strict=True)), index=points.index)


@dataclass(frozen=True, eq=False, repr=False)
class DecisionMap(Table):
    """A band over a grid of two covariates: where to act, where not to, and where it is unclear."""

    band: Band

    @property
    def frame(self) -> pd.DataFrame:
        """The band's frame."""
        return self.band.frame

    def plot(self, ax: Any = None) -> Any:
        """Draw the map on matplotlib axes, and return them."""
        band = self.band
        x, y = band._covariates[:2]
        return plots.plot_map(
            band._frame,
            x,
            y,
            held=band._held([x, y]),
            labelled=band._categories,
            verdicts=band._words.verdicts,
            ax=ax,
        )

    def _layout(self) -> Layout:
        x, y = self.band._covariates[:2]
        verdict = self.band._frame["verdict"]
        rows = [[v, numbers.percent((verdict == v).mean())] for v in self.band._words.verdicts]
        return Layout(
            title=f"Verdicts over {x} and {y} at {numbers.level(self.band.alpha)} confidence",
            panels=[Panel(header=["Verdict", "Share of the map"], rows=rows)],
            notes=self.band._notes(),
        )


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
