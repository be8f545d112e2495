"""The chances of several arms, each learned as that of one arm against all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Step, weights
from surrpolicy.nuisance.learner import (
    ASSIGNMENT,
    MEMBERSHIP,
    Learned,
    NuisanceLearner,
    Task,
    arm_count,
    arm_of,
    expected,
    in_arms,
)
from surrpolicy.nuisance.sample import learning_sample
from surrpolicy.nuisance.strata import STRATUM_ODDS

_SUREST = 1e-6


@dataclass(frozen=True, eq=False)
class EachArm:
    """Runs a learner of two arms once for each arm, and makes the chances add to 1."""

    learner: NuisanceLearner

    def fit(self, task: Task) -> Learned:
        """Learn the assignment."""
        fits = [
            self.learner.fit(replace(task, rows=task.rows.derive(partial(against_rest, arm))))
            for arm in range(arm_count(task.rows.sample))
        ]
        chances = _Chances([fit.predict for fit in fits])
        if STRATUM_ODDS not in task.rows.sample:
            chances = chances.reconciled(learning_sample(task.rows))
        names = [fit.models[ASSIGNMENT].replace("share treated", "arm's share") for fit in fits]
        name = max(names, key=len)
        name = name if len(set(names)) == 1 else f"one for each arm, such as {name}"
        return Learned(predict=chances, models={ASSIGNMENT: name})


def against_rest(arm: int, block: Block) -> Block:
    """The step that makes one arm the treatment, and all the others the control."""
    own = in_arms(block)[:, arm]
    columns = {ASSIGNMENT: own, MEMBERSHIP: np.array([~own, own]).T}
    if STRATUM_ODDS in block:
        columns[STRATUM_ODDS] = block[STRATUM_ODDS][:, arm]
    return columns


@dataclass(frozen=True, eq=False)
class _Chances:
    """The step that joins the arms' predictions, by scaling them or by a multinomial ``logit``."""

    predictors: Sequence[Step]
    logit: Any = None

    def __call__(self, block: Block) -> Block:
        apart = self._apart(block)
        if self.logit is None or not len(apart):
            return {expected(ASSIGNMENT): apart / apart.sum(axis=1, keepdims=True)}
        return {expected(ASSIGNMENT): self.logit.predict_proba(_indices(apart))}

    def reconciled(self, sample: Block) -> "_Chances":
        """Let each arm's chance follow the others' too.

        An arm that lies between two others is likeliest in the middle, which its own model of one
        against the rest is slow to see, but theirs imply.
        """
        apart = self._apart(sample)
        if not np.ptp(apart, axis=0).any():
            return self
        from sklearn.linear_model import LogisticRegression

        logit = LogisticRegression(solver="newton-cg", tol=1e-8)
        return replace(self, logit=logit.fit(_indices(apart), arm_of(sample), weights(sample)))

    def _apart(self, block: Block) -> Array:
        chances = [
            predict({**block, **against_rest(arm, block)})[expected(ASSIGNMENT)][:, 1]
            for arm, predict in enumerate(self.predictors)
        ]
        return np.clip(chances, _SUREST, 1 - _SUREST).T


def _indices(chances: Array) -> Array:
    return np.hstack([np.log(chances), np.log(chances / (1 - chances))])
