"""Conditions against DataFrame.eval."""

import numpy as np
import pandas as pd
import pytest

from tests.formula.cases import fit, refused, study

DATA = study().assign(dose=np.resize([0.1, 0.2, 0.3, 0.7], 500).astype("float32"))
DATA["first job"] = DATA["kids"]


@pytest.fixture(scope="module")
def res():
    return fit("policy", DATA)


@pytest.mark.parametrize(
    "condition",
    [
        "edu < @edu & earn > 0",
        "site in @sites",
        "`first job` >= 2 | site == 'east'",
        "site == ['east', 'north']",
        "site != ['east', 'north']",
        "site.isin(['east'])",
        "site != @sites",
        "dose.gt(0.2)",
        "dose == 0.2",
        "dose != 0.7",
        "0.1 < dose <= 0.3",
        "dose >= 0.7",
        "dose.between(0.2, 0.3)",
        "dose <= @highest",
        "dose > @middle",
    ],
)
def test_a_condition_picks_the_rows_that_pandas_picks(res, condition):
    edu, sites = 0.5, ["east", "south"]  # noqa: F841
    highest, middle = float(DATA.dose.max()), DATA.dose.iloc[1]  # noqa: F841
    picked = DATA.eval(condition, engine="python")
    expected = (picked * (res.scores.psi1 - res.scores.psi0)).mean()
    assert res.value_ci(rule=condition, relative_to="nobody").estimate == pytest.approx(expected)


def test_a_marked_name_must_be_a_variable(res):
    with refused("@absent must be a variable"):
        res.test_against("edu < @absent")


def test_a_threshold_on_single_precision_survives_a_trip_through_text():
    rule = fit("policy", DATA, "edu + I(dose <= 0.3)").rule
    typed = DATA.assign(dose=np.resize([0.1, 0.2, 0.3, 0.7], 500))
    np.testing.assert_allclose(rule.predict(DATA), rule.predict(typed))


def test_close_doubles_stay_apart():
    data = study().assign(x=np.resize([16777216.0, 16777217.0, 0.2, 0.2 + 1e-12], 500))
    res = fit("policy", data)
    for condition in ("x == 16777217", "x == 0.2"):
        assert res.test_against(condition).gain == res.test_against(data.eval(condition)).gain


@pytest.mark.parametrize(
    "code", ["site == 'Eest'", "'Eest' != site", "site.isin(['north', 'Eest'])"]
)
def test_a_misspelt_label_is_refused_in_a_condition_and_in_a_formula(res, code):
    with refused("no label 'Eest'", "'east'"):
        res.test_against(code)
    with refused("no label 'Eest'", "'east'"):
        fit("policy", DATA, f"edu + I({code})")


@pytest.mark.parametrize(
    "code", ["level >= 'mid'", "level.lt('mid')", "level.between('low', 'mid')"]
)
def test_labels_are_never_ordered_by_the_alphabet(code):
    data = DATA.assign(level=pd.qcut(DATA["w"], 3, labels=["low", "mid", "high"]).astype(str))
    with refused("labels have no order", "isin"):
        fit("policy", data).test_against(code)
    with refused("labels have no order", "isin"):
        fit("policy", data, f"edu + I({code})")
