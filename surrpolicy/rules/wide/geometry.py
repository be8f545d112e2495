"""How a rule sits among its training rows: what the generalisation bounds are made from."""

from dataclasses import dataclass

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.core.wide import Matrix
from surrpolicy.evaluation.actions import acts
from surrpolicy.rules.wide.bounds import margin_vc_dimension, subgaussian_constant
from surrpolicy.rules.wide.descent import Descent
from surrpolicy.rules.wide.margin import max_margin
from surrpolicy.rules.wide.solvers import Learned


@dataclass(frozen=True, kw_only=True)
class Plane:
    """A linear rule in the solver's terms. ``margin`` is negative if some label is missed."""

    terms: int
    norm: float
    margin: float
    radius: float

    @property
    def margin_dimension(self) -> float | None:
        """The margin's bound on the VC dimension, if the rule separates the labels."""
        if not self.margin > 0:
            return None
        # The plane passes through the origin of its terms, which costs it one dimension.
        return margin_vc_dimension(radius=self.radius, margin=self.margin, dimension=self.terms - 1)


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """In-sample risk and welfare, and the size of the classification weights."""

    risk: float
    welfare: float
    mean_weight: float
    largest_weight: float
    constant: float
    plane: Plane | None

    @classmethod
    def of(cls, learned: Learned, terms: Array, payoffs: Array, weight: Array) -> "Geometry":
        """Measure a rule on the ``(n, 2)`` payoffs, acting first, that it was trained on."""
        g, gain = learned(terms), payoffs[:, 0] - payoffs[:, 1]
        stake, plane = weight * np.abs(gain), None
        if learned.coef is not None:
            norm = float(np.linalg.norm(learned.coef))
            plane = Plane(
                terms=len(learned.coef),
                norm=norm,
                margin=float((np.sign(gain) * g)[gain != 0].min() / (norm or 1)),
                radius=float(np.linalg.norm(terms, axis=1).max()),
            )
        return cls(
            risk=float(np.mean(stake * (acts(g) != (gain > 0)))),
            welfare=float(np.mean(weight * (payoffs[:, 1] + gain * acts(g)))),
            mean_weight=float(stake.mean()),
            largest_weight=float(stake.max()),
            constant=subgaussian_constant(stake),
            plane=plane,
        )

    @property
    def worst_welfare(self) -> float:
        """The welfare of taking the worse action on every row."""
        return self.welfare - (self.mean_weight - self.risk)


def trace(descent: Descent, terms: Array, gain: Array) -> dict[str, Array]:
    """Each recorded iterate's loss, norm, margin, and cosine with the max-margin direction."""
    terms, label = terms[gain != 0], np.sign(gain[gain != 0])
    norm = np.linalg.norm(descent.coef, axis=1)
    directions = descent.coef / np.where(norm > 0, norm, 1)[:, None]
    cosine = np.full(len(norm), np.nan)
    if (limit := max_margin(Matrix(terms), label)) is not None:
        cosine = directions @ limit.coef / np.linalg.norm(limit.coef)
    margin = (directions @ terms.T * label).min(axis=1)
    return {"loss": descent.loss, "norm": norm, "margin": margin, "cosine": cosine}
