"""Trees through the front doors: fitting, printing, drawing and saving."""

import copy
import json
import pickle
import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, Tree, cost_sensitive, load_rule, policy
from surrpolicy.evaluation.actions import choose
from surrpolicy.evaluation.plan import Plan
from surrpolicy.rules.file import checksum
from surrpolicy.rules.learner import Fit
from surrpolicy.rules.tree import grow
from surrpolicy.rules.tree.nodes import Leaf
from surrpolicy.rules.tree.rule import TreeRule

FORMULA = "y ~ a | age + earn + site"
SITES = ["R&D", "$5 to $9", "<HS", "north"]


def people(n=1200, seed=0, noise=0.1):
    """Acting pays for those over 40 who earn at most 15,000, and for the young of two sites."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 56, n),
            "earn": rng.uniform(0, 19_000, n).round(2),
            "site": rng.choice(SITES, n, p=[0.2, 0.2, 0.1, 0.5]),
            "a": rng.integers(2, size=n),
            "w": rng.uniform(0.2, 3, n),
        }
    )
    frame["earn"] += 1000 * (frame.earn > 14_500)
    frame["pays"] = np.where(frame.age > 40, frame.earn <= 15_000, frame.site.isin(["R&D", "<HS"]))
    return frame.assign(y=(frame.a - 0.5) * (2 * frame.pays - 1) + noise * rng.normal(size=n))


@pytest.fixture(scope="module")
def res():
    return policy(FORMULA, people(), rule="tree").fit()


def test_it_prints_the_true_tree_in_round_numbers(res):
    assert str(res.rule).splitlines() == [
        "If age <= 40 (or missing):",
        "    If site is one of '<HS', 'R&D': choose 1",
        "    If site is one of '$5 to $9', 'north' (or missing): choose 0",
        "If age > 40:",
        "    If earn <= 15,000 (or missing): choose 1",
        "    If earn > 15,000: choose 0",
    ]
    new = people(seed=1)
    assert (res.decide(new) == new.pays).all()
    assert res.test_against("everyone").pvalue < 1e-6


def follow(text, row):
    """Decide as a reader of the text would."""
    depth = 0
    for line in text.splitlines():
        indent, test, gap, action = re.fullmatch(
            r"( *)If (.*?)( \(or missing\))?:(?: choose (\d))?", line
        ).groups()
        name = re.search("age|earn|site", test)[0]
        python = re.sub(r"(?<=\d),", "", re.sub(r"is (?:one of )?(.*)", r"in [\1]", test))
        if len(indent) == 4 * depth and (gap if pd.isna(row[name]) else eval(python, {}, row)):
            if action:
                return int(action)
            depth += 1


@pytest.mark.parametrize("seed", range(4))
def test_the_text_decides_as_the_rule_does_even_with_gaps(seed):
    rule = policy(FORMULA, people(150, seed, noise=5), rule=Tree(3, min_leaf=3)).fit().rule
    new = people(200, 9)[["age", "earn", "site"]]
    new = new.mask(np.random.default_rng(seed).random(new.shape) < 0.3)
    assert rule.decide(new).tolist() == [follow(str(rule), row) for row in new.to_dict("records")]


def test_new_data_needs_only_the_columns_that_the_tree_asks_about():
    frame = people().assign(y=lambda f: (f.a - 0.5) * np.where(f.age > 40, 1, -1))
    rule = policy(FORMULA, frame, rule="tree").fit().rule
    assert rule.decide({"age": [30, 50, None]}).tolist() == [0, 1, 0]
    assert rule.decide({"age": [None]}).tolist() == [0]
    assert rule.decide({"age": []}).empty


def test_a_yes_or_no_covariate_prints_as_one(tmp_path):
    frame = people().assign(y=lambda f: (f.a - 0.5) * np.where(f.age > 40, 1, -1))
    policy("y ~ a | I(age > 40)", frame, rule="tree").fit().rule.save(tmp_path / "rule.json")
    assert str(load_rule(tmp_path / "rule.json")).splitlines() == [
        "If I(age > 40) is 0 (or missing): choose 0",
        "If I(age > 40) is 1: choose 1",
    ]
    share = frame.assign(part=(frame.age - 18) / 37)
    assert "part > 0.6:" in str(policy("y ~ a | part", share, rule="tree").fit().rule)


def test_an_unseen_category_is_refused(res):
    with pytest.raises(PolicyError, match="'west', which was not seen"):
        res.decide({"age": [30], "earn": [0], "site": ["west"]})


def test_a_cost_above_every_effect_leaves_one_leaf(tmp_path):
    res = policy(FORMULA, people(), rule="tree", cost=50).fit()
    res.rule.save(tmp_path / "rule.json")
    assert str(load_rule(tmp_path / "rule.json")) == "Always choose 0."
    assert res.leaves().frame.index.tolist() == ["everyone"]
    assert [text.get_text() for text in res.rule.plot().texts] == ["Everyone", "Choose 0"]
    plt.close()


@pytest.mark.parametrize("scale", [1e-15, 1e12])
def test_the_units_of_the_payoffs_do_not_matter(scale):
    frame = people(noise=2).assign(c0=0.0)
    plain, scaled = (
        cost_sensitive("c0 + y ~ age + earn", frame.assign(y=frame.y * by), rule="tree").fit()
        for by in (1, scale)
    )
    assert scaled.decide().equals(plain.decide())


def test_a_leafs_action_stands_whatever_its_effects():
    for effects in [(0.0, 0.0), (1.0, 1.0), (-1.0, 2.0), (-1e-20, -3.0)]:
        for action in range(3):
            rule = TreeRule.of(Leaf(action=action, effects=effects), [], 0.5)
            assert choose(rule({"position": np.arange(1)})) == action


def test_a_weighted_budget_is_met_and_all_but_spent():
    frame = people(noise=1)
    res = policy(FORMULA, frame, rule="tree", budget=0.2, weights="w").fit()
    assert 0.19 < np.average(res.decide(), weights=frame.w) <= 0.2
    assert frame.pays[res.decide() == 1].mean() > 0.9
    assert res.shadow_price > 0
    assert res.test_against("random").pvalue < 0.01


def test_the_default_leaf_is_the_root_of_the_rows_or_what_a_small_budget_allows():
    frame = people(900, noise=9)
    assert "min_leaf=30 " in " ".join(
        str(policy(FORMULA, frame, rule="tree").fit().summary()).split()
    )
    assert policy(FORMULA, frame, rule="tree", budget=0.02).fit().share_treated > 0.01


def test_refits_on_part_of_the_rows_scale_the_least_leaf():
    res = policy("y ~ a | site", people().query("age <= 40"), rule=Tree(1, min_leaf=190)).fit()
    assert (res.held_out_treated == res.decide()).mean() > 0.8
    task = res._learning.task
    assert Tree(min_leaf=190).least(task, task.rows.n // 10) in (18, 19)


@pytest.mark.parametrize("passes", [1, 4])
def test_summed_slices_refit_as_the_rows_would(passes, monkeypatch):
    frame = people(6000, noise=8)
    learning = policy("y ~ a | age + site", frame, rule="tree", weights="w").fit()._learning
    fit, task = learning.fit, learning.task
    assert fit.search.work.wants_histograms
    monkeypatch.setattr(grow, "MOST_ENTRIES", fit.search.work.entries * (12 // passes))
    plan = Plan.draw(task.rows, 0, 1)
    quick, slow = (
        refit(fit, learning.learner, task, plan)(task.rows.sample, np.arange(len(plan.holds)))
        for refit in (type(fit).refit, Fit.refit)
    )
    np.testing.assert_allclose(quick, slow)


def test_dask_gives_the_numbers_of_pandas_on_the_same_bins():
    dd = pytest.importorskip("dask.dataframe")
    frame, options = people(noise=2), {"weights": "w", "budget": 0.3}
    lazy = dd.from_pandas(frame, npartitions=3)
    there = policy(FORMULA, lazy, rule="tree", **options).fit()
    here = policy(FORMULA, frame, rule=Tree(bins=64), **options).fit()
    assert str(there.rule) == str(here.rule)
    assert "64 bins" in " ".join(str(there.summary()).split())
    np.testing.assert_allclose(there.value_ci().frame, here.value_ci().frame)
    pd.testing.assert_frame_equal(there.leaves().frame, here.leaves().frame)
    assert there.decide(lazy).compute().tolist() == here.decide().tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 4}, "depth=4 must be a whole number from 1 to 3"),
        ({"min_leaf": 0.1}, "min_leaf=0.1 must be a whole number"),
        ({"bins": 1}, "bins=1 must be"),
        ({"min_leaf": 601}, "Use at most 600"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(PolicyError, match=message):
        policy(FORMULA, people(), rule=Tree(**options)).fit()


def test_only_a_tree_has_leaves_and_a_diagram():
    smooth = policy("y ~ a | age", people(200), k=2).fit()
    for call in (smooth.leaves, smooth.rule.plot):
        with pytest.raises(PolicyError, match="Only a tree"):
            call()


def test_the_diagram_keeps_text_literal_inside_the_figure_and_apart(res):
    for axis in (res.rule.plot(), res.leaves().plot()):
        axis.figure.canvas.draw()
        assert any(r"'\$5 to" in text.get_text() for text in axis.texts)
        boxes = [text.get_window_extent() for text in axis.texts]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(axis.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        plt.close(axis.figure)


def test_a_saved_or_pickled_tree_decides_the_same(tmp_path):
    frame = people(noise=1)
    res = policy("y ~ a | w + np.log1p(earn) + age + site", frame, rule="tree", budget=0.3).fit()
    res.rule.save(tmp_path / "rule.json")
    frame.loc[::3, ["age", "earn", "site"]] = np.nan
    for other in (load_rule(tmp_path / "rule.json"), pickle.loads(pickle.dumps(res)).rule):
        assert str(other) == str(res.rule)
        assert other.predict(frame).equals(res.predict(frame))


def deepened(rule):
    for _ in range(2):
        rule["tree"] = rule["tree"] | {"left": copy.deepcopy(rule["tree"])}


@pytest.mark.parametrize(
    "damage",
    [
        deepened,
        lambda rule: rule.pop("tree"),
        lambda rule: rule.update(price="free"),
        lambda rule: rule["covariates"].append(rule["covariates"][0]),
        lambda rule: rule["covariates"][2].update(levels=["one"]),
        lambda rule: rule["tree"].update(covariate=3),
        lambda rule: rule["tree"].update(covariate=-1),
        lambda rule: rule["tree"].update(covariate=2),
        lambda rule: rule["tree"].update(at_most="40"),
        lambda rule: rule["tree"].update(at_most=10**400),
        lambda rule: rule["tree"].update(missing="up"),
        lambda rule: rule["tree"].update(right=None),
        lambda rule: rule["tree"]["left"].update(levels=[4]),
        lambda rule: rule["tree"]["left"].update(covariate=0),
        lambda rule: rule["tree"]["left"]["left"].update(action=2),
        lambda rule: rule["tree"]["left"]["left"].update(effects=[]),
        lambda rule: rule["tree"]["left"]["left"].update(effects=[None]),
    ],
)
def test_a_file_that_is_not_a_tree_is_refused(res, damage, tmp_path):
    path = tmp_path / "rule.json"
    replace(res.rule, digest=None).save(path)
    content = json.loads(path.read_text())
    damage(content["rule"])
    path.write_text(json.dumps(content | {"sha256": checksum(content["rule"])}))
    with pytest.raises(PolicyError, match="is damaged"):
        load_rule(path)
