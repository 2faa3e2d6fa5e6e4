"""The maps of an indexed family of constraints, with one row of a constant for each member."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from divmin.expressions.arrays import inner, matmul, outer
from divmin.expressions.formula import Formula, Index
from divmin.expressions.leaves import Constant
from divmin.expressions.maps import LinearMap, Matrix
from divmin.expressions.series import family, over
from divmin.expressions.storage import DenseOrSparse


@dataclass(frozen=True, eq=False)
class Stacked(Matrix):
    """x ↦ (Aₖx)ₖ, with adjoint Σ Aₖᵀyₖ. With ``is_identity`` each Aₖ is I, and is left out in print."""

    count: int = 1
    is_identity: bool = False

    def notation(self, x: Formula) -> Formula:
        k = (Index("k", self.count),)
        rows, columns = self.entries.value.shape[0] // self.count, self.entries.value.shape[1]
        A = self.entries.formula.at(*k)
        if self.transposed:
            y = x.reshaped((self.count, rows)).at(*k)
            if self.is_identity:
                return over(k, y)
            return over(k, matmul(A.T, y) if columns > 1 else inner(A, y))
        x = x.reshaped((columns,))
        if self.is_identity:
            return family(k, x)
        return family(k, matmul(A, x) if columns > 1 else A * x)


@dataclass(frozen=True, eq=False)
class QuadraticRows(LinearMap):
    """X ↦ (aᵢᵀXaᵢ)ᵢ for the rows aᵢ of a matrix, with adjoint λ ↦ Σ λᵢaᵢaᵢᵀ."""

    rows: Constant
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        count, order = self.rows.value.shape
        return (order**2, count) if self.transposed else (count, order**2)

    @property
    def T(self) -> QuadraticRows:
        return replace(self, transposed=not self.transposed)

    @property
    def matrix(self) -> DenseOrSparse:
        A = self.rows.value
        outers = np.einsum("ij,ik->ijk", A, A).reshape(len(A), -1)
        return outers.T if self.transposed else outers

    def conic(self, x: cp.Expression) -> cp.Expression:
        A, order = self.rows.expression, self.rows.value.shape[1]
        if self.transposed:
            return cp.reshape(A.T @ cp.diag(x) @ A, order**2, order="C")
        return cp.sum(cp.multiply(A @ cp.reshape(x, (order, order), order="C"), A), axis=1)

    def notation(self, x: Formula) -> Formula:
        count, order = self.rows.value.shape
        i = (Index("i", count),)
        a = self.rows.formula.at(*i)
        if self.transposed:
            return over(i, x.entry(i) * outer(a, a))
        return family(i, matmul(a, x.reshaped((order, order)), a))
