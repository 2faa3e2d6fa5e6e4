"""A second look at a closed gap. A residual that is small for the x found may be large for a far better x.

Weak duality errs by ⟨x*, Aᵀy⟩, and the gap prices Aᵀy at the x in hand. The two differ if a column of A is
tiny, or if some columns are nearly dependent.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from divmin.duality import EPSILON, Duality, Units
from divmin.expressions import Point
from divmin.verify.gap import Bracket, bracket, evaluate

MOST_WORK = 2e9


def hidden_error(duality: Duality, units: Units, found: Bracket) -> float:
    """How far the value may be out in these units, once the dual point meets its equations exactly."""
    dual = evaluate(duality.dual, _repaired(duality, units, found.dual.point))
    if dual is None:
        return np.inf
    repaired = bracket(duality, units, found.primal, dual)
    return max(repaired.gap, repaired.dual_residual) * repaired.scale


def _repaired(duality: Duality, units: Units, point: Point) -> Point:
    """The nearest point, in the multipliers' units, at which the equations hold. Huge systems are left."""
    terms = (term for term in duality.dual.terms if term.function.domain.pinned(term.size).all())
    equations = [(term.args[0], term.function.domain.retract(term.argument(point))) for term in terms]
    variables = tuple(dict.fromkeys(y for affine, _ in equations for y in affine.variables))
    m, n = sum(affine.size for affine, _ in equations), sum(y.size for y in variables)
    if not 0 < m * n * max(min(m, n), 100) <= MOST_WORK:
        return point
    prices = {
        y: units.value / units.spread(arg)
        for term in duality.primal.terms
        for arg, multiplier in zip(term.args, term.multipliers, strict=True)
        for y in multiplier.variables
    }
    unit = np.concatenate([prices[y] for y in variables])
    blocks = [[sparse.csr_array(affine.matrix(y)) for y in variables] for affine, _ in equations]
    A = sparse.block_array(blocks).toarray() * unit
    residual = np.concatenate([affine(point) - target for affine, target in equations])
    lengths = np.maximum(np.linalg.norm(A, axis=1), 1e-300)
    step = linalg.lstsq(A / lengths[:, None], residual / lengths, cond=64 * EPSILON)[0]
    steps = np.split(step * unit, np.cumsum([y.size for y in variables])[:-1])
    return point | {y: point[y] - change for y, change in zip(variables, steps, strict=True)}
