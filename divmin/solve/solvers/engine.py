"""A conic solver with its settings, called through cvxpy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from divmin.cvxpy_compat import QuietProblem
from divmin.deadline import OutOfTime
from divmin.errors import ModelError
from divmin.solve.attempt import Clock, Stop

SHORTEST_LIMIT = 1e-3  # Seconds. Solvers refuse a time limit of 0, or take it for none.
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
_STOPS = {
    cp.OPTIMAL: Stop.CONVERGED,
    cp.OPTIMAL_INACCURATE: Stop.INACCURATE,
    cp.USER_LIMIT: Stop.STEP_LIMIT,
    cp.INFEASIBLE: Stop.INFEASIBLE,
    cp.INFEASIBLE_INACCURATE: Stop.INFEASIBLE,
    cp.UNBOUNDED: Stop.UNBOUNDED,
    cp.UNBOUNDED_INACCURATE: Stop.UNBOUNDED,
}


class Run(NamedTuple):
    """Why the solver stopped, and its value if it left a point in the problem's variables."""

    stop: Stop
    value: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Engine:
    """A conic solver with its settings. The user's options override divmin's."""

    solver: str = "CLARABEL"
    tight: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return _NAMES.get(self.solver, self.solver) + (", tight settings" if self.tight else "")

    def run(self, problem: cp.Problem, clock: Clock) -> Run:
        """Solve, and leave the values in the problem's variables. No exception of a solver gets out."""
        if clock.expired:
            return Run(Stop.OUT_OF_TIME)
        try:
            solved = self._solve(problem, clock)
        except (KeyboardInterrupt, SystemExit, OutOfTime):
            raise
        except BaseException as failure:  # A panic in a solver written in Rust is not an Exception.
            return Run(Stop.FAILED, detail=type(failure).__name__)
        stop = _STOPS.get(solved.reported_status, Stop.FAILED)
        if clock.expired and stop is not Stop.CONVERGED:
            stop = Stop.OUT_OF_TIME
        if solved.status not in cp.settings.SOLUTION_PRESENT:
            return Run(stop)
        return Run(stop, float(solved.value if np.isfinite(solved.value) else solved.solution.opt_val))

    def check_options(self) -> None:
        """Try the user's options on a problem in one variable, so that a bad one is refused before any work."""
        if not self.options:
            return
        x, silent = cp.Variable(), {**self.options, "verbose": False}
        try:
            replace(self, options=silent)._solve(cp.Problem(cp.Minimize(x), [x >= 1]), Clock())
        except Exception as failure:
            given = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
            raise ModelError(
                f"{self} refused its options {given}: {failure} Check the names and the values."
            ) from None

    def _solve(self, problem: cp.Problem, clock: Clock) -> QuietProblem:
        ours = _USUAL.get(self.solver, {}) | (_TIGHT.get(self.solver, {}) if self.tight else {})
        if np.isfinite(clock.remaining) and self.solver in _TIME_LIMIT:
            ours[_TIME_LIMIT[self.solver]] = max(clock.remaining, SHORTEST_LIMIT)
        # cvxpy also takes a solver's options in a dictionary of their own, and refuses one given twice.
        nested = {name for group in self.options.values() if isinstance(group, Mapping) for name in group}
        options = {name: value for name, value in ours.items() if name not in nested}
        options |= {name: dict(v) if isinstance(v, Mapping) else v for name, v in self.options.items()}
        quiet = problem if isinstance(problem, QuietProblem) else reusable(problem)
        with np.errstate(all="ignore"):
            quiet.solve(solver=self.solver, **({"warm_start": False} | options))
        return quiet


def reusable(problem: cp.Problem) -> Any:
    """The problem in a form that keeps its compilation from one run to the next."""
    return QuietProblem(problem.objective, problem.constraints)
