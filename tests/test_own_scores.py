"""The manual's recipe for DoubleML, run as it is printed."""

import importlib.util
import os
import re
from pathlib import Path

import numpy as np
import pytest

from surrpolicy import cost_sensitive, datasets

PAGE = Path(__file__).parents[1] / "docs" / "own-scores.md"


@pytest.mark.peers
@pytest.mark.parametrize("weighted", [False, True])
def test_the_recipe_gives_doublemls_own_estimate(weighted):
    if importlib.util.find_spec("doubleml") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the bench extra")
    recipe = re.search(r"## DoubleML\s+```python\n(.*?)```", PAGE.read_text(), re.S)[1]
    df = datasets.job_training(1000).assign(fee=0.0)
    weights = np.where(df.edu < 12, 5.0, 1.0) if weighted else np.ones(len(df))
    names = {"df": df, "weights": weights / weights.mean()}
    exec(recipe.replace("Regression()).fit()", "Regression(), weights=weights).fit()"), names)
    res = cost_sensitive("fee + score ~ edu", df, weights=weights, k=2).fit()
    effect = res.value_ci(rule="everyone", relative_to="nobody")
    assert effect.estimate == pytest.approx(names["irm"].coef[0], rel=1e-10)
