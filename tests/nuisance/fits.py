"""What the tests of the nuisances share."""

import numpy as np
import pandas as pd

from surrpolicy import policy


def normals(rng, n, count):
    return pd.DataFrame(rng.normal(size=(n, count))).add_prefix("x")


def scored(formula, data, **options):
    """Results with no rule learned, whose `effect` is the average one."""
    return policy(formula, data, k="linear", **options).evaluate("everyone")


def effect(results):
    return results.value_ci(rule="everyone", relative_to="nobody")


def oracle_gap(results, data, mean, chance):
    """How far the estimate is from that with the true nuisances and no effect, in its errors."""
    oracle = np.mean((data["a"] - chance) / (chance * (1 - chance)) * (data["y"] - mean))
    estimate = effect(results)
    return (estimate.estimate - oracle) / estimate.se
