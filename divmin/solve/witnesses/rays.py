"""The search for a direction along which the objective falls and no constraint is left."""

from collections.abc import Iterator
from dataclasses import replace

from divmin.duality import Form, Term
from divmin.expressions import Affine, Point
from divmin.functions import Box
from divmin.solve.attempt import Clock
from divmin.solve.repair.correction import corrections
from divmin.solve.repair.system import System
from divmin.solve.solvers.conic import ConicPair
from divmin.solve.structure.flat import Flat
from divmin.solve.structure.units import Units
from divmin.solve.witnesses.programs import engines
from divmin.verify.witnesses import recession_of


def rays(form: Form, units: Units, clock: Clock) -> Iterator[Point]:
    """Minimisers of the recession function over a box, each corrected onto the recession cone."""
    recession, known = recession_of(form), {x: units.variable(x) for x in form.variables}
    boxes = (Term.of(Box.between(-unit, unit), Affine.of(x), "ν") for x, unit in known.items())
    bounded = replace(recession, terms=(*recession.terms, *boxes))
    pair, flat = ConicPair(bounded, Units(bounded, known)), Flat(recession)
    for engine in engines(bounded)[::-1]:
        attempt = pair.primal(engine, clock)
        for point in attempt.primal if attempt.value and attempt.value < 0 else ():
            yield from map(flat.point, corrections(System.primal(flat), flat.vector(point), clock))
