import numpy as np
import pytest
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import PredefinedSplit

from surrpolicy.core import lasso


def problem(seed, n=300, size=12):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(n, size)) + rng.normal(size=(n, 1))) * rng.uniform(0.1, 50, size) + 3
    y = (x / x.std(axis=0))[:, :3] @ [0.5, -0.4, 0.2] + rng.normal(size=n)
    return np.column_stack([np.ones(n), x]), y, rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("alpha", [0.003, 0.05, 0.3])
def test_agrees_with_scikit_learn_at_the_same_penalty(seed, alpha):
    matrix, y, weight = problem(seed)
    gram = (matrix.T * weight) @ matrix
    scale = lasso.spread(gram)
    ours = lasso.solve(gram, matrix.T @ (weight * y), (alpha * weight.sum() * scale)[:, None])[:, 0]
    standard = matrix[:, 1:] / np.sqrt(np.cov(matrix[:, 1:].T, aweights=weight, ddof=0).diagonal())
    theirs = Lasso(alpha, tol=1e-13, max_iter=100_000).fit(standard, y, sample_weight=weight)
    np.testing.assert_allclose(ours[1:] * scale[1:], theirs.coef_, atol=1e-6)
    np.testing.assert_allclose(matrix @ ours, theirs.predict(standard), atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_cross_validation_picks_scikit_learns_penalty(seed):
    matrix, y, _ = problem(seed)
    fold = np.arange(len(y)) % 5
    gram = np.array([matrix[fold == f].T @ matrix[fold == f] for f in range(5)])[None]
    linear = np.array([matrix[fold == f].T @ y[fold == f] for f in range(5)])[None]
    grid = lasso.penalty_grid(gram.sum(axis=1), linear.sum(axis=1))
    chosen = lasso.cross_validate(gram, linear, gram[..., 0, 0], grid)[0, 1] / matrix[:, 1].std()
    search = LassoCV(alphas=grid[0, 1] / matrix[:, 1].std(), cv=PredefinedSplit(fold), tol=1e-10)
    assert chosen == pytest.approx(search.fit(matrix[:, 1:] / matrix[:, 1:].std(axis=0), y).alpha_)


def test_copied_and_constant_columns_leave_the_fit_alone():
    matrix, y, _ = problem(0)
    wide = np.column_stack([matrix, matrix[:, 1], np.full(len(y), 7.0)])
    fits = []
    for columns in (matrix, wide):
        gram = columns.T @ columns
        fits.append(columns @ lasso.solve(gram, columns.T @ y, 10 * lasso.spread(gram)[:, None]))
    np.testing.assert_allclose(*fits, atol=1e-5)
