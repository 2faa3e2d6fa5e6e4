"""Linear maps of a matrix that is held flat, row by row: its marginal sums, and its inner products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions.arrays import inner, matmul
from divmin.expressions.formula import Formula, Index, Indices, squeezed
from divmin.expressions.leaves import Identity
from divmin.expressions.letters import spelt
from divmin.expressions.maps import LinearMap, Matrix
from divmin.expressions.passes import row_blocks
from divmin.expressions.series import family, over
from divmin.expressions.storage import Array, DenseOrSparse
from divmin.expressions.summation import weighted_sum
from divmin.expressions.symbols import ones


@dataclass(frozen=True, eq=False)
class MarginalSums(LinearMap):
    """P ↦ the sum of each row (axis 0) or column (axis 1). The adjoint repeats a number along each."""

    table: tuple[int, int]
    axis: int
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        sums, entries = self.table[self.axis], self.table[0] * self.table[1]
        return (entries, sums) if self.transposed else (sums, entries)

    @property
    def T(self) -> MarginalSums:
        return replace(self, transposed=not self.transposed)

    @property
    def matrix(self) -> DenseOrSparse:
        places = np.arange(self.table[0] * self.table[1]).reshape(self.table)
        places = places.T if self.axis else places
        starts = np.arange(0, places.size + 1, places.shape[1])
        sums = sparse.csr_array((np.ones(places.size), places.ravel(), starts))
        return sums.T if self.transposed else sums

    def __call__(self, x: Array) -> Array:
        rows, columns = self.table
        if self.transposed:
            return np.tile(x, rows) if self.axis else np.repeat(x, columns)
        P = x.reshape(self.table)
        return weighted_sum(P, np.ones(rows)) if self.axis else P.sum(axis=1)

    def magnitude(self, x: Array) -> Array:
        return self(x)

    def pieces(self, x: Array, absolute: bool = False) -> Iterator[tuple[slice, Array]]:
        if not self.transposed:
            yield from super().pieces(x, absolute)
            return
        width = self.table[1]
        for rows in row_blocks(*self.table):
            band = replace(self, table=(rows.stop - rows.start, width))
            yield slice(rows.start * width, rows.stop * width), band(x if self.axis else x[rows])

    def conic(self, x: cp.Expression) -> cp.Expression:
        rows, columns = self.table
        if not self.transposed:
            return cp.sum(cp.reshape(x, self.table, order="C"), axis=1 - self.axis)
        table = repeated(rows, 0, x) if self.axis else repeated(columns, 1, x)
        return cp.reshape(table, rows * columns, order="C")

    def notation(self, x: Formula) -> Formula:
        i, j = (_index(letter, size) for letter, size in zip("ij", self.table, strict=True))
        kept, summed = (j, i) if self.axis else (i, j)
        if self.transposed:
            return family(i + j, x.entry(kept))
        if not (i and j):
            return family(kept, over(summed, x.entry(i + j)))
        P = x.reshaped(self.table)
        return matmul(P.T if self.axis else P, ones((self.table[1 - self.axis],)))


@dataclass(frozen=True, eq=False)
class InnerProducts(Matrix):
    """X ↦ (⟨Hₖ, X⟩)ₖ, with the adjoint φ ↦ Σ φₖHₖ. The ``entries`` have a row for each matrix Hₖ."""

    table: tuple[int, int] = field(kw_only=True)

    @property
    def is_plain(self) -> bool:
        """A product with another map would lose the shape of the matrices."""
        return False

    def __call__(self, x: Array) -> Array:
        if self.transposed and x.shape == (1,):  # BLAS is slow on a matrix of one column.
            return x[0] * self.entries.value[0]
        return super().__call__(x)

    def pieces(self, x: Array, absolute: bool = False) -> Iterator[tuple[slice, Array]]:
        if not (self.transposed and x.shape == (1,)):
            yield from super().pieces(x, absolute)
            return
        entries = self.entries.value[0]
        for run in row_blocks(entries.size, 1):
            yield run, x[0] * (abs(entries[run]) if absolute else entries[run])

    def conic(self, x: cp.Expression) -> cp.Expression:
        if len(self.entries.value) > 1:
            return super().conic(x)
        if not self.transposed:
            return cp.reshape(self._only @ x, 1, order="C")
        is_one = not (x.variables() or x.parameters()) and np.all(x.value == 1)
        return self._only if is_one else cp.multiply(x[0], self._only)

    @cached_property
    def _only(self) -> cp.Constant:
        return cp.Constant(self.entries.value[0], name=spelt(self.entries.formula.text))

    def notation(self, x: Formula) -> Formula:
        k = _index("k", len(self.entries.value))
        H = self.entries.formula.at(*k)
        if self.transposed:
            return over(k, x.entry(k) * H)
        return family(k, inner(H, x.reshaped(squeezed(self.table))))


@dataclass(frozen=True, eq=False)
class InfiniteCosts(InnerProducts):
    """P ↦ ⟨C, P⟩ for P ≥ 0, where C is ``sign`` · ∞ at the ``forbidden`` pairs and the entries hold 0 there.

    This is not linear, so no form holds it: a problem gets the ``finite`` part, and P = 0 at those pairs.
    """

    forbidden: Array = field(kw_only=True)
    sign: int = field(kw_only=True)

    @property
    def finite(self) -> InnerProducts:
        return InnerProducts(self.entries, self.transposed, table=self.table)

    def __call__(self, x: Array) -> Array:
        if not self.transposed and x[self.forbidden].any():
            return np.full(1, self.sign * np.inf)
        return super().__call__(x)


def repeated(count: int, axis: int, x: cp.Expression) -> cp.Expression:
    """The matrix with so many rows (axis 0) or columns (axis 1) that are the vector x."""
    if axis:
        return cp.reshape(x, (x.size, 1), order="C") @ np.ones((1, count))
    return np.ones((count, 1)) @ cp.reshape(x, (1, x.size), order="C")


def trace_map(order: int) -> InnerProducts:
    """X ↦ tr X."""
    identity = Identity("I", np.eye(order).reshape(1, -1), shape=(order, order))
    return InnerProducts(identity, table=(order, order))


def _index(letter: str, size: int) -> Indices:
    """An index, or none if it would take only one value."""
    return (Index(letter, size),) if size > 1 else ()
