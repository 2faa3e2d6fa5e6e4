"""Sums of functions of one entry, and the conjugate of such a sum on a box."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.proof.generators import GENERATORS, IntervalGenerator
from divmin.proof.intervals import Array, Interval, joined, where

STRIP = 16_384
"""Entries are taken so many at a time, so that the many passes of interval arithmetic stay in the cache."""

FAMILIES = {"plain": "h(z)", "csiszar": "q h(z/q)", "bregman": "(h(z) − h(q) − h′(q)(z − q))"}


@dataclass(frozen=True, eq=False)
class SeparableSum:
    """Σ wᵢfᵢ(zᵢ), where the family says how f is made of the generator h and the prior q.

    The weight, the prior and each parameter of h are one number, or one for each entry. The weight is an
    interval, since it may be a product of floats; what is proved holds for each weight in it.
    """

    name: str
    parameters: tuple[Array, ...]
    family: str
    prior: Array
    weight: Interval

    @cached_property
    def h(self) -> IntervalGenerator:
        return GENERATORS[self.name](*self.parameters)

    def priced(self, prices: Interval, size: int) -> SeparableSum:
        """With the k-th of equal runs of entries multiplied by the k-th price."""
        each = prices[0] if prices.lo.size == 1 else prices[np.arange(size) // (size // prices.lo.size)]
        return replace(self, weight=where((each.lo == 0) & (each.hi == 0), 0.0, self.weight * each))

    def domain(self) -> tuple[Interval, Interval]:
        """The ends of the closure of the domain of each f."""
        lower, upper = (Interval.of(end) for end in self.h.domain)
        if self.family == "csiszar":
            return _scaled(lower, Interval.of(self.prior)), _scaled(upper, Interval.of(self.prior))
        return lower, upper

    def slopes(self) -> tuple[Array, Array]:
        """Floats between which (wf)* may be evaluated. A Bregman divergence tests its argument for itself."""
        ends = (-np.inf, np.inf) if self.family == "bregman" else self.h.slopes
        least, most = (_scaled(Interval.of(end), self.weight) for end in ends)
        return np.where(self._is_idle, 0, least.hi), np.where(self._is_idle, 0, most.lo)

    def totals(self, z: Interval, runs: int) -> Interval:
        """The sum over each of so many equal runs of entries, for z in the domain."""
        return self._in_strips(z, lambda f, cut: f._values(z[cut])).reshape(runs, -1).sum()

    def slope(self, z: Interval) -> Interval:
        slope = self.h.slope(self._argument(z))
        return self.weight * (slope - self._tilt if self.family == "bregman" else slope)

    def conjugate(self, s: Interval, lower: Array, upper: Array) -> Interval:
        """Its upper end is at least the supremum of ⟨s, z⟩ − Σ wf(z) over lower ≤ z ≤ upper."""
        return self._in_strips(s, lambda f, cut: f._conjugates_on_box(s[cut], lower[cut], upper[cut])).sum()

    def _conjugates_on_box(self, s: Interval, lower: Array, upper: Array) -> Interval:
        """(wf)*(σ) + sup (s − σ)z is a bound for any σ. It is tight for s clipped to the slopes on the box."""
        (least, most), (first, last) = self.slopes(), self.domain()
        floor, ceiling = least, most
        if np.any(binds := lower > first.hi) or not self.h.is_steep and np.isfinite(lower).any():
            slope = self.slope(Interval.of(lower)).lo
            floor = np.where(np.isfinite(slope) & (binds | (not self.h.is_steep)), slope, least)
        if np.any(binds := upper < last.lo):
            slope = self.slope(Interval.of(upper)).hi
            ceiling = np.where(np.isfinite(slope) & binds, slope, most)
        sigma = s.clip(floor, ceiling).clip(least, most)
        value = self._conjugates(sigma).only_where(least <= most)
        value = where(self._is_idle, 0.0, value) if self._is_idle.any() else value
        # s − σ does not decrease with s, so its ends are at those of s.
        excess = Interval.rounded(s.lo - sigma.lo, s.hi - sigma.hi)
        return value + support(excess, lower, upper) if excess.lo.any() or excess.hi.any() else value

    def _values(self, z: Interval) -> Interval:
        value = self.h.value(self._argument(z))
        if self.family == "csiszar":
            value = value * self.prior
        elif self.family == "bregman":
            value = value - self.h.value(Interval.of(self.prior)) - self._tilt * (z - self.prior)
        return value if self._is_unweighted else self.weight * value

    def _conjugates(self, sigma: Interval) -> Interval:
        """(wf)*(σ) = w f*(σ/w), for σ between the slopes."""
        s = sigma if self._is_unweighted else sigma / self.weight
        least, most = (Interval.of(end) for end in self.h.slopes)
        if self.family == "bregman":
            s, q = s + self._tilt, Interval.of(self.prior)
            value = self.h.conjugate(s).only_where((least.hi <= s.lo) & (s.hi <= most.lo))
            value = value + (self.h.value(q) - self._tilt * q)
        else:
            value = self.h.conjugate(s.clip(least.lo, most.hi))
            value = value * self.prior if self.family == "csiszar" else value
        return value if self._is_unweighted else (self.weight * value).only_where(self.weight.lo > 0)

    def _argument(self, z: Interval) -> Interval:
        """That of h. z is in the domain, so what rounding puts outside is cut off."""
        if self.family != "csiszar":
            return z.clip(*self.h.domain)
        t = z / self.prior
        return (t if z.hi.all() else where((z.lo == 0) & (z.hi == 0), 0.0, t)).clip(*self.h.domain)

    @cached_property
    def _tilt(self) -> Interval:
        """h′(q), for a prior in the domain."""
        first, last = self.h.domain
        return self.h.slope(Interval.of(self.prior)).only_where((first <= self.prior) & (self.prior <= last))

    @cached_property
    def _is_idle(self) -> Array:
        """Where a price of exactly 0 has made wf vanish. Its one slope is then 0, and its conjugate 0 there."""
        return (self.weight.lo == 0) & (self.weight.hi == 0)

    @property
    def _is_unweighted(self) -> bool:
        return bool(np.all(self.weight.lo == 1) and np.all(self.weight.hi == 1))

    def _in_strips(self, z: Interval, compute: Callable[[SeparableSum, slice], Interval]) -> Interval:
        parts = []
        for start in range(0, z.lo.size, STRIP):
            cut = slice(start, start + STRIP)
            prior, *parameters = (x[cut] if x.ndim else x for x in (self.prior, *self.parameters))
            strip = SeparableSum(self.name, tuple(parameters), self.family, prior, self.weight[cut])
            parts.append(compute(strip, cut))
        return joined(parts)


def support(s: Interval, lower: Array, upper: Array) -> Interval:
    """sup sz over lower ≤ z ≤ upper, entry by entry. It is NaN where s may lean towards an infinite end."""
    least, most = np.where(lower > -np.inf, lower, 0), np.where(upper < np.inf, upper, 0)
    value = s.clip(most=0) * least + s.clip(0) * most
    return value.only_where(((s.lo >= 0) | (lower > -np.inf)) & ((s.hi <= 0) | (upper < np.inf)))


def _scaled(end: Interval, factor: Interval) -> Interval:
    """An end of an interval, times a positive factor."""
    is_fixed = np.all((end.lo == end.hi) & ((end.lo == 0) | np.isinf(end.lo)))
    return end if is_fixed else where(np.isinf(end.lo), end, end.times_exactly(factor))
