"""Right duals in other variables are recognised, and near misses of them are not."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm

RNG = np.random.default_rng(7)
LOSS, PRIOR = RNG.standard_normal(4), RNG.dirichlet(np.full(4, 5))
COST, SOURCE, SINK = RNG.random((3, 3)), *RNG.dirichlet(np.full(3, 5), 2)
FACES, OFFSETS = np.vstack([RNG.standard_normal((2, 2)), np.eye(2), -np.eye(2)]), 1 + RNG.random(6)
POINTS, RESPONSES = RNG.standard_normal((5, 2)), RNG.standard_normal(5)
CENTRED = POINTS - POINTS.mean(axis=0) + 0.02


def maximise(objective, *constraints):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def kl_ball(loss=LOSS, q=PRIOR, rho=0.2):
    p = cp.Variable(4)
    return maximise(loss @ p, cp.sum(cp.rel_entr(p, q)) <= rho, cp.sum(p) == 1)


def entropic_value_at_risk(loss=LOSS, q=PRIOR, rho=0.2):
    t = cp.Variable(pos=True, name="t")
    return minimise((cp.log(q @ cp.exp(t * loss)) + rho) / t)


def pearson_ball(loss=LOSS, q=PRIOR, rho=0.1):
    p = cp.Variable(4, nonneg=True)
    return maximise(loss @ p, cp.sum(cp.square(p - q) / q) <= rho, cp.sum(p) == 1)


def deviation_above(loss=LOSS, q=PRIOR, rho=0.1, cut=cp.pos):
    eta = cp.Variable(name="eta")
    return minimise(eta + np.sqrt(1 + rho) * cp.norm(cp.multiply(np.sqrt(q), cut(loss - eta))))


def entropic_transport():
    plan = cp.Variable((3, 3))
    cost = cp.sum(cp.multiply(COST, plan)) - 0.37 * cp.sum(cp.entr(plan) + plan)
    return minimise(cost, cp.sum(plan, axis=1) == SOURCE, cp.sum(plan, axis=0) == SINK)


def sinkhorn():
    u, v = cp.Variable(3, pos=True, name="u"), cp.Variable(3, pos=True, name="v")
    return maximise(0.37 * (SOURCE @ cp.log(u) + SINK @ cp.log(v) - u @ (np.exp(-COST / 0.37) @ v)))


def transport_with_mass_maximised_out():
    f, g = cp.Variable(3), cp.Variable(3)
    return maximise(
        SOURCE @ f + SINK @ g - 0.37 * cp.log_sum_exp((f[:, None] + g[None, :] - COST) / 0.37) - 0.37
    )


def analytic_centre():
    return minimise(-cp.sum(cp.log(OFFSETS - FACES @ cp.Variable(2))))


def normalised_centre(constant=None):
    nu = cp.Variable(6, name="nu")
    constant = 6 * np.log(6) if constant is None else constant
    return maximise(cp.sum(cp.log(nu)) + constant, FACES.T @ nu == 0, OFFSETS @ nu == 1)


def homogeneous_centre():
    nu = cp.Variable(6, pos=True, name="nu")
    return maximise(cp.sum(cp.log(nu)) - 6 * cp.log(OFFSETS @ nu / 6), FACES.T @ nu == 0)


def support_vector_regression():
    w, b = cp.Variable(2), cp.Variable()
    return minimise(cp.sum_squares(w) / 2 + 2 * cp.sum(cp.pos(cp.abs(POINTS @ w + b - RESPONSES) - 0.2)))


def regression_with_two_slacks():
    up, down = cp.Variable(5, nonneg=True), cp.Variable(5, nonneg=True)
    gain = RESPONSES @ (up - down) - 0.2 * cp.sum(up + down) - cp.sum_squares(POINTS.T @ (up - down)) / 2
    return maximise(gain, cp.sum(up - down) == 0, up <= 2, down <= 2)


def rows_one_by_one():
    x = cp.Variable(3, nonneg=True)
    rows = x[0] + x[1] + 2 * x[2] <= 10, x[0] - x[1] >= -2, x[0] + x[2] == 3
    return maximise(np.array([3, 1, 4]) @ x, *rows)


def prices_as_one_vector():
    y = cp.Variable(3, name="y")
    rows = cp.sum(y) >= 3, y[0] - y[1] >= 1, 2 * y[0] + y[2] >= 4
    return minimise(np.array([10, -2, 3]) @ y, *rows, y[0] >= 0, y[1] <= 0)


def empirical_likelihood():
    p = cp.Variable(5)
    return maximise(cp.sum(cp.log(5 * p)), cp.sum(p) == 1, CENTRED.T @ p == 0)


def owen():
    return minimise(-cp.sum(cp.log(1 + CENTRED @ cp.Variable(2, name="t"))))


PAIRS = [
    (empirical_likelihood, owen, "the scale of"),
    (kl_ball, entropic_value_at_risk, "1/t"),
    (pearson_ball, deviation_above, ""),
    (entropic_transport, sinkhorn, "0.37 * log("),
    (entropic_transport, transport_with_mass_maximised_out, "optimised out"),
    (analytic_centre, normalised_centre, "the scale of nu"),
    (analytic_centre, homogeneous_centre, "the scale of nu"),
    (support_vector_regression, regression_with_two_slacks, ""),
    (rows_one_by_one, prices_as_one_vector, ""),
]


@pytest.mark.parametrize("primal, dual, words", PAIRS, ids=[dual.__name__ for _, dual, _ in PAIRS])
def test_the_map_is_found_and_named(primal, dual, words):
    check = dm.check_dual(primal(), dual())
    assert check.status in ("correct", "equivalent") and words in " ".join(check.conventions), str(check)


def test_a_constant_lost_in_scaling_is_a_constant():
    check = dm.check_dual(analytic_centre(), normalised_centre(constant=0))
    assert [(each.kind, each.amount) for each in check.findings] == [
        ("constant", pytest.approx(-6 * np.log(6)))
    ]
    assert check.mended.solve("CLARABEL") == pytest.approx(check.optimum, rel=1e-5)


def test_a_rayleigh_quotient_is_not_called_wrong_for_exceeding_the_lagrange_dual():
    x, nu, b = cp.Variable(5), cp.Variable(2), RESPONSES[:2]
    primal = minimise(cp.sum_squares(x), POINTS.T @ x == b)
    check = dm.check_dual(primal, maximise(cp.square(b @ nu) / cp.sum_squares(POINTS @ nu)))
    assert check.status in ("equivalent", "inconclusive")


def test_a_dual_that_is_right_only_for_small_balls_is_refused():
    def variance_bound(loss, q, rho):
        return deviation_above(loss, q, rho, cut=lambda x: x)

    data = {"loss": LOSS, "q": PRIOR, "rho": 0.01}
    assert variance_bound(**data).solve("CLARABEL") == pytest.approx(pearson_ball(**data).solve("CLARABEL"))
    assert dm.check_dual(pearson_ball(**data), variance_bound(**data)).status in ("loose", "inconclusive")
    assert dm.check_dual(pearson_ball, variance_bound, data=data).status == "loose"


def test_a_bound_that_is_tight_only_for_this_radius_is_not_accepted():
    p, lam, eta = cp.Variable(4, nonneg=True), cp.Variable(nonneg=True), cp.Variable()
    primal = maximise(LOSS @ p, cp.norm1(p - PRIOR) <= 0.01, cp.sum(p) == 1)
    check = dm.check_dual(primal, minimise(0.01 * lam + eta + PRIOR @ (LOSS - eta), cp.abs(LOSS - eta) <= lam))
    assert check.candidate_optimum == pytest.approx(check.optimum) and check.status in ("loose", "inconclusive")


def test_a_slip_that_hides_the_map_is_still_named():
    f, g = cp.Variable(3, name="f"), cp.Variable(3, name="g")
    mass = cp.sum(cp.multiply(np.exp(-COST / 0.37), cp.exp(f[:, None] + g[None, :])))
    check = dm.check_dual(entropic_transport(), maximise(0.37 * (SINK @ g - SOURCE @ f - mass)))
    assert [each.kind for each in check.findings] == ["sign"] and check.status == "wrong"
    assert check.mended.solve("CLARABEL") == pytest.approx(check.optimum, rel=1e-5)


def test_a_printed_dual_holds_where_its_multiplier_tends_to_zero():
    def printed(loss, q, rho):
        lam, eta = cp.Variable(pos=True), cp.Variable()
        return minimise(eta + rho * lam + lam * (q @ (cp.exp((loss - eta) / lam) - 1)))

    assert dm.check_dual(kl_ball(rho=23), printed(LOSS, PRIOR, 23)).status not in ("wrong", "loose")
    assert dm.check_dual(kl_ball, printed, data={"loss": LOSS, "q": PRIOR, "rho": 0.2}).status == "correct"


def test_a_forgotten_transpose_is_found_although_the_value_of_the_game_is_right():
    payoff, x, y = np.array([[2.0, -3], [-1, 5]]), cp.Variable(2, nonneg=True), cp.Variable(2, nonneg=True)
    primal = minimise(cp.max(payoff @ x), cp.sum(x) == 1)
    check = dm.check_dual(primal, maximise(cp.min(payoff @ y), cp.sum(y) == 1))
    assert check.candidate_optimum == pytest.approx(7 / 11) == check.optimum and check.status == "wrong"
    assert list(map(str, check.findings)) == ["In min(payoff @ y), payoff must be transposed."]


def test_a_ball_of_the_language_is_matched_through_its_normaliser():
    p, eta = dm.Distribution(4), cp.Variable(name="eta")
    ball = dm.Problem(dm.Maximize(p.expect(LOSS)), [dm.reverse_kl(p, PRIOR) <= 0.1])
    check = ball.check_dual(minimise(eta - np.exp(-0.1) * cp.exp(PRIOR @ cp.log(eta - LOSS))))
    assert check.status == "equivalent" and "is your eta" in check.conventions[0], str(check)


def test_duffins_product_form_of_a_geometric_program():
    powers, weights = POINTS - POINTS.mean(axis=0), 1 + OFFSETS[:5]
    primal, delta = minimise(weights @ cp.exp(powers @ cp.Variable(2))), cp.Variable(5, name="delta")
    product = cp.exp(np.log(weights) @ delta + cp.sum(cp.entr(delta)))
    normal, doubled = (
        dm.check_dual(primal, maximise(product, cp.sum(delta) == total, powers.T @ delta == 0))
        for total in (1, 2)
    )
    assert normal.status == "equivalent" and "the scale of delta" in " ".join(normal.conventions)
    assert doubled.status not in ("correct", "equivalent")


def test_potentials_that_are_not_unique_get_no_shift():
    g = cp.Variable(3, name="g")
    softmin = -0.37 * cp.log_sum_exp((g[None, :] - COST) / 0.37, axis=1)
    semidual = maximise(SINK @ g + SOURCE @ (softmin + 0.37 * (np.log(SOURCE) - 1)))
    check = dm.check_dual(entropic_transport(), semidual)
    assert check.status == "equivalent" and not any(
        "g +" in each or "g -" in each for each in check.conventions
    )


@pytest.mark.parametrize(
    ("square", "cut", "kind"),
    [(2.6, cp.pos, "factor"), (0.8, cp.pos, "factor"), (1.8, lambda x: x, "conjugate")],
)
def test_a_slip_is_mended_in_a_dual_that_keeps_one_multiplier(square, cut, kind):
    """The worst mean in a χ² ball of radius ρ is the least √(1 + ρ) √E(l − η)₊² + η."""
    loss, p, eta = np.array([-1, 0, 0.5, 2, 4, -3]), dm.Distribution(6), cp.Variable()
    ball = dm.Problem(dm.Maximize(p.expect(loss)), [dm.pearson(p) <= 0.8])
    check = dm.check_dual(ball, minimise(square**0.5 * cp.sqrt(cp.mean(cp.square(cut(loss - eta)))) + eta))
    (finding,) = check.findings
    assert finding.kind == kind and check.status == ("wrong" if square < 1.8 else "loose")
    assert finding.amount == (pytest.approx((square / 1.8) ** 0.5, rel=1e-4) if kind == "factor" else None)
    assert dm.check_dual(ball, check.mended).status == "equivalent"
