"""What comes back from a converted problem: multipliers, parameters, verdicts and refusals."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import divmin as dm
from tests.cvxpy_import.test_textbook import optimum

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TARGET = np.array([2.0, -1.0, 0.5])
x, t, X = cp.Variable(3, name="x"), cp.Variable(name="t"), cp.Variable((3, 3), symmetric=True, name="X")


def solved(objective, *constraints):
    return dm.from_cvxpy(
        cp.Problem(objective if hasattr(objective, "NAME") else cp.Minimize(objective), constraints)
    ).solve()


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize(
    "constraint",
    [
        lambda b: cp.sum(x) == b,
        lambda b: cp.Constant(b) == cp.sum(x),
        lambda b: b - cp.sum(x) == 0,
        lambda b: cp.sum(x) <= b,
        lambda b: x[1] >= b,
        lambda b: x[1] - b >= 0,
        lambda b: x[1] >= x[0] + b,
        lambda b: cp.norm(x) <= b,
        lambda b: 2 * cp.abs(x[0]) <= b,
        lambda b: cp.sum_squares(x) <= b,
        lambda b: cp.norm1(x) + cp.max(x) <= b,
        lambda b: cp.log_sum_exp(x) <= b,
        lambda b: cp.max(cp.exp(x)) <= b,
        lambda b: cp.geo_mean(x) >= b,
        lambda b: cp.log(x[1] + 2) >= b,
    ],
)
def test_a_multiplier_is_the_slope_of_the_value_in_the_target(constraint, sense):
    cost = cp.sum_squares(x - TARGET)
    objective = cp.Minimize(cost) if sense > 0 else cp.Maximize(-cost)
    above, below = (cp.Problem(objective, [constraint(b)]).solve("CLARABEL") for b in (0.71, 0.69))
    held = constraint(0.7)
    assert solved(objective, held)[held] == pytest.approx((above - below) / 0.02, rel=2e-3)
    assert abs(above - below) > 1e-3


def test_parameters_are_followed_and_may_be_zero():
    weight, b = cp.Parameter(nonneg=True, name="weight"), cp.Parameter(3)
    P = cp.Parameter((3, 3), PSD=True)
    problem = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x - b) + weight * cp.quad_form(x, P))))
    assert "weight" in str(problem) and problem.dual.is_dcp()
    with pytest.raises(dm.ModelError, match="has no value"):
        problem.solve()
    for weight.value, b.value, P.value in (
        (1, TARGET, np.eye(3)),
        (3, -TARGET, np.ones((3, 3))),
        (0, TARGET, np.eye(3)),
    ):
        result = problem.solve()
        assert result[x] == pytest.approx(
            np.linalg.solve(np.eye(3) + weight.value * P.value, b.value), abs=1e-6
        )
        assert not weight.value or problem.dual.solve("CLARABEL") == pytest.approx(result.value, 1e-6)


@pytest.mark.parametrize(
    "attributes, expected",
    [
        ({"nonneg": True}, [2, 0, 0.5]),
        ({"nonpos": True}, [0, -1, 0]),
        ({"bounds": [0, 1]}, [1, 0, 0.5]),
        ({"bounds": [None, np.array([1, np.inf, 0])]}, [1, -1, 0]),
        ({"bounds": [cp.Parameter(value=0.7), None]}, [2, 0.7, 0.7]),
        ({"nonneg": True, "bounds": [-3, 1]}, [1, 0, 0.5]),
    ],
)
def test_bounds_on_a_variable(attributes, expected):
    z = cp.Variable(3, **attributes)
    assert solved(cp.sum_squares(z - TARGET))[z] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "attribute, clip", [("symmetric", (None, None)), ("PSD", (0, None)), ("NSD", (None, 0))]
)
def test_the_nearest_matrix_with_an_attribute(attribute, clip):
    B, Z = np.arange(9.0).reshape(3, 3) - 3, cp.Variable((3, 3), **{attribute: True})
    values, vectors = np.linalg.eigh((B + B.T) / 2)
    result = solved(cp.sum_squares(Z - B))
    assert result.status == "verified"
    assert result[Z] == pytest.approx(vectors * np.clip(values, *clip) @ vectors.T, abs=1e-4)


@pytest.mark.parametrize(
    "parts",
    [
        (cp.sum_squares(x - TARGET),),
        (0, x >= 1),
        (cp.norm(x - TARGET), x <= np.array([1, np.inf, 0])),
        (cp.norm(x - TARGET), cp.exp(x) <= np.array([1, np.inf, 1])),
        (cp.norm(x - TARGET), cp.Constant(1) <= 2, True, x[3:] >= 0),
        (cp.sum_squares(x - TARGET) + 0 * cp.norm1(x) + np.array([1, 0, 2]) @ cp.inv_pos(x + 2),),
        (cp.sum(cp.kl_div(x, [0.5, 0, 0.5])), cp.sum(x) == 2),
        (cp.sum(cp.kl_div([0.5, 0, 0.5], x)), x @ TARGET == -1),
        (cp.norm(x - TARGET), cp.norm1(x) <= 1, cp.sum(x) == 1, cp.norm(x) <= 0.9),
        (x @ TARGET, cp.sum(cp.kl_div([0.5, 0, 0.5], x)) <= 1),
        (cp.sum_squares(x - TARGET), cp.sum_squares(x) <= 100, cp.exp(x) <= 100, cp.entr(x + 2) >= -100),
        (cp.trace(X), cp.log_det(X) >= 1),
        (cp.quad_form(x, sparse.diags_array([1.0, 2, 3])) + x @ TARGET,),
        (cp.norm1(x) + cp.sum_squares(x) + x @ TARGET, x <= 0.1),
        (cp.Maximize(cp.lambda_min(X) - cp.sum_squares(X - np.diag(TARGET))),),
        (cp.Maximize(cp.quad_form(x, -np.eye(3) - 1) + x @ TARGET + cp.sum_smallest(x, 2)),),
        (cp.Maximize(cp.geo_mean(x, [1, np.pi, 2], approx=False)), cp.sum(x) == 1),
        (cp.sum(cp.power(x, 6)) + x @ TARGET,),
        (cp.sum(cp.power(x, 6, approx=False)) + x @ TARGET,),
        (cp.sum(cp.quad_over_lin(X - 1, t, axis=0)) + t, cp.diag(X) == TARGET),
        (cp.norm(x - TARGET), cp.SOC(x, X, axis=1), cp.SOC(x, X + 1), cp.NonNeg(x - 1), cp.Zero(X[0, 1])),
        (cp.norm(x - TARGET), cp.norm1(x) <= t, t == 0),
        (cp.norm(x - TARGET), cp.abs(x) <= 0, cp.sum_squares(x - 1) <= 4),
        (cp.norm(x - TARGET), x >= 1, x <= 1, cp.sum(cp.exp(x)) <= 9),
        (cp.norm(x - TARGET), cp.pos(x) <= 0, cp.sum_squares(x) <= 0.5),
        (cp.sum_squares(x - TARGET), cp.sum(cp.pos(x)) + cp.norm1(x[:1]) <= 0, cp.norm(x) <= 0.5),
    ],
)
def test_corners_of_the_language(parts):
    objective = parts[0] if isinstance(parts[0], cp.Maximize) else cp.Minimize(parts[0])
    source = cp.Problem(objective, parts[1:])
    problem = dm.from_cvxpy(source)
    result = problem.solve()
    assert result.status == "verified"
    assert [result.value, optimum(problem.dual)] == pytest.approx([optimum(source)] * 2, 1e-5, 1e-5)
    assert str(result) and str(problem.derivation())


@pytest.mark.parametrize(
    "status, parts",
    [
        ("infeasible", (cp.sum(x), x >= 1, cp.sum(x) <= 2)),
        ("infeasible", (cp.sum(x), cp.norm(x) <= -1)),
        ("infeasible", (cp.sum(x), cp.sum_squares(x) <= 1, x[0] >= 2)),
        ("infeasible", (cp.sum(x), cp.exp(x) <= 0.5, x >= 0)),
        ("infeasible", (cp.sum(x), cp.geo_mean(x) >= 1, cp.sum(x) <= 2)),
        ("infeasible", (cp.trace(X), X >> 0, cp.diag(X) == 1, X[0, 1] == 2)),
        ("infeasible", (cp.trace(X), X[0, 1] == 1, X[1, 0] == 0)),
        ("infeasible", (cp.sum_squares(x), False)),
        ("infeasible", (-cp.log(t), t <= 0)),
        ("unbounded", (x @ TARGET, x >= 0)),
        ("unbounded", (cp.Maximize(t), cp.norm(x) <= t)),
        ("unbounded", (-cp.trace(X), X >> 0)),
        ("unbounded", (cp.norm(x) - 2 * x[0], cp.exp(-x[0]) <= 3)),
        ("degenerate", (t, cp.square(t) <= 0)),
        ("degenerate", (x[0], cp.norm(x - [0, 1, 0]) <= 1, x[1] <= 0)),
        ("degenerate", (cp.sum(X), X >> 0, X[0, 0] == 0, cp.trace(X) == 1)),
        ("degenerate", (cp.Maximize(cp.sum(cp.entr(x))), cp.sum(x) == 1, x[0] == 0)),
    ],
)
def test_verdicts(status, parts):
    result = solved(*parts)
    assert result.status == status, result
    assert str(result)


@pytest.mark.parametrize(
    "parts",
    [
        (t, cp.exp(t) + cp.exp(-t) <= 2),
        (x @ TARGET, cp.geo_mean(x) >= 1, cp.sum(x) <= 3),
        (x @ TARGET, cp.sum(cp.entr(x)) >= np.log(3), cp.sum(x) == 1),
        (X[0, 1], X >> 0, cp.diag(X) == 1, cp.sum(X) == 0),
        (cp.trace(X), X >> 0, X[0, 0] == 0, X[0, 1] == 1),
        (-cp.log_det(X), X[0, 0] == 0),
    ],
)
def test_nothing_is_verified_without_a_strictly_feasible_point(parts):
    result = solved(*parts)
    assert result.status != "verified" and not result.qualification.holds


@pytest.mark.parametrize(
    "parts, primal, dual",
    [
        ((x[0], cp.bmat([[0, x[0], 0], [x[0], x[1], 0], [0, 0, x[0] + 1]]) >> 0), 0, -1),
        ((X[0, 1], X >> 0, X[0, 0] == 0, X[2, 2] == X[0, 1] + 1), 0, -1),
        ((X[0, 1], X >> 0, X[0, 0] == 0, X[2, 2] == X[0, 1] + 1e-4), 0, -1e-4),
        ((cp.maximum(-1, -cp.geo_mean(x[:2])), x[0] == 0), 0, -1),
        ((cp.exp(-x[0]), cp.norm(x[:2]) <= x[1]), 1, 0),
        ((cp.exp(-x[0]), cp.quad_over_lin(x[0], x[1]) <= 0), 1, 0),
        (
            (
                x[0],
                cp.ExpCone(x[0] + 1, t, x[1]),
                t == 0,
                x[0] >= -2,
                cp.SOC(x[2], cp.hstack([x[2], x[0] + 1])),
            ),
            -1,
            -2,
        ),
    ],
)
def test_a_true_duality_gap_is_never_called_closed(parts, primal, dual):
    result = solved(*parts)
    assert (result.status, result.qualification.holds) == ("unverified", False)
    assert "true duality gap" in " ".join(str(result).split())
    if primal == -1:  # Two cones touch in a point that no solver's answer is within rounding of.
        assert np.isnan(result.gap)
    else:
        assert (result.primal_value, result.dual_value) == pytest.approx((primal, dual), abs=0.02)


@pytest.mark.parametrize(
    "parts, name",
    [
        ((cp.sum(cp.cumprod(x)),), "cumprod"),
        ((t, cp.FiniteSet(t, [1, 2])), "FiniteSet"),
        ((cp.Variable(integer=True),), "integer"),
        ((cp.Variable(boolean=True),), "boolean"),
        ((cp.norm(cp.Variable(2, complex=True)),), "complex"),
        ((cp.norm(x - 1j),), "complex"),
        ((cp.sqrt(cp.sum_squares(x)),), "objective is not known to be convex: Power"),
        ((t, x[0] * x[1] <= 1), "Constraint 1 is not known to be convex"),
        ((t, cp.norm(x) >= 1), "Constraint 1 is not known to be convex"),
        ((cp.norm(x - [1, np.nan, 0]),), "NaN"),
        ((3,), "no variable"),
    ],
)
def test_anything_else_is_refused_by_name(parts, name):
    with pytest.raises(dm.ModelError, match=name):
        dm.from_cvxpy(cp.Problem(cp.Minimize(parts[0]), parts[1:]))


def test_only_a_problem_is_taken_and_only_its_parts_are_read():
    with pytest.raises(dm.ModelError, match="cvxpy.Problem"):
        dm.from_cvxpy(cp.Minimize(t))
    with pytest.raises(dm.ModelError, match="not part of this problem"):
        solved(cp.sum_squares(x))[t]


def test_a_zero_in_a_prior_under_a_bound_forces_a_zero():
    result = solved(x[1] - x[0], cp.sum(cp.rel_entr(x, [1, 0, 1])) <= np.e - 1 / np.e)
    assert (result.status, result[x]) == ("verified", pytest.approx([np.e, 0, 1 / np.e], abs=1e-4))


A, B = np.random.default_rng(0).standard_normal((9, 3)), np.linspace(-1, 1, 9)


@pytest.mark.parametrize("k", [1e-6, 1e6])
@pytest.mark.parametrize(
    "parts, degree",
    [
        (lambda k: (cp.sum_squares(A @ x - k * B) + k * cp.norm1(x),), 2),
        (lambda k: (x @ TARGET, cp.sum_squares(A @ x - k * B) <= 9 * k**2), 1),
        (lambda k: (cp.Maximize(cp.geo_mean(x)), abs(A) @ x <= k), 1),
        (lambda k: (cp.Maximize(cp.min(cp.sqrt(x))), abs(A) @ x <= k), 0.5),
        (lambda k: (cp.trace(k * A.T @ A @ X) - cp.log_det(X) - 3 * np.log(k),), 0),
        (lambda k: (cp.sum(cp.inv_pos(x)) + cp.sum(x) / k**2,), -1),
    ],
)
def test_the_value_scales_with_the_data(parts, degree, k):
    result = solved(*parts(k))
    assert (result.status, result.value / k**degree) == (
        "verified",
        pytest.approx(solved(*parts(1)).value, 1e-6),
    )


@pytest.mark.parametrize("huge", [1e6, 1e12])
@pytest.mark.parametrize(
    "parts",
    [
        lambda z: (cp.sum_squares(A @ z - B),),
        lambda z: (cp.sum_squares(z) + z @ TARGET,),
        lambda z: (cp.sum_squares(z),),
        lambda z: (z @ TARGET, A @ z <= 1),
        lambda z: (cp.sum(cp.exp(A @ z)),),
    ],
)
def test_an_idle_bound_does_not_loosen_the_verdict(parts, huge):
    expected = pytest.approx(solved(*parts(x)).value, rel=1e-6, abs=1e-7)
    for result in (
        solved(*parts(x), x <= huge, x >= -huge),
        solved(*parts(cp.Variable(3, bounds=[-huge, huge]))),
    ):
        assert result.status in ("verified", "unverified")
        assert result.status == "unverified" and huge > 1e6 or result.value == expected


def test_a_path_changes_the_bound_of_an_inequality():
    ball = cp.norm(x) <= 1
    problem = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.norm(x - TARGET)), [ball]))
    found = [(result.value, result[ball]) for result in problem.path(ball, [0.5, 2])]
    assert np.allclose(found, [(np.linalg.norm(TARGET) - eps, -1) for eps in (0.5, 2)])


def test_the_users_values_stay_as_they_were():
    z = cp.Variable(3, value=np.ones(3))
    bound = z <= 1
    problem = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.norm(cp.cumsum(z) - TARGET)), [bound]))
    problem.solve(), problem.primal.solve(), problem.dual.solve()
    assert z.value.tolist() == [1, 1, 1] and bound.dual_value is None
