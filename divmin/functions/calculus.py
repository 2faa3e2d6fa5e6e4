"""Rules that build separable functions from others. Each class stands beside its conjugate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Data, Math, formula, literal
from divmin.functions.base import Choice, Conic, Statement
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

    def entry(self, x: Math) -> Statement:
        inner = self.h.entry(x)
        return inner._replace(value=self.weights.entry * inner.value)

    def entry_perspective(self, x: Math, scale: Math) -> Statement:
        inner = self.h.entry_perspective(x, scale)
        return inner._replace(value=self.weights.entry * inner.value)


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

    def entry_perspective(self, x: Math, scale: Math) -> Statement:
        return self.h.entry_perspective(x, scale * self.scale.entry)

    def entry(self, x: Math) -> Statement:
        value = self.h.entry_perspective(x, self.scale.entry)
        return value if self.h.domain.is_zero else value._replace(conditions=self._conditions(x, value))

    def _conditions(self, x: Math, inner: Statement) -> tuple[Math, ...]:
        return inner.conditions if inner.variables else self.domain.entry(x).conditions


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

    def entry(self, x: Math) -> Statement:
        return self.h.entry(x).plus(self.box.entry(x))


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

    def entry(self, x: Math) -> Statement:
        mu = formula("μ")
        free = self.restricted.h.conjugate.entry(x - mu.at())
        return free.plus(self.restricted.box.conjugate.entry(mu.at())).plus(Statement(variables=(mu,)))
