"""A form written out as one sparse matrix: Σ fᵢ(Aᵢx + cᵢ) + ⟨g, x⟩, with all variables and all rows joined."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from divmin.duality import Form
from divmin.expressions import Affine, Array, Point, Variable
from divmin.functions import Ball, Box, ConvexSet
from divmin.verify.points import adjoint_sum


@dataclass(frozen=True, eq=False)
class Flat:
    form: Form

    @cached_property
    def rows(self) -> list[slice]:
        """The rows of each term."""
        return consecutive(term.size for term in self.form.terms)

    @cached_property
    def columns(self) -> dict[Variable, slice]:
        variables = self.form.variables
        return dict(zip(variables, consecutive(x.size for x in variables), strict=True))

    @cached_property
    def A(self) -> Any:
        args = [arg for term in self.form.terms for arg in term.args]
        rows, columns, values = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
        for arg, place in zip(args, consecutive(arg.size for arg in args), strict=True):
            for summand in arg.summands:
                if isinstance(x := summand.leaf, Variable):
                    if summand.maps:
                        i, j, entries = _entries(Affine(arg.size, (summand,)).matrix(x))
                    else:
                        i, j, entries = np.arange(x.size), np.arange(x.size), np.full(x.size, summand.factor)
                    rows.append(i + place.start)
                    columns.append(j + self.columns[x].start)
                    values.append(entries)
        shape = sum(arg.size for arg in args), sum(x.size for x in self.columns)
        A = sparse.csr_array((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))), shape)
        A.eliminate_zeros()
        return A

    @cached_property
    def c(self) -> Array:
        return joined(arg.offset({}) for term in self.form.terms for arg in term.args)

    @cached_property
    def g(self) -> Array:
        return self.vector(adjoint_sum((each.affine, each.constant({})) for each in self.form.pairings))

    @cached_property
    def constant(self) -> float:
        return float(sum(each.constant({}) @ each.affine.offset({}) for each in self.form.pairings))

    def vector(self, point: Point) -> Array:
        return joined(point[x] if x in point else np.zeros(x.size) for x in self.columns)

    def point(self, x: Array) -> Point:
        return {variable: x[place] for variable, place in self.columns.items()}

    def multiplier_vector(self, point: Point) -> Array:
        return joined(term.multiplier(point) for term in self.form.terms)

    def multipliers(self, y: Array) -> Point:
        points = (term.point_with(y[rows]) for term, rows in zip(self.form.terms, self.rows, strict=True))
        return {name: value for point in points for name, value in point.items()}


def box_ends(domain: ConvexSet, size: int) -> tuple[Array, Array] | None:
    """The ends of each entry, if the set is a box."""
    if isinstance(domain, Ball) and (domain.norm.is_maximum or domain.radius.equals(0)):
        return -domain.extent(size), domain.extent(size)
    if isinstance(domain, Box):
        return np.broadcast_to(domain.lower.value, size), np.broadcast_to(domain.upper.value, size)
    return None


def consecutive(sizes: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def joined(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.zeros(0), *parts])


def _entries(matrix: Any) -> tuple[Array, Array, Array]:
    if sparse.issparse(matrix):
        matrix = matrix.tocoo()
        return matrix.row, matrix.col, matrix.data
    i, j = np.nonzero(matrix)
    return i, j, matrix[i, j]
