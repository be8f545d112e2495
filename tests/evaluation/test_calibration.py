"""Quick versions of the studies. Each safeguard passes a check that fails without it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from surrpolicy import cost_sensitive, highdim_policy, policy
from surrpolicy.evaluation import evaluation, span
from surrpolicy.evaluation.evaluation import Evaluation
from surrpolicy.rules.sieve import estimate, fit, refit, smoothing
from surrpolicy.simulation import treatment_design

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def too_often(errors, level=0.05):
    """Whether an error rate is above its level by 2.5 Monte Carlo errors."""
    return np.mean(errors) > level + 2.5 * np.sqrt(level * (1 - level) / len(errors))


def savings(gain, **columns):
    return pd.DataFrame({"free": 0.0, "gain": gain, **columns})


def gain_over(results, benchmark):
    return results.value_ci(relative_to=benchmark)._value


def test_a_coarse_rule_needs_the_sequence_to_hold_its_size():
    rng, values = np.random.default_rng(0), []
    for _ in range(600):
        data = savings(rng.normal(size=200), x=rng.integers(2, size=200))
        values.append(gain_over(cost_sensitive("free + gain ~ x", data, k=2).fit(), "random"))
    assert not too_often([value.pvalues()[2] <= 0.05 for value in values])
    assert too_often([replace(value, gate=None).pvalues()[2] <= 0.05 for value in values])
    assert np.mean([value.held_out < -3 * value.se for value in values]) < 0.02
    # Where the rule is noise, the plain error of the held-out estimate is too small.
    spread = np.std([value.held_out for value in values])
    assert np.mean([value.plug_in.se for value in values]) < 0.7 * spread
    assert np.mean([value.se for value in values]) > 0.7 * spread


@pytest.mark.parametrize("k", [3, "auto"])
def test_a_rare_outcome_with_a_cost_shows_no_gain(k):
    rng, errors = np.random.default_rng(0), []
    for _ in range(100):
        data = pd.DataFrame({"x": rng.normal(size=800), "a": np.arange(800) % 2})
        data["y"] = rng.random(800) < 0.01 + 0.03 * data["a"]
        results = policy("y ~ a | x", data, k=k, cost=0.03, propensity=0.5).fit()
        errors.append([t.pvalue <= 0.05 for t in results.test_against(["everyone", "nobody"])])
    assert not any(map(too_often, np.transpose(errors)))


def test_a_real_gain_is_found_and_its_interval_is_not_idly_wide():
    design = treatment_design("slope", assignment="known")
    gains = [design.fit(design.sample(1000, seed)).value_ci(0.05, "everyone") for seed in range(40)]
    assert np.mean([gain.test(0).frame.loc["right", "pvalue"] <= 0.05 for gain in gains]) > 0.6
    assert np.mean([(gain.upper - gain.lower) / (3.92 * gain.se) for gain in gains]) < 1.2


def test_a_narrow_rule_needs_the_modelled_noise(monkeypatch):
    def misses():
        rng, errors = np.random.default_rng(0), []
        for _ in range(100):
            data = pd.DataFrame({"x": rng.random(1000), "a": np.arange(1000) % 2})
            data["y"] = rng.random(1000) < 0.01 + 0.05 * data["a"]
            data["y"] = data["y"] * 1.0 - 0.05 * data["a"] * (data["x"] > 0.03)
            model = policy("y ~ a | x", data, propensity=0.5)
            lower, upper = model.evaluate("x < 0.03").value_ci(relative_to="nobody")
            errors.append(not lower <= 0.03 * 0.05 <= upper)
        return errors

    assert not too_often(misses())
    monkeypatch.setattr(span, "_ROWS_FOR_A_VARIANCE", 0)
    assert too_often(misses())


def test_a_rule_that_acts_on_everyone_leaves_room_for_a_better_one(monkeypatch):
    def misses():
        rng, errors = np.random.default_rng(0), []
        for _ in range(60):
            x = rng.random(500)
            data = savings(np.where(x > 0.8, -0.3, 0.6) + 2 * rng.normal(size=500), x=x)
            gain = cost_sensitive("free + gain ~ x", data).fit().value_ci(relative_to="everyone")
            errors.append(gain.upper < 0.2 * 0.3)
        return errors

    assert not too_often(misses())
    monkeypatch.setattr(fit.Minimum, "rivals", lambda self: self.solution.coef[:, None])
    assert too_often(misses())


def test_the_upper_limit_counts_a_budget_that_ties_leave_unspent(monkeypatch):
    data = savings(1 + np.random.default_rng(0).normal(size=4000), x=np.arange(4000) % 2)
    data["gain"] += data["x"]
    model = cost_sensitive("free + gain ~ x", data, budget=0.8, k=2)
    best = 0.5 * 2 + 0.3 * 1
    assert model.fit().value_ci(relative_to="nobody").upper > best
    monkeypatch.setattr(Evaluation, "_with_unspent", lambda self, rule, rival, span: span)
    monkeypatch.setattr(fit.Minimum, "rivals", lambda self: self.solution.coef[:, None])
    assert model.fit().value_ci(relative_to="nobody").upper < best


def test_held_out_rules_meet_the_budget_by_themselves(monkeypatch):
    rng = np.random.default_rng(0)
    data = savings(1 + rng.normal(size=600), x=rng.random(600), z=rng.random(600))
    model = cost_sensitive("free + gain ~ x + z", data, budget=0.2)

    def worst_share():
        rows, own = model.fit()._own
        return max(abs(actions(rows.sample).mean() - 0.2) for actions in own.held_out)

    assert worst_share() < 0.06
    monkeypatch.setattr(refit, "within_budget", lambda coef, *_: coef)
    assert worst_share() > 0.06


def band_errors(replications, n, scale="rule", k=3, **stresses):
    design, errors = treatment_design("none", assignment="known", **stresses), []
    for seed in range(replications):
        results = design.fit(design.sample(n, seed), {"k": k})
        verdicts = results.band(design.at, scale=scale).frame["verdict"]
        errors.append([(verdicts != "undecided").any(), (results.pvalues < 0.05).mean()])
    return np.transpose(errors)


@pytest.mark.parametrize("scale", ["rule", "effect"])
def test_a_band_with_rare_events_needs_its_floor(monkeypatch, scale):
    settings = {"scale": scale, "outcome": "binary", "treated": 0.15}
    assert not too_often(band_errors(60, 400, **settings)[0])
    monkeypatch.setattr(estimate, "_ROWS_PER_TERM", 0)
    assert too_often(band_errors(60, 400, **settings)[0])


def test_coefficients_in_thin_tails_need_the_leverage_correction(monkeypatch):
    assert not any(map(too_often, band_errors(100, 250, k=4, covariates="skewed")))
    monkeypatch.setattr(estimate, "inflate", lambda block, reach, first, second: first)
    assert too_often(band_errors(100, 250, k=4, covariates="skewed")[1])


def test_the_tuned_band_allows_for_what_shrinking_hides(monkeypatch):
    def misses_and_width():
        rng, at, results = np.random.default_rng(0), np.linspace(0.05, 0.95, 19), []
        for _ in range(50):
            x = rng.random(1000)
            data = savings(0.25 * np.sin(12 * x) + 2 * rng.normal(size=1000), x=x)
            band = cost_sensitive("free + gain ~ x", data).fit().band({"x": at}, scale="effect")
            lower, upper = band.frame["lower"], band.frame["upper"]
            missed = not pd.Series(0.25 * np.sin(12 * at)).between(lower, upper).all()
            results.append([missed, (upper - lower).mean()])
        return np.transpose(results)

    misses, width = misses_and_width()
    assert not too_often(misses)
    assert width.mean() < 1.1
    monkeypatch.setattr(smoothing, "_BOLD_SIGNAL_TO_NOISE", 1e-3)
    assert too_often(misses_and_width()[0])


def test_noisy_rows_do_not_drown_what_quiet_ones_show(monkeypatch):
    def share_of_the_quiet_treated():
        rng, shares = np.random.default_rng(0), []
        for _ in range(10):
            x = rng.random(2000)
            gain = np.where(x < 0.3, -0.3, 1.5) + np.exp(5 * x - 0.5) * rng.normal(size=2000)
            results = cost_sensitive("free + gain ~ x", savings(gain, x=x)).fit()
            shares.append(results.decide()[x < 0.25].mean())
        return np.mean(shares)

    with_precision = share_of_the_quiet_treated()
    monkeypatch.setattr(fit, "spread_of_gains", lambda *_: None)
    assert with_precision < 0.05 < 0.15 < share_of_the_quiet_treated()


def test_the_upper_limit_allows_for_a_rule_that_is_still_learning(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(150, 200))).add_prefix("x").assign(a=np.arange(150) % 2)
    data["y"] = data["a"] * data.iloc[:, :4].sum(axis=1) + rng.normal(size=150)
    results = highdim_policy("y ~ a | .", data, propensity=0.5).fit()
    rows, own = results._own
    gain = rows.sample["gains"][:, 0]
    most, fewer = (np.mean(gain * own.in_round(r)(rows.sample)[:, 0]) for r in (0, 1))
    upper = results.value_ci(relative_to="nobody").upper
    monkeypatch.setattr(evaluation, "_LEARNING_LEFT", 0)
    assert 0 < upper - results.value_ci(relative_to="nobody").upper < most - fewer
