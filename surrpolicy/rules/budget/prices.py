"""The shadow prices at which rows, each taking its best action, keep to some limits.

They solve the dual of the linear programme that allocates the rows. Rows that tie at an edge all
fall on its cheaper side, so no limit is exceeded.
"""

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.evaluation.actions import choose
from surrpolicy.evaluation.upgrades import Upgrades

ROUNDING = 1e-12
# Relative to the effects: a price clears an edge by far more than their rounding.
_NUDGE = 1e-10
_ROWS_IN_ONE_PROGRAMME = 500
# The solver's tolerances are absolute, and a lottery's differences must lie well above them.
_SOLVER_UNITS = 1e4


@dataclass(frozen=True, kw_only=True, eq=False)
class Caps:
    """Limits that apply within each group, with ``most`` the ``(groups, limits)`` means a head.

    Giving action ``a`` uses ``heads[c, a] + money[c] * cost`` of limit ``c``.
    """

    heads: Array
    money: Array
    most: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Market:
    """Rows with their ``(n, K - 1)`` effects and costs."""

    effects: Array
    costs: Array
    weight: Array
    group: Array

    def prices(self, caps: Caps) -> Array:
        """The ``(groups, limits)`` prices."""
        prices = self._edges(caps) if len(caps.money) == 1 else self._merged()._duals(caps)
        # The nudges differ, so that two actions do not stay tied as both their prices rise.
        typical = caps.heads.max(axis=1) + caps.money * (self.costs.mean() or 1.0)
        step = _NUDGE * self._scale / typical * np.arange(1, len(typical) + 1)
        prices = prices + step * (prices > 0)
        allowed = self._allowed(caps) * (1 + ROUNDING)
        while (over := self._used(caps, choose(self._net(caps, prices))) > allowed).any():
            prices, step = prices + step * over, 2 * step
        return prices

    @property
    def _scale(self) -> float:
        return float(np.abs(self.effects).mean()) or 1.0

    def _allowed(self, caps: Caps) -> Array:
        return caps.most * np.bincount(self.group, self.weight, len(caps.most))[:, None]

    def _net(self, caps: Caps, prices: Array) -> Array:
        per_head, per_money = prices @ caps.heads, prices @ caps.money
        return self.effects - per_head[self.group] - per_money[self.group, None] * self.costs

    def _used(self, caps: Caps, actions: Array) -> Array:
        rows = np.flatnonzero(actions)
        arms = actions[rows] - 1
        usage = caps.heads[:, arms] + np.outer(caps.money, self.costs[rows, arms])
        group, weight = self.group[rows], self.weight[rows]
        return np.column_stack([np.bincount(group, weight * x, len(caps.most)) for x in usage])

    def _edges(self, caps: Caps) -> Array:
        """For one limit, buy the upgrades in order of their gain per unit until it is reached."""
        upgrades = Upgrades.of(self.effects, caps.heads + caps.money * self.costs)
        rows, arms = np.nonzero((upgrades.extra > 0) & (upgrades.enter > 0))
        order = np.lexsort((-upgrades.enter[rows, arms], self.group[rows]))
        rows, arms = rows[order], arms[order]
        starts = np.searchsorted(self.group[rows], np.arange(1, len(caps.most)))
        ratios = np.split(upgrades.enter[rows, arms], starts)
        masses = np.split(self.weight[rows] * upgrades.extra[rows, arms], starts)
        prices = np.zeros(caps.most.shape)
        for group, (allowed,) in enumerate(self._allowed(caps) * (1 + ROUNDING)):
            bought = np.searchsorted(masses[group].cumsum(), allowed, "right")
            if bought < len(ratios[group]):
                # Midway between the last in and the first out, which favours neither on new rows.
                prices[group] = ratios[group][max(bought - 1, 0) : bought + 1].mean()
        return prices

    def _merged(self) -> "Market":
        """Equal rows as one, since ties would all have to enter the programme."""
        table = np.column_stack([self.group, self.effects, self.costs])
        _, first, which = np.unique(table, axis=0, return_index=True, return_inverse=True)
        return replace(self._take(first), weight=np.bincount(which.ravel(), self.weight))

    def _take(self, rows: Array | slice) -> "Market":
        return Market(**{name: values[rows] for name, values in vars(self).items()})

    def _duals(self, caps: Caps) -> Array:
        """Only rows near an edge enter the programme, until the prices move none of the others."""
        n, start = len(self.weight), np.zeros(caps.most.shape)
        if n > _ROWS_IN_ONE_PROGRAMME:
            start = self._take(slice(None, None, 4))._duals(caps)
        net = self._net(caps, start)
        actions, best_two = choose(net), np.sort(np.column_stack([np.zeros(n), net]))[:, -2:]
        nearest = np.argsort(best_two[:, 1] - best_two[:, 0])
        count = max(_ROWS_IN_ONE_PROGRAMME, 4 * isqrt(n * caps.most.size))
        while True:
            fixed, rest = self._take(nearest[count:]), actions[nearest[count:]]
            left = self._allowed(caps) - fixed._used(caps, rest)
            if (left >= 0).all():
                prices = self._take(nearest[:count])._programme(caps, left, self._scale)
                if np.array_equal(choose(fixed._net(caps, prices)), rest):
                    return prices
            count *= 2

    def _programme(self, caps: Caps, left: Array, scale: float) -> Array:
        """The unknowns are the weight of each row that gets each action."""
        from scipy import sparse
        from scipy.optimize import linprog

        (n, arms), limits = self.effects.shape, len(caps.money)
        units = np.where(caps.money, self.costs.mean() or 1.0, 1.0)
        usage = caps.heads[:, None] + (caps.money / units)[:, None, None] * self.costs
        limit, row, arm = np.nonzero(usage)
        cells = np.arange(n * arms)
        lines = np.concatenate([self.group[row] * limits + limit, left.size + cells // arms])
        entries = np.concatenate([usage[limit, row, arm], np.ones(n * arms)])
        places = lines, np.concatenate([row * arms + arm, cells])
        result = linprog(
            -self.effects.ravel() * _SOLVER_UNITS / scale,
            A_ub=sparse.csc_array((entries, places), shape=(left.size + n, n * arms)),
            b_ub=np.concatenate([(left / units).ravel(), self.weight]),
            options={"presolve": False},
        )
        duals = -result.ineqlin.marginals[: left.size].reshape(left.shape)
        return np.maximum(duals, 0) * scale / _SOLVER_UNITS / units
