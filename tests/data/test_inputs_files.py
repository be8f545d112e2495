"""Data as spreadsheets, Stata and R hand it to pandas."""

import io

import numpy as np
import pandas as pd
import pytest

from surrpolicy import policy
from tests.formula.cases import assert_same, fit, model, refused, study, text

DATA = study().round(3).assign(earn=lambda d: (1000 * d.earn).round() + 5000)
COVARIATES = "edu + earn | site"


def read(content, **options):
    return pd.read_csv(io.BytesIO(content.encode()), **options)


def test_harmless_exports_give_the_same_numbers(tmp_path):
    plain, clean = DATA.to_csv(index=False), fit("policy", DATA, COVARIATES)
    labels = {"a": {0: "Control", 1: "Treated"}}
    DATA.to_stata(tmp_path / "study.dta", value_labels=labels)
    for data in (
        read("\ufeff" + plain.replace("\n", "\r\n") + ",,,\r\n" * 3),
        read(DATA.assign(a=DATA.a.map({0: "FALSE", 1: "TRUE"})).to_csv() + ",,,\n"),
        read(DATA.assign(site=" " + DATA.site, note=None).to_csv(quoting=1)),
        pd.read_stata(tmp_path / "study.dta"),
    ):
        assert_same(fit("policy", data, COVARIATES), clean)


def test_a_misread_export_is_refused_with_what_pandas_made_of_it():
    plain, european = DATA.to_csv(index=False), DATA.to_csv(index=False, sep=";", decimal=",")
    for data, shown in [
        (read(DATA.to_csv(index=False, sep=";")), "y;a;edu"),
        (read(european, sep=";"), "decimal="),
        (read("Pilot study" + "," * 10 + "\n" + plain), "'Pilot study', 'Unnamed: 1'"),
        (read(plain.replace(",", ", ")), "str.strip"),
        (read(plain.upper()), "'EDU'"),
        (read(plain + plain), "such as 'y'"),
        (read(plain + "Total,250,0,1,1,1,1,all\n"), "'Total'"),
        (read(DATA.assign(earn=DATA.earn.map("{:,.0f}".format)).to_csv()), "thousands="),
    ]:
        with refused(shown):
            model("policy", data, COVARIATES)
    with refused("'Unnamed: 0'", "an id"):
        model("policy", read(DATA.to_csv()), 'edu + Q("Unnamed: 0")')


def test_oregon_from_stata_equals_oregon_from_csv(shared_data):
    stata = pd.read_stata(shared_data / "raw" / "ohp.dta")
    formula = "doc_num_mod_inp ~ treatment | age_inp | C(numhh_list)"
    design = {"weights": "weight_total_inp", "cluster": "household_id"}
    with refused("'Not selected'", "'Selected'", "treated="):
        policy(formula, stata, **design)
    res = policy(formula, stata, treated="Selected", **design).fit()
    plain = policy(formula, pd.read_csv(shared_data / "oregon_inperson.csv"), **design).fit()
    np.testing.assert_allclose(res.params, plain.params, rtol=1e-4)
    assert list(res.decide().dropna() == "Selected") == list(plain.decide().dropna() == 1)


def test_an_export_from_r_loses_only_the_rows_that_lack_a_covariate(shared_data):
    data = pd.read_csv(shared_data / "raw" / "nswdemo.csv")
    res = policy("re78 ~ trt | age + educ | re74 + re75", data, k="linear").fit()
    assert res.nobs == data.re74.count() < len(data)
    assert f"re74: {data.re74.isna().sum()}" in text(res)
    whole = policy("re78 ~ trt | age + educ | re75", data, k="linear").fit()
    effect = whole.value_ci(rule="everyone", relative_to="nobody")
    assert effect.estimate == pytest.approx(886, abs=effect.se / 2)
