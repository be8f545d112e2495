"""The standard experiment: do bands, intervals and tests keep their promises?"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from surrpolicy.errors import PolicyError, check_choice, check_share
from surrpolicy.models.highdim import highdim_policy
from surrpolicy.simulation.design import Design
from surrpolicy.simulation.target import PopulationFit, population_fit

_CHECKS = ("bands", "value", "tests", "regret")


@dataclass(frozen=True, eq=False)
class Calibration:
    """An experiment for `simulate` that fits the design's model and checks it against the truth.

    Parameters
    ----------
    options : mapping, optional
        The model's keywords, such as ``{"k": 2, "loss": "squared"}``.
    method : {"calibrated", "paper"}
    checks : collection of str, default all
        Any of ``"bands"``, ``"value"``, ``"tests"`` and ``"regret"``.
    alpha : float, default 0.05

    Notes
    -----
    The measures, by check:

    bands
        ``band_two_sided``, ``band_lower``, ``band_upper``: the band covers `population_fit` at
        every point. Where separation leaves no band, nothing is claimed and the point counts as
        covered; ``band_missing`` is the share of replications with such a point.
    value
        ``covers_optimal``, ``covers_learned``: the interval for the gain over nobody covers the
        best rule's gain, and the learned rule's true gain. ``width`` is its length and
        ``plug_in_width`` that of the plug-in's normal interval. With the prefix ``level_``, the
        same for the value's level.
    tests
        The right-sided test's rejections against ``everyone``, ``nobody``, ``random`` and the
        design's ``fixed`` rule. The prefix is ``size_`` if the best rule does no better than that
        benchmark, and ``power_`` if it does.
    regret
        ``regret``: the best rule's value less the learned rule's.

    Examples
    --------
    >>> from surrpolicy.simulation import Calibration, simulate, treatment_design
    >>> check = Calibration({"k": 2}, checks=["tests"])
    >>> table = simulate(treatment_design(0.3), 500, check, replications=5, progress=False)
    >>> table["measure"].tolist()
    ['size_everyone', 'power_nobody', 'power_random', 'power_fixed']
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    method: str = field(default="calibrated", kw_only=True)
    checks: Collection[str] = field(default=_CHECKS, kw_only=True)
    alpha: float = field(default=0.05, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.options, Mapping):
            raise PolicyError(f"options={self.options!r} must be a dict, such as {{'k': 2}}.")
        if owned := {"budget", "weights", "cost"} & set(self.options):
            raise PolicyError(f"{min(owned)} changes the truth, so give it to the design.")
        check_choice("method", self.method, ["calibrated", "paper"])
        check_share("alpha", self.alpha)
        if isinstance(self.checks, str) or not self.checks:
            raise PolicyError(f"checks={self.checks!r} must be a list, such as ['value', 'tests'].")
        for check in self.checks:
            check_choice("checks", check, _CHECKS)

    @property
    def name(self) -> str:
        """The label in the runner's tables."""
        settings = {**self.options, **({} if self.alpha == 0.05 else {"alpha": self.alpha})}
        return ", ".join([self.method, *(f"{key}={value}" for key, value in settings.items())])

    def __call__(self, design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
        """Run one replication. For many, `prepare` finds the truth only once."""
        return self.prepare(design, n)(design, n, rng)

    def prepare(self, design: Design, n: int) -> "partial[dict[str, float]]":
        """This experiment with the truth about one cell worked out."""
        target = None
        if "bands" in self.checks:
            if design.model is highdim_policy:
                raise PolicyError("highdim_policy has no band. Leave 'bands' out of checks=.")
            target = population_fit(design, n, self.options, method=self.method)
        baseline = _baseline(design) if "value" in self.checks else np.nan
        return partial(
            self._measure, target=target, benchmarks=_benchmarks(design), baseline=baseline
        )

    def _measure(
        self,
        design: Design,
        n: int,
        rng: np.random.Generator,
        target: PopulationFit | None,
        benchmarks: dict[str, str],
        baseline: float,
    ) -> dict[str, float]:
        data = design.sample(n, rng)
        fit = design.fit(data, self.options, method=self.method, seed=rng)
        measures = {} if target is None else _bands(fit, data, target, self.alpha)
        learned = design.value(fit) if {"value", "regret"} & set(self.checks) else np.nan
        if "value" in self.checks:
            best, level = design.optimal_value, fit.value_ci(self.alpha)
            measures |= _value("", fit.value_ci(self.alpha, "nobody"), best, learned)
            measures |= _value("level_", level, baseline + best, baseline + learned)
        if "tests" in self.checks:
            tests = fit.test_against(list(benchmarks.values()))
            for measure, test in zip(benchmarks, tests, strict=True):
                measures[measure] = test.pvalue <= self.alpha
        if "regret" in self.checks:
            measures["regret"] = design.optimal_value - learned
        return measures


def _benchmarks(design: Design) -> dict[str, str]:
    """Each benchmark, under a name that says whether rejecting it is an error."""
    rules = {name: name for name in ("everyone", "nobody", "random")}
    if design.fixed_rule is not None:
        rules["fixed"] = design.fixed_rule
    rounding = 1e-9 * np.abs(design.truth.gain).sum()
    return {
        f"{'size' if design.regret(rule) <= rounding else 'power'}_{name}": rule
        for name, rule in rules.items()
    }


def _bands(fit: Any, data: pd.DataFrame, target: PopulationFit, alpha: float) -> dict[str, float]:
    truth, measures = target(data), {}
    for side in ("two-sided", "lower", "upper"):
        frame = fit.band(at=target.at, alpha=alpha, side=side).frame
        lower, upper = frame["lower"].to_numpy(), frame["upper"].to_numpy()
        measures[f"band_{side.replace('-', '_')}"] = not ((truth < lower) | (truth > upper)).any()
        if side == "two-sided":
            missing = np.isnan(lower).any()
    return {**measures, "band_missing": float(missing)}


def _baseline(design: Design) -> float:
    """The value of acting on nobody, from the scores of the whole population."""
    data = pd.concat(design.population_draws(design.population), ignore_index=True)
    cheapest = {} if design.model is highdim_policy else {"k": "linear", "budget": None}
    fit = design.fit(data.drop(columns="effect"), cheapest)
    psi1, psi0 = fit.scores.to_numpy().T
    # The coin whose value is estimated with the least noise.
    net = psi1 - psi0 - np.mean(psi1 - psi0)
    share = float(np.clip(-(net @ psi0) / (net @ net or 1.0), 0, 1))
    return fit.value_ci(rule=share).estimate - design.value(share)


def _value(prefix: str, interval: Any, optimal: float, learned: float) -> dict[str, float]:
    lower, upper = interval
    rounding = 1e-9 * (upper - lower)
    measures = {
        "covers_optimal": lower - rounding <= optimal <= upper + rounding,
        "covers_learned": lower - rounding <= learned <= upper + rounding,
        "width": upper - lower,
        "plug_in_width": 2 * NormalDist().inv_cdf(1 - interval.alpha / 2) * interval.se,
    }
    return {prefix + name: value for name, value in measures.items()}
