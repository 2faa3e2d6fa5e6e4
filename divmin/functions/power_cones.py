"""Cones in which a concave mean of some entries bounds the others. The polar of each is of the same kind."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Formula, RowSums, compared, over, squared_length
from divmin.functions.base import Conic, Function, Reason, Statement
from divmin.functions.cones import NUDGES, ROUNDING, Cone, nonnegative, parted, signed
from divmin.functions.mixed import lengths, row_of
from divmin.functions.norms import Lp

_EPSILON = float(np.finfo(float).eps)


class _MeanBound(Cone):
    """‖zₖ‖ ≤ m(σbₖ) and σbₖ ≥ 0 on each row k, where σ is −1 in a polar cone.

    The mean m is concave, increasing and positively homogeneous.
    """

    polar: bool

    @abstractmethod
    def _tables(self, x: Array) -> tuple[Array, Array]:
        """The bases b and the bounded entries z, with a row for each cone."""

    @abstractmethod
    def _joined(self, bases: Array, z: Array) -> Array:
        """The inverse of ``_tables``."""

    @abstractmethod
    def _means(self, bases: Array) -> Array:
        """m of each row, which is ≥ 0."""

    @property
    def _sign(self) -> int:
        return -1 if self.polar else 1

    def _slack(self, z: Array, means: Array) -> Array:
        """How far each row of z is inside its bounds."""
        return means - lengths(Lp(2), z)

    def _capped(self, z: Array, means: Array) -> Array:
        """The nearest z that is within its bounds."""
        if z.shape[1] == 1:
            return np.clip(z, -means[:, None], means[:, None])
        length = lengths(Lp(2), z)
        is_long = length > means
        return z * np.where(is_long, (1 - 4 * _EPSILON) * means / np.where(is_long, length, 1), 1)[:, None]

    def to_feasible(self, x: Array) -> Array:
        """Shorten z. Where the mean is steep, near a base of 0, it is shorter to nudge the bases first."""
        bases, z = self._tables(x)
        bases = np.maximum(self._sign * bases, 0)
        nudges = np.outer(NUDGES, np.maximum(bases.max(axis=1), abs(z).max(axis=1)))
        means = np.array([self._means(bases + nudge[:, None]) for nudge in nudges])
        distances = nudges + np.array([abs(self._capped(z, each) - z).sum(axis=1) for each in means])
        best = distances.argmin(axis=0), np.arange(len(z))
        return self._joined(self._sign * (bases + nudges[best][:, None]), self._capped(z, means[best]))

    def centre(self, unit: Array) -> Array:
        bases, z = self._tables(unit)
        return self._joined(self._sign * bases, np.zeros(z.shape))

    def interior_radius(self, x: Array) -> Array:
        """Half the slack goes to z. The bases may shrink by the share of the mean that the other half is."""
        bases, z = self._tables(x)
        bases = np.maximum(self._sign * bases, 0)
        means = self._means(bases) * (1 - ROUNDING * bases.shape[1])
        slack = self._slack(z, means) / 2
        share = np.minimum(slack, means / 2) / np.where(means > 0, means, 1)
        return self._joined(bases * share[:, None], np.broadcast_to(slack[:, None] / z.shape[1], z.shape))


@dataclass(frozen=True, eq=False)
class PowerCone(_MeanBound):
    """|z| ≤ xᵃy¹⁻ᵃ entry by entry, for arguments x, y and z. Its polar is |w| ≤ (−u/a)ᵃ(−v/(1 − a))¹⁻ᵃ."""

    share: Constant
    polar: bool = False

    @property
    def conjugate(self) -> PowerCone:
        return replace(self, polar=not self.polar)

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        if not self.share.is_scalar or min(sizes[:2]) <= 0:
            return super().balanced(sizes)
        a = float(self.share.value)
        return self, [sizes[0], sizes[1], sizes[0] ** a * sizes[1] ** (1 - a)]

    def conic(self, *x: cp.Expression) -> Conic:
        a, (u, v, w) = self.share.expression, x
        if self.polar:
            u, v = signed(-1, u) / a, signed(-1, v) / (1 - a)
        return Conic(cp.Constant(0), (cp.PowCone3D(u, v, w, a),))

    def notation(self, *x: Formula) -> Statement:
        at = max(x, key=lambda each: len(each.shape)).indices()
        a, (u, v, w) = self.share.at(at), (each.entry(at) for each in x)
        u, v = self._sign * u, self._sign * v
        mean = (u / a) ** a * (v / (1 - a)) ** (1 - a) if self.polar else u**a * v ** (1 - a)
        return Statement(conditions=(compared(abs(w), "≤", mean), *nonnegative(u), *nonnegative(v)))

    def orientation(self, position: int = 0) -> int:
        return self._sign if position < 2 else 0

    def reason(self, x: Formula, y: Formula) -> Reason:
        return _BY_THE_MEANS

    def _tables(self, x: Array) -> tuple[Array, Array]:
        table = x.reshape(3, -1).T
        return table[:, :2], table[:, 2:]

    def _joined(self, bases: Array, z: Array) -> Array:
        return np.c_[bases, z].T.ravel()

    def _means(self, bases: Array) -> Array:
        return _geometric_means(bases, np.column_stack([self.share.value, 1 - self.share.value]), self.polar)


class _RowsAndLevels(_MeanBound):
    """The arguments are the rows of bases, and one number for each row."""

    sums: RowSums

    def _tables(self, x: Array) -> tuple[Array, Array]:
        bases, z = parted(x, self.sums)
        return self.sums.table(bases), z[:, None]

    def _joined(self, bases: Array, z: Array) -> Array:
        return np.r_[bases.ravel(), z.ravel()]


@dataclass(frozen=True, eq=False)
class ProductCone(_RowsAndLevels):
    """|zₖ| ≤ ∏ⱼ xₖⱼ^aₖⱼ, where each row of a adds up to 1. Its polar is |wₖ| ≤ ∏ⱼ (−yₖⱼ/aₖⱼ)^aₖⱼ."""

    shares: Constant
    sums: RowSums
    polar: bool = False

    @property
    def conjugate(self) -> ProductCone:
        return replace(self, polar=not self.polar)

    def conic(self, *x: cp.Expression) -> Conic:
        bases = signed(-1, x[0]) / self.shares.expression if self.polar else x[0]
        shares = self.sums.table(self.shares.value)
        return Conic(cp.Constant(0), (cp.PowConeND(self.sums.conic_table(bases), x[1], shares, axis=1),))

    def notation(self, *x: Formula) -> Statement:
        row, within = self.sums.indices
        base, a = self._sign * x[0].entry(row + within), self.shares.at(row + within)
        mean = over(within, (base / a if self.polar else base) ** a, sign="∏")
        return Statement(conditions=(compared(abs(x[1].entry(row)), "≤", mean), *nonnegative(base)))

    def orientation(self, position: int = 0) -> int:
        return 0 if position else self._sign

    def reason(self, x: Formula, y: Formula) -> Reason:
        return _BY_THE_MEANS

    def _means(self, bases: Array) -> Array:
        return _geometric_means(bases, self.sums.table(self.shares.value), self.polar)


@dataclass(frozen=True, eq=False)
class AntinormCone(_RowsAndLevels):
    """tₖ ≤ (Σⱼ xₖⱼᵖ)^(1/p) with x ≥ 0, for p < 1. Its polar is 0 ≤ λₖ ≤ the same of −y, with 1/p + 1/q = 1."""

    p: float
    sums: RowSums
    polar: bool = False

    @property
    def conjugate(self) -> AntinormCone:
        return replace(self, polar=not self.polar)

    @property
    def exponent(self) -> float:
        return self.p / (self.p - 1) if self.polar else self.p

    def centre(self, unit: Array) -> Array:
        bases = self._tables(unit)[0]
        return self._joined(self._sign * bases, self._means(bases) / 2)

    def conic(self, *x: cp.Expression) -> Conic:
        bases, level = signed(self._sign, x[0]), x[1]
        rows = [bases] if self.sums.rows == 1 else list(self.sums.conic_table(bases))
        means = [cp.pnorm(row, self.exponent, approx=self.exponent in (0.5, -1)) for row in rows]
        bound = level <= (means[0] if len(means) == 1 else cp.hstack(means))
        return Conic(cp.Constant(0), (bound, level >= 0) if self.polar else (bound,))

    def notation(self, *x: Formula) -> Statement:
        row, within = self.sums.indices_of(x[0])
        base, level, p = self._sign * x[0].entry(row + within), x[1].entry(row), self.exponent
        bound = compared(level, "≤", over(within, base**p) ** (1 / p))
        return Statement(conditions=(bound, *nonnegative(base), *(nonnegative(level) if self.polar else ())))

    def orientation(self, position: int = 0) -> int:
        return int(self.polar) if position else self._sign

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("By the reverse Hölder inequality, the polar cone has the conjugate exponent:")

    def _means(self, bases: Array) -> Array:
        """The entry that counts most is taken out first, so that no power overflows."""
        p = self.exponent
        pivot = bases.max(axis=1) if p > 0 else bases.min(axis=1)
        with np.errstate(all="ignore"):
            return np.where(pivot > 0, pivot * np.sum((bases / pivot[:, None]) ** p, axis=1) ** (1 / p), 0)

    def _slack(self, z: Array, means: Array) -> Array:
        return np.minimum(means - z[:, 0], z[:, 0] if self.polar else np.inf)

    def _capped(self, z: Array, means: Array) -> Array:
        return np.clip(z, 0 if self.polar else -np.inf, means[:, None])


@dataclass(frozen=True, eq=False)
class RotatedCone(_MeanBound):
    """‖zₖ‖₂² ≤ 2tₖuₖ with t, u ≥ 0, for arguments t, u and z. Its polar is its negative."""

    sums: RowSums
    polar: bool = False

    @property
    def conjugate(self) -> RotatedCone:
        return replace(self, polar=not self.polar)

    def balanced(self, sizes: list[float]) -> tuple[Function, list[float]]:
        if min(sizes[:2]) <= 0:
            return super().balanced(sizes)
        return self, [sizes[0], sizes[1], (sizes[0] * sizes[1]) ** 0.5]

    def conic(self, *x: cp.Expression) -> Conic:
        """As ‖(√2 z, t − u)‖ ≤ t + u."""
        t, u = (signed(self._sign, each) for each in x[:2])
        rows = cp.hstack([2**0.5 * self.sums.conic_table(x[2]), cp.reshape(t - u, (-1, 1), order="C")])
        return Conic(cp.Constant(0), (cp.SOC(t + u, rows, axis=1),))

    def notation(self, *x: Formula) -> Statement:
        row, z = row_of(x[2], self.sums)
        t, u = (self._sign * each.entry(row) for each in x[:2])
        bound = compared(squared_length(z), "≤", 2 * t * u)
        return Statement(conditions=(bound, *nonnegative(t), *nonnegative(u)))

    def orientation(self, position: int = 0) -> int:
        return self._sign if position < 2 else 0

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("The rotated second-order cone is its own dual, so its polar is its negative:")

    def _tables(self, x: Array) -> tuple[Array, Array]:
        cut = 2 * self.sums.rows
        return x[:cut].reshape(2, -1).T, self.sums.table(x[cut:])

    def _joined(self, bases: Array, z: Array) -> Array:
        return np.r_[bases.T.ravel(), z.ravel()]

    def _means(self, bases: Array) -> Array:
        return np.sqrt(2 * bases[:, 0]) * np.sqrt(bases[:, 1])


_BY_THE_MEANS = Reason(
    "By the inequality of the arithmetic and geometric means, the polar of a power cone is a power cone:"
)


def _geometric_means(bases: Array, shares: Array, polar: bool) -> Array:
    return np.prod((bases / shares if polar else bases) ** shares, axis=1)
