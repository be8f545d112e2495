"""Surrogate losses: strictly convex stand-ins for the 0-1 loss."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from surrpolicy.core.rows import Array
from surrpolicy.errors import PolicyError, check_choice


@runtime_checkable
class Loss(Protocol):
    """What ``loss=`` accepts besides a name: a function of the margin and its two derivatives.

    Each method maps an array of margins to an array of the same shape. The loss must be strictly
    convex and decreasing at zero.

    Examples
    --------
    >>> import numpy as np
    >>> from surrpolicy import datasets, policy
    >>> class SmoothHinge:
    ...     def value(self, m):
    ...         return np.hypot(1, m) - m
    ...     def derivative(self, m):
    ...         return m / np.hypot(1, m) - 1
    ...     def second_derivative(self, m):
    ...         return np.hypot(1, m) ** -3
    >>> policy("y ~ a | edu", datasets.job_training(), loss=SmoothHinge()).fit().converged
    True
    """

    def value(self, margin: Array, /) -> Array:
        """The loss."""

    def derivative(self, margin: Array, /) -> Array:
        """Its first derivative."""

    def second_derivative(self, margin: Array, /) -> Array:
        """Its second derivative."""


Terms = tuple[Array, Array, Array]


class Surrogate(Protocol):
    """A loss as the solver uses it: the value and both derivatives from one call."""

    def __call__(self, margin: Array, /) -> Terms: ...


def logistic(margin: Array) -> Terms:
    """``log(1 + exp(-m))``."""
    tail = np.exp(-np.abs(margin))
    likelier = 1 / (1 + tail)
    rarer = tail * likelier
    value = np.log1p(tail) - np.minimum(margin, 0)
    return value, -np.where(margin > 0, rarer, likelier), rarer * likelier


def exponential(margin: Array) -> Terms:
    """``exp(-m)``."""
    # The cap keeps a wild trial step finite, and the line search then rejects it.
    value = np.exp(np.minimum(-margin, 200))
    return value, -value, value


def squared(margin: Array) -> Terms:
    """``(1 - m)^2``."""
    gap = margin - 1
    return gap * gap, 2 * gap, np.full_like(gap, 2)


@dataclass(frozen=True)
class _UserLoss:
    loss: Loss

    def __call__(self, margin: Array) -> Terms:
        parts = self.loss.value, self.loss.derivative, self.loss.second_derivative
        with np.errstate(all="ignore"):
            value, first, second = (np.broadcast_to(part(margin), margin.shape) for part in parts)
        return value, first, second


NAMED = {"logistic": logistic, "exponential": exponential, "squared": squared}
_NOT_IDENTIFIED = "is not strictly convex, so it does not identify the rule's function g"


def resolve(loss: str | Loss) -> tuple[str, Surrogate]:
    """The name and function of a loss given by name or as an object."""
    if isinstance(loss, str):
        if loss == "hinge":
            raise PolicyError(f"The hinge loss {_NOT_IDENTIFIED}. Use loss='logistic'.")
        check_choice("loss", loss, NAMED)
        return loss, NAMED[loss]
    if isinstance(loss, type) or not isinstance(loss, Loss):
        raise PolicyError(
            f"loss={loss!r} must be one of {', '.join(NAMED)}, or an object with the methods "
            "value, derivative and second_derivative."
        )
    name, function = type(loss).__name__, _UserLoss(loss)
    try:
        _check(name, function)
    except (TypeError, ValueError) as error:
        if isinstance(error, PolicyError):
            raise
        raise PolicyError(f"The loss {name} must map an array to an array: {error}") from error
    return name, function


def _check(name: str, loss: Surrogate) -> None:
    grid, step = np.linspace(-6, 6, 241), 1e-6
    at, below, above = (np.array(loss(grid + shift), float) for shift in (0, -step, step))
    if not np.isfinite(at).all():
        raise PolicyError(f"The loss {name} and its derivatives must be finite from -6 to 6.")
    if (at[2] <= 0).any():
        where = grid[at[2] <= 0]
        raise PolicyError(
            f"The loss {name} {_NOT_IDENTIFIED}: its second derivative is not positive at "
            f"{where[np.abs(where).argmin()]:.2g}."
        )
    if at[1, len(grid) // 2] >= 0:
        raise PolicyError(f"The loss {name} must be decreasing at zero, or g has the wrong sign.")
    slopes = (above - below)[:2] / (2 * step)
    for method, slope, stated in zip(
        ("derivative", "second_derivative"), slopes, at[1:], strict=True
    ):
        if not np.allclose(slope, stated, rtol=1e-3, atol=1e-5 * np.abs(stated).max()):
            raise PolicyError(f"The loss {name} has a {method} that disagrees with its slope.")
