"""A quick version of studies/calibration.py, and proof that it can fail."""

import numpy as np
import pytest

from surrpolicy import PolicyResults
from surrpolicy.rules.sieve import leave_out, sign_flip
from surrpolicy.simulation import treatment_design

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def shortfalls(n, replications, checks, k=3, **stresses):
    """The checks whose error rate under no effect is over 5% by 2.5 Monte Carlo errors."""
    design, errors = treatment_design("none", **stresses), dict.fromkeys(checks, 0)
    for seed in range(replications):
        results = design.fit(design.sample(n, seed), {"k": k}, seed=seed)
        for check in checks:
            errors[check] += check(results, design)
    limit = 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / replications)
    return {check.__name__ for check, count in errors.items() if count / replications > limit}


def band(results, design):
    return (results.band(design.at).frame["verdict"] != "undecided").any()


def value(results, design):
    lower, upper = results.value_ci(relative_to="nobody")
    return not lower <= 0 <= upper


def everyone(results, design):
    return results.test_against("everyone").pvalue <= 0.05


def random(results, design):
    return results.test_against("random").pvalue <= 0.05


def coefficients(results, design):
    return (results.pvalues < 0.05).mean()


def test_no_effect_anywhere_is_not_mistaken_for_one():
    assert not shortfalls(1000, 150, [band, value, everyone])


def test_nor_with_a_rare_outcome_and_few_treated():
    assert not shortfalls(500, 100, [band, value, everyone], outcome="binary", treated=0.15)


def test_nor_in_thin_tails():
    assert not shortfalls(250, 150, [band, coefficients], k=4, covariates="skewed")


def test_nor_after_tuning_the_smoothness():
    assert not shortfalls(1000, 200, [random], k="auto", outcome="binary", treated=0.15)


def test_the_check_fails_without_the_leverage_correction(monkeypatch):
    monkeypatch.setattr(leave_out, "_inflate", lambda block, reach, first, second: first)
    assert "coefficients" in shortfalls(250, 150, [coefficients], k=4, covariates="skewed")


def test_the_check_fails_without_the_sign_flip_null(monkeypatch):
    monkeypatch.setattr(PolicyResults, "_null_statistics", lambda *arguments: None)
    assert shortfalls(1000, 50, [everyone])


def test_the_check_fails_if_the_flips_ignore_the_odds(monkeypatch):
    for name in ("unit_odds", "row_odds"):
        monkeypatch.setattr(sign_flip, name, lambda block: np.ones(len(block["odds"])))
    assert shortfalls(500, 40, [everyone], outcome="binary", treated=0.15)
