"""Options, loops, threads and copies: what every solve must bear, whatever the problem."""

import copy
import pickle
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.functions.generators import powers


def die(mean=4.5, divergence=dm.kl):
    p = dm.Distribution([1, 2, 3, 4, 5, 6])
    return dm.Problem(divergence(p), [p.expect(lambda t: t) == mean]), p


@pytest.mark.parametrize(
    "options, words",
    [
        ({"solver": "HIGHS", "foo": 1}, "foo"),
        ({"max_iter": -1}, "max_iter"),
        ({"solver": "SCS", "eps_abs": "tiny"}, "eps_abs"),
        ({"method": "newton", "steps": 3}, "steps"),
        ({"tol": "small"}, "tol is"),
        ({"time_limit": "1 s"}, "time_limit is"),
        ({"max_size": -1}, "max_size is"),
        ({"method": ["conic"]}, "no method"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, words):
    with pytest.raises(dm.ModelError, match=words):
        die()[0].solve(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": cp.HIGHS, "highs_options": {"dual_feasibility_tolerance": 1e-8}},
        {"warm_start": True, "verbose": False, "canon_backend": cp.SCIPY_CANON_BACKEND},
        {"solver": cp.SCS, "eps": 1e-8},
    ],
)
def test_the_spellings_of_cvxpy_work(options):
    x = cp.Variable(2, nonneg=True)
    result = dm.from_cvxpy(cp.Problem(cp.Minimize(3 * x[0] + 2 * x[1]), [cp.sum(x) >= 2])).solve(**options)
    assert (result.status, result.value) == ("verified", pytest.approx(4))


def test_a_wrong_cvxpy_form_cannot_pass(monkeypatch):
    right = powers.HELLINGER.conjugate
    wrong = powers.HELLINGER.with_conjugate(replace(right, form=lambda s: right.form(s) + 1))
    monkeypatch.setattr(powers, "HELLINGER", wrong)
    result = die(divergence=dm.hellinger)[0].solve()
    assert result.status == "unverified" and "emitted" in str(result)


def test_a_model_in_a_loop_gives_each_constraint_its_own_multiplier():
    """min Σ wᵢ(xᵢ − i)² with xᵢ ≤ i − 1 for odd i."""
    x, w = [cp.Variable() for _ in range(60)], np.linspace(1, 2, 60)
    bounds = [v <= i - i % 2 + 5 * (1 - i % 2) for i, v in enumerate(x)]
    cost = sum(w[i] * cp.square(v - i) for i, v in enumerate(x))
    result = dm.from_cvxpy(cp.Problem(cp.Minimize(cost), bounds)).solve()
    assert (result.status, result.value) == ("verified", pytest.approx(w[1::2].sum()))
    assert [result[each] for each in bounds] == pytest.approx(-2 * w * (np.arange(60) % 2), abs=1e-5)


def test_a_conflict_among_many_constraints_is_named():
    p, X = dm.Distribution(5), np.random.default_rng(0).random((80, 5))
    rows = [p.expect(row) <= 1 for row in X]
    result = dm.Problem(dm.kl(p), [*rows, p.expect(np.arange(5)) >= 4.5]).solve()
    assert result.status == "infeasible" and "constraint 81 has target 4.5" in str(result.qualification)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("mean", [4.5, 6, 7])
def test_a_result_is_the_same_after_a_copy_and_after_its_parameter_changes(duplicate, mean):
    b = cp.Parameter(value=mean)
    expected, result = str(die(mean)[0].solve()), die(b)[0].solve()
    b.value = 1.25
    assert str(duplicate(result)) == str(result) == expected


def test_threads_leave_the_output_and_the_warning_filters_alone():
    problem = die()[0]
    value, before = problem.solve(solver="SCS").value, (sys.stdout, list(warnings.filters))
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda _: problem.solve(solver="SCS").value, range(12)))
    assert (sys.stdout, warnings.filters) == before and values == pytest.approx([value] * 12)


def test_a_value_that_overflows_raises_nothing():
    x = cp.Variable()
    assert dm.from_cvxpy(cp.Problem(cp.Minimize(cp.exp(x)), [x >= 1000])).solve().status == "unverified"


def test_a_time_limit_reaches_into_the_building_of_a_model(monkeypatch):
    """The clock advances by a second at each reading, so the count of readings stands for the time."""
    p, X = dm.Distribution(5), np.random.default_rng(0).random((400, 5))
    problem, readings = dm.Problem(dm.kl(p), [p.expect(row) <= 1 for row in X]), count(time.monotonic())
    monkeypatch.setattr(time, "monotonic", lambda: next(readings))
    start, result = time.monotonic(), problem.solve(time_limit=50)
    assert time.monotonic() - start <= 100 and "Raise time_limit" in str(result)


@pytest.mark.parametrize("bound", [1e6, 1e20])
def test_an_idle_bound_has_a_multiplier_of_the_right_sign(bound):
    x = cp.Variable(2)
    below, above = x >= -bound, x <= bound
    result = dm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x) + x[0] / 3), [below, above])).solve()
    assert (result.status, result.value) == ("verified", pytest.approx(-1 / 36))
    assert np.all(result[below] >= 0) and np.all(result[above] <= 0)
