"""t eᵗ on t ≥ 0, whose conjugate takes Lambert's function W₀, the inverse of w eʷ."""

from __future__ import annotations

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.special import lambertw, rel_entr, wrightomega

from divmin.expressions import Array, Formula, Number, Symbol, entrywise, maximum
from divmin.expressions.phrases import Alias
from divmin.functions.base import Choice, Conic, pickle_by_name
from divmin.functions.boxes import NONNEGATIVE
from divmin.functions.generator import Generator

_E = Alias(Symbol("e"), Number(float(np.e)))


def _maximiser(s: Array) -> Array:
    """The t ≥ 0 with (1 + t)eᵗ = s, which is W₀(es) − 1, or 0 where s ≤ 1."""
    return np.maximum(wrightomega(1 + np.log(np.maximum(s, 1))) - 1, 0)


def _value(s: Array) -> Array:
    t = _maximiser(s)
    return np.maximum(s, 1) * t**2 / (1 + t)


def _curvature(s: Array) -> Array:
    t = _maximiser(s)
    return np.where(s > 1, (1 + t) / ((2 + t) * np.maximum(s, 1)), 0)


def _lambert(x: Array) -> Array:
    return np.real(lambertw(x))


def _printed_root(s: Formula) -> Formula:
    """W₀(e max(s, 1))."""
    return entrywise("LambertW", _E * maximum(s, 1), numeric=_lambert)


def _formula(s: Formula) -> Formula:
    w = _printed_root(s)
    return maximum(s, 1) * (w - 1) ** 2 / w


@dataclass(frozen=True, eq=False, kw_only=True)
class _LambertConjugate(Generator):
    """cvxpy has no atom for it. It is the least (s − a + a log a)₊²/(4a) over a ≥ 0, which is at a = eᵗ."""

    def conic_entries(self, x: cp.Expression) -> Conic:
        return self.conic_joint(x, cp.Constant(np.ones(x.shape)))

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        a, u, w = (cp.Variable(x.shape, name=name) for name in "auw")
        choices = (
            Choice(a, lambda s, scale: scale * np.exp(_maximiser(_ratio(s, scale))), (x, scale)),
            Choice(u, lambda s, a, scale: np.maximum(s - a + rel_entr(a, scale), 0), (x, a, scale)),
            Choice(w, lambda u, a: _ratio(u**2, 4 * a), (u, a)),
        )
        cones = cp.ExpCone(x - a - u, a, scale), cp.SOC(a + w, cp.vstack([u, a - w]))
        return Conic(w, cones, choices)


def _ratio(above: Array, below: Array) -> Array:
    """The quotient, or 0 on the face where the divisor is 0, and the cones alone judge the point."""
    return np.where(below > 0, above / np.where(below > 0, below, 1), 0)


XEXP = Generator(
    interval=NONNEGATIVE,
    smooth=False,
    value=lambda t: t * np.exp(t),
    slope=lambda t: (1 + t) * np.exp(t),
    curvature=lambda t: (2 + t) * np.exp(t),
    form=lambda t: cp.xexp(cp.pos(t)),
).with_conjugate(
    _LambertConjugate(
        value=_value,
        slope=_maximiser,
        curvature=_curvature,
        formula=_formula,
        slope_formula=lambda s: _printed_root(s) - 1,
    )
)

pickle_by_name(__name__)
