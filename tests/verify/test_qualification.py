"""Each verdict on instances whose answers are known in closed form."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import divmin as dm

both_solvers = pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
TILTED = 0.75 * np.log(3) - np.log(2)


def two_atoms(divergence, features, b, eps, solver):
    p = dm.Distribution(2)
    ball = dm.norm(p.expect(np.array(features, float).reshape(2, -1)) - b) <= eps
    return dm.Problem(divergence(p), [ball]).solve(solver=solver), p, ball


def standing(result):
    return result.status, result.qualification.status


@both_solvers
def test_holds(solver):
    result, _, ball = two_atoms(dm.kl, [0, 1], 1, 0.25, solver)
    assert standing(result) == ("verified", "holds")
    assert (result.value, *result[ball]) == pytest.approx((TILTED, np.log(3)))
    witness = result.qualification.witness
    assert witness.min() > 0 and witness.sum() == pytest.approx(1) and 1 - witness[1] < 0.25


@both_solvers
def test_holds_on_the_relative_interior(solver):
    result, _, ball = two_atoms(dm.kl, np.eye(2), [0.25, 0.75], 0, solver)
    assert standing(result) == ("verified", "relative")
    assert (result.value, *np.diff(result[ball])) == pytest.approx((TILTED, np.log(3)))
    assert "not unique" in str(result.qualification)


@both_solvers
def test_holds_for_polyhedra(solver):
    result, _, ball = two_atoms(dm.pearson, [0, 1], 1, 0, solver)
    assert standing(result) == ("verified", "relative")
    assert result.value == pytest.approx(1) and result[ball][0] >= 4 - 1e-3


@both_solvers
def test_boundary(solver):
    result, p, ball = two_atoms(dm.kl, [0, 1], 1, 0, solver)
    assert standing(result) == ("degenerate", "boundary")
    assert (result.value, *result[p]) == pytest.approx((np.log(2), 0, 1))
    assert result.qualification.forced == (0,) and not result.qualification.holds
    assert result[ball][0] > 15 and "not attained" in str(result.qualification)


@both_solvers
def test_tangent(solver):
    result, p, _ = two_atoms(dm.pearson, [[0, 0], [1, 0]], [0.75, 1], 1, solver)
    assert standing(result) == ("degenerate", "tangent")
    assert (result.value, result.qualification.min_eps, *result[p]) == pytest.approx((0.25, 1, 0.25, 0.75))
    assert result.qualification.witness == pytest.approx([0, 1])


@both_solvers
def test_weakly_infeasible(solver):
    result, _, _ = two_atoms(dm.reverse_kl, [0, 1], 1, 0, solver)
    assert standing(result) == ("infeasible", "weakly_infeasible")
    assert result.value == np.inf


@both_solvers
def test_infeasible(solver):
    result, p, _ = two_atoms(dm.kl, [0, 1], 2, 0.5, solver)
    assert standing(result) == ("infeasible", "infeasible")
    assert (result.qualification.min_eps, *result.qualification.witness) == pytest.approx((1, 1))
    with pytest.raises(dm.NoSolutionError, match="can reach from 0 to 1"):
        result[p]


@pytest.mark.parametrize("order, eps", [(1, 1.0), (np.inf, 1.0)])
def test_a_polyhedral_ball_needs_no_slack(order, eps):
    p = dm.Distribution(2)
    ball = dm.norm(p.expect(np.array([[0, 0], [1, 0]])) - [0.75, 1], order) <= eps
    result = dm.Problem(dm.kl(p), [ball]).solve()
    assert standing(result) == ("verified", "relative")
    assert result.value == pytest.approx(TILTED if order == 1 else 0, abs=1e-7)


def test_a_face_that_no_single_feature_shows():
    p = dm.Distribution([0, 1, 2, 3, 4])
    result = dm.Problem(dm.kl(p), [p.expect(lambda t: [t, t**2]) == [1.5, 2.5]]).solve()
    assert standing(result) == ("degenerate", "boundary")
    assert result.qualification.forced == (0, 3, 4)
    assert (result.value, *result[p]) == pytest.approx((np.log(2.5), 0, 0.5, 0.5, 0, 0))


def test_an_upper_bound_that_is_forced_is_harmless_unless_it_is_steep():
    p = dm.Distribution(4, upper=0.4)
    assert standing(dm.Problem(dm.kl(p), [p[0] == 0.4]).solve()) == ("verified", "relative")
    p = dm.Distribution(4)
    logit = dm.bounded_logit(p, lower=0.1, upper=1.6)
    assert standing(dm.Problem(logit, [p[0] == 0.4]).solve()) == ("degenerate", "boundary")


def test_bounds_that_leave_one_point():
    p = dm.Distribution(4, upper=0.25)
    result = dm.Problem(dm.kl(p, [0.1, 0.2, 0.3, 0.4])).solve()
    assert standing(result) == ("verified", "relative")
    assert result[p] == pytest.approx(np.full(4, 0.25))


def test_a_conflict_names_only_the_features_in_it():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((200, 6)), columns=list("abcdef")).eval("square = a ** 2")
    p = dm.Distribution(frame)
    target = frame.mean().to_dict() | {"a": 1.0, "square": 0.5}
    result = dm.Problem(dm.kl(p), [p.expect(frame) == target]).solve()
    assert "These cannot hold together: a, square." in str(result.qualification)
    assert f"can reach from {frame.a.min():.10g} to {frame.a.max():.10g}" in str(result.qualification)
    y, b = result.qualification.witness, pd.Series(target).to_numpy()
    assert y @ b > (frame.to_numpy() @ y).max()


def test_a_level_that_no_point_has():
    region = pd.Categorical(["north", "south", "south"], categories=["islands", "north", "south"])
    p = dm.Distribution(pd.DataFrame({"region": region}))
    shares = p.expect(["region"]) == {"islands": 0.02, "north": 0.48, "south": 0.5}
    result = dm.Problem(dm.kl(p), [shares]).solve()
    assert "region=islands has target 0.02, but no point has it." in str(result.qualification)
    assert result.qualification.min_eps == pytest.approx(0.02)


def test_shares_with_the_wrong_total_and_shares_off_by_rounding():
    p = dm.Distribution(pd.DataFrame({"sex": ["f", "m", "m"]}))
    assert dm.Problem(dm.kl(p), [p.expect(["sex"]) == [0.1, 0.9]]).solve().status == "verified"
    result = dm.Problem(dm.kl(p), [p.expect(["sex"]) == [0.1, 0.91]]).solve()
    assert "sum to 1.01, but they must sum to 1." in str(result.qualification)


def test_an_unbounded_problem_gets_its_ray():
    x = dm.Measure(3)
    cost, A = np.array([1.0, -2.0, 0.5]), np.array([[1.0, -1.0, 0.0]])
    result = dm.Problem(cost @ x, [A @ x == 1]).solve()
    assert (result.status, result.value) == ("unbounded", -np.inf)
    assert cost @ result.ray < 0 and result.ray.min() >= 0 and A @ result.ray == pytest.approx(0)


@pytest.mark.parametrize("entry", [1.01, 1.5, 3])
def test_a_correlation_above_one_is_separated_through_one_triangle(entry):
    X = cp.Variable((2, 2), PSD=True)
    problem = cp.Problem(cp.Minimize(X[0, 1]), [X[0, 0] == 1, X[1, 1] == 1, X[0, 1] == entry])
    assert dm.from_cvxpy(problem).solve().status == "infeasible"
