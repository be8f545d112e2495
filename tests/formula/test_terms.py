"""What a formula's terms mean, and where their names come from."""

import numpy as np
import pandas as pd
import patsy
import pytest

from surrpolicy import cost_sensitive, legendre, maxscore, policy, utility
from tests.formula.cases import PAYOFF, assert_same, fit, model, refused, study

DATA = study().assign(old=lambda d: 1 * (d.kids > 1), odd=lambda d: d.kids % 2)
NEW = DATA.sample(7, random_state=0)


def test_without_data_the_names_are_the_callers():
    y, a, edu, earn = DATA.y, list(DATA.a), DATA.edu.to_numpy(), pd.Index(DATA.earn)  # noqa: F841
    b, c1, c0, w, site = DATA.b, DATA.c1, DATA.c0[::-1], DATA.w, DATA.site.array  # noqa: F841
    res = policy("y ~ a | edu + earn", loss="logistic", k=3).fit()
    assert_same(res, fit("policy", DATA, k=3))
    pd.testing.assert_series_equal(res.decide(), res.decide(DATA))
    res = maxscore("b ~ np.tanh(edu) + C(site)", weights="w").fit()
    assert_same(res, fit("maxscore", DATA, "np.tanh(edu) + site", weights="w"))
    assert_same(utility('b ~ Q("edu") + earn', payoff=PAYOFF).fit(), fit("utility", DATA))
    assert_same(cost_sensitive("c1 + c0 ~ edu + earn").fit(), fit("cost_sensitive", DATA))


def test_without_data_absent_or_unequal_vectors_are_named():
    choice, edu, short, ragged = DATA.b, DATA.edu, np.ones(30), [[1], [2, 3]] * 20  # noqa: F841
    with refused("'educ'", "'edu'"):
        maxscore("choice ~ educ")
    with refused("'short'", "500 rows"):
        maxscore("choice ~ edu + short")
    with refused("No data", "data=", "'choice'"):
        maxscore("choise ~ x")


@pytest.mark.parametrize("n", [60, 500])
@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.Index, pd.array])
def test_a_misspelt_column_never_falls_back_to_a_vector(n, holder):
    data = study(n)
    ern = holder(data.earn.tolist())  # noqa: F841
    for formula in ("y ~ a | ern", "y ~ a | edu | I(edu + ern)", "I(y - ern) ~ a | edu"):
        with refused("no column 'ern'", "'earn'"):
            policy(formula, data)
    with refused("no column 'ern'"):
        policy("y ~ a | edu", data, cost="ern")
    res = policy("y ~ a | edu", data, k=2).fit()
    with refused("no column 'ern'"):
        res.test_against("edu > ern")


def test_the_callers_functions_and_constants_work_and_are_fixed_at_that_time():
    def squash(x, scale):
        x /= scale
        return np.tanh(x)

    scale, edges, edu = 2, [-0.5, 0.5], "not the column"  # noqa: F841
    res = maxscore("b ~ squash(edu, scale) + C(np.digitize(edu, edges))", DATA, k=2).fit()
    data = DATA.assign(x=np.tanh(DATA.edu / 2), z=np.digitize(DATA.edu, edges))
    clean = fit("maxscore", data, "x + C(z)", k=2)
    assert_same(res, clean)
    edges[0] = -5
    np.testing.assert_allclose(res.predict(NEW), clean.predict()[NEW.index])


def test_columns_do_not_hide_functions_or_modules():
    data = DATA.rename(columns={"site": "C", "edu": "I", "w": "np"})
    res = fit("maxscore", data, "C(C) + I(I) + np.log(np)", k="linear")
    assert_same(res, fit("maxscore", DATA, "site + edu + np.log(w)", k="linear"))


TERMS = {
    "I((old + odd > 1) | (edu > 1))": (DATA.kids == 3) | (DATA.edu > 1),
    "I((old - odd < 0) & ~(edu > 1))": (DATA.kids == 1) & (DATA.edu <= 1),
    "I(old & ~odd)": DATA.kids == 2,
    "I(site != 'east')": DATA.site != "east",
    "site.isin(['east', 'north'])": DATA.site != "south",
    "edu.map(lambda v: np.tanh(v))": np.tanh(DATA.edu),
    "I([max(v, 0) for v in edu])": DATA.edu.clip(0),
    "pd.cut(edu, [-9, 0, 1, 9], labels=['a', 'b', 'c'])": np.select(
        [DATA.edu <= 0, DATA.edu <= 1], ["a", "b"], "c"
    ),
    "C(kids, Treatment(0))": DATA.kids.map("k{}".format),
    "\n  I(edu\n - earn)\n": DATA.edu - DATA.earn,
}


@pytest.mark.parametrize("term", TERMS)
def test_a_term_equals_the_column_computed_by_hand(term):
    res, clean = fit("maxscore", DATA, term), fit("maxscore", DATA.assign(x=TERMS[term]), "x")
    assert_same(res, clean)
    alone = [res.predict(NEW[i : i + 1]).item() for i in range(3)]
    np.testing.assert_allclose(alone, clean.predict()[NEW.index[:3]])


def test_a_bar_in_a_name_is_not_an_operator():
    res = fit("maxscore", DATA.rename(columns={"old": "p|q"}), 'I(Q("p|q") + odd)')
    assert_same(res, fit("maxscore", DATA, "I(old + odd)"))


def test_the_reference_level_can_be_chosen():
    names = model("maxscore", DATA, "C(site, Treatment('south'))").exog_names
    assert [name.partition("[")[2] for name in names] == ["", "T.east]", "T.north]"]
    with refused("no such level", "'east'"):
        model("maxscore", DATA, "C(site, Treatment('west'))")


def test_a_term_may_fill_the_gaps_of_one_column_but_not_excuse_another():
    data = DATA.assign(edu=DATA.edu.mask(DATA.kids == 0), earn=DATA.earn.mask(DATA.index < 9))
    res = fit("maxscore", data, "I(edu.fillna(0) + (earn > 0))")
    x = (data.edu.fillna(0) + (data.earn > 0)).mask(data.earn.isna())
    assert_same(res, fit("maxscore", data.assign(x=x), "x"))
    assert res.decide(data).isna().equals(data.earn.isna())


@pytest.mark.parametrize(
    "term",
    ["center(edu)", "standardize(edu)", "bs(edu, df=4)", "cr(edu, df=3)", "legendre(edu, 4)"],
)
def test_stateful_transforms_learn_from_the_rows_used_and_remember(term):
    data = DATA.assign(b=DATA.b.mask(DATA.index % 9 == 1), edu=DATA.edu.mask(DATA.index == 2))
    res = fit("maxscore", data, term, k="linear")
    design = patsy.dmatrix(term, data.dropna(), patsy.EvalEnvironment([{"legendre": legendre}]))
    (new,) = patsy.build_design_matrices([design.design_info], NEW, return_type="dataframe")
    np.testing.assert_allclose(res.predict(NEW), new[res.params.index] @ res.params)


@pytest.mark.parametrize(
    "term",
    [
        "I(edu - edu.mean())",
        "I(kids > kids.median())",
        "I(kids / kids.max())",
        "edu.rank()",
        "pd.qcut(edu, 4)",
        "earn.fillna(earn.median())",
    ],
)
def test_a_term_that_depends_on_other_rows_is_refused(term):
    data = study(2000).sort_values("kids")
    data.loc[data.index[1001], "earn"] = np.nan
    with refused(repr(term)):
        model("maxscore", data, term)


@pytest.mark.parametrize(
    ("covariates", "remedy"),
    [
        ("edu**2", "I(x**2)"),
        ("earn + (edu**2)", "I(x**2)"),
        ("(edu)**2", "I(x**2)"),
        ("np.log(w)**2", "I(x**2)"),
        ("edu^2", "I(x**2)"),
        ("edu / w", "I(x / z)"),
        ("(edu / w)", "I(x / z)"),
        ("edu - earn", "I(x - z)"),
        ("(edu - earn) + w", "I(x - z)"),
        ("edu - 1", "intercept"),
        ("0 + edu", "intercept"),
        ("edu:earn", "edu * earn"),
        ("(edu + earn)**9", "at most 3"),
        ("I(edu > 0 & old)", "brackets"),
        ("I(site == 1)", "text against numbers"),
        ("log(w)", "np.log"),
        ("I(2)", "no column"),
        ("edu.mean()", "one value for each row"),
        ("bs(edu, df=4)", "k='linear'"),
        ("C(site, Sum)", "Write C(column)"),
        ("Q(edu)", "in quotes"),
        (".", "highdim_policy"),
        ("np.log(w", "bracket"),
        ("edu # note", "'#'"),
        ("edu | earn | w", "must have the form"),
        ("I(edu^2)", "Write edu**2"),
        ("poly(edu, 2)", "k= sets the polynomials"),
        ("I(old == odd & odd == old)", "brackets"),
        ("bs(edu, df=200000)", "df may be at most 100"),
        ("te(cr(edu, df=50), cr(w, df=50))", "more than 1,000 columns"),
        ("", "must have the form"),
    ],
)
def test_a_formula_that_would_be_misread_is_refused_with_the_way_out(covariates, remedy):
    with refused(remedy):
        model("policy", DATA, covariates)


def test_products_that_are_spelled_out_join_the_sieve():
    for covariates in ("edu * earn + w", "(edu + earn)**2 + w", "edu + earn + w + edu:earn"):
        names = model("maxscore", DATA, covariates, k="linear").exog_names
        assert names == ["Intercept", "edu", "earn", "w", "edu:earn"]


def test_a_rule_may_use_no_covariate():
    res = fit("maxscore", DATA, "1")
    assert res.params.item() == pytest.approx(np.log(DATA.b.mean() / (1 - DATA.b.mean())))
    assert res.band().frame.estimate.item() == pytest.approx(res.params.item())


def test_a_column_behind_a_transform_may_have_any_number_of_labels():
    data = study(33_000)
    data["code"] = data.site + data.index.astype(str)
    res = fit("maxscore", data, "I(code.str[0])")
    np.testing.assert_allclose(res.params, fit("maxscore", data, "site").params)
