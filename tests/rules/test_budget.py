import numpy as np
import pandas as pd
import pytest

from surrpolicy import datasets, policy
from surrpolicy.simulation import treatment_design
from tests.oracles import experiment

FORMULA = "y ~ a | x1 + x2"


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"k": "auto"}, {"loss": "squared"}])
@pytest.mark.parametrize("budget", [0.05, 0.3])
def test_a_binding_budget_is_met_and_never_exceeded(budget, options):
    results = policy(FORMULA, experiment(2000), budget=budget, **options).fit()
    assert budget - 0.003 < results.share_treated <= budget + 1e-12
    assert results.shadow_price > 0


def test_a_budget_acts_as_a_cost_and_a_slack_one_as_nothing():
    data = experiment(2000)
    tight = policy(FORMULA, data, k=3, budget=0.2).fit()
    costly = policy(FORMULA, data, k=3, cost=tight.shadow_price).fit()
    np.testing.assert_allclose(tight.params, costly.params, atol=1e-8)
    slack, free = policy(FORMULA, data, budget=0.95).fit(), policy(FORMULA, data).fit()
    np.testing.assert_allclose(slack.params, free.params, atol=1e-10)


def test_a_budget_goes_to_large_effects_and_not_to_certain_ones():
    data, rng = experiment(20_000), np.random.default_rng(1)
    noisy = data["x1"] > 0.5
    data["y"] = data["a"] * np.where(noisy, 1.0, 0.4) + rng.normal(0, np.where(noisy, 3, 0.1))
    results = policy("y ~ a | x1", data, budget=0.3, k=4).fit()
    assert noisy[results.decide() == 1].mean() > 0.95


def test_rows_tied_at_the_edge_are_left_out_in_sample_and_held_out():
    data = datasets.job_training().assign(edu=lambda d: d["edu"].clip(11, 13))
    results = policy("y ~ a | edu", data, budget=0.5).fit()
    assert results.decide().eq(1).equals(data["edu"] == 11)
    value = results.value_ci(relative_to="nobody")
    assert value.held_out == pytest.approx(value.estimate)
    assert "tie at its edge" in " ".join(results.summary().as_text().split())


@pytest.mark.parametrize("k", [3, "auto"])
def test_the_held_out_value_is_nearly_unbiased_when_every_row_is_near_the_edge(k):
    # With a constant effect of 0.3, any rule that treats a quarter gains 0.075.
    design, errors = treatment_design(0.3, budget=0.25), []
    for seed in range(40):
        value = design.fit(design.sample(1000, seed), {"k": k}).value_ci(relative_to="nobody")
        errors.append((value.held_out - 0.075) / value.se)
    assert abs(np.mean(errors)) < 1


def test_a_tight_budget_does_not_rule_out_people_who_gain_as_much_as_the_rest():
    design, wrong = treatment_design(0.3, budget=0.05), 0
    for seed in range(200):
        band = design.fit(design.sample(1000, seed), {"k": 2}).band(design.at, side="upper")
        wrong += (band.frame["upper"] < 0).any()
    assert wrong <= 14


def test_the_interval_reaches_what_a_lottery_at_the_edge_would_gain():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.random(20_000) < 0.5, "x": rng.random(20_000) < 0.2})
    data["y"] = data["a"] * (1 + data["x"]) + rng.normal(size=20_000)
    value = policy("y ~ a | x", data, budget=0.5).fit().value_ci(relative_to="nobody")
    assert value.lower < 0.2 * 2 < 0.2 * 2 + 0.3 * 1 < value.upper < 0.8
    assert value.lower > 0.35, "A clear choice of cell is not doubted."


def test_picking_the_luckiest_cells_is_not_taken_for_a_gain():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        data = pd.DataFrame({"a": rng.random(1000) < 0.5, "cell": rng.integers(10, size=1000)})
        data["y"] = 0.4 * data["a"] + rng.normal(size=1000)
        results = policy("y ~ a | C(cell)", data, budget=0.35, propensity=0.5).fit()
        value = results.value_ci(relative_to="nobody")
        covered.append(value.lower <= 0.4 * results.share_treated <= value.upper)
        assert value.test(value.lower - 1e-7).pvalue < 0.05 <= value.test(value.lower + 1e-7).pvalue
    assert np.mean(covered) >= 0.93
