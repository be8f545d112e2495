import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

from surrpolicy import PolicyError, highdim_policy, policy
from tests.formula.cases import text
from tests.nuisance.fits import effect, normals, scored


def sites(count=40, size=100, seed=0):
    """Randomised within sites, and the sites with better outcomes treat more."""
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(np.arange(count), size))
    chance, x = rng.uniform(0.2, 0.8, count)[site], rng.normal(size=len(site))
    a = 1 * (rng.random(len(site)) < chance)
    y = 5 * chance + a * (1 + x) + rng.normal(size=len(site))
    return pd.DataFrame({"y": y, "a": a, "x": x, "site": site, "half": 2 * site + (x > 0)})


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (policy, {"cluster": "site"}),
        (policy, {"cluster": "half"}),
        (policy, {"cluster": "site", "outcome_model": LinearRegression()}),
        (highdim_policy, {"cluster": "site"}),
    ],
)
def test_fixed_effects_survive_clustering_by_the_same_sites(model, options):
    data = sites()
    results = model("y ~ a | x | C(site)", data, **options).fit()
    average = effect(results)
    oracle = smf.ols("y ~ a * center(x) + C(site)", data).fit()
    assert average.estimate == pytest.approx(oracle.params["a"], abs=0.06)
    assert "compared within the small strata" in text(results)


@pytest.mark.parametrize("assigned_whole", [True, False])
def test_the_papers_folds_keep_clusters_whole_unless_they_are_strata(assigned_whole):
    data = sites().eval("region = site % 4")
    if assigned_whole:
        data = data.assign(a=data["site"] % 2, region=data["site"] // 2)
    assert "by row" not in text(policy("y ~ a | x | C(region)", data, cluster="site").fit("paper"))
    by_site = policy("y ~ a | x | C(site)", sites(), cluster="site").fit("paper")
    assert "folds go by row" in text(by_site)


def test_a_trial_of_few_villages_takes_many_controls():
    rng = np.random.default_rng(0)
    data = sites().assign(**{f"z{j}": rng.normal(size=4000) for j in range(6)})
    data = data.assign(a=data["site"] % 2, y=data["site"] % 2 + rng.normal(size=4000))
    results = policy("y ~ a | x | z0 + z1 + z2 + z3 + z4 + z5", data, cluster="site").fit()
    average = effect(results)
    assert average.estimate == pytest.approx(1, abs=0.12)


def blocks(size, n=600, seed=0):
    """Half of each block is treated, and the blocks differ far more than their rows."""
    rng, block = np.random.default_rng(seed), np.arange(n) // size
    a = rng.random((n // size, size)).argsort(axis=1).ravel() < size / 2
    y = 5 * rng.normal(size=n // size)[block] + rng.normal(size=n)
    return normals(rng, n, 1).assign(block=block, a=1 * a, y=y)


@pytest.mark.parametrize("options", [{}, {"propensity": 0.5}])
@pytest.mark.parametrize("size", [2, 4, 20])
def test_blocks_give_the_estimate_and_error_of_fixed_effects(size, options):
    data = blocks(size)
    ours = effect(scored("y ~ a | x0 | C(block)", data, **options))
    oracle = smf.ols("y ~ a + x0 + C(block)", data).fit()
    assert ours.estimate == pytest.approx(oracle.params["a"], abs=0.2 * oracle.bse["a"])
    assert ours.se == pytest.approx(oracle.bse["a"], rel=0.12)


@pytest.mark.parametrize("size", [2, 4])
def test_a_neighbours_effect_does_not_leak_into_a_rows_score(size):
    data = blocks(size, n=2000).eval("y = y / 5 + 4 * a * (x0 > 0)")
    results = scored("y ~ a | x0 | C(block)", data, outcome_model=DummyRegressor())
    gains = (results.scores["psi1"] - results.scores["psi0"]).groupby(data["x0"] > 0).mean()
    np.testing.assert_allclose(gains, [0, 4], atol=0.4)


def test_coins_with_known_chances_in_tiny_strata_leave_no_bias():
    rng, block = np.random.default_rng(0), np.arange(3000) // 3
    chance = rng.choice([0.2, 0.7], 1000)[block]
    data = normals(rng, 3000, 1).assign(block=block, chance=chance, a=rng.random(3000) < chance)
    data["y"] = 10 * chance + 0.3 * rng.normal(size=3000)
    results = scored("y ~ a | x0 | C(block)", data, propensity="chance")
    assert results.nobs == 3000
    assert abs(effect(results).estimate) < 3 * effect(results).se < 0.08


def test_a_confounder_within_small_strata_is_removed_by_the_propensity_too():
    rng, block = np.random.default_rng(0), np.arange(4000) // 8
    data, level = normals(rng, 4000, 1).assign(block=block), rng.normal(size=500)[block]
    data["x0"] += 2 * level
    data["a"] = rng.logistic(size=4000) < 0.5 * data["x0"] - level
    data["y"] = data["x0"] + rng.normal(size=4000)
    ours = effect(scored("y ~ a | x0 | C(block)", data, outcome_model=DummyRegressor()))
    assert abs(ours.estimate) < 3 * ours.se < 0.2


def test_strata_with_one_arm_are_named_counted_and_left_out():
    data = blocks(4)
    data.loc[data["block"].isin([7, 31]), "a"] = 1
    results = scored("y ~ a | x0 | C(block)", data)
    assert results.nobs == 592
    assert "2 of the 150 levels of C(block): '7', '31'" in text(results)
    data.loc[data["block"] < 100, "a"] = 1
    with pytest.raises(PolicyError, match=r"100 of the 150 levels.*trim=True"):
        scored("y ~ a | x0 | C(block)", data)
    assert scored("y ~ a | x0 | C(block)", data, trim=True).nobs == 200


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_a_large_level_with_one_arm_is_named_and_its_outcome_is_no_effect():
    data = sites(size=60).eval("a = a * (site > 0)").eval("y = y + 50 * (site == 0)")
    results = scored("y ~ a | x | C(site)", data)
    assert "1 of the 40 levels of C(site): '0'" in text(results)
    assert effect(results).estimate == pytest.approx(1, abs=0.15)


def test_a_rare_treatment_is_compared_within_strata_that_are_large_otherwise():
    rng, site = np.random.default_rng(0), np.arange(6000) // 60
    rate = rng.choice([0.01, 0.06], 100)[site]
    data = normals(rng, 6000, 1).assign(site=site, a=rng.random(6000) < rate)
    results = scored("y ~ a | x0 | C(site)", data.assign(y=100 * rate + rng.normal(size=6000)))
    assert "compared within" in text(results)
    assert abs(effect(results).estimate) < 3 * effect(results).se < 0.35


def test_pairs_of_clusters_are_compared_within_pairs():
    schools = blocks(2, n=60)
    data = schools.iloc[np.arange(600) // 10].rename_axis("school").reset_index()
    ours = effect(scored("y ~ a | 1 | C(block)", data, cluster="school"))
    oracle = smf.ols("y ~ a + C(block)", schools).fit()
    assert ours.estimate == pytest.approx(oracle.params["a"], abs=0.02)
    assert ours.se == pytest.approx(oracle.bse["a"], rel=0.15)


def test_small_strata_are_refused_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    with pytest.raises(PolicyError, match=r"compared within it.*compute"):
        scored("y ~ a | x0 | C(block)", dd.from_pandas(blocks(4), npartitions=2))
