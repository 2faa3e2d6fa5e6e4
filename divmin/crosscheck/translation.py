"""A part of the derived dual, rewritten in the candidate's variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.crosscheck import accuracy
from divmin.crosscheck.compare import Comparison
from divmin.crosscheck.program import DualPart
from divmin.crosscheck.trees import Array, Node
from divmin.crosscheck.wording import Wording
from divmin.cvxpy_compat import kind


@dataclass(frozen=True, eq=False)
class Translation:
    """It needs a map that is affine. A variable that the map leaves free is taken at its smallest."""

    comparison: Comparison
    wording: Wording

    def term(self, part: DualPart) -> DualPart:
        return DualPart(self.tree(part.tree), part.factor)

    def constraint(self, constraint: cp.Constraint, rows: Sequence[int] | None = None) -> cp.Constraint:
        """A linear one is tidied to Mu ≤ b, Mu ≥ b or Mu = b, and may be cut down to some of its rows."""
        if not is_linear(constraint):
            return self.tree(constraint)
        matrix, offset = self._affine(constraint.expr)
        if any(x.ndim > 1 for x in self._variables(matrix)) and rows is None and constraint.size > 1:
            return self.tree(constraint)
        matrix, offset = (matrix, offset) if rows is None else (matrix[rows], offset[rows])
        entries = matrix[matrix != 0]
        size = 1.0 if not entries.size or np.ptp(abs(entries)) else entries[np.argmax(entries)]
        if self.wording.name_of(self._block(matrix)) is None and self._is_negated(matrix / size):
            size = -size
        left, right = self.expression(matrix / size, 0 * offset), _number_if_even(-offset / size + 0.0)
        if kind(constraint) == "Equality":
            return left == right
        return left <= right if size > 0 else left >= right

    def _is_negated(self, matrix: Array) -> bool:
        return self.wording.name_of(-self._block(matrix)) is not None or bool(np.all(matrix <= 0))

    def _block(self, matrix: Array) -> Array:
        """The columns of the variables that occur, as a vector if there is one row."""
        block = matrix[:, self.comparison.theirs.program.space.entries(self._variables(matrix))]
        return block[0] if len(block) == 1 else block

    def _variables(self, matrix: Array) -> list[cp.Variable]:
        space = self.comparison.theirs.program.space
        return [x for x in space.variables if matrix[:, space.slices[x.id]].any()]

    @cached_property
    def _map(self) -> tuple[Array, Array]:
        """C and c with our x = C · their x + c."""
        assert self.comparison.map.affine is not None
        scale, shift = self.comparison.map.affine
        ours, theirs = self.comparison.ours.fibre, self.comparison.theirs.fibre
        return ours.K @ (scale[:, None] * theirs.M), ours.K @ (scale * theirs.m + shift) + ours.k

    def _affine(self, node: cp.Expression) -> tuple[Array, Array]:
        matrix, offset = self.comparison.ours.program.space.linearised(node)
        C, c = self._map
        return _cleaned(matrix @ C, abs(matrix).max() * abs(C).max()), _cleaned(
            matrix @ c + offset,
            abs(matrix).max() * (abs(c).max() + accuracy.CLEAR * abs(C).max()) + abs(offset).max(),
        )

    def tree(self, node: Node) -> Node:
        if not node.variables():
            return node
        if isinstance(node, cp.Expression) and node.is_affine():
            matrix, offset = self._affine(node)
            is_flat = node.ndim < 2 and all(x.ndim < 2 for x in self._variables(matrix))
            if is_flat or isinstance(node, cp.Variable):
                return _shaped(self.expression(matrix, offset), node.shape)
        args = [self.tree(arg) for arg in node.args]
        if kind(node) == "reshape" and kind(args[0]) == "reshape" and args[0].args[0].shape == node.shape:
            is_undone = args[0].order == node.order
            return (
                args[0].args[0]
                if is_undone
                else args[0].args[0].T
                if node.shape == node.shape[::-1]
                else (node.copy(args))
            )
        return node.copy(args)

    def expression(self, matrix: Array, offset: Array) -> cp.Expression:
        """matrix · x + offset, for the candidate's x."""
        space, pieces = self.comparison.theirs.program.space, []
        for x in self._variables(matrix):
            pieces.append(self._product(matrix[:, space.slices[x.id]], x))
        if len(pieces) > 1:
            pieces = [piece if piece.ndim < 2 else cp.vec(piece, order="C") for piece in pieces]
        if offset.any() or not pieces:
            shape = pieces[0].shape if pieces and pieces[0].size == offset.size else offset.shape
            pieces.append(cp.Constant(_number_if_even(offset.reshape(shape))))
        return sum(pieces[1:], pieces[0])

    def _product(self, block: Array, x: cp.Variable) -> cp.Expression:
        """block · x, as plainly as it can be written."""
        rows, columns = np.nonzero(block)
        entries, flat = block[rows, columns], x if x.ndim == 1 else cp.vec(x, order="C")
        is_even = not np.ptp(entries)
        if is_even and len(rows) == len(block) == x.size and np.array_equal(rows, columns):
            return _times(entries[0], x)
        if is_even and len(block) == 1:
            if len(rows) == 1:
                index = tuple(map(int, np.unravel_index(columns[0], x.shape)))
                return _times(entries[0], x[index[0] if x.ndim == 1 else index])
            if len(rows) == x.size:
                return _times(entries[0], cp.sum(x))
            if x.ndim == 2 and np.array_equal(block.reshape(x.shape) != 0, np.eye(*x.shape)):
                return _times(entries[0], cp.trace(x))
        if x.size == 1:
            return _times(entries[0], x) if is_even and len(rows) == len(block) else cp.multiply(block[:, 0], x)
        block = block[0] if len(block) == 1 else block
        is_negated = self.wording.name_of(block) is None and self.wording.name_of(-block) is not None
        return -(-block @ flat) if is_negated else block @ flat


def is_linear(constraint: cp.Constraint) -> bool:
    return kind(constraint) in ("Equality", "Inequality") and bool(constraint.expr.is_affine())


def _shaped(node: cp.Expression, shape: tuple[int, ...]) -> cp.Expression:
    if node.shape == shape:
        return node
    return cp.reshape(node, shape, order="C") if node.size == np.prod(shape) else node * np.ones(shape)


def _times(factor: float, node: cp.Expression) -> cp.Expression:
    size = node if abs(factor) == 1 else abs(factor) * node
    return size if factor > 0 else -size


def _number_if_even(array: Array) -> Array | float:
    return array if np.ptp(array) else float(array.flat[0])


def _cleaned(array: Array, size: float) -> Array:
    """Without the rounding of a change of basis: tiny entries are 0, and the rest keep 12 digits."""
    mantissas, exponents = np.frexp(np.where(abs(array) > 10 * accuracy.ROUNDING * size, array, 0))
    return np.ldexp(np.round(mantissas * 2.0**40) / 2.0**40, exponents) + 0.0
