"""What a kind of rule must supply. The evaluation gives it values, tests and tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data.redundancy import redundant
from surrpolicy.data.study import RowFunction
from surrpolicy.data.variables import Variable
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.scores.noise import Noise
from surrpolicy.scores.scores import Scores

_SECONDS_BEFORE_PROGRESS = 2
_MOST_NAMED = 6


class Rule(Protocol):
    """A function of the policy covariates that picks an action, for `PolicyRule` to apply."""

    @property
    def variables(self) -> Sequence[Variable]:
        """The covariates that it reads from a block."""

    def __call__(self, block: Block) -> Array:
        """The ``(n, K - 1)`` advantages over the control. The largest wins, if it is at least 0."""

    def describe(self, labels: tuple[Any, ...]) -> str | None:
        """The rule in a few lines of text, if it can be put so."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """What a learner is given: scores, the covariates that it may use, and a budget."""

    scores: Scores
    noise: Noise
    variables: Sequence[Variable]
    budget: float | None
    seed: int

    @property
    def rows(self) -> Rows:
        """The rows, with their covariates, gains and weights."""
        return self.scores.rows

    def among(self, chosen: Callable[[Block], Array]) -> "Task":
        """The task on some of its rows."""
        return replace(self, scores=replace(self.scores, rows=self.rows.where(chosen)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit:
    """A learned rule. A learner with more to tell returns a subclass.

    Attributes
    ----------
    notes
        Sentences for the summary, the first saying how the rule was learned.
    price
        The shadow price of the budget.
    rivals
        For a block, the ``(n, rivals, K - 1)`` advantages under rules that the data cannot tell
        from this one. Give them only if their in-sample values vouch for the best rule's.
    interpolates
        Whether the rule may fit its rows so closely that its in-sample value means nothing.
    orders
        How many orders of the slices to average: an even number. Each takes eight refits.
    inputs
        How to read what the rule needs beyond the covariates, by their names in a block.
    """

    rule: Rule
    notes: tuple[str, ...] = ()
    price: float = 0.0
    rivals: Callable[[Block], Array] | None = None
    interpolates: bool = False
    orders: int = 2
    inputs: Mapping[str, RowFunction] = field(default_factory=dict)

    @property
    def effects(self) -> Rule | None:
        """Each action's estimated gain in the payoffs' units: by default the rule's advantages."""
        return self.rule

    def refit(self, learner: "Learner", task: Task, plan: Plan) -> Refits:
        """The rule learned from each of the plan's training sets. Override it with a shortcut."""
        return refit_each(plan, lambda t: learner.learn(task.among(partial(plan.trains, t))).rule)

    def rank(self, learner: "Learner", task: Task, plan: Plan) -> Refits:
        """Like `refit`, but for ordering the rows by their gain."""
        return self.refit(learner, replace(task, budget=None), plan)


@runtime_checkable
class Learner(Protocol):
    """A kind of rule. It must cope with as few as five rows, and stay within the budget."""

    def learn(self, task: Task) -> Fit:
        """The rule for a task."""


def refit_each(plan: Plan, learn: Callable[[int], Rule]) -> Refits:
    """Learn from each training set in turn, with a progress bar if that takes long."""
    from tqdm import tqdm

    style = {"desc": "Refitting for held-out decisions", "unit": "fit", "leave": False}
    numbers = tqdm(range(len(plan.holds)), delay=_SECONDS_BEFORE_PROGRESS, **style)
    return partial(_apply, [learn(number) for number in numbers])


def _apply(rules: Sequence[Rule], block: Block, sets: Array) -> Array:
    return np.stack([rules[number](block) for number in sets], axis=1)


def informative(variables: Sequence[Variable], rows: Rows) -> tuple[list[Variable], list[str]]:
    """The covariates that are neither constant nor copies, and a note on any that are."""
    dropped = redundant(variables, rows)
    kept = [variable for variable in variables if variable.name not in dropped]
    return kept, left_out_note([f"{name} ({reason})" for name, reason in dropped.items()])


def left_out_note(names: Sequence[str]) -> list[str]:
    """A sentence that names the first few redundant terms, if there are any."""
    if not names:
        return []
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return [f"Redundant and left out: {', '.join(names[:_MOST_NAMED])}{more}."]
