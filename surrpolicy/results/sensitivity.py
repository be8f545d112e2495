"""The table and the plot of a sensitivity analysis."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError, listing, suggestion
from surrpolicy.evaluation.sensitivity import Exposure, strength
from surrpolicy.evaluation.value import Value
from surrpolicy.nuisance.learner import ASSIGNMENT
from surrpolicy.report import numbers
from surrpolicy.report.contours import plot_contours
from surrpolicy.report.tables import Layout, Panel, Table
from surrpolicy.report.vocabulary import sentence_case
from surrpolicy.scores.scores import Scores, gains

_GRID_POINTS = 101


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity(Table):
    """How far a confounder that was not measured could move a gain.

    Attributes
    ----------
    cf_y, cf_d : float
        The confounder's strength: the shares that it explains of what the covariates leave
        unexplained in the outcome, and in the weights that assignment calls for.
    """

    cf_y: float
    cf_d: float
    alpha: float
    _exposure: Exposure
    _value: Value
    _rule: str
    _benchmark: str
    _like: tuple[Hashable, ...]

    @property
    def estimate(self) -> float:
        """The gain if nothing is missing. That of a learned rule is held out."""
        return self._exposure.gain

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest gain that such a confounder allows."""
        return self._exposure.bounds(float(strength(self.cf_y, self.cf_d)))

    @property
    def lower(self) -> float:
        """The confidence limit below the least gain."""
        return self._limits[0]

    @property
    def upper(self) -> float:
        """The confidence limit above the greatest gain."""
        return self._limits[1]

    @property
    def robustness_value(self) -> float:
        """The ``cf_y = cf_d`` at which a confounder could account for the whole estimate."""
        return self._exposure.robustness_value()

    @property
    def frame(self) -> pd.DataFrame:
        """The numbers as one row."""
        names = ("estimate", "cf_y", "cf_d", "lower", "upper", "robustness_value")
        row = {name: getattr(self, name) for name in names}
        return pd.DataFrame(
            [row | dict(zip(("least", "most"), self.bounds, strict=True))], [self._rule]
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the bound nearer to zero against the confounder's strength, and return the axes."""
        marks = {self._confounder: (self.cf_d, self.cf_y)}
        marks["robustness value"] = (self.robustness_value, self.robustness_value)
        shares = np.linspace(0, min(1.5 * np.max([*marks.values(), (0.02, 0)]), 0.99), _GRID_POINTS)
        side = 1 if self.estimate >= 0 else -1
        bound = self.estimate - side * self._exposure.scale * strength(shares[:, None], shares)
        title = f"{'Least' if side > 0 else 'Greatest'} gain of {self._subject}"
        return plot_contours(shares, bound, marks, title=title, ax=ax)

    @property
    def _limits(self) -> tuple[float, float]:
        return self._exposure.limits(float(strength(self.cf_y, self.cf_d)), self._value, self.alpha)

    @property
    def _subject(self) -> str:
        rule = f"the {self._rule}" if self._rule.endswith("rule") else f'"{self._rule}"'
        return f'{rule} over "{self._benchmark}"'

    @property
    def _confounder(self) -> str:
        if self._like:
            return f"as strong as {' and '.join(map(str, self._like))}"
        return "as assumed"

    def _layout(self) -> Layout:
        write = numbers.Precision.of([self._value.se or self.estimate], 2)
        none = [
            "None",
            "",
            "",
            write(self.estimate),
            write.interval(*self._value.interval(self.alpha)),
        ]
        shares = map(numbers.percent, (self.cf_y, self.cf_d))
        some = [sentence_case(self._confounder), *shares]
        some += [" to ".join(map(write, self.bounds)), write.interval(*self._limits)]
        header = [
            "Confounder",
            "Outcome",
            "Treatment",
            "Gain",
            f"{numbers.level(self.alpha)} limits",
        ]
        key = "The shares are those that the confounder explains, of what the covariates leave."
        return Layout(
            title=f"Hidden confounding and the gain of {self._subject}",
            panels=[Panel(header=header, rows=[none, some])],
            notes=[key, self._sentence(write)],
        )

    def _sentence(self, write: numbers.Precision) -> str:
        lower, upper = self._value.interval(self.alpha)
        if lower <= 0 <= upper:
            return (
                f"Even with no hidden confounder, the data do not show that the gain of "
                f"{self._subject} differs from zero."
            )
        return (
            f"To account for the estimated gain of {write(self.estimate)}, a hidden confounder "
            f"would have to explain at least {numbers.percent(self.robustness_value)} of the "
            "remaining variation in the outcome or in the treatment."
        )


def check_analysis(scores: Scores, cf_y: object, cf_d: object) -> None:
    """Refuse scores that no confounder can bias, and strengths that are not shares."""
    if scores.nuisances is None:
        raise PolicyError("These payoffs are observed, so there is no confounding to analyse.")
    if ASSIGNMENT not in scores.nuisances.models:
        raise PolicyError(
            "The propensity is known, so the treatment was assigned at random and no hidden "
            "confounder can bias a gain. If it was in fact estimated, leave propensity= out."
        )
    for name, share in (("cf_y", cf_y), ("cf_d", cf_d)):
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) < 1:
            raise PolicyError(f"{name}={share!r} must be a share from 0 to under 1, such as 0.03.")


def without(study: Study, columns: Sequence[Hashable]) -> Study:
    """The same rows, without any covariate or control that is made from these columns."""
    reader = study.coding.reader
    used = {name: None for term in reader.covariates for name in term.columns}
    if not columns:
        raise PolicyError(f"like= must name a covariate or a control, such as {listing(used, 3)}.")
    for name in columns:
        if not isinstance(name, Hashable) or name not in used:
            raise PolicyError(f"like={name!r} is no covariate or control. {suggestion(name, used)}")
    policy, controls = (
        tuple(term for term in terms if set(columns).isdisjoint(term.columns))
        for terms in (reader.policy, reader.controls)
    )
    shorter = replace(reader, policy=policy, controls=controls)
    return replace(study, coding=replace(study.coding, reader=shorter))


def strength_of_covariates(long: Scores, short: Scores) -> tuple[float, float]:
    """What the covariates that ``short`` lacks explain, in the average effect of the arms."""
    full, partial = (Exposure.of(scores.rows, _any_arm, _control) for scores in (long, short))
    return full.strength_of(partial)


def _any_arm(block: Block) -> Array:
    return np.full(gains(block).shape, 1 / gains(block).shape[1])


def _control(block: Block) -> Array:
    return np.zeros(gains(block).shape)
