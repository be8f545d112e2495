import numpy as np
import pytest

from surrpolicy import cost_sensitive, maxscore, policy, utility
from surrpolicy.rules.sieve.smoothing import Roughness, Smoother
from surrpolicy.simulation import treatment_design
from tests.oracles import experiment


def smoother_and_gradient():
    rng = np.random.default_rng(0)
    columns = np.column_stack([np.ones(200), rng.normal(size=(200, 4))])
    names = [frozenset(s) for s in ((), {0}, {1}, {0}, {0, 1})]
    roughness = Roughness(degrees=np.array([0, 1, 1, 2, 2]), covariates=names, columns=np.eye(5))
    y = 0.2 * columns[:, 1] + rng.normal(size=200)
    return roughness, Smoother(roughness, columns.T @ columns), columns.T @ y


def test_the_equivalent_penalty_gives_the_average_of_the_ridge_fits():
    _, smoother, linear = smoother_and_gradient()
    penalty = smoother.equivalent(linear, 1.3)
    ridge = np.linalg.solve(smoother.hessian + penalty, linear)
    np.testing.assert_allclose(ridge, smoother.coef(linear[:, None], 1.3)[:, 0], atol=1e-6)


@pytest.mark.parametrize(("effect", "share"), [(0.3, 0.5), ("wavy", 0.6)])
def test_auto_loses_less_welfare_than_a_fixed_sieve(effect, share):
    design = treatment_design(effect)
    samples = [design.sample(1000, seed) for seed in range(20)]
    auto, fixed = (
        sum(design.regret(design.fit(s, {"k": k})) for s in samples) for k in ("auto", 3)
    )
    assert auto < share * fixed


def test_the_effective_terms_follow_the_truths_roughness():
    flat, wavy = (
        d.fit(d.sample(5000), {"k": "auto"}) for d in map(treatment_design, (0.3, "wavy"))
    )
    assert 1 <= flat.effective_terms < 4 < wavy.effective_terms < 15
    assert f"{wavy.effective_terms:.1f} effective terms" in " ".join(
        wavy.summary().as_text().split()
    )


@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared"])
def test_auto_finds_the_boundary_in_every_model(loss):
    data = experiment(3000, effect=2).eval("tau = 2 * x1 - 2 * x2**2 - 0.3")
    data["c"] = data["tau"] + np.random.default_rng(1).logistic(0, 0.4, 3000) > 0
    payoff, options = {(1, 1): 1, (0, 0): 1, (1, 0): 0, (0, 1): 0}, {"k": "auto", "loss": loss}
    for model in (
        policy("y ~ a | x1 + x2", data, **options),
        maxscore("c ~ x1 + x2", data, **options),
        utility("c ~ x1 + x2", data, payoff, **options),
        cost_sensitive("I(1 - c) + c ~ x1 + x2", data, **options),
    ):
        assert ((model.fit().predict() >= 0) == (data["tau"] > 0)).mean() > 0.93
