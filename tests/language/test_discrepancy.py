"""The maximum mean discrepancy and the hinge, against their definitions."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import divmin as dm

GRID, KERNEL = np.linspace(-3, 3, 25), dm.kernels.rbf(1)
SAMPLE = np.r_[np.random.default_rng(0).normal(0.5, 0.7, 20), 0, 0, 1.1, 1.1]


def distance(p, sample=SAMPLE):
    signed = np.r_[p, np.full(len(sample), -1 / len(sample))]
    return np.sqrt(signed @ KERNEL(np.r_[GRID, sample]) @ signed)


def test_a_bound_on_the_distance_is_met_and_its_multiplier_is_the_tilt():
    p = dm.Distribution(GRID)
    near = dm.mmd(p, SAMPLE, KERNEL) <= 0.1
    result = dm.Problem(dm.kl(p), [near]).solve()
    assert result.status == "verified" and distance(result[p]) == pytest.approx(0.1)
    phi = result[near][:25]
    assert result[p] == pytest.approx(softmax(phi), abs=1e-7)
    witness = KERNEL(GRID, SAMPLE).mean(axis=1) - KERNEL(GRID) @ result[p]
    assert phi / np.linalg.norm(phi) == pytest.approx(witness / np.linalg.norm(witness), abs=1e-6)


def test_as_a_penalty():
    p = dm.Distribution(GRID)
    problem = dm.Problem(dm.kl(p) + 20 * dm.mmd(p, SAMPLE, KERNEL) ** 2)
    result = problem.solve()
    assert result.value == pytest.approx(result[p] @ np.log(25 * result[p]) + 20 * distance(result[p]) ** 2)
    assert "20 (p − b)ᵀK(p − b)" in str(problem)


def test_the_linear_kernel_matches_means_by_column_name_at_the_measures_mass():
    support = pd.DataFrame({"id": list("abcd"), "x": [0, 1, 0, 1], "y": [0, 0, 2, 2]})
    p, sample = dm.Measure(support, mass=10), pd.DataFrame({"y": [0, 2], "x": [1, 0]})
    same = dm.mmd(p, sample, dm.kernels.linear(), weights=[3, 1]) <= 0
    result = dm.Problem(dm.kl(p), [same]).solve()
    assert result[p.total(["x", "y"])].tolist() == pytest.approx([7.5, 5])


def test_a_sample_out_of_reach_gives_the_least_distance():
    p = dm.Distribution([0])
    result = dm.Problem(dm.kl(p), [dm.mmd(p, [1], KERNEL) <= 0.1]).solve()
    assert result.status == "infeasible"
    assert result.qualification.min_eps == pytest.approx(np.sqrt(2 - 2 / np.e))


def test_a_factor_stands_for_features_and_reports_its_error():
    p, factor = dm.Distribution(GRID), dm.kernels.factor(KERNEL, GRID, rank=5)
    target = factor.embed(SAMPLE).mean(axis=0)
    explicit = dm.Problem(dm.kl(p), [dm.norm(p.expect(factor) - target) <= 0.1]).solve()
    implicit = dm.Problem(dm.kl(p), [dm.mmd(p, SAMPLE, factor) <= 0.1]).solve()
    assert implicit.value == pytest.approx(explicit.value) and "rank 5" in str(implicit)


@pytest.mark.parametrize(
    ("sample", "message"), [([], "at least one"), ([0, np.nan], "nan in row 1"), (np.eye(2), "1 coordinates")]
)
def test_a_bad_sample_is_refused(sample, message):
    with pytest.raises(dm.ModelError, match=message):
        dm.mmd(dm.Distribution(GRID), sample, KERNEL)


@pytest.mark.parametrize("price", [0.1, 5.0])
@pytest.mark.parametrize("side", [1, -1])
def test_a_hinge_is_a_constraint_whose_multiplier_is_capped(side, price):
    """On two points, p ∝ (1, exp φ), and the bound on the mean binds at φ = ∓log 3."""
    p, C = dm.Distribution([0, 1]), cp.Parameter(nonneg=True, value=price)
    mean = p.expect([0, 1])
    for factor in price, C:
        soft = dm.hinge(mean - 0.25 if side > 0 else 0.75 - mean) * factor
        result = dm.Problem(dm.kl(p) + soft).solve()
        assert result.status == "verified" and result[soft] == pytest.approx(-side * min(price, np.log(3)))


def test_a_density_takes_a_factor_and_agrees_with_a_fine_grid():
    p, factor = dm.Density((-3, 3)), dm.kernels.factor(KERNEL, GRID, tol=1e-3)
    result = dm.Problem(dm.kl(p), [dm.mmd(p, SAMPLE, factor) <= 0.1]).solve()
    cells = dm.Distribution(np.linspace(-3, 3, 6001)[1::2])
    grid = dm.Problem(dm.kl(cells), [dm.mmd(cells, SAMPLE, factor) <= 0.1]).solve()
    assert result.status == "verified" and result.value == pytest.approx(grid.value, abs=1e-6)
    with pytest.raises(dm.ModelError, match="finite rank"):
        dm.mmd(p, SAMPLE, KERNEL)


def test_the_weights_of_a_labelled_sample_are_matched_by_label():
    p, sample = dm.Distribution([0, 1]), pd.Series({"a": 0, "b": 1})
    same = dm.mmd(p, sample, KERNEL, weights=pd.Series({"b": 3, "a": 1})) <= 0
    assert dm.Problem(dm.kl(p), [same]).solve()[p] == pytest.approx([0.25, 0.75])
    assert "k(xᵢ, ·)" in repr(same)
