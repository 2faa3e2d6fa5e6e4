"""The constraints of either side as one system: Av + c in boxes and curved sets, and bounds on v."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from divmin.expressions import Array
from divmin.functions import ORIGIN, ConvexSet
from divmin.solve.structure.flat import Flat, box_ends, joined

SMALL = 20_000


class Bounds(NamedTuple):
    """floor ≤ v ≤ ceiling, with the row that gives each bound, or −1."""

    floor: Array
    ceiling: Array
    floor_rows: Array
    ceiling_rows: Array


@dataclass(frozen=True, eq=False)
class System:
    """lower ≤ Av + c ≤ upper, where the ``curved`` rows lie in sets that are no boxes."""

    A: Any
    c: Array
    lower: Array
    upper: Array
    curved: tuple[tuple[slice, ConvexSet], ...]

    @staticmethod
    def primal(flat: Flat) -> System:
        domains = (term.function.domain for term in flat.form.terms)
        return _system(flat.A, flat.c, list(zip(flat.rows, domains, strict=True)))

    @staticmethod
    def dual(flat: Flat, of_domains: bool = False) -> System:
        """yᵢ ∈ dom fᵢ* and Aᵀy + g = 0. With ``of_domains``, each function is its domain and g is 0."""
        functions = (term.function.domain if of_domains else term.function for term in flat.form.terms)
        sets = [(rows, f.conjugate.domain) for rows, f in zip(flat.rows, functions, strict=True)]
        m, n = flat.A.shape
        A = sparse.vstack([sparse.eye_array(m, format="csr"), flat.A.T], format="csr")
        c = np.concatenate([np.zeros(m), 0 * flat.g if of_domains else flat.g])
        return _system(A, c, [*sets, (slice(m, m + n), ORIGIN)])

    @property
    def is_small(self) -> bool:
        return bool(self.A.shape[0] * self.A.shape[1] <= SMALL)

    @cached_property
    def operator(self) -> Any:
        """A, as a dense array if it is so small that SciPy's overhead would be most of the work."""
        return self.A.toarray() if self.is_small else self.A

    @cached_property
    def absolute(self) -> Any:
        return abs(self.operator)

    @cached_property
    def is_bound(self) -> Array:
        """The rows that have one entry and lie in a box."""
        return (np.diff(self.A.indptr) == 1) & (np.isfinite(self.lower) | np.isfinite(self.upper))

    @cached_property
    def bounds(self) -> Bounds:
        rows, n = np.flatnonzero(self.is_bound), self.A.shape[1]
        columns, slopes = self.A.indices[self.A.indptr[rows]], self.A.data[self.A.indptr[rows]]
        ends = (self.lower[rows] - self.c[rows]) / slopes, (self.upper[rows] - self.c[rows]) / slopes
        bounds = Bounds(np.full(n, -np.inf), np.full(n, np.inf), np.full(n, -1), np.full(n, -1))
        # Where a column comes twice, the later assignment stands. So the tightest bound is put last.
        order = np.argsort(low := np.minimum(*ends), kind="stable")
        bounds.floor[columns[order]], bounds.floor_rows[columns[order]] = low[order], rows[order]
        order = np.argsort(-(high := np.maximum(*ends)), kind="stable")
        bounds.ceiling[columns[order]], bounds.ceiling_rows[columns[order]] = high[order], rows[order]
        return bounds

    def clipped(self, v: Array) -> Array:
        return np.clip(v, self.bounds.floor, self.bounds.ceiling)


def _system(A: Any, c: Array, sets: Sequence[tuple[slice, ConvexSet]]) -> System:
    """A set in a slanted subspace, such as the symmetric matrices, adds that subspace's equations as rows."""
    lower, upper = np.full(c.size, -np.inf), np.full(c.size, np.inf)
    curved, equations, constants = [], [], []
    for rows, domain in sets:
        level = domain.hull_level.value
        domain, subspace = domain.hull or (domain, None)
        if subspace:
            first = slice(rows.start, rows.start + subspace.shape[1])
            equations.append(subspace.matrix @ A[first])
            constants.append(subspace(c[first]) - level)
        if ends := box_ends(domain, rows.stop - rows.start):
            lower[rows], upper[rows] = ends
        else:
            curved.append((rows, domain))
    if equations:
        A = sparse.vstack([A, *equations], format="csr")
        A.eliminate_zeros()
    zeros = np.zeros(A.shape[0] - c.size)
    return System(A, joined([c, *constants]), joined([lower, zeros]), joined([upper, zeros]), tuple(curved))
