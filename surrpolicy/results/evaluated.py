"""What any rule is worth on a study's rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, overload

import pandas as pd

from surrpolicy.core.rows import Array, Rows
from surrpolicy.data.arm_benchmarks import BEST_ARM, Always, is_best_arm
from surrpolicy.errors import PolicyError, check_alpha
from surrpolicy.evaluation.at_random import AT_RANDOM, Ledger
from surrpolicy.evaluation.best_arm import LeastGain
from surrpolicy.evaluation.evaluation import Candidate
from surrpolicy.evaluation.sensitivity import Exposure
from surrpolicy.evaluation.value import Value
from surrpolicy.report.vocabulary import sentence_case
from surrpolicy.results.base import Record, UnavailableError
from surrpolicy.results.benchmark_tests import BenchmarkTest, BenchmarkTests
from surrpolicy.results.budget import BudgetTable, totals
from surrpolicy.results.describe import Profile
from surrpolicy.results.diagnostics import Diagnostics
from surrpolicy.results.effects import AverageEffects
from surrpolicy.results.given import Given, as_list
from surrpolicy.results.sensitivity import (
    Sensitivity,
    check_analysis,
    strength_of_covariates,
    without,
)
from surrpolicy.results.summary import Details, Summary
from surrpolicy.results.value import ValueInterval, ValueTable
from surrpolicy.scores.scores import Nuisances, payoffs

NEW_ROWS = "Evaluate it on new rows, or use the results of its own fit."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RuleResults:
    """The value of a rule, and tests against benchmarks. `PolicyModel.evaluate` returns one.

    Examples
    --------
    >>> from surrpolicy import datasets, policy
    >>> model = policy("y ~ a | edu + earn", datasets.job_training(), cost=774)
    >>> model.evaluate("earn < 3000").test_against("everyone").pvalue < 0.01
    True
    """

    model: Any
    _record: Record
    _candidate: Candidate

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._record.rows.n

    @property
    def method(self) -> str:
        """``"calibrated"`` or ``"paper"``."""
        return self._record.method

    @property
    def scores(self) -> pd.DataFrame:
        """Each used row's payoff if we act, ``psi1``, and if not, ``psi0``; or under each arm."""
        if self._several:
            return self._record.study.table(self._record.rows, payoffs, list(self._record.labels))
        table = self._record.study.table(self._record.rows, payoffs, ["psi0", "psi1"])
        return table[["psi1", "psi0"]]

    @property
    def nuisances(self) -> pd.DataFrame:
        """What the scores were made from: ``["propensity"]`` and ``["outcome"]``, by arm.

        Both are out of fold. The outcomes are in their own units, before any cost.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> res.nuisances["propensity"].mean().round(1).to_dict()
        {0: 0.3, 1: 0.7}
        """
        record = self._record
        names: Any = pd.MultiIndex.from_product([["propensity", "outcome"], record.labels])
        return record.study.table(record.rows, self._nuisances("nuisances").predictions, names)

    @cached_property
    def share_treated(self) -> float:
        """The weighted share of the rows used on which the rule acts."""
        return float(self._record.evaluation.shares(self._candidate.actions).sum())

    @cached_property
    def spent(self) -> float:
        """The money that the rule spends per head on the rows used, in the units of ``cost``.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> df = datasets.job_training()
        >>> res = policy("y ~ a | edu + earn", df, cost=774, spend=200, lottery=True).fit()
        >>> round(res.spent)
        200
        """
        record = self._record
        if record.costs is None:
            raise UnavailableError("spent adds up what is paid as cost=, so it needs policy().")
        count = partial(totals, Ledger(costs=record.costs), self._candidate.actions)
        (_, money), mass = record.rows.sum(count)
        return float(money.sum() / mass.sum())

    def budget_table(self) -> BudgetTable:
        """Each of the model's limits, what the rule uses of it, and its shadow price."""
        record = self._record
        if record.limits is None:
            raise UnavailableError("This model has no limits. Give it budget= or spend=.")
        return BudgetTable.of(record.limits, record.rows, self._candidate.actions, self._prices)

    @property
    def shares(self) -> pd.Series:
        """The weighted share of the rows used that is given each action, the control first."""
        others = self._record.evaluation.shares(self._candidate.actions)
        shares = [max(1 - others.sum(), 0), *others]
        return pd.Series(shares, pd.Index(list(self._record.labels), name="arm"), name="share")

    def average_effect(self, alpha: float = 0.05) -> AverageEffects:
        """Each arm's average effect against the control, net of any cost.

        Like every gain, it is positive where the arm is better, also under ``minimize=True``.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> list(res.average_effect().frame.columns)
        ['estimate', 'se', 'lower', 'upper', 'pvalue']
        """
        check_alpha(alpha)
        record, gains = self._record, {}
        control, *others = (self._read(record.rows, Always(x), "")[1] for x in record.labels)
        for label, arm in zip(record.labels[1:], others, strict=True):
            gain = self._by_method(record.evaluation.value(arm, control))
            gains[label] = ValueInterval.of(gain, alpha, title="", rule=arm.name)
        meaning = record.vocabulary.gain
        return AverageEffects(_control=record.labels[0], _gains=gains, _meaning=meaning)

    def value_ci(
        self, alpha: float = 0.05, relative_to: Any = None, rule: Any = None
    ) -> ValueInterval:
        """The rule's value per row, with a confidence interval.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.
        relative_to : benchmark, optional
            Report the gain over this benchmark, not the level. See `test_against` for its forms.
        rule : benchmark, optional
            Value this rule instead. It must not have been chosen by looking at these outcomes.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> effect = res.value_ci(rule="everyone", relative_to="nobody")
        >>> effect.lower < 1200 < effect.upper
        True
        """
        check_alpha(alpha)
        words = self._record.vocabulary
        rows, candidate = self._read(self._rows, self if rule is None else rule, "rule")
        if relative_to is None:
            value, title = self._value(rows, candidate, None), f"Value: {words.value}"
        else:
            benchmark, value = self._against(rows, candidate, relative_to)
            title = f'Gain over "{benchmark.name}": {words.gain}'
        return ValueInterval.of(self._by_method(value), alpha, title=title, rule=candidate.name)

    @overload
    def test_against(self, benchmark: list[Any] | tuple[Any, ...]) -> BenchmarkTests: ...
    @overload
    def test_against(self, benchmark: Any) -> BenchmarkTest: ...
    def test_against(self, benchmark: Any) -> BenchmarkTest | BenchmarkTests:
        """Test whether the rule is worth more than a benchmark.

        Parameters
        ----------
        benchmark : benchmark or list of benchmarks
            ``"everyone"``, ``"nobody"``, ``"random"`` (half the rows, or under a budget the same
            spending), a probability, a condition such as ``"edu < 12"``, a boolean vector, a
            function of the data, a `PolicyRule` from other rows, or the results of another fit to
            the same rows.
            ``"best arm"`` is the best single arm, ``always(label)`` one arm for all, and a dict
            gives arms at random in those shares. With several arms, a vector or function gives
            labels. A list gives one table.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training(), cost=774).fit()
        >>> list(res.test_against(["everyone", "edu < 12"]).frame.index)
        ['treat everyone', 'edu < 12']
        """
        if (several := as_list(benchmark)) is None:
            return self._test(*self._gain(benchmark))
        return BenchmarkTests(tuple(self._test(*self._gain(entry)) for entry in several))

    def value_table(self, alpha: float = 0.05) -> ValueTable:
        """The gains over never acting of the rule, always acting and acting at random.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> list(res.value_table().frame.index)
        ['learned rule', 'treat everyone', 'random']
        """
        constant = map(Always, self._record.labels[1:]) if self._several else ["everyone"]
        rules = (None, *constant, "random")
        return ValueTable(intervals=tuple(self.value_ci(alpha, "nobody", rule) for rule in rules))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Who is treated, the gains with their tests, and how they were estimated."""
        record = self._record
        notes = self.budget_table().notes() if record.limits and not record.limits.plain else []
        return Summary(
            _record=replace(record, notes=(*notes, *record.notes)),
            _headline=self._headline(alpha),
            _share=self.share_treated,
            _arms=self.average_effect(alpha).panel(self.shares) if self._several else None,
            _details=self._details(alpha),
        )

    def sensitivity(
        self,
        relative_to: Any = "nobody",
        rule: Any = None,
        cf_y: float = 0.03,
        cf_d: float = 0.03,
        like: Any = None,
        alpha: float = 0.05,
    ) -> Sensitivity:
        """How far a confounder that was not measured could move a gain.

        Parameters
        ----------
        relative_to, rule : benchmark, optional
            As for `value_ci`. ``rule="everyone"`` gives the average effect.
        cf_y, cf_d : float, default 0.03
            The shares of the remaining variation, in the outcome and in the treatment's weights,
            that the confounder explains.
        like : column or list of columns, optional
            Take those shares from these covariates, by estimating the scores again without them.
        alpha : float, default 0.05
            One minus the confidence level.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> 0.02 < res.sensitivity(rule="everyone").robustness_value < 0.06
        True
        """
        record = self._record
        check_alpha(alpha)
        check_analysis(record.scores, cf_y, cf_d)
        rows, candidate = self._read(self._rows, self if rule is None else rule, "rule")
        rows, benchmark = self._read(rows, relative_to, "benchmark")
        names = () if like is None else tuple(like) if isinstance(like, list | tuple) else (like,)
        if like is not None:
            short = self.model._rescore(without(record.study, names), record.options)
            cf_y, cf_d = strength_of_covariates(record.scores, short)
        return Sensitivity(
            cf_y=cf_y,
            cf_d=cf_d,
            alpha=alpha,
            _exposure=Exposure.of(rows, candidate.in_round(0), benchmark.in_round(0)),
            _value=self._value(rows, candidate, benchmark),
            _rule=candidate.name,
            _benchmark=benchmark.name,
            _like=names,
        )

    def who_is_treated(self) -> Profile:
        """The means of the covariates and controls, by the rule's decision."""
        return Profile.of(self._record, self._record.study.covariates)

    def diagnostics(self) -> Diagnostics:
        """Propensities by arm, balance before and after weighting, and out-of-fold fit."""
        return Diagnostics.of(self._record, self._nuisances("diagnostics()"))

    def __repr__(self) -> str:
        title = self._record.vocabulary.title
        return f"<{type(self).__name__}: {title}, {self.nobs:,} rows. See summary().>"

    @property
    def _rows(self) -> Rows:
        """The rows with all that this rule's candidate reads."""
        return self._record.rows

    @property
    def _prices(self) -> Array | None:
        return None

    @property
    def _several(self) -> bool:
        return len(self._record.labels) > 2

    def _nuisances(self, asked: str) -> Nuisances:
        if self._record.scores.nuisances is None:
            raise UnavailableError(
                f"{asked} describes a treatment's assignment, so it needs policy()."
            )
        return self._record.scores.nuisances

    def _as_candidate(self, asker: "RuleResults", rows: Rows, key: str) -> tuple[Rows, Candidate]:
        """This rule on the rows of the results that ask for it."""
        if asker is not self:
            raise PolicyError("To compare with a given rule, pass that rule itself.")
        return rows, self._candidate

    def _read(self, rows: Rows, given: Any, key: str) -> tuple[Rows, Candidate]:
        if isinstance(given, RuleResults):
            return given._as_candidate(self, rows, key)
        record = self._record
        if record.ledger and isinstance(given, str) and given.strip().casefold() in AT_RANDOM:
            return rows, record.ledger.at_random(*self._as_candidate(self, rows, key))
        read = Given.read(record.scores, rows, given, key, record.vocabulary, record.budget)
        return self._vetted(read)

    def _vetted(self, given: Given) -> tuple[Rows, Candidate]:
        return given.rows, given.independent(NEW_ROWS)

    def _value(self, rows: Rows, rule: Candidate, benchmark: Candidate | None) -> Value:
        return replace(self._record.evaluation, rows=rows).value(rule, benchmark)

    def _by_method(self, value: Value) -> Value:
        return value.published() if self.method == "paper" else value

    def _gain(self, given: Any) -> tuple[Candidate, Value]:
        return self._against(*self._read(self._rows, self, "rule"), given)

    def _against(self, rows: Rows, rule: Candidate, given: Any) -> tuple[Candidate, Value]:
        if not is_best_arm(given):
            rows, benchmark = self._read(rows, given, "benchmark")
            return benchmark, self._value(rows, rule, benchmark)
        labels = self._record.labels
        arms, gains = zip(*(self._against(rows, rule, Always(x)) for x in labels), strict=True)
        least = LeastGain.among(gains)
        return replace(arms[least.best], name=f"{BEST_ARM} ({labels[least.best]})"), least

    def _test(self, benchmark: Candidate, gain: Value) -> BenchmarkTest:
        return BenchmarkTest(
            rule=self._candidate.name,
            benchmark=benchmark.name,
            gain=gain.plug_in.centre,
            se=gain.plug_in.se,
            statistic=gain.statistic,
            method=self.method,
            _calibrated=gain.pvalues(),
            _published=gain.published().pvalues() if gain.in_sample else None,
        )

    def _headline(self, alpha: float) -> list[tuple[ValueInterval, BenchmarkTest]]:
        """The gain over each constant rule, with its test."""
        check_alpha(alpha)
        words = ["nobody", BEST_ARM if self._several else "everyone"]
        if self._record.budgeted:
            words.append("random")
        lines = []
        for benchmark, gain in map(self._gain, words):
            name = sentence_case(benchmark.name)
            interval = ValueInterval.of(self._by_method(gain), alpha, title="", rule=name)
            lines.append((interval, self._test(benchmark, gain)))
        return lines

    def _details(self, alpha: float) -> Details:
        return Details(
            profile=Profile.of(self._record, self._record.study.policy),
            notes=(f"The rule was given ({self._candidate.name}), and nothing was learned here.",),
        )
