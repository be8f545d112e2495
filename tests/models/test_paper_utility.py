"""The paper's method for `utility` depends on the payoffs only through their differences."""

import numpy as np
import statsmodels.api as sm

from tests.formula.cases import PAYOFF, model, study

DATA = study()


def test_adding_a_constant_to_every_payoff_changes_nothing():
    first, *others = (
        model(
            "utility", DATA, k="linear", payoff={key: x + shift for key, x in PAYOFF.items()}
        ).fit("paper")
        for shift in (0, 10, -10, DATA.w)
    )
    for res in others:
        np.testing.assert_allclose([*res.params, *res.bse], [*first.params, *first.bse])
        assert res.decide().equals(first.decide())
    # The paper averages two folds' fits, which is close to the one weighted logit.
    design, weight = sm.add_constant(DATA[["edu", "earn"]]), np.where(DATA.b, 2, 1.5)
    logit = sm.GLM(DATA.b, design, sm.families.Binomial(), var_weights=weight).fit()
    np.testing.assert_allclose(others[0].params, logit.params, atol=0.03)
