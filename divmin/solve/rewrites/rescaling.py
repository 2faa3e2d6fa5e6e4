"""Rescaling, as a map from forms to forms: variables, arguments and the value all come to be near 1."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from divmin.duality.form import Form, Pairing, Term
from divmin.expressions import Affine, Array, Data, Matrix, Point, Summand, Variable, literal
from divmin.functions import ConvexSet, Function, NormPower, Separable
from divmin.solve.structure.units import Units


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A form, and the factors that carry its variables, multipliers and value back to the original's."""

    form: Form
    factors: dict[Variable, Array | float]
    value: float

    def restored(self, point: Point) -> Point:
        return {x: self.factors[x] * value for x, value in point.items() if x in self.factors}


def rescaled(form: Form, units: Units) -> Rescaled:
    """With x = σx̃ and z = ρz̃, the term f(z)/v becomes f̃(z̃), whose multiplier is ρy/v."""
    factors: dict[Variable, Array | float] = {x: units.variable(x) for x in form.variables}
    terms = []
    for term in form.terms:
        function, scales = _dilated(term, form, units)
        args = tuple(_rescaled(arg, scale, units) for arg, scale in zip(term.args, scales, strict=True))
        terms.append(replace(term, function=_divided(function, units.value), args=args))
        for multiplier, scale in zip(term.multipliers, scales, strict=True):
            factors |= dict.fromkeys(multiplier.variables, units.value / scale)
    pairings = [
        Pairing(Affine.of(Data("g", form.gradient(x)({}) * factors[x] / units.value)), Affine.of(x))
        for x in form.variables
        if form.gradient(x).summands
    ]
    if constant := sum(Pairing(each.constant, each.affine.offset)({}) for each in form.pairings):
        pairings.append(Pairing(Affine.of(literal(constant / units.value)), Affine.of(literal(1))))
    return Rescaled(Form(tuple(terms), tuple(pairings), form.sense), factors, units.value)


def _dilated(term: Term, form: Form, units: Units) -> tuple[Function, list[Array]]:
    """Row by row if the function allows it, or else by a number for each argument, or else not at all."""
    if len(term.args) == 1 and (function := term.function.dilated(scale := _scale(term, form, units))):
        return function, [scale]
    sizes = [float(np.mean(units.spread(arg) + abs(arg.offset({})))) for arg in term.args]
    function, sizes = term.function.balanced(sizes)
    return function, [np.asarray(size) for size in sizes]


def _divided(function: Function, value: float) -> Function:
    """f/v. A norm takes the factor into its weights, or a solver would meet a huge one and a tiny one."""
    function = function.times(literal(1 / value))
    return function.dilated(np.ones(())) if isinstance(function, NormPower) else function


def _scale(term: Term, form: Form, units: Units) -> Array:
    """The spread of each row, or the size of its set if that is larger."""
    for x in term.args[0].variables:
        if term.acts_on(x) and (term is form.separable_term(x) or isinstance(term.function, Separable)):
            return np.asarray(units.variable(x))
    spread = units.rows(term.args)
    if not isinstance(term.function, ConvexSet):
        return spread
    extent = term.function.extent(term.size)
    return np.maximum(spread, np.where(np.isfinite(extent), extent, 0))


def _rescaled(affine: Affine, scale: Array, units: Units) -> Affine:
    summands = []
    for x in affine.variables:
        unit = units.variable(x)
        mine = [summand for summand in affine.summands if summand.leaf is x]
        maps = [A for summand in mine for A in summand.maps]
        by_column = bool(maps and np.ndim(unit))
        ratio = 1 / scale if by_column else unit / scale
        if np.ptp(ratio) == 0 and not by_column and not any(isinstance(A, Matrix) for A in maps):
            summands += [replace(summand, factor=summand.factor * float(ratio.flat[0])) for summand in mine]
        else:
            A, column = affine.matrix(x), np.broadcast_to(ratio, affine.size)
            A = sparse.diags_array(column) @ A if sparse.issparse(A) else column[:, None] * A
            if by_column:
                A = A @ sparse.diags_array(unit)
            summands.append(Summand(x, (Matrix(Data("A", A)),)))
    return Affine(affine.size, tuple(summands)) + Affine.of(Data("c", affine.offset({}) / scale))
