"""The check that a column of costs is known beforehand."""

from surrpolicy.core.rows import Block, Sums
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError
from surrpolicy.nuisance.learner import units_by_arm

_BY_CHANCE = 1e-6


def check_cost(study: Study) -> None:
    """Refuse a column of costs that records what happened, not what treating would cost."""
    terms, arms = study.coding.reader.numbers, study.arms
    cost = terms["cost"]
    if cost.columns == terms["outcome"].columns:
        raise PolicyError(f"{cost.name!r} is both the outcome and the cost.")
    units, share = study.rows.sum(_costly_units), arms.n_treated / study.rows.n
    chance = share ** units[1] * (1 - share) ** units[0]
    if min(units) == 0 and chance < _BY_CHANCE:
        unpaid = arms.treated if units[0] else arms.control
        raise PolicyError(
            f"The cost {cost.name.rstrip('=')!r} is 0 on every row with {arms.column} = "
            f"{unpaid!r}. Give what treating each row would cost, whichever arm it is in. If it "
            "is money spent, take it off the outcome instead, as in I(y - spent)."
        )


def _costly_units(block: Block) -> Sums:
    return units_by_arm(block, block["cost"] != 0)
