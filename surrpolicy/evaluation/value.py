"""The value of a rule, or its gain over a benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import copysign, hypot, sqrt

import numpy as np

from surrpolicy.core.means import means, variance_slopes
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.core.student import critical_value, upper_tail
from surrpolicy.scores.scores import baseline, gain
from surrpolicy.scores.twins import effective_gains, row_odds

# Each row's probability of being acted on.
Assignment = Callable[[Block], Array]

FLIP_DRAWS = 999
_UNITS_FOR_A_VARIANCE = 5


@dataclass(frozen=True)
class Span:
    """An estimate whose variance grows by ``lean`` per unit towards its skew, as in Wilson's."""

    centre: float
    se: float
    lean: float

    def limit(self, critical: float) -> float:
        """The value that lies ``critical`` of its own errors above the centre."""
        shift = critical * max(critical * self.lean, 0) / 2
        return self.centre + shift + copysign(hypot(shift, critical * self.se), critical)

    def distance(self, null: float, side: int) -> float:
        """How many of its own errors a value lies above the centre, or below if ``side`` is -1."""
        gap = null - self.centre
        return _ratio(side * gap, hypot(self.se, sqrt(max(gap * self.lean, 0))))


@dataclass(frozen=True, kw_only=True)
class Value:
    """A plug-in and a held-out estimate, with the plug-in's standard error.

    Intervals and tests use ``lean``, and ``guarded_se`` if it is larger. If ``bracketed``, they
    respect both estimates. ``rivals`` are rules that the data cannot tell from the learned one. The
    best rule may be among them, so they can raise the upper limit. ``flip_pvalue`` is the sign-flip
    test's for a value of at most ``flip_null``; the interval claims nothing that it does not.
    Likewise it reaches down to each of the ``hedges`` unless the p-value beside it rejects.
    """

    estimate: float
    held_out: float
    se: float
    dof: float
    bracketed: bool
    guarded_se: float = 0.0
    lean: float = 0.0
    rivals: tuple[Span, ...] = ()
    hedges: tuple[tuple[Span, float], ...] = ()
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
        lower = min(span.limit(-critical) for span, pvalue in below if pvalue > alpha / 2)
        return lower, max(span.limit(critical) for span in above)

    def pvalues(self, null: float) -> tuple[float, float, float]:
        """Two-, left- and right-sided p-values that agree with the interval."""
        below, above = self._spans()
        left = upper_tail(min(span.distance(null, 1) for span in above), self.dof)
        right = max(min(p, upper_tail(span.distance(null, -1), self.dof)) for span, p in below)
        return three_sides(left, right)

    def calibrated_pvalues(self) -> tuple[float, float, float]:
        """The sign-flip test's p-value beside the plug-in's left one, or else the interval's."""
        if self.flip_pvalue is None:
            return replace(self, bracketed=False).pvalues(0)
        return three_sides(self.plug_in_pvalues()[1], self.flip_pvalue)

    def plug_in_pvalues(self) -> tuple[float, float, float]:
        """The p-values of ``statistic`` against the t distribution."""
        return self.plug_in().pvalues(0)

    def plug_in(self) -> "Value":
        """The estimate and its standard error without any safeguard, as in the paper."""
        return replace(self, bracketed=False, guarded_se=0.0, lean=0.0)

    def span(self, centre: float) -> Span:
        """This value's uncertainty about a centre."""
        return Span(centre, max(self.se, self.guarded_se), self.lean)

    def _spans(self) -> tuple[list[tuple[Span, float]], list[Span]]:
        """Those that set the lower limit, each with its p-value, and those that set the upper."""
        own = [self.span(self.estimate), self.span(self.held_out)]
        if not self.bracketed:
            return [(own[0], 1.0)], own[:1]
        hedges = [(Span(self.flip_null, 0, 0), self.flip_pvalue or 0.0), *self.hedges]
        # A statistic beyond every draw has a p-value too small for them to measure.
        measured = [(span, p) for span, p in hedges if p > 1 / (FLIP_DRAWS + 1)]
        return [*((span, 1.0) for span in own), *measured], [*own, *self.rivals]


def three_sides(left: float, right: float) -> tuple[float, float, float]:
    """The two-sided p-value, twice the smaller one, and then the two given."""
    return min(1.0, 2 * min(left, right)), left, right


def learned_value(
    rows: Rows, benchmark: Assignment | None, *, price: float, budget: float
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
    variance[0] = max(variance[0], result.se[0] ** 2)
    guarded = np.sqrt(variance + _missed(rows, gap, twin)).tolist()
    centres = (priced + price * budget).tolist()
    leans = variance_slopes(rows, partial(_priced_scores, benchmark, price, rules), priced)
    return Value(
        estimate=float(plain),
        held_out=float(plain + (held_out - priced[0])),
        se=float(np.sqrt(variance[0])),
        dof=result.dof,
        bracketed=True,
        guarded_se=guarded[0],
        lean=leans[0],
        rivals=tuple(map(Span, centres, guarded, leans)),
    )


def fixed_value(rows: Rows, rule: Assignment, benchmark: Assignment | None) -> Value:
    """The value of a rule that owes nothing to these rows."""
    result = means(rows, partial(_fixed_scores, rule, benchmark, steadiest(rows.sample)))
    estimate, (variance, gap, twin) = float(result.estimate[0]), result.se**2
    return Value(
        estimate=estimate,
        held_out=estimate,
        se=float(result.se[0]),
        dof=result.dof,
        bracketed=False,
        guarded_se=sqrt(variance + _missed(rows, gap, twin)),
        lean=variance_slopes(rows, partial(_score, rule, benchmark), result.estimate[:1])[0],
    )


def fixed_level(rows: Rows, rule: Assignment) -> float:
    """The estimate of `fixed_value` alone, without the passes that its interval takes."""
    return float(means(rows, partial(_score, rule, None)).estimate[0])


def steadiest(block: Block) -> float:
    """The chance of acting at which a coin's value is estimated with the least noise."""
    net = gain(block) - gain(block).mean()
    return float(np.clip(-(net @ baseline(block)) / (net @ net or 1.0), 0, 1))


def _ratio(gap: float, se: float) -> float:
    """A t statistic. Without any error, a gap of zero is no evidence at all."""
    return gap / se if se > 0 else np.inf if gap > 0 else -np.inf


def _missed(rows: Rows, seen: Array, twin: Array) -> Array:
    """Variance to add, since few effective units may all have missed their twins' large gains."""
    return min(1.0, _UNITS_FOR_A_VARIANCE / effective_gains(rows)) * np.maximum(twin - seen, 0)


def _base(block: Block, benchmark: Assignment | None) -> Array:
    """The part of a score that does not depend on the rule."""
    return baseline(block) if benchmark is None else -gain(block) * benchmark(block)


def _score(rule: Assignment, benchmark: Assignment | None, block: Block) -> Array:
    return (_base(block, benchmark) + gain(block) * rule(block))[:, None]


def _priced_scores(
    benchmark: Assignment | None, price: float, rules: list[str], block: Block
) -> Array:
    base, priced = _base(block, benchmark), gain(block) - price
    return np.array([base + priced * block[name] for name in rules]).T


def _noise(block: Block, benchmark: Assignment | None, coin: float, action: Array) -> list[Array]:
    """The noisy part of a rule's score, and its twin."""
    # The noise in a level is that of the gain over the way in which the rows were assigned.
    steady = block.get("propensity", coin) if benchmark is None else benchmark(block)
    noisy = gain(block) * np.subtract(action, steady, dtype=float)
    return [noisy, noisy * np.sqrt(row_odds(block))]


def _learned_scores(
    benchmark: Assignment | None, price: float, rules: list[str], coin: float, block: Block
) -> Array:
    """Two columns for the learned rule, then each rule's score, its noisy part and its twin."""
    held_out, *priced = _priced_scores(benchmark, price, ["act_held_out", *rules], block).T
    columns = [priced[0] + price * block["act"], held_out]
    for name, score in zip(rules, priced, strict=True):
        columns += [score, *_noise(block, benchmark, coin, block[name])]
    return np.array(columns).T


def _fixed_scores(
    rule: Assignment, benchmark: Assignment | None, coin: float, block: Block
) -> Array:
    noise = _noise(block, benchmark, coin, rule(block))
    return np.array([*_score(rule, benchmark, block).T, *noise]).T
