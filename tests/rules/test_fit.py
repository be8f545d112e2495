import numpy as np
import pytest
import statsmodels.api as sm

from surrpolicy import cost_sensitive, maxscore, policy
from surrpolicy.rules.learner import Fit
from surrpolicy.rules.sieve.fit import SieveFit
from surrpolicy.simulation import choice_design
from tests.oracles import contrast_fit, design, experiment, gains, logistic_terms, weighted_fit

FORMULA = "y ~ a | x1 + x2"
LOSSES = ["logistic", "exponential", "squared"]


def fitted(data, method="calibrated", **options):
    results = policy(FORMULA, data, k=3, **options).fit(method)
    return results, design(results.params.index, data), gains(results)


def column(results, name):
    return results._record.rows.gather(lambda block: block[name])


@pytest.mark.parametrize("loss", LOSSES)
def test_coefficients_agree_with_statsmodels(loss):
    results, matrix, gain = fitted(experiment(), loss=loss)
    oracle = contrast_fit(loss, matrix, gain)
    np.testing.assert_allclose(results.params, oracle.params, atol=1e-8, rtol=0)


def test_the_default_covariance_is_hc3():
    results, matrix, gain = fitted(experiment(), loss="squared")
    oracle = sm.WLS(np.sign(gain), matrix, np.abs(gain)).fit(cov_type="HC3")
    np.testing.assert_allclose(results.cov_params(), oracle.cov_params(), atol=1e-10)
    np.testing.assert_allclose(results.conf_int(0.1), oracle.conf_int(0.1), atol=1e-9)
    np.testing.assert_allclose(results.pvalues, oracle.pvalues, atol=1e-9)

    results, matrix, gain = fitted(experiment())
    slope, curvature = logistic_terms(matrix, gain, results.params.to_numpy())
    leverage = contrast_fit("logistic", matrix, gain).get_hat_matrix_diag()
    shifts = np.linalg.solve((matrix.T * curvature) @ matrix, matrix.T * slope / (1 - leverage))
    np.testing.assert_allclose(results.cov_params(), shifts @ shifts.T, atol=1e-8)


@pytest.mark.parametrize("clusters", [25, 300])
def test_the_clustered_covariance_is_the_jackknifes(clusters):
    data = experiment().assign(group=np.random.default_rng(1).integers(0, clusters, 600))
    results, matrix, gain = fitted(data, loss="squared", cluster="group", weights="w")
    gain, shifts = gain * data["w"].to_numpy(), []
    for _, rows in data.groupby("group").indices.items():
        rest = ~np.isin(np.arange(600), rows)
        coef = contrast_fit("squared", matrix[rest], gain[rest]).params
        shifts.append(coef - results.params)
    np.testing.assert_allclose(
        results.cov_params(), np.transpose(shifts) @ np.array(shifts), atol=1e-8
    )


@pytest.mark.parametrize("options", [{"k": 3, "loss": x} for x in LOSSES] + [{}, {"budget": 0.2}])
def test_the_shortcut_decides_much_as_real_refits_do(monkeypatch, options):
    model = policy(FORMULA, experiment(1500, effect=0.5), **options)
    results = model.fit()
    quick = results.held_out_treated
    monkeypatch.setattr(SieveFit, "refit", Fit.refit)
    real = model.fit().held_out_treated
    assert (quick != real).mean() < 0.5 * (results.decide() != real).mean()


@pytest.mark.parametrize("loss", LOSSES)
def test_the_papers_method_is_5_1_with_5_10_and_5_11(loss):
    data = experiment()
    results, matrix, _ = fitted(data, "paper", loss=loss, cost=0.2)
    net = data["y"] - 0.2 * data["a"]
    both, signs = np.vstack([matrix, matrix]), np.repeat([1.0, -1.0], len(data))

    def weights(prefix):
        payoffs = column(results, "whole_payoffs") if prefix else results.scores[["psi0", "psi1"]]
        psi0, psi1 = (np.asarray(payoffs).T - net.min()) / np.ptp(net)
        return np.concatenate([psi1.clip(0) + (-psi0).clip(0), (-psi1).clip(0) + psi0.clip(0)])

    fits = []
    for fold in (0, 1):
        rows = np.tile(column(results, "fold") == fold, 2) & (weights("") > 0)
        fits.append(weighted_fit(loss, both[rows], signs[rows], weights("")[rows]).params)
    np.testing.assert_allclose(results.params, np.mean(fits, axis=0), atol=1e-8)

    phi = {"logistic": lambda m: np.log1p(np.exp(-m)), "exponential": lambda m: np.exp(-m)}
    phi = phi.get(loss, lambda m: (1 - m) ** 2)
    g, step = matrix @ results.params.to_numpy(), 1e-4
    below, at, above = (
        (weights("whole_") * phi(signs * np.tile(g + s, 2))).reshape(2, -1).sum(axis=0)
        for s in (-step, 0, step)
    )
    curvature, slope = (above - 2 * at + below) / step**2, (above - below) / (2 * step)
    shifts = np.linalg.solve((matrix.T * curvature) @ matrix, matrix.T * slope)
    np.testing.assert_allclose(results.cov_params(), shifts @ shifts.T, atol=1e-7)


def test_maxscore_with_the_logistic_loss_is_statsmodels_logit():
    data = experiment().assign(chose=lambda d: d["y"] > 0, x2=lambda d: 2000 + 50 * d["x2"])
    linear = maxscore("chose ~ x1 + x2", data, k="linear").fit()
    oracle = sm.Logit(1.0 * data["chose"], sm.add_constant(data[["x1", "x2"]])).fit(disp=0)
    np.testing.assert_allclose(linear.params, oracle.params, atol=1e-8)
    curved = maxscore("chose ~ x1 + x2", data, k=3).fit()
    oracle = sm.Logit(1.0 * data["chose"], design(curved.params.index, data)).fit(disp=0)
    np.testing.assert_allclose(curved.params, oracle.params, atol=1e-8)
    assert curved.value_ci().estimate == pytest.approx(np.trace(oracle.pred_table()) / 600)


def test_the_sieve_finds_a_boundary_that_a_plain_logit_misses():
    choices = choice_design()

    def regret(n, k):
        return np.mean(
            [choices.regret(choices.fit(choices.sample(n, s), {"k": k})) for s in range(3)]
        )

    assert regret(100_000, 3) < regret(1000, 3) / 20
    assert regret(100_000, 3) < regret(100_000, "linear") / 10


def everything(results):
    band, value = results.band().frame, results.value_ci(relative_to="everyone")
    pvalues = results.test_against("random").pvalues["calibrated"]
    return [
        *results.predict(),
        *band["upper"],
        value.lower / value.se,
        value.upper / value.se,
        *pvalues,
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"k": 3}, {"k": "linear", "budget": 0.2}])
def test_the_fit_ignores_units_and_origins(seed, options):
    data = experiment(seed=seed)
    changed = data.assign(y=1e6 - 1e-2 * data["y"], x1=1e7 * data["x1"] + 5, x2=data["x2"] / 1e5)
    results = policy(FORMULA, changed, minimize=True, **options).fit()
    np.testing.assert_allclose(
        everything(results), everything(policy(FORMULA, data, **options).fit()), atol=1e-4
    )


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"cluster": "group"}])
def test_swapping_the_labels_flips_the_rule(options):
    results, swapped = (policy(FORMULA, experiment(), treated=t, **options).fit() for t in (1, 0))
    np.testing.assert_allclose(swapped.predict(), -results.predict(), atol=1e-6)
    assert swapped.decide().equals(results.decide())


def test_whole_number_weights_fit_like_repeated_rows():
    data = experiment().assign(count=lambda d: 1 + d["group"] % 3)
    weighted = cost_sensitive("y + p ~ x1 + x2", data, k=3, weights="count").fit()
    repeated = cost_sensitive(
        "y + p ~ x1 + x2", data.loc[data.index.repeat(data["count"])], k=3
    ).fit()
    np.testing.assert_allclose(weighted.params, repeated.params, atol=1e-8)
    assert weighted.share_treated == pytest.approx(repeated.share_treated)
    assert weighted.value_ci().estimate == pytest.approx(repeated.value_ci().estimate)
