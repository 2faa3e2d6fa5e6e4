"""Columns that are tiny or nearly dependent. A solver stops early on them, and its gap looks closed."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm


def regression(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((12, 3)), rng.standard_normal(12)


def least(loss, A, b):
    return cp.Problem(cp.Minimize(loss(A @ cp.Variable(A.shape[1]) - b)))


@pytest.mark.parametrize("loss", [cp.sum_squares, cp.norm1, cp.norm_inf])
@pytest.mark.parametrize("scale", [1e-9, 1e-5, 1e7])
def test_the_unit_of_one_column_does_not_change_the_value(loss, scale):
    A, b = regression(0)
    result = dm.from_cvxpy(least(loss, A * [1, scale, 1], b)).solve()
    assert result.status == "verified"
    assert result.value == pytest.approx(least(loss, A, b).solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("loss", [cp.sum_squares, cp.norm1])
@pytest.mark.parametrize("distance", [1e-4, 1e-8, 1e-11])
def test_nearly_dependent_columns_give_the_value_of_their_span_or_no_verdict(loss, distance):
    A, b = regression(1)
    mixed = A @ np.array([[1, 1, 0], [0, distance, 0], [0, 0, 1]])
    result = dm.from_cvxpy(least(loss, mixed, b)).solve()
    assert result.status == "verified" or result.status == "unverified" and distance < 1e-6
    if result.status == "verified":
        assert result.value == pytest.approx(least(loss, A, b).solve("CLARABEL"), rel=1e-5)


@pytest.mark.parametrize("slope", [1e-6, 1e-10])
def test_a_distant_wall_is_no_ray(slope):
    x = cp.Variable(2, nonneg=True)
    result = dm.from_cvxpy(cp.Problem(cp.Maximize(cp.sum(x)), [np.array([1, slope]) @ x <= 1])).solve()
    assert result.status == "verified"
    assert result.value == pytest.approx(1 / slope, rel=1e-6)


@pytest.mark.parametrize(("seed", "code", "order"), [(0, 1e15, None), (1, -1e12, 1), (2, 1e15, 2)])
def test_total_variation_pays_for_the_point_with_a_missing_value_code_and_no_more(seed, code, order):
    F = np.random.default_rng(seed).standard_normal((20, 2))
    F[0, 1] = code
    p, target = dm.Distribution(20), F[1:].mean(axis=0)
    moments = p.expect(F) == target if order is None else dm.norm(p.expect(F) - target, order) <= 0.01
    result = dm.Problem(dm.total_variation(p), [moments]).solve()
    assert (result.status, result.value) == ("verified", pytest.approx(1 / 20))
