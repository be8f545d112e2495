"""The kinds of rule side by side: regret, size and coverage, and the JTPA table.

    python studies/rules.py {acic,designs,jump,null,jtpa} [--runs N] [--only NAME ...]

``acic``, ``jump`` and ``jtpa`` read the folder named by SURRPOLICY_DATA, which docs/real-studies.md
describes. ``acic`` also needs EconML and LightGBM, and keeps the forest's regrets in build/.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from surrpolicy import PolicyError, compare, policy
from surrpolicy.simulation import treatment_design

Row = dict[str, Any]
Wanted = Callable[[str], bool]

KINDS: dict[str, dict[str, Any]] = {
    "smooth": {},
    "linear": {"k": "linear"},
    "tree": {"rule": "tree"},
    "boosted": {"rule": "boosted"},
    "best": {"rule": "best"},
    "forest": {"rule": RandomForestRegressor(20, min_samples_leaf=20)},
}
FOREST_REGRETS = Path("build/causal_forest.json")


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["SURRPOLICY_DATA"], name))


def kinds(wanted: Wanted, *names: str) -> dict[str, dict[str, Any]]:
    return {name: KINDS[name] for name in names or KINDS if wanted(name)}


def share_lost(acts: Any, net: pd.Series) -> float:
    """Regret as a share of the best rule's gain over a coin."""
    return 2 * net.abs()[np.asarray(acts) != (net >= 0)].sum() / net.abs().sum()


def causal_forest(setting: int, table: np.ndarray, data: pd.DataFrame, new: np.ndarray) -> float:
    known = json.loads(FOREST_REGRETS.read_text()) if FOREST_REGRETS.exists() else {}
    if str(setting) not in known:
        from econml.dml import CausalForestDML
        from lightgbm import LGBMClassifier, LGBMRegressor

        quiet = {"verbose": -1, "n_jobs": 1}
        forest = CausalForestDML(
            model_y=LGBMRegressor(**quiet),
            model_t=LGBMClassifier(**quiet),
            discrete_treatment=True,
            n_jobs=1,
            random_state=0,
        ).fit(data["y"][~new], data["z"][~new], X=table[~new])
        cost = data["tau"].median()
        known[str(setting)] = share_lost(forest.effect(table[new]) >= cost, data["tau"][new] - cost)
        FOREST_REGRETS.parent.mkdir(exist_ok=True)
        FOREST_REGRETS.write_text(json.dumps(known))
    return known[str(setting)]


def acic(runs: int, wanted: Wanted) -> Iterator[Row]:
    """The median effect is the cost, and every fourth row is held out.

    Every tenth setting from the first was used in tuning. These are every third from the second,
    less any of those. Where the arms lack overlap, rules learn from the trimmed rows and are judged
    on all the held-out ones, with no treatment for a category that trimming removed.
    """
    covariates = read("known_truth/acic_covariates.csv.gz")
    formula, table = "y ~ z | " + " + ".join(covariates), pd.get_dummies(covariates).to_numpy(float)
    settings = list(read("known_truth/acic_outcomes.csv.gz").groupby("setting"))
    untuned = [settings[i] for i in range(1, len(settings), 3) if i % 10]
    new, rows = np.arange(len(covariates)) % 4 == 0, []
    for setting, truth in untuned[:runs]:
        data = pd.concat([covariates, truth.reset_index(drop=True)], axis=1)
        cost, trim = data["tau"].median(), False
        row = {"CausalForestDML": causal_forest(setting, table, data, new)}
        for name, options in kinds(wanted, "smooth", "linear", "tree", "boosted", "best").items():
            try:
                res = policy(formula, data[~new], cost=cost, trim=trim, **options).fit()
            except PolicyError:
                trim = True
                res = policy(formula, data[~new], cost=cost, trim=trim, **options).fit()
            row[name] = share_lost(res.decide(data[new]).fillna(0), data["tau"][new] - cost)
        rows.append(row)
        yield {"setting": setting, "trimmed": trim} | row
    yield {"setting": "mean", "trimmed": ""} | pd.DataFrame(rows).mean().to_dict()


def designs(runs: int, wanted: Wanted) -> Iterator[Row]:
    """Regret on the designs of peers.py, with every kind on the same samples."""
    for n, count in ((1_000, runs), (10_000, runs // 5)):
        total = 0
        for effect in (0.3, "linear", "medium", "wavy", "step"):
            design, rows = treatment_design(effect), []
            for seed in range(count):
                data = design.sample(n, np.random.default_rng(seed))
                fits = {k: design.fit(data, options) for k, options in kinds(wanted).items()}
                rows.append({name: design.regret(fit) for name, fit in fits.items()})
            total = total + (regrets := pd.DataFrame(rows).mean())
            yield {"n": n, "runs": count, "effect": effect} | regrets.to_dict()
        yield {"n": n, "runs": count, "effect": "sum"} | dict(total)


def jump(runs: int, wanted: Wanted) -> Iterator[Row]:
    """The mean of ``(2 action - 1) tau`` on the other rows, learning from each block of 4,000."""
    for design in ("instrument_jump", "instrument_smooth"):
        data = read(f"known_truth/{design}.csv.gz")
        formula = "y ~ z | " + " + ".join(data.filter(regex=r"^x\d"))
        for name, options in kinds(wanted).items():
            advantages, start = [], time.process_time()
            for block in range(min(runs, 5)):
                own = data.index // 4000 == block
                acts = policy(formula, data[own], **options).fit().decide(data[~own])
                advantages.append(((2 * acts - 1) * data["tau"][~own]).mean())
            seconds = (time.process_time() - start) / len(advantages)
            figures = {"mean": np.mean(advantages), "least": min(advantages), "seconds": seconds}
            yield {"design": design, "rule": name} | figures


def jtpa(runs: int, wanted: Wanted) -> None:
    data, formula = read("jtpa_kt.csv"), "earnings ~ D | edu + prevearn"
    fits = {
        name: policy(formula, data, cost=774, propensity=2 / 3, **options).fit()
        for name, options in kinds(wanted, "tree", "linear", "smooth").items()
    }
    print(compare(fits))
    for name, fit in fits.items():
        print(f"\n{name}:\n{fit.rule}")


def main() -> None:
    tables = {table.__name__: table for table in (acic, designs, jump, jtpa)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", nargs="*", default=[], help="kinds of rule")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = tables[arguments.table](
        arguments.runs, lambda name: not arguments.only or name in arguments.only
    )
    if rows is not None:
        print(pd.DataFrame(rows).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
