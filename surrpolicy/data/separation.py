"""Covariates that tell two groups of rows apart on their own."""

from collections.abc import Sequence

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.study import Study
from surrpolicy.data.variables import Variable
from surrpolicy.errors import PolicyError

_LEAST_UNITS = 20
_UNITS_PER_LEVEL = 5


def check_no_copy(study: Study, *, randomised: bool) -> None:
    """Refuse a covariate that gives the arm away.

    One with two values is a copy of the treatment. Any other may be the rule by which people were
    assigned, and is left to the check of overlap unless they were ``randomised``.
    """
    sample = study.rows.sample
    units = study.clusters or len(sample["position"])
    for variable in study.covariates:
        if not _settled(variable, sample, sample["treated"]).all():
            continue
        enough = units >= max(_LEAST_UNITS, _UNITS_PER_LEVEL * len(variable.levels or ()))
        if variable.distinct(sample) == 2 or (randomised and enough):
            raise PolicyError(
                f"{variable.name!r} gives away the treatment {study.arms.column!r} on every row, "
                "so the arms have no overlap. A rule may use only what is known beforehand. "
                "Remove it."
            )


def most_telling(variables: Sequence[Variable], sample: Block, side: Array) -> tuple[str, Array]:
    """The covariate that alone settles ``side`` on the most rows, and those rows."""
    found = ((variable.name, _settled(variable, sample, side)) for variable in variables)
    return max(found, key=lambda pair: pair[1].sum(), default=("", np.zeros(len(side), bool)))


def _settled(variable: Variable, sample: Block, side: Array) -> Array:
    """The rows in a category that the other side lacks, or beyond the other side's range."""
    values = sample[variable.key]
    if side.all() or not side.any():
        return np.zeros(len(side), bool)
    yes, no = values[side], values[~side]
    if variable.levels is not None:
        return ~(np.isin(values, np.unique(yes)) & np.isin(values, np.unique(no)))
    return (values < max(yes.min(), no.min())) | (values > min(yes.max(), no.max()))
