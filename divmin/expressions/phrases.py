"""Formulas that only name things, such as f*(y) and inf over x, and formulas with a customary spelling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from divmin.expressions.formula import Formula, Scope, Shape
from divmin.expressions.pen import Binding, Pen
from divmin.expressions.storage import Array


class _Unvalued(Formula):
    def value(self, scope: Scope) -> Array:
        raise ValueError(f"{self} only names something, and has no value.")


@dataclass(frozen=True, eq=False)
class Sign(_Unvalued):
    """One sign, such as · or ∂, or some upright words."""

    sign: str
    infix: bool = False

    def written(self, pen: Pen) -> str:
        return pen.style.sign(self.sign, self.infix) if len(self.sign) == 1 else pen.style.prose(self.sign)


@dataclass(frozen=True, eq=False)
class Phrase(_Unvalued):
    """Parts side by side."""

    parts: tuple[Formula, ...]
    binding: Binding = Binding.CHAIN
    shape: Shape = ()

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.parts

    def rebuilt(self, *children: Formula) -> Formula:
        return replace(self, parts=children)

    def written(self, pen: Pen) -> str:
        return pen.style.row(*map(pen, self.parts))


@dataclass(frozen=True, eq=False)
class Listed(_Unvalued):
    """a, b and so on, between the two ``fences`` if there are any."""

    items: tuple[Formula, ...]
    fences: str = ""

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.items

    def rebuilt(self, *children: Formula) -> Formula:
        return replace(self, items=children)

    def written(self, pen: Pen) -> str:
        if self.fences:
            return pen.fenced(self.fences, *self.items)
        return pen.style.listed([pen(item) for item in self.items])


@dataclass(frozen=True, eq=False)
class Scripted(_Unvalued):
    """A name with a mark above it, as f* has, or below it."""

    base: Formula
    script: Formula
    is_raised: bool = True

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.base, self.script

    def rebuilt(self, *children: Formula) -> Formula:
        return Scripted(children[0], children[1], self.is_raised)

    def written(self, pen: Pen) -> str:
        place = pen.style.raised if self.is_raised else pen.style.lowered
        return place(pen(self.base, Binding.ATOM), pen.small(self.script))


@dataclass(frozen=True, eq=False)
class Ranging(_Unvalued):
    """inf, sup, Σ and the like over something other than an index."""

    sign: str
    under: Formula
    body: Formula
    binding = Binding.OPEN

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.under, self.body

    def rebuilt(self, *children: Formula) -> Formula:
        return Ranging(self.sign, *children)

    @property
    def is_tall(self) -> bool:
        return len(self.sign) == 1 or self.body.is_tall

    def written(self, pen: Pen) -> str:
        style = pen.style
        return style.row(
            style.operator(self.sign, pen.small(self.under)), style.gap(), pen(self.body, Binding.OPEN)
        )


@dataclass(frozen=True, eq=False)
class Alias(Formula):
    """A formula that is printed as ``shown`` and has the shape and the value of its ``meaning``.

    If it is Rv for a root R of some matrix, ``square`` is the quadratic form that equals its squared length.
    """

    shown: Formula
    meaning: Formula
    square: Formula | None = None

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.meaning.shape

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        return self.shown.binding

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.shown, self.meaning) if self.square is None else (self.shown, self.meaning, self.square)

    def rebuilt(self, *children: Formula) -> Formula:
        return Alias(*children)

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        if len(self.shown.shape) != len(self.shape):
            return super()._entry(indices)
        return Alias(self.shown.at(*indices), self.meaning.at(*indices))

    def walk(self) -> Iterator[Formula]:
        yield self
        yield from self.shown.walk()

    def written(self, pen: Pen) -> str:
        return pen(self.shown)

    def value(self, scope: Scope) -> Array:
        return self.meaning.value(scope)


@dataclass(frozen=True, eq=False)
class ForAll(_Unvalued):
    """A condition that holds for each value of its indices, which mean nothing outside it."""

    condition: Formula
    free_indices = ()

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.condition,)

    def written(self, pen: Pen) -> str:
        return pen.binding(self.condition.free_indices)(self.condition)


DOT = Sign("·")


def call(function: Formula, *args: Formula) -> Formula:
    """f(a, b), or f alone if there are no arguments."""
    return Phrase((function, Listed(tuple(arg.positives_first for arg in args), "()"))) if args else function


def starred(function: Formula) -> Formula:
    return Scripted(function, Sign("*"))


def primed(function: Formula) -> Formula:
    return Scripted(function, Sign("′"))
