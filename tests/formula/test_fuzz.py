"""Any formula or condition gives a result or a PolicyError. They run, so tokens are harmless."""

import random

import numpy as np
import pytest

from surrpolicy import PolicyError, cost_sensitive, maxscore, policy
from tests.formula.cases import fit, study

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

DATA = study(120).assign(**{"p|q": lambda d: d.w, "gap": lambda d: d.edu.mask(d.kids == 0)})
NAMES = ["edu", "earn", "kids", "site", "gap", 'Q("p|q")', "b", "y", "ern", "np", "None", "True"]
NAMES += ["0", "1", "2", ".5", "1e400", "1j", "'east'", "''", "b''", "[]", "[0, 1]", "()", "..."]
CALLS = [
    "",
    "",
    "I",
    "C",
    "Q",
    "np.log",
    "center",
    "legendre",
    "Treatment",
    "np.isnan",
    "pd.Series",
]
SIGNS = [*"++++*:/-|&~,<%@=.^", "==", "!=", " in ", " and ", " if ", " ", "**2+"]
NOISE = [*"()[]{}'\"\\`#\n\t\0;$?!é\ud800", "lambda ", " for ", "not ", ":=", "f'"]
STARTS = [(policy, "y ~ a | "), (maxscore, "b ~ "), (cost_sensitive, "c1 + c0 ~ ")]


def expression(rng, depth=3):
    draw = rng.random()
    if depth == 0 or draw < 0.3:
        return rng.choice(NAMES[:6] if rng.random() < 0.7 else NAMES)
    if draw < 0.6:
        return f"{rng.choice(CALLS)}({expression(rng, depth - 1)})"
    return expression(rng, depth - 1) + rng.choice(SIGNS) + expression(rng, depth - 1)


def smudged(rng, text):
    while rng.random() < 0.25:
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(NOISE + SIGNS) + text[at + rng.randrange(2) :]
    return text


def formula_outcome(seed):
    rng = random.Random(seed)
    front_door, start = rng.choice(STARTS)
    if rng.random() < 0.25:
        start = start.replace(rng.choice(start.split()[::2]), expression(rng, 2), 1)
    formula = smudged(rng, start + expression(rng))
    try:
        model = front_door(formula, DATA, k=rng.choice([2, "linear"]))
    except PolicyError:
        return "refused"
    assert model.exog_names[0] == "Intercept", formula
    return "read"


def condition_outcome(res, seed):
    rng = random.Random(seed)
    try:
        value = res.value_ci(relative_to=smudged(rng, expression(rng)))
    except PolicyError:
        return "refused"
    assert np.isfinite(value.estimate)
    return "read"


def test_any_formula():
    assert {formula_outcome(seed) for seed in range(400)} == {"read", "refused"}


def test_any_condition():
    res = fit("policy", DATA, "edu")
    assert {condition_outcome(res, seed) for seed in range(400)} == {"read", "refused"}
