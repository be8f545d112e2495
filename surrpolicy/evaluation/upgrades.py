"""The order in which a row moves through the actions as the price of one resource falls."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.evaluation.actions import acts


@dataclass(frozen=True, kw_only=True, eq=False)
class Upgrades:
    """Each array is ``(n, K - 1)``. A row moves to an action once the price falls to ``enter``.

    That uses ``extra`` more than the action before. The row moves on to the action ``following``,
    or stays if that is -1. A free action is entered at infinity, and one that is never the best at
    minus infinity.
    """

    enter: Array
    following: Array
    extra: Array

    @classmethod
    def of(cls, effects: Array, usage: Array) -> "Upgrades":
        """Walk the upper convex hull of each row's points ``(usage, effect)`` from the origin."""
        enter, following = np.full(effects.shape, -np.inf), np.full(effects.shape, -1)
        extra, rows = np.zeros(effects.shape), np.arange(len(effects))
        free = np.where((usage == 0) & acts(effects), effects, -np.inf)
        arm, value = free.argmax(axis=1), free.max(axis=1)
        acting = value > -np.inf
        enter[rows[acting], arm[acting]] = np.inf
        value, used = np.where(acting, value, 0), np.zeros(len(rows))
        while len(rows):
            step = usage[rows] - used[:, None]
            ratios = np.full(step.shape, -np.inf)
            np.divide(effects[rows] - value[:, None], step, out=ratios, where=step > 0)
            best, ratio = ratios.argmax(axis=1), ratios.max(axis=1)
            moves = ratio > -np.inf
            following[rows[acting], arm[acting]] = np.where(moves, best, -1)[acting]
            rows, arm, acting = rows[moves], best[moves], moves[moves]
            enter[rows, arm], extra[rows, arm] = ratio[moves], usage[rows, arm] - used[moves]
            value, used = effects[rows, arm], usage[rows, arm]
        return cls(enter=enter, following=following, extra=extra)
