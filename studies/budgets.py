"""Allocations, tests, intervals and speed under budgets. Writes the tables of docs/costs.md.

Run ``python studies/budgets.py [programme] [calibration] [speed]``.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pages import write_table
from scipy import sparse
from scipy.optimize import linprog

from surrpolicy import policy
from surrpolicy.evaluation.actions import choose
from surrpolicy.rules.budget.prices import Caps, Market

ROWS, POPULATION, REPLICATIONS = 1_000, 40_000, 300


@dataclass(frozen=True)
class Design:
    """A trial with equal arms and standard normal noise. Arm ``k`` costs ``k`` times a fee."""

    limits: dict[str, Any]
    arms: int = 2
    coarse: bool = False

    def draw(self, n: int, effect: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """The data, and each row's true net gains and use of the limit."""
        rng, steps = np.random.default_rng(seed), np.arange(1, self.arms)
        x = rng.integers(2, size=(2, n)) * 0.6 + 0.2 if self.coarse else rng.random((2, n))
        df = pd.DataFrame({"x1": x[0], "x2": x[1], "site": rng.integers(20, size=n)})
        costs = (0.2 + 0.3 * x[1] + 0.3 * rng.random(n))[:, None] * steps
        use = costs if "spend" in self.limits else np.ones(costs.shape)
        slopes = np.where(steps % 2, x[0][:, None] - 0.5, 0.5 - x[0][:, None])
        gains = {"none": 0 * use, "even": 0.5 * use, "varied": 0.2 * use + slopes}[effect]
        gross = gains + costs if "spend" in self.limits else gains
        df["a"] = rng.integers(self.arms, size=n)
        own = np.column_stack([np.zeros(n), gross])[np.arange(n), df.a]
        df["y"] = x[0] + own + rng.normal(size=n)
        return df.join(pd.DataFrame(costs, columns=[f"fee{k}" for k in steps])), gains, use

    def model(self, df: pd.DataFrame) -> Any:
        """The model, with every other option at its default."""
        options = dict(self.limits)
        if "spend" in options:
            fees = {k: f"fee{k}" for k in range(1, self.arms)}
            options["cost"] = fees if self.arms > 2 else "fee1"
        return policy("y ~ a | x1 + x2", df, control=0, **options)


DESIGNS = {
    "`spend=`, costs by row": Design({"spend": 0.15}),
    "`budget_by=`, 20 groups": Design({"budget": 0.3, "budget_by": "site"}),
    "`lottery=True`, four kinds of row": Design({"budget": 0.3, "lottery": True}, coarse=True),
    "`spend=`, three arms": Design({"spend": 0.2}, arms=3),
}


def replicate(design: Design, effect: str, population: tuple[Any, ...], seed: int) -> list[bool]:
    """Whether each test rejects, and each interval covers the learned rule's gain on new rows."""
    res = design.model(design.draw(ROWS, effect, seed)[0]).fit(seed=seed)
    new, gains, use = population
    taken = res.decide(new).to_numpy()[:, None] == np.arange(1, design.arms)
    groups = new.site.to_numpy() * ("budget_by" in design.limits)
    given, whole = (pd.DataFrame(x).groupby(groups).transform("sum") for x in (taken * use, use))
    excess = taken - (given / whole).to_numpy()
    truths = [(chances * gains).sum(axis=1).mean() for chances in (taken, excess)]
    frame = res.summary().frame.iloc[[0, -1]]
    return [*(frame.pvalue < 0.05), *((frame.lower <= truths) & (frame.upper >= truths))]


def calibration() -> None:
    """Size, power and coverage."""
    rows = []
    for name, design in DESIGNS.items():
        rates = {}
        for effect in ("none", "even", "varied"):
            one = partial(replicate, design, effect, design.draw(POPULATION, effect, 10**6))
            rates[effect] = np.mean([one(seed) for seed in range(REPLICATIONS)], axis=0)
            print(name, effect, rates[effect].round(3), flush=True)
        figures = {
            "Size, no gain": rates["none"][:2].max(),
            "Size, even gain": rates["even"][1],
            "Power": rates["varied"][1],
            "Least coverage": min(rate[2:].min() for rate in rates.values()),
        }
        rows.append({"Limit": name} | {key: f"{x:.3f}" for key, x in figures.items()})
    write_table("costs.md", "calibration", rows)


def against_programme(arms: int, by_arm: bool, seed: int, n: int = 2_000) -> tuple[int, float]:
    """The rows allocated otherwise than by scipy's programme, and the share of its gain lost."""
    rng = np.random.default_rng(seed)
    costs = rng.uniform(0.2, 1, (n, arms - 1)) * np.arange(1, arms)
    effects = rng.normal(0.5, 1, (n, 1)) + 0.5 * rng.normal(size=costs.shape) + 0.3 * costs
    heads = np.vstack([np.zeros(arms - 1), np.eye(arms - 1)])[: arms if by_arm else 1]
    money = 1.0 * (np.arange(len(heads)) == 0)
    caps = Caps(heads=heads, money=money, most=np.where(money, 0.3, 0.3 / (arms - 1))[None])
    market = Market(effects=effects, costs=costs, weight=np.ones(n), group=np.zeros(n, int))
    (prices,) = market.prices(caps)
    taken = choose(effects - prices @ heads - prices @ money * costs)[:, None] == np.arange(1, arms)
    limits = sparse.csr_array([(h + m * costs).ravel() for h, m in zip(heads, money, strict=True)])
    matrix = sparse.vstack([limits, sparse.kron(sparse.eye(n), np.ones((1, arms - 1)))])
    best = linprog(-effects.ravel(), matrix, np.concatenate([n * caps.most[0], np.ones(n)]))
    differing = (np.abs(taken - best.x.reshape(n, -1)) > 1e-6).any(axis=1).sum()
    return int(differing), 1 + effects[taken].sum() / best.fun


def programme() -> None:
    """The worst of 20 allocations of 2,000 rows."""
    rows = []
    for arms, by_arm in [(2, False), (5, False), (3, True), (5, True)]:
        differing, lost = np.max([against_programme(arms, by_arm, s) for s in range(20)], axis=0)
        name = f"`spend=`{' and `budget=` by arm' if by_arm else ''}, {arms} arms"
        rows.append(
            {"Limits": name, "Rows that differ": f"{differing:.0f}", "Gain lost": f"{lost:.2%}"}
        )
    write_table("costs.md", "programme", rows)


def seconds(task: Callable[[], Any]) -> tuple[float, Any]:
    """The least CPU time of three runs, and the result."""
    times = []
    for _ in range(3):
        start, result = time.process_time(), task()
        times.append(time.process_time() - start)
    return min(times), result


def speed() -> None:
    """The fit, and the gain curve with its band, on 100,000 rows."""
    rows = []
    for arms in (2, 5):
        design = Design({"spend": 0.2}, arms=arms)
        fitting, res = seconds(design.model(design.draw(100_000, "varied", 0)[0]).fit)
        curve, _ = seconds(res.gain_curve)
        rows.append(
            {"Arms": str(arms), "`fit()`": f"{fitting:.2f}", "`gain_curve()`": f"{curve:.2f}"}
        )
    write_table("costs.md", "speed", rows)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (programme, calibration, speed)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
