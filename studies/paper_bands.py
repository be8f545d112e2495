"""Table 2 of the paper: how often a one-sided band leaves a true uniform null standing.

python studies/paper_bands.py [--replications 1000] [--jobs 1] [--out build/paper]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from paper_published import LOSSES, NULLS, ORDERS, SIZES, TABLE_2
from scipy.special import expit

from surrpolicy import cost_sensitive
from surrpolicy.simulation import Design, paper_design, replicate

# The sign of the slopes in gamma, and the band that could refute the null.
SIGNS = dict(zip(NULLS, (-1, 1), strict=True))
BANDS: dict[str, Literal["lower", "upper"]] = {NULLS[0]: "lower", NULLS[1]: "upper"}
CELL = ["null", "n", "loss", "k"]


def local_design(null: str, n: int) -> Design:
    slope = SIGNS[null] / np.sqrt(n)
    return paper_design([0, slope, slope], name=null)


def one_sided_band(
    design: Design, n: int, rng: np.random.Generator, loss: str, k: int
) -> dict[str, float]:
    fit = design.fit(design.sample(n, rng), {"loss": loss, "k": k}, method="paper", seed=rng)
    band = fit.band(design.at, side=BANDS[design.name])
    frame = band.frame
    return {
        "peak": (-SIGNS[design.name] * frame["estimate"] / frame["se"]).max(),
        "critical": band.critical_value,
        "missing": frame["se"].isna().any(),
        "middle": frame["estimate"].iloc[len(frame) // 2],
        "middle_se": frame["se"].iloc[len(frame) // 2],
    }


def unscaled_band(design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
    """The same test with the weights (2.5) taken from the outcome as drawn, for k=3."""
    data = design.sample(n, rng)
    costs = -design.fit(data, {"k": "linear"}, method="paper", seed=rng).scores
    stands: dict[str, float] = {}
    for loss in LOSSES:
        model = cost_sensitive("psi1 + psi0 ~ x1 + x2", data.join(costs), loss=loss, k=3)
        band = model.fit(method="paper").band(design.at, side=BANDS[design.name])
        stands[loss] = not band.pvalue <= 0.05
    return stands


def normal_limit(k: int, draws: int = 200_000) -> float:
    """What a band with exact standard errors gives as n grows, computed without fitting a rule.

    The effect shrinks as 1 / sqrt(n), so it stays a fixed number of standard errors inside the
    null, and every loss tends to least squares on the scores. Both nulls have the same limit.
    """
    design, rng = paper_design([0, 0, 0]), np.random.default_rng(0)
    data = design.sample(draws, rng)
    rows, points = (
        np.polynomial.legendre.legvander2d(2 * x["x1"] - 1, 2 * x["x2"] - 1, [k - 1] * 2)
        for x in (data, design.at)
    )
    chance = expit(data["x1"] - data["x2"]).to_numpy()
    bread = np.linalg.inv(rows.T @ rows / draws)
    covariance = bread @ ((rows.T / (chance * (1 - chance))) @ rows / draws) @ bread
    loadings = points @ np.linalg.cholesky(covariance)
    se = np.linalg.norm(loadings, axis=1)
    noise = rng.standard_normal((draws, k * k)) @ loadings.T / se
    shift = -2 * (design.at["x1"] + design.at["x2"]).to_numpy() / se
    return float(np.mean((noise + shift).max(axis=1) <= np.quantile(noise.max(axis=1), 0.95)))


def as_table_2(values: pd.Series) -> pd.DataFrame:
    return values.unstack(["loss", "k"]).reindex_like(TABLE_2)


def report(draws: pd.DataFrame, unscaled: pd.DataFrame) -> None:
    # A missing band rejects nothing. A failed fit has no verdict and is counted below.
    done = draws[draws["error"].isna()]
    done = done.assign(
        stands=~(done["peak"] > done["critical"]),
        widened=~(done["peak"] > np.sqrt(2) * done["critical"]),
    )
    cells = done.groupby(CELL)
    ours, widened = (as_table_2(cells[name].mean()) for name in ("stands", "widened"))
    spread = as_table_2(cells["middle"].std() / cells["middle_se"].median())
    verdicts = done.pivot(index=["null", "n", "k", "replication"], columns="loss", values="stands")
    limit = pd.Series({k: normal_limit(k) for k in ORDERS})
    ceiling = limit + 2 * np.sqrt(limit * (1 - limit) / 1000)
    above = {
        name: table.gt(ceiling, level="k").sum().sum()
        for name, table in (("ours", ours), ("published", TABLE_2))
    }
    sections = {
        "Table 2, ours": ours,
        "Table 2, published": TABLE_2,
        "Ours less published": ours - TABLE_2,
        "Monte Carlo error of ours": as_table_2(cells["stands"].sem()),
        "Limit as n grows, by k": limit,
        "Cells above the limit by two Monte Carlo errors of 1,000 replications": pd.Series(above),
        "S.d. of the estimate at x1 = 0.5 over its median standard error": spread,
        "Ours with standard errors sqrt(2) times as large": widened,
        "Outcome not rescaled (g <= 0, n = 500, k = 3)": unscaled[LOSSES].mean(),
    }
    for title, table in sections.items():
        print(f"\n{title}\n{table.to_string(float_format='{:.3f}'.format)}")
    differ = (verdicts["exponential"] != verdicts["squared"]).sum()
    print(
        f"\nThe exponential and squared losses disagree on {differ} of {len(verdicts):,} samples."
    )
    print(f"Of {len(draws):,} fits, {draws['error'].count()} failed, ", end="")
    print(f"{draws['warning'].count()} warned and {done['missing'].sum():.0f} lacked a whole band.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("build/paper"))
    arguments = parser.parse_args()
    run = partial(
        replicate,
        replications=arguments.replications,
        n_jobs=arguments.jobs,
        checkpoint=arguments.out / "table2.jsonl",
    )
    experiments = {
        f"{loss} {k}": partial(one_sided_band, loss=loss, k=k)
        for loss, k in product(LOSSES, ORDERS)
    }
    draws = pd.concat(
        [run([local_design(null, n) for null in NULLS], n, experiments) for n in SIZES],
        ignore_index=True,
    )
    loss, k = (part for _, part in draws["experiment"].str.split(expand=True).items())
    draws = draws.assign(null=draws["design"], loss=loss, k=k.astype(int))
    report(draws, run(local_design(NULLS[0], 500), 500, unscaled_band))


if __name__ == "__main__":
    main()
