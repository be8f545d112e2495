import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from surrpolicy import PolicyError, maxscore, policy
from surrpolicy.core.rows import Rows
from surrpolicy.nuisance.boosting import BoostedByArm
from surrpolicy.nuisance.sample import learning_sample
from tests.nuisance.fits import effect, normals, oracle_gap, scored
from tests.oracles import experiment

pytestmark = pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")

FORMULA = "y ~ a | x0 | x1 + x2 + x3 + C(group)"
SHAPES = {
    "threshold": lambda d: 1.0 * (d.x1 > 0.5),
    "kink": lambda d: np.abs(d.x1 - 0.4),
    "two thresholds": lambda d: 1.0 * ((d.x1 > 0) & (d.x2 < 0)),
    "triple": lambda d: np.clip(d.x1 * d.x2 * d.x3, -2, 2),
    "slope by group": lambda d: (d.group % 3 - 1) * d.x1,
    "chequers": lambda d: np.sign(np.sin(3 * d.x1) * d.x2),
    "ratio": lambda d: 1.0 * ((10 + 2 * d.x1) / (10 + d.x2) > 1.05),
    "wave": lambda d: np.sin(2 * d.x1 + 2 * d.x2),
}


def confounded(shape, n, strength=0.7, seed=0):
    rng = np.random.default_rng(seed)
    data = normals(rng, n, 4).assign(group=rng.integers(6, size=n))
    pull = SHAPES[shape](data)
    pull = strength * (pull - pull.mean()) / pull.std()
    data = data.assign(a=rng.random(n) < expit(pull), y=pull + rng.normal(size=n))
    return data, pull, expit(pull)


@pytest.mark.parametrize(
    "shape", ["threshold", "kink", "two thresholds", "triple", "slope by group", "ratio"]
)
def test_the_estimate_is_that_of_the_true_nuisances(shape):
    data, *truth = confounded(shape, 4000)
    assert abs(oracle_gap(scored(FORMULA, data), data, *truth)) < 1
    assert oracle_gap(policy(FORMULA, data, k="linear").fit("paper"), data, *truth) > 4


@pytest.mark.parametrize("shape", ["wave", "chequers"])
def test_a_shape_that_no_term_describes_is_nearly_removed(shape):
    data, *truth = confounded(shape, 4000)
    linear = policy(FORMULA, data, k="linear").fit("paper")
    assert abs(oracle_gap(scored(FORMULA, data), data, *truth)) < 0.15 * oracle_gap(
        linear, data, *truth
    )


def test_a_confounder_too_faint_for_either_model_alone_is_found_by_both():
    gaps = []
    for seed in range(10):
        data, *truth = confounded("threshold", 1000, 0.3, seed)
        gaps.append(oracle_gap(scored("y ~ a | x0 | x1", data), data, *truth))
    assert abs(np.mean(gaps)) < 0.2


def test_curvature_spread_over_many_products_is_found():
    rng = np.random.default_rng(0)
    data = normals(rng, 4000, 8)
    pull = (data.sum(axis=1) ** 2 - (data**2).sum(axis=1)) / 60
    formula = "y ~ a | x0 | " + " + ".join(data.columns[1:])
    data = data.assign(a=rng.random(4000) < expit(pull), y=pull + rng.normal(size=4000))
    assert abs(oracle_gap(scored(formula, data), data, pull, expit(pull))) < 0.6


def test_trees_are_grown_for_rough_data_only():
    rough = scored(FORMULA, confounded("wave", 4000)[0]).diagnostics().models
    assert "boosted trees" in rough["outcome"]
    rng = np.random.default_rng(0)
    data = normals(rng, 10_000, 2).assign(y=rng.normal(size=10_000))
    data["a"] = rng.logistic(size=10_000) < 1.2 * data.x0 + data.x1
    assert scored("y ~ a | x0 + x1", data).diagnostics().models == {
        "outcome": "linear",
        "propensity": "Lasso logit",
    }


def test_regions_that_miss_a_rare_event_are_not_taken_for_terms():
    rng = np.random.default_rng(0)
    data = normals(rng, 3000, 3).assign(a=rng.random(3000) < 0.5, y=rng.random(3000) < 0.01)
    assert scored("y ~ a | x0 + x1 + x2", data).diagnostics().models["outcome"] == "linear"


def test_boosting_by_arm_recovers_a_jump_in_the_effect_on_new_rows():
    rng = np.random.default_rng(0)
    x, new, arm = rng.normal(size=(4000, 2)), rng.normal(size=(500, 2)), rng.integers(3, size=4000)
    y = np.abs(x[:, 0]) + arm * (x[:, 1] > 0) + 0.3 * rng.normal(size=4000)
    predicted = BoostedByArm.fit(x, arm, y, trees=30).predict(new)
    truth = np.abs(new[:, :1]) + np.arange(3) * (new[:, 1:] > 0)
    assert np.abs(predicted - truth).mean() < 0.1


def test_a_small_trial_is_about_as_precise_as_its_difference_in_means():
    rng, errors = np.random.default_rng(0), []
    for _ in range(30):
        data = normals(rng, 40, 2).assign(a=rng.permutation(40) % 2, y=rng.normal(size=40))
        difference = np.diff(data.groupby("a")["y"].mean())[0]
        errors.append([effect(scored("y ~ a | x0 + x1", data)).estimate, difference])
    ours, plain = np.sqrt(np.mean(np.square(errors), axis=0))
    assert ours < 1.2 * plain


def test_the_propensity_is_judged_by_clusters_and_not_rows():
    rng, school, spreads = np.random.default_rng(0), np.arange(600) // 30, []
    for _ in range(15):
        data = normals(rng, 20, 2).assign(a=rng.permutation(20) % 2).iloc[school]
        data = data.assign(school=school, y=rng.normal(size=600))
        chances = scored("y ~ a | x0 + x1", data, cluster="school").nuisances["propensity"]
        spreads.append(chances[1].std())
    assert np.mean(spreads) < 0.03


def test_controls_that_vary_within_clusters_are_learned_from_the_rows():
    rng = np.random.default_rng(0)
    data = normals(rng, 600, 15)
    formula = "y ~ a | x0 | " + " + ".join(data.columns[1:])
    data = data.assign(school=np.arange(600) // 30, a=np.arange(600) // 30 % 2)
    data["y"] = 3 * data.x1 + rng.normal(size=600)
    assert effect(scored(formula, data, cluster="school")).se < 0.12


@pytest.mark.parametrize("model", [LogisticRegression(class_weight="balanced"), GaussianNB()])
def test_a_users_probabilities_are_calibrated(model):
    rng = np.random.default_rng(0)
    data = normals(rng, 6000, 1).assign(y=rng.normal(size=6000))
    # Near copies make naive Bayes count the same evidence three times.
    data[["x1", "x2"]] = data[["x0"]].to_numpy() + 0.01 * rng.normal(size=(6000, 2))
    truth = expit(0.6 * data.x0 - 2)
    data["a"] = rng.random(6000) < truth
    results = scored("y ~ a | x0 | x1 + x2", data, propensity_model=model)
    assert np.abs(results.nuisances["propensity"][True] - truth).mean() < 0.02


def test_the_arms_weights_have_the_same_total():
    data = experiment()
    chances = scored("y ~ a | x1 + x2", data, weights="w").nuisances["propensity"]
    totals = [(data["w"] / chances[arm])[data["a"] == arm].sum() for arm in (0, 1)]
    assert totals[0] == pytest.approx(totals[1])


def test_the_nuisances_give_the_scores():
    data = experiment().assign(a=lambda d: d["a"].map({0: "no", 1: "yes"}))
    results = policy("y ~ a | x1 + x2", data, cost="w", minimize=True).fit()
    chance, mean = results.nuisances["propensity"], results.nuisances["outcome"]
    for arm, column, cost in (("no", "psi0", 0), ("yes", "psi1", data["w"])):
        score = mean[arm] + (data["a"] == arm) * (data["y"] - mean[arm]) / chance[arm]
        np.testing.assert_allclose(results.scores[column], -score - cost, atol=1e-10)
    with pytest.raises(PolicyError, match="needs policy"):
        _ = maxscore("a ~ x1", experiment()).fit().nuisances


def test_diagnostics_see_an_imbalance_that_the_means_hide():
    rng = np.random.default_rng(0)
    data = normals(rng, 5000, 2).assign(y=rng.normal(size=5000))
    data["a"] = rng.logistic(size=5000) < 0.6 * data.x0 * data.x1
    linear, default = (
        policy("y ~ a | x0 + x1", data).fit(method).diagnostics()
        for method in ("paper", "calibrated")
    )
    assert linear.frame["after"].abs().max() < 0.1
    worst = linear.beyond_means.iloc[0]
    assert sorted(worst.name.split(" x ")) == ["x0", "x1"]
    by_arm = ((data.x0 - data.x0.mean()) * (data.x1 - data.x1.mean())).groupby(data["a"])
    gap = np.diff(by_arm.mean())[0] / np.sqrt(by_arm.var(ddof=0).mean())
    assert worst["before"] == pytest.approx(gap)
    assert worst["after"] > 0.4
    assert default.beyond_means["after"].abs().max() < 0.1


def test_a_large_study_learns_from_a_sample_that_keeps_a_rare_arm_whole():
    treated = np.random.default_rng(0).random(400_000) < 0.002
    sample = learning_sample(Rows.from_columns({"treated": treated}))
    assert len(sample["treated"]) < 40_000
    assert sample["treated"].sum() == treated.sum()
    share = np.average(sample["treated"], weights=sample["weight"])
    assert share == pytest.approx(treated.mean(), rel=0.03)


def test_dask_gives_the_boosted_answer_of_pandas():
    dd = pytest.importorskip("dask.dataframe")
    data = confounded("wave", 14_000)[0]
    local, lazy = (scored(FORMULA, d) for d in (data, dd.from_pandas(data, npartitions=3)))
    assert "boosted" in local.diagnostics().models["outcome"]
    pd.testing.assert_frame_equal(lazy.nuisances.compute(), local.nuisances, atol=1e-8)


@pytest.mark.parametrize("file", ["nsw_psid.csv", "nsw_cps.csv"])
def test_the_seed_moves_a_trimmed_study_little(shared_data, file):
    formula = "re78 ~ treat | age | education + black + hispanic + married + nodegree + re74 + re75"
    model = policy(formula, pd.read_csv(shared_data / file), k="linear", trim=True)
    fits = [model.fit(seed=seed) for seed in range(4)]
    assert len({fit.nobs for fit in fits}) == 1
    assert np.std([effect(fit).estimate for fit in fits], ddof=1) < effect(fits[0]).se / 4


def test_people_who_are_never_treated_are_seen_through_a_modest_propensity():
    rng = np.random.default_rng(0)
    data = normals(rng, 4000, 1).assign(y=rng.normal(size=4000))
    data["a"] = (rng.random(4000) < 0.5) & (data.x0 > -1.3)
    # A line cannot come near zero over this tenth of the rows, but it ranks them rightly.
    with pytest.raises(PolicyError, match=r"lack overlap: [89]\.\d%"):
        scored("y ~ a | x0", data, propensity_model=LogisticRegression())


def test_a_steep_rise_over_a_few_rows_is_found():
    rng = np.random.default_rng(0)
    data = normals(rng, 2000, 6).assign(a=rng.random(2000) < 0.5)
    data["y"] = 20 * (data.x1 > 2.4) + rng.normal(size=2000)
    assert effect(scored("y ~ a | x0 | x1 + x2 + x3 + x4 + x5", data)).se < 0.06


def test_a_line_is_followed_into_a_long_tail():
    rng = np.random.default_rng(0)
    data = normals(rng, 2000, 1).assign(x1=rng.lognormal(size=2000), a=rng.random(2000) < 0.5)
    results = scored("y ~ a | x0 | x1", data.assign(y=5 * data.x1 + rng.normal(size=2000)))
    errors = (5 * data.x1 - results.nuisances["outcome"][True])[data.x1.rank(ascending=False) > 2]
    assert errors.abs().max() < 2
