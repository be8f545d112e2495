"""The default kind of rule: a surrogate loss minimised over a sieve."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from surrpolicy.core import losses
from surrpolicy.core.rows import Array, Rows
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.data.separation import most_telling
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import ConvergenceWarning, PolicyError, SeparationWarning, listing, warn
from surrpolicy.report import numbers
from surrpolicy.rules.learner import Task, informative, left_out_note
from surrpolicy.rules.sieve.arms.fit import ArmsFit
from surrpolicy.rules.sieve.design import (
    MOST_TERMS,
    ROWS_PER_TERM,
    Design,
    K,
    check_sieve_options,
    choose_sieve,
)
from surrpolicy.rules.sieve.fit import Minimum, SieveFit, fit_surrogate
from surrpolicy.rules.sieve.terms import Sieve
from surrpolicy.scores.scores import gain


@dataclass(frozen=True, kw_only=True, eq=False)
class SieveLearner:
    """The options that shape the sieve. ``spelled_out`` are the formula's own interactions."""

    loss_name: str
    loss: losses.Surrogate
    k: K | None
    interactions: int | None
    spelled_out: tuple[frozenset[str], ...]

    @classmethod
    def checked(
        cls,
        study: Study,
        loss: str | losses.Loss,
        k: K | None,
        interactions: int | None,
        spelled_out: tuple[frozenset[str], ...],
    ) -> "SieveLearner":
        """The learner, if its options mean something and the study can carry its terms."""
        names = [variable.name for variable in study.policy]
        check_sieve_options("auto" if k is None else k, interactions, names)
        name, function = losses.resolve(loss)
        if study.action_count > 2 and not isinstance(loss, str):
            raise PolicyError(
                f"With several arms, loss= must be one of {listing(losses.NAMED)}: another loss "
                "may not order the arms rightly."
            )
        learner = cls(
            loss_name=name,
            loss=function,
            k=copy(k),
            interactions=interactions,
            spelled_out=spelled_out,
        )
        learner._sieve(study, study.rows, informative(study.policy, study.rows)[0])
        return learner

    @single_threaded_blas
    def design(self, study: Study, rows: Rows, variables: Sequence[Variable]) -> Design:
        """The sieve's terms on these rows."""
        return Design.of(self._sieve(study, rows, variables), rows, tuned=self._size == "auto")

    def learn(self, task: Task) -> SieveFit:
        """See `Learner`."""
        design = self.design(task.scores.study, task.rows, task.variables)
        if len(task.scores.labels) > 2:
            fit: SieveFit = ArmsFit.learn(task, design, self.loss)
        else:
            fit = SieveFit.of(task, design, self.minimise(task, design))
        minimum = fit.minimum
        count = len(minimum.solution.coef)
        terms = f"{count} terms" if count > 1 else "1 term"
        if design.tuned:
            terms = f"{minimum.solution.effective_terms:.1f} effective terms of {count}"
        how = f"{self.method}, {self.loss_name} loss, k={self._size} ({terms}), seed {task.seed}."
        notes = (how, *_design_notes(design), *_hazards(task, design, minimum))
        return replace(fit, notes=notes)

    @property
    def method(self) -> str:
        """The method, in the summary's words."""
        return "Calibrated method"

    def minimise(self, task: Task, design: Design) -> Minimum:
        """The coefficients and their covariance."""
        return fit_surrogate(task, design, self.loss)

    @property
    def _size(self) -> K:
        return "auto" if self.k is None else self.k

    def _sieve(self, study: Study, rows: Rows, variables: Sequence[Variable]) -> Sieve:
        return choose_sieve(
            variables,
            rows.sample,
            k=self._size,
            interactions=self.interactions,
            spelled_out=self.spelled_out,
            capacity=_capacity(study, rows.n),
        )


def _capacity(study: Study, n: int) -> tuple[int, str]:
    arms, count = study.coding.arms, study.action_count
    limits = [(n // ROWS_PER_TERM, f"{n:,} rows")]
    if study.clusters is not None:
        limits.append((study.clusters - 1, f"{study.clusters:,} clusters"))
    if arms is not None and "outcome" in study.rows.sample:
        fewest, least = min(arms.counts), "smaller" if count == 2 else "smallest"
        limits.append((fewest, f"the {fewest:,} rows in the {least} arm of {arms.column!r}"))
    if count > 2:
        limits.append((MOST_TERMS // (count - 1), f"a sieve for each of {count} actions"))
        limits.append((n // (2 * count), f"{n:,} rows with {count} actions"))
    return min(limits)


def _design_notes(design: Design) -> list[str]:
    notes = left_out_note(design.left_out)
    for axis in design.sieve.axes:
        variable = axis.variable
        if axis.knots and (axis.knots[0], axis.knots[-1]) != (variable.low, variable.high):
            low, high = map(numbers.number, (axis.knots[0], axis.knots[-1]))
            notes.append(f"Outliers of {variable.name} are held within {low} to {high}.")
    return notes


def _separating(task: Task, design: Design, flat: Array) -> str:
    """The covariate that marks out most of the separated rows, or else all the covariates."""
    sample = task.rows.sample
    reach = np.abs(design(sample)["design"] @ flat).max(axis=1)
    separated = reach > 1e-3 * reach.max()
    name, settled = most_telling(task.variables, sample, gain(sample) > 0)
    if 2 * np.count_nonzero(settled & separated) > np.count_nonzero(separated):
        return repr(name)
    return listing(variable.name for variable in task.variables) or "the data"


def _hazards(task: Task, design: Design, minimum: Minimum) -> list[str]:
    notes = []
    if (flat := minimum.estimate.flat).size:
        finding = "the covariates one action is the worst"
        if len(task.scores.labels) == 2:
            finding = f"{_separating(task, design, flat)} one action wins"
        notes.append(
            f"The rows are separated: in some region of {finding} on every row. The rule is "
            "usable, but has no standard errors or band there."
        )
        warn(notes[-1], SeparationWarning)
    if not minimum.solution.converged:
        notes.append("The solver did not converge. Lower k, or use another loss.")
        warn(notes[-1], ConvergenceWarning)
    return notes
