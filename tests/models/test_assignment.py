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
