"""The built-in designs with a binary outcome to predict and no treatment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from surrpolicy import maxscore, utility
from surrpolicy.errors import PolicyError
from surrpolicy.simulation.design import Design, is_number


def choice_design(strength: float = 1.0) -> Design:
    """A heteroskedastic binary choice for `maxscore`, whose boundary a plain logit misplaces.

    Parameters
    ----------
    strength : float, default 1
        Multiplies the log odds, ``(x1 + x2 - 1)(1 + 6 x1 x2)`` for uniform ``x1`` and ``x2``.
        At 0 the choice is a coin toss and every rule is as good as another.

    Examples
    --------
    >>> from surrpolicy.simulation import choice_design
    >>> choice_design().regret("x1 + x2 > 1")
    0.0
    """
    return _binary_design(f"choice, strength={strength}", maxscore, strength, None)


def utility_design(strength: float = 1.0, *, loss_ratio: float = 5.0) -> Design:
    """Lending with lopsided payoffs, for `utility`.

    Parameters
    ----------
    strength : float, default 1
        As in `choice_design`. The log odds of repayment are that design's plus
        ``log(loss_ratio)``, so at 0 every loan breaks even.
    loss_ratio : float, default 5
        What a default costs, in units of what a repaid loan earns. Loans vary in size.

    Examples
    --------
    >>> from surrpolicy.simulation import utility_design
    >>> utility_design(0).optimal_value
    0.0
    """
    if not is_number(loss_ratio) or loss_ratio <= 0:
        raise PolicyError(f"loss_ratio={loss_ratio!r} must be a positive number.")
    name = f"utility, strength={strength}, loss_ratio={loss_ratio}"
    return _binary_design(name, utility, strength, loss_ratio)


def _binary_design(
    name: str, model: Callable[..., Any], strength: float, loss_ratio: float | None
) -> Design:
    if not is_number(strength):
        raise PolicyError(f"strength={strength!r} must be a number.")
    payoff = {(1, 1): "repaid", (1, 0): "defaulted", (0, 1): 0, (0, 0): 0}
    return Design(
        name=name,
        formula="y ~ x1 + x2",
        draw=partial(_draw_binary, strength=strength, loss_ratio=loss_ratio),
        model=model,
        options={} if loss_ratio is None else {"payoff": payoff},
        at={"x1": np.linspace(0.05, 0.95, 10), "x2": np.linspace(0.1, 0.9, 5)},
        fixed_rule="x1 > 0.5",
    )


def _draw_binary(
    n: int, rng: np.random.Generator, strength: float, loss_ratio: float | None
) -> pd.DataFrame:
    x1, x2 = rng.random((2, n))
    index = strength * (x1 + x2 - 1) * (1 + 6 * x1 * x2)
    ratio = loss_ratio or 1.0
    chance = expit(index + np.log(ratio))
    columns = {"y": (rng.random(n) < chance).astype(int), "x1": x1, "x2": x2}
    if loss_ratio is not None:
        size = rng.uniform(0.5, 1.5, n)
        columns |= {"repaid": size, "defaulted": -ratio * size}
    # chance - ratio * (1 - chance), in a form that is exactly zero at break-even.
    effect = np.tanh(index / 2) * (chance + ratio * (1 - chance))
    return pd.DataFrame({**columns, "effect": effect})
