"""Linear maps. Each acts on NumPy vectors, on cvxpy expressions and on formulas, and knows its adjoint."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions.algebra import scalar_and_array
from divmin.expressions.arrays import Chain, inner, matmul, outer, quadratic_form
from divmin.expressions.formula import Formula, Index, Indices, squeezed
from divmin.expressions.leaves import ONE, Constant
from divmin.expressions.passes import absolute_product, tall_product
from divmin.expressions.phrases import Alias
from divmin.expressions.products import products_of
from divmin.expressions.series import family, over
from divmin.expressions.storage import Array, DenseOrSparse, is_sparse
from divmin.expressions.summation import weighted_sum
from divmin.expressions.symbols import ones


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
    def matrix(self) -> DenseOrSparse:
        """A as a dense or sparse matrix, which is a view wherever A is stored as one."""

    @abstractmethod
    def conic(self, x: cp.Expression) -> cp.Expression: ...

    @abstractmethod
    def notation(self, x: Formula) -> Formula:
        """The image, in the shape that is natural to it. The argument may come in any shape of its size."""

    def __call__(self, x: Array) -> Array:
        return self.matrix @ x

    @property
    def operator(self) -> Any:
        """The matrix, or something that multiplies as it does and is smaller."""
        return self.matrix

    def magnitude(self, x: Array) -> Array:
        """|A| x: the size of Ax if nothing cancels."""
        return abs(self.matrix) @ x

    def pieces(self, x: Array, absolute: bool = False) -> Iterator[tuple[slice, Array]]:
        """Ax, or |A|x, in consecutive runs. A map whose image is a whole table never holds all of it."""
        yield slice(None), self.magnitude(x) if absolute else self(x)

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
    def matrix(self) -> DenseOrSparse:
        return sparse.diags_array(np.broadcast_to(self.weights.value, self.size), format="csr")

    def __call__(self, x: Array) -> Array:
        return self.weights.value * x

    def magnitude(self, x: Array) -> Array:
        return abs(self.weights.value) * x

    def conic(self, x: cp.Expression) -> cp.Expression:
        return cp.multiply(self.weights.expression, x)

    def notation(self, x: Formula) -> Formula:
        w = self.weights.formula
        shape = max(x.shape, w.shape, key=len)
        return w.reshaped(shape) * x.reshaped(shape)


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
    def matrix(self) -> DenseOrSparse:
        return self.entries.value.T if self.transposed else self.entries.value

    @property
    def stored(self) -> int:
        return self.shape[0] * self.shape[1] if self.entries.is_parametric else self.entries.value.size

    @property
    def is_plain(self) -> bool:
        return not self.entries.is_parametric

    def __call__(self, x: Array) -> Array:
        products = products_of(self.entries)
        return products.image(self.transposed, x, self._product) if products else self._product(x)

    def _product(self, x: Array) -> Array:
        A = self.matrix
        return weighted_sum(A.T, x) if A.shape[0] < A.shape[1] else tall_product(A, x)

    def magnitude(self, x: Array) -> Array:
        A, products = self.matrix, products_of(self.entries)
        if is_sparse(A):
            return (A if A.data.min(initial=0) >= 0 else abs(A)) @ x
        if products and products.is_nonnegative:
            return self(x)
        image, is_nonnegative = absolute_product(A, x)
        if products:
            products.is_nonnegative = is_nonnegative
        return image

    def conic(self, x: cp.Expression) -> cp.Expression:
        return (self.entries.expression.T if self.transposed else self.entries.expression) @ x

    @property
    def formula(self) -> Formula:
        return self.entries.formula.T if self.transposed else self.entries.formula

    def notation(self, x: Formula) -> Formula:
        (rows, columns), x = self.shape, x.reshaped(self.shape[1:])
        if columns == 1:
            return self.formula * x
        return inner(self.formula, x) if rows == 1 else matmul(self.formula, x)


@dataclass(frozen=True, eq=False)
class Root(Matrix):
    """A matrix R with RᵀR = P, for which ‖Rx‖² is printed as xᵀPx."""

    square: Constant = ONE

    @property
    def is_plain(self) -> bool:
        """R is rounded and P is not, so a proof must be able to find P."""
        return False

    def notation(self, x: Formula) -> Formula:
        image = super().notation(x)
        if self.transposed:
            scalar, rooted = scalar_and_array(x)
            chain = rooted.shown if isinstance(rooted, Alias) else rooted
            is_squared = isinstance(chain, Chain) and chain.factors[0] == self.entries.formula
            return scalar * matmul(self.square.formula, *chain.children[1:]) if is_squared else image
        return Alias(image, image, quadratic_form(x.reshaped(self.shape[1:]), self.square.formula))


@dataclass(frozen=True, eq=False)
class Features(Matrix):
    """The matrix with rows ψᵢ. It maps φ to the scores ⟨φ, ψᵢ⟩, and its transpose maps p to Σ pᵢψᵢ."""

    @property
    def is_plain(self) -> bool:
        """The features of a density are computed again on every new set of points."""
        return False

    def row(self, at: Indices) -> Formula:
        return self.entries.formula.at(*at)

    def notation(self, x: Formula) -> Formula:
        points, width = self.shape[::-1] if self.transposed else self.shape
        i = x.indices(squeezed((points,)))
        if self.transposed:
            return over(i, x.entry(i) * self.row(i))
        return family(i, inner(x.reshaped(self.row(i).shape), self.row(i)))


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
    def matrix(self) -> DenseOrSparse:
        starts = np.arange(0, self.size + 1, self.size // self.rows)
        return sparse.csr_array((np.ones(self.size), np.arange(self.size), starts), shape=self.shape)

    def table(self, x: Array) -> Array:
        is_whole = isinstance(x, np.ndarray) and x.shape == (self.size,)
        return (x if is_whole else np.broadcast_to(x, self.size)).reshape(self.rows, -1)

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

    @property
    def indices(self) -> tuple[Indices, Indices]:
        """The index of a row and the index within it. Each is empty if it would take only one value."""
        width = self.size // self.rows
        row = (Index("i" if width == 1 else "k", self.rows),) if self.rows > 1 else ()
        return row, (Index("i", width),) if width > 1 else ()

    def indices_of(self, x: Formula) -> tuple[Indices, Indices]:
        """The same, but a single row, or rows of single entries, keep the shape of x."""
        if self.rows not in (1, self.size) or len(x.shape) < 2:
            return self.indices
        return ((), x.indices()) if self.rows == 1 else (x.indices(), ())

    def notation(self, x: Formula) -> Formula:
        row, within = self.indices_of(x)
        return family(row, over(within, x.entry(row + within)))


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
    def matrix(self) -> DenseOrSparse:
        return self.T.matrix.T

    def __call__(self, x: Array) -> Array:
        return np.repeat(x, self.size // self.rows)

    def pieces(self, x: Array, absolute: bool = False) -> Iterator[tuple[slice, Array]]:
        yield slice(None), np.broadcast_to(x, self.size) if self.rows == 1 else self(x)

    def magnitude(self, x: Array) -> Array:
        return self(x)

    def conic(self, x: cp.Expression) -> cp.Expression:
        if self.rows == 1:
            return cp.promote(x[0] if x.shape else x, (self.size,))
        return cp.Constant(self.matrix, name="repeat") @ x

    def notation(self, x: Formula) -> Formula:
        return outer(x.reshaped((self.rows,)), ones((self.size // self.rows,)))
