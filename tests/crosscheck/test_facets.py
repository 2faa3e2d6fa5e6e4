"""A dual that lacks one facet of its domain, which the optimum does not touch."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm


@pytest.mark.parametrize("seed", range(3))
def test_the_slackest_constraint_of_a_lasso_dual_is_missed_when_it_is_left_out(seed):
    rng = np.random.default_rng(seed)
    A, y, x, u = rng.standard_normal((10, 8)), rng.standard_normal(10), cp.Variable(8), cp.Variable(10)
    primal = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - y) / 2 + cp.norm1(x)))
    gain = cp.Maximize(y @ u - cp.sum_squares(u) / 2)
    whole = cp.Problem(gain, [A.T @ u <= 1, A.T @ u >= -1])
    optimum = whole.solve("CLARABEL")
    kept = np.delete(A, np.argmin(A.T @ u.value), axis=1)
    lacking = cp.Problem(gain, [kept.T @ u <= 1, A.T @ u >= -1])
    assert lacking.solve("CLARABEL") == pytest.approx(optimum)

    assert dm.check_dual(primal, whole).status == "correct"
    assert dm.check_dual(primal, lacking).status == "wrong"
