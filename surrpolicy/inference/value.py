"""The value of a rule, or its gain over a benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.objectives import gain
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.inference.means import means
from surrpolicy.inference.student import critical_value, upper_tail

# Each row's probability of being acted on.
Assignment = Callable[[Block], Array]


@dataclass(frozen=True, kw_only=True)
class Value:
    """A plug-in and a held-out estimate. Intervals and tests respect both if ``bracketed``."""

    estimate: float
    held_out: float
    se: float
    dof: float
    bracketed: bool

    @property
    def statistic(self) -> float:
        """The plug-in t statistic against zero."""
        return self._ratio(self.estimate)

    def interval(self, alpha: float) -> tuple[float, float]:
        """The smallest interval that holds a t interval about each centre."""
        reach = critical_value(alpha / 2, self.dof) * self.se
        return min(self._centres) - reach, max(self._centres) + reach

    def pvalues(self, null: float) -> tuple[float, float, float]:
        """Two-, left- and right-sided p-values that agree with the interval."""
        if self.se == 0 and min(self._centres) <= null <= max(self._centres):
            return 1.0, 1.0, 1.0
        left = upper_tail(self._ratio(null - max(self._centres)), self.dof)
        right = upper_tail(self._ratio(min(self._centres) - null), self.dof)
        return three_sides(left, right)

    def plug_in_pvalues(self) -> tuple[float, float, float]:
        """The p-values of ``statistic`` against the t distribution."""
        return replace(self, bracketed=False).pvalues(0)

    @property
    def _centres(self) -> tuple[float, ...]:
        return (self.estimate, self.held_out) if self.bracketed else (self.estimate,)

    def _ratio(self, gap: float) -> float:
        if self.se > 0:
            return gap / self.se
        return float(np.copysign(np.inf, gap)) if gap else 0.0


def three_sides(left: float, right: float) -> tuple[float, float, float]:
    """The two-sided p-value, twice the smaller one, and then the two given."""
    return min(1.0, 2 * min(left, right)), left, right


def learned_value(
    rows: Rows, benchmark: Assignment | None, *, price: float, bracketed: bool
) -> Value:
    """The value of the decisions ``act`` and ``act_held_out``: its level without a benchmark.

    Under a budget, the best feasible value has the score ``(gain - price) act + price share``, and
    the learned rule's own value the plain one. The larger standard error serves both.
    """
    result = means(rows, partial(_learned_scores, benchmark, price))
    estimate, priced, priced_held_out = result.estimate
    return Value(
        estimate=float(estimate),
        held_out=float(estimate + priced_held_out - priced),
        se=float(result.se[:2].max()),
        dof=result.dof,
        bracketed=bracketed,
    )


def fixed_value(rows: Rows, rule: Assignment, benchmark: Assignment | None) -> Value:
    """The value of a rule that owes nothing to these rows."""
    result = means(rows, partial(_fixed_scores, rule, benchmark))
    estimate, se = float(result.estimate[0]), float(result.se[0])
    return Value(estimate=estimate, held_out=estimate, se=se, dof=result.dof, bracketed=False)


def _score(block: Block, action: Array, benchmark: Assignment | None) -> Array:
    if benchmark is None:
        return block["psi0"] + gain(block) * action
    return gain(block) * (action - 1.0 * benchmark(block))


def _learned_scores(benchmark: Assignment | None, price: float, block: Block) -> Array:
    act, held_out = block["act"], block["act_held_out"]
    plain = _score(block, act, benchmark)
    priced_held_out = _score(block, held_out, benchmark) - price * held_out
    return np.array([plain, plain - price * act, priced_held_out]).T


def _fixed_scores(rule: Assignment, benchmark: Assignment | None, block: Block) -> Array:
    return _score(block, rule(block), benchmark)[:, None]
