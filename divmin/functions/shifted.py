"""A separable function of x + c, and the same on x ≥ 0, whose conjugate needs no further variable."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Data, Formula, Index, Indices, Relation, Symbol, maximum, nodes
from divmin.expressions.rearranging import scaled_inside, shifted_inside
from divmin.functions.base import Conic, Reason, Statement
from divmin.functions.bounds import BoxSet
from divmin.functions.boxes import NONNEGATIVE, Box
from divmin.functions.calculus import Clipped, Restricted
from divmin.functions.separable import Separable


@dataclass(frozen=True, eq=False)
class Shifted(Separable):
    """Σ hᵢ(xᵢ + cᵢ)."""

    h: Separable
    shift: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return Tilted(self)

    @cached_property
    def domain(self) -> BoxSet:
        if self.h.domain.is_zero:
            return self.h.domain
        if self.shift.is_parametric:  # Then h is finite on a half-line from 0, as OnHalfLine has checked.
            return replace(self.h.domain, lower=-self.shift)
        box, c = self.h.domain, self.shift.value
        return Box.between(box.lower.value - c, box.upper.value - c, box.lower_edge, box.upper_edge)

    def values(self, x: Array) -> Array:
        return self.h.values(x + self.shift.value)

    def derivative(self, x: Array) -> Array:
        return self.h.derivative(x + self.shift.value)

    def second_derivative(self, x: Array) -> Array:
        return self.h.second_derivative(x + self.shift.value)

    def conic_entries(self, x: cp.Expression) -> Conic:
        return self.h.conic_entries(x + self.shift.expression)

    def entry(self, x: Formula, at: Indices) -> Statement:
        return self.h.entry(x + self.shift.at(at), at)

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return self.h.interior_notation(x[0] + self.shift.formula.reshaped(x[0].shape))


@dataclass(frozen=True, eq=False)
class Tilted(Separable):
    """Σ hᵢ*(sᵢ) − cᵢsᵢ: a shift of h is a tilt of h*."""

    of: Shifted

    @property
    def conjugate(self) -> Separable:
        return self.of

    @property
    def domain(self) -> BoxSet:
        return self.of.h.conjugate.domain

    @property
    def is_smooth(self) -> bool:
        return self.of.h.conjugate.is_smooth

    def values(self, x: Array) -> Array:
        return self.of.h.conjugate.values(x) - self.of.shift.value * x

    def derivative(self, x: Array) -> Array:
        return self.of.h.conjugate.derivative(x) - self.of.shift.value

    def second_derivative(self, x: Array) -> Array:
        return self.of.h.conjugate.second_derivative(x)

    def conic_entries(self, x: cp.Expression) -> Conic:
        inner = self.of.h.conjugate.conic_entries(x)
        return inner._replace(expression=inner.expression - cp.multiply(self.of.shift.expression, x))

    def entry(self, x: Formula, at: Indices) -> Statement:
        inner = self.of.h.conjugate.entry(x, at)
        return inner._replace(value=inner.value - self.of.shift.at(at) * x)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        inner = self.of.h.conjugate.slope_entry(x, at)
        return None if inner is None else inner - self.of.shift.at(at)


@dataclass(frozen=True, eq=False)
class OnHalfLine(Restricted):
    """h(x + c) on x ≥ 0, for an h whose conjugate is smooth and is finite for all slopes below some."""

    h: Shifted

    @staticmethod
    def of(h: Separable, shift: Constant) -> OnHalfLine | None:
        slopes = h.conjugate
        if h.domain.has_upper.any() or slopes.domain.has_lower.any() or not slopes.is_smooth:
            return None
        is_within = h.domain.is_zero or h.domain.lower.equals(0) and shift.expression.is_nonneg()
        if shift.is_parametric and not is_within:
            return None
        at = (Index("i", max(np.size(node.source) for node in nodes((h, shift)) if isinstance(node, Data))),)
        is_written = slopes.slope_entry(Symbol("s"), at[: at[0].size > 1]) is not None
        return OnHalfLine(Shifted(h, shift), NONNEGATIVE) if is_written else None

    @cached_property
    def conjugate(self) -> Separable:
        return Rectified(self)

    @cached_property
    def domain(self) -> BoxSet:
        return self.box if self.h.shift.is_parametric else self.h.domain.meet(self.box)

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = (
            "On a half-line the supremum is at the point where the slope is right, or at 0 if that is negative:"
        )
        return Reason(text)


@dataclass(frozen=True, eq=False)
class Rectified(Clipped):
    """sx − h(x + c) at x = max(h*′(s) − c, 0). For h = wz² that is max(s − 2wc, 0)²/(4w) − wc²."""

    restricted: OnHalfLine

    @property
    def domain(self) -> BoxSet:
        return self.restricted.h.conjugate.domain

    def entry(self, x: Formula, at: Indices) -> Statement:
        shifted, conditions = self.restricted.h, self.domain.entry_conditions(x, at)
        if (weight := shifted.h.square_weight) is None:
            point = self.slope_entry(x, at)
            assert point is not None
            is_nonpositive = self.domain.upper.equals(0)  # Then −x may go inside the maximum.
            linear = -scaled_inside(-x, point) if is_nonpositive else x * point
            return Statement(linear - shifted_inside(shifted.entry(point, at).value), conditions)
        w, c = weight.at(at), shifted.shift.at(at)
        if self._is_relative(w * c):
            return Statement(w * c**2 * (maximum(1 - x / (2 * w * c), 0) ** 2 - 1))
        return Statement(maximum(x - 2 * w * c, 0) ** 2 / (4 * w) - w * c**2)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        shifted = self.restricted.h
        if (weight := shifted.h.square_weight) is not None:
            w, c = weight.at(at), shifted.shift.at(at)
            if self._is_relative(w * c):
                return -c * maximum(1 - x / (2 * w * c), 0)
        return super().slope_entry(x, at)

    def _is_relative(self, slope_at_zero: Formula) -> bool:
        """Whether all squares have one slope at 0 and are least at a positive point, which factors out."""
        shift = self.restricted.h.shift
        is_negative = shift.expression.is_nonpos() if shift.is_parametric else np.all(shift.value < 0)
        return not slope_at_zero.free_indices and bool(is_negative)
