"""``rule="boosted"`` and ``rule="best"``. The first is a stack with one member."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.rows import Block
from surrpolicy.core.streams import stream
from surrpolicy.errors import PolicyError
from surrpolicy.evaluation.plan import Plan
from surrpolicy.nuisance.folds import Folds
from surrpolicy.rules.effects import EffectFit
from surrpolicy.rules.learner import Learner, Rule, Task
from surrpolicy.rules.stack import members
from surrpolicy.rules.stack.members import Member
from surrpolicy.rules.stack.rule import Stack
from surrpolicy.rules.stack.trials import BOOSTING, Trials
from surrpolicy.rules.training import as_rows, bounded_sample, sample_note

MOST_ROWS = 100_000
_FOLDS = 5
_SIEVE, _TREE, _OUTCOMES = "smooth sieve", "tree", "outcome models' difference"
_REGIONS = "pooled regions"


@dataclass(frozen=True, kw_only=True, eq=False)
class StackFit(EffectFit):
    """A stack, with its members and the rows that they learn from."""

    members: Mapping[str, Member]
    sample: Block
    # A nearly constant rule's held-out value runs low, so its upper limit needs the in-sample one.
    interpolates: bool = False

    def effects_by_set(self, learner: Learner, task: Task, plan: Plan) -> Callable[[int], Rule]:
        """The plan's own training sets serve as one another's folds."""
        return Trials(self.members, self.sample, plan.slice_of(self.sample), plan.holds).stack


class Boosted:
    """Boosted trees of the gains, shrunk as far as held-out rows advise."""

    def learn(self, task: Task) -> StackFit:
        """See `Learner`."""
        sample = _sample(task)
        alone = {BOOSTING: partial(members.boosted_gains, task.variables)}
        effects = _cross_validated(task, alone, sample, {}).parts[0].effects
        how = f"Gains estimated by {effects.describe(task.scores.labels)}, seed {task.seed}."
        notes = [how, *sample_note(len(sample["position"]), task.rows)]
        return StackFit.of(effects, task, notes, members=alone, sample=sample)


class Best:
    """The sieve, mixed with any other estimate that clearly helps on held-out rows."""

    def learn(self, task: Task) -> StackFit:
        """See `Learner`."""
        sample, chosen, whole, too_large = _sample(task), {}, {}, []
        try:
            chosen[_SIEVE] = members.sieve(task)
            whole[_SIEVE] = chosen[_SIEVE](task.rows)
        except PolicyError:
            too_large.append(_SIEVE)
        chosen[BOOSTING] = partial(members.boosted_gains, task.variables)
        try:
            whole[_TREE] = members.tree(task, as_rows(sample))
            chosen[_TREE] = partial(members.tree, task)
        except PolicyError:
            too_large.append(_TREE)
        if task.scores.nuisances is not None:
            chosen[_OUTCOMES] = partial(members.outcome_difference, task)
            if len(task.scores.labels) > 2:
                chosen[_REGIONS] = partial(members.pooled_regions, task)
        stack = _cross_validated(task, chosen, sample, whole)
        notes = [f"Stacked by held-out error: {stack.describe(())}; seed {task.seed}."]
        if unused := [name for name in chosen if all(name != part.name for part in stack.parts)]:
            notes.append(f"Tried and given no share: {', '.join(unused)}.")
        if too_large:
            notes.append(f"Too large to try on these covariates: {', '.join(too_large)}.")
        if any(part.name != _SIEVE for part in stack.parts):
            notes += sample_note(len(sample["position"]), task.rows)
        return StackFit.of(stack, task, notes, members=chosen, sample=sample)


def _sample(task: Task) -> Block:
    return members.with_say(task, bounded_sample(task.rows, MOST_ROWS))


def _cross_validated(
    task: Task, chosen: Mapping[str, Member], sample: Block, whole: Mapping[str, Rule]
) -> Stack:
    folds = Folds.draw(_FOLDS, stream(task.seed, "stack")).fold(sample)
    holds = ~np.eye(_FOLDS + 1, _FOLDS, dtype=bool)
    return Trials(chosen, sample, folds, holds).stack(_FOLDS, whole)
