"""The model behind every front door that fits a sieve."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np

from surrpolicy.core import losses
from surrpolicy.core.rows import Block, Rows, Sums
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.data.redundancy import redundant
from surrpolicy.data.study import Study
from surrpolicy.errors import ConvergenceWarning, PolicyError, SeparationWarning, warn
from surrpolicy.paper.fit import Published, fit_published
from surrpolicy.report import numbers
from surrpolicy.results.base import Record
from surrpolicy.results.policy_results import PolicyResults
from surrpolicy.rules.sieve.budget import SPARE_FROM_TIES
from surrpolicy.rules.sieve.design import (
    ROWS_PER_TERM,
    Design,
    K,
    check_sieve_options,
    choose_sieve,
)
from surrpolicy.rules.sieve.fit import Curve, fit_calibrated
from surrpolicy.rules.sieve.leave_out import acting_mass
from surrpolicy.scores.problem import FitOptions, Method, Problem, check_study, study_notes
from surrpolicy.scores.scores import Scores, gain
from surrpolicy.scores.twins import with_sampling_odds


@dataclass(frozen=True, eq=False)
class RuleOptions:
    """The options that shape the rule. ``spelled_out`` are the formula's own interactions."""

    loss: str | losses.Loss
    k: K
    interactions: int | None
    budget: float | None
    spelled_out: tuple[frozenset[str], ...]


class PolicyModel:
    """A checked specification with its data. `fit` leaves it unchanged.

    Attributes
    ----------
    formula, endog_names, exog_names
        As in statsmodels.
    """

    def __init__(self, formula: str, study: Study, problem: Problem, rule: RuleOptions) -> None:
        check_sieve_options(rule.k, rule.interactions, [variable.name for variable in study.policy])
        budget = rule.budget
        if budget is not None and (
            isinstance(budget, bool) or not isinstance(budget, Real) or not 0 < budget <= 1
        ):
            raise PolicyError(
                f"budget={budget!r} must be a share above 0 and at most 1, such as 0.3."
            )
        check_study(study)
        self.formula = formula
        self.endog_names = problem.response
        self._study, self._problem, self._rule = study, problem, replace(rule, k=copy(rule.k))
        self._loss_name, self._loss = losses.resolve(rule.loss)
        self._design, self._left_out = self._choose_design(study)

    @property
    def exog_names(self) -> list[str]:
        """The names of the terms of ``g``."""
        return self._design.sieve.in_data_units()[0]

    def fit(
        self,
        method: Method = "calibrated",
        folds: int | None = None,
        repeats: int = 1,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> PolicyResults:
        """Learn the rule. The same call gives the same numbers.

        Parameters
        ----------
        method : {"calibrated", "paper"}, default "calibrated"
            ``"paper"`` follows Liu, Liu, Sasaki and Wan to the letter. Its tests reject too often
            when effects are small.
        folds : int, optional
            Cross-fitting folds: by default 5, or 2 for ``"paper"``.
        repeats : int, default 1
            The number of splits over which each row's scores are averaged.
        seed : int, default 0
            Drives the folds, the bootstraps, and any estimator whose ``random_state`` is unset.
        n_jobs : int, optional
            Threads. By default large data uses the machine's cores, up to eight.
        """
        options = FitOptions(method=method, folds=folds, repeats=repeats, seed=seed, n_jobs=n_jobs)
        if options.published and (self._rule.budget is not None or self._design.tuned):
            raise PolicyError("The paper has no budget= or k='auto'. Use method='calibrated'.")
        scored = self._problem.score(self._study, options)
        if not gain(scored.rows.sample).any() and not scored.rows.sum(_count_gains)[0]:
            raise PolicyError("Both actions pay the same on every row, so no rule beats another.")
        same = scored.study is self._study
        design, left_out = (
            (self._design, self._left_out) if same else self._choose_design(scored.study)
        )
        rows = design.on(with_sampling_odds(scored.rows))
        curve = self._fit_curve(rows, scored, design, options)
        record = Record(
            study=scored.study,
            rows=rows.derive(curve.decisions).without("design"),
            vocabulary=self._problem.vocabulary,
            labels=self._problem.labels,
            method=method,
            seed=seed,
            budget=self._rule.budget,
            price=curve.price,
            notes=(*scored.notes, *study_notes(scored.study)),
        )
        notes = (
            self._how(options, design, curve),
            *self._budget_notes(rows, curve),
            *left_out,
            *_hazards(curve),
        )
        return PolicyResults(
            model=self,
            _record=record,
            _design=design,
            _curve=curve,
            _fit_notes=notes,
            _bounds=scored.nuisances.bounds if scored.nuisances else None,
        )

    def __repr__(self) -> str:
        return f"<PolicyModel: {self.formula}, {self._study.rows.n:,} rows. Call fit().>"

    @single_threaded_blas
    def _choose_design(self, study: Study) -> tuple[Design, list[str]]:
        dropped = redundant(study.policy, study.rows)
        sieve = choose_sieve(
            [variable for variable in study.policy if variable.name not in dropped],
            study.rows.sample,
            k=self._rule.k,
            interactions=self._rule.interactions,
            spelled_out=self._rule.spelled_out,
            capacity=_capacity(study),
        )
        design = Design.of(sieve, study.rows, tuned=self._rule.k == "auto")
        names = [f"{name} ({reason})" for name, reason in dropped.items()] + list(design.left_out)
        more = f" and {len(names) - 6} more" if len(names) > 6 else ""
        notes = [f"Redundant and left out: {', '.join(names[:6])}{more}."] * bool(names)
        for axis in sieve.axes:
            if axis.knots and (ends := (axis.knots[0], axis.knots[-1])) != (
                axis.variable.low,
                axis.variable.high,
            ):
                low, high = map(numbers.number, ends)
                notes.append(f"Outliers of {axis.variable.name} are held within {low} to {high}.")
        return design, notes

    @single_threaded_blas
    def _fit_curve(self, rows: Rows, scored: Scores, design: Design, options: FitOptions) -> Curve:
        if options.published:
            return fit_published(
                rows, Published(loss=self._loss, origin=scored.origin), options.fold_count
            )
        return fit_calibrated(rows, self._loss, budget=self._rule.budget, roughness=design.tuning())

    def _how(self, options: FitOptions, design: Design, curve: Curve) -> str:
        method = "Calibrated method"
        if options.published:
            method = (
                "The paper's method, for replication (it overstates gains when effects are small)"
            )
        terms = f"{len(curve.coef)} terms" if len(curve.coef) > 1 else "1 term"
        if design.tuned:
            terms = f"{curve.effective_terms:.1f} effective terms of {len(curve.coef)}"
        return f"{method}, {self._loss_name} loss, k={self._rule.k} ({terms}), seed {options.seed}."

    def _budget_notes(self, rows: Rows, curve: Curve) -> list[str]:
        if (budget := self._rule.budget) is None:
            return []
        if not curve.price:
            return [f"The budget of {numbers.percent(budget)} does not bind."]
        notes = [
            f"The budget of {numbers.percent(budget)} binds, at a shadow price of "
            f"{numbers.number(curve.price)}."
        ]
        spare = budget - rows.sum(partial(acting_mass, curve.coef))[0] / rows.n
        ties = (
            "Rows that tie at its edge are all left out; a lottery among them could use the other "
            f"{numbers.percent(spare)}."
        )
        return notes + [ties] * int(spare > SPARE_FROM_TIES)


def _capacity(study: Study) -> tuple[int, str]:
    n, arms = study.rows.n, study.coding.arms
    limits = [(n // ROWS_PER_TERM, f"{n:,} rows")]
    if study.clusters is not None:
        limits.append((study.clusters - 1, f"{study.clusters:,} clusters"))
    if arms is not None and "outcome" in study.rows.sample:
        smaller = min(arms.n_treated, arms.n_control)
        limits.append((smaller, f"the {smaller:,} rows in the smaller arm of {arms.column!r}"))
    return min(limits)


def _count_gains(block: Block) -> Sums:
    return (np.count_nonzero(gain(block)),)


def _hazards(curve: Curve) -> list[str]:
    notes = []
    if curve.flat.size:
        notes.append(
            "The rows are separated: in some region one action wins on every row. The rule is "
            "usable, but has no standard errors or band there."
        )
        warn(notes[-1], SeparationWarning)
    if not curve.converged:
        notes.append("The solver did not converge. Lower k, or use another loss.")
        warn(notes[-1], ConvergenceWarning)
    return notes
