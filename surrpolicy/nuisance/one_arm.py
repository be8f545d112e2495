"""The chances of several arms, each learned as that of one arm against all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surrpolicy.core.rows import Block, Step
from surrpolicy.nuisance.learner import (
    ASSIGNMENT,
    MEMBERSHIP,
    Learned,
    NuisanceLearner,
    Task,
    arm_count,
    expected,
    in_arms,
)
from surrpolicy.nuisance.strata import STRATUM_ODDS


@dataclass(frozen=True, eq=False)
class EachArm:
    """Runs a learner of two arms once for each arm, and scales the chances to add to 1."""

    learner: NuisanceLearner

    def fit(self, task: Task) -> Learned:
        """Learn the assignment."""
        fits = [
            self.learner.fit(replace(task, rows=task.rows.derive(partial(against_rest, arm))))
            for arm in range(arm_count(task.rows.sample))
        ]
        names = dict.fromkeys(fit.models[ASSIGNMENT] for fit in fits)
        name = " or ".join(names).replace("the share treated", "the arm's share")
        predict = partial(_chances, [fit.predict for fit in fits])
        return Learned(predict=predict, models={ASSIGNMENT: name})


def against_rest(arm: int, block: Block) -> Block:
    """The step that makes one arm the treatment, and all the others the control."""
    own = in_arms(block)[:, arm]
    columns = {ASSIGNMENT: own, MEMBERSHIP: np.array([~own, own]).T}
    if STRATUM_ODDS in block:
        columns[STRATUM_ODDS] = block[STRATUM_ODDS][:, arm]
    return columns


def _chances(predictors: Sequence[Step], block: Block) -> Block:
    key = expected(ASSIGNMENT)
    chances = np.array(
        [
            predict({**block, **against_rest(arm, block)})[key][:, 1]
            for arm, predict in enumerate(predictors)
        ]
    )
    chances += 1e-100  # Every model may rule its own arm out.
    return {key: (chances / chances.sum(axis=0)).T}
