"""Smoothness chosen by the data: ridge penalties averaged by marginal likelihood.

Near its minimum an objective is ``coef' H coef / 2 - linear' coef``, and ``linear`` is roughly
normal with covariance ``dispersion * H``. That makes each ridge penalty a normal prior with a
closed-form marginal likelihood.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import numpy as np

from surrpolicy.core.newton import invert
from surrpolicy.core.rows import Array

# How a term's prior variance falls with its degree: all but linear, smooth, and rough.
_Decay = Callable[[Array], Array]
_DECAYS: tuple[_Decay, ...] = (
    lambda d: 0.005 ** (d - 1),
    lambda d: 0.1 ** (d - 1),
    lambda d: d**-2,
)
_INTERACTION = 0.1
_MOST_SUBSETS = 130
_CONSTANT_ODDS = 0.05
_BOLD_DECAY, _BOLD_SIGNAL_TO_NOISE = 0.45, 50
_SIGNAL_TO_NOISE = 4.0 ** np.arange(1, 9)


@dataclass(frozen=True, kw_only=True, eq=False)
class Roughness:
    """Each term's total degree and covariates. ``columns`` holds the terms on orthonormal axes."""

    degrees: Array
    covariates: Sequence[frozenset[int]]
    columns: Array

    def variances(self, decay: _Decay) -> Array:
        """Prior variances that fall with the degree, and further for interactions."""
        order = np.array([len(names) for names in self.covariates])
        return np.where(
            order > 0, decay(np.maximum(self.degrees, 1.0)) * _INTERACTION ** (order - 1.0), 0
        )

    def families(self) -> Iterator[tuple[Array, float]]:
        """Factors of the prior covariances, with prior probabilities.

        Some use every covariate and others one, two or three, so that noise can be left out.
        """
        used = sorted(frozenset().union(*self.covariates))
        sizes = [s for s in (1, 2, 3) if s < len(used) and comb(len(used), s) <= _MOST_SUBSETS]
        shapes = [np.sqrt(self.variances(decay)) for decay in _DECAYS]
        for size in [*sizes, len(used)] if used else []:
            for subset in map(frozenset, combinations(used, size)):
                terms = [j for j, names in enumerate(self.covariates) if names and names <= subset]
                share = 0.6 if size == len(used) else 0.4 / (len(sizes) * comb(len(used), size))
                yield from (
                    (self.columns[:, terms] * shape[terms], share / len(shapes)) for shape in shapes
                )

    def main_effects(self) -> "Roughness":
        """The same terms, as functions of one index with no interactions and little curvature."""
        kept = [
            len(names) == 1 and degree <= 3
            for names, degree in zip(self.covariates, self.degrees, strict=True)
        ]
        return replace(self, covariates=[frozenset([0] if keep else []) for keep in kept])

    def fixed_penalty(self, curvature: float) -> Array:
        """A penalty that leaves the smoothest terms nearly free, however many rows there are."""
        variances = (
            self.variances(lambda d: _BOLD_DECAY ** (d - 1)) * _BOLD_SIGNAL_TO_NOISE / curvature
        )
        precision = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
        to_terms = np.linalg.inv(self.columns)
        return (to_terms.T * precision) @ to_terms


class Smoother:
    """The posterior over the penalties, for one Hessian and any linear term and dispersion.

    Each run of ``width`` columns of a linear term shares one penalty.
    """

    def __init__(self, roughness: Roughness, hessian: Array, width: int = 1) -> None:
        self.hessian, self._width = hessian, width
        scales = _SIGNAL_TO_NOISE[:, None] / hessian[0, 0]
        self._families = []
        for factor, share in roughness.families():
            # The intercept is free, so the other terms count only net of it.
            factor[0] -= hessian[0] @ factor / hessian[0, 0]
            curvatures, axes = np.linalg.eigh(factor.T @ hessian @ factor)
            stiffness = 1 + scales * np.maximum(curvatures, 0)
            log_prior = np.log(share / len(scales)) - width * np.log(stiffness).sum(axis=1) / 2
            self._families.append((factor @ axes, scales / stiffness, log_prior[:, None]))

    def coef(self, linear: Array, dispersion: Array | float) -> Array:
        """Posterior means for the columns of a ``(terms, draws)`` array, each at its dispersion."""
        coef = np.zeros_like(linear)
        coef[0] = linear[0] / self.hessian[0, 0]
        for axes, shrink, pull, weight in self._posterior(linear, dispersion):
            coef += axes @ ((shrink.T @ weight) * pull)
        return coef

    def equivalent(self, linear: Array, dispersion: float) -> Array:
        """The one penalty that gives the posterior mean."""
        smoother = np.zeros_like(self.hessian)
        for axes, shrink, _, weight in self._posterior(linear.reshape(len(linear), -1), dispersion):
            smoother += (axes * (weight[:, 0] @ shrink)) @ axes.T
        smoother[0, 0] += 1 / self.hessian[0, 0]
        # The floor turns "leave this term out" into a penalty that is large but finite.
        floor = 1e-6 * invert(self.hessian + np.eye(len(linear)) * self.hessian[0, 0])
        strengths, axes = np.linalg.eigh(invert(smoother + floor) - self.hessian)
        return (axes * np.maximum(strengths, 0)) @ axes.T

    def _shared(self, evidence: Array) -> Array:
        if self._width == 1:
            return evidence
        runs = evidence.reshape(len(evidence), -1, self._width)
        return runs.sum(axis=2).repeat(self._width, axis=1)

    def _posterior(
        self, linear: Array, dispersion: Array | float
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        pulls = [axes.T @ linear for axes, _, _ in self._families]
        evidence = [
            self._shared(shrink @ pull**2 / (2 * dispersion)) + log_prior
            for (_, shrink, log_prior), pull in zip(self._families, pulls, strict=True)
        ]
        constant = np.zeros(linear.shape[1])
        top = np.max([constant, *(e.max(axis=0) for e in evidence)], axis=0)
        odds = [np.exp(e - top) for e in evidence]
        total = _CONSTANT_ODDS * np.exp(-top) + sum(o.sum(axis=0) for o in odds)
        for (axes, shrink, _), pull, odd in zip(self._families, pulls, odds, strict=True):
            yield axes, shrink, pull, odd / total
