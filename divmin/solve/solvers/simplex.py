"""Linear programs by HiGHS's simplex method, with iterative refinement after Gleixner, Steffy and Wolter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy import sparse

from divmin.expressions import Array
from divmin.solve.attempt import Clock, Stop
from divmin.solve.repair.system import System
from divmin.solve.solvers.engine import SHORTEST_LIMIT
from divmin.solve.structure.equilibration import equilibrated, typical
from divmin.verify.tolerances import UNIT_ROUNDOFF

MOST_REFINEMENTS = 3  # Each gains about nine digits, so two reach rounding.
ROUNDING = 4 * UNIT_ROUNDOFF  # A miss of this share of its terms is not worth refining.
LARGEST_COST = 1e18  # HiGHS takes a cost of 10²⁰ for infinite.
# HiGHS drops entries below 10⁻⁹ and accepts misses of 10⁻⁷ unless it is told otherwise.
SETTINGS: dict[str, Any] = {
    "output_flag": False,
    "solver": "simplex",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}
FAR = 1e12  # In a magnified program, a bound beyond this is dropped and a cost is cut to it.
COST_CAPS = (1e4, 1e8)  # Multiples of the least cost at which prohibitive costs are cut, in turn.
_HighsStatus = highspy.HighsModelStatus
_STOPS = {
    _HighsStatus.kOptimal: Stop.CONVERGED,
    _HighsStatus.kInfeasible: Stop.INFEASIBLE,
    _HighsStatus.kUnbounded: Stop.UNBOUNDED,
    _HighsStatus.kUnboundedOrInfeasible: Stop.UNBOUNDED,
    _HighsStatus.kTimeLimit: Stop.OUT_OF_TIME,
    _HighsStatus.kIterationLimit: Stop.STEP_LIMIT,
}


class Vertex(NamedTuple):
    """A point x with multipliers y of the system's rows, or else a ray."""

    stop: Stop
    x: Array | None = None
    y: Array | None = None
    ray: Array | None = None


@dataclass(frozen=True, eq=False)
class SimplexMethod:
    """min ⟨g, x⟩ over the boxes of a system. Its curved rows are ignored."""

    system: System
    clock: Clock
    is_scaled: bool = True

    def vertices(self, g: Array) -> Iterator[Vertex]:
        """Ever better answers: refined, and then with prohibitive costs cut so that they stay out of y."""
        yield from self._refine(g, g)
        sizes = abs(g * self._scales[1])
        for cap in sizes[sizes > 0].min(initial=np.inf) * np.array(COST_CAPS):
            if sizes.max(initial=0) > cap:
                yield from self._refine(g, np.clip(g, -cap / self._scales[1], cap / self._scales[1]))
        if self.is_scaled:  # Tiny entries that do not matter can mislead the scaling.
            yield from replace(self, is_scaled=False)._refine(g, g)

    def separations(self) -> Iterator[Array]:
        """Farkas multipliers from the program in which each row may be broken at a price."""
        system, (m, n) = self.system, self.system.A.shape
        give = sparse.diags_array(1.0 * self._rows, format="csc")[:, self._rows]
        count = 2 * give.shape[1]
        A = sparse.block_array(
            [[system.A, sparse.hstack([give, -give])], [None, sparse.eye_array(count)]], format="csr"
        )
        c, lower = (np.concatenate([each, np.zeros(count)]) for each in (system.c, system.lower))
        elastic = System(A, c, lower, np.concatenate([system.upper, np.full(count, np.inf)]), ())
        prices = np.concatenate([np.zeros(n), np.tile(self._scales[0], 2)])
        for vertex in SimplexMethod(elastic, self.clock).vertices(prices):
            if vertex.y is not None:
                yield vertex.y[:m]

    def _refine(self, g: Array, cost: Array) -> Iterator[Vertex]:
        """Each round solves for the error of the last, magnified until it is of size 1."""
        (r, s), A, (lower, upper), (floor, ceiling) = self._scales, self._A, self._row_ends, self._column_ends
        cost, (m, n) = cost * s, A.shape
        x, z, y, slack = np.zeros(n), np.zeros(m), np.zeros(m), np.zeros(m)
        primal_unit, dual_unit = typical(np.concatenate([lower, upper, floor, ceiling])), typical(cost)
        for count in range(MOST_REFINEMENTS + 1):
            reduced = cost + A.T @ y
            reduced[abs(reduced) <= ROUNDING * (abs(cost) + abs(A.T) @ abs(y))] = 0
            if count:
                z, slack = np.clip(A @ x, lower, upper), ROUNDING * (abs(A) @ abs(x))
                misses = np.maximum(abs(z - A @ x) - slack, 0)
                wrong = np.where(reduced > 0, x > floor, x < ceiling) * abs(reduced)
                wrong_rows = np.where(y < 0, z > lower + slack, z < upper - slack) * abs(y)
                if not (misses.any() or wrong.any() or wrong_rows.any()):
                    return
                primal_unit = misses.max(initial=0) or primal_unit
                dual_unit = max(wrong.max(initial=0), wrong_rows.max(initial=0)) or dual_unit
            if self.clock.expired:  # HiGHS would presolve before it looked at its own clock.
                yield Vertex(Stop.OUT_OF_TIME)
                return
            columns = (
                np.concatenate(ends) / primal_unit
                for ends in ((floor - x, lower - z), (ceiling - x, upper - z))
            )
            rows = ((z - A @ x + sign * slack) / primal_unit for sign in (-1, 1))
            highs = self._run(np.concatenate([reduced, -y]) / dual_unit, not count, *columns, *rows)
            stop = _STOPS.get(highs.getModelStatus(), Stop.FAILED)
            if stop is not Stop.CONVERGED:
                yield self._without_vertex(highs, stop)
                return
            solution = highs.getSolution()
            x = _snapped(x, primal_unit * np.array(solution.col_value)[:n], floor, ceiling)
            y = _snapped(y, -dual_unit * np.array(solution.row_dual), -np.inf, np.inf)
            yield Vertex(stop, x * s, self._multipliers(y * r, g, x <= floor, x >= ceiling))

    def _run(
        self, cost: Array, is_first: bool, floor: Array, ceiling: Array, lower: Array, upper: Array
    ) -> Any:
        """The program in x and z, with lower ≤ Ax − z ≤ upper."""
        lp, far = highspy.HighsLp(), np.inf if is_first else FAR
        lp.num_row_, lp.num_col_ = self._with_slacks.shape
        lp.col_cost_ = np.clip(cost, -min(far, LARGEST_COST), min(far, LARGEST_COST))
        lp.row_lower_, lp.row_upper_ = lower, upper
        lp.col_lower_ = np.where(floor < -far, -np.inf, floor)
        lp.col_upper_ = np.where(ceiling > far, np.inf, ceiling)
        matrix = lp.a_matrix_
        matrix.start_, matrix.index_ = self._with_slacks.indptr, self._with_slacks.indices
        matrix.value_ = self._with_slacks.data
        highs = highspy.Highs()
        for name, value in (SETTINGS | {"time_limit": max(self.clock.remaining, SHORTEST_LIMIT)}).items():
            highs.setOptionValue(name, value)
        highs.passModel(lp)
        highs.run()
        return highs

    def _without_vertex(self, highs: Any, stop: Stop) -> Vertex:
        if stop is Stop.UNBOUNDED and (found := highs.getPrimalRay())[1]:
            scales = self._scales[1]
            return Vertex(stop, ray=np.array(found[2])[: scales.size] * scales)
        return Vertex(stop)

    def _multipliers(self, y: Array, g: Array, at_floor: Array, at_ceiling: Array) -> Array:
        """Those of all rows. Each bound that is met takes its variable's reduced cost."""
        system, whole = self.system, np.zeros(self.system.c.size)
        whole[self._rows] = y
        reduced = g + system.A.T @ whole
        reduced[abs(reduced) <= ROUNDING * (abs(g) + system.absolute.T @ abs(whole))] = 0
        bounds = system.bounds
        for rows, takes in (
            (bounds.floor_rows, (reduced > 0) & at_floor & np.isfinite(bounds.floor)),
            (bounds.ceiling_rows, (reduced < 0) & at_ceiling & np.isfinite(bounds.ceiling)),
        ):
            whole[rows[takes]] = -reduced[takes] / system.A.data[system.A.indptr[rows[takes]]]
        return whole

    @cached_property
    def _rows(self) -> Array:
        system = self.system
        return ~system.is_bound & (np.isfinite(system.lower) | np.isfinite(system.upper))

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        A = self.system.A[self._rows]
        return equilibrated(A) if self.is_scaled else (np.ones(A.shape[0]), np.ones(A.shape[1]))

    @cached_property
    def _A(self) -> Any:
        r, s = self._scales
        return sparse.diags_array(r) @ self.system.A[self._rows] @ sparse.diags_array(s)

    @cached_property
    def _with_slacks(self) -> Any:
        return sparse.hstack([self._A, -sparse.eye_array(self._A.shape[0])], format="csc")

    @cached_property
    def _row_ends(self) -> tuple[Array, Array]:
        system, r = self.system, self._scales[0]
        return (system.lower - system.c)[self._rows] * r, (system.upper - system.c)[self._rows] * r

    @cached_property
    def _column_ends(self) -> tuple[Array, Array]:
        return self.system.bounds.floor / self._scales[1], self.system.bounds.ceiling / self._scales[1]


def _snapped(v: Array, step: Array, floor: Array | float, ceiling: Array | float) -> Array:
    """v + step, put exactly on 0 or on a bound where it misses that only by the rounding of the sum."""
    moved, rounding = v + step, ROUNDING * (abs(v) + abs(step))
    for end in (0, floor, ceiling):
        moved = np.where(abs(moved - end) <= rounding, end, moved)
    return np.clip(moved, floor, ceiling)
