"""Quick passes over residuals for the terms that deserve a proper test.

``scores`` has a row of weighted residuals for each regression, scaled to a sum of squares of 1.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, groupby, product
from operator import attrgetter
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block
from surrpolicy.nuisance.features import Factor, Term, evaluate

# Terms that stand or fall together, such as a slope for each level of a category.
Candidate = tuple[Term, ...]

_SHORTLIST = 30
_LONG_TAIL = 1.2
_LEAST_SIDE = 0.02
_MOST_FOR_ALL_TRIPLES = 25


def normal_score(chi_square: Array, dof: Any) -> Array:
    """A chi-square statistic as a standard normal one, by Wilson and Hilferty's cube root."""
    dof = np.maximum(dof, 1)
    return (np.cbrt(chi_square / dof) - 1 + 2 / (9 * dof)) * np.sqrt(4.5 * dof)


def products(
    factors: Sequence[Factor],
    accepted: Sequence[Candidate],
    scores: Array,
    sample: Block,
    known: dict[Factor, Array],
) -> tuple[list[Candidate], int]:
    """The likeliest products of a covariate with another, a pair or a term found, and how many."""
    singles: list[Candidate] = []
    for _, group in groupby(factors, attrgetter("key", "kind")):
        terms: list[Term] = [(factor,) for factor in group]
        singles += [tuple(terms)] if terms[0][0].kind == "dummy" else [(term,) for term in terms]
    parents = [*singles, *accepted]
    if len(factors) <= _MOST_FOR_ALL_TRIPLES:
        parents += [_times(*pair) for pair in combinations_with_replacement(singles, 2)]
    parents = [parent for parent in dict.fromkeys(parents) if parent]
    right = evaluate([term for single in singles for term in single], sample, known).astype("f4")
    right_squares, single = np.square(right), scores.astype("f4")
    terms, squares = [term for parent in parents for term in parent], []
    for start in range(0, len(terms), _SHORTLIST):
        left = evaluate(terms[start : start + _SHORTLIST], sample, known).astype("f4")
        pull = sum(np.square((left * score) @ right.T) for score in single)
        squares.append(pull * right.shape[1] / (np.square(left) @ right_squares.T + 1e-30))
    widths = [np.array([*map(len, side)]) for side in (parents, singles)]
    total = np.vstack(squares)
    for axis, width in enumerate(widths):
        total = np.add.reduceat(total, width.cumsum() - width, axis=axis)
    evidence = normal_score(total, np.outer(*widths) * len(scores))
    shortlist: dict[frozenset[Term], Candidate] = {}
    for index in np.argsort(-evidence.round(3), axis=None, kind="stable"):
        candidate = _times(parents[index // len(singles)], singles[index % len(singles)])
        shortlist.setdefault(frozenset(candidate), candidate)
        if sum(map(len, shortlist.values())) >= 2 * _SHORTLIST and len(shortlist) >= _SHORTLIST / 3:
            break
    return list(shortlist.values()), evidence.size


def _times(first: Candidate, second: Candidate) -> Candidate:
    """Every product, in a standard order, but for those of a category with itself."""
    order = attrgetter("key", "kind", "low")
    return tuple(
        tuple(sorted((*term, *other), key=order))
        for term, other in product(first, second)
        if not any(f.key == other[0].key and f.kind == "dummy" for f in term)
    )


def into_tails(terms: Sequence[Term], cuts: Sequence["Cuts"]) -> list[Candidate]:
    """Each term with its lines and hinges carried on into any long tail that they stop short of."""
    reach = {}
    for cut in cuts:
        line, (low, high) = cut.line, cut.reach
        if high - low > _LONG_TAIL * (line.high - line.low):
            reach[line.key] = min(low, line.low), max(high, line.high)

    def longer(factor: Factor) -> Factor:
        if factor.key not in reach or factor.kind == "step":
            return factor
        low, high = reach[factor.key]
        return replace(factor, low=low if factor.kind == "line" else factor.low, high=high)

    return [(wide,) for term in terms if (wide := tuple(map(longer, term))) != term]


class Cuts:
    """The steps and hinges of a line, at every one of its values."""

    def __init__(self, line: Factor, sample: Block) -> None:
        self.line = line
        values, self._index, count = np.unique(
            line.argument(sample), return_inverse=True, return_counts=True
        )
        self._values, self._x = values, replace(line, of=(), mix=())({line.key: values})
        share = count / count.sum()
        self._x -= share @ self._x
        # Each cut's step and hinge lie below it. Their variances are those left by the line.
        x, below = self._x[1:], share.cumsum()[:-1]
        first, second = ((share * power).cumsum()[:-1] for power in (self._x, self._x**2))
        mean, spread = x * below - first, max(share @ self._x**2, 1e-300)
        step = below * (1 - below) - first**2 / spread
        hinge = x * (mean - first) + second - mean**2 - (x * first - second) ** 2 / spread
        variance = np.array([step, hinge])
        inner = (values[1:] > line.low) & (values[1:] < line.high)
        usable = (variance > 1e-9) & np.array(
            [(values[1:] > line.low) & (values[:-1] < line.high), inner]
        )
        if line.mix:
            # Some direction always cuts off a corner of outliers, whose level no fold can learn.
            usable &= np.minimum(below, 1 - below) > _LEAST_SIDE
        self._precision = (
            np.where(usable, count.sum() / np.maximum(variance, 1e-9), 0) / count.sum()
        )
        self._below = below
        # The range of all but the outermost value on each side.
        self.reach = float(values[min(1, len(values) - 1)]), float(values[max(len(values) - 2, 0)])
        self.ranks = (share.cumsum() - share / 2)[self._index]
        # Neighbouring cuts are so alike that many values make only a few separate tests.
        self.tries = int(min(len(values) - 2, _SHORTLIST)) if len(values) > 2 else 0

    @classmethod
    def of(cls, lines: Term, sample: Block, mix: tuple[float, ...] = ()) -> "Cuts":
        """Those of a mix of lines, or of their product, which may level off or count by sign."""
        key = ("+" if mix else "*").join(line.key for line in lines)
        whole = Factor(key, "line", 0, of=lines, mix=mix)
        values = whole.argument(sample)
        return cls(replace(whole, low=values.min(), high=values.max()), sample)

    @staticmethod
    def best(cuts: Sequence["Cuts"], scores: Array) -> list[Candidate]:
        """The likeliest steps and hinges: at most one of each for a covariate."""
        offers = [offer for cut in cuts if cut.tries for offer in cut.offers(scores)]
        offers.sort(key=lambda offer: -round(offer[0], 6))
        return [((factor,),) for strength, factor in offers[:_SHORTLIST] if strength > 0]

    def offers(self, scores: Array) -> list[tuple[float, Factor]]:
        """The best step and the best hinge, each with its chi-square statistic."""
        steps = np.array([np.bincount(self._index, score).cumsum()[:-1] for score in scores])
        hinges = (steps * np.diff(self._x)).cumsum(axis=1)
        strength = np.array([np.square(x).sum(axis=0) for x in (steps, hinges)]) * self._precision
        step, hinge = strength.argmax(axis=1)
        line, knot = self.line, float(self._values[hinge + 1])
        middle = float(self._values[step : step + 2].mean())
        above = round(1 - self._below[step], 6)
        return [
            (strength[0, step], replace(line, kind="step", low=middle, centre=above)),
            (strength[1, hinge], replace(line, kind="hinge", low=knot, centre=knot)),
        ]
