"""Folds that depend only on the seed and on each unit's rank within its arm."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array, Block, scramble

TUNING_FOLDS = 5
_SHUFFLES = 1024


@dataclass(frozen=True, eq=False)
class Folds:
    """A random split into folds, and of each fold into the sub-folds that tune penalties.

    Each run of ``count`` consecutive ranks is dealt to the folds in a shuffled order. The folds are
    therefore balanced within each arm, and a block needs nothing from other blocks. ``by`` names
    the column of ranks.
    """

    count: int
    deals: Array
    tuning_deals: Array
    key: np.uint64
    by: str = "rank"

    @classmethod
    def draw(cls, count: int, rng: np.random.Generator) -> "Folds":
        """A fresh split."""
        deals, tuning_deals = (
            rng.random((_SHUFFLES, size)).argsort(axis=1).astype(np.int16)
            for size in (count, TUNING_FOLDS)
        )
        return cls(count, deals, tuning_deals, rng.integers(2**63, dtype=np.uint64))

    def fold(self, block: Block) -> Array:
        """Each row's fold."""
        return self._deal(self.deals, block[self.by])

    def cells(self, block: Block) -> tuple[Array, Array]:
        """Each row's fold and sub-fold. Even an arm of five units reaches every sub-fold."""
        fold = self.fold(block)
        return fold, (
            self._deal(self.tuning_deals, block[self.by] // self.count) + fold
        ) % TUNING_FOLDS

    def _deal(self, deals: Array, rank: Array) -> Array:
        size = deals.shape[1]
        run = rank // size
        shuffle = (scramble(run, self.key) >> np.uint64(54)).astype(np.int64)
        return deals.take((shuffle - run) * size + rank)
