"""Every row's payoff under every action: all that a learner or an evaluation sees of a problem.

Action 0 is the control. A block holds the control's payoff, and what each of the other ``K - 1``
actions adds to it, so that two actions cost one column.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, Rows, Step
from surrpolicy.data.study import Study
from surrpolicy.nuisance.learner import arm_of, expected


@dataclass(frozen=True, kw_only=True, eq=False)
class Nuisances:
    """How doubly robust scores came about.

    ``models`` names the model of each target that was learned. ``inverse_propensity`` makes the
    scores again without the outcome models.
    """

    models: Mapping[str, str]
    inverse_propensity: Step

    @staticmethod
    def arms(block: Block) -> Array:
        """The number of the arm that each row was in."""
        return arm_of(block)

    @staticmethod
    def chances(block: Block) -> Array:
        """The ``(n, K)`` probabilities of the arms, as used in the scores."""
        return block["chances"]

    @staticmethod
    def outcomes(block: Block) -> Array:
        """The ``(n, K)`` predicted outcomes, in their own units and sign and before any cost."""
        return block[expected("outcome")]

    @classmethod
    def predictions(cls, block: Block) -> Array:
        """The `chances` and then the `outcomes`."""
        return np.hstack([cls.chances(block), cls.outcomes(block)])

    @staticmethod
    def residuals(block: Block) -> Array:
        """Each row's outcome less its own arm's prediction, signed so that more is better."""
        return block["residual"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """A study's rows with their payoffs.

    ``study`` is the one given, unless it was trimmed. ``labels`` are the actions as the data spells
    them. ``nuisances`` is None where payoffs are observed. The paper measures them from ``origin``,
    or if that is None from the lowest on each row.
    """

    study: Study
    rows: Rows
    labels: tuple[Any, ...]
    nuisances: Nuisances | None = None
    notes: Sequence[str] = ()
    origin: float | None = 0.0


def as_columns(control: Array, *others: Array) -> dict[str, Array]:
    """The columns of a block that hold each action's payoff."""
    return {"baseline": control, "gains": np.array([other - control for other in others]).T}


def baseline(block: Block) -> Array:
    """The control's payoff."""
    return block["baseline"]


def gains(block: Block) -> Array:
    """The ``(n, K - 1)`` payoffs of the other actions, less the control's."""
    return block["gains"]


def gain(block: Block) -> Array:
    """What acting adds to each row's payoff, where there are two actions."""
    return block["gains"][:, 0]


def leads(over_control: Array) -> Array:
    """From ``(n, K - 1)`` gains, each action's ``(K, n)`` lead over the mean of them all."""
    paid = np.vstack([np.zeros(len(over_control)), over_control.T])
    return paid - paid.mean(axis=0)


def payoffs(block: Block) -> Array:
    """The ``(n, K)`` payoffs."""
    return np.column_stack([baseline(block), baseline(block)[:, None] + gains(block)])
