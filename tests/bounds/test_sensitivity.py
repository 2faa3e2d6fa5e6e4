"""Lemmas 6 and 17 and Theorems 16, 18 and 19 on seeded samples, and radii turned into weights and back."""

import numpy as np
import pytest
from scipy.special import logsumexp

import divmin as dm

POINTS = np.linspace(-1, 1, 9)
PSI = np.column_stack([POINTS, POINTS**2, np.sin(3 * POINTS)])
TRUTH = np.random.default_rng(0).dirichlet(np.full(9, 2.0))


def fit(b, weight, k, ord):
    """The primal penalty whose dual is weight·‖φ‖_*ᵏ."""
    p, power = dm.Distribution(9), k / (k - 1)
    penalty = (k * weight) ** (1 - power) / power * dm.norm(p.expect(PSI) - b, ord) ** power
    return dm.Problem(dm.kl(p) + penalty).solve(method="newton"), penalty


@pytest.mark.parametrize(("k", "ord", "dual"), [(2, 2, 2), (3, 2, 2), (2, 3, 1.5)])
def test_each_bound_holds_at_its_confidence(k, ord, dual):
    weight, m, confidence, R = 0.2, 300, 0.8, np.linalg.norm(PSI, ord, axis=1).max()
    truth, star = fit(TRUTH @ PSI, weight, k, ord)

    def loss(phi):
        return logsumexp(PSI @ phi, b=1 / 9) - TRUTH @ PSI @ phi + weight * np.linalg.norm(phi, dual) ** k

    assert loss(truth[star]) == pytest.approx(-truth.value, abs=1e-9)
    held = []
    for rows in np.random.default_rng(2).choice(9, (20, m), p=TRUTH):
        b = PSI[rows].mean(axis=0)
        result, penalty = fit(b, weight, k, ord)
        actual = [
            np.linalg.norm(truth[star], dual),
            np.linalg.norm(truth[star] - result[penalty], dual),
            result.value - truth.value,
            truth.value - result.value,
            loss(result[penalty]) - loss(truth[star]),
        ]
        sure = dm.bounds.stability(result, penalty, np.linalg.norm(b - TRUTH @ PSI, ord))
        assert np.all(np.isfinite(sure)) and np.all(np.array(actual) <= np.array(sure) + 1e-9)
        delta = dm.bounds.epsilon(PSI[rows], confidence, bound=R, ord=ord)
        held.append(np.all(np.array(actual) <= dm.bounds.stability(result, penalty, delta)))
    assert np.mean(held) >= confidence


def test_the_bounds_are_attained_where_the_loss_is_quadratic():
    """With one atom and ψ = 0, L = −bφ + φ²/2, so φ = b and the value is b²/2."""
    p = dm.Distribution(1)
    penalty = dm.norm(p.expect([0.0]) - 3) ** 2 / 2
    bounds = dm.bounds.stability(dm.Problem(dm.kl(p) + penalty).solve(), penalty, 1)
    assert bounds == pytest.approx((4, 1, 3, 4**2 / 2 - 3**2 / 2, 0.5))


def test_lemma_6_takes_the_largest_feature_as_its_lipschitz_constant():
    result, penalty = fit(b := TRUTH @ PSI, 0.2, 3, 2)
    expected = np.sqrt((np.linalg.norm(b) + np.linalg.norm(PSI, axis=1).max()) / 0.6)
    assert dm.bounds.stability(result, penalty, 0).radius == pytest.approx(expected)


def test_a_bound_that_does_not_apply_is_infinite():
    x, p = dm.Vector(3), dm.Distribution(9)
    penalty = dm.norm(x - [1, 2, 3]) ** 2
    bounds = dm.bounds.stability(dm.Problem(dm.squared_euclidean(x) + penalty).solve(), penalty, 0.1)
    assert bounds.radius == np.inf and bounds.shift == pytest.approx(0.2)
    ball = dm.norm(p.expect(PSI) - TRUTH @ PSI) <= 0.01
    result = dm.Problem(dm.kl(p), [ball]).solve()
    fall = 0.1 * np.linalg.norm(result[ball])
    assert dm.bounds.stability(result, ball, 0.1) == pytest.approx((np.inf, np.inf, fall, np.inf, np.inf))


@pytest.mark.parametrize("k", [1.5, 2, 3])
@pytest.mark.parametrize(
    "length",
    [
        lambda p: dm.norm(p.expect(PSI) - TRUTH @ PSI),
        lambda p: dm.norm(p.expect(PSI) - TRUTH @ PSI, "inf", weights=[1, 2, 3]),
        lambda p: dm.mmd(p, [-0.9, 0.1, 0.2, 0.3], dm.kernels.rbf(0.5)),
    ],
)
def test_a_radius_and_its_weight_give_one_solution(length, k):
    p = dm.Distribution(POINTS)
    ball = length(p) <= 0.03
    constrained = dm.Problem(dm.kl(p), [ball]).solve()
    penalty = dm.bounds.penalty_weight(constrained, ball, k) * length(p) ** k
    penalised = dm.Problem(dm.kl(p) + penalty).solve()
    assert penalised[p] == pytest.approx(constrained[p], abs=1e-6)
    assert dm.bounds.penalty_radius(penalised, penalty) == pytest.approx(0.03, rel=1e-4)


def test_conversions_that_do_not_exist():
    p = dm.Distribution([0, 1])
    mean = p.expect(lambda t: t)
    slack, exact, plain, edge = (
        dm.norm(mean - 0.6) <= 0.5,
        dm.norm(mean - 0.6) <= 0,
        mean <= 1,
        dm.norm(mean - 2) <= 1,
    )
    assert dm.bounds.penalty_weight(dm.Problem(dm.kl(p), [slack]).solve(), slack) == 0
    result = dm.Problem(dm.kl(p), [exact, plain]).solve()
    assert dm.bounds.penalty_weight(result, exact, k=1) == pytest.approx(np.log(1.5))
    for key, message in [(exact, "No finite weight"), (plain, "has no norm"), (slack, "very object")]:
        with pytest.raises(dm.ModelError, match=message):
            dm.bounds.penalty_weight(result, key)
    with pytest.raises(dm.ModelError, match="No qualification"):
        dm.bounds.penalty_weight(dm.Problem(dm.kl(p), [edge]).solve(), edge)
    with pytest.raises(dm.ModelError, match="constraint already"):
        dm.bounds.penalty_radius(result, exact)
