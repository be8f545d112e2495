"""What only a sieve has: coefficients with standard errors, and bands."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.new_data import Grid, read_covariates
from surrpolicy.errors import PolicyError, check_alpha, check_choice
from surrpolicy.evaluation.actions import choose
from surrpolicy.evaluation.value import critical_value, upper_tail
from surrpolicy.report.vocabulary import sentence_case
from surrpolicy.results.arm_bands import ArmsBand, ArmsMap, arm_frames
from surrpolicy.results.bands import Band, DecisionMap, band_frame
from surrpolicy.results.base import Record
from surrpolicy.rules.sieve.arms.fit import ArmsFit
from surrpolicy.rules.sieve.fit import SieveFit

_MAP_POINTS = 60
# With several arms: the differences on a map, and the entries of a band's design.
_MAP_PAIRS, _MOST_ENTRIES = 10_000, 30_000_000


@dataclass(frozen=True, eq=False)
class SieveExtras:
    """A sieve's fit with labels on it. `PolicyResults` documents the methods."""

    record: Record
    fit: SieveFit

    def coefficients(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each term's coefficient, standard error, test and interval."""
        check_alpha(alpha)
        (names, rows), estimate = self._terms, self.fit.minimum.estimate
        coef, se = rows @ estimate.coef, estimate.se(rows)
        reach = critical_value(alpha / 2, estimate.dof) * se
        pvalue = 2 * upper_tail(np.abs(coef / se), estimate.dof)
        columns = {"coef": coef, "se": se, "t": coef / se, "pvalue": pvalue}
        return pd.DataFrame(columns | {"lower": coef - reach, "upper": coef + reach}, names)

    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance."""
        (names, rows), estimate = self._terms, self.fit.minimum.estimate
        exists = np.where(np.isnan(estimate.se(rows)), np.nan, 1)
        covariance = rows @ estimate.covariance @ rows.T
        return pd.DataFrame(covariance * np.outer(exists, exists), names, names)

    def band(self, at: Any, alpha: float, side: str, scale: str) -> Band:
        """The uniform band."""
        words, grid = self.record.vocabulary, self._grid()
        points, block = self._points(grid, at, alpha, side, scale)
        minimum, threshold = self.fit.minimum, 0.0
        quantity = f"Rule function g ({words.act} above 0)"
        if scale == "effect":
            minimum, threshold = self.fit.effect, self.fit.price
            quantity = sentence_case(words.effect)
        process = minimum.estimate.process(self.fit.design(block)["design"])
        limits = process.limits(alpha, side, self.record.rng("band"))
        frame = band_frame(points, process.estimate, process.se, limits, threshold, words.verdicts)
        return Band(
            critical_value=limits.critical_value,
            pvalue=limits.pvalue,
            alpha=alpha,
            side=side,
            _frame=frame,
            _quantity=quantity,
            _threshold=threshold,
            _labelled=frozenset(grid.labelled),
            _words=words,
        )

    def decision_map(self, x: Hashable, y: Hashable, alpha: float) -> DecisionMap:
        """The band over the bulk of two covariates."""
        return DecisionMap(self.band(self._map(x, y, _MAP_POINTS), alpha, "two-sided", "rule"))

    def _points(
        self, grid: Grid, at: Any, alpha: float, side: str, scale: str
    ) -> tuple[pd.DataFrame, Block]:
        check_alpha(alpha)
        check_choice("side", side, ("two-sided", "lower", "upper"))
        check_choice("scale", scale, ("rule", "effect"))
        points = grid.points(at)
        block, complete = read_covariates(self.fit.rule.variables, points)
        if not complete.all():
            raise PolicyError("at= has missing values. Every point needs all its covariates.")
        return points, block

    def _map(self, x: Hashable, y: Hashable, count: int) -> dict[Hashable, Any]:
        grid = self._grid()
        spare = iter(name for name in grid.names if name not in (x, y))
        x, y = (next(spare, None) if name is None else name for name in (x, y))
        if x is None or y is None or x == y:
            raise PolicyError("A map needs two different policy covariates. For one, use band().")
        return {name: grid.bulk(name, count) for name in (x, y)}

    @cached_property
    def _terms(self) -> tuple[list[str], Array]:
        names, restate = self.fit.design.sieve.in_data_units()
        return names, restate @ self.fit.design.whitening

    def _grid(self) -> Grid:
        return Grid(self.record.study, self.fit.rule.variables)


@dataclass(frozen=True, eq=False)
class ArmsExtras(SieveExtras):
    """The same for several arms, whose coefficients are measured from the control's."""

    fit: ArmsFit

    def band(self, at: Any, alpha: float, side: str, scale: str) -> ArmsBand:
        """The band that is uniform over the points and the pairs of arms."""
        words, grid, contrasts = self.record.vocabulary, self._grid(), self.fit.contrasts
        points, block = self._points(grid, at, alpha, side, scale)
        if side != "two-sided":
            raise PolicyError("With several arms, each pair is judged both ways. Leave side= out.")
        minimum, quantity = self.fit.minimum, "Rule function g"
        if scale == "effect":
            minimum, quantity = self.fit.effect, sentence_case(words.effect)
        if len(points) > (most := _MOST_ENTRIES // (len(contrasts.pairs) * len(minimum.bold.coef))):
            raise PolicyError(
                f"at= has {len(points):,} points, but a band over all pairs of these arms can take "
                f"{most:,}. Give fewer."
            )
        process = minimum.estimate.process(
            np.kron(contrasts.pairs, self.fit.design(block)["design"])
        )
        limits = process.limits(alpha, side, self.record.rng("band"))
        labels, chosen = self.record.labels, choose(self.fit.rule(block))
        frame, pairs = arm_frames(points, process, limits, contrasts, labels, chosen)
        return ArmsBand(
            critical_value=limits.critical_value,
            pvalue=limits.pvalue,
            alpha=alpha,
            side=side,
            _frame=frame,
            _pairs=pairs,
            _labels=labels,
            _quantity=quantity,
            _threshold=0.0,
            _labelled=frozenset(grid.labelled),
            _words=words,
        )

    def decision_map(self, x: Hashable, y: Hashable, alpha: float) -> ArmsMap:
        """The band over the bulk of two covariates."""
        count = max(int(np.sqrt(_MAP_PAIRS / len(self.fit.contrasts.pairs))), 12)
        return ArmsMap(self.band(self._map(x, y, count), alpha, "two-sided", "rule"))

    @cached_property
    def _terms(self) -> tuple[list[str], Array]:
        names, restate = self.fit.design.sieve.in_data_units()
        rows = np.kron(self.fit.contrasts.over_control, restate @ self.fit.design.whitening)
        return [f"{label}: {name}" for label in self.record.labels[1:] for name in names], rows
