"""Scores within small strata."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surrpolicy.core.distributed import DaskRows
from surrpolicy.core.rows import Array, Block, Rows, Sums, by_position
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError, listing
from surrpolicy.nuisance import strata as within_strata
from surrpolicy.nuisance.capacity import SOUND
from surrpolicy.nuisance.learner import expected, in_arms, own_arm
from surrpolicy.nuisance.strata import ASSIGNED, STRATUM, has_both_arms, small_strata, whole
from surrpolicy.report import numbers
from surrpolicy.scores.problem import check_study
from surrpolicy.scores.scorer import Scorer


def find_strata(study: Study, *, known: bool) -> Variable | None:
    """The covariate that marks out small strata, if there is one.

    Unless the propensity is ``known``, they are also small if an arm cannot carry their dummies.
    """
    scarce = study.rows.n if known else min(study.arms.counts) // SOUND
    strata = small_strata(study.covariates, study.rows, scarce=scarce)
    if strata is not None and isinstance(study.rows, DaskRows):
        raise PolicyError(
            f"{strata.name!r} has so few rows of an arm at each level that they must be compared "
            "within it, which a Dask frame does not allow. Pass its .compute(), or group levels."
        )
    return strata


def comparable(study: Study, strata: Variable, *, trim: bool) -> tuple[Array, list[str]]:
    """The rows whose stratum holds both arms, and a note that names the other strata."""
    block = whole(study.rows)
    keep = has_both_arms(block, block[strata.key])
    if keep.all():
        return keep, []
    finding = _one_armed(study, strata, np.unique(block[strata.key][~keep]))
    if keep.mean() < 0.5 and not (trim and keep.any()):
        remedy = "pass trim=True to keep the others" if keep.any() else "make it the cluster="
        raise PolicyError(
            f"The arms lack overlap. {finding} That is {numbers.percent(1 - keep.mean())} of the "
            f"rows. Remove it, give a known propensity=, or {remedy}."
        )
    return keep, [finding]


def one_armed_levels(study: Study) -> list[str]:
    """Notes that name the levels of any category which hold only one arm."""
    categories = [v for v in study.covariates if v.levels]
    counts = study.rows.sum(partial(_level_counts, categories)) if categories else ()
    return [
        f"{_one_armed(study, variable, lone)} The effect there is taken from the other levels."
        for variable, count in zip(categories, counts, strict=True)
        if (lone := np.flatnonzero(count.min(axis=0) == 0)).size
    ]


def score(rows: Rows, scorer: Scorer, *, known: bool) -> Rows:
    """The rows with their scores, from predictions moved by what each row's neighbours show.

    An estimated propensity is conditional on each stratum's count of treated rows. So is a
    ``known`` one, if the counts stray much less than coins would let them.
    """
    block, fixed = whole(rows), True
    if known:
        surprises = (in_arms(block) - scorer.chances(block)).T
        alone, together = (
            np.concatenate([np.bincount(block[key], surprise) for surprise in surprises])
            for key in (ASSIGNED, STRATUM)
        )
        fixed = bool(together @ together < alone @ alone / 2)
    means = block[expected("outcome")]
    residual = block["outcome"] - own_arm(block, means)
    level = within_strata.neighbours(block, residual, fixed_counts=fixed)
    rows = rows.derive(partial(by_position, {expected("outcome"): means + level[:, None]}))
    rows = rows.derive(scorer)
    if not fixed:
        return rows
    # The stratum's level cancels between its arms, and leaves only the noise about it.
    size = np.bincount(block[STRATUM])[block[STRATUM]]
    apart = within_strata.within(block, residual[:, None])[:, 0]
    noise = scorer.sign * apart * np.sqrt(size / np.maximum(size - 1, 1))
    return rows.derive(partial(by_position, {"residual": noise}))


def restricted(study: Study, keep: Array) -> Study:
    """The study on some of its rows, checked again."""
    if keep.all():
        return study
    study = study.restrict(keep)
    check_study(study)
    return study


def _one_armed(study: Study, variable: Variable, levels: Array) -> str:
    names = variable.level_names()
    finding = "Only one arm is seen" if len(study.arms.labels) == 2 else "An arm is missing"
    return (
        f"{finding} at {len(levels):,} of the {len(names):,} levels of {variable.name}: "
        f"{listing(names[level] for level in levels)}."
    )


def _level_counts(categories: Sequence[Variable], block: Block) -> Sums:
    arms = in_arms(block).T
    return tuple(
        np.array([np.bincount(block[v.key], arm, len(v.levels or ())) for arm in arms])
        for v in categories
    )
