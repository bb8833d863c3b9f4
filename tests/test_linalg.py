import numpy as np
import pytest
from numpy.testing import assert_allclose

from cs233fast._kernels.linalg.factors import Cholesky

ROWS = np.random.default_rng(0).normal(size=(900, 300))
PRECISIONS = [(np.float32, 1e-4), (np.float64, 1e-12)]


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_a_solution_depends_on_no_units(dtype, tolerance):
    units, sizes = 10.0 ** np.resize([-60, 0, 60], (300, 1)), np.array([1e-80, 1, 1e80])
    matrix, solutions = ROWS.T @ ROWS, ROWS[:3].T
    factor = Cholesky(matrix * units * units.T, dtype=dtype)
    found = factor.solve(matrix @ solutions * units * sizes)
    assert_allclose(found * units / sizes, solutions, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_a_singular_matrix_is_factored_and_reported(dtype, tolerance):
    matrix = ROWS[:100].T @ ROWS[:100]
    factor, right = Cholesky(matrix, dtype=dtype), matrix[0] / matrix[0, 0]
    assert_allclose(matrix @ factor.solve(right), right, atol=tolerance)
    assert factor.condition() > 1 / tolerance
