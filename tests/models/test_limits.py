import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, Tree, compare, cost_sensitive, load_rule, policy
from surrpolicy.evaluation import at_random
from surrpolicy.rules.budget import learner
from surrpolicy.rules.file import checksum
from tests.oracles import best_allocation

FORMULA = "y ~ a | x + z"


def trial(n=2000, seed=0):
    """The effect is 4x before a fee that the covariates do not tell."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.random(n), "z": rng.integers(2, size=n), "id": np.arange(n) + 7})
    df["site"] = np.where(df.x > 0.6, "north", rng.choice(["south", "east"], n))
    df["fee"], df["w"] = rng.uniform(0.2, 2, n), rng.uniform(0.5, 1.5, n)
    df["a"], df["village"] = rng.integers(2, size=n), rng.integers(50, size=n)
    df["y"] = df.a * 4 * df.x + rng.normal(size=n)
    return df


DF = trial()


def fit(formula=FORMULA, df=DF, seed=0, **options):
    return policy(formula, df, propensity=0.5, **options).fit(seed=seed)


@pytest.fixture(scope="module")
def spending():
    return fit(cost="fee", spend=0.2)


def test_the_money_goes_where_the_linear_programme_sends_it(spending):
    fee, treated = DF[["fee"]].to_numpy(), spending.decide().to_numpy()
    effects = spending.effect().to_numpy()[:, None]
    best = best_allocation(effects, np.ones(len(DF)), [fee], [0.2 * len(DF)])
    assert np.count_nonzero(np.abs(best[:, 0] - treated) > 1e-6) <= 1
    assert spending.spent == pytest.approx((DF.fee * treated).mean())
    assert 0.2 - 2 / len(DF) < spending.spent <= 0.2
    assert np.abs(effects[:, 0] - (4 * DF.x - DF.fee)).mean() < 0.15


def test_the_shadow_price_is_the_gain_from_more_money(spending):
    less, more = (fit(cost="fee", spend=spend) for spend in (0.18, 0.22))
    extra = (spending.effect() * (more.decide() - less.decide())).mean()
    assert spending.shadow_price == pytest.approx(extra / (more.spent - less.spent), rel=0.03)


def test_the_rule_reads_costs_on_new_data(spending):
    new = {"x": [0.8] * 3, "z": [0] * 3, "fee": [0.3, 1.9, None]}
    assert spending.rule.decide(new).tolist() == [1, 0, pd.NA]
    assert spending.rule.columns == ["x", "z", "fee"]
    assert "* fee" in str(spending.rule)
    with pytest.raises(PolicyError, match="no column 'fee'"):
        spending.decide(DF.drop(columns="fee"))
    with pytest.raises(PolicyError, match="fee is negative"):
        spending.decide(DF.assign(fee=-1))


def test_one_cost_for_all_makes_spending_a_share():
    money, share = fit(cost=0.5, spend=0.15), fit(cost=0.5, budget=0.3)
    pd.testing.assert_series_equal(money.params, share.params)
    assert money.shadow_price == pytest.approx(share.shadow_price / 0.5)
    assert money.spent == pytest.approx(0.15, abs=1e-3)


def test_random_spends_the_same(spending):
    chance = spending.spent / DF.fee.mean()
    by_hand = spending.value_ci(rule=chance, relative_to="nobody").estimate
    assert spending.value_ci(rule="random", relative_to="nobody").estimate == pytest.approx(by_hand)
    assert spending.summary().frame.index[-1] == "Random (same spending)"
    assert "Spending a head is 0.199" in " ".join(str(spending.summary()).split())


def test_a_given_rule_is_judged_against_its_own_spending(spending):
    new = trial(seed=1)
    judged = policy(FORMULA, new, cost="fee").evaluate(spending.rule)
    treated, gain = spending.decide(new), judged.scores.psi1 - judged.scores.psi0
    assert judged.spent == pytest.approx((treated * new.fee).mean())
    excess = (treated - judged.spent / new.fee.mean()) * gain
    assert judged.summary().frame["estimate"].iloc[-1] == pytest.approx(excess.mean())
    over = policy(FORMULA, new, cost="fee", spend=0.1).evaluate("x > 0.5").budget_table().frame
    assert over.loc["spend"].tolist() == pytest.approx([0.1, ((new.x > 0.5) * new.fee).mean()])


def test_compare_shows_spending_and_random(spending):
    table = compare([fit(cost="fee"), spending], names=["free", "tight"])
    assert table.frame.loc["spent", "tight"] == spending.spent
    gain = spending.value_ci(relative_to="random").estimate
    assert table.frame.loc["estimate_random", "tight"] == gain
    assert np.isnan(table.frame.loc["estimate_random", "free"])
    assert 'Gain over "random"' in str(table)
    assert fit(cost="fee").test_against(spending).pvalue < 0.01


@pytest.mark.parametrize("rule", ["smooth", Tree(depth=1)])
def test_each_group_gets_its_share_by_weight(rule):
    places = pd.Series({"north": 0.1, "south": 0.4, "east": 0.0})
    res = fit(
        rule=rule, budget=places, budget_by="site", lottery=True, weights="w", cluster="village"
    )
    used = (res.decide() * DF.w).groupby(DF.site).sum() / DF.w.groupby(DF.site).sum()
    assert (places - used).between(0, 0.004).all()
    np.testing.assert_allclose(res.budget_table().frame["used"], used)
    random = res.value_ci(rule="random", relative_to="nobody").estimate
    by_hand = res.value_ci(rule=DF.site.map(used), relative_to="nobody").estimate
    assert random == pytest.approx(by_hand)
    with pytest.raises(PolicyError, match="'west', which was not seen"):
        res.decide(DF.assign(site="west"))
    with pytest.raises(PolicyError, match="budget_table"):
        _ = res.shadow_price


def test_held_out_rules_keep_to_the_limits_by_themselves(spending):
    assert (spending.held_out_treated * DF.fee).mean() == pytest.approx(0.2, abs=0.01)
    held_out = fit(budget=0.2, budget_by="site").held_out_treated
    np.testing.assert_allclose(held_out.groupby(DF.site).mean(), 0.2, atol=0.02)


def test_held_out_rules_are_as_rough_as_a_fixed_k():
    df = DF.assign(y=DF.y - DF.a * (4 * DF.x - 1))
    res = fit("y ~ a | x + w", df, k=5, budget=0.3, lottery=True)
    assert (res.decide() == res.held_out_treated).mean() > 0.85


def test_a_held_out_decision_owes_next_to_nothing_to_its_row():
    df = DF.assign(free=0.0, loss=DF.y)
    row = df.x.sub(0.2).abs().idxmin()
    wild = df.assign(loss=df.loss.mask(df.index == row, 1e5))
    res = cost_sensitive("free + loss ~ x", wild, budget=0.2, lottery=True).fit()
    assert res.decide()[row] == 1
    assert res.held_out_treated[row] == 0


def test_random_follows_each_rounds_spending():
    """The gains are all alike, so a held-out rule that spends more must not seem to target well."""
    res = fit(cost="fee", spend=0.2)
    rows, own = res._own
    rows = rows.derive(lambda block: {"own:held out": np.ones_like(block["own:held out"])})
    random = at_random.Ledger().at_random(rows, own)
    assert random.actions(rows.sample).mean() == pytest.approx(res.share_treated)
    np.testing.assert_allclose(random.in_round(1)(rows.sample), 1)


def test_a_lottery_spends_what_ties_would_leave():
    df = DF.assign(x=(DF.x > 0.5) * 1)
    assert fit("y ~ a | x", df, budget=0.3).share_treated == 0
    assert "lottery=True" in str(fit("y ~ a | x", df, budget=0.3, budget_by="z").summary())
    first, again, other = (
        fit("y ~ a | x", df, seed, budget=0.3, lottery=True) for seed in (0, 0, 1)
    )
    assert first.share_treated == pytest.approx(0.3)
    assert first.decide().equals(again.decide())
    assert not first.decide()[df.x == 0].any()
    chosen = pd.concat([first.decide(), other.decide(), first.decide().shift()], axis=1)[df.x == 1]
    assert np.abs(np.triu(chosen.corr(), 1)).max() < 0.1
    assert first.decide(df.iloc[::-3]).equals(first.decide().iloc[::-3])


def test_a_lottery_on_ids_follows_the_person():
    df = DF.assign(x=(DF.x > 0.5) * 1)
    for ids in (df.id, "p" + df.id.astype(str)):
        res = fit("y ~ a | x", df.assign(id=ids), budget=0.3, lottery="id")
        shuffled = df.assign(id=ids).sample(frac=1, random_state=0)
        decided = res.decide(shuffled.reset_index(drop=True))
        assert decided.tolist() == res.decide()[shuffled.index].tolist()
        assert res.share_treated == pytest.approx(0.3)
    with pytest.raises(PolicyError, match="missing in 2,000 rows"):
        res.decide(df.assign(id=None))


def test_a_lottery_shares_a_tie_between_two_limits():
    df = DF.assign(fee=1.0 + DF.z, y=DF.y - DF.a * 4 * DF.x + DF.a * (3 + 2.5 * DF.z))
    res = fit("y ~ a | z", df, cost="fee", budget=0.4, spend=0.6, lottery=True)
    assert [res.share_treated, res.spent] == pytest.approx([0.4, 0.6], abs=0.003)


def test_a_tree_splits_where_the_money_runs_out():
    res = fit(df=DF.assign(fee=1 + DF.fee / 100), cost="fee", spend=0.1, rule=Tree(depth=1))
    assert DF.x[res.decide() == 1].mean() > 0.85
    assert res.decide({"x": [None], "fee": [2.0]}).tolist() == [0]
    assert "x > 0." in str(res.rule)


def test_the_curve_over_money_tracks_the_true_one():
    df = trial(30_000)
    curve = fit(df=df, cost="fee", spend=0.2).gain_curve()
    frame, order = curve.frame, df.assign(net=4 * df.x - df.fee).eval("rate = net / fee")
    order = order.sort_values("rate", ascending=False)[["fee", "net"]].cumsum() / len(df)
    truth = np.interp(frame["spend"], order.fee, order.net)
    np.testing.assert_allclose(frame["gain"], truth, atol=0.03)
    assert frame["spend"].iloc[-1] == pytest.approx(df.fee.mean())
    np.testing.assert_allclose(frame["random"], np.linspace(0, frame["gain"].iloc[-1], 21))
    assert curve.plot().get_xlabel() == "Spending a head"


def test_the_curve_can_stop_early_or_run_over_shares(spending):
    whole = spending.gain_curve().frame
    half = spending.gain_curve(up_to=DF.fee.mean() / 2).frame
    np.testing.assert_allclose(half["gain"][::2], whole["gain"][:11], atol=1e-9)
    assert spending.gain_curve(over="share").frame["share"].iloc[-1] == 1
    with pytest.raises(PolicyError, match="needs cost="):
        fit().gain_curve(over="spend")


@pytest.mark.parametrize("rule", ["smooth", Tree(depth=1), "boosted", "best"])
def test_a_saved_rule_decides_the_same(rule, tmp_path):
    df, new = (trial(500, seed).round({"x": 1, "fee": 0}) for seed in (0, 1))
    res = fit(df=df, rule=rule, cost="fee", spend=0.2, budget=0.3, budget_by="site", lottery="id")
    res.rule.save(tmp_path / "rule.json")
    loaded = load_rule(tmp_path / "rule.json")
    assert loaded.predict(new).equals(res.predict(new))
    assert str(loaded) == str(res.rule)
    assert loaded.columns == res.rule.columns
    judged = policy(FORMULA, new, cost="fee").evaluate(loaded).summary().frame
    assert judged.index[-1] == "Random (same spending)"


@pytest.mark.parametrize(
    "damage",
    [
        {"per_head": [[0.0], [0.0]]},
        {"per_head": [["0"]]},
        {"per_money": []},
        {"costs": [1, 2]},
        {"costs": [-1]},
        {"costs": ["fee"]},
        {"groups": {"name": "x", "value": {"column": "x"}, "optional": []}},
        {"lottery": {"ids": None, "key": -1, "width": 0.1}},
        {"effects": {"kind": "priced"}},
    ],
)
def test_a_damaged_file_is_refused(spending, damage, tmp_path):
    spending.rule.save(path := tmp_path / "rule.json")
    content = json.loads(path.read_text())
    content["rule"] |= damage
    path.write_text(json.dumps(content | {"sha256": checksum(content["rule"])}))
    with pytest.raises(PolicyError, match="is damaged"):
        load_rule(path)


def test_dask_gives_the_same_answer():
    options = {"cost": "fee", "spend": 0.2, "budget_by": "site", "lottery": "id", "weights": "w"}
    whole, lazy = (fit(df=df, **options) for df in (DF, dd.from_pandas(DF, npartitions=3)))
    pd.testing.assert_frame_equal(whole.summary().frame, lazy.summary().frame, rtol=1e-6)
    assert lazy.decide().compute().tolist() == whole.decide().tolist()
    assert pickle.loads(pickle.dumps(whole)).spent == pytest.approx(lazy.spent)


def test_prices_from_part_of_the_rows_are_owned_up_to(monkeypatch):
    monkeypatch.setattr(learner, "MOST_ROWS", 1000)
    res = fit(cost="fee", spend=0.2)
    assert res.spent == pytest.approx(0.2, abs=0.03)
    assert "limits hold only nearly" in " ".join(str(res.summary()).split())


def test_trimming_leaves_no_group_without_a_price():
    df = DF.assign(e=np.where(DF.site == "east", 0.001, 0.5), a=DF.a * (DF.site != "east"))
    res = policy(FORMULA, df, propensity="e", trim=True, budget=0.2, budget_by="site").fit()
    assert res.decide()[df.site == "east"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spend": 1}, "needs cost="),
        ({"spend": 0, "cost": 1}, "spend=0 must be"),
        ({"spend": np.inf, "cost": 1}, "spend=inf must be"),
        ({"spend": "fee", "cost": 1}, "spend='fee' must be"),
        ({"spend": 1, "cost": -1}, "at least 0"),
        ({"spend": 1, "cost": DF.fee.to_numpy()}, "name of a column"),
        ({"spend": 1, "cost": "fee", "loss": "squared"}, "loss= plays no part"),
        ({"budget_by": "site"}, "budget_by= needs a limit"),
        ({"lottery": True}, "lottery= needs a limit"),
        ({"budget": 0.2, "lottery": 1}, "lottery= must be"),
        ({"budget": 0.2, "lottery": "idd"}, "no column 'idd'"),
        ({"budget": 0.2, "budget_by": "a"}, "known beforehand"),
        ({"budget": 0.2, "budget_by": "id"}, "looks like an id"),
        ({"budget": 0.2, "budget_by": "gappy"}, "gappy is missing in"),
        ({"budget": 0.2, "budget_by": DF.site}, "name of one column"),
        ({"budget": {0: 0.2}}, "control has no limit"),
        ({"budget": {"letter": 0.2}}, "'letter'"),
        ({"budget": {1: 20}}, r"budget\[1\]=20 must be a share"),
        ({"budget": pd.Series({"north": 0.2})}, "needs budget_by="),
        ({"budget": pd.Series({"north": 0.2}), "budget_by": "site"}, "lacks 'east', 'south'"),
        ({"budget": pd.Series({0: 0.2, 1: 30}), "budget_by": "z"}, "has 30"),
    ],
)
def test_bad_limits_are_refused_before_any_fitting(options, message):
    with pytest.raises(PolicyError, match=message):
        policy(FORMULA, DF.assign(gappy=DF.site.where(DF.x > 0.1)), **options)


def test_what_a_priced_rule_lacks_is_refused(spending):
    with pytest.raises(PolicyError, match="Print it"):
        spending.rule.plot()
    with pytest.raises(PolicyError, match="has no band"):
        spending.band()
    with pytest.raises(PolicyError, match="spend="):
        spending.model.fit(method="paper")
