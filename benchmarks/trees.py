"""CPU seconds of the exact tree search, beside StatsPAI and pystreed.

    python benchmarks/trees.py CASES        # needs: pip install statspai pystreed
    python benchmarks/trees.py --forecasts  # the forecast that decides a refusal, beside the time

CASES is a Python file with ``CASES`` and ``rewards(name)``: ``tree_cases.py``, which lies beside
the folder of real studies. Every solver starts from the covariates and the matrix of rewards.
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Rows
from surrpolicy.rules.tree.grid import Covariate
from surrpolicy.rules.tree.grow import Search
from surrpolicy.rules.tree.nodes import Node, leaves, locate

Solver = Callable[[Array, Array, int], Callable[[], Array]]
RUNS = 5
PYSTREED_BINS = 64
# Depth, rows, actions, and each covariate's number of values: 0 if continuous, negative if levels.
SHAPES = [
    (2, 300_000, 2, [0, 0, 0]),
    (2, 10_000, 5, [0] * 10),
    (2, 10_000, 2, [0, 12, -14]),
    (2, 5_000, 2, [0] * 30 + [2] * 30),
    (3, 2_000, 2, [0] * 5),
    (3, 10_000, 2, [0, 12, 2]),
    (3, 20_000, 2, [32] * 8),
]


def grow(
    x: Array, rewards: Array, depth: int, levels: list[int | None], least: int
) -> tuple[Node, float]:
    """The best tree, and the forecast of the search's seconds."""
    columns = {
        f"x{j}": column.astype(int) if levels[j] else column.copy() for j, column in enumerate(x.T)
    }
    covariates = [Covariate(key, key, count) for key, count in zip(columns, levels, strict=True)]
    rows = Rows.from_columns(columns | {"gains": rewards[:, 1:] - rewards[:, :1]})
    search = Search.checked(rows, covariates, itemgetter("gains"), depth=depth)
    return search.grow(search.tally(rows), least).tree, search.work.seconds


def ours(x: Array, rewards: Array, depth: int) -> Callable[[], Array]:
    tree, _ = grow(x, rewards, depth, [None] * x.shape[1], 1)
    return lambda: np.array([leaf.action for _, leaf in leaves(tree)])[locate(tree, x.T, len(x))]


def statspai(x: Array, rewards: Array, depth: int) -> Callable[[], Array]:
    """Its searches alone, without the scores and values that ``policy_tree`` adds."""
    from statspai.policy_learning import _exact_tree, _multi_action

    options = {"max_depth": depth, "min_leaf_size": 1}
    if rewards.shape[1] == 2:
        tree = _exact_tree.exact_policy_tree(x, rewards[:, 1] - rewards[:, 0], **options)
    else:
        tree = _multi_action.exact_multi_action_tree(x, rewards, **options)
    return lambda: _multi_action.predict_actions(tree, x)


def pystreed(x: Array, rewards: Array, depth: int) -> Callable[[], Array]:
    """It takes yes-or-no questions: every one, or those at quantiles where there are too many."""
    from pystreed import STreeDInstanceCostSensitiveClassifier

    questions = []
    for column in x.T:
        cuts = np.unique(column)[:-1]
        if len(cuts) >= PYSTREED_BINS:
            cuts = np.quantile(column, np.arange(1, PYSTREED_BINS) / PYSTREED_BINS)
        questions.append(column[:, None] <= cuts)
    answers = np.hstack(questions).astype(np.intc)
    solver = STreeDInstanceCostSensitiveClassifier(max_depth=depth)
    solver.fit(answers, rewards.max(axis=1, keepdims=True) - rewards)
    return lambda: solver.predict(answers)


def timed(solver: Solver, x: Array, rewards: Array, depth: int) -> tuple[float, float]:
    """The median seconds, of one run if it is long, and the total reward."""
    times: list[float] = []
    while len(times) < RUNS and sum(times) < 5:
        start = time.process_time()
        decide = solver(x, rewards, depth)
        times.append(time.process_time() - start)
    return float(np.median(times)), rewards[np.arange(len(x)), decide()].sum()


def first_call() -> None:
    """Time a search that needs every compiled loop."""
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(200), rng.integers(3, size=200)])
    start = time.process_time()
    ours(x, rng.normal(size=(200, 2)), 2)
    print(f"{time.process_time() - start:.2f} s")


def compare(cases: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        for when in ("First call ever, which compiles:", "First call of a later process:"):
            print(when, end=" ", flush=True)
            command = [sys.executable, __file__, "--first"]
            subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    x, rewards = cases["rewards"]("C")
    for solver in (ours, statspai, pystreed):
        solver(np.column_stack([x[:, 0], x[:, 1] > 0.5]), rewards, 2)
    print("\n| Case | surrpolicy | StatsPAI | pystreed |\n|---|--:|--:|--:|")
    for name, (depth, *_, optimum, _) in cases["CASES"].items():
        x, rewards = cases["rewards"](name)
        cells, fastest = [], None
        for solver in (ours, statspai, pystreed):
            if solver is statspai and depth == 3:
                cells.append("greedy")
                continue
            seconds, total = timed(solver, x, rewards, depth)
            cell = f"{seconds:.3g} s" + (f" ({seconds / fastest:.1f}x)" if fastest else "")
            cells.append(cell if abs(total - optimum) < 1e-3 else f"{cell}, not the optimum")
            fastest = fastest or seconds
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def forecasts() -> None:
    first_call()
    rng = np.random.default_rng(0)
    for depth, n, actions, sizes in SHAPES:
        x = np.column_stack([rng.integers(abs(s), size=n) if s else rng.random(n) for s in sizes])
        levels = [-size if size < 0 else None for size in sizes]
        start = time.process_time()
        _, forecast = grow(x, rng.standard_t(3, (n, actions)), depth, levels, n // 50)
        seconds = time.process_time() - start
        shape = f"depth {depth}, {n:,} rows, {len(sizes)} covariates, {actions} actions"
        print(f"{shape}: forecast {forecast:.2f} s, took {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--first":
        first_call()
    elif sys.argv[1] == "--forecasts":
        forecasts()
    else:
        compare(runpy.run_path(sys.argv[1]))
