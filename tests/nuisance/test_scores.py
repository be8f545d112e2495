import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from surrpolicy import PolicyError, policy
from surrpolicy.core.rows import Rows
from surrpolicy.core.streams import stream
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.penalised import Training, fit_penalised, least_squares
from tests.oracles import experiment, gains

FORMULA = "y ~ a | x1 + x2"


def folds_of(data, count=5, seed=0):
    rank = data.groupby("a").cumcount().to_numpy()
    return Folds.draw(count, stream(seed, "folds").spawn(1)[0]).fold({"rank": rank})


def looped_scores(data, fold, outcome, propensity):
    x, psi = data[["x1", "x2"]], np.empty((2, len(data)))
    for held in (fold == f for f in np.unique(fold)):
        chance = propensity.fit(x[~held], data["a"][~held]).predict_proba(x[held])
        for arm in (0, 1):
            train = ~held & (data["a"] == arm)
            mu = outcome.fit(x[train], data["y"][train]).predict(x[held])
            psi[arm, held] = mu + (data["a"][held] == arm) * (data["y"][held] - mu) / chance[:, arm]
    return psi


@pytest.mark.parametrize("count", [2, 5, 7])
def test_folds_are_balanced_within_each_arm(count):
    data = experiment(997)
    sizes = pd.crosstab(data["a"], folds_of(data, count))
    assert sizes.shape == (2, count)
    assert (sizes.max(axis=1) - sizes.min(axis=1) <= 1).all()
    assert (folds_of(data, count) != folds_of(data, count, seed=1)).mean() > 0.4


def test_scores_equal_a_plain_loop_with_the_same_estimators():
    data, outcome = experiment(), make_pipeline(StandardScaler(), LinearRegression())
    models = {"outcome_model": outcome, "propensity_model": LogisticRegression()}
    scores = policy(FORMULA, data, cost="w", **models).fit("paper", folds=5).scores
    assert not hasattr(outcome[-1], "coef_")
    psi0, psi1 = looped_scores(data, folds_of(data), *models.values())
    np.testing.assert_allclose(scores, np.column_stack([psi1 - data["w"], psi0]), atol=1e-10)


def test_a_known_propensity_is_used_as_given():
    data, zero = experiment(), DummyRegressor(strategy="constant", constant=0)
    scores = policy(FORMULA, data, propensity="p", outcome_model=zero).fit().scores
    np.testing.assert_allclose(scores["psi1"], data["a"] * data["y"] / data["p"])


def test_a_classifier_of_a_binary_outcome_gives_probabilities():
    data = experiment().assign(y=lambda d: d["y"] > 0)
    fits = [
        policy(FORMULA, data, outcome_model=m).fit() for m in (DummyClassifier(), DummyRegressor())
    ]
    np.testing.assert_allclose(fits[0].scores, fits[1].scores)


def test_the_seed_reaches_estimators_inside_pipelines():
    forest = make_pipeline(StandardScaler(), RandomForestRegressor(3, min_samples_leaf=20))
    model = policy(FORMULA, experiment(), outcome_model=forest)
    first, again, other = (gains(model.fit(seed=s, n_jobs=j)) for s, j in ((1, 1), (1, 2), (2, 1)))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_an_estimator_that_cannot_take_weights_is_refused():
    with pytest.raises(PolicyError, match="sample_weight"):
        policy(FORMULA, experiment(), weights="w", outcome_model=KNeighborsRegressor())


def test_repeats_steady_the_answer():
    model = policy(FORMULA, experiment(300))
    one, many = (
        np.std([gains(model.fit(repeats=r, seed=s)).mean() for s in range(12)]) for r in (1, 9)
    )
    assert many < 0.6 * one


def default_models(treated_odds):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 6)) * [1, 10, 1, 1, 1, 0.1]
    treated = rng.random(4000) < expit(treated_odds + x[:, 0] - 0.1 * x[:, 1])
    columns = {
        "x": x,
        "treated": treated,
        "outcome": x[:, 0] + rng.normal(size=4000),
        "rank": np.arange(4000),
    }
    folds = Folds.draw(5, rng)
    training = Training(
        rows=Rows.from_columns(columns),
        features=lambda block: np.column_stack([np.ones(len(block["x"])), block["x"]]),
        folds=folds,
        uses=1 - np.eye(5),
    )
    fitted = fit_penalised(training, ["outcome", "treated"])
    coef = {"mu1": fitted["outcome"][1, 0], "propensity": fitted["treated"][0, 0]}
    train = folds.fold(columns) != 0
    return coef, x[train], treated[train], columns["outcome"][train]


def test_the_default_outcome_model_is_scikit_learns_lasso_on_its_training_rows():
    coef, x, treated, y = default_models(0)
    x, y = x[treated], y[treated]
    standard, ours = x / x.std(axis=0), coef["mu1"][1:] * x.std(axis=0)

    def theirs(alpha):
        return Lasso(alpha, tol=1e-12).fit(standard, y).coef_

    alpha = brentq(lambda alpha: theirs(alpha)[0] - ours[0], 1e-5, 0.5)
    np.testing.assert_allclose(ours, theirs(alpha), atol=1e-5)


@pytest.mark.parametrize("treated_odds", [0, -4])
def test_the_default_propensity_meets_the_l1_logits_optimality_conditions(treated_odds):
    coef, x, treated, _ = default_models(treated_odds)
    intercept, *slopes = coef["propensity"]
    residual = treated - expit(intercept + x @ slopes)
    pull = (x - x.mean(axis=0)).T @ residual / x.std(axis=0) / len(x)
    active, penalty = np.abs(slopes) > 1e-9, abs(pull[0])
    assert active[:2].all()
    assert abs(residual.mean()) < 1e-4
    np.testing.assert_allclose(pull[active], penalty * np.sign(slopes)[active], atol=2e-4)
    assert (np.abs(pull[~active]) < penalty + 2e-4).all()


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_smooth_confounding_biases_linear_nuisances_but_not_the_default():
    rng = np.random.default_rng(0)
    x, z1, z2 = rng.normal(size=(3, 60_000))
    confounder = z1**2 + z1 * z2
    a = rng.random(60_000) < expit(0.3 * confounder - 0.3)
    data = pd.DataFrame(
        {"y": confounder + rng.normal(size=60_000), "a": a, "x": x, "z1": z1, "z2": z2}
    )
    model = policy("y ~ a | x | z1 + z2", data)
    default, linear = (
        model.fit(m).value_ci(0.01, "nobody", "everyone") for m in ("calibrated", "paper")
    )
    assert default.lower < 0 < default.upper
    assert linear.lower > 0.5


@pytest.mark.parametrize("levels", [8, 120])
def test_a_categorical_control_undoes_stratified_assignment(levels):
    rng = np.random.default_rng(0)
    stratum, shift = rng.integers(0, levels, 12_000), rng.uniform(-1, 1, levels)
    a = rng.random(12_000) < expit(shift[stratum])
    y = 3 * shift[stratum] + 0.5 * a + rng.normal(size=12_000)
    data = pd.DataFrame({"y": y, "a": a, "x": rng.random(12_000), "stratum": stratum})
    effect = policy("y ~ a | x | C(stratum)", data).fit().value_ci(0.01, "nobody", "everyone")
    assert effect.lower < 0.5 < effect.upper < 0.6


def average_effect(formula, data, **options):
    results = policy(formula, data, k="linear", **options).fit()
    return results.value_ci(rule="everyone", relative_to="nobody")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [np.log, np.sqrt, lambda income: np.minimum(income, 50)])
def test_a_skewed_confounder_needs_no_transform(shape, sign):
    rng = np.random.default_rng(0)
    level = rng.normal(size=20_000)
    income, a = np.exp(1.5 * level), rng.logistic(size=20_000) < 0.8 * level
    y = shape(income) / shape(income).std() + rng.normal(size=20_000)
    data = pd.DataFrame({"y": y, "a": a, "x": rng.random(20_000), "income": 100 + sign * income})
    effect = average_effect("y ~ a | x | income", data)
    assert abs(effect.estimate) < 3 * effect.se < 0.06


def many_controls(rng, n, count, pull, odds=1.0):
    x = rng.normal(size=(n, count))
    index = x.sum(axis=1) / np.sqrt(count)
    a = rng.logistic(size=n) < pull * index + np.log(odds)
    data = pd.DataFrame(x).add_prefix("x")
    formula = "y ~ a | x0 | " + " + ".join(data.columns[1:])
    return formula, data.assign(a=a, y=index * (1 + a) + rng.normal(size=n))


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
@pytest.mark.parametrize(("n", "odds"), [(200, 1), (90, 1), (400, 0.12)])
def test_many_faint_confounders_leave_no_bias_in_a_small_study(n, odds):
    rng = np.random.default_rng(0)
    studies = [many_controls(rng, n, 12, 0.6, odds) for _ in range(25)]
    naive = np.mean([np.diff(data.groupby("a")["y"].mean()) for _, data in studies])
    assert abs(np.mean([average_effect(*study).estimate for study in studies])) < naive / 5


@pytest.mark.parametrize("shared", [False, True])
def test_unpenalised_slopes_are_least_squares(shared):
    _, data = many_controls(np.random.default_rng(0), 100, 3, 1)
    matrix, arms = sm.add_constant(data[["x0", "x1", "x2"]].to_numpy()), (~data["a"], data["a"])
    gram = np.array([matrix[rows].T @ matrix[rows] for rows in arms])
    linear = np.array([data["y"][rows] @ matrix[rows] for rows in arms])
    pooled = sm.OLS(data["y"], np.column_stack([matrix, data["a"]])).fit().params.to_numpy()
    design = sm.add_constant(matrix @ pooled[:4]) if shared else matrix
    for coef, rows in zip(least_squares(gram, linear, shared=shared), arms, strict=True):
        oracle = sm.OLS(data["y"][rows], design[rows]).fit()
        np.testing.assert_allclose(matrix @ coef, oracle.predict(design), atol=1e-6)


def test_too_few_rows_for_the_controls_are_refused_unless_the_propensity_is_known():
    formula, data = many_controls(np.random.default_rng(0), 100, 60, 0)
    with pytest.raises(PolicyError, match=r"too few to adjust.*60 columns.*propensity="):
        average_effect(formula, data)
    assert average_effect(formula, data, propensity=0.5).se < 0.5


def test_a_small_arm_is_refused_only_if_it_is_unlike_the_other():
    alike, unlike = (many_controls(np.random.default_rng(0), 400, 30, p, 0.08) for p in (0, 1.5))
    assert average_effect(*alike).se < 0.4
    with pytest.raises(PolicyError, match="too few to adjust"):
        average_effect(*unlike)


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_the_propensity_of_a_small_trial_does_not_run_away():
    rng = np.random.default_rng(0)
    errors = [average_effect(*many_controls(rng, 100, 10, 0)).se for _ in range(60)]
    assert max(errors) < 3 * np.median(errors)
