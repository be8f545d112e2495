"""What a learner of nuisances is given, and what it gives back.

A target is a column of the rows. For `ASSIGNMENT` the predictions are each arm's probability, and
for any other column its mean in each arm. Either way they are ``(n, K)``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Step, Sums, by_unit
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.folds import Folds

ASSIGNMENT = "treated"
# Three or more arms have this ``(n, K)`` column too, and `ASSIGNMENT` marks all but the control.
MEMBERSHIP = "arms"


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """Rows, their targets and their splits into folds, each with a seed for whatever is random.

    ``randomised`` says that the propensity is known. ``published`` asks for the paper's recipe, in
    which nothing is calibrated and there are also predictions from models of the whole sample.
    """

    rows: Rows
    covariates: Sequence[Variable]
    targets: Sequence[str]
    splits: Sequence[Folds]
    seeds: Sequence[int]
    randomised: bool = False
    published: bool = False

    @property
    def uses(self) -> Array:
        """Whether each training set holds each fold."""
        count = self.splits[0].count
        return 1 - np.eye(count + self.published, count)


@dataclass(frozen=True, kw_only=True, eq=False)
class Learned:
    """The step that adds each target's `expected` column, and the name of each target's model."""

    predict: Step
    models: Mapping[str, str]


class NuisanceLearner(Protocol):
    """Predicts each row's targets without the row's fold, averaged over the splits."""

    def fit(self, task: Task) -> Learned: ...


def expected(target: str, *, whole: bool = False) -> str:
    """The column of a target's predictions: out of fold, or from the ``whole`` sample."""
    return f"{'fitted' if whole else 'expected'}:{target}"


def arm_of(block: Block) -> Array:
    """Each row's arm, with 0 for the control."""
    if MEMBERSHIP in block:
        return block[MEMBERSHIP].argmax(axis=1).astype(np.int8)
    return block[ASSIGNMENT].view(np.int8)


def arm_count(block: Block) -> int:
    """The number of arms."""
    return block[MEMBERSHIP].shape[1] if MEMBERSHIP in block else 2


def in_arms(block: Block) -> Array:
    """The ``(n, K)`` membership of the arms."""
    if MEMBERSHIP in block:
        return block[MEMBERSHIP]
    return (arm_of(block) == np.arange(2)[:, None]).T


def own_arm(block: Block, values: Array) -> Array:
    """From ``(n, K)`` values, each row's in the arm that it is in."""
    return np.einsum("ij,ij->i", values, in_arms(block))


def with_control(chance: Array) -> Array:
    """Both arms' probabilities, from the treatment's."""
    return np.array([1 - chance, chance]).T


def units_by_arm(block: Block, among: Array | bool = True) -> Sums:
    """How many units have a row in each arm, ``among`` some rows."""
    return tuple(np.count_nonzero(by_unit(block, 1 * (arm & among))) for arm in in_arms(block).T)
