"""Conic solves of one side at a time, on the rescaled form."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.duality import Duality, Form, Units, dualise, emit, rescaled
from divmin.errors import ModelError
from divmin.expressions import Point
from divmin.solvers.attempt import Attempt, Clock

_USUAL: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000},
    "HIGHS": {
        "primal_feasibility_tolerance": 1e-10,
        "dual_feasibility_tolerance": 1e-10,
        "qp_iteration_limit": 20_000,
    },
}
_TIGHT: dict[str, dict[str, Any]] = {
    "CLARABEL": {
        "tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13, "tol_ktratio": 1e-10,
        "min_switch_step_length": 1e-3, "max_iter": 400,
    },
    "SCS": {"eps_abs": 1e-11, "eps_rel": 1e-11, "max_iters": 30_000},
}  # fmt: skip
_TIME_LIMIT = {
    "CLARABEL": "time_limit",
    "SCS": "time_limit_secs",
    "HIGHS": "time_limit",
    "OSQP": "time_limit",
}
_NAMES = {"CLARABEL": "Clarabel", "HIGHS": "HiGHS"}
_SCS_INTERRUPTED = -5


class _Interruptible(cp.Problem):
    """SCS catches Ctrl-C itself, and cvxpy would report that as a failure, after which the search goes on."""

    def unpack_results(self, solution: Any, chain: Any, inverse_data: Any) -> None:
        if chain.solver.name() == "SCS" and solution["info"]["status_val"] == _SCS_INTERRUPTED:
            raise KeyboardInterrupt
        super().unpack_results(solution, chain, inverse_data)


@dataclass(frozen=True)
class Engine:
    """A conic solver with its settings. The user's options override divmin's."""

    solver: str = "CLARABEL"
    tight: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return _NAMES.get(self.solver, self.solver) + (", tight settings" if self.tight else "")

    def run(self, problem: cp.Problem, clock: Clock) -> str:
        """Solve, and return what the solver says. No exception or warning of a solver gets out."""
        if clock.expired:
            return "out of time"
        options = _USUAL.get(self.solver, {}) | (_TIGHT.get(self.solver, {}) if self.tight else {})
        if np.isfinite(clock.remaining) and self.solver in _TIME_LIMIT:
            options[_TIME_LIMIT[self.solver]] = max(clock.remaining, 1e-3)
        prints_unasked = self.solver == "SCS" and not self.options.get("verbose")
        quiet = redirect_stdout(io.StringIO()) if prints_unasked else nullcontext()
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), quiet:
                problem.solve(solver=self.solver, warm_start=False, **(options | dict(self.options)))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as failure:  # A panic in a solver written in Rust is not an Exception.
            if isinstance(failure, TypeError) and self.options:
                raise ModelError(f"{self} refused its options: {failure} Check their names.") from None
            return f"failed ({type(failure).__name__})"
        return str(problem.status)


@dataclass(frozen=True, eq=False)
class ConicPair:
    """Both sides of a form, to be solved apart. Points and values come back in the form's own units."""

    form: Form
    units: Units

    @cached_property
    def _rescaled(self) -> Any:
        return rescaled(self.form, self.units)

    @cached_property
    def _duality(self) -> Duality:
        return dualise(self._rescaled.form)

    @cached_property
    def is_quadratic(self) -> bool:
        """Whether the primal is a linear or a quadratic program."""
        with warnings.catch_warnings(action="ignore"):
            return bool(emit(self._duality.primal).problem.is_qp())

    def primal(self, engine: Engine, clock: Clock, crosswise: bool = False) -> Attempt:
        """With ``crosswise``, the solver's multipliers are offered as a candidate for the other side."""
        status, value, own, other = self._solve(self._duality.primal, engine, clock, crosswise)
        return Attempt(f"primal by {engine}", status, value, own, other)

    def dual(self, engine: Engine, clock: Clock, crosswise: bool = False) -> Attempt:
        status, value, own, other = self._solve(self._duality.dual, engine, clock, crosswise)
        return Attempt(f"dual by {engine}", status, value, other, own)

    def _solve(
        self, side: Form, engine: Engine, clock: Clock, crosswise: bool
    ) -> tuple[str, float | None, tuple[Point, ...], tuple[Point, ...]]:
        is_primal = side is self._duality.primal
        clock.report(f"solving the {'primal' if is_primal else 'dual'} by {engine}", 0 if is_primal else 0.4)
        with warnings.catch_warnings(action="ignore"):
            problem, variables, namings = emit(side, name_arguments=crosswise)
        problem = _Interruptible(problem.objective, problem.constraints) if engine.solver == "SCS" else problem
        status = engine.run(problem, clock)
        if problem.status not in cp.settings.SOLUTION_PRESENT:
            return status, None, (), ()
        own = {x: np.ravel(z.value) for x, z in variables.items() if z.value is not None}
        other: Point = {}
        for term, naming in zip(side.terms, namings, strict=False):
            if all(constraint.dual_value is not None for constraint in naming):
                other = term.point_with(np.hstack([constraint.dual_value for constraint in naming])) | other
        value = problem.value if np.isfinite(problem.value) else problem.solution.opt_val
        restored = self._rescaled.restored
        return status, float(value) * self._rescaled.value, (restored(own),), (restored(other),) * bool(other)
