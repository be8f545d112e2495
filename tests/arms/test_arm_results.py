"""Benchmarks, kinds of rule and saving, with several arms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from surrpolicy import PolicyError, always, cost_sensitive, load_rule
from tests.arms.trial import ARMS, effects, model, regret, trial

DATA = trial()


@pytest.fixture(scope="module")
def results():
    return model(DATA, propensity=1 / 3).fit()


def test_benchmarks_are_worth_the_mean_of_their_scores(results):
    scores, labels = results.scores, np.where(DATA["x1"] < 0.5, "letter", "none")
    picked = np.where(DATA["x1"] < 0.5, scores["letter"], scores["none"]).mean()
    other = model(trial(seed=1), treated="visit").fit().rule
    for rule, value in [
        ("nobody", scores["none"].mean()),
        (always("Visit"), scores["visit"].mean()),
        ("random", scores.mean().mean()),
        ({"letter": 0.2, "visit": 0.1}, scores.mean() @ [0.7, 0.2, 0.1]),
        (labels, picked),
        (lambda data: np.where(data["x1"] < 0.5, "letter", "none"), picked),
        (other, scores["visit"].where(other.acts(DATA), scores["none"]).mean()),
    ]:
        assert results.value_ci(rule=rule).estimate == pytest.approx(value)


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        ("everyone", r"always\(label\)"),
        ("visit", r"always\(label\)"),
        (1, "ambiguous"),
        ("x1 > 0.5", "which one each row gets"),
        (always("call"), "'call', which is none"),
        ({"letter": 0.7, "visit": 0.7}, "add to 1"),
        ({"none": 0.2, "visit": 0.7}, "add to 1"),
        ("arm", "known beforehand"),
    ],
)
def test_unclear_benchmarks_are_refused(benchmark, message):
    results = model(DATA[:100].drop(columns=ARMS), propensity=1 / 3).evaluate("nobody")
    with pytest.raises(PolicyError, match=message):
        results.test_against(benchmark)


def test_the_best_arm_is_beaten_only_if_each_is():
    results = model(trial(300), propensity=1 / 3).fit()
    each, best = results.test_against([*map(always, ARMS)]), results.test_against("best arm")
    assert best.pvalue == max(test.pvalue for test in each)
    assert best.gain == min(test.gain for test in each)
    assert best.benchmark == f"best arm ({results.scores.mean().idxmax()})"
    interval = results.value_ci(relative_to="best arm")
    assert interval.upper > min(results.value_ci(relative_to=always(arm)).upper for arm in ARMS)
    assert interval.test(interval.upper).pvalue == pytest.approx(0.05)
    with pytest.raises(PolicyError, match="picked on these rows"):
        results.value_ci(rule="best arm")


def test_the_summary_leads_with_shares_and_effects(results):
    shares = results.decide().value_counts(normalize=True)[ARMS]
    np.testing.assert_allclose(results.shares, shares)
    assert results.share_treated == pytest.approx(1 - shares["none"])
    text = results.summary().as_text()
    places = [text.index(x) for x in (f"{shares['visit']:.1%}", "Always none", "Best arm (")]
    assert places == sorted(places)
    assert np.abs(results.effect() - effects(DATA)[:, 1:]).to_numpy().mean() < 0.15
    profile = results.who_is_treated().frame
    assert profile.loc["x2", "visit"] == pytest.approx(
        DATA["x2"][results.decide() == "visit"].mean()
    )
    assert pickle.loads(pickle.dumps(results)).summary().as_text() == text


def test_two_arms_have_an_average_effect_and_a_best_arm():
    results = model(DATA, treated="visit").fit()
    gain, row = results.scores["psi1"] - results.scores["psi0"], results.average_effect().frame
    np.testing.assert_allclose(row[["estimate", "se"]], [[gain.mean(), gain.sem(ddof=0)]])
    assert list(row.index) == ["visit"]
    each = results.test_against(["nobody", "everyone"])
    assert results.test_against("best arm").pvalue == max(test.pvalue for test in each)


@pytest.mark.parametrize("rule", ["smooth", "tree", "boosted", "best", LinearRegression()])
def test_every_kind_of_rule_learns_and_saves(rule, tmp_path):
    results = model(DATA[:800], propensity=1 / 3, rule=rule).fit()
    assert regret(results) < 0.1  # The best single arm's is 0.62.
    if rule != "best":  # Its refits are those of "boosted", and take longer.
        assert results.test_against("best arm").pvalue < 0.01
    if isinstance(rule, str):
        results.rule.save(tmp_path / "rule.json")
        new = trial(200, seed=3).assign(x1=lambda data: data["x1"].mask(data.index == 0))
        loaded = load_rule(tmp_path / "rule.json")
        pd.testing.assert_frame_equal(loaded.predict(new), results.predict(new))
        assert loaded.decide(new).equals(results.decide(new))
        assert model(new).evaluate(loaded).shares.min() > 0.1


def test_the_stack_finds_regions_that_no_small_tree_can_draw(tmp_path):
    """The visit pays in two opposite corners, where the outcomes also fall."""
    data = trial(1200)
    corner = (data["x1"] - 0.5) * (data["x2"] - 0.3) > 0
    corner &= (data["x1"] < 0.3) | (data["x1"] > 0.8)
    means = np.where(corner.to_numpy()[:, None], [-3, -3, -2], [1, 1.4, 1])
    noise = np.random.default_rng(1).normal(size=1200)
    data["y"] = means[np.arange(1200), data["arm"].map(ARMS.index).to_numpy(int)] + noise
    results = model(data, "y ~ arm | x1 + x2 + z", propensity=1 / 3, rule="best").fit()
    assert (results.decide() == np.where(corner, "visit", "letter")).mean() > 0.97
    assert "pooled regions" in str(results.rule)
    results.rule.save(tmp_path / "rule.json")
    assert load_rule(tmp_path / "rule.json").predict(data).equals(results.predict())


def test_cost_sensitive_names_its_actions_after_the_costs():
    noise = np.random.default_rng(0).normal(size=(len(DATA), 3))
    data = DATA.assign(**dict(zip(ARMS, (noise - effects(DATA)).T, strict=True)))
    results = cost_sensitive("none + letter + visit ~ x1 + x2", data).fit()
    np.testing.assert_allclose(results.scores, -data[ARMS])
    assert regret(results) < 0.01
    with pytest.raises(PolicyError, match="known beforehand"):
        cost_sensitive("none + letter + visit ~ x1 + visit", data)
