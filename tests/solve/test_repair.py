"""Steps that cannot be interrupted, such as the least-norm step of a repair, and the time limit."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import divmin as dm
from divmin.solve.attempt import Clock, Stop
from divmin.solve.repair import least_norm as module
from divmin.solve.repair.least_norm import least_norm
from divmin.solve.repair.system import System
from divmin.solve.solvers.simplex import SimplexMethod


def marginals(n):
    ones, eye = np.ones((1, n)), sparse.eye_array(n)
    return sparse.csr_array(sparse.vstack([sparse.kron(eye, ones), sparse.kron(ones, eye)]))


def planted(M):
    """Rows of size 1, and a v in their span, which is therefore the shortest solution."""
    M = sparse.csr_array(M * (1 / abs(M).sum(axis=1))[:, None])
    v = M.T @ np.random.default_rng(0).standard_normal(M.shape[0])
    return M, v


def assert_as_good(found, M, v):
    """Where columns are dependent, rounding over the ridge adds a little of the null space."""
    assert abs(M @ (found - v)).max() <= 1e-11 * abs(M @ v).max()
    assert np.linalg.norm(found) <= 1.01 * np.linalg.norm(v)


PATTERNS = {
    "dependent long rows": lambda: marginals(150),
    "dependent long columns": lambda: marginals(150).T,
    "long columns and slacks": lambda: sparse.hstack([marginals(150).T, sparse.eye_array(150**2)]),
    "a band and a total": lambda: sparse.vstack(
        [
            sparse.diags_array([1, 4, 1], offsets=[0, 1, 2], shape=(19_998, 20_000), dtype=float),
            np.ones((1, 20_000)),
        ]
    ),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_with_little_fill_is_factorised_within_a_time_limit(pattern, monkeypatch):
    monkeypatch.delattr(module, "lsmr")
    M, v = planted(PATTERNS[pattern]())
    assert_as_good(least_norm(M, M @ v, False, Clock(60)), M, v)


def test_a_factorisation_that_would_outlast_the_time_limit_is_not_begun(monkeypatch):
    monkeypatch.delattr(module, "qdldl")
    scattered = sparse.random_array((30_000, 90_000), density=1e-4, rng=np.random.default_rng(1))
    M, v = planted(scattered + sparse.eye_array(30_000, 90_000))
    assert_as_good(least_norm(M, M @ v, False, Clock(60)), M, v)


def test_no_simplex_run_begins_once_the_time_is_up(monkeypatch):
    monkeypatch.delattr(SimplexMethod, "_run")
    system = System(marginals(3), np.zeros(6), np.ones(6), np.ones(6), ())
    vertices = SimplexMethod(system, Clock(0)).vertices(np.ones(9))
    assert {vertex.stop for vertex in vertices} == {Stop.OUT_OF_TIME}


def test_the_sparse_rows_of_a_linear_program_are_never_written_out():
    n = 4000
    p, costs = dm.Measure(n), np.arange(n) + 1.0
    problem = dm.Problem(p.total(costs), [sparse.eye_array(n - 1, n, format="csr") @ p == 1])
    tracemalloc.start()
    try:
        result = problem.solve()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.status == "verified" and result.value == pytest.approx(costs[:-1].sum())
    assert peak < 8 * n * n / 2
