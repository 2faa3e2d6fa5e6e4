"""Heteroscedastic regression, against the Gaussian likelihood written by hand."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import divmin as dm
from divmin.expressions import literal
from divmin.functions.gaussian import GaussianEntropy

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 6, 600)
Y = np.sin(X) + (0.1 + 0.1 * X) * RNG.standard_normal(600)


def test_the_fit_is_the_map_estimate():
    """The posterior is concave, so the mode is where the representer coefficients are C times the residuals."""
    kernel, C, x, y = dm.kernels.rbf(0.5), 3.0, X[:40], Y[:40]
    result = dm.models.heteroscedastic_gp(x, y, kernel, C, intercept=False, standardise=False).solve()
    assert result.status == "verified"
    mean, std = result.predict(x, return_std=True)
    a = C * np.column_stack([y - mean, y**2 - mean**2 - std**2])
    assert kernel(x) @ a == pytest.approx(
        np.column_stack([mean, np.full(40, -0.5)]) / std[:, None] ** 2, abs=2e-3
    )
    assert result.representer_ == pytest.approx(a, abs=1e-3)
    prior = np.trace(result.representer_.T @ kernel(x) @ result.representer_) / (2 * C)
    assert result.value == pytest.approx(norm.logpdf(y, mean, std).sum() - prior, abs=1e-4)


def test_it_finds_the_mean_and_the_growing_noise_in_any_units():
    plain, scaled = (
        dm.models.heteroscedastic_gp(X, y, dm.kernels.rbf(0.3), 100).solve() for y in (Y, 1e6 * Y + 1e8)
    )
    mean, std = plain.predict([1, 3, 5], return_std=True)
    assert mean == pytest.approx(np.sin([1, 3, 5]), abs=0.2)
    assert std == pytest.approx([0.2, 0.4, 0.6], abs=0.12)
    assert (scaled.predict([1, 3, 5]) - 1e8) / 1e6 == pytest.approx(mean, abs=1e-5)


def test_a_strong_prior_leaves_the_sample_mean_and_deviation():
    result = dm.models.heteroscedastic_gp(X, Y, dm.kernels.rbf(), 1e-7).solve()
    assert np.ravel(result.predict([2], return_std=True)) == pytest.approx([Y.mean(), Y.std()], abs=1e-4)


def test_where_there_is_no_gaussian_it_says_so():
    result = dm.models.heteroscedastic_gp(X, Y, None).solve()
    with pytest.warns(RuntimeWarning, match="At 1 of the inputs"):
        assert list(np.isnan(result.predict([-1e3, 3, 1e3]))).count(True) == 1


def test_the_conjugate_is_the_logarithm_of_the_normaliser():
    f, s = GaussianEntropy(), np.array([0.7, -1.3])
    assert f.conjugate(s) == pytest.approx(np.log(quad(lambda y: np.exp(0.7 * y - 1.3 * y * y), -20, 20)[0]))
    assert f.conjugate(np.array([0.7, 0])) == f(np.array([2, 4.0])) == np.inf
    for g in f, f.domain, f.conjugate, f.domain.conjugate:
        at = s if g in (f, f.domain) else np.array([0.5, 2])
        x = cp.Variable(2)
        cost, constraints, _ = g.conic(x[:1], x[1:])
        supremum = cp.Problem(cp.Maximize(at @ x - cost), list(constraints)).solve(solver="CLARABEL")
        assert supremum == pytest.approx(g.conjugate(at), abs=1e-6)


def test_a_constant_response_is_refused():
    with pytest.raises(dm.ModelError, match="one value"):
        dm.models.heteroscedastic_gp(X, np.ones(600), dm.kernels.rbf())


def test_the_conjugate_of_a_multiple_has_the_same_cone_for_its_domain():
    """The search for a deep dual point asks for it, once the value has been rescaled."""
    domain = GaussianEntropy().times(literal(3.0)).conjugate.domain
    assert domain.to_feasible(np.array([5.0, 2.0])).tolist() == [5, 0]
