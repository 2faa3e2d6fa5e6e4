"""True duality gaps. In curved cones without a qualification, far points, almost feasible, can hide one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from divmin.duality import Duality, Form, Term, Units
from divmin.expressions import Affine, Variable
from divmin.functions import Box
from divmin.solvers import Clock, ConicPair, Engine
from divmin.verify.gap import Bracket, Evaluation, bracket, evaluate, violation
from divmin.verify.qualification import Qualifier

MODERATE = 100


class Doubt(NamedTuple):
    """The best pair of moderate size, if there is one, and what to tell the user."""

    bracket: Bracket | None
    note: str


def doubted(duality: Duality, units: Units, best: Bracket | None, tol: float, clock: Clock) -> Doubt | None:
    """Why the pair is no evidence, for a primal without a qualification. None if there is no gap to hide."""
    primal, dual = duality.primal, _standing_alone(duality.dual)
    if not any(term.function.domain.may_open_gap for term in primal.terms):
        return None
    prices = Units(dual)
    if not dual.variables or Qualifier(dual, prices, clock).decide(best.dual.point if best else None, []).holds:
        return None
    low, high = _confined(dual, prices, tol, clock), _confined(primal, units, tol, clock)
    found = bracket(duality, units, high, evaluate(duality.dual, low.point) or low) if low and high else None
    note = "Neither problem was shown to meet a qualification, so there may be a true duality gap."
    if found:
        note += f" The two values are the best among points within {MODERATE} times their typical size."
    else:
        side = "dual" if high else "primal"
        note += f" No feasible point of the {side} was found within {MODERATE} times its typical size."
    return Doubt(
        found, note + " Remove the rows and variables that the constraints force onto the edge of a cone."
    )


def _standing_alone(dual: Form) -> Form:
    """The dual as a problem in its own right, with multipliers of its own."""
    terms = (
        replace(t, multipliers=tuple(Affine.of(Variable("x", arg.size)) for arg in t.args)) for t in dual.terms
    )
    return replace(dual, terms=tuple(terms))


def _confined(form: Form, units: Units, tol: float, clock: Clock) -> Evaluation | None:
    """The best point of moderate size. On a bounded set, a small violation changes the value little."""
    known = {x: units.variable(x) for x in form.variables}
    boxes = (
        Term.of(Box.between(-MODERATE * unit, MODERATE * unit), Affine.of(x), "ν") for x, unit in known.items()
    )
    bounded = replace(form, terms=(*form.terms, *boxes))
    pair = ConicPair(bounded, Units(bounded, known))
    engines = Engine(tight=True), Engine(), Engine("SCS", tight=True)
    points = (point for engine in engines for point in pair.primal(engine, clock).primal)
    candidates = (evaluate(form, point) for point in points)
    return next((each for each in candidates if each and violation(form, units, each) <= tol), None)
