"""The three open questions of Wu (2026), as shares of the best rule's gain over a random one.

    python studies/highdim_questions.py

It needs EconML, from the extra "bench".
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from econml.policy import PolicyTree
from highdim_ascent import FOLDS, NOISE, ROWS, STEPS, covariates
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.neural_network import MLPRegressor

from surrpolicy.core.wide import Matrix
from surrpolicy.nuisance.highdim import cross_blend
from surrpolicy.rules.wide.solvers import descended, penalised
from surrpolicy.rules.wide.terms import Recipe
from surrpolicy.simulation import Design, simulate


@dataclass(frozen=True)
class Study:
    """The slides' moving target, plus a baseline in three covariates that may also confound."""

    p: int
    signals: int
    confounded: bool

    def __call__(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        x = rng.standard_normal((n, self.p))
        baseline = x[:, :3].sum(axis=1) / 3**0.5
        effect = 2 * x[:, -self.signals :].sum(axis=1) / self.signals**0.5
        chance = expit(self.confounded * baseline)
        a = 1 * (rng.random(n) < chance)
        y = baseline + (a - 0.5) * effect + NOISE * rng.standard_normal(n)
        known = {"y": y, "a": a, "chance": chance, "effect": effect, "true_effect": effect}
        return pd.concat([pd.DataFrame(x).add_prefix("x"), pd.DataFrame(known)], axis=1)


class Sample:
    """One draw with its cross-fitted nuisances, and the test rows that value a rule."""

    def __init__(self, design: Design, n: int, rng: np.random.Generator) -> None:
        data, test, self.ones = design.sample(n, rng), design.truth.data, np.ones(n)
        self.y, self.a, self.chance = (data[name].to_numpy() for name in ("y", "a", "chance"))
        terms = Recipe(intercept=True, standardize=True).learn(covariates(data), self.ones, rng)
        self.x, self.new = terms(covariates(data)), terms(covariates(test))
        self.effect = test["true_effect"].to_numpy()
        fold = np.empty(n, int)
        fold[np.argsort(self.a + rng.random(n))] = np.arange(n) % FOLDS
        wanted = ["mu0", "mu1", "propensity"][: 2 + design.draw.confounded]
        self.fits = cross_blend(Matrix(self.x[:, 1:]), self.a == 1, self.y, fold, self.ones, wanted)

    def scores(self, chance: np.ndarray, *, robust: bool) -> np.ndarray:
        mu0, mu1 = robust * self.fits["mu0"], robust * self.fits["mu1"]
        residual = self.y - np.where(self.a, mu1, mu0)
        return mu1 - mu0 + residual * (self.a - chance) / (chance * (1 - chance))

    def share(self, g: np.ndarray) -> float:
        return self.effect @ np.where(g >= 0, 1, -1) / np.abs(self.effect).sum()

    def ours(self, chance: np.ndarray) -> dict[str, float]:
        ipw, aipw = (self.scores(chance, robust=robust) for robust in (False, True))
        slides = descended(Matrix(self.x), ipw, self.ones, steps=STEPS, rate=1)
        auto = penalised(Matrix(self.x), aipw, self.ones, intercept=True)
        return {"gd": self.share(slides(self.new)), "auto": self.share(auto(self.new))}


def propensities(design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
    """What estimating the propensity costs."""
    sample = Sample(design, n, rng)
    chances = {
        "known": sample.chance,
        "estimated": sample.fits["propensity"].clip(0.01, 0.99),
        "ignored": np.full(n, sample.a.mean()),
    }
    return {
        f"{solver}, propensity {how}": share
        for how, chance in chances.items()
        for solver, share in sample.ours(chance).items()
    }


def rivals(design: Design, n: int, rng: np.random.Generator) -> dict[str, float]:
    """Empirical welfare maximisation on the same doubly robust scores, and plug-in rules."""
    sample = Sample(design, n, rng)
    x, new, found = sample.x, sample.new, sample.ours(sample.chance)
    gain = sample.scores(sample.chance, robust=True)
    tree = PolicyTree(max_depth=2, honest=False, random_state=0).fit(x, np.c_[0 * gain, gain])
    found["EWM, tree of depth 2"] = sample.share(tree.predict(new) - 0.5)
    if x.shape[1] > n:
        # Every separating plane maximises empirical welfare, and a solver returns one of them.
        signed = np.sign(gain)[:, None] * x
        plane = linprog(np.zeros(x.shape[1]), -signed, -sample.ones, bounds=(None, None))
        found["EWM, linear"] = sample.share(new @ plane.x)
    models = {
        "ridge": RidgeCV(np.geomspace(0.1, 1e4, 20)),
        "Lasso": LassoCV(cv=3, eps=0.03, tol=1e-2),
        "network": MLPRegressor(
            hidden_layer_sizes=16, solver="lbfgs", alpha=3, max_iter=100, random_state=0
        ),
    }
    for name, model in models.items():
        arms = (sample.a == arm for arm in (0, 1))
        mu0, mu1 = (model.fit(x[rows], sample.y[rows]).predict(new) for rows in arms)
        found[f"plug-in, {name}"] = sample.share(mu1 - mu0)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    for experiment in (propensities, rivals):
        designs = [
            Design(
                name=f"{kind}, p={p}",
                formula="y ~ a | . - chance - true_effect",
                draw=Study(p, p if kind == "dense" else 3, experiment is propensities),
                population=4_000,
            )
            for kind in ("dense", "sparse")
            for p in (20, 300)
        ]
        found = simulate(
            designs,
            ROWS,
            experiment,
            replications=options.replications,
            n_jobs=options.jobs,
            progress=False,
        )
        print(found.pivot_table("estimate", "measure", "design", sort=False).round(3).to_string())
        print(f"Monte Carlo errors are at most {found['mc_error'].max():.3f}.\n", flush=True)


if __name__ == "__main__":
    main()
