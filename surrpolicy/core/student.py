"""Student's t, which is the normal at infinite degrees of freedom."""

from math import erfc, isinf, sqrt
from statistics import NormalDist


def upper_tail(statistic: float, dof: float) -> float:
    """``P(T > statistic)``."""
    if isinf(dof):
        return erfc(statistic / sqrt(2)) / 2
    from scipy.special import stdtr

    return float(stdtr(dof, -statistic))


def critical_value(tail: float, dof: float) -> float:
    """The value that ``T`` exceeds with probability ``tail``."""
    if isinf(dof):
        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return -float(stdtrit(dof, tail))
