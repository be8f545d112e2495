"""A scikit-learn regressor as the rule."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor

from surrpolicy import policy
from tests.formula.cases import refused
from tests.rules.effect_cases import FORMULA, moved_by_gains, people


def test_it_is_weighted_least_squares_of_the_scores():
    frame, estimator = people(), LinearRegression()
    res = policy(FORMULA, frame, rule=estimator, weights="w", cluster="home").fit()
    table = pd.get_dummies(frame[["age", "earn", "site"]], dtype=float)
    fitted = sm.WLS(res.scores.psi1 - res.scores.psi0, table, frame.w).fit().fittedvalues
    np.testing.assert_allclose(res.effect(), fitted, atol=1e-8)
    assert res.decide().tolist() == (fitted >= 0).tolist()
    assert "LinearRegression" in str(res.rule)
    assert not hasattr(estimator, "coef_")
    assert pickle.loads(pickle.dumps(res)).value_ci().lower == res.value_ci().lower > 0


def test_a_regressor_that_memorises_noise_claims_nothing():
    frame = people(noise=1).assign(y=lambda f: f.y - f.a * f.tau)
    value = policy(FORMULA, frame, rule=KNeighborsRegressor(1)).fit().value_ci(relative_to="nobody")
    assert value.lower < 0 < value.upper < 0.3


def test_refits_keep_to_the_budget_on_the_rows_that_they_decide():
    frame = people(noise=1).assign(y=lambda f: f.y + f.a * (6 - f.tau))
    res = policy(FORMULA, frame, rule=RandomForestRegressor(5), budget=0.8).fit()
    assert 0.75 < res.held_out_treated.mean() <= 0.8
    own, moved = moved_by_gains(res, 0)
    assert not moved[own].any()


def test_small_training_sets_may_be_too_few_for_the_estimator():
    res = policy("y ~ a | age", people(200), rule=KNeighborsRegressor(30)).fit()
    assert res.test_against("everyone").pvalue < 0.01
    with refused("rule could not predict", "n_neighbors"):
        policy("y ~ a | age", people(200), rule=KNeighborsRegressor(300)).fit()


def test_a_search_gets_the_clusters_as_groups():
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e9]}, cv=GroupKFold(3))
    assert policy("y ~ a | age", people(), rule=search, cluster="home").fit().effect().std() > 0.5


def test_dask_agrees_with_pandas():
    dd = pytest.importorskip("dask.dataframe")
    lazy = dd.from_pandas(people(), npartitions=3)
    here, there = (policy(FORMULA, x, rule=Ridge(), budget=0.3).fit() for x in (people(), lazy))
    np.testing.assert_allclose(there.effect(lazy).compute(), here.effect())
    assert there.shadow_price == pytest.approx(here.shadow_price)


def test_what_cannot_work_is_refused(tmp_path):
    frame = people(200)
    with refused("classifier", "Use a regressor"):
        policy(FORMULA, frame, rule=LogisticRegression())
    with refused("regressor such as"):
        policy(FORMULA, frame, rule=Ridge)
    with refused("weight"):
        policy(FORMULA, frame, rule=KNeighborsRegressor(), weights="w")
    with refused("k= belongs"):
        policy(FORMULA, frame, rule=Ridge(), k=3)
    with refused("pickle"):
        policy(FORMULA, frame, rule=Ridge()).fit().rule.save(tmp_path / "rule.json")
    broken = TransformedTargetRegressor(
        func=np.array, inverse_func=lambda x: x * np.nan, check_inverse=False
    )
    with refused("one finite gain a row"):
        policy(FORMULA, frame, rule=broken).fit()
