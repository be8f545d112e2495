"""The check that a column of costs is known beforehand."""

from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.data.by_arm import ByArm
from surrpolicy.data.plain import plain_columns
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.learner import MEMBERSHIP, in_arms, units_by_arm

_BY_CHANCE = 1e-6
_ERRORS = 4
_LEAST_SHIFT = 0.1  # In standard deviations of the cost.
_REMEDY = (
    "Give what treating each row would cost, whichever arm it is in. If it is money spent, take "
    "it off the outcome instead, as in I(y - spent), or add it under minimize=True."
)


def check_cost(study: Study) -> None:
    """Refuse a column of costs that records what happened, not what treating would cost."""
    _check(study, study.rows, "cost", 1)


def check_arm_cost(study: Study, key: str, arm: int, known: ByArm | None) -> None:
    """The same for one of several arms, on its own rows and the control's."""
    rows = study.rows.where(partial(_in_pair, arm)).derive(partial(_as_pair, key, arm, known))
    _check(study, rows, key, arm)


def _in_pair(arm: int, block: Block) -> Array:
    return in_arms(block)[:, 0] | in_arms(block)[:, arm]


def _as_pair(key: str, arm: int, known: ByArm | None, block: Block) -> Block:
    columns = {"cost": block[key], MEMBERSHIP: in_arms(block)[:, [0, arm]]}
    if known is not None:
        control, own = known(block).T[[0, arm]]
        columns["known_propensity"] = own / (control + own)
    return columns


def _check(study: Study, rows: Rows, key: str, arm: int) -> None:
    terms, arms = study.coding.reader.numbers, study.arms
    cost = terms[key]
    name = cost.name.rstrip("=")
    if cost.columns == terms["outcome"].columns:
        raise PolicyError(f"{cost.name!r} is both the outcome and the cost.")
    units, share = rows.sum(_costly_units), arms.counts[arm] / rows.n
    chance = share ** units[1] * (1 - share) ** units[0]
    if min(units) == 0 and chance < _BY_CHANCE:
        unpaid = arms.labels[arm] if units[0] else arms.control
        raise PolicyError(
            f"The cost {name!r} is 0 on every row with {arms.column} = {unpaid!r}. {_REMEDY}"
        )
    declared = any(variable.term.columns == cost.columns for variable in study.covariates)
    if not declared and _moved_by_the_arm(study, rows.sample):
        raise PolicyError(
            f"The cost {name!r} differs between the arms of {arms.column!r} among rows that are "
            f"otherwise alike, so the treatment seems to move it. {_REMEDY} If it was known "
            "beforehand, make it a control."
        )


def _costly_units(block: Block) -> Sums:
    return units_by_arm(block, block["cost"] != 0)


def _moved_by_the_arm(study: Study, sample: Block) -> bool:
    """Whether the cost goes with the arm, and still does given the covariates."""
    pair, weight = np.column_stack([sample["treated"], sample["cost"]]), weights(sample)
    pair = pair - np.average(pair, axis=0, weights=weight)
    spread = np.sqrt(np.average(pair[:, 1] ** 2, weights=weight))
    if not _related(sample, pair, spread):
        return False
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import KFold, cross_val_predict

    known = sample.get("known_propensity", np.zeros(len(pair)))
    table = np.column_stack([plain_columns(study.covariates, sample), known])
    trees = HistGradientBoostingRegressor(max_iter=50, max_depth=3, random_state=0)
    folds = KFold(3, shuffle=True, random_state=0)
    options = {"cv": folds, "params": {"sample_weight": weight}}
    expected = [cross_val_predict(trees, table, values, **options) for values in pair.T]
    return _related(sample, pair - np.column_stack(expected), spread)


def _related(sample: Block, residuals: Array, spread: float) -> bool:
    """Whether the cost's residual shifts with the arm's, both clearly and by much."""
    arm, cost = residuals.T
    weighted_arm = weights(sample) * arm
    products = np.bincount(sample.get("cluster", np.arange(len(arm))), weighted_arm * cost)
    total = abs(products.sum())
    return total > max(
        _ERRORS * np.linalg.norm(products), _LEAST_SHIFT * spread * weighted_arm @ arm
    )
