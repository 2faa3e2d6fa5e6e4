"""The witness of unboundedness: a direction along which the objective falls and no constraint is left."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from divmin.duality import Form, Pairing, Term, Units
from divmin.expressions import Affine, Point
from divmin.functions import Box
from divmin.solvers import Clock, ConicPair
from divmin.verify.gap import Evaluation, evaluate
from divmin.verify.programs import engines

NOISE = 1e-7
CANCELLED = 1e-13


def ray(form: Form, units: Units, clock: Clock) -> Point | None:
    """A direction d with Σ f∞(Ad) + ⟨g, d⟩ < 0, where the recession function f∞ is the support of dom f*."""
    terms = tuple(
        Term(term.function.conjugate.domain.conjugate, tuple(arg.linear for arg in term.args), term.multipliers)
        for term in form.terms
    )
    recession = Form(terms, tuple(Pairing(each.constant, each.affine.linear) for each in form.pairings))
    known = {x: units.variable(x) for x in form.variables}
    boxes = (Term.of(Box.between(-unit, unit), Affine.of(x), "ν") for x, unit in known.items())
    bounded = Form((*terms, *boxes), recession.pairings)
    own_units = Units(bounded, known)
    pair = ConicPair(bounded, own_units)
    for engine in engines(bounded)[::-1]:
        for point in pair.primal(engine, clock).primal:
            found = evaluate(recession, point)
            if not found or -found.cost <= NOISE * own_units.value:
                continue
            if _recedes(recession, own_units, found):
                return found.point
            found = evaluate(recession, _sharpened(recession, own_units, found.point))
            if found and _recedes(recession, own_units, found):
                return found.point
    return None


def _recedes(recession: Form, units: Units, found: Evaluation) -> bool:
    """Any excess grows without end along d, so it is measured against |A||d|, however small that is."""
    descent = -found.cost / units.value
    for term, excess in zip(recession.terms, found.excesses, strict=True):
        sizes = np.concatenate([arg.magnitude(found.point) for arg in term.args])
        if isinstance(term.function.domain, Box):
            allowed = CANCELLED * sizes
        else:
            allowed = max(1e-9 * descent, CANCELLED) * np.minimum(units.rows(term.args), sizes.max())
        if np.any(excess > allowed):
            return False
    return descent > NOISE


def _sharpened(recession: Form, units: Units, point: Point) -> Point:
    """The direction without a solver's noise: what is nearly 0, in d or in a linear row of Ad, becomes 0."""
    variables, rows = recession.variables, []
    point = {x: np.where(abs(point[x]) > NOISE * units.variable(x), point[x], 0) for x in variables}
    d = np.concatenate(list(point.values()))
    for term in recession.terms:
        if isinstance(box := term.function.domain, Box) and len(term.args) == 1:
            (arg,), sizes = term.args, term.args[0].magnitude(point)
            tight = (box.has_lower | box.has_upper) & (abs(arg(point)) <= NOISE * sizes) & (sizes > 0)
            A = sparse.hstack([sparse.csr_array(arg.matrix(x)) for x in variables], format="csr")
            rows.append(A[tight].multiply(d).multiply(1 / sizes[tight, None]))
    if rows and (shares := sparse.vstack(rows, format="csr")).nnz:
        d = d * (1 - lsmr(shares, shares.sum(axis=1), atol=1e-10, btol=1e-10, maxiter=1000)[0])
    return dict(zip(variables, np.split(d, np.cumsum([x.size for x in variables])[:-1]), strict=True))
