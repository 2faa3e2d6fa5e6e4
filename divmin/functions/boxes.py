"""A box, and its support function."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Array,
    Constant,
    Data,
    Derived,
    Formula,
    Indices,
    Relation,
    compared,
    literal,
    maximum,
    relation,
)
from divmin.functions.base import POLARITY, Conic, ConvexSet, Reason, Statement, pickle_by_name
from divmin.functions.separable import Separable

LONG = 2_000  # Entries from which a pass over a vector costs more than a call of NumPy.


class Edge(IntEnum):
    """How a function meets an end of its domain."""

    SOFT = 0  # finite value and slope
    STEEP = 1  # finite value, infinite slope
    OPEN = 2  # infinite value


@dataclass(frozen=True, eq=False)
class Box(Separable, ConvexSet):
    """l ≤ x ≤ u, where ends may be infinite or equal. As a domain, it also tells the kind of each edge."""

    lower: Constant
    upper: Constant
    lower_edge: Any = Edge.SOFT
    upper_edge: Any = Edge.SOFT

    @staticmethod
    def between(lower: Any, upper: Any, lower_edge: Any = Edge.SOFT, upper_edge: Any = Edge.SOFT) -> Box:
        return Box(literal(lower), literal(upper), lower_edge, upper_edge)

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.lower.value, self.upper.value

    @property
    def domain(self) -> Box:
        return self

    @cached_property
    def conjugate(self) -> Separable:
        if self.is_parametric or not all(np.all((end == 0) | np.isinf(end)) for end in self.ends):
            return BoxSupport(self)
        return self.barrier_cone

    @cached_property
    def barrier_cone(self) -> Box:
        """The directions in which the box is bounded."""
        return Box.between(np.where(self.has_lower, -np.inf, 0), np.where(self.has_upper, np.inf, 0))

    @cached_property
    def has_lower(self) -> Array:
        return np.asarray(self.lower.is_parametric or np.isfinite(self.lower.value))

    @cached_property
    def has_upper(self) -> Array:
        return np.asarray(self.upper.is_parametric or np.isfinite(self.upper.value))

    @property
    def is_parametric(self) -> bool:
        return self.lower.is_parametric or self.upper.is_parametric

    @property
    def is_even(self) -> bool:
        if isinstance(self.lower, Derived) and self.lower.function is operator.neg:
            return self.lower.operands[0] is self.upper
        return not self.is_parametric and bool(np.all(self.lower.value == -self.upper.value))

    @cached_property
    def is_zero(self) -> bool:
        return not (self.has_lower.any() or self.has_upper.any())

    @property
    def is_point(self) -> bool:
        return not self.is_parametric and bool(np.all(self.lower.value == self.upper.value))

    @property
    def is_polyhedral(self) -> bool:
        return True

    @property
    def unit(self) -> float | None:
        ends = abs(np.concatenate([np.ravel(end) for end in self.ends]))
        sizes = ends[np.isfinite(ends) & (ends > 0)]
        return float(sizes.mean()) if sizes.size and self.has_lower.all() and self.has_upper.all() else None

    def orientation(self, position: int = 0) -> int:
        return 0 if self.is_point else 1 if self.lower.equals(0) else -1 if self.upper.equals(0) else 0

    def extended(self, values: Array, x: Array, below: float, above: float) -> Array:
        """The values where x is in the box, and ``below`` or ``above`` elsewhere."""
        if self._plainly_contains(x):
            return values
        return np.where(x < self.lower.value, below, np.where(x > self.upper.value, above, values))

    @property
    def is_piecewise_linear(self) -> bool:
        return True

    def values(self, x: Array) -> Array:
        return np.zeros_like(x)

    derivative = second_derivative = values

    def is_differentiable_at(self, x: Array) -> bool:
        return bool(np.all(self.room(x) > 0))

    def retract(self, x: Array) -> Array:
        return x if self._plainly_contains(x) else np.clip(x, *self.ends)

    def _plainly_contains(self, x: Array) -> bool:
        """Whether a long vector is inside, which spares a copy of it."""
        if self.is_zero:
            return True
        lower, upper = self.ends
        if np.size(x) < LONG:
            return False
        if lower.ndim or upper.ndim:
            return bool(np.all(lower <= x) and np.all(x <= upper))
        return bool((lower == -np.inf or lower <= x.min()) and (upper == np.inf or x.max() <= upper))

    def centre(self, unit: Array) -> Array:
        lower, upper = self.ends
        with np.errstate(invalid="ignore"):
            depth = np.minimum(unit, (upper - lower) / 2)
            return np.clip(0, lower + depth, upper - depth)

    def room(self, x: Array) -> Array:
        above = x - self.lower.value
        return np.minimum(above, self.upper.value - x) if self.has_upper.any() else above

    def pinned(self, size: int) -> Array:
        return np.broadcast_to(self.lower.value == self.upper.value, size)

    def extent(self, size: int) -> Array:
        return np.broadcast_to((self.upper.value - self.lower.value) / 2, size)

    def times(self, factor: Constant) -> Box:
        return self

    def dilated(self, scale: Array) -> Box:
        if self.is_zero or self.lower.equals(0) and self.upper.equals(0):
            return self
        lower, upper = self.ends
        return Box.between(lower / scale, upper / scale, self.lower_edge, self.upper_edge)

    def stretched(self, factor: Constant) -> Box:
        """The image under multiplication by a positive factor."""
        lower, upper = (
            end if end.equals(0) or end.equals(np.inf) or end.equals(-np.inf) else end * factor
            for end in (self.lower, self.upper)
        )
        return Box(-upper if self.is_even else lower, upper, self.lower_edge, self.upper_edge)

    def meet(self, other: Box) -> Box:
        """The intersection. Where two ends coincide, the harder edge counts."""
        (a, b), (c, d) = self.ends, other.ends
        lower_edge = np.maximum(np.where(a >= c, self.lower_edge, 0), np.where(c >= a, other.lower_edge, 0))
        upper_edge = np.maximum(np.where(b <= d, self.upper_edge, 0), np.where(d <= b, other.upper_edge, 0))
        return Box.between(np.maximum(a, c), np.minimum(b, d), lower_edge, upper_edge)

    def conic_entries(self, x: cp.Expression) -> Conic:
        return Conic(cp.Constant(np.zeros(x.shape)), self.constraints(x))

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), self.constraints(*x))

    def constraints(self, x: cp.Expression) -> tuple[cp.Constraint, ...]:
        fixed = np.asarray(not self.is_parametric and self.lower.value == self.upper.value)
        sides: list[tuple[Any, Constant, Array]] = [(operator.eq, self.lower, fixed)]
        sides += [(operator.ge, self.lower, self.has_lower & ~fixed)]
        sides += [(operator.le, self.upper, self.has_upper & ~fixed)]
        return tuple(
            compare(x, end.expression)
            if where.all()
            else compare(x[where], np.broadcast_to(end.value, x.shape)[where])
            for compare, end, where in sides
            if where.any()
        )

    def entry(self, x: Formula, at: Indices) -> Statement:
        return Statement(conditions=self._conditions(x, self.lower.at(at), self.upper.at(at)))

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

    def _conditions(self, x: Formula, lower: Formula, upper: Formula) -> tuple[Relation, ...]:
        if self.is_point:
            return (relation(x - lower, "="),)
        above = ">" if np.all(self.lower_edge == Edge.OPEN) else "≥"
        below = "<" if np.all(self.upper_edge == Edge.OPEN) else "≤"
        if self.has_lower.any() and self.has_upper.any():
            first = "<" if above == ">" else "≤"
            if x.is_negative:
                return (compared(-upper, below, -x, first, -lower),)
            return (compared(lower, first, x, below, upper),)
        if self.has_lower.any():
            return (relation(x - lower, above),)
        return (relation(x - upper, below),) if self.has_upper.any() else ()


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
        return bool(np.all(self.box.pinned(x.size) | (x != 0) & (self.domain.room(x) > 0)))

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
        return Statement(value, self.domain.entry(x, at).conditions)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("This is the support function of a box, so its conjugate is the indicator of that box:")


EVERYTHING = Box.between(-np.inf, np.inf)
ORIGIN = Box.between(0, 0)
NONNEGATIVE = Box.between(0, np.inf)

pickle_by_name(__name__)
