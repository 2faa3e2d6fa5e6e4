"""The constants of a form as they were declared, with the products and quotients that floats would round."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from divmin.expressions import Constant, Data, Derived, folding
from divmin.proof.intervals import Array
from divmin.proof.refusal import Refusal, require

TOO_LONG = "a loop has multiplied out so many numbers that their rounding is no longer known"


@dataclass(frozen=True)
class Monomial:
    """A rational, times some vectors and divided by others, entry by entry."""

    scalar: Fraction = Fraction(1)
    factors: tuple[Array, ...] = ()
    divisors: tuple[Array, ...] = ()

    @staticmethod
    def of(constant: Constant) -> Monomial:
        if isinstance(constant, Derived):
            try:
                value = constant.function(*map(Monomial.of, constant.operands))
            except (TypeError, AttributeError):
                value = None
            if not isinstance(value, Monomial):
                raise Refusal("a coefficient is a rounded function of the data, and no product or quotient")
            return value
        require(
            not (isinstance(constant, Data) and constant.origin), "a product has a factor that is a rounded sum"
        )
        if constant.is_scalar:
            return Monomial(fraction(constant.number))
        return Monomial(factors=(np.asarray(constant.value, float),))

    def __neg__(self) -> Monomial:
        return Monomial(-self.scalar, self.factors, self.divisors)

    def __mul__(self, other: Monomial) -> Monomial:
        return Monomial(
            self.scalar * other.scalar, self.factors + other.factors, self.divisors + other.divisors
        )

    def __rtruediv__(self, numerator: int) -> Monomial:
        require(self.scalar and all(each.all() for each in self.factors), "a divisor is 0")
        return Monomial(numerator / self.scalar, self.divisors, self.factors)


def fraction(number: float) -> Fraction:
    require(np.isfinite(number), "a coefficient is not finite")
    if (exact := folding.exact_value(number)) is None:
        raise Refusal(TOO_LONG)
    return exact


def divisor_of(x: Fraction) -> Fraction:
    """A sum of floats d for which dx is one too. For 1/50000 or 1/0.3 it is the number that was written."""
    if x.denominator.bit_count() == 1:
        return Fraction(1)
    for d in abs(1 / x), Fraction(x.denominator):
        if sys.float_info.min < d < sys.float_info.max and float(d) == d:
            return d
    return Fraction(x.denominator, 1 << x.denominator.bit_length())


def as_floats(x: Fraction) -> list[float]:
    """Floats that add up to a rational whose denominator is a power of 2."""
    parts = []
    while x:
        require(
            sys.float_info.min < abs(x) < sys.float_info.max,
            "a product of coefficients is too large or too small",
        )
        parts.append(float(x))
        x -= Fraction(parts[-1])
    return parts
