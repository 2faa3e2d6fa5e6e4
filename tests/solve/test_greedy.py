"""Algorithm 1: its answers, its radius, Theorem 20's bound, and what it refuses."""

import numpy as np
import pytest

import divmin as dm
from tests.catalogue import DIVERGENCES, NORMS, instance


def penalised(seed=0, weight=5.0, divergence=dm.kl, length=dm.norm, k=2):
    F, q, b = instance(seed)
    p = dm.Distribution(len(q))
    penalty = weight * length(p.expect(F) - b) ** k
    return dm.Problem(divergence(p, q) + penalty), penalty, F, q, b


def agrees(problem):
    result, best = problem.solve(method="greedy"), problem.solve(method="conic").value
    trace = result.trace
    assert (
        result.status == "verified" and result.method == "greedy" and "Newton" not in result.summary(log=True)
    )
    assert result.value == pytest.approx(best, abs=2e-7)
    assert np.all(best - trace["dual"] <= trace["bound"] + 1e-12) and np.isfinite(trace["bound"].iloc[-1])
    assert np.all(np.diff(trace["dual"]) >= -1e-12)
    return result


@pytest.mark.parametrize("seed", range(6))
def test_the_error_is_under_the_bound_of_theorem_20(seed):
    problem, penalty, F, q, b = penalised(seed, weight := 2.0**seed)
    result, lam = agrees(problem), 1 / (4 * weight)
    trace, radius = result.trace, result.trace["radius"].iloc[0]
    assert radius == pytest.approx(np.linalg.norm(q @ F - b) / (2 * lam))
    assert np.linalg.norm(result[penalty]) <= radius <= dm.bounds.stability(result, penalty, 0).radius
    M = ((F**2).sum(axis=1).max() + 2 * lam) * (2 * radius) ** 2
    assert np.all(trace["curvature"] <= M)
    assert np.all((result.value - trace["dual"] <= 2 * M / (trace.index + 2))[1:])
    assert np.all(trace["gap"].iloc[:-1] > 1e-8) and trace["gap"].iloc[-1] <= 1e-7  # It stops at tol/10.


@pytest.mark.parametrize(
    "name", [name for name in DIVERGENCES if name not in ("total_variation", "mahalanobis")]
)
def test_every_smooth_divergence(name):
    agrees(penalised(divergence=DIVERGENCES[name][0], weight=1.0)[0])


@pytest.mark.parametrize("k", [1.5, 2, 3])
@pytest.mark.parametrize("name", ["l1.5", "l3", "weighted", "mahalanobis", "singular"])
def test_every_smooth_norm(name, k):
    agrees(penalised(length=NORMS[name][0], k=k, weight=1.0)[0])


def test_equalities_get_a_radius_that_grows_until_it_holds_the_optimum():
    p = dm.Distribution([0, 1, 2])
    mean = p.expect(lambda t: t) == (1e3 + 2e6) / (1 + 1e3 + 1e6)
    result = agrees(dm.Problem(dm.kl(p), [mean]))
    assert result[mean] == pytest.approx(np.log(1e3), abs=1e-3) and result.trace["radius"].nunique() > 1


def test_several_blocks():
    F, q, b = instance()
    p = dm.Distribution(len(q))
    penalties = 3 * dm.norm(p.expect(F[:, :2]) - b[:2]) ** 2 + dm.norm(p.expect(F[:, 2]) - b[2]) ** 3
    agrees(dm.Problem(dm.kl(p, q) + penalties + 1))
    agrees(dm.Problem(dm.kl(p, q) + penalties, [p.expect(F[:, 3]) == b[3]]))
    agrees(dm.models.logistic(F, np.arange(12) % 2))


def test_a_run_that_is_cut_short_claims_nothing_and_keeps_its_trace():
    problem = penalised(weight=50.0)[0]
    result = problem.solve(method="greedy", max_steps=2)
    assert result.status == "unverified" and len(result.trace) == 3 and "max_steps" in str(result)
    cramped = problem.solve(method="greedy", radius=1e-3, max_steps=50)
    assert cramped.status == "unverified" and np.isinf(cramped.trace["bound"]).all()
    with pytest.raises(dm.ModelError, match="max_steps"):
        problem.solve(method="greedy", max_step=2)
    with pytest.raises(dm.NoSolutionError, match="greedy"):
        _ = problem.solve().trace


def test_an_infeasible_problem_is_reported():
    p = dm.Distribution([0, 1])
    assert dm.Problem(dm.kl(p), [p.expect(lambda t: t) == 2]).solve(method="greedy").status == "infeasible"


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (lambda p, r: (dm.kl(p), [dm.norm(r) <= 0.1]), "‖φ‖₂ has a kink at 0"),
        (lambda p, r: (dm.kl(p) + dm.norm(r, "inf") ** 2, []), "kinks at the corners"),
        (lambda p, r: (dm.kl(p) + dm.norm(r), []), "not smooth"),
        (lambda p, r: (dm.kl(p), [r <= 0]), "not smooth"),
        (lambda p, r: (dm.total_variation(p) + dm.norm(r) ** 2, []), "not smooth"),
    ],
)
def test_a_dual_that_is_not_smooth_is_refused(declare, reason):
    F, q, b = instance()
    p = dm.Distribution(len(q))
    with pytest.raises(dm.ModelError, match=reason):
        dm.Problem(*declare(p, p.expect(F) - b)).solve(method="greedy")
