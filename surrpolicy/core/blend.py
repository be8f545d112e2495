"""Penalised least squares that tunes itself, for dense and for sparse signals.

Ridge suits many small coefficients and the Lasso a few large ones. Each is averaged over its
penalties, and the two are mixed by their leave-one-out errors. Nothing is random.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix

# The variance of the signal over that of the noise, with the arcsine prior on the signal's share.
_ODDS = np.exp(np.linspace(-12, 10, 45))
_LOG_PRIOR = np.log(_ODDS) / 2 - np.log1p(_ODDS)

_LASSO_STEP = 0.85
_PATIENCE = 3
# A column stands out if it beats the best of as many noise columns, or of this many.
_FEWEST_RIVALS = 100
# The Lasso's error is flattered by its choice of columns, so it must win clearly to get a share.
_LASSO_SHARES = np.linspace(0, 1, 21)
_SHARE_LOG_PRIOR = np.array([4, *[0] * 19, 2])

# The intercept is as small as a slope, or else larger than its own noise by one of these factors.
_INTERCEPT_VARIANCES = np.array([4, 40, 1e3, 1e6])
_INTERCEPT_LOG_PRIOR = np.log([0.7, 0.12, 0.12, 0.04, 0.02])


@dataclass(frozen=True, kw_only=True, eq=False)
class Blend:
    """A fitted line, the Lasso's share in it, and its degrees of freedom."""

    intercept: float
    slopes: Array
    lasso_share: float
    effective_terms: float

    def predict(self, values: Array) -> Array:
        """The line at new rows."""
        return self.intercept + values @ self.slopes


@dataclass(frozen=True, eq=False)
class _Part:
    """Slopes, each row's error when it is left out, and the degrees of freedom."""

    slopes: Array
    errors: Array
    terms: float


class Regression:
    """One design, decomposed once for any number of responses.

    The columns should be on one scale and the weights positive.
    """

    def __init__(self, matrix: Matrix, weight: Array, *, intercept: bool = True) -> None:
        self._values, self._intercept = matrix.values, intercept
        self._share = weight / weight.sum()
        self._root = np.sqrt(self._share * len(weight))
        self._mean = intercept * (self._share @ matrix.values)
        if matrix.wide:
            middle = intercept * (matrix.kernel @ self._share)
            square = matrix.kernel - middle - middle[:, None] + middle @ self._share
            square *= np.outer(self._root, self._root)
        else:
            columns = self._columns(slice(None))
            square = columns.T @ columns
        spectrum, vectors = np.linalg.eigh(square)
        real = spectrum > 1e-10 * max(
            spectrum.max(initial=0), 1e-10 * np.vdot(self._mean, self._mean)
        )
        self._spectrum, vectors = spectrum[real], vectors[:, real]
        self._basis = vectors if matrix.wide else columns @ (vectors / np.sqrt(self._spectrum))

    def fit(self, response: Array, *, shrink_intercept: bool = False) -> Blend:
        """Regress a response on the design.

        A rule depends on the intercept's size beside the slopes. Shrinking only the slopes would
        let noise in the intercept decide for everyone, which ``shrink_intercept`` prevents.
        """
        n, level = len(response), self._intercept * (self._share @ response)
        target = self._root * (response - level)
        unit = np.sqrt(target @ target / n)
        if unit <= 1e-14 * abs(level) or not self._spectrum.size:
            flat = np.zeros(len(self._mean))
            return Blend(intercept=level, slopes=flat, lasso_share=0, effective_terms=1)
        target = target / unit
        part, slope_variance = self._ridge(target)
        share = 0.0
        if (sparse := self._lasso(target)) is not None:
            share, part = _mix(part, sparse)
        if shrink_intercept:
            noise = np.sqrt(np.mean((self._root * part.errors) ** 2) / n)
            level *= _intercept_shrinkage(level / unit / noise, n * slope_variance)
        return Blend(
            intercept=float(level - unit * self._mean @ part.slopes),
            slopes=unit * part.slopes,
            lasso_share=share,
            effective_terms=part.terms + self._intercept,
        )

    def _columns(self, which: Array | slice) -> Array:
        return (self._values[:, which] - self._mean[which]) * self._root[:, None]

    def _correlate(self, residual: Array) -> Array:
        scaled = self._root * residual
        return scaled @ self._values - scaled.sum() * self._mean

    def _ridge(self, target: Array) -> tuple[_Part, float]:
        """The posterior mean, and the typical variance of a slope over that of the noise."""
        n, spectrum = len(target), self._spectrum
        rotated = target @ self._basis
        beyond = max(target @ target - rotated @ rotated, 0)
        # Plain ridge expects the signal along the design's leading directions. Its twin does not.
        shapes = np.array([spectrum, np.minimum(spectrum, spectrum.mean())])
        signal = np.kron(_ODDS[:, None], n * shapes / shapes.sum(axis=1, keepdims=True))
        spread = 1 + signal
        misfit = (rotated**2 / spread).sum(axis=1) + beyond
        evidence = -(np.log(spread).sum(axis=1) + (n - self._intercept) * np.log(misfit)) / 2
        kept = _softmax(evidence + _LOG_PRIOR.repeat(len(shapes))) @ (signal / spread)
        leverage = self._basis**2 @ kept + self._intercept * self._share
        errors = (target - self._basis @ (kept * rotated)) / np.maximum(1 - leverage, 1e-12)
        slopes = self._correlate(self._basis @ (kept / spectrum * rotated))
        return _Part(slopes, errors, kept.sum()), float(kept.mean() / (1 - kept.mean()) / n)

    def _lasso(self, target: Array) -> _Part | None:
        """The path, averaged by generalised cross-validation. None if no column stands out."""
        n, pull = len(target), np.abs(self._correlate(target)) / len(target)
        if len(pull) < 2 or n * pull.max() ** 2 < 2 * np.log(max(len(pull), _FEWEST_RIVALS)):
            return None
        slopes, path, losses = np.zeros(len(pull)), list[_Part](), list[float]()
        for penalty in pull.max() * _LASSO_STEP ** np.arange(1, 50):
            near = np.flatnonzero((pull > penalty * _LASSO_STEP) | (slopes != 0))
            columns = np.asfortranarray(self._columns(near))
            solution = _solve_lasso(columns, target, penalty, slopes[near])
            slopes = np.zeros(len(pull))
            slopes[near] = solution
            terms, residual = int(np.count_nonzero(solution)), target - columns @ solution
            if terms + 1 > 0.6 * n:
                break
            path.append(_Part(slopes, residual / (1 - (terms + self._intercept) / n), terms))
            losses.append(float(path[-1].errors @ path[-1].errors))
            if len(losses) - np.argmin(losses) > _PATIENCE or terms == len(self._spectrum):
                break
            pull = np.abs(self._correlate(residual)) / n
        return _average(path, _softmax(-n / 4 * np.log(losses))) if path else None


def _solve_lasso(columns: Array, target: Array, penalty: float, start: Array) -> Array:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    # A point of the path that stops short is still scored by its own errors.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, slopes, _ = lasso_path(
            columns, target, alphas=[penalty], coef_init=start, precompute=False, check_input=False
        )
    return slopes[:, 0]


def _average(parts: list[_Part], shares: Array) -> _Part:
    slopes, errors, terms = zip(*((p.slopes, p.errors, p.terms) for p in parts), strict=True)
    return _Part(shares @ np.array(slopes), shares @ np.array(errors), float(shares @ terms))


def _mix(ridge: _Part, lasso: _Part) -> tuple[float, _Part]:
    errors = np.array([ridge.errors, lasso.errors])
    mixes = np.column_stack([1 - _LASSO_SHARES, _LASSO_SHARES])
    losses = np.maximum(((mixes @ (errors @ errors.T)) * mixes).sum(axis=1), 1e-300)
    shares = _softmax(_SHARE_LOG_PRIOR - errors.shape[1] / 2 * np.log(losses)) @ mixes
    return float(shares[1]), _average([ridge, lasso], shares)


def _intercept_shrinkage(t: float, like_a_slope: float) -> float:
    """The posterior mean of the intercept over its estimate, given its t statistic."""
    variance = np.array([like_a_slope, *(like_a_slope + _INTERCEPT_VARIANCES)])
    evidence = -(np.log1p(variance) + t**2 / (1 + variance)) / 2
    return float(_softmax(evidence + _INTERCEPT_LOG_PRIOR) @ (variance / (1 + variance)))


def _softmax(scores: Array) -> Array:
    from scipy.special import softmax

    return softmax(scores)
