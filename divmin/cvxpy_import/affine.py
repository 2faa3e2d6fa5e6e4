"""The table of cvxpy's affine atoms, each as a linear map of what the walk finds in its arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Protocol

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.cvxpy_compat import (
    Atom,
    Concatenate,
    DivExpression,
    Hstack,
    NegExpression,
    Promote,
    Vstack,
    Wrap,
    diag_mat,
    diag_vec,
    index,
    special_index,
)
from divmin.cvxpy_import.graph import varies
from divmin.cvxpy_import.maps import AtomMatrix, Inner, MatrixProduct, jacobian, operation, selections
from divmin.cvxpy_import.names import Names, is_short_and_named, value_of
from divmin.cvxpy_import.readings import refusal_of
from divmin.expressions import Affine, Constant, Data, Diagonal, Repeat, RowSums, Summand
from divmin.expressions.collapsing import collapsed
from divmin.expressions.folding import Origin


class Walker(Protocol):
    """What these rules need of the walk that applies them."""

    names: Names

    def __call__(self, expression: cp.Expression) -> Affine: ...

    def addends(self, total: cp.Expression) -> list[cp.Expression]: ...


def _sum(walk: Walker, atom: cp.Expression) -> Affine:
    return _collected(Affine.sum(atom.size, (walk(_spread(arg, atom.shape)) for arg in walk.addends(atom))))


def difference(walk: Walker, a: cp.Expression, b: cp.Expression) -> Affine:
    """a − b. cvxpy's own would copy the arguments of a sum, which the walk may know already as a whole."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    return collapsed(_collected(walk(_spread(a, shape)) - walk(_spread(b, shape))))


def _collected(affine: Affine) -> Affine:
    """With several selections from one variable joined into one matrix, as in x[1:] − x[:-1]."""
    joined = []
    replaced: set[Summand] = set()
    for x in affine.variables if affine.size > 1 else ():
        own = (s for s in affine.coefficient(x).summands if s.maps)
        mine = tuple(s for s in own if all(isinstance(A, AtomMatrix) for A in s.maps))
        if len(mine) > 1:
            matrix = sparse.csr_array(Affine(affine.size, mine).matrix(x))
            D = AtomMatrix(Data("D", matrix, origin=Origin(mine, affine.size)))
            joined.append(Summand(x, (D,)))
            replaced.update(mine)
    return Affine(affine.size, (*joined[::-1], *(s for s in affine.summands if s not in replaced)))


def _spread(expression: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
    return expression if expression.size == prod(shape) else cp.broadcast_to(expression, shape)


def _factors(atom: cp.Expression) -> tuple[cp.Expression, cp.Expression, bool]:
    """The constant factor, the other one, and whether the constant stands first."""
    a, b = atom.args
    if varies(a) and varies(b):
        raise refusal_of(atom, " of two expressions that both have variables")
    return (b, a, False) if varies(a) else (a, b, True)


def _scaled(walk: Walker, weights: Constant, x: cp.Expression, shape: tuple[int, ...]) -> Affine:
    x = _spread(x, shape)
    if not weights.is_scalar and isinstance(x, Promote | cp.broadcast_to) and x.args[0].size == 1:
        return walk(x.args[0]).through(Inner(weights, x.size).T)
    return walk(x).through(Diagonal(weights, x.size))


def _multiply(walk: Walker, atom: cp.Expression) -> Affine:
    constant, x, _ = _factors(atom)
    return _scaled(
        walk,
        walk.names.vector(_spread(constant, atom.shape), "afgh" if atom.ndim > 1 else "wav"),
        x,
        atom.shape,
    )


def _divide(walk: Walker, atom: cp.Expression) -> Affine:
    x, divisor = atom.args
    weights = walk.names.vector(_spread(divisor, atom.shape), "wavc")
    if not weights.is_parametric and not np.all(weights.value):
        raise refusal_of(atom, " by 0")
    return _scaled(walk, weights.reciprocal, x, atom.shape)


def _matmul(walk: Walker, atom: cp.Expression) -> Affine:
    constant, x, first = _factors(atom)
    if max(constant.ndim, x.ndim) > 2:
        return walk(_by_entries(*atom.args)) if walk.names.is_parametric(constant) else _linear(walk, atom)
    if walk.names.is_root(constant):
        return walk(x).through(walk.names.matrix(constant))
    if constant.size == 1:
        return _scaled(walk, walk.names.vector(constant, "cwav"), x, x.shape)
    if first and (regrouped := _regrouped(constant, x)) is not None:
        return walk(regrouped)
    if atom.size == 1:
        return _total(walk(x), walk.names.vector(constant, "cawv"))
    if x.size == 1:
        return _scaled(walk, walk.names.vector(constant, "cawv"), cp.promote(cp.sum(x), atom.shape), atom.shape)
    if constant.ndim == 2:
        A = walk.names.matrix(constant) if first else walk.names.matrix(constant).T
    elif walk.names.is_ones(constant):
        return walk(cp.sum(x.args[0], int(first)) if _is_transpose(x) else cp.sum(x, int(not first)))
    else:
        A = walk.names.matrix(cp.reshape(constant, (constant.size, 1), order="C"), "avwc").T
    width = x.size // A.shape[1]
    return walk(x).through(A if width == 1 else MatrixProduct(A, width, not first))


def _regrouped(constant: cp.Expression, x: cp.Expression) -> cp.Expression | None:
    """(γA)x as γ(Ax), and (AB)x as A(Bx), so that the user's names survive."""
    match constant if is_short_and_named(constant) else None:
        case NegExpression(args=[A]):
            return -(A @ x)
        case cp.multiply(args=[Promote(args=[factor]), A] | [A, Promote(args=[factor])]):
            return cp.multiply(factor, A @ x)
        case DivExpression(args=[A, Promote(args=[divisor])]):
            return (A @ x) / divisor
        case cp.MulExpression(args=[A, B]) if type(constant) is cp.MulExpression and x.ndim == 1:
            if B.ndim == 2:
                return A @ (B @ x)
            return B @ ((A.args[0] if _is_transpose(A) else A.T) @ x) if A.ndim == 2 else None
    return None


def _by_entries(a: cp.Expression, b: cp.Expression) -> cp.Expression:
    """a @ b as Σₖ aᵢₖbₖⱼ, for stacks of matrices. A vector is a row on the left, and a column on the right."""
    left = (*a.shape, 1) if a.ndim > 1 else (1, a.size, 1)
    right = (*b.shape[:-2], 1, *b.shape[-2:]) if b.ndim > 1 else (1, b.size, 1)
    shape = np.broadcast_shapes(left, right)
    a, b = (_spread(cp.reshape(x, own, order="C"), shape) for x, own in ((a, left), (b, right)))
    return cp.sum(cp.multiply(*(cp.reshape(x, shape, order="C") for x in (a, b))), axis=len(shape) - 2)


def _is_transpose(x: cp.Expression) -> bool:
    return isinstance(x, cp.transpose) and x.ndim == 2 and tuple(x.axes or ()) != (0, 1)


def _total(x: Affine, weights: Constant) -> Affine:
    if weights.is_scalar:
        return (x if x.size == 1 else x.through(RowSums(1, x.size))).through(Diagonal(weights, 1))
    return x.through(Inner(weights, x.size))


def _add_up(walk: Walker, atom: cp.Expression) -> Affine:
    (x,) = atom.args
    if atom.size == x.size:
        return walk(x)
    if atom.size > 1:
        return _linear(walk, atom)
    if type(x) is cp.multiply and all(arg.shape == x.shape for arg in x.args):
        constant, other, _ = _factors(x)
        return _total(walk(other), walk.names.vector(constant, "cawv"))
    return walk(x).through(RowSums(1, x.size))


def _linear(walk: Walker, atom: cp.Expression) -> Affine:
    """Any other atom that is linear in one argument, through its matrix."""
    position = int(len(atom.args) == 2 and _factors(atom)[2])
    args = [arg if k == position else cp.Constant(value_of(arg)) for k, arg in enumerate(atom.args)]
    return walk(atom.args[position]).through(operation("S", jacobian(atom, args, position), atom))


def _trace(walk: Walker, atom: cp.Expression) -> Affine:
    (X,) = atom.args
    if X.ndim > 2:
        return _linear(walk, atom)
    return _total(walk(X), walk.names.vector(cp.Constant(np.eye(X.shape[0])), "c"))


def _kron(walk: Walker, atom: cp.Expression) -> Affine:
    constant, x, first = _factors(atom)
    if not walk.names.is_parametric(constant):
        return _linear(walk, atom)
    a, b = atom.args
    rows, columns = np.indices(atom.shape)
    return walk(
        cp.multiply(a[rows // b.shape[0], columns // b.shape[1]], b[rows % b.shape[0], columns % b.shape[1]])
    )


def _convolve(walk: Walker, atom: cp.Expression) -> Affine:
    constant, x, _ = _factors(atom)
    if not walk.names.is_parametric(constant):
        return _linear(walk, atom)
    lags = np.subtract.outer(np.arange(atom.size), np.arange(x.size))
    padded = cp.hstack([cp.vec(constant, order="C"), np.zeros(1)])
    return walk(
        padded[np.where((lags >= 0) & (lags < constant.size), lags, constant.size)] @ cp.vec(x, order="C")
    )


def _select(walk: Walker, atom: cp.Expression) -> Affine:
    first = atom.args[0]
    if _is_transpose(atom) and isinstance(first, cp.Variable) and first.is_symmetric():
        return walk(first)
    parts = []
    for arg, E in zip(atom.args, selections(atom), strict=True):
        x = walk(arg)
        if not x.summands:
            continue
        if E.shape[0] == E.shape[1] == E.nnz and E.diagonal().all():
            parts.append(x)
        elif arg.size == 1 and E.nnz == atom.size:
            parts.append(x.through(Repeat(1, atom.size)))
        else:
            parts.append(_moved(x, operation("E", E, atom)))
    return _collected(Affine.sum(atom.size, parts))


def _moved(x: Affine, E: AtomMatrix) -> Affine:
    """Ex. After a matrix that has no usual notation, E is taken into that matrix."""
    summands = []
    for s in x.through(E).summands:
        match s.maps:
            case (_,) if (
                isinstance(s.leaf, Constant)
                and s.leaf.is_scalar
                and sparse.csr_array(E.matrix).nnz == E.shape[0]
            ):
                s = replace(s, maps=())
            case (*earlier, AtomMatrix(forward=None) as inner, _):
                is_rounded = isinstance(inner.entries, Data) and inner.entries.origin
                origin = Origin([Summand(s.leaf, (inner, E))], E.shape[0]) if is_rounded else None
                product = AtomMatrix(Data(inner.entries.formula.text, E.matrix @ inner.matrix, origin=origin))
                s = replace(s, maps=(*earlier, product))
        summands.append(s)
    return Affine(E.shape[0], tuple(summands))


def _same(walk: Walker, atom: cp.Expression) -> Affine:
    return walk(atom.args[0])


_SELECTIONS = (
    index, special_index, cp.transpose, cp.reshape, Promote, cp.broadcast_to, Hstack,
    Vstack, Concatenate, diag_vec, diag_mat, cp.upper_tri,
)  # fmt: skip
AFFINE_ATOMS: dict[type, Callable[[Walker, Atom], Affine]] = {
    cp.AddExpression: _sum,
    NegExpression: lambda walk, atom: -_same(walk, atom),
    cp.multiply: _multiply,
    DivExpression: _divide,
    cp.MulExpression: _matmul,
    cp.Sum: _add_up,
    cp.Trace: _trace,
    cp.cumsum: _linear,
    cp.kron: _kron,
    cp.conv: _convolve,
    cp.convolve: _convolve,
    cp.imag: lambda walk, atom: replace(_same(walk, atom), summands=()),
    **dict.fromkeys((cp.real, cp.conj, *Wrap.__subclasses__()), _same),
    **dict.fromkeys(_SELECTIONS, _select),
}
