"""Models, losses, methods and options drawn in combination."""

import random

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from surrpolicy import PolicyError
from tests.formula.cases import LEFT, every_model, model, refused, study

pytestmark = pytest.mark.filterwarnings(
    "ignore::surrpolicy.SeparationWarning", "ignore::surrpolicy.OverlapWarning"
)

DATA = study()
COVARIATES = ["edu + earn", "edu + site", "np.log(w) + edu + kids", "edu + I(earn > 0)"]
COMMON = {
    "loss": ["exponential", "squared"],
    "k": [2, 4, "linear", "auto", {"edu": 2}],
    "interactions": [1],
    "weights": ["w"],
    "cluster": ["village"],
    "budget": [0.1, 0.3],
}
POLICY = {
    "cost": [0.3, -0.2, "price"],
    "propensity": [0.48, "chance"],
    "treated": [0],
    "minimize": [True],
    "trim": [True],
    "outcome_model": [Ridge()],
    "propensity_model": [LogisticRegression()],
}
FIT = {"method": ["paper"], "folds": [3], "repeats": [2], "seed": [7]}


def draw(rng):
    kind = rng.choice([*LEFT, "policy", "policy"])
    choices = COMMON | FIT | (POLICY if kind == "policy" else {})
    names = rng.sample(sorted(choices), rng.randint(1, 5))
    options = {name: rng.choice(choices[name]) for name in names}
    return kind, rng.choice([150, 400]), rng.choice(COVARIATES), options


def run(kind, data, covariates, options):
    fitting = {name: options[name] for name in options.keys() & FIT}
    building = {name: options[name] for name in options.keys() - FIT}
    return model(kind, data, covariates, **building).fit(**fitting)


def check_consistent(res, data, options):
    scores, acts = res.scores, res.predict()[res.scores.index] >= 0
    weights = data.w[scores.index] if "weights" in options else None
    assert res.share_treated == pytest.approx(np.average(acts, weights=weights))
    assert res.share_treated <= options.get("budget", 1) + 1e-12
    summary = res.summary().frame
    assert np.isfinite(summary).all(axis=None)
    for chance, (_, row) in zip((0, 1), summary.iterrows(), strict=False):
        name = ["nobody", "everyone"][chance]
        value, test = res.value_ci(relative_to=name), res.test_against(name)
        gain = np.average((acts - chance) * (scores.psi1 - scores.psi0), weights=weights)
        assert [value.estimate, test.gain] == pytest.approx([gain, gain])
        assert row.tolist() == pytest.approx([*value.frame.iloc[0], test.pvalue])
        assert value.lower <= value.estimate <= value.upper
        assert (value.test(0).pvalue <= 0.05) == (value.lower > 0 or value.upper < 0)
        assert test.pvalue < 0.05 or value.lower <= 0
    band = res.band({"edu": [-1, 0, 1]}).frame
    np.testing.assert_allclose(band.estimate, res.predict(band), atol=1e-7, rtol=1e-7)
    assert np.isfinite(res.params).all()
    if not res.separated:
        ordered = band[["lower", "pointwise_lower", "estimate", "pointwise_upper", "upper"]]
        assert (np.diff(ordered) >= 0).all()
        assert ((res.pvalues < 0.05) == (res.conf_int().prod(axis=1) > 0)).all()


def fingerprint(res):
    band = res.band({"edu": [-1, 0, 1]})
    return np.r_[res.params, res.bse, band.critical_value, res.value_ci().se]


def has_no_work(name, res, options):
    """Whether an option rightly leaves the numbers as they are."""
    return {
        "budget": "does not bind" in res.summary().as_text().replace("\n", " "),
        "trim": res.nobs == res.predict().count(),
        "interactions": options.get("k") == "linear",
        "seed": res.separated,
        "propensity_model": "the share treated" in " ".join(str(res.summary()).split()),
    }.get(name, False)


def outcome(seed):
    drawn = kind, n, covariates, options = draw(random.Random(seed))
    data = study(n, seed).assign(price=lambda d: d.kids / 5, chance=lambda d: 0.47 + d.kids / 50)
    data.loc[::30, "edu"] = np.nan
    try:
        res = run(kind, data, covariates, options)
    except PolicyError:
        return "refused"
    check_consistent(res, data, options)
    name = next(iter(options))
    try:
        without = run(
            kind, data, covariates, {key: options[key] for key in options.keys() - {name}}
        )
    except PolicyError:
        return "fitted"
    same = np.array_equal(fingerprint(res), fingerprint(without), equal_nan=True)
    assert not same or has_no_work(name, res, options), f"{name} is ignored in {drawn}"
    return "fitted"


def test_each_draw_is_consistent_or_refused_and_ignores_no_option():
    outcomes = [outcome(seed) for seed in range(40)]
    assert outcomes.count("fitted") >= 25


@every_model
@pytest.mark.parametrize(
    "bad",
    [
        *[{"k": k} for k in (0, 2.5, True, "cubic", [2, 3], {"edu": "auto"})],
        *[{"budget": budget} for budget in (0, 30, "half", True)],
        {"interactions": 0},
        {"missing": "ignore"},
        {"cluster": "site"},
    ],
    ids=str,
)
def test_a_meaningless_option_is_refused_by_name(kind, bad):
    with refused(f"{next(iter(bad))}="):
        model(kind, DATA, **bad)


@pytest.mark.parametrize(
    ("kind", "building", "fitting", "cause"),
    [
        ("policy", {"minimize": "no"}, {}, "minimize="),
        ("policy", {"trim": 0.1}, {}, "trim="),
        ("policy", {"cost": np.inf}, {}, "cost="),
        ("policy", {"outcome_model": "forest"}, {}, "outcome_model"),
        ("policy", {"propensity": 0.5, "propensity_model": LogisticRegression()}, {}, "not both"),
        ("policy", {}, {"method": "Paper"}, "method="),
        ("policy", {}, {"folds": 1}, "folds="),
        ("policy", {}, {"seed": -1}, "seed="),
        ("policy", {}, {"n_jobs": 0}, "n_jobs="),
        ("policy", {}, {"method": "paper", "repeats": 2}, "repeats="),
        ("policy", {"k": "auto"}, {"method": "paper"}, "k='auto'"),
        ("utility", {"budget": 0.2}, {"method": "paper"}, "budget="),
        ("maxscore", {}, {"folds": 3}, "folds="),
        ("cost_sensitive", {}, {"repeats": 2}, "repeats="),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(kind, building, fitting, cause):
    with refused(cause):
        model(kind, DATA, **building).fit(**fitting)
