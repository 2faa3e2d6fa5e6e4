"""The geometry of a box, which is the domain of every separable function."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from divmin.expressions import (
    Array,
    Constant,
    Derived,
    Formula,
    Indices,
    Relation,
    compared,
    literal,
    relation,
    row_blocks,
)
from divmin.functions.base import ConvexSet

LONG = 2_000  # Entries from which a pass over a vector costs more than a call of NumPy.


class Edge(IntEnum):
    """How a function meets an end of its domain."""

    SOFT = 0  # finite value and slope
    STEEP = 1  # finite value, infinite slope
    OPEN = 2  # infinite value


Edges: TypeAlias = Edge | Array  # One for all entries, or one for each.


@dataclass(frozen=True, eq=False)
class BoxSet(ConvexSet):
    """l ≤ x ≤ u, where ends may be infinite or equal. As a domain, it also tells the kind of each edge.

    ``Box`` completes it as a separable function.
    """

    lower: Constant
    upper: Constant
    lower_edge: Edges = Edge.SOFT
    upper_edge: Edges = Edge.SOFT

    @classmethod
    def between(
        cls, lower: ArrayLike, upper: ArrayLike, lower_edge: Edges = Edge.SOFT, upper_edge: Edges = Edge.SOFT
    ) -> Self:
        return cls(literal(lower), literal(upper), lower_edge, upper_edge)

    @property
    def ends(self) -> tuple[Array, Array]:
        return self.lower.value, self.upper.value

    @cached_property
    def barrier_cone(self) -> Self:
        """The directions in which the box is bounded."""
        return self.between(np.where(self.has_lower, -np.inf, 0), np.where(self.has_upper, np.inf, 0))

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

    @cached_property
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
        if self.is_point:
            return 0
        if self.lower.equals(0):
            return 1
        return -1 if self.upper.equals(0) else 0

    def extended(self, values: Array, x: Array, below: float, above: float) -> Array:
        """The values where x is in the box, and ``below`` or ``above`` elsewhere."""
        if self._plainly_contains(x):
            return values
        return np.where(x < self.lower.value, below, np.where(x > self.upper.value, above, values))

    def to_feasible(self, x: Array) -> Array:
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

    def interior_radius(self, x: Array) -> Array:
        lower, upper = self.ends
        if not self.has_upper.any():
            return x - lower if lower.ndim or lower or np.size(x) < LONG else _read_only(x)
        above = x - lower
        if above.size < LONG or not above.shape == upper.shape == np.shape(x):
            return np.minimum(above, upper - x)
        for run in row_blocks(len(above), 1):  # This spares two more vectors as long as x.
            np.minimum(above[run], upper[run] - x[run], out=above[run])
        return above

    def fixed_entries(self, size: int) -> Array:
        return np.broadcast_to(self.lower.value == self.upper.value, size)

    def extent(self, size: int) -> Array:
        return np.broadcast_to((self.upper.value - self.lower.value) / 2, size)

    def stretched(self, factor: Constant) -> Self:
        """The image under multiplication by a positive factor."""
        lower, upper = (
            end if end.equals(0) or end.equals(np.inf) or end.equals(-np.inf) else end * factor
            for end in (self.lower, self.upper)
        )
        return replace(self, lower=-upper if self.is_even else lower, upper=upper)

    def meet(self, other: BoxSet) -> Self:
        """The intersection. Where two ends coincide, the harder edge counts."""
        (a, b), (c, d) = self.ends, other.ends
        lower_edge = np.maximum((a >= c) * np.int8(self.lower_edge), (c >= a) * np.int8(other.lower_edge))
        upper_edge = np.maximum((b <= d) * np.int8(self.upper_edge), (d <= b) * np.int8(other.upper_edge))
        return self.between(np.maximum(a, c), np.minimum(b, d), lower_edge, upper_edge)

    def constraints(self, x: cp.Expression) -> tuple[cp.Constraint, ...]:
        fixed = np.asarray(not self.is_parametric and self.lower.value == self.upper.value)
        sides: list[tuple[Callable[..., cp.Constraint], Constant, Array]] = [(operator.eq, self.lower, fixed)]
        sides += [(operator.ge, self.lower, self.has_lower & ~fixed)]
        sides += [(operator.le, self.upper, self.has_upper & ~fixed)]
        return tuple(
            compare(x, end.expression)
            if where.all()
            else compare(x[where], np.broadcast_to(end.value, x.shape)[where])
            for compare, end, where in sides
            if where.any()
        )

    def entry_conditions(self, x: Formula, at: Indices) -> tuple[Relation, ...]:
        """lᵢ ≤ x ≤ uᵢ, for the i with these indices."""
        return self._conditions(x, self.lower.at(at), self.upper.at(at))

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


def _read_only(x: Array) -> Array:
    """A view, which spares a copy of a long vector and cannot be used to change it."""
    view = x.view()
    view.flags.writeable = False
    return view
