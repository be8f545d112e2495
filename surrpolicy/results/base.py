"""What any learned rule is worth, from per-row payoffs and decisions."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, overload

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows, Sums, weighted
from surrpolicy.core.streams import stream
from surrpolicy.data.benchmarks import Benchmark, Benchmarks
from surrpolicy.data.study import LEAST_ROWS, Study
from surrpolicy.errors import PolicyError, check_alpha
from surrpolicy.evaluation.value import Value, fixed_level, fixed_value, learned_value, steadiest
from surrpolicy.report.vocabulary import Vocabulary, sentence_case
from surrpolicy.results.benchmark_tests import BenchmarkTest, BenchmarkTests
from surrpolicy.results.value import ValueInterval, ValueTable
from surrpolicy.rules.sieve.budget import SPARE_FROM_TIES
from surrpolicy.rules.sieve.sign_flip import right_pvalue
from surrpolicy.scores.scores import payoffs

_MOST_BENCHMARKS = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Record:
    """A fit's rows, with ``psi1``, ``psi0``, ``act`` and ``act_held_out``, and how they came about.

    ``labels`` are the actions as the data spells them: not acting, then acting. ``price`` is the
    budget's shadow price. ``notes`` are sentences for the summary.
    """

    study: Study
    rows: Rows
    vocabulary: Vocabulary
    labels: tuple[Any, Any]
    method: str
    seed: int
    budget: float | None = None
    price: float = 0.0
    notes: tuple[str, ...] = ()

    def leaves_budget(self, share: float) -> bool:
        """Whether a budget binds, yet ties at its edge keep a rule with this share under it."""
        return self.price > 0 and (self.budget or 0.0) - share > SPARE_FROM_TIES

    def rng(self, purpose: str) -> np.random.Generator:
        """The seed's stream for one purpose, the same on every call."""
        return stream(self.seed, purpose)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValueResults:
    """The value of a learned rule, and tests against benchmarks."""

    _record: Record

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
        """Each used row's payoff if we act, ``psi1``, and if we do not, ``psi0``."""
        return self._record.study.table(self._record.rows, payoffs, ["psi0", "psi1"])[
            ["psi1", "psi0"]
        ]

    @cached_property
    def share_treated(self) -> float:
        """The weighted share of the rows used on which the rule acts."""
        return min(float(self._record.rows.sum(_acting)[0] / self.nobs), 1.0)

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
            Value this rule, which must not have been chosen on these rows, in place of the learned
            one.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> effect = res.value_ci(rule="everyone", relative_to="nobody")
        >>> effect.lower < 1200 < effect.upper
        True
        """
        check_alpha(alpha)
        rows, benchmark, words = self._record.rows, None, self._record.vocabulary
        title = f"Value: {words.value}"
        if relative_to is not None:
            rows, benchmark = self._attach(rows, relative_to, "benchmark")
            title = f'Gain over "{benchmark.name}": {words.gain}'
        name = "learned rule"
        if self._is_own_rule(relative_to) and not (rule is None or self._is_own_rule(rule)):
            raise PolicyError(
                "The learned rule is not a fixed benchmark. Swap rule= and relative_to=."
            )
        if rule is not None and not self._is_own_rule(rule):
            rows, given = self._attach(rows, rule, "rule")
            value, name = self._by_method(fixed_value(rows, given, benchmark)), given.name
        else:
            value = self._hedged(self._guarded_value(rows, benchmark), rows, benchmark)
        return ValueInterval.of(value, alpha, title=title, rule=name)

    @overload
    def test_against(self, benchmark: list[Any] | tuple[Any, ...]) -> BenchmarkTests: ...
    @overload
    def test_against(self, benchmark: Any) -> BenchmarkTest: ...
    def test_against(self, benchmark: Any) -> BenchmarkTest | BenchmarkTests:
        """Test whether the learned rule is worth more than a benchmark.

        Parameters
        ----------
        benchmark : benchmark or list of benchmarks
            ``"everyone"``, ``"nobody"``, ``"random"`` (half the rows, or the budget's share), a
            probability, a condition such as ``"edu < 12"``, a boolean vector, a function of the
            data, or a `PolicyRule`. A list gives one table.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training(), cost=774).fit()
        >>> list(res.test_against(["everyone", "edu < 12"]).frame.index)
        ['treat everyone', 'edu < 12']
        """
        several = isinstance(benchmark, list | tuple) and not _is_vector(benchmark)
        given = list(benchmark) if several else [benchmark]
        if not 0 < len(given) <= _MOST_BENCHMARKS:
            raise PolicyError(f"Give from 1 to {_MOST_BENCHMARKS} benchmarks, not {len(given):,}.")
        rows, benchmarks = self._record.rows, []
        for index, entry in enumerate(given):
            rows, read = self._attach(rows, entry, f"benchmark{index}")
            benchmarks.append(read)
        tests = list(map(partial(self._test, rows), benchmarks, self._gains(rows, benchmarks)))
        return BenchmarkTests(tuple(tests)) if several else tests[0]

    def value_table(self, alpha: float = 0.05) -> ValueTable:
        """The gains over never acting of the learned rule, always acting and acting at random.

        Examples
        --------
        >>> from surrpolicy import datasets, policy
        >>> res = policy("y ~ a | edu + earn", datasets.job_training()).fit()
        >>> list(res.value_table().frame.index)
        ['learned rule', 'treat everyone', 'random']
        """
        rules = (None, "everyone", "random")
        return ValueTable(intervals=tuple(self.value_ci(alpha, "nobody", rule) for rule in rules))

    def _attach(self, rows: Rows, given: Any, key: str) -> tuple[Rows, Benchmark]:
        if self._is_own_rule(given):
            return rows, Benchmark(name="learned rule", key="act")
        words, budget = self._record.vocabulary, self._record.budget
        random = ("random", 0.5) if budget is None else (f"random ({budget:.3g})", budget)
        named = {"everyone": (words.everyone, 1.0), "nobody": (words.nobody, 0.0), "random": random}
        named |= {entry[0].casefold(): entry for entry in named.values()}
        reader = Benchmarks(study=self._record.study, named=named, labels=self._record.labels)
        return reader.attach(rows, given, key)

    def _is_own_rule(self, given: Any) -> bool:
        return False

    def _learned_value(self, rows: Rows, benchmark: Benchmark | None) -> Value:
        record = self._record
        value = learned_value(rows, benchmark, price=record.price, budget=record.budget or 1.0)
        return self._by_method(value)

    def _hedged(self, value: Value, rows: Rows, benchmark: Benchmark | None) -> Value:
        """The value, claiming no more than a lottery's unless the choice of cells beats one.

        Among a few cells the rule picks the luckiest, and leaving out one row seldom undoes that.
        """
        if not (value.bracketed and self._record.leaves_budget(self.share_treated)):
            return value
        lottery = fixed_value(rows, self._lottery, benchmark)
        return replace(value, hedges=((lottery.span(lottery.estimate), self._lottery_pvalue),))

    @property
    def _lottery(self) -> Benchmark:
        return Benchmark(name="lottery", chance=self.share_treated)

    @cached_property
    def _lottery_pvalue(self) -> float:
        return self._gains(self._record.rows, [self._lottery])[0].flip_pvalue or 0.0

    def _by_method(self, value: Value) -> Value:
        return value.plug_in() if self.method == "paper" else value

    def _null_statistics(self, rows: Rows, benchmarks: list[Benchmark]) -> Array | None:
        """Draws of each benchmark's statistic under its null, or None if the plain t is right."""
        return None

    def _guarded_value(self, rows: Rows, benchmark: Benchmark | None) -> Value:
        """The learned rule's value, with the sign-flip test that limits its interval."""
        value, null = self._learned_value(rows, benchmark), 0.0
        level = benchmark is None
        if level and "propensity" not in rows.sample:
            # With observed payoffs a level can be nothing but the gain over some coin.
            benchmark = self._attach(rows, steadiest(rows.sample), "")[1]
            null = fixed_level(rows, benchmark)
        # The test matters only if the interval excludes its null at some allowed alpha.
        if benchmark is None or not value.bracketed or value.pvalues(null)[2] >= 0.25:
            return value
        (gain,) = (
            self._gains(rows, [benchmark]) if level else self._tested(rows, [benchmark], [value])
        )
        return replace(value, flip_pvalue=gain.flip_pvalue, flip_null=null)

    def _gains(self, rows: Rows, benchmarks: list[Benchmark]) -> list[Value]:
        values = [self._learned_value(rows, benchmark) for benchmark in benchmarks]
        return self._tested(rows, benchmarks, values)

    def _tested(self, rows: Rows, benchmarks: list[Benchmark], values: list[Value]) -> list[Value]:
        if (null := self._null_statistics(rows, benchmarks)) is None:
            return values
        return [
            replace(value, flip_pvalue=right_pvalue(value.statistic, draws))
            if value.se > 0 or value.estimate
            else value
            for value, draws in zip(values, null, strict=True)
        ]

    def _test(self, rows: Rows, benchmark: Benchmark, gain: Value) -> BenchmarkTest:
        return BenchmarkTest(
            benchmark=benchmark.name,
            gain=gain.estimate,
            se=gain.se,
            statistic=gain.statistic,
            method=self.method,
            _calibrated=gain.calibrated_pvalues(),
            _published=gain.plug_in_pvalues(),
        )

    def _headline(self, alpha: float) -> list[tuple[ValueInterval, BenchmarkTest]]:
        """The gain over each constant rule, with its test."""
        check_alpha(alpha)
        rows = self._record.rows
        words = ["nobody", "everyone", *(["random"] if self._record.budget else [])]
        benchmarks = [self._attach(rows, word, "")[1] for word in words]
        gains = zip(self._gains(rows, benchmarks), benchmarks, strict=True)
        values = [self._hedged(value, rows, benchmark) for value, benchmark in gains]
        intervals = [
            ValueInterval.of(value, alpha, title="", rule=sentence_case(benchmark.name))
            for benchmark, value in zip(benchmarks, values, strict=True)
        ]
        return list(zip(intervals, map(partial(self._test, rows), benchmarks, values), strict=True))


def _acting(block: Block) -> Sums:
    return (weighted(block, block["act"]).sum(),)


def _is_vector(values: list[Any] | tuple[Any, ...]) -> bool:
    if len(values) > _MOST_BENCHMARKS:
        return True
    numeric = all(isinstance(value, Real | np.bool_) for value in values)
    return numeric and len(values) >= LEAST_ROWS and set(values) <= {0, 1}
