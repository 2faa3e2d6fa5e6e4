"""Divergences of moments and between unknowns, against primals written by hand and closed forms."""

from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import divmin as dm
from tests.language.test_balls import LOSSES, WEIGHTS, W, assert_solved, by_hand

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
A = np.random.default_rng(0).random((3, 5))
TARGET = np.array([0.2, 0.9, 0.4])


def means(x, y):
    return cp.hstack([cp.geo_mean(cp.hstack([a, b])) for a, b in zip(x, y, strict=True)])


def quotients(x, y):
    return cp.hstack([cp.quad_over_lin(a, b) for a, b in zip(x, y, strict=True)])


# Each divergence in the language, and its entries written in cvxpy by hand.
JOINTLY_CONVEX = {
    "kl": (dm.kl, cp.kl_div),
    "reverse kl": (dm.reverse_kl, lambda x, y: cp.kl_div(y, x)),
    "pearson": (dm.pearson, lambda x, y: quotients(x - y, y)),
    "neyman": (dm.neyman, lambda x, y: quotients(x - y, x)),
    "hellinger": (dm.hellinger, lambda x, y: x + y - 2 * means(x, y)),
    "total variation": (dm.total_variation, lambda x, y: cp.abs(x - y) / 2),
    "jensen-shannon": (
        dm.jensen_shannon,
        lambda x, y: (cp.rel_entr(x, (x + y) / 2) + cp.rel_entr(y, (x + y) / 2)) / 2,
    ),
    "own": (
        partial(dm.csiszar, lambda t: cp.kl_div(t, 1) + cp.pos(t - 1)),
        lambda x, y: cp.kl_div(x, y) + cp.pos(x - y),
    ),
    "euclidean": (dm.squared_euclidean, lambda x, y: cp.square(x - y) / 2),
    "fermi-dirac": (dm.fermi_dirac, lambda x, y: cp.rel_entr(x, y) + cp.rel_entr(1 - x, 1 - y)),
}
every = pytest.mark.parametrize("declared, written", JOINTLY_CONVEX.values(), ids=list(JOINTLY_CONVEX))


@every
def test_a_divergence_of_a_moment(declared, written):
    x, p = cp.Variable(5, nonneg=True), dm.Distribution(5)
    misfit = cp.sum(written(A @ x, TARGET))
    value = by_hand(cp.Minimize(misfit + 0.1 * cp.sum(cp.rel_entr(x, 0.2))), [cp.sum(x) == 1])
    divergence = declared(A @ p, TARGET)
    result = assert_solved(dm.Problem(divergence + 0.1 * dm.kl(p)), value)
    assert result[divergence] == pytest.approx(misfit.value, abs=1e-4)


@every
def test_a_divergence_between_unknowns(declared, written):
    (x, y), p, r = cp.Variable((2, 5), nonneg=True), dm.Distribution(5), dm.Distribution(5, name="r")
    rows = [cp.sum(x) == 1, cp.sum(y) == 1, LOSSES @ x == 2, y <= 0.23]
    value = by_hand(cp.Minimize(WEIGHTS @ written(x, y)), rows)
    divergence = declared(p, r, weights=WEIGHTS)
    problem = dm.Problem(divergence, [p.expect(LOSSES) == 2, r <= 0.23])
    assert assert_solved(problem, value)[divergence] == pytest.approx(value, rel=1e-5)
    assert str(problem.derivation())


@every
def test_a_ball_around_an_unknown(declared, written):
    (x, y), p, r = cp.Variable((2, 5), nonneg=True), dm.Distribution(5), dm.Distribution(5, name="r")
    rows = [cp.sum(x) == 1, cp.sum(y) == 1, cp.sum(written(x, y)) <= 0.02, y <= 0.23]
    problem = dm.Problem(dm.Maximize(p.expect(LOSSES)), [declared(p, r) <= 0.02, r <= 0.23])
    assert_solved(problem, by_hand(cp.Maximize(LOSSES @ x), rows))
    assert str(problem.derivation())


def test_mahalanobis_between_unknowns():
    (x, y), p, r = cp.Variable((2, 5), nonneg=True), dm.Distribution(5), dm.Distribution(5, name="r")
    rows = [cp.sum(x) == 1, cp.sum(y) == 1, LOSSES @ x == 2, y <= 0.23]
    value = by_hand(cp.Minimize(cp.quad_form(x - y, W) / 2), rows)
    assert_solved(dm.Problem(dm.mahalanobis(p, r, W), [p.expect(LOSSES) == 2, r <= 0.23]), value)


def test_rate_and_distortion_of_a_fair_bit():
    """R(D) = log 2 − H(D), and D(R) is its inverse."""
    joint, output = dm.Distribution(4), dm.Distribution(2, name="r")
    source = np.kron(np.eye(2), np.ones(2)) @ joint == [0.5, 0.5]
    information = dm.kl(joint, np.kron(np.full((2, 1), 0.5), np.eye(2)) @ output)
    errors, rate = joint.expect([0, 1, 1, 0]), rel_entr([0.1, 0.9], 0.5).sum()
    assert_solved(dm.Problem(information, [source, errors <= 0.1]), rate)
    assert_solved(dm.Problem(errors, [source, information <= rate]), 0.1)


def test_the_prior_of_a_moment_is_matched_by_label_and_not_rescaled():
    p = dm.Measure(pd.DataFrame({"a": [1.0, 0, 0], "b": [0.0, 1, 1]}))
    totals = p.total(["a", "b"])
    result = dm.Problem(dm.kl(totals, {"b": 8, "a": 4}) + dm.kl(p)).solve()
    np.testing.assert_allclose(result[p], [2, 2, 2], rtol=1e-6)


@pytest.mark.parametrize(
    "divergence", [dm.itakura_saito, partial(dm.beta, order=3), partial(dm.bregman, cp.exp)]
)
def test_what_is_not_jointly_convex_is_refused(divergence):
    with pytest.raises(dm.ModelError, match="not jointly convex"):
        divergence(dm.Distribution(3), dm.Distribution(3))


def test_sizes_must_agree():
    with pytest.raises(dm.ModelError, match="3 and 4 entries"):
        dm.kl(dm.Distribution(3), dm.Distribution(4))


def test_each_total_has_a_normaliser_of_its_own():
    p, r = dm.Distribution(5), dm.Distribution(5, name="r")
    text = str(dm.Problem(dm.kl(p, r), [p.expect(LOSSES) == 2, r.expect(LOSSES) == 0]))
    assert "exp(Λ₁ + φ₁ ψᵢ − 1) + Λ₂ + φ₂ ψᵢ ≤ 0" in text


def test_the_kkt_table_of_a_users_ball_around_an_unknown():
    p, r = dm.Distribution(5), dm.Distribution(5, name="r")
    result = dm.Problem(p.expect(LOSSES), [JOINTLY_CONVEX["own"][0](p, r) <= 0.1, r <= 0.23]).solve()
    assert result.kkt.residual.max() < 1e-5
