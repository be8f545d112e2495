import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from surrpolicy import maxscore, policy
from tests.formula.cases import refused

FORMULA = "y ~ a | x | z + noise"


def confounded(n, seed=0):
    """``u`` is hidden, and as strong as ``z``. The effect is ``1 + x``."""
    rng = np.random.default_rng(seed)
    x, z, u, noise, error = rng.normal(size=(5, n))
    a = 1 * (rng.random(n) < expit(0.5 * z + 0.5 * u))
    y = 0.4 * z + 0.4 * u + a * (1 + x) + error
    return pd.DataFrame({"y": y, "a": a, "x": x, "z": z, "u": u, "noise": noise})


@pytest.fixture(scope="module")
def res():
    return policy(FORMULA, confounded(4000)).fit()


@pytest.mark.peers
def test_doubleml_returns_our_bounds_from_our_nuisances(res):
    if os.environ.get("CI") != "true":
        pytest.importorskip("doubleml")
    from doubleml import DoubleMLData, DoubleMLIRM
    from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

    data = DoubleMLData(confounded(4000), "y", "a", ["x", "z", "noise"])
    outcome, propensity = (res.nuisances[name].to_numpy() for name in ("outcome", "propensity"))
    given = {"ml_g0": outcome[:, :1], "ml_g1": outcome[:, 1:], "ml_m": propensity[:, 1:]}
    theirs = DoubleMLIRM(data, DMLDummyRegressor(), DMLDummyClassifier())
    theirs.fit(external_predictions={"a": given}).sensitivity_analysis(0.04, 0.02, level=0.975)
    ours, found = res.sensitivity(rule="everyone", cf_y=0.04, cf_d=0.02), theirs.sensitivity_params
    assert ours.bounds == pytest.approx(
        [found["theta"][x][0] for x in ("lower", "upper")], abs=1e-9
    )
    limits = [found["ci"][x][0] for x in ("lower", "upper")]
    assert [ours.lower, ours.upper] == pytest.approx(limits, abs=0.005)
    # DoubleML searches for the robustness value to 1e-5, and its bound at ours is exactly zero.
    assert ours.robustness_value == pytest.approx(found["rv"][0], abs=1e-5)
    theirs.sensitivity_analysis(ours.robustness_value, ours.robustness_value)
    assert theirs.sensitivity_params["theta"]["lower"][0] == pytest.approx(0, abs=1e-9)


def test_without_a_confounder_it_is_the_held_out_gain_with_its_interval(res):
    none, gain = res.sensitivity("everyone", cf_y=0), res.value_ci(relative_to="everyone")
    assert none.bounds == pytest.approx([gain.held_out] * 2)
    assert (none.lower, none.upper) == pytest.approx(tuple(gain))


def test_at_the_robustness_value_a_bound_is_zero(res):
    for options in ({}, {"relative_to": "everyone"}, {"rule": "nobody", "relative_to": "x > 0"}):
        share = res.sensitivity(**options).robustness_value
        bounds = res.sensitivity(**options, cf_y=share, cf_d=share).bounds
        assert np.abs(bounds).min() == pytest.approx(0, abs=1e-12)


def test_a_confounder_as_strong_as_a_covariate_is_bounded_and_not_idly():
    res = policy(FORMULA, confounded(40_000), k="linear").fit()
    like, harmless = (res.sensitivity(rule="everyone", like=name) for name in ("z", "noise"))
    assert like.lower < 1 < res.value_ci(rule="everyone", relative_to="nobody").lower
    assert like.bounds[0] == pytest.approx(1, abs=0.05)
    assert harmless.bounds[1] - harmless.bounds[0] < 0.01


def test_dask_and_clusters_and_trimming(res):
    data = confounded(1500).assign(group=np.arange(1500) // 5, w=1 + np.arange(1500) % 3)
    frames = [
        policy(FORMULA, frame, weights="w").fit().sensitivity(like=["z", "x"]).frame
        for frame in (data, dd.from_pandas(data, npartitions=2))
    ]
    np.testing.assert_allclose(*frames, rtol=1e-6)
    other = policy(FORMULA, data, cluster="group", trim=True).fit().sensitivity(like="z")
    assert other.lower < other.bounds[0] < other.estimate < other.bounds[1] < other.upper


def test_it_ends_in_a_sentence_and_plots_its_marks(res):
    analysis = res.sensitivity(rule="everyone", like="z")
    text = " ".join(analysis.as_text().split())
    assert f"explain at least {analysis.robustness_value:.1%}" in text
    assert "As strong as z" in text
    assert "Even with no hidden" in res.sensitivity("random", rule="noise > 0").as_text()
    points = [line.get_xydata()[0] for line in analysis.plot().lines]
    np.testing.assert_allclose(points[0], [analysis.cf_d, analysis.cf_y])


def test_what_cannot_be_analysed_says_why(res):
    data = confounded(500).assign(a=np.arange(500) % 2)
    with refused("propensity is known", "at random"):
        policy(FORMULA, data, propensity=0.5).fit().sensitivity()
    with refused("observed"):
        maxscore("a ~ x", data).fit().sensitivity()
    with refused("cf_d=3", "share"):
        res.sensitivity(cf_d=3)
    with refused("like='nois'", "'noise'"):
        res.sensitivity(like="nois")
