"""The classic pairs: each has the textbook's dual, is verified, and meets its own KKT conditions."""

import runpy
from pathlib import Path

import pytest

import divmin as dm
from tests.cvxpy_import.test_textbook import optimum
from tests.printing.test_printed_values import assert_both_sides

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
DOCS = Path(__file__).parents[2] / "docs"
GALLERY = runpy.run_path(str(DOCS / "gallery.py"))
PROBLEMS = {title: source for title, _, source in GALLERY["problems"]()}


def test_the_page_is_what_the_code_writes():
    assert (DOCS / "gallery.md").read_text(encoding="utf-8") == GALLERY["page"](), "Run docs/gallery.py"


@pytest.mark.parametrize("title", PROBLEMS)
def test_verified_and_printed_truly_in_both_styles(title):
    problem = dm.from_cvxpy(PROBLEMS[title])
    result = problem.solve()
    assert result.status == "verified"
    expected = pytest.approx(optimum(PROBLEMS[title]), rel=1e-5, abs=1e-5)
    assert [result.value, optimum(problem.primal), optimum(problem.dual)] == [expected] * 3
    assert result.kkt["residual"].max() < 1e-3, result.kkt.to_string()
    assert_both_sides(problem)
    assert "KKT" in str(problem.derivation()) and "Conjugate" in str(problem.derivation(style="fenchel"))


@pytest.mark.parametrize(
    "title, lines",
    [
        ("Linear program in inequality form", ["−⟨λ, b⟩", "λ ≥ 0", "c + Aᵀλ = 0"]),
        ("One quadratic constraint", ["8 λ − 9 λ²/(1 + λ) + 1", "t = 3 λ/(1 + λ)"]),
        ("Quadratically constrained program", ["(c + λ d)ᵀ(P + λ Q)⁻¹(c + λ d)", "λ Qx"]),
        ("Maximum entropy", ["−⟨λ, b⟩ − log Σᵢ exp(−(Aᵀλ)ᵢ)"]),
        ("Water filling", ["over        ν\n", "pᵢ = max(1/ν − αᵢ, 0)"]),
        ("Channel capacity", ["log Σᵢ exp(νᵢ)", "c + Pᵀν ≥ 0"]),
        ("Worst case in a Kullback–Leibler ball", ["ρ λ + λ log Σᵢ qᵢ exp(lᵢ/λ)", "pᵢ = qᵢ exp(lᵢ/λ) / Σⱼ"]),
        ("Worst case in a χ² ball", ["ρ λ + ν + λ Σᵢ qᵢ (max(1 + (lᵢ − ν)/(2 λ), 0)² − 1)"]),
        ("Entropic transport", ["⟨ν, a⟩ + ⟨η, q⟩ − ρ Σᵢⱼ exp((νᵢ + ηⱼ − Cᵢⱼ)/ρ)"]),
        ("Smallest enclosing ellipsoid", ["aᵢᵀXaᵢ ≤ 1", "log det(Σᵢ λᵢ aᵢaᵢᵀ)"]),
        ("Graphical lasso", ["|Uᵢⱼ| ≤ ρ", "X = (S + U)⁻¹"]),
    ],
)
def test_the_derivation_has_the_textbooks_lines(title, lines):
    text = str(dm.from_cvxpy(PROBLEMS[title]).derivation())
    assert [line for line in lines if line not in text] == [], text
