import numpy as np
import pandas as pd
import pytest

from surrpolicy import SeparationWarning, cost_sensitive, policy
from surrpolicy.simulation import treatment_design
from tests.oracles import experiment, gains


def savings(n, seed, slope):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, n))
    return pd.DataFrame({"x": x, "z": z, "free": 0.0, "loss": 0.2 + slope * x + rng.normal(size=n)})


def test_the_curve_tracks_the_true_one():
    frame = cost_sensitive("free + loss ~ x + z", savings(50_000, 0, 2)).fit().gain_curve().frame
    truth = 0.2 * frame["share"] + 1 - (1 - frame["share"]) ** 2
    np.testing.assert_allclose(frame["gain"], truth, atol=0.015)
    assert (frame["upper"] - frame["lower"]).max() < 0.04


def test_it_runs_from_nothing_to_the_average_effect():
    results = policy("y ~ a | x1 + x2", experiment(2000)).fit()
    curve = results.gain_curve()
    np.testing.assert_allclose(
        curve.frame["gain"].iloc[[0, -1]], [0, gains(results).mean()], atol=1e-12
    )
    assert curve.pvalue < 0.001


def test_without_heterogeneity_the_band_covers_and_the_test_holds_its_size():
    curves = [
        cost_sensitive("free + loss ~ x + z", savings(400, seed, 0), k=4).fit().gain_curve()
        for seed in range(150)
    ]
    frames = [curve.frame for curve in curves]
    covered = [
        (0.2 * f["share"]).between(f["lower"] - 1e-12, f["upper"] + 1e-12).all() for f in frames
    ]
    margin = 2.5 * np.sqrt(0.05 * 0.95 / 150)
    assert np.mean(covered) > 0.95 - margin
    assert np.mean([curve.pvalue < 0.05 for curve in curves]) < 0.05 + margin
    assert np.mean([c.area / c.area_se for c in curves]) == pytest.approx(0, abs=0.25)


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_the_band_and_the_test_hold_with_a_rare_outcome_and_few_treated():
    design = treatment_design("none", outcome="binary", treated=0.15)
    curves = [design.fit(design.sample(500, seed)).gain_curve() for seed in range(150)]
    frames = [curve.frame for curve in curves]
    assert np.mean([curve.pvalue < 0.05 for curve in curves]) <= 0.075
    assert np.mean([((f["lower"] <= 0) & (f["upper"] >= 0)).all() for f in frames]) > 0.9


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_the_band_covers_with_twice_as_many_rare_events():
    design = treatment_design("none", outcome="binary", treated=0.15)
    frames = [design.fit(design.sample(1000, seed)).gain_curve().frame for seed in range(80)]
    assert np.mean([((f["lower"] <= 0) & (f["upper"] >= 0)).all() for f in frames]) > 0.9


def test_gains_without_any_noise_have_a_band_of_no_width():
    data = savings(40, 0, 0).assign(loss=1.0)
    with pytest.warns(SeparationWarning):
        frame = cost_sensitive("free + loss ~ x", data).fit().gain_curve().frame
    np.testing.assert_allclose(frame[["lower", "upper"]].T, [frame["share"]] * 2, atol=1e-7)
