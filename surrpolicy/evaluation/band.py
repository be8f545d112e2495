"""Uniform bands for linear functions of normal coefficients.

Given the data, the multiplier bootstrap (5.14) is exactly normal in the coefficients. Drawing it
there makes its cost independent of the number of rows.
"""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.evaluation.value import critical_value

DRAWS = 10_000
_POINTS_AT_ONCE = 16


@dataclass(frozen=True, kw_only=True, eq=False)
class Limits:
    """A band's limits, and the p-value of the null that it tests."""

    lower: Array
    upper: Array
    pointwise_lower: Array
    pointwise_upper: Array
    critical_value: float
    pvalue: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Process:
    """Estimates whose errors are ``design`` times a vector with the given covariance.

    ``se`` is NaN at points that have no standard error.
    """

    estimate: Array
    se: Array
    design: Array
    covariance: Array
    dof: float

    def limits(self, alpha: float, side: str, rng: np.random.Generator) -> Limits:
        """The band. Its null is 0 everywhere, at most 0 (``lower``) or at least 0 (``upper``)."""
        exists = self.se > 0
        pointwise = critical_value(alpha / 2 if side == "two-sided" else alpha, self.dof)
        critical = pointwise if (self.se == 0).all() else np.nan
        pvalue = np.nan
        if exists.any():
            draws = self._suprema(exists, side, max(DRAWS, round(100 / alpha)), rng)
            critical = max(float(np.quantile(draws, 1 - alpha)), pointwise)
            ratio = self.estimate[exists] / self.se[exists]
            observed = {"two-sided": np.abs(ratio), "lower": ratio, "upper": -ratio}[side].max()
            pvalue = (1 + np.count_nonzero(draws >= observed)) / (len(draws) + 1)
        unbounded = np.where(exists, np.inf, 0)
        low = self.estimate - unbounded if side == "upper" else self.estimate
        high = self.estimate + unbounded if side == "lower" else self.estimate
        return Limits(
            lower=low - critical * self.se,
            upper=high + critical * self.se,
            pointwise_lower=low - pointwise * self.se,
            pointwise_upper=high + pointwise * self.se,
            critical_value=critical,
            pvalue=pvalue,
        )

    @single_threaded_blas
    def _suprema(self, exists: Array, side: str, count: int, rng: np.random.Generator) -> Array:
        variances, axes = np.linalg.eigh(self.covariance)
        # The symmetric root is unique, so the draws do not hang on the eigenvectors' signs.
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        loadings = self.design[exists] @ root
        # A point whose error comes from the floor alone gets the pointwise critical value.
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
        loadings /= np.where(lengths > 0, lengths, 1)
        noise = rng.standard_normal((len(root), count))
        highest, lowest = np.full(count, -np.inf), np.full(count, np.inf)
        for start in range(0, len(loadings), _POINTS_AT_ONCE):
            process = loadings[start : start + _POINTS_AT_ONCE] @ noise
            np.maximum(highest, process.max(axis=0), out=highest)
            np.minimum(lowest, process.min(axis=0), out=lowest)
        # A one-sided band uses each draw and its mirror image, so both sides get one answer.
        both = np.stack([highest, -lowest])
        if np.isfinite(self.dof):
            both /= np.sqrt(rng.chisquare(self.dof, count) / self.dof)
        return both.max(axis=0) if side == "two-sided" else both.ravel()
