"""What ``fit`` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Rows, extend
from surrpolicy.data.benchmarks import Benchmark
from surrpolicy.data.new_data import Grid, read_covariates
from surrpolicy.errors import PolicyError, check_alpha, check_choice
from surrpolicy.report.vocabulary import sentence_case
from surrpolicy.results.bands import Band, DecisionMap, GainCurve, band_frame
from surrpolicy.results.coefficients import SieveResults
from surrpolicy.results.describe import Profile
from surrpolicy.results.diagnostics import Diagnostics
from surrpolicy.results.summary import Summary
from surrpolicy.rules.rule import PolicyRule
from surrpolicy.rules.sieve import gain_curve, sign_flip
from surrpolicy.rules.sieve.fit import fit_effect
from surrpolicy.rules.sieve.null_sample import null_sample

Side = Literal["two-sided", "lower", "upper"]
Scale = Literal["rule", "effect"]
_MAP_POINTS = 60


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyResults(SieveResults):
    """A fitted rule with its bands, value and tests.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training(), k=2).fit()
    >>> list(res.params.index)
    ['Intercept', 'L1(edu)', 'L1(earn)', 'L1(edu):L1(earn)']
    """

    _fit_notes: tuple[str, ...]
    _bounds: tuple[float, float] | None

    @cached_property
    def rule(self) -> PolicyRule:
        """The rule alone, to apply to new data or to save."""
        coef = self._design.whitening @ self._curve.coef
        coef.flags.writeable = False
        return PolicyRule(sieve=self._design.sieve, coef=coef, labels=self._record.labels)

    @property
    def shadow_price(self) -> float:
        """The extra cost of acting that makes the rule meet its budget; 0 if none binds."""
        return self._record.price

    @property
    def cutoff(self) -> pd.Series:
        """For `utility`, each row's probability of outcome 1 above which action 1 pays."""
        if "cutoff" not in self._record.rows.sample:
            raise AttributeError("Only a utility model has a cut-off.")
        return self._record.study.table(self._record.rows, itemgetter("cutoff"), ["cutoff"])[
            "cutoff"
        ]

    def predict(self, data: Any = None) -> pd.Series:
        """``g`` for each row of ``data``, by default the model's. Only its sign has a meaning."""
        return self._evaluate(data, decide=False)

    def decide(self, data: Any = None) -> pd.Series:
        """Each row's action in the data's own labels; missing where a covariate is missing."""
        return self._evaluate(data, decide=True)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Who is treated, the gains with their tests, the coefficients and how it was fitted."""
        return Summary(
            _record=self._record,
            _headline=self._headline(alpha),
            _profile=Profile.of(self._record, self._record.study.policy),
            _coefficients=self.coefficient_table(alpha),
            _notes=self._fit_notes + self._record.notes,
        )

    def band(
        self, at: Any = None, alpha: float = 0.05, side: Side = "two-sided", scale: Scale = "rule"
    ) -> Band:
        """A confidence band that holds at all its points at once, with a verdict at each.

        Parameters
        ----------
        at : DataFrame or dict, optional
            Points, or values by column whose product is the grid. Other covariates are held at
            their median or mode. The default spans the central 95% of the first covariate at the
            quartiles of the second.
        alpha : float, default 0.05
            One minus the confidence level.
        side : {"two-sided", "lower", "upper"}, default "two-sided"
            A lower band can only show that acting pays, and an upper band that it does not.
        scale : {"rule", "effect"}, default "rule"
            The rule's function ``g``, or the gain from acting in the outcome's units, net of cost.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> res.band(at={"edu": range(7, 19), "earn": [0, 5000]}).frame.shape
        (24, 9)
        """
        check_alpha(alpha)
        check_choice("side", side, ("two-sided", "lower", "upper"))
        check_choice("scale", scale, ("rule", "effect"))
        record, grid = self._record, self._grid()
        points = grid.points(at)
        block, complete = read_covariates(
            [axis.variable for axis in self._design.sieve.axes], points
        )
        if not complete.all():
            raise PolicyError("at= has missing values. Every point needs all its covariates.")
        curve, threshold = self._curve, 0.0
        quantity = f"Rule function g ({record.vocabulary.act} above 0)"
        if scale == "effect":
            curve = fit_effect(self._design.on(record.rows), self._design.tuning())
            quantity, threshold = sentence_case(record.vocabulary.effect), record.price
        process = curve.process(self._design(block)["design"])
        estimate, se = process.estimate, process.se
        limits = process.limits(alpha, side, record.rng("band"))
        return Band(
            critical_value=limits.critical_value,
            pvalue=limits.pvalue,
            alpha=alpha,
            side=side,
            _frame=band_frame(points, estimate, se, limits, threshold, record.vocabulary.verdicts),
            _quantity=quantity,
            _threshold=threshold,
            _labelled=frozenset(grid.labelled),
            _words=record.vocabulary,
        )

    def decision_map(
        self, x: Hashable = None, y: Hashable = None, alpha: float = 0.05
    ) -> DecisionMap:
        """The verdicts over the bulk of two covariates, by default the first two.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> "treat" in set(res.decision_map("edu", "earn").frame["verdict"])
        True
        """
        grid = self._grid()
        spare = iter(name for name in grid.names if name not in (x, y))
        x, y = (next(spare, None) if name is None else name for name in (x, y))
        if x is None or y is None or x == y:
            raise PolicyError("A map needs two different policy covariates. For one, use band().")
        return DecisionMap(
            self.band({name: grid.bulk(name, _MAP_POINTS) for name in (x, y)}, alpha)
        )

    def who_is_treated(self) -> Profile:
        """The means of the covariates and controls, by the rule's decision."""
        return Profile.of(self._record, self._record.study.covariates)

    def gain_curve(self, alpha: float = 0.05) -> GainCurve:
        """Gain against the share treated, with a uniform band and a test that targeting helps.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> curve = policy("y ~ a | edu + earn", datasets.job_training()).fit().gain_curve()
        >>> list(curve.frame.columns)
        ['share', 'gain', 'se', 'lower', 'upper', 'random']
        """
        check_alpha(alpha)
        record, shares = self._record, gain_curve.SHARES
        curve = gain_curve.estimate(
            self._design.on(record.rows), self._design.roughness(), record.rng("curve")
        )
        limits = curve.process.limits(alpha, "two-sided", record.rng("band"))
        gains = curve.process.estimate
        columns = {"share": shares, "gain": gains, "se": curve.process.se}
        columns |= {"lower": limits.lower, "upper": limits.upper, "random": shares * gains[-1]}
        return GainCurve(
            area=curve.area.estimate,
            area_se=curve.area.se,
            pvalue=curve.area.plug_in_pvalues()[2],
            critical_value=limits.critical_value,
            alpha=alpha,
            _frame=pd.DataFrame(columns),
            _words=record.vocabulary,
        )

    def diagnostics(self) -> Diagnostics:
        """Propensities by arm, balance before and after weighting, and out-of-fold fit."""
        if self._bounds is None:
            raise PolicyError(
                "diagnostics() describes a treatment's assignment, so it needs policy()."
            )
        return Diagnostics.of(self._record, self._bounds)

    def __repr__(self) -> str:
        title = self._record.vocabulary.title
        return f"<PolicyResults: {title}, {self.nobs:,} rows. See summary().>"

    def _evaluate(self, data: Any, *, decide: bool) -> pd.Series:
        own = data is None
        return self.rule.evaluate(
            self._record.study.data if own else data, decide=decide, lenient=own
        )

    def _grid(self) -> Grid:
        return Grid(self._record.study, [axis.variable for axis in self._design.sieve.axes])

    def _is_own_rule(self, given: Any) -> bool:
        alike = isinstance(given, PolicyRule) and given.labels != self.rule.labels[::-1]
        return alike and np.array_equal(given.coef, self.rule.coef)

    def _null_statistics(self, rows: Rows, benchmarks: list[Benchmark]) -> Array:
        rng, design = self._record.rng("flips"), self._design
        sample = extend(null_sample(rows, benchmarks, len(design.whitening), rng), [design])
        return sign_flip.null_statistics(
            sample, roughness=design.tuning(), budget=self._record.budget, rng=rng
        )
