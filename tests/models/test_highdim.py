import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from surrpolicy import PolicyError, highdim_policy, policy


def trial(n=60, p=80, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x").assign(a=rng.integers(0, 2, n))
    return df.assign(y=df.x2 + 3 * df.a * (df.x0 - df.x1) + rng.normal(size=n))


def fit(df, formula="y ~ a | .", **options):
    return highdim_policy(formula, df, **options).fit(folds=3)


def slides(df, chance):
    d = 2 * df.a - 1
    return np.sign(df.y) * d, df.y.abs() / (d * chance + (1 - d) / 2)


def share_of_best(res, new):
    effect = new.x0 - new.x1
    return (effect * (2 * res.decide(new) - 1)).sum() / effect.abs().sum()


def test_gd_is_the_logit_with_the_slides_labels_and_weights():
    df = trial(200, 3)
    df = df.assign(x0=100 * df.x0 + 7, e=np.where(df.x1 > 0, 0.45, 0.6), w=1 + (df.x2 > 0))
    label, weight = slides(df, df.e)
    x = sm.add_constant(df[["x0", "x1", "x2"]])
    logit = sm.GLM(label > 0, x, family=sm.families.Binomial(), var_weights=weight * df.w).fit()
    res = fit(df, solver="gd", propensity="e", weights="w")
    np.testing.assert_allclose(res.params, logit.params, rtol=1e-4)
    np.testing.assert_allclose(res.predict(), x @ res.params.to_numpy())


@pytest.mark.parametrize("intercept", [False, True])
def test_max_margin_is_the_svm_and_the_limit_of_gd(intercept):
    df = trial(40).set_axis(range(100, 140))
    formula, options = f"y ~ a | . {'+' if intercept else '-'} 1", {"standardize": False}
    label, x = slides(df, 0.5)[0].to_numpy(), df.filter(like="x").to_numpy()
    x = np.column_stack([np.ones((40, int(intercept))), x])
    svm = SVC(kernel="linear", C=1e9, tol=1e-9).fit(np.vstack([x, -x]), np.r_[label, -label])
    res = fit(df, formula, solver="max-margin", propensity=0.5, **options)
    np.testing.assert_allclose(res.params, svm.coef_[0], atol=1e-5)
    assert res.norm == pytest.approx(np.linalg.norm(svm.coef_), rel=1e-4)
    assert res.margin == pytest.approx(1 / res.norm)
    assert set(res.support_vectors.index) == set(100 + svm.support_ % 40)
    path = fit(df, formula, solver="gd", propensity=0.5, steps=5000, **options).path()
    cosine = path.params @ svm.coef_[0] / np.linalg.norm(path.params, axis=1) / res.norm
    np.testing.assert_allclose(path.frame["cosine"], cosine, atol=1e-4)
    assert cosine.iloc[0] < 0.8 < 0.95 < cosine.iloc[-1]


def test_auto_beats_the_slides_estimator():
    df, new = trial(100, 120), trial(1000, 120, seed=1)
    auto, gd = (share_of_best(fit(df, solver=solver), new) for solver in ("auto", "gd"))
    assert auto > 0.9 > 0.7 > gd


def test_random_features_bend_the_rule():
    df, new = trial(400, 3), trial(1000, 3, seed=1)
    df["y"] += 3 * df.a * (df.x0**2 - 1 - df.x0 + df.x1)
    best = new.x0**2 > 1
    options = ({}, {"random_features": 60}, {"random_features": 60, "activation": "identity"})
    line, relu, identity = ((fit(df, **o).decide(new) == best).mean() for o in options)
    assert max(line, identity) < 0.75
    assert relu > 0.88


def test_a_tree_gets_the_scores_signs_and_sizes_in_the_datas_units():
    df = trial(200, 3).assign(x0=lambda d: 1000 * d.x0)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    res = fit(df, solver=tree)
    gain, x = res.scores.psi1 - res.scores.psi0, df[res.term_names].to_numpy()
    assert not hasattr(tree, "tree_")
    tree.fit(x, gain > 0, sample_weight=gain.abs())
    np.testing.assert_allclose(res.classifier.tree_.threshold, tree.tree_.threshold)
    np.testing.assert_array_equal(res.decide(), tree.predict(x))


@pytest.mark.skipif(
    not has_fit_parameter(MLPClassifier, "sample_weight"), reason="scikit-learn 1.7"
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_in_a_pipeline_is_seeded_by_the_fit():
    network = MLPClassifier(hidden_layer_sizes=4, solver="lbfgs", alpha=1, max_iter=30)
    df, solver = trial(200, 3), make_pipeline(StandardScaler(), network)
    first, second = fit(df, solver=solver), fit(df, solver=solver)
    pd.testing.assert_series_equal(first.predict(), second.predict())
    assert share_of_best(first, trial(500, 3, seed=1)) > 0.9


@pytest.mark.parametrize("solver", ["auto", "gd", "max-margin"])
def test_units_labels_and_redundant_columns_change_nothing(solver):
    df = trial().assign(w=np.tile([1.0, 2.0], 30))
    plain = fit(df, solver=solver, weights="w")
    other = df.assign(x0=1e6 * df.x0 + 5, y=-100 * df.y, w=100 * df.w, one=1, twin=2 * df.x3)
    other["a"] = df.a.map({0: "no", 1: "yes"})
    changed = fit(other, solver=solver, weights=other.w, minimize=True)
    np.testing.assert_array_equal(changed.decide() == "yes", plain.decide())
    assert changed.test_against("random").pvalue == pytest.approx(
        plain.test_against("random").pvalue
    )
    assert "one (constant), twin (a copy of x3)" in " ".join(changed.summary().as_text().split())


@pytest.mark.parametrize("options", [{}, {"solver": "gd", "scores": "aipw"}])
def test_doubly_robust_rules_ignore_the_outcomes_origin(options):
    df = trial()
    shifted = fit(df.assign(y=df.y + 1e6), **options)
    np.testing.assert_allclose(shifted.predict(), fit(df, **options).predict(), atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "gd", DecisionTreeClassifier()])
def test_a_cost_above_every_effect_treats_nobody(solver):
    res = fit(trial(60, 3), solver=solver, cost=1000)
    test = res.test_against("nobody")
    assert (res.share_treated, test.gain, test.pvalue) == (0, 0, 1)


def test_rows_with_a_zero_outcome_carry_no_label():
    df = trial()
    df.loc[:19, "y"] = 0
    assert fit(df, solver="max-margin").support_vectors.index.min() >= 20


@pytest.mark.parametrize(
    ("formula", "options", "names"),
    [
        ("y ~ a | .", {"cost": "c"}, ["Intercept", "x0", "x1", "x2"]),
        ("y ~ a | . - c - x1 - 1", {}, ["x0", "x2"]),
        ("y ~ a | . - (c + x1)", {}, ["Intercept", "x0", "x2"]),
        ("y ~ a | 0 + . | c + x0", {}, ["x1", "x2"]),
        ("y ~ a | x1 | .", {}, ["Intercept", "x1"]),
        ("I(y - c) ~ a | . + np.exp(-x0)", {}, ["Intercept", "x1", "x2", "np.exp(-x0)"]),
    ],
)
def test_the_dot_is_every_column_not_named_elsewhere(formula, options, names):
    df = trial(40, 3).assign(c=np.cos(np.arange(40)))
    assert list(fit(df, formula, **options).params.index) == names


def test_categories_gaps_and_awkward_names():
    df = trial(90, 3).rename(columns={"x2": 7}).set_axis(range(200, 110, -1))
    df["home town"], df["sex"] = np.tile(["A", "B", "C"], 30), np.tile(["f", "m"], 45)
    df.loc[200, "x0"] = np.nan
    res = fit(df)
    x = pd.get_dummies(df, prefix_sep="=").rename(columns=str).assign(Intercept=1)
    assert res.nobs == 89
    assert list(res.params.index[-4:]) == ["home town=A", "home town=B", "home town=C", "sex=m"]
    expected = x[res.params.index].astype(float) @ res.params
    pd.testing.assert_series_equal(res.predict(df.iloc[:, ::-1]), expected, check_names=False)


def test_many_rows_for_each_column_get_the_scores_of_policy():
    df = trial(300, 3)
    expected = policy("y ~ a | x0 + x1 + x2", df, k="linear").fit(folds=3).scores
    pd.testing.assert_frame_equal(fit(df).scores, expected)


def test_a_users_nuisances_make_the_scores():
    df = trial(60, 3)
    zero = DummyRegressor(strategy="constant", constant=0)
    res = fit(df, outcome_model=zero, propensity=0.5)
    np.testing.assert_allclose(res.scores.psi1, 2 * df.a * df.y)
    assert "LogisticRegression" in str(fit(df, propensity_model=LogisticRegression()).summary())


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_lack_of_overlap_is_refused_and_can_be_trimmed():
    df = trial(400, 10)
    df["a"] = 1 * (df.x3 + 0.3 * np.random.default_rng(5).normal(size=400) > 0)
    with pytest.raises(PolicyError, match="lack overlap"):
        fit(df)
    assert 50 < fit(df, trim=True).nobs < 250


def test_the_seed_fixes_the_fit_and_the_model_pickles():
    model = highdim_policy("y ~ a | .", trial(40, 5), random_features=30)
    copy = pickle.loads(pickle.dumps(model))
    first, again, other = (
        model.fit(folds=2),
        copy.fit(folds=2, n_jobs=1),
        model.fit(folds=2, seed=1),
    )
    np.testing.assert_allclose(first.params, again.params)
    assert not np.allclose(first.params, other.params)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (".", {"solver": "svm"}, "Choose from 'auto'"),
        (".", {"solver": "max-margin"}, "No linear rule .* separates"),
        (".", {"solver": LinearRegression()}, "classifier"),
        (".", {"solver": KNeighborsClassifier()}, "takes no sample_weight"),
        (". - 1", {"solver": DecisionTreeClassifier()}, "its own intercept"),
        (".", {"budget": 0.3}, "takes no budget"),
        (".", {"steps": 10}, "belongs to solver='gd'"),
        (".", {"solver": "gd", "steps": 0}, "steps=0"),
        (".", {"solver": "gd", "learning_rate": 2}, "learning_rate=2"),
        (".", {"activation": "tanh"}, "needs random_features"),
        (".", {"random_features": 5, "activation": "rely"}, "Choose from 'relu'"),
        (".", {"scores": "dr"}, "Choose from 'aipw'"),
        (".", {"standardize": "no"}, "True or False"),
        (". - x9", {}, "no column 'x9'"),
        (". +", {}, "without a term"),
        (". * x0", {}, "cannot be interacted"),
        ("x0 * x1", {}, r"Write I\(x0 \* x1\)"),
        (". + y", {}, "is the outcome or the treatment"),
        ("1", {}, "No policy covariate varies"),
        ("x0 | . - 1", {}, "nuisances always have an intercept"),
    ],
)
def test_what_cannot_be_honoured_is_refused(formula, options, message):
    with pytest.raises(PolicyError, match=message):
        fit(trial(100, 3), f"y ~ a | {formula}", **options)


def test_ids_the_papers_method_and_a_dot_without_data_are_refused():
    df = trial(40, 3)
    with pytest.raises(PolicyError, match="looks like an id"):
        fit(df.assign(id=range(40)))
    with pytest.raises(PolicyError, match="method='paper'"):
        highdim_policy("y ~ a | .", df).fit(method="paper")
    y, a, x0 = df.y, df.a, df.x0  # noqa: F841
    assert list(highdim_policy("y ~ a | x0").fit().params.index) == ["Intercept", "x0"]
    with pytest.raises(PolicyError, match="Pass data="):
        highdim_policy("y ~ a | .")


def test_a_dask_frame_is_refused():
    frame = pytest.importorskip("dask.dataframe").from_pandas(trial(40, 3), npartitions=2)
    with pytest.raises(PolicyError, match="no Dask frame"):
        highdim_policy("y ~ a | .", frame)
