"""Sections 2 and 3 of Altun and Smola: each statement as corrected, and what refutes each misprint."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize
from scipy.special import logsumexp, softmax

import divmin as dm
from tests.catalogue import instance

F, Q, B = instance()


def greatest(function):
    return -optimize.minimize_scalar(lambda x: -function(x)).fun


def two_atoms(divergence, features, b, eps=0):
    p = dm.Distribution(2)
    moments = dm.norm(p.expect(features) - b) <= eps
    result = dm.Problem(divergence(p), [moments]).solve()
    return result, moments


def test_problem_1():
    x, A, b = dm.Vector(12), F.T, np.ones(4)
    result = dm.Problem(dm.squared_euclidean(x), [dm.norm(A @ x - b, 3) <= 0.5]).solve()
    z = cp.Variable(12)
    by_hand = cp.Problem(cp.Minimize(cp.sum_squares(z) / 2), [cp.norm(A @ z - b, 3) <= 0.5]).solve()
    assert result.status == "verified" and result.value == pytest.approx(by_hand, abs=1e-6)


def test_theorem_4_needs_a_real_qualification():
    """f = max(−1, −√(x₁x₂)) and x₁ = 0 meet the printed condition, as everything does, and leave a gap of 1."""

    def f(x1, x2):
        return max(-1, -np.sqrt(x1 * x2))

    primal = min(f(0, x2) for x2 in np.logspace(-9, 9))
    dual = max(f(1e-15, 1e15) - phi * 1e-15 for phi in np.linspace(-1e6, 1e6))
    assert (primal, dual) == pytest.approx((0, -1))


def test_lemma_5():
    p = dm.Measure(12)
    ball = dm.norm(p.total(F) - B, 3) <= 0.05
    result = dm.Problem(dm.kl(p, Q), [ball]).solve()
    phi = result[ball]
    assert result.value == pytest.approx(phi @ B - Q @ np.expm1(F @ phi) - 0.05 * np.linalg.norm(phi, 1.5))


def test_lemma_5_has_the_wrong_sign_in_its_proof():
    """The ball of radius ε about b has g*(y) = ε|y| + by."""
    x, b, eps, y = cp.Variable(), 1, 0, 1
    conjugate = cp.Problem(cp.Maximize(y * x), [cp.abs(x - b) <= eps]).solve()
    assert conjugate == pytest.approx(eps * abs(y) + b * y, abs=1e-6)
    assert conjugate - (eps * abs(y) - b * y) == pytest.approx(2, abs=1e-6)


def test_the_qualification_is_sufficient_only():
    one_hot, moments = two_atoms(dm.kl, np.eye(2), [0.25, 0.75])
    assert (one_hot.status, one_hot.qualification.status) == ("verified", "relative")
    assert np.diff(one_hot[moments]) == pytest.approx(np.log(3))


def test_a_finite_dual_solution_does_not_show_the_qualification():
    result, moments = two_atoms(dm.pearson, [0, 1], 1)
    assert result.qualification.status == "relative" and 4 - 1e-6 <= result[moments] < np.inf
    assert result.value == pytest.approx(1)


def test_theorem_7_and_lemma_11_have_no_constant():
    p = dm.Distribution(1)
    result = dm.Problem(dm.neg_entropy(p), [p.expect([0.0]) == 0]).solve()
    printed = greatest(lambda phi: phi * 0 - logsumexp([phi * 0]) + np.exp(-1))
    assert result.value == pytest.approx(0, abs=1e-9) and printed == pytest.approx(0.368, abs=1e-3)


def test_definition_8_where_the_prior_is_zero():
    p = dm.Distribution([0, 1])
    mean = p.expect(lambda t: t) == 0.36
    assert dm.Problem(dm.hellinger(p, [1, 0]), [mean]).solve().value == pytest.approx(0.2**2 + 0.36)
    assert dm.Problem(dm.kl(p, [1, 0]), [mean]).solve().status == "infeasible"


def test_lemma_9():
    p = dm.Measure(12)
    ball = dm.norm(p.total(F) - B) <= 0.05
    result = dm.Problem(dm.hellinger(p, Q), [ball]).solve()
    assert result[p] == pytest.approx(Q / (1 - F @ result[ball]) ** 2)


def test_lemma_9_needs_a_smooth_conjugate():
    """Under total variation every atom is at a kink of h*, and the same φ goes with different p."""
    (first, one), (second, other) = (two_atoms(dm.total_variation, [0, 1], b) for b in (0.6, 0.9))
    assert [first[one], second[other]] == pytest.approx([1, 1], abs=1e-6)


def test_corollary_10_is_a_maximum_over_the_normaliser():
    p = dm.Distribution(12)
    moments = p.expect(F) == B
    result = dm.Problem(dm.pearson(p, Q), [moments]).solve()
    phi = result[moments]

    def dual(level):
        return phi @ B - level - Q @ (np.maximum(1 + (F @ phi - level) / 2, 0) ** 2 - 1)

    assert greatest(dual) == pytest.approx(result.value) and dual(1e3) < -1e2


def test_lemma_11():
    p = dm.Distribution(12)
    ball = dm.norm(p.expect(F) - B) <= 0.05
    result = dm.Problem(dm.kl(p, Q), [ball]).solve()
    phi, log_z = result[ball], logsumexp(F @ result[ball], b=Q)
    assert result.value == pytest.approx(phi @ B - log_z - 0.05 * np.linalg.norm(phi))
    assert result[p] == pytest.approx(softmax(F @ phi + np.log(Q)))
    level = optimize.minimize_scalar(lambda level: level + Q @ np.exp(F @ phi - level - 1)).x
    assert level == pytest.approx(log_z - 1, abs=1e-6)


@pytest.mark.parametrize("eps", [0, 0.05])
def test_examples_12_and_13(eps):
    p, phi = dm.Distribution(12), cp.Variable(4)
    result = dm.Problem(dm.neg_entropy(p), [dm.norm(p.expect(F) - B, "inf") <= eps]).solve()
    likelihood = cp.Problem(cp.Maximize(B @ phi - cp.log_sum_exp(F @ phi) - eps * cp.norm1(phi))).solve()
    assert result.value == pytest.approx(likelihood, abs=1e-6)


def test_the_maximum_of_example_12_may_be_a_supremum():
    result, _ = two_atoms(dm.kl, [0, 1], 1)
    assert (result.status, result.qualification.status) == ("degenerate", "boundary")
    assert result.value == pytest.approx(np.log(2))


@pytest.mark.parametrize(("b", "value", "printed"), [(1, 0, 1.5), (2, 0.5, 4)])
def test_corollary_14(b, value, printed):
    x = dm.Vector(1)
    assert dm.Problem(dm.squared_euclidean(x, 1), [x == b]).solve().value == pytest.approx(value, abs=1e-9)
    assert greatest(lambda phi: phi * b - (phi + 1) ** 2 / 2 + 1 / 2) == pytest.approx(value, abs=1e-9)
    assert greatest(lambda phi: phi * b - (phi - 1) ** 2 / 2) == pytest.approx(printed)
