"""The linear maps of cvxpy's affine atoms, on arrays that are held flat, row by row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.index import index, special_index
from scipy import sparse

from divmin.cvxpy_import.readings import refused
from divmin.expressions import Array, Constant, Data, LinearMap, Math, Matrix, Written, dense, formula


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

    def notation(self, x: Written) -> Written:
        c = self.vector.symbol
        if self.transposed:
            return Written(x.symbol * c, x.symbol * self.vector.entry)
        product = formula("tr {x:a}" if c.text == "I" else "⟨{c}, {x}⟩", c=c, x=x.symbol)
        return Written(product, product)


@dataclass(frozen=True, eq=False)
class Product(LinearMap):
    """X ↦ AX, where X has ``width`` columns; or, ``from_right``, X ↦ XAᵀ, where X has that many rows.

    If ``by_vector``, A is the row aᵀ of a vector or its transpose, and the row given or taken is a vector.
    """

    factor: Matrix
    width: int
    from_right: bool = False
    by_vector: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.factor.shape[0] * self.width, self.factor.shape[1] * self.width

    @property
    def is_plain(self) -> bool:
        return self.factor.is_plain

    @property
    def T(self) -> Product:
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

    def notation(self, x: Written) -> Written:
        if self.from_right:
            template = "{X:a}{A:a}" if self.factor.transposed else "{X:a}{A:a}ᵀ"
        elif self.by_vector:
            template = "{X:a}ᵀ{A:a}" if self.factor.transposed else "{A:a}{X:a}ᵀ"
        else:
            return self.factor.notation(x)
        return _whole(formula(template, X=x.symbol, A=self.factor.entries.symbol))

    def _applied(self, A: Any, x: Array) -> Array:
        return (
            (A @ x.reshape(self.width, -1).T).T.ravel()
            if self.from_right
            else (A @ x.reshape(-1, self.width)).ravel()
        )


class Spelling(NamedTuple):
    """A map as a template of {x}, or a factor of x; and as a cvxpy atom of an argument of this shape."""

    template: str
    shape: tuple[int, ...] = ()
    atom: Callable[[cp.Expression], cp.Expression] | None = None


@dataclass(frozen=True, eq=False)
class Operation(Matrix):
    """A sparse matrix that selects, moves or adds entries, with the usual spelling of it and of its adjoint."""

    forward: Spelling | None = None
    backward: Spelling | None = None

    @property
    def spelling(self) -> Spelling | None:
        return self.backward if self.transposed else self.forward

    def conic(self, x: cp.Expression) -> cp.Expression:
        spelling = self.spelling
        if not spelling or not spelling.atom:
            return super().conic(x)
        image = spelling.atom(x if x.shape == spelling.shape else cp.reshape(x, spelling.shape, order="C"))
        return image if image.shape == self.shape[:1] else cp.reshape(image, self.shape[0], order="C")

    def notation(self, x: Written) -> Written:
        spelling = self.spelling
        if not spelling:
            return super().notation(x)
        written = formula(spelling.template, x=x.symbol)
        written = written if "{x" in spelling.template else x.symbol * written
        return Written(written, written) if self.shape[0] == 1 else _whole(written)


def operation(label: str, matrix: Any, atom: Any) -> Operation:
    """The matrix of an atom, spelt as the atom where there is a usual way to write it and its adjoint."""
    before, after, entries = atom.args[0].shape, atom.shape, Data(label, matrix)
    if isinstance(atom, cp.transpose) and atom.ndim == 2:
        return Operation(
            entries, False, *(Spelling("{x:a}ᵀ", shape, cp.transpose) for shape in (before, after))
        )
    if isinstance(atom, diag_vec | diag_mat) and not atom.k:
        spellings = (
            Spelling("Diag({x})" if len(shape) == 1 else "diag({x})", shape, cp.diag)
            for shape in (before, after)
        )
        return Operation(entries, False, *spellings)
    if isinstance(atom, cp.Sum) and len(before) == 2:
        summed, spread = ("{x:a}𝟙", "{x:a}𝟙ᵀ") if atom.axis else ("{x:a}ᵀ𝟙", "𝟙{x:a}ᵀ")
        return Operation(
            entries, False, Spelling(summed, before, partial(_summed, axis=atom.axis)), Spelling(spread)
        )
    if isinstance(atom, index | special_index) and len(before) <= 2 and len(after) <= 1:
        return Operation(entries, False, *_indexing(matrix.indices, atom.args[0]))
    return Operation(entries)


def _indexing(chosen: Array, source: cp.Expression) -> tuple[Spelling, ...]:
    """The spellings of one entry, one column or one row. Their adjoints put it back by a unit vector e."""
    x, shape, k = "{x:a}" if isinstance(source, cp.Variable) else "({x})", source.shape, int(chosen[0])
    if chosen.size == 1:
        place = ", ".join(map(str, np.unravel_index(k, shape)))
        return Spelling(f"{x}[{place}]", (source.size,), itemgetter(slice(k, k + 1))), Spelling(f"e[{place}]")
    if source.ndim == 2:
        i, j = divmod(k, shape[1])
        if np.array_equal(chosen, np.arange(j, source.size, shape[1])):
            return Spelling(f"{x}[:, {j}]", shape, itemgetter((slice(None), j))), Spelling(f"e[{j}]ᵀ")
        if np.array_equal(chosen, i * shape[1] + np.arange(shape[1])):
            return Spelling(f"{x}[{i}, :]", shape, itemgetter(i)), Spelling(f"e[{i}] {{x:a}}ᵀ")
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
    if np.any(abs(matrix @ probe - np.ravel(dense(image.value))) > 1e-9 * (abs(matrix) @ abs(probe))):
        raise refused(atom, " here, because cvxpy's gradient of it disagrees with its value")
    return matrix


def _summed(x: cp.Expression, axis: int) -> cp.Expression:
    return cp.sum(x, axis)


def _whole(x: Math) -> Written:
    return Written(x, formula("({x})ᵢ", x=x))
