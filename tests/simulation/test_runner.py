import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from surrpolicy import PolicyError
from surrpolicy.simulation import (
    Calibration,
    ReplicationWarning,
    replicate,
    simulate,
    summarize,
    treatment_design,
)

DESIGN = replace(treatment_design(), population=2_000)
CALLS = []
STOP_AT = []


def uniform(design, n, rng):
    CALLS.append(n)
    if len(CALLS) in STOP_AT:
        raise KeyboardInterrupt
    return {"u": rng.random()}


def scaled(factor):
    return lambda design, n, rng: {"mean": factor * design.sample(n, rng)["y"].mean()}


def run(experiment, design=DESIGN, n=50, **options):
    return replicate(design, n, experiment, **{"replications": 50, "progress": False, **options})


def expected_uniforms(seed=0, count=50):
    children = np.random.SeedSequence(seed).spawn(count)
    return np.array([np.random.default_rng(child).random() for child in children])


@pytest.fixture(autouse=True)
def fresh_counters():
    CALLS.clear()
    STOP_AT.clear()


def test_summary_is_the_mean_and_standard_error_over_the_seeds_children():
    table = simulate(DESIGN, [10, 20], uniform, replications=50, seed=7, progress=False)
    u = expected_uniforms(7)
    assert table[["n", "measure", "replications", "failed"]].values.tolist() == [
        [10, "u", 50, 0],
        [20, "u", 50, 0],
    ]
    np.testing.assert_allclose(table["estimate"], u.mean())
    np.testing.assert_allclose(table["mc_error"], u.std(ddof=1) / np.sqrt(50))


def test_worker_processes_change_nothing():
    experiments = [scaled(1), Calibration({"k": 2}, checks=["value", "regret"])]
    alone = run(experiments, n=200, replications=22)
    assert alone["error"].isna().all()
    assert_frame_equal(run(experiments, n=200, replications=22, n_jobs=2), alone, check_exact=True)


def test_a_dask_cluster_does_the_work_and_changes_nothing():
    distributed = pytest.importorskip("distributed")

    def where(design, n, rng):
        return {"port": int(distributed.get_worker().address.rpartition(":")[2])}

    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        remote, ports = run(scaled(1)), run(where)
    assert ports["port"].notna().all()
    assert_frame_equal(remote, run(scaled(1)), check_exact=True)


def test_failures_and_warnings_are_counted_and_shown():
    def fragile(design, n, rng):
        u = rng.random()
        if u < 0.3:
            raise ZeroDivisionError("too small")
        if u > 0.8:
            warnings.warn("too large", stacklevel=1)
        return {"u": u}

    u = expected_uniforms()
    failed = (u < 0.3).sum()
    with pytest.warns(ReplicationWarning, match=f"{failed} of 50 .* ZeroDivisionError: too small"):
        draws = run(fragile)
    assert draws["error"].notna().tolist() == (u < 0.3).tolist()
    table = summarize(draws).set_index("measure")
    assert table.loc["u", "estimate"] == pytest.approx(u[u >= 0.3].mean())
    counts = table.loc["u", ["replications", "failed", "warned"]].tolist()
    assert counts == [50 - failed, failed, (u > 0.8).sum()]
    assert table.loc["failure", "estimate"] == pytest.approx(failed / 50)


def test_a_cell_that_always_fails_keeps_its_row():
    with pytest.warns(ReplicationWarning):
        table = summarize(run({"broken": lambda design, n, rng: 1 / 0, "sound": uniform}))
    assert table[["experiment", "measure", "failed"]].values.tolist() == [
        ["broken", "failure", 50],
        ["sound", "u", 0],
    ]


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path):
    path = tmp_path / "new" / "run.jsonl"
    STOP_AT.append(45)
    with pytest.raises(KeyboardInterrupt):
        run(uniform, checkpoint=path)
    with path.open("a") as file:
        file.write('{"cell": ["medium", 50, "uni')
    STOP_AT.clear()
    CALLS.clear()
    resumed = run(uniform, checkpoint=path)
    assert len(CALLS) == 10
    assert_frame_equal(run(uniform, checkpoint=path), resumed, check_exact=True)
    assert len(CALLS) == 10
    np.testing.assert_array_equal(resumed["u"], expected_uniforms())


def test_a_checkpoint_serves_a_larger_and_a_smaller_study(tmp_path):
    path = tmp_path / "run.jsonl"
    run(uniform, checkpoint=path, replications=30)
    run(uniform, n=[50, 60], checkpoint=path)
    assert (CALLS.count(50), CALLS.count(60)) == (50, 50)
    smaller = run(uniform, n=60, checkpoint=path, replications=5)
    np.testing.assert_array_equal(smaller["u"], expected_uniforms(count=5))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"experiment": scaled(2)},
        {"experiment": lambda design, n, rng: {"mean": 0.0}},
        {"design": replace(DESIGN, draw=treatment_design("strong").draw)},
        {"design": replace(DESIGN, options={"budget": 0.2})},
    ],
)
def test_a_checkpoint_with_other_settings_is_refused(tmp_path, change):
    path = tmp_path / "run.jsonl"
    run(scaled(1), checkpoint=path, replications=2)
    run(scaled(1), checkpoint=path, replications=2)
    before = path.read_bytes()
    with pytest.raises(PolicyError, match="other settings"):
        run(**{"experiment": scaled(1), "checkpoint": path, **change})
    assert path.read_bytes() == before


MODEL = make_pipeline(*[StandardScaler() for _ in range(40)], Ridge())
SETTINGS = {"power": 1}


def reads_globals(design, n, rng):
    return {"u": sum(SETTINGS["power"] * step.alpha for step in [MODEL[-1]])}


@pytest.mark.parametrize("experiment", [reads_globals, partial(lambda m, *_: {"u": 1}, MODEL)])
def test_a_checkpoint_is_refused_once_an_estimator_has_changed(tmp_path, monkeypatch, experiment):
    options = {"checkpoint": tmp_path / "run.jsonl", "replications": 2}
    run(experiment, **options)
    MODEL.fit(np.eye(3), np.arange(3))
    run(experiment, **options)
    monkeypatch.setattr(MODEL[20], "with_mean", False)
    with pytest.raises(PolicyError, match="other settings"):
        run(experiment, **options)


def test_a_checkpoint_is_refused_once_a_setting_has_changed(tmp_path, monkeypatch):
    run(reads_globals, checkpoint=tmp_path / "run.jsonl")
    monkeypatch.setitem(SETTINGS, "power", 2)
    with pytest.raises(PolicyError, match="other settings"):
        run(reads_globals, checkpoint=tmp_path / "run.jsonl")


SCRIPT = """
import pandas as pd
from sklearn.linear_model import Ridge
from surrpolicy.simulation import Calibration, treatment_design
from surrpolicy.simulation.fingerprint import fingerprint
MODEL, FRAME = Ridge(), pd.DataFrame({"site": ["a", "b"]})
def experiment(design, n, rng):
    return {"u": MODEL.alpha + len(FRAME) * (n in {"a", "b", "c"})}
print(fingerprint(treatment_design(), Calibration(), experiment))
"""


def test_a_fingerprint_is_the_same_in_another_process_until_the_source_is_edited(tmp_path):
    digests = []
    for source in (SCRIPT, "# A remark.\n" + SCRIPT, SCRIPT.replace("alpha +", "alpha -")):
        (tmp_path / "study.py").write_text(source)
        digests.append(subprocess.check_output([sys.executable, tmp_path / "study.py"]))
    assert digests[0] == digests[1] != digests[2]


def test_a_foreign_or_damaged_file_is_refused_and_left_alone(tmp_path):
    foreign, damaged = tmp_path / "data.csv", tmp_path / "run.jsonl"
    foreign.write_text("a,b\n1,2")
    with pytest.raises(PolicyError, match="not a simulation checkpoint"):
        run(uniform, checkpoint=foreign)
    assert foreign.read_text() == "a,b\n1,2"
    run(uniform, checkpoint=damaged)
    damaged.write_text(damaged.read_text().replace("records", "???", 1))
    with pytest.raises(PolicyError, match="damaged"):
        run(uniform, checkpoint=damaged)


def test_progress_is_shown_unless_turned_off(capsys):
    run(uniform)
    assert capsys.readouterr().err == ""
    run(uniform, progress=True)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"design": "medium"}, "must be a Design"),
        ({"design": [DESIGN, DESIGN]}, "Two cells"),
        ({"n": 2.5}, "whole number"),
        ({"n": []}, "at least one"),
        ({"replications": 0}, "replications=0"),
        ({"experiment": "paper"}, "must be a function"),
        ({"experiment": lambda design, n, rng: 0.5}, "dict of numbers"),
        ({"experiment": lambda design, n, rng: {"error": 0.5}}, "Rename"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(PolicyError, match=message):
        run(**{"experiment": uniform, **arguments})


def test_summarize_refuses_another_frame():
    with pytest.raises(PolicyError, match="replicate"):
        summarize(pd.DataFrame({"u": [1.0]}))
