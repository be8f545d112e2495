"""The benchmark that spends what a rule spends, on rows chosen at random."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.evaluation.evaluation import Candidate
from surrpolicy.evaluation.plan import Plan

_BY_MONEY, _BY_ROWS = "random (same spending)", "random (same shares)"
AT_RANDOM = ("random", _BY_MONEY, _BY_ROWS)


@dataclass(frozen=True, kw_only=True, eq=False)
class Ledger:
    """What is counted: each action's rows, or with ``costs`` its money, within each group."""

    costs: Callable[[Block], Array] | None = None
    group_key: str | None = None
    groups: int = 1

    def group(self, block: Block) -> Array:
        """The number of each row's group."""
        if self.group_key is None:
            return np.zeros(len(block["position"]), np.intp)
        return block[self.group_key].astype(np.intp)

    def totals(self, block: Block, weight: Array, actions: Array) -> Array:
        """The ``(2, groups, K - 1)`` weight given each action, and the money spent on it."""
        group, given = self.group(block), weight[:, None] * actions
        both = given, given * (0 if self.costs is None else self.costs(block))
        sums = [[np.bincount(group, column, self.groups) for column in x.T] for x in both]
        return np.swapaxes(sums, 1, 2)

    def at_random(self, rows: Rows, rule: Candidate) -> Candidate:
        """Chances that give each action as much as the rule does, in each of its rounds.

        A held-out rule may spend more or less than the final one. Against one fixed share, the
        difference would pass for good or bad targeting.
        """
        chances = self._chances(*rows.sum(partial(self._sums, rule)))
        own, *held_out = (_ByGroup(self, table) for table in chances)
        return Candidate(
            name=_BY_MONEY if self.costs else _BY_ROWS,
            actions=held_out[0] if held_out and rule.actions is rule.held_out[0] else own,
            plan=rule.plan,
            held_out=tuple(held_out),
        )

    def _sums(self, rule: Candidate, block: Block) -> Sums:
        sums = []
        for number, actions in [(0, rule.actions), *enumerate(rule.held_out)]:
            weight, taken = weights(block) * _credit(rule.plan, number, block), actions(block)
            sums.append([self.totals(block, weight, x) for x in (taken, np.ones(taken.shape))])
        return (np.array(sums),)

    @staticmethod
    def _chances(sums: Array) -> Array:
        (heads, money), (all_heads, all_money) = sums.transpose(1, 2, 0, 3, 4)
        chances = heads / np.where(all_heads > 0, all_heads, np.inf)
        np.divide(money, all_money, out=chances, where=all_money > 0)
        # A rule that picks dear rows may spend more than can be spent at random.
        return chances / np.maximum(chances.sum(axis=-1, keepdims=True), 1)


@dataclass(frozen=True, eq=False)
class _ByGroup:
    ledger: Ledger
    chances: Array

    def __call__(self, block: Block) -> Array:
        return self.chances[self.ledger.group(block)]


def _credit(plan: Plan | None, number: int, block: Block) -> Array | float:
    return 1.0 if plan is None else plan.credit[:, number].take(plan.slice_of(block))
