"""Points that meet equations exactly: floats, of which a few are moved by rational amounts."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from flint import fmpq

from divmin.proof.intervals import Array, Interval, where
from divmin.proof.matrices import BlockMatrix, rational
from divmin.proof.products import peak
from divmin.proof.rationals import enclosed, solve
from divmin.proof.refusal import require
from divmin.proof.statement import StatedProblem
from divmin.proof.validation import are_indices, is_vector

MOST_HELD = 5000
"""Rows that are held, each of which is a row of a system in rationals."""

MOST_RATIONALS = 2_000_000
"""Coefficients that are turned into rationals at once, which takes some seconds."""


def no_indices() -> Array:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class PointWithBasis:
    """The one point that equals ``base`` outside ``columns``, and at which the ``rows`` meet their targets."""

    base: Array
    rows: Array = field(default_factory=no_indices)
    targets: Array = field(default_factory=lambda: np.zeros(0))
    columns: Array = field(default_factory=no_indices)


@dataclass(frozen=True, eq=False)
class LinearSide:
    """A linear map, with the places of its argument and of its image in a vector that is indexed like v.

    On the primal side that is v = (x, Ax). On the dual side it is u = (−Aᵀy, y), so that ⟨u, v⟩ = 0.
    """

    matrix: BlockMatrix
    argument: slice
    image: slice

    @staticmethod
    def primal(statement: StatedProblem) -> LinearSide:
        return LinearSide(statement.A, statement.unknowns, statement.rows)

    @staticmethod
    def dual(statement: StatedProblem) -> LinearSide:
        return LinearSide(statement.A.transposed(negated=True), statement.rows, statement.unknowns)


class ExactPoint:
    """The point of a witness. Each entry has an enclosure, and is computed in rationals if need be."""

    def __init__(self, side: LinearSide, witness: PointWithBasis) -> None:
        M, rows, columns = side.matrix, witness.rows, witness.columns
        is_square = are_indices(rows, M.height) and are_indices(columns, M.width) and rows.size == columns.size
        require(is_square and is_vector(witness.targets, rows.size) and is_vector(witness.base, M.width),
                "a point does not fit the problem")  # fmt: skip
        require(rows.size <= MOST_HELD, f"more than {MOST_HELD:,} rows must hold exactly")
        peak(witness.base), peak(witness.targets)
        self._side, self._witness = side, witness
        held = M.take_rows(rows)
        misses = [rational(b) - z for b, z in zip(witness.targets, held.exact(witness.base), strict=True)]
        self._moves = solve(_rationals(held.take_columns(columns)), misses)
        self.enclosure = self._enclosed()

    def image(self, rows: Array) -> list[fmpq]:
        """These rows of the matrix at the point, exactly."""
        part = self._side.matrix.take_rows(rows)
        moved = _rationals(part.take_columns(self._witness.columns))
        pairs = zip(part.exact(self._witness.base), moved, strict=True)
        return [sum((a * self._moves[j] for j, a in row.items()), z) for z, row in pairs]

    def outside(self, lower: Array, upper: Array) -> Array:
        """The entries that are not between their bounds. Those for which it was in doubt become narrow."""
        v, image = self.enclosure, self._side.image
        is_inside = (lower <= v.lo) & (v.hi <= upper)
        if not is_inside.all():
            is_clear = is_inside | (v.hi < lower) | (v.lo > upper)
            rows = np.flatnonzero(~is_clear[image])
            # A float is below a rational exactly if it is at most the float under that rational.
            narrow = enclosed(self.image(rows))
            v.lo[image][rows], v.hi[image][rows] = narrow.lo, narrow.hi
            is_inside = (lower <= v.lo) & (v.hi <= upper)
        return np.flatnonzero(~is_inside)

    def _enclosed(self) -> Interval:
        side, witness, M = self._side, self._witness, self._side.matrix
        base, columns = witness.base, witness.columns
        values = [rational(x) + move for x, move in zip(base[columns], self._moves, strict=True)]
        moved = enclosed(values)
        lo, hi = np.zeros((2, M.height + M.width))
        lo[side.argument] = hi[side.argument] = base
        lo[side.argument][columns], hi[side.argument][columns] = moved.lo, moved.hi

        is_free = np.ones(M.height, bool)
        is_free[witness.rows] = False
        free = M.take_rows(np.flatnonzero(is_free))
        z = free.enclose(lo[side.argument])
        rest = enclosed([value - rational(x) for value, x in zip(values, moved.lo, strict=True)])
        if rest.hi.any():
            part = free.take_columns(columns)
            # The rest is known to a rounding. A magnitude errs by far less than the factor that it gets.
            doubt = Interval.of(part.magnitude(rest.hi - rest.lo)) * 2
            is_reached = part.magnitude(np.ones(columns.size)) > 0
            z = where(is_reached, z + (part.enclose(rest.lo) + Interval(-doubt.hi, doubt.hi)), z)
        lo[side.image][is_free], hi[side.image][is_free] = z.lo, z.hi
        lo[side.image][witness.rows] = hi[side.image][witness.rows] = witness.targets
        return Interval(lo, hi)


def _rationals(M: BlockMatrix) -> list[dict[int, fmpq]]:
    require(M.count() + M.height <= MOST_RATIONALS, "too many entries would have to be computed in rationals")
    return M.rationals()
