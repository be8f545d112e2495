"""The sieve's form for several actions, against the scalar form and against outside solvers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from surrpolicy import SeparationWarning, cost_sensitive, policy
from surrpolicy.core.losses import NAMED
from surrpolicy.evaluation.plan import Plan
from surrpolicy.rules.sieve.arms.fit import ArmsFit
from tests.arms.trial import ARMS, FORMULA, effects, model, regret, trial

DATA = trial()


@pytest.mark.parametrize("k", [3, "auto"])
@pytest.mark.parametrize("loss", NAMED)
def test_with_two_arms_it_is_the_scalar_fit(loss, k):
    pair = DATA[DATA["arm"] != "visit"].assign(g=lambda d: d.index // 6, w=lambda d: 1 + d["z"])
    design = {"cluster": "g", "weights": "w"} if loss == "squared" else {}
    learning = policy(FORMULA, pair, control="none", loss=loss, k=k, **design).fit()._learning
    task, scalar, block = learning.task, learning.fit, learning.task.rows.sample
    general = ArmsFit.learn(task, scalar.design, NAMED[loss])
    close = {"rtol": 1e-5, "atol": 1e-6}
    np.testing.assert_allclose(general.rule(block), scalar.rule(block), **close)
    np.testing.assert_allclose(general.effects(block), scalar.effects(block), **close)
    np.testing.assert_allclose(general.rivals(block)[:, ::-1], scalar.rivals(block), **close)
    plan, points = Plan.draw(task.rows, 0, 2), scalar.design(block)["design"]
    for method in ("refit", "rank"):
        refits = (getattr(fit, method)(learning.learner, task, plan) for fit in (general, scalar))
        np.testing.assert_allclose(*(refit(block, np.arange(20)) for refit in refits), **close)
    for own, other in ((general.minimum, scalar.minimum), (general.effect, scalar.effect)):
        pairs = np.kron(general.contrasts.pairs, points)
        np.testing.assert_allclose(
            own.estimate.process(pairs).se, other.estimate.process(points).se, **close
        )


def test_the_logistic_fit_is_a_weighted_multinomial_logit():
    results = model(DATA, k="linear").fit()
    scores, x = results.scores.to_numpy(), DATA[["x1", "x2"]].to_numpy()
    weight = scores - scores.min(axis=1, keepdims=True)
    logit = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000)
    logit.fit(x.repeat(3, axis=0), np.tile(range(3), len(x)), weight.ravel())
    g = logit.decision_function(x)
    np.testing.assert_allclose(results.predict(), g[:, 1:] - g[:, :1], atol=1e-4)
    assert list(results.predict().columns) == ARMS[1:]
    assert results.params["visit: x2"] == pytest.approx(logit.coef_[2, 1] - logit.coef_[0, 1], 1e-3)


def test_each_pair_of_the_effect_band_is_least_squares_with_hc3():
    data = trial(6000)
    results = model(data, k="linear").fit()
    at = pd.DataFrame({"x1": [0.2, 0.9], "x2": [0.5, 0.1]})
    band = results.band(at, scale="effect")
    assert len(band.pairs) == 6
    for (arm, versus), pair in band.pairs.groupby(["arm", "versus"]):
        difference = results.scores[arm] - results.scores[versus]
        fit = sm.OLS(difference, sm.add_constant(data[["x1", "x2"]])).fit(cov_type="HC3")
        predicted = fit.get_prediction(sm.add_constant(at))
        np.testing.assert_allclose(pair["estimate"], predicted.predicted_mean)
        np.testing.assert_allclose(pair["se"], predicted.se_mean, rtol=0.02)
    assert 2.4 < band.critical_value < 2.64  # Below Bonferroni's for six, and above that for three.


@pytest.mark.parametrize("loss", NAMED)
def test_every_loss_orders_the_actions_as_their_means(loss):
    """Where the best action seldom wins a row, and another is the worst on almost all."""
    rng = np.random.default_rng(0)
    costs = {
        "rare": -30.0 * (rng.random(4000) < 0.1),
        "steady": -2.0,
        "noisy": rng.normal(-1, 3, 4000),
    }
    data = pd.DataFrame({"dear": 4.0, **costs, "x": rng.random(4000)})
    results = cost_sensitive("dear + steady + rare + noisy ~ x", data, loss=loss, k=1).fit()
    g = results.predict().iloc[0]
    assert g["rare"] > g["steady"] > g["noisy"] > 0
    assert set(results.decide()) == {"rare"}


def test_an_action_that_is_always_the_worst_leaves_the_others_in_order():
    data = DATA.assign(a=DATA["x1"] + DATA["z"], b=DATA["x2"] + 0.5, c=9.0)
    with pytest.warns(SeparationWarning, match="the worst"):
        results = cost_sensitive("c + a + b ~ x1 + x2", data, k="linear").fit()
    assert (results.decide() == np.where(data["x1"] < data["x2"], "a", "b")).mean() > 0.95


def test_the_choice_of_control_changes_no_decision_and_no_verdict():
    first, second = (model(DATA, control=control, propensity=1 / 3).fit() for control in ARMS[:2])
    assert (first.decide() == second.decide()).mean() > 0.999
    bands = [results.band().frame["verdict"].map(set) for results in (first, second)]
    assert (bands[0] == bands[1]).mean() > 0.97


def test_the_verdicts_keep_the_best_arm_and_rule_out_the_clear_losers():
    results = model(trial(5000)).fit()
    assert regret(results) < 0.01
    frame = results.band(at={"x1": [0.1, 0.5, 0.9], "x2": [0.1, 0.5, 0.9]}).frame
    for true, verdict in zip(effects(frame), frame["verdict"], strict=True):
        arms = np.array(ARMS)
        assert set(arms[true > true.max() - 1e-9]) <= set(verdict)
        assert set(verdict).isdisjoint(arms[true < true.max() - 1])


def test_plots_show_the_arms_by_their_labels():
    results = model(DATA.replace({"arm": {"visit": "$5 or $6"}})).fit()
    for axis in (results.decision_map().plot(), results.band().plot()[0]):
        axis.figure.canvas.draw()
        texts = {text.get_text() for text in axis.figure.legends[0].get_texts()}
        assert {'"letter"', r'"\$5 or \$6"'} <= texts
    assert "$5 or $6" in results.decision_map().as_text()
