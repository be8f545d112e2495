"""Estimated effects less shadow prices, as a rule."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from surrpolicy.core.rows import Array, Block, take
from surrpolicy.data.new_data import read_covariates, read_with_gaps
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.at_random import Ledger
from surrpolicy.report import numbers
from surrpolicy.rules.budget.budget import Costs, ledger_of, variables_of
from surrpolicy.rules.budget.lottery import Lottery
from surrpolicy.rules.learner import Rule
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.tree.nodes import leaves
from surrpolicy.rules.tree.rule import TreeRule
from surrpolicy.rules.tree.wording import condition

_MOST_GROUPS_SHOWN = 12


@dataclass(frozen=True, kw_only=True, eq=False)
class Tariff:
    """What is taken off the effects in each group.

    That is ``per_head``, which is ``(groups, K - 1)``, and ``per_money`` times the row's costs.
    """

    per_head: Array
    per_money: Array
    costs: Costs | None = None
    groups: Variable | None = None
    lottery: Lottery | None = None

    @property
    def ledger(self) -> Ledger:
        """What the limits counted."""
        return ledger_of(self.costs, self.groups)

    def __call__(self, effects: Array, block: Block) -> Array:
        group = self.ledger.group(block)
        net = effects - self.per_head[group]
        if self.costs is not None:
            if ((costs := self.costs(block)) < 0).any():
                raise PolicyError(
                    f"{self.costs.variables[0].name} is negative in some rows, but a rule learned "
                    "under spend= needs costs of at least 0. Correct those rows."
                )
            net -= self.per_money[group, None] * costs
        return net if self.lottery is None else net + self.lottery(block, net.shape[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class PricedRule:
    """Take the action whose effect exceeds its tariff by most."""

    effects: Rule
    tariff: Tariff

    @property
    def variables(self) -> list[Variable]:
        """The covariates, and the columns of costs and groups."""
        return [*self.effects.variables, *variables_of(self.tariff.costs, self.tariff.groups)]

    @property
    def ids(self) -> list[Any]:
        """The column that a lottery draws by, if there is one."""
        lottery = self.tariff.lottery
        return [] if lottery is None or lottery.ids is None else [lottery.ids]

    def read(self, frame: pd.DataFrame, *, lenient: bool) -> tuple[Block, Array]:
        """The rows of new data that can be decided, and their mask. A tree decides despite gaps."""
        tariff, gappy = self.tariff, isinstance(self.effects, TreeRule)
        needed = variables_of(tariff.costs, tariff.groups) if gappy else self.variables
        block, complete = read_covariates(needed, frame, lenient=lenient)
        if gappy:
            block = take(
                read_with_gaps(self.effects.variables, frame, lenient=lenient)[0], complete
            ) | {**block}
        if tariff.lottery is not None:
            block = {**block, tariff.lottery.name: tariff.lottery.tickets(frame, complete)}
        return block, complete

    def __call__(self, block: Block) -> Array:
        return self.tariff(self.effects(block), block)

    def describe(self, labels: tuple[Any, ...]) -> str:
        """The hurdle of each action in each group, and what estimates the gains."""
        tariff = self.tariff
        choice = f"{labels[1]!r} if its estimated gain reaches the hurdle"
        if len(labels) > 2:
            choice = "the action whose estimated gain clears its hurdle by most"
        lines = [f"Choose {choice}, and otherwise {labels[0]!r}."]
        places = [""]
        if tariff.groups is not None:
            column = tariff.groups.term.columns[0]
            places = [f" where {column} is {name}" for name in tariff.groups.level_names()]
        for group, place in enumerate(places[:_MOST_GROUPS_SHOWN]):
            hurdles = [self._hurdle(group, action) for action in range(len(labels) - 1)]
            lines.append(f"Hurdle{place}: {_by_action(hurdles, labels)}.")
        if len(places) > _MOST_GROUPS_SHOWN:
            lines.append(f"And {len(places) - _MOST_GROUPS_SHOWN:,} more groups.")
        if tariff.lottery is not None:
            ids = "the index" if tariff.lottery.ids is None else tariff.lottery.ids
            lines.append(f"Ties are settled by a lottery on {ids}.")
        return "\n".join([*lines, *self._estimate(labels)])

    def _hurdle(self, group: int, action: int) -> str:
        tariff = self.tariff
        fixed, rate = float(tariff.per_head[group, action]), float(tariff.per_money[group])
        cost = 0.0 if tariff.costs is None else tariff.costs.by_action[action]
        if not isinstance(cost, Variable):
            return numbers.number(fixed + rate * cost)
        varying = f"{numbers.number(rate)} * {cost.term.columns[0]}"
        return f"{numbers.number(fixed)} + {varying}" if fixed else varying

    def _estimate(self, labels: tuple[Any, ...]) -> list[str]:
        effects, costs = self.effects, self.tariff.costs
        gain = "gain before costs" if costs is not None and costs.variables else "gain"
        if isinstance(effects, TreeRule):
            lines = [f"The estimated {gain}:"]
            for route, leaf in leaves(effects.root):
                last = {split.covariate: end for end, (split, _) in enumerate(route, start=1)}
                who = " and ".join(condition(effects.covariates, route[:n]) for n in last.values())
                values = [numbers.number(float(effect)) for effect in leaf.effects]
                lines.append(f"  {who or 'everyone'}: {_by_action(values, labels)}")
            return lines
        names = ", ".join(variable.name for variable in effects.variables) or "no covariate"
        how = "a smooth function" if isinstance(effects, SieveRule) else effects.describe(labels)
        return [f"The {gain} is estimated from {names} by {how or 'a learner of yours'}."]


def _by_action(texts: list[str], labels: tuple[Any, ...]) -> str:
    if len(texts) == 1:
        return texts[0]
    return "; ".join(f"{text} for {label!r}" for text, label in zip(texts, labels[1:], strict=True))
