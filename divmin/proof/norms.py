"""Norms, their duals and their powers. A norm acts on each row of a table of intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.proof.intervals import ULP, UNDERFLOW, Array, Interval, power, sqrt, where
from divmin.proof.matrices import BlockMatrix, PlacedBlock
from divmin.proof.refusal import require


@dataclass(frozen=True, eq=False)
class WeightedLp:
    """‖w ∘ z‖ₚ, whose dual is ‖s/w‖ₚ′ with 1/p + 1/p′ = 1."""

    p: float
    weights: Array

    @property
    def is_polyhedral(self) -> bool:
        return self.p in (1, np.inf)

    def lengths(self, z: Interval) -> Interval:
        return _lengths(z * self.weights, Interval.of(self.p))

    def dual_lengths(self, s: Interval) -> Interval:
        p = Interval.of(self.p)
        exponent = {1: np.inf, 2: 2.0, np.inf: 1.0}.get(self.p) or p / (p - 1)
        return _lengths(s / self.weights, Interval.of(exponent))


def _lengths(z: Interval, p: Interval) -> Interval:
    size = abs(z)
    largest = Interval(size.lo.max(axis=1), size.hi.max(axis=1))
    if p.lo == np.inf:
        return largest
    if p.lo == p.hi == 1:
        return size.sum()
    shares = (size / largest.hi[:, None]).clip(0)
    if p.lo == p.hi == 2:
        return sqrt(shares.square().sum()) * largest.hi
    return power(power(shares, p).sum(), 1 / p) * largest.hi


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """√(zᵀWz) of one row z, or √(zᵀW⁻¹z) if ``is_inverted``. Each is the dual of the other."""

    W: Array
    is_inverted: bool

    is_polyhedral = False

    def lengths(self, z: Interval) -> Interval:
        return self._root(z[0], self.is_inverted)

    def dual_lengths(self, s: Interval) -> Interval:
        return self._root(s[0], not self.is_inverted)

    @cached_property
    def least_eigenvalue(self) -> float:
        """A positive lower bound on the eigenvalues of DWD, which shows that W is positive definite.

        For any L and α, DWD = LLᵀ + αI + E, so α − ‖E‖∞ is one. L is Cholesky's factor of DWD − αI.
        """
        unit, order = Interval.of(self.W) * np.outer(self._scales, self._scales), len(self.W)
        try:
            shift = np.linalg.eigvalsh(unit.middle)[0] / 2
            L = np.linalg.cholesky(unit.middle - shift * np.eye(order))
        except np.linalg.LinAlgError:
            shift, L = 0.0, np.zeros_like(self.W)
        rounding = (order + 2) * ULP * (abs(L) @ abs(L).T) + order * UNDERFLOW
        error = abs(unit - shift * np.eye(order) - L @ L.T) + rounding
        bound = float((shift - error.sum()).lo.min())
        require(bound > 0, "the matrix of a quadratic form could not be shown to be positive definite")
        return bound

    @cached_property
    def _scales(self) -> Array:
        """The diagonal of D: powers of 2 that bring that of DWD near 1, and whose products are exact."""
        return np.ldexp(1.0, np.clip(-np.frexp(np.diag(self.W))[1] // 2, -500, 500))

    def _root(self, z: Interval, is_inverted: bool) -> Interval:
        """zᵀW⁻¹z = (z + r)ᵀw + rᵀW⁻¹r and zᵀWz = (2z − w)ᵀWw + rᵀWr, for any w, with r = z − Ww or z − w."""
        least, D = self.least_eigenvalue, self._scales
        w = np.linalg.solve(self.W, z.middle) if is_inverted else z.middle
        image = BlockMatrix(w.size, w.size, (PlacedBlock(0, 0, self.W),)).enclose(w)
        if is_inverted:
            r = z - image
            main, rest = ((z + r) * w).sum(), (r * D).square().sum() / least
        else:
            r = z - w
            main, rest = ((z + r) * image).sum(), (abs(r) * sqrt(Interval.of(np.diag(self.W)))).sum().square()
        return sqrt((main + Interval(np.array(0.0), rest.hi)).clip(0)).reshape(1)


@dataclass(frozen=True, eq=False)
class PowerOfNorm:
    """Σ wⱼ‖zⱼ‖ᵏ over equal runs zⱼ of the entries, for k ≥ 1."""

    norm: WeightedLp | Ellipsoid
    k: float
    weight: Interval

    def priced(self, prices: Interval, size: int) -> PowerOfNorm:
        """With the j-th run multiplied by the j-th price."""
        return replace(self, weight=where(prices.hi == 0, 0.0, self.weight * prices).clip(0))

    def totals(self, z: Interval, runs: int) -> Interval:
        table = z.reshape(runs, -1)
        length = self.norm.lengths(table).clip(0)
        value = length if self.k == 1 else length.square() if self.k == 2 else power(length, self.k)
        return where(_is_zero(table), 0.0, self.weight * value)

    def dual_lengths(self, s: Interval, runs: int) -> Interval:
        table = s.reshape(runs, -1)
        return where(_is_zero(table), 0.0, self.norm.dual_lengths(table).clip(0))

    def conjugate(self, s: Interval, runs: int) -> Interval:
        """For k = 1 it is 0 where ‖s‖* ≤ w. Else it is (k − 1)w(‖s‖*/(kw))ᵇ, with b = k/(k − 1)."""
        length, k = self.dual_lengths(s, runs), Interval.of(self.k)
        if self.k == 1:
            require(np.all(length.hi <= self.weight.lo), "a multiplier is outside the ball of its dual norm")
            return Interval.of(0.0)
        ratio = (length / (k * self.weight)).clip(0)
        value = (k - 1) * self.weight * (ratio.square() if self.k == 2 else power(ratio, k / (k - 1)))
        return where(length.hi == 0, 0.0, value).sum()  # At s = 0 it is 0 for w = 0 too.


def _is_zero(table: Interval) -> Array:
    return np.all((table.lo == 0) & (table.hi == 0), axis=1).reshape(-1)
