"""A forward search for the terms that a linear model misses.

Confounding needs a term to move both the assignment and an outcome, so each candidate is judged by
its evidence in all of them together, and joins all their models. This is the double selection of
Belloni, Chernozhukov and Hansen (2014). It has no seed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from surrpolicy.core.rows import Array, Block, by_unit, take, weights
from surrpolicy.nuisance.candidates import Candidate, Cuts, normal_score, products
from surrpolicy.nuisance.features import Factor, Term, evaluate
from surrpolicy.nuisance.learner import ASSIGNMENT, in_arms, units_by_arm

_ROUNDS = 6
_MOST_FOUND = 80
_UNITS_PER_FOUND = 10
_MOST_SEARCHED = 100
_ROUNDING = 1e-7


@dataclass(frozen=True, kw_only=True, eq=False)
class Found:
    """The terms found, and for each target those of them that it needs by itself."""

    terms: list[Term]
    needed: dict[str, list[Candidate]]


class _Regression:
    """Least squares of one target on a growing set of columns, among some rows."""

    def __init__(self, target: str, sample: Block, among: Array | slice, design: Array) -> None:
        self.target, self.among = target, among
        self._units = take({k: sample[k] for k in ("position", "cluster") if k in sample}, among)
        self.root = np.sqrt(weights(sample)[among])
        self._basis = np.empty((0, len(self.root)))
        response = sample[target][among]
        self._response = (response - response.mean()) * self.root
        self._left = self._response
        self.extend(self.apart(design))

    def apart(self, columns: Array) -> Array:
        """Columns, a row each, less what the present ones explain, as a share of their size."""
        columns = columns[:, self.among] * self.root
        columns /= np.sqrt(np.einsum("ij,ij->i", columns, columns))[:, None] + 1e-300
        if len(self._basis):
            columns -= (columns @ self._basis.T) @ self._basis
        return columns

    def extend(self, apart: Array) -> None:
        """Add columns that are `apart` from the present ones."""
        axes = _orthonormal(apart)
        self._basis = np.vstack([self._basis, axes])
        self.residual = self._left = self._left - (axes @ self._left) @ axes
        if self.target == ASSIGNMENT:
            # A probability bends as a function of its index, which is no sign of a missing term.
            fitted = (self._response - self._left) / self.root
            bends = _orthonormal(self.apart(np.array([fitted**2, fitted**2 * fitted])))
            self.residual = self._left - (bends @ self._left) @ bends
        spare = max(len(self.root) - len(self._basis), 1)
        least = _ROUNDING * (self._response @ self._response) + 1e-300
        self.variance = max(self.residual @ self.residual, least) / spare

    def inflation(self, apart: Array) -> Array:
        """How far unequal noise and clusters raise the variance of each column's score."""
        scores = by_unit(self._units, (apart * self.residual).T)
        plain = np.einsum("ij,ij->i", apart, apart) * self.variance
        return np.maximum(np.einsum("ij,ij->j", scores, scores) / (plain + 1e-300), 1)


def search(sample: Block, linear: Sequence[Factor], targets: Sequence[str]) -> Found:
    """Terms whose evidence stands out among all that were tried, in rounds until none does."""
    found = Found(terms=[], needed={target: [] for target in targets})
    room = min(_MOST_FOUND, min(units_by_arm(sample)) // _UNITS_PER_FOUND)
    if not linear or not room:
        return found
    known: dict[Factor, Array] = {}
    factors = _leading(sample, linear, targets)
    design = evaluate([(), *((factor,) for factor in factors)], sample, known)
    arms = [np.flatnonzero(arm) for arm in in_arms(sample).T]
    fits = [
        _Regression(target, sample, among, design)
        for target in targets
        for among in ([slice(None)] if target == ASSIGNMENT else arms)
    ]
    cuts = [Cuts(factor, sample) for factor in factors if factor.kind == "line"]
    accepted: list[Candidate] = []
    for _ in range(_ROUNDS):
        scores = np.zeros((len(fits), len(sample["position"])))
        for row, fit in zip(scores, fits, strict=True):
            row[fit.among] = fit.residual * fit.root / np.sqrt(fit.variance * np.mean(fit.root**2))
            row /= np.sqrt(len(fit.root))
        candidates, tried = products(factors, accepted, scores, sample, known)
        candidates += Cuts.best(cuts, scores)
        candidates.append(_all_pairs(factors, found.terms))
        candidates = [c for c in candidates if 0 < len(c) <= room - len(found.terms)]
        bar = np.sqrt(2 * np.log(tried + sum(cut.tries for cut in cuts)))
        chosen = _choose(
            candidates, fits, evaluate(sum(candidates, ()), sample, known), bar, room, found
        )
        if not chosen:
            break
        accepted += chosen
        factors += [c[0][0] for c in chosen if len(c[0]) == 1]
    return found


def _choose(
    candidates: list[Candidate],
    fits: Sequence[_Regression],
    columns: Array,
    bar: float,
    room: int,
    found: Found,
) -> list[Candidate]:
    """Accept candidates one by one, each judged beside those before it, and refit."""
    if not candidates:
        return []
    starts = np.cumsum([0, *map(len, candidates)])
    apart = [fit.apart(columns) for fit in fits]
    gram = np.array([part @ part.T for part in apart])
    pull = np.array([part @ fit.residual for part, fit in zip(apart, fits, strict=True)])
    noise = np.array([fit.inflation(p) * fit.variance for p, fit in zip(apart, fits, strict=True)])
    chosen, taken = [], []
    while True:
        size = np.einsum("tii->ti", gram)
        squares = np.where(size > _ROUNDING, pull**2 / (np.maximum(size, _ROUNDING) * noise), 0)
        squares, dof = (
            np.add.reduceat(x, starts[:-1], axis=1) for x in (squares, 1 * (size > _ROUNDING))
        )
        evidence = normal_score(squares.sum(axis=0), dof.sum(axis=0))
        evidence[np.diff(starts) > room - len(found.terms)] = 0
        best = int(evidence.argmax())
        if evidence[best] <= bar:
            break
        for target, needed in found.needed.items():
            own = [fit.target == target for fit in fits]
            if normal_score(squares[own, best].sum(), dof[own, best].sum()) > bar:
                needed.append(candidates[best])
        chosen.append(candidates[best])
        found.terms.extend(term for term in candidates[best] if term not in found.terms)
        for column in range(starts[best], starts[best + 1]):
            taken.append(column)
            pivot = gram[:, column, column]
            slopes = gram[:, column] / np.where(pivot > _ROUNDING, pivot, np.inf)[:, None]
            pull = pull - slopes * pull[:, column, None]
            gram = gram - slopes[:, :, None] * gram[:, None, column]
    if taken:
        for fit, part in zip(fits, apart, strict=True):
            fit.extend(part[taken])
    return chosen


def _all_pairs(factors: Sequence[Factor], present: Sequence[Term]) -> Candidate:
    """One candidate for curvature that is spread too thin for any one product to show."""
    lines = [factor for factor in factors if factor.kind == "line"]
    return tuple(term for term in combinations_with_replacement(lines, 2) if term not in present)


def _leading(sample: Block, linear: Sequence[Factor], targets: Sequence[str]) -> list[Factor]:
    """The factors, or among very many those most correlated with a target."""
    if len(linear) <= _MOST_SEARCHED:
        return list(linear)

    def standardised(values: Array) -> Array:
        return (values - values.mean()) / (values.std() or 1)

    responses = np.array([standardised(sample[target]) for target in targets])
    relevance = [np.abs(responses @ standardised(factor(sample))).max() for factor in linear]
    return [linear[index] for index in np.sort(np.argsort(relevance)[-_MOST_SEARCHED:])]


def _orthonormal(columns: Array) -> Array:
    sizes, axes = np.linalg.eigh(columns @ columns.T)
    real = sizes > _ROUNDING
    return (axes[:, real] / np.sqrt(sizes[real])).T @ columns
