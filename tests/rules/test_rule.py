"""Saving, loading and pickling."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from patsy import center as centred  # noqa: F401

from surrpolicy import legendre, load_rule, maxscore  # noqa: F401
from tests.formula.cases import assert_same, every_model, everything, fit, refused, study, text

DATA = study().assign(old=lambda d: d.kids > 1, gappy=lambda d: d.w.mask(d.kids == 0))
DATA["Größe | cm"] = 170 + 10 * DATA.earn
NEW = DATA.sample(60, random_state=0).assign(edu=lambda d: 3 * d.edu)
NEW.iloc[0, NEW.columns.get_indexer(["edu", "site"])] = np.nan

FRESH_PROCESS = """
import pathlib, pickle, sys
from surrpolicy import load_rule
folder = pathlib.Path(sys.argv[1])
new = pickle.loads((folder / "new").read_bytes())
rules = [load_rule(path) for path in sorted(folder.glob("*.json"))]
rules += pickle.loads((folder / "results").read_bytes())
(folder / "out").write_bytes(pickle.dumps([(r.predict(new), r.decide(new)) for r in rules]))
"""


def test_a_fresh_process_makes_the_same_decisions(tmp_path):
    worded = DATA.assign(a=DATA.a.map({0: "placebo", 1: "drug"}), b=DATA.b == 1)
    fits = [
        fit("policy", worded, "edu + np.log1p(w) + site", treated="drug", k=2),
        fit("policy", DATA, "edu + I(w**3)", k="auto"),
        fit("maxscore", worded, "center(edu) * C(kids, Treatment(2))", k="linear"),
        fit(
            "utility", DATA, 'standardize(Q("Größe | cm"), ddof=1) + edu + old', k={"edu": "linear"}
        ),
        fit("cost_sensitive", DATA, "edu + earn", budget=0.2),
    ]
    for index, res in enumerate(fits):
        res.rule.save(tmp_path / f"{index}.json")
    (tmp_path / "new").write_bytes(pickle.dumps(NEW))
    (tmp_path / "results").write_bytes(pickle.dumps(fits))
    subprocess.run([sys.executable, "-c", FRESH_PROCESS, tmp_path], check=True)
    for res, (g, decided) in zip(
        2 * fits, pickle.loads((tmp_path / "out").read_bytes()), strict=True
    ):
        pd.testing.assert_series_equal(g, res.predict(NEW), rtol=1e-10)
        pd.testing.assert_series_equal(decided, res.decide(NEW))
        assert decided.nunique() == 2
        assert decided.isna().sum() == 1


@pytest.mark.parametrize(
    "term",
    [
        "I(-edu / 2 + earn * w - kids % 2 + w // 1 + abs(edu) ** 0.5)",
        "np.sqrt(np.clip(np.maximum(edu, earn), 0, np.pi))",
        "I((edu > 0) & ~old | (site == 'east'))",
        "np.where(site != 'east', 'far', 'near')",
        "np.where(np.isnan(gappy), edu, gappy)",
        "C(np.floor(w * 2))",
        "I(-(edu >= 0))",
        "C(standardize(kids))",
        "C(center(kids / 7))",
        "standardize(np.log(w), center=False)",
    ],
)
def test_every_allowed_transform_survives_saving_twice(term, tmp_path):
    res = fit("maxscore", DATA, term)
    res.rule.save(tmp_path / "first.json")
    loaded = pickle.loads(pickle.dumps(load_rule(tmp_path / "first.json")))
    pd.testing.assert_series_equal(loaded.predict(NEW), res.predict(NEW), rtol=1e-10)
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "first.json").read_text() == (tmp_path / "second.json").read_text()


def test_the_callers_scalars_are_saved_by_value(tmp_path):
    limit = np.int64(1)  # noqa: F841
    res = maxscore("b ~ np.minimum(edu, limit)", DATA).fit()
    res.rule.save(tmp_path / "rule.json")
    assert load_rule(tmp_path / "rule.json").predict(NEW).equals(res.predict(NEW))


@pytest.mark.parametrize(
    "term", ["mine(edu)", "bs(edu, df=4)", "edu.where(w > 1, 0)", "np.arctan(edu)", "abs(edu)"]
)
def test_other_transforms_are_refused_on_saving(term, tmp_path):
    mine = abs = lambda x: x * x  # noqa: F841
    res = maxscore(f"b ~ {term}", DATA, k="linear").fit()
    with refused(term, "cannot be saved", "a column"):
        res.rule.save(tmp_path / "rule.json")
    assert not list(tmp_path.iterdir())


def test_a_control_may_use_any_transform(tmp_path):
    fit("policy", DATA, "edu | np.arctan(earn)").rule.save(tmp_path / "rule.json")
    assert load_rule(tmp_path / "rule.json").columns == ["edu"]


def test_a_rule_that_would_not_load_is_refused_on_saving(tmp_path):
    res = fit("maxscore", DATA.rename(columns={"edu": 0.5}), "Q(0.5)")
    with refused("cannot be saved", "names"):
        res.rule.save(tmp_path / "rule.json")


def test_a_rule_holds_no_rows_beyond_each_covariates_range(tmp_path):
    rule, numbers = fit("policy", DATA, k=3).rule, set()
    rule.save(tmp_path / "rule.json")
    json.loads((tmp_path / "rule.json").read_text(), parse_float=lambda x: numbers.add(float(x)))
    ends = DATA[["edu", "earn"]].agg(["min", "max"])
    assert numbers == {*rule.function.coef, *ends.to_numpy().ravel()}
    assert len(pickle.dumps(rule)) < DATA.edu.nbytes


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "rule.json"
    fit("maxscore", DATA, "edu").rule.save(path)
    old, rule = path.read_bytes(), fit("maxscore", DATA, "earn").rule

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full_disk)
        rule.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)
    rule.save(str(path))
    assert (list(tmp_path.iterdir()), load_rule(path).columns) == ([path], ["earn"])
    with pytest.raises(FileNotFoundError, match="no folder"):
        rule.save(tmp_path / "absent" / "rule.json")


def test_a_failed_save_names_the_users_path(tmp_path):
    (folder := tmp_path / "rule.json").mkdir()
    with pytest.raises(OSError, match="rule.json") as caught:
        fit("maxscore", DATA, "edu").rule.save(folder)
    assert ".tmp" not in str(caught.value)


@every_model
def test_results_pickle(kind):
    res = fit(kind, DATA, "edu + center(np.log(w))", weights=DATA.w, cluster="village")
    copy = pickle.loads(pickle.dumps(res))
    assert_same(copy, res, everything)
    assert text(copy) == text(res)
    assert_same(copy.model.fit(), res)
    for table in (res.band(), res.value_ci(), res.test_against(["random", lambda d: d.old])):
        assert pickle.loads(pickle.dumps(table)).as_text() == table.as_text()


def test_results_pickle_with_stateful_transforms_that_the_caller_imported():
    res = maxscore("b ~ legendre(edu, 3) + centred(w) + bs(earn, df=3)", DATA, k="linear").fit()
    assert pickle.loads(pickle.dumps(res)).predict(NEW).equals(res.predict(NEW))
