"""Each rule of presentation on a problem from a course: the lines that it gives, and that they are true."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.duality import emit
from divmin.duality.presentation import build_presentation
from divmin.expressions import Number, Symbol
from divmin.solve import emitted
from tests.cvxpy_import.test_textbook import optimum
from tests.printing.test_printed_values import assert_printed_is_emitted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def named(name, value):
    return cp.Constant(np.asarray(value, float), name=name)


def least(objective, *constraints):
    return dm.from_cvxpy(cp.Problem(cp.Minimize(objective), list(constraints)))


ROWS = np.array([[1, 0, 2, 1], [0, 1, -1, 3], [2, -1, 0, -1.0]])
A, b, c = named("A", ROWS), named("b", [1, 2, -1]), named("c", [1, -2, 3, 1])
C, S = named("C", [[1, 2], [2, -1]]), named("S", [[0, 1], [1, 2]])
x, v, X = cp.Variable(4, name="x"), cp.Variable(2, name="x"), cp.Variable((2, 2), symmetric=True, name="X")
floors = cp.Parameter(4, pos=True, name="α", value=[0.1, 0.5, 0.9, 2])
p, LOSS = dm.Distribution(4), np.arange(4.0)
P, H = dm.Coupling(3, 4), np.array([C.value, S.value])
R = dm.PSDMatrix(2, trace=1)

CASES = {
    "entries": (
        least(v[0] ** 2 + 2 * v[1] ** 2, v[0] + v[1] >= 1),
        ["maximise    λ − 0.375 λ²", "x[0] = ½ λ", "4 x[1] − λ = 0"],
    ),
    "entries beside the whole": (
        least(-3 * v[0] - 2 * v[1], v[0] + v[1] <= 4, v[0] + 3 * v[1] <= 6, v >= 0),
        ["λ₁ + λ₂ ≥ 3", "λ₁ + 3 λ₂ ≥ 2"],
    ),
    "groups": (
        least(cp.sum_squares(A @ x - b) / 2 + cp.norm(x[:2]) + cp.norm(x[2:])),
        ["over        ν\n", "‖(Aᵀν)[:2]‖₂ ≤ 1", "‖(Aᵀν)[2:]‖₂ ≤ 1"],
    ),
    "overlapping groups": (
        least(cp.sum_squares(A @ x - b) / 2 + cp.norm(x[:3]) + cp.norm(x[1:])),
        ["e[:3]", "e[1:]"],
    ),
    "an eigenvalue": (least(cp.lambda_max(C + v[0] * S) + cp.square(v[1])), ["⟨S, Z⟩ = 0", "tr(Z) = 1"]),
    "a box": (
        least(c @ x, A @ x == b, x >= named("l", [-1, -2, -3, -4]), x <= named("u", [1, 2, 3, 4])),
        ["⟨λ, l⟩ − ⟨μ, u⟩"],
    ),
    "a bound on a norm": (
        least(cp.norm1(x), cp.norm(A @ x - b) <= 0.5),
        ["λ (‖z‖₂ − ½)", "λ = ‖ν‖₂", "λ (‖Ax − b‖₂ − ½) = 0"],
    ),
    "a geometric program": (
        least(cp.log_sum_exp(v), cp.log_sum_exp(-v) <= 0),
        ["νᵢ log(νᵢ/λ)", "Where λ is 0"],
    ),
    "multiples of names": (
        least(cp.sum_squares(x) + 2 * c @ x, -A @ x <= b / 2),
        ["2 ⟨x, c⟩", "Ax + ½ b ≥ 0"],
    ),
    "the nearest correlation matrix": (
        least(cp.sum_squares(X - C), cp.diag(X) == 1, X >> 0),
        ["Z ∈ 𝕊²", "subject to  Z ⪰ 0"],
    ),
    "water filling with a Parameter": (
        least(-cp.sum(cp.log(floors + x)), x >= 0, cp.sum(x) == 1),
        ["log(max(1/ν, αᵢ))", "max(1 − ν αᵢ, 0)", "xᵢ = max(1/ν − αᵢ, 0)"],
    ),
    "the projection on a ball": (
        least(cp.sum_squares(x - c), cp.sum_squares(x) <= 4),
        ["‖c‖₂² − 4 λ − ‖c‖₂²/(1 + λ)"],
    ),
    "a ball with a Parameter for its weights": (
        least(c @ x, cp.sum(cp.square(x - floors) / floors) <= 3, x >= 0, cp.sum(x) == 1),
        ["Σᵢ (xᵢ − αᵢ)²/αᵢ ≤ 3", "over        ν, λ\n"],
    ),
    "squares under one bound": (
        least(v[0] + v[1], cp.square(v[0] - 1) + 2 * cp.square(v[1]) <= 1),
        ["over        λ\n      subject to  λ ≥ 0\n"],
    ),
    "the best margin": (
        least(-(t := cp.Variable(name="t")), A @ x >= t, x >= 0, cp.sum(x) == 1),
        ["Aᵀλ ≤ ν 𝟙"],
    ),
    "kernel ridge regression": (
        least(cp.sum_squares(c[:2] - (K := named("K", [[2, 1], [1, 2]])) @ v) + cp.quad_form(v, K)),
        ["⟨Kᵀν, ν⟩"],
    ),
    "a power of a modulus": (least(cp.sum(cp.abs(x) ** 3) / 3, A @ x == b), ["(2/3) ‖Aᵀν‖"]),
    "a ball of total variation": (
        dm.Problem(dm.Maximize(p.expect(LOSS)), [dm.total_variation(p) <= 0.1]),
        ["Σᵢ qᵢ max(ψᵢ − ν, −½ λ)"],
    ),
    "a ball that holds everything": (
        dm.Problem(dm.Maximize(p.expect(LOSS)), [dm.kl(p) <= 5]),
        ["The division needs λ > 0"],
    ),
    "a total with no closed form": (dm.Problem(dm.pearson(p), [p.expect(LOSS) == 2.5]), ["over        ν₁, ν₂"]),
    "a coupling": (
        dm.Problem(P.expect(ROWS) + dm.kl(P), [P.marginal(0) == [0.2, 0.3, 0.5], P.marginal(1) == [0.25] * 4]),
        ["Pᵢⱼ = qᵢⱼ exp(νᵢ + ηⱼ − Cᵢⱼ)"],
    ),
    "a density matrix": (
        dm.Problem(dm.von_neumann(R, np.eye(2) / 2), [R.expect(H) == [0.2, 1]]),
        ["inf_(X ⪰ 0, tr(X) = 1)"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_lines_are_the_textbooks(name):
    problem, lines = CASES[name]
    text = str(problem.derivation(style="lagrange"))
    assert [line for line in lines if line not in text] == [], text


@pytest.mark.parametrize("name", CASES)
def test_the_dual_is_true_in_both_styles_and_so_is_the_dual_function(name):
    problem = CASES[name][0]
    result, form = problem.solve(method="conic"), problem.declaration.form
    assert result.status == "verified"
    assert result.kkt["residual"].max() < 1e-3, result.kkt.to_string()
    lagrange = build_presentation(form, "lagrange")
    for dual in build_presentation(form, "fenchel").dual, lagrange.dual, lagrange.unfolded.dual:
        assert optimum(emit(dual, shaped=True).problem) == pytest.approx(result.value, abs=1e-4)
        if name != "a ball that holds everything":  # There the best λ is 0, where the formula is a limit.
            assert_printed_is_emitted(dual)


def test_a_bound_has_its_slackness_in_the_fenchel_style():
    text = str(dm.Problem(dm.Maximize(p.expect(LOSS)), [dm.kl(p) <= 0.1]).derivation())
    assert "λ (Σᵢ pᵢ log(pᵢ/qᵢ) − ρ) = 0" in text


def test_a_constant_matrix_is_in_the_script_once_and_as_a_matrix():
    problem = least(cp.trace(C @ X), cp.trace(S @ X) == 1, cp.trace(X) <= 3, X >> 0)
    assert {each.shape for each in problem.dual.constants() if each.size > 1} == {(2, 2)}
    assert "reshape" not in problem.to_python()


def test_a_conic_solve_evaluates_the_problems_with_their_parameters(monkeypatch):
    seen, evaluation = [], emitted.evaluation
    monkeypatch.setattr(emitted, "evaluation", lambda form, at: seen.append(form) or evaluation(form, at))
    problem = dm.Problem(
        dm.kl(p, floors), [dm.norm(p.expect(LOSS) - 1) <= cp.Parameter(nonneg=True, value=0.1)]
    )
    problem.solve(method="conic")
    assert [str(emit(form, shaped=True).problem) for form in seen] == [str(problem.primal), str(problem.dual)]


@pytest.mark.parametrize(
    "formula, text",
    [
        (Symbol("a") / 50_000, "a/50000"),
        (Symbol("a") * 3e-7, "3×10⁻⁷ a"),
        (Symbol("a") * 0.1, "0.1 a"),
        (Symbol("a") * 2_500_000, "2500000 a"),
        (Number(3e-7) ** Symbol("a"), "(3×10⁻⁷)^a"),
    ],
)
def test_large_and_small_numbers(formula, text):
    assert formula.text == text


def test_a_weight_that_may_be_zero_is_not_divided_by():
    w = cp.Parameter(4, nonneg=True, name="w", value=[0, 1, 2, 3])
    primal = cp.Problem(cp.Minimize(c @ x), [w @ cp.square(x) <= 1, x >= -1])
    assert optimum(dm.from_cvxpy(primal).dual) == pytest.approx(primal.solve(), abs=1e-5)


def test_water_filling_says_each_thing_once_and_alike():
    problem = least(-cp.sum(cp.log(np.array([0.1, 0.5, 0.9, 2]) + x)), x >= 0, cp.sum(x) == 1)
    text = str(problem.derivation(style="lagrange"))
    assert "bᵢ + xᵢ > 0" in text.split("Primal feasibility")[1] and "bᵢ + xᵢ ≥ 0" not in text
    assert text.count("without a name") == 1
    assert "parts" not in text and "parts" in str(CASES["groups"][0].derivation(style="lagrange"))
