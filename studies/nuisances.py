"""How well the default nuisances remove confounding, judged by the average effect.

Usage: python studies/nuisances.py {shapes,designs,controls,acic,seeds} [--runs N] [--only NAME ...]

``acic`` and ``seeds`` read the folder named by SURRPOLICY_DATA, which docs/real-studies.md
describes. ``acic`` also needs DoubleML and LightGBM.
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
from scipy.special import expit

from studies.real_data import NSW, STUDIES, Study
from surrpolicy import PolicyError, policy

Sample = tuple[str, pd.DataFrame, dict[str, Any]]
Row = dict[str, Any]

SHAPES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "threshold": lambda d: 1.0 * (d.x1 > 0.7),
    "two thresholds": lambda d: 1.0 * ((d.x1 > 0) & (d.x2 < 0.4)),
    "kink": lambda d: np.maximum(d.x1 - 0.3, 0) - np.abs(d.x2) / 2,
    "three-way product": lambda d: d.x1 * d.x2 * d.x3,
    "category by number": lambda d: np.cos(2.0 * d.group) * d.x1,
}
# A shape's standard deviation, in the log odds of treatment and in units of the outcome's noise.
STRENGTHS = {"faint": 0.1, "middling": 0.3, "strong": 0.8}
SIZES = {2_000: 1, 10_000: 2, 100_000: 8}  # With the divisor of the number of runs.


def average_effect(formula: str, data: pd.DataFrame, options: Row, seed: int = 0) -> Any:
    results = policy(formula, data, k="linear", **options).fit(seed=seed)
    return results, results.value_ci(rule="everyone", relative_to="nobody")


def normals(rng: np.random.Generator, n: int, count: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n, count))).add_prefix("x")


def confounded(shape: str, strength: float, n: int, rng: np.random.Generator) -> Sample:
    data = normals(rng, n, 4).assign(group=rng.integers(6, size=n))
    pull = SHAPES[shape](data)
    pull = strength * (pull - pull.mean()) / pull.std()
    a = rng.random(n) < 0.05 + 0.9 * expit(pull + 0.3 * data.x0)
    y = pull + 0.5 * data.x0 + a * 0.3 * data.x0 + rng.normal(size=n)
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
DESIGNS: dict[str, tuple[Callable[[np.random.Generator], Sample], str]] = {
    "30 people, 2 covariates": (partial(small_trial, 30, 2), "y ~ a"),
    "100 people, 10 covariates": (partial(small_trial, 100, 10), "y ~ a"),
    "24 villages": (villages, "y ~ a"),
    "pairs, known propensity": (partial(blocks, 2, known=True), "y ~ a + C(block)"),
    "pairs": (partial(blocks, 2, known=False), "y ~ a + C(block)"),
    "blocks of 6": (partial(blocks, 6, known=False), "y ~ a + C(block)"),
    "150 clinics, not randomised": (clinics, "y ~ a + x1 + C(block)"),
}


def repeat(
    name: str, draw: Callable[[np.random.Generator], Sample], runs: int, obvious: str = ""
) -> Row:
    """The errors of an average effect whose truth is zero."""
    rows, start = [], time.process_time()
    for run in range(runs):
        formula, data, options = draw(np.random.default_rng([run, *name.encode()]))
        try:
            effect = average_effect(formula, data, options)[1]
        except PolicyError:
            continue
        plain = smf.ols(obvious, data).fit().params["a[T.True]"] if obvious else np.nan
        rows.append([effect.estimate, effect.se, effect.lower <= 0 <= effect.upper, plain])
    estimate, se, covers, plain = np.reshape(rows, (-1, 4)).T
    return {
        "case": name,
        "runs": runs,
        "refused": runs - len(rows),
        "covers": covers.mean(),
        "bias / se": estimate.mean() / se.mean(),
        "error": np.mean(estimate**2) ** 0.5,
        "se": se.mean(),
        **({"regression's error": np.mean(plain**2) ** 0.5} if obvious else {}),
        "seconds": (time.process_time() - start) / runs,
    }


def shapes(runs: int, wanted: Callable[[str], bool]) -> Iterator[Row]:
    for n, shape, strength in product(SIZES, SHAPES, STRENGTHS):
        if wanted(name := f"{n} {shape} {strength}"):
            draw = partial(confounded, shape, STRENGTHS[strength], n)
            yield repeat(name, draw, runs // SIZES[n])


def designs(runs: int, wanted: Callable[[str], bool]) -> Iterator[Row]:
    for name in filter(wanted, DESIGNS):
        yield repeat(name, DESIGNS[name][0], runs, DESIGNS[name][1])


def controls(runs: int, wanted: Callable[[str], bool]) -> Iterator[Row]:
    sizes = (100, 20, 0.5), (100, 60, 0.5), (300, 20, 0.1), (600, 40, 0.1)
    for (n, count, share), pull in product(sizes, (0, 0.4, 0.8)):
        if wanted(name := f"{n} rows, {count} controls, share {share}, pull {pull}"):
            yield repeat(name, partial(many_controls, n, count, share, pull), runs)


def acic(runs: int, wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Errors in standard deviations of the outcome. The defaults were tuned on odd positions."""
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
            "case": package,
            "settings": len(own),
            "trimmed": own.trim.sum(),
            "error": np.mean(own.error**2) ** 0.5,
            "median error": own.error.abs().median(),
            "covers": own.tau.between(own.lower, own.upper).mean(),
            "width": (own.upper - own.lower).mean(),
            "seconds": own.seconds.mean(),
        }


def seeds(runs: int, wanted: Callable[[str], bool]) -> Iterator[Row]:
    studies = STUDIES | {
        "NSW, estimated propensity": Study("nsw_experimental.csv", NSW),
        "NSW-PSID, trimmed": Study("nsw_psid.csv", NSW, {"trim": True}),
        "NSW-CPS, trimmed": Study("nsw_cps.csv", NSW, {"trim": True}),
        "JTPA": Study("jtpa_kt.csv", "earnings ~ D | edu + prevearn"),
        "JTPA, all adults": Study(
            "jtpa_aai.csv", "earnings ~ assignmt | age + prevearn | sex + hsorged + afdc + C(site)"
        ),
    }
    for name in filter(wanted, studies):
        study = studies[name]
        data = study.load(Path(os.environ["SURRPOLICY_DATA"]))
        fits = [average_effect(study.formula, data, study.options, s)[1] for s in range(runs)]
        estimate, se = np.array([(fit.estimate, fit.se) for fit in fits]).T
        spread = estimate.std(ddof=1) / se.mean()
        yield {"case": name, "estimate": estimate.mean(), "se": se.mean(), "sd / se": spread}


def main() -> None:
    tables = {table.__name__: table for table in (shapes, designs, controls, acic, seeds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the cases' names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = tables[arguments.table](arguments.runs, lambda x: any(y in x for y in arguments.only))
    for index, row in enumerate(rows):
        if not index:
            print("|", " | ".join(row), "|")
        cells = (f"{x:.4g}" if isinstance(x, float) else str(x) for x in row.values())
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
