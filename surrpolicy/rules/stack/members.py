"""The estimates of the effects that a stack chooses among."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, weights
from surrpolicy.core.streams import stream
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.data.variables import Variable
from surrpolicy.nuisance.boosting import BoostedByArm
from surrpolicy.rules.learner import Rule, Task
from surrpolicy.rules.sieve.arms.fit import smooth_gains_by_arm
from surrpolicy.rules.sieve.design import Design
from surrpolicy.rules.sieve.learner import SieveLearner
from surrpolicy.rules.sieve.objectives import LeastSquares
from surrpolicy.rules.sieve.rule import SieveRule
from surrpolicy.rules.sieve.tuning import Expansion, spread_of_gains
from surrpolicy.rules.stack.arms import Boosting, boost_each
from surrpolicy.rules.stack.boosting import LEAST_LEAF, Columns, boost
from surrpolicy.rules.stack.regions import regions
from surrpolicy.rules.tree.learner import Tree
from surrpolicy.scores.scores import Nuisances, gains, payoffs

Member = Callable[[Rows], Rule]

# The column that says what each row counts for in a squared error.
SAY = "say"
_TREES_PER_ROOT, _MOST_TREES = 1.5, 200
_ROUNDS = 2
_TREE = Tree(bins=32)


def with_say(task: Task, sample: Block) -> Block:
    """The rows with their weight over their score's variance, as far as the propensity sets it.

    That variance is first regressed on the policy covariates. A weight that varied with anything
    else would change which average of the effects is estimated.
    """
    weight = weights(sample)
    if task.scores.nuisances is None:
        return {**sample, SAY: weight}
    variance = (1 / Nuisances.chances(sample)).sum(axis=1)
    model = boost(task.variables, sample, variance, weight, trees=30, leaves=8)
    return {**sample, SAY: weight / np.maximum(model(sample)[:, 0], variance.min())}


def boosted_gains(variables: Sequence[Variable], rows: Rows) -> Boosting:
    """More small trees than the gains are likely to bear. Held-out rows then say how many count."""
    block = rows.sample
    one = partial(boost, variables, block, weight=block[SAY], trees=_tree_count(rows), leaves=4)
    return boost_each(one, gains(block))


def sieve(task: Task) -> Member:
    """The default sieve's effects. Its terms come from all the rows' covariates."""
    study = task.scores.study
    learner = SieveLearner.checked(study, "logistic", None, None, ())
    return partial(_smooth_gains, learner.design(study, task.rows, task.variables))


def tree(task: Task, rows: Rows) -> Rule:
    """The mean gains in the leaves of the best tree."""
    return _TREE.learn(replace(task, scores=replace(task.scores, rows=rows), budget=None)).effects


def outcome_difference(task: Task, rows: Rows) -> Boosting:
    """Boosted outcome models on every covariate, and their difference on the policy covariates.

    They are fitted afresh, since each cross-fitted prediction knows the outcomes of other folds.
    """
    block, count = rows.sample, _tree_count(rows)
    arm, weight = Nuisances.arms(block).astype(int), weights(block)
    columns = Columns.of(task.scores.study.covariates, block)
    difference = np.tile([np.average(gain, weights=weight) for gain in gains(block).T], (rows.n, 1))
    arms = len(task.scores.labels)
    if columns.sources and np.bincount(arm, minlength=arms).min() >= LEAST_LEAF:
        table, outcome = columns(block), _net_outcomes(block, arm)
        scale, fitted = outcome.std() or 1.0, np.full((rows.n, arms), outcome.mean())
        # In one long round, the pooled trees would memorise part of what the arms differ by.
        for _ in range(_ROUNDS):
            left = (outcome - fitted[np.arange(rows.n), arm]) / scale
            model = BoostedByArm.fit(table, arm, left, block.get("weight"), trees=count // _ROUNDS)
            fitted += scale * model.predict(table)
        difference = fitted[:, 1:] - fitted[:, :1]
    one = partial(boost, task.variables, block, weight=weight, trees=count // 2, leaves=8)
    return boost_each(one, difference)


def pooled_regions(task: Task, rows: Rows) -> Boosting:
    """The mean gains in regions where the arms' outcomes and shares are alike."""
    block = rows.sample
    outcome = _net_outcomes(block, Nuisances.arms(block))
    return regions(Columns.of(task.variables, block), block, outcome, stream(task.seed, "regions"))


def _tree_count(rows: Rows) -> int:
    return min(int(_TREES_PER_ROOT * rows.n**0.5), _MOST_TREES)


def _net_outcomes(block: Block, arm: Array) -> Array:
    """Each row's outcome, signed and net of its cost: its score without the inverse weighting."""
    own = np.arange(len(arm)), arm
    excess = 1 / Nuisances.chances(block)[own] - 1
    return payoffs(block)[own] - excess * Nuisances.residuals(block)


@single_threaded_blas
def _smooth_gains(design: Design, rows: Rows) -> SieveRule:
    if gains(rows.sample).shape[1] > 1:
        return smooth_gains_by_arm(design, rows)
    rows, roughness = design.on(rows), design.roughness()
    objective = LeastSquares(spread=spread_of_gains(rows.sample, roughness))
    coef = np.zeros(len(design.whitening))
    # The second tuning sees the noise about a cautious fit.
    for _ in range(2):
        coef = Expansion.of(rows, objective, coef, roughness).coef
    return SieveRule(sieve=design.sieve, coef=design.whitening @ coef)
