"""Bounded divergences and concave objectives, against primals written by hand and closed forms."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

import divmin as dm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LOSSES, PRIOR = np.array([-1, 0, 0.5, 2, 4]), np.array([0.1, 0.3, 0.2, 0.25, 0.15])
FEATURE, WEIGHTS = np.array([1.0, -2, 0.5, 0, 1.5]), np.array([1, 2, 0.5, 1, 3])
W = np.eye(5) + 0.4 * np.eye(5, k=1) + 0.4 * np.eye(5, k=-1)
q = PRIOR


def power(x, k):
    return cp.power(x, k, approx=False)


def alpha(x, a):
    return (q ** (1 - a) @ power(x, a) - 1) / (a * (a - 1))


def beta(x, k):
    return cp.sum(power(x, k) + (k - 1) * q**k - k * cp.multiply(q ** (k - 1), x)) / (k * (k - 1))


def logit(x, L, U):
    entropies = cp.rel_entr(x - L * q, (1 - L) * q) + cp.rel_entr(U * q - x, (U - 1) * q)
    return cp.sum(entropies) * (1 - L) * (U - 1) / (U - L)


# Each divergence in the language, and the same written in cvxpy by hand.
DIVERGENCES = {
    "kl": (lambda p: dm.kl(p, q), lambda x: cp.sum(cp.rel_entr(x, q))),
    "weighted kl": (lambda p: 2 * dm.kl(p, q, weights=WEIGHTS), lambda x: 2 * WEIGHTS @ cp.kl_div(x, q)),
    "entropy": (lambda p: dm.neg_entropy(p) + 1.5, lambda x: 1.5 - cp.sum(cp.entr(x))),
    "reverse kl": (lambda p: dm.reverse_kl(p, q), lambda x: cp.sum(cp.rel_entr(q, x))),
    "pearson": (lambda p: dm.pearson(p, q), lambda x: cp.sum(cp.square(x - q) / q)),
    "wide pearson": (lambda p: dm.pearson(p, q) / 15, lambda x: cp.sum(cp.square(x - q) / q) / 15),
    "neyman": (lambda p: dm.neyman(p, q), lambda x: q**2 @ cp.inv_pos(x) - 1),
    "hellinger": (lambda p: dm.hellinger(p, q), lambda x: 2 - 2 * np.sqrt(q) @ cp.sqrt(x)),
    "total variation": (lambda p: dm.total_variation(p, q), lambda x: cp.norm1(x - q) / 2),
    "jensen-shannon": (
        lambda p: dm.jensen_shannon(p, q),
        lambda x: cp.sum(cp.rel_entr(x, (x + q) / 2) + cp.rel_entr(q, (x + q) / 2)) / 2,
    ),
    "alpha 3": (lambda p: dm.alpha(p, q, order=3), lambda x: alpha(x, 3)),
    "alpha 0.3": (lambda p: dm.alpha(p, q, order=0.3), lambda x: alpha(x, 0.3)),
    "alpha -2": (lambda p: dm.alpha(p, q, order=-2), lambda x: alpha(x, -2)),
    "tsallis": (lambda p: dm.tsallis(p, q, order=1.5), lambda x: 1.5 * alpha(x, 1.5)),
    "renyi": (lambda p: dm.renyi(p, q, order=0.7), lambda x: cp.log(q**0.3 @ power(x, 0.7)) / -0.3),
    "sharma-mittal": (
        lambda p: dm.sharma_mittal(p, q, order=2, degree=3),
        lambda x: (cp.square(cp.sum(cp.square(x) / q)) - 1) / 2,
    ),
    "logit": (lambda p: dm.bounded_logit(p, q, lower=0.5, upper=1.8), lambda x: logit(x, 0.5, 1.8)),
    "euclidean": (lambda p: dm.squared_euclidean(p, q), lambda x: cp.sum_squares(x - q) / 2),
    "mahalanobis": (lambda p: 3 * dm.mahalanobis(p, q, W), lambda x: 3 * cp.quad_form(x - q, W) / 2),
    "itakura-saito": (lambda p: dm.itakura_saito(p, q), lambda x: cp.sum(x / q - cp.log(x / q) - 1)),
    "beta 1.5": (lambda p: dm.beta(p, q, order=1.5), lambda x: beta(x, 1.5)),
    "beta 0.5": (lambda p: dm.beta(p, q, order=0.5), lambda x: beta(x, 0.5)),
    "beta -1": (lambda p: dm.beta(p, q, order=-1), lambda x: beta(x, -1)),
    "fermi-dirac": (
        lambda p: dm.fermi_dirac(p, q),
        lambda x: cp.sum(cp.rel_entr(x, q) + cp.rel_entr(1 - x, 1 - q)),
    ),
    "own csiszar": (
        lambda p: dm.csiszar(lambda t: cp.huber(t - 1, 0.2) + cp.kl_div(t, 1), p, q),
        lambda x: q @ cp.huber(x / q - 1, 0.2) + cp.sum(cp.kl_div(x, q)),
    ),
    "own bregman": (
        lambda p: dm.bregman(cp.exp, p, q),
        lambda x: cp.sum(cp.exp(x) - np.exp(q) - cp.multiply(np.exp(q), x - q)),
    ),
    "a sum": (
        lambda p: dm.kl(p, q) + dm.pearson(p) / 5 + p.expect(LOSSES) / 100,
        lambda x: cp.sum(cp.rel_entr(x, q)) + cp.sum_squares(x - 0.2) + LOSSES @ x / 100,
    ),
}


def by_hand(objective, constraints):
    return cp.Problem(objective, constraints).solve("CLARABEL")


def assert_solved(problem, value):
    """Verified at this value, which plain cvxpy also finds on both emitted sides."""
    result = problem.solve()
    assert result.status == "verified", result
    assert result.value == pytest.approx(value, rel=1e-6, abs=1e-7)
    for side in problem.primal, problem.dual:
        side.solve("CLARABEL")
        assert side.solution.opt_val == pytest.approx(value, rel=1e-4, abs=1e-5)
    return result


def entropic_risk(losses, rho):
    """min over λ of ρλ + λ log E exp(l/λ), and that λ."""
    found = minimize_scalar(
        lambda t: t * (rho + logsumexp(losses / t, b=1 / len(losses))),
        bounds=(0.01, 100),
        options={"xatol": 1e-10},
    )
    return found.fun, found.x


@pytest.mark.parametrize("declared, written", DIVERGENCES.values(), ids=list(DIVERGENCES))
def test_every_divergence_as_a_ball(declared, written):
    x, p, rho = cp.Variable(5, nonneg=True), dm.Distribution(5), 0.06
    bound, divergence = written(x) <= rho, declared(p)
    value = by_hand(cp.Maximize(LOSSES @ x), [bound, cp.sum(x) == 1, FEATURE @ x <= 0.05])
    ball = divergence <= rho
    problem = dm.Problem(dm.Maximize(p.expect(LOSSES)), [ball, p.expect(FEATURE) <= 0.05])
    result = assert_solved(problem, value)
    assert result[ball] == pytest.approx(float(np.sum(bound.dual_value)), rel=2e-3)
    assert result[divergence] == pytest.approx(rho, rel=1e-5)
    assert "λ" in str(problem.derivation()) and problem.latex() and str(result)


def test_the_kl_ball_tilts_the_prior():
    p, (value, slope) = dm.Distribution(5), entropic_risk(LOSSES, 0.1)
    ball = dm.kl(p) <= 0.1
    result = assert_solved(dm.Problem(dm.Maximize(p.expect(LOSSES)), [ball]), value)
    np.testing.assert_allclose(result[p], softmax(LOSSES / slope), atol=1e-5)
    lower = pickle.loads(pickle.dumps(dm.Problem(-p.expect(LOSSES), [ball]))).solve()
    assert (result[ball], lower.value) == pytest.approx((slope, -value), rel=1e-5)


@pytest.mark.parametrize("sense", [1, -1])
def test_multipliers_are_the_slopes_of_the_value(sense):
    def solved(rho=0.1, b=0.1, floor=-1.5):
        p = dm.Distribution(5)
        constraints = [dm.hellinger(p, q) <= rho, p.expect(FEATURE) == b, -dm.neg_entropy(p) >= -floor]
        gain = p.expect(LOSSES) - 0.1 * dm.pearson(p)
        result = dm.Problem(-gain if sense > 0 else dm.Maximize(gain), constraints).solve(tol=1e-9)
        return result.value, [result[each] for each in constraints]

    _, prices = solved(0.03, 0.1, -1.44)
    for price, step in zip(prices, 1e-4 * np.diag([1, 1, -1]), strict=True):
        ends = [solved(*(np.array([0.03, 0.1, -1.44]) + side * step))[0] for side in (1, -1)]
        assert price == pytest.approx((ends[0] - ends[1]) / 2e-4, rel=2e-3, abs=1e-4)


def test_donsker_and_varadhan():
    p = dm.Distribution(5)
    divergence = dm.kl(p, q)
    result = assert_solved(
        dm.Problem(dm.Maximize(1 + p.expect(LOSSES) - 2 * divergence)), 1 + 2 * logsumexp(LOSSES / 2, b=q)
    )
    assert result[divergence] == pytest.approx(result[p] @ np.log(result[p] / q))
    assert result[-divergence] == -result[divergence]


def test_a_maximised_problem_predicts():
    p = dm.Distribution(np.arange(1.0, 7))
    ratios = [
        dm.Problem(objective, [p.expect(lambda t: t) == 4.5]).solve().ratio([2.5, 9])
        for objective in (dm.kl(p), dm.Maximize(-dm.kl(p)))
    ]
    np.testing.assert_allclose(*ratios)


def test_the_greatest_entropy_of_a_density():
    p = dm.Density((0, np.inf))
    entropy, mean = -dm.neg_entropy(p), p.expect(lambda t: t) == 2
    result = dm.Problem(dm.Maximize(entropy), [mean]).solve()
    assert result.status == "verified"
    assert (result.value, result[mean], result[entropy]) == pytest.approx((1 + np.log(2), 0.5, 1 + np.log(2)))
    assert result[p](1.0) == pytest.approx(np.exp(-0.5) / 2)


@pytest.mark.parametrize("divergence", [dm.kl, lambda p: dm.renyi(p, order=1) / 1])
def test_a_parameter_and_a_path(divergence):
    p, rho, radii = dm.Distribution(5), cp.Parameter(nonneg=True), [0.3, 0.01, 0.1]
    ball = divergence(p) <= rho
    problem = dm.Problem(dm.Maximize(p.expect(LOSSES)), [ball])
    assert "ρ" in str(problem)
    for radius, along in zip(radii, problem.path(ball, radii), strict=True):
        rho.value = radius
        for result in along, problem.solve():
            assert (result.value, result[ball]) == pytest.approx(entropic_risk(LOSSES, radius), rel=1e-4)


@pytest.mark.parametrize(
    "declare, message",
    [
        (lambda p: dm.kl(p) >= 0.1, "only be bounded from above"),
        (lambda p: -dm.kl(p) <= 0.1, "only be bounded from above"),
        (lambda p: dm.kl(p) < 0.1, "strict"),
        (lambda p: dm.kl(p) <= np.nan, "bound ρ"),
        (lambda p: dm.kl(p) <= [0.1, 0.2], "bound ρ"),
        (lambda p: dm.kl(p) <= dm.pearson(p), "not convex"),
        (lambda p: dm.kl(p) + dm.norm(p) <= 1, "can be bounded"),
        (lambda p: dm.Maximize(dm.kl(p)), "Subtract it"),
        (lambda p: dm.Problem(p.expect(LOSSES) - dm.kl(p)), "dm.Maximize"),
        (lambda p: dm.kl(p) + dm.Maximize(p.expect(LOSSES)), "whole objective"),
        (lambda p: dm.Problem(0, [dm.kl(dm.Density((0, 1))) <= 1]), "cannot be bounded"),
    ],
)
def test_refusals(declare, message):
    with pytest.raises(dm.ModelError, match=message):
        declare(dm.Distribution(5))


@pytest.mark.parametrize("style", ["fenchel", "lagrange"])
def test_the_derivation_ends_in_the_entropic_risk_with_its_slackness(style):
    p = dm.Distribution(5)
    text = str(dm.Problem(dm.Maximize(p.expect(LOSSES)), [dm.kl(p, q) <= 0.1]).derivation(style))
    assert "ρ λ + λ log Σᵢ qᵢ exp(ψᵢ/λ)" in text and "λ (Σᵢ pᵢ log(pᵢ/qᵢ) − ρ) = 0" in text
