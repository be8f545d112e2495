"""Members fitted to sets of slices, and mixed for each set by what its own slices show."""

from collections.abc import Mapping

import numpy as np

from surrpolicy.core.rows import Array, Block, concatenate, take
from surrpolicy.rules.learner import Rule
from surrpolicy.rules.stack.arms import Boosting, as_one_gain
from surrpolicy.rules.stack.members import SAY, Member
from surrpolicy.rules.stack.rule import Part, Stack
from surrpolicy.rules.stack.shares import by_least_squares, by_likelihood
from surrpolicy.rules.training import as_rows

BOOSTING = "boosting"
_STOPS = np.array([0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])


class Trials:
    """Training set ``t`` is the rows of ``sample`` whose slice ``s`` has ``holds[t, s]``.

    A set's mixture is judged on each of its slices by the largest other set that lies within it and
    lacks that slice. So it owes nothing to rows outside it, and no member is fitted twice.
    """

    def __init__(
        self, members: Mapping[str, Member], sample: Block, slices: Array, holds: Array
    ) -> None:
        self._members, self._sample, self._slices = members, sample, slices
        counts = np.bincount(slices, minlength=holds.shape[1])
        self._holds, self._sizes = holds & (counts > 0), holds @ counts
        self._fits: dict[tuple[int, str], Rule] = {}
        self._trials: dict[tuple[int, int], Block] = {}

    def stack(self, training_set: int, given: Mapping[str, Rule] | None = None) -> Stack:
        """The set's members with their shares. Any that are ``given`` stand in for its own."""
        names, given = list(self._members), given or {}
        stops, shares = np.full(len(_STOPS), 1 / len(_STOPS)), np.eye(len(names))[0]
        if trials := self._within(training_set):
            held = concatenate(trials)
            stops = by_likelihood(held, held[BOOSTING])
            columns = [held[name] @ stops if name == BOOSTING else held[name] for name in names]
            shares = by_least_squares(held, np.column_stack(columns))
        parts = []
        for name, share in zip(names, shares.tolist(), strict=True):
            if share:
                fit = given.get(name) or self._fitted(training_set, name)
                if name == BOOSTING and isinstance(fit, Boosting):
                    fit = fit.averaged(_counts(fit), stops)
                parts.append(Part(name=name, share=share, effects=fit))
        return Stack(parts)

    def _within(self, training_set: int) -> list[Block]:
        own, trials = self._holds[training_set], []
        inside = ~(self._holds & ~own).any(axis=1)
        for s in np.flatnonzero(own).tolist():
            sizes = self._sizes * (inside & ~self._holds[:, s])
            if sizes.any():
                trials.append(self._trial(int(sizes.argmax()), s))
        return trials

    def _fitted(self, training_set: int, name: str) -> Rule:
        if (training_set, name) not in self._fits:
            rows = as_rows(take(self._sample, self._holds[training_set][self._slices]))
            self._fits[training_set, name] = self._members[name](rows)
        return self._fits[training_set, name]

    def _trial(self, training_set: int, s: int) -> Block:
        """A slice's gains, and each member's predictions of them."""
        if (training_set, s) not in self._trials:
            block = take(self._sample, self._slices == s)
            trial = {key: block[key] for key in ("gains", "cluster", SAY) if key in block}
            for name in self._members:
                fit = self._fitted(training_set, name)
                if name == BOOSTING and isinstance(fit, Boosting):
                    trial[name] = fit.stages(block, _counts(fit))
                else:
                    trial[name] = fit(block)
            if block["gains"].shape[1] > 1:
                trial = as_one_gain(trial, block.get("cluster", block["position"]), [SAY])
            self._trials[training_set, s] = trial
        return self._trials[training_set, s]


def _counts(trees: Boosting) -> list[int]:
    return np.ceil(_STOPS * len(trees.trees)).astype(int).tolist()
