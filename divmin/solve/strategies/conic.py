"""Strategies that hand both sides to a conic solver, in one form and one set of units after another."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from divmin.expressions import Array, Variable
from divmin.solve.attempt import Attempt
from divmin.solve.rewrites.hinge_as_constraint import with_hinges_as_constraints
from divmin.solve.rewrites.outliers import VISIBLE, clipped
from divmin.solve.rewrites.substitution import orthogonalised
from divmin.solve.search import Search
from divmin.solve.solvers.conic import ConicPair
from divmin.solve.solvers.engine import Engine
from divmin.solve.strategies import linear, smooth
from divmin.solve.structure.equilibration import equilibrated, typical
from divmin.solve.structure.units import Units

NOISE = 1e-6  # The share of a solution's size below which an entry says nothing of its own unit.


def both_sides(search: Search) -> None:
    """Each side apart, and a polish by Newton's method where the dual is smooth."""
    if search.options.method == "conic" and search.may_write_out:
        _solve(search, search.options.engine)


def after_newton(search: Search) -> None:
    if search.options.method == "newton" and _applies(search):
        _solve(search, search.options.engine)


def inwards(search: Search) -> None:
    """The latest points, moved towards points that are well inside the curved sets of their sides."""
    if not (_applies(search) and search.candidates) or search.is_closed:
        return
    if search.primal_system.curved and (deep := search.witnesses.interior or search.deep_point(is_dual=False)):
        search.step_inwards(deep, None)
    if search.dual_system.curved and not search.is_closed:
        search.step_inwards(None, search.deep_point(is_dual=True))


def without_noise(search: Search) -> None:
    """The latest points again, with their smallest entries held at 0. From here on every repair tries that."""
    search.is_thorough = True
    for attempt in search.candidates[::-1] if search.may_write_out and not search.dual_system.is_small else ():
        dual = map(search.formulation.declared_multipliers, attempt.dual[-1:])
        search.repair(attempt.route, attempt.primal[-1:], dual)


def as_declared(search: Search) -> None:
    """The variables and the value as they are. The data may suggest far worse units than the user's own."""
    if _applies(search):
        _in_units(search, dict.fromkeys(search.formulation.form.variables, 1.0), 1.0, "in the declared units")


def without_hinges(search: Search) -> None:
    formulation = search.formulation
    if _applies(search) and (hard := with_hinges_as_constraints(formulation.form, formulation.units)):
        attempts = _sides(search, ConicPair(hard, Units(hard)), replace(search.options.engine, tight=True))
        search.offer(*_renamed(attempts, "with no hinge"))


def without_outliers(search: Search) -> None:
    """Cells so large that a solver cannot see the rest of their row are cut down to where it can.

    Such a cell is idle at the optimum, or else it holds its entry near 0, and nearer in the true problem.
    """
    for factor in VISIBLE if _applies(search) else ():
        cut = clipped(search.formulation.form, factor)
        if cut is None or search.is_closed:
            continue
        pair, engine = ConicPair(cut.form, Units(cut.form)), replace(search.options.engine, tight=True)
        for attempt in _renamed(_sides(search, pair, engine, crosswise=True), "with outliers cut down"):
            search.offer(replace(attempt, primal=(*attempt.primal, *map(cut.restored, attempt.primal))))
            search.repair(attempt.route, attempt.primal[-1:])


def tight_settings(search: Search) -> None:
    if _applies(search):
        _solve(search, replace(search.options.engine, tight=True), crosswise=True)
        inwards(search)


def in_units_of_the_solution(search: Search) -> None:
    """The data of a general problem may say little of the size of its solution. The last point says more."""
    for by_entry in (False, True):
        near = search.nearest
        if not (_applies(search) and near) or search.is_closed:
            return
        units, sizes = search.formulation.units, dict[Variable, Array | float]()
        ratios = {x: abs(near[x]) / units.variable(x) for x in search.formulation.form.variables}
        floor = NOISE * max((ratio.max() for ratio in ratios.values()), default=0) or 1.0
        for x, ratio in ratios.items():
            sizes[x] = units.variable(x) * np.maximum(ratio if by_entry else ratio.mean(), floor)
        values = (abs(each.value) for each in search.attempts[::-1] if each.value)
        _in_units(search, sizes, next(values, None), "in the units of the solution")


def orthogonal_columns(search: Search) -> None:
    """Nearly dependent columns of free variables stop a solver early. An orthonormal basis does not."""
    if not (_applies(search) and (rewritten := orthogonalised(search.flat))):
        return
    pair = ConicPair(rewritten.form, Units(rewritten.form))
    attempts = _sides(search, pair, replace(search.options.engine, tight=True), crosswise=True)
    for attempt in _renamed(attempts, "on orthogonal columns"):
        points = tuple(rewritten.point(rewritten.form.clipped(point)) for point in attempt.primal)
        search.offer(replace(attempt, primal=points))
    inwards(search)


def equilibrated_units(search: Search) -> None:
    """Units from the matrix with its constants as one more column, which an idle coefficient cannot move."""
    if not _applies(search):
        return
    flat = search.flat
    _, scales = equilibrated(sparse.hstack([flat.A, sparse.csr_array(flat.c[:, None])]))
    sizes = scales[:-1] / scales[-1]
    value = typical(flat.g * sizes) if flat.g.any() else None
    _in_units(search, dict(flat.point(sizes)), value, "with a unit for each entry")
    in_units_of_the_solution(search)


def other_solvers(search: Search) -> None:
    if _applies(search) and search.options.is_named:
        linear.exactly(search)
    for engine in search.options.fallbacks if _applies(search) else ():
        if search.is_closed or search.is_refuted:
            return
        if engine.solver != "HIGHS" or search.formulation.pair.is_quadratic:
            _solve(search, engine, crosswise=True)
            inwards(search)


def moderate_points(search: Search) -> None:
    """Without a qualification there may be a true gap. Feasible points of both sides then show its size."""
    if _applies(search) and any(term.function.domain.may_open_gap for term in search.form.terms):
        search.offer(*search.formulation.pair.moderate(search.options.clock))


def _in_units(search: Search, sizes: dict[Variable, Array | float], value: float | None, how: str) -> None:
    """The new units are kept only if they close the gap."""
    before, search.formulation = search.formulation, search.formulation.in_units(sizes, value)
    _solve(search, replace(search.options.engine, tight=True), crosswise=True, how=how)
    inwards(search)
    if not search.is_closed:
        search.formulation = before


def _solve(search: Search, engine: Engine, crosswise: bool = False, how: str = "") -> None:
    attempts = _renamed(_sides(search, search.formulation.pair, engine, crosswise), how)
    search.offer(*smooth.polish_by_newton(search, attempts))


def _sides(search: Search, pair: ConicPair, engine: Engine, crosswise: bool = False) -> list[Attempt]:
    return [side(engine, search.options.clock, crosswise) for side in (pair.primal, pair.dual)]


def _renamed(attempts: list[Attempt], how: str) -> list[Attempt]:
    return [replace(each, route=f"{each.route}, {how}") for each in attempts] if how else attempts


def _applies(search: Search) -> bool:
    options = search.options
    may_follow = options.method == "newton" and options.is_chosen
    return (options.method == "conic" or may_follow) and search.may_write_out and not options.clock.expired
