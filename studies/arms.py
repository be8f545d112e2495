"""Several arms: coverage and size, regret, and speed. Writes the tables of docs/arms.md.

    python studies/arms.py [coverage] [regret] [speed] --replications 300

``regret`` reads the folder named by SURRPOLICY_DATA, which docs/real-studies.md describes.
"""

import argparse
import os
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from pages import write_table
from scipy.special import softmax

from surrpolicy import policy

FORMULA, ROWS = "y ~ a | x1 + x2", 1000
UNEVEN = {3: [0.6, 0.25, 0.15], 5: [0.4, 0.25, 0.15, 0.1, 0.1]}
TRUTHS = "crossing", "none", "two tied", "one best"
GRID = pd.DataFrame(product((np.arange(40) + 0.5) / 40, repeat=2), columns=["x1", "x2"])
POINTS = pd.DataFrame(product([0.1, 0.3, 0.5, 0.7, 0.9], [0.25, 0.75]), columns=["x1", "x2"])


def effects(truth: str, arms: int, x1: np.ndarray) -> np.ndarray:
    """Each arm's effect. Only where they cross does any rule beat the best arm."""
    values = np.zeros((len(x1), arms))
    if truth == "two tied":
        values[:, -2:] = 0.3
    elif truth == "one best":
        values[:, -1] = 0.1 + 0.4 * x1
    elif truth == "crossing":
        values[:, -2], values[:, -1] = 1.2 * x1 - 0.3, 0.9 - 1.2 * x1
    return values


def draw(truth: str, arms: int, even: bool, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Uneven arms are also confounded, by ``x2``."""
    x1, x2 = rng.random((2, n))
    log_odds = np.zeros((n, arms))
    if not even:
        log_odds += np.log(UNEVEN[arms]) + np.outer(x2 - 0.5, np.linspace(0, 1.5, arms))
    arm = (log_odds + rng.gumbel(size=(n, arms))).argmax(axis=1)
    y = 2 * x2 + np.sin(3 * x1) + effects(truth, arms, x1)[np.arange(n), arm] + rng.normal(size=n)
    chances = {f"p{j}": chance for j, chance in enumerate(softmax(log_odds, axis=1).T)}
    return pd.DataFrame({"x1": x1, "x2": x2, "a": arm, "y": y, **chances})


def replicate(truth: str, arms: int, even: bool, seed: int) -> dict[str, float]:
    data = draw(truth, arms, even, ROWS, np.random.default_rng([arms, even, seed]))
    known = 1 / arms if even else {arm: f"p{arm}" for arm in range(arms)}
    estimated = not even and truth in ("crossing", "none")
    results = policy(FORMULA, data, control=0, propensity=None if estimated else known).fit(
        seed=seed
    )
    true = effects(truth, arms, GRID["x1"].to_numpy())
    learned, best = true[np.arange(len(GRID)), results.decide(GRID)].mean(), true.max(axis=1).mean()
    single = true.mean(axis=0).max()
    control, arm = (results.value_ci(relative_to=name) for name in ("nobody", "best arm"))
    average = results.average_effect().frame
    there = effects(truth, arms, POINTS["x1"].to_numpy())
    winners = [set(np.flatnonzero(row == row.max())) for row in there]

    def covers(limits: tuple[float, float], *values: float) -> bool:
        return all(limits[0] - 1e-9 <= value <= limits[1] + 1e-9 for value in values)

    return {
        "Over control": covers(tuple(control), learned, best),
        "Over best arm": covers(tuple(arm), learned - single, best - single),
        "Width": arm.upper - arm.lower,
        "Average effects": np.mean(
            [*map(covers, average[["lower", "upper"]].to_numpy(), true.mean(axis=0)[1:])]
        ),
        "Band": all(map(set.issubset, winners, results.band(POINTS).frame["verdict"])),
        "Rejects": arm.test().frame.loc["right", "pvalue"] <= 0.05,
    }


def coverage(replications: int) -> None:
    rows = []
    for truth, arms, even in product(TRUTHS, (3, 5), (True, False)):
        runs = pd.DataFrame([replicate(truth, arms, even, seed) for seed in range(replications)])
        cell = {"Effects": truth, "Arms": f"{arms} {'even' if even else 'uneven'}"}
        rows.append(cell | {name: f"{mean:.3f}" for name, mean in runs.mean().items()})
        print(*rows[-1].values(), sep="  ", flush=True)
    write_table("arms.md", "coverage", rows)


def regret(replications: int) -> None:
    """Each block of 2,000 rows teaches a rule, which the other rows judge."""
    data = pd.read_csv(Path(os.environ["SURRPOLICY_DATA"], "known_truth", "three_arms.csv.gz"))
    formula = "y ~ a | " + " + ".join(f"x{j}" for j in range(1, 11))
    blocks, rows = np.arange(len(data)) // 2000, []
    for rule in ("smooth", "tree", "best"):
        regrets = []
        for block in np.unique(blocks):
            results = policy(formula, data[blocks == block], control=0, rule=rule).fit()
            others = data[blocks != block]
            true = others[["mu0", "mu1", "mu2"]].to_numpy()
            chosen = true[np.arange(len(true)), results.decide(others)]
            regrets.append(np.mean(true.max(axis=1) - chosen))
        error = np.std(regrets, ddof=1) / len(regrets) ** 0.5
        rows.append(
            {
                "`rule=`": f'`"{rule}"`',
                "Regret": f"{np.mean(regrets):.3f}",
                "Std. err.": f"{error:.3f}",
            }
        )
    write_table("arms.md", "regret", rows)


def speed(replications: int) -> None:
    """One thread, with the propensities estimated. A small fit first loads the libraries."""
    rows, rng = [], np.random.default_rng(0)
    policy(FORMULA, draw("crossing", 3, False, ROWS, rng), control=0).fit().summary()
    for arms in (2, 5):
        data, start = draw("crossing", arms, True, 1_000_000, rng), time.process_time()
        results = policy(FORMULA, data, control=0).fit(n_jobs=1)
        fit = time.process_time() - start
        results.summary().as_text()
        both = time.process_time() - start
        rows.append({"Arms": str(arms), "Fit": f"{fit:.1f}", "Fit and summary": f"{both:.1f}"})
    write_table("arms.md", "speed", rows)


if __name__ == "__main__":
    studies = {"coverage": coverage, "regret": regret, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--replications", type=int, default=300)
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](arguments.replications)
