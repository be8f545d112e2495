"""The value of a rule, or its gain over a benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.objectives import gain
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.inference.means import means
from surrpolicy.inference.student import critical_value, upper_tail
from surrpolicy.inference.twins import effective_gains, row_odds

# Each row's probability of being acted on.
Assignment = Callable[[Block], Array]
# A centre and a standard error.
Span = tuple[float, float]

FLIP_DRAWS = 999
_UNITS_FOR_A_VARIANCE = 5


@dataclass(frozen=True, kw_only=True)
class Value:
    """A plug-in and a held-out estimate, with the plug-in's standard error.

    If ``bracketed``, intervals and tests respect both, with the standard error ``guarded_se``.
    ``rivals`` are rules that the data cannot tell from the learned one. The best rule may be among
    them, so they can raise the upper limit. ``flip_pvalue`` is the sign-flip test's for a value of
    at most ``flip_null``; the interval claims nothing that this test does not.
    """

    estimate: float
    held_out: float
    se: float
    dof: float
    bracketed: bool
    guarded_se: float = 0.0
    rivals: tuple[Span, ...] = ()
    flip_pvalue: float | None = None
    flip_null: float = 0.0

    @property
    def statistic(self) -> float:
        """The plug-in t statistic against zero."""
        return _ratio(self.estimate, self.se) if self.estimate else 0.0

    def interval(self, alpha: float) -> tuple[float, float]:
        """The smallest interval that holds a t interval about each centre."""
        critical = critical_value(alpha / 2, self.dof)
        below, above = self._spans()
        lower = min(x - critical * se for x, se in below)
        if self._least_pvalue(self.flip_null) > alpha / 2:
            lower = min(lower, self.flip_null)
        return lower, max(x + critical * se for x, se in above)

    def pvalues(self, null: float) -> tuple[float, float, float]:
        """Two-, left- and right-sided p-values that agree with the interval."""
        below, above = self._spans()
        left = max(upper_tail(_ratio(null - x, se), self.dof) for x, se in above)
        right = max(upper_tail(_ratio(x - null, se), self.dof) for x, se in below)
        return three_sides(left, max(right, self._least_pvalue(null)))

    def calibrated_pvalues(self) -> tuple[float, float, float]:
        """The plug-in's p-values, with the sign-flip test's on the right side if there is one."""
        plain = self.plug_in_pvalues()
        return plain if self.flip_pvalue is None else three_sides(plain[1], self.flip_pvalue)

    def plug_in_pvalues(self) -> tuple[float, float, float]:
        """The p-values of ``statistic`` against the t distribution."""
        return replace(self, bracketed=False).pvalues(0)

    def _least_pvalue(self, null: float) -> float:
        flip = self.flip_pvalue or 0.0
        # A statistic beyond every draw has a p-value too small for them to measure.
        measured = flip > 1 / (FLIP_DRAWS + 1)
        return flip if self.bracketed and null >= self.flip_null and measured else 0.0

    def _spans(self) -> tuple[list[Span], list[Span]]:
        if not self.bracketed:
            return [(self.estimate, self.se)], [(self.estimate, self.se)]
        own = [(x, max(self.se, self.guarded_se)) for x in (self.estimate, self.held_out)]
        return own, [*own, *self.rivals]


def three_sides(left: float, right: float) -> tuple[float, float, float]:
    """The two-sided p-value, twice the smaller one, and then the two given."""
    return min(1.0, 2 * min(left, right)), left, right


def learned_value(
    rows: Rows, benchmark: Assignment | None, *, price: float, budget: float, bracketed: bool
) -> Value:
    """The value of the decisions ``act`` and ``act_held_out``: its level without a benchmark.

    Under a budget, the best feasible value has the score ``(gain - price) act + price budget``, and
    the learned rule's own value the plain one. The larger standard error serves both. The first is
    higher if ties leave some of the budget unspent, so it counts among the rivals.
    """
    rules = [name for name in ("act", "act_more", "act_fewer") if name in rows.sample]
    result = means(rows, partial(_learned_scores, benchmark, price, rules, steadiest(rows.sample)))
    (plain, held_out), priced = result.estimate[:2], result.estimate[2::3]
    variance, gap, twin = (result.se[2:] ** 2).reshape(-1, 3).T
    # Few effective units may all have missed the large gains that their twins reveal.
    doubt = min(1.0, _UNITS_FOR_A_VARIANCE / effective_gains(rows))
    variance[0] = max(variance[0], result.se[0] ** 2)
    guarded = np.sqrt(variance + doubt * np.maximum(twin - gap, 0)).tolist()
    centres = (priced + price * budget).tolist()
    return Value(
        estimate=float(plain),
        held_out=float(plain + (held_out - priced[0])),
        se=float(np.sqrt(variance[0])),
        dof=result.dof,
        bracketed=bracketed,
        guarded_se=guarded[0],
        rivals=tuple(zip(centres, guarded, strict=True)),
    )


def fixed_value(rows: Rows, rule: Assignment, benchmark: Assignment | None) -> Value:
    """The value of a rule that owes nothing to these rows."""
    result = means(rows, partial(_fixed_scores, rule, benchmark))
    estimate, se = float(result.estimate[0]), float(result.se[0])
    return Value(estimate=estimate, held_out=estimate, se=se, dof=result.dof, bracketed=False)


def steadiest(block: Block) -> float:
    """The chance of acting at which a coin's value is estimated with the least noise."""
    net = gain(block)
    net -= net.mean()
    return float(np.clip(-(net @ block["psi0"]) / (net @ net or 1.0), 0, 1))


def _ratio(gap: float, se: float) -> float:
    """A t statistic. Without any error, a gap of zero is no evidence at all."""
    return gap / se if se > 0 else np.inf if gap > 0 else -np.inf


def _base(block: Block, benchmark: Assignment | None) -> Array:
    """The part of a score that does not depend on the rule."""
    return block["psi0"] if benchmark is None else -gain(block) * benchmark(block)


def _learned_scores(
    benchmark: Assignment | None, price: float, rules: list[str], coin: float, block: Block
) -> Array:
    """Two columns for the learned rule, then each rule's score, its noisy part and its twin."""
    net, base, root_odds = gain(block), _base(block, benchmark), np.sqrt(row_odds(block))
    # The noise in a level is that of the gain over the way in which the rows were assigned.
    steady = base if benchmark is not None else -net * block.get("propensity", coin)
    priced = net - price
    columns = [base + net * block["act"], base + priced * block["act_held_out"]]
    for name in rules:
        noisy = steady + net * block[name]
        columns += [base + priced * block[name], noisy, noisy * root_odds]
    return np.array(columns).T


def _fixed_scores(rule: Assignment, benchmark: Assignment | None, block: Block) -> Array:
    return (_base(block, benchmark) + gain(block) * rule(block))[:, None]
