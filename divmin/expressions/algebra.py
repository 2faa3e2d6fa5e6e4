"""Sums and products of formulas. Numbers are folded and like parts are collected."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np

from divmin.expressions.formula import RULES, Formula, Scope, Shape
from divmin.expressions.indexing import Entry
from divmin.expressions.pen import (
    Binding,
    Pen,
    is_long_division,
    is_short_decimal,
    shown_fraction,
    small_fraction,
)
from divmin.expressions.storage import Array
from divmin.expressions.symbols import UNIT, ZERO, Filled, Number, Symbol, Zeros, as_formula, ones

Powers: TypeAlias = tuple[tuple[Formula, int], ...]

# Like terms cancel if what is left of their coefficients is this small beside them: a few roundings.
CANCELLED = 1e-15
# The search for a term that cancels inside a bracket takes quadratic time, so long sums are left alone.
LONGEST_SEARCHED = 6


class Entrywise(Formula):
    """An operation on each entry. Its children have one shape, or are numbers."""

    is_entrywise = True

    @cached_property
    def shape(self) -> Shape:  # type: ignore[override]
        shapes = {child.shape for child in self.children} - {()}
        if len(shapes) > 1:
            raise ValueError(f"The parts {', '.join(map(str, self.children))} have the shapes {shapes}.")
        return shapes.pop() if shapes else ()

    def child_values(self, scope: Scope) -> list[Array]:
        return [scope.spread(child, len(self.shape)) for child in self.children]


@dataclass(frozen=True, eq=False)
class Sum(Entrywise):
    summands: tuple[Formula, ...]
    binding = Binding.SUM

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.summands

    terms = children

    def rebuilt(self, *children: Formula) -> Formula:
        return total(children)

    @property
    def positives_first(self) -> Formula:
        return Sum(tuple(sorted(self.summands, key=lambda term: term.coefficient < 0)))

    def written(self, pen: Pen) -> str:
        parts = [pen(self.summands[0])]
        for term in self.summands[1:]:
            is_minus = term.coefficient < 0
            parts += [pen.style.sign("−" if is_minus else "+", infix=True), pen(-term if is_minus else term)]
        return pen.style.row(*parts)

    def value(self, scope: Scope) -> Array:
        return reduce(operator.add, self.child_values(scope))

    @cached_property
    def _key(self) -> Hashable:
        return frozenset(self.summands)


@dataclass(frozen=True, eq=False)
class Product(Entrywise):
    """A number times whole powers of other formulas, of which the negative ones form a denominator."""

    number: float
    powers: Powers

    @property
    def coefficient(self) -> float:
        return self.number

    @property
    def children(self) -> tuple[Formula, ...]:
        return tuple(base for base, _ in self.powers)

    def rebuilt(self, *children: Formula) -> Formula:
        return product(((self.number, 1), *zip(children, (k for _, k in self.powers), strict=True)))

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        if self.number < 0:
            return Binding.SUM
        if any(k == 1 and base.binding == Binding.OPEN for base, k in self.powers):
            return Binding.OPEN
        is_power = self.number == 1 and len(self.powers) == 1 and self.powers[0][1] > 0
        return Binding.POWER if is_power else Binding.PRODUCT

    @property
    def is_tall(self) -> bool:
        return super().is_tall or self._is_stacked

    def written(self, pen: Pen) -> str:
        style, (above, below) = pen.style, self._sides
        if not below:
            body = _factors(pen, above)
        elif style.stacks_fractions and self._is_stacked and not pen.is_small:
            numerator, denominator = (_factors(pen, side, alone=True) for side in (above, below))
            body = style.fraction(numerator, denominator)
        else:
            body = _slashed(pen, above, below)
        return style.row(style.sign("−"), body) if self.number < 0 else body

    def value(self, scope: Scope) -> Array:
        """A factor of 0 wins over an infinite one, as in 0 log 0."""
        powers = list(zip(self.child_values(scope), (k for _, k in self.powers), strict=True))
        value = reduce(operator.mul, (np.asarray(x, float) ** k for x, k in powers), self.number)
        vanishes = reduce(operator.or_, (x == 0 for x, k in powers if k > 0), np.False_)
        return np.where(vanishes, 0.0, value)

    @cached_property
    def _sides(self) -> tuple[Powers, Powers]:
        """The numerator and the denominator, each with its share of the number."""
        ordered = sorted(self.powers, key=lambda power: _rank(*power))
        above = [(base, k) for base, k in ordered if k > 0]
        below = [(base, -k) for base, k in ordered if k < 0]
        top, bottom = abs(self.number), 1.0
        is_bracket = len(above) == 1 and isinstance(above[0][0], Sum) and above[0][1] == 1
        ratio = small_fraction(top)
        if ratio and (below or is_bracket) and (ratio[0] == 1 or shown_fraction(top)):
            top, bottom = ratio
        elif (
            is_long_division(top)
            or not is_short_decimal(top)
            and is_short_decimal(1 / top)
            and (below or not ratio)
        ):
            top, bottom = 1.0, 1 / top
        first = [(Number(top), 1)] if top != 1 or not above else []
        second = [(Number(bottom), 1)] if bottom != 1 else []
        return (*first, *above), (*second, *below)

    @property
    def _is_stacked(self) -> bool:
        """A quotient of two letters or numbers stays on the line."""
        above, below = self._sides
        is_plain = len(above) == len(below) == 1 and all(is_leaf(base) for base, _ in above + below)
        return bool(below) and not is_plain

    @cached_property
    def _key(self) -> Hashable:
        return self.number, frozenset(self.powers)


def total(summands: Iterable[Formula | float]) -> Formula:
    """The sum, with like terms collected in the order in which they first occur."""
    collected: dict[Formula, float] = {}
    shape: Shape = ()
    has_zeros = False
    for summand in map(as_formula, summands):
        shape = summand.shape or shape
        if isinstance(summand, Zeros):
            has_zeros = True
            continue
        for term in summand.terms:
            part, earlier = _without_number(term), collected.get(_without_number(term), 0.0)
            both = earlier + term.coefficient
            collected[part] = 0.0 if abs(both) < CANCELLED * abs(earlier) else both
    terms = [part if number == 1 else part * number for part, number in collected.items() if number]
    if any(isinstance(term, Sum) for term in terms):
        return total(terms)
    if 1 < len(terms) <= LONGEST_SEARCHED and (shorter := _absorbed(terms)) is not None:
        return total(shorter)
    if not terms:
        return Zeros(shape) if has_zeros else ZERO
    result = Sum(tuple(terms)) if len(terms) > 1 else terms[0]
    return result if result.shape == shape else result * Filled(shape)


def product(powers: Iterable[tuple[Formula | float, int]]) -> Formula:
    """The product of whole powers, entry by entry."""
    number = np.float64(1)
    collected: dict[Formula, int] = {}
    for factor, k in powers:
        factor = as_formula(factor)
        if isinstance(factor, Sum) and factor.is_negative:
            factor, number = Sum(tuple(-term for term in factor.summands)), number * (-1) ** k
        with np.errstate(all="ignore"):
            number = number * np.float64(factor.coefficient) ** k
        for base, exponent in factors_of(factor):
            collected[base] = collected.get(base, 0) + exponent * k
    kept = [(base, k) for base, k in collected.items() if k and not isinstance(base, Filled)]
    shape = next((base.shape for base in collected if base.shape), ())
    if shape and not any(base.shape for base, _ in kept):
        kept.append((Filled(shape), 1))
    if any(isinstance(base, Zeros) and k > 0 for base, k in kept):
        return Zeros(shape)
    if not kept or not number:
        return Number(float(number) + 0.0)
    (base, k), *others = kept
    if not others and k == 1 and number == 1:
        return base
    if not others and k == 1 and number == -1 and isinstance(base, Sum):
        return Sum(tuple(-term for term in base.summands))
    return Product(float(number), tuple((base.positives_first, k) for base, k in kept))


def factors_of(formula: Formula) -> Powers:
    """The powers that make up a formula, apart from its coefficient."""
    if isinstance(formula, Product):
        return formula.powers
    return () if isinstance(formula, Number) else ((formula, 1),)


def split(formula: Formula, is_outer: Callable[[Formula, int], bool]) -> tuple[Formula, Formula]:
    """The sign, the number and the chosen powers; and the product of the other powers."""
    direction = -1 if formula.is_negative else 1
    formula = formula * direction
    outer = [(base, k) for base, k in factors_of(formula) if is_outer(base, k)]
    inner = [(base, k) for base, k in factors_of(formula) if not is_outer(base, k)]
    return product(((direction * formula.coefficient, 1), *outer)), product(inner)


def _without_number(term: Formula) -> Formula:
    powers = factors_of(term)
    if not powers:
        return UNIT
    return powers[0][0] if len(powers) == 1 and powers[0][1] == 1 else Product(1.0, powers)


def _absorbed(terms: list[Formula]) -> list[Formula] | None:
    """The terms with one moved into the bracket of another, where it cancels, as in (ρ + s)/ρ − 1 = s/ρ."""
    for host in terms:
        for bracket in (base for base, k in factors_of(host) if k == 1 and isinstance(base, Sum)):
            factor = host / bracket
            for guest in terms:
                if guest is not host and -guest / factor in bracket.terms:
                    joined = factor * (bracket + guest / factor)
                    return [joined if term is host else term for term in terms if term is not guest]
    return None


def is_leaf(formula: Formula) -> bool:
    """Whether it is a name, an entry of one, or a plain number."""
    base = formula.base if isinstance(formula, Entry) else formula
    return isinstance(base, Symbol | Number) and base.binding == Binding.ATOM


def _rank(base: Formula, k: int) -> tuple[bool, bool, bool, bool]:
    """Letters come first, then other numbers, then arrays, and last whatever is open to the right."""
    is_open = k == 1 and base.binding == Binding.OPEN
    return is_open, is_open and not base.is_entrywise, bool(base.shape), not is_leaf(base)


def _factors(pen: Pen, powers: Powers, alone: bool = False) -> str:
    """The factors side by side. If they stand ``alone``, a single sum needs no brackets."""
    style, parts = pen.style, []
    for position, (base, k) in enumerate(powers):
        if k != 1:
            factor = style.raised(pen(base, Binding.ATOM), style.digits(str(k)))
        elif alone and len(powers) == 1:
            factor = pen(base)
        elif isinstance(base, Number):
            factor = pen(base, Binding.SUM if style.stacks_fractions else Binding.CHAIN)
        else:
            factor = pen(base, Binding.OPEN if position == len(powers) - 1 else Binding.CHAIN)
        if position:
            parts.append(style.sign("∘") if base.shape and powers[position - 1][0].shape else style.gap())
        parts.append(factor)
    return style.row(*parts)


def _slashed(pen: Pen, above: Powers, below: Powers) -> str:
    """A quotient on one line."""
    style = pen.style
    numerator, denominator = _factors(pen, above), _factors(pen, below)
    if above[-1][1] == 1 and above[-1][0].binding == Binding.OPEN:
        numerator = style.fenced("()", numerator)
    (first, k), *others = below
    is_compound = bool(others) or isinstance(first, Number) and first.binding < Binding.ATOM
    if not others and k == 1 and first.binding == Binding.OPEN:
        return style.row(numerator, style.sign("/", infix=True), denominator)
    return style.row(
        numerator, style.sign("/"), style.fenced("()", denominator) if is_compound else denominator
    )


def scalar_and_array(x: Formula) -> tuple[Formula, Formula]:
    """x as a number times the rest."""
    scalar, array = split(x, lambda base, k: not base.shape)
    return scalar, array.positives_first


def filled(x: Formula, shape: Shape) -> Formula:
    """x in this shape, with each number in it written as a multiple of 𝟙."""
    return total(term.reshaped(shape) if term.shape else term * ones(shape) for term in x.terms)


RULES[np.add] = lambda a, b: total((a, b))
RULES[np.subtract] = lambda a, b: total((a, -b))
RULES[np.multiply] = lambda a, b: product(((a, 1), (b, 1)))
RULES[np.divide] = lambda a, b: product(((a, 1), (b, -1)))
RULES[np.negative] = operator.neg
