"""Interval arithmetic on arrays. It trusts only that + − × ÷ √ round to nearest, as IEEE 754 demands.

An end that is NaN says nothing, and it spreads to all that is computed from it. u is 2⁻⁵³.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

ULP = 2.0**-52
"""|x|·ULP is at least the distance from a normal number x to either neighbour."""

UNDERFLOW = 2.0**-1022
"""More than a product or a quotient can lose by underflow. A sum loses nothing."""

SERIES_ERROR = 16 * 2.0**-53
"""What ``log`` and ``exp`` are charged. Their docstrings show that they err by less than 10u and 6u."""

LARGEST_EXPONENT = 700.0
"""exp(±700) is a normal number, so that scaling by a power of 2 is exact."""

_LN2 = 0.6931471805599453
_LN2_HEAD = float.fromhex("0x1.62e42feep-1")  # 32 bits, so that its product with an exponent is exact.
_LN2_TAIL = float.fromhex("0x1.a39ef35793c76p-33")
_ATANH_SERIES = [2 / (2 * k + 1) for k in range(11)]
_EXP_SERIES = [1 / math.factorial(k) for k in range(15)]


@dataclass(frozen=True, eq=False)
class Interval:
    """The real numbers from ``lo`` to ``hi``, entry by entry."""

    lo: Array
    hi: Array

    __array_ufunc__ = None

    @staticmethod
    def of(x: IntervalLike) -> Interval:
        """A float stands for the rational that it is."""
        if isinstance(x, Interval):
            return x
        point = np.asarray(x, float)
        return Interval(point, point)

    @staticmethod
    def rounded(lo: Array, hi: Array, underflow: float = 0.0) -> Interval:
        """An enclosure of two ends, each of which was rounded once."""
        return Interval(lo - (abs(lo) * ULP + underflow), hi + (abs(hi) * ULP + underflow))

    @property
    def middle(self) -> Array:
        """An approximation, on which no bound may rest."""
        return self.lo / 2 + self.hi / 2

    def __getitem__(self, index: Any) -> Interval:
        """A single interval stands for every entry."""
        return Interval(self.lo[index], self.hi[index]) if np.ndim(self.lo) else self

    def reshape(self, *shape: int) -> Interval:
        return Interval(self.lo.reshape(shape), self.hi.reshape(shape))

    def __neg__(self) -> Interval:
        return Interval(-self.hi, -self.lo)

    def __abs__(self) -> Interval:
        return Interval(np.maximum(np.maximum(self.lo, -self.hi), 0), np.maximum(-self.lo, self.hi))

    def __add__(self, other: IntervalLike) -> Interval:
        other = Interval.of(other)
        return Interval.rounded(self.lo + other.lo, self.hi + other.hi)

    __radd__ = __add__

    def __sub__(self, other: IntervalLike) -> Interval:
        return self + -Interval.of(other)

    def __rsub__(self, other: IntervalLike) -> Interval:
        return -self + other

    def __mul__(self, other: IntervalLike) -> Interval:
        return Interval.rounded(*_extremes(np.multiply, self, Interval.of(other)), UNDERFLOW)

    __rmul__ = __mul__

    def __truediv__(self, other: IntervalLike) -> Interval:
        divisor = Interval.of(other)
        quotient = Interval.rounded(*_extremes(np.divide, self, divisor), UNDERFLOW)
        return quotient.only_where((divisor.lo > 0) | (divisor.hi < 0))

    def __rtruediv__(self, other: IntervalLike) -> Interval:
        return Interval.of(other) / self

    def times_exactly(self, other: IntervalLike) -> Interval:
        """A product with finite ``other`` that is not widened if a factor is 0, infinite or a power of 2."""
        other = Interval.of(other)
        lo, hi = _extremes(np.multiply, self, other)
        is_normal = (abs(lo) > UNDERFLOW) & np.isfinite(lo)
        is_exact = (lo == hi) & is_normal & (self._is_power_of_two | other._is_power_of_two)
        is_exact |= (self.lo == self.hi) & ((self.lo == 0) | np.isinf(self.lo))
        return where(is_exact, Interval(lo, hi), Interval.rounded(lo, hi, UNDERFLOW))

    def only_where(self, is_defined: Array) -> Interval:
        return self if np.all(is_defined) else where(is_defined, self, np.nan)

    def clip(self, least: ArrayLike = -np.inf, most: ArrayLike = np.inf) -> Interval:
        """min(max(x, least), most). It also cuts off the part where x is known not to lie."""
        lo, hi = (np.minimum(np.maximum(end, least), most) for end in (self.lo, self.hi))
        return Interval(lo, hi)

    def square(self) -> Interval:
        size = abs(self)
        return Interval.rounded(size.lo * size.lo, size.hi * size.hi, UNDERFLOW).clip(0)

    def sum(self) -> Interval:
        """Along the last axis, in pairs, so that the width grows as log n."""
        total = self
        while (length := total.lo.shape[-1]) > 1:
            half = length // 2
            pairs, odd = total[..., :half] + total[..., half : 2 * half], total[..., 2 * half :]
            total = joined([pairs, odd]) if length % 2 else pairs
        return total[..., 0]

    @property
    def _is_power_of_two(self) -> Array:
        return (self.lo == self.hi) & (abs(np.frexp(self.lo)[0]) == 0.5)


IntervalLike: TypeAlias = Interval | Array | float


def rounds_to_nearest() -> bool:
    """A library that was loaded earlier may have changed the rounding, or have made underflow abrupt."""
    one, tiny = np.array([1.0, -1.0]), np.array([2.0**-60, UNDERFLOW])
    return bool(np.all(one + tiny == one) and np.all(one - tiny == one) and np.all(tiny / 4 * 4 == tiny))


def joined(parts: list[Interval]) -> Interval:
    return Interval(np.concatenate([x.lo for x in parts], -1), np.concatenate([x.hi for x in parts], -1))


def where(condition: Array, a: IntervalLike, b: IntervalLike) -> Interval:
    a, b = Interval.of(a), Interval.of(b)
    return Interval(np.where(condition, a.lo, b.lo), np.where(condition, a.hi, b.hi))


def sqrt(x: Interval) -> Interval:
    return Interval.rounded(np.sqrt(x.lo), np.sqrt(x.hi))


def log(x: Interval) -> Interval:
    """NaN unless x > 0 and is finite."""
    return _charged(_log(x.lo), _log(x.hi)).only_where((x.lo > 0) & (x.hi < np.inf))


def exp(x: Interval) -> Interval:
    inner = x.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    value = _charged(_exp(inner.lo), _exp(inner.hi))
    lo = np.where(x.lo < -LARGEST_EXPONENT, 0, value.lo)
    return Interval(lo, np.where(x.hi > LARGEST_EXPONENT, np.inf, value.hi))


def power(x: Interval, exponent: IntervalLike) -> Interval:
    """xᵃ for x ≥ 0, and an exponent that is not 0."""
    a = Interval.of(exponent)
    value = exp(a * log(x.clip(math.ulp(0))))
    lo = np.where((x.lo == 0) & (a.hi > 0), 0, value.lo)
    hi = np.where((x.lo == 0) & (a.lo < 0), np.inf, value.hi)
    return Interval(lo, hi).only_where(x.lo >= 0)


def xlogx(x: Interval) -> Interval:
    """x log x for x ≥ 0. Below 10⁻³⁰⁰ it is within 10⁻²⁹⁷ of its value there."""
    above = x.clip(_NEARLY_ZERO)
    value = above * log(above)
    return value if np.all(x.lo >= _NEARLY_ZERO) else (value + _XLOGX_NEAR_ZERO).only_where(x.lo >= 0)


_NEARLY_ZERO = 1e-300
_XLOGX_NEAR_ZERO = Interval(np.array(0.0), np.array(1e-297))


def _extremes(operation: np.ufunc, x: Interval, y: Interval) -> tuple[Array, Array]:
    """The least and the greatest result at the corners."""
    a, b = operation(x.lo, y.lo), operation(x.hi, y.hi)
    lo, hi = np.minimum(a, b), np.maximum(a, b)
    if x.lo is x.hi or y.lo is y.hi:
        return lo, hi
    a, b = operation(x.lo, y.hi), operation(x.hi, y.lo)
    return np.minimum(lo, np.minimum(a, b)), np.maximum(hi, np.maximum(a, b))


def _charged(lo: Array, hi: Array) -> Interval:
    return Interval(lo - abs(lo) * SERIES_ERROR, hi + abs(hi) * SERIES_ERROR)


def _log(x: Array) -> Array:
    """e log 2 + 2 atanh(r), for x = m·2ᵉ with √½ ≤ m < √2, and r = (m − 1)/(m + 1).

    m − 1 is exact, so r errs by 2u, and |r| < 0.172. The series 2 Σ r²ᵏ/(2k + 1) has positive terms. All but
    the first, which is exact, come to 1% of it and err by less than 10u, and those left out are below 0.01u.
    With the last addition and the product by r, log m errs by less than 4.3u. e log 2 errs by 2u. As
    |log m| ≤ |log x| and |e log 2| ≤ 2|log x|, their rounded sum errs by less than (4.3 + 4 + 1)u|log x|.
    """
    m, e = np.frexp(x)
    is_low = m < 0.7071067811865476
    m, e = m + m * is_low, e - is_low
    r = (m - 1) / (m + 1)
    return e * _LN2 + r * _horner(_ATANH_SERIES, r * r)


def _exp(x: Array) -> Array:
    """2ᵏ exp(r), for |x| ≤ 700 and r = x − k log 2 with |r| < 0.347.

    The first subtraction is exact, so r is off by less than 0.4u. Horner's rule with rounded coefficients
    errs by at most u Σ (2j + 2)|r|ʲ/j! < 3.9u, and the terms left out are below 0.01u. As exp(r) > 0.706,
    the relative error is less than 6u.
    """
    k = np.rint(x / _LN2)
    r = (x - k * _LN2_HEAD) - k * _LN2_TAIL
    return np.ldexp(_horner(_EXP_SERIES, r), k.astype(np.int32))


def _horner(coefficients: list[float], x: Array) -> Array:
    total = np.full_like(x, coefficients[-1])
    for c in coefficients[-2::-1]:
        total *= x
        total += c
    return total
