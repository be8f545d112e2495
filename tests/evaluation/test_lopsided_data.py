"""Data in which a few rows or clusters carry nearly everything."""

import numpy as np
import pandas as pd
import pytest

from surrpolicy import SeparationWarning, cost_sensitive, maxscore, policy
from tests.oracles import experiment


def rejections(draw, replications, **options):
    models = (
        policy("y ~ a | x + z", draw(np.random.default_rng(s)), **options)
        for s in range(replications)
    )
    return sum(model.fit().test_against("random").pvalue <= 0.05 for model in models)


def coin_tosses(n, rng):
    return pd.DataFrame({"a": rng.random(n) < 0.5, "x": rng.random(n), "z": rng.random(n)})


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dozen_events_in_a_large_sample_do_not_fool_the_test():
    def draw(rng):
        return coin_tosses(40_000, rng).assign(y=np.arange(40_000) % 3500 == 0)

    assert rejections(draw, 12, propensity=0.5, loss="squared") <= 2


@pytest.mark.parametrize(("small", "large"), [(100, 100), (1500, 600)])
def test_a_few_huge_clusters_do_not_fool_the_test(small, large):
    def draw(rng):
        sizes = np.repeat([2, large], [small, 20])
        clusters = coin_tosses(len(sizes), rng).assign(y=rng.normal(size=len(sizes)))
        data = clusters.loc[clusters.index.repeat(sizes)].reset_index(names="cluster")
        return data.assign(y=data["y"] + rng.normal(size=len(data)))

    assert rejections(draw, 25, propensity=0.5, cluster="cluster") <= 4


def test_weights_that_make_treatment_rare_do_not_look_like_a_lack_of_overlap():
    data = experiment(2000).assign(w=lambda d: np.where(d["a"], 1, 200))
    arms = policy("y ~ a | x1 + x2", data, weights="w").fit().diagnostics().arms
    assert arms.loc["control", "mean"] == pytest.approx(1 / 201, rel=0.2)


def test_a_budget_is_spent_even_when_the_rows_are_separated():
    with pytest.warns(SeparationWarning):
        results = maxscore("I(p > 0.45) ~ x1 + x2", experiment(), budget=0.3, k="linear").fit()
    assert 0.29 < results.share_treated <= 0.3
    assert results.value_ci(relative_to="nobody").estimate == pytest.approx(results.share_treated)


def test_auto_does_not_depend_on_which_level_is_the_reference():
    data = experiment(2000).assign(site=lambda d: np.array(list("abcde"))[d["group"] % 5])
    data["y"] += 0.3 * data["a"] * (data["site"] == "a")
    renamed = data.replace({"site": {"a": "z"}})
    first, second = (policy("y ~ a | x1 + site", d, k="auto").fit() for d in (data, renamed))
    np.testing.assert_allclose(first.predict(), second.predict(), atol=1e-4)


def test_auto_keeps_a_spelled_out_interaction_among_many_covariates():
    noise = pd.DataFrame(np.random.default_rng(1).random((600, 25))).add_prefix("z")
    model = policy(f"y ~ a | x1 * x2 + {' + '.join(noise)}", experiment().join(noise), k="auto")
    assert "L1(x1):L1(x2)" in model.exog_names


def test_the_learned_rule_is_not_passed_off_as_a_fixed_benchmark():
    results = policy("y ~ a | x1 + x2", experiment(effect=0), k=3).fit()
    loss = results.value_ci(rule="everyone", relative_to=results.rule)
    assert loss.held_out == pytest.approx(-results.value_ci(relative_to="everyone").held_out)
    assert loss.upper >= loss.held_out + 1.95 * loss.se


def test_rare_large_costs_of_acting_do_not_fool_the_test_or_the_level():
    rejected = missed = 0
    for rng in np.random.default_rng(0).spawn(200):
        data = coin_tosses(500, rng).assign(act=rng.lognormal(size=500), wait=np.exp(0.5))
        results = cost_sensitive("act + wait ~ x + z", data).fit()
        rejected += results.test_against("nobody").pvalue <= 0.05
        missed += results.value_ci().lower > -np.exp(0.5) + 1e-9
    assert rejected <= 20
    assert missed <= 12
