"""The linear maps of cvxpy's affine atoms, on arrays that are held flat, row by row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import attrgetter, itemgetter, methodcaller, mul
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.cvxpy_compat import Atom, diag_mat, diag_vec, index, special_index
from divmin.cvxpy_import.readings import refusal_of
from divmin.expressions import (
    Array,
    Constant,
    Data,
    Formula,
    LinearMap,
    Matrix,
    Shape,
    dense,
    inner,
    matmul,
    outer,
)
from divmin.expressions.formula import squeezed
from divmin.expressions.operations import diagonal
from divmin.expressions.selection import selected, unit_array, unit_columns
from divmin.expressions.symbols import ones
from divmin.expressions.tables import repeated

# A linear atom's gradient gives its value back to rounding. A larger share than this is a wrong gradient.
GRADIENT_ERROR = 1e-9


@dataclass(frozen=True, eq=False)
class Inner(LinearMap):
    """x ↦ ⟨c, x⟩, whose adjoint is t ↦ tc."""

    vector: Constant
    size: int
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return (self.size, 1) if self.transposed else (1, self.size)

    @property
    def is_plain(self) -> bool:
        return not self.vector.is_parametric

    @property
    def T(self) -> Inner:
        return replace(self, transposed=not self.transposed)

    @property
    def matrix(self) -> Any:
        return self.vector.value.reshape(self.shape)

    def conic(self, x: cp.Expression) -> cp.Expression:
        if self.transposed:
            return x[0] * self.vector.expression
        return cp.reshape(self.vector.expression @ x, 1, order="C")

    def notation(self, x: Formula) -> Formula:
        c = self.vector.formula
        return x * c if self.transposed else inner(c, x)


@dataclass(frozen=True, eq=False)
class MatrixProduct(LinearMap):
    """X ↦ AX, where X has ``width`` columns; or, ``from_right``, X ↦ XAᵀ, where X has that many rows."""

    factor: Matrix
    width: int
    from_right: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.factor.shape[0] * self.width, self.factor.shape[1] * self.width

    @property
    def is_plain(self) -> bool:
        return self.factor.is_plain

    @property
    def T(self) -> MatrixProduct:
        return replace(self, factor=self.factor.T)

    @property
    def matrix(self) -> Any:
        factors = sparse.csr_array(self.factor.matrix), sparse.eye_array(self.width)
        return sparse.kron(*(factors[::-1] if self.from_right else factors), format="csr")

    @property
    def stored(self) -> int:
        return self.factor.stored * self.width

    def __call__(self, x: Array) -> Array:
        return self._applied(self.factor.matrix, x)

    def magnitude(self, x: Array) -> Array:
        return self._applied(abs(self.factor.matrix), x)

    def conic(self, x: cp.Expression) -> cp.Expression:
        A, inner = self.factor.entries.expression, self.factor.shape[1]
        A = A.T if self.factor.transposed != self.from_right else A
        X = cp.reshape(x, (self.width, inner) if self.from_right else (inner, self.width), order="C")
        return cp.reshape(X @ A if self.from_right else A @ X, self.shape[0], order="C")

    def notation(self, x: Formula) -> Formula:
        (rows, columns), A = self.factor.shape, self.factor.formula
        if self.from_right:
            X = x.reshaped((self.width, columns))
            return outer(X, A) if columns == 1 else matmul(X, A.T)
        X = x.reshaped((columns, self.width))
        return outer(A, X) if columns == 1 else matmul(X.T, A) if rows == 1 else matmul(A, X)

    def _applied(self, A: Any, x: Array) -> Array:
        return (
            (A @ x.reshape(self.width, -1).T).T.ravel()
            if self.from_right
            else (A @ x.reshape(-1, self.width)).ravel()
        )


class Spelling(NamedTuple):
    """A map as a function of a formula of this shape, and of a cvxpy expression if an atom says it."""

    written: Callable[[Formula], Formula]
    shape: tuple[int, ...]
    atom: Callable[[cp.Expression], cp.Expression] | None = None


@dataclass(frozen=True, eq=False)
class AtomMatrix(Matrix):
    """A sparse matrix that selects, moves or adds entries, with the usual spelling of it and of its adjoint."""

    forward: Spelling | None = None
    backward: Spelling | None = None
    # The shapes of the argument and of the atom.
    shapes: tuple[Shape, Shape] | None = None

    @property
    def spelling(self) -> Spelling | None:
        return self.backward if self.transposed else self.forward

    def conic(self, x: cp.Expression) -> cp.Expression:
        spelling = self.spelling
        if not spelling or not spelling.atom:
            return super().conic(x)
        image = spelling.atom(x if x.shape == spelling.shape else cp.reshape(x, spelling.shape, order="C"))
        return image if image.shape == self.shape[:1] else cp.reshape(image, self.shape[0], order="C")

    def notation(self, x: Formula) -> Formula:
        if spelling := self.spelling:
            return spelling.written(x.reshaped(spelling.shape))
        image = super().notation(x)
        return image.reshaped(self.shapes[not self.transposed]) if self.shapes else image


def operation(label: str, matrix: Any, atom: Atom) -> AtomMatrix:
    """The matrix of an atom, spelt as the atom where there is a usual way to write it and its adjoint."""
    before, after = atom.args[0].shape, atom.shape
    spellings: tuple[Spelling, ...] = ()
    if isinstance(atom, cp.transpose) and atom.ndim == 2:
        spellings = tuple(Spelling(attrgetter("T"), shape, cp.transpose) for shape in (before, after))
    elif isinstance(atom, diag_vec | diag_mat) and not atom.k:
        spellings = tuple(Spelling(diagonal, shape, cp.diag) for shape in (before, after))
    elif isinstance(atom, cp.Sum) and len(squeezed(before)) == len(before) == 2:
        axis = int(np.ravel(atom.axis)[0]) % 2
        spellings = (
            Spelling(partial(_summed_along, axis), before, methodcaller("sum", axis=axis)),
            _repetition(before[axis], axis, prod(after)),
        )
    elif (
        isinstance(atom, cp.broadcast_to)
        and len(squeezed(after)) == len(after) == 2
        and len(squeezed(before)) == 1
    ):
        axis = int(before[-1] == 1)
        spellings = (
            _repetition(after[axis], axis, prod(before)),
            Spelling(partial(_summed_along, axis), after, methodcaller("sum", axis=axis)),
        )
    elif isinstance(atom, index | special_index) and len(before) <= 2 and len(after) <= 1:
        spellings = _indexing(matrix.indices, before)
    forward, backward = spellings or (None, None)
    shapes = (before, after) if prod(before) == matrix.shape[1] else ((matrix.shape[1],), after)
    return AtomMatrix(Data(label, matrix), False, forward, backward, shapes)


def _summed_along(axis: int, X: Formula) -> Formula:
    X = X if axis else X.T
    return matmul(X, ones(X.shape[1:]))


def _repetition(count: int, axis: int, size: int) -> Spelling:
    """x ↦ the matrix with so many rows (axis 0) or columns (axis 1) that are x."""
    return Spelling(partial(_placed, ones((count,)), axis), (size,), partial(repeated, count, axis))


def _placed(pattern: Formula, axis: int, x: Formula) -> Formula:
    """The matrix whose rows (axis 0) or columns (axis 1) are the multiples of x that the pattern gives."""
    return outer(x, pattern) if axis else outer(pattern, x)


def _indexing(chosen: Array, shape: Shape) -> tuple[Spelling, ...]:
    """The spellings of one entry, run, column or row. Their adjoints put it back by a unit vector e."""
    k, size = int(chosen[0]), prod(shape)
    if chosen.size == 1:
        place = tuple(map(int, np.unravel_index(k, squeezed(shape) or (1,))))
        entry = Spelling(partial(selected, place, shape), (size,), itemgetter(slice(k, k + 1)))
        return entry, Spelling(partial(mul, unit_array(place, shape)), ())
    if len(shape) == 1 and np.array_equal(chosen, np.arange(k, k + chosen.size)):
        run = slice(k, k + chosen.size if k + chosen.size < size else None)
        part = Spelling(partial(selected, (run,), shape), shape, itemgetter(run))
        return part, Spelling(partial(matmul, unit_columns(run, size)), (chosen.size,))
    if len(squeezed(shape)) == 2:
        i, j = divmod(k, shape[1])
        lines = i * shape[1] + np.arange(shape[1]), np.arange(j, size, shape[1])
        keys: list[tuple[int | slice, ...]] = [(i, slice(None)), (slice(None), j)]
        for axis, key in enumerate(keys):
            if np.array_equal(chosen, lines[axis]):
                unit = unit_array(((i, j)[axis],), (shape[axis],))
                line = Spelling(partial(selected, key, shape), shape, itemgetter(key))
                return line, Spelling(partial(_placed, unit, axis), (chosen.size,))
    return ()


def selections(atom: cp.Expression) -> list[Any]:
    """For an atom that only moves entries, the matrix of each argument. It is read off numbered entries."""
    ends = np.cumsum([0, *(arg.size for arg in atom.args)])
    numbered = [
        1.0 + start + np.arange(arg.size).reshape(arg.shape)
        for arg, start in zip(atom.args, ends, strict=False)
    ]
    moved = atom.numeric(numbered)
    origins = np.ravel(dense(moved)).astype(int) - 1
    matrices = []
    for start, end in zip(ends, ends[1:], strict=False):
        rows = np.flatnonzero((start <= origins) & (origins < end))
        entries = np.ones(rows.size), origins[rows] - start, np.searchsorted(rows, np.arange(atom.size + 1))
        matrices.append(sparse.csr_array(entries, (atom.size, end - start)))
    return matrices


def jacobian(atom: cp.Expression, args: list[cp.Expression], position: int) -> Any:
    """The matrix of an atom that is linear in one argument. cvxpy's gradient runs column by column.

    Both sides would share a wrong matrix, and their gap would close, so it is tried against the atom's value.
    """
    shape = args[position].shape
    x = cp.Variable(shape, value=np.random.default_rng(0).standard_normal(shape))
    image = atom.copy([*args[:position], x, *args[position + 1 :]])
    gradient = image.grad[x]
    gradient = sparse.csr_array(
        gradient if sparse.issparse(gradient) else np.reshape(gradient, (x.size, atom.size))
    )
    rows, columns = (np.arange(each.size).reshape(each.shape, order="F").ravel() for each in (atom, x))
    matrix, probe = sparse.csr_array(gradient.T)[rows][:, columns], np.ravel(x.value)
    if np.any(abs(matrix @ probe - np.ravel(dense(image.value))) > GRADIENT_ERROR * (abs(matrix) @ abs(probe))):
        raise refusal_of(atom, " here, because cvxpy's gradient of it disagrees with its value")
    return matrix
