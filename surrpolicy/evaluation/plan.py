"""Which rows teach the rule that decides each row, so that no row decides for itself.

The units are dealt into slices. In the first round each slice is decided by a rule learned from
all the others. In each further round the slices are put in an order, and each is decided by a rule
learned from those before it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, take, weights
from surrpolicy.core.streams import stream
from surrpolicy.evaluation.actions import choose
from surrpolicy.nuisance.folds import Folds

SLICES = 10
_LEAST_TRAINING_ROWS = 5

# For a block and the numbers of some training sets, ``(n, sets, K - 1)`` advantages.
Refits = Callable[[Block, Array], Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """The training sets, and which of them decides each slice in each round.

    Training set ``t`` holds slice ``s`` if ``holds[t, s]``, and ``shares[t]`` of the rows' weight.
    The first ``folds`` sets serve the first round. ``judges`` is ``(slices, rounds)``. A slice
    counts for ``credit[s, r]`` in round ``r``: 1 on average, and more after a longer training.
    """

    dealer: Folds
    holds: Array
    shares: Array
    folds: int
    judges: Array
    credit: Array

    @classmethod
    def draw(cls, rows: Rows, seed: int, orders: int) -> "Plan":
        """A plan whose first rounds are the same whatever the number of orders."""
        rng = stream(seed, "slices")
        dealer = Folds.draw(SLICES, rng)
        counts, masses = rows.sum(partial(_slice_sizes, dealer))
        masses, filled = masses / masses.sum(), np.flatnonzero(counts)
        holds = [np.arange(SLICES) != s for s in filled]
        judges = np.zeros((SLICES, 1 + orders), int)
        judges[filled] = np.arange(len(filled))[:, None]
        credit = np.zeros(judges.shape)
        credit[:, 0] = 1
        for column, order in zip(range(1, 1 + orders), _orders(filled, rng), strict=False):
            before = np.zeros(SLICES, bool)
            for s in order:
                if counts @ before >= _LEAST_TRAINING_ROWS:
                    credit[s, column] = np.sqrt(masses @ before)
                    if s != order[-1]:  # The last is decided as in the first round.
                        judges[s, column] = len(holds)
                        holds.append(before.copy())
                before[s] = True
        return cls(
            dealer=dealer,
            holds=np.array(holds),
            shares=np.array(holds) @ masses,
            folds=len(filled),
            judges=judges,
            credit=credit / (masses @ credit),
        )

    @property
    def rounds(self) -> int:
        """One more than the number of orders."""
        return self.judges.shape[1]

    @property
    def overlap(self) -> float:
        """The variance of the orders' mean over that of one, if they take the same actions.

        An order and its reverse together count every row about equally. It is 0.8 for ten slices.
        """
        masses, credit = 1 - self.shares[self.judges[:, 0]], self.credit[:, 1:]
        return float(masses @ credit.mean(axis=1) ** 2 / (masses @ credit**2).mean())

    def slice_of(self, block: Block) -> Array:
        """Each row's slice."""
        return self.dealer.fold(block)

    def trains(self, training_set: int, block: Block) -> Array:
        """Whether each row is in a training set."""
        return self.holds[training_set][self.slice_of(block)]

    def advantages(self, refits: Refits, keys: list[str], block: Block) -> Array:
        """The ``(n, rounds, K - 1)`` advantages that rules without the row see in it."""
        slices = self.slice_of(block)
        order = np.argsort(slices, kind="stable")
        needed = {key: block[key] for key in ("position", *keys)}
        members = np.split(order, np.bincount(slices, minlength=SLICES).cumsum()[:-1])
        parts = [
            refits(take(needed, rows), judges)
            for rows, judges in zip(members, self.judges, strict=True)
            if len(rows) or not len(order)
        ]
        advantages = np.empty((len(order), *parts[0].shape[1:]))
        advantages[order] = np.concatenate(parts)
        return advantages

    def decide(self, refits: Refits, keys: list[str], name: str, block: Block) -> Block:
        """The step that adds each row's ``(n, rounds)`` actions under ``name``."""
        return {name: choose(self.advantages(refits, keys, block))}


def _orders(slices: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Random orders, each followed by its reverse, so that every row counts about equally."""
    while True:
        order = rng.permutation(slices)
        yield from (order, order[::-1])


def _slice_sizes(dealer: Folds, block: Block) -> Sums:
    slices = dealer.fold(block)
    return np.bincount(slices, minlength=SLICES), np.bincount(slices, weights(block), SLICES)
