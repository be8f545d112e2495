"""The manual's kind of rule, written outside the package."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

from surrpolicy import Learner, TrainingData, compare, policy
from surrpolicy.rules import training
from tests.rules.effect_cases import FORMULA, people

PAGE = Path(__file__).resolve().parents[2] / "docs" / "rules.md"


@pytest.fixture(scope="module")
def types():
    """The class, as the page defines it."""
    (block,) = re.findall(r"```pycon\n(>>> import numpy.*?)>>> res =", PAGE.read_text(), re.S)
    source = "".join(example.source for example in doctest.DocTestParser().get_examples(block))
    assert len(source.splitlines()) < 50
    assert "surrpolicy." not in source
    exec(source, scope := {})
    return scope["Types"]


def test_it_gets_values_tests_and_tables(types):
    frame, new = people(), people(4000, seed=1)
    assert isinstance(types(4), Learner)
    res = policy("y ~ a | age", frame, rule=types(4), budget=0.6, weights="w", cluster="home").fit()
    value = res.value_ci(relative_to="nobody")
    assert 0.3 < value.lower < (res.decide(new) * new.tau).mean() < value.upper < 0.8
    assert res.test_against("random").pvalue < 0.001
    assert res.gain_curve().area > 0
    assert "4 types' means" in " ".join(str(res.summary()).split())
    assert list(compare([res], names=["Types"]).frame.columns) == ["Types"]


def test_the_training_data_are_the_scores_or_a_sample_of_them(types, monkeypatch):
    frame = people()
    res = policy(FORMULA, frame, rule=types(2), weights="w").fit()
    data = TrainingData(res._learning.task)
    assert list(data.covariates) == ["age", "earn", "site=east", "site=north", "site=south"]
    np.testing.assert_allclose(data.gains, res.scores.psi1 - res.scores.psi0, atol=1e-12)
    np.testing.assert_allclose(data.weights, frame.w / frame.w.mean())
    monkeypatch.setattr(training, "MOST_ROWS", 200)
    assert 150 < len(TrainingData(res._learning.task).gains) < 250
