import numpy as np
import pytest

from fitwell.core.block import Block, Layout
from fitwell.core.families import family_named
from fitwell.engine.matrix import Matrix
from fitwell.engine.vectors import log
from fitwell.engine.working import exponentials, general_working, working


def random_block(rng, rows, numbers, sizes, intercept):
    start, spans = intercept + numbers, []
    for size in sizes:
        spans.append(range(start, start := start + size))
    layout = Layout(intercept, tuple(range(intercept, intercept + numbers)), tuple(spans))
    codes = tuple(rng.integers(0, size + 1, rows).astype(np.uint32) for size in sizes)
    return Block(layout, tuple(rng.normal(size=(numbers, rows))), codes, np.ones(rows), np.ones(rows), np.zeros(rows))


@pytest.mark.parametrize("numbers", [0, 1, 2, 3, 4, 9, 140])
@pytest.mark.parametrize("sizes", [(), (1,), (0, 2), (1, 1, 2, 5, 40, 3, 300)])
def test_the_three_operations_are_those_of_the_dense_matrix(numbers, sizes):
    rng = np.random.default_rng(numbers)
    block = random_block(rng, 1100, numbers, sizes, intercept=numbers != 3)
    dense, matrix = block.dense(), Matrix(block, np.zeros(block.layout.width))
    beta, score, weight = rng.normal(size=block.layout.width), rng.normal(size=1100), rng.random(1100)
    gradient, gram = matrix.products(score, weight)
    np.testing.assert_array_equal(matrix.dense(), dense)
    np.testing.assert_allclose(matrix.times(beta), dense @ beta, atol=1e-10)
    np.testing.assert_allclose([gradient, matrix.transposed_times(score)], [score @ dense] * 2, atol=1e-10)
    np.testing.assert_allclose(gram, dense.T * weight @ dense, atol=1e-10)


def test_the_vectorised_logarithm_is_exact_to_rounding():
    rng = np.random.default_rng(0)
    x = np.r_[np.exp(rng.uniform(-700, 700, 1000)), rng.uniform(0.5, 2, 1000), 1]
    np.testing.assert_allclose(list(map(log, x)), np.log(x), rtol=1e-15)
    assert 0 * log(0.0) == 0


def test_the_vectorised_exponential_is_exact_to_rounding():
    x = np.r_[np.linspace(-708, 709, 100_001), 0]
    np.testing.assert_allclose(exponentials(x, 1.0), np.exp(x), rtol=5e-16)


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("poisson", [0, 1, 2.5, 900]),
        ("binomial", [0, 1, 0.3, 1]),
        ("gamma", [0.1, 1, 3, 50]),
        ("tweedie", [0, 0, 3, 50]),
    ],
)
def test_kernels_agree_with_the_definitions(name, y):
    family, y, weight, eta = family_named(name), np.array(y, float), np.array([1, 2, 0.5, 3]), np.array([-2, 0.1, 1, 6])
    for fast, slow in zip(working(family, y, weight, eta), general_working(family, y, weight, eta), strict=True):
        np.testing.assert_allclose(fast, slow, rtol=1e-11)
    slope = (working(family, y, weight, eta - 1e-6).score - working(family, y, weight, eta + 1e-6).score) / 2e-6
    np.testing.assert_allclose(working(family, y, weight, eta, observed=True).weight, slope, rtol=1e-6)
