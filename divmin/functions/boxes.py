"""A box, and its support function."""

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
    compared,
    literal,
    maximum,
)
from divmin.functions.base import POLARITY, Conic, Reason, Statement, pickle_by_name
from divmin.functions.bounds import BoxSet
from divmin.functions.separable import Separable


@dataclass(frozen=True, eq=False)
class Box(Separable, BoxSet):
    """The indicator of l ≤ x ≤ u, where ends may be infinite or equal."""

    @property
    def domain(self) -> Box:
        return self

    @cached_property
    def conjugate(self) -> Separable:
        if self.is_parametric or not all(np.all((end == 0) | np.isinf(end)) for end in self.ends):
            return BoxSupport(self)
        return self.barrier_cone

    @property
    def is_piecewise_linear(self) -> bool:
        return True

    def values(self, x: Array) -> Array:
        return np.zeros_like(x)

    derivative = second_derivative = values

    def is_differentiable_at(self, x: Array) -> bool:
        return bool(np.all(self.interior_radius(x) > 0))

    def times(self, factor: Constant) -> Box:
        return self

    def dilated(self, scale: Array) -> Box:
        if self.is_zero or self.lower.equals(0) and self.upper.equals(0):
            return self
        lower, upper = self.ends
        return Box.between(lower / scale, upper / scale, self.lower_edge, self.upper_edge)

    def conic_entries(self, x: cp.Expression) -> Conic:
        return Conic(cp.Constant(np.zeros(x.shape)), self.constraints(x))

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), self.constraints(*x))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return Statement(conditions=self.entry_conditions(x, at))

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        return self.notation(*x).conditions

    def reason(self, x: Formula, y: Formula) -> Reason:
        if self.conjugate.is_zero:
            return Reason("An equality is the indicator of the origin, so nothing restricts its multiplier:")
        if self.is_point:
            return Reason("An equality is the indicator of a single point, whose conjugate is linear:")
        if isinstance(self.conjugate, Box):
            return POLARITY
        return Reason("A linear function is greatest on a box at one of its corners:")

    def notation(self, *x: Formula) -> Statement:
        lower, upper = self.lower.formula, self.upper.formula
        shape = max(x[0].shape, lower.shape, upper.shape, key=len)
        z, lower, upper = (each.reshaped(shape) for each in (x[0], lower, upper))
        if self.is_even and not self.is_zero and not self.is_point:
            return Statement(conditions=(compared(abs(z), "≤", upper),))
        conditions = self._conditions(z, lower, upper)
        is_entrywise = len(shape) > 1 and not self.is_point  # X ≥ 0 could be taken for X ⪰ 0.
        return Statement(conditions=tuple(each.by_entry for each in conditions) if is_entrywise else conditions)


@dataclass(frozen=True, eq=False)
class BoxSupport(Separable):
    """Σ max(lᵢ sᵢ, uᵢ sᵢ). An infinite end restricts the sign of sᵢ."""

    box: Box

    @property
    def conjugate(self) -> Box:
        return self.box

    @property
    def domain(self) -> Box:
        return self.box.barrier_cone

    @property
    def is_even(self) -> bool:
        return self.box.is_even

    @cached_property
    def _finite_ends(self) -> tuple[Constant, Constant]:
        """The ends, with each infinite one replaced by a value that the sign restriction makes idle."""
        box = self.box
        if box.has_lower.all() and (box.has_upper.all() or not box.has_upper.any()):
            return box.lower, box.upper if box.has_upper.all() else box.lower
        if box.has_upper.all() and not box.has_lower.any():
            return box.upper, box.upper
        lower, upper = box.ends
        idle = np.where(box.has_lower, lower, np.where(box.has_upper, upper, 0))
        return Data("l", idle), Data("u", np.where(box.has_upper, upper, idle))

    @property
    def is_piecewise_linear(self) -> bool:
        return True

    def values(self, x: Array) -> Array:
        return x * self.derivative(x)

    def derivative(self, x: Array) -> Array:
        lower, upper = self._finite_ends
        return np.where(x > 0, upper.value, lower.value)

    def second_derivative(self, x: Array) -> Array:
        return np.zeros_like(x)

    def is_differentiable_at(self, x: Array) -> bool:
        return bool(np.all(self.box.fixed_entries(x.size) | (x != 0) & (self.domain.interior_radius(x) > 0)))

    def size(self, unit: Array) -> float:
        return float(np.sum(unit * np.maximum(*(abs(end.value) for end in self._finite_ends))))

    def times(self, factor: Constant) -> Separable:
        return BoxSupport(self.box.stretched(factor))

    def dilated(self, scale: Array) -> Separable:
        return self.times(literal(scale))

    def conic_entries(self, x: cp.Expression) -> Conic:
        lower, upper = self._finite_ends
        if lower is upper or self.box.is_point:
            value = cp.multiply(upper.expression, x)
        elif self.is_even:
            value = cp.multiply(upper.nonnegative, cp.abs(x))
        elif lower.equals(0):
            value = cp.multiply(upper.nonnegative, cp.pos(x))
        else:
            value = cp.maximum(cp.multiply(lower.expression, x), cp.multiply(upper.expression, x))
        return Conic(value, self.domain.constraints(x))

    def entry(self, x: Formula, at: Indices) -> Statement:
        lower, upper = self._finite_ends
        if lower is upper or self.box.is_point:
            value = upper.at(at) * x
        elif self.is_even:
            value = upper.at(at) * abs(x)
        elif lower.equals(0):
            value = upper.at(at) * maximum(x, 0)
        else:
            value = maximum(lower.at(at) * x, upper.at(at) * x)
        return Statement(value, self.domain.entry_conditions(x, at))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("This is the support function of a box, so its conjugate is the indicator of that box:")


def indicator(domain: BoxSet) -> Box:
    """The domain of a separable function, as a separable function itself."""
    assert isinstance(domain, Box), "no other class completes a BoxSet"
    return domain


EVERYTHING = Box.between(-np.inf, np.inf)
ORIGIN = Box.between(0, 0)
NONNEGATIVE = Box.between(0, np.inf)

pickle_by_name(__name__)
