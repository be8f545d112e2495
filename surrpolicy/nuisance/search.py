"""A forward search for the terms that a linear model misses.

Confounding needs a term to move both the assignment and an outcome, so each candidate is judged by
its evidence in all of them together, and joins all their models. This is the double selection of
Belloni, Chernozhukov and Hansen (2014). It has no seed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, compress

import numpy as np

from surrpolicy.core.rows import Array, Block, by_unit, take, weights
from surrpolicy.nuisance.candidates import Candidate, Cuts, into_tails, normal_score, products
from surrpolicy.nuisance.features import Factor, Term, evaluate, keys_of
from surrpolicy.nuisance.grids import ranked, uneven
from surrpolicy.nuisance.learner import ASSIGNMENT, in_arms, units_by_arm
from surrpolicy.nuisance.oblique import Oblique

_ROUNDS = 6
_MOST_FOUND = 80
_UNITS_PER_FOUND = 10
_MOST_SEARCHED = 100
_ROUNDING = 1e-7
_FITTED = "fitted"


@dataclass(frozen=True, kw_only=True, eq=False)
class Found:
    """The terms found, and for each target the candidates that it needs by itself.

    ``uneven`` says that the residuals still have a pattern. ``keys`` are the covariates that are
    not merely linear, the least well described first.
    """

    terms: list[Term]
    needed: dict[str, list[Candidate]]
    uneven: bool = False
    keys: Sequence[str] = ()


def search(
    sample: Block, linear: Sequence[Factor], targets: Sequence[str], *, confounded: bool
) -> Found:
    """Terms whose evidence stands out among all that were tried, in rounds until none does."""
    found = Found(terms=[], needed={target: [] for target in targets})
    room = min(_MOST_FOUND, min(units_by_arm(sample)) // _UNITS_PER_FOUND)
    if not (linear and room):
        return found
    state = _Search(sample, _leading(sample, linear, targets), found, room)
    for _ in range(_ROUNDS):
        if not state.advance():
            break
    # What is left can bias the scores only where the propensity is estimated.
    left = state.uneven() if confounded else []
    keys = dict.fromkeys([*left, *keys_of(found.terms)])
    return replace(found, uneven=bool(left), keys=[key for key in keys if key != _FITTED])


class _Regression:
    """Least squares of one target on a growing set of columns, among some rows.

    Columns come as the rows of an array, with an entry for each row of the sample.
    """

    def __init__(self, target: str, sample: Block, among: Array, design: Array) -> None:
        self.target, self.among, self._weighted = target, among, "weight" in sample
        self._units = take({k: sample[k] for k in ("position", "cluster") if k in sample}, among)
        self._root = np.sqrt(weights(sample)[among])
        self._basis = np.empty((0, len(among)))
        response = sample[target][among]
        self._response = self._left = (response - response.mean()) * self._root
        self.extend(self.apart(design))

    def scores(self, n: int) -> Array:
        """The weighted residuals among all ``n`` rows, with a sum of squares near 1."""
        scores = np.zeros(n)
        scale = np.sqrt(self.variance * (self._root @ self._root))
        scores[self.among] = self.residual * self._root / scale
        return scores

    def squares(self, columns: Array) -> Array:
        """The squared t statistic that each column would have if it alone were added."""
        columns = self._own(columns)
        size = _sums_of_squares(columns)
        left = size - _sums_of_squares(columns @ self._basis.T)
        left[left <= _ROUNDING * size] = np.inf
        return (columns @ self.residual) ** 2 / (left * self.variance)

    def apart(self, columns: Array) -> Array:
        """Columns of length 1, less what the present ones explain."""
        columns = self._own(columns)
        columns *= 1 / (np.sqrt(_sums_of_squares(columns))[:, None] + 1e-100)
        if len(self._basis):
            columns -= (columns @ self._basis.T) @ self._basis
        return columns

    def extend(self, apart: Array) -> None:
        """Add columns that are `apart` from the present ones."""
        axes = _orthonormal(apart)
        self._basis = np.vstack([self._basis, axes])
        self.residual = self._left = self._left - (axes @ self._left) @ axes
        self.fitted = fitted = (self._response - self._left) / self._root
        if self.target == ASSIGNMENT:
            # A probability bends as a function of its index, which is no sign of a missing term.
            bends = _orthonormal(self.apart(np.array([fitted**2, fitted**2 * fitted])))
            self.residual = self._left - (bends @ self._left) @ bends
        spare = max(len(self.among) - len(self._basis), 1)
        least = _ROUNDING * (self._response @ self._response) + 1e-200
        self.variance = max(self.residual @ self.residual, least) / spare

    def noise(self, apart: Array) -> Array:
        """The variance behind each column's t statistic, raised for clusters and unequal noise."""
        size = _sums_of_squares(apart) + 1e-100
        pull, leverage = (by_unit(self._units, (apart * x).T) for x in (self.residual, apart))
        leverage = leverage / size
        if self.target == ASSIGNMENT:
            # Some cut always splits a few clusters' arms neatly, and would leave no noise at all.
            return np.maximum(_sums_of_squares(pull.T) / size, self.variance)
        # Each unit's part of the score, had the column been fitted without it.
        left_out = (pull - leverage * pull.sum(axis=0)) / np.maximum(1 - leverage, _ROUNDING)
        return np.maximum(_sums_of_squares(left_out.T) / size, self.variance)

    def _own(self, columns: Array) -> Array:
        columns = columns.take(self.among, axis=1)
        return columns * self._root if self._weighted else columns


class _Search:
    """A regression for the assignment and for each outcome in each arm, and their terms."""

    def __init__(self, sample: Block, factors: list[Factor], found: Found, room: int) -> None:
        self._sample, self._factors, self._found, self._room = sample, factors, found, room
        self._known: dict[Factor, Array] = {}
        self._accepted: list[Candidate] = []
        design = evaluate([(), *((factor,) for factor in factors)], sample, self._known)
        arms = [np.flatnonzero(arm) for arm in in_arms(sample).T]
        self._fits = [
            _Regression(target, sample, among, design)
            for target in found.needed
            for among in ([np.arange(design.shape[1])] if target == ASSIGNMENT else arms)
        ]
        cuts = [Cuts(factor, sample) for factor in factors if factor.kind == "line"]
        self._cuts = [cut for cut in cuts if cut.tries]
        self._product_cuts: list[Cuts] = []
        lines = [cut.line for cut in self._cuts]
        self._oblique = Oblique(lines, sample, list(found.needed)) if len(lines) > 1 else None

    def advance(self) -> bool:
        """One round, and whether it found anything."""
        scores = self._scores()
        candidates, tried = products(
            self._factors, self._accepted, scores, self._sample, self._known
        )
        cuts = self._cuts + self._product_cuts
        bar = np.sqrt(2 * np.log(1 + tried + sum(cut.tries for cut in cuts)))
        candidates += Cuts.best(cuts, scores)
        if self._oblique is not None:
            candidates += self._oblique.best(scores, 3 * bar**2)
        lines = [(cut.line,) for cut in self._cuts]
        candidates += into_tails([*lines, *self._found.terms], self._cuts)
        if self._choose(candidates, bar):
            return True
        # Curvature may be spread too thin for any one product to show.
        pairs = combinations_with_replacement([cut.line for cut in self._cuts], 2)
        return len(self._cuts) > 2 and self._choose([self._new(pairs)], bar)

    def uneven(self) -> list[str]:
        """The covariates along which the residuals are not level."""
        keys = keys_of([*self._found.terms, tuple(self._factors)])
        known = {cut.line.key: cut.ranks for cut in self._cuts}
        ranks = {key: known[key] if key in known else ranked(self._sample[key]) for key in keys}
        scores = self._scores()
        left = uneven(ranks, scores)
        for fit, own in zip(self._fits, scores, strict=True):
            if fit.target != ASSIGNMENT:
                # An outcome that levels off, as a probability does, bends along its own index.
                index = np.tanh(fit.fitted / (fit.fitted.std() or 1)) * 0.499 + 0.5
                left += uneven({_FITTED: index}, own[None, fit.among])
        return left

    def _scores(self) -> Array:
        return np.array([fit.scores(len(self._sample["position"])) for fit in self._fits])

    def _new(self, terms: Iterable[Term]) -> Candidate:
        present = set(self._found.terms)
        return tuple(term for term in terms if term not in present)

    def _choose(self, candidates: list[Candidate], bar: float) -> bool:
        candidates = [c for c in candidates if 0 < len(c) <= self._room - len(self._found.terms)]
        if not candidates:
            return False
        columns = evaluate(sum(candidates, ()), self._sample, self._known)
        widths = np.array([*map(len, candidates)])
        hopeful = _evidence(np.array([fit.squares(columns) for fit in self._fits]), widths) > bar
        if not hopeful.any():
            return False
        candidates = list(compress(candidates, hopeful))
        return self._accept(candidates, columns[hopeful.repeat(widths)], widths[hopeful], bar)

    def _accept(
        self, candidates: list[Candidate], columns: Array, widths: Array, bar: float
    ) -> bool:
        """Take the best candidate in turn, each judged beside those before it, and refit."""
        parts = [(fit, fit.apart(columns)) for fit in self._fits]
        gram = np.array([apart @ apart.T for _, apart in parts])
        pull = np.array([apart @ fit.residual for fit, apart in parts])
        noise = np.array([fit.noise(apart) for fit, apart in parts])
        taken, found = [], self._found
        while True:
            size = np.einsum("tii->ti", gram)
            squares = pull**2 / (np.where(size > _ROUNDING, size, np.inf) * noise)
            evidence = _evidence(squares, widths) * (widths <= self._room - len(found.terms))
            best = int(evidence.argmax())
            if evidence[best] <= bar:
                break
            self._record(candidates[best], squares, widths, best, bar)
            for column in widths[:best].sum() + np.arange(widths[best]):
                taken.append(column)
                pivot = gram[:, column, column]
                slopes = gram[:, column] / np.where(pivot > _ROUNDING, pivot, np.inf)[:, None]
                pull = pull - slopes * pull[:, column, None]
                gram = gram - slopes[:, :, None] * gram[:, None, column]
        for fit, apart in parts if taken else ():
            fit.extend(apart[taken])
        return bool(taken)

    def _record(
        self, candidate: Candidate, squares: Array, widths: Array, index: int, bar: float
    ) -> None:
        self._accepted.append(candidate)
        self._found.terms.extend(self._new(candidate))
        term, *others = candidate
        if len(term) == 1:
            self._factors.append(term[0])
        elif not others and all(f.kind == "line" for f in term) and len(keys_of([term])) > 1:
            self._product_cuts.append(Cuts.of(term, self._sample))
        for target, needed in self._found.needed.items():
            own = [fit.target == target for fit in self._fits]
            if _evidence(squares[own], widths)[index] > bar:
                needed.append(candidate)


def _evidence(squares: Array, widths: Array) -> Array:
    """Each candidate's normal score, from its columns' squared t statistics in each regression."""
    total, dof = (
        np.add.reduceat(x.sum(axis=0), widths.cumsum() - widths) for x in (squares, squares > 0)
    )
    return normal_score(total, dof)


def _leading(sample: Block, linear: Sequence[Factor], targets: Sequence[str]) -> list[Factor]:
    """The factors, or among very many those most correlated with a target."""
    if len(linear) <= _MOST_SEARCHED:
        return list(linear)

    def standardised(values: Array) -> Array:
        return (values - values.mean()) / (values.std() or 1)

    responses = np.array([standardised(sample[target]) for target in targets])
    relevance = [np.abs(responses @ standardised(factor(sample))).max() for factor in linear]
    return [linear[index] for index in np.sort(np.argsort(relevance)[-_MOST_SEARCHED:])]


def _sums_of_squares(columns: Array) -> Array:
    return np.einsum("ij,ij->i", columns, columns)


def _orthonormal(columns: Array) -> Array:
    sizes, axes = np.linalg.eigh(columns @ columns.T)
    real = sizes > _ROUNDING
    return (axes[:, real] / np.sqrt(sizes[real])).T @ columns
