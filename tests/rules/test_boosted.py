"""Boosted trees as a rule, and the price that every rule made from effects shares."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from surrpolicy import cost_sensitive, load_rule, maxscore, policy, utility
from surrpolicy.core.rows import Rows
from surrpolicy.evaluation.actions import acts
from surrpolicy.rules.effects import shadow_price
from surrpolicy.rules.file import checksum
from surrpolicy.rules.stack import learner
from surrpolicy.rules.stack.boosting import boost
from surrpolicy.rules.stack.members import SAY, with_say
from tests.formula.cases import refused
from tests.rules.effect_cases import FORMULA, people

NEW = people(2000, seed=1)


@pytest.fixture(scope="module")
def res():
    return policy(FORMULA, people(), rule="boosted", cost=0.2, budget=0.4, weights="w").fit()


def test_effects_are_in_the_outcomes_units_net_of_cost_and_before_the_price(res):
    assert np.sqrt(np.mean((res.effect(NEW) - (NEW.tau - 0.2)) ** 2)) < 0.3
    np.testing.assert_allclose(res.predict(NEW), res.effect(NEW) - res.shadow_price)


def test_it_spends_its_weighted_budget_and_gains(res):
    assert 0.38 < np.average(res.decide(), weights=people().w) <= 0.4
    assert 0.5 < res.shadow_price < 1.3
    assert res.test_against("random").pvalue < 1e-6
    assert f"at least {res.shadow_price:.4g}" in str(res.rule)
    assert "boosted trees" in str(res.rule)
    assert pickle.loads(pickle.dumps(res)).value_ci().lower == res.value_ci().lower


def test_the_upper_limit_allows_for_the_value_in_sample():
    frame = people(200, noise=1).assign(y=lambda f: f.y - f.a * f.tau)
    res = policy(FORMULA, frame, rule="boosted").fit()
    in_sample = (res.decide() * (res.scores.psi1 - res.scores.psi0)).mean()
    value = res.value_ci(relative_to="nobody")
    assert value.estimate == pytest.approx(in_sample)
    assert value.lower < 0 < value.upper


def test_the_trees_predict_what_scikit_learns_do():
    frame = people().assign(age=lambda f: f.age.round(), earn=lambda f: (f.earn / 500).round())
    task = policy(FORMULA, frame, rule="boosted").fit()._learning.task
    ours = boost(task.variables, task.rows.sample, frame.y.values, np.ones(600), trees=9, leaves=4)
    table = pd.get_dummies(frame[["age", "earn", "site"]])
    settings = {"learning_rate": 0.2, "max_iter": 9, "max_leaf_nodes": 4}
    theirs = HistGradientBoostingRegressor(**settings).fit(table, frame.y).predict(table)
    np.testing.assert_allclose(ours(task.rows.sample)[:, 0], theirs, atol=1e-6)


def test_noise_is_shrunk_away():
    frame = people(noise=1).assign(y=lambda f: f.y - f.a * f.tau)
    assert policy(FORMULA, frame, rule="boosted").fit().effect(NEW).std() < 0.12


@pytest.mark.parametrize("unit", [1e-8, 1e40])
def test_the_outcomes_unit_does_not_matter(res, unit):
    frame, options = people().assign(y=lambda f: f.y * unit), {"budget": 0.4, "weights": "w"}
    other = policy(FORMULA, frame, rule="boosted", cost=0.2 * unit, **options).fit()
    assert (other.decide(NEW) == res.decide(NEW)).mean() > 0.99


def test_precision_depends_on_the_policy_covariates_alone():
    frame = people(2000)
    frame["p"] = np.where(frame.age > 40, 0.5, np.where(frame.w > 1.6, 0.05, 0.2))
    frame["a"] = np.random.default_rng(5).random(2000) < frame.p
    task = policy("y ~ a | age", frame, propensity="p", k=2).fit()._learning.task
    say = pd.Series(with_say(task, task.rows.sample)[SAY]).groupby(frame.p).median()
    young = 2 / (1 / (0.05 * 0.95) + 1 / (0.2 * 0.8))
    np.testing.assert_allclose(say, [young, young, 0.25], rtol=0.1)


@pytest.mark.parametrize("count", [7, 500, 40_000])
@pytest.mark.parametrize("digits", [0, 9])
def test_the_price_treats_as_many_as_sorting_would(count, digits):
    rng = np.random.default_rng(count)
    effect, weight = rng.normal(0.5, 2, count).round(digits), rng.uniform(0.1, 3, count)
    rows = Rows.from_columns({"effect": effect, "weight": weight / weight.mean()})
    from_top = pd.Series(weight / weight.sum()).groupby(effect).sum()[::-1].cumsum()
    for budget in (0.01, 0.3, 0.9, 1):
        price = shadow_price(lambda block: block["effect"][:, None], rows, budget)
        wanted = (effect >= 0) & (from_top[effect].to_numpy() <= budget)
        np.testing.assert_array_equal(acts(effect - price), wanted)
        assert (price == 0) == (wanted == (effect >= 0)).all()


@pytest.mark.parametrize("rule", ["boosted", "best"])
def test_the_other_front_doors(rule):
    frame = people(300).assign(good=lambda f: f.tau > 0, act=lambda f: -f.tau, idle=0.0)
    payoff = {(1, 1): 2, (1, 0): -1, (0, 1): 0, (0, 0): 0}
    for model in (
        maxscore("good ~ age + site", frame, rule=rule),
        utility("good ~ age + site", frame, payoff=payoff, rule=rule),
        cost_sensitive("act + idle ~ age + site", frame, rule=rule),
    ):
        assert (model.fit().rule.acts(NEW) == (NEW.tau > 0)).mean() > 0.97


def test_dask_learns_from_the_same_sample(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(learner, "MOST_ROWS", 400)
    frames = people(), dd.from_pandas(people(), npartitions=3)
    options = {"rule": "boosted", "weights": "w", "budget": 0.3}
    here, there = (policy(FORMULA, frame, **options).fit() for frame in frames)
    np.testing.assert_allclose(there.predict(NEW), here.predict(NEW), atol=1e-6)
    np.testing.assert_allclose(there.value_ci().frame, here.value_ci().frame)
    assert "Learned from a random" in " ".join(str(there.summary()).split())


def test_a_saved_rule_decides_exactly_as_the_fitted_one(res, tmp_path):
    res.rule.save(tmp_path / "rule.json")
    loaded = load_rule(tmp_path / "rule.json")
    assert loaded.predict(NEW).equals(res.predict(NEW))
    assert (str(loaded), loaded.budget) == (str(res.rule), 0.4)
    assert loaded.decide(NEW[:2].assign(age=[np.nan, 50])).isna().tolist() == [True, False]


def nested(depth):
    return [0, 40, 0.0, nested(depth - 1)] if depth else 1.0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"trees": [0.0] * 1001}, "more than 1,000 trees"),
        ({"trees": [nested(8)]}, "more than 7 deep"),
        ({"trees": [[3, 1, 0, 0]]}, "does not exist"),
        ({"trees": [[-1, 1, 0, 0]]}, "does not exist"),
        ({"trees": [[2, 3, 0, 0]]}, "does not suit"),
        ({"trees": [[0, "40", 0, 0]]}, "does not suit"),
        ({"trees": [[0, 40, 0]]}, "neither a leaf nor a split"),
        ({"base": None}, "missing"),
        ({"price": "1"}, "price"),
    ],
)
def test_a_malformed_file_is_refused(res, tmp_path, change, words):
    res.rule.save(path := tmp_path / "rule.json")
    content = json.loads(path.read_text())
    rule = content["rule"] | change
    path.write_text(json.dumps(content | {"rule": rule, "sha256": checksum(rule)}))
    with refused(words):
        load_rule(path)
