"""Scores within small strata."""

from functools import partial

import numpy as np

from surrpolicy.core.distributed import DaskRows
from surrpolicy.core.rows import Array, Rows, by_position
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError, listing
from surrpolicy.nuisance.learner import ASSIGNMENT, expected, own_arm
from surrpolicy.nuisance.strata import (
    STRATUM,
    has_both_arms,
    neighbours,
    small_strata,
    whole,
    within,
)
from surrpolicy.report import numbers
from surrpolicy.scores.scorer import Scorer


def find_strata(study: Study) -> Variable | None:
    """The covariate that marks out small strata, if there is one."""
    strata = small_strata(study.covariates, study.rows)
    if strata is not None and isinstance(study.rows, DaskRows):
        raise PolicyError(
            f"{strata.name!r} has so few rows at each level that they must be compared within it, "
            f"which a Dask frame does not allow. With {study.rows.n:,} rows, pass its .compute()."
        )
    return strata


def comparable(study: Study, strata: Variable, *, trim: bool) -> tuple[Array, list[str]]:
    """The rows whose stratum holds both arms, and a note that names the other strata."""
    block = whole(study.rows)
    keep = has_both_arms(block, block[strata.key])
    if keep.all():
        return keep, []
    names = strata.level_names()
    lone = [names[level] for level in np.unique(block[strata.key][~keep])]
    finding = f"{len(lone):,} of the {len(names):,} levels of {strata.name} hold only one arm"
    if keep.mean() < 0.5 and not (trim and keep.any()):
        remedy = "pass trim=True to keep the others" if keep.any() else "make it the cluster="
        raise PolicyError(
            f"The arms lack overlap: {finding} ({listing(lone)}), with "
            f"{numbers.percent(1 - keep.mean())} of the rows. Remove it, give a known propensity=, "
            f"or {remedy}."
        )
    return keep, [f"{finding}, and are left out: {listing(lone)}."]


def score(rows: Rows, scorer: Scorer, *, known: bool) -> Rows:
    """The rows with their scores. ``known`` says whether the propensity is."""
    rows = _with_levels(rows, rows.gather(scorer.chance) if known else None)
    return _with_residuals_within(rows.derive(scorer))


def _with_levels(rows: Rows, known: Array | None) -> Rows:
    """The rows with each predicted outcome moved by what the others in its stratum show.

    ``known`` are the rows' known propensities. An estimated one is conditional on each stratum's
    count of treated rows, and so is a known one if the counts stray less than coins would let them.
    """
    block = whole(rows)
    fixed = True
    if known is not None:
        surprise = block[ASSIGNMENT] - known
        alone = np.bincount(block.get("assigned", block["position"]), surprise)
        together = np.bincount(block[STRATUM], surprise)
        fixed = bool(together @ together < alone @ alone / 2)
    means = block[expected("outcome")]
    level = neighbours(block, block["outcome"] - own_arm(block, means), fixed_counts=fixed)
    return rows.derive(partial(by_position, {expected("outcome"): means + level[:, None]}))


def _with_residuals_within(rows: Rows) -> Rows:
    """The rows with residuals on the scale of the noise that a comparison within strata leaves."""
    block = whole(rows)
    size = np.bincount(block[STRATUM])[block[STRATUM]]
    residual = block["residual"]
    apart = within(block, residual[:, None])[:, 0] * np.sqrt(size / np.maximum(size - 1, 1))
    # Where the level was taken from the others, the residual is the larger by that very factor.
    return rows.derive(partial(by_position, {"residual": np.where(size == 2, apart, residual)}))
