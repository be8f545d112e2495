"""Stata files as a new user meets them: no cleaning beyond what a message asks for."""

import pandas as pd
import pytest

from surrpolicy import policy
from tests.formula.cases import refused


def level(res, rule):
    return res.value_ci(rule=rule).estimate


def test_indomethacin_cuts_pancreatitis_from_17_to_9_percent(shared_data):
    data = pd.read_stata(shared_data / "raw" / "indo.dta")
    with refused("'placebo', 'indomethacin'", "treated="):
        policy("outcome ~ rx | age + risk", data, minimize=True)
    options = {"treated": "indomethacin", "minimize": True}
    with refused("'group' gives away the treatment 'rx'", "Remove it"):
        policy("outcome ~ rx | age + risk + group", data, propensity=0.5, **options)
    res = policy("outcome ~ rx | age + risk", data, **options).fit()
    assert res.nobs == 602
    # Under minimize=True the value is minus the outcome.
    assert level(res, "nobody") == pytest.approx(-0.169, abs=0.005)
    assert level(res, "everyone") == pytest.approx(-0.092, abs=0.005)
    assert set(res.decide()) <= {"placebo", "indomethacin"}


def test_the_minneapolis_assignment_raises_the_share_not_arrested_by_0_786(shared_data):
    data = pd.read_stata(shared_data / "raw" / "mdve.dta")
    with refused("3 distinct values (1, 2, 3)", "Recode it"):
        policy("I(T_FINAL != 1) ~ T_RANDOM | YEAR", data)
    # Angrist (2006) leaves out the 16 cases whose final treatment is "other", coded 4.
    res = policy("I(T_FINAL != 1) ~ I(T_RANDOM != 1) | MONTH", data.query("T_FINAL != 4")).fit()
    assert level(res, "everyone") - level(res, "nobody") == pytest.approx(0.786, abs=0.005)
