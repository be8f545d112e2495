"""Plain versions of the statistics, written without the package."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.polynomial.legendre import legvander
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit


def experiment(n=600, seed=0, effect=1.0):
    rng = np.random.default_rng(seed)
    x1, x2 = rng.random((2, n))
    p = expit(x1 - x2)
    a = (rng.random(n) < p).astype(int)
    y = (a - 0.5) * effect * (2 * x1 - 2 * x2**2 - 0.3) + np.sin(x2 - x1) + rng.normal(size=n)
    more = {"p": p, "w": rng.uniform(0.3, 3, n), "group": rng.integers(0, 40, n)}
    return pd.DataFrame({"y": y, "a": a, "x1": x1, "x2": x2, **more})


def design(names, data, training=None):
    """The columns that term names such as ``L2(x1):L1(x2)`` stand for."""
    training = data if training is None else training

    def factor(label):
        if label == "Intercept":
            return np.ones(len(data))
        degree, name = int(label[1]), label[3:-1]
        unit = 2 * (data[name] - training[name].min()) / np.ptp(training[name]) - 1
        return legvander(unit, degree)[:, degree] * np.sqrt(2 * degree + 1)

    return np.column_stack(
        [np.prod([factor(f) for f in name.split(":")], axis=0) for name in names]
    )


def gains(results):
    return (results.scores["psi1"] - results.scores["psi0"]).to_numpy()


def weighted_fit(loss, matrix, signs, weights):
    """statsmodels' fit of a surrogate loss, with the uncorrected sandwich."""
    if loss == "squared":
        return sm.WLS(signs, matrix, weights).fit(cov_type="HC0")
    family, response, columns = sm.families.Binomial(), 1.0 * (signs > 0), matrix
    if loss == "exponential":
        family, response, columns = sm.families.Poisson(), 0.0 * signs, -signs[:, None] * matrix
    model = sm.GLM(response, columns, family, var_weights=weights)
    return model.fit(start_params=np.zeros(matrix.shape[1]), cov_type="HC0", tol=1e-14)


def contrast_fit(loss, matrix, gain):
    return weighted_fit(loss, matrix, np.sign(gain), np.abs(gain))


def logistic_terms(matrix, gain, coef):
    """Each row's slope and curvature under the logistic loss."""
    chance = expit(matrix @ coef)
    return np.abs(gain) * (chance - (gain > 0)), np.abs(gain) * chance * (1 - chance)


def best_allocation(effects, weight, usages, allowed):
    """Each row's chance of each action in the linear programme with these limits."""
    n, arms = effects.shape
    limits = [(weight[:, None] * usage).ravel() for usage in usages]
    one_each = sparse.kron(sparse.eye(n), np.ones((1, arms)))
    result = linprog(
        -(weight[:, None] * effects).ravel(),
        A_ub=sparse.vstack([sparse.csr_matrix(limits), one_each]),
        b_ub=np.concatenate([allowed, np.ones(n)]),
    )
    return result.x.reshape(n, arms)
