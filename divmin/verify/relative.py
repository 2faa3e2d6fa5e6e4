"""The weaker qualification, found directly: a point inside every curved set that only meets the polyhedra."""

from __future__ import annotations

import numpy as np

from divmin.duality import Form, Split, Term, Units
from divmin.expressions import Point
from divmin.functions import Box, Simplex
from divmin.solvers import Clock, ConicPair, Engine
from divmin.verify.gap import evaluate, violation
from divmin.verify.programs import margin

LEAST_ROOM = 1e-6


def relative_point(split: Split, clock: Clock) -> Point | None:
    """An interior-point method ends deep in the feasible set, and a simplex method exactly, nearby."""
    form, units = split.form, split.units
    strict = [term for term in form.terms if _needs_room(term)]
    if all(term in strict or isinstance(term.function, Box | Simplex) for term in form.terms):
        return None
    deep = next((point for point, _ in margin(split, clock)), None)
    if deep is None:
        return None
    terms = [term for term in form.terms if term.function.domain.is_polyhedral]
    for term in strict:
        z, unit = term.argument(deep), units.rows(term.args)
        room = np.where(term.function.domain.pinned(term.size), np.inf, term.function.domain.room(z))
        if not np.all(room > LEAST_ROOM * unit):
            return None
        ends = np.cumsum([arg.size for arg in term.args])[:-1]
        for arg, centre, radius in zip(term.args, np.split(z, ends), np.split(room / 2, ends), strict=True):
            terms.append(Term.of(Box.between(centre - radius, centre + radius), arg, "ν"))
    linear = Form(tuple(terms))
    own_units = Units(linear, {x: units.variable(x) for x in form.variables})
    for point in ConicPair(linear, own_units).primal(Engine("HIGHS"), clock).primal:
        if (found := evaluate(linear, point)) and violation(linear, own_units, found) <= 0:
            return deep | found.point
    return None


def _needs_room(term: Term) -> bool:
    """Whether the set is curved, or has a steep or open edge."""
    domain = term.function.domain
    box = domain.box if isinstance(domain, Simplex) else domain
    return not domain.is_polyhedral or isinstance(box, Box) and bool(np.any(box.lower_edge + box.upper_edge))
