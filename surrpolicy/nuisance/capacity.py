"""How many slopes the arms can carry without a penalty.

Shrinking a confounder in both the outcome and the propensity would leave some of it in the scores.
"""

from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, by_unit, unit_sizes
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.features import Features
from surrpolicy.nuisance.learner import in_arms, units_by_arm
from surrpolicy.nuisance.penalised import Unpenalised

# Units per term. An arm's own slopes are cheap or sound, and any slopes are just possible.
_CHEAP, SOUND, _POSSIBLE = 10, 3, 2
_BY_CHANCE = 0.01


def affordable(features: Features, sample: Block, *, randomised: bool) -> Unpenalised | None:
    """The most that the arms can carry, or if ``randomised`` barely notice. None if too little.

    A small arm may borrow slopes from the others. The errors of that cancel if the arms are even,
    and do no harm if they are alike.
    """
    load, units = _load(features, sample), units_by_arm(sample)
    if load * (_CHEAP if randomised else SOUND) <= min(units):
        return "each"
    if randomised:
        return "none"
    if 2 * min(units) < max(units) and _unlike(features(sample), sample):
        return "each" if load * _POSSIBLE <= min(units) else None
    return "shared" if load * _POSSIBLE <= sum(units) else None


def check_capacity(features: Features, sample: Block) -> None:
    """Refuse covariates that the rows cannot adjust for, where the propensity is not known."""
    if affordable(features, sample, randomised=False) is None:
        controls, *others = units_by_arm(sample)
        treated = ", ".join(f"{count:,}" for count in others)
        raise PolicyError(
            f"With {treated} treated and {controls:,} control "
            f"{'clusters' if 'cluster' in sample else 'rows'}, there are too few to adjust for "
            f"covariates that make {len(features) - 1:,} columns. If the treatment was randomised, "
            "give its probability as propensity=. Otherwise use fewer controls, or highdim_policy, "
            "which assumes that few of them matter."
        )


def _load(features: Features, sample: Block) -> float:
    """The terms, of which those that vary within clusters are learned from rows and count less."""
    if "cluster" not in sample:
        return len(features) - 1
    matrix, same = features(sample), np.diff(sample["cluster"]) == 0
    varying = np.count_nonzero(abs(matrix[1:] - matrix[:-1]).T @ same > 0)
    return len(features) - 1 - varying * same.mean()


def _unlike(matrix: Any, sample: Block) -> bool:
    """Whether the units' means predict their arm beyond chance, by Hotelling's test."""
    from scipy.special import betainc

    dense: Array = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    smallest = in_arms(sample)[:, [np.argmin(units_by_arm(sample))]]
    means, treated = (
        by_unit(sample, x) / unit_sizes(sample)[:, None] for x in (dense, 1.0 * smallest)
    )
    slopes, _, rank, _ = np.linalg.lstsq(means, treated, rcond=None)
    if not 1 < rank < len(means) or not np.ptp(treated):
        return False
    unexplained = min(np.var(treated - means @ slopes) / np.var(treated), 1)
    return bool(betainc((len(means) - rank) / 2, (rank - 1) / 2, unexplained) < _BY_CHANCE)
