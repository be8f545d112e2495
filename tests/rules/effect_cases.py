"""Data and checks that the rules made from estimated effects share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from surrpolicy.evaluation.plan import Plan

FORMULA = "y ~ a | age + earn + site"


def people(n=600, seed=0, noise=0.3):
    """Acting gains 1 over the age of 40 and loses 1 below it, with 0.5 more in the north."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 62, n),
            "earn": rng.lognormal(8, 1, n),
            "site": rng.choice(["east", "north", "south"], n),
            "a": rng.integers(2, size=n),
            "w": rng.uniform(0.2, 3, n),
            "home": rng.integers(n // 4, size=n),
        }
    )
    frame["tau"] = np.where(frame.age > 40, 1, -1) + 0.5 * (frame.site == "north")
    return frame.assign(y=frame.a * frame.tau + noise * rng.normal(size=n))


def moved_by_gains(res, slice_number):
    """Whether each row's held-out advantages move when one slice's outcomes are scrambled."""
    learner, task = res._learning.learner, res._learning.task
    plan = Plan.draw(task.rows, 0, 2)
    chosen = plan.slice_of(task.rows.sample) == slice_number
    shock = 5 * chosen * np.random.default_rng(0).normal(size=len(chosen))

    def scrambled(block):
        moved = {key: (block[key].T + shock).T for key in ("gains", "residual", "outcome")}
        # The cross-fitted predictions of other rows would move too.
        return moved | {"expected:outcome": block["expected:outcome"] + [0, shock.sum()]}

    keys, advantages = [variable.key for variable in task.variables], []
    for rows in (task.rows, task.rows.derive(scrambled)):
        own = replace(task, scores=replace(task.scores, rows=rows))
        refits = learner.learn(own).refit(learner, own, plan)
        advantages.append(plan.advantages(refits, keys, rows.sample))
    return chosen, (advantages[0] != advantages[1]).any(axis=(1, 2))
