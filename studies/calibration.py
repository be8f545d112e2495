"""Do the intervals cover and the tests hold their size? Writes tables of docs/calibration.md.

python studies/calibration.py [stress] [paper] [designs] [auto] --jobs 2
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pages import write_table

from surrpolicy import cost_sensitive
from surrpolicy.simulation import (
    Calibration,
    Design,
    choice_design,
    simulate,
    treatment_design,
    utility_design,
)

Cell = tuple[Design, int, dict[str, Any]]


def cell(effect: str | float, n: int, k: Any = 3, loss: str = "logistic", **stresses: Any) -> Cell:
    return treatment_design(effect, **stresses), n, {"k": k, "loss": loss}


def draw_costs(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Acting has a lognormal cost, and waiting a fixed one with the same mean."""
    costs = {"acting": rng.lognormal(size=n), "waiting": np.exp(0.5), "effect": 0.0}
    return pd.DataFrame({"x1": rng.random(n), "x2": rng.random(n), **costs})


SKEWED_COSTS = Design(
    name="skewed costs", formula="acting + waiting ~ x1 + x2", draw=draw_costs, model=cost_sensitive
)
STRESS = [
    cell("none", 250, outcome="skewed"),
    cell("none", 250, outcome="skewed", treated=0.15),
    cell("none", 250, 2, "squared", outcome="binary", treated=0.15),
    cell("none", 250, 4, "exponential", covariates="skewed"),
    cell("none", 250, "linear", outcome="rough", assignment="known"),
    cell("none", 1000),
    cell("none", 1000, 3, "exponential", outcome="binary", treated=0.15),
    cell("none", 1000, 2, "squared", covariates="skewed", outcome="heteroskedastic"),
    cell("none", 5000, 4, covariates="skewed", outcome="skewed", treated=0.15),
    cell(0.1, 1000, 3, "exponential", outcome="rough", assignment="known"),
    cell("weak", 1000, 4, "squared", outcome="skewed"),
    cell("medium", 250, 2, outcome="heteroskedastic", treated=0.15),
    cell("medium", 1000),
    cell("strong", 250, "linear", "exponential"),
    cell("strong", 250, 3, "squared", covariates="skewed", outcome="skewed"),
    cell("strong", 1000),
    cell("strong", 1000, 2, outcome="binary"),
    cell("strong", 5000, 3, "exponential", outcome="heteroskedastic", treated=0.15),
]
DESIGNS = [
    cell("none", 1000, clusters=30),
    cell("medium", 1000, clusters=30),
    cell("none", 1000, clusters=100),
    cell("medium", 1000, clusters=100),
    cell("none", 1000, weighted=True),
    cell("medium", 1000, weighted=True),
    cell("none", 1000, assignment="confounded"),
    cell("medium", 1000, assignment="confounded"),
    cell(0.3, 1000, budget=0.25),
    cell("strong", 1000, budget=0.25),
    cell(0.3, 1000, 2, budget=0.05),
    *(
        (design(strength), 500, {"k": 3, "loss": "logistic"})
        for design in (choice_design, utility_design)
        for strength in (0, 1)
    ),
    (SKEWED_COSTS, 500, {"k": 3, "loss": "logistic"}),
]
AUTO = [
    *(cell(effect, 1000, "auto") for effect in ("none", 0.1, "medium", "wavy")),
    cell("none", 250, "auto", outcome="skewed"),
    cell("none", 1000, "auto", outcome="binary", treated=0.15),
    cell(0.3, 1000, "auto", budget=0.25),
]
PARTS = {
    "stress": (STRESS, "calibrated"),
    "paper": ([STRESS[index] for index in (0, 1, 3, 5, 6, 8, 12, 15)], "paper"),
    "designs": (DESIGNS, "calibrated"),
    "auto": (AUTO, "calibrated"),
}


def row(options: dict[str, Any], table: pd.DataFrame) -> dict[str, str]:
    """One cell's line. Where a column stands for several measures, it shows the worst."""
    estimate = table.set_index("measure")["estimate"]
    sizes = estimate.filter(like="size_")
    figures = {
        "Band": estimate["band_two_sided"],
        "One-sided": estimate[["band_lower", "band_upper"]].min(),
        "Gain": estimate[["covers_optimal", "covers_learned"]].min(),
        "Level": estimate.filter(like="level_covers").min(),
        "Size": sizes.max() if len(sizes) else None,
        "Power": estimate.get("power_everyone"),
    }
    widths = (
        estimate[f"{kind}width"] / estimate[f"{kind}plug_in_width"] for kind in ("", "level_")
    )
    return {
        "Design": table["design"].iloc[0],
        "n": f"{table['n'].iloc[0]:,}",
        "k, loss": f"{options['k']}, {options['loss'][:3]}",
        **{name: "" if value is None else f"{value:.3f}" for name, value in figures.items()},
        "Width": " / ".join(f"{width:.2f}" for width in widths),
        "No band": f"{estimate['band_missing']:.3f}",
        "Failed": str(table["failed"].iloc[0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("build/calibration"), help="checkpoints")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        cells, method = PARTS[part]
        lines = []
        for index, (design, n, options) in enumerate(cells):
            table = simulate(
                design,
                n,
                Calibration(options, method=method, checks=["bands", "value", "tests"]),
                replications=arguments.replications,
                seed=arguments.seed,
                n_jobs=arguments.jobs,
                checkpoint=arguments.out / f"{part}-{index}-{arguments.seed}.jsonl",
            )
            lines.append(row(options, table))
        write_table("calibration.md", part, lines)


if __name__ == "__main__":
    main()
