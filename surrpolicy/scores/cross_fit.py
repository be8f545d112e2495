"""Choosing a learner for each nuisance, and running them on common folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from surrpolicy.core.rows import Block, Rows
from surrpolicy.core.streams import stream
from surrpolicy.data.redundancy import redundant
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.default import DefaultLearner
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.given import GivenLearner
from surrpolicy.nuisance.highdim import WideLearner
from surrpolicy.nuisance.learner import ASSIGNMENT, NuisanceLearner, Task, arm_count
from surrpolicy.nuisance.linear import LinearLearner
from surrpolicy.nuisance.one_arm import EachArm
from surrpolicy.nuisance.row_folds import ROW_RANK, with_row_ranks
from surrpolicy.scores.problem import FitOptions


@dataclass(frozen=True, kw_only=True, eq=False)
class CrossFit:
    """Rows with every target's predictions, and how those were made."""

    rows: Rows
    models: Mapping[str, str]
    notes: Sequence[str]


def cross_fit(
    study: Study,
    rows: Rows,
    estimators: Mapping[str, Any],
    options: FitOptions,
    *,
    strata: Variable | None,
    wide: bool,
) -> CrossFit:
    """Predict each target by the user's estimator, or where that is None by the default."""
    dropped = [*redundant(study.covariates, rows), *([strata.name] if strata else [])]
    covariates = [variable for variable in study.covariates if variable.name not in dropped]
    streams = stream(options.seed, "folds").spawn(options.repeats)
    splits, notes = [Folds.draw(options.fold_count, rng) for rng in streams], []
    default: NuisanceLearner = DefaultLearner()
    if wide and WideLearner.suits(study.covariates, rows.n):
        default = WideLearner()
    if options.published:
        default = LinearLearner()
        rows = with_row_ranks(rows, [v.key for v in study.covariates if v.levels])
        if ROW_RANK in rows.sample:
            splits = [replace(folds, by=ROW_RANK) for folds in splits]
            notes.append("A category marks out the clusters, so the nuisances' folds go by row.")
        rows = rows.derive(partial(_fold, splits[0]))
    task = Task(
        rows=rows,
        covariates=covariates,
        targets=[],
        splits=splits,
        seeds=[int(rng.integers(2**31)) for rng in streams],
        randomised=ASSIGNMENT not in estimators,
        published=options.published,
    )
    targets: dict[NuisanceLearner, list[str]] = {}
    for target, estimator in estimators.items():
        option = "propensity_model" if target == ASSIGNMENT else "outcome_model"
        given = None if estimator is None else GivenLearner(option, estimator, study.covariates)
        learner = given or default
        if target == ASSIGNMENT and arm_count(rows.sample) > 2:
            learner = EachArm(learner)
        targets.setdefault(learner, []).append(target)
    models: dict[str, str] = {}
    for learner, own in targets.items():
        learned = learner.fit(replace(task, targets=own))
        rows = rows.derive(learned.predict)
        models |= learned.models
    return CrossFit(rows=rows, models=models, notes=notes)


def _fold(folds: Folds, block: Block) -> Block:
    return {"fold": folds.fold(block)}
