"""From covariates to the terms that a solver sees, and from its coefficients back."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.core.wide import standardisation
from surrpolicy.rules.wide.random_features import RandomFeatures


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Which terms to make.

    Centring would bring in an intercept, so terms without one are centred only on request.
    """

    intercept: bool
    centre: bool = False
    standardize: bool
    random_features: int | None = None
    activation: str = "relu"

    def learn(self, covariates: Array, weight: Array, rng: np.random.Generator) -> "Terms":
        """The terms for these rows. They depend on no outcome, so every fold may share them."""
        features = None
        if self.random_features is not None:
            scales = self._scales(covariates, weight)
            features = RandomFeatures.draw(self.random_features, self.activation, *scales, rng)
            covariates = features(covariates)
        origin, unit = self._scales(covariates, weight)
        return Terms(features=features, origin=origin, unit=unit, intercept=self.intercept)

    def _scales(self, values: Array, weight: Array) -> tuple[Array, Array]:
        if self.standardize:
            return standardisation(values, weight, centre=self.centre or self.intercept)
        return np.zeros(values.shape[1]), np.ones(values.shape[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Terms:
    """Random features if any, then a change of origin and unit, then a first column of ones."""

    features: RandomFeatures | None
    origin: Array
    unit: Array
    intercept: bool

    def __call__(self, covariates: Array) -> Array:
        values = covariates if self.features is None else self.features(covariates)
        terms = np.ones((len(values), self.intercept + len(self.unit)))
        terms[:, self.intercept :] = (values - self.origin) / self.unit
        return terms

    def in_own_units(self, coef: Array) -> Array:
        """Coefficients, along the last axis, for the columns before their change of scale."""
        slopes = coef[..., self.intercept :] / self.unit
        if not self.intercept:
            return slopes
        return np.concatenate([coef[..., :1] - (slopes @ self.origin)[..., None], slopes], axis=-1)
