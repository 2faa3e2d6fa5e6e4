"""Inverse problems, against closed forms and a hand-written primal."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import signal, sparse

import divmin as dm

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((12, 8)), RNG.standard_normal(12)
LEAST = np.linalg.norm(A @ np.linalg.lstsq(A, B)[0] - B)


@pytest.mark.parametrize("D", [None, np.diff(np.eye(8), axis=0)], ids=["identity", "differences"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_tikhonov_solves_the_normal_equations(D, form):
    result = dm.models.tikhonov(form(A), B, 0.3, D=D).solve()
    x = np.linalg.solve(A.T @ A + 0.3 * (np.eye(8) if D is None else D.T @ D), A.T @ B)
    assert result.status == "verified"
    assert result.coef_ == pytest.approx(x, abs=1e-7)
    assert result.predict(2 * A[:3]) == pytest.approx(2 * A[:3] @ x, abs=1e-6)


def test_morozov_is_tikhonov_at_the_discrepancy():
    x = np.linalg.solve(A.T @ A + 5 * np.eye(8), A.T @ B)
    problem = dm.models.morozov(A, B, eps := np.linalg.norm(A @ x - B))
    result = problem.solve()
    assert result.coef_ == pytest.approx(x, abs=1e-7)
    assert eps / np.linalg.norm(result[problem.constraints[0]]) == pytest.approx(5)


def test_a_radius_below_the_least_squares_residual_is_infeasible():
    result = dm.models.morozov(A, B, LEAST / 2).solve()
    assert result.status == "infeasible" and result.qualification.min_eps == pytest.approx(LEAST)
    with pytest.raises(RuntimeError, match="infeasible"):
        result.predict(A)


@pytest.mark.parametrize("mass", [None, 9.0])
@pytest.mark.parametrize(("shape", "spread"), [((16,), [1, 4, 2, 0.5]), ((4, 5), [[1, 2, 0], [3, 1, 1]])])
def test_deconvolution_matches_a_hand_written_primal(shape, spread, mass):
    n = np.prod(shape)
    blur = np.column_stack([signal.convolve(e.reshape(shape), spread, "same").ravel() for e in np.eye(n)])
    b = blur @ (9 * np.random.default_rng(1).dirichlet(np.full(n, 0.3)))
    x, q = cp.Variable(n), np.linspace(0.5, 1, n)
    constraints = [cp.norm(blur @ x - b) <= 1] + ([cp.sum(x) == mass] if mass else [])
    value = cp.Problem(cp.Minimize(cp.sum(cp.kl_div(x, q))), constraints).solve(solver="CLARABEL")
    shaped = dm.models.deconvolution(spread, b.reshape(shape), 1, prior=q.reshape(shape), mass=mass).solve()
    flat = dm.models.deconvolution(blur, b, 1, prior=q, mass=mass).solve()
    assert shaped.status == flat.status == "verified"
    assert [shaped.value, flat.value] == pytest.approx([value, value], rel=1e-6)
    assert shaped.coef_ == pytest.approx(x.value.reshape(shape), abs=1e-3)


def test_deconvolution_resolves_two_spikes_in_any_units():
    spikes, spread = 5.0 * np.isin(np.arange(40), [17, 22]), np.hanning(13)
    b = np.convolve(spikes, spread, "same")
    x, large = (dm.models.deconvolution(spread, c * b, c * 0.01).solve().coef_ / c for c in (1, 1e6))
    assert len(signal.find_peaks(b)[0]) == 1 and list(signal.find_peaks(x, height=1)[0]) == [17, 22]
    assert large == pytest.approx(x, abs=1e-5)


def test_bad_input_is_refused():
    with pytest.raises(dm.ModelError, match="b has shape"):
        dm.models.morozov(A, B[1:], 1)
    with pytest.raises(dm.ModelError, match="α is -1"):
        dm.models.tikhonov(A, B, -1)
    with pytest.raises(dm.ModelError, match="D has 3 columns"):
        dm.models.tikhonov(A, B, D=np.eye(3))
