"""Duals that people get wrong, duals that only look wrong, and the three ways to ask."""

import re
import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.crosscheck import reference
from tests.catalogue import instance

F, Q, B = instance()
A, Y = F[:8, :3], F[:8, 3]


def verdict(check):
    return " ".join([check.status, *(finding.kind for finding in check.findings)])


def maximise(objective, *constraints):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def partition(scores):
    return cp.log_sum_exp(scores + np.log(Q))


def maxent(constraint, features=F, target=B):
    p = dm.Distribution(12)
    return dm.Problem(dm.kl(p, Q), [constraint(p.expect(features) - target)])


def svm(x, y):
    w, w0 = cp.Variable(), cp.Variable()
    return minimise(w**2 / 2 + cp.sum(cp.pos(1 - cp.multiply(y, x * w + w0))))


def test_an_svm_dual_written_as_a_minimisation_is_equivalent():
    x, y, a = np.array([-1, 3]), np.array([-1, 1]), cp.Variable(2)
    check = dm.check_dual(
        svm(x, y), minimise(cp.square((y * x) @ a) / 2 - cp.sum(a), a >= 0, a <= 1, y @ a == 0)
    )
    assert check.status == "equivalent" and "negated into a minimisation" in str(check)
    assert (check.optimum, check.candidate_optimum) == pytest.approx((1 / 8, 1 / 8))


def test_multipliers_need_not_be_unique():
    y, a = np.array([-1, -1, 1, 1]), cp.Variable(4)
    check = dm.check_dual(svm(y, y), maximise(cp.sum(a) - cp.square(cp.sum(a)) / 2, a >= 0, a <= 1, y @ a == 0))
    assert (check.status, check.optimum) == ("correct", pytest.approx(0.5))
    assert "not proof" in str(check) and check.counterexample is None


def test_the_entropy_conjugate_on_the_wrong_domain_is_loose():
    t, p, x, u = np.arange(3), dm.Distribution(3), cp.Variable(3), cp.Variable()

    def dual(u):
        return u * 10 / 7 - cp.sum(cp.exp(u * t - 1)) / 3

    written = minimise(cp.sum(cp.rel_entr(x, 1 / 3)), cp.sum(x) == 1, t @ x == 10 / 7)
    for check in (
        dm.Problem(dm.kl(p), [p.expect(t) == 10 / 7]).check_dual(dual),
        dm.check_dual(written, maximise(dual(u))),
    ):
        assert verdict(check) == "loose conjugate"
        assert (check.optimum, check.candidate_optimum) == pytest.approx((0.142912397556, 0.140602512042))


def test_either_sign_is_right_for_a_median_but_not_either_norm():
    d, u = np.array([0, 1, 5]), cp.Variable(3)
    primal = minimise(cp.norm1(cp.Variable() - d))
    duals = [
        maximise(s * d @ u, cp.sum(u) == 0, cp.norm(u, p) <= 1) for s, p in ((1, "inf"), (-1, "inf"), (1, 1))
    ]
    checks = [dm.check_dual(primal, dual) for dual in duals]
    assert list(map(verdict, checks)) == ["correct", "equivalent", "loose dual_norm"]
    assert checks[2].candidate_optimum == pytest.approx(2.5) and "the dual of ℓ1 is ℓ∞" in str(checks[2])
    assert u.value is None


def test_both_errors_of_the_paper_are_found(capsys):
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "check_the_paper.py"))
    theorem, _, corollary, _ = checks = list(names["checks"].values())
    assert list(map(verdict, checks)) == ["wrong constant", "correct", "wrong sign constant", "correct"]
    assert theorem.findings[0].amount == pytest.approx(np.exp(-1))
    assert corollary.findings[1].amount == pytest.approx(-names["q"] @ names["q"] / 2)
    assert "ours plus 0.3679" in capsys.readouterr().out


def test_a_counterexample_can_be_checked_by_hand():
    check = maxent(lambda r: dm.norm(r, "inf") <= 0.1).check_dual(
        lambda phi: B @ phi - partition(F @ phi) - 0.1 * cp.norm(phi, "inf")
    )
    example = check.counterexample
    phi = example.point["phi"]
    common = B @ phi - np.log(Q @ np.exp(F @ phi))
    assert example.yours == pytest.approx(common - 0.1 * abs(phi).max()) and example.yours > example.optimum
    assert example.derived == pytest.approx(common - 0.1 * abs(phi).sum())


def test_mistakes_that_leave_the_optimum_alone_are_found():
    unsigned = maxent(lambda r: r >= 0).check_dual(lambda phi: B @ phi - partition(F @ phi))
    slack = maxent(lambda r: dm.norm(r, 1) <= 9).check_dual(
        lambda f: B @ f - partition(F @ f) - 9 * cp.norm1(f)
    )
    assert [verdict(unsigned), verdict(slack)] == ["wrong missing_constraint", "loose dual_norm"]
    assert str(unsigned.findings[0]) == "The constraint phi ≥ 0 is missing."
    assert all(each.candidate_optimum == pytest.approx(each.optimum, abs=1e-7) for each in (unsigned, slack))


def test_a_bound_that_is_far_from_binding_is_still_compared():
    w, a, x = cp.Variable(), cp.Variable(3), np.array([1, 2, 3])
    primal = minimise(w**2 / 2 + 1000 * cp.sum(cp.pos(1 - x * w)))
    duals = [
        maximise(cp.sum(a) - cp.square(x @ a) / 2, a >= 0, *bound) for bound in ([], [a <= 500], [a <= 1000])
    ]
    assert [verdict(dm.check_dual(primal, dual)) for dual in duals] == [
        "wrong missing_constraint",
        "loose factor",
        "correct",
    ]


def test_a_dual_with_no_variables():
    p = dm.Distribution(12)
    problem = dm.Problem(dm.kl(p, Q) + F[:, 0] @ p)
    checks = [problem.check_dual(lambda c=c: c - partition(-F[:, 0])) for c in (0, 1, -1)]
    assert [check.status for check in checks] == ["correct", "wrong", "loose"]


def test_a_potential_may_be_pinned_in_a_transport_problem():
    plan, u, v, cost = cp.Variable((3, 3), nonneg=True), cp.Variable(3), cp.Variable(3), abs(F[:3, :3])
    a, b = np.array([0.2, 0.3, 0.5]), np.array([0.6, 0.1, 0.3])
    primal = minimise(cp.sum(cp.multiply(cost, plan)), cp.sum(plan, axis=1) == a, cp.sum(plan, axis=0) == b)
    assert (
        verdict(dm.check_dual(primal, maximise(a @ u + b @ v, u[:, None] + v[None, :] <= cost, u[0] == 0)))
        == "equivalent"
    )


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit):
    problem = maxent(lambda r: dm.norm(r) <= 0.1 * unit, F * unit, B * unit)
    checks = [
        problem.check_dual(lambda f, k=k: unit * (B @ f - k * cp.norm(f)) - partition(unit * F @ f))
        for k in (0.1, 0.2)
    ]
    assert list(map(verdict, checks)) == ["correct", "loose factor"]


def test_a_reference_level_is_a_convention():
    levels, shares = np.eye(3)[np.arange(12) % 3], np.array([0.2, 0.3, 0.5])
    problem = maxent(lambda r: r == 0, levels, shares)
    assert (
        verdict(problem.check_dual(lambda f: (shares @ f - partition(levels @ f), [f[0] == 0]))) == "equivalent"
    )


def other_forms():
    x, z, u, t, m = cp.Variable(3), cp.Variable(3), cp.Variable(8), cp.Variable(), cp.Variable()
    up, down = cp.Variable(8, nonneg=True), cp.Variable(8, nonneg=True)
    X, U, P = cp.Variable((3, 3), PSD=True), cp.Variable((3, 3), symmetric=True), A.T @ A / 8
    Z = cp.Variable((3, 3))
    r = A @ x - Y
    lasso = minimise(cp.sum_squares(r) / 2 + 0.3 * cp.norm1(x))
    qp = minimise(cp.quad_form(x, P) / 2 + B[:3] @ x, A @ x <= Q[:8])
    return {
        "split multiplier": (
            minimise(cp.norm_inf(r)),
            maximise(Y @ (up - down), A.T @ (up - down) == 0, cp.sum(up + down) == 1),
        ),
        "joined multipliers": (minimise(t, r <= t, r >= -t), maximise(Y @ u, A.T @ u == 0, cp.norm1(u) <= 1)),
        "Dorn's dual": (qp, maximise(-cp.quad_form(z, P) / 2 - Q[:8] @ up, P @ z + B[:3] + A.T @ up == 0)),
        "fitted values": (lasso, maximise(Y @ Y / 2 - cp.sum_squares(u) / 2, cp.abs(A.T @ (Y - u)) <= 0.3)),
        "shifted normaliser": (
            minimise(-cp.sum(cp.entr(x)), cp.sum(x) == 1, B[:3] @ x == 0.2),
            maximise(0.2 * t + m + 1 - cp.sum(cp.exp(t * B[:3] + m))),
        ),
        "maximisation": (
            maximise(Q[:3] @ x, abs(A) @ x <= 1, x >= 0),
            minimise(cp.sum(up), abs(A).T @ up >= Q[:3]),
        ),
        "graphical lasso": (
            maximise(cp.log_det(X) - cp.trace(P @ X) - 0.1 * cp.sum(cp.abs(X))),
            minimise(-cp.log_det(P + U) - 3, cp.abs(U) <= 0.1),
        ),
        "matrix inequality": (
            minimise(cp.sum(x), cp.diag(x) >> P),
            maximise(cp.trace(P @ Z), cp.diag(Z) == 1, Z >> 0),
        ),
    }


@pytest.mark.parametrize("name", other_forms())
def test_another_form_of_the_dual_is_recognised(name):
    assert verdict(dm.check_dual(*other_forms()[name])) in ("correct", "equivalent")


def lasso(A, y, lam):
    x = cp.Variable(3)
    return minimise(cp.sum_squares(A @ x - y) / 2 + lam * cp.norm1(x))


def lasso_dual(A, y, lam, basis=None):
    u = cp.Variable(8) if basis is None else basis @ cp.Variable(8)
    return maximise(y @ u - cp.sum_squares(u) / 2, cp.norm_inf(A.T @ u) <= lam)


def test_perturbed_data_expose_a_constant_that_happened_to_be_one():
    data = {"A": A, "y": Y, "lam": 1}
    assert verdict(dm.check_dual(lasso, lasso_dual, data=data)) == "correct"
    check = dm.check_dual(lasso, lambda A, y: lasso_dual(A, y, 1), data=data)
    lam = check.counterexample.data["lam"]
    assert verdict(check) == ("loose factor" if lam > 1 else "wrong factor")
    assert check.findings[0].amount == pytest.approx(1 / lam)


def test_a_shared_parameter_is_perturbed_and_keeps_its_value():
    lam = cp.Parameter(nonneg=True, value=1.0)
    assert dm.check_dual(lasso(A, Y, lam), lasso_dual(A, Y, cp.sqrt(lam))).status in ("loose", "wrong")
    assert lam.value == 1


def test_a_change_of_basis_is_named():
    data, basis = {"A": A, "y": Y, "lam": 0.5}, np.linalg.qr(F[:8] @ F[:8].T + np.eye(8))[0]
    check = dm.check_dual(lasso(**data), lasso_dual(**data, basis=basis))
    assert verdict(check) == "equivalent" and re.search(r"is your -?\(?basis @ u", check.conventions[0])


def test_what_one_instance_cannot_tell_is_settled_by_data():
    """Any two concave quadratics with one optimal value differ by an affine map, so a match shows nothing."""

    def least_norm(A, b):
        x = cp.Variable(8)
        return minimise(cp.sum_squares(x), A.T @ x == b)

    def whitened(data):
        z, root = cp.Variable(3), np.linalg.cholesky(data["A"].T @ data["A"])
        return maximise(2 * np.linalg.solve(root, data["b"]) @ z - cp.sum_squares(z))

    data = {"A": A, "b": Y[:3]}
    alone = dm.check_dual(least_norm(**data), whitened(data))
    assert alone.status == "inconclusive" and "data={...}" in alone.reason
    assert verdict(dm.check_dual(least_norm, whitened, data=data)) == "equivalent"


def test_a_target_or_a_weight_of_zero_hides_nothing():
    def projection(A, y, b):
        x = cp.Variable(3)
        return minimise(cp.sum_squares(x - y) / 2, A @ x <= b)

    def without_target(A, y):
        u = cp.Variable(8, nonneg=True)
        return maximise(y @ y / 2 - cp.sum_squares(y - A.T @ u) / 2)

    data = {"A": A, "y": Y[:3], "b": np.zeros(8)}
    assert dm.check_dual(projection(**data), without_target(A, Y[:3])).status in ("correct", "equivalent")
    assert dm.check_dual(projection, without_target, data=data).status == "wrong"
    weights, x, u = np.array([0, 0.5, 90]), cp.Variable(3), cp.Variable(8)
    primal = minimise(cp.sum_squares(A @ x - Y) / 2 + weights @ cp.abs(x))
    duals = [maximise(Y @ u - cp.sum_squares(u) / 2, (cp.abs(A.T @ u) - weights)[:k] <= 0) for k in (3, 2)]
    assert [dm.check_dual(primal, dual).status for dual in duals] == ["correct", "wrong"]


def test_findings_use_the_names_of_the_caller():
    features, labels = A, np.array([1.0, -1] * 4)
    w, alpha = cp.Variable(3), cp.Variable(8)
    primal = minimise(cp.sum_squares(w) / 2 + 2 * cp.sum(cp.pos(1 - cp.multiply(labels, features @ w))))
    gain = cp.sum(alpha) - cp.sum_squares(features.T @ cp.multiply(labels, alpha)) / 2
    check = dm.check_dual(primal, maximise(gain, alpha >= 0))
    assert list(map(str, check.findings)) == ["The constraint alpha ≤ 2 is missing."]
    assert "features.T @ multiply(labels, alpha)" in check.mended_text and "var" not in str(check)
    assert alpha.name() in check.counterexample.point


def test_answers_to_one_problem_share_its_solve(monkeypatch):
    solves, solve = [], reference.primal_optimum
    monkeypatch.setattr(reference, "primal_optimum", lambda *args: solves.append(args) or solve(*args))
    statuses = [dm.check_dual(lasso(A, Y, 0.123), lasso_dual(A, Y, lam)).status for lam in (0.1, 0.123, 0.2)]
    assert statuses == ["loose", "correct", "wrong"] and len(solves) == 1
    assert dm.check_dual(lasso(A, Y, 0.2), lasso_dual(A, Y, 0.2)).status == "correct" and len(solves) == 2


def test_progress_is_reported():
    events = []
    dm.check_dual(lasso, lasso_dual, data={"A": A, "y": Y, "lam": 0.5}, progress=events.append)
    assert events[0] == "solving both duals" and events[-1] == "trying other data" and events[-1].fraction > 0.9


def test_a_large_dual_is_diagnosed():
    rng = np.random.default_rng(0)
    X, y, x, u = rng.standard_normal((100, 20)), rng.standard_normal(100), cp.Variable(20), cp.Variable(100)
    primal = minimise(cp.sum_squares(X @ x - y) / 2 + 5 * cp.norm1(x))
    duals = [maximise(y @ u - cp.sum_squares(u) / 2, cp.abs(X.T @ u) <= bound) for bound in (5, 10)]
    assert [verdict(dm.check_dual(primal, dual)) for dual in duals] == ["correct", "wrong factor"]


def test_an_infeasible_dual_is_wrong():
    check = maxent(lambda r: r == 0).check_dual(lambda f: (B @ f - partition(F @ f), [f >= 1, f <= 0]))
    assert verdict(check) == "wrong extra_constraint" and "Your dual is infeasible" in str(check)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda problem: problem.check_dual(lambda a, b, c: 0), "one parameter for each constraint"),
        (lambda problem: problem.check_dual(lambda phi: F @ phi), "not one number"),
        (lambda problem: problem.check_dual(lambda phi: F.T @ phi), r"phi of shape \(4,\)"),
        (lambda problem: problem.check_dual(lambda phi: None), "expression to maximise"),
        (lambda problem: problem.check_dual(cp.Variable()), "Give a cvxpy Problem"),
        (lambda problem: problem.check_dual(lambda phi: cp.Parameter(4, name="c") @ phi), "c has no value"),
        (lambda problem: problem.check_dual(lambda phi: B @ phi - cp.Variable(integer=True)), "continuous"),
        (lambda _: dm.check_dual(lasso, lasso_dual), "needs data"),
        (lambda _: dm.check_dual(lasso, lasso_dual, data={"A": A, "y": Y, "lamb": 1}), "Did you mean 'lamb'"),
    ],
)
def test_bad_input_is_refused_by_name(call, words):
    with pytest.raises(dm.ModelError, match=words):
        call(maxent(lambda r: r == 0))
