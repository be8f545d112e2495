"""Tables 4 and 5 and Figure 3 of the paper, on the JTPA data, and the same study by the default.

python studies/paper_jtpa.py [path of a copy of the data] [--out build/paper]
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from pages import write_table
from paper_published import BENCHMARKS, COSTS, SIDES, SIEVES, TABLE_4, TABLE_5
from scipy.stats import norm

from surrpolicy import Band, PolicyError, PolicyResults, compare, datasets, policy

SEEDS = range(8)
RULES = {"learned": None, "everyone": "everyone", "random": "random"}
GROUPS = {0: "No cost", 774: "Cost of $774"}
NAMES = {"linear": "Linear", 3: "Nonlinear"}
Method = Literal["paper", "calibrated"]
Fits = dict[tuple[int, str | int], PolicyResults]


def fit_all(data: pd.DataFrame, method: Method, seed: int) -> Fits:
    formula = "earnings ~ D | edu + prevearn"
    return {
        (cost, k): policy(formula, data, cost=cost, k=k).fit(method=method, seed=seed)
        for cost, k in product(COSTS, SIEVES)
    }


def write_latex(fits: Fits, path: Path) -> None:
    results, names = list(fits.values()), [(GROUPS[cost], NAMES[k]) for cost, k in fits]
    values = compare(results, names, table="values").as_latex(
        caption="Estimated gains in 30-month earnings over treating nobody, in dollars",
        label="tab:gains",
    )
    tests = compare(results, names, table="tests").as_latex(
        caption="P-values of the learned rule against benchmarks", label="tab:tests"
    )
    preamble = [r"\documentclass{article}", r"\usepackage{booktabs}", r"\begin{document}"]
    parts = [*preamble, r"\setcounter{table}{3}", values, tests, r"\end{document}", ""]
    path.write_text("\n".join(parts))


def table_4(fits: Fits) -> pd.DataFrame:
    ours = pd.concat([fit.value_table().frame for fit in fits.values()])
    ours = ours[["estimate", "lower", "upper"]].set_axis(TABLE_4.index)
    return pd.concat(
        {"ours": ours.rename(columns={"estimate": "gain"}), "published": TABLE_4}, axis=1
    )


def table_5(fits: Fits) -> pd.DataFrame:
    ours = TABLE_5.copy()
    for (cost, k), fit in fits.items():
        for benchmark, test in zip(BENCHMARKS, fit.test_against(BENCHMARKS), strict=True):
            for side in SIDES:
                ours.loc[(cost, side), (k, benchmark)] = test.pvalues.loc[side, "published"]
    return pd.concat({"ours": ours, "published": TABLE_5}, axis=1)


def standard_errors(fits: Fits) -> pd.DataFrame:
    """The standard errors behind the published intervals, beside those they might be."""
    rng, rows = np.random.default_rng(0), []
    for fit, rule in product(fits.values(), RULES.values()):
        row = {"gain": fit.value_ci(relative_to="nobody", rule=rule).se}
        row["level"] = fit.value_ci(rule=rule).se
        if rule == "random":
            row["level, one draw"] = fit.value_ci(rule=rng.random(fit.nobs) < 0.5).se
        rows.append(row)
    table = pd.DataFrame(rows, TABLE_4.index)
    table.insert(0, "published", (TABLE_4["upper"] - TABLE_4["lower"]) / (2 * norm.ppf(0.975)))
    return table


def coin_toss_sd(fit: PolicyResults) -> float:
    """How far the gain of one Bernoulli(0.5) assignment strays from its expectation."""
    gain = fit.scores["psi1"] - fit.scores["psi0"]
    return float(np.sqrt((gain**2).sum()) / (2 * fit.nobs))


def lower_bands(fit: PolicyResults, data: pd.DataFrame) -> list[Band]:
    quartiles = data["prevearn"].quantile([0.25, 0.5, 0.75])
    schooling = np.linspace(7, 18, 45)
    return [fit.band({"edu": schooling, "prevearn": [q]}, side="lower") for q in quartiles]


def figure_3(fits: Fits, data: pd.DataFrame, path: Path) -> pd.DataFrame:
    figure, grid = plt.subplots(len(fits), 3, figsize=(9, 11), layout="constrained")
    rows = {}
    for axes, letter, ((cost, k), fit) in zip(grid, "abcd", fits.items(), strict=True):
        for axis, band in zip(axes, lower_bands(fit, data), strict=True):
            band.plot(ax=axis)
            frame = band.frame
            sure = frame.loc[frame["lower"] > 0, "edu"]
            rows[cost, k, frame["prevearn"].iloc[0]] = band.pvalue, sure.min(), sure.max()
            axis.set(xticks=range(8, 19, 2), xlabel="Years of schooling", ylabel="")
            axis.spines[["top", "right"]].set_visible(False)
            axis.get_legend().remove()
        axes[0].set_ylabel(f"({letter}) {GROUPS[cost]}, {NAMES[k].lower()}", fontweight="bold")
    figure.supylabel("Rule function g (treat above 0)", fontsize="medium")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=80)
    index = pd.MultiIndex.from_tuples(rows, names=["cost", "k", "prevearn"])
    return pd.DataFrame(rows.values(), index, ["p-value", "treat from", "treat to"])


def over_seeds(data: pd.DataFrame, method: Method) -> pd.DataFrame:
    rows = []
    for seed in SEEDS:
        for (cost, k), fit in fit_all(data, method, seed).items():
            everyone = fit.value_ci(relative_to="nobody", rule="everyone")
            learned = fit.value_ci(relative_to="nobody")
            tests = fit.test_against(BENCHMARKS)
            figures = {
                "treat everyone": everyone.estimate,
                "its s.e.": everyone.se,
                "learned, plug-in": learned.estimate,
                "learned, held out": learned.held_out,
                "interval, lower": learned.lower,
                "interval, upper": learned.upper,
                "share treated": fit.share_treated,
            }
            for name, test in zip(BENCHMARKS, tests, strict=True):
                figures |= test.pvalues.loc["right"].add_prefix(f"p against {name}, ").to_dict()
            figures["least p of g <= 0"] = min(band.pvalue for band in lower_bands(fit, data))
            rows += [(name, f"cost {cost}, k={k}", value) for name, value in figures.items()]
    values = pd.DataFrame(rows, columns=["figure", "fit", "value"])
    return values.pivot_table("value", "figure", "fit", aggfunc=span, sort=False)


def span(values: pd.Series) -> str:
    digits = 3 if values.abs().max() <= 1 else 0
    return f"{values.min():,.{digits}f} to {values.max():,.{digits}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="by default the data is downloaded")
    parser.add_argument("--out", type=Path, default=Path("build/paper"))
    arguments = parser.parse_args()
    try:
        data = datasets.load_jtpa(arguments.path)
    except (PolicyError, OSError) as error:
        parser.error(str(error))
    arguments.out.mkdir(parents=True, exist_ok=True)
    fits = fit_all(data, "paper", seed=0)
    write_latex(fits, arguments.out / "jtpa-tables.tex")
    sections = {
        "Table 4": table_4(fits).round().astype(int),
        "Standard errors": standard_errors(fits).round(),
        "Table 5": table_5(fits).round(3),
        "Figure 3: the null g <= 0, and the schooling at which the band is above 0": figure_3(
            fits, data, arguments.out / "paper-figure-3.png"
        ).round(3),
        f"The paper's method over {len(SEEDS)} seeds": over_seeds(data, "paper"),
    }
    for title, table in sections.items():
        print(f"{title}\n{table.to_string(na_rep='')}\n")
    default = over_seeds(data, "calibrated").rename(index=str.capitalize).rename_axis("Figure")
    write_table("replication.md", "default method", default.reset_index().to_dict("records"))
    print(f"One random assignment's gain has s.d. {coin_toss_sd(fits[0, 3]):.0f} about its mean.")
    print(f"The LaTeX tables and the figure are in {arguments.out}.")


if __name__ == "__main__":
    main()
