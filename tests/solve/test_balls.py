"""The verdicts on divergence balls, and Newton's method under one."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.special import rel_entr, softmax

import divmin as dm
from divmin.problem.kkt import kkt_table
from divmin.verify import Checker, PrimalPoint
from tests.language.test_balls import FEATURE, LOSSES, PRIOR, by_hand, entropic_risk

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMOOTH = {
    "kl": dm.kl,
    "reverse kl": dm.reverse_kl,
    "pearson": dm.pearson,
    "hellinger": dm.hellinger,
    "jensen-shannon": dm.jensen_shannon,
    "euclidean": dm.squared_euclidean,
    "itakura-saito": dm.itakura_saito,
    "fermi-dirac": dm.fermi_dirac,
    "logit": partial(dm.bounded_logit, lower=0.1, upper=3),
    "renyi": partial(dm.renyi, order=2),
}
every = pytest.mark.parametrize("divergence", SMOOTH.values(), ids=list(SMOOTH))


def worst(constraints, **options):
    """The result for the greatest mean loss, and the first constraint."""
    p = dm.Distribution(5)
    listed = constraints(p)
    return dm.Problem(dm.Maximize(p.expect(LOSSES)), listed).solve(**options), listed[0]


@every
def test_a_ball_of_radius_zero_is_tangent(divergence):
    result, _ = worst(lambda p: [divergence(p, PRIOR) <= 0])
    assert (result.status, result.qualification.status) == ("degenerate", "tangent")
    assert result.value == pytest.approx(PRIOR @ LOSSES) and result.qualification.min_eps == 0
    assert "Any larger ρ" in " ".join(str(result).split())


@every
def test_rounding_at_the_centre_of_a_ball_of_radius_zero_is_no_room(divergence):
    result, _ = worst(lambda p: [divergence(p, PRIOR) <= 0])
    (x,), checker = result.outcome.form.variables, Checker(result.outcome.form)
    for steps in np.random.default_rng(0).integers(-2, 3, (30, 5)):
        assert not checker.interior({x: PRIOR + steps * np.spacing(PRIOR)}).qualification.holds


def test_a_polyhedral_ball_needs_no_room():
    result, _ = worst(lambda p: [dm.total_variation(p, PRIOR) <= 0])
    assert result.status == "verified" and result.value == pytest.approx(PRIOR @ LOSSES)


@pytest.mark.parametrize("method", ["conic", "newton"])
@pytest.mark.parametrize("divergence", [dm.kl, dm.pearson, dm.hellinger])
def test_an_idle_ball_has_no_price(divergence, method):
    result, ball = worst(lambda p: [divergence(p, PRIOR) <= 1e4, p.expect(FEATURE) == 0], method=method)
    assert result.status == "verified" and result[ball] == 0
    assert result.value == pytest.approx(4 * 4 / 7)


def test_a_tiny_ball_moves_the_mean_by_its_root():
    result, _ = worst(lambda p: [dm.jensen_shannon(p) <= 1e-10])
    assert result.status == "verified"
    assert result.value - LOSSES.mean() == pytest.approx(8e-10**0.5 * LOSSES.std(), rel=1e-3)


@pytest.mark.parametrize("method", ["conic", "newton"])
def test_a_ball_that_is_too_small_tells_the_least_radius(method):
    x = cp.Variable(5)
    least = by_hand(cp.Minimize(cp.sum(cp.rel_entr(x, PRIOR))), [cp.sum(x) == 1, FEATURE @ x == 0.6])
    result, _ = worst(lambda p: [2 * dm.kl(p, PRIOR) <= 1e-3, p.expect(FEATURE) == 0.6], method=method)
    assert result.status == "infeasible" and result.value == -np.inf
    assert result.qualification.min_eps == pytest.approx(2 * least, rel=1e-5)
    assert "the bound on the divergence in constraint 1, constraint 2" in str(result.qualification)


def test_two_balls_that_do_not_meet():
    result, _ = worst(lambda p: [dm.kl(p, PRIOR) <= 1e-3, dm.hellinger(p, PRIOR[::-1]) <= 1e-3])
    assert result.status == "infeasible"


@pytest.mark.parametrize(
    "divergence, status, qualification",
    [
        (dm.kl, "degenerate", "boundary"),
        (dm.pearson, "verified", "relative"),
        (dm.reverse_kl, "infeasible", "weakly_infeasible"),
    ],
)
def test_a_forced_zero_is_judged_by_the_edge_of_the_divergence(divergence, status, qualification):
    result, _ = worst(lambda p: [divergence(p, PRIOR) <= 5, p[0] == 0])
    assert (result.status, result.qualification.status) == (status, qualification)
    assert result.qualification.forced == (() if status == "verified" else (0,))


@pytest.mark.parametrize(
    "divergence, written",
    [
        (dm.kl, lambda x, q: cp.sum(cp.rel_entr(x, q))),
        (dm.hellinger, lambda x, q: 2 - 2 * np.sqrt(q) @ cp.sqrt(x)),
    ],
)
def test_zeros_in_the_prior(divergence, written):
    x, q = cp.Variable(5, nonneg=True), np.array([0, 0.3, 0.3, 0.4, 0])
    result, _ = worst(lambda p: [divergence(p, q) <= 0.1])
    assert result.status == "verified"
    assert result.value == pytest.approx(
        by_hand(cp.Maximize(LOSSES @ x), [cp.sum(x) == 1, written(x, q) <= 0.1])
    )


@every
def test_newton_agrees_with_a_conic_solver(divergence):
    rng = np.random.default_rng(1)
    losses, features = rng.standard_t(4, 40), rng.standard_normal((40, 3))
    p = dm.Distribution(40, upper=0.04)
    ball = divergence(p) <= 0.3 * dm.Problem(divergence(p), [p[:20] == 0.035]).solve().value
    moments = dm.norm(p.expect(features) - features.mean(axis=0)) <= 0.02
    problem = dm.Problem(p.expect(losses) + dm.norm(p[0] - 0.03) ** 2, [ball, moments])
    result = problem.solve(method="newton")
    assert result.status == "verified" and "CLARABEL" not in result.summary(log=True).upper()
    assert result.value == pytest.approx(problem.primal.solve("CLARABEL"), rel=1e-5)


def test_many_points():
    losses = 1e3 + np.random.default_rng(0).standard_t(5, 200_000)
    p = dm.Distribution(losses.size)
    ball = dm.kl(p) <= 0.01
    result = dm.Problem(dm.Maximize(p.expect(losses)), [ball]).solve()
    value, slope = entropic_risk(losses - 1e3, 0.01)
    assert (result.status, result.method) == ("verified", "newton")
    assert (result.value - 1e3, result[ball]) == pytest.approx((value, slope), rel=1e-5)


def test_the_table_and_the_ratio():
    p = dm.Distribution(LOSSES)
    ball = dm.kl(p) <= 0.1
    result = dm.Problem(dm.Maximize(p.expect(lambda t: t)), [ball]).solve()
    (row,) = result.table.itertuples()
    assert (row.target, row.achieved, row.multiplier) == pytest.approx(
        (0.1, rel_entr(result[p], 0.2).sum(), result[ball])
    )
    assert result.ratio([3.0]) == pytest.approx(np.exp(3 / result[ball]) / np.exp(LOSSES / result[ball]).mean())


def test_check_dual_on_a_ball():
    p = dm.Distribution(5)
    problem = dm.Problem(dm.Maximize(p.expect(LOSSES)), [dm.kl(p) <= 0.1])

    def candidate(price, rho=0.1):
        level, heights = cp.Variable(), cp.Variable(5)
        cone = cp.ExpCone(LOSSES - level, price * np.ones(5), heights)
        return rho * price + level + cp.sum(heights) / 5 - price, [cone]

    assert problem.check_dual(lambda price: candidate(price)).status == "correct"
    assert problem.check_dual(lambda price: candidate(price, 0.2)).status != "correct"


@pytest.mark.parametrize("divergence", [dm.kl, dm.pearson, dm.hellinger])
def test_a_radius_of_zero_beside_other_things(divergence):
    """The ball holds its centre alone, whatever else is asked and wherever that is 0."""
    sparse = np.array([0, 0.3, 0.3, 0.4, 0])
    for centre, others in [
        (PRIOR, lambda p: [p.expect(FEATURE) == PRIOR @ FEATURE]),
        (PRIOR, lambda p: [dm.kl(p) <= 1]),
        (sparse, lambda p: []),
    ]:
        result, _ = worst(lambda p, centre=centre, others=others: [divergence(p, centre) <= 0, *others(p)])
        assert result.status == "degenerate" and result.value == pytest.approx(centre @ LOSSES)


@pytest.mark.parametrize("divergence", [dm.kl, dm.total_variation])
def test_a_radius_of_zero_on_a_moment_is_an_equality(divergence):
    A, x = np.random.default_rng(0).random((3, 5)), cp.Variable(5, nonneg=True)
    result, _ = worst(lambda p: [divergence(A @ p, A @ PRIOR) <= 0])
    value = by_hand(cp.Maximize(LOSSES @ x), [cp.sum(x) == 1, A @ x == A @ PRIOR])
    assert result.value == pytest.approx(value)


@pytest.mark.parametrize("divergence", [dm.pearson, dm.total_variation])
def test_only_rounding_is_forgiven_at_the_centre(divergence):
    p = dm.Distribution(5)
    form = dm.Problem(p.expect(LOSSES), [divergence(p, PRIOR) <= 0]).declaration.form
    step = np.array([1, -1, 0, 0, 0])
    assert PrimalPoint(form, {p.variable: PRIOR + 1e-16 * step}).is_feasible
    assert not PrimalPoint(form, {p.variable: PRIOR + 1e-13 * step}).is_feasible


@pytest.mark.parametrize(
    "divergence", [partial(dm.renyi, order=2), partial(dm.sharma_mittal, order=2, degree=0.5)]
)
def test_a_bound_beyond_the_range_of_a_divergence_is_idle(divergence):
    result, ball = worst(lambda p: [divergence(p) <= 1e6])
    assert (result.status, result.value, result[ball]) == ("verified", pytest.approx(4), 0)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_losses_does_not_matter_to_a_users_generator(scale):
    p = dm.Distribution(5)
    ball = dm.csiszar(lambda t: cp.huber(t - 1, 5), p) <= 0.05
    result = dm.Problem(p.expect(scale * LOSSES), [ball]).solve()
    assert result.status == "verified"
    assert result.value / scale == pytest.approx(LOSSES.mean() - 0.05**0.5 * LOSSES.std())


@pytest.mark.parametrize(
    "method, constraints",
    [("greedy", lambda p: [dm.kl(p) <= 0.1]), ("newton", lambda p: [dm.kl(p) <= 0.1, dm.pearson(p) <= 0.1])],
)
def test_a_method_that_cannot_take_the_balls_says_so(method, constraints):
    with pytest.raises(dm.ModelError, match="dual of a ball is not smooth"):
        worst(constraints, method=method)


def test_an_outlier_gathers_mass_under_reverse_kl():
    """The weights are proportional to 1/(a − lᵢ), and the a that meets ρ lies just above the outlier."""
    losses = np.r_[np.random.default_rng(0).standard_normal(20_000), 30]

    def weights(log_gap):
        inverse = 1 / (30 + np.exp(log_gap) - losses)
        return inverse / inverse.sum()

    log_gap = brentq(lambda g: rel_entr(1 / losses.size, weights(g)).sum() - 0.01, -20, 5, xtol=1e-14)
    p = dm.Distribution(losses.size)
    result = dm.Problem(dm.Maximize(p.expect(losses)), [dm.reverse_kl(p) <= 0.01]).solve()
    assert (result.status, result.method) == ("verified", "newton")
    assert result.value == pytest.approx(weights(log_gap) @ losses)


def test_a_ball_and_its_penalty_agree_where_newton_follows_samples():
    rng, p = np.random.default_rng(0), dm.Distribution(300_000)
    gain, means = p.expect(rng.standard_t(5, 300_000)), p.expect(rng.standard_normal((300_000, 5))) == 0.01
    bounded = dm.Problem(dm.Maximize(gain), [ball := dm.kl(p) <= 0.05, means]).solve()
    penalised = dm.Problem(dm.Maximize(gain - bounded[ball] * dm.kl(p)), [means]).solve()
    assert bounded.value == pytest.approx(penalised.value + 0.05 * bounded[ball])


def test_a_target_that_only_a_point_with_no_prior_could_meet():
    p = dm.Measure(2, mass=1.1)
    problem = dm.Problem(p.total([1, 2]), [dm.kl(p, [0, 1]) <= 0.15, p.total([-1, 0.6]) == 0.05])
    assert problem.solve().status == "infeasible"


@pytest.mark.parametrize("method", ["conic", "newton"])
def test_a_weight_that_underflows_leaves_the_kkt_residuals_small(method):
    p = dm.Distribution(4)
    result = dm.Problem(p.expect([0, 1, 2, 3000]) + dm.kl(p)).solve(method=method)
    assert result.status == "verified" and result.kkt.residual.max() < 1e-6


def test_kkt_residuals_do_not_forgive_a_weight_that_should_not_be_0():
    p = dm.Distribution(3)
    outcome = dm.Problem(p.expect([0, 1, 2]) + dm.kl(p)).solve().outcome
    table = kkt_table(outcome.form, outcome.solution | {p.variable: np.array([0.5, 0.5, 0])})
    assert 0.1 < table.residual[table.kind == "stationarity"].max() < np.inf


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("divergence", [dm.reverse_kl, dm.hellinger, dm.neyman, dm.jensen_shannon])
def test_newton_gives_mass_to_points_with_no_prior(divergence, count):
    rng = np.random.default_rng(0)
    losses, features, prior = rng.standard_normal(200), rng.standard_normal((200, 3)), rng.random(200)
    losses[0], prior[:40] = 12, 0
    p = dm.Distribution(200)
    moments = [p.expect(features[:, :count]) == 0] if count else []
    problem = dm.Problem(dm.Maximize(p.expect(losses)), [divergence(p, prior / prior.sum()) <= 0.1, *moments])
    result = problem.solve(method="newton")
    assert result.status == "verified" and result[p][0] > 0.01
    assert all(route.startswith("Newton") for route in result.outcome.routes)
    assert result.value == pytest.approx(problem.dual.solve("CLARABEL"), rel=1e-5)


@pytest.mark.parametrize("divergence, curvature", [(dm.reverse_kl, 1 / 2), (dm.hellinger, 1 / 4)])
def test_a_small_ball_around_a_large_prior_with_zeros(divergence, curvature):
    """To second order D is h″(1)/2 times χ², under which the mean moves by √χ² standard deviations."""
    rng = np.random.default_rng(1)
    losses, prior = rng.standard_normal(100_000), rng.random(100_000) * (rng.random(100_000) < 0.5)
    prior /= prior.sum()
    p = dm.Distribution(losses.size)
    result = dm.Problem(dm.Maximize(p.expect(losses)), [divergence(p, prior) <= 1e-5]).solve(time_limit=30)
    mean = prior @ losses
    spread = np.sqrt(prior @ (losses - mean) ** 2)
    assert result.status == "verified"
    assert result.value - mean == pytest.approx(spread * np.sqrt(1e-5 / curvature), rel=1e-2)


def test_a_vast_idle_ball_on_many_points_leaves_the_linear_program():
    losses, feature = np.random.default_rng(0).standard_normal((2, 70_000))
    p = dm.Distribution(losses.size)
    ball = dm.pearson(p) <= 1e12
    result = dm.Problem(dm.Maximize(p.expect(losses)), [ball, p.expect(feature) == 0]).solve(time_limit=30)
    envelope = minimize_scalar(lambda price: np.max(losses - price * feature), tol=1e-12).fun
    assert result.status == "verified" and result[ball] == 0 and result.value == pytest.approx(envelope)


def test_heavy_tails_take_few_values_of_the_multiplier():
    losses = np.random.default_rng(0).standard_t(3, 100_000)
    p = dm.Distribution(losses.size)
    result = dm.Problem(dm.Maximize(p.expect(losses)), [dm.kl(p) <= 0.1]).solve()
    tilt = brentq(lambda t: rel_entr(softmax(t * losses), 1 / losses.size).sum() - 0.1, 0, 1, xtol=1e-15)
    assert result.status == "verified" and result.value == pytest.approx(softmax(tilt * losses) @ losses)
    assert int(result.outcome.attempts[0].detail.split()[0]) <= 8
