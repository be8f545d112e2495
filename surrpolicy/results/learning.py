"""A fit as a candidate for evaluation, with its decisions on rows that did not teach it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data.arms import key_of
from surrpolicy.data.request import is_dask
from surrpolicy.data.study import RowFunction
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation import gain_curve
from surrpolicy.evaluation.actions import Actions, Chosen, choose
from surrpolicy.evaluation.evaluation import Candidate, Evaluation
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.rules.budget.budget import read_variable
from surrpolicy.rules.learner import Fit, Learner, Task
from surrpolicy.scores.scores import Scores


@dataclass(frozen=True, kw_only=True, eq=False)
class Learning:
    """A learner, its task and its fit. The refits for a seed are made on first use, once."""

    learner: Learner
    task: Task
    fit: Fit
    _made: dict[int, tuple[Plan, Refits]] = field(default_factory=dict)

    def attach(
        self, rows: Rows, name: str, key: str, seed: int, known: Actions | None = None
    ) -> tuple[Rows, Candidate]:
        """The candidate under the seed's plan, and the rows with the actions that it reads.

        ``known`` are the rule's own actions, if the rows have them already.
        """
        if seed not in self._made:
            plan = Plan.draw(self.task.rows, seed, self.fit.orders)
            self._made[seed] = plan, self.fit.refit(self.learner, self.task, plan)
        (plan, refits), fit, count = self._made[seed], self.fit, len(self.task.scores.labels)
        column = f"{key}:held out"
        rows = rows.derive(partial(plan.decide, refits, self._keys, column))
        held_out = tuple(Chosen(column, count, number) for number in range(plan.rounds))
        actions = Chosen(f"{key}:actions", count)
        if known is None and not fit.interpolates:
            rows = rows.derive(partial(decisions, actions.key, fit.rule))
        rivals: list[Chosen] = []
        if fit.rivals is not None:
            column = f"{key}:rivals"
            rows = rows.derive(partial(decisions, column, fit.rivals))
            rivals = [Chosen(column, count, j) for j in range(rows.sample[column].shape[1])]
        return rows, Candidate(
            name=name,
            actions=held_out[0] if fit.interpolates else known or actions,
            plan=plan,
            held_out=held_out,
            rivals=tuple(rivals),
            price=fit.price,
            budget=self.task.budget or 1.0,
        )

    def with_covariates(self, scores: Scores, rows: Rows) -> Rows:
        """Another fit's rows with this one's covariates, if they are the same rows."""
        own = self.task.scores
        if tuple(map(key_of, own.labels)) != tuple(map(key_of, scores.labels)):
            raise PolicyError("The two fits have different actions, so they cannot be compared.")
        if not _same_units(own, scores):
            raise PolicyError(
                "Two fits can be compared only on the same rows and clusters, but these have "
                f"{rows.n:,} and {own.rows.n:,} rows, or differ in which they are. Fit both to one "
                "frame with its incomplete rows dropped. For a fit to other rows, pass its .rule."
            )
        data = None if is_dask(own.study.data) else own.study.data
        for key, function in self._inputs.items():
            if key not in rows.sample:
                rows = scores.study.attach(rows, key, partial(_read, data, function))
        return rows

    def gain_curve(
        self, evaluation: Evaluation, seed: int, costs: gain_curve.Usage | None, most: float | None
    ) -> gain_curve.Gains:
        """The gain curve of this learner's rankings, over places or else over ``costs``."""
        plan = Plan.draw(self.task.rows, seed, 1)
        ranks = self.fit.rank(self.learner, self.task, plan)
        return gain_curve.estimate(evaluation, plan, ranks, self._keys, costs, most)

    @property
    def _keys(self) -> list[str]:
        return list(self._inputs)

    @property
    def _inputs(self) -> dict[str, RowFunction]:
        return {v.key: partial(read_variable, v) for v in self.task.variables} | {**self.fit.inputs}


def decisions(name: str, rule: Callable[[Block], Array], block: Block) -> Block:
    """The step that adds a rule's actions."""
    return {name: choose(rule(block))}


def _same_units(first: Scores, second: Scores) -> bool:
    pilots = first.rows.sample, second.rows.sample
    shared = [key for key in pilots[0] if key in pilots[1] and key.startswith("x:")]
    return np.array_equal(first.study.kept, second.study.kept) and all(
        np.array_equal(pilots[0].get(key, []), pilots[1].get(key, []))
        for key in ("position", "rank", "cluster", "treated", "arms", *shared)
    )


def _read(data: Any, function: RowFunction, frame: pd.DataFrame, kept: Array) -> Array:
    """A column from its own fit's frame, or on Dask from the partition at hand."""
    return function(frame if data is None else data, kept)
