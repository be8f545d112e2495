"""The replication's commands, run at a small size."""

import importlib
import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from surrpolicy import datasets, policy


@pytest.fixture
def command(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "studies")

    def run(name, *arguments, **constants):
        module = importlib.import_module(name)
        for constant, value in constants.items():
            monkeypatch.setattr(module, constant, value)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--out", str(tmp_path)])
        module.main()

    yield run
    plt.close("all")


def test_table_2_runs_both_nulls_under_every_loss(command, capsys):
    command("paper_bands", "--replications", 2, SIZES=[250], ORDERS=[2])
    assert "Of 12 fits, 0 failed" in capsys.readouterr().out


@pytest.mark.parametrize(("slope", "refuted"), [(-1, False), (1, True)])
def test_table_2_refutes_only_a_false_null(command, slope, refuted):
    study = importlib.import_module("paper_bands")
    for null, sign in (("g <= 0", 1), ("g >= 0", -1)):
        design = study.paper_design([0, sign * slope, sign * slope], name=null)
        band = study.one_sided_band(design, 500, np.random.default_rng(0), "logistic", 2)
        assert (band["peak"] > band["critical"]) == refuted


def test_table_3_and_its_figures(command, capsys, tmp_path):
    command("paper_values", "--replications", 4, GAMMAS=[(0, -1, 1)])
    assert "Of 4 fits, 0 failed" in capsys.readouterr().out
    assert len(list(tmp_path.glob("paper-figure-[12].png"))) == 2
    batch = json.loads((tmp_path / "table3.jsonl").read_text().splitlines()[1])
    assert all(record["Oracle optimal"] > record["Random"] for record in batch["records"])


def test_the_jtpa_tables_hold_the_papers_method(command, tmp_path):
    names = {"y": "earnings", "a": "D", "earn": "prevearn"}
    data = datasets.job_training().head(1500).rename(columns=names)
    data.to_csv(tmp_path / "jtpa.csv", index=False)
    command("paper_jtpa", tmp_path / "jtpa.csv", SEEDS=[0], write_table=print)
    fit = policy("earnings ~ D | edu + prevearn", data, cost=774).fit(method="paper")
    gain = fit.value_ci(relative_to="nobody").estimate
    assert f"{gain:,.0f}" in (tmp_path / "jtpa-tables.tex").read_text()
    assert (tmp_path / "paper-figure-3.png").exists()
