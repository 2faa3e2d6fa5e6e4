"""Kernel density estimation by maximum entropy."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import divmin as dm

SAMPLE, KERNEL = np.random.default_rng(0).standard_normal(400), dm.kernels.rbf(0.5)


def test_the_estimate_matches_a_hand_written_primal():
    grid, sample = np.arange(-3.75, 4, 0.5), SAMPLE[:30]
    result = dm.models.kernel_density(sample, KERNEL, 0.1, domain=(-4, 4), cells=16).solve()
    p = cp.Variable(16)
    square = cp.quad_form(p, cp.psd_wrap(KERNEL(grid))) - 2 * KERNEL(grid, sample).mean(axis=1) @ p
    near = square + KERNEL(sample).mean() <= 0.1**2
    entropy = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, near]).solve(solver="CLARABEL")
    assert result.status == "verified" and result.value == pytest.approx(np.log(16) - entropy, abs=1e-6)
    assert result.predict(grid) * 0.5 == pytest.approx(p.value, abs=1e-4)


def test_the_defaults_give_a_density_near_the_law():
    result = dm.models.kernel_density(SAMPLE, KERNEL, domain=(-5, 5)).solve()
    assert quad(lambda x: result.predict(x).item(), -5, 5)[0] == pytest.approx(1, abs=1e-5)
    assert result.predict([-1, 0, 1]) == pytest.approx(norm.pdf([-1, 0, 1]), abs=0.05)
    assert result.predict([5.1]) == 0


def test_cells_that_are_wider_than_the_kernel_are_reported():
    result = dm.models.kernel_density(SAMPLE[:30], KERNEL, 0.25, domain=(-9, 9), cells=7).solve()
    assert "Raise cells" in str(result)
    with pytest.warns(RuntimeWarning, match="too wide"):
        mass = 18 * result.predict(np.linspace(-9, 9, 2001)).mean()
    assert abs(mass - 1) > 0.01


def test_the_plane():
    result = dm.models.kernel_density(SAMPLE.reshape(-1, 2), dm.kernels.rbf(0.05), cells=12).solve()
    assert result.status == "verified"
    assert result.predict([[0, 0]]) > 5 * result.predict([[2.5, 2.5]])


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (SAMPLE, {"domain": (0, 9)}, "outside the domain"),
        (SAMPLE, {"domain": (-np.inf, 9)}, "finite ends"),
        (SAMPLE, {"cells": 1}, "cells is 1"),
        (SAMPLE, {"cells": "many"}, "whole number"),
        ([1.0, 1.0], {}, "Give domain="),
        (SAMPLE.reshape(-1, 4), {}, "up to 3"),
    ],
)
def test_bad_input_is_refused(sample, options, message):
    with pytest.raises(dm.ModelError, match=message):
        dm.models.kernel_density(sample, KERNEL, **options)
