"""The walk over an expression. What is not affine gives way to a new variable t, to be dealt with later."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import binary_operators, concatenate, diag, index, promote, wraps
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from scipy import sparse

from divmin.conversion.atoms import read
from divmin.conversion.maps import Inner, Operation, Product, jacobian, operation, selections
from divmin.conversion.names import Names, given_name, value_of
from divmin.conversion.readings import Part, Reading, refused
from divmin.linear import Affine, Diagonal, Repeat, RowSums, Summand
from divmin.symbols import Constant, Data, Variable


class Pending(NamedTuple):
    """A variable t that must be at least the convex atom, or at most the concave one."""

    level: Variable
    shape: tuple[int, ...]
    reading: Reading

    def parts(self, walk: Walk, level: Affine) -> Sequence[Part]:
        """What says so, with ``level`` in place of t."""
        return self.reading.bounded(walk.alias(level.times(self.reading.sign), self.shape))


class Walk:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.leaves: dict[int, Affine] = {}
        self.pending: list[Pending] = []
        self._seen: dict[int, tuple[cp.Expression, Affine]] = {}

    def __call__(self, expression: cp.Expression) -> Affine:
        """An affine part that is used twice has the same maps twice, so that its multiples are collected."""
        if id(expression) in self._seen:
            return self._seen[id(expression)][1]
        known, affine = len(self.pending), self._read(expression)
        if len(self.pending) == known:
            self._seen[id(expression)] = expression, affine
        return affine

    def _read(self, expression: cp.Expression) -> Affine:
        if not expression.size:
            return Affine(0)
        if isinstance(expression, cp.Variable):
            return self._leaf(expression)
        if not expression.variables() and not isinstance(expression, NegExpression):
            constant = self.names.vector(expression, "bdhg")
            is_negative = constant.is_literal and constant.value < 0
            return (
                -Affine.of(-constant, expression.size) if is_negative else Affine.of(constant, expression.size)
            )
        match read(expression, self.names):
            case None if rule := AFFINE_ATOMS.get(type(expression)):
                return rule(self, expression)
            case None:
                raise refused(expression)
            case Reading() as reading:
                self.pending.append(Pending(Variable("t", expression.size), expression.shape, reading))
                return Affine.of(self.pending[-1].level)
            case rewritten:
                return self(rewritten)

    def alias(self, affine: Affine, shape: tuple[int, ...]) -> cp.Expression:
        """A cvxpy expression that the walk will read as this affine one."""
        variable = cp.Variable(shape)
        self.leaves[variable.id] = affine
        return variable

    def _leaf(self, variable: cp.Variable) -> Affine:
        """The user's variables are known beforehand, so any other was brought by the graph of an atom."""
        if variable.id not in self.leaves:
            self.leaves[variable.id] = Affine.of(Variable(given_name(variable) or "t", variable.size))
        return self.leaves[variable.id]


def _sum(walk: Walk, atom: cp.Expression) -> Affine:
    return _collected(reduce(Affine.__add__, (walk(_spread(arg, atom.shape)) for arg in atom.args)))


def _collected(affine: Affine) -> Affine:
    """With several selections from one variable joined into one matrix, as in x[1:] − x[:-1]."""
    for x in affine.variables if affine.size > 1 else ():
        own = (s for s in affine.summands if s.leaf is x and s.maps)
        mine = tuple(s for s in own if all(isinstance(A, Operation) for A in s.maps))
        if len(mine) > 1:
            D = Operation(Data("D", sparse.csr_array(Affine(affine.size, mine).matrix(x))))
            affine = Affine(affine.size, (Summand(x, (D,)), *(s for s in affine.summands if s not in mine)))
    return affine


def _spread(expression: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
    return expression if expression.size == np.prod(shape) else cp.broadcast_to(expression, shape)


def _factors(atom: cp.Expression) -> tuple[cp.Expression, cp.Expression, bool]:
    """The constant factor, the other one, and whether the constant stands first."""
    a, b = atom.args
    if a.variables() and b.variables():
        raise refused(atom, " of two expressions that both have variables")
    return (b, a, False) if a.variables() else (a, b, True)


def _scaled(walk: Walk, weights: Constant, x: cp.Expression, shape: tuple[int, ...]) -> Affine:
    x = _spread(x, shape)
    if not weights.is_scalar and isinstance(x, promote.Promote | cp.broadcast_to) and x.args[0].size == 1:
        return walk(x.args[0]).through(Inner(weights, x.size).T)
    return walk(x).through(Diagonal(weights, x.size))


def _multiply(walk: Walk, atom: cp.Expression) -> Affine:
    constant, x, _ = _factors(atom)
    return _scaled(
        walk,
        walk.names.vector(_spread(constant, atom.shape), "afgh" if atom.ndim > 1 else "wav"),
        x,
        atom.shape,
    )


def _divide(walk: Walk, atom: cp.Expression) -> Affine:
    x, divisor = atom.args
    weights = walk.names.vector(_spread(divisor, atom.shape), "wavc")
    if not weights.is_parametric and not np.all(weights.value):
        raise refused(atom, " by 0")
    return _scaled(walk, weights.reciprocal, x, atom.shape)


def _matmul(walk: Walk, atom: cp.Expression) -> Affine:
    constant, x, first = _factors(atom)
    if max(constant.ndim, x.ndim) > 2:
        return _linear(walk, atom)
    if constant.size == 1:
        return _scaled(walk, walk.names.vector(constant, "cwav"), x, x.shape)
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
    return walk(x).through(A if width == 1 else Product(A, width, not first, constant.ndim == 1))


def _is_transpose(x: cp.Expression) -> bool:
    return isinstance(x, cp.transpose) and x.ndim == 2 and tuple(x.axes or ()) != (0, 1)


def _total(x: Affine, weights: Constant) -> Affine:
    if weights.is_scalar:
        return (x if x.size == 1 else x.through(RowSums(1, x.size))).through(Diagonal(weights, 1))
    return x.through(Inner(weights, x.size))


def _add_up(walk: Walk, atom: cp.Expression) -> Affine:
    (x,) = atom.args
    if atom.size == x.size:
        return walk(x)
    if atom.size > 1:
        return _linear(walk, atom)
    if type(x) is cp.multiply and all(arg.shape == x.shape for arg in x.args):
        constant, other, _ = _factors(x)
        return _total(walk(other), walk.names.vector(constant, "cawv"))
    return walk(x).through(RowSums(1, x.size))


def _linear(walk: Walk, atom: cp.Expression) -> Affine:
    """Any other atom that is linear in one argument, through its matrix."""
    position = int(len(atom.args) == 2 and _factors(atom)[2])
    if any(walk.names.is_parametric(arg) for k, arg in enumerate(atom.args) if k != position):
        raise refused(atom, " of more than two dimensions with a Parameter")
    args = [arg if k == position else cp.Constant(value_of(arg)) for k, arg in enumerate(atom.args)]
    return walk(atom.args[position]).through(operation("S", jacobian(atom, args, position), atom))


def _trace(walk: Walk, atom: cp.Expression) -> Affine:
    (X,) = atom.args
    if X.ndim > 2:
        return _linear(walk, atom)
    return _total(walk(X), walk.names.vector(cp.Constant(np.eye(X.shape[0])), "c"))


def _kron(walk: Walk, atom: cp.Expression) -> Affine:
    constant, x, first = _factors(atom)
    if not walk.names.is_parametric(constant):
        return _linear(walk, atom)
    a, b = atom.args
    rows, columns = np.indices(atom.shape)
    return walk(
        cp.multiply(a[rows // b.shape[0], columns // b.shape[1]], b[rows % b.shape[0], columns % b.shape[1]])
    )


def _convolve(walk: Walk, atom: cp.Expression) -> Affine:
    constant, x, _ = _factors(atom)
    if not walk.names.is_parametric(constant):
        return _linear(walk, atom)
    lags = np.subtract.outer(np.arange(atom.size), np.arange(x.size))
    padded = cp.hstack([cp.vec(constant, order="C"), np.zeros(1)])
    return walk(
        padded[np.where((lags >= 0) & (lags < constant.size), lags, constant.size)] @ cp.vec(x, order="C")
    )


def _select(walk: Walk, atom: cp.Expression) -> Affine:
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
    return _collected(sum(parts, Affine(atom.size)))


def _moved(x: Affine, E: Operation) -> Affine:
    """Ex. After a matrix that has no usual notation, E is taken into that matrix."""
    summands = []
    for s in x.through(E).summands:
        match s.maps:
            case (_,) if isinstance(s.leaf, Constant) and s.leaf.is_scalar and E.matrix.nnz == E.shape[0]:
                s = replace(s, maps=())
            case (*earlier, Operation(forward=None) as inner, _):
                product = Operation(Data(inner.entries.symbol.text, E.matrix @ inner.matrix))
                s = replace(s, maps=(*earlier, product))
        summands.append(s)
    return Affine(E.shape[0], tuple(summands))


def _same(walk: Walk, atom: cp.Expression) -> Affine:
    return walk(atom.args[0])


_SELECTIONS = (
    index.index, index.special_index, cp.transpose, cp.reshape, promote.Promote, cp.broadcast_to, Hstack,
    Vstack, concatenate.Concatenate, diag.diag_vec, diag.diag_mat, cp.upper_tri,
)  # fmt: skip
AFFINE_ATOMS: dict[type, Callable[[Walk, Any], Affine]] = {
    cp.AddExpression: _sum,
    NegExpression: lambda walk, atom: -_same(walk, atom),
    cp.multiply: _multiply,
    binary_operators.DivExpression: _divide,
    cp.MulExpression: _matmul,
    cp.Sum: _add_up,
    cp.Trace: _trace,
    cp.cumsum: _linear,
    cp.kron: _kron,
    cp.conv: _convolve,
    cp.convolve: _convolve,
    cp.imag: lambda walk, atom: replace(_same(walk, atom), summands=()),
    **dict.fromkeys((cp.real, cp.conj, *wraps.Wrap.__subclasses__()), _same),
    **dict.fromkeys(_SELECTIONS, _select),
}
