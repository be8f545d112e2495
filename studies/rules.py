"""The kinds of rule side by side. Writes the tables of docs/rules.md.

    python studies/rules.py {acic,designs,jump,null,jtpa} [--runs N]

``acic``, ``jump`` and ``jtpa`` read the folder named by SURRPOLICY_DATA, which docs/real-studies.md
describes. ``acic`` also needs EconML and LightGBM, and keeps the forest's regrets in build/.
"""

import argparse
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pages import write_table
from sklearn.tree import DecisionTreeRegressor
from trials import BENCHMARKS, conversions, insured, normal, purchases, trial

from surrpolicy import PolicyError, compare, policy
from surrpolicy.simulation import treatment_design

Row = dict[str, str]

KINDS: dict[str, dict[str, Any]] = {
    "Smooth": {},
    "Linear": {"k": "linear"},
    "Tree": {"rule": "tree"},
    "Boosted": {"rule": "boosted"},
    "Best": {"rule": "best"},
    "A regressor that memorises": {"rule": DecisionTreeRegressor()},
}
NOTHING = [
    (trial("noise", normal), 500),
    (trial("coupon", conversions, cost=0.03), 1000),
    (trial("purchases", purchases), 2000),
    (trial("insurance", insured), 1000),
    (trial("eight covariates", normal, 8), 1000),
]
FOREST_REGRETS = Path("build/causal_forest.json")


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["SURRPOLICY_DATA"], name))


def cells(figures: pd.Series, digits: int = 3) -> Row:
    return {str(name): f"{figure:.{digits}f}" for name, figure in figures.items()}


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


def acic(runs: int = 13) -> Iterator[Row]:
    """The median effect is the cost, and every fourth row is held out.

    The design was settled on every tenth setting from the first and every fifth from the third.
    These are every fifth from the fifth. Where the arms lack overlap, rules learn from the trimmed
    rows and are judged on all the held-out ones, not treating a category that trimming removed.
    """
    covariates = read("known_truth/acic_covariates.csv.gz")
    formula, table = "y ~ z | " + " + ".join(covariates), pd.get_dummies(covariates).to_numpy(float)
    settings = list(read("known_truth/acic_outcomes.csv.gz").groupby("setting"))
    new, rows = np.arange(len(covariates)) % 4 == 0, []
    for setting, truth in settings[4::5][:runs]:
        data = pd.concat([covariates, truth.reset_index(drop=True)], axis=1)
        cost, trim = data["tau"].median(), False
        row = {"CausalForestDML": causal_forest(setting, table, data, new)}
        for name in ("Smooth", "Boosted", "Best"):
            options = KINDS[name]
            try:
                res = policy(formula, data[~new], cost=cost, trim=trim, **options).fit()
            except PolicyError:
                trim = True
                res = policy(formula, data[~new], cost=cost, trim=trim, **options).fit()
            row[name] = share_lost(res.decide(data[new]).fillna(0), data["tau"][new] - cost)
        rows.append(row)
        print(setting, "trimmed" if trim else "", cells(pd.Series(row)), flush=True)
    regrets, label = pd.DataFrame(rows), f"Regret in {len(rows)} settings"
    yield {label: "Mean"} | cells(regrets.mean())
    yield {label: "Median"} | cells(regrets.median())
    yield {label: "Worst"} | cells(regrets.max())


def designs(runs: int = 30) -> Iterator[Row]:
    """The designs of peers.py. The ratio's standard error is by the delta method."""
    shapes = [treatment_design(effect) for effect in (0.3, "linear", "medium", "wavy", "step")]
    for n, count in ((1_000, runs), (10_000, runs // 10)):
        sums = pd.DataFrame(0.0, range(count), ["Smooth", "Boosted", "Best"])
        for number, design in enumerate(shapes):
            for run in range(count):
                data = design.sample(n, np.random.default_rng([number, run]))
                sums.loc[run] += [design.regret(design.fit(data, KINDS[name])) for name in sums]
        ratio = sums["Best"].mean() / sums["Smooth"].mean()
        error = (sums["Best"] - ratio * sums["Smooth"]).sem() / sums["Smooth"].mean()
        last = {"Best over smooth (s.e.)": f"{ratio:.2f} ({error:.2f})"}
        yield {"Rows": f"{n:,}", "Runs": str(count)} | cells(sums.mean(), 4) | last


def jump(runs: int = 12) -> Iterator[Row]:
    data = read("known_truth/instrument_jump.csv.gz")
    formula = "y ~ z | " + " + ".join(data.filter(regex=r"^x\d"))
    advantages = pd.DataFrame(0.0, range(runs), ["Smooth", "Tree", "Boosted", "Best"])
    for run in range(runs):
        own = np.random.default_rng(run).permutation(len(data)) < 4000
        for name in advantages:
            acts = policy(formula, data[own], **KINDS[name]).fit().decide(data[~own])
            advantages.loc[run, name] = ((2 * acts - 1) * data["tau"][~own]).mean()
    label = f"Advantage in {runs} draws"
    yield {label: "Mean"} | cells(advantages.mean())
    yield {label: "Standard deviation"} | cells(advantages.std())


def null(runs: int = 6) -> Iterator[Row]:
    """Each design is drawn ``runs`` times, or for the quicker kinds some multiple of that."""
    for name, multiple in (("A regressor that memorises", 3), ("Boosted", 2), ("Best", 1)):
        rejects, covers = [], []
        for number, (design, n) in enumerate(NOTHING):
            for run in range(runs * multiple):
                data = design.sample(n, np.random.default_rng([number, run]))
                fit = design.fit(data, KINDS[name], seed=run)
                gains = [fit.value_ci(relative_to=benchmark) for benchmark in BENCHMARKS]
                rejects.append([g.test(0).frame.loc["right", "pvalue"] <= 0.05 for g in gains])
                covers.append([g.lower <= 0 <= g.upper for g in gains])
        rates = {"Size": np.mean(rejects, axis=0).max(), "Coverage": np.mean(covers, axis=0).min()}
        yield {"Rule": name, "Trials": str(len(rejects))} | cells(pd.Series(rates))


def jtpa() -> Iterator[Row]:
    data, names = read("jtpa_kt.csv"), ["Tree", "Linear", "Smooth"]
    options = {"cost": 774, "propensity": 2 / 3}
    fits = [policy("earnings ~ D | edu + prevearn", data, **options, **KINDS[x]) for x in names]
    frame = compare([model.fit() for model in fits], names).frame
    yield {"": "Share treated"} | dict(frame.loc["share_treated"].map("{:.1%}".format))
    dollars = frame.map("{:,.0f}".format)
    for benchmark in ("nobody", "everyone"):
        lower, upper = (dollars.loc[f"{limit}_{benchmark}"] for limit in ("lower", "upper"))
        yield {"": f"Gain over {benchmark}, in sample"} | dict(dollars.loc[f"estimate_{benchmark}"])
        yield {"": "Held out"} | dict(dollars.loc[f"held_out_{benchmark}"])
        yield {"": "95% interval"} | dict(lower + " to " + upper)
        yield {"": "p-value"} | cells(frame.loc[f"pvalue_{benchmark}"])


def main() -> None:
    tables = {table.__name__: table for table in (acic, designs, jump, null, jtpa)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = [] if arguments.runs is None else [arguments.runs]
    write_table("rules.md", arguments.table, list(tables[arguments.table](*runs)))


if __name__ == "__main__":
    main()
