"""The value of a rule or its gain over a benchmark, with an interval and tests that agree."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from surrpolicy.evaluation.span import Span

PValues = tuple[float, float, float]
# Whose value an interval is for: a given rule's, a learned one's, or also the best rule's.
Covers = Literal["given", "learned", "best"]


@dataclass(frozen=True, kw_only=True)
class Value:
    """A plug-in estimate and a held-out one, with the larger of their standard errors.

    The lower limit is the least of those of the spans ``below``, and the upper limit the greatest
    of those ``above``. No gain is claimed unless the ``gate`` shows one too. ``in_sample`` says
    that the plug-in scores a rule on its own rows.
    """

    plug_in: Span
    held_out: float
    se: float
    below: tuple[Span, ...]
    above: tuple[Span, ...]
    dof: float
    gate: Span | None = None
    in_sample: bool = False
    covers: Covers = "given"

    @classmethod
    def of(cls, span: Span, dof: float) -> "Value":
        """The value of a rule that owes nothing to the rows."""
        return cls(
            plug_in=span, held_out=span.centre, se=span.se, below=(span,), above=(span,), dof=dof
        )

    @property
    def statistic(self) -> float:
        """The plug-in t statistic against zero."""
        return self.plug_in.plain().distance(0, -1) if self.plug_in.centre else 0.0

    def published(self) -> Self:
        """The plug-in estimate with its normal interval, as in the paper."""
        plain = self.plug_in.plain()
        return replace(
            self,
            plug_in=plain,
            se=plain.se,
            below=(plain,),
            above=(plain,),
            gate=None,
            covers="given",
        )

    def interval(self, alpha: float) -> tuple[float, float]:
        """The values that `pvalues` does not reject, on either side at half of ``alpha``."""
        critical = critical_value(alpha / 2, self.dof)
        lower = min(span.limit(-critical) for span in self.below)
        if self.gate is not None and self.gate.limit(-critical) <= 0:
            lower = min(lower, self.gate.limit(-critical))
        return lower, max(span.limit(critical) for span in self.above)

    def pvalues(self, null: float = 0.0) -> PValues:
        """The two-, left- and right-sided p-values."""
        left = float(upper_tail(min(span.distance(null, 1) for span in self.above), self.dof))
        distances = [span.distance(null, -1) for span in self.below]
        if self.gate is not None:
            distances.append(self.gate.distance(min(null, 0), -1))
        right = float(upper_tail(min(distances), self.dof))
        return min(1.0, 2 * min(left, right)), left, right


def upper_tail(statistic: float | np.ndarray, dof: float) -> np.ndarray:
    """``P(T > statistic)`` for Student's t, which is the normal at infinite degrees of freedom."""
    return stdtr(min(dof, 1e15), -statistic)


def critical_value(tail: float, dof: float) -> float:
    """The value that ``T`` exceeds with probability ``tail``."""
    return -float(stdtrit(min(dof, 1e15), tail))
