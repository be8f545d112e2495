import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from surrpolicy import policy
from surrpolicy.simulation import utility_design
from tests.oracles import design, experiment, gains, logistic_terms

FORMULA = "y ~ a | x1 + x2"
AT = {"x1": np.linspace(0.05, 0.95, 12), "x2": [0.2, 0.7]}


@pytest.mark.parametrize("side", ["two-sided", "lower", "upper"])
def test_the_critical_value_and_pvalue_are_a_literal_multiplier_bootstraps(side):
    data = experiment(1000, effect=0.4)
    results = policy(FORMULA, data, k=3).fit()
    band, matrix = results.band(AT, side=side), design(results.params.index, data)
    slope, curvature = logistic_terms(matrix, gains(results), results.params.to_numpy())
    points = design(results.params.index, band.frame, data)
    loadings = points @ np.linalg.solve((matrix.T * curvature) @ matrix, matrix.T * slope)
    process = loadings @ np.random.default_rng(0).normal(size=(1000, 10_000))
    process /= np.linalg.norm(loadings, axis=1, keepdims=True)
    turn = {"two-sided": np.abs, "lower": np.positive, "upper": np.negative}[side]
    suprema = turn(process).max(axis=0)
    assert band.critical_value == pytest.approx(np.quantile(suprema, 0.95), abs=0.05)
    observed = turn(band.frame["estimate"] / band.frame["se"]).max()
    assert band.pvalue == pytest.approx((suprema >= observed).mean(), abs=0.02)


def test_verdicts_and_limits_agree():
    results = policy(FORMULA, experiment(3000), k=3).fit()
    band = results.band(AT)
    frame = band.frame
    np.testing.assert_allclose(
        frame["upper"], frame["estimate"] + band.critical_value * frame["se"]
    )
    np.testing.assert_allclose(
        frame["pointwise_lower"], frame["estimate"] - 1.959964 * frame["se"], atol=1e-6
    )
    expected = np.select(
        [frame["lower"] > 0, frame["upper"] < 0], ["treat", "do not treat"], "undecided"
    )
    assert frame["verdict"].tolist() == expected.tolist()
    assert frame["verdict"].nunique() == 3
    assert np.isposinf(results.band(AT, alpha=0.5, side="lower").frame["pointwise_upper"]).all()


def test_the_effect_band_is_least_squares_on_the_scores():
    data = experiment(20_000)
    results = policy(FORMULA, data, k=3, weights="w").fit()
    frame, names = results.band(AT, scale="effect").frame, results.params.index
    oracle = sm.WLS(gains(results), design(names, data), data["w"]).fit(cov_type="HC3")
    expected = oracle.get_prediction(design(names, frame, data))
    np.testing.assert_allclose(frame["estimate"], expected.predicted_mean, atol=1e-8)
    assert (frame["se"] / expected.se_mean).between(1 - 1e-9, 1.02).all()


def test_a_small_arm_without_events_is_not_called_against_treatment():
    # At a rate of 4%, sixty rows have no event one time in twelve.
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x1": rng.random(600), "a": np.arange(600) % 10 == 0})
    data["y"] = (rng.random(600) < 0.04) & ~data["a"]
    results = policy("y ~ a | x1", data, k=2).fit()
    frame = results.band({"x1": [0.5]}).frame
    point = design(results.params.index, frame, data)[0]
    assert frame["estimate"].item() < -3 * np.sqrt(point @ results.cov_params() @ point)
    assert frame["verdict"].item() == "undecided"


def test_the_effects_band_allows_for_rare_losses_that_a_corner_has_missed():
    loans, wrong = utility_design(0), 0
    for seed in range(200):
        band = loans.fit(loans.sample(500, seed)).band(loans.at, scale="effect", side="lower")
        wrong += (band.frame["lower"] > 0).any()
    assert wrong <= 16
