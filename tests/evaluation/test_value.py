import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import norm
from statsmodels.stats.proportion import proportion_confint

from surrpolicy import maxscore, policy
from tests.oracles import experiment, gains

FORMULA = "y ~ a | x1 + x2"


def test_the_papers_interval_and_tests_are_plain_normal_ones():
    results = policy(FORMULA, experiment()).fit("paper")
    acts = results.predict() >= 0
    score = results.scores["psi1"].where(acts, results.scores["psi0"])
    oracle, value = sm.OLS(score, np.ones(600)).fit(cov_type="HC0"), results.value_ci(0.1)
    np.testing.assert_allclose(list(value), oracle.conf_int(0.1).iloc[0])
    assert value.test(0.3).pvalue == pytest.approx(2 * norm.sf(abs(score.mean() - 0.3) / value.se))
    effect = sm.OLS(gains(results), np.ones(600)).fit(cov_type="HC0").conf_int()
    np.testing.assert_allclose(list(results.value_ci(0.05, "nobody", "everyone")), np.ravel(effect))
    gap = gains(results) * (acts - 0.5)
    t = gap.mean() / gap.std(ddof=0) * np.sqrt(600)
    expected = [2 * norm.sf(abs(t)), norm.cdf(t), norm.sf(t)]
    np.testing.assert_allclose(results.test_against("random").pvalues["published"], expected)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("benchmark", [None, "everyone"])
def test_the_interval_holds_both_normal_intervals_and_inverts_its_test(seed, benchmark):
    results = policy(FORMULA, experiment(seed=seed, effect=seed / 4)).fit()
    value = results.value_ci(relative_to=benchmark)
    assert value.lower < min(value.estimate, value.held_out) - 1.5 * value.se
    assert value.upper > value.estimate + 1.5 * value.se
    for limit, inwards in ((value.lower, 1e-7), (value.upper, -1e-7)):
        assert value.test(limit - inwards).pvalue < 0.05 < value.test(limit + inwards).pvalue
    for alpha in (0.5, 0.2, 0.05, 0.001) if benchmark else ():
        above_zero = results.value_ci(alpha, benchmark).lower > 0
        assert above_zero == (results.test_against(benchmark).pvalue < alpha / 2)


def test_a_clustered_weighted_mean_has_the_jackknifes_error():
    data = experiment()
    results = policy(FORMULA, data, cluster="group", weights="w").fit()
    gain, effect = gains(results), results.value_ci(rule="everyone", relative_to="nobody")
    rests = [data["group"] != group for group in range(40)]
    jackknife = np.array([np.average(gain[rest], weights=data["w"][rest]) for rest in rests])
    assert effect.estimate == pytest.approx(np.average(gain, weights=data["w"]))
    assert effect.se == pytest.approx(np.linalg.norm(jackknife - effect.estimate))
    # The limit on the side away from the skew is Student's, on fewer than 40 degrees of freedom.
    assert 2.02 < np.abs(np.subtract(list(effect), effect.estimate)).min() / effect.se < 2.05
    totals = (data["w"] * (gain - effect.estimate)).groupby(data["group"]).sum() / data["w"].sum()
    reach, lean = effect.upper - effect.estimate, (totals**3).sum() / (totals**2).sum()
    assert 2.02 < reach / np.sqrt(effect.se**2 + max(reach * lean, 0)) < 2.05


def test_a_rare_events_interval_reaches_as_far_as_wilsons():
    data = experiment(2000).assign(y=np.arange(2000) % 250 == 0)
    interval = maxscore("y ~ x1", data, k="linear").fit().value_ci(rule="everyone")
    wald, wilson = (proportion_confint(8, 2000, method=name) for name in ("normal", "wilson"))
    assert list(interval) == pytest.approx([wald[0], wilson[1]], rel=0.005)
    assert interval.test(interval.upper).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize("risk", [0.04, 0.1])
def test_intervals_cover_with_a_handful_of_events_in_one_arm(risk):
    covered, rng = [], np.random.default_rng(0)
    for _ in range(200):
        a = np.arange(400) % 10 == 0
        y = rng.random(400) < np.where(a, risk, 0.04)
        data = pd.DataFrame({"y": y, "a": a, "x": rng.random(400)})
        results = policy("y ~ a | x", data, k="linear", propensity=0.1).fit()
        given = results.value_ci(rule="everyone", relative_to="nobody")
        learned, effect = results.value_ci(relative_to="nobody"), risk - 0.04
        plain = abs(given.estimate - effect) <= 1.96 * given.se
        covered.append([plain, *(x.lower <= effect <= x.upper for x in (given, learned))])
    plain, given, learned = np.mean(covered, axis=0)
    assert plain < 0.93 <= min(given, learned)
