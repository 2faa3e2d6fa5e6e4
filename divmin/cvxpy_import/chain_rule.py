"""An elementwise cvxpy expression in NumPy: derivatives by the chain rule, and the slope at infinity."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.special import rel_entr

from divmin.cvxpy_compat import DivExpression, NegExpression
from divmin.cvxpy_import.atoms import elementwise, read
from divmin.cvxpy_import.names import Names
from divmin.expressions import Array
from divmin.functions import Separable


class Jet(NamedTuple):
    """g, g′ and g″. Where an atom's argument is ``outside`` its domain, they are taken at the nearest edge."""

    value: Any
    slope: Any = 0.0
    curvature: Any = 0.0
    outside: Any = False


class Curve(NamedTuple):
    """A function g of one number, with its recession function g∞(d) = lim g(t + λd)/λ."""

    jet: Callable[[Jet], Jet]
    recession: Callable[[float], float]


def curve(expression: cp.Expression, names: Names) -> Curve:
    """The expression must have one variable, scalar constants and only elementwise atoms."""
    if isinstance(expression, cp.Variable):
        return Curve(lambda t: t, lambda d: d)
    if not expression.variables():
        constant = float(np.ravel(expression.value)[0])
        return Curve(lambda t: Jet(constant), lambda d: 0.0)
    if found := elementwise(expression, names):
        h, x, sign = found
        return _scaled(sign, _composed(h, curve(x, names)))
    match expression:
        case NegExpression(args=[x]):
            return _scaled(-1, curve(x, names))
        case cp.multiply(args=[a, b]) | DivExpression(args=[a, b]):
            x, constant = (a, b) if a.variables() else (b, a)
            factor = float(np.ravel(constant.value)[0])
            return _scaled(1 / factor if isinstance(expression, DivExpression) else factor, curve(x, names))
        case cp.AddExpression() | cp.maximum() | cp.rel_entr():
            return reduce(_PAIRS[type(expression)], (curve(x, names) for x in expression.args))
    rewritten = read(expression, names)
    return curve(expression.args[0] if rewritten is None else rewritten, names)


def _times(a: Any, b: Any) -> Array:
    """The product, with 0 · ∞ = 0."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _scaled(factor: float, g: Curve) -> Curve:
    def jet(t: Jet) -> Jet:
        inner = g.jet(t)
        parts = (factor * part if factor else 0.0 for part in inner[:3])
        return Jet(*parts, outside=inner.outside)  # type: ignore[misc]

    return g if factor == 1 else Curve(jet, lambda d: factor * g.recession(d) if factor else 0.0)


def _composed(h: Separable, g: Curve) -> Curve:
    """h∘g, whose recession function is h∞∘g∞, with h∞ the support function of dom h*."""

    def jet(t: Jet) -> Jet:
        inner = g.jet(t)
        value = np.broadcast_to(inner.value, t.value.shape)
        z = h.domain.to_feasible(value)
        slope = h.derivative(z)
        curvature = _times(h.second_derivative(z), inner.slope**2) + _times(slope, inner.curvature)
        return Jet(h.values(z), _times(slope, inner.slope), curvature, inner.outside | (z != value))

    def recession(d: float) -> float:
        inner, (lower, upper) = g.recession(d), h.conjugate.domain.ends
        return float(_times(inner, upper if inner > 0 else lower))

    return Curve(jet, recession)


def _sum(f: Curve, g: Curve) -> Curve:
    def jet(t: Jet) -> Jet:
        a, b = f.jet(t), g.jet(t)
        return Jet(a.value + b.value, a.slope + b.slope, a.curvature + b.curvature, a.outside | b.outside)

    return Curve(jet, lambda d: f.recession(d) + g.recession(d))


def _maximum(f: Curve, g: Curve) -> Curve:
    def jet(t: Jet) -> Jet:
        a, b = f.jet(t), g.jet(t)
        parts = (np.where(a.value >= b.value, x, y) for x, y in zip(a[:3], b[:3], strict=True))
        return Jet(*parts, outside=a.outside | b.outside)  # type: ignore[misc]

    return Curve(jet, lambda d: max(f.recession(d), g.recession(d)))


def _relative_entropy(f: Curve, g: Curve) -> Curve:
    """f log(f/g), which is its own recession function."""

    def jet(t: Jet) -> Jet:
        a, b = f.jet(t), g.jet(t)
        x, y = np.maximum(a.value, 0), np.maximum(b.value, 0)
        by_x, by_y = np.log(x / y) + 1, -x / y
        curvature = (a.slope + _times(by_y, b.slope)) ** 2 / x + _times(by_y, b.curvature)
        outside = a.outside | b.outside | (x != a.value) | (y != b.value)
        return Jet(rel_entr(x, y), _times(by_x, a.slope) + _times(by_y, b.slope), curvature, outside)

    return Curve(jet, lambda d: float(rel_entr(f.recession(d), g.recession(d))))


_PAIRS = {cp.AddExpression: _sum, cp.maximum: _maximum, cp.rel_entr: _relative_entropy}
