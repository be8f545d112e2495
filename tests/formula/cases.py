"""One clean study that every sieve model can be fitted to, and ways to compare fits."""

import re

import numpy as np
import pandas as pd
import pytest

from surrpolicy import PolicyError, cost_sensitive, maxscore, policy, utility

PAYOFF = {(1, 1): 2, (1, 0): -1, (0, 1): 0, (0, 0): 0.5}
LEFT = {"policy": "y ~ a |", "maxscore": "b ~", "utility": "b ~", "cost_sensitive": "c1 + c0 ~"}
BINARY = {"policy": "a", "maxscore": "b", "utility": "b"}
RESPONSE = {"policy": "y", "maxscore": "b", "utility": "b", "cost_sensitive": "c1"}

every_model = pytest.mark.parametrize("kind", LEFT)
every_binary_model = pytest.mark.parametrize("kind", BINARY)


def study(n=500, seed=0):
    """Acting pays where ``edu`` is positive, in every model."""
    rng = np.random.default_rng(seed)
    edu, earn, noise = rng.normal(size=(3, n))
    a = rng.integers(2, size=n)
    columns = {"y": earn + a * edu + noise, "a": a, "edu": edu, "earn": earn}
    columns |= {"b": 1 * (edu + rng.logistic(size=n) > 0), "c1": noise - edu, "c0": earn / 2}
    columns |= {"site": rng.choice(["east", "north", "south"], n), "kids": rng.integers(4, size=n)}
    columns |= {"w": rng.uniform(0.5, 2, n), "village": rng.integers(n // 5, size=n)}
    return pd.DataFrame(columns)


def model(kind, data, covariates="edu + earn", **options):
    formula = f"{LEFT[kind]} {covariates}"
    if kind == "utility":
        return utility(formula, data, **{"payoff": PAYOFF, **options})
    front_doors = {"policy": policy, "maxscore": maxscore, "cost_sensitive": cost_sensitive}
    return front_doors[kind](formula, data, **options)


def fit(kind, data, covariates="edu + earn", **options):
    return model(kind, data, covariates, **options).fit()


def refused(*phrases):
    """Expect a PolicyError whose message holds every phrase."""
    return pytest.raises(PolicyError, match="".join(f"(?=(?s:.*){re.escape(p)})" for p in phrases))


def text(res):
    """The summary on one line."""
    return " ".join(res.summary().as_text().split())


def essentials(res):
    """The numbers that all the others follow from."""
    value = res.value_ci(relative_to="nobody").frame
    return [res.params, res.bse, res.scores, value, res.share_treated, res.nobs]


def everything(res):
    """The numbers of every results method."""
    tables = [res.summary(), res.value_table(), res.who_is_treated(), res.gain_curve()]
    tables += [res.band({"edu": [-1, 0, 1]}, scale=scale) for scale in ("rule", "effect")]
    tables += [res.test_against(["random", "edu > 1"])]
    frames = [table.frame.select_dtypes("number") for table in tables]
    return [*essentials(res), res.pvalues, res.conf_int(), res.cov_params(), *frames]


def assert_same(first, second, numbers=essentials):
    for ours, theirs in zip(numbers(first), numbers(second), strict=True):
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8, equal_nan=False)
