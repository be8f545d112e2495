"""A threshold in a mix of two covariates, as when a ratio or a score decides eligibility.

Trees cut along one covariate at a time, and need very many rows to follow such a line.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from surrpolicy.core.rows import Array, Block, take
from surrpolicy.nuisance.candidates import Candidate, Cuts
from surrpolicy.nuisance.features import Factor, evaluate

_MOST_LINES, _MOST_ROWS = 4, 2_000
_TURNS, _BINS = 12, 24


class Oblique:
    """Pairs of the lines that are most related to the targets, turned through every angle."""

    def __init__(self, lines: Sequence[Factor], sample: Block, targets: Sequence[str]) -> None:
        n = len(sample["position"])
        self._sample, self._rows = sample, slice(0, n, -(-n // _MOST_ROWS))
        few = take(sample, self._rows)
        values = evaluate([(line,) for line in lines], few)
        scale = values.std(axis=1) + 1e-100
        values = (values - values.mean(axis=1, keepdims=True)) / scale[:, None]
        relevance = sum(
            (values @ few[target] / (few[target].std() or 1)) ** 2 for target in targets
        )
        leading = np.sort(np.argsort(-np.round(relevance, 3), kind="stable")[:_MOST_LINES])
        pairs = [list(pair) for pair in combinations(leading, 2)]
        self._pairs = [((lines[i], lines[j]), scale[[i, j]]) for i, j in pairs]
        self._angles = (np.arange(_TURNS) + 0.5) * np.pi / _TURNS
        turns = np.column_stack([np.cos(self._angles), np.sin(self._angles)])
        mixes = np.vstack([turns @ values[pair] for pair in pairs])
        mixes /= mixes.std(axis=1, keepdims=True) + 1e-100
        bins = np.clip((mixes / 4 + 0.5) * _BINS, 0, _BINS - 1).astype(np.intp)
        self._cells = (bins + _BINS * np.arange(len(mixes))[:, None]).ravel()
        # A step's variance, less the part that the line explains.
        below, first = (self._below(x) / mixes.shape[1] for x in (np.ones_like(mixes), mixes))
        self._mixes, self._explained = mixes, (below, first)
        variance = below * (1 - below) - first**2
        self._precision = n / mixes.shape[1] / np.where(variance > 1e-3, variance, np.inf)

    def best(self, scores: Array, least: float) -> list[Candidate]:
        """The likeliest step, if a coarse look gives it a chi-square statistic above ``least``."""
        strength = (sum(self._steps(s[self._rows]) ** 2 for s in scores) * self._precision).max(
            axis=1
        )
        if strength.max() <= least:
            return []
        pair, turn = divmod(int(strength.argmax()), _TURNS)
        angle = self._angles[turn]
        for reach in np.pi / _TURNS / np.array([1, 3, 9]):
            angles = angle + reach * np.linspace(-1, 1, 7)
            offers = [self._cuts(pair, each).offers(scores)[0] for each in angles]
            chosen = int(np.argmax([round(offer[0], 6) for offer in offers]))
            angle = angles[chosen]
        return [((offers[chosen][1],),)]

    def _steps(self, score: Array) -> Array:
        """The sum of the scores below each cut, apart from the mean and the line on these rows."""
        below, first = self._explained
        sums = self._below(np.broadcast_to(score, self._mixes.shape))
        return sums - below * score.sum() - first * (self._mixes @ score)[:, None]

    def _below(self, values: Array) -> Array:
        count = len(values) * _BINS
        return np.bincount(self._cells, values.ravel(), count).reshape(-1, _BINS).cumsum(axis=1)

    def _cuts(self, pair: int, angle: float) -> Cuts:
        lines, scale = self._pairs[pair]
        return Cuts.of(lines, self._sample, tuple(np.array([np.cos(angle), np.sin(angle)]) / scale))
