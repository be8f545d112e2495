"""A lottery for the rows that tie at a budget's edge."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, scramble
from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import as_labels, column, read_column


@dataclass(frozen=True, kw_only=True)
class Lottery:
    """Adds up to ``width`` to each effect, by a draw that depends on the row's id and the ``key``.

    The id is in the column ``ids``, or if that is None in the frame's index.
    """

    ids: Hashable | None
    key: int = 0
    width: float = 0.0

    @property
    def name(self) -> str:
        """The name of the tickets in a block."""
        return f"lottery:{self.ids!r}"

    def tickets(self, frame: pd.DataFrame, kept: Array) -> Array:
        """64 bits for the id of each row that is kept. 7 and 7.0 are the same id."""
        name = "the index" if self.ids is None else self.ids
        ids = frame.index.to_flat_index() if self.ids is None else column(frame, self.ids)
        values = read_column(pd.Series(ids), name)[kept]
        if gaps := np.count_nonzero(pd.isna(values)):
            raise PolicyError(
                f"The lottery draws by {name!r}, which is missing in {gaps:,} rows. Give every row "
                "an id."
            )
        if isinstance(values, np.ndarray) and values.dtype == float:
            return values.view(np.uint64)
        labels = as_labels(values)
        return np.array([_bits(label) for label in labels.categories], np.uint64)[labels.codes]

    def __call__(self, block: Block, actions: int) -> Array:
        """What is added to the ``(n, actions)`` effects."""
        mixed = scramble(block[self.name], np.uint64(self.key)) >> np.uint64(8)
        draws = scramble(mixed[:, None] + np.arange(actions, dtype=np.uint64), np.uint64(self.key))
        return self.width * 2.0**-53 * (draws >> np.uint64(11))


def _bits(label: object) -> int:
    if isinstance(label, float):
        return int(np.float64(label).view(np.uint64))
    return int.from_bytes(hashlib.sha256(str(label).encode()).digest()[:8], "big")
