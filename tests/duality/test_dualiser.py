"""The derived duals are the ones in the textbooks."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

import divmin as dm
from divmin.duality import dualise, emit
from divmin.expressions import Affine, Variable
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


@pytest.mark.parametrize("divergence", [dm.kl, dm.hellinger, dm.total_variation])
def test_the_dual_of_the_dual_is_the_primal(divergence):
    """The dual, given multipliers of its own and dualised again, has the primal's sense and optimum."""
    problem = dual_of(lambda p: divergence(p, Q))
    dual = dualise(problem.declaration.form).dual
    terms = (
        replace(t, multipliers=tuple(Affine.of(Variable("x", z.size)) for z in t.args)) for t in dual.terms
    )
    again = dualise(replace(dual, terms=tuple(terms))).dual
    assert again.sense == 1
    assert emit(again).problem.solve("CLARABEL") == pytest.approx(problem.primal.solve("CLARABEL"), abs=1e-6)
