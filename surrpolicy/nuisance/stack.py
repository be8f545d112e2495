"""The default's fitted models: a Lasso, perhaps trees, and their mix by held-out loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from surrpolicy.core.rows import Array, Block, take, weights
from surrpolicy.nuisance.boosting import BoostedByArm, BoostedOdds
from surrpolicy.nuisance.calibration import Calibration
from surrpolicy.nuisance.features import Features
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.learner import ASSIGNMENT, arm_of, expected, own_arm, with_control
from surrpolicy.nuisance.local import LocalMeans
from surrpolicy.nuisance.penalised import out_of_fold


@dataclass(frozen=True, kw_only=True, eq=False)
class Trees:
    """One target's trees, by fold. They see the ``inputs`` and the Lasso's predictions."""

    inputs: Sequence[str]
    models: Sequence[BoostedByArm | BoostedOdds]

    @classmethod
    def fit(
        cls, sample: Block, target: str, fold: Array, linear: Array, inputs: list[str], count: int
    ) -> "Trees":
        """``linear`` has the Lasso's ``(n, arms)`` predictions from each training set."""
        models: list[BoostedByArm | BoostedOdds] = []
        for index, predictions in enumerate(linear):
            part, predictions = take(sample, fold != index), predictions[fold != index]
            table, weight = _table(inputs, part, predictions), part.get("weight")
            if target == ASSIGNMENT:
                models.append(BoostedOdds.fit(table, part[target], weight, trees=count))
            else:
                left = part[target] - own_arm(part, predictions)
                models.append(BoostedByArm.fit(table, arm_of(part), left, weight, trees=count))
        return cls(inputs=inputs, models=models)

    def stages(self, block: Block, fold: Array, linear: Array) -> Array:
        """The out-of-fold predictions of each stage of the trees."""
        table = _table(self.inputs, block, linear)
        parts = [self.models[index].stages(table[fold == index]) for index in np.unique(fold)]
        return np.concatenate(parts, axis=1)[:, fold.argsort(kind="stable").argsort()]


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    """One split's models: for each target, coefficients and perhaps trees."""

    folds: Folds
    coef: Mapping[str, Array]
    trees: Mapping[str, Trees]


@dataclass(frozen=True, kw_only=True, eq=False)
class Stack:
    """The step that predicts every target.

    ``log_odds`` are those of the share treated, and ``shares`` weigh the outcomes' stages.
    """

    features: Features
    splits: Sequence[Split]
    log_odds: float
    shares: Mapping[str, Array] = field(default_factory=dict)
    calibration: Calibration | None = None
    local: Mapping[str, LocalMeans] = field(default_factory=dict)

    def __call__(self, block: Block) -> Block:
        return self._predict(block, self._stages(block))

    def mixed(self, sample: Block, keys: Sequence[str]) -> "Stack":
        """The stack with each stage weighted by what it does for held-out rows.

        The outcomes are then corrected for confounding that remains along the ``keys``.
        """
        stages = self._stages(sample)
        shares = {t: _shares(sample, t, parts) for t, parts in stages.items() if t != ASSIGNMENT}
        if ASSIGNMENT not in stages:
            return replace(self, shares=shares)
        calibration = Calibration.fit(sample, self._indices(stages))
        stack = replace(self, shares=shares, calibration=calibration)
        if len(keys) < 2 or not calibration.slopes.any():
            return stack
        predicted, local = stack._predict(sample, stages), {}
        surprise = sample[ASSIGNMENT] - predicted[expected(ASSIGNMENT)][:, 1]
        for target in shares:
            residual = sample[target] - own_arm(sample, predicted[expected(target)])
            if means := LocalMeans.fit(sample, keys, self.splits[0].folds, residual, surprise):
                local[target] = means
        return replace(stack, local=local)

    def name(self, target: str, added: int) -> str:
        """A target's model in words."""
        if self.calibration is not None and target == ASSIGNMENT:
            name, shares = "Lasso logit", self.calibration.slopes[1:]
            if not self.calibration.slopes.any():
                return "the share treated"
        else:
            name, shares = "linear", self.shares[target]
        if added:
            name += f" with {added} added {'term' if added == 1 else 'terms'}"
        if shares[1:].any():
            name += " and boosted trees"
        return f"{name}, corrected by neighbours" if target in self.local else name

    def _predict(self, block: Block, stages: Mapping[str, Array]) -> Block:
        predictions = {}
        for target, shares in self.shares.items():
            means = np.einsum("s,snk->nk", shares, stages[target], order="F")
            if target in self.local:
                means += self.local[target](block)[:, None]
            predictions[expected(target)] = means
        if self.calibration is not None:
            chance = self.calibration(block, self._indices(stages))
            predictions[expected(ASSIGNMENT)] = with_control(chance)
        return predictions

    def _indices(self, stages: Mapping[str, Array]) -> Array:
        """A bounded copy of the linear log odds, which lets the tails level off, and each stage."""
        log_odds = stages[ASSIGNMENT][..., 0]
        return np.vstack([np.tanh((log_odds[0] - self.log_odds) / 2), log_odds]).T

    def _stages(self, block: Block) -> dict[str, Array]:
        """For each target, the ``(stages, n, arms)`` predictions of the Lasso and the trees."""
        matrix = self.features(block)
        totals: dict[str, Array] = {}
        for split in self.splits:
            fold = split.folds.fold(block)
            for target, coef in split.coef.items():
                stages = out_of_fold(coef, matrix, fold)[None]
                if target in split.trees:
                    boosted = split.trees[target].stages(block, fold, stages[0])
                    stages = np.concatenate([stages, boosted])
                totals[target] = totals[target] + stages if target in totals else stages
        return {target: total / len(self.splits) for target, total in totals.items()}


def _table(inputs: Sequence[str], block: Block, linear: Array) -> Array:
    # Rounding keeps the last bits of a sum from moving a tree's cuts.
    return np.column_stack([*(block[key] for key in inputs), linear.astype(np.float32)])


def _shares(sample: Block, target: str, stages: Array) -> Array:
    """1 for the linear stage, and for each later one the best share from 0 to 1."""
    if len(stages) == 1:
        return np.ones(1)
    from scipy.optimize import lsq_linear

    linear, *boosted = (own_arm(sample, stage) for stage in stages)
    left = sample[target] - linear
    scale = np.sqrt(weights(sample)) / (left.std() or 1)
    return np.append(1, lsq_linear((boosted * scale).T, left * scale, (0, 1), "bvls").x)
