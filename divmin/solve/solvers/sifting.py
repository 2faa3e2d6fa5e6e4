"""Exact transport by sifting: the simplex method on a few pairs, to which pricing adds those that are missing.

A vertex uses fewer than m + n of the mn pairs. The entropic plan at a low temperature tells which are likely.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from divmin.expressions import Array, row_blocks
from divmin.solve.attempt import Clock
from divmin.solve.repair.system import System
from divmin.solve.solvers.scaling import EntropicTransport
from divmin.solve.solvers.simplex import SimplexMethod
from divmin.solve.structure.table import MarginalTerm

FIRST_WIDTH = 5  # Pairs of each line to start from. With fewer, the marginals can seldom be met.
WIDENING = 3  # Where they cannot be met, the width grows by this factor.
ENTERING = 2  # Pairs of each line that a round of pricing adds.
MOST_ROUNDS = 60
COLDNESS = 1000  # The typical cost over the temperature of the entropic plan.
WARM_STEPS = 10  # Of scaling, at each temperature. The potentials only have to rank the pairs.
DUST = 1e-13  # The simplex method loses a line with less of the mass. Where it goes does not show in the value.
PRICING_NOISE = 1e-11  # A reduced cost within this share of its terms is 0. It is far below any gap's tol.


class Sifted(NamedTuple):
    """The flat places of some pairs with their masses, and potentials with uᵢ + vⱼ ≤ Cᵢⱼ for all pairs."""

    pairs: Array
    masses: Array
    potentials: tuple[Array, Array]
    rounds: int


@dataclass(frozen=True, eq=False)
class Sifting:
    """min ⟨C, P⟩ over the P ≥ 0 with the marginals a and b. The cost is inf at a forbidden pair."""

    cost: Array
    targets: tuple[Array, Array]
    clock: Clock

    def solutions(self) -> Iterator[Sifted]:
        """The optimal plan, in ever better refinements. There is none if the marginals cannot be met."""
        pairs, masses, left = self._placed_dust()
        for found in replace(self, targets=left)._vertices():
            yield found._replace(pairs=np.r_[found.pairs, pairs], masses=np.r_[found.masses, masses])

    def _placed_dust(self) -> tuple[Array, Array, tuple[Array, Array]]:
        """Each line that is dust goes to its heaviest partner: those pairs and masses, and the targets left."""
        a, b = self.targets
        rows, columns = (np.flatnonzero((each > 0) & (each < DUST * each.sum())) for each in (a, b))
        i = np.r_[rows, (np.isfinite(self.cost.T[columns]) * a).argmax(axis=1)]
        j = np.r_[(np.isfinite(self.cost[rows]) * b).argmax(axis=1), columns]
        masses = np.r_[a[rows], b[columns]]
        left = (
            np.maximum(a - np.bincount(i, masses, a.size), 0),
            np.maximum(b - np.bincount(j, masses, b.size), 0),
        )
        return i * b.size + j, masses, left

    def _vertices(self) -> Iterator[Sifted]:
        width, (start, temperature) = FIRST_WIDTH, self._entropic_potentials()
        pairs, is_feasible = self._likely(start, temperature, width), False
        for count in range(1, MOST_ROUNDS + 1):
            self.clock.report(f"the simplex method on {pairs.size:,} pairs", count / (count + 3))
            entering = np.zeros(0, int)
            for vertex in SimplexMethod(self._system(pairs), self.clock).vertices(self.cost.ravel()[pairs]):
                if vertex.x is None or vertex.y is None:
                    if not is_feasible:
                        entering = self._likely(start, temperature, width := WIDENING * width)
                    break
                is_feasible = True
                u, v = np.split(-vertex.y[: sum(self.cost.shape)], [len(self.cost)])
                if (entering := np.setdiff1d(self._priced(u, v), pairs)).size:
                    break
                yield Sifted(pairs, vertex.x, (u, self._lowered(u, v)), count)
            before, pairs = pairs.size, np.union1d(pairs, entering)
            if pairs.size == before or self.clock.expired:
                return

    def _entropic_potentials(self) -> tuple[tuple[Array, Array], float]:
        """Those of the lines that have mass, with 0 for the others, and their temperature."""
        (a, b), u, v = self.targets, *map(np.zeros, self.cost.shape)
        cost = self.cost[np.ix_(a > 0, b > 0)]
        allowed = np.isfinite(cost)
        cost -= (least := cost.min())
        cost[~allowed] = 0
        # The median is not moved by a few prohibitive costs.
        temperature = float(np.median(cost[cost > 0], overwrite_input=True) if cost.any() else 1) / COLDNESS
        sides = MarginalTerm(a[a > 0]), MarginalTerm(b[b > 0])
        found = EntropicTransport(cost, allowed, temperature, sides, WARM_STEPS).solve(self.clock)
        u[a > 0], v[b > 0] = map(np.nan_to_num, found.potentials)
        return (u + least, v), temperature

    def _likely(self, potentials: tuple[Array, Array], temperature: float, width: int) -> Array:
        """The pairs of most entropic mass. Noise breaks ties, or all rows would pick the same columns."""
        scores = np.random.default_rng(0).random(self.cost.shape)
        scores *= temperature
        scores += self.cost
        scores -= potentials[0][:, None]
        scores -= potentials[1]
        return _least_of_each_line(scores, width)

    def _priced(self, u: Array, v: Array) -> Array:
        """The pairs of each line whose reduced cost Cᵢⱼ − uᵢ − vⱼ is most negative."""
        reduced = np.empty(self.cost.shape)
        for rows in row_blocks(len(u), len(v)):
            block = self.cost[rows] - u[rows, None] - v
            reduced[rows] = np.where(block < -PRICING_NOISE * (abs(u[rows, None]) + abs(v)), block, np.inf)
        return _least_of_each_line(reduced, ENTERING)

    def _lowered(self, u: Array, v: Array) -> Array:
        """v, lowered by what pricing let pass."""
        return np.minimum(v, (self.cost - u[:, None]).min(axis=0))

    def _system(self, pairs: Array) -> System:
        """The marginals of these pairs, and then their signs."""
        (m, n), count = self.cost.shape, pairs.size
        rows, columns = np.divmod(pairs, n)
        places = np.concatenate([rows, m + columns, m + n + np.arange(count)]), np.tile(np.arange(count), 3)
        A = sparse.csr_array((np.ones(3 * count), places), shape=(m + n + count, count))
        a, b = self.targets
        # The totals may differ by rounding, all of which a vertex would put on one line.
        targets = np.r_[a, b * (math.fsum(a) / math.fsum(b))]
        lower, upper = np.r_[targets, np.zeros(count)], np.r_[targets, np.full(count, np.inf)]
        return System(A, np.zeros(A.shape[0]), lower, upper, ())


def _least_of_each_line(scores: Array, count: int) -> Array:
    """The flat places of the ``count`` least finite scores of each row and of each column."""
    found = []
    for table, line_stride, stride in (scores, scores.shape[1], 1), (scores.T, 1, scores.shape[1]):
        width = min(count, table.shape[1])
        for lines in row_blocks(*table.shape):
            least = np.argpartition(table[lines], width - 1, axis=1)[:, :width]
            found.append((np.arange(len(table))[lines, None] * line_stride + least * stride).ravel())
    places = np.unique(np.concatenate(found))
    return places[np.isfinite(scores.ravel()[places])]
