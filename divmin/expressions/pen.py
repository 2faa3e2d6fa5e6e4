"""The state with which a formula is written: its style, the letters of its indices, and when to bracket."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fractions import Fraction
from math import inf, isfinite
from typing import Protocol

from divmin.expressions.styles import VULGAR_FRACTIONS, Style

INDEX_LETTERS = "ijklmn"
DIGITS = 6
# A number that six digits do not give exactly is shown as a fraction, if its denominator is this small.
LARGEST_DENOMINATOR = 12
# A number is taken for a short decimal or a fraction if it is this near, relatively: a few products' rounding.
ROUNDED = 1e-14
# A factor 1/n with a larger whole n is printed as a division, as its zeros would have to be counted.
LARGEST_PLAIN_DIVISOR = 100
# Whole numbers are printed in full below this.
LARGEST_WHOLE = 1e9


class Binding(IntEnum):
    """How tightly a formula holds together. It is bracketed where more is needed."""

    SUM = 0  # a + b, −a, a ≤ b
    OPEN = 1  # Σᵢ aᵢ and log a, which would take in a factor that followed
    PRODUCT = 2  # a b, a/b
    CHAIN = 3  # Ax, exp(a)
    POWER = 4  # a², Aᵀ
    ATOM = 5


class Writable(Protocol):
    """What a pen needs of a formula."""

    @property
    def binding(self) -> Binding: ...

    @property
    def is_tall(self) -> bool: ...

    def written(self, pen: Pen) -> str: ...


class HasLabel(Protocol):
    """What a pen needs of an index."""

    @property
    def label(self) -> str: ...


@dataclass(frozen=True)
class Pen:
    """``is_small`` is set inside a subscript or an exponent, where fractions are not stacked."""

    style: Style
    letters: Mapping[HasLabel, str] = field(default_factory=dict)
    is_small: bool = False

    def __call__(self, formula: Writable, at_least: Binding = Binding.SUM) -> str:
        return formula.written(self) if formula.binding >= at_least else self.fenced("()", formula)

    def fenced(self, fences: str, *formulas: Writable, separator: str = ",") -> str:
        body = self.style.listed([self(each) for each in formulas], separator)
        return self.style.fenced(fences, body, not self.is_small and any(each.is_tall for each in formulas))

    @property
    def small(self) -> Pen:
        return replace(self, is_small=True)

    def binding(self, indices: Iterable[HasLabel]) -> Pen:
        """With a letter for each index, which differs from those of the indices around it."""
        letters = dict(self.letters)
        for index in indices:
            taken = set(letters.values())
            choices = (index.label, *INDEX_LETTERS, f"{index.label}{len(letters)}")
            letters[index] = next(letter for letter in choices if letter not in taken)
        return replace(self, letters=letters)

    def number(self, value: float) -> str:
        """A number ≥ 0."""
        style = self.style
        if value == inf:
            return style.sign("∞")
        if not (ratio := shown_fraction(value)):
            return style.digits(decimal(value))
        if self.is_small:
            return style.row(style.digits(str(ratio[0])), style.sign("/"), style.digits(str(ratio[1])))
        return style.ratio(*ratio)


def decimal(value: float) -> str:
    is_whole = abs(value) < LARGEST_WHOLE and abs(value - round(value)) <= ROUNDED * abs(value)
    return str(round(value)) if is_whole else f"{value:.{DIGITS}g}"


def is_long_division(value: float) -> bool:
    """Whether it is 1/n for a large whole n."""
    return (
        0 < value < 1 / LARGEST_PLAIN_DIVISOR and decimal(1 / value).isdigit() and is_short_decimal(1 / value)
    )


def is_short_decimal(value: float) -> bool:
    """Whether the digits that are printed give the number, to rounding."""
    return abs(float(decimal(value)) - value) <= ROUNDED * abs(value)


def small_fraction(value: float) -> tuple[int, int] | None:
    if not isfinite(value):
        return None
    ratio = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
    return (ratio.numerator, ratio.denominator) if abs(ratio - value) <= ROUNDED * value else None


def shown_fraction(value: float) -> tuple[int, int] | None:
    """The numerator and the denominator, if the number is printed as a fraction."""
    ratio = small_fraction(value)
    is_shown = ratio in VULGAR_FRACTIONS or ratio and ratio[1] > 1 and not is_short_decimal(value)
    return ratio if is_shown else None
