"""How well the default nuisances remove confounding, judged by the average effect.

Usage: python studies/nuisances.py {shapes,designs,controls,acic,seeds} [--runs N]

``acic`` and ``seeds`` read the folder named by SURRPOLICY_DATA, which docs/real-studies.md
describes. ``acic`` also needs DoubleML and LightGBM. The tables go into docs/nuisances.md.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from pages import write_table
from real_data import NSW, STUDIES, Study
from scipy.special import expit

from surrpolicy import PolicyError, policy
from surrpolicy.report.numbers import number

Sample = tuple[str, pd.DataFrame, dict[str, Any]]
Draw = Callable[[np.random.Generator], Sample]
Row = dict[str, str]

SHAPES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "threshold": lambda d: 1.0 * (d.x1 > 0.7),
    "two thresholds": lambda d: 1.0 * ((d.x1 > 0) & (d.x2 < 0.4)),
    "kink": lambda d: np.maximum(d.x1 - 0.3, 0) - np.abs(d.x2) / 2,
    "three-way product": lambda d: d.x1 * d.x2 * d.x3,
    "category by number": lambda d: np.cos(2.0 * d.group) * d.x1,
}
ROUGH_SHAPES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "wave": lambda d: np.sin(2 * d.x1 + 2 * d.x2),
    "threshold in a sum": lambda d: 1.0 * (d.x1 + d.x2 + d.x3 > 0.5),
}
# A shape's standard deviation, in the log odds of treatment and in units of the outcome's noise.
# The faintest is set by the rows, to lie where the search only just notices it.
STRENGTHS = (lambda n: 4.5 / n**0.5, lambda n: 0.3, lambda n: 0.8)
SIZES = {2_000: 1, 10_000: 2, 100_000: 10}  # With the divisor of the number of runs.


def average_effect(formula: str, data: pd.DataFrame, options: dict[str, Any], seed: int = 0) -> Any:
    results = policy(formula, data, k="linear", **options).evaluate("everyone", seed=seed)
    return results, results.value_ci(rule="everyone", relative_to="nobody")


def normals(rng: np.random.Generator, n: int, count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n, count))).add_prefix("x")


def confounded(shape: str, strength: float, n: int, rng: np.random.Generator) -> Sample:
    data = normals(rng, n, 4).assign(group=rng.integers(6, size=n))
    pull = (SHAPES | ROUGH_SHAPES)[shape](data)
    pull = strength * (pull - pull.mean()) / pull.std()
    chance, noise = 0.05 + 0.9 * expit(pull + 0.3 * data.x0), rng.normal(size=n)
    a = rng.random(n) < chance
    y = pull + 0.5 * data.x0 + a * 0.3 * data.x0 + noise
    data["oracle"] = 0.3 * data.x0 + (a - chance) / (chance * (1 - chance)) * noise
    return "y ~ a | x0 | x1 + x2 + x3 + C(group)", data.assign(a=a, y=y), {}


def small_trial(n: int, count: int, rng: np.random.Generator) -> Sample:
    data = normals(rng, n, count).assign(a=rng.permutation(n) < n / 2, y=rng.normal(size=n))
    return "y ~ a | x0 | " + " + ".join(data.columns[1:count]), data, {}


def villages(rng: np.random.Generator) -> Sample:
    village = np.repeat(np.arange(24), 25)
    data = normals(rng, 600, 1).assign(village=village, x1=rng.normal(size=24)[village])
    y = 0.5 * rng.normal(size=24)[village] + rng.normal(size=600)
    data = data.assign(a=(rng.permutation(24) < 12)[village], y=y)
    return "y ~ a | x0 + x1", data, {"cluster": "village"}


def blocks(size: int, rng: np.random.Generator, *, known: bool) -> Sample:
    block = np.arange(600) // size
    a = rng.random((600 // size, size)).argsort(axis=1).ravel() < size / 2
    y = 2 * rng.normal(size=600 // size)[block] + rng.normal(size=600)
    data = normals(rng, 600, 1).assign(block=block, a=a, y=y)
    return "y ~ a | x0 | C(block)", data, {"propensity": 0.5} if known else {}


def clinics(rng: np.random.Generator) -> Sample:
    block = rng.integers(150, size=1200)
    data, level = normals(rng, 1200, 2).assign(block=block), rng.normal(size=150)[block]
    data["x1"] += level
    a = rng.random(1200) < expit(0.5 * data.x1 - level)
    return (
        "y ~ a | x0 | x1 + C(block)",
        data.assign(a=a, y=data.x1 + level + rng.normal(size=1200)),
        {},
    )


def many_controls(
    n: int, count: int, share: float, pull: float, rng: np.random.Generator
) -> Sample:
    data = normals(rng, n, count)
    formula, index = "y ~ a | x0 | " + " + ".join(data.columns[1:]), data.sum(axis=1) / count**0.5
    a = rng.logistic(size=n) < pull * index + np.log(share / (1 - share))
    return formula, data.assign(a=a, y=index * (1 + a) + rng.normal(size=n)), {}


# Each with the regression that its design suggests.
DESIGNS: dict[str, tuple[Draw, str]] = {
    "30 people, 2 covariates": (partial(small_trial, 30, 2), "y ~ a"),
    "100 people, 10 covariates": (partial(small_trial, 100, 10), "y ~ a"),
    "24 villages": (villages, "y ~ a"),
    "pairs, known propensity": (partial(blocks, 2, known=True), "y ~ a + C(block)"),
    "pairs": (partial(blocks, 2, known=False), "y ~ a + C(block)"),
    "blocks of 6": (partial(blocks, 6, known=False), "y ~ a + C(block)"),
    "150 clinics, not randomised": (clinics, "y ~ a + x1 + C(block)"),
}


def repeat(name: str, draw: Draw, runs: int, obvious: str = "") -> pd.DataFrame:
    """Estimates of an average effect of zero, beside a regression's or else the oracle's."""
    rows = []
    for run in range(runs):
        formula, data, options = draw(np.random.default_rng([run, *name.encode()]))
        try:
            effect = average_effect(formula, data, options)[1]
        except PolicyError:
            continue
        rival = data["oracle"].mean() if "oracle" in data else np.nan
        if obvious:
            rival = smf.ols(obvious, data).fit().params["a[T.True]"]
        rows.append([effect.estimate, effect.se, effect.lower <= 0 <= effect.upper, rival])
    return pd.DataFrame(rows, columns=["estimate", "se", "covers", "rival"], dtype=float)


def size_of(errors: pd.Series) -> str:
    return f"{np.mean(errors**2) ** 0.5:.3f}"


def shapes(runs: int) -> Iterator[Row]:
    cases = [*product(SIZES, SHAPES), *product([2_000], ROUGH_SHAPES)]
    for n, shape in cases:
        count = runs // SIZES[n] // (1 if shape in SHAPES else 4)
        cells = [
            repeat(f"{n} {shape} {index}", partial(confounded, shape, strength(n), n), count)
            for index, strength in enumerate(STRENGTHS)
        ]
        fits = pd.concat(cells)
        gaps = [((cell.estimate - cell.rival) / cell.se).mean() for cell in cells]
        yield {
            "Shape": shape,
            "Rows": f"{n:,}",
            "Fits": str(len(fits)),
            "Covers": f"{fits.covers.mean():.3f}",
            "Oracle covers": f"{(fits.rival.abs() < 1.96 * fits.se).mean():.3f}",
            "Bias: faint, middling, strong": ", ".join(f"{gap:.2f}" for gap in gaps),
        }


def designs(runs: int) -> Iterator[Row]:
    for name, (draw, obvious) in DESIGNS.items():
        fits = repeat(name, draw, runs, obvious)
        yield {
            "Design": name,
            "Fits": str(len(fits)),
            "Covers": f"{fits.covers.mean():.3f}",
            "Standard error": f"{fits.se.mean():.3f}",
            "Error": size_of(fits.estimate),
            "Regression's error": size_of(fits.rival),
        }


def controls(runs: int) -> Iterator[Row]:
    for (n, count, share), pull in product([(100, 20, 0.5), (300, 20, 0.1)], (0, 0.4, 0.8)):
        name = f"{n} rows, {share:.0%} treated, pull {pull}"
        fits = repeat(name, partial(many_controls, n, count, share, pull), runs)
        yield {
            "20 controls": name,
            "Refused": f"{runs - len(fits)} of {runs}",
            "Covers": f"{fits.covers.mean():.3f}",
            "Bias": f"{fits.estimate.mean() / fits.se.mean():.2f}",
        }


def acic(runs: int) -> Iterator[Row]:
    """Errors in standard deviations of the outcome. Tuning used the other settings."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    folder = Path(os.environ["SURRPOLICY_DATA"]) / "known_truth"
    covariates = pd.read_csv(folder / "acic_covariates.csv.gz")
    formula = "y ~ z | x_1 | " + " + ".join(covariates.columns[1:])
    dummies, quiet = pd.get_dummies(covariates).to_numpy(float), {"verbose": -1, "n_jobs": 1}
    settings = list(pd.read_csv(folder / "acic_outcomes.csv.gz").groupby("setting"))
    rows = []
    for _, truth in settings[1::2][:runs]:
        truth = truth.reset_index(drop=True)
        data = covariates.assign(y=truth.y / truth.y.std(), z=truth.z)
        for trim in (False, True):
            start = time.process_time()
            try:
                results, effect = average_effect(formula, data, {"trim": trim})
                break
            except PolicyError:
                continue
        kept, middle = results.scores.index, time.process_time()
        np.random.seed(0)  # noqa: NPY002  DoubleML draws its folds from the global state.
        arrays = DoubleMLData.from_arrays(dummies[kept], data.y[kept], data.z[kept])
        peer = DoubleMLIRM(arrays, LGBMRegressor(**quiet), LGBMClassifier(**quiet)).fit()
        tau, end = truth.tau[kept].mean() / truth.y.std(), time.process_time()
        rows += [
            (
                "surrpolicy",
                effect.estimate - tau,
                effect.lower,
                effect.upper,
                tau,
                middle - start,
                trim,
            ),
            ("DoubleML", peer.coef[0] - tau, *peer.confint().iloc[0], tau, end - middle, trim),
        ]
    names = ["package", "error", "lower", "upper", "tau", "seconds", "trim"]
    for package, own in pd.DataFrame(rows, columns=names).groupby("package"):
        yield {
            "Package": str(package),
            "Settings": f"{len(own)}, {own.trim.sum()} trimmed",
            "Error": f"{np.mean(own.error**2) ** 0.5:.4f}",
            "Median error": f"{own.error.abs().median():.4f}",
            "Covers": f"{own.tau.between(own.lower, own.upper).mean():.2f}",
            "Width": f"{(own.upper - own.lower).mean():.3f}",
            "CPU seconds": f"{own.seconds.mean():.2f}",
        }


def seeds(runs: int) -> Iterator[Row]:
    studies = STUDIES | {
        "NSW, estimated propensity": Study("nsw_experimental.csv", NSW),
        "NSW-PSID, trimmed": Study("nsw_psid.csv", NSW, {"trim": True}),
        "NSW-CPS, trimmed": Study("nsw_cps.csv", NSW, {"trim": True}),
        "JTPA": Study("jtpa_kt.csv", "earnings ~ D | edu + prevearn"),
        "JTPA, all adults": Study(
            "jtpa_aai.csv", "earnings ~ assignmt | age + prevearn | sex + hsorged + afdc + C(site)"
        ),
    }
    for name, study in studies.items():
        data = study.load(Path(os.environ["SURRPOLICY_DATA"]))
        fits = [average_effect(study.formula, data, study.options, s)[1] for s in range(runs)]
        estimate, se = np.array([(fit.estimate, fit.se) for fit in fits]).T
        yield {
            "Study": name,
            "Seeds": str(runs),
            "Estimate": number(estimate.mean()),
            "Standard error": number(se.mean()),
            "Spread over seeds, in standard errors": f"{estimate.std(ddof=1) / se.mean():.2f}",
        }


def main() -> None:
    tables = {table.__name__: table for table in (shapes, designs, controls, acic, seeds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    write_table("nuisances.md", arguments.table, list(tables[arguments.table](arguments.runs)))


if __name__ == "__main__":
    main()
