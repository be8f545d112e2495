import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.svm import SVC

from surrpolicy.core.wide import Matrix
from surrpolicy.rules.wide.margin import max_margin


def labelled(n, p, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, np.sign(x[:, 0] + rng.normal(size=n))


@pytest.mark.parametrize(("n", "p"), [(40, 30), (40, 200)])
def test_agrees_with_the_hard_margin_svm(n, p):
    x, label = labelled(n, p, 0)
    # Mirroring the rows puts the SVM's unpenalised intercept at zero.
    svm = SVC(kernel="linear", C=1e9, tol=1e-9).fit(np.vstack([x, -x]), np.r_[label, -label])
    plane = max_margin(Matrix(x), label)
    np.testing.assert_allclose(plane.coef, svm.coef_[0], atol=1e-5)
    assert set(np.flatnonzero(plane.dual)) == set(svm.support_ % n)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_meets_the_optimality_conditions_in_any_units(scale):
    x, label = labelled(60, 45, 1)
    x, label = scale * np.vstack([x, x[:5]]), np.r_[label, label[:5]]
    plane = max_margin(Matrix(x), label)
    margins = label * (x @ plane.coef)
    assert margins.min() > 1 - 1e-8
    assert (plane.dual >= 0).all()
    np.testing.assert_allclose(margins[plane.dual > 0], 1, atol=1e-8)
    np.testing.assert_allclose((plane.dual * label) @ x, plane.coef, rtol=1e-8)


def test_finds_a_plane_exactly_when_a_linear_program_does():
    found = []
    for seed in range(30):
        x, label = labelled(60, 21, seed)
        program = linprog(np.zeros(21), -label[:, None] * x, -np.ones(60), bounds=(None, None))
        found.append(max_margin(Matrix(x), label) is not None)
        assert found[-1] == program.success
    assert 0 < sum(found) < 30


def test_equal_rows_with_opposite_labels_cannot_be_separated():
    x, label = labelled(20, 100, 2)
    assert max_margin(Matrix(np.vstack([x, x[:1]])), np.r_[label, -label[0]]) is None


def test_more_columns_never_lengthen_the_solution():
    x, label = labelled(30, 120, 3)
    norms = [np.linalg.norm(max_margin(Matrix(x[:, :p]), label).coef) for p in range(30, 121, 10)]
    assert (np.diff(norms) < 0).all()
