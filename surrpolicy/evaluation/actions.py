"""Actions on the rows of a block. Action 0 is the control."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array, Block

# Each row's chance of each action but the control, as an ``(n, K - 1)`` array.
Actions = Callable[[Block], Array]


def acts(g: Array) -> Array:
    """Where ``g >= 0``. An exact tie counts as acting, however it was rounded."""
    return g >= -1e-12


def choose(advantages: Array) -> Array:
    """The best action, given each one's advantage over the control along the last axis."""
    if advantages.shape[-1] == 1:
        return acts(advantages[..., 0]).astype(np.int8)
    return (acts(advantages.max(axis=-1)) * (advantages.argmax(axis=-1) + 1)).astype(np.int8)


@dataclass(frozen=True)
class Chosen:
    """The actions, out of ``count``, whose numbers are the block's ``key`` or one column of it."""

    key: str
    count: int
    column: int = 0

    def __call__(self, block: Block) -> Array:
        numbers = block[self.key]
        if numbers.ndim == 2:
            numbers = numbers[:, self.column]
        return numbers[:, None] == np.arange(1, self.count)
