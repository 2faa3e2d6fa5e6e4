"""Semidefinite unknowns, against planted optima and primals written by hand."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm, logm

import divmin as dm
from divmin.solve.formulation import Formulation
from divmin.verify import Certificate, verify

DIVERGENCES = [dm.von_neumann, dm.log_det_divergence]


def symmetric(*shape, seed=0):
    H = np.random.default_rng(seed).standard_normal(shape)
    return (H + H.swapaxes(-1, -2)) / np.sqrt(2 * shape[-1])


def planted(divergence, Q, score, trace=None):
    """The matrix at which the gradient of the divergence is the score, and the divergence there."""
    if divergence is dm.von_neumann:
        X = expm(logm(Q) + score)
        X *= trace / X.trace() if trace else 1
        return X, np.trace(X @ (logm(X) - logm(Q)) - X + Q)
    X = np.linalg.inv(np.linalg.inv(Q) - score)
    ratio = X @ np.linalg.inv(Q)
    return X, ratio.trace() - np.linalg.slogdet(ratio)[1] - len(Q)


def verified(problem, **options):
    result = problem.solve(**options)
    assert result.status == "verified", result
    return result


@pytest.mark.parametrize(("order", "moments", "method"), [(3, 2, "conic"), (50, 20, "newton")])
@pytest.mark.parametrize(
    ("divergence", "trace"), [(dm.von_neumann, 1), (dm.von_neumann, None), (dm.log_det_divergence, None)]
)
def test_a_planted_matrix_and_its_multipliers_are_found(divergence, trace, order, moments, method):
    H, Q = symmetric(moments, order, order), expm(symmetric(order, order, seed=1) / 4)
    phi = np.linspace(-0.2, 0.1, moments) / np.sqrt(moments)
    best, value = planted(divergence, Q, np.tensordot(phi, H, 1), trace)
    X = dm.PSDMatrix(order, trace)
    fixed = X.expect(H) == np.tensordot(H, best)
    problem = dm.Problem(divergence(X, Q), [fixed])
    result = verified(problem)
    assert result.method == method and result.value == pytest.approx(value)
    assert_allclose(result[X], best, atol=1e-6)
    assert_allclose(result[fixed], phi, atol=1e-6)
    for side in (problem.primal, problem.dual) if method == "conic" else ():
        assert side.solve("CLARABEL") == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("method", ["conic", "newton"])
@pytest.mark.parametrize("order", [1, 2, 3, np.inf])
@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_a_planted_matrix_is_found_on_the_edge_of_each_ball(divergence, order, method):
    """The residual is −ε times the gradient of the dual norm at φ."""
    H, Q, phi = symmetric(3, 3, 3), np.diag([0.5, 1, 1.5]), np.array([0.1, -0.2, 0.05])
    best, value = planted(divergence, Q, np.tensordot(phi, H, 1))
    if order == 1:
        gradient = np.array([0, -1, 0])
    else:
        dual = 1 / (1 - 1 / order)
        gradient = np.sign(phi) * (abs(phi) / np.linalg.norm(phi, dual)) ** (dual - 1)
    X = dm.PSDMatrix(3)
    ball = dm.norm(X.expect(H) - (np.tensordot(H, best) + 0.1 * gradient), order) <= 0.1
    result = verified(dm.Problem(divergence(X, Q), [ball]), method=method)
    assert result.value == pytest.approx(value)
    assert_allclose(result[ball], phi, atol=1e-5)


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_a_divergence_of_matrices_may_be_bounded(divergence):
    H, Q = symmetric(3, 3), expm(symmetric(3, 3, seed=1) / 4)
    best, radius = planted(divergence, Q, -H / 5)
    X = dm.PSDMatrix(3)
    ball = divergence(X, Q) <= radius
    problem = dm.Problem(X.expect(H), [ball])
    result = verified(problem)
    assert_allclose([result.value, problem.dual.solve("CLARABEL")], np.trace(H @ best), rtol=1e-5)
    assert result[ball] == pytest.approx(-5, rel=1e-3)


def test_a_linear_objective_gives_the_least_eigenvalue():
    H, X = symmetric(4, 4), dm.PSDMatrix(4, trace=1)
    assert verified(dm.Problem(X.expect(H))).value == pytest.approx(np.linalg.eigvalsh(H)[0])


def test_a_solution_far_larger_than_its_prior_is_found():
    H, X = symmetric(8, 12, 12), dm.PSDMatrix(12)
    target = np.tensordot(H, 1e4 * expm(symmetric(12, 12, seed=2)))
    fixed = [X.expect(H) == target, X.expect(np.eye(12)) == 2e5]
    result = verified(dm.Problem(dm.log_det_divergence(X), fixed), method="newton")
    precision = np.eye(12) * (1 - result[fixed[1]]) - np.tensordot(result[fixed[0]], H, 1)
    assert_allclose(precision @ result[X], np.eye(12), atol=1e-5)


@pytest.mark.parametrize(
    ("divergence", "trace", "covariance", "verdict"),
    [
        (dm.von_neumann, None, 0.25, ("degenerate", "boundary")),
        (dm.log_det_divergence, None, 0.25, ("infeasible", "weakly_infeasible")),
        (dm.log_det_divergence, 1, 0.25, ("infeasible", "weakly_infeasible")),
        (dm.log_det_divergence, None, 0.2499, ("verified", "holds")),
        (dm.von_neumann, 1, 0.3, ("infeasible", "infeasible")),
    ],
)
def test_moments_on_and_beside_the_edge_of_the_cone(divergence, trace, covariance, verdict):
    X = dm.PSDMatrix(3, trace)
    result = dm.Problem(divergence(X), [X[0, 0] == 0.25, X[1, 1] == 0.25, X[0, 1] == covariance]).solve()
    assert (result.status, result.qualification.status) == verdict


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize("weights", [(1, 0), (-1, 0), (0, -1), (0, 1), (1, -1)])
def test_a_forged_direction_exposes_no_singular_face(divergence, weights):
    """One row repeats the trace, and the other leaves a small eigenvalue."""
    X = dm.PSDMatrix(2, trace=1)
    result = verified(dm.Problem(divergence(X), [X.expect(np.eye(2)) == 1, X[0, 0] == 1e-3]))
    form, reported_terms = result.outcome.form, result.declaration.reported_terms
    rows = {
        reported.multiplier: np.array([float(weight)])
        for reported, weight in zip(reported_terms, weights, strict=True)
    }
    direction = Formulation.of(form, {}).declared_multipliers(rows, of_domains=True)
    forged = Certificate(touching=(direction,))
    assert verify(form, forged).qualification not in ("boundary", "weakly_infeasible")


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_a_prior_that_is_not_positive_definite_is_refused(divergence):
    X = dm.PSDMatrix(4)
    # Sample covariances of too few points, some of which pass a Cholesky factorisation by rounding.
    for Q in [np.cov(np.random.default_rng(seed).random((4, 4))) for seed in range(12)] + [-np.eye(4)]:
        with pytest.raises(dm.ModelError, match="not positive definite"):
            divergence(X, Q)
    with pytest.raises(dm.ModelError, match="not symmetric"):
        divergence(X, np.eye(4) + np.eye(4, k=1) / 2)


@pytest.mark.parametrize(("style", "phi", "sign"), [("fenchel", "φ", "−"), ("lagrange", "ν", "+")])
def test_the_derivation_reaches_the_textbook_duals(style, phi, sign):
    H, Q = symmetric(2, 3, 3), np.diag([0.2, 0.3, 0.5])
    for divergence, trace, dual in (
        (dm.von_neumann, 1, f"log(tr(exp(log(Q) + Σₖ {phi}ₖ Hₖ)))"),
        (dm.log_det_divergence, None, f"log det(Q⁻¹ {sign} Σₖ {phi}ₖ Hₖ)"),
    ):
        X = dm.PSDMatrix(3, trace)
        assert dual in str(dm.Problem(divergence(X, Q), [X.expect(H) == [0.1, 0.2]]).derivation(style=style))


def test_a_dual_by_hand_is_checked():
    H, X, phi = symmetric(2, 3, 3), dm.PSDMatrix(3), cp.Variable(2)
    b = np.tensordot(H, np.diag([1, 2, 3]))
    problem = dm.Problem(dm.log_det_divergence(X), [dm.norm(X.expect(H) - b, 1) <= 0.01])
    smooth = b @ phi + cp.log_det(np.eye(3) - phi[0] * H[0] - phi[1] * H[1])
    right, wrong = (cp.Problem(cp.Maximize(smooth - 0.01 * cp.norm(phi, order))) for order in ("inf", 1))
    assert problem.check_dual(right).status == "correct"
    assert [each.kind for each in problem.check_dual(wrong).findings] == ["dual_norm"]


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_a_problem_that_was_printed_can_be_pickled(divergence):
    X = dm.PSDMatrix(2)
    problem = dm.Problem(divergence(X, np.diag([1, 2])), [X[0, 1] == 0.5])
    text, copy = str(problem), pickle.loads(pickle.dumps(problem))
    assert str(copy) == text and verified(copy).value == verified(problem).value
