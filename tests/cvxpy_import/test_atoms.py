"""Each public atom of cvxpy is verified at cvxpy's own value, or the manual lists it as refused."""

import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from tests.cvxpy_import import atoms
from tests.cvxpy_import.atoms import ADVANCED, EXPRESSIONS, P, optimum
from tests.printing.test_printed_values import assert_both_sides

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning", "ignore:conv is")
MANUAL = (Path(__file__).parents[2] / "docs" / "cvxpy.md").read_text(encoding="utf-8")
LISTED_AS_REFUSED = set(re.findall(r"`(\w+)`", MANUAL.split("| Refused |")[1].split("\n\n")[0]))


def assert_verified(problem, expected):
    result = dm.from_cvxpy(problem).solve()
    assert result.status == "verified"
    assert result.value == pytest.approx(expected, rel=1e-5, abs=1e-6)
    return result


def test_every_public_atom_is_tried_or_listed_as_refused():
    modules = {name: getattr(getattr(cp, name), "__module__", "") for name in dir(cp)}
    # A name with a capital first letter is the class behind a function that has a small one.
    public = {
        name for name, module in modules.items() if module.startswith("cvxpy.atoms") and name[0].islower()
    }
    tried = {name.split(",")[0] for name in EXPRESSIONS}
    assert len(public) > 100
    assert public - tried - LISTED_AS_REFUSED == set()
    assert tried & LISTED_AS_REFUSED == set()
    curved = {name.split(",")[0] for name in atoms.ELEMENTARY | ADVANCED} - {"norm1", "norm2", "norm_inf"}
    assert [name for name in curved if name not in dm.from_cvxpy.__doc__ or name not in MANUAL] == []


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_as_an_objective(name):
    assert_verified(*atoms.problem_and_optimum(name))


@pytest.mark.parametrize("role", ["bound", "nested"])
@pytest.mark.parametrize("name", ADVANCED)
def test_under_a_bound_and_nested(name, role):
    assert_verified(*atoms.problem_and_optimum(name, role))


@pytest.mark.parametrize("role", ["objective", "bound"])
@pytest.mark.parametrize("name", [name for name in ADVANCED if "," not in name or "a scale" in name])
def test_the_printed_pair_and_the_script_are_the_emitted_pair(name, role):
    problem, expected = atoms.problem_and_optimum(name, role)
    converted, names = dm.from_cvxpy(problem), {}
    assert_both_sides(converted)
    exec(converted.to_python(), names)
    assert optimum(names["dual"]) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "log",
        "log1p",
        "entr",
        "logistic",
        "huber",
        "xexp",
        "square",
        "sqrt",
        "power",
        "inv_pos",
        "quad_form",
        "log_det",
        "tr_inv",
        "geo_mean",
        "kron",
        "dotsort",
        "suppfunc",
        "indicator",
    ]
    + ["maximum, with infinite entries"],
)
def test_a_perspective_at_a_fixed_scale_is_the_scaled_function(name):
    (x, X), s = atoms.variables(), cp.Variable(nonneg=True)
    f, scaled = (cp.sum(EXPRESSIONS[name](*args)) for args in ((x, X), (x / 1.7, X / 1.7)))
    weight = 0.5 if f.is_convex() else -0.5
    distance = cp.sum_squares(x - [1.5, 0.6, 1.1]) + cp.sum_squares(X - P / 2)
    expected = optimum(cp.Problem(cp.Minimize(distance + weight * 1.7 * scaled)))
    assert_verified(cp.Problem(cp.Minimize(distance + weight * cp.perspective(f, s)), [s == 1.7]), expected)


def test_the_a_optimal_design_has_the_root_of_a_matrix_in_its_dual():
    V, p = np.vander(np.array([-1.0, 0, 1]), 3), cp.Variable(3, name="p")
    problem = cp.Problem(cp.Minimize(cp.tr_inv(V.T @ cp.diag(p) @ V)), [p >= 0, cp.sum(p) == 1])
    # For a parabola on [−1, 1] the weights are ¼, ½, ¼, and the trace is 8.
    assert assert_verified(problem, 8)[p] == pytest.approx([0.25, 0.5, 0.25], abs=1e-4)
    assert re.search(r"2 tr\(?Z\^", str(dm.from_cvxpy(problem)))


x, X = atoms.variables()
REFUSED = {
    "quantum_rel_entr": lambda: cp.quantum_rel_entr(X, cp.Variable((3, 3), symmetric=True)),
    "ceil": lambda: cp.ceil(x[0]),
    "Prod": lambda: cp.prod(x),
    "condition_number": lambda: cp.condition_number(X),
    "von_neumann_entr inside": lambda: -cp.perspective(cp.von_neumann_entr(X), cp.Variable(nonneg=True)),
    "complex": lambda: cp.perspective(cp.norm(x - 1j), cp.Variable(nonneg=True)),
    "integer": lambda: cp.suppfunc(z := cp.Variable(3), [z == cp.Variable(3, integer=True)])(x),
    "infinite": lambda: cp.sum(cp.maximum(x, [np.inf, 0, 0])),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_rest_is_refused_by_name(name):
    with pytest.raises(dm.ModelError, match=name):
        dm.from_cvxpy(cp.Problem(cp.Minimize(REFUSED[name]())))


def test_two_variables_with_one_id_are_refused():
    twin = cp.Variable(3, var_id=x.id)
    with pytest.raises(dm.ModelError, match="Two Variable objects have the id"):
        dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(twin)), [x >= 1]))


def test_a_support_function_at_a_constant_is_a_number_and_sets_no_variable():
    z, t = cp.Variable(2), cp.Variable()
    support = cp.suppfunc(z, [cp.norm(z) <= 1])
    assert_verified(cp.Problem(cp.Minimize(t), [support(np.array([3.0, 4.0])) <= t]), 5)
    assert z.value is None


@pytest.mark.parametrize("cost", [2 * x[0], cp.sum(cp.convolve([1, 2], x)), cp.exp(x[0] + x[1]) - x[0]])
def test_an_objective_without_constraints_can_be_unbounded(cost):
    assert dm.from_cvxpy(cp.Problem(cp.Minimize(cost))).solve().status == "unbounded"


@pytest.mark.parametrize(
    "f",
    [
        lambda Y: cp.sum_largest(cp.inv_pos(Y), 2),
        lambda Y: cp.sum(cp.log_sum_exp(Y, axis=1)) + cp.norm(Y[0] - 1, 3),
    ],
)
def test_a_perspective_with_several_cones_keeps_to_its_definition(f):
    Y, s = cp.Variable((2, 3)), cp.Variable(nonneg=True)
    distance = cp.sum_squares(Y - P[:2] / 2)
    expected = optimum(cp.Problem(cp.Minimize(distance + 1.7 * f(Y / 1.7))))
    assert_verified(cp.Problem(cp.Minimize(distance + cp.perspective(f(Y), s)), [s == 1.7]), expected)


@pytest.mark.parametrize(
    ("cost", "constraints", "least"),
    [
        (-cp.sum(cp.entr(x)), [], -3 / np.e),
        (cp.sum_squares(x - [1, -2, 3]), [x >= 0], 4),
        (cp.sum_squares(x - cp.Parameter(value=-1.0)), [x >= 0], 3),
    ],
)
def test_a_conjugate_at_zero_is_summed_over_every_entry(cost, constraints, least):
    problem = dm.from_cvxpy(cp.Problem(cp.Minimize(cost), constraints))
    assert problem._sides["Dual"].objective.evaluate({}) == pytest.approx(least)
    assert all(problem.derivation(style).latex() for style in ("fenchel", "lagrange"))
