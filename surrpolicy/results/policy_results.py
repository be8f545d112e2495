"""What ``fit`` returns."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.errors import check_alpha
from surrpolicy.evaluation.actions import Actions
from surrpolicy.evaluation.evaluation import Candidate
from surrpolicy.results.bands import Band, DecisionMap, GainCurve
from surrpolicy.results.base import UnavailableError
from surrpolicy.results.describe import Profile
from surrpolicy.results.evaluated import RuleResults
from surrpolicy.results.gain_curve import Over, gain_curve_of
from surrpolicy.results.given import Given, distance
from surrpolicy.results.learning import Learning
from surrpolicy.results.leaves import Leaves
from surrpolicy.results.sieve import ArmsExtras, SieveExtras
from surrpolicy.results.summary import Coefficients, Details
from surrpolicy.rules.budget.learner import PricedFit
from surrpolicy.rules.digest import Digest
from surrpolicy.rules.rule import PolicyRule
from surrpolicy.rules.sieve.arms.fit import ArmsFit
from surrpolicy.rules.sieve.fit import SieveFit
from surrpolicy.rules.tree.effects import ChosenLeaves
from surrpolicy.rules.tree.learner import TreeFit

Side = Literal["two-sided", "lower", "upper"]
Scale = Literal["rule", "effect"]
_PASS_THE_FIT = "Pass the results of its fit, not their rule or decisions, or use new rows."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyResults(RuleResults):
    """A fitted rule with its bands, value and tests.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> res = policy("y ~ a | edu + earn", datasets.job_training(), k=2).fit()
    >>> list(res.params.index)
    ['Intercept', 'L1(edu)', 'L1(earn)', 'L1(edu):L1(earn)']
    """

    _learning: Learning

    @cached_property
    def rule(self) -> PolicyRule:
        """The rule alone, to apply to new data or to save."""
        record = self._record
        return PolicyRule(
            function=self._learning.fit.rule,
            labels=record.labels,
            budget=record.budget,
            digest=Digest.of(record.study, record.scores.rows),
        )

    @property
    def shadow_price(self) -> float:
        """The gain from one more place, or under ``spend`` unit of money; 0 if no limit binds."""
        prices = self._prices
        if prices.size > 1:
            raise UnavailableError("Each limit has its own shadow price. See budget_table().")
        return float(prices.item())

    @property
    def cutoff(self) -> pd.Series:
        """For `utility`, each row's probability of outcome 1 above which action 1 pays."""
        record = self._record
        if "cutoff" not in record.rows.sample:
            raise AttributeError("Only a utility model has a cut-off.")
        return record.study.table(record.rows, itemgetter("cutoff"), ["cutoff"])["cutoff"]

    @property
    def held_out_treated(self) -> pd.Series:
        """For each row used, 1 if the rule learned without it acts on it, and otherwise 0."""
        (rows, own), name = self._own, "held_out_treated"
        acted = partial(_acted, own.in_round(0))
        return self._record.study.table(rows, acted, [name])[name].astype(float)

    def predict(self, data: Any = None) -> Any:
        """``g`` for each row of ``data``, by default the model's. Only its sign has a meaning."""
        return self._apply(self.rule, data, decide=False)

    def decide(self, data: Any = None) -> pd.Series:
        """Each row's action in the data's own labels; missing where a covariate is missing."""
        return self._apply(self.rule, data, decide=True)

    def effect(self, data: Any = None) -> Any:
        """Each row's estimated gain from acting, in the outcome's units and net of any cost.

        With several arms it is a DataFrame, with a column for each arm against the control.
        """
        if (effects := self._learning.fit.effects) is None:
            raise UnavailableError("This rule classifies the rows, and estimates no effect.")
        values = self._apply(replace(self.rule, function=effects), data, False)
        return values if self._several else values.rename("effect")

    def gain_curve(
        self, alpha: float = 0.05, *, over: Over | None = None, up_to: float | None = None
    ) -> GainCurve:
        """Gain against the budget, with a uniform band and a test that targeting helps.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.
        over : {"share", "spend"}, optional
            The share treated, or the money spent per head. By default it is money under ``spend=``,
            and with several arms that have costs. Limits by arm or by group play no part.
        up_to : float, optional
            Where the curve ends. By default everyone then has the dearest action.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> curve = policy("y ~ a | edu + earn", datasets.job_training()).fit().gain_curve()
        >>> list(curve.frame.columns)
        ['share', 'gain', 'se', 'lower', 'upper', 'random']
        """
        return gain_curve_of(self._record, self._learning, alpha, over, up_to)

    def leaves(self, alpha: float = 0.05) -> Leaves:
        """A tree's leaves, with effects and intervals that allow for their having been chosen.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training(), rule="tree").fit()
        >>> list(res.leaves().frame.columns)
        ['action', 'rows', 'share', 'effect', 'se', 'lower', 'upper']
        """
        check_alpha(alpha)
        self._check_not_priced("leaves()")
        if not isinstance(fit := self._learning.fit, TreeFit):
            raise UnavailableError("Only a tree has leaves. Fit one with rule='tree'.")
        return Leaves.of(self._record, fit.rule, ChosenLeaves.of(fit, self._learning.task), alpha)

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
        return self._sieve("band").band(at, alpha, side, scale)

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
        return self._sieve("decision_map").decision_map(x, y, alpha)

    @property
    def params(self) -> pd.Series:
        """A sieve's coefficients. Linear terms are in the data's units."""
        return self._sieve("params").coefficients()["coef"].rename(None)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors, which are NaN where the rows are separated."""
        return self._sieve("bse").coefficients()["se"].rename(None)

    @property
    def tvalues(self) -> pd.Series:
        """Their t statistics."""
        return self._sieve("tvalues").coefficients()["t"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values."""
        return self._sieve("pvalues").coefficients()["pvalue"].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Pointwise intervals for the coefficients, in columns 0 and 1."""
        limits = self._sieve("conf_int").coefficients(alpha)[["lower", "upper"]]
        return limits.set_axis([0, 1], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        return self._sieve("cov_params").covariance()

    def coefficient_table(self, alpha: float = 0.05) -> Coefficients:
        """Every coefficient as a table. The summary shows them only if they are few."""
        frame = self._sieve("coefficient_table").coefficients(alpha)
        return Coefficients(alpha=alpha, _frame=frame)

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return self._sieve("converged").fit.minimum.solution.converged

    @property
    def separated(self) -> bool:
        """Whether one action wins on every row of some region, leaving no standard errors there."""
        return bool(self._sieve("separated").fit.minimum.estimate.flat.size)

    @property
    def effective_terms(self) -> float:
        """The number of terms, or under ``k="auto"`` their effective number after shrinkage."""
        return self._sieve("effective_terms").fit.minimum.solution.effective_terms

    @property
    def _prices(self) -> Array:
        fit, limits = self._learning.fit, self._record.limits
        if isinstance(fit, PricedFit):
            return fit.prices
        return np.array([[fit.price / ((limits and limits.unit) or 1)]])

    def _check_not_priced(self, wanted: str) -> None:
        if isinstance(self._learning.fit, PricedFit):
            raise UnavailableError(
                f"Under these limits the rule sets estimated gains against prices, and has no "
                f"{wanted}. Print its .rule, or fit it with no limit but a plain budget=."
            )

    def _sieve(self, wanted: str) -> SieveExtras:
        self._check_not_priced(wanted)
        if not isinstance(fit := self._learning.fit, SieveFit):
            raise UnavailableError(
                f"This kind of rule has no {wanted}, which belongs to the smooth rule of policy(). "
                "Use value_ci() and test_against(), or fit that rule on a few covariates."
            )
        if isinstance(fit, ArmsFit):
            return ArmsExtras(self._record, fit)
        return SieveExtras(self._record, fit)

    def _apply(self, rule: PolicyRule, data: Any, decide: bool) -> Any:
        own = data is None
        return rule.evaluate(self._record.study.data if own else data, decide=decide, lenient=own)

    @cached_property
    def _own(self) -> tuple[Rows, Candidate]:
        record, own = self._record, self._candidate
        return self._learning.attach(record.rows, own.name, "own", record.seed, own.actions)

    @property
    def _rows(self) -> Rows:
        return self._own[0]

    def _as_candidate(self, asker: RuleResults, rows: Rows, key: str) -> tuple[Rows, Candidate]:
        if asker is self:
            return rows, self._own[1]
        rows = self._learning.with_covariates(asker._record.scores, rows)
        return self._learning.attach(rows, "other fit", key, asker._record.seed)

    def _vetted(self, given: Given) -> tuple[Rows, Candidate]:
        """A copy of this fit's decisions, or a near one, is judged with its held-out decisions."""
        own, learned = self._own[1], self._candidate.actions
        varies = any(0 < share < 1 for share in self._record.evaluation.shares(learned))
        suspect = varies if given.seen is None else given.seen
        if suspect and 0 in map(given.distance, (learned, own.in_round(0))):
            return given.rows, own
        # A rule from other rows is seldom as near to this one as the same fit without a slice is.
        unknown = suspect and given.seen is None
        if unknown and given.distance(learned) <= distance(given.rows, learned, own.in_round(0)):
            if self._learning.fit.interpolates:
                return given.rows, own
            near = given.candidate
            return given.rows, replace(own, name=near.name, actions=near.actions, rivals=())
        return given.rows, given.independent(_PASS_THE_FIT)

    def _details(self, alpha: float) -> Details:
        fit, coefficients = self._learning.fit, None
        if isinstance(fit, SieveFit) and not fit.design.tuned:
            coefficients = self.coefficient_table(alpha)
        profile = None if self._several else Profile.of(self._record, self._record.study.policy)
        return Details(profile=profile, coefficients=coefficients, notes=fit.notes)


def _acted(actions: Actions, block: Block) -> Array:
    return actions(block).sum(axis=1)
