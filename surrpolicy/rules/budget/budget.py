"""A study's limits, and the columns that they read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.new_data import read_covariates
from surrpolicy.data.study import RowFunction
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.at_random import Ledger
from surrpolicy.rules.budget.lottery import Lottery
from surrpolicy.rules.budget.prices import Caps
from surrpolicy.scores.scores import Scores

SHARE, SPEND = "share", "spend"


@dataclass(frozen=True, eq=False)
class Costs:
    """The cost of each action but the control: a number, or a column.

    ``scored_as`` says under which name the scored rows hold each column, and ``least`` is the
    lowest cost on them.
    """

    by_action: Sequence[float | Variable]
    scored_as: Mapping[str, str] | None = None
    least: float = 0.0

    @property
    def variables(self) -> list[Variable]:
        """The columns."""
        return list({c.key: c for c in self.by_action if isinstance(c, Variable)}.values())

    @property
    def spendable(self) -> bool:
        """Whether something costs money, and nothing brings any in."""
        return self.least >= 0 and any(cost != 0 for cost in self.by_action)

    def __call__(self, block: Block) -> Array:
        """The ``(n, K - 1)`` costs."""
        n = len(block["position"])
        return np.column_stack(
            [block[c.key] if isinstance(c, Variable) else np.full(n, c) for c in self.by_action]
        )

    def attach(self, scores: Scores) -> Scores:
        """The scores with the columns under the names that a rule knows them by."""
        if not self.scored_as:
            return scores
        return replace(scores, rows=scores.rows.derive(partial(_renamed, self.scored_as)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Budget:
    """Limits with their ``names``. ``costs`` are given only if money is among them."""

    caps: Caps
    names: tuple[str, ...]
    costs: Costs | None = None
    groups: Variable | None = None
    lottery: Lottery | None = None

    @property
    def unit(self) -> float | None:
        """What one row uses, if the only limit comes to a share of all the rows."""
        if len(self.names) > 1 or self.groups is not None or self.lottery is not None:
            return None
        if self.caps.heads.shape[1] > 1:
            return None
        if self.costs is None:
            return 1.0
        (cost,) = self.costs.by_action
        return None if isinstance(cost, Variable) else cost

    @property
    def share(self) -> float | None:
        """That share, which every kind of rule can meet in its own way."""
        return None if self.unit is None else min(self.caps.most.item() / self.unit, 1.0)

    @property
    def overall_share(self) -> float | None:
        """Like `share`, but with any number of actions."""
        alone = self.names == (SHARE,) and self.groups is None and self.lottery is None
        return self.caps.most.item() if alone else self.share

    @property
    def plain(self) -> bool:
        """Whether it was given as that share."""
        return self.unit is not None and self.costs is None

    @property
    def ledger(self) -> Ledger:
        """What it counts."""
        return ledger_of(self.costs, self.groups)

    @property
    def inputs(self) -> dict[str, RowFunction]:
        """How to read what a rule needs beyond its covariates."""
        return inputs_of(self.costs, self.groups, self.lottery)


def variables_of(costs: Costs | None, groups: Variable | None) -> list[Variable]:
    """The columns of costs and of groups."""
    return [*(costs.variables if costs else ()), *filter(None, [groups])]


def inputs_of(
    costs: Costs | None, groups: Variable | None, lottery: Lottery | None
) -> dict[str, RowFunction]:
    """How to read each of these from a frame, by its name in a block."""
    variables = variables_of(costs, groups)
    inputs: dict[str, RowFunction] = {v.key: partial(read_variable, v) for v in variables}
    return inputs if lottery is None else inputs | {lottery.name: lottery.tickets}


def attach(scores: Scores, inputs: Mapping[str, RowFunction]) -> Scores:
    """The scores with any of these columns that they lack."""
    rows = scores.rows
    for key, function in inputs.items():
        if key not in rows.sample:
            rows = scores.study.attach(rows, key, function)
    return replace(scores, rows=rows)


def ledger_of(costs: Costs | None, groups: Variable | None) -> Ledger:
    """The count of money if there are costs, and otherwise of rows."""
    if groups is None:
        return Ledger(costs=costs)
    return Ledger(costs=costs, group_key=groups.key, groups=len(groups.levels or ()))


def read_variable(variable: Variable, frame: pd.DataFrame, kept: Array) -> Array:
    """A covariate, a cost or a group on the rows that are kept."""
    block, complete = read_covariates([variable], frame[list(variable.term.columns)][kept])
    if not complete.all():
        raise PolicyError(
            f"{variable.name} is missing in {np.count_nonzero(~complete):,} of the rows used. Fill "
            "it in, or drop those rows."
        )
    return block.get(variable.key, np.empty(0, np.int16))


def _renamed(names: Mapping[str, str], block: Block) -> Block:
    return {new: block[old] for new, old in names.items()}
