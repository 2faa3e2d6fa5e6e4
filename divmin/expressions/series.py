"""Formulas that bind indices: sums, products and maxima over them, and arrays given entry by entry."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from divmin.expressions.algebra import factors_of, split
from divmin.expressions.formula import Formula, Index, Scope, Shape
from divmin.expressions.indexing import Entry
from divmin.expressions.pen import INDEX_LETTERS, Binding, Pen
from divmin.expressions.storage import Array

_REDUCTIONS: dict[str, tuple[np.ufunc, float]] = {
    "Σ": (np.add, 0.0),
    "∏": (np.multiply, 1.0),
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
}


@dataclass(frozen=True, eq=False)
class _Binder(Formula):
    over: tuple[Index, ...]
    body: Formula

    @cached_property
    def free_indices(self) -> tuple[Index, ...]:
        inner = (index for child in self.children for index in child.free_indices)
        return tuple(dict.fromkeys(index for index in inner if index not in self.over))

    def _table(self, scope: Scope) -> Array:
        """The body for every value of the indices, which run along the leading axes."""
        body = scope.binding(self.over).spread(self.body, 0)
        sizes = (*(index.size for index in self.over), *(1,) * (scope.depth + len(self.body.shape)))
        return np.broadcast_to(body, np.broadcast_shapes(body.shape, sizes))

    def _range(self, pen: Pen) -> str:
        letters = [pen(index) for index in self.over]
        is_plain = all(index.label in INDEX_LETTERS for index in self.over)
        return pen.style.row(*letters) if is_plain else pen.style.listed(letters)


@dataclass(frozen=True, eq=False)
class Series(_Binder):
    """Σ, ∏, max or min of the body over the indices, or over those that meet a condition."""

    sign: str = "Σ"
    where: Formula | None = None
    binding = Binding.OPEN
    is_tall = True

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.body.shape

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.body,) if self.where is None else (self.body, self.where)

    def rebuilt(self, *children: Formula) -> Formula:
        return over(self.over, children[0], children[1] if children[1:] else None, self.sign)

    def written(self, pen: Pen) -> str:
        style, pen = pen.style, pen.binding(self.over)
        under = self._range(pen) if self.where is None else pen.small(self.where)
        return style.row(style.operator(self.sign, under), style.gap(), pen(self.body, Binding.OPEN))

    def value(self, scope: Scope) -> Array:
        ufunc, neutral = _REDUCTIONS[self.sign]
        table = self._table(scope)
        if self.where is not None:
            is_met = scope.binding(self.over).spread(self.where, len(self.shape)) <= 0
            table = np.where(is_met, table, neutral)
        return ufunc.reduce(table, axis=tuple(range(len(self.over))))

    def _transposed(self) -> Formula:
        return replace(self, body=self.body.T)

    def _reshaped(self, shape: Shape) -> Formula:
        return replace(self, body=self.body.reshaped(shape))


@dataclass(frozen=True, eq=False)
class Family(_Binder):
    """The array whose entry, or row, at the indices is the body. As a whole it prints as (aᵢ)ᵢ."""

    reads_by_entry = True

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return tuple(index.size for index in self.over) + self.body.shape

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.body,)

    def rebuilt(self, *children: Formula) -> Formula:
        return Family(self.over, *children)

    def written(self, pen: Pen) -> str:
        if isinstance(self.body, Entry) and self.body.place == self.over and not self.body.base.free_indices:
            return pen(self.body.base, Binding.ATOM)
        pen = pen.binding(self.over)
        return pen.style.lowered(pen.fenced("()", self.body), self._range(pen))

    def value(self, scope: Scope) -> Array:
        own = np.arange(len(self.over))
        return np.moveaxis(self._table(scope), own.tolist(), (own + scope.depth).tolist())

    def _entry(self, indices: tuple[Formula, ...]) -> Formula:
        given, count = dict(zip(self.over, indices, strict=False)), len(self.over)
        rest = tuple(_apart(index, given) for index in self.over[len(indices) :])
        body = with_indices(self.body, given | dict(zip(self.over[len(indices) :], rest, strict=True)))
        return Family(rest, body) if rest else body.at(*indices[count:])


def over(indices: tuple[Index, ...], body: Formula, where: Formula | None = None, sign: str = "Σ") -> Formula:
    """A series. Factors that do not depend on the indices are taken out of a sum."""
    if not indices:
        return body
    if sign != "Σ":
        return Series(indices, body.positives_first, sign, where)
    if not body or where is None and not set(indices) & set(body.free_indices):
        return body * prod(index.size for index in indices)

    def is_outer(base: Formula, k: int) -> bool:
        return k > 0 and not base.shape and not set(indices) & set(base.free_indices)

    outer, inner = split(body, is_outer)
    if any(k < 0 for _, k in factors_of(inner)):
        number = abs(outer.coefficient)  # It reads better in the fraction, as in Σᵢ xᵢ²/(4λᵢ).
        outer, inner = outer / number, inner * number
    return outer * Series(indices, inner.positives_first, sign, where)


def summed(x: Formula, sign: str = "Σ") -> Formula:
    """The sum, or another series, of all the entries."""
    indices = x.indices()
    return over(indices, x.at(*indices), sign=sign)


def family(indices: tuple[Index, ...], body: Formula) -> Formula:
    return Family(indices, body) if indices else body


def by_entry(x: Formula, entry: Callable[[Formula, tuple[Index, ...]], Formula]) -> Formula:
    """The array of ``entry(xᵢ, i)``."""
    indices = x.indices()
    return family(indices, entry(x.at(*indices), indices))


def with_indices(formula: Formula, places: dict[Index, Formula]) -> Formula:
    """With free indices replaced. An inner index of the same name as a new one is renamed."""

    def change(node: Formula) -> Formula | None:
        if isinstance(node, Index):
            return places.get(node)
        inner = {index: place for index, place in places.items() if index in node.free_indices}
        if not inner:
            return node
        if not isinstance(node, _Binder):
            return None
        renamed = tuple(_apart(index, inner) for index in node.over)
        inner |= dict(zip(node.over, renamed, strict=True))
        return replace(node, over=renamed).rebuilt(*(with_indices(child, inner) for child in node.children))

    return formula.substituted(change)


def _apart(index: Index, places: dict[Index, Formula]) -> Index:
    """The index, or another if one of the places uses it. The pen gives the new one a letter."""
    while any(index in place.free_indices for place in places.values()):
        index = replace(index, copy=index.copy + 1)
    return index
