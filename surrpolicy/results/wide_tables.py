"""The summary, the bounds and the path of gradient descent."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from surrpolicy.errors import PolicyError
from surrpolicy.report import numbers
from surrpolicy.report.highdim import plot_path
from surrpolicy.report.numbers import Precision
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.rules.wide import bounds
from surrpolicy.rules.wide.geometry import Geometry

_PATH_ROWS = 12
_BOUNDS = {
    "bounded": "Risk, bounded weights (5)",
    "subgaussian": "Risk, sub-Gaussian weights (7)",
    "welfare": "Welfare, from below (9)",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Bounds(Table):
    """Generalisation bounds, and whether each says more than holds for any rule.

    Attributes
    ----------
    vc_dimension : float
        The VC dimension in the bounds.
    margin_dimension : float or None
        The margin's bound on it, if the rule separates the labels.
    """

    alpha: float
    vc_dimension: float
    margin_dimension: float | None
    _frame: pd.DataFrame
    _rows: int

    @classmethod
    def of(cls, fit: Geometry, n: int, alpha: float, vc_dimension: float | None) -> "Bounds":
        """:meta private:"""
        by_margin = None if fit.plane is None else fit.plane.margin_dimension
        if vc_dimension is None:
            if fit.plane is None:
                raise PolicyError("A classifier's VC dimension is unknown. Give vc_dimension=.")
            vc_dimension = min(fit.plane.terms, by_margin or fit.plane.terms)
        shared: dict[str, Any] = {"vc_dimension": vc_dimension, "n": n, "alpha": alpha}
        five = bounds.bounded_risk_bound(fit.risk, largest_weight=fit.largest_weight, **shared)
        seven = bounds.subgaussian_risk_bound(fit.risk, constant=fit.constant, **shared)
        nine = bounds.welfare_bound(fit.welfare, constant=fit.constant, **shared)
        rows = [
            (fit.risk, five, fit.mean_weight, five >= fit.mean_weight),
            (fit.risk, seven, fit.mean_weight, seven >= fit.mean_weight),
            (fit.welfare, nine, fit.worst_welfare, nine <= fit.worst_welfare),
        ]
        return cls(
            alpha=alpha,
            vc_dimension=vc_dimension,
            margin_dimension=by_margin,
            _frame=pd.DataFrame(rows, list(_BOUNDS), ["in_sample", "bound", "worst", "vacuous"]),
            _rows=n,
        )

    @property
    def frame(self) -> pd.DataFrame:
        """``in_sample``, ``bound``, the ``worst`` that any rule can do, and ``vacuous``."""
        return self._frame.copy()

    def panel(self) -> Panel:
        """:meta private:"""
        write = Precision.of(self._frame["worst"][:1])
        rows = [
            [_BOUNDS[name], *map(write, figures), "vacuous" if vacuous else "informative"]
            for name, *figures, vacuous in self._frame.itertuples(name=None)
        ]
        title = f"{numbers.level(self.alpha)} bounds"
        return Panel(header=[title, "In sample", "Bound", "Worst", "Verdict"], rows=rows)

    def note(self) -> str:
        """:meta private:"""
        margin = ""
        if self.margin_dimension is not None:
            margin = f"; the margin bounds it by {self.margin_dimension:,.0f}"
        return (
            "The bounds are equations 5, 7 and 9 of Wu (2026), with the weights' size taken from "
            f"the sample and a VC dimension of {self.vc_dimension:,.0f}{margin}. A vacuous bound "
            "does not rule out being wrong on every row."
        )

    def _layout(self) -> Layout:
        title = f"Generalisation bounds from {self._rows:,} rows"
        return Layout(title=title, panels=[self.panel()], notes=[self.note()])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DescentPath(Table):
    """The iterates of gradient descent, at steps spaced evenly on a log scale."""

    _frame: pd.DataFrame
    _params: pd.DataFrame

    @property
    def frame(self) -> pd.DataFrame:
        """By step: the ``loss``, ``norm``, ``margin``, and ``cosine`` with the max-margin rule."""
        return self._frame.copy()

    @property
    def params(self) -> pd.DataFrame:
        """By step: the coefficients, in the data's units."""
        return self._params.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw the loss, norm and cosine on three matplotlib axes, and return them."""
        return plot_path(self._frame, ax)

    def _layout(self) -> Layout:
        shown = self._frame.iloc[:: -(len(self._frame) // _PATH_ROWS + 1)].iloc[::-1]
        rows = [
            [f"{step:,}", *map(Precision(4), figures)]
            for step, *figures in shown.itertuples(name=None)
        ]
        note = "The cosine is with the max-margin direction, which the iterates approach."
        if shown["cosine"].isna().all():
            note = "The rows cannot be separated, so there is no max-margin direction."
        panel = Panel(header=["Step", "Loss", "Norm", "Margin", "Cosine"], rows=rows)
        return Layout(title="Path of gradient descent", panels=[panel], notes=[note])
