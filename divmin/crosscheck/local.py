"""Local maximisation, for duals that the DCP rules do not cover.

What it returns is a point that was evaluated and found feasible, so its value is a lower bound and no more.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import scipy  # It loads a submodule on first use, and scipy.optimize is slow to import.

from divmin.crosscheck import accuracy
from divmin.crosscheck.conic import Solution
from divmin.crosscheck.program import INSIDE, DualPart, DualProgram, Space
from divmin.crosscheck.trees import Array, violation
from divmin.cvxpy_compat import kind

# Stands for the cost at a point outside the domain, since SciPy's line searches need a finite number.
PENALTY = 1e30
# Distances from a start, in units, at which a peak or a feasible point is sought.
LADDER = 10.0 ** np.arange(-3, 7)
# Nelder and Mead's method is of use only in few dimensions.
MOST_FOR_SIMPLEX, EVALUATIONS_PER_UNKNOWN = 4, 150
# SLSQP is started afresh while that still gains, as it does where the objective is nearly a kink.
MOST_RESTARTS = 4
# Each method runs nearly to rounding, since its value is compared with that of a conic solver.
LINE_TOLERANCE = 1e-10
SLSQP = {"ftol": 1e-13, "maxiter": 80}
SIMPLEX = {"xatol": 1e-8, "fatol": 1e-12}


def maximise_locally(
    parts: Sequence[DualPart], space: Space, origin: Array, basis: Array, starts: Sequence[Array], runs: int = 1
) -> Solution:
    """The best point found among x = origin + basis · t. The columns of basis are orthonormal in units."""
    search = _Ascent(DualProgram(tuple(parts), space), origin, basis)
    coordinates = [(basis.T / space.unit) @ ((x - origin) / space.unit) for x in starts]
    if basis.shape[1] == 1:
        search.along_line(coordinates[0][0], is_thorough=runs > 1)
    elif basis.shape[1]:
        rng = np.random.default_rng(0)
        if all(search.cost(t) == PENALTY for t in coordinates):
            coordinates += [coordinates[0] + r * rng.standard_normal(basis.shape[1]) for r in LADDER.repeat(3)]
        for t in sorted(coordinates, key=search.cost)[:runs]:
            search.by_slsqp(t)
        search.polish()
    else:
        search.cost(np.zeros(0))
    if search.best is None:
        return Solution(np.nan)
    x = origin + basis @ search.best
    return Solution(search.highest, x, search.program.size(x))


class _Ascent:
    """Remembers the best feasible point among all that any method evaluates."""

    def __init__(self, program: DualProgram, origin: Array, basis: Array) -> None:
        self.program, self.origin, self.basis = program, origin, basis
        self.highest = -np.inf
        self.best: Array | None = None
        conditions = [each for part in program.parts if not part.is_linear_equation for each in part.conditions]
        self.equations = [each for each in conditions if kind(each[0]) == "Equality" and not each[0].is_dcp()]
        self.inequalities = [each for each in conditions if kind(each[0]) != "Equality"]

    def cost(self, t: Array) -> float:
        """Minus the objective where the constraints hold."""
        value = self.program(self.origin + self.basis @ t)
        if value > self.highest:
            self.highest, self.best = value, np.array(t)
        return -value if np.isfinite(value) else PENALTY

    def along_line(self, start: float, is_thorough: bool) -> None:
        """Bracket the peak on a geometric grid, and close in by Brent's method.

        The few points next to the start are tried first, and suffice if they enclose a peak.
        """

        def cost(t: float) -> float:
            return self.cost(np.array([t]))

        nearby = start + np.array([-10, -1, 0, 1, 10])
        whole = np.concatenate([start - LADDER, start + LADDER, start * 100.0 ** np.arange(-9, 10)])
        for grid in map(np.unique, [whole] if is_thorough else [nearby, whole]):
            costs = np.array([cost(t) for t in grid])
            middle, least = grid[np.argmin(costs)], costs.min()
            # Points that tie with the best, as those crowded around 0 do, enclose nothing.
            higher = grid[costs > least + accuracy.ALGEBRA * abs(least)]
            left, right = higher[higher < middle], higher[higher > middle]
            if left.size and right.size:
                scipy.optimize.brent(cost, brack=(left[-1], middle, right[0]), tol=LINE_TOLERANCE)
                return

    def by_slsqp(self, start: Array) -> None:
        space = self.program.space
        level = self.program.size(self.origin + self.basis @ start) or 1.0

        def objective(t: Array) -> float:
            space.work += sum(part.work for part in self.program.parts)
            values = space.values(self.origin + self.basis @ t)
            value = sum(part.factor * part.evaluate(values).item() for part in self.program.terms)
            return -value / level if np.isfinite(value) else PENALTY

        def room(t: Array) -> Array:
            values = space.values(self.origin + self.basis @ t)
            rows = [-violation(c, [each(values) for each in args]) for c, args in self.inequalities]
            return np.nan_to_num(np.concatenate(rows), nan=-PENALTY, neginf=-PENALTY, posinf=PENALTY)

        def residual(t: Array) -> Array:
            values = space.values(self.origin + self.basis @ t)
            return np.concatenate(
                [np.ravel(left(values) - right(values)) for _, (left, right) in self.equations]
            )

        def note(t: Array) -> None:
            """An iterate may lie outside by a hair, so it is drawn back towards the start if need be."""
            any(self.cost(t + share * (start - t)) < PENALTY for share in (0, LINE_TOLERANCE, INSIDE))

        constraints = [{"type": "ineq", "fun": room}] if self.inequalities else []
        constraints += [{"type": "eq", "fun": residual}] if self.equations else []
        with suppress(ValueError):  # An eigenvalue constraint changes its length where it is undefined.
            found = scipy.optimize.minimize(
                objective, start, method="SLSQP", constraints=constraints, options=SLSQP, callback=note
            )
            note(found.x)

    def polish(self) -> None:
        """A fresh start mends a poor Hessian. Nelder and Mead's method gets past kinks, in few dimensions."""
        before = self.highest
        for _ in range(MOST_RESTARTS):
            last = self.highest
            if self.best is not None:
                self.by_slsqp(self.best)
            if not self.highest - last > accuracy.ALGEBRA:
                break
        is_smooth = (
            not any(kind_ in _KINKED for kind_ in self._atoms) and self.highest - before < accuracy.ALGEBRA
        )
        if self.best is not None and self.best.size <= MOST_FOR_SIMPLEX and not is_smooth:
            options = {**SIMPLEX, "maxfev": EVALUATIONS_PER_UNKNOWN * self.best.size}
            scipy.optimize.minimize(self.cost, self.best, method="Nelder-Mead", options=options)

    @property
    def _atoms(self) -> set[str]:
        return {kind(atom) for part in self.program.terms for atom in part.tree.atoms()}


_KINKED = {"abs", "max", "min", "maximum", "minimum", "norm1", "norm_inf", "lambda_max", "sigma_max"}
