import numpy as np
import pytest
from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV

from surrpolicy.core.blend import Regression
from surrpolicy.core.wide import Matrix


def blend(x, y, weight=None, **options):
    return Regression(Matrix(x), np.ones(len(y)) if weight is None else weight).fit(y, **options)


def sample(n, p, signals, seed):
    rng = np.random.default_rng(seed)
    x, slopes = rng.normal(size=(n, p)), (np.arange(p) < signals) / np.sqrt(signals)
    return x, x @ slopes + rng.normal(size=n), slopes


@pytest.mark.parametrize(
    ("signals", "suited", "unsuited"),
    [(200, RidgeCV(np.geomspace(1, 1e5, 30)), LassoCV(cv=3, eps=0.05)),
     (3, LassoCV(cv=3, eps=0.05), RidgeCV(np.geomspace(1, 1e5, 30)))],
)  # fmt: skip
def test_keeps_up_with_the_penalty_that_suits_the_signal(signals, suited, unsuited):
    cosines = []
    for seed in range(5):
        x, y, slopes = sample(120, 200, signals, seed)
        fits = blend(x, y).slopes, suited.fit(x, y).coef_, unsuited.fit(x, y).coef_
        cosines.append([fit @ slopes / (np.linalg.norm(fit) or 1) for fit in fits])
    ours, best, worst = np.mean(cosines, axis=0)
    assert ours > best - 0.03
    assert ours > worst + 0.1


def test_tends_to_weighted_least_squares_with_many_rows():
    x, y, _ = sample(20_000, 4, 4, 0)
    y, weight = y + 5 + x[:, 0] ** 2, np.where(x[:, 0] > 0, 3.0, 1.0)
    oracle, fit = LinearRegression().fit(x, y, weight), blend(x, y, weight, shrink_intercept=True)
    np.testing.assert_allclose(fit.slopes, oracle.coef_, atol=2e-3)
    assert fit.intercept == pytest.approx(oracle.intercept_, abs=2e-3)
    assert fit.effective_terms == pytest.approx(5, abs=0.01)


def test_wide_and_tall_algebra_agree():
    class Tall(Matrix):
        wide = False

    x, y, _ = sample(40, 90, 2, 1)
    weight = np.random.default_rng(0).uniform(0.5, 2, 40)
    wide, tall = (Regression(kind(x + 3), weight).fit(y) for kind in (Matrix, Tall))
    np.testing.assert_allclose(wide.predict(x), tall.predict(x), atol=1e-7)


def test_units_of_the_response_and_weights_do_not_matter():
    x, y, _ = sample(80, 100, 2, 2)
    plain, scaled = blend(x, y), blend(x, 1e-7 * y + 1e-4, np.full(80, 100.0))
    assert plain.lasso_share > 0.5
    np.testing.assert_allclose(scaled.predict(x), 1e-7 * plain.predict(x) + 1e-4, rtol=1e-9)


def test_an_intercept_within_its_noise_is_shrunk_and_a_clear_one_is_not():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(100, 300)), rng.normal(size=100)
    x, y = x - x.mean(axis=0), y - y.mean()
    assert 0 < blend(x, y + 0.1, shrink_intercept=True).intercept < 0.05
    assert blend(x, y + 1, shrink_intercept=True).intercept == pytest.approx(1, abs=0.03)


def test_degenerate_problems_give_exact_answers():
    x, y, slopes = sample(50, 5, 2, 3)
    np.testing.assert_allclose(blend(x, np.full(50, 0.1)).predict(x), 0.1)
    np.testing.assert_allclose(blend(np.full((50, 2), 0.3), y).predict(x[:, :2]), y.mean())
    np.testing.assert_allclose(blend(x, x @ slopes).slopes, slopes, atol=1e-3)


def test_a_subset_inherits_its_inner_products():
    x, *_ = sample(12, 30, 1, 0)
    keep = np.arange(12) % 3 > 0
    np.testing.assert_allclose(Matrix(x).take(keep).kernel, x[keep] @ x[keep].T)
