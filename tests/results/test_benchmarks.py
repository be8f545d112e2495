"""Every kind of benchmark against the gain computed by hand from the scores."""

import numpy as np
import pandas as pd
import pytest

from surrpolicy import load_rule
from tests.formula.cases import every_model, fit, refused, study

DATA = study().set_axis(np.arange(500)[::-1] + 10)
DATA.loc[DATA.index[::25], "earn"] = np.nan
LOW = DATA.edu < 0.5


@pytest.fixture(scope="module")
def res():
    return fit("policy", DATA.assign(a=DATA.a.map({0: "no", 1: "yes"}), low=LOW, gap=LOW[5:]))


def gain(res, chance, weights=None):
    scores = res.scores
    chance = pd.Series(chance, DATA.index, dtype=float)
    rows = ((res.predict() >= 0) - chance)[scores.index] * (scores.psi1 - scores.psi0)
    return np.average(rows, weights=None if weights is None else weights[scores.index])


@every_model
def test_every_kind_of_benchmark(kind, tmp_path):
    res = fit(kind, DATA, weights="w", cluster="village")
    other = fit(kind, study(seed=1), "edu", k="linear").rule
    other.save(tmp_path / "rule.json")
    forms = [
        ("everyone", 1),
        (" Nobody", 0),
        ("random", 0.5),
        (0.2, 0.2),
        ("edu < 0.5", LOW),
        (LOW.sort_index(), LOW),
        (LOW.to_numpy(), LOW),
        (LOW.tolist(), LOW),
        (LOW[res.scores.index], LOW),
        (LOW.astype(int), LOW),
        (DATA.w / 2, DATA.w / 2),
        (lambda frame: frame.edu < 0.5, LOW),
        (other, other.predict(DATA) >= 0),
        (load_rule(tmp_path / "rule.json"), other.predict(DATA) >= 0),
    ]
    table = res.test_against([form for form, _ in forms]).frame
    expected = [gain(res, chance, DATA.w) for _, chance in forms]
    np.testing.assert_allclose(table.gain, expected)
    for (form, _), value in zip(forms, expected, strict=True):
        assert res.value_ci(relative_to=form).estimate == pytest.approx(value)
        given = res.value_ci(rule=form, relative_to="nobody").estimate
        assert given == pytest.approx(expected[1] - value)


def test_the_statistic_is_the_mean_over_its_standard_error(res):
    scores = res.scores
    rows = ((res.predict() >= 0) * 1 - LOW)[scores.index] * (scores.psi1 - scores.psi0)
    assert res.test_against(LOW.tolist()).statistic == pytest.approx(
        rows.mean() / rows.sem(), rel=2e-3
    )


@pytest.mark.parametrize(
    ("condition", "chance"),
    [
        ("low", LOW),
        ("not low", ~LOW),
        ("~low | kids == 0", ~LOW | (DATA.kids == 0)),
        ("-1 < edu <= 1", DATA.edu.between(-1, 1)),
        ("edu < 0.5 & kids > 1", LOW & (DATA.kids > 1)),
        ("edu < 0.5 and (kids > 1 or w > 1)", LOW & ((DATA.kids > 1) | (DATA.w > 1))),
        ("site != 'east'", DATA.site != "east"),
        ("site in ['east', 'north']", DATA.site != "south"),
        ("site.str.contains('ea|x')", DATA.site == "east"),
        ("kids not in (0, 1)", DATA.kids > 1),
        ("kids in range(2)", DATA.kids < 2),
        ("w > w.median()", DATA.w > DATA.dropna().w.median()),
        ("gap.fillna(0) == 1", LOW & (np.arange(500) >= 5)),
    ],
)
def test_conditions_read_as_in_a_query(res, condition, chance):
    assert res.value_ci(relative_to=condition).estimate == pytest.approx(gain(res, chance))


def test_a_condition_sees_the_callers_scalars(res):
    limit = 0.5
    assert res.test_against("edu < limit").gain == pytest.approx(gain(res, DATA.edu < limit))


def test_a_vector_may_hold_the_datas_own_labels(res):
    labels = LOW.map({True: "Yes", False: "no"})
    assert res.test_against(labels).gain == pytest.approx(gain(res, LOW))
    with refused("'maybe'", "'no', 'yes'"):
        res.test_against(["yes", "Yes", "YES", "maybe"] * 125)


def test_zeros_and_ones_are_refused_where_zero_is_the_treated_arm():
    res = fit("policy", DATA, treated=0)
    assert res.test_against(LOW).gain == pytest.approx(gain(res, LOW))
    with refused("both ways", "True"):
        res.test_against(LOW.astype(int))


def test_random_means_the_budgets_share_under_a_budget():
    res = fit("cost_sensitive", DATA, budget=0.2)
    assert res.test_against("random").gain == pytest.approx(gain(res, 0.2))


@pytest.mark.parametrize(
    ("benchmark", "cause"),
    [
        ("everybody", "'everyone'"),
        ("educ < 1", "Did you mean 'edu'"),
        ("kids = 1", "=="),
        ("low and site == 'nort'", "Did you mean 'north'"),
        ("site not in ['east', 'South']", "Did you mean 'south'"),
        ("kids == '1'", "text against numbers"),
        ("site in [1, 2]", "text against numbers"),
        ("kids and low", "true or false"),
        ("gap == 1", "missing in 4"),
        ("gap", "missing in 4"),
        ("kids", "probability"),
        ("C(np.log(kids))", "-inf"),
        ("a", "known beforehand"),
        ("y > 0", "known beforehand"),
        (1.2, "probability"),
        (np.nan, "probability"),
        (None, "not a benchmark"),
        (np.ones(7), "500 rows"),
        (LOW.reset_index(drop=True), "index"),
        (lambda frame: True, "500 rows"),
        ([], "from 1 to"),
    ],
)
def test_a_benchmark_that_is_no_rule_is_refused(res, benchmark, cause):
    with refused(cause):
        res.test_against(benchmark)


def test_a_given_rule_is_read_by_its_labels():
    data = DATA.assign(a=DATA.a.map({0: "voucher", 1: "course"}))
    course, voucher = (fit("policy", data, treated=arm) for arm in ("course", "voucher"))
    assert course.test_against(voucher.rule).gain == pytest.approx(0, abs=1e-12)
    earlier = study(seed=1)
    labelled = earlier.assign(a=earlier.a.map({0: "voucher", 1: "course"}))
    opposite = fit("policy", labelled, treated="voucher", minimize=True).rule
    expected = gain(course, opposite.decide(data) == "course")
    assert course.test_against(opposite).gain == pytest.approx(expected)
    numbered = fit("policy", earlier, k="linear").rule
    with refused("between 0, 1", "'voucher', 'course'", "rule.acts"):
        course.test_against(numbered)
    expected = gain(course, numbered.predict(DATA) >= 0)
    assert course.test_against(numbered.acts).gain == pytest.approx(expected)


def test_a_function_of_one_row_is_refused(res):
    with refused("whole frame, not a row"):
        res.test_against(lambda row: 1 if row.edu < 0 else 0)


def test_a_rules_0_and_1_are_not_guessed_at_where_0_is_treated():
    res, rule = fit("policy", DATA, treated=0), fit("cost_sensitive", study(seed=1)).rule
    with refused("rule.acts"):
        res.test_against(rule)
    assert res.test_against(rule.acts).gain == pytest.approx(gain(res, rule.predict(DATA) >= 0))
