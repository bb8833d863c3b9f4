import numpy as np
import pytest
from numpy.testing import assert_allclose

from cs233fast._core.data.arrays import EPSILON
from cs233fast._kernels.linalg import eigen

SIZE = 600
DECAYING = 0.8 ** np.arange(SIZE)
SPECTRA = {
    "decaying": DECAYING,
    "graded": 1e-3 ** np.arange(SIZE).clip(max=50),
    "flat": np.linspace(2, 1, SIZE),
    "repeated": np.r_[2, 2, 2, DECAYING[3:]],
    "all equal": np.ones(SIZE),
    "rank 2": np.r_[3, 2, np.zeros(SIZE - 2)],
    "rank 6": np.r_[6:0:-1, np.zeros(SIZE - 6)],
    "zero": np.zeros(SIZE),
}
AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]


def matrix_with(values):
    return AXES.T * values @ AXES


@pytest.mark.parametrize("unit", [1, 1e-250, 1e250])
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("name", SPECTRA)
def test_the_pairs_are_the_leading_ones(name, count, unit):
    matrix = matrix_with(SPECTRA[name])
    values, vectors = eigen.leading_eigenpairs(unit * matrix, count, EPSILON)
    assert_allclose(values / unit, SPECTRA[name][:count], atol=1e-13)
    assert_allclose(vectors @ matrix, vectors * values[:, None] / unit, atol=1e-13)
    assert_allclose(vectors @ vectors.T, np.eye(count), atol=1e-13)


def test_only_the_largest_pairs_are_certified():
    matrix = matrix_with(DECAYING)
    assert eigen._are_the_largest(matrix, *eigen._lanczos(matrix, 3, EPSILON))
    assert not eigen._are_the_largest(matrix, DECAYING[[0, 1, 3]], AXES[[0, 1, 3]])
