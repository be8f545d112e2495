"""The default nuisances: linear in the terms that a search finds, with trees on what is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.nuisance.capacity import affordable, check_capacity
from surrpolicy.nuisance.features import MOST_FEATURES, Features, keys_of
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.learner import ASSIGNMENT, Learned, Task, units_by_arm
from surrpolicy.nuisance.penalised import Training, fit_penalised
from surrpolicy.nuisance.sample import learning_sample
from surrpolicy.nuisance.search import Found, search
from surrpolicy.nuisance.stack import Split, Stack, Trees
from surrpolicy.nuisance.strata import STRATUM, absorbed, level_means

# A target that needs this many more terms is rough enough for trees, and gets so many for each.
_ROUGH, _TREES_PER_TERM, _MOST_TREES = 3, 8, 60
# One split is steady enough if the smaller arm has so many units for each term.
_UNITS_PER_TERM, _MOST_SPLITS = 100, 10


class DefaultLearner:
    """Right for smooth data at the cost of a Lasso, and for rough data at that of boosting."""

    @single_threaded_blas
    def fit(self, task: Task) -> Learned:
        """Learn from a bounded sample of the rows."""
        sample = learning_sample(task.rows)
        linear = Features.linear(task.covariates, task.rows, tails=False)
        outcomes = [target for target in task.targets if target != ASSIGNMENT]
        if outcomes and not task.randomised:
            check_capacity(linear, sample)
        factors = [term[0] for term in linear.terms]
        found = search(
            _without_strata(sample, outcomes, linear),
            factors,
            task.targets,
            confounded=not task.randomised,
        )
        features = replace(linear, terms=[*linear.terms, *found.terms])
        sample = _without_strata(sample, outcomes, features)
        rough = _rough(found)
        if STRATUM in sample:
            rough.pop(ASSIGNMENT, None)  # Trees cannot compare within strata.
        training = Training(
            rows=replace(Rows.from_columns(sample), n_jobs=task.rows.n_jobs),
            features=features,
            folds=task.splits[0],
            uses=task.uses,
            free=affordable(features, sample, randomised=task.randomised) or "shared",
        )
        count = 1 if rough else _split_count(len(features), min(units_by_arm(sample)))
        splits = [
            _fit_split(replace(training, folds=folds), features, sample, task.targets, rough)
            for folds in _more_splits(task.splits, count)
        ]
        share = np.average(sample[ASSIGNMENT], weights=weights(sample))
        stack = Stack(features=features, splits=splits, log_odds=np.log(share / (1 - share)))
        stack = stack.mixed(sample, found.keys)
        names = {target: stack.name(target, len(found.terms)) for target in task.targets}
        return Learned(predict=stack, models=names)


def _without_strata(sample: Block, outcomes: Sequence[str], features: Features) -> Block:
    if STRATUM not in sample:
        return sample
    design = features.dense(sample)
    return {**sample, **{target: absorbed(sample, target, design) for target in outcomes}}


def _rough(found: Found) -> dict[str, tuple[list[str], int]]:
    """For each target that gets trees, their inputs and their number."""
    plans = {}
    for target, needs in found.needed.items():
        if found.uneven:
            plans[target] = list(found.keys), _MOST_TREES
        elif len(needs) >= _ROUGH:
            keys = keys_of([term for terms in needs for term in terms])
            plans[target] = keys, min(_TREES_PER_TERM * len(needs), _MOST_TREES)
    return plans


def _split_count(terms: int, units: int) -> int:
    return min(1 + terms * _UNITS_PER_TERM // units, 1 + MOST_FEATURES // terms, _MOST_SPLITS)


def _more_splits(splits: Sequence[Folds], count: int) -> Iterator[Folds]:
    for folds in splits:
        yield folds
        rng = np.random.default_rng(int(folds.key))
        yield from (Folds.draw(folds.count, rng) for _ in range(count - 1))


def _fit_split(
    training: Training,
    features: Features,
    sample: Block,
    targets: Sequence[str],
    rough: Mapping[str, tuple[list[str], int]],
) -> Split:
    if STRATUM in sample and ASSIGNMENT in targets:
        coef = fit_penalised(training, [target for target in targets if target != ASSIGNMENT])
        coef[ASSIGNMENT] = _logit_within_strata(training, features, sample)
    else:
        coef = fit_penalised(training, targets)
    trees = {}
    for target, (inputs, count) in rough.items():
        matrix, fold = features(sample), training.folds.fold(sample)
        linear = np.array([matrix @ own.T for own in np.swapaxes(coef[target], 0, 1)])
        trees[target] = Trees.fit(sample, target, fold, linear, inputs, count)
    return Split(folds=training.folds, coef=coef, trees=trees)


def _logit_within_strata(training: Training, features: Features, sample: Block) -> Array:
    """The logit on terms measured from their stratum's means. Calibration sets its scale."""
    means = level_means(sample[STRATUM], features.dense(sample), weights(sample))
    means[:, 0] = 0
    apart = replace(training, features=partial(_apart, features, means))
    coef = fit_penalised(apart, [ASSIGNMENT])[ASSIGNMENT]
    return np.pad(coef, [(0, 0), (0, 0), (0, len(features) - coef.shape[-1])])


def _apart(features: Features, means: Array, block: Block) -> Array:
    return features.dense(block) - means[block[STRATUM]]
