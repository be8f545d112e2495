import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

from surrpolicy import highdim_policy, policy
from tests.formula.cases import text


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
    effect = results.value_ci(rule="everyone", relative_to="nobody")
    oracle = smf.ols("y ~ a * center(x) + C(site)", data).fit()
    assert effect.estimate == pytest.approx(oracle.params["a"], abs=0.06)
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
    effect = results.value_ci(rule="everyone", relative_to="nobody")
    assert effect.estimate == pytest.approx(1, abs=0.12)
