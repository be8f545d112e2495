"""Results of a sieve fit, in statsmodels' terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array
from surrpolicy.core.student import critical_value, upper_tail
from surrpolicy.errors import check_alpha
from surrpolicy.results.base import ValueResults
from surrpolicy.results.summary import Coefficients
from surrpolicy.rules.sieve.design import Design
from surrpolicy.rules.sieve.fit import Curve


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SieveResults(ValueResults):
    """The coefficients of ``g``. Their standard errors are NaN where the rows are separated."""

    model: Any
    _design: Design
    _curve: Curve

    @property
    def params(self) -> pd.Series:
        """The coefficients. Linear terms are in the data's units."""
        names, rows = self._terms
        return pd.Series(rows @ self._curve.coef, index=names)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        names, rows = self._terms
        return pd.Series(self._curve.se(rows), index=names)

    @property
    def tvalues(self) -> pd.Series:
        """Their t statistics."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values."""
        return self.tvalues.map(lambda t: 2 * upper_tail(abs(t), self._curve.dof))

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return self._curve.converged

    @property
    def separated(self) -> bool:
        """Whether one action wins on every row of some region, leaving no standard errors there."""
        return bool(self._curve.flat.size)

    @property
    def effective_terms(self) -> float:
        """The number of terms, or under ``k="auto"`` their effective number after shrinkage."""
        return float(self._curve.effective_terms)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Pointwise intervals for the coefficients, in columns 0 and 1."""
        check_alpha(alpha)
        params, reach = self.params, critical_value(alpha / 2, self._curve.dof) * self.bse
        return pd.DataFrame({0: params - reach, 1: params + reach})

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        names, rows = self._terms
        exists = np.where(np.isnan(self._curve.se(rows)), np.nan, 1)
        return pd.DataFrame(
            rows @ self._curve.covariance @ rows.T * np.outer(exists, exists), names, names
        )

    def coefficient_table(self, alpha: float = 0.05) -> Coefficients:
        """Every coefficient as a table. The summary shows only the first twelve."""
        limits = self.conf_int(alpha)
        columns = {"coef": self.params, "se": self.bse, "t": self.tvalues, "pvalue": self.pvalues}
        return Coefficients(
            alpha=alpha, _frame=pd.DataFrame(columns | {"lower": limits[0], "upper": limits[1]})
        )

    @cached_property
    def _terms(self) -> tuple[list[str], Array]:
        names, restate = self._design.sieve.in_data_units()
        return names, restate @ self._design.whitening
