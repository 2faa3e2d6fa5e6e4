"""Arithmetic on the user's numbers that recalls what rounding took away, since a proof is about x/3 itself."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from copy import copy
from fractions import Fraction
from math import isfinite
from typing import Generic, TypeVar

import numpy as np

from divmin.expressions.storage import Array
from divmin.expressions.trees import nodes

# A summand holds constants, which hold origins, so this file cannot import its class.
SummandType = TypeVar("SummandType")

# A loop may multiply thousands of factors. Their product is followed only while it has no more bits than this.
MOST_BITS = 1000
# An origin keeps the matrices of earlier steps alive, so it is dropped once there are more steps than this.
MOST_STEPS = 16


class Folded(float):
    """The float nearest to a rational that is no float. Ordinary arithmetic on it gives plain floats.

    Attributes:
        exact: the rational, or None if it was too long to keep.
    """

    exact: Fraction | None

    def __new__(cls, value: float, exact: Fraction | None = None) -> Folded:
        number = super().__new__(cls, value)
        number.exact = exact
        return number

    def __neg__(self) -> Folded:
        return Folded(-float(self), None if self.exact is None else -self.exact)

    def __abs__(self) -> Folded:
        return -self if self < 0 else self


class Origin(Generic[SummandType]):
    """The summands that a vector or a matrix was multiplied out from. Walks over a form do not enter it.

    Attributes:
        summands: None if too many steps lie behind them. For a matrix, only their maps and factors count.
        size: that of their sum.
        entries: those of the sum that the vector has, if not all.
    """

    def __init__(self, summands: Iterable[SummandType], size: int) -> None:
        given = tuple(summands)
        earlier = (getattr(node, "origin", None) for node in nodes(given))
        self.steps: int = 1 + max((each.steps for each in earlier if isinstance(each, Origin)), default=0)
        self.summands = given if self.steps <= MOST_STEPS else None
        self.size = size
        self.entries: Array | None = None

    def take(self, kept: Array) -> Origin[SummandType]:
        part = copy(self)
        part.entries = np.flatnonzero(kept) if self.entries is None else self.entries[kept]
        return part


def exact_value(x: float) -> Fraction | None:
    return x.exact if isinstance(x, Folded) else Fraction(x)


def is_exactly(x: float, value: float) -> bool:
    return x == value and not isinstance(x, Folded)


def product(a: float, b: float) -> float:
    if is_exactly(abs(a), 1):
        return b if a > 0 else -b
    if is_exactly(abs(b), 1):
        return a if b > 0 else -a
    return _folded(operator.mul, a, b)


def quotient(a: float, b: float) -> float:
    return _folded(operator.truediv, a, b)


def addition(a: float, b: float) -> float:
    return _folded(operator.add, a, b)


def _folded(operation: Callable, a: float, b: float) -> float:
    rounded = operation(float(a), float(b))
    if not (isfinite(rounded) and isfinite(a) and isfinite(b)):
        return rounded
    operands = exact_value(a), exact_value(b)
    exact = None if None in operands else operation(*operands)
    if exact is not None and exact == rounded:
        return rounded
    if exact is None or max(exact.numerator.bit_length(), exact.denominator.bit_length()) > MOST_BITS:
        return Folded(rounded)
    nearest = float(exact)
    return nearest if nearest == exact else Folded(nearest, exact)
