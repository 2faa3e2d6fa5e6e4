"""Textbook problems: each is verified, agrees with cvxpy's own solve, and is reproduced by its script."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from tests.cvxpy_import.textbook import ONE_DUAL_VARIABLE, PROBLEMS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def optimum(problem):
    """The solver's value. cvxpy's own is infinite where the solver ends just outside a domain."""
    problem.solve("CLARABEL")
    return problem.solution.opt_val


@pytest.mark.parametrize("name", PROBLEMS)
def test_verified_and_reproduced_by_the_script(name):
    source = PROBLEMS[name]()
    problem, script = dm.from_cvxpy(source), {}
    result = problem.solve()
    exec(problem.to_python(), script)
    assert result.status == "verified"
    assert all(x.value is None for x in source.variables()) and source.status is None
    expected = pytest.approx(optimum(source), rel=1e-6, abs=1e-6)
    assert [result.value, optimum(script["primal"]), optimum(script["dual"])] == [expected] * 3
    for x in source.variables():
        x.value = x.project(result[x])
    assert source.objective.value == expected
    assert all(np.max(constraint.violation()) < 1e-6 for constraint in source.constraints)
    assert str(result) and str(problem.derivation()) and problem.latex()


@pytest.mark.parametrize("name", ONE_DUAL_VARIABLE)
def test_one_dual_variable(name):
    assert len(dm.from_cvxpy(PROBLEMS[name]()).dual.variables()) == 1


@pytest.mark.parametrize(
    "name, lines",
    [
        ("lasso", ["⟨ν, b⟩ − ½ ‖ν‖₂²", "‖Aᵀν‖∞ ≤ 0.7"]),
        ("ridge", ["⟨ν, b⟩ − ¼ ‖ν‖₂² − ‖Aᵀν‖₂²/(4 λ)"]),
        ("svm", ["Σᵢ λᵢ − ½ ‖Aᵀ(y∘λ)‖₂²", "0 ≤ λ ≤ 2", "Σᵢ yᵢ λᵢ = 0"]),
        ("svm_with_slacks", ["Σᵢ λᵢ − ½ ‖Aᵀ(y∘λ)‖₂²", "0 ≤ λ ≤ 2", "Σᵢ yᵢ λᵢ = 0"]),
        ("logistic_regression", ["−Σᵢ (νᵢ log νᵢ + (1 − νᵢ) log(1 − νᵢ)) − ½ ‖Aᵀ(y∘ν)‖₂²", "0 ≤ νᵢ ≤ 1"]),
        ("elastic_net", ["⟨ν, b⟩ − ½ ‖ν‖₂² − Σᵢ max(|(Aᵀν)ᵢ| − λ, 0)²/(4 μ)"]),
        ("standard_lp", ["⟨ν, b⟩", "Aᵀν ≤ c"]),
        ("chebyshev_fitting", ["⟨ν, b⟩", "‖ν‖₁ ≤ 1", "Aᵀν = 0"]),
        ("basis_pursuit", ["⟨ν, b⟩", "‖Aᵀν‖∞ ≤ 1"]),
        ("huber_regression", ["⟨ν, b⟩ − ¼ Σᵢ νᵢ²", "−0.6 ≤ νᵢ ≤ 0.6", "Aᵀν = 0"]),
        ("nonnegative_least_squares", ["⟨ν, b⟩ − ¼ ‖ν‖₂²", "Aᵀν ≤ 0"]),
        ("tv_denoising", ["⟨Dᵀν, b⟩ − ½ ‖Dᵀν‖₂²", "‖ν‖∞ ≤ 0.4"]),
        ("max_cut_relaxation", ["Σᵢ νᵢ", "Diag(ν) − C ⪰ 0"]),
    ],
)
def test_the_dual_is_printed_as_in_the_textbooks(name, lines):
    dual = str(dm.from_cvxpy(PROBLEMS[name]())).partition("Dual\n")[2].partition("\n\n")[0]
    assert [line[14:] for line in dual.splitlines() if not line.startswith("  over")] == lines


@pytest.mark.parametrize(
    "name",
    ["svm_with_slacks", "markowitz", "robust_lp", "exponential_cone_program", "nearest_correlation_matrix"],
)
def test_multipliers_have_the_size_of_cvxpys_and_in_a_cone_its_sign(name):
    source = PROBLEMS[name]()
    result = dm.from_cvxpy(source).solve()
    source.solve("SCS", eps=1e-10)
    for constraint in source.constraints:
        ours, theirs = (
            np.hstack([np.ravel(part) for part in y] if isinstance(y, list) else np.ravel(y))
            for y in (result[constraint], constraint.dual_value)
        )
        if not isinstance(constraint, cp.SOC | cp.ExpCone | cp.PSD):
            ours, theirs = abs(ours), abs(theirs)
        assert ours == pytest.approx(theirs, abs=2e-4)
