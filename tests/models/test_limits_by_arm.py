from functools import partial
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, Tree, compare, cost_sensitive, load_rule, policy
from tests.oracles import best_allocation

FORMULA, ARMS = "y ~ mail | x + z", ["letter", "text"]
COSTS = {"text": 0.1, "letter": "postage"}


def true_gains(df):
    return pd.DataFrame({"letter": 3 * df.x - df.postage, "text": 1.5 * df.z - 0.1})


def trial(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.random(n), "z": rng.random(n), "postage": rng.uniform(0.4, 1, n)})
    df["mail"], df["site"] = rng.choice(["none", *ARMS], n), rng.integers(3, size=n)
    effect = (df.mail == "letter") * 3 * df.x + (df.mail == "text") * 1.5 * df.z
    return df.assign(y=effect + rng.normal(size=n))


def costs(df):
    return np.column_stack([df.postage, np.full(len(df), 0.1)])


DF = trial()


def fit(df=DF, **options):
    return policy(FORMULA, df, control="none", **{"cost": COSTS} | options).fit()


def taken(res, df=None):
    return res.decide(df).to_numpy()[:, None] == np.array(ARMS)


@pytest.fixture(scope="module")
def spending():
    return fit(spend=0.2)


def test_the_money_goes_where_the_linear_programme_sends_it(spending):
    effects = spending.effect()[ARMS].to_numpy()
    best = best_allocation(effects, np.ones(len(DF)), [costs(DF)], [0.2 * len(DF)])
    assert (np.abs(best - taken(spending)) > 1e-6).any(axis=1).sum() <= 1
    assert spending.spent == pytest.approx((taken(spending) * costs(DF)).sum() / len(DF))
    assert np.abs(effects - true_gains(DF).to_numpy()).mean() < 0.15


def test_random_spends_the_same_on_each_arm(spending):
    chances = (taken(spending) * costs(DF)).sum(axis=0) / costs(DF).sum(axis=0)
    gains = spending.scores[ARMS].sub(spending.scores["none"], axis=0).to_numpy()
    excess = ((taken(spending) - chances) * gains).sum(axis=1).mean()
    assert spending.summary().frame.loc["Random (same spending)", "estimate"] == pytest.approx(
        excess
    )
    table = compare([fit(), spending]).frame
    assert table.loc["estimate_random", "(2)"] == pytest.approx(excess)


def test_compare_lays_out_several_arms(spending):
    fits = [fit(), spending]
    assert compare(fits).frame.loc["share_of_text", "(2)"] == spending.shares["text"]
    assert 'Gain over "best arm"' in str(compare(fits))
    assert "Always letter" in str(compare(fits, [("A", "a"), ("B", "b")], table="values"))
    tests = compare(fits, table="tests").frame.loc["(2)", "pvalue"]
    assert tests.tolist() == [spending.test_against(b).pvalue for b in ("best arm", "random")]
    with pytest.raises(PolicyError, match="same arms"):
        compare([spending, fit(DF.replace({"text": "sms"}), cost=0)])


def test_each_arm_keeps_to_its_share():
    res = fit(budget={"text": 0.3, "letter": 0.1})
    assert (np.array([0.1, 0.3]) - taken(res).mean(axis=0)) == pytest.approx(0.002, abs=0.002001)
    assert list(res.budget_table().frame.index) == ["share of letter", "share of text"]
    assert taken(fit(budget={"letter": 0.1}))[:, 1].mean() > 0.7
    with pytest.raises(PolicyError, match="'phone'"):
        fit(budget={"phone": 0.1})


@pytest.mark.parametrize("rule", ["smooth", Tree(bins=16)])
def test_one_share_covers_all_the_arms(rule):
    res = fit(budget=0.25, rule=rule)
    assert 0.22 < taken(res).sum(axis=1).mean() <= 0.25
    assert res.summary().frame.index[-1] == "Random (same shares)"
    assert res.shadow_price > 1
    if rule != "smooth":
        assert len(res.leaves().frame) > 1


def test_costs_columns_take_shares_by_name():
    df = DF.assign(wait=0.0, call=-DF.x, visit=-DF.z)
    res = cost_sensitive("wait + call + visit ~ x + z", df, budget={"visit": 0.2}).fit()
    assert (res.decide() == "visit").mean() == pytest.approx(0.2)


def test_a_saved_rule_decides_the_same(tmp_path):
    res, new = fit(spend=0.2, budget_by="site", lottery=True), trial(seed=1)
    res.rule.save(tmp_path / "rule.json")
    loaded = load_rule(tmp_path / "rule.json")
    assert loaded.decide(new).equals(res.decide(new))
    assert "* postage for 'letter'" in str(loaded)
    judged = policy(FORMULA, new, control="none", cost=COSTS).evaluate(loaded)
    assert judged.spent == pytest.approx((taken(res, new) * costs(new)).sum() / len(new))
    assert judged.test_against("random").pvalue < 0.001


def test_a_given_rules_spending_does_not_hang_on_the_order_of_the_arms(spending):
    model = partial(policy, FORMULA, trial(seed=1), control="none", cost=COSTS)
    first, second = (model(treated=arms).evaluate(spending.rule) for arms in (ARMS, ARMS[::-1]))
    assert first.test_against("random").gain == pytest.approx(second.test_against("random").gain)
    tree = fit(budget=0.25, rule=Tree(depth=1)).rule
    assert model().evaluate(tree).test_against("random").benchmark == "random (same shares)"


def test_dask_gives_the_same_answer(spending):
    lazy = fit(dd.from_pandas(DF, npartitions=2), spend=0.2)
    assert lazy.spent == pytest.approx(spending.spent)
    pd.testing.assert_frame_equal(lazy.gain_curve().frame, spending.gain_curve().frame, rtol=1e-5)


@pytest.mark.parametrize("over", ["spend", "share"])
def test_the_curve_tracks_the_linear_programme(over):
    frame = fit(trial(20_000), spend=0.2).gain_curve(over=over).frame.iloc[2:13:5]
    steps = (np.arange(12) + 0.5) / 12
    grid = pd.DataFrame(product(steps, steps, 0.4 + 0.6 * steps), columns=["x", "z", "postage"])
    gains, n = true_gains(grid).to_numpy(), len(grid)
    use = costs(grid) if over == "spend" else np.ones((n, 2))
    for level, gain, se, random in frame[[over, "gain", "se", "random"]].to_numpy():
        best = best_allocation(gains, np.ones(n), [use], [level * n])
        assert gain == pytest.approx((best * gains).sum() / n, abs=4 * se)
        assert se < 0.025
        chances = (best * use).sum(axis=0) / use.sum(axis=0)
        assert random == pytest.approx(gains.mean(axis=0) @ chances, abs=4 * se)


def test_a_free_arm_gains_before_any_money_is_spent():
    frame = fit(cost={"text": 0, "letter": 0.5}, spend=0.1).gain_curve().frame
    assert frame["lower"][0] < 0.75 < frame["upper"][0]
    assert frame["lower"][0] > 0.4
