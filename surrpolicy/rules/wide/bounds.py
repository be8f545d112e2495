"""Generalisation bounds for weighted classification and for welfare.

Equation numbers are those of Wu (2026), "Policy Learning in High Dimensional Settings".
"""

from math import inf, log, sqrt
from numbers import Real

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError, check_count, check_share


def bounded_risk_bound(
    risk: float, *, vc_dimension: float, n: int, largest_weight: float, alpha: float = 0.05
) -> float:
    """An upper bound on a rule's weighted classification risk when the weights are bounded.

    Parameters
    ----------
    risk : float
        The mean over the training rows of the weight times an error indicator.
    vc_dimension : float
        That of the class from which the rule was chosen. One above `n` counts as `n`.
    n : int
        The number of independent training rows.
    largest_weight : float
        A number that no weight in the population exceeds.
    alpha : float, default 0.05
        The probability that the bound fails.

    Notes
    -----
    Equation 5 of Wu (2026): ``risk + W (sqrt(2 d log(e n / d) / n) + sqrt(log(1 / alpha) / 2n))``.
    It is vacuous at or above the mean weight, the risk of being wrong on every row.

    Examples
    --------
    >>> from surrpolicy.bounds import bounded_risk_bound
    >>> round(bounded_risk_bound(0.1, vc_dimension=3, n=10_000, largest_weight=2), 3)
    0.272
    """
    _check_at_least(0, risk=risk, largest_weight=largest_weight)
    complexity = _complexity(vc_dimension, n, alpha)
    return risk + largest_weight * (sqrt(2 * complexity) + sqrt(log(1 / alpha) / (2 * n)))


def subgaussian_risk_bound(
    risk: float, *, vc_dimension: float, n: int, constant: float, alpha: float = 0.05
) -> float:
    """An upper bound on a rule's weighted classification risk when the weights are sub-Gaussian.

    Parameters
    ----------
    risk, vc_dimension, n, alpha
        As for `bounded_risk_bound`.
    constant : float
        The weights' sub-Gaussian constant: a ``K`` with ``E exp(weight^2 / K^2) <= 2``.

    Notes
    -----
    Equation 7 of Wu (2026):
    ``risk + K sqrt(log(2n / alpha)) (2 sqrt(d log(e n / d) / n) + sqrt(log(2 / alpha) / n))``.

    Examples
    --------
    >>> from surrpolicy.bounds import subgaussian_risk_bound
    >>> round(subgaussian_risk_bound(0.1, vc_dimension=3, n=10_000, constant=1), 3)
    0.545
    """
    _check_at_least(0, risk=risk, constant=constant)
    complexity = _complexity(vc_dimension, n, alpha)
    reach = constant * sqrt(log(2 * n / alpha))
    return risk + reach * (2 * sqrt(complexity) + sqrt(log(2 / alpha) / n))


def welfare_bound(
    welfare: float, *, vc_dimension: float, n: int, constant: float, alpha: float = 0.05
) -> float:
    """A lower bound on a rule's welfare, up to a term that is the same for every rule.

    Parameters
    ----------
    welfare : float
        The rule's estimated welfare on the training rows.
    vc_dimension, n, constant, alpha
        As for `subgaussian_risk_bound`.

    Notes
    -----
    Equation 9 of Wu (2026): `welfare` less the gap of equation 7. Its term ``C(Q, m)`` is left
    out. That is the sampling error in the mean of each row's larger payoff, which has mean zero,
    is of order ``1 / sqrt(n)`` and cannot be observed.

    Examples
    --------
    >>> from surrpolicy.bounds import welfare_bound
    >>> round(welfare_bound(0.8, vc_dimension=3, n=10_000, constant=1), 3)
    0.355
    """
    _check_at_least(-inf, welfare=welfare)
    return welfare - subgaussian_risk_bound(
        0, vc_dimension=vc_dimension, n=n, constant=constant, alpha=alpha
    )


def margin_vc_dimension(*, radius: float, margin: float, dimension: int) -> float:
    """Vapnik's bound on the VC dimension of the hyperplanes that keep a margin.

    Parameters
    ----------
    radius : float
        That of a sphere which holds the covariates.
    margin : float
        The least distance from a row to the hyperplane.
    dimension : int
        The number of covariates.

    Notes
    -----
    ``min(radius^2 / margin^2, dimension) + 1``.

    Examples
    --------
    >>> from surrpolicy.bounds import margin_vc_dimension
    >>> margin_vc_dimension(radius=3, margin=0.5, dimension=300)
    37.0
    """
    _check_at_least(0, radius=radius, margin=margin)
    check_count("dimension", dimension, 0, 10**12)
    ratio = radius / margin if margin else inf
    return float(min(ratio * ratio, dimension) + 1)


def subgaussian_constant(weight: Array) -> float:
    """The least ``K`` at which the sample mean of ``exp(weight^2 / K^2)`` is at most 2."""
    from scipy.optimize import brentq

    largest = float(np.abs(weight).max())
    if largest == 0:
        return 0.0
    squares = (weight / largest) ** 2
    rate = brentq(lambda r: np.exp(r * squares).mean() - 2, 0, log(2 * len(weight)) + 1)
    return largest / sqrt(rate)


def _complexity(vc_dimension: float, n: int, alpha: float) -> float:
    _check_at_least(1, vc_dimension=vc_dimension)
    check_count("n", n, 1, 10**15)
    check_share("alpha", alpha)
    # Sauer's lemma needs d <= n. Past that the formula would fall again, though no class shrinks.
    share = min(vc_dimension / n, 1)
    return share * (1 - log(share))


def _check_at_least(least: float, **numbers: object) -> None:
    for name, value in numbers.items():
        if not isinstance(value, Real) or not np.isfinite(float(value)) or float(value) < least:
            floor = f" of at least {least}" if least > -inf else ""
            raise PolicyError(f"{name}={value!r} must be a finite number{floor}.")
