"""A rule never passes for independent on the rows that made it, and always does on others."""

import io
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, compare, load_rule, policy
from surrpolicy.rules.learner import Fit
from surrpolicy.rules.sieve.fit import SieveFit
from tests.formula.cases import every_model, fit, model, refused, study
from tests.oracles import experiment, gains

FORMULA = "y ~ a | x1 + x2"
DATA = experiment(1000, effect=0)
SEEN = "learned on these rows"


@pytest.fixture(scope="module")
def res():
    return policy(FORMULA, DATA, k=3).fit()


@pytest.fixture(scope="module")
def other():
    return policy(FORMULA, DATA, k=3).fit(seed=1)


def test_a_fits_own_decisions_are_judged_held_out_in_any_form(res, tmp_path):
    res.rule.save(tmp_path / "rule.json")
    own, decisions = res.value_ci(relative_to="nobody"), res.decide(DATA)
    forms = [res, res.rule, load_rule(tmp_path / "rule.json"), res.rule.acts, res.decide]
    forms.append(res.held_out_treated)
    for form in [*forms, decisions, decisions == 1, decisions.to_numpy(), decisions.tolist()]:
        assert tuple(res.value_ci(relative_to="nobody", rule=form)) == tuple(own)
    assert own.lower < 0 < own.estimate - 1.5 * own.se


def test_another_fits_rule_is_refused_in_any_form_and_the_advice_works(res, other, tmp_path):
    other.rule.save(tmp_path / "rule.json")
    forms = [other.rule, load_rule(tmp_path / "rule.json"), other.rule.acts, other.decide]
    forms += [other.decide(DATA), other.predict() >= 0, lambda data: other.decide(data) == 1]
    for form in forms:
        with refused(SEEN, "Pass the results of its fit"):
            res.value_ci(rule=form)
        with refused(SEEN):
            res.test_against(form)
    assert res.test_against(other).pvalue > 0.05
    assert res.value_ci(rule=other, relative_to="nobody").lower < 0


def test_another_seeds_decisions_as_a_bare_array_show_no_gain():
    shown = []
    for seed in range(20):
        data = experiment(400, seed, effect=0)
        first, second = (policy(FORMULA, data, k=4).fit(seed=s) for s in (0, 1))
        gain = first.value_ci(rule=second.decide().to_numpy(), relative_to="random")
        shown.append([gain.lower > 0, gain.estimate > 1.96 * gain.se])
    honest, naive = np.mean(shown, axis=0)
    assert honest <= 0.15 < 0.4 < naive


def test_an_experiment_is_known_whatever_is_done_to_its_outcome(res):
    for outcome in (DATA["y"] / 1000, 1 * (DATA["y"] > 1)):
        with refused(SEEN):
            policy(FORMULA, DATA.assign(y=outcome)).evaluate(res.rule)
    again = DATA.assign(a=DATA["a"][::-1].to_numpy(), y=experiment(1000, seed=1)["y"])
    assert policy(FORMULA, again).evaluate(res.rule).nobs == 1000


@every_model
def test_every_model_knows_its_rows_however_they_come_back(kind):
    data = study()
    rule = fit(kind, data, "edu + site").rule
    text = data.sample(frac=1, random_state=0).to_csv(float_format="%.6g")
    for again in (data, pd.read_csv(io.StringIO(text)), data.astype({"site": "category"})):
        with refused(SEEN, "new rows"):
            model(kind, again, "earn").evaluate(rule)
    assert model(kind, study(seed=1)).evaluate(rule).nobs == 500


def test_partly_shared_rows_and_other_outcomes_are_recognised():
    data = experiment(4000).assign(z=lambda d: d["y"] + d["w"])
    rule = policy(FORMULA, data[:2000]).fit().rule
    for shared in (data[1400:3400], data[:300], data):
        with refused(SEEN):
            policy(FORMULA, shared).evaluate(rule)
    for outcome, frame in (("z", data), ("later", data.rename(columns={"y": "later"}))):
        with refused(SEEN):
            policy(f"{outcome} ~ a | x1", frame[:2000]).evaluate(rule)
    assert policy(FORMULA, data[2000:]).evaluate(rule).nobs == 2000


@pytest.mark.parametrize("values", [2, 10, 30, 100])
def test_rows_with_few_values_are_known_whole_and_not_mistaken_for_fresh_ones(values):
    rng = np.random.default_rng(values)

    def draw(n):
        columns = {name: rng.integers(values, size=n) for name in ("x1", "x2")}
        data = pd.DataFrame({"y": rng.integers(2, size=n), "a": rng.integers(2, size=n), **columns})
        return policy(FORMULA, data, k="linear", propensity=0.5)

    first = draw(3000)
    rule = first.fit().rule
    with refused(SEEN):
        first.evaluate(rule)
    for n in (200, 3000, 12_000):
        assert draw(n).evaluate(rule).nobs == n


def test_the_digest_is_small_and_a_damaged_one_is_refused(res):
    digest = res.rule.digest
    assert len(digest.signs) <= res.nobs / 2
    assert type(digest).from_json(json.loads(json.dumps(digest.as_json()))) == digest
    for damage in ({"signs": ""}, {"signs": "?"}, {"rows": 0}, {"total": "x"}, {"responses": [[]]}):
        with pytest.raises(ValueError):
            type(digest).from_json(digest.as_json() | damage)


def test_evaluate_is_a_mean_of_the_scores_and_learns_nothing(res, monkeypatch):
    monkeypatch.setattr(SieveFit, "of", None)
    fresh = experiment(1000, seed=1)
    judged = policy(FORMULA, fresh).evaluate(res.rule)
    score, gain = gains(judged) * res.decide(fresh), judged.value_ci(relative_to="nobody")
    assert (gain.estimate, gain.se) == pytest.approx((score.mean(), score.sem(ddof=0)))
    assert judged.share_treated == pytest.approx(res.decide(fresh).mean())
    assert "nothing was learned" in " ".join(judged.summary().as_text().split())
    assert "Held out" not in judged.summary().as_text()
    assert compare([res, judged]).frame.loc["estimate_nobody"].iloc[1] == gain.estimate


def test_for_a_budgeted_rule_random_is_its_share_even_after_saving(tmp_path):
    policy(FORMULA, experiment(1000), budget=0.2).fit().rule.save(tmp_path / "rule.json")
    rule, fresh = load_rule(tmp_path / "rule.json"), experiment(1000, seed=1)
    judged, acts = policy(FORMULA, fresh).evaluate(rule), rule.decide(fresh)
    expected = np.mean(gains(judged) * (acts - acts.mean()))
    assert judged.test_against("random").gain == pytest.approx(expected)
    assert len(judged.summary().frame) == 3


def test_two_fits_are_compared_row_by_row():
    data = experiment(3000, effect=1.5)
    both, one = (policy(formula, data).fit() for formula in (FORMULA, "y ~ a | x1 | x2"))
    gain = one.value_ci(relative_to=both)
    held_out = gains(one) * (one.held_out_treated - both.held_out_treated)
    assert gain.held_out == pytest.approx(held_out.mean())
    assert gain.upper < 0
    assert both.test_against(one).pvalue < 0.01 < 0.5 < one.test_against(both).pvalue
    assert both.test_against(both).pvalue == 1


def test_fits_on_dask_are_compared_and_recognised_as_in_pandas(res):
    lazy = dd.from_pandas(DATA, npartitions=3)
    tests = [
        policy("y ~ a | x1", data).fit().test_against(policy(FORMULA, data, k=2).fit()).frame
        for data in (DATA, lazy)
    ]
    np.testing.assert_allclose(*tests, atol=1e-7)
    with refused(SEEN):
        policy(FORMULA, lazy).evaluate(res.rule)


def test_fits_to_other_rows_or_clusters_are_not_paired(res):
    others = [policy(FORMULA, DATA[:900]), policy(FORMULA, experiment(1000, seed=1))]
    for unlike in [*others, policy(FORMULA, DATA, cluster="group")]:
        with pytest.raises(PolicyError, match="same rows and clusters"):
            res.test_against(unlike.fit())


def test_refits_are_made_on_first_use_and_once(monkeypatch):
    calls = []
    monkeypatch.setattr(SieveFit, "refit", lambda *given: calls.append(1) or Fit.refit(*given))
    results = policy(FORMULA, DATA, k=2).fit()
    results.decide(), results.band()
    assert not calls
    results.summary(), results.value_ci(), results.test_against("x1 > 0.5")
    assert len(calls) == 1
