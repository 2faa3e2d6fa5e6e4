"""An entry of an array, the same entries in another shape, and the transpose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from divmin.expressions.formula import RULES, Formula, Index, Scope, Shape
from divmin.expressions.pen import INDEX_LETTERS, Binding, Pen
from divmin.expressions.storage import Array


@dataclass(frozen=True, eq=False)
class Entry(Formula):
    """xᵢ, Xᵢⱼ, or the row Xᵢ."""

    base: Formula
    place: tuple[Formula, ...]

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.base.shape[len(self.place) :]

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.base, *self.place

    def rebuilt(self, *children: Formula) -> Formula:
        return children[0].at(*children[1:])

    def written(self, pen: Pen) -> str:
        indices = [pen.small(index) for index in self.place]
        if not all(isinstance(index, Index) and index.label in INDEX_LETTERS for index in self.place):
            indices = [pen.style.listed(indices)]
        return self.base.written_at(pen, indices)

    def value(self, scope: Scope) -> Array:
        base = scope.spread(self.base, 0)
        outer = np.ix_(*map(np.arange, base.shape[: base.ndim - len(self.base.shape)]))
        return base[(*outer, *(index.value(scope).astype(int) for index in self.place))]

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        return Entry(self.base, self.place + indices)


@dataclass(frozen=True, eq=False)
class Reshaped(Formula):
    """vec(X) lists the entries row by row, and mat(x) fills a matrix in that order."""

    base: Formula
    shape: Shape = ()
    binding = Binding.CHAIN

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.base,)

    def rebuilt(self, *children: Formula) -> Formula:
        return children[0].reshaped(self.shape)

    def written(self, pen: Pen) -> str:
        return pen.style.row(
            pen.style.word("vec" if len(self.shape) == 1 else "mat"), pen.fenced("()", self.base)
        )

    def value(self, scope: Scope) -> Array:
        base = scope.spread(self.base, 0)
        return base.reshape(base.shape[: base.ndim - len(self.base.shape)] + self.shape)

    def _reshaped(self, shape: Shape) -> Formula:
        return self.base.reshaped(shape)


@dataclass(frozen=True, eq=False)
class Transposed(Formula):
    base: Formula
    binding = Binding.POWER

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.base.shape[::-1]

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.base,)

    def rebuilt(self, *children: Formula) -> Formula:
        return children[0].T

    def written(self, pen: Pen) -> str:
        return pen.style.raised(pen(self.base, Binding.ATOM), pen.style.sign("ᵀ"))

    def value(self, scope: Scope) -> Array:
        base = self.base.value(scope)
        return base.T if base.ndim == 2 else np.swapaxes(base, -1, -2)

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        return self.base.at(*indices[::-1]) if len(indices) == 2 else Entry(self, indices)

    def _transposed(self) -> Formula:
        return self.base


RULES[np.take] = Entry
RULES[np.reshape] = Reshaped
RULES[np.transpose] = Transposed
