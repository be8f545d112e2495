"""The default nuisances: a Lasso on the terms that a search finds, and trees on what it leaves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, take, weights
from surrpolicy.core.threads import single_threaded_blas
from surrpolicy.nuisance.boosting import BoostedByArm, BoostedOdds
from surrpolicy.nuisance.calibration import Calibration
from surrpolicy.nuisance.capacity import affordable, check_capacity
from surrpolicy.nuisance.features import MOST_FEATURES, Features
from surrpolicy.nuisance.folds import Folds
from surrpolicy.nuisance.learner import (
    ASSIGNMENT,
    Learned,
    Task,
    arm_of,
    expected,
    own_arm,
    units_by_arm,
    with_control,
)
from surrpolicy.nuisance.penalised import Training, fit_penalised, out_of_fold
from surrpolicy.nuisance.sample import learning_sample
from surrpolicy.nuisance.search import Found, search
from surrpolicy.nuisance.strata import STRATUM, absorbed, level_means

# A target that needs this many more terms is rough enough for trees, and gets so many for each.
_ROUGH, _TREES_PER_TERM, _MOST_TREES = 3, 8, 60
# One split is steady enough if the smaller arm has so many units for each term.
_UNITS_PER_TERM, _MOST_SPLITS = 100, 10


@dataclass(frozen=True, kw_only=True, eq=False)
class _Split:
    """One split's models: for each target, coefficients and perhaps trees, by fold."""

    folds: Folds
    coef: Mapping[str, Array]
    trees: Mapping[str, Sequence[Any]]


@dataclass(frozen=True, kw_only=True, eq=False)
class _Models:
    """All the splits' models. The trees see the ``inputs`` and the Lasso's predictions."""

    features: Features
    inputs: Mapping[str, Sequence[str]]
    splits: Sequence[_Split] = ()
    shares: Mapping[str, Array] = field(default_factory=dict)
    calibration: Calibration | None = None

    def __call__(self, block: Block) -> Block:
        predictions = {}
        for target, stages in self.stages(block).items():
            if target == ASSIGNMENT:
                assert self.calibration is not None
                values = with_control(self.calibration(block, stages[..., 0].T))
            else:
                values = stages[0]
                for share, stage in zip(self.shares[target], stages[1:], strict=True):
                    values = values + share * stage
            predictions[expected(target)] = values
        return predictions

    def stages(self, block: Block) -> dict[str, Array]:
        """For each target, the out-of-fold predictions of the Lasso and then of the trees."""
        matrix = self.features(block)
        totals: dict[str, Array] = {}
        for split in self.splits:
            fold = split.folds.fold(block)
            for target, coef in split.coef.items():
                stages = out_of_fold(coef, matrix, fold)[None]
                if target in split.trees:
                    table = self.table(target, block, stages[0])
                    stages = np.concatenate([stages, _boosted(split.trees[target], table, fold)])
                totals[target] = totals[target] + stages if target in totals else stages
        return {target: total / len(self.splits) for target, total in totals.items()}

    def table(self, target: str, block: Block, linear: Array) -> Array:
        # Rounding keeps the last bits of a sum from moving a tree's cuts.
        return np.column_stack([*(block[key] for key in self.inputs[target]), linear.astype("f4")])


class DefaultLearner:
    """Right for smooth data at the cost of a Lasso, and for rough data at that of boosting."""

    @single_threaded_blas
    def fit(self, task: Task) -> Learned:
        """Learn from a bounded sample of the rows."""
        sample = learning_sample(task.rows, intact=STRATUM in task.rows.sample)
        features = Features.linear(task.covariates, task.rows, tails=False)
        if not task.randomised and set(task.targets) != {ASSIGNMENT}:
            check_capacity(features, sample)
        linear = [term[0] for term in features.terms]
        found = search(_without_strata(sample, task.targets, features), linear, task.targets)
        features = replace(features, terms=[*features.terms, *found.terms])
        outcomes = [target for target in task.targets if target != ASSIGNMENT]
        sample = _without_strata(sample, outcomes, features)
        trees = _tree_counts(found, within_strata=STRATUM in sample)
        inputs = {target: _inputs(found, target) for target in trees}
        models, units = _Models(features=features, inputs=inputs), units_by_arm(sample)
        free = affordable(features, sample, randomised=task.randomised) or "shared"
        count = 1 if trees else _split_count(len(features), min(units))
        rows = Rows.from_columns(sample)
        training = Training(
            rows=rows, features=features, folds=task.splits[0], uses=task.uses, free=free
        )
        splits = [
            _fit_split(models, replace(training, folds=folds), sample, task.targets, trees)
            for folds in _more_splits(task.splits, count)
        ]
        models = _mixed(replace(models, splits=splits), sample)
        names = {target: _name(models, target, len(found.terms)) for target in task.targets}
        return Learned(predict=models, models=names)


def _without_strata(sample: Block, targets: Sequence[str], features: Features) -> Block:
    if STRATUM not in sample:
        return sample
    design = replace(features, sparse=())(sample)
    outcomes = [target for target in targets if target != ASSIGNMENT]
    return {**sample, **{target: absorbed(sample, target, design) for target in outcomes}}


def _tree_counts(found: Found, *, within_strata: bool) -> dict[str, int]:
    return {
        target: min(_TREES_PER_TERM * len(needed), _MOST_TREES)
        for target, needed in found.needed.items()
        if len(needed) >= _ROUGH and not (within_strata and target == ASSIGNMENT)
    }


def _inputs(found: Found, target: str) -> list[str]:
    terms = [term for candidate in found.needed[target] for term in candidate]
    return sorted({factor.key for term in terms for factor in term})


def _split_count(terms: int, units: int) -> int:
    return min(1 + terms * _UNITS_PER_TERM // units, 1 + MOST_FEATURES // terms, _MOST_SPLITS)


def _more_splits(splits: Sequence[Folds], count: int) -> Iterator[Folds]:
    for folds in splits:
        yield folds
        rng = np.random.default_rng(int(folds.key))
        yield from (Folds.draw(folds.count, rng) for _ in range(count - 1))


def _fit_split(
    models: _Models,
    training: Training,
    sample: Block,
    targets: Sequence[str],
    counts: Mapping[str, int],
) -> _Split:
    if STRATUM in sample and ASSIGNMENT in targets:
        dense = replace(models.features, sparse=())
        means = level_means(sample[STRATUM], dense(sample)[:, 1:], weights(sample))
        apart = replace(training, features=partial(_apart, dense, means))
        coef = fit_penalised(training, [target for target in targets if target != ASSIGNMENT])
        slopes = fit_penalised(apart, [ASSIGNMENT])[ASSIGNMENT]
        coef[ASSIGNMENT] = np.pad(slopes, [(0, 0), (0, 0), (0, len(models.features) - len(dense))])
    else:
        coef = fit_penalised(training, targets)
    trees: dict[str, list[Any]] = {target: [] for target in counts}
    for fold in range(training.folds.count if counts else 0):
        part = take(sample, training.folds.fold(sample) != fold)
        matrix, weight = models.features(part), part.get("weight")
        for target, count in counts.items():
            linear = matrix @ coef[target][:, fold].T
            table = models.table(target, part, linear)
            if target == ASSIGNMENT:
                trees[target].append(BoostedOdds.fit(table, part[target], weight, trees=count))
            else:
                left = part[target] - own_arm(part, linear)
                trees[target].append(
                    BoostedByArm.fit(table, arm_of(part), left, weight, trees=count)
                )
    return _Split(folds=training.folds, coef=coef, trees=trees)


def _apart(features: Features, means: Array, block: Block) -> Array:
    matrix = features(block)
    matrix[:, 1:] -= means[block[STRATUM]]
    return matrix


def _boosted(trees: Sequence[Any], table: Array, fold: Array) -> Array:
    parts = [trees[index].stages(table[fold == index]) for index in np.unique(fold)]
    return np.concatenate(parts, axis=1)[:, fold.argsort(kind="stable").argsort()]


def _mixed(models: _Models, sample: Block) -> _Models:
    """The models with each stage's share, by least held-out loss."""
    shares, calibration = {}, None
    for target, stages in models.stages(sample).items():
        if target == ASSIGNMENT:
            calibration = Calibration.fit(sample, stages[..., 0].T)
        elif len(stages) == 1:
            shares[target] = np.zeros(0)
        else:
            from scipy.optimize import lsq_linear

            linear, *boosted = (own_arm(sample, stage) for stage in stages)
            left = sample[target] - linear
            scale = np.sqrt(weights(sample)) / (left.std() or 1)
            shares[target] = lsq_linear((boosted * scale).T, left * scale, (0, 1), "bvls").x
    return replace(models, shares=shares, calibration=calibration)


def _name(models: _Models, target: str, found: int) -> str:
    name, shares = "Lasso", models.shares.get(target)
    if shares is None:
        assert models.calibration is not None
        if not models.calibration.slopes.any():
            return "the share treated"
        name, shares = "Lasso logit", models.calibration.slopes[1:]
    if found:
        name += f" with {found} added {'term' if found == 1 else 'terms'}"
    return f"{name} and boosted trees" if shares.any() else name
