import numpy as np
import pytest
from statsmodels.iolib.summary2 import summary_col

from surrpolicy import SeparationWarning, cost_sensitive, datasets, maxscore, policy, utility

PAYOFF = {(1, 1): 0, (1, 0): -1, (0, 1): -2, (0, 0): 0}


@pytest.fixture(scope="module")
def df():
    frame, rng = datasets.job_training(3000), np.random.default_rng(0)
    site = rng.choice(["north", "south", "the eastern coast", "west"], len(frame))
    return frame.assign(site=site, low=1 * (frame["y"] < 9000), fee=0.4, w=rng.uniform(1, 3, 3000))


@pytest.fixture(scope="module")
def res(df):
    return policy("y ~ a | edu + earn", df, cost=774).fit()


def line(table, start):
    return next(text for text in table.as_text().splitlines() if text.startswith(start))


def test_it_leads_with_who_then_the_gain_then_the_terms(df):
    res = policy("y ~ a | edu + earn", df, k=3).fit()
    text = res.summary().as_text()
    assert f"{(res.decide() == 1).sum():,} of 3,000 rows" in text.splitlines()[2]
    assert text.index("Mean edu") < text.index("Treat nobody") < text.index("Intercept")


@pytest.mark.parametrize("benchmark", ["nobody", "everyone"])
def test_it_agrees_with_the_interval_and_the_test(res, benchmark):
    summary, gain = res.summary(alpha=0.1), res.value_ci(0.1, relative_to=benchmark)
    printed = line(summary, f"Treat {benchmark}")
    assert f" {gain.estimate:,.0f} " in printed
    assert f"[{gain.lower:,.0f}, {gain.upper:,.0f}]" in printed
    assert "90% interval" in line(summary, "Gain over")
    assert summary.frame.loc[f"Treat {benchmark}", "pvalue"] == res.test_against(benchmark).pvalue


@pytest.mark.parametrize("formula", ["y ~ a | edu + earn", "y ~ a | edu + earn + site"])
def test_it_fits_one_screen(df, formula):
    lines = policy(formula, df, cost=774).fit().summary().as_text().splitlines()
    assert len(lines) <= 48
    assert max(map(len, lines)) <= 80


def test_the_profile_holds_weighted_means_by_decision(df):
    res = policy("y ~ a | edu + earn | site", df, cost=774, weights="w").fit()
    treated, profile = df[res.decide() == 1], res.who_is_treated()
    expected = np.average(treated["earn"], weights=treated["w"])
    assert profile.frame.loc["earn", "treat"] == pytest.approx(expected)
    north = np.average(treated["site"] == "north", weights=treated["w"])
    assert line(profile, "site=north").split()[1] == f"{north:.1%}"
    assert "of the population" in res.summary().as_text()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda df: maxscore("low ~ edu + earn", df), "Always predict 1"),
        (lambda df: utility("low ~ edu + earn", df, PAYOFF), "Always take action 1"),
        (lambda df: cost_sensitive("fee + low ~ edu + earn", df), "Always act"),
    ],
)
def test_other_problems_never_speak_of_treatment(df, model, words):
    res = model(df).fit()
    tables = res.summary(), res.band(), res.value_table(), res.gain_curve(), res.decision_map()
    assert words in tables[0].as_text()
    assert "treat" not in " ".join(map(str, tables)).lower()


def test_every_covariate_is_described_however_many_levels_come_first(df):
    res = policy("y ~ a | site + edu", df, cost=774).fit()
    shares = df["site"].groupby(res.decide()).value_counts(normalize=True).unstack(fill_value=0)
    favoured = (shares.loc[1] - shares.loc[0]).idxmax()
    assert line(res.summary(), "site=").startswith(f"site={favoured}")
    assert line(res.summary(), "Mean edu")


def test_a_rule_without_covariates_has_a_summary(df):
    assert line(policy("y ~ a | 1", df).fit().summary(), "Share").count("%") == 3


def test_the_balance_table_leads_with_the_worst_and_counts_what_it_hides(df):
    df = df.assign(block=np.arange(len(df)) % 30)
    checks = policy("y ~ a | edu | C(block)", df).fit().diagnostics()
    worst = checks.frame[["before", "after"]].abs().max(axis=1).idxmax()
    table = checks.as_text().partition("Balance")[2].splitlines()
    assert table[2].startswith(f"{worst} ")
    assert "and 11 more" in table


def test_a_gain_is_a_fall_when_less_is_better(df):
    text = policy("y ~ a | edu", df, minimize=True).fit().summary().as_text()
    assert "fall in mean y" in text


def test_no_standard_error_is_printed_where_rows_are_separated(df):
    df = df.assign(low=df["low"].where(df["site"] != "west", 1))
    with pytest.warns(SeparationWarning):
        summary = maxscore("low ~ site", df, k=3).fit().summary()
    assert line(summary, "site[T.west]").split()[2:] == ["n/a"] * 4
    assert "n/a" not in line(summary, "site[T.south]")


def test_fits_work_in_summary_col(df, res):
    linear = policy("y ~ a | edu + earn", df, k="linear").fit()
    table = summary_col([linear, res], stars=True, info_dict={"N": lambda r: r.nobs}).tables[0]
    assert table.loc["edu"].iloc[0].rstrip("*") == f"{linear.params['edu']:.4f}"
    assert table.loc["L2(edu)"].iloc[1].rstrip("*") == f"{res.params['L2(edu)']:.4f}"
    assert table.loc["N"].astype(int).tolist() == [3000, 3000]
