"""A separable function under bounds, and its conjugate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Array,
    Constant,
    Formula,
    Indices,
    Relation,
    Symbol,
    maximum,
    minimum,
)
from divmin.functions.base import Choice, Conic, Reason, Statement
from divmin.functions.bounds import BoxSet
from divmin.functions.boxes import Box
from divmin.functions.separable import Separable


@dataclass(frozen=True, eq=False)
class Restricted(Separable):
    """h on a box, and +∞ outside it."""

    h: Separable
    box: Box

    @cached_property
    def conjugate(self) -> Separable:
        return Clipped(self)

    @cached_property
    def domain(self) -> BoxSet:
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
    def domain(self) -> BoxSet:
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
        point = self.restricted.domain.to_feasible(free)
        return np.where(point == free, h.conjugate.values(x), x * point - h.values(point))

    def derivative(self, x: Array) -> Array:
        return self.restricted.domain.to_feasible(self.restricted.h.conjugate.gradient(x))

    def second_derivative(self, x: Array) -> Array:
        free = self.restricted.h.conjugate
        return np.where(self.restricted.box.interior_radius(free.gradient(x)) > 0, free.second_derivative(x), 0)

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
        point = self.restricted.domain.to_feasible(free)
        return box.barrier_cone.to_feasible(np.where(point == free, 0, s - h.derivative(point)))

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
