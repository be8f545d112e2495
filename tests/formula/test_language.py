"""One language for formulas, benchmarks, saved rules and simulations, against pandas itself."""

import numpy as np
import pandas as pd
import pytest

from surrpolicy import highdim_policy, load_rule, policy
from surrpolicy.simulation import Design
from tests.formula.cases import assert_same, fit, refused, study

LONG = 10**17
DATA = study().assign(
    long=lambda d: LONG + d.kids,
    zip=lambda d: 10_000 + 100 * d.kids + d.village % 7,
    dose=lambda d: (d.kids / 10).astype("float32"),
    old=lambda d: d.kids > 1,
    odd=lambda d: d.kids % 2 == 1,
    gappy=lambda d: d.w.mask(d.kids == 0),
    some=lambda d: d.long.astype("Int64").mask(d.kids == 0),
    level=lambda d: pd.qcut(d.w, 3, labels=["low", "mid", "high"]),
    grade=lambda d: pd.Categorical(d.kids, [3, 2, 1, 0], ordered=True),
    day=lambda d: pd.Timestamp("2019-12-01") + pd.to_timedelta(d.village, "D"),
)
DATA["first | job"] = DATA.kids

CONDITIONS = {
    'kids.astype("str") == "1"': DATA.kids == 1,
    '(kids + 1).astype(str) == "2"': DATA.kids == 1,
    'old.astype(str) == "True"': DATA.old,
    f"long == {LONG + 1}": DATA.kids == 1,
    "long % 2 == 1": DATA.odd,
    f"long.isin([{LONG + 1}, {LONG + 3}])": DATA.odd,
    "some.fillna(0) % 2 == 1": DATA.odd,
    "zip.astype(str).str[:3] == '101'": DATA.kids == 1,
    "zip ** 5 > 1.06e20": DATA.kids > 1,
    "(kids + 1) ** -1 < 0.4": DATA.kids > 1,
    "dose.astype(str) == '0.1'": DATA.kids == 1,
    "np.reciprocal(kids + 1) > 0.4": DATA.kids < 2,
    "zip.pow(5) > 1.06e20": DATA.kids > 1,
    "old + odd == 2": DATA.kids == 3,
    "level >= 'mid'": DATA.level >= "mid",
    "level.between('low', 'mid')": DATA.level != "high",
    "'high' > level.fillna('low')": DATA.level != "high",
    "grade < 2": DATA.grade < 2,
    "`first | job` >= 2 and site in ['east', 'north']": DATA.old & (DATA.site != "south"),
    "not 0 < edu < 1 or site not in ('east',)": ~DATA.edu.between(0, 1) | (DATA.site != "east"),
    "gappy.fillna(0) > 1": DATA.gappy > 1,
    "gappy.fillna(edu) > 1": DATA.gappy.fillna(DATA.edu) > 1,
    "gappy.isna()": DATA.kids == 0,
    "site.str.upper().str.startswith('E')": DATA.site == "east",
    "site.map({'east': 1, 'north': 2, 'south': 3}) > 1": DATA.site != "east",
    "edu.clip(lower=0).round(1).abs() > 0.5": DATA.edu.round(1) > 0.5,
    "pd.cut(edu, [-np.inf, 0, np.inf], labels=['a', 'b']) == 'b'": DATA.edu > 0,
}


@pytest.fixture(scope="module")
def res():
    return fit("policy", DATA, k="linear")


def gain(res, rule):
    return res.value_ci(rule=rule, relative_to="nobody").estimate


@pytest.mark.parametrize("text", CONDITIONS)
def test_a_condition_means_the_same_everywhere(res, text, tmp_path):
    expected = CONDITIONS[text]
    assert 0 < expected.mean() < 1
    assert gain(res, text) == gain(res, expected)
    written = fit("maxscore", DATA, f"edu + I({text})", k="linear")
    by_hand = fit("maxscore", DATA.assign(x=expected), "edu + x", k="linear")
    written.rule.save(tmp_path / "rule.json")
    # New data has lost the order of its categories, and a gap has made floats of whole numbers.
    new = DATA.astype({"level": str, "grade": int, "kids": float, "zip": float, "old": float})
    for rule in (written, load_rule(tmp_path / "rule.json")):
        np.testing.assert_allclose(rule.predict(new), by_hand.predict())


def test_a_simulation_reads_the_same_conditions():
    def draw(n, rng):
        return DATA.iloc[np.arange(n) % len(DATA)].assign(effect=1.0)

    design = Design(name="all gain", formula="y ~ a | edu", draw=draw, population=1000)
    for text, expected in CONDITIONS.items():
        assert design.value(text) == pytest.approx(expected.mean())


@pytest.mark.parametrize(
    "text",
    [
        "day < '2020-01-01'",
        "day.dt.year == 2020",
        "level.cat.codes > 0",
        "sqrt(w) > 1",
    ],
)
def test_a_benchmark_picks_the_rows_that_pandas_picks(res, text):
    assert gain(res, text) == gain(res, DATA.eval(text, engine="python"))


def test_a_date_with_a_time_zone_matches_its_text(res):
    text = "day.dt.tz_localize('UTC') == '2020-01-01'"
    assert gain(res, text) == gain(res, DATA.village == 31)


def test_a_label_outside_the_order_is_named(res):
    with refused("'top' has no place in the order 'low', 'mid', 'high'"):
        res.test_against("level < 'top'")
    with refused("'top' has no place"):
        fit("maxscore", DATA, "I(level < 'high')").decide({"level": ["top"]})


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "object", "category"])
def test_long_ids_stay_apart(dtype, tmp_path):
    data = DATA.astype({"long": dtype})
    long, short = (fit("policy", data, f"edu + C({name})", k="linear") for name in ("long", "kids"))
    assert_same(long, short)
    assert f"C(long)[T.{LONG + 1}]" in long.params
    np.testing.assert_allclose(long.band().frame.estimate, short.band().frame.estimate)
    long.rule.save(tmp_path / "rule.json")
    np.testing.assert_allclose(load_rule(tmp_path / "rule.json").predict(DATA), short.predict())
    with refused(str(LONG + 4), "not seen"):
        long.decide(DATA.assign(long=LONG + 4))


@pytest.mark.parametrize("term", ["C(zip.astype(str).str[:3])", "C(long % 10)", "C(zip // 100)"])
def test_digits_of_a_code_are_categories(term):
    ours, theirs = (fit("policy", DATA, f"edu + {x}", k="linear") for x in (term, "C(kids)"))
    assert_same(ours, theirs)
    band = ours.band().frame
    np.testing.assert_allclose(band.estimate, ours.predict(band))


def test_true_and_false_can_be_centred():
    assert_same(*(fit("maxscore", DATA, f"center({x})") for x in ("old", "1.0 * old")))


def test_backticks_work_in_every_part():
    data = DATA.rename(columns={"y": "pay ($)", "a": "it's", "edu": 2019, "earn": "a~b"})
    res = policy("`pay ($)` ~ `it's` | `2019` | `a~b`", data).fit()
    assert_same(res, fit("policy", DATA, "edu | earn"))


BY_SITE = {f"w_{site}": DATA.w * (DATA.site == site) for site in ("east", "north", "south")}
PRODUCTS = {
    "earn * w": ("earn + w + x", {"x": DATA.earn * DATA.w}),
    "edu:w": ("x", {"x": DATA.edu * DATA.w}),
    "site:C(long)": ("x", {"x": DATA.site + DATA.kids.astype(str)}),
    "site * w": ("site + w + " + " + ".join(BY_SITE), BY_SITE),
}


@pytest.mark.parametrize("controls", PRODUCTS)
def test_a_product_among_the_controls_equals_its_columns(controls):
    spelled, columns = PRODUCTS[controls]
    by_hand = fit("policy", DATA.assign(**columns), f"edu | {spelled}", k="linear")
    assert_same(fit("policy", DATA, f"edu | {controls}", k="linear"), by_hand)


def test_a_basis_and_a_wide_model_take_products_too():
    study = policy("y ~ a | edu | legendre(w, 3):earn", DATA).fit().scores
    basis = np.polynomial.legendre.legvander(2 * (DATA.w - DATA.w.min()) / np.ptp(DATA.w) - 1, 2)
    data = DATA.assign(x=basis[:, 1] * DATA.earn, z=basis[:, 2] * DATA.earn)
    np.testing.assert_allclose(study, policy("y ~ a | edu | x + z", data).fit().scores, atol=1e-6)
    written, by_hand = (
        highdim_policy(f"y ~ a | edu + kids | {controls}", DATA.eval("x = earn * w")).fit()
        for controls in ("earn:w", "x")
    )
    np.testing.assert_allclose(written.scores, by_hand.scores)
