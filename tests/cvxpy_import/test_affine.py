"""Each affine atom: min ½‖g(X) − B‖² + ½‖X‖² against the normal equations, with g's matrix found in NumPy."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import divmin as dm

rng = np.random.default_rng(0)
M, V, SQUARE, STACK = (rng.standard_normal(shape) for shape in ((2, 3), 3, (2, 2), (4, 2, 2)))
ATOMS = {
    "products": lambda X, c: c(SQUARE) @ X @ c(M).T - c(M) @ X.T,
    "products with vectors": lambda X, c: X @ c(V) + c(V[:2]) @ X[:, :2] + c(V) @ X[0],
    "sparse": lambda X, c: sparse.csr_array(SQUARE) @ X + cp.multiply(sparse.csr_array(M), X),
    "multiply and divide": lambda X, c: cp.multiply(c(M), X) - X / c(M) + c(2.0) * X / c(3.0),
    "broadcasting": lambda X, c: X + X[0] + X[:, :1] + X[1, 1] + cp.multiply(c(V), X) + c(M) * X[0, 0] - c(V),
    "broadcast_to": lambda X, c: cp.broadcast_to(X, (2, 2, 3)),
    "indices": lambda X, c: X[::-1, 1:] + X[[0, 0], :2] + X[M > 0][0] + X[1, -1],
    "reshape": lambda X, c: cp.reshape(X, (3, 2), order="F") + 2 * cp.reshape(X, (3, 2), order="C") - 3 * X.T,
    "stacks": lambda X, c: cp.bmat([[X, c(SQUARE)], [cp.vstack([X[0], c(V)]), X[:, 1:]]]),
    "concatenate": lambda X, c: cp.stack([cp.concatenate([X, 2 * X], axis=1)] * 2, axis=1),
    "sums": lambda X, c: cp.sum(X, axis=0) + cp.sum(X, axis=1, keepdims=True) + cp.sum(X) + cp.mean(X, axis=0),
    "cumsum and diff": lambda X, c: (
        cp.cumsum(X, axis=1) + cp.diff(X, 2, axis=1) + cp.diff(cp.cumsum(X), axis=0)
    ),
    "diagonals": lambda X, c: cp.diag(X[0]) + cp.diag(X[1, :2], k=1) + cp.diag(X[:, 1:], k=-1),
    "trace": lambda X, c: cp.trace(X[:, :2]) + cp.trace(c(M).T @ X) + cp.vdot(c(M), X),
    "triangles": lambda X, c: (
        cp.vec(cp.upper_tri(c(M).T @ X), order="C") + cp.vec(cp.vec_to_upper_tri(X[0]), order="F")[1:]
    ),
    "kron": lambda X, c: cp.kron(c(SQUARE), X) - cp.kron(X, c(SQUARE)),
    "outer": lambda X, c: cp.outer(c(V), X[0]) + cp.outer(X[1], c(V)),
    "convolve": lambda X, c: cp.convolve(c(V[:2]), X[0]),
    "partial trace": lambda X, c: (
        cp.partial_trace(cp.kron(SQUARE, X[:, 1:]), (2, 2)) + cp.partial_transpose(X[:, :2], (1, 2), 1)
    ),
    "three dimensions": lambda X, c: cp.sum(cp.permute_dims(STACK @ X, (2, 0, 1)), axis=(0, 2)),
    "einsum": lambda X, c: cp.einsum("ij,kj->ik", X, M),
    "real parts": lambda X, c: cp.real(X) + cp.conj(X) + cp.imag(X) + X**1 + X**0,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("parametric", [False, True])
@pytest.mark.parametrize("atom", ATOMS.values(), ids=list(ATOMS))
def test_the_solution_meets_the_normal_equations(atom, parametric):
    X = cp.Variable((2, 3))
    g = atom(X, lambda value: cp.Parameter(np.shape(value), value=value) if parametric else value)
    problem = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(g - 1) + cp.sum_squares(X))))
    result, values = problem.solve(), []
    for point in np.eye(7, 6, k=-1):
        X.value = point.reshape(2, 3)
        values.append(np.ravel(g.value))
    G, offset = np.transpose(values[1:] - values[0]), values[0] - 1
    expected = np.linalg.solve(G.T @ G + np.eye(6), -G.T @ offset)
    assert result[X] == pytest.approx(expected.reshape(2, 3), abs=1e-6)
    assert problem.dual.solve("CLARABEL") == pytest.approx(
        np.sum((G @ expected + offset) ** 2) + expected @ expected, 1e-6
    )


def test_an_atom_whose_gradient_is_wrong_is_refused(monkeypatch):
    monkeypatch.setattr(cp.cumsum, "_grad", lambda self, values: [sparse.eye_array(3, format="csc")])
    with pytest.raises(dm.ModelError, match="cumsum here, because cvxpy's gradient"):
        dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(cp.cumsum(cp.Variable(3)) - V))))
