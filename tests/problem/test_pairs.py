"""Every divergence with every norm: the emitted pair, the verified result and its multipliers."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from tests.catalogue import DIVERGENCES, NORMS, instance

F, Q, B = instance()


def declare(divergence, norm, b=B, unknown=dm.Distribution):
    p = unknown(len(Q))
    start = Q if divergence != "neg_entropy" else np.full(len(Q), 1 / len(Q))
    eps = 0.3 * NORMS[norm][1](start @ F - B)
    ball = NORMS[norm][0](F.T @ p - b) <= eps
    return dm.Problem(DIVERGENCES[divergence][0](p, Q), [ball]), p, ball, eps


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_every_divergence_with_every_norm(divergence, norm):
    problem, p, ball, eps = declare(divergence, norm)
    result = problem.solve()
    assert result.status == "verified"
    assert result.value == pytest.approx(DIVERGENCES[divergence][1](result[p], Q), abs=1e-9)
    assert NORMS[norm][1](result[p] @ F - B) == pytest.approx(eps, rel=1e-5)
    for side in problem.primal, problem.dual:
        assert side.solve("CLARABEL") == pytest.approx(result.value, rel=1e-5, abs=2e-6)

    shift = 1e-4 * np.array([1, -2, 0.5, 1.5])
    up, down = (declare(divergence, norm, B + sign * shift)[0].solve().value for sign in (1, -1))
    assert (up - down) / 2 == pytest.approx(result[ball] @ shift, rel=2e-3, abs=1e-9)


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize(
    "unknown",
    [dm.Measure, lambda n: dm.Measure(n, mass=1.2), lambda n: dm.Distribution(n, lower=0.05, upper=0.12)],
    ids=["free mass", "given mass", "bounds"],
)
def test_other_unknowns(divergence, unknown):
    problem, p, _, _ = declare(divergence, "l2", unknown=unknown)
    result = problem.solve()
    assert result.status == "verified"
    assert result.value == pytest.approx(DIVERGENCES[divergence][1](result[p], Q), abs=1e-9)
    for side in problem.primal, problem.dual:
        assert side.solve("CLARABEL") == pytest.approx(result.value, rel=1e-5, abs=2e-6)


@pytest.mark.parametrize("k", [1, 1.5, 2, 3])
def test_a_mixed_problem_matches_a_primal_written_by_hand(k):
    weights, cost = np.linspace(0.5, 2, 12), np.linspace(0, 0.2, 12)
    p = dm.Distribution(12, upper=0.125)
    m = p.expect(F)
    objective = 2 * dm.kl(p, Q, weights=weights) + 0.7 * dm.norm(m[[0, 1]] - B[:2], 3) ** k + cost @ p + 1
    result = dm.Problem(objective, [m[2] >= B[2], abs(m[[3]] - B[3:]) <= [0.01], m[0] <= 5]).solve()

    x = cp.Variable(12)
    z = F.T @ x
    hand = 2 * weights @ cp.kl_div(x, Q) + 0.7 * cp.power(cp.norm(z[:2] - B[:2], 3), k) + cost @ x + 1
    conditions = [cp.sum(x) == 1, x <= 0.125, z[2] >= B[2], cp.abs(z[3] - B[3]) <= 0.01]
    assert result.status == "verified"
    assert result.value == pytest.approx(cp.Problem(cp.Minimize(hand), conditions).solve("CLARABEL"), abs=1e-6)
    assert result[p] == pytest.approx(x.value, abs=1e-4)


def test_a_sum_of_divergences_on_two_unknowns():
    p, r = dm.Distribution(12), dm.Measure(12, name="r")
    objective = dm.kl(p, Q) + dm.pearson(p) + dm.hellinger(r, Q[::-1])
    result = dm.Problem(objective, [p.expect(F) - r.total(F) == B]).solve()
    x, y = cp.Variable(12), cp.Variable(12)
    hand = cp.sum(cp.rel_entr(x, Q) + 12 * (x - 1 / 12) ** 2 + y + Q[::-1]) - 2 * Q[::-1] ** 0.5 @ cp.sqrt(y)
    value = cp.Problem(cp.Minimize(hand), [cp.sum(x) == 1, F.T @ (x - y) == B]).solve("CLARABEL")
    assert (result.status, result.value) == ("verified", pytest.approx(value, abs=1e-6))


def test_least_norm_solution_of_a_linear_system():
    x = dm.Vector(12)
    result = dm.Problem(dm.norm(x) ** 2, [F.T @ x == B]).solve()
    assert result.status == "verified"
    assert result[x] == pytest.approx(np.linalg.pinv(F.T) @ B, abs=1e-7)


@pytest.mark.parametrize("order", [0.5, 1, 2.5])
@pytest.mark.parametrize("degree", [1, 0.4, 2])
def test_renyi_and_sharma_mittal(order, degree):
    def solved(b):
        p = dm.Distribution(12)
        target = p.expect(F[:, 0]) == b
        objective = (
            dm.renyi(p, Q, order=order) if degree == 1 else dm.sharma_mittal(p, Q, order=order, degree=degree)
        )
        result = dm.Problem(objective, [target]).solve()
        return result.value, result[p], result[target]

    value, p, phi = solved(B[0])
    R = p @ np.log(p / Q) if order == 1 else np.log(p**order @ Q ** (1 - order)) / (order - 1)
    assert value == pytest.approx(R if degree == 1 else np.expm1((degree - 1) * R) / (degree - 1))
    assert phi == pytest.approx((solved(B[0] + 1e-5)[0] - solved(B[0] - 1e-5)[0]) / 2e-5, rel=1e-5)


@pytest.mark.parametrize(
    "divergence, reaches",
    [
        (dm.kl, False),
        (dm.pearson, False),
        (dm.reverse_kl, True),
        (dm.hellinger, True),
        (dm.total_variation, True),
    ],
)
def test_a_point_with_no_prior_weight_carries_mass_only_if_the_slope_is_finite(divergence, reaches):
    p = dm.Distribution([0, 1, 2])
    problem = dm.Problem(divergence(p, [0.5, 0.5, 0]), [p.expect(lambda t: t) == 1.5])
    result = problem.solve()
    assert result.status == ("verified" if reaches else "infeasible")
    if reaches:
        assert result[p][2] >= 0.5 - 1e-8
        assert [side.solve("CLARABEL") for side in (problem.primal, problem.dual)] == pytest.approx(
            [result.value] * 2, abs=1e-6
        )


def test_a_parameter_radius_reaches_both_sides_and_each_solve():
    eps = cp.Parameter(nonneg=True)
    p = dm.Distribution(2)
    ball = dm.norm(p.expect([0, 1]) - 1) <= eps
    problem = dm.Problem(dm.kl(p), [ball])
    for eps.value in 0.25, 0.4:
        exact = np.log(2) + eps.value * np.log(eps.value) + (1 - eps.value) * np.log(1 - eps.value)
        values = [problem.solve().value, problem.primal.solve(), problem.dual.solve()]
        assert values == pytest.approx([exact] * 3, abs=1e-5)
    assert [result[p][0] for result in problem.path(ball, [0.1, 0.2])] == pytest.approx([0.1, 0.2])
