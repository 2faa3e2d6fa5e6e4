"""A statement while it is being put together, with the way from a solver's points to its x and y."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from divmin.expressions import Point, Variable
from divmin.proof.intervals import Array
from divmin.proof.matrices import Block
from divmin.proof.norms import NormPower
from divmin.proof.points import no_indices
from divmin.proof.prover.coefficients import Coefficient
from divmin.proof.prover.expansions import assembled
from divmin.proof.separable import Separable
from divmin.proof.statement import Group, Renyi, Statement, Term

Multiplier: TypeAlias = Callable[[Point], Array]
Bound: TypeAlias = Array | float


@dataclass(frozen=True, eq=False)
class Argument:
    """Rows that are yet to be placed, and their multiplier. They may be a ``variable`` itself."""

    name: str
    size: int
    coefficients: Callable[[], list[Coefficient]]
    multiplier: Multiplier
    variable: Variable | None = None
    labels: tuple[str, ...] = ()


class Tableau:
    def __init__(self, variables: Sequence[Variable]) -> None:
        starts = np.cumsum([0, *(x.size for x in variables)]).tolist()
        self._variables = variables
        self._starts: dict[Variable | None, int] = dict(zip([*variables, None], starts, strict=True))
        self.width, self._height = starts[-1] + 1, 0
        self._lower, self._upper = [np.full(self.width, -np.inf)], [np.full(self.width, np.inf)]
        self._lower[0][-1] = self._upper[0][-1] = 1
        self._groups = [*(Group(x.label, x.size) for x in variables), Group("1", 1)]
        self._blocks: list[Block] = []
        self._terms: list[Term] = []
        self._multipliers: list[Multiplier] = []
        self._occupied: set[Variable] = set()

    def rows(self, z: Argument, lower: Bound = -np.inf, upper: Bound = np.inf) -> Array:
        """Appends the rows, and returns their entries in v."""
        for variable, pieces, is_negated in z.coefficients():
            self._blocks += [Block(self._height, self._starts[variable], A, is_negated) for A in pieces]
        self._lower.append(np.broadcast_to(lower, z.size))
        self._upper.append(np.broadcast_to(upper, z.size))
        self._groups.append(Group(z.name, z.size, z.labels))
        self._multipliers.append(z.multiplier)
        self._height += z.size
        return self.width + np.arange(self._height - z.size, self._height)

    def place(self, z: Argument, lower: Bound, upper: Bound, has_function: bool) -> Array:
        """As ``rows``, but a variable needs none for its bounds, nor for its first separable function."""
        if (x := z.variable) is None or has_function and x in self._occupied:
            return self.rows(z, lower, upper)
        own = slice(self._starts[x], self._starts[x] + x.size)
        least, most = np.maximum(self._lower[0][own], lower), np.minimum(self._upper[0][own], upper)
        if np.any(least > most):
            return self.rows(z, lower, upper)
        self._lower[0][own], self._upper[0][own] = least, most
        self._occupied |= {x} if has_function else set()
        return np.arange(own.start, own.stop)

    def add(self, function: Separable | NormPower, entries: Array, levels: Array | None = None) -> None:
        self._terms.append(Term(function, entries, no_indices() if levels is None else levels))

    def statement(self, is_maximum: bool, transform: Renyi | None) -> Statement:
        A = assembled(self._height, self.width, self._blocks)
        lower, upper = (np.concatenate(ends, dtype=float) for ends in (self._lower, self._upper))
        return Statement(A, lower, upper, tuple(self._terms), tuple(self._groups), is_maximum, transform)

    def primal(self, point: Point) -> Array:
        return np.concatenate([*(point[x] for x in self._variables), [1.0]], dtype=float)

    def dual(self, point: Point) -> Array:
        return np.concatenate([np.zeros(0), *(multiplier(point) for multiplier in self._multipliers)])
