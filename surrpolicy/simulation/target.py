"""The sieve's population fit, which is what a band sets out to cover."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy import cost_sensitive, policy, utility
from surrpolicy.errors import PolicyError, check_choice, check_count
from surrpolicy.formula.split import cut
from surrpolicy.simulation.design import Array, Design

_SIEVE_OPTIONS = ("k", "loss", "interactions")
_BAND_COLUMNS = ["se", "lower", "upper", "pointwise_lower", "pointwise_upper", "verdict"]
_ROWS_PER_SAMPLE_ROW = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class PopulationFit:
    """The population's ``g`` on the points `at`. Call it on a sample to get that sample's target.

    The paper's method measures the outcome from the sample's minimum, and its ``g`` depends on
    that origin. So `coefficients` holds ``g`` as a polynomial in the minimum of `outcome`. In
    every other case the polynomial is a constant.
    """

    at: pd.DataFrame
    coefficients: Array
    outcome: str | None = None
    centre: float = 0.0

    def __call__(self, data: pd.DataFrame) -> Array:
        origin = 0.0 if self.outcome is None else float(data[self.outcome].min())
        return (origin - self.centre) ** np.arange(len(self.coefficients)) @ self.coefficients


def population_fit(
    design: Design,
    n: int,
    options: Mapping[str, Any] | None = None,
    *,
    method: str = "calibrated",
) -> PopulationFit:
    """The function that bands from samples of `n` rows should cover.

    Parameters
    ----------
    design : Design
    n : int
        The sample size. The fit uses at least 200 times as many rows.
    options : mapping, optional
        The model's keywords, such as ``k`` and ``loss``.
    method : {"calibrated", "paper"}
        The two weight the rows differently, so their ``g`` differ in size.

    Returns
    -------
    PopulationFit
        ``at`` holds the points. Called on a sample, it returns ``g`` at those points.

    Notes
    -----
    The population's loss depends on the mean weight of each action given the covariates. The two
    means differ by the true effect, so only the smaller is simulated and the larger is that plus
    the absolute effect. Simulation error then shrinks with ``g``, and is nil where there is no
    effect. The smaller weight comes from the scores of one very large fit, since the size of
    ``g`` depends on the noise that the nuisance models leave even when they are wrong.

    Examples
    --------
    With the logistic loss, the population fit of a binary choice is its log odds.

    >>> from surrpolicy.simulation import choice_design, population_fit
    >>> design = choice_design()
    >>> target = population_fit(design, 500, {"k": 3})
    >>> x1, x2 = target.at["x1"], target.at["x2"]
    >>> log_odds = (x1 + x2 - 1) * (1 + 6 * x1 * x2)
    >>> bool(abs(target(design.sample(500)) - log_odds).max() < 0.1)
    True
    """
    check_choice("method", method, ["calibrated", "paper"])
    check_count("n", n, 1, 10**9)
    options = {**design.options, **(options or {})}
    sieve = {key: options[key] for key in _SIEVE_OPTIONS if key in options}
    if method == "paper":
        sieve.setdefault("k", 3)
    outcome, origins = None, np.zeros(1)
    if method == "paper" and design.model is policy:
        if options.get("cost") or options.get("minimize"):
            raise PolicyError(
                "The paper's band has no target here under cost= or minimize=. Have the design "
                "draw the net outcome, or leave 'bands' out of the checks."
            )
        outcome = cut(design.formula, "~")[0]
        origins = _likely_minima(design, n, outcome)
    rows = max(design.population, _ROWS_PER_SAMPLE_ROW * n)
    population, frames = _population(design, rows, options, method), []
    if design.model is utility:
        method = "calibrated"  # Both methods weight its rows by the size of the gain.
    for origin in origins:
        fit = _fit_within_budget(population, sieve, method, origin, options.get("budget"))
        frames.append(fit.band(at=design.at).frame.drop(columns=_BAND_COLUMNS))
    values, centre = [frame.pop("estimate").to_numpy() for frame in frames], origins.mean()
    coefficients = np.polynomial.polynomial.polyfit(origins - centre, values, len(origins) - 1)
    return PopulationFit(at=frames[0], coefficients=coefficients, outcome=outcome, centre=centre)


@dataclass(frozen=True, kw_only=True, eq=False)
class _Population:
    terms: str
    data: pd.DataFrame
    effect: Array
    weights: Array
    psi1: Array
    psi0: Array


def _population(design: Design, rows: int, options: Mapping[str, Any], method: str) -> _Population:
    data = pd.concat(design.population_draws(rows), ignore_index=True)
    effect = data.pop("effect").to_numpy(float)
    # The scores depend on none of these, and a linear rule is the cheapest to fit.
    unused = (*_SIEVE_OPTIONS, "budget", "cluster")
    kept = {key: value for key, value in options.items() if key not in unused}
    scores = replace(design, options=kept).fit(data, {"k": "linear"}, method=method).scores
    data, parts = data.loc[scores.index], cut(cut(design.formula, "~")[-1], "|")
    return _Population(
        terms=parts[1] if len(parts) > 1 else parts[0],
        data=data,
        effect=effect[scores.index],
        weights=design.row_weights(data),
        psi1=scores["psi1"].to_numpy(),
        psi0=scores["psi0"].to_numpy(),
    )


def _likely_minima(design: Design, n: int, outcome: str) -> Array:
    """Interpolation nodes across the range of a sample's smallest outcome."""
    rng = np.random.default_rng(0)
    if outcome not in design.truth.data:
        raise PolicyError(f"The paper's band needs the outcome {outcome!r} to be a plain column.")
    minima = [design.draw(n, rng)[outcome].min() for _ in range(200)]
    low, high = min(minima), max(minima)
    return np.unique((low + high) / 2 + (high - low) / 2 * np.polynomial.chebyshev.chebpts1(4))


def _fit_within_budget(
    population: _Population, sieve: dict[str, Any], method: str, origin: float, budget: float | None
) -> Any:
    from scipy.optimize import brentq

    @lru_cache(maxsize=2)
    def fit(price: float) -> Any:
        return _fit(population, sieve, method, origin, price)

    if budget is None or population.effect.max() <= 0 or fit(0.0).share_treated <= budget:
        return fit(0.0)
    # Above the largest effect nobody gains, so the price that meets the budget lies below.
    ceiling = 2 * population.effect.max()
    return fit(brentq(lambda p: fit(p).share_treated - budget, 0.0, ceiling, xtol=1e-4 * ceiling))


def _fit(
    population: _Population, sieve: dict[str, Any], method: str, origin: float, price: float
) -> Any:
    effect, psi1, psi0 = population.effect - price, population.psi1 - price, population.psi0
    side = np.where(effect >= 0, 1.0, -1.0)
    if method == "paper":
        # The weight that (2.5) puts on the worse action.
        smaller = np.maximum(side * (origin - psi1), 0) + np.maximum(side * (psi0 - origin), 0)
    else:
        smaller = np.maximum(side * (psi0 - psi1), 0)
    # Each row enters twice, once with each action's weight as its gain.
    gain = np.concatenate([side * (smaller + np.abs(effect)), -side * smaller])
    twice = pd.concat([population.data] * 2, ignore_index=True)
    twice = twice.assign(_acting=0.0, _waiting=gain, _mass=np.tile(population.weights, 2))
    formula = f"_acting + _waiting ~ {population.terms}"
    return cost_sensitive(formula, twice, weights="_mass", **sieve).fit()
