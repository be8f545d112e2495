"""Checks of a known propensity against who was in fact treated."""

from functools import partial

import numpy as np

from surrpolicy.core.means import means
from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data.separation import check_no_copy
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError

_ERRORS = 5
_LEAST_SLOPE = 0.25


def check_known_propensity(study: Study, propensity: float | None) -> None:
    """Refuse one that misses the share treated, or that does not rise with it."""
    check_no_copy(study, randomised=True)
    remedy = (
        f"have {study.arms.column} = {study.arms.treated!r}. Give the probability of that arm "
        "among the two arms compared"
    )
    check_chance(study.rows, propensity, remedy)


def check_chance(rows: Rows, propensity: float | None, remedy: str) -> None:
    """Check one arm's chance: a number, or else the rows' column."""
    centre = rows.sample["known_propensity"].mean() if propensity is None else propensity
    result = means(rows, partial(_assignment, centre))
    share, gap, tilt, spread, tilt_variance = result.estimate
    remedy += ", or leave propensity= out."
    # The error under the stated propensity matters when the sample has few of one arm.
    se = max(result.se[1], np.sqrt((share - gap) * (1 - share + gap) / rows.n))
    if abs(gap) > max(_ERRORS * se, 0.1 * min(share, 1 - share)):
        raise PolicyError(
            f"The known propensity averages {share - gap:.3f}, but {share:.3f} of the rows used "
            + remedy
        )
    se = max(result.se[2], np.sqrt(abs(tilt_variance) / rows.n))
    if spread > 1e-12 and -tilt > max(_ERRORS * se, (1 - _LEAST_SLOPE) * spread):
        raise PolicyError(f"Rows with a higher known propensity are no more likely to {remedy}")


def _assignment(centre: float, block: Block) -> Array:
    treated = 1.0 * block["treated"]
    known = block.get("known_propensity", np.full(len(treated), centre))
    surprise, apart = treated - known, known - centre
    tilt_variance = known * (1 - known) * apart**2
    return np.array([treated, surprise, surprise * apart, apart**2, tilt_variance]).T
