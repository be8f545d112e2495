"""The welfare problem: payoffs are cross-fitted doubly robust scores."""

from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums
from surrpolicy.core.streams import stream
from surrpolicy.data.arms import Arms
from surrpolicy.data.plain import plain_table
from surrpolicy.data.redundancy import redundant
from surrpolicy.data.study import LEAST_ROWS, Study
from surrpolicy.errors import OverlapWarning, PolicyError, warn
from surrpolicy.nuisance.aipw import Learners, cross_fit
from surrpolicy.nuisance.features import Features
from surrpolicy.nuisance.folds import TUNING_FOLDS
from surrpolicy.nuisance.strata import ROW_RANK, with_row_ranks
from surrpolicy.nuisance.unpenalised import Unpenalised
from surrpolicy.report import numbers, vocabulary
from surrpolicy.scores.assignment import check_known_propensity, units_by_arm
from surrpolicy.scores.cost import check_cost
from surrpolicy.scores.overlap import clipping_bounds, lacks_overlap, with_overlap
from surrpolicy.scores.problem import FitOptions, check_study
from surrpolicy.scores.scorer import Scorer
from surrpolicy.scores.scores import Nuisances, Scores

_LEAST_IN_ARM = 10
_WITHIN_CLUSTERS = "A category marks out the clusters, so the nuisances' folds go by row."
_FEW_ROWS = (
    "An arm is too small to adjust fully for so many covariates, so unless the treatment was "
    "randomised some confounding may remain."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Welfare:
    """The options of `policy` that bear on the scores.

    ``cost`` and ``propensity`` are None where the rows have a column for them. ``propensity`` is
    also None where it is to be estimated.
    """

    DEFAULTS: ClassVar[tuple[str, str]] = "Lasso", "Lasso logit"

    response: str
    arms: Arms
    cost: float | None
    propensity: float | None
    minimize: bool
    trim: bool
    outcome_model: Any
    propensity_model: Any

    @property
    def vocabulary(self) -> vocabulary.Vocabulary:
        """The words for treatments."""
        return vocabulary.treatment(self.response, minimize=self.minimize, costly=self.cost != 0)

    @property
    def labels(self) -> tuple[Any, Any]:
        """The control's label and the treatment's."""
        return self.arms.control, self.arms.treated

    def check(self, study: Study, folds: int = 2) -> None:
        """Refuse a study that cannot be cross-fitted."""
        low, high = study.coding.tally.ranges["outcome"]
        if low == high:
            raise PolicyError(
                f"The outcome {self.response!r} is constant, so no rule beats another."
            )
        clustered = study.clusters is not None
        least = max(TUNING_FOLDS if clustered else _LEAST_IN_ARM, folds)
        for label, count in zip(self.labels, _units(study), strict=True):
            if count < least:
                raise PolicyError(
                    f"The arm {self.arms.column} = {label!r} has {count} "
                    f"{'clusters' if clustered else 'rows'}, but cross-fitting needs at least "
                    f"{least}."
                )

    def check_given_columns(self, study: Study) -> None:
        """Refuse a known propensity or a cost that the assignment contradicts."""
        if self._known(study):
            check_known_propensity(study, self.propensity)
        if self.cost is None:
            check_cost(study)

    def score(self, study: Study, options: FitOptions) -> Scores:
        """Cross-fit the scores, on the rows with overlap if ``trim`` is set."""
        rows, scorer, learners = self._cross_fit(study, options)
        notes = []
        if self.trim:
            propensity = rows.gather(itemgetter("propensity"))
            keep = with_overlap(propensity, scorer.bounds)
            notes.append(
                self._trim_note(propensity[keep], rows.gather(itemgetter("treated"))[keep])
            )
            if not keep.all():
                study = study.restrict(keep)
                check_study(study)
                # The refit on fewer rows must not bring back the extremes that were trimmed.
                nearest = float(np.minimum(propensity, 1 - propensity)[keep].min())
                rows, scorer, learners = self._cross_fit(study, options, (nearest, 1 - nearest))
        if not self._known(study):
            notes += self._check_overlap(rows, _extremes(study), scorer.bounds)
        if learners.free.exposed:
            notes.append(_FEW_ROWS)
        if ROW_RANK in rows.sample:
            notes.append(_WITHIN_CLUSTERS)
        origin = min(rows.sum(self._lowest_payoff)[0]) if options.published else 0.0
        notes = [*self._describe(study, options), *notes]
        # With every predicted outcome held at zero, the doubly robust score is the plain one.
        plain = replace(scorer, outcome_range=(0, 0))
        nuisances = Nuisances(bounds=scorer.bounds, inverse_propensity=plain)
        return Scores(
            study=study,
            rows=rows,
            labels=self.labels,
            nuisances=nuisances,
            notes=notes,
            origin=origin,
        )

    def _known(self, study: Study) -> bool:
        return self.propensity is not None or "known_propensity" in study.rows.sample

    def _learners(self, study: Study, rows: Rows, options: FitOptions) -> Learners:
        dropped = redundant(study.covariates, rows)
        variables = [variable for variable in study.covariates if variable.name not in dropped]
        known = self._known(study)
        defaults = self.outcome_model is None or (self.propensity_model is None and not known)
        features = Features.learn(variables if defaults else [], rows, rich=not options.published)
        linear = [] if options.published or self.outcome_model is not None else features.linear
        units = _sizes(study) if ROW_RANK in rows.sample else _units(study)
        users = self.outcome_model is not None or self.propensity_model is not None
        return Learners(
            features=features,
            known_propensity=known,
            free=Unpenalised.afford(linear, units, confounded=not known),
            outcome_model=self.outcome_model,
            propensity_model=self.propensity_model,
            table=plain_table(study.covariates, rows) if users else None,
        )

    def _cross_fit(
        self, study: Study, options: FitOptions, bounds: tuple[float, float] | None = None
    ) -> tuple[Rows, Scorer, Learners]:
        self.check(study, options.fold_count)
        categories = [variable.key for variable in study.covariates if variable.levels]
        rows, known = with_row_ranks(options.threaded(study.rows), categories), self._known(study)
        learners = self._learners(study, rows, options)
        splits = [
            cross_fit(rows, learners, options.fold_count, rng, whole=options.published)
            for rng in stream(options.seed, "folds").spawn(options.repeats)
        ]
        scorer = Scorer(
            splits=splits,
            features=learners.features,
            outcome_range=study.coding.tally.ranges["outcome"],
            bounds=(0.0, 1.0) if known else bounds or _extremes(study),
            sign=-1.0 if self.minimize else 1.0,
            cost=self.cost or 0.0,
            propensity=self.propensity,
            whole=options.published,
        )
        return rows.derive(scorer), scorer, learners

    def _lowest_payoff(self, block: Block) -> Sums:
        outcome = -block["outcome"] if self.minimize else block["outcome"]
        return ([(outcome - block["treated"] * block.get("cost", self.cost)).min()],)

    def _check_overlap(
        self, rows: Rows, extreme: tuple[float, float], bounds: tuple[float, float]
    ) -> list[str]:
        """Refuse many propensities beyond ``extreme``, and count those clipped to ``bounds``."""
        outside, clipped = rows.sum(partial(_count_outside, [extreme, bounds]))
        if lacks_overlap(outside, rows.n):
            remedy = "Pass trim=True to keep the rows with overlap."
            if self.trim:
                remedy = "Trimming did not help: the covariates all but determine the treatment."
            raise PolicyError(
                f"The arms of {self.arms.column!r} lack overlap: "
                f"{numbers.percent(outside / rows.n)} of the rows have an estimated propensity "
                f"outside {extreme[0]:.3g} to {extreme[1]:.4g}, so nobody like them is in the "
                f"other arm. {remedy}"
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
        if min(n_treated, len(treated) - n_treated) < _LEAST_IN_ARM or len(treated) < LEAST_ROWS:
            raise PolicyError(
                f"The arms of {self.arms.column!r} lack overlap, and trimming leaves only "
                f"{n_treated} treated and {len(treated) - n_treated} control rows. The covariates "
                "all but determine the treatment."
            )
        return (
            f"Trimmed to propensities from {propensity.min():.3f} to {propensity.max():.3f}: the "
            f"results describe only those {len(treated):,} rows."
        )

    def _describe(self, study: Study, options: FitOptions) -> list[str]:
        arms, terms = self.arms, study.coding.reader.numbers
        controls, treated = _sizes(study)
        propensity = _model_name(self.propensity_model, self.DEFAULTS[1])
        if self._known(study):
            propensity = "known" if self.propensity is None else f"known ({self.propensity:.3g})"
        repeats = f" repeated {options.repeats} times" * (options.repeats > 1)
        cost = terms["cost"].name.rstrip("=") if self.cost is None else numbers.number(self.cost)
        return [
            f"Treated: {arms.column} = {arms.treated} ({treated:,} rows), against {arms.control} "
            f"({controls:,}).",
            *[f"Cost of treating: {cost}."] * (self.cost != 0),
            f"Outcome model: {_model_name(self.outcome_model, self.DEFAULTS[0])}; propensity: "
            f"{propensity}; {options.fold_count} folds{repeats}.",
        ]


def _sizes(study: Study) -> tuple[int, int]:
    return study.arms.n_control, study.arms.n_treated


def _extremes(study: Study) -> tuple[float, float]:
    weighed = "weight" in study.rows.sample
    (treated,) = study.rows.sum(_treated_mass) if weighed else (study.arms.n_treated,)
    return clipping_bounds(treated / study.rows.n)


def _treated_mass(block: Block) -> Sums:
    return (block["weight"] @ block["treated"],)


def _units(study: Study) -> Sums:
    return _sizes(study) if study.clusters is None else study.rows.sum(units_by_arm)


def _model_name(estimator: Any, default: str) -> str:
    return default if estimator is None else type(estimator).__name__


def _count_outside(ranges: list[tuple[float, float]], block: Block) -> Sums:
    chance = block["propensity"]
    return tuple(np.count_nonzero((chance < low) | (chance > high)) for low, high in ranges)
