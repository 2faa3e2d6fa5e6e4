"""A wrong dual is told the right reason, in its author's symbols, and a right term is never blamed."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from tests.crosscheck.test_other_variables import (
    COST,
    LOSS,
    PRIOR,
    SINK,
    SOURCE,
    entropic_transport,
    kl_ball,
    maximise,
    minimise,
    pearson_ball,
)


def said(primal, dual):
    check = dm.check_dual(primal, dual)
    assert check.status in ("wrong", "loose"), str(check)
    return list(map(str, check.findings))


def test_an_entrywise_inequality_in_place_of_a_semidefinite_one():
    C, X, t = COST + COST.T - 1, cp.Variable((3, 3), PSD=True), cp.Variable(name="t")
    primal = minimise(cp.trace(C @ X), cp.trace(X) == 1)
    check = dm.check_dual(primal, maximise(t, C - t * np.eye(3) >= 0))
    assert list(map(str, check.findings)) == ["The constraint C - t * eye(3) ≥ 0 must read C - t * eye(3) ⪰ 0."]
    assert check.mended.solve("CLARABEL") == pytest.approx(np.linalg.eigvalsh(C)[0], rel=1e-5)


def test_a_right_term_is_not_blamed_for_a_wrong_bound():
    """Crammer and Singer's dual has α ≤ C·Y. The slip hides the map, which is a shift by C·Y."""
    X, Y = np.random.default_rng(1).standard_normal((4, 2)), np.eye(3)[[0, 1, 2, 0]]
    W, slack, alpha = cp.Variable((2, 3)), cp.Variable((4, 1)), cp.Variable((4, 3), name="alpha")
    margins = cp.sum(cp.multiply(X @ W, Y), axis=1, keepdims=True) - X @ W
    primal = minimise(cp.sum_squares(W) / 2 + 0.8 * cp.sum(slack), margins >= 1 - Y - slack)
    cost = cp.sum_squares(X.T @ alpha) / 2 + cp.sum(cp.multiply(1 - Y, alpha))
    right, wrong = (minimise(cost, cp.sum(alpha, axis=1) == 0, alpha <= cap) for cap in (0.8 * Y, 0.8))
    assert dm.check_dual(primal, right).status == "equivalent"
    assert not any("sum_squares" in finding for finding in said(primal, wrong))


def test_a_radius_that_has_lost_its_multiplier():
    lam = cp.Variable(pos=True, name="lam")
    dual = minimise(lam * cp.log(PRIOR @ cp.exp(LOSS / lam)) + 0.2)
    assert said(kl_ball(), dual) == ["You have 0.2 in place of 0.2 * lam."]


def test_a_conjugate_that_has_lost_its_constant_lacks_a_term():
    p, lam, eta = cp.Variable(4), cp.Variable(pos=True, name="lam"), cp.Variable(name="eta")
    ball = maximise(LOSS @ p, cp.sum(cp.rel_entr(PRIOR, p)) <= 0.2, cp.sum(p) == 1)
    dual = minimise(eta + 0.2 * lam + PRIOR @ cp.rel_entr(lam * np.ones(4), eta - LOSS))
    # Since λ log(λ/(e·x)) = λ log(λ/x) − λ, either finding mends it. A factor of −4 on ρλ would mislead.
    (finding,) = said(ball, dual)
    assert finding.endswith(("lacks the term -lam.", "too small by a factor of 2.71828."))


def test_a_textbook_dual_has_the_signs_of_the_printed_one():
    x, rows = cp.Variable(3), np.array([1.0, 2, 0.5])
    primal = minimise(cp.sum_squares(x - 3) / 2, *(COST[k] @ x <= rows[k] for k in range(3)))

    def dual(*prices):
        lam = cp.hstack(prices)
        return (3 * COST.sum(axis=1) - rows) @ lam - cp.sum_squares(COST.T @ lam) / 2, [lam >= 0]

    check = dm.from_cvxpy(primal).check_dual(dual)
    assert check.status == "correct", str(check)
    assert check.derived.splitlines()[0] in str(dm.from_cvxpy(primal))


def test_a_perspective_keeps_its_domain_where_the_solver_gives_up():
    lam, eta = cp.Variable(pos=True, name="lam"), cp.Variable(name="eta")
    right, wrong = (
        minimise(eta + 0.9 * lam + lam * (PRIOR @ (cp.square(cp.pos((LOSS - eta) / lam + 2)) / divisor - 1)))
        for divisor in (4, 2)
    )
    check = dm.check_dual(pearson_ball(rho=0.9), right)
    assert check.status in ("correct", "equivalent") and "scale" not in " ".join(check.conventions)
    (finding,) = said(pearson_ball(rho=0.9), wrong)
    assert finding.endswith("is too large by a factor of 2.")


def test_arrays_are_quoted_as_they_were_typed():
    f, g = cp.Variable(3, name="f"), cp.Variable(3, name="g")
    dual = maximise(SOURCE @ f + SINK @ g - 0.37 * cp.sum(cp.exp((f[:, None] + g[None, :] + COST) / 0.37)))
    assert said(entropic_transport(), dual) == [
        "In 0.37 * sum(exp((f[:, None] + g[None, :] + COST) / 0.37)), the part COST has the wrong sign."
    ]


def test_the_keys_of_a_dict_name_its_arrays():
    data, lam = {"loss": LOSS + 1}, cp.Variable(pos=True, name="lam")
    dual = minimise(lam * cp.log(PRIOR @ cp.exp(-data["loss"] / lam)) + 0.2 * lam)
    (finding,) = dm.check_dual(kl_ball(**data), dual).findings
    assert str(finding) == "In lam * log(PRIOR @ exp((-loss) / lam)), the part (-loss) has the wrong sign."
