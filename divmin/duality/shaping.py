"""cvxpy expressions in the user's shapes. Functions emit flat vectors, and this undoes the flattening."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import (
    DivExpression,
    Elementwise,
    Equality,
    ExpressionOrConstraint,
    Inequality,
    NegExpression,
    Promote,
    index,
    stored_name,
)
from divmin.expressions import Data, Shape
from divmin.expressions.formula import squeezed

_ENTRYWISE = (Elementwise, cp.AddExpression, NegExpression, cp.multiply, DivExpression, Equality, Inequality)
# These give the same number for any arrangement of the entries.
_OF_ALL_ENTRIES = (cp.Sum, cp.max, cp.log_sum_exp, cp.quad_over_lin)


class Shaper:
    """Moves each row-by-row reshape towards the leaves, where it cancels or is applied to a constant."""

    def __init__(self, tables: Iterable[Data] = ()) -> None:
        """The ``tables`` are constants with several axes, of which those that are held flat get them back."""
        # Each node is held beside its result, so that its id is not used again.
        self._done: dict[int, tuple[ExpressionOrConstraint, ExpressionOrConstraint]] = {}
        self._constants: dict[tuple[int, Shape], cp.Constant] = {}
        for table in tables:
            if table.shape and not table.is_parametric and np.shape(table.source) == (prod(table.shape),):
                self._done[id(table.expression)] = (
                    table.expression,
                    self._in_shape(table.expression, table.shape),
                )

    def __call__(self, node: ExpressionOrConstraint) -> ExpressionOrConstraint:
        """An expression or a constraint that means the same. An expression keeps its shape."""
        natural = self._natural(node)
        return natural if isinstance(node, cp.Constraint) else self._in_shape(natural, node.shape)

    def _natural(self, node: ExpressionOrConstraint) -> ExpressionOrConstraint:
        """The same entries, row by row, in the shape that needs the fewest reshapes."""
        if id(node) not in self._done:
            self._done[id(node)] = node, self._rewritten(node) if node.args else node
        return self._done[id(node)][1]

    def _rewritten(self, node: ExpressionOrConstraint) -> ExpressionOrConstraint:
        if isinstance(node, cp.reshape) and (node.order == "C" or node.shape == node.args[0].shape):
            return self._natural(node.args[0])
        args = [self._natural(arg) for arg in node.args]
        if isinstance(node, Promote):
            return cp.promote(self._in_shape(args[0], ()), node.shape) if node.size > 1 else args[0]
        if isinstance(node, _ENTRYWISE) and all(arg.size in (1, node.size) for arg in args):
            return self._entrywise(node, args)
        if node.size == 1 == args[0].size and isinstance(node, cp.Sum | index):
            return args[0]
        if isinstance(node, _OF_ALL_ENTRIES) and node.axis is None:
            if isinstance(node, cp.Sum):
                return cp.sum(args[0])
            return node.copy([args[0], *map(self, node.args[1:])]) if not node.keepdims else self._copied(node)
        if type(node) is cp.MulExpression and node.args[0].ndim == node.args[1].ndim == 1:
            shape = _natural_shape(args)
            left, right = (self._in_shape(arg, shape) for arg in args)
            if not shape:
                return left * right
            return left @ right if len(shape) == 1 else cp.sum(cp.multiply(left, right))
        return self._copied(node)

    def _entrywise(self, node: ExpressionOrConstraint, args: list[cp.Expression]) -> ExpressionOrConstraint:
        shape = _natural_shape([arg for arg in args if arg.size == node.size])
        return _with_args(node, [self._in_shape(arg, shape if arg.size == node.size else ()) for arg in args])

    def _copied(self, node: ExpressionOrConstraint) -> ExpressionOrConstraint:
        return _with_args(node, [self(arg) for arg in node.args])

    def _in_shape(self, x: cp.Expression, shape: Shape) -> cp.Expression:
        if x.shape == shape:
            return x
        if isinstance(x, Promote):
            return cp.promote(x.args[0], shape)
        if type(x) is cp.Constant and isinstance(x.value, np.ndarray):
            if (id(x), shape) not in self._constants:
                self._constants[id(x), shape] = cp.Constant(x.value.reshape(shape), name=stored_name(x))
                self._done.setdefault(id(x), (x, x))
            return self._constants[id(x), shape]
        if isinstance(x, _ENTRYWISE) and x.ndim == 1 < len(squeezed(shape)):
            return x.copy([self._in_shape(arg, shape if arg.size == x.size else ()) for arg in x.args])
        if isinstance(x, NegExpression):
            return -self._in_shape(x.args[0], shape)
        if isinstance(x, index) and not shape and x.args[0].ndim == 1:
            return x.args[0][int(x.key[0].start)]
        return cp.reshape(x, shape, order="C")


def _with_args(node: ExpressionOrConstraint, args: list[cp.Expression]) -> ExpressionOrConstraint:
    """A copy with these arguments, or the node itself if they are its own."""
    return node if all(new is old for new, old in zip(args, node.args, strict=True)) else node.copy(args)


def _natural_shape(args: list[cp.Expression]) -> Shape:
    """The shape of the argument that is least free to take another: one with variables, and many axes."""

    def claim(arg: cp.Expression) -> tuple[bool, int]:
        is_fixed = not isinstance(arg, Promote | cp.Constant)
        return is_fixed, arg.ndim if prod(arg.shape) > 1 else -arg.ndim

    return max(args, key=claim).shape
