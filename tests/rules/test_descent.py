import numpy as np
import pytest
import statsmodels.api as sm

from surrpolicy.core.wide import Matrix
from surrpolicy.rules.wide.descent import descend
from surrpolicy.rules.wide.margin import max_margin


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, np.sign(x[:, 0] + rng.normal(size=n)), rng.uniform(0.2, 3, n)


def test_reaches_the_weighted_logit_when_there_is_one():
    x, label, weight = problem(200, 4)
    logit = sm.GLM(label > 0, x, family=sm.families.Binomial(), var_weights=weight).fit(tol=1e-12)
    descent = descend(Matrix(x), label, weight, steps=5000)
    assert descent.converged
    assert descent.steps[-1] < 5000
    np.testing.assert_allclose(descent.coef[-1], logit.params, atol=1e-6)


@pytest.mark.parametrize("p", [10, 80])
def test_path_is_that_of_a_plain_loop(p):
    x, label, weight = problem(30, p)
    descent = descend(Matrix(x), label, weight, steps=40, rate=1.5)
    step = 1.5 * 4 / np.linalg.norm(x * np.sqrt(weight)[:, None], 2) ** 2
    iterates = [np.zeros(p)]
    for _ in range(40):
        slope = weight * label / (1 + np.exp(label * (x @ iterates[-1])))
        iterates.append(iterates[-1] + step * slope @ x)
    np.testing.assert_allclose(descent.coef, np.array(iterates)[descent.steps], atol=1e-12)
    loss = np.average(np.logaddexp(0, -label * (x @ iterates[-1])), weights=weight)
    assert descent.loss[-1] == pytest.approx(loss)
    assert (np.diff(descent.loss) < 0).all()


@pytest.mark.parametrize("power", [0, 1, 2])
def test_direction_approaches_the_max_margin_one_whatever_the_weights(power):
    x, label, weight = problem(25, 60)
    limit = max_margin(Matrix(x), label).coef
    descent = descend(Matrix(x), label, weight**power, steps=30_000, rate=1.9)
    cosine = descent.coef @ limit / np.linalg.norm(descent.coef, axis=1) / np.linalg.norm(limit)
    assert not descent.converged
    assert (np.diff(cosine[descent.steps > 10]) > 0).all()
    assert cosine[0] < 0.95
    assert cosine[-1] > 0.98
