"""The named kernels against scikit-learn's, and the factors of their Gram matrices."""

from functools import partial

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

import divmin as dm

X, Y = np.split(np.random.default_rng(0).standard_normal((70, 3)), [60])
PAIRS = [
    (dm.kernels.linear(), pairwise.linear_kernel),
    (dm.kernels.polynomial(2, 0.5, 3), partial(pairwise.polynomial_kernel, degree=2, gamma=0.5, coef0=3)),
    (dm.kernels.rbf(0.3), partial(pairwise.rbf_kernel, gamma=0.3)),
    (dm.kernels.laplacian(0.3), partial(pairwise.laplacian_kernel, gamma=0.3)),
]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=lambda k: repr(k)[:9])
def test_a_kernel_and_its_factor_give_the_gram_matrix(ours, theirs):
    assert ours(X, Y) == pytest.approx(theirs(X, Y))
    factor = dm.kernels.factor(theirs, X)
    assert factor.is_exact and factor.rank == np.linalg.matrix_rank(theirs(X, X))
    assert factor.matrix @ factor.matrix.T == pytest.approx(theirs(X, X), abs=1e-11)
    assert factor(X, Y) == pytest.approx(theirs(X, Y), abs=1e-9)


@pytest.mark.parametrize(("x", "y"), [(0.5, 2), (-3, -1), (-1, 2), (1.5, 1.5)])
def test_the_spline_kernel_integrates_truncated_powers(x, y):
    def knots(x, y):
        return quad(lambda t: max(x - t, 0) * max(y - t, 0), 0, 3, points=[abs(x), abs(y)])[0]

    assert dm.kernels.spline()([x], [y]).item() == pytest.approx(1 + x * y + knots(x, y) + knots(-x, -y))


@pytest.mark.parametrize("stop", [{"rank": 10}, {"tol": 0.05}])
def test_the_reported_errors_are_the_true_ones(stop):
    kernel = dm.kernels.rbf(0.3)
    factor = dm.kernels.factor(kernel, X, **stop)
    assert (
        not factor.is_exact
        and factor.rank == stop.get("rank", factor.rank)
        and factor.error <= stop.get("tol", 1)
    )
    for made, points in (factor, X), (dm.kernels.factor(factor, Y), Y):
        residual = kernel(points) - made.matrix @ made.matrix.T
        assert (made.error, made.trace_error) == pytest.approx((abs(residual).max(), np.trace(residual)))


def test_a_large_sample_never_has_its_gram_matrix_formed():
    asked = []

    def kernel(X, Y):
        asked.append(len(X) * len(Y))
        return dm.kernels.rbf(1)(X, Y)

    factor = dm.kernels.factor(kernel, np.linspace(0, 5, 20_000))
    assert factor.is_exact and factor.rank < 40 and sum(asked) < 20_000**2 / 50
    assert factor([1.234], [2.5]).item() == pytest.approx(np.exp(-(1.266**2)))


def test_a_far_point_does_not_drown_the_others():
    kernel = dm.kernels.polynomial(4)
    L = dm.kernels.factor(kernel, np.vstack([X, [1e3, 0, 0]])).matrix[:-1]
    assert pytest.approx(kernel(X), abs=1e-8) == L @ L.T


def test_single_precision_is_not_mistaken_for_indefiniteness():
    factor = dm.kernels.factor(lambda X, Y: dm.kernels.rbf(0.01)(X, Y).astype(np.float32), X)
    assert factor.matrix @ factor.matrix.T == pytest.approx(dm.kernels.rbf(0.01)(X), abs=1e-5)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (pairwise.sigmoid_kernel, "indefinite"),
        (cdist, "indefinite"),
        (lambda X, Y: -X @ Y.T, "indefinite"),
        (lambda X, Y: X @ Y.T + X[:, :1], "not symmetric"),
        (lambda X, Y: np.sum(X * Y), "a row for each row of X"),
        (lambda X, Y: np.full((len(X), len(Y)), np.nan), "not finite"),
        (lambda X, Y: np.zeros((len(X), len(Y))), "0 at every point"),
        (dm.kernels.linear, "Call it first"),
    ],
)
def test_what_is_no_kernel_is_refused(kernel, message):
    with pytest.raises(dm.ModelError, match=message):
        dm.kernels.factor(kernel, X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: dm.kernels.rbf(0),
        lambda: dm.kernels.laplacian("scale"),
        lambda: dm.kernels.polynomial(2.5),
        lambda: dm.kernels.polynomial(coef0=-1),
        lambda: dm.kernels.rbf()(X, X[:, :2]),
        lambda: dm.kernels.factor(dm.kernels.rbf(), X, rank=0),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(dm.ModelError):
        make()
