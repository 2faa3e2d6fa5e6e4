"""Models written in a loop: their forms grow with the expression graph, and give the right values."""

import sys

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.cvxpy_import import convert_problem
from divmin.duality import dualise

pytestmark = pytest.mark.filterwarnings("ignore:.*too many subexpressions")
TURN = np.array([[0, 0.1], [-0.1, 0]])


def built(objective, constraints):
    """cvxpy itself needs a higher recursion limit to make a deep problem. divmin gets the usual one."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    try:
        return cp.Problem(objective, constraints())
    finally:
        sys.setrecursionlimit(limit)


def applications(form):
    return sum(1 + len(summand.maps) for affine in form.affines for summand in affine.summands)


def assert_both_sides_give(problem, value):
    assert str(problem) and str(problem.derivation()) and problem.to_python()
    sides = [side.solve("CLARABEL") for side in (problem.primal, problem.dual)]
    assert sides == pytest.approx([value] * 2, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("steps", [100, 1000])
def test_time_steps(steps):
    u, state = cp.Variable(steps), 0
    for t in range(steps):
        state = 0.9 * state + u[t]
    assert_both_sides_give(dm.from_cvxpy(built(cp.Minimize(cp.sum_squares(u)), lambda: [state == 1])), 0.19)


def test_time_steps_in_the_language():
    u = dm.Vector(1000)
    state = u[0]
    for t in range(1, 1000):
        state = 0.9 * state + u[t]
    assert len(state.affine.summands) < 10
    assert_both_sides_give(dm.Problem(dm.norm(u) ** 2, [state == 1]), 0.19)


@pytest.mark.parametrize("matrix", [TURN, cp.Parameter((2, 2), value=TURN)], ids=["array", "parameter"])
@pytest.mark.filterwarnings("ignore:.*not DPP")
def test_euler_steps(matrix):
    x = state = cp.Variable(2)
    for _ in range(14):
        state = state + matrix @ state
    source = cp.Problem(cp.Minimize(cp.sum_squares(x)), [state == 1])
    assert applications(convert_problem(source).form) < 2000  # Written out it would be 2¹⁴ chains.
    assert dm.from_cvxpy(source).solve().value == pytest.approx(2 / 1.01**14)


def test_euler_steps_in_the_language():
    x = state = dm.Vector(2)
    for _ in range(100):
        state = state + TURN @ state + [0, 0]
    assert_both_sides_give(dm.Problem(dm.norm(x) ** 2, [state == [1, 1]]), 2 / 1.01**100)


def inventory(steps, orders):
    stock, constraints = 1.0, []
    for t in range(steps):
        stock = 0.95 * stock + orders[t] - (1 + np.sin(t))
        constraints.append(stock >= 0)
    return cp.Minimize(sum(cp.square(orders[t]) for t in range(steps))), constraints


def running_total(steps, orders):
    stock, constraints = 0, []
    for t in range(steps):
        stock = stock + orders[t]
        constraints.append(stock >= t * np.sin(t))
    return cp.Minimize(sum(cp.square(orders[t]) for t in range(steps))), constraints


def queue(steps, orders):
    waiting, constraints = 0, []
    for t in range(steps):
        waiting = cp.pos(waiting + 1 + np.sin(t) - orders[t])
        constraints.append(waiting <= 2)
    return cp.Minimize(sum(cp.square(orders[t]) for t in range(steps)) + waiting), constraints


@pytest.mark.parametrize("model", [inventory, running_total, queue])
def test_a_constraint_at_every_step_with_a_variable_for_each(model):
    objective, constraints = model(45, [cp.Variable() for _ in range(45)])
    source = built(objective, lambda: constraints)
    assert_both_sides_give(dm.from_cvxpy(source), source.solve("CLARABEL"))


@pytest.mark.parametrize("model", [inventory, running_total, queue])
def test_forms_grow_in_proportion(model):
    def size(steps):
        objective, constraints = model(steps, [cp.Variable() for _ in range(steps)])
        duality = dualise(convert_problem(built(objective, lambda: constraints)).form)
        return applications(duality.primal) + applications(duality.dual)

    assert size(160) < 2.7 * size(80)


def test_an_atom_that_is_used_twice_is_read_once():
    x = best = cp.Variable()
    for _ in range(12):
        best = cp.maximum(0.5 * best + 1, 0.9 * best - 1, -5)
    source = cp.Problem(cp.Minimize(best + cp.square(x)))
    assert len(convert_problem(source).form.terms) < 100
    assert dm.from_cvxpy(source).solve().value == pytest.approx(2 - 2 * 0.5**12 - 0.5**26)


def test_an_atom_in_the_objective_and_in_constraints():
    x = cp.Variable(2)
    length = cp.norm(x - np.array([3, 4]))
    tight, slack = length <= 1, 2 * length + x[0] <= 10
    result = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x) + length), [slack, tight])).solve()
    assert [result.value, result[tight], result[slack]] == pytest.approx([17, -7, 0], abs=1e-5)


def test_a_deep_constant():
    x, level = cp.Variable(), cp.Constant(0.0)
    for _ in range(1500):
        level = 0.5 * level + 1
    assert_both_sides_give(dm.from_cvxpy(built(cp.Minimize(x), lambda: [x >= level])), 2)


def test_a_deep_expression_in_parameters_is_refused():
    x, level = cp.Variable(), cp.Parameter(value=1.0)
    for _ in range(60):
        level = 0.5 * level + 1
    with pytest.raises(dm.ModelError, match="100 operations deep"):
        dm.from_cvxpy(cp.Problem(cp.Minimize(x), [x >= level]))


def test_coefficients_that_overflow_are_refused():
    state = dm.Vector(1)
    with pytest.raises(dm.ModelError, match="overflows"):
        for _ in range(400):
            state = 10 * state


def test_many_constants_in_one_expression_get_short_names():
    x = dm.Vector(2)
    problem = dm.Problem(dm.norm(x) ** 2 + sum(np.array([1.0, k]) @ x for k in range(40)))
    assert "′′′′" not in str(problem)
    assert_both_sides_give(problem, -(40**2 + 780**2) / 4)


def random_graph(seed):
    """A feasible problem in which each new expression builds on two recent ones, affine and convex."""
    rng = np.random.default_rng(seed)
    x, y = cp.Variable(3, value=np.zeros(3)), cp.Variable(3, value=np.zeros(3))
    P = cp.Parameter((3, 3), value=rng.normal(size=(3, 3)) / 2)
    affine, convex = [x, y], [cp.abs(x)]

    def recent(parts):
        return parts[-min(rng.geometric(0.5), len(parts))]

    for _ in range(12):
        (a, b, c, d), M = map(recent, (affine, affine, convex, convex)), rng.random((3, 3)) / 2
        steps = [
            a / 2 + M @ b,
            P @ a - b / 2,
            a[::-1] + M[0],
            cp.multiply(M[1], a) + b[0],
            cp.cumsum(a) / 3 - b,
        ]
        affine.append(steps[rng.integers(len(steps))])
        steps = [
            cp.maximum(c, d / 2, a),
            cp.pos(c - 1) + a / 3,
            M @ c + cp.norm(a),
            cp.sum_largest(c, 2) + d / 3,
        ]
        convex.append(steps[rng.integers(len(steps))])
    bounds = [convex[k] <= convex[k].value + 0.5 for k in rng.integers(len(convex), size=4)]
    cost = cp.sum(convex[-1]) / 5 + cp.sum_squares(x - 2) + cp.sum_squares(y + 1)
    return cp.Problem(cp.Minimize(cost), [*bounds, affine[-1] >= affine[-1].value - 0.3])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_with_shared_parts(seed, monkeypatch):
    if seed % 2:  # Abbreviate at every chance.
        for limit in "LONG", "SHALLOW", "MOST_SUMMANDS", "MOST_MAPS":
            monkeypatch.setattr(f"divmin.cvxpy_import.walk.{limit}", 2)
        for limit in "MOST_SUMMANDS", "MOST_MAPS":
            monkeypatch.setattr(f"divmin.expressions.collapsing.{limit}", 1)
    source = random_graph(seed)
    problem = dm.from_cvxpy(source)
    values = [each.solve("CLARABEL", ignore_dpp=True) for each in (source, problem.primal, problem.dual)]
    assert values == pytest.approx([values[0]] * 3, rel=1e-5, abs=1e-5)
