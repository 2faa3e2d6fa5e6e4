"""Norms taken along the rows of a matrix."""

from __future__ import annotations

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Formula, Indices, RowSums
from divmin.functions.norms import Lp, Norm, norm_of_entries


@dataclass(frozen=True, eq=False)
class MixedNorm(Norm):
    """The outer norm of the inner norms of the rows. The dual takes the dual of each."""

    sums: RowSums
    inner: Lp
    outer: Lp

    def __call__(self, x: Array) -> float:
        return self.outer(lengths(self.inner, self.sums.table(x)))

    @property
    def dual(self) -> MixedNorm:
        return MixedNorm(self.sums, self.inner.dual, self.outer.dual)

    @property
    def is_polyhedral(self) -> bool:
        return self.inner.is_polyhedral and self.outer.is_polyhedral

    def conic(self, x: cp.Expression) -> cp.Expression:
        return self.outer.conic(conic_lengths(self.inner, x, self.sums))

    def notation(self, x: Formula) -> Formula:
        row, z = row_of(x, self.sums)
        return norm_of_entries(row, self.inner.notation(z), self.outer.p)


@dataclass(frozen=True)
class Frobenius(Lp):
    """The ℓ₂ norm of a matrix's entries."""

    p: float = 2

    @property
    def dual(self) -> Frobenius:
        return self


def lengths(norm: Norm, table: Array) -> Array:
    """The norm of each row."""
    if len(table) == 1 or not isinstance(norm, Lp):
        return np.array([norm(row) for row in table])
    largest = abs(table).max(axis=1)
    return largest * np.linalg.norm(table / np.where(largest > 0, largest, 1)[:, None], norm.p, axis=1)


def conic_lengths(norm: Norm, x: cp.Expression, sums: RowSums) -> cp.Expression:
    if sums.rows == 1:
        return norm.conic(x)
    if sums.rows == sums.size and isinstance(norm, Lp):
        return cp.abs(x)
    table = sums.conic_table(x)
    if isinstance(norm, Lp) and norm.p in (1, 2, np.inf):
        return cp.norm(table, norm.p, axis=1)
    return cp.hstack([norm.conic(table[k]) for k in range(sums.rows)])


def row_of(x: Formula, sums: RowSums) -> tuple[Indices, Formula]:
    """The index of a row, and that row."""
    row, within = sums.indices_of(x)
    return row, x.reshaped(tuple(index.size for index in row + within)).at(*row)
