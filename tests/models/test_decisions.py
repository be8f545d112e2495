"""`maxscore`, `utility`, `cost_sensitive` and a user's own loss."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import minimize
from scipy.special import expit

from surrpolicy import cost_sensitive
from tests.formula.cases import PAYOFF, assert_same, every_model, fit, model, refused, study, text

DATA = study()


def test_maxscore_is_a_logit_valued_by_the_share_predicted_correctly():
    res = fit("maxscore", DATA, "edu + site", k="linear")
    logit = smf.logit("b ~ edu + site", DATA).fit(disp=False, tol=1e-12)
    np.testing.assert_allclose(res.params, logit.params[res.params.index], rtol=1e-7)
    assert res.value_ci().estimate == pytest.approx(((logit.predict() >= 0.5) == DATA.b).mean())


def test_utility_acts_where_the_chance_exceeds_the_cut_off():
    chance = DATA.groupby("kids").b.transform("mean")
    cut = float(np.mean(np.sort(chance.unique())[1:3]))
    payoff = {(1, 1): 1 - cut, (1, 0): -cut, (0, 1): 0, (0, 0): 0}
    res = fit("utility", DATA, "C(kids)", k=3, payoff=payoff)
    np.testing.assert_allclose(res.cutoff, cut)
    assert res.decide().tolist() == (chance > cut).tolist()
    assert f"c(x) = {cut:.3g}" in text(res)


def test_payoffs_may_vary_by_row():
    res = fit("utility", DATA, payoff={(1, 1): "w", (1, 0): -DATA.kids - 1, (0, 1): 0, (0, 0): 0})
    cutoff = (DATA.kids + 1) / (DATA.w + DATA.kids + 1)
    np.testing.assert_allclose(res.cutoff, cutoff)
    assert f"from {cutoff.min():.3g} to {cutoff.max():.3g}" in text(res)
    paid = np.where(DATA.b, DATA.w, -DATA.kids - 1)
    assert res.value_ci().estimate == pytest.approx(np.mean(paid * res.decide()))
    # The limits may differ, since `utility` deals each outcome evenly to the slices.
    costs = fit("cost_sensitive", DATA.assign(c1=-paid, c0=0))
    assert_same(res, costs, lambda r: [r.params, r.bse, r.scores, r.value_ci().estimate])


@pytest.mark.parametrize(
    ("payoff", "cause"),
    [
        (PAYOFF | {(1, 1): "kids"}, f"{(DATA.kids == 0).sum()} of 500 rows"),
        (PAYOFF | {(1, 0): 0.5}, "payoff[0, 0] is not above payoff[1, 0] in 500"),
        (PAYOFF | {(1, 1): np.inf}, "finite"),
        (PAYOFF | {(1, 1): None}, "must be a number"),
        (PAYOFF | {(1, 1): "kid"}, "Did you mean 'kids'"),
        (PAYOFF | {(1, 1): "site"}, "text"),
        (PAYOFF | {(1, -1): 0}, "exactly"),
        ({(1, 1): 1}, "exactly"),
        ([[1, 0], [0, 1]], "exactly"),
        (None, "exactly"),
    ],
)
def test_payoffs_that_define_no_problem_are_refused(payoff, cause):
    with refused(cause):
        model("utility", DATA, payoff=payoff)


def test_costs_come_in_the_order_acting_then_not():
    res = fit("cost_sensitive", DATA)
    np.testing.assert_allclose(res.scores, -DATA[["c1", "c0"]], atol=1e-14)
    assert (res.decide() == (DATA.edu + DATA.earn / 2 > 0)).mean() > 0.9
    negated = cost_sensitive("I(-c1) + I(-c0) ~ edu + earn", DATA).fit()
    np.testing.assert_allclose(negated.params, -res.params)
    effect, saved = res.value_ci(rule="everyone", relative_to="nobody"), DATA.c0 - DATA.c1
    assert effect.estimate == pytest.approx(saved.mean())
    assert effect.se == pytest.approx(saved.sem(), rel=2e-3)


@pytest.mark.parametrize("left", ["c1", "c1 - c0", "c1 + c0 + c1"])
def test_there_must_be_two_costs(left):
    with refused("c1"):
        cost_sensitive(f"{left} ~ edu", DATA)


class Logistic:
    def value(self, m):
        return np.logaddexp(0, -m)

    def derivative(self, m):
        return -expit(-m)

    def second_derivative(self, m):
        return expit(m) * expit(-m)


def loss_of(value, derivative, second_derivative):
    parts = {"value": value, "derivative": derivative, "second_derivative": second_derivative}
    return type("Mine", (), {name: staticmethod(part) for name, part in parts.items()})()


@every_model
def test_a_loss_object_equals_the_same_loss_by_name(kind):
    assert_same(fit(kind, DATA, loss=Logistic()), fit(kind, DATA))


def test_a_new_loss_is_minimised():
    loss = loss_of(
        lambda m: np.hypot(1, m) - m,
        lambda m: m / np.hypot(1, m) - 1,
        lambda m: np.hypot(1, m) ** -3,
    )
    saved, edu = (DATA.c0 - DATA.c1).to_numpy(), DATA.edu.to_numpy()
    best = minimize(
        lambda c: np.mean(abs(saved) * loss.value(np.sign(saved) * (c[0] + c[1] * edu))),
        [0, 0],
        tol=1e-9,
    )
    res = fit("cost_sensitive", DATA, "edu", k="linear", loss=loss)
    np.testing.assert_allclose(res.params, best.x, atol=1e-5)
    assert "Mine loss" in text(res)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (loss_of(lambda m: np.maximum(1 - m, 0), lambda m: -1.0 * (m < 1), lambda m: 0), "convex"),
        (loss_of(np.exp, np.exp, np.exp), "decreasing at zero"),
        (loss_of(np.square, lambda m: 2 * m, lambda m: 2), "decreasing at zero"),
        (loss_of(lambda m: (1 - m) ** 2, lambda m: m - 1, lambda m: 1), "disagrees"),
        (loss_of(lambda m: -np.log(m), lambda m: -1 / m, lambda m: m**-2), "finite"),
        (loss_of(lambda m: max(m, 0), np.exp, np.exp), "an array to an array"),
        (Logistic, "an object with the methods"),
        (np.exp, "an object with the methods"),
        ("logit", "'logistic'"),
    ],
)
def test_a_loss_that_does_not_identify_the_rule_is_refused(loss, cause):
    with refused(cause):
        model("maxscore", DATA, loss=loss)
