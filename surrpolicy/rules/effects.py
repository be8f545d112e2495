"""From estimated effects to a rule: act where they exceed a price, which a budget sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.data.variables import Variable
from surrpolicy.errors import listing
from surrpolicy.evaluation.actions import acts
from surrpolicy.evaluation.plan import Plan, Refits
from surrpolicy.report import numbers
from surrpolicy.rules.learner import Fit, Learner, Rule, Task, refit_each

_EFFECT = "estimated effect"
_BINS = 1_000
# A price clears the edge by more than rounding, and by more than `acts` takes for a tie.
_RELATIVE_MARGIN, _MARGIN = 1e-9, 2e-12


@dataclass(frozen=True, kw_only=True, eq=False)
class Threshold:
    """Act where the estimated ``effects`` are at least the ``price``."""

    effects: Rule
    price: float = 0.0

    @property
    def variables(self) -> Sequence[Variable]:
        """The covariates."""
        return self.effects.variables

    def __call__(self, block: Block) -> Array:
        return self.effects(block) - self.price

    def describe(self, labels: tuple[Any, ...]) -> str:
        """The threshold, and what estimates the effects."""
        names = ", ".join(variable.name for variable in self.variables) or "no covariate"
        best = f"the best of {listing(labels[1:], 20)}" if len(labels) > 2 else repr(labels[1])
        return (
            f"Choose {best} if the estimated gain is at least "
            f"{numbers.number(self.price) if self.price else 0}, and otherwise {labels[0]!r}.\n"
            f"The estimate: {self.effects.describe(labels)}.\nIt reads {names}."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class EffectFit(Fit):
    """A threshold on effects that may follow their own rows closely."""

    rule: Threshold
    interpolates: bool = True

    @classmethod
    def of(cls, effects: Rule, task: Task, notes: Sequence[str], **more: Any) -> Self:
        """The rule that keeps to the task's budget. ``more`` are a subclass's fields."""
        price = shadow_price(effects, task.rows, task.budget)
        rule = Threshold(effects=effects, price=price)
        return cls(rule=rule, notes=tuple(notes), price=price, **more)

    @property
    def effects(self) -> Rule:
        """The estimated gains, before any price."""
        return self.rule.effects

    def refit(self, learner: Learner, task: Task, plan: Plan) -> Refits:
        """Each refit is priced on the covariates of the rows that did not teach it.

        Effects spread wider on their own rows. A price set there could overspend on the others,
        and the extra spending would pass for good targeting.
        """
        effects_from = self.effects_by_set(learner, task, plan)

        def learn(training_set: int) -> Threshold:
            effects = effects_from(training_set)
            if task.budget is None:
                return Threshold(effects=effects)
            others = task.rows.where(partial(_outside, plan, training_set))
            return Threshold(effects=effects, price=shadow_price(effects, others, task.budget))

        return refit_each(plan, learn)

    def effects_by_set(self, learner: Learner, task: Task, plan: Plan) -> Callable[[int], Rule]:
        """The effects that are learned from a training set, given its number."""
        free = replace(task, budget=None)

        def learn(training_set: int) -> Rule:
            effects = learner.learn(free.among(partial(plan.trains, training_set))).effects
            assert effects is not None
            return effects

        return learn


def shadow_price(effects: Rule, rows: Rows, budget: float | None) -> float:
    """The least price at which the effects act on at most the budget. Ties are all left out.

    One pass finds the bin that holds the edge and a second reads that bin, so memory stays flat.
    """
    if budget is None:
        return 0.0
    rows = rows.derive(partial(_largest, effects))
    pilot = rows.sample[_EFFECT]
    edges = np.unique(np.sort(pilot)[:: 1 + len(pilot) // _BINS])
    (masses,) = rows.sum(partial(_acting_by_bin, edges))
    allowed = budget * rows.n * (1 + 1e-12)
    from_top = masses[::-1].cumsum()[::-1]
    if from_top[0] <= allowed:
        return 0.0
    last = int(np.flatnonzero(from_top > allowed)[-1])
    values, mass = map(np.concatenate, rows.sum(partial(_acting_in_bin, edges, last)))
    order = np.argsort(-values)
    spent = from_top[last] - masses[last] + mass[order].cumsum()
    edge = float(values[order[np.count_nonzero(spent[:-1] <= allowed)]])
    return edge + _RELATIVE_MARGIN * max(edge, float(np.abs(pilot).max(initial=0))) + _MARGIN


def _outside(plan: Plan, training_set: int, block: Block) -> Array:
    return ~plan.trains(training_set, block)


def _largest(effects: Rule, block: Block) -> Block:
    return {_EFFECT: effects(block).max(axis=1)}


def _acting_by_bin(edges: Array, block: Block) -> Sums:
    effect = block[_EFFECT]
    return (np.bincount(edges.searchsorted(effect), weights(block) * acts(effect), len(edges) + 1),)


def _acting_in_bin(edges: Array, number: int, block: Block) -> Sums:
    effect = block[_EFFECT]
    inside = (edges.searchsorted(effect) == number) & acts(effect)
    values, index = np.unique(effect[inside], return_inverse=True)
    return [values], [np.bincount(index, weights(block)[inside], len(values))]
