"""Real studies, against least squares, the figures published with the data, and DoubleML."""

import importlib.util
import os

import pandas as pd
import pytest

from studies import real_data
from studies.real_data import STUDIES
from surrpolicy import PolicyError, datasets, maxscore, policy, utility

DIFFERENCES = {
    "401(k)": 19_559,
    "STAR": 13.90,
    "Kenya": 0.138,
    "Oregon, enrolment": 0.259,
    "Oregon, visits": 0.649,
    "ACTG 175": 46.81,
    "Hillstrom": 0.77,
    "NSW": 1_794.34,
}


@pytest.mark.parametrize("name", [name for name in STUDIES if name != "401(k)"])
def test_an_experiment_agrees_with_its_difference_in_means(shared_data, name):
    study = STUDIES[name]
    data = study.load(shared_data)
    difference, plain_se = real_data.difference_in_means(study, data)
    assert difference == pytest.approx(DIFFERENCES[name], rel=0.005)
    estimate, se = real_data.ours(study, data)
    # STAR's shares vary by school, which the plain difference ignores.
    assert abs(estimate - difference) < (1.5 if name == "STAR" else 0.75) * plain_se
    assert 0.7 * plain_se < se < 1.1 * plain_se


def test_ignoring_the_schools_of_kenya_understates_the_error(shared_data):
    study = STUDIES["Kenya"]
    data = study.load(shared_data)
    assert real_data.ours(study, data)[1] == pytest.approx(0.077, abs=0.005)
    assert real_data.gain_of_treating_everyone(policy(study.formula, data).fit())[1] < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_adjustment_removes_most_of_the_raw_401k_gap_whatever_the_split(shared_data, seed):
    study = STUDIES["401(k)"]
    data = study.load(shared_data)
    raw, _ = real_data.difference_in_means(study, data)
    assert raw == pytest.approx(DIFFERENCES["401(k)"], abs=1)
    estimate, se = real_data.gain_of_treating_everyone(policy(study.formula, data).fit(seed=seed))
    # DoubleML gives about 8,200, with a standard error of 1,200.
    assert 7_000 < estimate < 9_400
    assert se < 1_500


def test_nsw_with_cps_controls_is_refused_until_trimmed(shared_data):
    data = pd.read_csv(shared_data / "nsw_cps.csv")
    with pytest.raises(PolicyError, match=r"lack overlap.*trim=True"):
        policy(real_data.NSW, data).fit()
    trimmed = policy(real_data.NSW, data, trim=True).fit()
    estimate, se = real_data.gain_of_treating_everyone(trimmed)
    assert trimmed.nobs < 0.1 * len(data)
    assert abs(estimate - DIFFERENCES["NSW"]) < 2 * se
    # About as many rows are left as the experiment has, whose standard error is 671.
    assert se < 2 * 671


def test_mode_choice_comes_near_the_best_linear_rule(shared_data):
    data = pd.read_csv(shared_data / "horowitz_mode_choice.csv")
    res = maxscore("auto ~ dcost + cars + dovtt + divtt", data, k="linear").fit()
    right = (res.decide() == data["auto"]).sum()
    assert res.value_ci().estimate * len(data) == pytest.approx(right)
    assert 745 <= right <= 765
    assert res.value_ci(rule="everyone").estimate * len(data) == pytest.approx(707)


def test_a_credit_rule_costs_less_than_refusing_everyone(shared_data):
    data = pd.read_csv(shared_data / "german_credit.csv")
    payoff = {(1, 1): 0, (1, 0): -1, (0, 1): -5, (0, 0): 0}
    res = utility("bad ~ checking + duration + credit_history", data, payoff, k="linear").fit()
    costs = [-len(data) * res.value_ci(rule=rule).estimate for rule in ("everyone", "nobody")]
    assert costs == pytest.approx([700, 1500])
    assert -len(data) * res.value_ci().held_out < 700
    assert res.test_against("everyone").pvalue < 0.05


@pytest.mark.peers
def test_the_scores_of_doubleml_give_its_estimate_and_standard_error():
    if importlib.util.find_spec("doubleml") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the bench extra")
    study = real_data.Study("", "y ~ a | edu + earn", {"propensity": 2 / 3})
    peer = real_data.fit_doubleml(study, datasets.job_training(2000))
    estimate, se = real_data.from_doubleml_scores(peer)
    assert estimate == pytest.approx(peer.coef[0], rel=1e-10)
    # Only the divisor of the variance may differ: n or n - 1.
    assert se == pytest.approx(peer.se[0], rel=1 / 2000)
