"""A statement while it is being put together, with the way from a solver's points to its x and y."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from divmin.expressions import Affine, Point, Variable
from divmin.proof.intervals import Array
from divmin.proof.matrices import BlockMatrix, PlacedBlock
from divmin.proof.norms import PowerOfNorm
from divmin.proof.points import no_indices
from divmin.proof.prover.coefficients import Coefficient, Quotient, coefficients
from divmin.proof.prover.expansions import assembled
from divmin.proof.separable import SeparableSum
from divmin.proof.statement import Group, Renyi, StatedProblem, StatedTerm

PointReader: TypeAlias = Callable[[Point], Array]
Bound: TypeAlias = Array | float


@dataclass(frozen=True, eq=False)
class PendingRows:
    """Rows that are yet to be placed, and their multiplier. They may be a ``variable`` itself."""

    name: str
    size: int
    coefficients: Callable[[], list[Coefficient]]
    multiplier: PointReader
    variable: Variable | None = None
    labels: tuple[str, ...] = ()

    @staticmethod
    def of(name: str, affine: Affine, multiplier: PointReader, labels: tuple[str, ...] = ()) -> PendingRows:
        variable = next((x for x in affine.variables[:1] if affine.is_just(x) and x.size == affine.size), None)
        return PendingRows(name, affine.size, lambda: coefficients(affine), multiplier, variable, labels)


def reader(y: Affine) -> PointReader:
    """Reads multipliers from a point, in which those that are absent are 0."""
    return lambda point: y({each: point.get(each, np.zeros(each.size)) for each in y.variables})


class Tableau:
    """x has the form's variables, then the unknowns that reading brings, and then the constant 1.

    Until the statement is made, an entry of v is counted as if the rows came straight after the variables.
    """

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = variables
        self._starts: dict[Variable | Quotient, int] = {}
        self._unknowns: list[Group] = []
        self._width = self._height = 0
        for x in variables:
            self._declare(x, x.label)
        self._given = self._width
        self._own_lower, self._own_upper = np.full(self._given, -np.inf), np.full(self._given, np.inf)
        self._rows: list[tuple[Group, Array, Array, PointReader]] = []
        self._coefficients: list[tuple[int, Coefficient]] = []
        self._terms: list[StatedTerm] = []
        self._heights: dict[Variable, PointReader] = {}
        self._quotients: dict[Quotient, int] = {}
        self._occupied: set[Variable] = set()

    def height(self, size: int, value: PointReader) -> Affine:
        """A further unknown, which bounds a function from above, and its value at a solver's point."""
        t = Variable(f"height {len(self._heights) + 1}", size)
        self._declare(t, t.label)
        self._heights[t] = value
        return Affine.of(t)

    def rows(self, z: PendingRows, lower: Bound = -np.inf, upper: Bound = np.inf) -> Array:
        """Appends the rows, and returns their entries in v."""
        found = z.coefficients()
        for each in found:
            if isinstance(each.unknown, Quotient) and each.unknown not in self._starts:
                self._define(each.unknown)
        self._coefficients += [(self._height, each) for each in found]
        ends = np.broadcast_to(lower, z.size), np.broadcast_to(upper, z.size)
        self._rows.append((Group(z.name, z.size, z.labels), *ends, z.multiplier))
        self._height += z.size
        return self._given + np.arange(self._height - z.size, self._height)

    def place(self, z: PendingRows, lower: Bound, upper: Bound, has_function: bool) -> Array:
        """As ``rows``, but a variable needs none for its bounds, nor for its first separable function."""
        if (x := z.variable) is None or x in self._heights or has_function and x in self._occupied:
            return self.rows(z, lower, upper)
        own = slice(self._starts[x], self._starts[x] + x.size)
        least, most = np.maximum(self._own_lower[own], lower), np.minimum(self._own_upper[own], upper)
        if np.any(least > most):
            return self.rows(z, lower, upper)
        self._own_lower[own], self._own_upper[own] = least, most
        self._occupied |= {x} if has_function else set()
        return np.arange(own.start, own.stop)

    def add(self, function: SeparableSum | PowerOfNorm, entries: Array, levels: Array | None = None) -> None:
        self._terms.append(StatedTerm(function, entries, no_indices() if levels is None else levels))

    def statement(self, is_maximum: bool, transform: Renyi | None) -> StatedProblem:
        blocks = [
            PlacedBlock(
                row, self._starts[each.unknown] if each.unknown else self._width, piece, each.is_negated
            )
            for row, each in self._coefficients
            for piece in each.pieces
        ]
        free = np.full(self._width - self._given, np.inf)
        lower = np.concatenate([self._own_lower, -free, [1.0], *(row[1] for row in self._rows)], dtype=float)
        upper = np.concatenate([self._own_upper, free, [1.0], *(row[2] for row in self._rows)], dtype=float)
        terms = tuple(
            replace(term, entries=self._final(term.entries), levels=self._final(term.levels))
            for term in self._terms
        )
        groups = (*self._unknowns, Group("1", 1), *(row[0] for row in self._rows))
        A = assembled(self._height, self._width + 1, blocks)
        return StatedProblem(A, lower, upper, terms, groups, is_maximum, transform)

    def primal(self, point: Point, A: BlockMatrix) -> Array:
        """x, with the value of each further unknown."""
        x, known = np.zeros(A.width), dict(point)
        for t, value in self._heights.items():
            known[t] = value(known)
        for variable in *self._variables, *self._heights:
            x[self._columns(variable)] = known[variable]
        x[-1] = 1
        for w, row in self._quotients.items():
            x[self._columns(w)] = A.take_rows(row + np.arange(w.size)).enclose(x).middle / sum(w.divisors)
        return x

    def dual(self, point: Point, A: BlockMatrix) -> Array:
        """y. The definition of a quotient gets the multiplier that cancels those of its uses."""
        y = np.concatenate([np.zeros(0), *(row[3](point) for row in self._rows)])
        for w, row in reversed(self._quotients.items()):
            uses = A.transposed().take_rows(self._starts[w] + np.arange(w.size)).enclose(y).middle
            y[row : row + w.size] = uses / sum(w.divisors)
        return y

    def _declare(self, unknown: Variable | Quotient, name: str) -> None:
        self._starts[unknown] = self._width
        self._unknowns.append(Group(name, unknown.size))
        self._width += unknown.size

    def _define(self, w: Quotient) -> None:
        """The rows numerator − d ∘ w = 0."""
        name = f"quotient {len(self._unknowns) - len(self._variables) - len(self._heights) + 1}"
        self._declare(w, name)
        divisors = Coefficient(w, [sparse.diags_array(d, format="csr") for d in w.divisors], is_negated=True)
        definition = PendingRows(
            f"definition of {name}", w.size, lambda: [*w.numerator, divisors], lambda point: np.zeros(w.size)
        )
        self._quotients[w] = int(self.rows(definition, 0.0, 0.0)[0]) - self._given

    def _columns(self, unknown: Variable | Quotient) -> slice:
        return slice(self._starts[unknown], self._starts[unknown] + unknown.size)

    def _final(self, entries: Array) -> Array:
        is_row = entries.size and entries[0] >= self._given
        return entries + (self._width + 1 - self._given) if is_row else entries
