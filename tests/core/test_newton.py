import numpy as np
import pytest

from surrpolicy.core.losses import NAMED
from surrpolicy.core.newton import minimise
from surrpolicy.core.rows import Rows
from surrpolicy.rules.sieve.objectives import Contrast
from tests.oracles import contrast_fit


def solve(loss, matrix, gain):
    rows = Rows.from_columns({"design": matrix, "gains": gain[:, None]})
    return minimise(rows, Contrast(loss=NAMED[loss]))


def problem(n=400):
    rng = np.random.default_rng(0)
    matrix = np.column_stack([np.ones(n), rng.normal(size=(n, 3))])
    return matrix, matrix[:, 1] + rng.standard_t(3, n)


@pytest.mark.parametrize("loss", NAMED)
@pytest.mark.parametrize(("n", "unit"), [(400, 1e-12), (400, 1e12), (40_000, 1)])
def test_agrees_with_statsmodels_in_any_units(loss, n, unit):
    matrix, gain = problem(n)
    solution = solve(loss, matrix, unit * gain)
    assert solution.converged
    assert not solution.flat.size
    np.testing.assert_allclose(solution.coef, contrast_fit(loss, matrix, gain).params, atol=1e-8)


@pytest.mark.parametrize("loss", NAMED)
def test_survives_rank_deficiency(loss):
    matrix, gain = problem()
    wide = np.column_stack([matrix, matrix[:, 1] - matrix[:, 2]])
    expected = matrix @ contrast_fit(loss, matrix, gain).params
    np.testing.assert_allclose(wide @ solve(loss, wide, gain).coef, expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
def test_finds_the_separated_direction_and_fits_the_rest(loss):
    matrix, gain = problem()
    cell = np.arange(len(gain)) < 30
    solution = solve(loss, np.column_stack([matrix, cell]), np.where(cell, np.abs(gain), gain))
    np.testing.assert_allclose(np.abs(solution.flat.T), [[0, 0, 0, 0, 1]], atol=1e-6)
    rest = contrast_fit(loss, matrix[~cell], gain[~cell]).params
    np.testing.assert_allclose(solution.coef[:4], rest, atol=1e-5)
