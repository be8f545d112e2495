"""Regret against DoubleML and EconML, and the coverage of DoubleML's band.

    python studies/peers.py [regret] [untuned] [fresh] [band] --jobs 2

Needs the bench extra. The peers get linear nuisances, which are close to right in these designs.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from econml.policy import DRPolicyForest, DRPolicyTree
from numpy.polynomial.legendre import legvander2d
from pages import write_table
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold

from surrpolicy.simulation import Design, simulate, treatment_design

Generator = np.random.Generator
Learner = Callable[[Design, pd.DataFrame, int], Any]

TUNED_ON = [treatment_design(effect) for effect in (0.3, "linear", "medium", "wavy", "step")]
FRESH_EFFECTS = {
    "product": lambda x: 0.4 * x[0] * x[1],
    "disc": lambda x: np.exp(-(x[0] ** 2 + x[1] ** 2) / 2) - 0.5,
    "three": lambda x: 0.2 * x[0] + 0.3 * np.abs(x[1]) - 0.2 * x[2],
}


def covariates(data: pd.DataFrame) -> pd.DataFrame:
    return data.filter(regex=r"^x\d")


def basis(data: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(legvander2d(2 * data["x1"] - 1, 2 * data["x2"] - 1, [2, 2]))


def doubleml_cate(data: pd.DataFrame, seed: int) -> Any:
    model = DoubleMLIRM(
        DoubleMLData(data, "y", "a", list(covariates(data))),
        LinearRegression(),
        LogisticRegression(C=1e6),
        draw_sample_splitting=False,
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=seed).split(data, data["a"])
    return model.set_sample_splitting(list(folds)).fit().cate(basis(data))


def doubleml(design: Design, data: pd.DataFrame, seed: int) -> Any:
    coef = np.ravel(doubleml_cate(data, seed).coef)
    return lambda new: basis(new).to_numpy() @ coef >= 0


def econml(
    kind: Any, settings: dict[str, int], design: Design, data: pd.DataFrame, seed: int
) -> Any:
    model = kind(
        model_regression=LinearRegression(),
        model_propensity=LogisticRegression(C=1e6),
        cv=5,
        random_state=seed,
        **settings,
        **({"n_jobs": 1} if kind is DRPolicyForest else {}),
    )
    model.fit(data["y"], data["a"], X=covariates(data))
    return lambda new: model.predict(covariates(new)) == 1


def ours(k: Any, design: Design, data: pd.DataFrame, seed: int) -> Any:
    return design.fit(data, {"k": k}, seed=seed)


LEARNERS: dict[str, Learner] = {
    "auto": partial(ours, "auto"),
    "k=3": partial(ours, 3),
    "linear": partial(ours, "linear"),
    "DoubleML cate": doubleml,
    "DRPolicyTree": partial(econml, DRPolicyTree, {"max_depth": 2, "min_samples_leaf": 20}),
    "DRPolicyForest": partial(econml, DRPolicyForest, {"max_depth": 4, "min_samples_leaf": 20}),
}
UNTUNED: dict[str, Learner] = {"default forest": partial(econml, DRPolicyForest, {})}


def regrets(names: list[str], design: Design, n: int, rng: Generator) -> dict[str, float]:
    data, seed = design.sample(n, rng), int(rng.integers(2**31))
    return {name: design.regret((LEARNERS | UNTUNED)[name](design, data, seed)) for name in names}


def draw_fresh(effect: str, count: int, n: int, rng: Generator) -> pd.DataFrame:
    """Normal covariates with correlation 0.3, of which two or three matter."""
    x = np.sqrt(0.7) * rng.normal(size=(count, n)) + np.sqrt(0.3) * rng.normal(size=n)
    a, tau = rng.integers(0, 2, n), FRESH_EFFECTS[effect](x)
    y = (a - 0.5) * tau + 0.5 * x[-1] + rng.normal(size=n)
    return pd.DataFrame({"y": y, "a": a, "effect": tau} | {f"x{j + 1}": x[j] for j in range(count)})


def fresh_design(effect: str, count: int) -> Design:
    formula = "y ~ a | " + " + ".join(f"x{j + 1}" for j in range(count))
    return Design(
        name=f"{effect}, {count} covariates",
        formula=formula,
        draw=partial(draw_fresh, effect, count),
    )


def joint_bands(design: Design, n: int, rng: Generator) -> dict[str, float]:
    """Whether each package's band for the effect covers zero, which is the truth."""
    data, seed = design.sample(n, rng), int(rng.integers(2**31))
    band = design.fit(data, {"k": 3}, seed=seed).band(design.at, scale="effect").frame
    np.random.seed(seed)  # noqa: NPY002 (DoubleML draws from the global state.)
    theirs = doubleml_cate(data, seed).confint(basis(band), joint=True, n_rep_boot=2000).to_numpy()
    limits = {"ours": (band["lower"], band["upper"]), "DoubleML": (theirs[:, 0], theirs[:, 2])}
    covers = {name: not ((low > 0) | (high < 0)).any() for name, (low, high) in limits.items()}
    return covers | {f"{name} width": np.median(high - low) for name, (low, high) in limits.items()}


def publish(page: str, name: str, table: pd.DataFrame, *, total: bool = True) -> None:
    estimate = table.pivot_table("estimate", "design", "measure", sort=False)
    if total:
        estimate.loc["Sum"] = estimate.sum()
    cells = estimate.map(("{:.4f}" if total else "{:.3f}").format).rename_axis("Design")
    write_table(page, name, cells.reset_index().to_dict("records"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["regret", "untuned", "fresh", "band"])
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("build/peers"), help="checkpoints")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    def run(part: str, designs: list[Design], n: int, experiment: Any, replications: int) -> Any:
        checkpoint = arguments.out / f"{part}-{n}.jsonl"
        return simulate(
            designs,
            n,
            {part: experiment},
            replications=replications,
            n_jobs=arguments.jobs,
            checkpoint=checkpoint,
        )

    if "regret" in arguments.parts:
        experiment = partial(regrets, [name for name in LEARNERS if name != "linear"])
        for n, replications in ((1000, 100), (10_000, 20)):
            table = run("regret", TUNED_ON, n, experiment, replications)
            publish("smoothness.md", f"regret {n}", table)
    if "untuned" in arguments.parts:
        table = run("untuned", TUNED_ON, 1000, partial(regrets, list(UNTUNED)), 100)
        print(f"The forest at its defaults: {table['estimate'].sum():.3f}")
    if "fresh" in arguments.parts:
        designs = [fresh_design(effect, count) for count in (5, 10) for effect in FRESH_EFFECTS]
        experiment = partial(regrets, [name for name in LEARNERS if name != "DoubleML cate"])
        publish("smoothness.md", "fresh", run("fresh", designs, 2000, experiment, 20))
    if "band" in arguments.parts:
        stresses = [{}, {"covariates": "skewed"}, {"outcome": "skewed", "treated": 0.15}]
        designs = [treatment_design("none", **stress) for stress in stresses]
        publish("calibration.md", "peers", run("band", designs, 500, joint_bands, 300), total=False)


if __name__ == "__main__":
    main()
