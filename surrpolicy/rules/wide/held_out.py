"""The value of a learned rule, from rows that it was not trained on.

Each fold is decided by a rule trained on the other folds, and the estimate is of those rules' mean
value. Its usual variance is too small, because a row is both scored and used in training: rows i
and j each move the other's decision, so their scores are correlated. Where the rule is noise, and
to second order, that adds at most the variance of the part of the score that the rule controls,
``gain * (act - 1/2)``. That variance is always added.
"""

from dataclasses import replace
from math import hypot

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.core.wide import Matrix
from surrpolicy.evaluation.actions import acts
from surrpolicy.evaluation.value import Assignment, Value, fixed_value
from surrpolicy.rules.wide.solvers import Solver


def decide_held_out(
    solver: Solver, matrix: Matrix, gains: Array, weight: Array, fold: Array
) -> Array:
    """Each row's decision by a rule that was trained, and tuned, without its fold."""
    act = np.empty(len(fold), bool)
    for held in (fold == number for number in np.unique(fold)):
        learned = solver(matrix.take(~held), gains[~held], weight[~held])
        act[held] = acts(learned(matrix.values[held]))
    return act


def held_out_value(rows: Rows, benchmark: Assignment | None) -> Value:
    """The value of the decisions ``act_held_out``, or their gain over a benchmark."""
    plain, reuse = (fixed_value(rows, _held_out, other) for other in (benchmark, _coin))
    guarded_se = hypot(plain.guarded_se, reuse.guarded_se)
    return replace(plain, se=hypot(plain.se, reuse.se), guarded_se=guarded_se)


def agrees(rows: Rows, benchmark: Assignment) -> bool:
    """Whether every held-out decision is the benchmark's."""
    return not rows.sum(lambda block: (np.count_nonzero(_held_out(block) != benchmark(block)),))[0]


def _held_out(block: Block) -> Array:
    return block["act_held_out"]


def _coin(block: Block) -> Array:
    return np.full(len(block["act_held_out"]), 0.5)
