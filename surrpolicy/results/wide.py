"""What `highdim_policy`'s ``fit`` returns."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from surrpolicy.core.rows import weights
from surrpolicy.core.wide import standardisation
from surrpolicy.errors import PolicyError, check_alpha
from surrpolicy.report import numbers
from surrpolicy.report.tables import Panel
from surrpolicy.results.base import UnavailableError
from surrpolicy.results.policy_results import PolicyResults
from surrpolicy.results.summary import Details
from surrpolicy.results.wide_tables import Bounds, DescentPath
from surrpolicy.rules.wide.descent import Descent
from surrpolicy.rules.wide.geometry import Plane, trace
from surrpolicy.rules.wide.learner import WideFit
from surrpolicy.rules.wide.margin import Hyperplane

_LARGEST = 5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HighDimResults(PolicyResults):
    """`PolicyResults` with what the slides' estimators add.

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

    @property
    def params(self) -> pd.Series:
        """The coefficients of ``g``, in the units of the covariates or the random features."""
        function = self._fit.function
        if function.learned.coef is None:
            _unavailable("params", "a linear rule. See .classifier")
        return pd.Series(function.terms.in_own_units(function.learned.coef), function.names)

    @property
    def classifier(self) -> Any:
        """The fitted classifier, whose class 1 means treat. `term_names` names its columns."""
        if self._fit.function.learned.classifier is None:
            _unavailable("classifier", "a scikit-learn classifier as the solver")
        return self._fit.function.learned.classifier

    @property
    def term_names(self) -> list[str]:
        """The names of the columns that the solver saw."""
        return self._fit.function.names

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
        if not isinstance(plane := self._fit.function.learned.detail, Hyperplane):
            _unavailable("support_vectors", "solver='max-margin'")
        return pd.Series(plane.dual, self.scores.index, name="dual")[plane.dual > 0]

    def path(self) -> DescentPath:
        """The iterates of ``solver="gd"``, with ``frame``, ``params`` and ``plot()``.

        Examples
        --------
        >>> from surrpolicy import datasets, highdim_policy
        >>> res = highdim_policy("y ~ a | .", datasets.job_training(), solver="gd").fit()
        >>> list(res.path().frame.columns)
        ['loss', 'norm', 'margin', 'cosine']
        """
        function = self._fit.function
        if not isinstance(descent := function.learned.detail, Descent):
            _unavailable("path()", "solver='gd'")
        figures = trace(descent, self._fit.terms(self._learning.task), self._fit.gain)
        index = pd.Index(descent.steps, name="step")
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
        return Bounds.of(self._fit.geometry, self.nobs, alpha, vc_dimension)

    @property
    def _fit(self) -> WideFit:
        assert isinstance(self._learning.fit, WideFit)
        return self._learning.fit

    def _plane(self, name: str) -> Plane:
        return self._fit.geometry.plane or _unavailable(name, "a linear rule")

    def _details(self, alpha: float) -> Details:
        panels, key = self._largest(), ""
        if self._fit.geometry.plane is not None and self._record.study.clusters is None:
            bounds = self.bounds(alpha)
            panels, key = [*panels, bounds.panel()], bounds.note()
        return Details(panels=panels, key=key, notes=self._fit.notes)

    def _largest(self) -> list[Panel]:
        function, rows = self._fit.function, self._record.rows
        if function.learned.coef is None or function.terms.features is not None:
            return []
        _, sd = standardisation(rows.gather(function.columns), rows.gather(weights), centre=True)
        slopes = self.params.iloc[int(function.terms.intercept) :]
        per_sd = slopes.to_numpy() * sd
        largest = np.argsort(-np.abs(per_sd), kind="stable")[:_LARGEST]
        write = numbers.Precision.of(per_sd)
        cells = [
            [slopes.index[j], numbers.number(slopes.iloc[j]), write(per_sd[j])] for j in largest
        ]
        return [Panel(header=["Largest terms of g", "Coef.", "Per std. dev."], rows=cells)]


def _unavailable(name: str, need: str) -> NoReturn:
    raise UnavailableError(f"{name} needs {need}.")
