"""A user's estimators, against the same ones fitted by hand."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    HistGradientBoostingRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import (
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    RANSACRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, RepeatedKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from surrpolicy.nuisance.estimators import check_estimator, fit_estimator
from tests.formula.cases import model, refused, study

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

DATA = study(300)
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 2)), columns=["u", "v"])
# Four rows in five have the outcome 0, and nearly all the weight is on the others.
Y = 1 * (np.arange(300) % 5 == 0)
W = np.where(Y, 100.0, 1.0)


def scores(covariates="edu + earn", data=DATA, **options):
    res = model("policy", data, covariates, k="linear", **options).fit(folds=2)
    return res.scores[["psi0", "psi1"]].to_numpy()


def scaled(last):
    return Pipeline([("scale", StandardScaler()), ("last", last)])


def members(kind):
    return [("one", kind()), ("two", kind(fit_intercept=True))]


COMPOSITES = {
    "pipeline": scaled(Ridge()),
    "stack": StackingRegressor(members(Ridge), cv=2),
    "vote": VotingRegressor(members(Ridge)),
    "target": TransformedTargetRegressor(scaled(Ridge()), transformer=StandardScaler()),
    "search": GridSearchCV(scaled(Ridge()), {"last__alpha": [1, 2]}, cv=2),
    "search last": scaled(GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2, scoring="r2")),
    "lasso": scaled(LassoCV(cv=2)),
    "ridge": scaled(RidgeCV()),
    "bag": BaggingRegressor(Ridge(), n_estimators=3),
    "boost": scaled(AdaBoostRegressor(DummyRegressor(), n_estimators=1)),
    "histogram": scaled(HistGradientBoostingRegressor(max_iter=2)),
    "ransac": scaled(RANSACRegressor(residual_threshold=9, min_samples=0.9)),
    "lightgbm": scaled(LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1)),
    "xgboost": scaled(XGBRegressor(n_estimators=20, max_depth=1, n_jobs=1)),
    "logit": scaled(LogisticRegressionCV(Cs=2, cv=2)),
    "stacked logits": StackingClassifier(members(LogisticRegression), cv=2),
    "voting logits": VotingClassifier(members(LogisticRegression), voting="soft"),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", COMPOSITES)
def test_weights_reach_every_kind_of_estimator(name, routing):
    check_estimator("model", COMPOSITES[name], weighted=True)
    for weight in (None, W):
        with sklearn.config_context(enable_metadata_routing=routing):
            fitted = fit_estimator("model", COMPOSITES[name], X, Y, seed=0, weight=weight)
        made = fitted.predict_proba(X)[:, 1] if "logit" in name else fitted.predict(X)
        assert made.mean() == pytest.approx(np.average(Y, weights=weight), abs=0.08)


def test_a_vote_among_equals_gives_the_scores_of_one():
    pair = {"outcome_model": Ridge(), "propensity_model": LogisticRegression()}
    votes = dict(zip(pair, (COMPOSITES["vote"], COMPOSITES["voting logits"]), strict=True))
    np.testing.assert_allclose(scores(weights="w", **votes), scores(weights="w", **pair))


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", ["r2"]])
def test_a_search_over_a_pipeline_is_tuned_with_the_weights(scoring):
    constant = scaled(DummyRegressor(strategy="constant", constant=0))
    refit = "r2" if isinstance(scoring, list) else True
    search = GridSearchCV(constant, {"last__constant": [0, 1]}, scoring=scoring, refit=refit)
    assert fit_estimator("model", search, X, Y, seed=0).predict(X)[0] == 0
    assert fit_estimator("model", search, X, Y, seed=0, weight=W).predict(X)[0] == 1


def test_what_would_ignore_the_weights_is_refused():
    with refused("KNeighborsRegressor", "sample_weight"):
        scores(outcome_model=VotingRegressor([("k", KNeighborsRegressor())]), weights="w")
    search = GridSearchCV(scaled(AdaBoostRegressor()), {"last__n_estimators": [1]})
    with refused("tuned without the weights", "AdaBoostRegressor"):
        scores(outcome_model=search, weights="w")
    search = GridSearchCV(Ridge(), {"alpha": [1]}, scoring=lambda model, x, y: 0)
    with refused("make_scorer"):
        scores(outcome_model=search, weights="w")


class MixinLast(BaseEstimator, ClassifierMixin):
    def fit(self, x, y):
        self.model_ = LogisticRegression().fit(x, y)
        return self

    def predict(self, x):
        return self.model_.predict(x)

    def predict_proba(self, x):
        return self.model_.predict_proba(x)


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_a_model_with_probabilities_is_asked_for_them(wrap):
    expected = scores(propensity_model=LogisticRegression())
    np.testing.assert_allclose(scores(propensity_model=wrap(MixinLast())), expected)


def test_hard_labels_are_never_used():
    with refused("without predict_proba"):
        scores(propensity_model=make_pipeline(SVC()))


@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(Ridge(), {"alpha": [1]}, cv=ShuffleSplit(2)),
        GridSearchCV(Ridge(), {"alpha": [1]}, cv=RepeatedKFold(n_splits=2, n_repeats=1)),
        GridSearchCV(scaled(Ridge()), [{"last": [ExtraTreeRegressor()]}], cv=2),
    ],
)
def test_one_seed_fixes_splitters_and_candidates(search):
    before = repr(search)
    first, again, other = (
        fit_estimator("model", search, X, X.u * X.v, seed=seed).best_score_ for seed in (0, 0, 1)
    )
    assert first == again != other
    assert repr(search) == before


@pytest.mark.parametrize("weight", [None, W])
def test_a_group_splitter_gets_the_groups(weight):
    search = GridSearchCV(scaled(DecisionTreeRegressor(random_state=0)), {}, cv=GroupKFold(3))
    groups = RNG.integers(9, size=300)
    fitted = fit_estimator("model", search, X, Y, seed=0, weight=weight, groups=groups)
    by_hand = []
    for train, test in GroupKFold(3).split(X, Y, groups):
        w = np.ones(300) if weight is None else weight
        tree = clone(search.estimator).fit(X.iloc[train], Y[train], last__sample_weight=w[train])
        by_hand.append(tree.score(X.iloc[test], Y[test], sample_weight=w[test]))
    assert fitted.best_score_ == pytest.approx(np.mean(by_hand))


def test_the_clusters_are_the_groups():
    search = GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=GroupKFold(3))
    with refused("cluster="):
        scores(outcome_model=search)
    expected = scores(outcome_model=Ridge(), cluster="village")
    np.testing.assert_allclose(scores(outcome_model=search, cluster="village"), expected)


def test_scikit_learns_settings_reach_the_threads():
    by_name = ColumnTransformer([("kept", FunctionTransformer(), ["edu", "earn"])])
    pipeline = make_pipeline(StandardScaler(), by_name, LinearRegression())
    with sklearn.config_context(transform_output="pandas"):
        found = model("policy", DATA, k="linear", outcome_model=pipeline).fit(folds=2, n_jobs=2)
    expected = scores(outcome_model=LinearRegression())
    np.testing.assert_allclose(found.scores[["psi0", "psi1"]], expected)


@pytest.mark.parametrize(
    ("regressor", "classifier", "quiet"),
    [(LGBMRegressor, LGBMClassifier, {"verbose": -1}), (XGBRegressor, XGBClassifier, {})],
)
def test_boosters_take_any_label(regressor, classifier, quiet):
    settings = {"n_estimators": 3, "n_jobs": 1, **quiet}
    models = {"outcome_model": regressor(**settings), "propensity_model": classifier(**settings)}
    labels = np.array(["a $10,000-19,999", "b < c", "b [ c", "b_{_c"])
    data = DATA.assign(pay=labels[DATA.kids], plain=np.array([*"abcd"])[DATA.kids])
    data = data.assign(low=DATA.earn < 0)
    np.testing.assert_array_equal(
        scores("edu | pay + I(earn < 0) + bs(w, df=3)", data, **models),
        scores("edu | plain + low + bs(w, df=3)", data, **models),
    )
