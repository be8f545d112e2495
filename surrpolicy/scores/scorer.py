"""Augmented inverse-propensity scores, equation (2.4) of the paper."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.nuisance.learner import ASSIGNMENT, expected, in_arms, own_arm, with_control
from surrpolicy.nuisance.strata import STRATUM
from surrpolicy.scores.scores import as_columns, payoffs


@dataclass(frozen=True, kw_only=True, eq=False)
class Scorer:
    """The step that turns the nuisances' predictions into payoffs.

    ``sign`` is -1 where less of the outcome is better. ``cost`` and ``propensity`` are used where
    the block has no such column. An estimated propensity is held within ``bounds``, and its odds
    are multiplied by its stratum's ``tilt``. Without ``outcome_range`` no outcome is predicted.
    """

    outcome_range: tuple[float, float] | None
    sign: float
    bounds: tuple[float, float] = (0.0, 1.0)
    cost: float = 0.0
    propensity: float | None = None
    tilt: Array | None = None

    def __call__(self, block: Block) -> Block:
        columns = self._score(block, whole=False)
        if expected("outcome", whole=True) in block:
            columns["whole_payoffs"] = payoffs(self._score(block, whole=True))
        return columns

    @property
    def plain(self) -> "Scorer":
        """The step that scores rows again by inverse propensities alone."""
        return replace(self, outcome_range=None)

    def chance(self, block: Block, *, whole: bool = False) -> Array:
        """The probability of treatment."""
        if "known_propensity" in block:
            return block["known_propensity"]
        if self.propensity is not None:
            return np.full(len(block["position"]), self.propensity)
        if "chances" in block:
            return block["chances"][:, 1]
        chance = np.clip(block[expected(ASSIGNMENT, whole=whole)][:, 1], *self.bounds)
        if self.tilt is None:
            return chance
        tilted = chance * self.tilt[block.get(STRATUM, 0)]
        return np.clip(tilted / (tilted + 1 - chance), *self.bounds)

    def chances(self, block: Block, *, whole: bool = False) -> Array:
        """The ``(n, K)`` probabilities of the arms."""
        return with_control(self.chance(block, whole=whole))

    def cost_by_arm(self, block: Block) -> Iterable[Array | float]:
        """The cost of each arm but the control."""
        return [block.get("cost", self.cost)]

    def _score(self, block: Block, *, whole: bool) -> dict[str, Array]:
        chances = self.chances(block, whole=whole)
        if self.outcome_range is None:
            means = np.zeros_like(chances)
        else:
            # A line can run wild on a held-out row, but a mean stays within the outcome's range.
            means = np.clip(block[expected("outcome", whole=whole)], *self.outcome_range)
        residual = self.sign * (block["outcome"] - own_arm(block, means))
        control, *others = self.sign * means.T + in_arms(block).T * residual / chances.T
        return {
            **as_columns(control, *map(np.subtract, others, self.cost_by_arm(block))),
            "chances": chances,
            expected("outcome"): means,
            "residual": residual,
        }
