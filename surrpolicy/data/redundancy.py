"""Covariates that add nothing: constants, and copies of another in any units."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surrpolicy.core.rows import Block, Rows, Sums
from surrpolicy.data.variables import Variable


def redundant(variables: Sequence[Variable], rows: Rows) -> dict[str, str]:
    """The name of each redundant covariate, with the reason."""
    reasons = {variable.name: "constant" for variable in variables if variable.constant}
    varying = [variable for variable in variables if not variable.constant]
    if len(varying) < 2:
        return reasons
    # One random average of each covariate finds the candidates, even among thousands.
    probe = np.random.default_rng(0).dirichlet(np.ones(len(rows.sample["position"])))
    marks = np.array([_unit(variable, rows.sample) @ probe for variable in varying])
    for later, copy in enumerate(varying):
        for mirrored in (False, True):
            target = 1 - marks[later] if mirrored else marks[later]
            for earlier in np.flatnonzero(np.abs(marks[:later] - target) < 1e-9):
                original = varying[earlier]
                alike = (original.levels is None) == (copy.levels is None)
                if original.name in reasons or not (alike or copy.distinct(rows.sample) == 2):
                    continue
                differ = partial(_differences, original, copy, mirrored)
                if not differ(rows.sample)[0] and not rows.sum(differ)[0]:
                    reasons[copy.name] = f"a copy of {original.name}"
    return reasons


def _unit(variable: Variable, block: Block) -> np.ndarray:
    low, high = (0, len(variable.levels) - 1) if variable.levels else (variable.low, variable.high)
    return (block[variable.key] - low) / (high - low)


def _differences(original: Variable, copy: Variable, mirrored: bool, block: Block) -> Sums:
    target = 1 - _unit(copy, block) if mirrored else _unit(copy, block)
    return (np.count_nonzero(np.abs(_unit(original, block) - target) > 1e-9),)
