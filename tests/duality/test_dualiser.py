"""The derived duals are the ones in the textbooks."""

import numpy as np
import pytest
from scipy.special import logsumexp

import divmin as dm
from tests.catalogue import instance

F, Q, B = instance()


def dual_of(objective_of, unknown=dm.Distribution, constraints_of=lambda m: [dm.norm(m - B, 1) <= 0.1]):
    p = unknown(12)
    return dm.Problem(
        objective_of(p), constraints_of(F.T @ p if unknown is not dm.Distribution else p.expect(F))
    )


def test_the_dual_of_kl_has_one_variable_and_is_log_sum_exp():
    problem = dual_of(lambda p: dm.kl(p, Q))
    (phi,) = problem.dual.variables()
    phi.value = y = np.array([0.3, -1, 2, 0.5])
    assert (phi.name(), problem.dual.constraints) == ("phi", [])
    assert problem.dual.objective.value == pytest.approx(y @ B - logsumexp(F @ y, b=Q) - 0.1 * 2)
    assert "maximise    ⟨φ, b⟩ − log Σᵢ qᵢ exp(⟨φ, ψᵢ⟩) − ε ‖φ‖∞" in str(problem)


@pytest.mark.parametrize(
    "problem, lines",
    [
        (dual_of(dm.reverse_kl), ["⟨φ, b⟩ − Λ + Σᵢ qᵢ log(1 + Λ − ⟨φ, ψᵢ⟩) − ε ‖φ‖∞", "φ, Λ"]),
        (dual_of(dm.kl, constraints_of=lambda m: [m >= B]), ["φ ≥ 0"]),
        (dual_of(dm.kl, constraints_of=lambda m: [m[0] <= 1, m == B]), ["φ₁, φ₂", "φ₁ ≤ 0", "⟨φ₂, b₂⟩"]),
        (dual_of(lambda x: dm.norm(x, 1), dm.Vector, lambda m: [m == B]), ["⟨φ₁, b⟩", "‖Aᵀφ₁‖∞ ≤ 1"]),
    ],
)
def test_printed_duals(problem, lines):
    dual = str(problem).partition("Dual")[2]
    assert [line for line in lines if line not in dual] == []
