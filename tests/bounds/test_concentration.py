"""Theorem 15: each radius covers the population's moments as often as it says, and shrinks as 1/√m."""

import numpy as np
import pytest
from scipy import stats

import divmin as dm

POINTS = np.linspace(-1, 1, 9)
PSI = np.column_stack([POINTS, POINTS**2, np.sin(3 * POINTS)])
TRUTH = np.random.default_rng(0).dirichlet(np.full(9, 2.0))


def draws(m, count, seed=1):
    return np.random.default_rng(seed).choice(9, (count, m), p=TRUTH)


@pytest.mark.parametrize("ord", [1, 2, 3, np.inf])
@pytest.mark.parametrize("confidence", [0.5, 0.95])
def test_the_chosen_radius_covers_the_population(ord, confidence):
    R = np.linalg.norm(PSI, ord, axis=1).max()
    covered = [
        np.linalg.norm(PSI[rows].mean(axis=0) - TRUTH @ PSI, ord)
        <= dm.bounds.epsilon(PSI[rows], confidence, bound=R, ord=ord)
        < 2 * R
        for rows in draws(200, 100)
    ]
    assert np.mean(covered) >= confidence


def test_the_chosen_radius_covers_the_population_in_a_kernel_s_space():
    kernel = dm.kernels.rbf(2.0)
    K = kernel(POINTS[:, None], POINTS[:, None])
    errors = [np.bincount(rows, minlength=9) / 50 - TRUTH for rows in draws(50, 200)]
    radii = [dm.bounds.epsilon(POINTS[rows], 0.9, bound=1, kernel=kernel) for rows in draws(50, 200)]
    assert np.mean([e @ K @ e <= radius**2 for e, radius in zip(errors, radii, strict=True)]) >= 0.9


def test_the_linear_kernel_gives_the_radius_of_the_euclidean_norm():
    sample = PSI[draws(5000, 1)[0]]
    plain = dm.bounds.epsilon(sample, bound=2)
    assert plain < dm.bounds.deviation(5000, bound=2, variance=4)
    assert dm.bounds.epsilon(sample, bound=2, kernel=lambda X, Y: X @ Y.T) == pytest.approx(plain)


@pytest.mark.parametrize("ord", [2, "inf"])
def test_the_chosen_radius_shrinks_as_one_over_root_m(ord):
    sizes = [400, 1600, 6400, 25600]
    radii = [dm.bounds.epsilon(PSI[draws(m, 1)[0]], bound=2, ord=ord) for m in sizes]
    assert np.polyfit(np.log(sizes), np.log(radii), 1)[0] == pytest.approx(-0.5, abs=0.04)


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("m", [1, 5, 24, 400])
def test_both_forms_hold_exactly_for_two_point_laws(m, share):
    heads = np.arange(m + 1)
    chances, errors = stats.binom.pmf(heads, m, share), abs(2 * heads / m - 2 * share)
    rademacher = stats.binom.pmf(heads, m, 0.5) @ abs(2 * heads / m - 1)
    for confidence in (0.2, 0.9, 0.999, 1 - 1e-9):
        for known in ({"variance": 4 * share * (1 - share)}, {"rademacher": rademacher}):
            assert (
                chances[errors > dm.bounds.deviation(m, confidence, bound=1, **known)].sum() <= 1 - confidence
            )


def test_the_formula():
    confidence = 1 - np.exp(-2)
    assert dm.bounds.deviation(100, confidence, bound=3, variance=4) == pytest.approx(0.2 + 0.6)
    assert dm.bounds.deviation(100, confidence, bound=3, rademacher=0.05) == pytest.approx(0.1 + 0.6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dm.bounds.epsilon(PSI, bound=1), "exceeds bound=1"),
        (lambda: dm.bounds.epsilon(PSI, 95, bound=2), "between 0 and 1"),
        (lambda: dm.bounds.epsilon([1, np.nan], bound=2), "row 1"),
        (lambda: dm.bounds.epsilon([], bound=2), "at least one"),
        (lambda: dm.bounds.epsilon(PSI, bound=2, ord=0.5), "ord ≥ 1"),
        (lambda: dm.bounds.epsilon(POINTS, bound=9, kernel=lambda X, Y: abs(X - Y.T)), "indefinite"),
        (lambda: dm.bounds.deviation(10, bound=1), "either variance"),
        (lambda: dm.bounds.deviation(0, bound=1, variance=1), "sample size"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(dm.ModelError, match=message):
        call()
