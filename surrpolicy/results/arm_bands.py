"""Bands over points and pairs of arms."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array
from surrpolicy.evaluation.band import Limits, Process
from surrpolicy.report import arm_plots, numbers
from surrpolicy.report.tables import Layout, Panel
from surrpolicy.results.bands import COLUMNS, Band, DecisionMap
from surrpolicy.rules.sieve.arms.objectives import Contrasts

_PAIR = ("arm", "versus")
_MOST_VERDICTS = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ArmsBand(Band):
    """A band that holds at all its points and for all pairs of arms at once.

    Its ``frame`` has a row for each point, with the rule's ``decision`` and the ``verdict``: a
    tuple of the arms that no other is shown to beat. ``pairs`` has the band itself.
    """

    _pairs: pd.DataFrame
    _labels: tuple[Any, ...]

    @property
    def pairs(self) -> pd.DataFrame:
        """A row for each point and pair: ``arm`` less ``versus``, with its limits."""
        return self._pairs.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm against the control along the first covariate, and return the axes."""
        pairs, covariates = self._pairs, self._covariates
        if not covariates:
            pairs, covariates = pairs.assign(rows="all"), ["rows"]
        drawn = self._drawn(pairs, covariates)
        return arm_plots.plot_band(
            pairs[pairs["versus"] == self._labels[0]],
            drawn,
            held=self._held(drawn),
            labelled=drawn[0] in self._categories or not self._covariates,
            quantity=f"{self._quantity}, against {self._labels[0]}",
            level=numbers.level(self.alpha),
            ax=ax,
        )

    @property
    def _covariates(self) -> list[Hashable]:
        return list(self._frame.columns[:-2])

    def _notes(self) -> list[str]:
        if np.isnan(self.critical_value):
            return ["No band exists at these points: the rows there are separated."]
        return [
            f"An arm is ruled out where the band shows that another beats it. Critical value "
            f"{self.critical_value:.2f}, over all points and pairs of arms. The null that the arms "
            f"are alike at every point has p-value {numbers.pvalue(self.pvalue)}."
        ]

    def _layout(self) -> Layout:
        shown, covariates = self._shown(), self._covariates
        columns = [numbers.column(shown[name].tolist()) for name in covariates]
        rows = zip(
            *columns, map(str, shown["decision"]), map(_joined, shown["verdict"]), strict=True
        )
        notes = self._notes()
        if len(shown) < len(self._frame):
            notes.append(f"{len(shown)} of {len(self._frame):,} points are shown; .frame has all.")
        header = [*map(str, covariates), "Rule", "Not ruled out"]
        return Layout(
            title=f"{self._quantity}: {numbers.level(self.alpha)} uniform band",
            panels=[Panel(header=header, rows=list(rows), labels=len(header))],
            notes=[*notes, "The estimates and limits of each pair are in .pairs."],
        )


@dataclass(frozen=True, eq=False, repr=False)
class ArmsMap(DecisionMap):
    """The rule's arm over a grid of two covariates, and where all the others are ruled out."""

    band: ArmsBand

    def plot(self, ax: Any = None) -> Any:
        """Draw the map on matplotlib axes, and return them."""
        band = self.band
        x, y = band._covariates[:2]
        held, labelled = band._held([x, y]), band._categories
        return arm_plots.plot_map(
            band._frame, x, y, band._labels, held=held, labelled=labelled, ax=ax
        )

    def _layout(self) -> Layout:
        x, y = self.band._covariates[:2]
        shares = self.band._frame["verdict"].map(_joined).value_counts(normalize=True)
        rows = [[str(arms), numbers.percent(x)] for arms, x in shares[:_MOST_VERDICTS].items()]
        if len(shares) > _MOST_VERDICTS:
            rows.append(["other sets", numbers.percent(shares[_MOST_VERDICTS:].sum())])
        return Layout(
            title=f"Verdicts over {x} and {y} at {numbers.level(self.band.alpha)} confidence",
            panels=[Panel(header=["Not ruled out", "Share of the map"], rows=rows)],
            notes=self.band._notes(),
        )


def arm_frames(
    points: pd.DataFrame,
    process: Process,
    limits: Limits,
    contrasts: Contrasts,
    labels: Sequence[Any],
    chosen: Array,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The verdict at each point, and the pairs. The process takes one pair's points at a time."""
    taken = (*COLUMNS, *_PAIR, "decision")
    points = points.rename(columns=lambda name: f"{name}_" if name in taken else name)
    names, count = pd.Series(list(labels)).array, len(points)
    beaten = np.zeros((len(labels), count), bool)
    np.logical_or.at(beaten, contrasts.earlier, limits.lower.reshape(-1, count) > 0)
    np.logical_or.at(beaten, contrasts.later, limits.upper.reshape(-1, count) < 0)
    verdicts = [tuple(x for x, out in zip(labels, row, strict=True) if not out) for row in beaten.T]
    pointwise = limits.pointwise_lower, limits.pointwise_upper
    values = process.estimate, process.se, limits.lower, limits.upper, *pointwise
    pairs = points.iloc[np.tile(np.arange(count), len(contrasts.pairs))].assign(
        arm=names[contrasts.later.repeat(count)],
        versus=names[contrasts.earlier.repeat(count)],
        **dict(zip(COLUMNS[:-1], values, strict=True)),
    )
    return points.assign(decision=names[chosen], verdict=pd.Series(verdicts).array), pairs


def _joined(arms: Sequence[Any]) -> str:
    return ", ".join(map(str, arms))
