import os
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from surrpolicy import PolicyError, cost_sensitive, maxscore, policy, utility
from surrpolicy.core import distributed as passes
from surrpolicy.core.rows import SAMPLE_ROWS

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

FORMULA = "y ~ a | x + np.log1p(earn) + site | z"
PAYOFF = {(1, 1): "w", (1, 0): -2, (0, 1): 0, (0, 0): 0}


def messy(n):
    rng = np.random.default_rng(n)
    x, z = rng.normal(size=(2, n))
    a = rng.random(n) < 1 / (1 + np.exp(-z))
    frame = pd.DataFrame(
        {
            "y": z + a * (x + 0.3) + rng.normal(size=n),
            "a": np.where(a, "yes", "no"),
            "x": x,
            "z": z,
            "earn": rng.exponential(1000, n),
            # Sorted, so that most partitions lack a level.
            "site": np.sort(rng.choice(["east", "north", "west"], n)),
            "w": rng.uniform(0.5, 2, n),
            "p": 1 / (1 + np.exp(-z)),
        },
        index=rng.permutation(n),
    )
    for column in ("y", "a", "site", "w"):
        frame[column] = frame[column].mask(rng.random(n) < 0.01)
    frame.iloc[100:150, frame.columns.get_loc("x")] = np.nan
    return frame


def partitioned(frame, cuts):
    """Uneven partitions, among them an empty one and one with no complete row."""
    edges = [0, 100, 100, 150, *cuts, len(frame)]
    parts = [dask.delayed(frame.iloc[start:stop]) for start, stop in pairwise(edges)]
    return dd.from_delayed(parts, meta=frame.iloc[:0], verify_meta=False)


def figures(results):
    band, value = results.band(), results.value_ci(relative_to="x > 0")
    tests = results.test_against(["everyone", lambda data: data["z"] > 0]).frame
    return np.concatenate(
        [
            results.params,
            results.bse,
            band.frame[["lower", "upper"]].to_numpy().ravel(),
            [value.estimate, value.held_out, *value, results.share_treated, results.nobs],
            tests.to_numpy().ravel(),
        ]
    )


@pytest.mark.filterwarnings("ignore::surrpolicy.OverlapWarning")
@pytest.mark.parametrize(
    ("model", "formula", "options", "method", "n"),
    [
        (policy, FORMULA, {"interactions": 1}, "calibrated", 45_000),
        (policy, FORMULA, {"k": 2, "weights": "w", "propensity": "p"}, "calibrated", 3000),
        (policy, "y ~ a | x | z", {"k": "auto", "cost": "w"}, "calibrated", 3000),
        (policy, "y ~ a | x | z", {"budget": 0.2}, "calibrated", 3000),
        (policy, "y ~ a | x | z", {}, "paper", 3000),
        (maxscore, "a ~ x + z", {}, "calibrated", 3000),
        (utility, "a ~ x + z", {"payoff": PAYOFF}, "calibrated", 3000),
        (cost_sensitive, "y + w ~ x + z", {}, "calibrated", 3000),
    ],
)
def test_the_fit_equals_the_pandas_fit_however_partitioned(model, formula, options, method, n):
    frame = messy(n)
    expected = figures(model(formula, frame, **options).fit(method))
    with dask.config.set(scheduler="sync"):
        for cuts in ([n // 7, n // 2], []) if n > SAMPLE_ROWS else ([n // 3],):
            results = model(formula, partitioned(frame, cuts), **options).fit(method)
            np.testing.assert_allclose(figures(results), expected, rtol=1e-8, atol=1e-8)


def test_per_row_outputs_stay_lazy_and_every_table_matches():
    frame = messy(1500)
    local, lazy = (
        policy("y ~ a | x + site", data, k=2).fit() for data in (frame, partitioned(frame, [700]))
    )
    for output in (lazy.scores, lazy.predict(), lazy.decide()):
        assert dask.is_dask_collection(output)
    pd.testing.assert_frame_equal(lazy.scores.compute(), local.scores, atol=1e-8)
    pd.testing.assert_series_equal(lazy.predict().compute(), local.predict(), atol=1e-8)
    assert lazy.decide().compute().dropna().tolist() == local.decide().dropna().tolist()
    for table in ("summary", "gain_curve", "diagnostics", "who_is_treated", "value_table"):
        assert getattr(lazy, table)().as_text() == getattr(local, table)().as_text()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"cluster": "site"}, "cluster="),
        ({"trim": True}, "trim="),
        ({"outcome_model": LinearRegression()}, "outcome_model="),
        ({"weights": np.ones(500)}, "weights="),
    ],
)
def test_options_that_need_all_rows_are_refused_by_name(options, named):
    with pytest.raises(PolicyError, match=named):
        policy("y ~ a | x", partitioned(messy(500), []), **options)


@pytest.mark.parametrize("formula", ["y ~ a | center(x)", "I(y - y.mean()) ~ a | x"])
def test_terms_that_would_differ_by_partition_are_refused(formula):
    with pytest.raises(PolicyError, match="all the rows|other rows"):
        policy(formula, partitioned(messy(500), []))


def test_long_passes_show_progress(monkeypatch, capsys):
    monkeypatch.setattr(passes, "_SECONDS_BEFORE_PROGRESS", 0)
    policy("y ~ a | x", partitioned(messy(500), []))
    assert "Pass over the data" in capsys.readouterr().err


def test_a_worker_killed_mid_fit_changes_nothing(tmp_path):
    distributed = pytest.importorskip("distributed")
    frame, armed, died = messy(2000), tmp_path / "armed", tmp_path / "died"

    def fragile(part):
        try:
            armed.rename(died)
        except FileNotFoundError:
            return part
        os._exit(1)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster):
        model = policy(
            "y ~ a | x | z", partitioned(frame, [900]).map_partitions(fragile, meta=frame.iloc[:0])
        )
        armed.touch()
        results = model.fit()
        value = tuple(results.value_ci())
    expected = policy("y ~ a | x | z", frame).fit()
    assert died.exists()
    np.testing.assert_allclose(
        [*results.params, *value], [*expected.params, *expected.value_ci()], atol=1e-8
    )


@pytest.mark.parametrize("known", [True, False])
def test_codes_stay_categories_in_partitions_that_hold_few_of_them(known):
    frame = messy(800).assign(code=np.arange(800) // 100).reset_index(drop=True)
    local, lazy = frame.astype({"code": "category"}), dd.from_pandas(frame, 4)
    lazy = dd.from_pandas(local, 4) if known else lazy.astype({"code": "category"})
    ours, theirs = (policy("y ~ a | x + code", data, k="linear").fit() for data in (lazy, local))
    pd.testing.assert_series_equal(ours.params, theirs.params)
    assert "code[T.7]" in ours.params


def test_text_may_be_missing_throughout_a_partition():
    frame = messy(900)
    frame["site"] = frame["site"].mask(np.arange(900) < 100)
    formula = "y ~ a | x + site.fillna('unknown')"
    ours, theirs = (policy(formula, d, k="linear").fit() for d in (partitioned(frame, []), frame))
    pd.testing.assert_series_equal(ours.params, theirs.params)


@pytest.mark.parametrize(
    ("benchmark", "cause"),
    [
        ("earn < earn.median()", "other rows"),
        ("w.fillna(w.mean()) < 1.25", "other rows"),
        (lambda data: data["earn"].rank(pct=True) < 0.3, "other rows"),
        ("site == 'West'", "no label 'West'. Did you mean 'west'"),
    ],
)
def test_a_benchmark_that_would_differ_from_the_pandas_one_is_refused(benchmark, cause):
    results = policy("y ~ a | x + site", partitioned(messy(900), [500]), k="linear").fit()
    assert results.test_against("site == 'west'").se > 0
    with pytest.raises(PolicyError, match=cause):
        results.test_against(benchmark)


def test_a_lazy_column_beside_a_pandas_frame_is_refused():
    with pytest.raises(PolicyError, match="weights= is lazy"):
        policy("y ~ a | x", messy(500), weights=partitioned(messy(500), [])["w"])


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_with_unused_columns_give_the_pandas_answer(tmp_path, kind):
    frame = messy(1200).reset_index(drop=True).assign(id=10**17 + np.arange(1200) % 3)
    for part in range(8):
        write = getattr(frame.iloc[150 * part : 150 * (part + 1)], f"to_{kind}")
        write(tmp_path / f"{part}.{kind}", index=False)
    files = getattr(dd, f"read_{kind}")(str(tmp_path / f"*.{kind}"))
    formula = "y ~ a | x | C(id) + z * site"
    lazy, local = (policy(formula, data, k=2).fit() for data in (files, frame))
    np.testing.assert_allclose(figures(lazy), figures(local), rtol=1e-7, atol=1e-8)
    rules = {"rule": "earn < 500", "relative_to": "id % 2 == 1"}
    assert lazy.value_ci(**rules).estimate == pytest.approx(local.value_ci(**rules).estimate)
    np.testing.assert_allclose(lazy.scores.compute(), local.scores, atol=1e-8)


def test_a_client_need_not_be_the_default():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    frame = messy(500)
    with (
        distributed.LocalCluster(n_workers=1, protocol="tcp://", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        dask.config.set(scheduler=client),
    ):
        lazy = maxscore("a ~ x", partitioned(frame, []), k=2).fit()
    np.testing.assert_allclose(lazy.params, maxscore("a ~ x", frame, k=2).fit().params)
