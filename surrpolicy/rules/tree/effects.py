"""Each leaf's effects, with limits that allow for the leaf having been chosen.

The search favours leaves whose noise flatters their action. To see by how much, it is run again on
the gains with their signs flipped at random, which leaves noise alone. The largest t statistics of
those trees' leaves give the critical value for the flattered side. Without any signal to guide it,
the search is at its freest, so the allowance is larger than a clear split needs.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surrpolicy.core.means import degrees_of_freedom
from surrpolicy.core.rows import (
    Array,
    Block,
    Rows,
    Sums,
    by_unit,
    spread,
    unit_starts,
    weighted,
    weights,
)
from surrpolicy.core.streams import stream
from surrpolicy.evaluation.value import critical_value
from surrpolicy.rules.learner import Task
from surrpolicy.rules.tree.grow import Search
from surrpolicy.rules.tree.learner import TreeFit
from surrpolicy.rules.tree.nodes import leaves
from surrpolicy.rules.tree.rule import LeafEffects
from surrpolicy.scores.noise import Noise
from surrpolicy.scores.scores import gains

_DRAWS = 40


@dataclass(frozen=True, kw_only=True, eq=False)
class LeafEstimates:
    """An entry for each leaf. ``effect`` and ``se`` have a column per action but the control."""

    action: Array
    rows: Array
    share: Array
    effect: Array
    se: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class ChosenLeaves:
    """A fit's leaves, and the largest t statistic in each of some trees fitted to noise."""

    estimates: LeafEstimates
    largest: Array
    dof: float

    @classmethod
    def of(cls, fit: TreeFit, task: Task) -> "ChosenLeaves":
        """Takes about as long as the fit's own refits, on at most 10,000 rows."""
        estimates = _estimate(task.rows, task.noise, fit.effects)
        largest = _on_noise(fit, task) if len(estimates.rows) > 1 else np.zeros(1)
        return cls(estimates=estimates, largest=largest, dof=degrees_of_freedom(task.rows))

    def limits(self, alpha: float) -> tuple[Array, Array]:
        """The lower and upper limits of the effects."""
        leaf, plain = self.estimates, critical_value(alpha / 2, self.dof)
        normal = critical_value(alpha / 2, np.inf)
        wide = max(plain, self.largest.mean() + normal * self.largest.std())
        action, arm = leaf.action[:, None], np.arange(1, leaf.effect.shape[1] + 1)
        # The effect of a leaf's own action is flattered upwards, and in a control leaf downwards.
        below, above = np.where(action == 0, plain, wide), np.where(action == arm, plain, wide)
        return leaf.effect - below * leaf.se, leaf.effect + above * leaf.se


def _on_noise(fit: TreeFit, task: Task) -> Array:
    sample, rng = task.rows.sample, stream(task.seed, "leaves")
    n, weight = len(sample["position"]), weights(sample)
    centred = gains(sample) - np.average(gains(sample), axis=0, weights=weight)
    least = max(1, fit.tree.least(task, task.rows.n) * n // task.rows.n)
    grid, rows, largest = fit.search.grid, Rows(blocks=[sample], sample=sample, n=n), []
    search = Search.checked(rows, grid.covariates, gains, depth=fit.tree.depth, bins=grid.bins)
    for _ in range(_DRAWS):
        signs = spread(sample, rng.choice([-1.0, 1.0], len(unit_starts(sample))))
        block = {**sample, "gains": centred * signs[:, None]}
        rows = Rows(blocks=[block], sample=block, n=n)
        tree = search.grow(search.tally(rows), least).tree
        found = _estimate(rows, task.noise, LeafEffects.of(tree, task.variables))
        largest.append(np.max(np.abs(found.effect) / np.where(found.se > 0, found.se, np.inf)))
    return np.array(largest)


def _estimate(rows: Rows, noise: Noise, rule: LeafEffects) -> LeafEstimates:
    """A leaf may have been chosen for missing the rare large scores, or for holding few clusters.

    Its variance is therefore at least what the scatter of all the rows implies.
    """
    found = [leaf for _, leaf in leaves(rule.root)]
    overall = np.average(gains(rows.sample), axis=0, weights=weights(rows.sample))
    sums = rows.sum(partial(_sums, noise, rule, len(found), overall))
    count, mass, own, pooled, pairs, products = sums
    if products[-1] > 0:
        pooled = pooled + np.outer(pairs, np.maximum(products[:-1] / products[-1], 0))
    return LeafEstimates(
        action=np.array([leaf.action for leaf in found]),
        rows=count,
        share=mass / mass.sum(),
        effect=np.array([leaf.effects for leaf in found]),
        se=np.sqrt(np.maximum(own, pooled)) / mass[:, None],
    )


def _sums(noise: Noise, rule: LeafEffects, count: int, overall: Array, block: Block) -> Sums:
    """By leaf: rows, weight, own and modelled squares, and the weight of pairs within clusters.

    Then, over all the pairs within clusters, the products of their gains, and last their weight.
    """
    member = rule.leaf_of(block)[:, None] == np.arange(count)
    weight, errors = weighted(block, member * 1.0), gains(block) - rule(block)
    own = np.square(by_unit(block, weight[:, :, None] * errors[:, None])).sum(axis=0)
    identity = np.eye(1 + len(overall))
    contrasts = (identity[1:] - identity[0])[:, :, None] * np.ones(len(member))
    modelled = (noise.moments(block, contrasts)[0] @ weight**2).T
    scatter = weighted(block, np.column_stack([gains(block) - overall, np.ones(len(member))]))
    pairs, products = _over_pairs(block, weight), _over_pairs(block, scatter)
    return member.sum(axis=0), weight.sum(axis=0), own, modelled, pairs, products


def _over_pairs(block: Block, values: Array) -> Array:
    """Each column's sum of products over the pairs of rows that share a cluster."""
    return np.square(by_unit(block, values)).sum(axis=0) - np.square(values).sum(axis=0)
