"""The leaves' effects and intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from surrpolicy import Tree, cost_sensitive, policy
from surrpolicy.results.leaves import Leaves
from surrpolicy.rules.tree.effects import ChosenLeaves
from surrpolicy.scores.noise import noise_of
from tests.rules.test_tree_rule import FORMULA, people


def on_gains(x, gain, rule="tree", **columns):
    frame = pd.DataFrame(x).add_prefix("x")
    formula = f"c0 + c1 ~ {' + '.join(frame.columns)}"
    frame = frame.assign(c0=0.0, c1=gain, **columns)
    return cost_sensitive(formula, frame, rule=rule, **{name: name for name in columns}).fit()


def covers_zero(leaves):
    return ((leaves["lower"] <= 0) & (leaves["upper"] >= 0)).mean()


def test_effects_are_each_leafs_weighted_mean_score():
    frame = people(noise=1)
    res = policy(FORMULA, frame, rule="tree", weights="w").fit()
    leaves, gain = res.leaves().frame, res.scores["psi1"] - res.scores["psi0"]
    member = res.effect().to_numpy()[:, None] == leaves["effect"].to_numpy()
    oracle = sm.WLS(gain, member * 1.0, frame.w).fit(cov_type="HC0")
    np.testing.assert_allclose(leaves["effect"], oracle.params)
    assert (leaves["se"].to_numpy() / oracle.bse).between(1 - 1e-9, 1.2).all()
    assert leaves["rows"].tolist() == member.sum(axis=0).tolist()
    np.testing.assert_allclose(leaves["share"], frame.w @ member / frame.w.sum())
    assert (leaves["action"] == (leaves["effect"] > 0)).all()
    assert leaves.index[0].startswith("age <= 40 and site is one of ")
    assert "&lt;HS" in res.leaves().as_html()
    assert max(map(len, res.leaves().as_text().splitlines())) <= 84


def test_intervals_cover_on_noise_where_plain_ones_do_not():
    tables = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        tables.append(on_gains(rng.random((200, 2)), rng.normal(size=200)).leaves().frame)
    leaves = pd.concat(tables)
    assert covers_zero(leaves) >= 0.93
    assert (leaves["effect"].abs() <= 1.96 * leaves["se"]).mean() < 0.8
    assert ((leaves["upper"] - leaves["lower"]) / (2 * 1.96 * leaves["se"])).max() < 1.6


def test_a_leaf_that_missed_the_rare_losses_still_allows_for_them():
    rng = np.random.default_rng(0)
    gain = 1 - 50.0 * (rng.random(600) < 0.02)
    leaves = on_gains(rng.random((600, 2)), gain).leaves().frame
    spared = leaves[leaves["effect"] == 1]
    assert len(spared)
    np.testing.assert_allclose(spared["se"], gain.std() / np.sqrt(spared["rows"]), rtol=0.01)


def test_a_noisy_leaf_keeps_its_own_larger_error():
    x = np.arange(600) % 4 == 0
    gain = np.where(x, 5 + 5 * np.random.default_rng(0).normal(size=600), -1)
    leaves = on_gains(x * 1.0, gain).leaves().frame
    assert leaves["se"].iloc[1] == pytest.approx(gain[x].std() / np.sqrt(150))


def test_a_leaf_of_few_clusters_allows_for_how_clusters_differ():
    tables = []
    for seed in range(20):
        rng, cluster = np.random.default_rng(seed), np.arange(400) // 20
        gain = rng.normal(size=20)[cluster] + 0.3 * rng.normal(size=400)
        tables.append(on_gains(rng.random((20, 2))[cluster], gain, cluster=cluster).leaves().frame)
    leaves = pd.concat(tables)
    assert covers_zero(leaves) >= 0.93
    assert leaves["se"][leaves["rows"] <= 40].min() > 0.3


def test_several_arms_get_a_row_each_and_the_wide_side_that_selection_needs():
    res = policy("y ~ a | age", people(), rule="tree").fit()

    def third_arm(block):
        young = np.where(block["x:age"] < 30, 2.0, -2.0)
        first = np.where(block["x:age"] > 45, 2.0, -2.0)
        return {"gains": block["gains"] + np.column_stack([first, young])}

    task, labels = res._learning.task, ("none", "text", "letter")
    scores = replace(task.scores, rows=task.rows.derive(third_arm), labels=labels, nuisances=None)
    task = replace(task, scores=scores, noise=noise_of(scores))
    fit = Tree().learn(task)
    table = Leaves.of(
        replace(res._record, scores=scores), fit.rule, ChosenLeaves.of(fit, task), 0.05
    )
    frame = table.frame
    assert frame.index.unique("leaf").tolist() == ["age <= 29", "29 < age <= 45", "age > 45"]
    assert frame["action"].tolist()[::2] == ["letter", "none", "text"]
    below, above = (
        (frame[end] - frame["effect"]).abs() / frame["se"] for end in ("lower", "upper")
    )
    assert (below > 2.5).tolist() == [True, True, False, False, True, True]
    assert (above > 2.5).tolist() == [True, False, True, True, False, True]
    assert table.as_text().count("  letter") == 4


def test_a_level_that_is_no_alpha_is_refused():
    with pytest.raises(ValueError, match="alpha=0.95"):
        policy("y ~ a | age", people(200), rule="tree").fit().leaves(0.95)
