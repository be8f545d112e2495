import numpy as np
import pytest

from surrpolicy.core.losses import NAMED

PLAIN = {
    "logistic": lambda m: np.log(1 + np.exp(-m)),
    "exponential": lambda m: np.exp(-m),
    "squared": lambda m: (1 - m) ** 2,
}


@pytest.mark.parametrize("name", PLAIN)
def test_derivatives_match_finite_differences(name):
    margin, step, plain = np.linspace(-4, 4, 33), 1e-4, PLAIN[name]
    value, first, second = NAMED[name](margin)
    above, below = plain(margin + step), plain(margin - step)
    np.testing.assert_allclose(value, plain(margin))
    np.testing.assert_allclose(first, (above - below) / (2 * step), atol=1e-6)
    np.testing.assert_allclose(second, (above - 2 * value + below) / step**2, atol=1e-5)


@pytest.mark.parametrize("name", PLAIN)
def test_extreme_margins_stay_finite(name):
    assert np.isfinite(NAMED[name](np.array([-1e6, 1e6]))).all()
