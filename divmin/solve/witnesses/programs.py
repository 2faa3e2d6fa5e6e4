"""Auxiliary problems. They are forms like any other, and what a solver makes of them is only a hint."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from divmin.duality import Form, Pairing, Term
from divmin.expressions import Affine, Array, Data, Matrix, Point, Variable, literal
from divmin.functions import Box
from divmin.solve.attempt import Clock
from divmin.solve.repair.structured import centres
from divmin.solve.solvers.conic import ConicPair
from divmin.solve.solvers.engine import Engine
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units


def engines(form: Form) -> tuple[Engine, ...]:
    """An interior-point method finds the largest face, and a simplex method an exact vertex."""
    linear = all(term.function.domain.is_polyhedral for term in form.terms)
    return Engine(), Engine("HIGHS") if linear else Engine(tight=True)


def margin(split: Split, clock: Clock, rows: Array | None = None) -> Iterator[tuple[Point, Array]]:
    """Guesses at a deep feasible point and at a separating direction, using only the given rows.

    The program is max κ over |κ| ≤ 1 with Ax + c + κ(A·centre + c − centre) in the sets. For κ > 0 the
    point (x + κ·centre)/(1 + κ) is interior, and for κ ≤ 0 the multipliers show that none is.
    """
    kappa = Variable("κ", 1)
    own_centre, row_centre = centres(split)
    column = Matrix(Data("d", (split.arguments(own_centre) - row_centre)[:, None]))
    extra = Affine.of(kappa).through(column)
    known = {x: split.units.variable(x) for x in split.form.variables} | {kappa: 1.0}
    if rows is not None and not rows.all():
        free = Variable("z", int((~rows).sum()))
        extra += Affine.of(free).through(Matrix(Data("E", sparse.diags_array(split.unit).tocsc()[:, ~rows])))
        known[free] = 1.0
    terms, start = [term for term in split.form.terms if term not in split.coupling], 0
    coupling = []
    for term in split.coupling:
        args = []
        for arg in term.args:
            part = Matrix(Data("E", sparse.eye_array(arg.size, split.size, k=start, format="csr")))
            args.append(arg + extra.through(part))
            start += arg.size
        multipliers = tuple(Affine.of(Variable("y", arg.size)) for arg in args)
        terms.append(shifted := replace(term, args=tuple(args), multipliers=multipliers))
        coupling.append(shifted)
    terms.append(Term.of(Box.between(-1, 1), Affine.of(kappa), "ν"))
    form = Form(tuple(terms), (Pairing(Affine.of(literal(-1)), Affine.of(kappa)),))
    pair = ConicPair(form, Units(form, known))
    for engine in engines(form):
        attempt = pair.primal(engine, clock, crosswise=True)
        for x, y in zip(attempt.primal, attempt.dual, strict=False):
            k = max(float(x[kappa][0]), 0)
            point = {v: (x[v] + k * own_centre[v]) / (1 + k) for v in split.form.variables}
            yield point, np.concatenate([np.zeros(0), *(term.multiplier(y) for term in coupling)])
