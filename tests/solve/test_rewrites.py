"""A round trip for each rewrite: an optimal pair of the new form goes back to one of the old."""

from dataclasses import replace

import numpy as np
import pytest

import divmin as dm
from divmin.duality import dualise, emit, merged
from divmin.duality.merging import merging
from divmin.solve.rewrites.hinge_as_constraint import with_hinges_as_constraints
from divmin.solve.rewrites.outliers import clipped
from divmin.solve.rewrites.penalising import Penalised
from divmin.solve.rewrites.rescaling import rescaled
from divmin.solve.rewrites.substitution import gathered, orthogonalised
from divmin.solve.structure.centring import centred
from divmin.solve.structure.flat import Flat
from divmin.solve.structure.units import Units
from tests import forms
from tests.catalogue import instance
from tests.forms import bounds, cost, dual_value, hinge, planted, square

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
every_seed = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(autouse=True)
def allow_for_the_solver(monkeypatch):
    monkeypatch.setattr(forms, "ROUNDING", 1e-6)


def minimiser(form):
    emitted = emit(form)
    emitted.problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return {x: np.ravel(z.value) for x, z in emitted.variables.items()}


def optimal_pair(form):
    duality = dualise(form)
    return minimiser(form), merging(form).multipliers(duality.completed(minimiser(duality.dual)))


def assert_optimal(case, x, y):
    optimum = pytest.approx(cost(*case), abs=1e-5)
    assert cost(case.form, x) == optimum
    assert dual_value(case.form, y) == optimum


@every_seed
def test_rescaling(seed):
    case = planted(seed)
    units = Units(case.form, {x: 10.0**k for k, x in enumerate(case.form.variables, -1)}, 30.0)
    rewrite = rescaled(case.form, units)
    x, y = optimal_pair(rewrite.form)
    assert_optimal(case, rewrite.restored(x), rewrite.restored(y))
    assert rewrite.value * cost(rewrite.form, x) == pytest.approx(cost(*case), abs=1e-5)


@pytest.mark.parametrize("count, rows", [(2, 30), (26, 8)])
def test_gathering(count, rows):
    case = planted(0, count, own=(bounds,), coupling=(bounds, hinge, square), rows=rows)
    rewrite = gathered(case.form)
    assert len(rewrite.form.terms) < len(case.form.terms)
    x, y = optimal_pair(rewrite.form)
    assert_optimal(case, rewrite.point(x), rewrite.multipliers(y))


@every_seed
def test_orthogonalising(seed):
    case = planted(seed, own=(), coupling=(square,))
    rewrite = orthogonalised(Flat(case.form))
    x, y = optimal_pair(rewrite.form)
    assert_optimal(case, rewrite.point(x), rewrite.multipliers(y))


def test_centring_changes_no_row_where_the_totals_hold():
    case = planted(0, count=1, offset=100)
    before = merged(case.form)
    after = centred(before)
    for old, new in zip(before.coupling, after.coupling, strict=True):
        assert abs(new.args[0].matrix(before.variables[0])).max() < 10
        assert new.argument(case.point) == pytest.approx(old.argument(case.point))


def test_a_hardened_hinge_has_the_solution_of_a_steep_one():
    x = dm.Vector(2)
    form = dm.Problem(dm.squared_euclidean(x) + 50 * dm.hinge(np.array([1, -2]) - x)).declaration.form
    point, multipliers = optimal_pair(with_hinges_as_constraints(form, Units(form)))
    assert [cost(form, point), dual_value(form, multipliers)] == pytest.approx([0.5, 0.5])


def test_clipping_cuts_only_the_outlier_and_says_by_how_much():
    p = dm.Distribution(5)
    form = merged(dm.Problem(dm.kl(p), [p.expect([1, 2, 2, 3, 1e9]) == 2]).declaration.form)
    rewrite = clipped(form)
    assert rewrite.form.coupling[0].args[0].matrix(p.variable).toarray().tolist() == [[1, 2, 2, 3, 2000]]
    assert rewrite.excess[p.variable].tolist() == [1, 1, 1, 1, 5e8]


def test_a_ball_priced_at_its_multiplier_has_the_same_solution():
    """Under the price λ the solution is q exp(−ψ/λ)/Z. The ball's radius is chosen to be its divergence."""
    F, q, _ = instance()
    best = q * np.exp(-F[:, 0] / 2)
    best /= best.sum()
    p = dm.Distribution(q.size)
    form = dm.Problem(p.expect(F[:, 0]), [dm.kl(p, q) <= best @ np.log(best / q)]).declaration.form
    rewrite = Penalised.of(form)
    x, y = optimal_pair(rewrite.at(2))
    assert x[p.variable] == pytest.approx(best, abs=1e-5)
    assert rewrite.excess(x) == pytest.approx(0, abs=1e-5)
    unmerged = replace(form, terms=tuple(replace(term, reports_multiplier=True) for term in form.terms))
    assert -cost(dualise(unmerged).dual, rewrite.priced(y, 2)) == pytest.approx(best @ F[:, 0], abs=1e-5)
