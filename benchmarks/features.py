"""Seconds taken by each feature, on small and large data.

python benchmarks/features.py [ROWS ...]
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jobs import draw

from surrpolicy import cost_sensitive, maxscore, policy, utility
from surrpolicy.simulation import Calibration, simulate, treatment_design

FORMULA = "y ~ a | x1 + x2"
CONTROLS = [f"z{j}" for j in range(50)]


def study(n: int) -> pd.DataFrame:
    rng, data = np.random.default_rng(1), draw(n)
    more = {name: rng.normal(size=n) for name in CONTROLS}
    more |= {"w": rng.uniform(0.5, 2, n), "school": rng.integers(0, n // 20, n)}
    more |= {"site": rng.integers(0, min(500, n // 10), n), "chose": data["y"] > 0}
    return pd.concat([data, pd.DataFrame(more)], axis=1)


def cases(data: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    def fit(formula: str = FORMULA, model: Any = policy, **options: Any) -> Any:
        return model(formula, data, **options).fit()

    results, fixed = fit(), fit(k=3)
    payoff = {(1, 1): "w", (1, 0): -2, (0, 1): 0, (0, 0): 0}
    return {
        "fit": fit,
        "`summary`": lambda: results.summary().as_text(),
        "`test_against`": partial(results.test_against, "everyone"),
        "`predict`": partial(results.predict, data),
        "`gain_curve`": results.gain_curve,
        "`band`, effect scale": partial(results.band, scale="effect"),
        "fit, clusters of 20": partial(fit, cluster="school"),
        "fit, weights": partial(fit, weights="w"),
        "fit, binding budget": partial(fit, budget=0.2),
        "fit, `k=3`": partial(fit, k=3),
        "`summary`, `k=3`": lambda: fixed.summary().as_text(),
        "fit, 50 controls": partial(fit, f"{FORMULA} | {' + '.join(CONTROLS)}"),
        "fit, 500-level control (100 at 1,000 rows)": partial(fit, f"{FORMULA} | C(site)"),
        "fit, six policy covariates": partial(fit, f"{FORMULA} + {' + '.join(CONTROLS[:4])}"),
        "`maxscore`": partial(fit, "chose ~ x1 + x2", maxscore),
        "`utility`": partial(fit, "chose ~ x1 + x2", utility, payoff=payoff),
        "`cost_sensitive`": partial(fit, "y + z0 ~ x1 + x2", cost_sensitive),
    }


def seconds(job: Callable[[], Any]) -> float:
    """The best of up to five runs, or of as many as start within a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main(sizes: list[int]) -> None:
    warnings.simplefilter("ignore")
    columns = [{name: seconds(job) for name, job in cases(study(n)).items()} for n in sizes]
    print(f"| Seconds | {' | '.join(f'{n:,} rows' for n in sizes)} |\n|---|{'---|' * len(sizes)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:.2g}' for column in columns)} |")
    design = treatment_design()
    for jobs in (1, 2):
        run = partial(
            simulate, design, 1000, Calibration(), replications=200, n_jobs=jobs, progress=False
        )
        print(
            f"Simulation runner, {jobs} worker(s): {200 / seconds(run):.0f} replications a second"
        )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1_000, 100_000, 1_000_000])
