"""Table 3 and Figures 1 and 2 of the paper: the estimated welfare, and tests against benchmarks.

python studies/paper_values.py [--replications 1000] [--jobs 1] [--out build/paper]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from paper_published import BENCHMARKS, SIDES, TABLE_3
from scipy import stats

from surrpolicy.simulation import Design, paper_design, replicate

N = 500
# The paper does not give its gamma. The first of these is ours: the slopes of the paper's baseline,
# under which treating everyone beats treating at random, as Table 3 implies. The others show how
# much the choice matters. The best rule is the same in all three.
GAMMAS = [(0, -1, 1), (0, -0.5, 0.5), (0, -0.25, 0.25)]
RULES = {
    "Estimated optimal": None,
    "Oracle optimal": "x2 > x1",
    "Treat everyone": "everyone",
    "Random": "random",
}


def welfare(design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
    fit = design.fit(design.sample(n, rng), {"k": 3}, method="paper", seed=rng)
    measures = {name: fit.value_ci(rule=rule).estimate for name, rule in RULES.items()}
    for benchmark, test in zip(BENCHMARKS, fit.test_against(BENCHMARKS), strict=True):
        for side, pvalue in test.pvalues["published"].items():
            measures[f"{benchmark} {side}"] = pvalue <= 0.05
    return measures


def table_3(draws: pd.DataFrame) -> pd.DataFrame:
    rates = {name: [draws[f"{name} {side}"].mean() for side in SIDES] for name in BENCHMARKS}
    return pd.DataFrame(rates, index=SIDES)


def describe(values: pd.DataFrame, design: Design) -> pd.DataFrame:
    # With equal chances the effect cancels, so the welfare of the random rule is the mean baseline.
    population = design.sample(10**6)
    nobody = np.sin(population["x2"] - population["x1"]).mean() - design.value("random")
    truth = [nobody + design.value(rule or RULES["Oracle optimal"]) for rule in RULES.values()]
    columns = {"truth": truth, "mean": values.mean(), "sd": values.std()}
    columns |= {"skewness": values.skew(), "excess kurtosis": values.kurt()}
    columns["normality p"] = [stats.shapiro(values[name]).pvalue for name in values]
    return pd.DataFrame(columns)


def figure_1(values: pd.DataFrame, path: Path) -> None:
    figure, axes = plt.subplots(
        2, 2, figsize=(7, 5), sharex=True, sharey=True, layout="constrained"
    )
    z = np.linspace(-4, 4, 201)
    for axis, letter, (name, value) in zip(axes.flat, "abcd", values.items(), strict=True):
        density = stats.gaussian_kde((value - value.mean()) / value.std())
        axis.plot(z, density(z), color="black", label="Simulated")
        axis.plot(z, stats.norm.pdf(z), color="firebrick", linestyle="--", label="Standard normal")
        axis.set_title(f"({letter}) {name}", fontsize="medium")
        axis.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Standardised welfare estimate", fontsize="medium")
    figure.supylabel("Density", fontsize="medium")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=100)


def figure_2(values: pd.DataFrame, truth: pd.Series, path: Path) -> None:
    figure, axis = plt.subplots(figsize=(7, 3.6), layout="constrained")
    axis.boxplot(values.to_numpy(), whis=(10, 90), showfliers=False, medianprops={"color": "k"})
    positions = np.arange(len(truth)) + 1
    axis.plot(positions, truth, "D", color="firebrick", markersize=5, label="True welfare")
    axis.set_xticks(positions, values.columns)
    axis.set_ylabel("Estimated welfare")
    axis.set_title("Median, quartiles, and first and ninth deciles", fontsize="medium")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("build/paper"))
    arguments = parser.parse_args()
    designs = [paper_design(gamma) for gamma in GAMMAS]
    draws = replicate(
        designs,
        N,
        welfare,
        replications=arguments.replications,
        n_jobs=arguments.jobs,
        checkpoint=arguments.out / "table3.jsonl",
    )
    cells = dict(list(draws.groupby("design", sort=False)))
    tables = {"published": TABLE_3} | {name: table_3(cell) for name, cell in cells.items()}
    print(f"Table 3\n{pd.concat(tables, axis=1).round(3).to_string()}")
    print(f"\nOf {len(draws):,} fits, {draws['error'].count()} failed.")
    values = cells[designs[0].name][list(RULES)].dropna()
    summary = describe(values, designs[0])
    print(f"\nThe welfare estimates, {designs[0].name}\n{summary.round(3).to_string()}")
    figure_1(values, arguments.out / "paper-figure-1.png")
    figure_2(values, summary["truth"], arguments.out / "paper-figure-2.png")
    print(f"\nThe figures are in {arguments.out}.")


if __name__ == "__main__":
    main()
