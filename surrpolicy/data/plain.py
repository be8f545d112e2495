"""Covariates in their own units, for descriptions and for a user's estimators."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from surrpolicy.core.rows import Array, Block, Rows
from surrpolicy.data.variables import Variable


def plain_names(variables: Sequence[Variable]) -> list[str]:
    """The names of ``plain_columns``."""
    return [
        name
        for v in variables
        for name in ([f"{v.name}={level}" for level in v.level_names()] or [v.name])
    ]


def plain_columns(variables: Sequence[Variable], block: Block) -> Array:
    """The covariates in their own units, with a dummy for every level of a category."""
    columns = [
        block[v.key] if v.levels is None else block[v.key][:, None] == np.arange(len(v.levels))
        for v in variables
    ]
    return np.column_stack([np.empty((len(block["position"]), 0)), *columns])


def plain_table(variables: Sequence[Variable], rows: Rows) -> pd.DataFrame:
    """All rows of ``plain_columns``, for a user's estimators."""
    values = rows.gather(lambda block: plain_columns(variables, block))
    names: dict[str, str] = {}
    for name in plain_names(variables):
        # LightGBM and XGBoost refuse these characters, and LightGBM reads a space as "_".
        name = re.sub(r'[][{}<":,]', "_", name)
        while name.replace(" ", "_") in names:
            name += "_"
        names[name.replace(" ", "_")] = name
    return pd.DataFrame(values, columns=list(names.values()), copy=False)
