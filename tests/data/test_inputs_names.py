"""Awkward, misspelt and misplaced column names."""

import re

import pandas as pd
import pytest

from surrpolicy import cost_sensitive, maxscore, policy, utility
from tests.formula.cases import (
    BINARY,
    PAYOFF,
    RESPONSE,
    assert_same,
    every_model,
    fit,
    model,
    refused,
    study,
)

DATA = study()
AWKWARD = [
    "years of school",
    "class",
    "p|q",
    "a~b",
    "R&D",
    "x+y",
    "earn.78",
    "it's",
    "\xb5g",
    "2019",
]


@pytest.mark.parametrize(
    ("front_door", "formula", "columns"),
    [
        (policy, "y ~ a | edu + I(kids + b) | earn", ["y", "a", "edu", "earn"]),
        (maxscore, "b ~ C(kids) + np.tanh(edu)", ["b", "kids", "edu"]),
        (lambda *given: utility(*given, PAYOFF), "b ~ edu", ["b", "edu"]),
        (cost_sensitive, "c1 + c0 ~ edu", ["c1", "c0", "edu"]),
    ],
)
def test_awkward_names_work_inside_q_in_every_part(front_door, formula, columns):
    clean = front_door(formula, DATA).fit()
    for start in range(0, len(AWKWARD), 2):
        names = dict(zip(columns, (2 * AWKWARD)[start:], strict=False))
        data = DATA.rename(columns=names)

        def spelled(bare=None, names=names):
            words = {old: new if old == bare else f'Q("{new}")' for old, new in names.items()}
            return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), formula)

        res = front_door(spelled(), data).fit()
        assert_same(res, clean)
        pd.testing.assert_series_equal(res.predict(data), clean.predict())
        for old, new in names.items():
            with refused(f'Q("{new}")'):
                front_door(spelled(bare=old), data)


@every_model
def test_a_misspelt_column_gets_the_nearest_names(kind):
    for covariates in ("edu + Earn", "np.log1p(ern)", "C(earns)", 'Q("earn ")'):
        with refused("no column", "Did you mean 'earn'"):
            model(kind, DATA, covariates)
    for option in ("weights", "cluster"):
        with refused("'vilage'", "'village'"):
            model(kind, DATA, **{option: "vilage"})
    with refused("'educ'", "'edu'"):
        model(kind, DATA, k={"educ": 2})
    with refused("2 columns named 'edu'"):
        model(kind, pd.concat([DATA, DATA.edu], axis=1))


@every_model
def test_the_outcome_or_the_treatment_cannot_be_a_covariate(kind):
    for name in {RESPONSE[kind], BINARY.get(kind, "c0")}:
        for covariates in (f"edu + {name}", f"I(edu * {name})", f'C(Q("{name}"))'):
            with refused(repr(name), "known beforehand"):
                model(kind, DATA, covariates)


def test_nor_can_they_be_controls_though_a_baseline_can():
    with refused("'y'", "known beforehand"):
        model("policy", DATA, "edu | y")
    with refused("both the outcome and the treatment"):
        policy("a ~ a | edu", DATA)
    gain = policy("I(y - earn) ~ a | edu + earn", DATA).fit()
    assert_same(gain, fit("policy", DATA.assign(y=DATA.y - DATA.earn)))
