"""The user's own generators, against the named divergences and against primals written by hand."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from tests.catalogue import instance

F, Q, B = instance()
CSISZAR = {
    "kl": (lambda t: cp.kl_div(t, 1), dm.kl),
    "kl by entr": (lambda t: -cp.entr(t) - t + 1, dm.kl),
    "reverse_kl": (lambda t: t - 1 - cp.log(t), dm.reverse_kl),
    "pearson": (lambda t: (t - 1) ** 2, dm.pearson),
    "neyman": (lambda t: cp.inv_pos(t) + t - 2, dm.neyman),
    "hellinger": (lambda t: t + 1 - 2 * cp.sqrt(t), dm.hellinger),
    "total_variation": (lambda t: cp.abs(t - 1) / 2, dm.total_variation),
    "jensen_shannon": (
        lambda t: (cp.rel_entr(t, (t + 1) / 2) + cp.rel_entr(1, (t + 1) / 2)) / 2,
        dm.jensen_shannon,
    ),
    "alpha": (lambda t: (t**3 - 3 * t + 2) / 6, lambda p, q: dm.alpha(p, q, order=3)),
}
BREGMAN = {
    "squared_euclidean": (lambda t: cp.square(t) / 2, dm.squared_euclidean),
    "kl": (lambda t: -cp.entr(t), dm.kl),
    "itakura_saito": (lambda t: -cp.log(t), dm.itakura_saito),
    "fermi_dirac": (lambda t: -cp.entr(t) - cp.entr(1 - t), dm.fermi_dirac),
    "beta": (lambda t: t**1.5 / 0.75, lambda p, q: dm.beta(p, q, order=1.5)),
}
NEW = {
    "huber": lambda t: cp.huber(t - 1, 0.2),
    "jeffreys": lambda t: -cp.entr(t) - cp.log(t),
    "quartic": lambda t: (t - 1) ** 4,
    "cosh": lambda t: cp.exp(t - 1) + cp.exp(1 - t) - 2,
    "nested": lambda t: cp.exp(cp.square(t - 1)) - 1,
    "maximum": lambda t: cp.maximum(cp.square(t - 1), 0.2 * cp.abs(t - 1), -cp.log(t)),
    "barrier": lambda t: -cp.log(1 - cp.square((t - 1.2) / 1.1)),
    "convex for t ≥ 0 only": lambda t: cp.square(cp.square(t) + t),
    "minimum": lambda t: -cp.minimum(cp.sqrt(t), 1.1) + cp.logistic(t),
}


def problem_of(divergence, q=Q, unknown=dm.Distribution):
    p = unknown(len(q))
    return p, dm.Problem(divergence(p, q), [dm.norm(F.T @ p - B) <= 0.01])


def assert_same(own, named, **options):
    (p, problem), (r, reference) = problem_of(own, **options), problem_of(named, **options)
    result, expected = problem.solve(), reference.solve()
    assert (result.status, expected.status) == ("verified", "verified")
    assert result.value == pytest.approx(expected.value, abs=1e-7)
    assert problem.dual.solve("CLARABEL") == pytest.approx(expected.value, abs=1e-5)
    return result[p], expected[r]


@pytest.mark.parametrize("unknown", [dm.Distribution, dm.Measure])
@pytest.mark.parametrize("h, named", CSISZAR.values(), ids=list(CSISZAR))
def test_csiszar_reproduces_the_named_divergence(h, named, unknown):
    own, expected = assert_same(lambda p, q: dm.csiszar(h, p, q), named, unknown=unknown)
    assert named is dm.total_variation or own == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["kl", "reverse_kl", "hellinger", "jensen_shannon", "total_variation"])
def test_a_zero_in_the_prior_takes_the_slope_at_infinity(name):
    h, named = CSISZAR[name]
    assert_same(lambda p, q: dm.csiszar(h, p, q), named, q=np.where(F.sum(axis=1) == F.sum(axis=1).max(), 0, Q))


@pytest.mark.parametrize("h, named", BREGMAN.values(), ids=list(BREGMAN))
def test_bregman_reproduces_the_named_divergence(h, named):
    own, expected = assert_same(lambda p, q: dm.bregman(h, p, q), named)
    assert own == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("h", NEW.values(), ids=list(NEW))
def test_a_new_generator_agrees_with_a_primal_written_by_hand(h):
    t = cp.Variable(12, nonneg=True)
    expected = cp.Problem(cp.Minimize(Q @ h(t)), [Q @ t == 1, cp.norm((F.T * Q) @ t - B) <= 0.01]).solve(
        "CLARABEL"
    )
    _, problem = problem_of(lambda p, q: dm.csiszar(h, p, q))
    result, script = problem.solve(), {}
    exec(problem.to_python(), script)
    assert (result.status, result.value) == ("verified", pytest.approx(expected, rel=1e-6, abs=1e-6))
    assert [script[side].solve("CLARABEL") for side in ("primal", "dual")] == pytest.approx(
        [expected] * 2, 1e-5, 1e-5
    )
    assert "Dual" in str(problem) and str(problem.derivation())


def test_newton_works_on_a_derived_conjugate():
    _, problem = problem_of(lambda p, q: dm.csiszar(NEW["jeffreys"], p, q))
    assert problem.solve(method="newton").value == pytest.approx(problem.solve(method="conic").value)


def test_a_signed_unknown_and_weights():
    x, w = dm.Vector(12), np.arange(1.0, 13)
    result = dm.Problem(dm.bregman(lambda t: t**2 / 2, x, -Q, weights=w), [F.T @ x == B]).solve()
    expected = -Q + (F.T / w).T @ np.linalg.solve((F.T / w) @ F, B + F.T @ Q)
    assert result[x] == pytest.approx(expected)


def test_the_conjugate_is_printed_in_closed_form_where_there_is_one():
    _, problem = problem_of(lambda p, q: dm.csiszar(lambda t: -cp.entr(t), p, q), unknown=dm.Measure)
    assert "Σᵢ qᵢ exp((Aᵀφ)ᵢ − 1)" in str(problem)


@pytest.mark.parametrize(
    "h, target, status, standing",
    [
        (CSISZAR["pearson"][0], 1, "verified", "relative"),
        (CSISZAR["hellinger"][0], 1, "degenerate", "boundary"),
        (CSISZAR["neyman"][0], 1, "infeasible", "weakly_infeasible"),
        (lambda t: -cp.log(1 + cp.sqrt(t)), 1, "degenerate", "boundary"),
        (lambda t: cp.inv_pos(cp.sqrt(t)), 1, "infeasible", "weakly_infeasible"),
        (lambda t: -cp.entr(1.5 - t), 0.75, "degenerate", "boundary"),
    ],
)
def test_the_kind_of_each_edge_decides_the_qualification(h, target, status, standing):
    p = dm.Distribution([0, 1])
    result = dm.Problem(dm.csiszar(h, p), [p.expect(lambda t: t) == target]).solve()
    assert (result.status, result.qualification.status) == (status, standing)


@pytest.mark.parametrize(
    "h, message",
    [
        (cp.sqrt, "not known to be convex"),
        (lambda t: cp.multiply(t, cp.log(t)), "not known to be convex"),
        (lambda t: cp.sum_squares(t - 1), "entry by entry"),
        (lambda t: t[::-1], "entry by entry"),
        (lambda t: np.log(t), "failed on a cvxpy vector"),
        (lambda t: 1.0, "must return a cvxpy expression"),
        (lambda t: cp.square(t - cp.Variable()), "no other variable"),
        (lambda t: cp.square(t - cp.Parameter(value=1)), "Parameter"),
        (lambda t: cp.square(t - np.arange(t.size)), "differs from point to point"),
        (lambda t: -cp.log(t - 2) - cp.log(1 - t), "finite on no interval"),
        ("kl", "Give a function"),
    ],
)
def test_a_bad_generator_is_refused(h, message):
    with pytest.raises(dm.ModelError, match=message):
        dm.csiszar(h, dm.Distribution(4))


def test_a_generator_whose_conjugate_is_not_elementary():
    t, p, x = np.arange(4), dm.Distribution(4), cp.Variable(4, nonneg=True)
    by_hand = cp.Problem(cp.Minimize(cp.sum(cp.xexp(4 * x)) / 4), [cp.sum(x) == 1, t @ x == 1])
    result = dm.Problem(dm.csiszar(cp.xexp, p), [p.expect(t) == 1]).solve()
    assert result.value == pytest.approx(by_hand.solve("CLARABEL"), abs=1e-6)


def test_bregman_refuses_a_prior_at_a_kink():
    with pytest.raises(dm.ModelError, match="kink"):
        dm.bregman(lambda t: cp.abs(t - 0.25), dm.Distribution(4))
