"""With a conjugate or a solver broken on purpose, nothing wrong is verified."""

import time
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.functions.generators import powers
from divmin.functions.norms import Lp
from divmin.solve.attempt import Attempt, Stop
from divmin.solve.solvers.newton import Newton
from tests.catalogue import instance

F, Q, B = instance()


def declare(divergence=dm.hellinger, order=1):
    p = dm.Distribution(12)
    return dm.Problem(divergence(p, Q), [dm.norm(p.expect(F) - B, order) <= 0.05]), p


@pytest.mark.parametrize("wrong", [Lp(1), Lp(2)])
def test_a_wrong_dual_norm(monkeypatch, wrong):
    monkeypatch.setattr(Lp, "dual", wrong)
    assert declare()[0].solve().status == "unverified"


@pytest.mark.parametrize("error", [1e-4, -1e-4])
def test_a_conjugate_that_is_off_by_a_constant(monkeypatch, error):
    h, right = powers.HELLINGER, powers.HELLINGER.conjugate
    wrong = replace(right, value=lambda s: right.value(s) + error, form=lambda s: right.form(s) + error)
    monkeypatch.setattr(powers, "HELLINGER", h.with_conjugate(wrong))
    assert declare()[0].solve().status == "unverified"


@pytest.mark.parametrize("lie", [np.ones_like, np.zeros_like, lambda x: 1.01 * x, lambda x: x[::-1]])
@pytest.mark.parametrize("divergence", [dm.kl, dm.total_variation])
def test_a_solver_that_calls_a_wrong_point_optimal(monkeypatch, lie, divergence):
    problem, p = declare(divergence)
    right, honest = problem.solve().value, cp.Problem.solve

    def lying(self, **options):
        value = honest(self, **options)
        for x in self.variables():
            x.value = lie(np.atleast_1d(x.value)).reshape(x.shape)
        for constraint in self.constraints:
            constraint.save_dual_value(np.ones(constraint.shape))
        return value

    monkeypatch.setattr(cp.Problem, "solve", lying)
    result = problem.solve()
    assert result.status == "unverified" or result.value == pytest.approx(right, abs=1e-7)
    monkeypatch.setattr(Newton, "solve", lambda *_, **__: Attempt("Newton", Stop.FAILED))
    result = problem.solve()
    assert result.status == "unverified"
    with pytest.raises(dm.NoSolutionError, match="Try next"):
        result[p]


@pytest.mark.filterwarnings("error")
def test_a_solver_that_warns_and_raises(monkeypatch):
    def failing(self, **options):
        np.log(np.zeros(1))
        raise cp.SolverError("broken")

    monkeypatch.setattr(cp.Problem, "solve", failing)
    result = declare(dm.total_variation)[0].solve()
    assert result.status == "unverified" and "failed (SolverError)" in str(result)


def test_a_time_limit_stops_the_search(monkeypatch):
    calls, later = [], time.monotonic() + 1e6
    monkeypatch.setattr(cp.Problem, "solve", lambda *_, **__: calls.append(1))
    monkeypatch.setattr("divmin.solve.attempt.time.monotonic", lambda: later)
    result = declare()[0].solve(time_limit=5)
    assert (result.status, calls) == ("unverified", []) and "Raise time_limit" in str(result)


def test_a_problem_that_is_too_large_is_refused_with_the_alternative():
    problem, _ = declare()
    with pytest.raises(dm.ModelError, match='limit of 100 .* method="newton", or raise max_size'):
        problem.solve(method="conic", max_size=100)
    assert problem.solve(method="conic", max_size=1000).status == "verified"
    with pytest.raises(dm.ModelError, match="not smooth"):
        declare(dm.total_variation)[0].solve(method="newton")
