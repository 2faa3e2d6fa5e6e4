"""A round trip for the rewrites for display: a solution, carried to each form shown, attains the value."""

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.duality import frozen
from divmin.duality.presentation import STYLES, build_presentation
from tests.cvxpy_import.textbook import PROBLEMS
from tests.forms import cost


def written_in_a_loop():
    x, rows = cp.Variable(3), np.random.default_rng(0).standard_normal((8, 3))
    return cp.Problem(cp.Minimize(cp.sum_squares(x - 3)), [row @ x <= 1 for row in rows])


def with_an_implied_sign():
    x = cp.Variable(3, nonneg=True)
    return cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), [np.arange(3) @ x == 2])


CASES = PROBLEMS | {"loop": written_in_a_loop, "implied sign": with_an_implied_sign}


@pytest.mark.parametrize("name", CASES)
def test_a_solution_is_carried_to_an_optimum_of_each_form(name):
    result = dm.from_cvxpy(CASES[name]()).solve()
    form = frozen(result.outcome.form)
    optimum = pytest.approx(form.sense * result.value, rel=1e-5, abs=1e-6)
    for style in STYLES:
        shown = build_presentation(form, style)
        point = shown.carried(result.solution)
        assert [cost(each, point) for each in (shown.stated, shown.ordinary, shown.folded)] == [optimum] * 3
        assert -cost(shown.dual, point) == optimum
