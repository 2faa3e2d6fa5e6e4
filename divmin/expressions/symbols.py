"""The formulas that have no parts: numbers, names and the array of ones."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from divmin.expressions.formula import Formula, Scope, Shape, squeezed
from divmin.expressions.indexing import Reshaped
from divmin.expressions.letters import parsed_name
from divmin.expressions.pen import Binding, Pen, decimal, shown_fraction
from divmin.expressions.storage import Array, DenseOrSparse, is_sparse
from divmin.expressions.styles import VULGAR_FRACTIONS


@dataclass(frozen=True, eq=False)
class Number(Formula):
    number: float

    def written(self, pen: Pen) -> str:
        digits = pen.number(abs(self.number))
        return pen.style.row(pen.style.sign("−"), digits) if self.number < 0 else digits

    def value(self, scope: Scope) -> Array:
        return np.asarray(self.number, float)

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        if self.number < 0:
            return Binding.SUM
        if ratio := shown_fraction(self.number):
            return Binding.ATOM if ratio in VULGAR_FRACTIONS else Binding.PRODUCT
        return Binding.CHAIN if "e" in decimal(self.number) else Binding.ATOM  # As in 2×10⁻⁵.

    @property
    def coefficient(self) -> float:
        return self.number

    def __bool__(self) -> bool:
        return bool(self.number)


@dataclass(frozen=True, eq=False)
class Symbol(Formula):
    """A name. Its ``source`` is a variable, or a constant with a ``value``; a mere letter has none.

    A ``pliable`` one is a list of numbers with no shape of its own, and takes the shape that is asked of it.
    """

    label: str
    shape: Shape = ()
    source: Any = None
    pliable: bool = field(default=False, compare=False)

    def written(self, pen: Pen) -> str:
        return pen.style.name(parsed_name(self.label), [])

    def written_at(self, pen: Pen, indices: list[str]) -> str:
        return pen.style.name(parsed_name(self.label), indices)

    def value(self, scope: Scope) -> DenseOrSparse:
        value = scope.point.get(self, scope.point.get(self.source))
        value = self.source.value if value is None else value
        if is_sparse(value):
            return value if value.shape == self.shape else value.toarray().reshape(self.shape)
        return np.reshape(value, self.shape)

    def _reshaped(self, shape: Shape) -> Formula:
        return replace(self, shape=shape) if self.pliable else Reshaped(self, shape)


@dataclass(frozen=True, eq=False)
class Filled(Formula):
    """The vector 𝟙, or the matrix 𝟙𝟙ᵀ."""

    shape: Shape = ()

    @property
    def binding(self) -> Binding:  # type: ignore[override]
        return Binding.CHAIN if len(self.shape) == 2 else Binding.ATOM

    def written(self, pen: Pen) -> str:
        one, style = pen.style.sign("𝟙"), pen.style
        return style.row(one, style.raised(one, style.sign("ᵀ"))) if len(self.shape) == 2 else one

    def value(self, scope: Scope) -> Array:
        return np.ones(self.shape)

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        return ones(self.shape[len(indices) :])

    def _reshaped(self, shape: Shape) -> Formula:
        return Filled(shape)

    def _transposed(self) -> Formula:
        return Filled(self.shape[::-1])


ZERO, UNIT = Number(0.0), Number(1.0)


def ones(shape: Shape) -> Formula:
    return Filled(squeezed(shape)) if squeezed(shape) else UNIT


def as_formula(value: Formula | float) -> Formula:
    return value if isinstance(value, Formula) else Number(float(value))


@dataclass(frozen=True, eq=False)
class Zeros(Formula):
    """The argument 0 with its shape, so that a sum over its entries still counts them."""

    shape: Shape = ()

    def written(self, pen: Pen) -> str:
        return Number(0).written(pen)

    def value(self, scope: Scope) -> Array:
        return np.zeros(self.shape)

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        return Zeros(rest) if (rest := self.shape[len(indices) :]) else Number(0)

    def _reshaped(self, shape: Shape) -> Formula:
        return Zeros(shape)

    def _transposed(self) -> Formula:
        return Zeros(self.shape[::-1])


@dataclass(frozen=True, eq=False)
class IdentityMatrix(Symbol):
    """The matrix I, with which an inner product is a trace."""

    def value(self, scope: Scope) -> Array:
        return np.eye(self.shape[0])

    def _transposed(self) -> Formula:
        return self
