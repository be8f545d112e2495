"""Size and coverage with rule="tree". Without names, it writes the table of docs/trees.md.

    python studies/trees.py [--reps 300] [--cases FILE] [--known-truth FOLDER] [NAME ...]

FILE has a list ``CASES`` of further studies without any effect, each a function from a generator to
a formula, a frame and options. FOLDER holds ``instrument_jump.csv.gz``.
"""

import argparse
import runpy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pages import write_table

from surrpolicy import PolicyError, Tree, policy

Effect = Callable[[pd.DataFrame], Any]
NEW_ROWS = 50_000


def covariates(rng: np.random.Generator, n: int) -> pd.DataFrame:
    frame = pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("x")
    return frame.assign(site=rng.integers(6, size=n), w=rng.lognormal(0, 0.7, n))


def nothing(frame: pd.DataFrame) -> Any:
    return np.zeros(len(frame))


def step(frame: pd.DataFrame) -> Any:
    return np.where((frame.x0 > 0) & (frame.x1 < 0.5), 0.6, -0.4)


def slope(frame: pd.DataFrame) -> Any:
    return 0.1 + 0.2 * frame.x0


@dataclass(frozen=True)
class Trial:
    """A thousand rows, of which a random half are treated."""

    effect: Effect = nothing
    terms: str = "x0 + x1 + x2"
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, rng: np.random.Generator) -> tuple[str, pd.DataFrame, dict[str, Any]]:
        frame = covariates(rng, 1000).assign(a=rng.permutation(1000) % 2)
        frame["y"] = frame.x2 + frame.a * self.effect(frame) + rng.normal(size=1000)
        return f"y ~ a | {self.terms}", frame, self.options


TRIALS: dict[str, Any] = {
    "noise": Trial(),
    "noise, depth 1": Trial(options={"rule": Tree(depth=1)}),
    "noise, depth 3": Trial(options={"rule": Tree(depth=3, bins=8)}),
    "noise, a category": Trial(terms="x0 + C(site)"),
    "noise, weights": Trial(options={"weights": "w"}),
    "noise, a budget": Trial(terms="x0 + x1", options={"budget": 0.25}),
    "step": Trial(step),
    "slope": Trial(slope),
}


def one_run(case: Any, seed: int) -> dict[str, float] | None:
    rng = np.random.default_rng(seed)
    formula, frame, options = case(rng)
    options = {"rule": "tree"} | {key: value for key, value in options.items() if key != "k"}
    try:
        res = policy(formula, frame, **options).fit()
    except PolicyError:
        return None
    effect, new = getattr(case, "effect", nothing), None
    run, gains = {}, {"nobody": 0.0, "everyone": 0.0}
    if effect is not nothing:
        new = covariates(rng, NEW_ROWS).assign(tau=effect)
        acts = res.decide(new)
        gains = {"nobody": (new.tau * acts).mean(), "everyone": (new.tau * (acts - 1)).mean()}
    for benchmark, gain in gains.items():
        lower, upper = res.value_ci(relative_to=benchmark)
        run[f"rejects {benchmark}"] = res.test_against(benchmark).pvalue <= 0.05
        run[f"covers {benchmark}"] = lower <= gain <= upper
    # The leaves double the time, and each run has several.
    return run if seed % 2 else run | on_leaves(res, new)


def on_leaves(res: Any, new: pd.DataFrame | None) -> dict[str, float]:
    leaves, truth = res.leaves().frame, 0.0
    if new is not None:
        truth = new.tau.groupby(res.effect(new)).mean()[leaves["effect"]].to_numpy()
    reach = 1.96 * leaves["se"]
    return {
        "leaves": ((leaves["lower"] <= truth) & (truth <= leaves["upper"])).mean(),
        "plain": (np.abs(leaves["effect"] - truth) <= reach).mean(),
        "width": ((leaves["upper"] - leaves["lower"]) / (2 * reach)).mean(),
    }


def calibration(name: str, case: Any, reps: int) -> dict[str, str]:
    runs = pd.DataFrame(filter(None, (one_run(case, seed) for seed in range(reps))))
    mean, refused = runs.mean(), reps - len(runs)
    return {
        "Study": f"{name} ({refused} refused)" if refused else name,
        "Rejects": f"{mean.filter(like='rejects').max():.3f}",
        "Gain covered": f"{mean.filter(like='covers').min():.3f}",
        "Leaves covered": f"{mean['leaves']:.3f}",
        "By plain limits": f"{mean['plain']:.3f}",
        "Width over plain": f"{mean['width']:.2f}",
    }


def advantage(folder: Path) -> None:
    """Learn from each block of 4,000 rows, and judge by the true effects on the others."""
    frame, found = pd.read_csv(folder / "instrument_jump.csv.gz"), []
    formula = "y ~ z | " + " + ".join(f"x{j}" for j in range(1, 11))
    for _, block in frame.groupby(frame.index // 4000):
        others = frame.drop(block.index)
        acts = policy(formula, block, rule="tree").fit().decide(others)
        found.append(((2 * acts - 1) * others.tau).mean())
    print(f"\ninstrument_jump: advantage {np.mean(found):.3f}, by block {np.round(found, 3)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--reps", type=int, default=300)
    parser.add_argument("--cases")
    parser.add_argument("--known-truth", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    further = runpy.run_path(args.cases)["CASES"] if args.cases else []
    studies = TRIALS | {case.__name__: case for case in further}
    rows = [calibration(name, studies[name], args.reps) for name in args.names or studies]
    if args.names:
        print(pd.DataFrame(rows).to_string(index=False))
    else:
        write_table("trees.md", "calibration", rows)
    if args.known_truth:
        advantage(args.known_truth)
