import numpy as np
import pandas as pd
from scipy.special import expit

from surrpolicy import highdim_policy
from surrpolicy.core.wide import Matrix
from surrpolicy.nuisance.highdim import cross_blend


def nuisances(x, a, y, wanted=("mu0", "mu1", "propensity")):
    return cross_blend(Matrix(x), a, y, np.arange(len(y)) % 5, np.ones(len(y)), wanted)


def test_linear_outcomes_and_a_logit_are_recovered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 10))
    truth = {"mu0": x[:, 1], "mu1": 2 + x[:, 0] - x[:, 2], "propensity": expit(1.5 * x[:, 0] - 1)}
    a = rng.random(8000) < truth["propensity"]
    found = nuisances(x, a, np.where(a, truth["mu1"], truth["mu0"]) + rng.normal(size=8000))
    errors = {name: np.sqrt(np.mean((found[name] - truth[name]) ** 2)) for name in truth}
    assert max(errors["mu0"], errors["mu1"]) < 0.1
    assert errors["propensity"] < 0.02


def test_a_confounder_too_faint_in_the_treatment_is_found_through_the_outcome():
    left = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(150, 100))
        confounder = x[:, :3].sum(axis=1)
        a = rng.random(150) < expit(0.3 * confounder)
        chance = nuisances(x, a, confounder + rng.normal(size=150), ["propensity"])["propensity"]
        left.append([(a - chance) @ confounder, (a - a.mean()) @ confounder])
    adjusted, raw = np.mean(left, axis=0)
    assert abs(adjusted) < 0.25 * raw


def test_a_wide_trial_gets_a_flat_propensity_and_scores_no_noisier_than_plain_ones():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, a = rng.normal(size=(150, 60)), rng.random(150) < 0.5
        noise = 0.5 * rng.normal(size=150)
        found = nuisances(x, a, (2 * a - 1) * x.sum(axis=1) / 60**0.5 + noise)
        assert found["propensity"].std() < 0.15
        ratios.append(np.var(noise - (found["mu0"] + found["mu1"]) / 2) / np.var(noise))
    assert np.mean(ratios) < 1.1


def test_a_skewed_confounder_among_many_columns_needs_no_transform():
    rng = np.random.default_rng(0)
    level, data = rng.normal(size=2000), pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("x")
    data["income"], data["a"] = np.exp(10 + level), rng.logistic(size=2000) < 0.8 * level
    data["y"] = 2 * level + rng.normal(size=2000)
    effect = highdim_policy("y ~ a | .", data).fit().value_ci(0.05, "nobody", "everyone")
    assert abs(effect.estimate) < 3 * effect.se < 0.2
