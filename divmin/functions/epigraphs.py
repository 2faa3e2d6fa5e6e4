"""The rule for compositions: the conjugate of the epigraph of h is the perspective λ h*(y/λ).

Each function here takes a vector cut into rows, and then one number for each row.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    ZERO,
    Array,
    Constant,
    Formula,
    Indices,
    Relation,
    RowSums,
    Symbol,
    compared,
    family,
    literal,
    relation,
    squared_length,
    total,
)
from divmin.expressions.leaves import varies
from divmin.expressions.phrases import DOT, call
from divmin.functions.base import H_STAR, Conic, ConvexSet, CostAndBounds, Function, H, Reason, Statement
from divmin.functions.bounds import Edge
from divmin.functions.boxes import Box, indicator
from divmin.functions.cases import summed_by_cases
from divmin.functions.cones import NUDGES, ROUNDING, Cone, nonnegative, parted, signed
from divmin.functions.separable import Separable

# A trial radius shrinks until h rises over it by at most this many times the slack.
STEEPEST_CHORD = 100
RADIUS_CUT = 10  # Its factor each time. Near its minimum h rises as a square, so a cut then loses no room.


@dataclass(frozen=True, eq=False)
class Epigraph(ConvexSet):
    """Σ hᵢ(xᵢ) + vₖ ≤ 0 on each row k: the epigraph, with −v for the height."""

    h: Separable
    sums: RowSums

    @cached_property
    def conjugate(self) -> Function:
        h_star = self.h.conjugate
        return (
            PerspectiveDomain(h_star, self.sums)
            if isinstance(h_star, Box)
            else JointPerspective(h_star, self.sums)
        )

    @property
    def is_polyhedral(self) -> bool:
        return self.h.is_piecewise_linear

    @property
    def may_open_gap(self) -> bool:
        return not self.is_polyhedral

    def to_feasible(self, x: Array) -> Array:
        """Lower v. Near a steep edge it is shorter to nudge x inwards first."""
        (z, v), box = parted(x, self.sums), self.h.domain
        inside = box.to_feasible(z)
        if np.array_equal(inside, z) and np.all(v <= -self._totals(z)):
            return x
        z = inside
        inwards = box.centre(abs(z) + 1) - z
        nudges = np.array(NUDGES if np.any(box.lower_edge + box.upper_edge) else (0,))
        levels = np.array([np.minimum(v, -self._totals(z + nudge * inwards)) for nudge in nudges])
        best = (np.outer(nudges, self.sums(abs(inwards))) + v - levels).argmin(axis=0)
        return np.r_[z + self.sums.T(nudges[best]) * inwards, levels[best, np.arange(v.size)]]

    def eased(self, x: Array, nearest: Array, radius: Array) -> Array:
        """Towards the minimiser of h, as at the centre of a ball no change of v as small as rounding helps."""
        (z, v), (dz, dv) = parted(x, self.sums), parted(radius, self.sums)
        with np.errstate(all="ignore"):
            lowest = self.h.conjugate.gradient(np.zeros(z.size))
        return np.r_[np.clip(np.where(np.isnan(lowest), z, lowest), z - dz, z + dz), v - dv]

    def exposed_point(self, y: Array) -> Array | None:
        """Along (φ, λ) with λ > 0 it is the point of the graph at ∇h*(φ/λ)."""
        (phi, scale), h_star = parted(y, self.sums), self.h.conjugate
        if not (np.all(scale > 0) and h_star.is_differentiable_at(s := phi / self.sums.T(scale))):
            return None
        z = h_star.derivative(s)
        return np.r_[z, -self._totals(z)]

    def centre(self, unit: Array) -> Array:
        z, v = parted(unit, self.sums)
        z = self.h.domain.centre(z) + 0 * z
        return np.r_[z, -self._totals(z) - v]

    def interior_radius(self, x: Array) -> Array:
        """Half the slack goes to v, and x gets a radius within which h rises by less than the other half."""
        (z, v), h = parted(x, self.sums), self.h
        with np.errstate(all="ignore"):
            entries = h.entries(z)
            heights = self.sums(entries)
            # At its centre a divergence is a difference of larger terms, whose rounding can make it negative.
            slack = (-v - heights - ROUNDING * (abs(v) + self.sums(abs(entries) + h.cancellation))) / 2
            radius = np.minimum(h.domain.interior_radius(z) / 2, abs(z) + 1 + self.sums.T(abs(slack)))
            for _ in range(40):
                rise = self.sums(np.maximum(h.entries(z - radius), h.entries(z + radius))) - heights
                # Where h grows as fast as exp, the chord over a long radius would leave next to no room.
                is_moderate = (rise <= STEEPEST_CHORD * slack) | ~(slack > 0)
                if np.all(is_moderate):
                    break
                radius = np.where(self.sums.T(is_moderate), radius, radius / RADIUS_CUT)
            # By convexity, a share of the radius brings no more than that share of the rise.
            share = np.where(np.isfinite(rise) & (slack > 0), slack / np.maximum(rise, slack), 0)
            radius = np.where(self.sums.T(share) > 0, radius * self.sums.T(share), 0)
        return np.r_[radius, np.nan_to_num(slack, nan=-1, neginf=-1)]

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        if (h := self.h.dilated(np.asarray(sizes[0]))) is None:
            return super().balanced(sizes)
        return Epigraph(h.times(literal(1 / sizes[1])), self.sums), sizes

    def conic(self, *x: cp.Expression) -> Conic:
        if (weight := _weight_of_squares(self.h, self.sums)) is not None:
            return Conic(cp.Constant(0), (_times(weight, cp.sum_squares(x[0])) <= signed(-1, x[1]),))
        heights, constraints, choices = self.h.conic_entries(x[0])
        totals = heights if self.sums.rows == self.sums.size else self.sums.conic(heights)
        return Conic(cp.Constant(0), (totals <= signed(-1, x[1]), *constraints), choices)

    def notation(self, *x: Formula) -> Statement:
        row, height = self._height(x[0])
        value, level = height.value, x[1].entry(row)
        moved = total(term for term in level.terms if term.coefficient > 0 and varies(term))
        value, level = value + moved, level - moved
        bound = compared(-value, "≥", level) if value.is_negative else compared(value, "≤", -level)
        return Statement(ZERO, (bound, *height.conditions), height.variables)

    def relaxation(self, x: Formula) -> CostAndBounds:
        row, height = self._height(x)
        return CostAndBounds(height._replace(value=ZERO), (family(row, height.value),))

    def relaxed_gradient(self, x: Formula, *prices: Formula) -> Formula | None:
        if (weight := _weight_of_squares(self.h, self.sums)) is not None:
            return 2 * weight.formula * prices[0] * x
        box = self.h.domain
        ends = (box.has_lower, box.lower_edge), (box.has_upper, box.upper_edge)
        if any(np.any(is_finite & (edge != Edge.OPEN)) for is_finite, edge in ends):
            return None  # At λ = 0 the point may rest on that edge, whose normal is no multiple of a gradient.
        at, z, price = _entries(self.sums, x, prices[0])
        slope = self.h.slope_entry(z, at)
        return None if slope is None else family(at, price * slope)

    def reason(self, x: Formula, y: Formula) -> Reason:
        scale = Symbol("λ")
        text = "The support function of the epigraph of {h} is the perspective {p} of its conjugate:"
        return Reason(text, {"h": H, "p": scale * call(H_STAR, DOT / scale)})

    def _height(self, x: Formula) -> tuple[Indices, Statement]:
        """The index of a row, and the sum of h along it."""
        if (weight := _weight_of_squares(self.h, self.sums)) is not None:
            return (), Statement(weight.formula * squared_length(x))
        row, within = self.sums.indices_of(x)
        at = row + within
        return row, summed_by_cases(self.h.cases(at), within, lambda h: h.entry(x.entry(at), at))

    def _totals(self, z: Array) -> Array:
        return self.sums(self.h.entries(z))


@dataclass(frozen=True, eq=False)
class JointPerspective(Function):
    """Σ λₖ hᵢ(xᵢ/λₖ) for λ ≥ 0, with the recession function h∞(x) at λ = 0."""

    h: Separable
    sums: RowSums

    def __call__(self, x: Array) -> float:
        z, scale = parted(x, self.sums)
        return float(perspective_values(self.h, z, self.sums.T(scale)).sum())

    @cached_property
    def conjugate(self) -> Function:
        return Epigraph(self.h.conjugate, self.sums)

    @cached_property
    def domain(self) -> PerspectiveDomain:
        return PerspectiveDomain(self.h, self.sums)

    def times(self, factor: Constant) -> Function:
        return JointPerspective(self.h.times(factor), self.sums)

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        h = self.h.dilated(np.asarray(sizes[0] / sizes[1]))
        return JointPerspective((h or self.h).times(literal(sizes[1])), self.sums), sizes if h else [
            sizes[1]
        ] * 2

    def conic(self, *x: cp.Expression) -> Conic:
        z, scale = x
        if (weight := _weight_of_squares(self.h, self.sums)) is not None:
            return Conic(_times(weight, cp.quad_over_lin(z, scale[0])), (scale >= 0,))
        entries = self.conic_entries(z, scale)
        return entries._replace(expression=cp.sum(entries.expression))

    def conic_entries(self, z: cp.Expression, scale: cp.Expression) -> Conic:
        values, constraints, choices = self.h.conic_joint(z, _repeated(scale, self.sums))
        return Conic(values, (*constraints, scale >= 0), choices)

    def notation(self, *x: Formula) -> Statement:
        at, z, scale = _entries(self.sums, *x)
        if (weight := _weight_of_squares(self.h, self.sums)) is not None:
            return Statement(weight.formula * squared_length(x[0]) / scale, nonnegative(scale))
        return summed_by_cases(
            self.h.cases(at), at, lambda h: JointPerspective(h, self.sums).entry(z, scale, at)
        )

    def gradient_notation(self, *x: Formula) -> Formula | None:
        at, z, scale = _entries(self.sums, *x)
        if (weight := _weight_of_squares(self.h, self.sums)) is not None:
            return 2 * weight.formula * x[0] / scale
        slope = self.h.slope_entry(z / scale, at)
        return None if slope is None else family(at, slope)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("The conjugate of a perspective is the indicator of the epigraph of the conjugate:")

    def entry(self, z: Formula, scale: Formula, at: Indices) -> Statement:
        """As in the conic form, a variable μ that h brings stands for λμ, which keeps the formula convex."""
        value, conditions, variables = self.h.entry_perspective(z, scale, at)
        scaled = {each.at(*at): each.at(*at) / scale for each in variables}
        own = (each for each in conditions if any(node in scaled for node in each.walk()))
        bounds = (each.rebuilt(*(side.substituted(scaled.get) for side in each.children)) for each in own)
        return Statement(
            value.substituted(scaled.get), (*bounds, *self.domain.conditions(z, scale, at)), variables
        )


@dataclass(frozen=True, eq=False)
class PerspectiveDomain(Cone):
    """λl ≤ x ≤ λu with λ ≥ 0, where [l, u] is the domain of h: the closed domain of its perspective."""

    h: Separable
    sums: RowSums

    @cached_property
    def conjugate(self) -> Function:
        return Epigraph(indicator(self.h.domain).conjugate, self.sums)

    @property
    def is_polyhedral(self) -> bool:
        """Unless h is piecewise linear, its perspective is steep at λ = 0, so the wedge counts as curved."""
        return self.h.is_piecewise_linear

    def to_feasible(self, x: Array) -> Array:
        """Clip. A row on which the perspective is still infinite goes to λ = 0."""
        z, scale = parted(x, self.sums)
        scale = np.maximum(scale, 0)
        z = np.clip(z, *self._ends(scale))
        scale = np.where(np.isfinite(self.sums(perspective_values(self.h, z, self.sums.T(scale)))), scale, 0)
        if np.all(scale > 0):
            return np.r_[z, scale]
        apex = self.h.conjugate.domain.barrier_cone.to_feasible(z)
        return np.r_[np.where(self.sums.T(scale) > 0, z, apex), scale]

    def centre(self, unit: Array) -> Array:
        z, scale = parted(unit, self.sums)
        return np.r_[self.sums.T(scale) * self.h.domain.centre(z / self.sums.T(scale)), scale]

    def interior_radius(self, x: Array) -> Array:
        z, scale = parted(x, self.sums)
        lower, upper = self._ends(scale)
        slack = np.minimum(z - lower, upper - z) / 2
        steepness = np.maximum(*(abs(np.nan_to_num(end, posinf=0, neginf=0)) for end in self.h.domain.ends))
        allowed = np.divide(slack, steepness, out=np.full(z.size, np.inf), where=steepness > 0)
        return np.r_[slack, np.minimum(scale, self.sums.table(allowed).min(axis=1))]

    def conic(self, *x: cp.Expression) -> Conic:
        z, scale = x
        bounds = indicator(self.h.domain).conic_joint(z, _repeated(scale, self.sums)).constraints
        return Conic(cp.Constant(0), (scale >= 0, *bounds))

    def notation(self, *x: Formula) -> Statement:
        at, z, scale = _entries(self.sums, *x)
        return summed_by_cases(
            self.h.cases(at),
            at,
            lambda h: Statement(ZERO, PerspectiveDomain(h, self.sums).conditions(z, scale, at)),
        )

    def orientation(self, position: int = 0) -> int:
        return 1 if position else self.h.orientation()

    def conditions(self, z: Formula, scale: Formula, at: Indices) -> tuple[Relation, ...]:
        box = self.h.domain
        lower, upper = (ZERO if end.equals(0) else end.at(at) * scale for end in (box.lower, box.upper))
        if box.has_lower.all() and box.has_upper.all():
            return (compared(abs(z), "≤", upper) if box.is_even else compared(lower, "≤", z, "≤", upper),)
        bounds = [relation(z - lower, "≥")] if box.has_lower.all() else []
        bounds += [relation(z - upper, "≤")] if box.has_upper.all() else []
        return *bounds, *nonnegative(scale)

    def _ends(self, scale: Array) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore"):
            lower, upper = (
                np.where(np.isinf(end), end, end * self.sums.T(scale)) for end in self.h.domain.ends
            )
        return lower, upper


def perspective_values(h: Separable, z: Array, scale: Array) -> Array:
    """The entries λ h(z/λ), forgiving the rounding of the division at an edge."""
    with np.errstate(all="ignore"):
        ratio = z / np.where(scale > 0, scale, 1)
        if not np.array_equal(inside := h.domain.to_feasible(ratio), ratio):
            ratio = np.where(abs(inside - ratio) <= ROUNDING * abs(ratio), inside, ratio)
        values = scale * h.entries(ratio)
        if np.all(scale > 0):
            return np.where(np.isnan(values), np.inf, values)
        limits = indicator(h.conjugate.domain).conjugate.entries(z)
    return np.where(scale > 0, np.where(np.isnan(values), np.inf, values), np.where(scale < 0, np.inf, limits))


def _repeated(scale: cp.Expression, sums: RowSums) -> cp.Expression:
    return scale if sums.rows == sums.size else sums.T.conic(scale)


def _weight_of_squares(h: Separable, sums: RowSums) -> Constant | None:
    """w, if there is one row and the sum of h along it is w‖x‖²."""
    weight = h.square_weight
    return weight if weight is not None and weight.is_scalar and sums.rows == 1 else None


def _times(weight: Constant, x: cp.Expression) -> cp.Expression:
    return x if weight.equals(1) else weight.nonnegative * x


def _entries(sums: RowSums, x: Formula, levels: Formula) -> tuple[Indices, Formula, Formula]:
    """The indices of an entry, that entry, and the number that belongs to its row."""
    row, within = sums.indices_of(x)
    return row + within, x.entry(row + within), levels.entry(row)
