"""A product that is remembered is the one that would have been computed."""

import numpy as np
import pytest

from divmin.expressions import Data, Matrix, maps
from divmin.expressions.products import products_remembered

ROWS, COLUMNS = 12_000, 20


def features() -> np.ndarray:
    return np.random.default_rng(0).lognormal(size=(ROWS, COLUMNS))


@pytest.mark.parametrize("transposed", [False, True])
def test_changing_a_vector_or_an_image_in_place_forges_no_product(transposed):
    A = Matrix(Data("F", features()), transposed)
    x = np.random.default_rng(1).random(A.shape[1])
    with products_remembered():
        for step in range(6):
            image = A(x)
            np.testing.assert_allclose(image, A.matrix @ x, rtol=1e-12)
            image[:] = 0
            if step == 2:
                x[-1] += 1


def test_a_product_is_computed_once_in_a_solve_and_forgotten_after_it(monkeypatch):
    F, x, passes = features(), np.ones(ROWS), []
    A = Matrix(Data("F", F), transposed=True)
    monkeypatch.setattr(maps, "weighted_sum", lambda F, x: passes.append(1) or F.T @ x)
    with products_remembered():
        first, second = A(x), A(x.copy())
    assert len(passes) == 1 and np.array_equal(first, second)
    F *= 2
    with products_remembered():
        assert np.array_equal(A(x), 2 * first)


@pytest.mark.parametrize("negative_row", [None, 0, ROWS - 1])
def test_one_negative_entry_anywhere_counts_in_every_magnitude(negative_row):
    F = features()
    if negative_row is not None:
        F[negative_row, 3] = -50
    A = Matrix(Data("F", F))
    with products_remembered():
        for each in A, A.T, A, A.T:
            x = np.linspace(1, 2, each.shape[1])
            np.testing.assert_allclose(each.magnitude(x), abs(each.matrix) @ x, rtol=1e-12)
