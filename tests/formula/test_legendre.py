"""The transform and the sieve against NumPy's polynomials and patsy's designs."""

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from numpy.polynomial import Legendre

from surrpolicy import legendre
from tests.formula.cases import fit, model, refused, study

DATA = study()
SCOPE = patsy.EvalEnvironment([{"legendre": legendre, "np": np}])


def polynomial(x, degree, domain):
    return np.sqrt(2 * degree + 1) * Legendre.basis(degree, domain)(np.clip(x, *domain))


def test_the_transform_is_numpys_polynomials_on_the_training_range():
    design = patsy.dmatrix("legendre(edu, 6)", DATA, SCOPE)
    new = {"edu": np.array([-50, 0.1, 0.7, 50])}
    (rebuilt,) = patsy.build_design_matrices([design.design_info], new)
    domain = DATA.edu.min(), DATA.edu.max()
    for matrix, x in ((design, DATA.edu), (rebuilt, new["edu"])):
        expected = np.column_stack([polynomial(x, degree, domain) for degree in range(6)])
        np.testing.assert_allclose(matrix, expected, atol=1e-12)


def test_the_polynomials_are_orthonormal_on_a_uniform_covariate():
    nodes, weights = np.polynomial.legendre.leggauss(10)
    design = np.asarray(patsy.dmatrix("legendre(x, 6)", {"x": [*nodes, -1, 1]}, SCOPE))[:10]
    np.testing.assert_allclose(design.T * weights / 2 @ design, np.eye(6), atol=1e-12)


def test_the_transform_refuses_what_it_cannot_scale():
    with refused("not all the same"):
        legendre(np.ones(5), 3)
    with refused("k=1"):
        legendre(DATA.edu, 1)


def test_each_coefficient_belongs_to_the_product_that_it_names():
    res = fit("maxscore", DATA, k={"edu": 4, "earn": 3})
    columns = {
        f"L{degree}({name})": polynomial(DATA[name], degree, (DATA[name].min(), DATA[name].max()))
        for name in ("edu", "earn")
        for degree in (1, 2, 3)
    } | {"Intercept": np.ones(500)}
    design = [np.prod([columns[f] for f in term.split(":")], axis=0) for term in res.params.index]
    assert len(design) == 12
    np.testing.assert_allclose(res.predict(), res.params @ np.array(design), atol=1e-10)


@pytest.mark.parametrize(
    ("covariates", "options", "formula"),
    [
        ("edu + earn", {"k": 3}, "legendre(edu, 3) * legendre(earn, 3)"),
        ("edu + site", {"k": 4}, "legendre(edu, 4) * site"),
        ("edu + earn", {"k": 3, "interactions": 1}, "legendre(edu, 3) + legendre(earn, 3)"),
        ("edu + np.log(w)", {"k": {"edu": "linear"}}, "edu * legendre(np.log(w), 3)"),
        ("edu + earn + w + kids", {"k": 2}, "(edu + earn + w + kids)**2"),
        ("edu + C(kids)", {"k": "linear"}, "edu + C(kids)"),
    ],
)
def test_the_sieve_spans_what_patsy_builds(covariates, options, formula):
    design = np.asarray(patsy.dmatrix(formula, DATA, SCOPE))
    assert len(model("maxscore", DATA, covariates, **options).exog_names) == design.shape[1]
    res = fit("maxscore", DATA, covariates, loss="squared", **options)
    np.testing.assert_allclose(
        res.predict(), sm.OLS(2 * DATA.b - 1, design).fit().predict(), atol=1e-8
    )
