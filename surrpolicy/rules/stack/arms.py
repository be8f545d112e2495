"""What a stack needs for three or more actions. None of it treats the control apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.data.variables import Variable
from surrpolicy.rules.sieve.arms.objectives import contrasts_of
from surrpolicy.rules.stack.rule import BoostedTrees
from surrpolicy.scores.scores import leads


@dataclass(frozen=True, eq=False)
class BoostedArms:
    """A sum of trees for each action. The effects are their differences from the control's."""

    by_action: Sequence[BoostedTrees]

    @property
    def variables(self) -> Sequence[Variable]:
        """The covariates."""
        return self.by_action[0].variables

    @property
    def trees(self) -> Sequence[Any]:
        """The longest of the actions' lists of trees."""
        return max((own.trees for own in self.by_action), key=len)

    def __call__(self, block: Block) -> Array:
        return self.stages(block, [len(self.trees)])[..., 0]

    def stages(self, block: Block, counts: Sequence[int]) -> Array:
        """The ``(n, K - 1, counts)`` effects under each count of leading trees."""
        control, *others = (own.stages(block, counts) for own in self.by_action)
        return np.stack([other - control for other in others], axis=1)

    def averaged(self, counts: Sequence[int], shares: Array) -> "BoostedArms":
        """The trees that predict a weighted mean of those `stages`."""
        return BoostedArms([own.averaged(counts, shares) for own in self.by_action])

    def describe(self, labels: tuple[Any, ...]) -> str:
        """How many trees there are."""
        if not self.trees:
            return "the mean gains"
        return f"a sum of {len(self.trees)} boosted trees for each action"


Boosting = BoostedTrees | BoostedArms


def boost_each(boost: Callable[[Array], BoostedTrees], gains: Array) -> Boosting:
    """Boost a lone column of gains, or else each action's lead over the mean of them all."""
    if gains.shape[1] == 1:
        return boost(gains[:, 0])
    return BoostedArms([boost(lead) for lead in leads(gains)])


def as_one_gain(trial: Block, units: Array, by_row: Sequence[str]) -> dict[str, Array]:
    """``(n, K - 1, ...)`` columns as a row for each orthonormal contrast, clustered by ``units``.

    Squared errors then weigh every pair of actions alike. The columns ``by_row`` are repeated.
    """
    width = trial["gains"].shape[1]
    basis = contrasts_of(width + 1).basis[:, 1:]
    long = {key: trial[key].repeat(width) for key in by_row}
    for key in trial.keys() - {"cluster", *by_row}:
        contrasts = np.einsum("ck,nk...->nc...", basis, trial[key])
        long[key] = contrasts.reshape(len(units) * width, -1)
    return long | {"cluster": units.repeat(width)}
