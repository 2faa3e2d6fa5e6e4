"""The form is the declared problem: no threshold taken from one entry of the data changes another."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import divmin as dm
from divmin.cvxpy_import import convert_problem
from divmin.expressions.roots import semidefinite_root
from divmin.functions.matrices import Symmetric
from divmin.language.parts import Transform


def cost(form, x):
    point = dict.fromkeys(form.variables, np.array(x, float))
    return sum(t.function(t.argument(point)) for t in form.terms) + sum(each(point) for each in form.pairings)


@pytest.mark.parametrize("seed", range(20))
def test_a_root_keeps_every_entry_to_its_own_rounding(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 30)
    B = rng.standard_normal((rng.integers(1, n + 1), n)) * 10.0 ** rng.integers(-60, 60, n)
    B[:, rng.random(n) < 0.1] = 0
    P = B.T @ B
    R, roots = semidefinite_root(P).toarray(), np.sqrt(np.diag(P))
    assert np.all(abs(R.T @ R - P) <= 1e-12 * np.outer(roots, roots))
    assert len(R) >= min(len(B), np.count_nonzero(roots))


@pytest.mark.parametrize("P", [[[1e20, 0], [0, -1]], [[1, 1e-6], [1e-6, 0]], [[1e20, 2], [2, 1e-20]]])
def test_a_large_entry_does_not_hide_indefiniteness(P):
    with pytest.raises(dm.ModelError, match="negative eigenvalue"):
        dm.mahalanobis_norm(dm.Vector(2), np.array(P))


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("P", [[[1e30, 0], [0, 1]], [[1e14, 1e6], [1e6, 1]], [[-1e-17, 1e-17], [1e-17, 1]]])
def test_a_quadratic_form_keeps_its_small_entries(P, storage):
    x = cp.Variable(2)
    form = convert_problem(cp.Problem(cp.Minimize(cp.quad_form(x, storage(P), assume_PSD=True)))).form
    assert cost(form, [0, 3]) == pytest.approx(9, rel=1e-12)


def test_a_singular_stiff_mahalanobis_norm():
    W = np.diag([1e30, 1, 0])
    assert cost(dm.Problem(dm.mahalanobis_norm(dm.Vector(3), W)).declaration.form, [0, 3, 5]) == 3


def test_an_indefinite_quadratic_form_is_refused():
    P = np.array([[1, 1 + 1e-9], [1 + 1e-9, 1]])
    with pytest.raises(dm.ModelError, match="not semidefinite"):
        dm.from_cvxpy(cp.Problem(cp.Minimize(cp.quad_form(cp.Variable(2), P, assume_PSD=True))))


def test_a_large_entry_does_not_hide_asymmetry():
    x = cp.Variable()
    X = x * np.array([[1e16, 1], [0, 1]]) + np.array([[0, 0], [1, 0]])
    form = convert_problem(cp.Problem(cp.Minimize(cp.lambda_max(X)))).form
    assert any(isinstance(term.function, Symmetric) for term in form.terms)


def test_the_factor_of_the_linear_kernel_is_the_points():
    X = np.array([[1e8, 0], [2e8, 1], [3e8, 0]])
    factor = dm.kernels.factor(dm.kernels.linear(), X)
    assert np.array_equal(factor.matrix, X) and np.array_equal(factor.embed(X[::-1]), X[::-1])


def test_a_gram_matrix_cut_at_its_rounding_proves_no_infeasibility():
    """A Gaussian kernel separates any labelling of distinct points."""
    kernel = dm.kernels.rbf(1e-3)
    X, y = np.linspace(0, 1, 12), np.arange(12) % 2
    result = dm.models.svm(X, y, C=np.inf, kernel=kernel).solve()
    assert result.status == "unverified" and str(result)
    assert dm.models.svm([0, 0, 50], [0, 1, 1], C=np.inf, kernel=kernel).solve().status == "infeasible"


@pytest.mark.parametrize("D", [4, 5, np.inf, np.nan, -1e308, 1e308])
@pytest.mark.parametrize("order, degree", [(0.5, 1), (0.5, 0.2), (2, 3), (1, 2)])
def test_a_transform_neither_raises_nor_warns(order, degree, D):
    with warnings.catch_warnings(action="error"):
        T = Transform(order, degree, "T")
        value, _ = T.value(D), T.slope(D)
    assert np.isnan(value) or order >= 1 or D < 4


@pytest.mark.parametrize("bad", [np.nan, -0.1])
def test_a_bad_constant_is_refused_by_its_entry(bad):
    q = np.where(np.arange(9) == 7, bad, 0.5)
    with pytest.raises(dm.ModelError, match="entry 7"):
        dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(cp.Variable(9), q)))))
