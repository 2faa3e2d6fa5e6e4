"""The lines between the primal and the dual, against derivations made by hand."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm

A = cp.Constant(np.array([[1.0, 2], [3, -1], [0, 1]]), name="A")
b, c = cp.Constant(np.array([1.0, 0, 2]), name="b"), cp.Constant(np.array([0.5, 1]), name="c")


def told(objective, *constraints, style="lagrange"):
    problem = dm.from_cvxpy(cp.Problem(objective, list(constraints)))
    return " ".join(str(problem.derivation(style=style)).split())


def test_each_argument_of_a_joint_function_has_an_unknown():
    x = cp.Variable(2, name="x")
    text = told(cp.Minimize(cp.quad_over_lin(A @ x - b, c @ x + 1)))
    assert "ℒ(x, z₁, z₂, ν, η) = ‖z₁‖₂²/z₂ + ⟨ν, b + z₁ − Ax⟩ + η (⟨c, x⟩ + 1 − z₂)" in text
    assert "inf_(z₂ ≥ 0, z₁) (‖z₁‖₂²/z₂ + ⟨ν, z₁⟩ − η z₂) = 0 if ¼ ‖ν‖₂² + η ≤ 0" in text


def test_the_infimum_of_a_joint_function_of_unknowns_is_over_both():
    x, y = cp.Variable(2, name="x"), cp.Variable(2, name="y")
    text = told(cp.Minimize(cp.sum(cp.rel_entr(x, y))), A @ x <= b, c @ y <= 1)
    assert "z₁ = x and z₂ = y" in text and "inf_(z₁ᵢ ≥ 0, z₂ᵢ ≥ 0)" in text


def test_a_multiplier_that_first_appears_in_the_dual_is_defined():
    x, S = cp.Variable(2, nonneg=True, name="x"), cp.Constant(np.array([[2.0, 1], [1, 3]]), name="S")
    text = told(cp.Maximize(c @ x), cp.quad_form(x, S) <= 3, cp.sum(x) == 1)
    assert "write u = c + μ − ν 𝟙." in text and "over u, λ, ν" in text


def test_an_unknown_with_a_closed_form_is_not_left_to_be_found():
    x = cp.Variable(2, name="x")
    text = told(cp.Maximize(cp.sum(cp.entr(c - x))), A @ x <= b)
    assert "xᵢ = cᵢ − exp(" in text and "We find x" not in text


def test_the_slope_of_a_function_of_a_number_is_a_number():
    assert "(a parameter): a number" in str(dm.conjugate(cp.inv_pos(cp.Variable(name="t"))).derivation())


def test_a_name_keeps_its_capital():
    x = cp.Variable(2, name="x")
    assert "For g: Huber's" in told(cp.Minimize(cp.sum(cp.huber(A @ x - b))), style="fenchel")


@pytest.mark.parametrize("radius", [5, 14, 20])
def test_stationarity_holds_with_weights_next_to_a_steep_edge(radius):
    p = dm.Distribution(4)
    result = dm.Problem(p.expect(np.array([1.0, 2, 3, 5])), [dm.reverse_kl(p) <= radius]).solve()
    assert result.status == "verified" and result.kkt["residual"].max() < 1e-6
