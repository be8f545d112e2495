"""The double-ascent experiments of Wu (2026), with solver="auto" beside the slides' estimator.

    python studies/highdim_ascent.py --jobs 2

The runs call the package's solvers on arrays, because a whole fit would also train ten held-out
rules that these figures do not use.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from surrpolicy import PolicyError
from surrpolicy.core.wide import Matrix
from surrpolicy.nuisance.highdim import cross_blend
from surrpolicy.rules.wide.solvers import descended, penalised, separated
from surrpolicy.rules.wide.terms import Recipe
from surrpolicy.simulation import Design, simulate

ROWS, NOISE, STEPS, FOLDS = 150, 0.5, 1000, 10
DIMENSIONS = (5, 10, 20, 30, 40, 50, 60, 75, 100, 150, 200, 300)
KINDS = ("omitted variables", "random features", "nonlinear effect", "moving target", "rising")


@dataclass(frozen=True)
class Trial:
    """An even trial with y(+1) = f(x) + noise and y(-1) = -f(x) + noise, seen through p terms."""

    kind: str
    p: int

    def __call__(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        d = {"random features": 50, "moving target": self.p}.get(self.kind, 300)
        seen = d if self.kind == "random features" else self.p
        slopes = np.arange(1.0, d + 1) if self.kind == "rising" else np.ones(d)
        slopes /= np.linalg.norm(slopes)
        x, a = rng.standard_normal((n, d)), rng.integers(0, 2, n)
        curve = (x[:, 0] * x[:, 1] + x[:, 2] ** 2 - 1) / 2 * (self.kind == "nonlinear effect")
        f = x @ slopes + curve
        y1, y0 = np.array([f, -f]) + NOISE * rng.standard_normal((2, n))
        known = {"y": np.where(a, y1, y0), "a": a, "y1": y1, "y0": y0, "whole_effect": 2 * f}
        known["effect"] = known["seen_effect"] = 2 * (x[:, :seen] @ slopes[:seen] + curve)
        return pd.concat([pd.DataFrame(x[:, :seen]).add_prefix("x"), pd.DataFrame(known)], axis=1)


def covariates(data: pd.DataFrame) -> np.ndarray:
    return data.iloc[:, : data.columns.get_loc("y")].to_numpy()


def doubly_robust(x: np.ndarray, y: np.ndarray, a: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """The scores that solver="auto" learns from, at a known propensity of a half."""
    matrix = Matrix((x - x.mean(axis=0)) / x.std(axis=0))
    mu = cross_blend(matrix, a == 1, y, fold, np.ones(len(y)), ("mu0", "mu1"))
    return (4 * a - 2) * (y - (mu["mu0"] + mu["mu1"]) / 2)


def limit(x: np.ndarray, gain: np.ndarray) -> tuple[np.ndarray, bool]:
    """Where gradient descent ends up, and whether that is the max-margin rule or else the logit."""
    try:
        return separated(Matrix(x), gain, np.ones(len(x))).coef, True
    except PolicyError:
        logit = LogisticRegression(C=1e12, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
        return logit.fit(x, gain > 0, np.abs(gain)).coef_[0], False


def welfare(design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
    """Each rule's welfare. Treating nobody, everyone or a random half is worth 0."""
    data, test = design.sample(n, rng), design.truth.data
    x, new, ones = covariates(data), covariates(test), np.ones(n)
    y, a, effect = data["y"].to_numpy(), data["a"].to_numpy(), test["seen_effect"].to_numpy()
    ipw, descend = (4 * a - 2) * y, partial(descended, steps=STEPS, rate=1)
    fold = np.empty(n, int)
    fold[np.argsort(a + rng.random(n))] = np.arange(n) % FOLDS
    scores = doubly_robust(x, y, a, fold)

    def value(g: np.ndarray) -> float:
        return float(np.mean(effect * ((g >= 0) - 0.5)))

    found = {"oracle": test["whole_effect"].abs().mean() / 2, "second oracle": value(effect)}
    if design.draw.kind == "random features":
        found["second oracle"] = value(descend(Matrix(x), ipw, ones)(new))
        recipe = Recipe(intercept=False, standardize=False, random_features=design.draw.p)
        features = recipe.learn(x, ones, rng)
        x, new = features(x), features(new)
    slides = descend(Matrix(x), ipw, ones)
    found["gd"], found["gd norm"] = value(slides(new)), np.linalg.norm(slides.coef)
    found["training"] = np.where(slides(x) >= 0, data["y1"], data["y0"]).mean()
    coef, separable = limit(x, ipw)
    found |= {"limit": value(new @ coef), "separable": separable}
    if separable:
        found["max-margin norm"] = np.linalg.norm(coef)

    def standardised(solver: partial, gains: np.ndarray, *, intercept: bool) -> float:
        terms = Recipe(intercept=intercept, standardize=True).learn(x, ones, rng)
        coef = terms.in_own_units(solver(Matrix(terms(x)), gains, ones).coef)
        return value(new @ coef[intercept:] + intercept * coef[0])

    found["auto"] = standardised(partial(penalised, intercept=False), scores, intercept=False)
    found["auto - gd"] = found["auto"] - found["gd"]
    found["auto - gd, intercept"] = standardised(
        partial(penalised, intercept=True), scores, intercept=True
    ) - standardised(descend, ipw, intercept=True)
    return found


def plot(table: pd.DataFrame, path: Path) -> None:
    """A column for each experiment: welfare above, and the solution's norm below."""
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        2,
        4,
        figsize=(12, 6.4),
        sharex=True,
        sharey="row",
        height_ratios=(5, 2),
        layout="constrained",
    )
    curves = {
        "oracle": ("Oracle", {"color": "0.1", "linestyle": ":"}),
        "second oracle": ("Second oracle", {"color": "0.1", "linestyle": "--", "linewidth": 1}),
        "training": ("gd, training", {"color": "0.65", "linewidth": 3}),
        "gd": ("gd, test", {"color": "#b3541e", "marker": "o", "markerfacecolor": "white"}),
        "limit": ("Limit of gd, test", {"color": "0.1", "marker": "^", "linewidth": 1}),
        "auto": ("auto, test", {"color": "#17456e", "marker": "s"}),
    }
    for (top, bottom), kind in zip(axes.T, KINDS, strict=False):
        cells = table.loc[kind]
        for name, (label, style) in curves.items():
            top.plot(cells[name], label=label, markersize=4, **style)
        bottom.plot(cells["gd norm"], markersize=4, **curves["gd"][1])
        norms = cells.loc[cells["separable"] > 0.9, "max-margin norm"]
        bottom.plot(norms, markersize=4, **curves["limit"][1])
        top.set_title(kind.capitalize())
        bottom.set(xlabel="Number of terms, p", yscale="log")
    axes[0, 0].set_ylabel("Welfare")
    axes[1, 0].set_ylabel("Norm of the solution")
    figure.legend(handles=axes[0, 0].lines, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--dimensions", type=int, nargs="+", default=DIMENSIONS)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--checkpoint", help="a file from which an interrupted run resumes")
    parser.add_argument("--figure", type=Path, default=Path("docs/images/double-ascent.png"))
    options = parser.parse_args()
    trials = {f"{kind}, p={p}": Trial(kind, p) for kind in KINDS for p in options.dimensions}
    formula = "y ~ a | . - y1 - y0 - whole_effect - seen_effect - 1"
    designs = [
        Design(name=name, formula=formula, draw=trial, population=6_000)
        for name, trial in trials.items()
    ]
    found = simulate(
        designs,
        ROWS,
        welfare,
        replications=options.replications,
        n_jobs=options.jobs,
        checkpoint=options.checkpoint,
    )
    found["kind"] = [trials[name].kind for name in found["design"]]
    found["p"] = [trials[name].p for name in found["design"]]
    table, errors = (
        found.pivot_table(values, ["kind", "p"], "measure", sort=False)
        for values in ("estimate", "mc_error")
    )
    table["se"], table["se, intercept"] = errors["auto - gd"], errors["auto - gd, intercept"]
    print(table.round(4).to_string())
    plot(table, options.figure)


if __name__ == "__main__":
    main()
