"""Trials that are hard on a test or an interval. Writes three tables of docs/calibration.md.

python studies/trials.py DATA_FOLDER [nothing] [power] [narrow] --jobs 2
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pages import write_table

from surrpolicy import policy
from surrpolicy.simulation import Design, simulate, treatment_design

Generator = np.random.Generator
BENCHMARKS = ("nobody", "everyone", "random")


def conversions(treated: np.ndarray, rng: Generator) -> np.ndarray:
    return 1.0 * (rng.random(len(treated)) < np.where(treated, 0.04, 0.01))


def purchases(treated: np.ndarray, rng: Generator) -> np.ndarray:
    chance = np.where(treated, 0.1, 0.02)
    return rng.binomial(1, chance) * rng.exponential(1 / chance)


def insured(treated: np.ndarray, rng: Generator) -> np.ndarray:
    loss = 50 * rng.binomial(1, 0.02, len(treated))
    return rng.normal(0, 0.3, len(treated)) + np.where(treated, 0, 1 - loss)


def normal(treated: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.normal(size=len(treated))


def draw_trial(outcome: Any, count: int, levels: int, n: int, rng: Generator) -> pd.DataFrame:
    x = rng.integers(levels, size=(count, n)).astype(str) if levels else rng.normal(size=(count, n))
    a = rng.permutation(n) < n // 2
    columns = {
        f"x{j}": np.char.add("g", values) if levels else values for j, values in enumerate(x)
    }
    return pd.DataFrame({"y": outcome(a, rng), "a": a, "effect": 0.0, **columns})


def trial(name: str, outcome: Any, count: int = 2, levels: int = 0, **options: Any) -> Design:
    return Design(
        name=name,
        formula="y ~ a | " + " + ".join(f"x{j}" for j in range(count)),
        draw=partial(draw_trial, outcome, count, levels),
        options=options,
        population=2000,
    )


NOTHING = [
    (trial("A coupon that only pays for itself", conversions, cost=0.03), 1000),
    (trial("The same, k=3", conversions, cost=0.03, k=3), 1000),
    (trial("More purchases, but smaller", purchases), 2000),
    (trial("Fair insurance against a rare loss", insured), 1000),
    (trial("The same, k=3 ", insured, k=3), 1000),
    (trial("Eight covariates, k=3", normal, 8, k=3), 1000),
    (trial("One binary covariate", normal, 1, 2), 500),
]


def with_nothing(design: Design, n: int, rng: Generator) -> dict[str, float]:
    fit, measures = design.fit(design.sample(n, rng), seed=rng), {}
    for name in BENCHMARKS:
        gain = fit.value_ci(relative_to=name)
        measures[f"size {name}"] = gain.test(0).frame.loc["right", "pvalue"] <= 0.05
        measures[f"covers {name}"] = gain.lower <= 0 <= gain.upper
        measures[f"wild {name}"] = gain.held_out < -3 * gain.se
    for scale in ("rule", "effect"):
        measures[f"band {scale}"] = (fit.band(scale=scale).frame["verdict"] == "undecided").all()
    return measures


def with_effect(design: Design, n: int, rng: Generator) -> dict[str, float]:
    fit = design.fit(design.sample(n, rng), seed=rng)
    measures = {"power": fit.test_against("everyone").pvalue <= 0.05}
    for name in BENCHMARKS:
        lower, upper = fit.value_ci(relative_to=name)
        for rule, value in (("learned", design.value(fit)), ("best", design.optimal_value)):
            measures[f"{rule} {name}"] = lower - 1e-9 <= value - design.value(name) <= upper + 1e-9
        measures[f"width {name}"] = upper - lower
    return measures


def draw_schooling(controls: pd.DataFrame, n: int, rng: Generator) -> pd.DataFrame:
    people = controls.sample(n, replace=True, random_state=rng, ignore_index=True)
    a, effect = rng.random(n) < 2 / 3, np.where(people["edu"] <= 12, 1800.0, -1000.0)
    return people.assign(D=a, earnings=people["earnings"] + a * effect, effect=effect)


def narrow_rule(customers: pd.DataFrame, _: Design, n: int, rng: Generator) -> dict[str, float]:
    """The population is the whole experiment, so the truth is a difference in its means."""
    narrow = customers[customers["history"] > 1000]
    means = narrow.groupby("mailed")["spend"].mean()
    truth = (means[True] - means[False]) * len(narrow) / len(customers)
    sample = customers.sample(n, replace=True, random_state=rng, ignore_index=True)
    model = policy("spend ~ mailed | recency + history", sample)
    lower, upper = model.evaluate("history > 1000").value_ci(relative_to="nobody")
    return {"covers": lower <= truth <= upper, "width": upper - lower, "truth": truth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["nothing", "power", "narrow"])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()

    def run(design: Design, n: int, experiment: Any) -> pd.Series:
        settings = {"replications": arguments.replications, "n_jobs": arguments.jobs}
        table = simulate(design, n, {"": experiment}, progress=False, **settings)
        return table.set_index("measure")["estimate"]

    def line(design: Design, n: int, figures: dict[str, float]) -> dict[str, str]:
        cells = {name: f"{x:,.0f}" if x > 100 else f"{x:.3f}" for name, x in figures.items()}
        return {"Design": design.name.strip(), "n": f"{n:,}", **cells}

    if "nothing" in arguments.parts:
        lines = []
        for design, n in NOTHING:
            rates = run(design, n, with_nothing)
            figures = {
                "Size": rates.filter(like="size").max(),
                "Gain": rates.filter(like="covers").min(),
                "Band": rates["band rule"],
                "Effect's band": rates["band effect"],
                "Held out below -3 errors": rates.filter(like="wild").max(),
            }
            lines.append(line(design, n, figures))
        write_table("calibration.md", "nothing to find", lines)
    if "power" in arguments.parts:
        controls = pd.read_csv(arguments.data / "jtpa_kt.csv").query("D == 0")
        jtpa = Design(
            name="JTPA's controls, with a step in schooling",
            formula="earnings ~ D | edu + prevearn",
            draw=partial(draw_schooling, controls),
        )
        cells = [(treatment_design(name), 1000) for name in ("medium", "slope", "pocket", "strong")]
        lines = []
        for design, n in [*cells, (jtpa, 9223)]:
            rates = run(design, n, with_effect)
            figures = {
                "Power": rates["power"],
                "Covers learned": rates.filter(like="learned").min(),
                "Covers best": rates.filter(like="best").min(),
                "Width over nobody": rates["width nobody"],
                "Over everyone": rates["width everyone"],
            }
            lines.append(line(design, n, figures))
        write_table("calibration.md", "power", lines)
    if "narrow" in arguments.parts:
        customers = pd.read_csv(arguments.data / "hillstrom.csv").query(
            "segment != 'Womens E-Mail'"
        )
        customers = customers.assign(mailed=customers["segment"] == "Mens E-Mail")
        design = trial("`history > 1000` on Hillstrom's spending", normal)
        rates = run(design, 5000, partial(narrow_rule, customers)).rename(str.title)
        write_table("calibration.md", "narrow rule", [line(design, 5000, rates.to_dict())])


if __name__ == "__main__":
    main()
