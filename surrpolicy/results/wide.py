"""What `highdim_policy`'s ``fit`` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from surrpolicy.core.blend import Blend
from surrpolicy.core.rows import Rows, weights
from surrpolicy.core.wide import standardisation
from surrpolicy.data.benchmarks import Benchmark
from surrpolicy.errors import PolicyError, check_alpha
from surrpolicy.evaluation.value import Value
from surrpolicy.report import numbers
from surrpolicy.results.base import ValueResults
from surrpolicy.results.benchmark_tests import BenchmarkTest
from surrpolicy.results.describe import Profile
from surrpolicy.results.diagnostics import Diagnostics
from surrpolicy.results.wide_tables import Bounds, DescentPath, HighDimSummary
from surrpolicy.rules.rule import PolicyRule
from surrpolicy.rules.wide.descent import Descent
from surrpolicy.rules.wide.geometry import Geometry, Plane, trace
from surrpolicy.rules.wide.held_out import agrees, held_out_value
from surrpolicy.rules.wide.margin import Hyperplane
from surrpolicy.rules.wide.rule import Function

_LARGEST = 5
_SIEVE_ONLY = {"band", "decision_map", "gain_curve", "coefficient_table"}
_SIEVE_ONLY |= {"bse", "tvalues", "pvalues", "conf_int", "cov_params"}


class UnavailableError(PolicyError, AttributeError):
    """A result that this kind of fit does not have. ``hasattr`` says False for it."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HighDimResults(ValueResults):
    """A rule learned from many covariates, with its value on held-out rows.

    `value_ci`, `test_against` and `value_table` score each fold by a rule that was trained
    without it, so ``estimate`` and ``held_out`` are one number. There are no bands, and no
    standard errors for the coefficients.

    Examples
    --------
    >>> from surrpolicy import datasets, highdim_policy
    >>> res = highdim_policy("y ~ a | .", datasets.job_training(), cost=774).fit()
    >>> list(res.params.index)
    ['Intercept', 'edu', 'earn']
    >>> res.decide({"edu": [9, 16], "earn": [0, 12000]}).tolist()
    [1, 0]
    """

    model: Any
    _function: Function
    _geometry: Geometry
    _propensity_bounds: tuple[float, float]
    _fit_notes: tuple[str, ...]

    @cached_property
    def rule(self) -> PolicyRule:
        """The rule alone. One that is linear in the covariates can be saved."""
        return self._function.rule(self._record.labels)

    @property
    def params(self) -> pd.Series:
        """The coefficients of ``g``, in the units of the covariates or the random features."""
        function = self._function
        if function.learned.coef is None:
            _unavailable("params", "a linear rule. See .classifier")
        return pd.Series(function.terms.in_own_units(function.learned.coef), function.names)

    @property
    def held_out_treated(self) -> pd.Series:
        """For each row used, the share of the rules trained without it that treat it."""
        table = self._record.study.table(
            self._record.rows, itemgetter("act_held_out"), ["act_held_out"]
        )
        return table["act_held_out"].rename("held_out_treated")

    @property
    def classifier(self) -> Any:
        """The fitted classifier, whose class 1 means treat. `term_names` names its columns."""
        if self._function.learned.classifier is None:
            _unavailable("classifier", "a scikit-learn classifier as the solver")
        return self._function.learned.classifier

    @property
    def term_names(self) -> list[str]:
        """The names of the columns that the solver saw."""
        return self._function.names

    @property
    def norm(self) -> float:
        """The length of the coefficients on the solver's terms, the intercept included."""
        return self._plane("norm").norm

    @property
    def margin(self) -> float:
        """The least distance from a row to the boundary; negative if some label is missed."""
        return self._plane("margin").margin

    @property
    def support_vectors(self) -> pd.Series:
        """The dual coefficient of each row that holds up the max-margin rule, by its index."""
        if not isinstance(plane := self._function.learned.detail, Hyperplane):
            _unavailable("support_vectors", "solver='max-margin'")
        study = self._record.study
        return pd.Series(plane.dual, study.data.index[study.kept], name="dual")[plane.dual > 0]

    def predict(self, data: Any = None) -> pd.Series:
        """``g`` for each row of ``data``, by default the model's.

        For ``solver="auto"`` it is a shrunken estimate of the gain from treatment, net of cost.
        Otherwise only its sign has a meaning.
        """
        return self._evaluate(data, decide=False)

    def decide(self, data: Any = None) -> pd.Series:
        """Each row's action in the data's own labels; missing where a covariate is missing."""
        return self._evaluate(data, decide=True)

    def path(self) -> DescentPath:
        """The iterates of ``solver="gd"``, with ``frame``, ``params`` and ``plot()``.

        Examples
        --------
        >>> from surrpolicy import datasets, highdim_policy
        >>> res = highdim_policy("y ~ a | .", datasets.job_training(), solver="gd").fit()
        >>> list(res.path().frame.columns)
        ['loss', 'norm', 'margin', 'cosine']
        """
        function, rows = self._function, self._record.rows
        if not isinstance(descent := function.learned.detail, Descent):
            _unavailable("path()", "solver='gd'")
        terms, steps = function.terms(rows.gather(function.columns)), descent.steps
        figures = trace(descent, terms, rows.gather(itemgetter("training_gain")))
        index = pd.Index(steps, name="step")
        return DescentPath(
            _frame=pd.DataFrame(figures, index),
            _params=pd.DataFrame(function.terms.in_own_units(descent.coef), index, function.names),
        )

    def bounds(self, alpha: float = 0.05, vc_dimension: float | None = None) -> Bounds:
        """The generalisation bounds of Wu (2026), and whether each is vacuous.

        Parameters
        ----------
        alpha : float, default 0.05
            The probability that a bound fails.
        vc_dimension : float, optional
            By default the number of terms, or the margin's bound if that is less. A classifier
            has no default.

        Examples
        --------
        >>> from surrpolicy import datasets, highdim_policy
        >>> res = highdim_policy("y ~ a | .", datasets.job_training()).fit()
        >>> res.bounds().vc_dimension
        3
        """
        check_alpha(alpha)
        if self._record.study.clusters is not None:
            raise PolicyError("The bounds need independent rows, so cluster= rules them out.")
        return Bounds.of(self._geometry, self.nobs, alpha, vc_dimension)

    def diagnostics(self) -> Diagnostics:
        """Propensities by arm, balance before and after weighting, and out-of-fold fit."""
        return Diagnostics.of(self._record, self._propensity_bounds)

    def summary(self, alpha: float = 0.05) -> HighDimSummary:
        """The held-out gains and their tests, the largest terms, the bounds and the fit."""
        record, words = self._record, self._record.vocabulary
        held_out = float(np.average(self.held_out_treated, weights=record.rows.gather(weights)))
        bounded = self._geometry.plane is not None and record.study.clusters is None
        return HighDimSummary(
            _title=words.title,
            _lead=f'The rule says "{words.act}" for {numbers.percent(self.share_treated)} of its '
            f"{self.nobs:,} rows, and for {numbers.percent(held_out)} when they are held out.",
            _headline=self._headline(alpha),
            _largest=self._largest(),
            _bounds=self.bounds(alpha) if bounded else None,
            _notes=(
                f"A gain is the {words.gain}, with each fold decided by a rule trained without "
                "it. A small p-value says that the rule beats that benchmark.",
                " ".join(
                    [self._fit_notes[0], *self._outcome(), *self._fit_notes[1:], *record.notes]
                ),
            ),
        )

    def who_is_treated(self) -> Profile:
        """The means of the covariates and controls, by the rule's decision."""
        return Profile.of(self._record, self._record.study.covariates)

    def __getattr__(self, name: str) -> Any:
        if name in _SIEVE_ONLY:
            raise UnavailableError(
                f"highdim_policy has no {name}: nothing of the kind is valid for a penalised or "
                "interpolating rule. Use value_ci() and test_against(), or policy() on a few "
                "covariates."
            )
        return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        title = self._record.vocabulary.title
        return f"<HighDimResults: {title}, {self.nobs:,} rows. See summary().>"

    def _plane(self, name: str) -> Plane:
        return self._geometry.plane or _unavailable(name, "a linear rule")

    def _evaluate(self, data: Any, *, decide: bool) -> pd.Series:
        own = data is None
        frame = self._record.study.data if own else data
        return self.rule.evaluate(frame, decide=decide, lenient=own)

    def _largest(self) -> pd.DataFrame | None:
        function, rows = self._function, self._record.rows
        if function.learned.coef is None or function.terms.features is not None:
            return None
        _, sd = standardisation(rows.gather(function.columns), rows.gather(weights), centre=True)
        slopes = self.params.iloc[int(function.terms.intercept) :]
        frame = pd.DataFrame({"coef": slopes, "per_sd": slopes * sd})
        return frame.iloc[np.argsort(-frame["per_sd"].abs().to_numpy(), kind="stable")[:_LARGEST]]

    def _outcome(self) -> list[str]:
        """What the solver found."""
        detail = self._function.learned.detail
        if isinstance(detail, Blend):
            return [
                f"The Lasso's share is {detail.lasso_share:.0%}, and there are "
                f"{detail.effective_terms:,.1f} effective terms."
            ]
        if detail is None:
            return []
        size = f"margin {self.margin:.3g}, norm {self.norm:.3g}"
        if isinstance(detail, Hyperplane):
            return [f"It has {len(self.support_vectors):,} support vectors, {size}."]
        steps = f"{detail.steps[-1]:,} steps"
        if self.margin > 0:
            return [f"After {steps} it separates the labels: {size}."]
        if detail.converged:
            return [f"It converged within {steps}, to norm {self.norm:.3g}."]
        return [f"It stopped after {steps} at norm {self.norm:.3g}, with the loss still falling."]

    def _is_own_rule(self, given: Any) -> bool:
        """Whether this is the fit's rule or a copy, which must not be valued in sample."""
        if not isinstance(given, PolicyRule) or given.columns != self.rule.columns:
            return False
        g = given.evaluate(self._record.study.data, decide=False, lenient=True)
        alike = given.labels != self.rule.labels[::-1]
        return alike and np.allclose(g, self.predict(), rtol=1e-9, atol=0, equal_nan=True)

    def _attach(self, rows: Rows, given: Any, key: str) -> tuple[Rows, Benchmark]:
        rows, benchmark = super()._attach(rows, given, key)
        return rows, replace(benchmark, key="act_held_out") if benchmark.key == "act" else benchmark

    def _learned_value(self, rows: Rows, benchmark: Benchmark | None) -> Value:
        return held_out_value(rows, benchmark)

    def _test(self, rows: Rows, benchmark: Benchmark, gain: Value) -> BenchmarkTest:
        test = replace(super()._test(rows, benchmark, gain), _published=None)
        return replace(test, _calibrated=(1.0, 1.0, 1.0)) if agrees(rows, benchmark) else test


def _unavailable(name: str, need: str) -> NoReturn:
    raise UnavailableError(f"{name} needs {need}.")
