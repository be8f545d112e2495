from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from surrpolicy import PolicyError
from surrpolicy.simulation import (
    Design,
    choice_design,
    paper_design,
    treatment_design,
    utility_design,
)


def draw(design, n=60_000):
    return design.draw(n, np.random.default_rng(0))


def assert_mean_gain_is_the_effect(frame, gain):
    """The gap between a row's realised gain and its stated effect is unpredictable."""
    fit = smf.ols("gap ~ x1 + x2 + effect", frame.assign(gap=gain - frame["effect"]))
    assert np.abs(fit.fit(cov_type="HC0").tvalues).max() < 4


def weighted_gain(frame, p):
    return frame["y"] * (frame["a"] / p - (1 - frame["a"]) / (1 - p))


def slope_design(**changes):
    def slope(n, rng):
        x = rng.uniform(-1, 1, n)
        return pd.DataFrame({"x": x, "w": 1 + x, "effect": x})

    return Design(**{"name": "slope", "formula": "y ~ a | x", "draw": slope, **changes})


@pytest.mark.parametrize(
    ("effect", "options"),
    [
        ("strong", {}),
        ("wavy", {"outcome": "skewed", "covariates": "skewed"}),
        ("step", {"outcome": "heteroskedastic", "treated": 0.15}),
        ("strong", {"outcome": "binary"}),
        ("strong", {"outcome": "rough"}),
    ],
)
def test_treatment_designs_have_the_effect_they_state(effect, options):
    frame = draw(treatment_design(effect, assignment="known", **options))
    assert_mean_gain_is_the_effect(frame, weighted_gain(frame, frame["p"]))


def test_the_papers_effect_is_twice_its_tanh():
    frame = draw(paper_design([0.2, -1, 1]))
    p = 1 / (1 + np.exp(frame["x2"] - frame["x1"]))
    assert_mean_gain_is_the_effect(frame, weighted_gain(frame, p))
    assert sorted(set((18 * frame["x2"]).round())) == list(range(7, 19))


def test_binary_designs_have_the_effect_they_state():
    frame = draw(choice_design())
    assert_mean_gain_is_the_effect(frame, 2 * frame["y"] - 1)
    frame = draw(utility_design())
    assert_mean_gain_is_the_effect(frame, np.where(frame["y"], frame["repaid"], frame["defaulted"]))


def test_a_plain_logit_misplaces_the_choice_designs_boundary():
    design = choice_design()
    logit = smf.logit("y ~ x1 + x2", draw(design)).fit(disp=0)
    test = design.sample(20_000, seed=1)
    assert ((logit.predict(test) > 0.5) != (test["x1"] + test["x2"] > 1)).mean() > 0.05


def test_survey_weights_are_informative_and_undo_the_selection():
    frame = draw(treatment_design("none", weighted=True))
    assert smf.ols("y ~ a + x1 + x2", frame).fit().params["a"] > 0.3
    assert abs(smf.wls("y ~ a + x1 + x2", frame, weights=frame["w"]).fit().params["a"]) < 0.04


def test_confounding_is_quadratic():
    frame = draw(treatment_design("none", assignment="confounded"))
    linear = "y ~ a + x1 + x2 + z1 + z2"
    assert smf.ols(linear, frame).fit().params["a"] > 0.3
    assert abs(smf.ols(f"{linear} + I(z1**2) + z1:z2", frame).fit().params["a"]) < 0.04


def test_clusters_share_a_treatment_and_a_shock_and_differ_in_size():
    groups = draw(treatment_design("none", clusters=100)).groupby("cluster")
    assert groups["a"].nunique().tolist() == [1] * 100
    assert groups.size().max() > 4 * groups.size().min()
    assert groups["y"].mean().std() == pytest.approx(0.5, abs=0.12)


def test_the_model_never_sees_the_effect():
    sample = treatment_design(noise_covariates=1).sample(5)
    assert list(sample) == ["y", "a", "x1", "x2", "x3"]


@pytest.mark.parametrize(
    ("options", "rule", "optimal", "value"),
    [
        ({}, "x > 0.5", 1 / 4, 3 / 16),
        ({}, lambda data: data["x"] < 0, 1 / 4, -1 / 4),
        ({"weights": "w"}, "everyone", 5 / 12, 1 / 3),
        ({"weights": "w"}, 0.25, 5 / 12, 1 / 12),
        ({"budget": 0.25}, "x > 0", 3 / 16, 1 / 4),
        ({"budget": 0.9}, "nobody", 1 / 4, 0),
    ],
)
def test_true_values_match_their_integrals(options, rule, optimal, value):
    design = slope_design(options=options, population=100_000)
    assert design.optimal_value == pytest.approx(optimal, abs=0.004)
    assert design.value(rule) == pytest.approx(value, abs=0.012)


def test_tied_effects_share_a_budget_so_that_random_is_optimal():
    design = replace(treatment_design(0.3, budget=0.2), population=2_000)
    assert design.optimal_value == pytest.approx(0.06)
    assert design.regret("random") == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: treatment_design("huge"), "Choose from"),
        (lambda: treatment_design(treated=15), "between 0 and 1"),
        (lambda: treatment_design(clusters=30, outcome="binary"), "at most one"),
        (lambda: paper_design([1, 2]), "three numbers"),
        (lambda: utility_design(loss_ratio=0), "positive"),
        (lambda: slope_design(draw=lambda n, rng: pd.DataFrame({"x": range(n)})).sample(5), "'eff"),
        (lambda: slope_design(draw=lambda n, rng: None).sample(5), "n=5 rows"),
        (lambda: slope_design(options={"weights": np.ones(3)}), "name of a column"),
        (lambda: slope_design(population=1_000).regret("z > 0"), "no column 'z'"),
        (lambda: slope_design(population=1_000).regret("x"), "one boolean"),
        (lambda: slope_design(population=1_000).regret(None), "not a rule"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(PolicyError, match=message):
        call()
