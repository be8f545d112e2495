"""Options that are given arm by arm: a number or a column for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.arms import Key, key_of
from surrpolicy.data.request import Request
from surrpolicy.data.study import Study
from surrpolicy.errors import PolicyError, listing

# A number, or the name of a column in a block.
Entry = float | str


@dataclass(frozen=True, eq=False)
class ByArm:
    """An entry for each of some arms."""

    entries: Sequence[Entry]

    def __call__(self, block: Block) -> Array:
        """The ``(n, arms)`` values."""
        n = len(block["position"])
        return np.array([block[x] if isinstance(x, str) else np.full(n, x) for x in self.entries]).T


def request_by_arm(
    request: Request, key: str, option: str, given: Mapping[Any, Any]
) -> dict[Any, Entry]:
    """Each label's entry. The rows get a column for any that is not a number."""
    entries: dict[Any, Entry] = {}
    for place, (label, value) in enumerate(given.items()):
        number = request.number_or_column(f"{key}:{place}", f"{option}[{label!r}]", value)
        entries[label] = f"{key}:{place}" if number is None else number
    return entries


def by_key(study: Study, option: str, given: Mapping[Any, Any]) -> dict[Key, Any]:
    """A dict by the arms' keys, refused if it names an arm twice or one that the data lacks."""
    known = set(map(key_of, study.coding.tally.all_arms))
    for label in given:
        if key_of(label) not in known:
            raise PolicyError(
                f"{option}= names {label!r}, which is no arm of {study.arms.column!r}. The arms "
                f"are {listing(study.arms.labels, 20)}."
            )
    keyed = {key_of(label): value for label, value in given.items()}
    if len(keyed) < len(given):
        raise PolicyError(f"{option}= names an arm twice, among {listing(given, 20)}. Keep one.")
    return keyed
