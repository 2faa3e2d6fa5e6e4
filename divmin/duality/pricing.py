"""Bounds on norms restated with a multiplier λ ≥ 0 each, as the ordinary Lagrangian has them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from divmin.duality.form import Form, Term
from divmin.expressions import Affine, Array, Point, RowSums, Variable
from divmin.functions import Ball
from divmin.functions.cones import NormBound, NormCone
from divmin.functions.norms import Norm


@dataclass(frozen=True, eq=False)
class NormOf:
    """‖y‖, as the definition of a multiplier."""

    norm: Norm
    y: Affine

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.y.variables

    def __call__(self, point: Point) -> Array:
        return np.full(1, self.norm(self.y(point)))


def norm_bounds(form: Form) -> tuple[dict[Term, Term], dict[Variable, NormOf]]:
    """Each ball or cone of a norm as the bound ‖z‖ + v ≤ 0. A ball's new multiplier is worth ‖y‖_*."""
    bounds, definitions = {}, {}
    for term in form.terms:
        f, z, y = term.function, term.args[0], term.multipliers[0]
        if isinstance(f, NormCone):
            bound, level = NormBound(f.norm, f.sums), term.args[1].times(-f.sign)
            price = term.multipliers[1].times(-f.sign)
        elif isinstance(f, Ball) and not f.radius.equals(0):
            bound, level = NormBound(f.norm, RowSums(1, z.size)), -Affine.of(f.radius)
            price = Affine.of(Variable("λ", 1))
            definitions[price.variables[0]] = NormOf(f.norm.dual, y)
        else:
            continue
        bounds[term] = replace(term, function=bound, args=(z, level), multipliers=(y, price))
    return bounds, definitions
