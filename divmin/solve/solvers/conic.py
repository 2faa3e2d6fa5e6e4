"""Conic solves of one side at a time, on the rescaled form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.duality import Duality, Form, Term, dualise, emit
from divmin.expressions import Affine, Point
from divmin.functions import Box
from divmin.solve.attempt import Attempt, Clock, Stop
from divmin.solve.rewrites.rescaling import Rescaled, rescaled
from divmin.solve.solvers.engine import Engine, Run
from divmin.solve.structure.units import Units

MODERATE = 100  # A point is of moderate size up to this many times its unit.


@dataclass(frozen=True, eq=False)
class ConicPair:
    """Both sides of a form, to be solved apart. Points and values come back in the form's own units."""

    form: Form
    units: Units

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether the primal is a linear or a quadratic program."""
        return bool(emit(self._duality.primal).problem.is_qp())

    def primal(self, engine: Engine, clock: Clock, crosswise: bool = False) -> Attempt:
        """With ``crosswise``, the solver's multipliers are offered as a candidate for the other side."""
        clock.report(f"solving the primal by {engine}", 0)
        run, points, multipliers = _solve_side(self._duality.primal, engine, clock, crosswise)
        return self._attempt(f"primal by {engine}", run, points, multipliers)

    def dual(self, engine: Engine, clock: Clock, crosswise: bool = False) -> Attempt:
        clock.report(f"solving the dual by {engine}", 0.4)
        run, multipliers, points = _solve_side(self._duality.dual, engine, clock, crosswise)
        return self._attempt(f"dual by {engine}", run, points, tuple(map(self._duality.completed, multipliers)))

    def deep_primal(self, clock: Clock) -> Point | None:
        """A relative interior point of the feasible set: where a barrier method ends if there is no cost."""
        points = _solve_side(self._duality.primal.feasibility, Engine(), clock, crosswise=False)[1]
        return self._rescaled.restored(self._duality.primal.clipped(points[0])) if points else None

    def deep_dual(self, clock: Clock) -> Point | None:
        """The same for the dual."""
        points = _solve_side(self._duality.dual.feasibility, Engine(), clock, crosswise=False)[1]
        return self._rescaled.restored(self._duality.completed(points[0])) if points else None

    def moderate(self, clock: Clock) -> list[Attempt]:
        """Each side among points of moderate size. Where no optimum is attained, a solver would run far off."""
        engine, box, attempts = Engine(tight=True), Box.between(-MODERATE, MODERATE), []
        for name, side in ("primal", self._duality.primal), ("dual", self._duality.dual):
            boxes = (Term.of(box, Affine.of(x), "ν") for x in side.variables)
            run, points, _ = _solve_side(
                replace(side, terms=(*side.terms, *boxes)), engine, clock, crosswise=False
            )
            both = (points, ()) if name == "primal" else ((), tuple(map(self._duality.completed, points)))
            attempts.append(self._attempt(f"{name} by {engine}, among points of moderate size", run, *both))
        return attempts

    @cached_property
    def _rescaled(self) -> Rescaled:
        return rescaled(self.form, self.units)

    @cached_property
    def _duality(self) -> Duality:
        return dualise(self._rescaled.form)

    def _attempt(self, route: str, run: Run, primal: tuple[Point, ...], dual: tuple[Point, ...]) -> Attempt:
        value = None if run.value is None else run.value * self._rescaled.value
        primal, dual = (tuple(map(self._rescaled.restored, points)) for points in (primal, dual))
        return Attempt(route, run.stop, value, primal, dual, detail=run.detail)


def _solve_side(
    side: Form, engine: Engine, clock: Clock, crosswise: bool
) -> tuple[Run, tuple[Point, ...], tuple[Point, ...]]:
    """The run, the side's own point, and the point that the solver's multipliers give the other side."""
    if clock.expired:
        return Run(Stop.OUT_OF_TIME), (), ()
    try:
        emitted = emit(side, name_arguments=crosswise)
    except ValueError as failure:  # Scaling can overflow, and cvxpy takes no such data.
        return Run(Stop.FAILED, detail=type(failure).__name__), (), ()
    run = engine.run(emitted.problem, clock)
    if run.value is None:
        return run, (), ()
    own = {x: np.ravel(z.value) for x, z in emitted.variables.items() if z.value is not None}
    other: Point = {}
    for term, naming in zip(side.terms[::-1], emitted.namings[::-1], strict=False):
        if all(constraint.dual_value is not None for constraint in naming):
            other |= term.point_with(np.hstack([np.ravel(constraint.dual_value) for constraint in naming]))
    return run, (own,), (other,) if other else ()
