"""The binary column: its spellings, its size and its overlap."""

import numpy as np
import pandas as pd
import pytest

from surrpolicy import OverlapWarning, load_rule, policy
from tests.formula.cases import (
    BINARY,
    assert_same,
    every_binary_model,
    everything,
    fit,
    model,
    refused,
    study,
    text,
)

DATA = study()
SPELLINGS = [
    (False, True),
    (-1, 1),
    (0.0, 1.0),
    ("0", "1"),
    ("no", "yes"),
    ("FALSE", "TRUE"),
    ("Control", "Treated"),
]


def relabelled(column, no, yes):
    return DATA.assign(**{column: DATA[column].map({0: no, 1: yes})})


@every_binary_model
def test_plain_spellings_give_the_same_fit_and_decide_in_their_own_labels(kind):
    clean = fit(kind, DATA)
    for no, yes in SPELLINGS:
        res = fit(kind, relabelled(BINARY[kind], no, yes))
        assert_same(res, clean)
        labels = {0: 0, 1: 1} if kind == "utility" else {0: no, 1: yes}
        pd.testing.assert_series_equal(res.decide(), clean.decide().map(labels))


@every_binary_model
def test_letter_case_and_stray_spaces_do_not_matter(kind):
    data, name = relabelled(BINARY[kind], "No", "Yes"), BINARY[kind]
    data.loc[::7, name] = data.loc[::7, name].str.upper() + " "
    data.loc[::5, name] = "\xa0" + data.loc[::5, name].str.lower()
    res = fit(kind, data)
    assert_same(res, fit(kind, DATA), everything)
    shown = {"policy": "Treated: a = Yes", "maxscore": '"predict Yes"', "utility": "is b = Yes"}
    assert shown[kind] in text(res)


@every_binary_model
@pytest.mark.parametrize("labels", [(1, 2), ("placebo", "drug")])
def test_unclear_labels_are_never_settled_by_sort_order(kind, labels):
    remedy = "treated=" if kind == "policy" else "Recode"
    with refused(repr(BINARY[kind]), *map(repr, labels), remedy):
        model(kind, relabelled(BINARY[kind], *labels))


@pytest.mark.parametrize(("no", "yes"), [(1, 2), (2, 1), ("placebo", "drug"), (1, 0)])
def test_naming_either_arm_settles_it(no, yes):
    clean, data = fit("policy", DATA), relabelled("a", no, yes)
    for named in ({"treated": yes}, {"control": no}):
        res = fit("policy", data, **named)
        assert_same(res, clean)
        assert res.decide().tolist() == clean.decide().map({0: no, 1: yes}).tolist()


@every_binary_model
def test_more_than_two_values_are_refused_and_listed(kind):
    with refused(repr(BINARY[kind]), "'east', 'north', 'south'", "binary"):
        model(kind, DATA.assign(**{BINARY[kind]: DATA.site}))
    with refused("500 distinct values", "binary"):
        model(kind, DATA.assign(**{BINARY[kind]: DATA.w}))


def test_two_arms_are_picked_from_three():
    data = DATA.assign(a=np.where(DATA.kids == 0, "third", np.where(DATA.a, "drug", "placebo")))
    res = fit("policy", data, treated="drug", control="placebo")
    assert_same(res, fit("policy", DATA[DATA.kids != 0]), everything)
    assert f"Left out {(DATA.kids == 0).sum()} rows in other arms" in text(res)
    assert res.decide().notna().all()
    with refused("3 distinct values", "control="):
        model("policy", data, treated="drug")
    with refused("treated='drugs'", "'drug'"):
        model("policy", data, treated="drugs", control="placebo")
    with refused("Name two arms"):
        model("policy", data, treated="drug", control="Drug")
    with refused("one label"):
        model("policy", data, treated="drug", control=["placebo", "third"])


@every_binary_model
def test_an_empty_arm_is_refused(kind):
    with refused(repr(BINARY[kind]), "every complete row"):
        model(kind, DATA.assign(**{BINARY[kind]: 1}))
    with refused(repr(BINARY[kind]), "every complete row"):
        model(kind, DATA.assign(edu=DATA.edu.where(DATA[BINARY[kind]] == 1)))


def test_an_arm_too_small_for_the_folds_or_the_sieve_is_refused():
    def with_treated(count):
        return DATA.assign(a=1 * (DATA.index < count))

    with refused("a = 1 has 4 rows"):
        model("policy", with_treated(4))
    with refused("16 terms", "12 rows in the smaller arm"):
        model("policy", with_treated(12), k=4)
    with refused("has 12 rows", "at least 15"):
        model("policy", with_treated(12), k=2).fit(folds=15)


def test_a_treatment_that_the_covariates_determine_is_refused():
    data = DATA.assign(a=DATA.earn > 0)
    with refused("'a'", "overlap", "'earn' alone tells the arm of 100", "trim=True"):
        fit("policy", data)


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
def test_trimming_keeps_the_rows_with_overlap_and_says_so():
    data = study(2000)
    data["a"] = data.a.where(data.site != "east", 0)
    with refused("overlap", "'site' alone", "trim=True"):
        fit("policy", data, "edu | site")
    res = fit("policy", data, "edu | site", trim=True)
    assert list(res.scores.index) == list(data.index[data.site != "east"])
    assert f"Left out {(data.site == 'east').sum()} rows without overlap" in text(res)


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
@pytest.mark.filterwarnings("ignore::surrpolicy.SeparationWarning")
def test_the_nsw_treated_against_cps_controls_are_refused_until_trimmed(shared_data):
    data = pd.read_csv(shared_data / "nsw_cps.csv")
    formula = "re78 ~ treat | age + education | black + hispanic + married + nodegree + re74 + re75"
    with refused("'treat'", "overlap", "trim=True"):
        policy(formula, data).fit()
    kept = data.loc[policy(formula, data, trim=True).fit().scores.index]
    assert kept.treat.sum() > 100
    assert len(kept) < 2000


def test_a_few_extreme_propensities_are_clipped_and_counted():
    data = study(3000)
    data["a"] = 1 * (np.random.default_rng(1).logistic(size=3000) < 2 * data.earn)
    with pytest.warns(OverlapWarning, match=r"Clipped \d+ ") as caught:
        res = fit("policy", data)
    assert caught[0].filename.endswith("cases.py")
    assert str(caught[0].message).split(" to lie")[0] in text(res)


@pytest.mark.filterwarnings("error::surrpolicy.OverlapWarning")
def test_a_large_experiment_with_few_treated_is_fine():
    data = study(30_000)
    a = np.random.default_rng(1).random(30_000) < 0.005
    res = fit("policy", data.assign(a=a, y=data.y + (a - data.a) * data.edu), k=2)
    assert (res.decide() == (data.edu > 0)).mean() > 0.9


@pytest.mark.parametrize("value", [0, 1, 1.2, np.nan])
def test_an_impossible_known_propensity_is_refused(value):
    with refused("propensity"):
        model("policy", DATA, propensity=value)
    with refused("propensity", "'p'"):
        model("policy", DATA.assign(p=np.where(DATA.index == 3, value, 0.5)), propensity="p")


def test_a_known_propensity_that_the_data_contradict_is_refused():
    with refused("averages 0.900", "leave propensity= out"):
        model("policy", DATA, propensity=0.9)


@pytest.mark.parametrize("typo", ["drug.", "\uff44\uff52\uff55\uff47", "Drug\u200b"])
def test_an_arm_typed_in_another_way_is_not_another_arm(typo):
    data = DATA.assign(a=np.where(DATA.kids == 0, "third", np.where(DATA.a, "drug", "placebo")))
    typed = data.assign(a=data.a.mask((data.a == "drug") & (data.index < 99), typo))
    arms = {"treated": "drug", "control": "placebo"}
    assert_same(fit("policy", typed, **arms), fit("policy", data, **arms))


def test_a_number_that_is_also_an_arm_is_no_benchmark(shared_data):
    data = pd.read_csv(shared_data / "actg175.csv")
    res = policy("cd420 ~ arms | age", data, treated=2, control=1, k=2).fit()
    for number in (0, 1, 1.0, 2, np.ones(len(data))):
        with refused("'everyone'", "'nobody'"):
            res.value_ci(relative_to=number)
    gap = data.groupby("arms").cd420.mean().diff()[2]
    effect = res.value_ci(rule="everyone", relative_to="nobody")
    assert effect.estimate == pytest.approx(gap, abs=effect.se / 3)
    assert res.value_ci(rule=0.5, relative_to="nobody").estimate == pytest.approx(
        effect.estimate / 2
    )


def test_a_number_that_means_the_same_both_ways_is_a_benchmark():
    res = fit("policy", DATA)
    assert res.value_ci(rule=1).estimate == res.value_ci(rule="everyone").estimate
    with refused("ambiguous"):
        fit("policy", DATA, treated=0).value_ci(rule=1)


def test_a_category_that_was_trimmed_away_gets_no_decision_and_the_others_do(tmp_path):
    data = study(2000).eval("a = a * (site != 'east')")
    res, east = fit("policy", data, "edu + site", trim=True), data.site == "east"
    res.rule.save(tmp_path / "rule.json")
    for rule in (res, load_rule(tmp_path / "rule.json")):
        with pytest.warns(OverlapWarning, match=f"{east.sum()} rows .* removed .'east'"):
            decided = rule.decide(data)
        assert decided.isna().equals(east)
        assert decided[~east].tolist() == rule.decide(data[~east]).tolist()
        with refused("'west'", "not seen"):
            rule.decide(data.assign(site="west"))
