"""The benchmark's data, and one job in each of three packages.

The job: two covariates, five folds, tuned Lasso and logit nuisances, a 3 x 3 polynomial basis, a
band on 50 points and an interval for the value. Our default also tunes its basis and is summarised.
"""

from typing import Any

import numpy as np
import pandas as pd

POINTS = pd.DataFrame({"x1": np.linspace(0.05, 0.95, 50), "x2": 0.5})


def draw(n: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x1, x2 = rng.random(n), rng.binomial(11, 0.45, n) / 11
    a = (rng.random(n) < 1 / (1 + np.exp(x2 - x1))).astype(np.int64)
    y = (a - 0.5) * 0.4 * (2 * x1 - 2 * x2**2 - 0.5) + np.sin(x2 - x1) + rng.normal(size=n)
    return pd.DataFrame({"y": y, "a": a, "x1": x1, "x2": x2})


def basis(data: pd.DataFrame) -> np.ndarray:
    return np.polynomial.legendre.legvander2d(2 * data["x1"] - 1, 2 * data["x2"] - 1, [2, 2])


def run_surrpolicy(data: Any) -> Any:
    from surrpolicy import policy

    results = policy("y ~ a | x1 + x2", data, k=3).fit()
    return results.band(at=POINTS), results.value_ci()


def run_default(data: Any) -> Any:
    from surrpolicy import policy

    results = policy("y ~ a | x1 + x2", data).fit()
    return results.summary().as_text(), results.band(at=POINTS)


def run_doubleml(data: pd.DataFrame) -> Any:
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.linear_model import LassoCV, LogisticRegressionCV

    model = DoubleMLIRM(
        DoubleMLData(data, "y", "a", ["x1", "x2"]), LassoCV(), LogisticRegressionCV()
    )
    cate = model.fit().cate(pd.DataFrame(basis(data)))
    return cate.confint(pd.DataFrame(basis(POINTS)), joint=True), model.confint()


def run_econml(data: pd.DataFrame) -> Any:
    from econml.dr import LinearDRLearner
    from sklearn.preprocessing import FunctionTransformer

    def features(x: np.ndarray) -> np.ndarray:
        return basis(pd.DataFrame(x, columns=["x1", "x2"]))[:, 1:]

    model = LinearDRLearner(
        model_regression="linear",
        model_propensity="linear",
        featurizer=FunctionTransformer(features),
        cv=5,
    )
    model.fit(data["y"], data["a"], X=data[["x1", "x2"]].to_numpy())
    return model.effect_interval(POINTS.to_numpy())


JOBS = {
    "Default": run_default,
    "k=3": run_surrpolicy,
    "DoubleML": run_doubleml,
    "EconML": run_econml,
}
