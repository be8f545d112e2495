import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, policy
from tests.oracles import experiment, gains

FORMULA = "y ~ a | x1"


def stratified(n=2000):
    rng = np.random.default_rng(0)
    p = rng.choice([0.2, 0.4, 0.6, 0.8], n)
    return experiment(n).assign(p=p, a=rng.random(n) < p)


@pytest.mark.parametrize("wrong", [lambda p: 1 - p, lambda p: p.to_numpy()[::-1]])
def test_the_other_arms_propensity_or_other_rows_is_refused(wrong):
    data = stratified()
    policy(FORMULA, data, propensity="p")
    with pytest.raises(PolicyError, match="no more likely to have a = True"):
        policy(FORMULA, data, propensity=wrong(data["p"]))


def test_a_small_stratum_with_no_treated_row_contradicts_nothing():
    p = np.where(np.arange(4000) < 60, 0.03, 0.01)
    data = experiment(4000).assign(p=p, a=np.arange(4000) % 100 == 99)
    assert policy(FORMULA, data, propensity="p").fit().nobs == 4000


@pytest.mark.parametrize(("cost", "unpaid"), [("a", 0), ("spent", 0), ("saved", 1)])
def test_a_cost_paid_in_one_arm_only_is_refused(cost, unpaid):
    data = experiment().eval("spent = w * a").eval("saved = w * (a - 1)")
    with pytest.raises(PolicyError, match=f"{cost!r} is 0 on every row with a = {unpaid}"):
        policy(FORMULA, data, cost=cost)


def test_the_outcome_is_no_cost():
    with pytest.raises(PolicyError, match="both the outcome and the cost"):
        policy(FORMULA, experiment(), cost="y")


def test_a_rare_cost_may_fall_in_one_arm_by_chance():
    data = experiment()
    cost = pd.Series(5.0, data.index[data["a"] == 1][:3]).reindex(data.index, fill_value=0)
    free, costly = (gains(policy(FORMULA, data, cost=c).fit()) for c in (0, cost))
    np.testing.assert_allclose(free - costly, cost, atol=1e-12)


def test_money_spent_is_refused_though_some_controls_spent_it_too(shared_data):
    data = pd.read_csv(shared_data / "jtpa_aai.csv").eval("spent = 1216 * training")
    with pytest.raises(PolicyError, match=r"'spent' differs between the arms.*I\(y - spent\)"):
        policy("earnings ~ assignmt | prevearn", data, cost="spent", propensity=2 / 3)
    res = policy("I(earnings - spent) ~ assignmt | prevearn", data, propensity=2 / 3, k=2).fit()
    effect = res.value_ci(rule="everyone", relative_to="nobody")
    assert effect.estimate == pytest.approx(483, abs=effect.se / 3)


@pytest.mark.parametrize("known", [None, "p"])
def test_a_cost_that_the_arm_moves_is_refused_but_not_one_that_shares_its_causes(known):
    data = stratified().eval("fee = exp(5 * p)")
    formula = FORMULA if known else f"{FORMULA} | p"
    policy(formula, data, cost="fee", propensity=known)
    with pytest.raises(PolicyError, match="the treatment seems to move it"):
        policy(formula, data, cost=data.fee + 5 * data.a, propensity=known)


def test_a_cost_is_not_refused_for_a_chance_or_a_trifling_difference():
    rng = np.random.default_rng(0)
    village = np.arange(2000) // 100
    data = experiment(2000).assign(a=village % 2, village=village, fee=rng.normal(size=20)[village])
    policy(FORMULA, data.eval("fee = fee + 0.5 * a"), cost="fee", cluster="village")
    data = experiment(10_000)
    noise = pd.Series(rng.normal(size=10_000), data.index)
    policy(FORMULA, data, cost=noise - noise.groupby(data.a).transform("mean") + 0.094 * data.a)


@pytest.mark.parametrize("propensity", [0.5, None])
@pytest.mark.parametrize("formula", ["y ~ a | x1 + copy", "y ~ a | x1 | copy"])
def test_a_copy_of_the_treatment_is_named(formula, propensity):
    data = experiment()
    for copy in (data.a, 3 - data.a, np.where(data.a, "drug", "placebo")):
        with pytest.raises(PolicyError, match="'copy' gives away the treatment 'a'"):
            policy(formula, data.assign(copy=copy), propensity=propensity)


def test_a_dose_or_a_finer_arm_gives_a_randomised_treatment_away():
    data = experiment()
    for copy in (data.a * data.w, (data.a * (1 + data.index % 3)).map("arm {}".format)):
        with pytest.raises(PolicyError, match="'copy' gives away"):
            policy("y ~ a | x1 + copy", data.assign(copy=copy), propensity=data.a.mean())


def test_a_few_clusters_may_fall_apart_by_chance():
    village = np.arange(1000) // 100
    data = experiment(1000).assign(a=village < 5, village=village, size=1.5 * village)
    assert policy("y ~ a | x1 | size", data, propensity=0.5, cluster="village").exog_names


def test_the_clusters_that_were_assigned_are_no_copy_of_the_treatment():
    village = np.arange(1200) // 40
    data = experiment(1200).assign(a=village % 2, village=village)
    assert policy("y ~ a | x1 | C(village)", data, propensity=0.5, cluster="village").exog_names
