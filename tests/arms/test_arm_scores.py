"""Reading several arms, and their scores."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from surrpolicy import PolicyError, highdim_policy
from tests.arms.trial import ARMS, FORMULA, effects, model, trial

DATA = trial(confounding=3)
KNOWN = {arm: arm for arm in ARMS}
EVEN = trial(600)


def test_the_scores_are_aipw_net_of_each_arms_cost():
    results = model(
        DATA, propensity=KNOWN, cost={"letter": 0.2, "visit": "x1"}, minimize=True
    ).fit()
    chances, means = (results.nuisances[part].to_numpy() for part in ("propensity", "outcome"))
    np.testing.assert_allclose(chances, DATA[ARMS])
    member = DATA[["arm"]].to_numpy() == np.array(ARMS)
    scores = means + member * (DATA[["y"]].to_numpy() - means) / chances
    costs = np.column_stack([0 * DATA["y"], 0 * DATA["y"] + 0.2, DATA["x1"]])
    assert list(results.scores.columns) == ARMS
    np.testing.assert_allclose(results.scores, -scores - costs, atol=1e-9)


@pytest.mark.parametrize("given", [None, LogisticRegression()])
def test_estimated_chances_follow_the_truth_and_weigh_the_arms_equally(given):
    data = trial(4000, confounding=3)
    chances = model(data, propensity_model=given).evaluate("nobody").nuisances["propensity"]
    assert np.abs(chances - data[ARMS]).to_numpy().mean() < 0.025
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    totals = (pd.get_dummies(data["arm"])[ARMS] / chances).sum()
    np.testing.assert_allclose(totals, totals.mean(), rtol=5e-4)


def test_the_chances_alone_remove_the_confounding():
    data = trial(4000, confounding=3)
    useless = LinearRegression(positive=True)  # The outcome falls with the negated confounder.
    results = model(data.assign(z=-data["z"]), outcome_model=useless).evaluate("nobody")
    frame = results.average_effect().frame
    assert (np.abs(frame["estimate"]) < 2.5 * frame["se"]).all()
    assert np.ptp(data.groupby("arm")["y"].mean()) > 1
    balance = results.diagnostics().frame.loc["z"]
    assert abs(balance["before"]) > 0.5 > 0.1 > abs(balance["after"])


def test_a_list_picks_arms_in_its_own_order():
    fourth = pd.concat([EVEN, EVEN[:200].assign(arm="call")], ignore_index=True)
    chances = dict.fromkeys([*ARMS, "call"], 0.25)
    picked = model(fourth, treated=["visit", "letter"], propensity=chances).fit()
    assert picked.rule.labels == ("none", "visit", "letter")
    np.testing.assert_allclose(picked.scores[ARMS], model(EVEN, propensity=1 / 3).fit().scores)


def test_dicts_serve_two_arms_too():
    chances, costs = dict.fromkeys(ARMS, 1 / 3), {"visit": "x1", "letter": 5}
    by_arm = model(EVEN, treated=["visit"], propensity=chances, cost=costs).fit()
    assert by_arm.scores.equals(
        model(EVEN, treated="visit", propensity=0.5, cost="x1").fit().scores
    )


def test_dask_gives_the_same_fit():
    lazy, eager = (model(d, cost={"visit": "x1"}).fit() for d in (dd.from_pandas(EVEN, 3), EVEN))
    np.testing.assert_allclose(lazy.scores.compute(), eager.scores, atol=1e-7)
    np.testing.assert_allclose(lazy.summary().frame, eager.summary().frame, atol=1e-7)
    np.testing.assert_allclose(lazy.effect().compute(), eager.effect(), atol=1e-6)
    assert lazy.decide().compute().tolist() == eager.decide().tolist()


def test_clusters_and_weights_reach_the_average_effects():
    rng = np.random.default_rng(0)
    school = np.arange(1200) // 20
    data = trial(1200).assign(
        school=school, arm=np.array(ARMS)[school % 3], w=rng.uniform(1, 3, 1200)
    )
    data["y"] = rng.normal(size=60)[school] + rng.normal(size=1200)
    results = model(data, cluster="school", weights="w", propensity=1 / 3).fit()
    gain, frame = results.scores["visit"] - results.scores["none"], results.average_effect().frame
    mean = np.average(gain, weights=data["w"])
    totals = (data["w"] * (gain - mean)).groupby(school).sum() / data["w"].sum()
    assert frame.loc["visit", "estimate"] == pytest.approx(mean)
    assert frame.loc["visit", "se"] == pytest.approx(np.linalg.norm(totals), rel=0.04)


@pytest.mark.parametrize("propensity", [None, 1 / 3])
def test_matched_triples_are_compared_within_themselves(propensity):
    rng = np.random.default_rng(0)
    triple, arm = np.divmod(np.arange(450), 3)
    data = trial(450).assign(triple=triple, arm=np.array(ARMS)[arm])
    data["y"] = 10 * rng.normal(size=150)[triple] + arm + rng.normal(size=450)
    results = model(data, "y ~ arm | x1 | C(triple)", propensity=propensity).fit()
    frame = results.average_effect().frame
    np.testing.assert_allclose(frame["estimate"], [1, 2], atol=0.3)
    np.testing.assert_allclose(frame["se"], (2 / 150) ** 0.5, rtol=0.25)


def test_overlap_is_checked_by_arm_and_trimming_restores_it():
    data = trial(3000)
    data = data[(data["arm"] != "visit") | (data["z"] > 0.4)]
    with pytest.raises(PolicyError, match=r"arm = 'visit' lacks overlap.*'z'.*trim=True"):
        model(data).fit()
    results = model(data, trim=True).fit()
    kept = data.loc[results.scores.index]
    assert kept["z"].min() > 0.33 and len(kept) > 1500
    frame = results.average_effect().frame
    assert (np.abs(frame["estimate"] - effects(kept).mean(axis=0)[1:]) < 3 * frame["se"]).all()


def relabelled(label, rows):
    return EVEN.assign(arm=EVEN["arm"].mask(EVEN.index < rows, label))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (EVEN, {"control": None}, "3 distinct values.*control="),
        (EVEN, {"control": None, "treated": ARMS[1:]}, "name their control="),
        (EVEN, {"treated": ["visit", "Visit"]}, "each once"),
        (EVEN, {"treated": ["visit", "none"]}, "both 'none'"),
        (EVEN, {"treated": ["visit", "call"]}, "'call' matches no"),
        (EVEN.assign(arm=EVEN["z"].round(3)), {"control": 0}, "continuous"),
        (EVEN.assign(arm=EVEN.index % 21), {"control": 0}, "at most 20 arms"),
        (relabelled("call", 9), {}, "'call' has 9 rows.*treated="),
        (relabelled("leter", 12), {}, "'letter'.*'leter'.*two ways"),
        (relabelled("let-ter", 150), {}, "two ways"),
        (EVEN.assign(arm=np.resize([0, 0.3, 0.1 + 0.2], 600)), {"control": 0}, "two ways"),
        (EVEN, {"cost": {"call": 1}}, "cost= names 'call'"),
        (EVEN, {"cost": {"visit": 1, "Visit": 2}}, "twice"),
        (EVEN, {"cost": {"none": 1}}, "beyond it"),
        (EVEN.assign(c=1.0 * (EVEN["arm"] == "visit")), {"cost": {"visit": "c"}}, "0 on every row"),
        (EVEN, {"propensity": KNOWN | {"call": 0.1}}, "propensity= names 'call'"),
        (EVEN, {"propensity": dict.fromkeys(ARMS, 0.3)}, "add to 0.9, but must add to 1"),
        (EVEN, {"propensity": KNOWN | {"visit": "z"}}, "on some rows"),
        (EVEN, {"propensity": {"letter": 0.5, "visit": 0.5}}, "lacks 'none'"),
        (EVEN, {"propensity": {"none": 0, "letter": 0.5, "visit": 0.5}}, "strictly between"),
        (EVEN, {"propensity": {"none": 0.7, "letter": 0.2, "visit": 0.1}}, "averages 0.700"),
        (EVEN, {"propensity": 0.5}, "each its chance"),
        (EVEN.assign(visit=EVEN["visit"].shift()), {"propensity": KNOWN}, "is missing"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(PolicyError, match=message):
        model(data, **options)


@pytest.mark.parametrize(
    "labels",
    [("Mens E-Mail", "Womens E-Mail"), ("dose 1", "dose 2"), ("A+", "A-"), ("1.5mg", "15mg")],
)
def test_labels_that_are_merely_alike_are_arms(labels):
    data = EVEN.replace({"arm": dict(zip(ARMS[1:], labels, strict=True))})
    assert set(model(data, k=1).fit().shares.index) == {"none", *labels}


def test_what_is_for_two_arms_says_so():
    with pytest.raises(PolicyError, match="paper's method is for two"):
        model(EVEN).fit(method="paper")
    with pytest.raises(PolicyError, match="takes two arms"):
        highdim_policy(FORMULA, EVEN, control="none")
    with pytest.raises(PolicyError, match="side="):
        model(EVEN).fit().band(side="lower")
