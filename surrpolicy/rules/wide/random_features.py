"""Random features: one hidden layer whose weights are drawn and never trained."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "sigmoid": lambda z: (1 + np.tanh(z / 2)) / 2,
    "softplus": lambda z: np.logaddexp(0, z),
    "identity": lambda z: z,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class RandomFeatures:
    """The map from ``x`` to ``activation(weights @ (x - origin))``."""

    weights: Array
    origin: Array
    activation: str

    @classmethod
    def draw(
        cls, count: int, activation: str, origin: Array, unit: Array, rng: np.random.Generator
    ) -> "RandomFeatures":
        """Normal weights, scaled so that the activation's input has a variance near 1.

        With the same seed, a smaller count gives the first features of a larger one.
        """
        weights = rng.standard_normal((count, len(unit))) / (unit * np.sqrt(len(unit)))
        return cls(weights=weights, origin=origin, activation=activation)

    def __call__(self, values: Array) -> Array:
        return ACTIVATIONS[self.activation]((values - self.origin) @ self.weights.T)
