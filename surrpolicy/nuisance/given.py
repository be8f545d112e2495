"""A user's scikit-learn estimator as a learner of nuisances."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, by_position, concatenate
from surrpolicy.data.plain import plain_table
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.calibration import Calibration
from surrpolicy.nuisance.estimators import Learning, cross_predict
from surrpolicy.nuisance.learner import ASSIGNMENT, Learned, Task, expected, in_arms, with_control
from surrpolicy.nuisance.strata import whole

_SUREST = 1e-4


@dataclass(frozen=True, eq=False)
class GivenLearner:
    """The estimator that was given as ``option``. It sees even redundant ``covariates``."""

    option: str
    estimator: Any
    covariates: list[Variable]

    def fit(self, task: Task) -> Learned:
        """Cross-fit clones, and calibrate their probabilities of treatment."""
        block, table = whole(task.rows), plain_table(self.covariates, task.rows)
        learnings = [
            Learning(
                table=table,
                fold=folds.fold(block),
                uses=task.uses.astype(bool),
                weight=block.get("weight"),
                seed=seed,
                n_jobs=task.rows.n_jobs,
                groups=block.get("cluster"),
            )
            for folds, seed in zip(task.splits, task.seeds, strict=True)
        ]
        columns, names = {}, dict.fromkeys(task.targets, type(self.estimator).__name__)
        for target in task.targets:
            values = np.mean([self._predict(each, block, target) for each in learnings], axis=0)
            if target == ASSIGNMENT and not task.published:
                values[0] = _calibrated(task, block, values[0, :, 1])
                if np.ptp(values[0, :, 1]):
                    names[target] += ", calibrated"
                else:
                    names[target] = f"the share treated, which {names[target]} did not beat"
            for index, predictions in enumerate(values):
                columns[expected(target, whole=index == 1)] = predictions
        return Learned(predict=partial(by_position, columns), models=names)

    def _predict(self, learning: Learning, block: Block, target: str) -> Array:
        predict = partial(cross_predict, self.option, self.estimator, learning, 1.0 * block[target])
        if target == ASSIGNMENT:
            return np.array([*map(with_control, predict(np.ones(len(learning.fold), bool)))])
        return np.stack([predict(arm) for arm in in_arms(block).T], axis=-1)


def _calibrated(task: Task, block: Block, chance: Array) -> Array:
    """Beta calibration (Kull, Silva Filho and Flach, 2017), which may stretch each tail apart."""
    chance = np.clip(chance, _SUREST, 1 - _SUREST)
    indices = np.column_stack([np.log(chance), -np.log1p(-chance)])
    by_unit = concatenate(task.rows.blocks)
    calibration = Calibration.fit(by_unit, indices[by_unit["position"]])
    return with_control(calibration(block, indices))
