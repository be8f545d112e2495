import numpy as np
import pytest

from surrpolicy import bounds
from surrpolicy.errors import PolicyError
from surrpolicy.rules.wide.bounds import subgaussian_constant


def test_formulas_are_equations_5_7_and_9():
    d, m, delta = 7, 900, 0.1
    shared = {"vc_dimension": d, "n": m, "alpha": delta}
    growth = d * np.log(np.e * m / d)
    five = 3 * (np.sqrt(2 * growth / m) + np.sqrt(np.log(1 / delta) / (2 * m)))
    seven = 3 * np.sqrt(np.log(2 * m / delta) / m) * (2 * growth**0.5 + np.log(2 / delta) ** 0.5)
    assert bounds.bounded_risk_bound(1, largest_weight=3, **shared) == pytest.approx(1 + five)
    assert bounds.subgaussian_risk_bound(1, constant=3, **shared) == pytest.approx(1 + seven)
    assert bounds.welfare_bound(-2, constant=3, **shared) == pytest.approx(-2 - seven)


def test_a_richer_class_never_gets_a_tighter_bound():
    gaps = [
        bounds.bounded_risk_bound(0, vc_dimension=d, n=100, largest_weight=1) for d in range(1, 900)
    ]
    assert (np.diff(gaps) >= 0).all()


@pytest.mark.parametrize(("margin", "expected"), [(1, 17), (0.1, 51), (0, 51)])
def test_margin_bound_is_capped_by_the_dimension(margin, expected):
    assert bounds.margin_vc_dimension(radius=4, margin=margin, dimension=50) == expected


def test_subgaussian_constant_of_known_laws():
    assert subgaussian_constant(np.full(9, 2.0)) == pytest.approx(2 / np.sqrt(np.log(2)))
    normal = np.random.default_rng(0).normal(size=200_000)
    assert subgaussian_constant(normal) == pytest.approx(np.sqrt(8 / 3), rel=0.02)


@pytest.mark.parametrize(
    "bad", [{"vc_dimension": 0}, {"n": 2.5}, {"alpha": 1}, {"constant": -1}, {"constant": np.nan}]
)
def test_bad_numbers_are_named(bad):
    with pytest.raises(PolicyError, match=next(iter(bad))):
        bounds.welfare_bound(0, **{"vc_dimension": 2, "n": 10, "constant": 1, **bad})
