"""A proof is of the numbers that were declared, also where building the problem rounds their products.

Each problem subtracts the float nearest to its optimum, so that a coefficient which is one rounding off would
move the value out of the enclosure, or would turn dependent rows into independent ones.
"""

from fractions import Fraction as Fr

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.expressions import folding
from divmin.tables.snapshots import COPIED_BELOW

C = np.random.default_rng(0).uniform(0.1, 1, (12, 2, 2))


def exactly(values):
    return np.vectorize(Fr, otypes=[object])(values)


def stepped(x, matrices):
    for A in matrices:
        x = x + A @ x
    return x


# Expressions that are built from cvxpy's variables, divmin's vectors and fractions alike.
EXPRESSIONS = {
    "a quotient": lambda x, n: x[0] / n(3.0),
    "a product": lambda x, n: n(0.1) * (n(0.7) * x[0]),
    "a product that rounds to 1": lambda x, n: n(10.0) * (n(0.1) * x[0]),
    "a sum of factors": lambda x, n: (n(0.1) * x + n(0.2) * x)[1],
    "a sum of quotients": lambda x, n: x[0] / n(0.3) - x[1] / n(7.0) + n(0.1),
    "a quotient by a vector": lambda x, n: n(C[0, 0]) @ (x / n(C[1, 0])),
    "a product of matrices": lambda x, n: (n(C[0]) @ (n(C[1]) @ x - n(C[2, 0])))[0],
    "a long sum": lambda x, n: sum(n(A[0]) @ x + n(A[1, 0]) for A in C),
    "a loop": lambda x, n: stepped(x, n(C[:6]))[0],
    "overlapping selections": lambda x, n: (n(0.1) * x[[0, 0]] + n(0.7) * x[[0, 1]])[0],
}
POINT = np.array([0.9, 1.3])


def in_cvxpy(objective, constraints):
    x = cp.Variable(2)
    return dm.from_cvxpy(cp.Problem(cp.Minimize(objective(x)), constraints(x))).solve().prove()


def in_divmin(objective, constraints):
    x = dm.Vector(2)
    return dm.Problem(objective(x), constraints(x)).solve().prove()


each_front_end = pytest.mark.parametrize("proved", [in_cvxpy, in_divmin])


@each_front_end
@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_a_cost_is_exact_beyond_its_last_digit(proved, expression):
    true = expression(exactly(POINT), lambda c: exactly(c)[()])
    proof = proved(lambda x: expression(x, lambda c: c) - float(true), lambda x: [x == POINT])
    assert proof.status == "exact", proof.reason
    assert proof.lower <= true - Fr(float(true)) <= proof.upper
    # The lower end rests on rounded multipliers, but the upper end is the cost of the only feasible point.
    assert proof.upper - (true - Fr(float(true))) < 1e-18 * abs(true)


@each_front_end
def test_rows_that_are_dependent_as_declared_stay_so(proved):
    """With 0.333… for a third, they would leave only the point (0, 1)."""
    proof = proved(lambda x: x[1], lambda x: [x[0] / 3 + x[1] == 1, x[0] + 3 * x[1] == 3, x >= 0])
    assert proof.status == "exact" and proof.lower <= 0 <= proof.upper < 1e-9


def test_bounds_that_are_quotients():
    """With 0.333… for a third, no point would be feasible."""
    proof = in_cvxpy(cp.sum, lambda x: [3 * cp.abs(x) <= 1, 3 * x[0] >= 1])
    assert proof.status == "exact" and proof.lower <= 0 <= proof.upper < 1e-9


def test_a_loop_that_is_too_long_to_follow_is_unproved():
    matrices = np.tile(C, (8, 1, 1)) / 100
    proof = in_divmin(lambda x: stepped(x, matrices)[0], lambda x: [x == POINT])
    assert proof.status == "unproved" and "loop" in proof.reason


def test_a_large_array_that_was_changed_after_the_solve_is_noticed():
    n = COPIED_BELOW // 20
    features, p = np.random.default_rng(1).random((n, 20)), dm.Distribution(n)
    result = dm.Problem(dm.kl(p), [p.expect(features) == 0.501]).solve()
    features[5, 5] = 2
    assert "has changed" in result.prove().reason


def test_folding_keeps_the_rational_and_gives_the_nearest_float():
    third = folding.quotient(1, 3)
    assert third == 1 / 3 and (-third).exact == Fr(-1, 3) and type(third * 2) is float
    assert type(folding.product(third, 3)) is float and folding.addition(0.1, 0.2).exact == Fr(0.1) + Fr(0.2)
