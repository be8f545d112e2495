"""Coverage and size of highdim_policy's held-out intervals and tests.

python studies/highdim_coverage.py
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pages import write_table
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier

from surrpolicy import highdim_policy
from surrpolicy.simulation import Design, simulate

BENCHMARKS = ["nobody", "everyone", "random"]


@dataclass(frozen=True)
class Study:
    """Normal covariates, of which the first three move the outcome and may move the treatment."""

    p: int
    effect: str
    confounded: bool = False
    clustered: bool = False

    def __call__(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        group = np.arange(n) // (4 if self.clustered else 1)
        x = rng.standard_normal((n, self.p))
        noise = rng.standard_normal(n)
        if self.clustered:
            x, noise = ((v + rng.standard_normal(v.shape)[group]) / 2**0.5 for v in (x, noise))
        leading = x[:, :3].sum(axis=1) / 3**0.5
        effect = {
            "none": 0 * leading,
            "constant": 0 * leading + 0.5,
            "dense": 4 * x.sum(axis=1) / self.p**0.5,
            "sparse": 2 * (x[:, 0] - x[:, 4]),
        }[self.effect]
        a = (rng.random(n) < expit(0.5 * self.confounded * leading))[group]
        known = {"y": leading + a * effect + noise, "a": 1 * a, "effect": effect}
        if self.clustered:
            known |= {"group": group, "weight": rng.uniform(0.5, 2, n)}
        return pd.concat([pd.DataFrame(x).add_prefix("x"), pd.DataFrame(known)], axis=1)


KNOWN = {"propensity": 0.5}
CELLS = {
    "no effect, auto, estimated propensity": (100, Study(150, "none"), {}),
    "no effect, auto, p=5": (100, Study(5, "none"), KNOWN),
    "no effect, max-margin": (100, Study(150, "none"), {**KNOWN, "solver": "max-margin"}),
    "no effect, tree": (
        100,
        Study(20, "none"),
        {**KNOWN, "solver": DecisionTreeClassifier(max_depth=2)},
    ),
    "no effect, auto, clusters and weights": (
        160,
        Study(50, "none", clustered=True),
        {"cluster": "group", "weights": "weight"},
    ),
    "constant effect, auto": (100, Study(150, "constant"), KNOWN),
    "dense effect, gd": (100, Study(150, "dense"), {**KNOWN, "solver": "gd"}),
    "sparse effect, auto": (100, Study(150, "sparse"), KNOWN),
    "no effect, auto, confounded": (200, Study(150, "none", confounded=True), {}),
}


def check(design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
    """Whether the intervals hold the gains of the rule trained on all rows, and tests reject."""
    res = design.fit(design.sample(n, rng), seed=rng)
    value, found = design.value(res), {}
    for name, test in zip(BENCHMARKS, res.test_against(BENCHMARKS), strict=True):
        lower, upper = res.value_ci(relative_to=name)
        found[f"covers {name}"] = lower <= value - design.value(name) <= upper
        found[f"rejects {name}"] = test.pvalue < 0.05
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    lines = []
    for name in CELLS:
        n, study, keywords = CELLS[name]
        design = Design(
            name=name,
            formula="y ~ a | .",
            draw=study,
            model=highdim_policy,
            options=keywords,
            population=10_000,
        )
        found = simulate(
            design, n, check, replications=options.replications, n_jobs=options.jobs, progress=False
        )
        rates = found.set_index("measure")["estimate"]
        cells = {"Design": name.capitalize(), "n": str(n), "p": str(study.p)}
        cells["Lowest coverage"] = f"{rates.filter(like='covers').min():.3f}"
        cells["Most rejections"] = f"{rates.filter(like='rejects').max():.3f}"
        lines.append(cells)
    write_table("high-dimensions.md", "coverage", lines)


if __name__ == "__main__":
    main()
