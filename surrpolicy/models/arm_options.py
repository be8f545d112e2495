"""``cost=`` and ``propensity=`` as they apply to each arm."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from surrpolicy.core.rows import Block, Sums
from surrpolicy.data.arms import key_of
from surrpolicy.data.by_arm import ByArm, Entry, by_key
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError, listing

# Three thirds may be written as 0.33 each.
_ROUNDING = 0.0101


def costs_by_arm(study: Study, cost: Mapping[Any, Entry] | Entry) -> ByArm:
    """The cost of each arm but the control. One that is not named costs nothing."""
    control, *others = study.arms.labels
    if not isinstance(cost, Mapping):
        return ByArm([cost] * len(others))
    keyed = by_key(study, "cost", cost)
    if keyed.get(key_of(control), 0) != 0:
        raise PolicyError(
            f"cost= gives the control {control!r} a cost. Leave it out, and give what each other "
            "arm costs beyond it."
        )
    return ByArm([keyed.get(key_of(label), 0.0) for label in others])


def chances_by_arm(study: Study, propensity: Mapping[Any, Entry] | Entry) -> ByArm:
    """The known chance of each arm compared. Arms that were left out may take up the rest."""
    labels = study.arms.labels
    if not isinstance(propensity, Mapping):
        if isinstance(propensity, str) or abs(propensity * len(labels) - 1) > _ROUNDING:
            even = ", ".join(f"{label!r}: 1/{len(labels)}" for label in labels)
            raise PolicyError(
                f"With {len(labels)} arms, propensity= must give each its chance, and they must "
                f"add to 1, as in {{{even}}}."
            )
        return ByArm([propensity] * len(labels))
    keyed = by_key(study, "propensity", propensity)
    for label, chance in propensity.items():
        if not isinstance(chance, str) and not 0 < chance < 1:
            raise PolicyError(
                f"The known propensity[{label!r}]={chance:g} must lie strictly between 0 and 1."
            )
    if lacking := [label for label in labels if key_of(label) not in keyed]:
        raise PolicyError(
            f"propensity= lacks {listing(lacking)}. Give every arm's chance, so that they add to 1."
        )
    (totals,) = study.rows.sum(partial(_extreme_totals, ByArm(list(keyed.values()))))
    if abs((worst := max(totals, key=lambda total: abs(total - 1))) - 1) > _ROUNDING:
        where = " on some rows" if np.ptp(totals) else ""
        raise PolicyError(
            f"The chances in propensity= add to {worst:.4g}{where}, but must add to 1. Correct "
            "them, or leave propensity= out to have them estimated."
        )
    return ByArm([keyed[key_of(label)] for label in labels])


def for_two_arms(
    study: Study, cost: Any, propensity: Any, read: Mapping[str, Any]
) -> dict[str, Any]:
    """The options as given, with any dict replaced by what it says of the treated arm."""
    treated = key_of(study.arms.treated)
    if isinstance(cost, Mapping):
        costs_by_arm(study, read["cost"])
        cost = by_key(study, "cost", cost).get(treated, 0)
    if isinstance(propensity, Mapping):
        no, yes = chances_by_arm(study, read["propensity"]).entries
        if not isinstance(no, str) and not isinstance(yes, str):
            propensity = yes / (no + yes)
        elif len(propensity) == 2:
            propensity = by_key(study, "propensity", propensity)[treated]
        else:
            raise PolicyError(
                "For two arms of a larger trial, give propensity= one column: the chance of the "
                "treated arm among the two."
            )
    return {"cost": cost, "propensity": propensity}


def _extreme_totals(chances: ByArm, block: Block) -> Sums:
    totals = chances(block).sum(axis=1)
    return ([totals.min(), totals.max()],)
