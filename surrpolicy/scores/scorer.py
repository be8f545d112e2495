"""Augmented inverse-propensity scores, equation (2.4) of the paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.nuisance.aipw import CrossFit
from surrpolicy.nuisance.penalised import Features
from surrpolicy.scores.scores import as_columns, payoffs


@dataclass(frozen=True, kw_only=True, eq=False)
class Scorer:
    """The step that adds the payoffs, averaged over the splits.

    It also adds the ``odds`` of the row's own arm, the prediction ``fitted`` for that arm, and the
    unclipped ``propensity``.
    ``sign`` is -1 where less of the outcome is better. ``cost`` and ``propensity`` are used where
    the block has no such column.
    """

    splits: Sequence[CrossFit]
    features: Features
    outcome_range: tuple[float, float]
    bounds: tuple[float, float]
    sign: float
    cost: float
    propensity: float | None
    whole: bool

    def __call__(self, block: Block) -> Block:
        features = self.features(block) if self.splits[0].coef else None
        columns = self._score(self.splits[0], block, features, whole=False)
        for count, split in enumerate(self.splits[1:], start=2):
            more = self._score(split, block, features, whole=False)
            columns = {name: mean + (more[name] - mean) / count for name, mean in columns.items()}
        if self.whole:
            whole = self._score(self.splits[0], block, features, whole=True)
            columns |= {"whole_payoffs": payoffs(whole)}
            columns["fold"] = self.splits[0].folds.fold(block)
        return columns

    def _score(self, split: CrossFit, block: Block, features: Any, whole: bool) -> dict[str, Array]:
        predicted = split.predict(block, features, whole=whole)
        treated = block["treated"]
        # A polynomial can run wild on a held-out row, but a mean stays within the outcome's range.
        mu1, mu0 = (np.clip(predicted[name], *self.outcome_range) for name in ("mu1", "mu0"))
        if "propensity" in predicted:
            propensity = predicted["propensity"]
            chance = np.clip(propensity, *self.bounds)
        elif self.propensity is None:
            propensity = chance = block["known_propensity"]
        else:
            propensity = chance = np.full(len(treated), self.propensity)
        fitted = np.where(treated, mu1, mu0)
        residual, odds = block["outcome"] - fitted, chance / (1 - chance)
        psi1 = self.sign * (mu1 + treated * residual / chance) - block.get("cost", self.cost)
        psi0 = self.sign * (mu0 + ~treated * residual / (1 - chance))
        return {
            **as_columns(psi0, psi1),
            "chances": np.array([1 - chance, chance]).T,
            "residual": self.sign * residual,
            "odds": np.where(treated, odds, 1 / odds),
            "propensity": propensity,
            "fitted": fitted,
        }
