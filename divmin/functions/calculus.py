"""Rules that build separable functions from others. Each class stands beside its conjugate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Array,
    Constant,
    Data,
    Formula,
    Indices,
    Relation,
    Symbol,
    literal,
    maximum,
    minimum,
)
from divmin.expressions.phrases import call
from divmin.functions.base import H_STAR, Choice, Conic, H, Reason, Statement
from divmin.functions.boxes import Box
from divmin.functions.separable import Gibbs, Separable


@dataclass(frozen=True, eq=False)
class Weighted(Separable):
    """Σ wᵢ h(xᵢ) for w > 0, with conjugate Σ wᵢ h*(sᵢ/wᵢ)."""

    h: Separable
    weights: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return Perspective(self.h.conjugate, self.weights)

    @property
    def domain(self) -> Box:
        return self.h.domain

    @property
    def is_smooth(self) -> bool:
        return self.h.is_smooth

    @property
    def is_even(self) -> bool:
        return self.h.is_even

    @property
    def unit(self) -> float | None:
        return self.h.unit

    @property
    def gibbs(self) -> Gibbs | None:
        inner = self.h.gibbs if self.weights.is_scalar else None
        return inner and inner._replace(temperature=inner.temperature * self.weights)

    @property
    def is_piecewise_linear(self) -> bool:
        return self.h.is_piecewise_linear

    @property
    def cancellation(self) -> Array | float:
        return self.weights.value * self.h.cancellation

    def values(self, x: Array) -> Array:
        return self.weights.value * self.h.values(x)

    def derivative(self, x: Array) -> Array:
        return self.weights.value * self.h.derivative(x)

    def second_derivative(self, x: Array) -> Array:
        return self.weights.value * self.h.second_derivative(x)

    def size(self, unit: Array) -> float:
        return float(np.mean(self.weights.value)) * self.h.size(unit)

    def times(self, factor: Constant) -> Separable:
        return self.h.times(factor * self.weights)

    def dilated(self, scale: Array) -> Separable | None:
        inner = self.h.dilated(scale)
        return inner and inner.times(self.weights)

    def conic_entries(self, x: cp.Expression) -> Conic:
        inner = self.h.conic_entries(x)
        return inner._replace(expression=cp.multiply(self.weights.nonnegative, inner.expression))

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        inner = self.h.conic_joint(x, scale)
        return inner._replace(expression=cp.multiply(self.weights.nonnegative, inner.expression))

    def entry(self, x: Formula, at: Indices) -> Statement:
        inner = self.h.entry(x, at)
        return inner._replace(value=self.weights.at(at) * inner.value)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        inner = self.h.slope_entry(x, at)
        return None if inner is None else self.weights.at(at) * inner

    def reason(self, x: Formula, y: Formula) -> Reason:
        at = x.indices()
        w = self.weights.at(at)
        slots = {"f": w * call(H, x.at(*at)), "h": H, "conjugate": w * call(H_STAR, y.entry(at) / w)}
        return Reason("A multiple {f} of a function {h} has the conjugate {conjugate}:", slots, (self.h,))

    @property
    def square_weight(self) -> Constant | None:
        inner = self.h.square_weight
        return inner and inner * self.weights

    def entry_perspective(self, x: Formula, scale: Formula, at: Indices) -> Statement:
        inner = self.h.entry_perspective(x, scale, at)
        return inner._replace(value=self.weights.at(at) * inner.value)


@dataclass(frozen=True, eq=False)
class Perspective(Separable):
    """Σ qᵢ h(xᵢ/qᵢ) for q > 0, with conjugate Σ qᵢ h*(sᵢ). A Csiszár divergence is one."""

    h: Separable
    scale: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return Weighted(self.h.conjugate, self.scale)

    @cached_property
    def domain(self) -> Box:
        return self.h.domain.stretched(self.scale)

    @property
    def is_smooth(self) -> bool:
        return self.h.is_smooth

    @property
    def is_even(self) -> bool:
        return self.h.is_even

    @property
    def unit(self) -> float:
        return float(np.mean(self.scale.value))

    @property
    def gibbs(self) -> Gibbs | None:
        inner = self.h.gibbs
        return inner._replace(prior=self.scale) if inner and inner.prior is None else None

    @property
    def is_piecewise_linear(self) -> bool:
        return self.h.is_piecewise_linear

    @property
    def cancellation(self) -> Array | float:
        return self.scale.value

    def values(self, x: Array) -> Array:
        return self.scale.value * self.h.values(x / self.scale.value)

    def derivative(self, x: Array) -> Array:
        return self.h.derivative(x / self.scale.value)

    def second_derivative(self, x: Array) -> Array:
        return self.h.second_derivative(x / self.scale.value) / self.scale.value

    def size(self, unit: Array) -> float:
        return float(min(unit.sum(), self.unit * unit.size))

    def dilated(self, scale: Array) -> Separable:
        return Perspective(self.h, Data("q", self.scale.value / scale)).times(literal(scale))

    def conic_entries(self, x: cp.Expression) -> Conic:
        return self.h.conic_perspective(x, self.scale.nonnegative)

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        return self.h.conic_joint(x, cp.multiply(self.scale.nonnegative, scale))

    def entry_perspective(self, x: Formula, scale: Formula, at: Indices) -> Statement:
        return self.h.entry_perspective(x, scale * self.scale.at(at), at)

    def entry(self, x: Formula, at: Indices) -> Statement:
        inner = self.h.entry_perspective(x, self.scale.at(at), at)
        if inner.variables or self.h.domain.is_zero:
            return inner
        return inner._replace(conditions=self.domain.entry(x, at).conditions)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        return self.h.slope_entry(x / self.scale.at(at), at)

    def reason(self, x: Formula, y: Formula) -> Reason:
        at = x.indices()
        q = self.scale.at(at)
        slots = {"f": q * call(H, x.at(*at) / q), "h": H, "conjugate": q * call(H_STAR, y.entry(at))}
        return Reason("The perspective {f} of a function {h} has the conjugate {conjugate}:", slots, (self.h,))

    @property
    def square_weight(self) -> Constant | None:
        inner = self.h.square_weight
        return inner and inner * self.scale.reciprocal


@dataclass(frozen=True, eq=False)
class Restricted(Separable):
    """h on a box, and +∞ outside it."""

    h: Separable
    box: Box

    @cached_property
    def conjugate(self) -> Separable:
        return Clipped(self)

    @cached_property
    def domain(self) -> Box:
        return self.h.domain.meet(self.box)

    @property
    def unit(self) -> float | None:
        return self.h.unit or self.box.unit

    @property
    def cancellation(self) -> Array | float:
        return self.h.cancellation

    def values(self, x: Array) -> Array:
        return self.h.values(x)

    def derivative(self, x: Array) -> Array:
        return self.h.derivative(x)

    def second_derivative(self, x: Array) -> Array:
        return self.h.second_derivative(x)

    def size(self, unit: Array) -> float:
        return self.h.size(unit)

    def times(self, factor: Constant) -> Separable:
        return Restricted(self.h.times(factor), self.box)

    def dilated(self, scale: Array) -> Separable | None:
        inner = self.h.dilated(scale)
        return inner and Restricted(inner, self.box.dilated(scale))

    def conic_entries(self, x: cp.Expression) -> Conic:
        inner = self.h.conic_entries(x)
        return inner._replace(constraints=inner.constraints + self.box.constraints(x))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return self.h.entry(x, at).plus(self.box.entry(x, at))

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return self.h.interior_notation(*x) + self.box.notation(*x).conditions

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = "The bounds add an indicator, and the conjugate of a sum is the infimal convolution of the "
        return Reason(text + "conjugates. Its new variable is the multiplier of the bounds:", {}, (self.h,))


@dataclass(frozen=True, eq=False)
class Clipped(Separable):
    """The conjugate of h on a box: min over μ of h*(s − μ) + σ_box(μ). Its slope is that of h*, clipped."""

    restricted: Restricted

    @property
    def conjugate(self) -> Separable:
        return self.restricted

    @cached_property
    def domain(self) -> Box:
        box, free = self.restricted.domain, self.restricted.h.conjugate.domain
        lower = np.where(box.has_lower, -np.inf, free.lower.value)
        upper = np.where(box.has_upper, np.inf, free.upper.value)
        return Box.between(lower, upper, free.lower_edge, free.upper_edge)

    @property
    def is_smooth(self) -> bool:
        return self.restricted.h.conjugate.is_smooth

    def values(self, x: Array) -> Array:
        h = self.restricted.h
        free = h.conjugate.gradient(x)
        point = self.restricted.domain.retract(free)
        return np.where(point == free, h.conjugate.values(x), x * point - h.values(point))

    def derivative(self, x: Array) -> Array:
        return self.restricted.domain.retract(self.restricted.h.conjugate.gradient(x))

    def second_derivative(self, x: Array) -> Array:
        free = self.restricted.h.conjugate
        return np.where(self.restricted.box.room(free.gradient(x)) > 0, free.second_derivative(x), 0)

    def conic_entries(self, x: cp.Expression) -> Conic:
        mu = cp.Variable(x.shape, name="mu")
        free = self.restricted.h.conjugate.conic_entries(x - mu)
        bounds = self.restricted.box.conjugate.conic_entries(mu)
        choices = (Choice(mu, self.bound_multipliers, (x,)), *free.choices)
        return Conic(free.expression + bounds.expression, free.constraints + bounds.constraints, choices)

    def bound_multipliers(self, s: Array) -> Array:
        """The best μ: s − h′(x) where a bound holds the point x back, and 0 elsewhere."""
        h, box = self.restricted.h, self.restricted.box
        free = h.conjugate.gradient(s)
        point = self.restricted.domain.retract(free)
        return box.barrier_cone.retract(np.where(point == free, 0, s - h.derivative(point)))

    def entry(self, x: Formula, at: Indices) -> Statement:
        mu = Symbol("μ", tuple(index.size for index in at), self)
        free = self.restricted.h.conjugate.entry(x - mu.at(*at), at)
        return free.plus(self.restricted.box.conjugate.entry(mu.at(*at), at)).plus(Statement(variables=(mu,)))

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        slope, box = self.restricted.h.conjugate.slope_entry(x, at), self.restricted.box
        if slope is None:
            return None
        slope = maximum(slope, box.lower.at(at)) if box.has_lower.any() else slope
        return minimum(slope, box.upper.at(at)) if box.has_upper.any() else slope
