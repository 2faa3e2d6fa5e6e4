"""Couplings: transport against POT and against primals written by hand, and how input is read."""

import tracemalloc

import cvxpy as cp
import numpy as np
import ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import kl_div, rel_entr

import divmin as dm

INF = np.inf


def clouds(m, n, seed=0):
    """Squared distances between random points of the unit square, and a distribution on each side."""
    rng = np.random.default_rng(seed)
    x, y = rng.random((m, 2)), rng.random((n, 2))
    return ((x[:, None] - y) ** 2).sum(axis=2), rng.dirichlet(np.full(m, 5.0)), rng.dirichlet(np.full(n, 5.0))


def transport(C, a, b, kappa=0.0, q=None, divergence=dm.kl, mass=1):
    """The problem, its plan and its two constraints."""
    P = dm.Coupling(*np.shape(C), mass=mass)
    margins = [P.marginal(0) == a, P.marginal(1) == b]
    return dm.Problem(P.total(C) + kappa * divergence(P, q) if kappa else P.total(C), margins), P, margins


def verified(problem, **options):
    result = problem.solve(**options)
    assert result.status == "verified", result
    return result


C, A, B = clouds(3, 4)


@pytest.mark.parametrize("kappa", [1, 0.1, 0.01, 1e-3, 1e-4])
def test_entropic_transport_agrees_with_pot(kappa):
    cost, a, b = clouds(6, 8)
    q, plan = np.outer(a, b), ot.sinkhorn(a, b, cost, kappa, "sinkhorn_log", numItermax=100_000, stopThr=1e-10)
    problem, P, (rows, columns) = transport(cost, a, b, kappa, q)
    for method in "conic", "newton":
        result = verified(problem, method=method)
        assert_allclose(result[P], plan, atol=1e-7)
        assert result.value == pytest.approx((cost * plan).sum() + kappa * rel_entr(plan, q).sum())
        assert_allclose(q * np.exp((result[rows][:, None] + result[columns] - cost) / kappa), plan, atol=1e-6)


def test_a_large_plan_agrees_with_pot_and_is_small_in_memory():
    cost, a, b = clouds(1000, 1000)
    verified(transport(C, A, B, 0.1)[0], method="newton")  # Imports are no part of the count.
    tracemalloc.start()
    try:
        problem, P, _ = transport(cost, a, b, 0.02, np.outer(a, b))
        result = verified(problem)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= 6 * cost.nbytes
    assert_allclose(result[P], ot.sinkhorn(a, b, cost, 0.02, stopThr=1e-13), rtol=1e-6)


@pytest.mark.parametrize("kind, tables", [("exact", 6), ("zeros in the prior", 8), ("forbidden pairs", 9.5)])
def test_the_memory_of_other_large_plans(kind, tables):
    cost, a, b = clouds(1000, 1000)
    is_out, prior = np.random.default_rng(0).random(cost.shape) < 0.1, np.outer(a, b)
    cost[is_out & (kind == "forbidden pairs")] = np.inf
    prior[is_out & (kind == "zeros in the prior")] = 0
    verified(transport(C, A, B, 0.1)[0], method="newton")  # Imports are no part of the count.
    tracemalloc.start()
    try:
        verified(transport(cost, a, b, 0 if kind == "exact" else 0.05, prior)[0])
        assert tracemalloc.get_traced_memory()[1] <= tables * cost.nbytes
    finally:
        tracemalloc.stop()


def test_a_large_cost_that_has_changed_is_refused():
    cost, a, b = clouds(500, 1000)
    problem = transport(cost, a, b, 0.1)[0]
    cost[3, 4] += 1
    with pytest.raises(dm.ModelError, match=r"\(500, 1000\) has changed"):
        problem.solve()


def bell(n, centre, width):
    weights = np.exp(-(((np.linspace(0, 1, n) - centre) / width) ** 2) / 2)
    return weights / weights.sum()


def exact_cases():
    cost, a, b = clouds(110, 120)
    holes = a * (np.arange(110) % 3 > 0)
    line = np.subtract.outer(np.linspace(0, 1, 110), np.linspace(0, 1, 120)) ** 2
    yield pytest.param(C, A, B, id="small")
    yield pytest.param(cost, a, b, id="sifted")
    yield pytest.param(-cost.T, b, a, id="tall and negative")
    yield pytest.param(np.ceil(2 * cost), a, b, id="ties")
    yield pytest.param(np.where(cost > 0.2, INF, cost), a, b, id="forbidden pairs")
    yield pytest.param(cost, holes / holes.sum(), b, id="empty rows")
    yield pytest.param(line, bell(110, 0.2, 0.05), bell(120, 0.6, 0.05), id="tails of 1e-56")


@pytest.mark.parametrize(("cost", "a", "b"), list(exact_cases()))
def test_exact_transport_agrees_with_pot_and_its_multipliers_are_potentials(cost, a, b):
    problem, P, (rows, columns) = transport(cost, a, b)
    result = verified(problem)
    assert result.value == pytest.approx(ot.emd2(a, b, np.minimum(cost, 100)), rel=1e-9)
    u, v = result[rows], result[columns]
    assert np.all(u[:, None] + v <= cost + 1e-12) and u @ a + v @ b == pytest.approx(result.value)
    assert_allclose(result[P].sum(axis=1), a, rtol=1e-12)


def test_exact_transport_is_not_held_to_the_size_of_a_conic_problem():
    cost, a, b = clouds(110, 120)
    problem = transport(cost, a, b)[0]
    assert verified(problem, max_size=1000).value == pytest.approx(ot.emd2(a, b, cost))
    with pytest.raises(dm.ModelError, match="above the limit"):
        problem.solve(solver="CLARABEL", max_size=1000)


@pytest.mark.parametrize("method", ["conic", "newton"])
def test_marginals_with_faint_tails_on_both_sides_have_an_interior_point(method):
    cost = np.subtract.outer(*[np.linspace(0, 1, 20)] * 2) ** 2
    a, b = bell(20, 0.2, 0.05), bell(20, 0.6, 0.05)
    problem, P, _ = transport(cost, a, b, 0.01)
    plan = ot.sinkhorn(a, b, cost, 0.01, method="sinkhorn_log", stopThr=1e-12)
    assert_allclose(verified(problem, method=method)[P], plan, atol=1e-7)


@pytest.mark.parametrize("method", ["conic", "newton"])
def test_unbalanced_transport_agrees_with_pot(method):
    P, a, b = dm.Coupling(3, 4, mass=None), 2 * A, 0.5 * B
    margins = dm.kl(P.marginal(0), a) + dm.kl(P.marginal(1), b)
    problem = dm.Problem(P.total(C) + 0.1 * dm.kl(P, np.outer(a, b)) + 0.7 * margins)
    plan = ot.unbalanced.sinkhorn_unbalanced(a, b, C, 0.1, 0.7, reg_type="kl", stopThr=1e-14)
    assert_allclose(verified(problem, method=method)[P], plan, atol=1e-7)
    assert "uᵢ + vⱼ − Cᵢⱼ" in str(problem)


@pytest.mark.parametrize(
    ("divergence", "by_hand"),
    [
        (dm.kl, lambda P, q: cp.kl_div(P, q)),
        (dm.pearson, lambda P, q: cp.square(P - q) / q),
        (dm.reverse_kl, lambda P, q: cp.kl_div(q, P)),
    ],
)
def test_the_emitted_pair_agrees_with_a_primal_by_hand(divergence, by_hand):
    P, q = cp.Variable((3, 4), nonneg=True), np.outer(A, B)
    cost = cp.sum(cp.multiply(C, P) + 0.1 * by_hand(P, q))
    value = cp.Problem(cp.Minimize(cost), [cp.sum(P, axis=1) == A, cp.sum(P, axis=0) == B]).solve("CLARABEL")
    problem = transport(C, A, B, 0.1, q, divergence)[0]
    found = verified(problem).value, problem.primal.solve("CLARABEL"), problem.dual.solve("CLARABEL")
    assert_allclose(found, value, rtol=1e-5)


def test_labels_are_matched_in_any_order():
    rows, columns = ["x", "y", "z"], ["p", "q", "r", "s"]
    P = dm.Coupling(rows, columns)
    cost = pd.DataFrame(C, rows, columns).iloc[[2, 0, 1], [3, 1, 0, 2]]
    margins = [
        P.marginal(0) == pd.Series(A, rows)[::-1],
        P.marginal(1) == pd.Series(B, columns)[::-1].to_dict(),
    ]
    result = verified(dm.Problem(P.expect(cost), margins))
    pd.testing.assert_frame_equal(result[P], pd.DataFrame(ot.emd(A, B, C), rows, columns))
    assert list(result[margins[1]].index) == columns
    assert result[P["z", "p"]] == result[P].loc["z", "p"]


@pytest.mark.parametrize("method", ["conic", "newton"])
def test_a_zero_marginal_is_an_edge_only_where_the_prior_has_mass(method):
    a, b, live = np.array([0.5, 0, 0.5]), np.array([0, 0.2, 0.3, 0.5]), np.ix_([0, 2], [1, 2, 3])
    plan = np.zeros((3, 4))
    plan[live] = ot.sinkhorn(a[[0, 2]], b[1:], C[live], 0.1, stopThr=1e-13)
    for q, status in (np.outer(a, b), "verified"), (None, "degenerate"):
        problem, P, _ = transport(C, a, b, 0.1, q)
        result = problem.solve(method=method)
        assert result.status == status
        assert_allclose(result[P], plan, atol=1e-7)


@pytest.mark.parametrize("method", ["conic", "newton"])
def test_a_forbidden_pair_has_no_mass_and_its_prior_still_counts(method):
    cost = C.copy()
    cost[0, 1] = cost[2, 2] = INF
    problem, P, _ = transport(cost, A, B, 0.1)
    result, plan = verified(problem, method=method), ot.sinkhorn(A, B, cost, 0.1, stopThr=1e-13)
    assert result[P][0, 1] == result[P][2, 2] == 0
    assert result.value == pytest.approx((C * plan).sum() + 0.1 * kl_div(plan, 1 / 12).sum())


PATTERN = np.array([[0, INF, INF], [0, INF, INF], [1, 2, 3]])


@pytest.mark.parametrize("kappa", [0, 0.1])
@pytest.mark.parametrize(
    ("cost", "a", "b", "said"),
    [
        (
            PATTERN,
            [0.3, 0.3, 0.4],
            [0.5, 0.25, 0.25],
            "1[1] sum to 0.6, and those of constraint 2[0] sum to 0.5",
        ),
        ([[INF, INF], [1, 2]], [0.5, 0.5], [0.5, 0.5], "constraint 1[0] has target 0.5, but no point has it"),
        (C, A, 1.1 * B, "The margins have different totals"),
        (C, A, (1 + 2e-13) * B, "sum to 1.0000000000"),
    ],
)
def test_an_infeasible_transport_says_why(cost, a, b, said, kappa):
    result = transport(cost, a, b, kappa)[0].solve()
    assert result.status == "infeasible" and said in str(result.qualification)


def test_a_pattern_that_is_only_just_feasible_forces_a_pair_to_zero():
    result = transport(PATTERN, [0.25, 0.25, 0.5], [0.5, 0.25, 0.25], 0.1)[0].solve()
    assert (result.status, result.qualification.forced) == ("degenerate", ((2, 0),))


def test_partial_transport_agrees_with_pot():
    P = dm.Coupling(3, 4, mass=0.6)
    result = verified(dm.Problem(P.total(C), [P.marginal(0) <= A, P.marginal(1) <= B]))
    assert result.value == pytest.approx(ot.partial.partial_wasserstein2(A, B, C, 0.6))


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda P: P.total(C.T), "Transpose it"),
        (lambda P: P.total(np.where(np.eye(3, 4, 1), np.nan, C)), r"nan at the pair \(0, 1\)"),
        (lambda P: P.total(np.full((3, 4), INF)), "infinite for every pair"),
        (lambda P: dm.Problem(dm.Maximize(P.total(np.where(np.eye(3, 4), INF, C)))), "forbids a pair only"),
        (lambda P: P.marginal(2), "The axis is 2"),
        (lambda P: P.marginal(0) == B, "has shape"),
        (lambda P: dm.Coupling(3, 4, mass=2).expect(C), "P.total"),
        (lambda P: dm.Coupling(3, 4, mass=0), "positive total"),
    ],
)
def test_bad_input_is_refused(declare, said):
    with pytest.raises(dm.ModelError, match=said):
        declare(dm.Coupling(3, 4))


@pytest.mark.parametrize(("style", "sum_"), [("fenchel", "φ₁ᵢ + φ₂ⱼ"), ("lagrange", "νᵢ + ηⱼ")])
def test_the_derivation_reaches_the_textbook_duals(style, sum_):
    assert f"{sum_} ≤ Cᵢⱼ" in str(transport(C, A, B)[0].derivation(style=style))
    assert f"Pᵢⱼ = qᵢⱼ exp(5 ({sum_} − Cᵢⱼ))" in str(transport(C, A, B, 0.2)[0].derivation(style=style))


def test_a_dual_by_hand_is_checked():
    u, v, q = cp.Variable(3), cp.Variable(4), np.outer(A, B)
    scores = cp.outer(u, np.ones(4)) + cp.outer(np.ones(3), v) - C
    bound = A @ u + B @ v - 0.2 * cp.sum(cp.multiply(q, cp.exp(scores / 0.2)))
    problem = transport(C, A, B, 0.2, q)[0]
    assert problem.check_dual(cp.Problem(cp.Maximize(bound + 0.2))).status == "correct"
    assert [each.kind for each in problem.check_dual(cp.Problem(cp.Maximize(bound))).findings] == ["constant"]


def test_the_heat_map_has_the_plan_and_its_labels():
    P = dm.Coupling(["x", "y", "z"], 4)
    result = verified(dm.Problem(P.expect(C), [P.marginal(0) == A, P.marginal(1) == B]))
    for ax in dm.plots.heatmap(result), dm.plots.weights(result):
        assert_allclose(ax.images[0].get_array(), ot.emd(A, B, C), atol=1e-12)
        assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "y", "z"]
    with pytest.raises(dm.ModelError, match="needs a Coupling"):
        dm.plots.heatmap(dm.Problem(dm.kl(dm.Distribution(3))).solve())
