"""The features that the outcome models fit by least squares.

Shrinking a confounder in both the outcome and the propensity would leave confounding in the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array, Sums

# Units per term: in the smaller arm, and for shared slopes in both arms together.
_CHEAP, _EVEN_ARMS, _LOPSIDED_ARMS, _SHARED = 10, 4, 2, 2.5


@dataclass(frozen=True, kw_only=True)
class Unpenalised:
    """Features fitted in ``each`` arm, or with slopes ``shared`` by the two.

    ``exposed`` says that the terms which remain shrunk may leave confounding.
    """

    each: Sequence[int] = ()
    shared: Sequence[int] = ()
    exposed: bool = False

    @classmethod
    def afford(cls, terms: Sequence[int], units: Sums, *, confounded: bool) -> "Unpenalised":
        """The most that arms of so many units can carry, or without confounding barely notice."""
        # Shrinking two arms towards shared slopes leaves biases that cancel if the arms are even.
        lopsided = bool(2 * min(units) < max(units))
        least = (_LOPSIDED_ARMS if lopsided else _EVEN_ARMS) if confounded else _CHEAP
        if len(terms) * least <= min(units):
            return cls(each=terms)
        if confounded and len(terms) * _SHARED <= sum(units):
            return cls(shared=terms, exposed=lopsided)
        return cls(exposed=confounded)

    def shared_slopes(self, gram: Array, linear: Array) -> Array:
        """Least squares within arms, from sums by training set, tuning fold and arm."""
        slopes, terms = np.zeros_like(linear[:, 0, 0]), list(self.shared)
        if terms:
            gram, linear = gram.sum(axis=1), linear.sum(axis=1)
            mean = (gram[..., 0] / gram[..., :1, 0])[..., None]
            within = (gram - mean * gram[..., :1, :]).sum(axis=1)[:, terms][:, :, terms]
            pull = (linear[..., None] - mean * linear[..., :1, None]).sum(axis=1)[:, terms]
            slopes[:, terms] = (np.linalg.pinv(within, 1e-10, hermitian=True) @ pull)[..., 0]
        return slopes


NONE = Unpenalised()
