"""Strategies for a smooth dual: Newton's method from several starts, and the greedy algorithm."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from divmin.expressions import Data, Point, rebuild
from divmin.functions import Perspective
from divmin.solve.attempt import Attempt
from divmin.solve.rewrites.outliers import clipped
from divmin.solve.search import Search
from divmin.solve.solvers.greedy import Greedy
from divmin.solve.solvers.newton import Newton
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units

MOST_ROWS_FOR_CONES = 300
STEPS_BEFORE_A_LOOK = 60  # On a large problem, infeasibility is looked for after this many steps.
LOW_FLOOR = 1e-3  # The solution for a higher floor is too far from the true one to be worth checking.


def newton(search: Search) -> None:
    if search.options.method != "newton" or not search.formulation.is_smooth:
        return
    start = search.start and search.formulation.coupling_multipliers(search.start)
    if search.options.is_large(search.formulation.form):
        attempt = replace(_newton(search), thrifty=True).solve(start, most_steps=STEPS_BEFORE_A_LOOK)
    else:
        attempt = _newton(search).solve(start)
    search.offer(attempt)


def greedy(search: Search) -> None:
    options = search.options
    if options.method == "greedy":
        split = replace(search.formulation.split, explicit=True)
        search.offer(Greedy.of(split, options.clock, options.tol, options.engine.options).solve())


def again(search: Search) -> None:
    """From 0 if a conic solver gave the last start, and else from the last point, with exact Hessians."""
    if applies(search) and search.options.method == "conic":
        search.offer(_newton(search).solve(route="Newton from 0"))
    elif applies(search):
        search.offer(_newton(search).solve(_latest(search), "Newton polish"))


def without_outliers(search: Search) -> None:
    """Each entry in a unit that shrinks its outliers, starting from the problem in which they are cut down."""
    formulation = search.formulation
    if not (cut := clipped(formulation.merged.form)):
        return
    plain = Units(cut.form)
    sizes = {x: plain.variable(x) / cut.excess.get(x, 1.0) for x in cut.form.variables}
    search.formulation = formulation.in_units(sizes)
    if applies(search):
        start = Newton(Split(cut.form, Units(cut.form, dict(sizes))), search.options.clock).solve()
        search.offer(
            _newton(search).solve(start.dual[0] if start.dual else None, "Newton, with outliers scaled")
        )
        if not search.is_closed:
            search.offer(_newton(search).solve(route="Newton from 0, with outliers scaled"))


def written_out(search: Search) -> None:
    split = search.formulation.split
    if applies(search) and split.is_wide and search.options.admits_matrix(split.form):
        explicit = Newton(replace(split, explicit=True), search.options.clock)
        search.offer(explicit.solve(_latest(search), "Newton with its matrix written out"))


def conic_steps(search: Search) -> None:
    split = search.formulation.split
    if applies(search) and not split.is_equality.all() and split.size <= MOST_ROWS_FOR_CONES:
        search.offer(replace(_newton(search), by_cones=True).solve(_latest(search), "Newton with conic steps"))


def floored_prior(search: Search) -> None:
    """Along priors whose floor is lowered step by step to the true one."""
    if not applies(search):
        return
    split, start, route = search.formulation.split, None, "Newton from a floored prior"
    for floor in 10.0 ** -np.arange(1, 24, 1.5):
        easier = rebuild(split.form, lambda node, floor=floor: _floored(node, floor))  # type: ignore[misc]
        if easier is split.form or search.is_closed:
            break
        attempt = Newton(replace(split, form=easier), search.options.clock).solve(start, route)
        start = attempt.dual[0] if attempt.dual else None
        if floor < LOW_FLOOR:
            search.offer(attempt)
    if start and not search.is_closed:
        search.offer(_newton(search).solve(start, route))


def polish_by_newton(search: Search, attempts: list[Attempt]) -> Iterator[Attempt]:
    """The attempts, and then Newton's method from their last dual point, if it applies."""
    yield from attempts
    if applies(search) and not search.options.clock.expired:
        points = [point for attempt in attempts for point in attempt.dual]
        start = search.formulation.coupling_multipliers(points[-1]) if points else _latest(search)
        yield _newton(search).solve(start, "Newton polish")


def applies(search: Search) -> bool:
    formulation, options = search.formulation, search.options
    return options.method != "greedy" and formulation.is_smooth and options.admits_newton(formulation.form)


def _newton(search: Search) -> Newton:
    return Newton(search.formulation.split, search.options.clock)


def _latest(search: Search) -> Point | None:
    """The best dual point so far, on the coupling rows."""
    if search.duals:
        best = max(search.duals, key=lambda found: found.checked.value)
        return search.formulation.coupling_multipliers(best.checked.point)
    return next(iter(search.guesses), None)


def _floored(node: Any, floor: float) -> Perspective | None:
    if isinstance(node, Perspective) and np.min(node.scale.value) < (least := floor * node.unit):
        return Perspective(node.h, Data("q", np.maximum(node.scale.value, least)))
    return None
