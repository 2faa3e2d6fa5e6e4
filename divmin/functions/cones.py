"""Curved cones, each holding several arguments row by row. The conjugate of a cone is its polar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from math import lcm

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

from divmin.cvxpy_compat import NegExpression
from divmin.expressions import (
    Array,
    Constant,
    Formula,
    Number,
    Relation,
    RowSums,
    compared,
    exp,
    family,
    over,
    relation,
)
from divmin.functions.base import POLARITY, Choice, Conic, ConvexSet, CostAndBounds, Function, Reason, Statement
from divmin.functions.mixed import conic_lengths, lengths, row_of
from divmin.functions.norms import Norm

ROUNDING = 16 * float(np.finfo(float).eps)
NUDGES = (0, *10.0 ** np.arange(-15, -4))


class Cone(ConvexSet):
    """A set that no positive factor changes."""

    @property
    def is_polyhedral(self) -> bool:
        return False

    @property
    def may_open_gap(self) -> bool:
        return not self.is_polyhedral

    def dilated(self, scale: Array) -> Cone | None:
        return None if np.ndim(scale) else self

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        return self, [float(np.mean(sizes))] * len(sizes)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return POLARITY


@dataclass(frozen=True, eq=False)
class NormCone(Cone):
    """‖xₖ‖ ≤ σtₖ on each row, for a sign σ. Its polar is ‖yₖ‖_* ≤ −σλₖ."""

    norm: Norm
    sums: RowSums
    sign: int = 1

    @property
    def conjugate(self) -> NormCone:
        return NormCone(self.norm.dual, self.sums, -self.sign)

    @property
    def is_polyhedral(self) -> bool:
        return self.norm.is_polyhedral or self.sums.rows == self.sums.size

    def to_feasible(self, x: Array) -> Array:
        z, t = parted(x, self.sums)
        return np.r_[z, self.sign * np.maximum(self.sign * t, self._lengths(z))]

    def centre(self, unit: Array) -> Array:
        z, t = parted(unit, self.sums)
        return np.r_[0 * z, self.sign * t]

    def interior_radius(self, x: Array) -> Array:
        z, t = parted(x, self.sums)
        slack, width = (self.sign * t - self._lengths(z) * (1 + ROUNDING)) / 2, z.size // t.size
        return np.r_[self.sums.T(slack) / np.tile(width * self.norm.axis_lengths(width), t.size), slack]

    def conic(self, *x: cp.Expression) -> Conic:
        return Conic(cp.Constant(0), (conic_lengths(self.norm, x[0], self.sums) <= signed(self.sign, x[1]),))

    def notation(self, *x: Formula) -> Statement:
        row, z = row_of(x[0], self.sums)
        return Statement(conditions=(compared(self.norm.notation(z), "≤", self.sign * x[1].entry(row)),))

    def orientation(self, position: int = 0) -> int:
        return self.sign if position else 0

    def _lengths(self, z: Array) -> Array:
        return lengths(self.norm, self.sums.table(z))


@dataclass(frozen=True, eq=False)
class NormBound(NormCone):
    """‖xₖ‖ + vₖ ≤ 0, told as an inequality with a multiplier λₖ ≥ 0 and not as a cone."""

    sign: int = -1

    def relaxation(self, x: Formula) -> CostAndBounds:
        row, z = row_of(x, self.sums)
        return CostAndBounds(Statement(), (family(row, self.norm.notation(z)),))


@dataclass(frozen=True, eq=False)
class ExponentialCone(Cone):
    """The closure of y exp(x/y) ≤ z with y > 0. Its polar is that of a exp(b/a − 1) ≤ −c with a > 0."""

    polar: bool = False

    @property
    def conjugate(self) -> ExponentialCone:
        return ExponentialCone(not self.polar)

    def to_feasible(self, x: Array) -> Array:
        """The nearest of a few points: on the flat face, or with x lowered or z raised after a nudge."""
        point = u, v, w = self._standard(x)
        y, z, size = np.maximum(v, 0), np.maximum(w, 0), abs(point).max(axis=0)
        candidates = [np.array([np.minimum(u, 0), 0 * y, z])]
        with np.errstate(all="ignore"):
            for nudge in NUDGES:
                a, b = y + nudge * size, z + nudge * size
                candidates += [np.array([np.minimum(u, a * np.log(b / a)), a, b])]
                candidates += [np.array([u, a, np.maximum(w, a * np.exp(u / a))])]
            distances = np.nan_to_num(abs(np.array(candidates) - point).sum(axis=1), nan=np.inf)
        nearest = np.array(candidates)[distances.argmin(axis=0), :, np.arange(u.size)].T
        return np.where(np.tile(distances.min(axis=0) > 0, 3), self._own(nearest), x)

    def centre(self, unit: Array) -> Array:
        return self._own(np.outer([-1, 1, 1], unit.reshape(3, -1).min(axis=0)))

    def interior_radius(self, x: Array) -> Array:
        u, v, w = self._standard(x)
        radius = np.minimum(v, w) / 2
        with np.errstate(all="ignore"):
            for _ in range(40):
                ends = [xlogy(y, (w - radius) / y) for y in (v - radius, v + radius)]
                fits = u + radius + ROUNDING * (abs(u) + abs(v)) <= np.minimum(*ends)
                if np.all(fits):
                    break
                radius = np.where(fits, radius, radius / 3)
        return np.tile(np.where(fits, radius, np.minimum(radius, 0)) / (1 + self.polar), 3)

    def conic(self, *x: cp.Expression) -> Conic:
        a, b, c = x
        return Conic(cp.Constant(0), (cp.ExpCone(b - a, a, signed(-1, c)) if self.polar else cp.ExpCone(*x),))

    def notation(self, *x: Formula) -> Statement:
        at = max(x, key=lambda each: len(each.shape)).indices()
        a, b, c = (each.entry(at) for each in x)
        scale, exponent, bound = (a, b / a - 1, -c) if self.polar else (b, a / b, c)
        return Statement(conditions=(compared(scale * exp(exponent), "≤", bound), *nonnegative(scale)))

    def orientation(self, position: int = 0) -> int:
        return ((1, 0, -1) if self.polar else (0, 1, 1))[position]

    def _standard(self, x: Array) -> Array:
        a, b, c = x.reshape(3, -1)
        return np.array([b - a, a, -c] if self.polar else [a, b, c])

    def _own(self, point: Array) -> Array:
        u, v, w = point
        return np.concatenate([v, u + v, -w] if self.polar else [u, v, w])


@dataclass(frozen=True, eq=False)
class MeanCone(Cone):
    """tₖ ≤ ∏ⱼ xₖⱼ^wⱼ with x ≥ 0, where Σ wⱼ = 1. Its polar is 0 ≤ λₖ ≤ ∏ⱼ (−yₖⱼ/wⱼ)^wⱼ with y ≤ 0."""

    weights: Constant
    sums: RowSums
    polar: bool = False

    @property
    def conjugate(self) -> MeanCone:
        return replace(self, polar=not self.polar)

    def to_feasible(self, x: Array) -> Array:
        z, t = parted(x, self.sums)
        base, level = np.maximum(z / self._stretch, 0), np.maximum(t, 0) if self.polar else t
        size = np.maximum(self.sums.table(base).max(axis=1), abs(t))
        nudges = np.outer(NUDGES, size)
        levels = np.array([np.minimum(level, self._means(base + self.sums.T(nudge))) for nudge in nudges])
        best = (nudges + level - levels).argmin(axis=0), np.arange(t.size)
        moved = (base + self.sums.T(nudges[best])) * self._stretch
        return np.r_[np.where(abs(moved - z) <= ROUNDING * abs(z), z, moved), levels[best]]

    def centre(self, unit: Array) -> Array:
        z, _ = parted(unit, self.sums)
        return np.r_[z * self._stretch, self._means(z) / 2]

    def interior_radius(self, x: Array) -> Array:
        z, t = parted(x, self.sums)
        means = self._means(np.maximum(z / self._stretch, 0)) * (1 - ROUNDING * z.size / t.size)
        slack = np.minimum(means - t, t if self.polar else np.inf) / 2
        share = np.minimum(slack, means / 2) / np.where(means > 0, means, 1)
        return np.r_[abs(z) * self.sums.T(share), slack]

    def conic(self, *x: cp.Expression) -> Conic:
        """By geo_mean for weights that are simple fractions, and else by Σ wⱼ u log(u/xⱼ) ≤ 0 with t ≤ u."""
        z, t = x
        base, signs = (z / self._stretch, (t >= 0,)) if self.polar else (z, ())
        fractions = [Fraction(w).limit_denominator(32) for w in self._shares]
        common = lcm(*(w.denominator for w in fractions))
        if self.sums.rows == 1 and common <= 32 and self._shares.tolist() == list(map(float, fractions)):
            return Conic(cp.Constant(0), (t <= cp.geo_mean(base, [int(w * common) for w in fractions]), *signs))
        u = cp.Variable(t.shape, name="u")
        entropies = self.sums.conic_table(cp.rel_entr(self.sums.T.conic(u), base))
        level = Choice(u, lambda base, t: np.clip(t, 0, self._means(np.maximum(base, 0))), (base, t))
        return Conic(cp.Constant(0), (entropies @ self._shares <= 0, t <= u, *signs), (level,))

    def notation(self, *x: Formula) -> Statement:
        row, within = self.sums.indices
        z, t, w = x[0].entry(row + within), x[1].entry(row), self.weights.at(within)
        mean = over(within, (-z / w if self.polar else z) ** w, sign="∏")
        bound = compared(0, "≤", t, "≤", mean) if self.polar and nonnegative(t) else compared(t, "≤", mean)
        return Statement(conditions=(bound, relation(x[0], "≤" if self.polar else "≥")))

    def orientation(self, position: int = 0) -> int:
        return ((-1, 1) if self.polar else (1, 0))[position]

    @property
    def _shares(self) -> Array:
        return np.broadcast_to(self.weights.value, self.sums.size // self.sums.rows)

    @property
    def _stretch(self) -> Array:
        return -np.tile(self._shares, self.sums.rows) if self.polar else np.ones(())

    def _means(self, z: Array) -> Array:
        return np.prod(self.sums.table(z) ** self._shares, axis=1)


def parted(x: Array, sums: RowSums) -> tuple[Array, Array]:
    """The entries of the rows, and then one number for each row."""
    return x[: sums.size], x[sums.size :]


def nonnegative(x: Formula) -> tuple[Relation, ...]:
    """The condition x ≥ 0, unless x is a number that meets it."""
    return () if isinstance(x, Number) and x.number >= 0 else (relation(x, "≥"),)


def signed(sign: int, x: cp.Expression) -> cp.Expression:
    """±x, with a double negation undone and a number left a number."""
    if sign < 0 and x.size == 1 and not (x.variables() or x.parameters()):
        return cp.Constant(-x.value)
    if sign < 0 and isinstance(x, cp.AddExpression):
        return cp.AddExpression([signed(-1, arg) for arg in x.args])
    if sign == 1:
        return x
    return x.args[0] if isinstance(x, NegExpression) else -x
