"""Rewrites of the primal that move bounds, totals and an ℓ₁ penalty into the function that is conjugated."""

from dataclasses import replace

import numpy as np

from divmin.duality.form import Form, Term
from divmin.functions import Box, NormPower, Separable, Simplex, normalised, restricted
from divmin.functions.elastic import ElasticNet
from divmin.linear import RowSums
from divmin.symbols import Constant, Variable


def merged(form: Form) -> Form:
    """The same problem, in which each variable's own term holds its bounds and its total."""
    form = replace(form, terms=tuple(term for term in form.terms if term.kept or not term.function.is_zero))
    for variable in form.variables:
        form = _with_elastic_net(form, variable)
        for rule in (_with_bounds, _with_total):
            for term in form.terms:
                own = form.own(variable)
                if own and term is not own and not term.kept and (both := rule(own, term, variable)):
                    terms = tuple(both if each is own else each for each in form.terms if each is not term)
                    form = replace(form, terms=terms)
    return form


def _with_elastic_net(form: Form, variable: Variable) -> Form:
    """λ‖x‖₁ + μ‖x‖₂² is one separable function, whose conjugate needs no further variable."""
    alone = [(t, t.function) for t in form.terms if not t.kept and t.acts_on(variable)]
    powers = {
        f.k: (t, f.factor) for t, f in alone if isinstance(f, NormPower) and getattr(f.norm, "p", 0) == f.k
    }
    if not powers.keys() >= {1, 2}:
        return form
    (first, threshold), (second, stiffness) = powers[1], powers[2]
    both = replace(first, function=ElasticNet(threshold, stiffness))
    return replace(form, terms=tuple(both if t is first else t for t in form.terms if t is not second))


def _with_bounds(own: Term, term: Term, variable: Variable) -> Term | None:
    """f + ι_box is separable again. Bounds that close up on the edge of dom f stay a constraint."""
    f, box = own.function, term.function
    if not (isinstance(f, Separable) and isinstance(box, Box) and term.acts_on(variable)):
        return None
    if box.is_parametric or f.domain.is_parametric:
        return None
    both = f.domain.meet(box)
    lower, upper = both.ends
    if np.any(lower > upper) or np.any((lower == upper) & (both.lower_edge + both.upper_edge > 0)):
        return None
    return replace(own, function=restricted(f, box))


def _with_total(own: Term, term: Term, variable: Variable) -> Term | None:
    """f + ι(Σx = M), whose conjugate has the normaliser maximised out."""
    f, point = own.function, term.function
    if not (isinstance(f, Separable) and isinstance(point, Box) and point.is_point and point.lower.equals(0)):
        return None
    match term.args[0].linear.summands, term.args[0].offset.summands:
        case (total,), (mass,) if total.leaf is variable and total.factor == 1 == -mass.factor:
            sums, M = total.maps[0] if len(total.maps) == 1 else None, mass.leaf
        case _:
            return None
    if not (isinstance(sums, RowSums) and isinstance(M, Constant)) or mass.maps or not M.is_scalar:
        return None
    if M.is_parametric or f.domain.is_parametric or not Simplex(f.domain, sums, M).has_interior:
        return None
    if not (f.domain.has_lower.all() or f.domain.has_upper.all() or f.conjugate.domain.is_zero):
        return None
    return replace(own, function=normalised(f, sums, M))
