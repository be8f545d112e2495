"""From a fit to its gain curve, over shares or over money."""

import math
from numbers import Real
from typing import Any, Literal

import pandas as pd

from surrpolicy.errors import PolicyError, check_alpha, check_choice
from surrpolicy.results.bands import GainCurve
from surrpolicy.results.base import Record
from surrpolicy.results.learning import Learning
from surrpolicy.rules.budget.budget import Costs

Over = Literal["share", "spend"]


def gain_curve_of(
    record: Record, learning: Learning, alpha: float, over: Over | None, up_to: Any
) -> GainCurve:
    """The curve of a fit, as `PolicyResults.gain_curve` describes it."""
    check_alpha(alpha)
    if up_to is not None and not (isinstance(up_to, Real) and 0 < float(up_to) < math.inf):
        raise PolicyError(f"up_to={up_to!r} must be a share, or money a head, above 0.")
    costs = _costs(record, over)
    curve = learning.gain_curve(
        record.evaluation, record.seed, costs, None if up_to is None else float(up_to)
    )
    limits = curve.process.limits(alpha, "two-sided", record.rng("band"))
    columns = {"spend" if costs else "share": curve.levels}
    columns |= {"gain": curve.process.estimate, "se": curve.process.se}
    columns |= {"lower": limits.lower, "upper": limits.upper, "random": curve.random}
    return GainCurve(
        area=curve.area.plug_in.centre,
        area_se=curve.area.plug_in.se,
        pvalue=curve.area.published().pvalues()[2],
        critical_value=limits.critical_value,
        alpha=alpha,
        _frame=pd.DataFrame(columns),
        _words=record.vocabulary,
    )


def _costs(record: Record, over: Over | None) -> Costs | None:
    """The costs, if the curve is to run over money."""
    costs = record.costs if record.costs is not None and record.costs.spendable else None
    if over is None:
        under_spend = record.limits is not None and record.limits.costs is not None
        return costs if under_spend or len(record.labels) > 2 else None
    check_choice("over", over, ("share", "spend"))
    if over == "spend" and costs is None:
        raise PolicyError("A curve over money needs cost=, never below 0. Use over='share'.")
    return costs if over == "spend" else None
