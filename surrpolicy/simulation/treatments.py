"""The built-in designs with a treatment."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import betaincinv, expit, logit

from surrpolicy.errors import PolicyError, check_choice, check_count, check_share
from surrpolicy.simulation.design import Array, Design, is_number

Generator = np.random.Generator

# Adults in the JTPA study with 7 to 18 years of schooling (Kitagawa and Tetenov, 2018).
_SCHOOLING = np.array([34, 616, 642, 984, 1167, 3940, 660, 602, 197, 260, 111, 10])
_BETA_SHAPES = {"even": (1.0, 1.0), "skewed": (0.6, 4.0)}
_EFFECTS: dict[str, Callable[[Array, Array], Array]] = {
    "none": lambda x1, x2: np.zeros_like(x1),
    "weak": lambda x1, x2: 0.15 * (2 * x1 - 2 * x2**2 - 0.5),
    "medium": lambda x1, x2: 0.4 * (2 * x1 - 2 * x2**2 - 0.5),
    "strong": lambda x1, x2: 1.2 * (2 * x1 - 2 * x2**2 - 0.5),
    "linear": lambda x1, x2: x1 - x2,
    "slope": lambda x1, x2: 1.2 - 1.8 * x1,
    "pocket": lambda x1, x2: np.where(x1 > 0.8, -0.45, 0.8),
    "wavy": lambda x1, x2: 0.5 * np.sin(2 * np.pi * x1),
    "step": lambda x1, x2: np.where(x1 > 0.4, 0.4, -0.4),
}
_LOGNORMAL_SD = np.sqrt(np.exp(2) - np.exp(1))
_NOISE: dict[str, Callable[[Array, Array], Array]] = {
    "normal": lambda z, x1: z,
    "skewed": lambda z, x1: (np.exp(z) - np.exp(0.5)) / _LOGNORMAL_SD,
    "heteroskedastic": lambda z, x1: (0.25 + 1.5 * x1) * z,
    "rough": lambda z, x1: z + 2 * np.sign(np.sin(12 * np.pi * x1)),
}


def paper_design(gamma: Sequence[float], *, name: str | None = None) -> Design:
    """The design of section 7 of Liu, Liu, Sasaki and Wan.

    Parameters
    ----------
    gamma : sequence of three floats
        The intercept and the two slopes inside the effect.
    name : str, optional
        The label in the runner's tables.

    Notes
    -----
    ``x1`` is uniform and ``x2`` is years of schooling over 18, with the JTPA study's shares.
    ``y = (2a - 1) tanh(gamma0 + gamma1 x1 + gamma2 x2) + sin(x2 - x1) + N(0, 1)``, so the effect
    is twice the tanh, and ``P(a = 1) = expit(x1 - x2)``. Bands are checked for ``x1`` from 0.05
    to 0.95 at ten years of schooling.

    Examples
    --------
    >>> from surrpolicy.simulation import paper_design
    >>> round(paper_design([0.5, 0, 0]).optimal_value, 3)
    0.924
    """
    if np.shape(gamma) != (3,) or not all(is_number(value) for value in gamma):
        raise PolicyError(f"gamma={gamma!r} must be three numbers: an intercept and two slopes.")
    return Design(
        name=name or f"gamma=({', '.join(f'{value:.3g}' for value in gamma)})",
        formula="y ~ a | x1 + x2",
        draw=partial(_draw_paper, gamma=tuple(map(float, gamma))),
        at=pd.DataFrame({"x1": np.linspace(0.05, 0.95, 19), "x2": 10 / 18}),
        fixed_rule="x1 > 0.5",
    )


def treatment_design(
    effect: str | float = "medium",
    *,
    covariates: Literal["even", "skewed"] = "even",
    outcome: Literal["normal", "skewed", "heteroskedastic", "rough", "binary"] = "normal",
    treated: float = 0.5,
    assignment: Literal["estimated", "known", "confounded"] = "estimated",
    noise_covariates: int = 0,
    clusters: int | None = None,
    weighted: bool = False,
    budget: float | None = None,
) -> Design:
    """A treatment study, ``y = (a - 1/2) tau + sin(x2 - x1) + noise``, under a choice of stresses.

    Parameters
    ----------
    effect : str or float, default "medium"
        ``tau``. A number is a constant effect and ``"none"`` is zero. ``"weak"``, ``"medium"``
        and ``"strong"`` are 0.15, 0.4 and 1.2 times ``2 x1 - 2 x2**2 - 0.5``. ``"linear"`` is
        ``x1 - x2``, ``"wavy"`` is ``sin(2 pi x1) / 2``, and ``"step"`` jumps from -0.4 to 0.4 at
        ``x1 = 0.4``. ``"slope"`` is ``1.2 - 1.8 x1``, and ``"pocket"`` drops from 0.8 to -0.45 at
        ``x1 = 0.8``.
    covariates : {"even", "skewed"}
        ``x1`` is uniform or Beta(0.6, 4). ``x2`` is JTPA's schooling, scaled to [0, 1].
    outcome : {"normal", "skewed", "heteroskedastic", "rough", "binary"}
        The noise is standard normal, standardised lognormal, or normal with s.d.
        ``0.25 + 1.5 x1``. ``"rough"`` adds a square wave in ``x1`` that no low-order polynomial
        follows. ``"binary"`` is an event of probability near 5%, with ``tau`` in log odds.
    treated : float, default 0.5
        About the share treated: ``P(a = 1) = expit(logit(treated) + x1 - x2)``.
    assignment : {"estimated", "known", "confounded"}
        Whether the fit estimates the propensity or is told it. ``"confounded"`` adds controls
        ``z1`` and ``z2``, whose ``z1**2 + z1 z2`` moves both the treatment and the outcome.
    noise_covariates : int, default 0
        Further policy covariates ``x3, x4, ...`` that affect nothing.
    clusters : int, optional
        Assign the treatment to this many clusters, the largest five times the smallest. Each
        has a normal shock of s.d. 0.5.
    weighted : bool, default False
        Oversample treated rows that did well and untreated rows that did badly, and give the
        survey weights that undo it.
    budget : float, optional
        The largest share that may be treated.

    Examples
    --------
    >>> from surrpolicy.simulation import treatment_design
    >>> design = treatment_design(0.3, outcome="skewed", budget=0.5)
    >>> design.name, round(design.optimal_value, 2)
    ('constant 0.3, outcome=skewed, budget=0.5', 0.15)
    """
    settings: dict[str, Any] = {
        "covariates": covariates,
        "outcome": outcome,
        "treated": treated,
        "assignment": assignment,
        "noise_covariates": noise_covariates,
        "clusters": clusters,
        "weighted": weighted,
        "budget": budget,
    }
    _check_treatment(effect, settings)
    defaults = treatment_design.__kwdefaults__ or {}
    changed = [f"{key}={value}" for key, value in settings.items() if value != defaults[key]]
    extra = [f"x{j + 3}" for j in range(noise_covariates)]
    options = {
        "propensity": "p" if assignment == "known" else None,
        "cluster": "cluster" if clusters else None,
        "weights": "w" if weighted else None,
        "budget": budget,
    }
    low, high = betaincinv(*_BETA_SHAPES[covariates], [0.05, 0.95])
    grid = {"x1": np.linspace(low, high, 10), "x2": (np.arange(8, 17, 2) - 7) / 11}
    draw = partial(_draw_treatment, effect=effect, settings=settings)
    controls = " | z1 + z2" if assignment == "confounded" else ""
    return Design(
        name=", ".join([effect if isinstance(effect, str) else f"constant {effect:g}", *changed]),
        formula=f"y ~ a | {' + '.join(['x1', 'x2', *extra])}{controls}",
        draw=partial(_draw_survey, draw=draw) if weighted else draw,
        options={key: value for key, value in options.items() if value is not None},
        at=grid | {name: [0.5] for name in extra},
        fixed_rule="x2 < 0.4",
    )


def _check_treatment(effect: str | float, settings: dict[str, Any]) -> None:
    if not is_number(effect):
        check_choice("effect", effect, _EFFECTS)
    check_choice("covariates", settings["covariates"], _BETA_SHAPES)
    check_choice("outcome", settings["outcome"], [*_NOISE, "binary"])
    check_choice("assignment", settings["assignment"], ["estimated", "known", "confounded"])
    check_share("treated", settings["treated"])
    check_count("noise_covariates", settings["noise_covariates"], 0, 10_000)
    if settings["budget"] is not None:
        check_share("budget", settings["budget"])
    clustered, confounded = settings["clusters"] is not None, settings["assignment"] == "confounded"
    if clustered:
        check_count("clusters", settings["clusters"], 4, 10**7)
    if clustered + confounded + (settings["outcome"] == "binary") > 1:
        raise PolicyError(
            "Choose at most one of clusters, assignment='confounded' and outcome='binary', "
            "or write the combination as a Design of your own."
        )


def _schooling(n: int, rng: Generator) -> Array:
    return rng.choice(np.arange(7.0, 19.0), size=n, p=_SCHOOLING / _SCHOOLING.sum())


def _draw_paper(n: int, rng: Generator, gamma: tuple[float, ...]) -> pd.DataFrame:
    x1, x2 = rng.random(n), _schooling(n, rng) / 18
    a = (rng.random(n) < expit(x1 - x2)).astype(int)
    half = np.tanh(gamma[0] + gamma[1] * x1 + gamma[2] * x2)
    y = (2 * a - 1) * half + np.sin(x2 - x1) + rng.normal(size=n)
    return pd.DataFrame({"y": y, "a": a, "x1": x1, "x2": x2, "effect": 2 * half})


def _draw_treatment(
    n: int, rng: Generator, effect: str | float, settings: dict[str, Any]
) -> pd.DataFrame:
    x1 = rng.beta(*_BETA_SHAPES[settings["covariates"]], size=n)
    x2 = (_schooling(n, rng) - 7) / 11
    columns: dict[str, Any] = {"x1": x1, "x2": x2}
    columns |= {f"x{j + 3}": rng.random(n) for j in range(settings["noise_covariates"])}
    tau = _EFFECTS[effect](x1, x2) if isinstance(effect, str) else np.full(n, float(effect))
    baseline, log_odds = np.sin(x2 - x1), logit(settings["treated"]) + x1 - x2
    if settings["assignment"] == "confounded":
        z1, z2 = columns["z1"], columns["z2"] = rng.uniform(-np.sqrt(3), np.sqrt(3), (2, n))
        confounder = z1**2 + z1 * z2 - 1
        baseline, log_odds = baseline + confounder, log_odds + 0.4 * confounder
    if count := settings["clusters"]:
        sizes = np.geomspace(1, 5, count)
        cluster = columns["cluster"] = rng.choice(count, size=n, p=sizes / sizes.sum())
        chosen = np.clip(round(settings["treated"] * count), 1, count - 1)
        a, p = (rng.permutation(count) < chosen)[cluster], np.full(n, chosen / count)
        baseline = baseline + rng.normal(0, 0.5, count)[cluster]
    else:
        p = expit(log_odds)
        a = rng.random(n) < p
    if settings["outcome"] == "binary":
        risk1, risk0 = (expit(logit(0.05) + baseline + half * tau) for half in (0.5, -0.5))
        y, tau = (rng.random(n) < np.where(a, risk1, risk0)).astype(float), risk1 - risk0
    else:
        y = (a - 0.5) * tau + baseline + _NOISE[settings["outcome"]](rng.normal(size=n), x1)
    if settings["assignment"] == "known":
        columns["p"] = p
    return pd.DataFrame({"y": y, "a": a.astype(int), **columns, "effect": tau})


def _draw_survey(
    n: int, rng: Generator, draw: Callable[[int, Generator], pd.DataFrame]
) -> pd.DataFrame:
    # About five rows in eight are kept, so this many leaves n with a wide margin.
    frame = draw(3 * n + 100, rng)
    a, y, x1 = (frame[name].to_numpy() for name in ("a", "y", "x1"))
    chance = 0.25 + 0.75 * expit((2 * a - 1) * y + 2 * x1 - 1)
    kept = np.flatnonzero(rng.random(len(frame)) < chance)[:n]
    return frame.iloc[kept].reset_index(drop=True).assign(w=1 / chance[kept])
