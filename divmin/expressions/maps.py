"""Linear maps. Each acts on NumPy vectors, on cvxpy expressions and on notation, and knows its adjoint."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions.formula import Math, formula
from divmin.expressions.leaves import Array, Constant
from divmin.expressions.summation import weighted_sum

BLOCK_ENTRIES = 80_000


class Written(NamedTuple):
    """The notation of a vector: as a whole, and of its entry i."""

    symbol: Math
    entry: Math


class Embedded(Written):
    """The notation of Lᵀv, for a factor of K = LLᵀ. Its squared length is written vᵀKv."""

    square: Math

    @staticmethod
    def of(x: Written, square: Math) -> Embedded:
        embedded = Embedded(*x)
        embedded.square = square
        return embedded


class LinearMap(ABC):
    """x ↦ Ax, with ⟨y, Ax⟩ = ⟨Aᵀy, x⟩."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def T(self) -> LinearMap: ...

    @property
    @abstractmethod
    def matrix(self) -> Any:
        """A as a dense or sparse matrix, which is a view wherever A is stored as one."""

    @abstractmethod
    def conic(self, x: cp.Expression) -> cp.Expression: ...

    @abstractmethod
    def notation(self, x: Written) -> Written: ...

    def __call__(self, x: Array) -> Array:
        return self.matrix @ x

    @property
    def operator(self) -> Any:
        """The matrix, or something that multiplies as it does and is smaller."""
        return self.matrix

    def magnitude(self, x: Array) -> Array:
        """|A| x: the size of Ax if nothing cancels."""
        return abs(self.matrix) @ x

    @property
    def stored(self) -> int:
        """How many entries a conic solver would hold for it."""
        return max(self.shape)

    @property
    def is_plain(self) -> bool:
        """Whether it is only numbers, which will not change, so that it may be multiplied into another."""
        return False


@dataclass(frozen=True, eq=False)
class Diagonal(LinearMap):
    """x ↦ w ∘ x."""

    weights: Constant
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def T(self) -> Diagonal:
        return self

    @property
    def is_plain(self) -> bool:
        return not self.weights.is_parametric

    @property
    def inverse(self) -> Diagonal | None:
        if self.weights.is_parametric or not np.all(self.weights.value):
            return None
        return Diagonal(self.weights.reciprocal, self.size)

    @property
    def matrix(self) -> Any:
        return sparse.diags_array(np.broadcast_to(self.weights.value, self.size), format="csr")

    def __call__(self, x: Array) -> Array:
        return self.weights.value * x

    def magnitude(self, x: Array) -> Array:
        return abs(self.weights.value) * x

    def conic(self, x: cp.Expression) -> cp.Expression:
        return cp.multiply(self.weights.expression, x)

    def notation(self, x: Written) -> Written:
        w, inverse = self.weights, self.weights.reciprocal
        if w.symbol.text.startswith("1/"):
            return Written(x.symbol / inverse.symbol, x.entry / inverse.entry)
        whole = w.symbol * x.symbol if w.is_scalar else formula("{w:f}∘{x:f}", w=w.symbol, x=x.symbol)
        return Written(whole, w.entry * x.entry)


@dataclass(frozen=True, eq=False)
class Matrix(LinearMap):
    """x ↦ Mx or Mᵀx, for a dense or sparse M."""

    entries: Constant
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (self.entries.expression if self.entries.is_parametric else self.entries.value).shape
        return (columns, rows) if self.transposed else (rows, columns)

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    @property
    def matrix(self) -> Any:
        return self.entries.value.T if self.transposed else self.entries.value

    @property
    def stored(self) -> int:
        return self.shape[0] * self.shape[1] if self.entries.is_parametric else self.entries.value.size

    @property
    def is_plain(self) -> bool:
        return not self.entries.is_parametric

    def __call__(self, x: Array) -> Array:
        A = self.matrix
        return weighted_sum(A.T, x) if A.shape[0] < A.shape[1] else A @ x

    def magnitude(self, x: Array) -> Array:
        A = self.matrix
        if sparse.issparse(A):
            return abs(A) @ x
        if A.shape[0] >= A.shape[1]:
            return np.concatenate([abs(A[rows]) @ x for rows in row_blocks(*A.shape)])
        return np.sum([abs(A.T[rows]).T @ x[rows] for rows in row_blocks(*A.T.shape)], axis=0)

    def conic(self, x: cp.Expression) -> cp.Expression:
        return (self.entries.expression.T if self.transposed else self.entries.expression) @ x

    def notation(self, x: Written) -> Written:
        template = "{M:a}ᵀ{x:a}" if self.transposed else "{M:a}{x:a}"
        if not self.transposed and max(len(self.entries.symbol.text.rstrip("₀₁₂₃₄₅₆₇₈₉′")), 1) > 1:
            template = "{M:a}·{x:a}"
        whole = formula(template, M=self.entries.symbol, x=x.symbol)
        return Written(whole, whole if self.shape[0] == 1 else formula("({x})ᵢ", x=whole))


@dataclass(frozen=True, eq=False)
class Features(Matrix):
    """The matrix with rows ψᵢ. It maps φ to the scores ⟨φ, ψᵢ⟩, and its transpose maps p to Σ pᵢψᵢ."""

    @property
    def is_plain(self) -> bool:
        """The features of a density are computed again on every new set of points."""
        return False

    def row(self, index: str = "i") -> Math:
        return self.entries.symbol.at(index)

    def notation(self, x: Written) -> Written:
        psi = self.entries.symbol
        if self.transposed:
            total = formula("Σᵢ {p:f} {psi}", p=x.entry, psi=self.row())
            return Written(total, total if self.shape[0] == 1 else formula("({x})ᵢ", x=total))
        whole, entry = (formula("⟨{x}, {psi}⟩", x=x.symbol, psi=row) for row in (psi, self.row()))
        return Written(whole, entry)


@dataclass(frozen=True, eq=False)
class RowSums(LinearMap):
    """The sums of consecutive runs: x, read as a matrix of this many rows, maps to its row sums."""

    rows: int
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.size

    @property
    def is_plain(self) -> bool:
        return True

    @property
    def T(self) -> Repeat:
        return Repeat(self.rows, self.size)

    @property
    def matrix(self) -> Any:
        starts = np.arange(0, self.size + 1, self.size // self.rows)
        return sparse.csr_array((np.ones(self.size), np.arange(self.size), starts), shape=self.shape)

    def table(self, x: Array) -> Array:
        return np.broadcast_to(x, self.size).reshape(self.rows, -1)

    def __call__(self, x: Array) -> Array:
        table = self.table(x)
        short = self.rows > 1 and table.flags.c_contiguous and table.dtype == float
        return table @ np.ones(table.shape[1]) if short else table.sum(axis=1)

    def magnitude(self, x: Array) -> Array:
        return self(x)

    def conic_table(self, x: cp.Expression) -> cp.Expression:
        return cp.reshape(x, (self.rows, self.size // self.rows), order="C")

    def conic(self, x: cp.Expression) -> cp.Expression:
        return cp.sum(x, keepdims=True) if self.rows == 1 else cp.sum(self.conic_table(x), axis=1)

    def over_row(self, entry: Math) -> Math:
        """The notation of a sum over one row, which is row k if there are several."""
        index = formula("i" if self.rows == 1 else "i ∈ “row” k")
        return formula("Σ{index:_} {x:f}", index=index, x=entry)

    def notation(self, x: Written) -> Written:
        return Written(self.over_row(x.entry), self.over_row(x.entry))


@dataclass(frozen=True, eq=False)
class Repeat(LinearMap):
    """Each entry repeated along its row: the adjoint of ``RowSums``."""

    rows: int
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.rows

    @property
    def is_plain(self) -> bool:
        return True

    @property
    def T(self) -> RowSums:
        return RowSums(self.rows, self.size)

    @property
    def matrix(self) -> Any:
        return self.T.matrix.T

    def __call__(self, x: Array) -> Array:
        return np.repeat(x, self.size // self.rows)

    def magnitude(self, x: Array) -> Array:
        return self(x)

    def conic(self, x: cp.Expression) -> cp.Expression:
        if self.rows == 1:
            return cp.promote(x[0] if x.shape else x, (self.size,))
        return cp.Constant(self.matrix, name="repeat") @ x

    def notation(self, x: Written) -> Written:
        entry = x.symbol if self.rows == 1 else formula("{x:a}{row:_}", x=x.symbol, row=formula("k(i)"))
        return Written(x.symbol * formula("𝟙"), entry)


def row_blocks(rows: int, columns: int, multiple_of: int = 1) -> Iterator[slice]:
    """Slices that cut a tall matrix into blocks which fit the processor's cache."""
    height = max(BLOCK_ENTRIES // max(columns, 1), 256)
    height += -height % multiple_of
    return (slice(start, min(start + height, rows)) for start in range(0, rows, height))
