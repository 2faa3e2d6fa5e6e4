"""Strategies for one divergence ball: Newton's method, and witnesses from the least divergence."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from divmin.duality import merged
from divmin.expressions import Data, Point, nodes
from divmin.solve.attempt import Attempt, Clock, counted
from divmin.solve.formulation import Formulation, Memo
from divmin.solve.options import Options
from divmin.solve.repair.structured import corrected_points
from divmin.solve.rewrites.penalising import Penalised
from divmin.solve.search import Search
from divmin.solve.solvers.ball import BallNewton, Crossing, Trial
from divmin.solve.solvers.newton import MOST_STEPS
from divmin.solve.strategies import conic, linear, smooth, witnesses
from divmin.solve.witnesses.interior import interior_point
from divmin.verify import Checker
from divmin.verify.tolerances import RADIUS_TOL

ROUTE = "Newton, with a search for λ"
SHARES = (1e-3, 1e-7, 1e-11)  # How far the least point is moved towards an interior point of the other sets.


def newton(search: Search) -> None:
    """The trial with the least divergence is also offered as the witness of the qualification."""
    options, penalised = search.options, Penalised.of(search.form)
    if options.method == "greedy" or penalised is None:
        return
    penalised = penalised.smoothed
    formulation = Formulation.of(penalised.at(1), search.formulation.memo)
    if not (formulation.is_smooth and options.admits_newton(formulation.form)):
        return
    is_large = options.is_large(formulation.form)
    steps = smooth.STEPS_BEFORE_A_LOOK if is_large else MOST_STEPS
    root = BallNewton(penalised, formulation, options.clock, options.tol, is_large, steps).solve()
    search.log(Attempt(ROUTE, root.last.stop, detail=counted(root.trials, "value") + " of λ"))
    if not root.last.excess < 0:
        return
    points = chain([root.last.point], corrected_points(formulation.constraints, root.last.point))
    search.consider(ROUTE, [next(points)], _duals(search, penalised, root))
    if root.is_idle and not search.is_closed:
        search.consider(ROUTE, dual=_duals(search, penalised, root._replace(is_idle=False)))
    search.consider(ROUTE, points)
    if search.is_closed:
        conic.both_sides(search)  # The method "conic" solves both emitted problems, whichever pair is best.
    if (inside := interior_point(formulation.constraints, root.deepest.point, options.clock)) is not None:
        _offer_interior(search, _within(penalised, inside, root.deepest), formulation, penalised)


def _within(penalised: Penalised, point: Point, deepest: Trial) -> Point:
    """The point, moved towards the deepest until convexity leaves it half of that one's room in the ball."""
    point = deepest.point | point  # A variable that no other constraint holds is missing from the point.
    rise, half = penalised.excess(point) - deepest.excess, -deepest.excess / 2
    if not half < rise < np.inf:
        return point
    return {x: at + half / rise * (point[x] - at) for x, at in deepest.point.items()}


def least_divergence(search: Search) -> None:
    """Minimise the divergence under the other constraints.

    Below ρ its minimiser shows the qualification. At or above ρ its multipliers, with λ = 1, touch or separate.
    Whatever is wrong with the other constraints alone is wrong with the whole, with λ = 0.
    """
    for penalised in Penalised.each(search.form):
        is_divergence = np.any(penalised.divergence.cancellation) or search.options.method == "newton"
        if (
            is_divergence
            and not search.is_decided
            and (least := _least(penalised, search.options, search.formulation.memo))
        ):
            _offer_witnesses(search, penalised, least)


def least_value(penalised: Penalised, options: Options, memo: Memo) -> float | None:
    """The least D + v under the other constraints, if a point and multipliers enclose it."""
    with np.errstate(all="ignore"):
        least = _least(penalised, replace(options, tol=RADIUS_TOL), memo)
    return least.best.gap.primal if least and least.best and least.is_closed else None


def _offer_witnesses(search: Search, penalised: Penalised, least: Search) -> None:
    found = least.certificate
    if found.separation is not None:
        search.offer_separation(penalised.priced(found.separation, 0))
        return
    if found.primal is not None and found.interior is not None:
        for share in SHARES:
            point = {x: at + share * (found.interior[x] - at) for x, at in found.primal.items()}
            if penalised.excess(point) < 0 and _offer_interior(search, point, least.formulation, penalised):
                return
    if found.dual is not None and search.offer_separation(penalised.priced(found.dual, 1)):
        return
    points = map(search.checker.primal, chain(_centres(penalised), filter(None, [found.primal])))
    feasible = next((each for each in points if each.is_feasible), None)
    search.consider("the least divergence", [feasible.point] if feasible else [])
    for direction in found.touching:
        search.offer_touching(penalised.priced(direction, 0))
    if found.dual is not None and not search.is_decided:
        search.offer_touching(penalised.priced(found.dual, 1), feasible)


def _least(penalised: Penalised, options: Options, memo: Memo) -> Search | None:
    """The search for the least divergence, by whichever method takes it."""
    form = penalised.least
    options = replace(options, clock=replace(options.clock, listener=Clock().listener), method="conic")
    least = Search.of(Checker(form, options.tol), options, memo)
    if least.formulation.is_smooth and options.admits_newton(least.formulation.form):
        least.options = replace(options, method="newton")
    elif not options.admits_conic(merged(form)):
        return None
    for strategy in (linear.simplex, conic.both_sides, smooth.newton):
        if not least.is_closed:
            strategy(least)
    for strategy in (witnesses.near_the_points, linear.feasibility):
        if not least.is_decided:
            strategy(least)
    if not (least.is_closed or least.is_refuted):
        conic.inwards(least)
    return least


def _offer_interior(search: Search, point: Point, formulation: Formulation, penalised: Penalised) -> bool:
    """Redundant rows are looked for in the formulation without the ball, where that has only the other rows."""
    is_own = all(term.name is not penalised.ball.name for term in formulation.form.coupling)
    return witnesses.offer_interior(search, point, formulation if is_own else None)


def _duals(search: Search, penalised: Penalised, root: Crossing) -> Iterator[Point]:
    """The multipliers of the trial are those of the form over λ. An idle ball has λ = 0 exactly."""
    if not root.last.t:
        return
    price = 1 / root.last.t
    rows = {y: price * value for y, value in root.last.multipliers.items()}
    if root.is_idle:
        yield search.formulation.declared_multipliers(penalised.priced(rows, 0))
    else:
        formulation = Formulation.of(penalised.at(price), search.formulation.memo)
        yield penalised.priced(formulation.declared_multipliers(rows), price)


def _centres(penalised: Penalised) -> Iterator[Point]:
    """The vectors that the ball is given, among them its prior. Only that lies in a ball of radius 0."""
    x, *others = penalised.form.variables
    for node in () if others else nodes(penalised.ball):
        if isinstance(node, Data) and node.value.shape == (x.size,):
            yield {x: np.array(node.value)}
