"""Units, redundancy, outliers, degenerate payoffs and new data."""

import numpy as np
import pandas as pd
import pytest

from surrpolicy import SeparationWarning
from tests.formula.cases import (
    PAYOFF,
    assert_same,
    every_model,
    everything,
    fit,
    model,
    refused,
    study,
    text,
)

DATA = study()


def test_a_boolean_outcome_is_zero_and_one():
    clean = fit("policy", DATA.assign(y=1.0 * (DATA.y > 0)))
    for y in (DATA.y > 0, (DATA.y > 0).astype("boolean"), np.where(DATA.y > 0, "TRUE", "FALSE")):
        assert_same(fit("policy", DATA.assign(y=y)), clean)
    costs = DATA.assign(c1=DATA.b == 0, c0=DATA.b == 1)
    np.testing.assert_allclose(fit("cost_sensitive", costs).params, fit("maxscore", DATA).params)


@every_model
def test_a_few_valued_covariate_gets_only_the_degrees_it_can_carry(kind):
    data = DATA.assign(two=DATA.kids % 2, three=DATA.village % 3)
    names = model(kind, data, "two + three", k=5, interactions=1).exog_names
    assert names == ["Intercept", "L1(two)", "L1(three)", "L2(three)"]


@every_model
def test_constant_and_duplicated_covariates_are_left_out_by_name(kind):
    data = DATA.assign(one=1, place="here", months=6 - 12 * DATA.edu)
    res, clean = fit(kind, data, "edu + one + earn + months + place"), fit(kind, DATA)
    assert_same(res, clean)
    pd.testing.assert_series_equal(res.decide(DATA), clean.decide())
    assert res.test_against("random").pvalue == clean.test_against("random").pvalue
    for phrase in ("one (constant)", "place (constant)", "months (a copy of edu)"):
        assert phrase in text(res)


@every_model
def test_an_empty_cell_is_left_out_by_name(kind):
    data = DATA.assign(old=(DATA.kids > 1) & (DATA.site != "south"))
    data["cell"] = data.site + data.old.map({True: " old", False: " young"})
    res = fit(kind, data, "site + old", k=3, propensity=0.5) if kind == "policy" else None
    res = res or fit(kind, data, "site + old", k=3)
    assert "left out: site[T.south]:L1(old)" in text(res)
    scores = res.scores.assign(cell=data.cell).eval("c1 = -psi1 \n c0 = -psi0")
    np.testing.assert_allclose(res.predict(), fit("cost_sensitive", scores, "cell", k=3).predict())


def scale_free(res):
    tests = res.test_against(["everyone", "nobody", "random"]).frame
    band = res.band({"edu": [-1, 0, 1]})
    return [res.decide(), res.pvalues, tests.pvalue, tests.statistic, band.pvalue]


@every_model
def test_units_do_not_change_decisions_or_p_values(kind):
    clean = fit(kind, DATA)
    for factor in (100, 1e-6, 1e9):
        data = DATA.assign(**{name: DATA[name] * factor for name in ("y", "earn", "c1", "c0")})
        payoff = {"payoff": {key: factor * x for key, x in PAYOFF.items()}}
        assert_same(fit(kind, data, **payoff if kind == "utility" else {}), clean, scale_free)
    data = DATA.assign(**{name: DATA[name] + 1e6 for name in ("y", "earn", "c1", "c0")})
    assert_same(fit(kind, data), clean, scale_free)


@every_model
def test_one_wild_value_leaves_the_fit_stable(kind):
    data = DATA.assign(earn=DATA.earn.mask(DATA.index == 5, 1000))
    res = fit(kind, data)
    assert all(np.isfinite(np.asarray(numbers, float)).all() for numbers in everything(res))
    assert (res.decide() == fit(kind, DATA).decide()).mean() > 0.95
    assert "Outliers of earn" in text(res)


@every_model
def test_too_many_terms_are_refused_before_they_are_built(kind):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 30))).add_prefix("x")
    with refused(f"{3**30:,} terms", "k or interactions", "highdim_policy"):
        model(kind, DATA.join(wide), " + ".join(wide), k=3, interactions=30)
    with refused("144 terms", "500 rows"):
        model(kind, DATA, k=12)


@every_model
def test_new_data_is_matched_by_name(kind):
    res = fit(kind, DATA, "edu + np.log(w) + site", k=2)
    for method in (res.predict, res.decide, res.rule.predict, res.rule.decide):
        expected = method(DATA)
        reordered = DATA[["site", "w", "edu"]].assign(extra=pd.Timestamp("2020"))[::-1]
        pd.testing.assert_series_equal(method(reordered), expected[::-1])
        pd.testing.assert_series_equal(method(DATA[7:8]), expected[7:8])
        pd.testing.assert_series_equal(method(DATA[:0]), expected[:0])
        assert method(DATA.iloc[7].to_dict()).item() == pytest.approx(expected[7])
        assert method(DATA.assign(site=None)).isna().all()
        with refused("no column 'w'"):
            method(DATA.drop(columns="w"))
        with refused("'site'", "'west'", "not seen"):
            method(DATA.assign(site="west"))
        with refused("'edu'", "inf"):
            method(DATA.assign(edu=np.inf))
    with refused("'site'", "'west'", "not seen"):
        res.band({"site": ["west"]})


def test_a_polynomial_rule_holds_its_edge_and_a_linear_one_extends():
    top, far = DATA.edu.max(), {"edu": [DATA.edu.max(), 50]}
    edge, beyond = fit("maxscore", DATA, "edu").predict(far)
    assert edge == beyond
    line = fit("maxscore", DATA, "edu", k="linear")
    np.testing.assert_allclose(
        line.predict(far), line.params.iloc[0] + line.params.edu * np.r_[top, 50]
    )
    with refused("overflows", "'edu'"):
        fit("maxscore", DATA.assign(edu=DATA.edu / 1e3), "edu", k="linear").decide({"edu": [1e308]})


def test_no_rule_is_learned_when_none_is_better_than_another():
    with refused("'y'", "constant"):
        fit("policy", DATA.assign(y=3))
    with refused("pay the same"):
        fit("cost_sensitive", DATA.assign(c1=DATA.c0))


def assert_usable_without_errors(res, expected):
    assert res.decide().tolist() == list(expected)
    assert res.separated
    assert res.bse.isna().all()
    assert res.pvalues.isna().all()
    band = res.band()
    assert band.frame[["se", "lower", "upper"]].isna().all(axis=None)
    assert set(band.frame.verdict) == {"undecided"}
    assert "separated" in text(res)
    assert "nan" not in (text(res) + band.as_text()).lower()
    assert np.isfinite(res.summary().frame).all(axis=None)


@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared"])
def test_a_cost_above_every_effect_treats_nobody_and_ties_with_that_benchmark(loss):
    with pytest.warns(SeparationWarning):
        res = fit("policy", DATA, cost=1000, loss=loss)
    assert_usable_without_errors(res, [0] * 500)
    for benchmark in ("nobody", 0, "edu > 100", res.rule):
        test = res.test_against(benchmark)
        assert (test.gain, test.statistic, test.pvalue) == (0, 0, 1)
        assert tuple(res.value_ci(relative_to=benchmark)) == (0, 0)


@every_model
def test_a_benchmark_equal_to_the_learned_rule_gains_nothing(kind):
    res = fit(kind, DATA)
    for benchmark in (res.rule, res.decide(), res.predict() >= 0):
        test = res.test_against(benchmark)
        assert (test.gain, test.pvalue) == (0, 1)
        assert test.frame.notna().all(axis=None)


@pytest.mark.parametrize("kind", ["maxscore", "utility", "cost_sensitive"])
def test_wholly_separated_rows_give_a_usable_rule(kind):
    data = DATA.assign(b=1 * (DATA.edu > 0), c1=-DATA.edu, c0=0.0)
    with pytest.warns(SeparationWarning):
        res = fit(kind, data, k=3)
    assert_usable_without_errors(res, data.b)
    assert (fit(kind, data).decide() == data.b).mean() > 0.97


@pytest.mark.parametrize("kind", ["maxscore", "utility", "cost_sensitive"])
def test_one_separated_cell_costs_only_its_own_band(kind):
    south = DATA.site == "south"
    with pytest.warns(SeparationWarning):
        res = fit(
            kind, DATA.assign(b=DATA.b.mask(south, 1), c1=DATA.c1.mask(south, -9)), "site", k=3
        )
    assert (res.decide()[south] == 1).all()
    assert res.band().frame.se.isna().tolist() == [False, False, True]
    np.testing.assert_allclose(res.bse[:2], fit(kind, DATA[~south], "site", k=3).bse, rtol=1e-5)


@every_model
def test_weights_have_no_units_and_cannot_be_negative(kind):
    clean = fit(kind, DATA, weights="w")
    assert_same(fit(kind, DATA, weights=100 * DATA.w), clean, everything)
    assert_same(fit(kind, DATA, weights=DATA.w.sample(frac=1, random_state=0)), clean)
    zeroed = fit(kind, DATA, weights=DATA.w * (DATA.kids > 0))
    assert_same(zeroed, fit(kind, DATA[DATA.kids > 0], weights="w"))
    with refused("'edu'", "negative"):
        model(kind, DATA, weights="edu")


@pytest.mark.parametrize("option", ["weights", "cluster", "cost", "propensity"])
def test_a_per_row_option_must_match_the_rows(option):
    for values, cause in [
        (np.ones(499), "500 rows"),
        (np.ones((500, 2)), "500 rows"),
        (DATA.w[1:], "index"),
        ([[1], [1, 2]] * 250, "lists"),
        (
            dict.fromkeys(range(500), 1),
            "no arm" if option in ("cost", "propensity") else "500 rows",
        ),
        (True, "array"),
    ]:
        with refused(f"{option}=", cause):
            model("policy", DATA, **{option: values})


@every_model
def test_the_hinge_loss_is_refused(kind):
    with refused("not strictly convex", "identify", "logistic"):
        model(kind, DATA, loss="hinge")


def test_a_separation_names_its_column():
    data = study()
    for separated, name in ((data.b.mask(data.site == "east", 1), "site"), (data.w > 1, "w")):
        with pytest.warns(SeparationWarning, match=f"region of '{name}' one action wins"):
            fit("maxscore", data.assign(b=separated), "edu + w + site", k="linear")
