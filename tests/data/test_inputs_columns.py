"""Dtypes, indexes, gaps, text and names."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from surrpolicy import cost_sensitive
from tests.formula.cases import (
    PAYOFF,
    RESPONSE,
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
MIXED = "edu + kids + site"
NUMERIC = ["y", "a", "b", "c1", "c0", "edu", "kids", "w"]
GAPPY = DATA.assign(**{name: DATA[name].mask(DATA.index % 60 == i) for i, name in enumerate(DATA)})


def used(kind):
    return {"policy": ["y", "a"], "cost_sensitive": ["c1", "c0"]}.get(kind, ["b"])


def in_arrow(data):
    pytest.importorskip("pyarrow")
    return data.convert_dtypes(dtype_backend="pyarrow")


RECODINGS = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": in_arrow,
    "objects": lambda data: data.astype(object).where(data.notna(), None),
    "objects with NA": lambda data: data.convert_dtypes().astype(object),
    "decimals": lambda data: data.assign(edu=data.edu.map(Decimal), c1=data.c1.map(Decimal)),
    "booleans": lambda data: data.astype({"a": "boolean", "b": "boolean"}),
    "sparse": lambda data: data.astype(dict.fromkeys(NUMERIC, pd.SparseDtype(float, 0))),
    "categories": lambda data: data.astype(
        dict.fromkeys(["a", "b", "y", "village"], "category")
        | {"site": pd.CategoricalDtype(["west", "south", "north", "east"], ordered=True)}
    ),
}


@every_model
def test_any_dtype_gives_the_same_numbers(kind):
    options = {"k": 2, "interactions": 1, "weights": "w", "cluster": "village"}
    clean = fit(kind, GAPPY, MIXED, **options)
    for recode in RECODINGS.values():
        data = recode(GAPPY)
        res = fit(kind, data, MIXED, **options)
        assert_same(res, clean)
        pd.testing.assert_series_equal(clean.predict(data), clean.predict())
        assert list(res.params.index) == list(clean.params.index)


def test_small_integers_do_not_overflow_in_a_transform():
    data = DATA.assign(age=DATA.kids * 30 + 20)
    small = data.astype({"age": "int8"})
    assert_same(fit("policy", small, "I(age * age)"), fit("policy", data, "I(age * age)"))


def test_a_category_of_whole_numbers_declares_categories():
    res = fit("maxscore", DATA.astype({"kids": "category"}), "kids")
    assert_same(res, fit("maxscore", DATA, "C(kids)"))


@every_model
def test_any_index_is_kept_in_its_order(kind):
    clean = fit(kind, DATA, weights="w")
    indexes = [
        pd.Index(np.arange(500)[::-1]),
        pd.date_range("2020", periods=500),
        pd.MultiIndex.from_frame(DATA[["site", "kids"]]),
        pd.Index(["same"] * 500, name="edu"),
    ]
    for index in indexes:
        data = DATA.set_axis(index)
        res = fit(kind, data, weights=data.w)
        assert_same(res, clean)
        for output in (res.scores, res.predict(), res.decide(), clean.decide(data)):
            pd.testing.assert_index_equal(output.index, index)
    assert_same(res, clean, everything)


@every_model
def test_incomplete_rows_are_dropped_once_for_every_input(kind):
    data = pd.concat([GAPPY, pd.DataFrame(np.nan, range(500, 503), ["y"])])
    res = fit(kind, data, MIXED, k=2, weights=data.w.to_numpy(), cluster="village")
    complete = data.dropna(subset=[*used(kind), "edu", "kids", "site", "w", "village"])
    clean = fit(kind, complete, MIXED, k=2, weights="w", cluster="village")
    assert_same(res, clean, everything)
    assert list(res.scores.index) == list(complete.index)
    pd.testing.assert_frame_equal(res.decision_map().frame, clean.decision_map().frame)
    if kind == "policy":
        pd.testing.assert_frame_equal(res.diagnostics().frame, clean.diagnostics().frame)
    summary = text(res)
    assert f"Left out {503 - len(complete)} rows with missing values" in summary
    for name in (*used(kind), "edu", "site", "village"):
        assert f"{name}: {data[name].isna().sum()}" in summary
    assert res.decide().isna().equals(data[["edu", "kids", "site"]].isna().any(axis=1))
    with refused("edu: 12", "missing='raise'"):
        model(kind, data, missing="raise")


def test_gaps_in_costs_payoffs_and_controls_drop_their_rows():
    res = fit("policy", DATA.assign(w=GAPPY.w, site=GAPPY.site), "edu | site", cost="w")
    assert_same(
        res, fit("policy", DATA[GAPPY.w.notna() & GAPPY.site.notna()], "edu | site", cost="w")
    )
    res = fit("utility", DATA, payoff=PAYOFF | {(1, 1): GAPPY.w})
    assert_same(res, fit("utility", DATA[GAPPY.w.notna()], payoff=PAYOFF | {(1, 1): "w"}))


def test_among_many_columns_with_gaps_the_worst_are_named():
    wide = pd.DataFrame({f"x{i}": DATA.edu[i:] for i in range(1, 31)})
    with refused("(x30: 30, x29: 29,", "x19: 19, and 18 more)"):
        model("policy", DATA.join(wide), "edu | " + " + ".join(wide), missing="raise")


@pytest.mark.parametrize("mark", ["", " ", "."])
def test_a_blank_label_is_missing(mark):
    res = fit("maxscore", GAPPY.fillna({"site": mark}), "site")
    assert_same(res, fit("maxscore", GAPPY, "site"))


@every_model
def test_too_few_rows_are_refused_with_the_cause(kind):
    with refused("Only 0 rows", "edu: 500"):
        model(kind, DATA.assign(edu=np.nan))
    for count in (0, 1, 19):
        with refused(f"Only {count} rows"):
            model(kind, DATA.head(count))


@every_model
def test_infinity_is_refused_wherever_it_is(kind):
    for name in (RESPONSE[kind], "edu", "kids", "w"):
        data = DATA.assign(**{name: np.where(DATA.index == 7, -np.inf, DATA[name])})
        with refused(name, "inf"):
            model(kind, data, "edu + C(kids)", weights="w")
    with refused("'w'", "inf"):
        model(kind, DATA.assign(w=DATA.w.mask(DATA.index == 7, np.inf)), "np.tanh(w)")
    with refused("'np.log(kids)'", "-inf", "np.log1p"):
        model(kind, DATA, "np.log(kids)")


@every_model
def test_numbers_too_large_or_small_to_square_are_refused(kind):
    for name in {"edu", "w", RESPONSE[kind]} - {"b"}:
        for values in (DATA[name].mask(DATA.index == 7, 8.99e307), DATA[name] * 1e-200):
            with refused(repr(name), "units"):
                model(kind, DATA.assign(**{name: values}), weights="w")


def test_a_stray_word_is_shown_even_if_its_row_is_dropped():
    data = DATA.assign(edu=DATA.edu.astype(object).mask(DATA.index == 0, "years"))
    with refused("'edu'", "'years'", "pd.to_numeric"):
        model("policy", data.assign(y=DATA.y[1:]))


def test_clusters_may_be_named_by_anything():
    clean = fit("maxscore", DATA, cluster="village")
    pairs = pd.MultiIndex.from_arrays([DATA.village // 10, DATA.village % 10])
    for names in (2**60 + DATA.village, DATA.village.map("v{}".format), pairs):
        assert_same(fit("maxscore", DATA, cluster=names), clean)


AS_TEXT = {
    "thousands": ((1500 + 100 * DATA.edu).map("{:,.0f}".format), "1,"),
    "decimal comma": (DATA.kids.map("{},5".format), ",5'"),
    "currency": (DATA.w.map("${:.2f}".format), "'$"),
    "percent": (DATA.kids.map("{}%".format), "%'"),
    "plain": (DATA.kids.astype(str), "'2'"),
    "dot": (DATA.edu.round(2).astype(str).mask(DATA.index == 400, "."), "'.'"),
    "dot among numbers": (DATA.edu.astype(object).mask(DATA.index == 400, "."), "'.'"),
    "error cell": (DATA.edu.astype(object).mask(DATA.index == 400, "#DIV/0!"), "'#DIV/0!'"),
}


@every_model
def test_numbers_held_as_text_are_refused_and_shown(kind):
    res = fit(kind, DATA, "edu + I(earn == 0) + np.tanh(w)", k="linear")
    for values, shown in AS_TEXT.values():
        for covariate in ("x", "np.log1p(x)"):
            with refused("'x'", shown, "pd.to_numeric"):
                model(kind, DATA.assign(x=values), covariate)
        with refused("'x'", shown, "pd.to_numeric"):
            model(kind, DATA.assign(x=values), weights="x")
        for name in ("edu", "w"):
            with refused(repr(name), shown):
                res.decide(DATA.assign(**{name: values}))
    if kind in ("policy", "cost_sensitive"):
        with refused(repr(RESPONSE[kind]), "1,"):
            model(kind, DATA.assign(**{RESPONSE[kind]: AS_TEXT["thousands"][0]}))


@every_model
def test_c_says_that_categories_are_meant(kind):
    data = DATA.assign(code=DATA.kids.astype(str))
    assert_same(fit(kind, data, "C(code)"), fit(kind, data, "C(kids)"))
    with refused("'.'", "na_values="):
        model(kind, data.assign(code=data.code.mask(data.index == 3, ".")), "C(code)")


@pytest.mark.parametrize("variant", ["East", "east.", "\uff45ast"])
def test_one_label_typed_in_two_ways_is_refused(variant):
    with refused("'site'", repr(variant), "'east'", "C(site)"):
        model("policy", DATA.assign(site=DATA.site.mask(DATA.index < 9, variant)), "site")


def test_two_encodings_of_an_accent_are_one_label():
    accented = np.where(DATA.kids > 1, "\xe9ast", "e\u0301ast")
    res = fit("maxscore", DATA.assign(site=DATA.site.mask(DATA.site == "east", accented)), "site")
    np.testing.assert_allclose(res.predict(), fit("maxscore", DATA, "site").predict())


DAYS = pd.Series(pd.date_range("2020-01-01", periods=10).repeat(50))
NOT_COVARIATES = [
    *[(values, "dates") for values in (DAYS, DAYS.dt.date, DAYS.dt.to_period("D"), DAYS - DAYS[0])],
    *[(DAYS.dt.strftime(style), "dates") for style in ("%Y-%m-%d", "%d/%m/%Y", "%d%b%Y")],
    (DAYS.dt.tz_localize("UTC").astype("category"), "dates"),
    (np.random.default_rng(0).permutation(500) + 1001, "an id"),
    ([f"p{i}" for i in range(500)], "an id"),
    ([[1, 2]] * 500, "lists"),
    (DATA.edu * 1j, "complex"),
]


@every_model
def test_dates_ids_and_the_like_are_refused(kind):
    for values, cause in NOT_COVARIATES:
        with refused("'x'", cause):
            model(kind, DATA.assign(x=values), "edu + x")
    for name in ("village_id", "SchoolID", "recid"):
        with refused(repr(name), "an id", f"C({name})"):
            model(kind, DATA.assign(**{name: 7 * DATA.village}), name)


@pytest.mark.parametrize("name", ["lipid", "wealth_index", "paid"])
def test_a_quantity_named_a_little_like_an_id_is_kept(name):
    assert (
        model("maxscore", DATA.assign(**{name: DATA.village}), name).exog_names[1] == f"L1({name})"
    )


@every_model
def test_the_frame_is_never_changed_and_later_changes_do_not_reach_the_model(kind):
    data, weights, k = GAPPY.copy(), DATA.w.to_numpy(copy=True), {"edu": 2, "kids": 2}
    built = model(kind, data, MIXED, weights=weights, k=k, interactions=2)
    before = built.fit()
    numbers, summary = everything(before), text(before)
    before.test_against(lambda frame: frame.pop("w") > 1)
    pd.testing.assert_frame_equal(data, GAPPY)
    data.loc[:, NUMERIC] = 1.0
    del data["site"]
    weights[:250], k["edu"] = 9, 5
    after = built.fit()
    for ours, theirs in zip(everything(after), numbers, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    pd.testing.assert_series_equal(after.predict(), before.predict(GAPPY))
    assert text(after) == summary


def test_data_must_be_a_table():
    assert_same(fit("maxscore", DATA.to_dict("list")), fit("maxscore", DATA))
    for data in ("study.csv", DATA.to_numpy(), DATA.edu):
        with refused("must be a DataFrame"):
            model("policy", data)
    with refused("several levels"):
        model("policy", pd.concat({"wave 1": DATA}, axis=1).swaplevel(axis=1))
    with refused("do not form a table"):
        model("policy", {"y": [1, 2], "a": [1]})


@pytest.mark.parametrize("form", ["₹{}", "USD {}", "{} kr", "R$ {}", "Rs. {}", "{} years", "{}kg"])
def test_numbers_with_a_currency_or_a_unit_are_refused(form):
    data = study().assign(amount=[form.format(i % 20) for i in range(500)])
    with refused("'amount' holds text where numbers are expected"):
        fit("policy", data, "amount")


@pytest.mark.parametrize(("form", "count"), [("{}th", 12), ("Site {}", 12), ("{} weeks", 3)])
def test_numbered_labels_are_categories(form, count):
    data = study().assign(group=[form.format(4 + i % count) for i in range(500)])
    assert len(fit("policy", data, "group").params) == count


def test_bytes_are_refused():
    with refused("'site' holds bytes", "encoding="):
        fit("policy", study().assign(site=lambda d: d.site.str.encode("ascii")), "site")


def test_a_cluster_typed_in_two_ways_is_one_or_is_refused():
    data = study()
    mixed = [float(v) if i % 2 else str(v) for i, v in enumerate(data.village)]
    assert_same(fit("policy", data, cluster=mixed), fit("policy", data, cluster="village"))
    with refused("one typed twice", "pd.factorize"):
        fit("policy", data, cluster=[f"{'Vv'[i % 2]}{v}" for i, v in enumerate(data.village)])


def test_a_category_of_too_many_codes_is_never_read_as_a_number():
    data = study(5000).assign(school=pd.Categorical(np.arange(5000) // 4))
    with refused("'school' has 1,250 different labels"):
        fit("policy", data, "edu | school")


def test_one_cost_may_be_a_formula_in_a_covariate():
    data = study().eval("fee = 0.05 * w").eval("loss = b * w")
    written = cost_sensitive("I(0.05 * w) + I(b * w) ~ w + edu", data).fit()
    assert_same(written, cost_sensitive("fee + loss ~ w + edu", data).fit())
    with refused("known beforehand"):
        cost_sensitive("I(0.05 * w) + I(b * w) ~ w + b", data)


@pytest.mark.parametrize("labels", [("no", "yes"), ("N", "Y"), ("False", "TRUE")])
def test_a_yes_or_no_outcome_is_one_or_zero(labels):
    worded = DATA.assign(y=np.array(labels)[DATA.b])
    assert_same(fit("policy", worded), fit("policy", DATA.assign(y=DATA.b)))


def test_a_stray_letter_among_numbers_is_not_a_no():
    with refused("'n'", "pd.to_numeric"):
        model("policy", DATA.assign(y=DATA.y.astype(object).mask(DATA.index == 3, "n")))


@pytest.mark.parametrize("name", ["x", "index", "key"])
def test_a_rank_and_a_quantity_named_index_are_not_ids(name):
    for values in (DATA.edu.rank().astype(int), DATA.village):
        res = fit("maxscore", DATA.assign(**{name: values}), name)
        assert_same(res, fit("maxscore", DATA.assign(z=values + 0.5), "z"))
    with refused("'index' looks like an id"):
        model("maxscore", DATA.reset_index(), "index")


@every_model
def test_polars_and_arrow_tables_give_the_same_numbers(kind):
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    data = GAPPY.assign(long=GAPPY.kids.astype("Int64") + 10**17)
    table = arrow.Table.from_pandas(data).replace_schema_metadata()
    tables = [table, polars.from_arrow(table)]
    if hasattr(arrow, "string_view"):
        views = arrow.array(
            data.site.astype(object).where(data.site.notna(), None).tolist(), arrow.string_view()
        )
        tables.append(table.drop_columns("site").append_column("site", views))
        tables.append(tables[-1].to_pandas(types_mapper=pd.ArrowDtype))
    clean = fit(kind, data, "edu + site + C(kids)", k="linear")
    for given in tables:
        res = fit(kind, given, "edu + site + C(long)", k="linear")
        assert_same(res, clean)
        np.testing.assert_allclose(res.predict(given), clean.predict())
    with refused("polars.LazyFrame", ".collect()"):
        model(kind, tables[1].lazy())
