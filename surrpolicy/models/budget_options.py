"""The options that limit what a rule may spend."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Sums
from surrpolicy.data.arms import key_of
from surrpolicy.data.request import is_dask
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError, listing
from surrpolicy.formula.columns import as_labels, clean, column, read_column, require_column
from surrpolicy.formula.expression import Term
from surrpolicy.rules.budget.budget import SHARE, SPEND, Budget, Costs, read_variable
from surrpolicy.rules.budget.lottery import Lottery
from surrpolicy.rules.budget.prices import Caps
from surrpolicy.scores.doubly_robust import Welfare
from surrpolicy.scores.problem import Problem


@dataclass(frozen=True, eq=False)
class BudgetOptions:
    """``budget``, ``spend``, ``budget_by`` and ``lottery``, as the user gave them."""

    budget: Any = None
    spend: Any = None
    budget_by: Any = None
    lottery: Any = False

    def read(self, study: Study, problem: Problem) -> Budget | None:
        """The limits on a study's rows, if there are any."""
        lottery, groups = self._lottery(study), self._groups(study)
        if self.budget is None and self.spend is None:
            if lottery is not None or groups is not None:
                option = "lottery" if groups is None else "budget_by"
                raise PolicyError(f"{option}= needs a limit. Give budget= or spend= too.")
            return None
        labels, costs = problem.labels, None
        every = np.ones(len(labels) - 1)
        limits: dict[str, tuple[Array, bool, Array]] = {}
        if isinstance(self.budget, Mapping):
            for action, share in self._by_action(labels).items():
                most = _amounts(f"budget[{labels[action]!r}]", share, groups, share=True)
                limits[f"share of {labels[action]}"] = np.diag(every)[action - 1], False, most
        elif self.budget is not None:
            limits[SHARE] = every, False, _amounts("budget", self.budget, groups, share=True)
        if self.spend is not None:
            limits[SPEND] = 0 * every, True, _amounts("spend", self.spend, groups, share=False)
            costs = _spendable(costs_of(study, problem), study)
        heads, money, most = map(np.array, zip(*limits.values(), strict=True))
        return Budget(
            caps=Caps(heads=heads, money=1.0 * money, most=most.T),
            names=tuple(limits),
            costs=costs,
            groups=groups,
            lottery=lottery,
        )

    def _by_action(self, labels: tuple[Any, ...]) -> dict[int, Any]:
        numbers = {key_of(label): number for number, label in enumerate(labels)}
        shares = {numbers.get(key_of(label), 0): share for label, share in self.budget.items()}
        if 0 in shares or not shares or len(shares) < len(self.budget):
            raise PolicyError(
                f"budget= has the keys {listing(self.budget) or 'of no arm'}, but a dict must give "
                f"one share each for some of {listing(labels[1:], 20)}. The control has no limit. "
                "For a share by group, give a Series with budget_by=."
            )
        return dict(sorted(shares.items()))

    def _lottery(self, study: Study) -> Lottery | None:
        if isinstance(self.lottery, bool | np.bool_):
            return Lottery(ids=None) if self.lottery else None
        if not isinstance(self.lottery, str):
            raise PolicyError(
                "lottery= must be True, False or the name of a column of ids. Its seed is that of "
                "fit(seed=)."
            )
        _check_column("lottery", self.lottery, study)
        return Lottery(ids=self.lottery)

    def _groups(self, study: Study) -> Variable | None:
        if (name := self.budget_by) is None:
            return None
        if not isinstance(name, str):
            raise PolicyError(
                "budget_by= must be the name of one column, since the rule reads it on new data."
            )
        _check_column("budget_by", name, study)
        term = Term(name=f"budget_by={name}", columns=(name,), categorical=True)
        if is_dask(study.data):
            values = study.data[name].drop_duplicates().compute()
        else:
            values = column(study.data, name)[study.kept]
        levels = list(as_labels(read_column(values, name)).dropna().unique())
        if not all(isinstance(level, str | Real) for level in levels):
            raise PolicyError(f"budget_by={name!r} must hold text or numbers. Convert it to text.")
        found = Variable.of_levels(term, dict.fromkeys(levels or [""], study.rows.n), check=False)
        rows = study.attach(study.rows, found.key, partial(read_variable, found))
        (counts,) = rows.sum(partial(_counts, found))
        used = {level: n for level, n in zip(found.levels or (), counts, strict=True) if n}
        if len(used) < 2:
            raise PolicyError(f"budget_by={name!r} has only one group. Leave it out.")
        return Variable.of_levels(term, used, check=True)


def costs_of(study: Study, problem: Problem) -> Costs | None:
    """The cost of each action, if the problem has costs in money."""
    if not isinstance(problem, Welfare):
        return None
    costs: list[Variable | float] = []
    stored, lows = {}, []
    for entry in problem.cost_entries:
        low, high = study.coding.tally.ranges[entry] if isinstance(entry, str) else (entry, entry)
        lows.append(low)
        if isinstance(entry, str) and (low or high):
            (name,) = study.coding.reader.numbers[entry].columns
            costs.append(variable := Variable(term=Term(name=f"cost={name}", columns=(name,))))
            stored[variable.key] = entry
        else:
            costs.append(float(low))
    return Costs(costs, stored, min(lows))


def _spendable(costs: Costs | None, study: Study) -> Costs:
    if costs is not None and costs.least < 0:
        raise PolicyError(
            f"spend= needs costs of at least 0, but cost= goes down to {costs.least:g}. Count a "
            "saving in the outcome instead."
        )
    if costs is None or not costs.spendable:
        raise PolicyError("spend= limits the money spent, so it needs cost=. Or use budget=.")
    if any(v.term.columns[0] in study.coding.reader.extras for v in costs.variables):
        raise PolicyError(
            "Under spend= the rule reads each row's cost on new data, so cost= must be a number or "
            "the name of a column. Add the costs to the data."
        )
    return costs


def _amounts(option: str, given: Any, groups: Variable | None, *, share: bool) -> Array:
    """A limit for each group, from one number or from a Series by group."""
    most, what = 1.0, "a share above 0 and at most 1, such as 0.3"
    if not share:
        most, what = np.finfo(float).max, "the most money a head: a finite number above 0"
    if groups is None or not isinstance(given, pd.Series):
        if isinstance(given, pd.Series):
            raise PolicyError(f"{option}= is a Series by group, so it needs budget_by=.")
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) <= most:
            raise PolicyError(f"{option}={given!r} must be {what}.")
        return np.full(len(groups.levels or ()) if groups else 1, float(given))
    by_level = {clean(label): value for label, value in given.items()}
    absent = [level for level in groups.levels or () if level not in by_level]
    if absent or len(by_level) < len(given):
        fault = f"lacks {listing(absent)}" if absent else "repeats a group"
        raise PolicyError(f"{option}= {fault}. It needs one value for each group of {groups.name}.")
    values = [by_level[level] for level in groups.levels or ()]
    if bad := [x for x in values if not isinstance(x, Real) or not 0 <= float(x) <= most]:
        raise PolicyError(f"{option}= has {listing(bad, 3)}, but each must be 0 or {what}.")
    if not any(values):
        raise PolicyError(f"{option}= is 0 in every group. Leave room in at least one.")
    return np.array(values, float)


def _check_column(option: str, name: Hashable, study: Study) -> None:
    require_column(name, study.data.columns)
    reader = study.coding.reader
    answers = filter(None, [reader.numbers.get("outcome"), reader.binary])
    if any(term.columns == (name,) for term in answers):
        raise PolicyError(
            f"{option}={name!r} is the outcome or the treatment, but a rule may use only what is "
            "known beforehand. Name another column."
        )


def _counts(groups: Variable, block: Block) -> Sums:
    return (np.bincount(block[groups.key], minlength=len(groups.levels or ())),)
