"""Each arm's average effect."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from surrpolicy.report import numbers
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.results.value import ValueInterval, precision


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AverageEffects(Table):
    """What giving everyone an arm gains over giving everyone the control."""

    _control: Any
    _gains: Mapping[Any, ValueInterval]
    _meaning: str

    @property
    def frame(self) -> pd.DataFrame:
        """``estimate``, ``se``, ``lower``, ``upper`` and the two-sided ``pvalue``, by arm."""
        rows = [[x.estimate, x.se, *x, x.test().pvalue] for x in self._gains.values()]
        arms = pd.Index(list(self._gains), name="arm")
        return pd.DataFrame(rows, arms, ["estimate", "se", "lower", "upper", "pvalue"])

    def panel(self, shares: pd.Series | None = None) -> Panel:
        """With ``shares``, each arm's is shown too, and so is the control.

        :meta private:
        """
        gains = self._gains.values()
        write, level = precision(gains), numbers.level(next(iter(gains)).alpha)
        header = ["Arm", "Average effect", "Std. err.", f"{level} interval", "p-value"]
        rows = [
            [str(label), *gain.cells(write), numbers.pvalue(gain.test().pvalue)]
            for label, gain in self._gains.items()
        ]
        if shares is None:
            return Panel(header=header, rows=rows)
        rows.insert(0, [str(self._control), "(control)", "", "", ""])
        given = ["Given to", *map(numbers.percent, shares)]
        header, *rows = (
            [row[0], x, *row[1:-1]] for row, x in zip([header, *rows], given, strict=True)
        )
        return Panel(header=header, rows=rows)

    def _layout(self) -> Layout:
        return Layout(
            title=f"Average effects against {self._control}: {self._meaning}",
            panels=[self.panel()],
            notes=["The p-values are two-sided. Each line holds for its own arm alone."],
        )
