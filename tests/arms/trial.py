"""A trial of three arms whose best arm is known."""

import numpy as np
import pandas as pd

from surrpolicy import policy

ARMS = ["none", "letter", "visit"]
FORMULA = "y ~ arm | x1 + x2"


def effects(data):
    return np.column_stack([0 * data["x1"], 1.5 - 3 * data["x1"], 3 * data["x2"] - 1.5])


def trial(n=1500, seed=0, confounding=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((n, 3)), columns=["x1", "x2", "z"])
    log_odds = confounding * np.outer(data["z"] - 0.5, [0, 1, -1])
    arm = (log_odds + rng.gumbel(size=(n, 3))).argmax(axis=1)
    y = 4 * data["z"] + effects(data)[np.arange(n), arm] + rng.normal(size=n)
    chances = np.exp(log_odds) / np.exp(log_odds).sum(axis=1, keepdims=True)
    return data.assign(arm=np.array(ARMS)[arm], y=y, **dict(zip(ARMS, chances.T, strict=True)))


def model(data, formula=FORMULA + " | z", **options):
    return policy(formula, data, **{"control": "none", **options})


def regret(results):
    new = trial(3000, seed=99)
    true, chosen = effects(new), results.decide(new).map(ARMS.index).to_numpy(int)
    return np.mean(true.max(axis=1) - true[np.arange(len(new)), chosen])
