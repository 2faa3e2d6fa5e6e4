"""Seeded property tests of the verdicts."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import divmin as dm
from divmin.duality import dualise
from divmin.verify import PrimalPoint
from tests.catalogue import DIVERGENCES, instance

SMOOTH = ["kl", "reverse_kl", "pearson", "hellinger", "alpha 1.5", "jensen_shannon"]
seeds = pytest.mark.parametrize("seed", range(len(SMOOTH)))


def solved(F, q, b, divergence="kl", eps=0, order=2, weights=None):
    p = dm.Distribution(len(F))
    ball = dm.norm(p.expect(F) - b, order, weights=weights) <= eps
    result = dm.Problem(DIVERGENCES[divergence][0](p, q), [ball]).solve()
    return result, p


def solution(*args, **options):
    result, p = solved(*args, **options)
    assert result.status == "verified"
    return result[p]


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_weak_duality_at_random_points(divergence):
    rng = np.random.default_rng(1)
    F, q, _ = instance()
    for _ in range(5):
        x = (q + rng.dirichlet(np.full(12, 10))) / 2
        p = dm.Distribution(12)
        ball = dm.norm(p.expect(F) - (x @ F + rng.uniform(-0.03, 0.03, 4)), 3) <= 0.05
        dual = dualise(dm.Problem(DIVERGENCES[divergence][0](p, q), [ball]).declaration.form).dual
        point = {y: rng.standard_normal(y.size) * 10 ** rng.uniform(-2, 1) for y in dual.variables}
        assert -PrimalPoint(dual, dual.clipped(point)).cost <= DIVERGENCES[divergence][1](x, q) + 1e-12


@seeds
@pytest.mark.parametrize("eps", [0, 0.03])
def test_units_offsets_and_row_order_change_nothing(seed, eps):
    rng = np.random.default_rng(seed)
    F, q, b = instance(seed, n=30)
    tidy = solution(F, q, b, SMOOTH[seed], eps)
    unit, offset, order = 10.0 ** rng.integers(-10, 10, 4), 10.0 ** rng.integers(0, 7, 4), rng.permutation(30)
    untidy = solution(
        (F + offset)[order] * unit, q[order], (b + offset) * unit, SMOOTH[seed], eps, weights=1 / unit
    )
    assert untidy == pytest.approx(tidy[order], abs=1e-8)


@seeds
def test_duplicated_features_change_nothing_but_are_reported(seed):
    F, q, b = instance(seed, n=30)
    mix = np.column_stack([np.eye(4), [1, 0, 0, 0], [0, 2, -1, 0]])
    result, p = solved(F @ mix, q, b @ mix, SMOOTH[seed])
    assert result[p] == pytest.approx(solution(F, q, b, SMOOTH[seed]), abs=1e-9)
    assert "Redundant features: 2 combinations" in str(result.qualification)


@seeds
def test_the_value_does_not_rise_with_the_radius(seed):
    F, q, b = instance(seed)
    values = [solved(F, q, b, SMOOTH[seed], eps, 1)[0].value for eps in (0, 1e-6, 0.01, 0.1, 10)]
    assert np.all(np.diff(values) <= 1e-12) and values[-1] == pytest.approx(0, abs=1e-12)


def on_a_facet(seed):
    rng = np.random.default_rng(seed)
    F = rng.standard_normal((40, 2 + seed % 3))
    hull = ConvexHull(F)
    corners = hull.simplices[0][: 1 + seed % F.shape[1]] if seed % 2 else hull.simplices[0]
    return F, rng.dirichlet(np.full(len(corners), 5)) @ F[corners], hull.equations[0, :-1], corners


@pytest.mark.parametrize("seed", range(12))
def test_a_target_on_a_face_is_never_verified_for_kl(seed):
    F, b, _, corners = on_a_facet(seed)
    result, p = solved(F, None, b)
    assert (result.status, result.qualification.status) == ("degenerate", "boundary")
    assert set(np.flatnonzero(result[p])) == set(corners)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("distance", [1, 1e-4, 1e-8])
def test_a_target_outside_is_infeasible(seed, distance):
    F, b, normal, _ = on_a_facet(seed)
    result, _ = solved(F, None, b + distance * normal, SMOOTH[seed % 6], eps=distance / 2 * (seed > 5))
    assert result.status == "infeasible"
    y = result.qualification.witness
    assert y @ (b + distance * normal) - distance / 2 * (seed > 5) * np.linalg.norm(y) > (F @ y).max()
    assert result.qualification.min_eps == pytest.approx(distance, abs=1e-7)


@seeds
def test_a_target_just_inside_is_verified(seed):
    F, b, _, _ = on_a_facet(seed)
    assert solved(F, None, b + 1e-6 * (F.mean(axis=0) - b))[0].status == "verified"
