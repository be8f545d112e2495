"""Scores and actions in, values out. docs/method.md explains the limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import sqrt

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Sums, weights
from surrpolicy.evaluation.actions import Actions
from surrpolicy.evaluation.plan import Plan
from surrpolicy.evaluation.span import Span, average, measure
from surrpolicy.evaluation.value import Value
from surrpolicy.scores.noise import Noise

# From nine slices to ten, over from the orders' average of six to nine.
_LEARNING_LEFT = 1 / 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Candidate:
    """A rule to be judged, or to be judged against.

    A rule that was learned on these rows has a ``plan``, and ``held_out`` actions for each of its
    rounds. Its ``rivals`` are rules that the data cannot tell from it, whose in-sample values vouch
    for the best rule's. Any of the ``budget`` that they leave unspent is worth its ``price``.
    """

    name: str
    actions: Actions
    plan: Plan | None = None
    held_out: tuple[Actions, ...] = ()
    rivals: tuple[Actions, ...] = ()
    price: float = 0.0
    budget: float = 1.0

    def in_round(self, number: int) -> Actions:
        """The actions in one round. Those of a given rule are always the same."""
        return self.held_out[number] if self.held_out else self.actions


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """Scored rows, with any columns that the candidates read."""

    rows: Rows
    noise: Noise
    dof: float

    def shares(self, actions: Actions) -> Array:
        """The weighted share of the rows given each action but the control."""
        return np.minimum(self.rows.sum(partial(_mass, actions))[0] / self.rows.n, 1)

    def value(self, rule: Candidate, benchmark: Candidate | None) -> Value:
        """The rule's gain over a benchmark, or without one its level."""
        plans = [c.plan for c in (rule, benchmark) if c is not None and c.plan is not None]
        if not plans:
            other = None if benchmark is None else benchmark.actions
            (span,) = measure(self.rows, self.noise, partial(contrasts, [(rule.actions, other)]))
            return Value.of(span, self.dof)
        plan = min(plans, key=lambda plan: plan.rounds)
        rivals = () if benchmark is not None and benchmark.plan is not None else rule.rivals
        mixes = partial(_learned_mixes, plan, rule, rivals, benchmark)
        in_sample, held_out, doubt, *others = measure(self.rows, self.noise, mixes)
        # Half the squared difference between two versions of a decision is its variance.
        # With no in-sample limit beside it, the held-out error must also hold the long tail
        # that a rule made of noise gives it, which takes twice the standard deviation.
        flattered = rule.actions is not rule.in_round(0) or rule.plan is None
        held_out = held_out.widened(doubt.se / sqrt(2) if flattered else doubt.se * sqrt(2))
        better = list(map(partial(self._with_unspent, rule), rivals, others))
        if not rivals:
            # The rule learned from one more slice than those held out, which may still tell.
            lesson = _LEARNING_LEFT * max(-doubt.centre, 0) if rule.plan else 0.0
            better = [replace(held_out, centre=held_out.centre + lesson)]
        plug_in = in_sample if flattered else held_out
        return Value(
            plug_in=plug_in,
            held_out=held_out.centre,
            se=max(plug_in.se, held_out.se),
            below=(plug_in, held_out),
            above=(plug_in, *better),
            gate=None if benchmark is None else average(others[len(rivals) :], plan.overlap),
            dof=self.dof,
            in_sample=flattered,
            covers="best" if rivals else "learned",
        )

    def _with_unspent(self, rule: Candidate, rival: Actions, span: Span) -> Span:
        if not rule.price:
            return span
        unspent = rule.budget - self.shares(rival).sum()
        return replace(span, centre=span.centre + rule.price * unspent)


def contrasts(pairs: Sequence[tuple[Actions, Actions | None]], block: Block) -> Array:
    """The ``(m, K, n)`` multiples of the payoffs that give each rule's value, less its other's."""
    made = {a: a(block).T for a in {a for pair in pairs for a in pair} if a is not None}
    others, n = made[pairs[0][0]].shape
    mix = np.empty((len(pairs), 1 + others, n))
    for multiples, (own, other) in zip(mix, pairs, strict=True):
        np.subtract(made[own], 0 if other is None else made[other], out=multiples[1:], dtype=float)
        np.subtract(other is None, reduce(np.add, multiples[1:]), out=multiples[0])
    return mix


def _mass(actions: Actions, block: Block) -> Sums:
    return (weights(block) @ actions(block),)


def _learned_mixes(
    plan: Plan,
    rule: Candidate,
    rivals: Sequence[Actions],
    benchmark: Candidate | None,
    block: Block,
) -> Array:
    """In sample, held out, the part of that in doubt, the rivals, and for a gain each order."""
    other = None if benchmark is None else benchmark.actions
    rounds = [
        (rule.in_round(number), None if benchmark is None else benchmark.in_round(number))
        for number in range(plan.rounds)
    ]
    orders = [] if benchmark is None else rounds[1:]
    pairs = [(rule.actions, other), *rounds[:2], *((rival, other) for rival in rivals), *orders]
    mix, slices = contrasts(pairs, block), plan.slice_of(block)
    mix[2] -= mix[1]
    mix[2] *= np.sqrt(plan.credit[:, 1]).take(slices)
    for number, multiples in enumerate(mix[len(pairs) - len(orders) :], start=1):
        multiples *= plan.credit[:, number].take(slices)
    return mix
