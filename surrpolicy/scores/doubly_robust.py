"""The welfare problem: payoffs are cross-fitted doubly robust scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Sums, take
from surrpolicy.data.arms import Arms
from surrpolicy.data.separation import most_telling
from surrpolicy.data.study import LEAST_ROWS, Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import OverlapWarning, PolicyError, warn
from surrpolicy.nuisance.folds import TUNING_FOLDS
from surrpolicy.nuisance.learner import ASSIGNMENT, expected, units_by_arm
from surrpolicy.nuisance.strata import has_both_arms, in_strata, whole
from surrpolicy.report import numbers, vocabulary
from surrpolicy.scores import stratified
from surrpolicy.scores.assignment import check_known_propensity
from surrpolicy.scores.cost import check_cost
from surrpolicy.scores.cross_fit import CrossFit, cross_fit
from surrpolicy.scores.overlap import (
    Survey,
    clipping_bounds,
    estimated,
    lacks_overlap,
    with_overlap,
)
from surrpolicy.scores.problem import FitOptions
from surrpolicy.scores.scorer import Scorer
from surrpolicy.scores.scores import Nuisances, Scores

LEAST_IN_ARM = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Welfare:
    """The options of `policy` that bear on the scores.

    ``cost`` and ``propensity`` are None where the rows have a column for them. ``propensity`` is
    also None where it is to be estimated. ``wide`` allows more covariates than rows.
    """

    response: str
    arms: Arms
    cost: float | None
    propensity: float | None
    minimize: bool
    trim: bool
    outcome_model: Any
    propensity_model: Any
    wide: bool = False

    @property
    def vocabulary(self) -> vocabulary.Vocabulary:
        """The words for treatments."""
        return vocabulary.treatment(self.response, minimize=self.minimize, costly=self.cost != 0)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The arms' labels, the control's first."""
        return self.arms.labels

    @property
    def cost_entries(self) -> Sequence[float | str]:
        """The cost of each arm but the control: a number, or the name of the rows' column."""
        return ["cost" if self.cost is None else self.cost]

    def check(self, study: Study, folds: int = 2) -> None:
        """Refuse a study that cannot be cross-fitted."""
        low, high = study.coding.tally.ranges["outcome"]
        if low == high:
            raise PolicyError(
                f"The outcome {self.response!r} is constant, so no rule beats another."
            )
        clustered = study.clusters is not None
        least = max(TUNING_FOLDS if clustered else LEAST_IN_ARM, folds)
        remedy = " Pool it, or list the others in treated=." if len(self.labels) > 2 else ""
        for label, count in zip(self.labels, _units(study), strict=True):
            if count < least:
                raise PolicyError(
                    f"The arm {self.arms.column} = {label!r} has {count} "
                    f"{'clusters' if clustered else 'rows'}, but cross-fitting needs at least "
                    f"{least}.{remedy}"
                )

    def check_given_columns(self, study: Study) -> None:
        """Refuse a known propensity or a cost that the assignment contradicts."""
        if self._known(study):
            check_known_propensity(study, self.propensity)
        if self.cost is None:
            check_cost(study)

    def score(self, study: Study, options: FitOptions) -> Scores:
        """Cross-fit the scores, on the rows with overlap if ``trim`` is set."""
        known, notes = self._known(study), []
        strata = None if options.published else stratified.find_strata(study, known=known)
        if strata is not None:
            notes.append(f"Rows are compared within the small strata of {strata.name}.")
            if not known:
                keep, lone = stratified.comparable(study, strata, trim=self.trim)
                study, notes = stratified.restricted(study, keep), notes + lone
        study, fit, scorer, more = self._scorer(study, strata, options)
        rows = fit.rows
        rows = (
            rows.derive(scorer) if strata is None else stratified.score(rows, scorer, known=known)
        )
        return Scores(
            study=study,
            rows=rows.without(expected(ASSIGNMENT)),
            labels=self.labels,
            nuisances=Nuisances(inverse_propensity=scorer.plain, models=fit.models),
            notes=[*self._describe(study, fit, options), *notes, *more, *fit.notes],
            origin=min(rows.sum(self._lowest_payoff)[0]) if options.published else 0.0,
        )

    def _scorer(
        self, study: Study, strata: Variable | None, options: FitOptions
    ) -> tuple[Study, CrossFit, Scorer, list[str]]:
        """The rows to score, their predictions, the step that scores them, and notes."""
        known, notes = self._known(study), []
        bounds = (0.0, 1.0) if known else _extremes(study)
        if self.trim:
            study, bounds, note = self._trim(study, strata, bounds, options)
            notes.append(note)
        targets = ["outcome"] if known else ["outcome", ASSIGNMENT]
        fit = self._cross_fit(study, strata, targets, options)
        rows, tilt = fit.rows, None
        if not known:
            survey = Survey.of(rows, _extremes(study), bounds)
            notes += self._check_overlap(survey, study, options)
            notes += stratified.one_armed_levels(study)
            tilt = None if options.published else survey.tilt
        scorer = Scorer(
            outcome_range=study.coding.tally.ranges["outcome"],
            bounds=bounds,
            sign=-1.0 if self.minimize else 1.0,
            cost=self.cost or 0.0,
            propensity=self.propensity,
            tilt=tilt,
        )
        return study, fit, scorer, notes

    def _known(self, study: Study) -> bool:
        return self.propensity is not None or "known_propensity" in study.rows.sample

    def _cross_fit(
        self, study: Study, strata: Variable | None, targets: list[str], options: FitOptions
    ) -> CrossFit:
        self.check(study, options.fold_count)
        rows = options.threaded(study.rows)
        if strata is not None:
            rows = in_strata(rows, strata.key, shares=ASSIGNMENT in targets)
        given = {"outcome": self.outcome_model, ASSIGNMENT: self.propensity_model}
        estimators = {target: given[target] for target in targets}
        return cross_fit(study, rows, estimators, options, strata=strata, wide=self.wide)

    def _trim(
        self,
        study: Study,
        strata: Variable | None,
        bounds: tuple[float, float],
        options: FitOptions,
    ) -> tuple[Study, tuple[float, float], str]:
        """The rows with overlap, the bounds for their propensities, and a note."""
        known, block = self._known(study), whole(study.rows)
        if known:
            propensity = block.get("known_propensity", np.full(study.rows.n, self.propensity))
        else:
            # Who is studied must not change with the seed.
            first = options if options.published else replace(options, seed=0, repeats=1)
            propensity = self._cross_fit(study, strata, [ASSIGNMENT], first).rows.gather(estimated)
        keep = with_overlap(propensity, bounds)
        if strata is not None and not known and keep.any():
            keep[keep] = has_both_arms(take(block, keep), block[strata.key][keep])
        note = self._trim_note(propensity[keep], block[ASSIGNMENT][keep])
        if not known and not keep.all():
            # The refit on fewer rows must not bring back the extremes that were trimmed.
            nearest = float(np.minimum(propensity, 1 - propensity)[keep].min())
            bounds = nearest, 1 - nearest
        return stratified.restricted(study, keep), bounds, note

    def _lowest_payoff(self, block: Block) -> Sums:
        outcome = -block["outcome"] if self.minimize else block["outcome"]
        return ([(outcome - block["treated"] * block.get("cost", self.cost)).min()],)

    def _check_overlap(self, survey: Survey, study: Study, options: FitOptions) -> list[str]:
        """Refuse many extreme propensities, and count those that were clipped."""
        clipped, extreme, bounds = survey.clipped, survey.extremes, survey.bounds
        outside = survey.extreme if options.published else max(survey.extreme, survey.deserted)
        if lacks_overlap(outside, n := study.rows.n):
            remedy = "Pass trim=True to keep the rows with overlap."
            if self.trim:
                remedy = "Trimming did not help: the covariates all but determine the treatment."
            cause = cause_of_extremes(study, study.rows.sample[ASSIGNMENT], outside / n)
            raise PolicyError(
                f"The arms of {self.arms.column!r} lack overlap: "
                f"{numbers.percent(outside / n)} of the rows have an estimated propensity "
                f"outside {extreme[0]:.3g} to {extreme[1]:.4g}, so nobody like them is in the "
                f"other arm.{cause} {remedy}"
            )
        if not clipped:
            return []
        limits = f"{bounds[0]:.3g} to {bounds[1]:.4g}"
        note = f"Clipped {clipped:,} of the propensities to lie within {limits}."
        if not self.trim:
            warn(f"{note} See diagnostics().", OverlapWarning)
        return [note]

    def _trim_note(self, propensity: Array, treated: Array) -> str:
        n_treated = int(treated.sum())
        if min(n_treated, len(treated) - n_treated) < LEAST_IN_ARM or len(treated) < LEAST_ROWS:
            raise PolicyError(
                f"The arms of {self.arms.column!r} lack overlap, and trimming leaves only "
                f"{n_treated} treated and {len(treated) - n_treated} control rows. The covariates "
                "all but determine the treatment."
            )
        return (
            f"Trimmed to propensities from {propensity.min():.3f} to {propensity.max():.3f}: the "
            f"results describe only those {len(treated):,} rows."
        )

    def _describe(self, study: Study, fit: CrossFit, options: FitOptions) -> list[str]:
        propensity = fit.models.get(ASSIGNMENT)
        if self._known(study):
            propensity = "known" if self.propensity is None else f"known ({self.propensity:.3g})"
        repeats = f" repeated {options.repeats} times" * (options.repeats > 1)
        return [
            *self._describe_arms(study),
            f"Outcome model: {fit.models['outcome']}; propensity: "
            f"{propensity}; {options.fold_count} folds{repeats}.",
        ]

    def _describe_arms(self, study: Study) -> list[str]:
        arms, terms = self.arms, study.coding.reader.numbers
        controls, treated = study.arms.counts
        cost = terms["cost"].name.rstrip("=") if self.cost is None else numbers.number(self.cost)
        return [
            f"Treated: {arms.column} = {arms.treated} ({treated:,} rows), against {arms.control} "
            f"({controls:,}).",
            *[f"Cost of treating: {cost}."] * (self.cost != 0),
        ]


def cause_of_extremes(study: Study, in_arm: Array, extreme: float) -> str:
    """Name a covariate that by itself accounts for most of the ``extreme`` share of rows."""
    name, settled = most_telling(study.covariates, study.rows.sample, in_arm)
    if settled.mean() < extreme / 2:
        return ""
    return f" {name!r} alone tells the arm of {numbers.percent(settled.mean())} of the rows."


def _extremes(study: Study) -> tuple[float, float]:
    weighed = "weight" in study.rows.sample
    (treated,) = study.rows.sum(_treated_mass) if weighed else study.arms.counts[1:]
    return clipping_bounds(treated / study.rows.n)


def _treated_mass(block: Block) -> Sums:
    return (block["weight"] @ block["treated"],)


def _units(study: Study) -> Sums:
    return study.arms.counts if study.clusters is None else study.rows.sum(units_by_arm)
