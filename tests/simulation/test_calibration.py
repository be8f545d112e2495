from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from surrpolicy import PolicyError, highdim_policy
from surrpolicy.simulation import (
    Calibration,
    Design,
    choice_design,
    population_fit,
    replicate,
    simulate,
    treatment_design,
    utility_design,
)
from surrpolicy.simulation.calibration import _bands


def small(design):
    return replace(design, population=40_000)


def two_groups(effects, **options):
    """An even trial with standard normal noise and one effect for each value of a binary x."""

    def draw(n, rng):
        x, a = rng.integers(0, 2, (2, n))
        effect = np.take(effects, x)
        return pd.DataFrame(
            {"y": a * effect + rng.normal(size=n), "a": a, "x": x, "effect": effect}
        )

    options = {"propensity": 0.5, **options}
    at = {"x": [0, 1]}
    return small(Design(name="groups", formula="y ~ a | x", draw=draw, options=options, at=at))


def positive_part(mean, sd):
    return mean * norm.cdf(mean / sd) + sd * norm.pdf(mean / sd)


@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared"])
def test_population_fit_matches_the_closed_form_for_normal_scores(loss):
    effects = np.array([-0.3, 0.8])
    design = two_groups(effects)
    act, wait = positive_part(effects, 2), positive_part(-effects, 2)
    expected = {
        "logistic": np.log(act / wait),
        "exponential": np.log(act / wait) / 2,
        "squared": (act - wait) / (act + wait),
    }[loss]
    target = population_fit(design, 100, {"loss": loss})
    np.testing.assert_allclose(target(design.sample(100)), expected, rtol=0.03)


@pytest.mark.parametrize("lowest", [-2.0, -3.2])
def test_the_papers_target_follows_the_samples_smallest_outcome(lowest):
    effects = np.array([-0.3, 0.8])

    def part(sign, mean):
        # A payoff is its arm's mean for half of the rows, and that plus N(0, 4) for the rest.
        centre = sign * (mean - lowest)
        return (np.maximum(centre, 0) + positive_part(centre, 2)) / 2

    act, wait = part(1, effects) + part(-1, 0), part(-1, effects) + part(1, 0)
    target = population_fit(two_groups(effects), 100, method="paper")
    sample = pd.DataFrame({"y": [lowest, 0.0]})
    np.testing.assert_allclose(target(sample), np.log(act / wait), rtol=0.02)


def test_with_no_effect_the_target_is_zero():
    design = small(treatment_design("none", outcome="skewed"))
    assert np.abs(population_fit(design, 100)(design.sample(100))).max() < 1e-10


def test_under_a_budget_the_target_changes_sign_at_the_budgets_quantile():
    def draw(n, rng):
        x, a = rng.random(n), rng.integers(0, 2, n)
        return pd.DataFrame({"y": a * x + rng.normal(size=n), "a": a, "x": x, "effect": x})

    at = {"x": [0.68, 0.72]}
    design = Design(name="slope", formula="y ~ a | x", draw=draw, options={"budget": 0.3}, at=at)
    target = population_fit(small(design), 100, {"k": "linear"})
    assert np.sign(target(design.sample(100))).tolist() == [-1, 1]


def test_a_replication_measures_what_a_user_would_compute():
    design = two_groups([-0.3, 0.2])
    draws = replicate(design, 200, Calibration(alpha=0.4), replications=12, progress=False)
    target = population_fit(design, 200)
    for row, child in zip(draws.itertuples(), np.random.SeedSequence(0).spawn(12), strict=True):
        rng = np.random.default_rng(child)
        data = design.sample(200, rng)
        fit = design.fit(data, seed=rng)
        learned = fit.decide(pd.DataFrame({"x": [0, 1]})).to_numpy(float) @ [-0.15, 0.1]
        interval = fit.value_ci(alpha=0.4, relative_to="nobody")
        assert row.regret == pytest.approx(0.1 - learned, abs=0.005)
        assert row.covers_optimal == (interval.lower <= 0.1 <= interval.upper)
        assert row.covers_learned == (interval.lower <= learned <= interval.upper)
        if interval.se > 0:
            assert row.plug_in_width == pytest.approx(2 * norm.ppf(0.8) * interval.se)
        assert row.power_random == (fit.test_against("random").pvalue <= 0.4)
        lower = fit.band(design.at, alpha=0.4, side="lower").frame["lower"]
        assert row.band_lower == (lower <= target(data)).all()
    assert draws[["covers_optimal", "band_lower", "power_random"]].nunique().eq(2).all()


@pytest.mark.parametrize(("upper", "covered"), [(1.0, True), (-0.5, False)])
def test_a_missing_band_claims_nothing_but_is_reported(upper, covered):
    frame = pd.DataFrame({"lower": [np.nan, -1.0], "upper": [np.nan, upper]})
    fit = SimpleNamespace(band=lambda **_: SimpleNamespace(frame=frame))

    def target(data):
        return np.zeros(2)

    target.at = None
    measures = _bands(fit, None, target, 0.05)
    assert (measures["band_two_sided"], measures["band_missing"]) == (covered, 1)


@pytest.mark.parametrize(
    ("design", "true_nulls"),
    [
        (treatment_design("none", clusters=30), {"everyone", "nobody", "random", "fixed"}),
        (treatment_design(-0.1, weighted=True), {"nobody"}),
        (treatment_design(0.3, budget=0.2), {"everyone", "random", "fixed"}),
        (treatment_design("medium", assignment="confounded"), set()),
        (replace(choice_design(), fixed_rule="x1 + x2 > 1"), {"fixed"}),
        (utility_design(0), {"everyone", "nobody", "random", "fixed"}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_rejections_are_size_exactly_where_the_null_is_true(design, true_nulls):
    check = Calibration({"k": 2}, checks=["tests"])
    table = simulate(small(design), 400, check, replications=1, progress=False)
    kinds = dict(reversed(measure.split("_")) for measure in table["measure"])
    assert len(kinds) == 4
    assert {benchmark for benchmark, kind in kinds.items() if kind == "size"} == true_nulls


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Calibration(3), "must be a dict"),
        (lambda: Calibration({"budget": 0.5}), "give it to the design"),
        (lambda: Calibration(checks="bands"), "must be a list"),
        (lambda: Calibration(checks=["band"]), "Choose from"),
        (lambda: population_fit(two_groups([0, 1], cost=1), 50, method="paper"), "net outcome"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(PolicyError, match=message):
        call()


def test_without_any_effect_a_budget_leaves_the_target_at_zero():
    design = treatment_design("none", budget=0.25)
    target = population_fit(design, 100, {"k": "linear"})
    np.testing.assert_allclose(target(design.sample(100)), 0, atol=1e-9)


def test_a_high_dimensional_design_is_checked_without_bands():
    design = replace(treatment_design("strong"), model=highdim_policy, population=10_000)
    measures = Calibration(checks=["value", "tests"])(design, 2000, np.random.default_rng(0))
    assert measures["power_everyone"] and measures["level_covers_learned"]
    with pytest.raises(PolicyError, match="has no band"):
        Calibration().prepare(design, 500)


def test_an_option_that_the_model_lacks_is_refused():
    with pytest.raises(PolicyError, match="repeats"):
        Calibration({"repeats": 2}).prepare(treatment_design(), 500)
