"""Sections 4 and 5 of Altun and Smola, mostly on the instance Q: L(φ, b) = φ²/2 − bφ, so C = 0 and λ = ½."""

import numpy as np
import pytest
from scipy import optimize, stats

import divmin as dm


def L(phi, b):
    return phi**2 / 2 - b * phi


def Q(b, delta=1, weight=0.5):
    """The minimiser, and the bounds for a change of b by δ."""
    p = dm.Distribution(1)
    penalty = dm.norm(p.expect([0.0]) - b) ** 2 / (4 * weight)
    result = dm.Problem(dm.kl(p) + penalty).solve()
    return result[penalty], dm.bounds.stability(result, penalty, delta)


def test_lemma_6_is_tight():
    phi, bounds = Q(3, delta=0, weight=0.1)
    assert phi == pytest.approx(15) and bounds.radius == pytest.approx(15)


@pytest.mark.parametrize(
    ("share", "m", "u", "form"), [(0.1, 5, 1.53, "variance"), (0.19, 24, 1.297, "rademacher")]
)
def test_theorem_15_has_too_light_a_tail(share, m, u, form):
    heads = np.arange(m + 1)
    chances, errors = stats.binom.pmf(heads, m, share), abs(2 * heads / m - 2 * share)
    known = {
        "variance": 4 * share * (1 - share),
        "rademacher": stats.binom.pmf(heads, m, 0.5) @ abs(2 * heads / m - 1),
    }
    mean = np.sqrt(known[form] / m) if form == "variance" else 2 * known[form]
    assert np.exp(-m * u**2) < chances[errors > mean + u].sum() <= np.exp(-m * u**2 / 2)
    assert dm.bounds.deviation(m, 1 - np.exp(-m * u**2 / 2), bound=1, **{form: known[form]}) == pytest.approx(
        mean + u
    )


def test_theorem_16_has_its_second_inequality_reversed():
    (phi, _), (other, _) = Q(b := 0), Q(c := 1)
    assert L(phi, c) - L(other, c) <= (c - b) * (other - phi)
    assert (phi * (c - b), L(phi, b) - L(other, c), other * (c - b)) == pytest.approx((0, 0.5, 1), abs=1e-9)


def test_equation_13_leaves_out_the_targets():
    (phi, _), (other, bounds), C = Q(0), Q(1, delta=0), 0
    assert 2 * C < other - phi <= 2 * bounds.radius


def test_lemma_17_can_be_halved():
    (phi, bounds), (other, _), printed = Q(0), Q(1), 1 / 0.5
    assert other - phi == pytest.approx(bounds.shift) == pytest.approx(printed / 2)


@pytest.mark.parametrize("b", [-1, 1])
def test_theorems_18_and_19_fail_on_every_sample(b):
    """One draw of ψ = ±1, so that b* = 0, Rₘ = 1 and δ ≥ 2."""
    (star, _), (phi, bounds), delta, C = Q(0), Q(b, delta=2), 2, 0
    difference, excess = L(star, 0) - L(phi, b), L(phi, 0) - L(star, 0)
    assert abs(phi) * delta > difference > abs(star) * delta
    assert -abs(star) * delta <= difference <= bounds.fall == pytest.approx(abs(phi) * delta)
    assert 2 * C * delta < excess <= bounds.excess


def test_theorem_19_is_tight_in_a_hilbert_space():
    phi, bounds = Q(1)
    assert L(phi, 0) - L(0, 0) == pytest.approx(bounds.excess)


def first_step(cost, radius):
    """The least cost after one step of Algorithm 1, with the base class ±e₁, ±e₂."""
    corners = radius * np.vstack([np.eye(2), -np.eye(2)])
    steps = (optimize.minimize_scalar(lambda eta, e=e: cost(eta * e), bounds=(0, 1)) for e in corners)
    return min(cost(np.zeros(2)), *(step.fun for step in steps))


def test_theorem_20_needs_the_diameter():
    error, hessian, diameter = first_step(lambda phi: np.sum((phi - 2) ** 2) / 2, 4), 1, 8
    assert 2 * hessian / 3 < error == pytest.approx(2) and error <= 2 * hessian * diameter**2 / 3


def test_theorem_20_needs_a_smooth_cost():
    assert first_step(lambda phi: phi @ phi / 2 - phi.sum() + 1.2 * np.linalg.norm(phi), 4) == 0
    x = dm.Vector(2)
    problem = dm.Problem(dm.squared_euclidean(x), [dm.norm(x - 1) <= 1.2])
    assert problem.solve().value == pytest.approx((np.sqrt(2) - 1.2) ** 2 / 2)
    with pytest.raises(dm.ModelError, match="not smooth"):
        problem.solve(method="greedy")


def test_corollary_21_forgets_that_the_radius_grows():
    radii = [Q(1, delta=0, weight=m**-0.5)[1].radius for m in (100, 10_000)]
    assert radii[1] / radii[0] == pytest.approx(10)
