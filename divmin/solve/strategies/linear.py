"""Strategies for polyhedra, by the simplex method."""

from itertools import islice

import numpy as np

from divmin.functions import ConvexSet
from divmin.solve.attempt import Attempt, Stop
from divmin.solve.search import Search
from divmin.solve.solvers.simplex import SimplexMethod, Vertex
from divmin.solve.structure.flat import box_ends, joined

ROUTE = "simplex method by HiGHS"


def simplex(search: Search) -> None:
    """A linear program, unless the user has named a solver. One basis gives the points of both sides."""
    if search.options.method == "conic" and not search.options.is_named:
        exactly(search)


def exactly(search: Search) -> None:
    if not (_has_only_boxes(search) and all(isinstance(t.function, ConvexSet) for t in search.form.terms)):
        return
    flat = search.flat
    search.options.clock.report("solving by the simplex method", 0)
    for vertex in SimplexMethod(search.primal_system, search.options.clock).vertices(flat.g):
        if vertex.x is None or vertex.y is None:
            search.log(Attempt(ROUTE, vertex.stop))
            _offer_directions(search, vertex)
        else:
            primal, dual = flat.point(vertex.x), flat.multipliers(vertex.y)
            value = search.form.sense * float(flat.g @ vertex.x + flat.constant)
            search.log(Attempt(ROUTE, vertex.stop, value, dual=(dual,)))
            search.consider(ROUTE, [primal], [dual])
            search.repair(ROUTE, [primal], [dual])
        if vertex.stop is Stop.UNBOUNDED:
            feasibility(search)
        if search.is_closed or search.is_refuted:
            return


def linearised(search: Search) -> None:
    """The program in which each function is replaced by a tangent, for a solution that is a vertex.

    Its multipliers are exactly 0 on idle rows, as those of a barrier method never are. The tangents have
    the latest multipliers for slopes, and then 0, which is right wherever a fit is exact.
    """
    if search.options.method != "conic" or not _has_only_boxes(search):
        return
    flat, system = search.flat, search.primal_system
    is_cost = joined(np.full(t.size, not isinstance(t.function, ConvexSet)) for t in search.form.terms) > 0
    latest = [flat.multiplier_vector(found.checked.point) for found in search.duals[-1:]]
    for slopes in (is_cost * y for y in [*latest, np.zeros(is_cost.size)]) if is_cost.any() else ():
        for vertex in islice(
            SimplexMethod(system, search.options.clock).vertices(flat.g + flat.A.T @ slopes), 2
        ):
            if vertex.x is not None and vertex.y is not None and not search.is_closed:
                primal, dual = flat.point(vertex.x), flat.multipliers(vertex.y + slopes)
                search.consider(f"{ROUTE}, on a tangent", [primal], [dual])
                search.repair(f"{ROUTE}, on a tangent", [primal], [dual])


def feasibility(search: Search) -> None:
    """A vertex of the feasible set, or Farkas's proof that there is none."""
    if not _has_only_boxes(search):
        return
    for vertex in SimplexMethod(search.primal_system, search.options.clock).vertices(
        np.zeros(search.flat.g.size)
    ):
        _offer_directions(search, vertex)
        if search.is_refuted or vertex.x is not None and search.offer_interior(search.flat.point(vertex.x)):
            return


def _offer_directions(search: Search, vertex: Vertex) -> None:
    if vertex.ray is not None:
        search.offer_ray(search.flat.point(vertex.ray))
    if vertex.stop is Stop.INFEASIBLE:
        for y in SimplexMethod(search.primal_system, search.options.clock).separations():
            if search.offer_separation(search.flat.multipliers(y)):
                return


def _has_only_boxes(search: Search) -> bool:
    terms = search.form.terms
    has_work = bool(terms and search.form.variables) and search.may_write_out
    return has_work and all(box_ends(term.function.domain, term.size) for term in terms)
