"""A declared problem: its primal, its derived dual, and the way to a verified solution."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import cvxpy as cp

from divmin.duality import Duality, dualise, emit
from divmin.language.lowering import Declaration, lowered
from divmin.language.parts import Constraint
from divmin.notation import display
from divmin.pipeline.settings import Settings
from divmin.problem.paths import path
from divmin.problem.result import Result
from divmin.problem.solving import solved


class Problem:
    """Minimise the objective subject to the constraints.

    For min f(p) subject to ‖Ap − b‖ ≤ ε, the derived dual is max ⟨φ, b⟩ − f*(Aᵀφ) − ε‖φ‖_*.
    """

    def __init__(self, objective: Any, constraints: Iterable[Constraint] = ()) -> None:
        self._declaration = lowered(objective, constraints)

    @classmethod
    def _of(cls, declaration: Declaration) -> Self:
        """The problem that another front end has lowered."""
        problem = cls.__new__(cls)
        problem._declaration = declaration
        return problem

    @cached_property
    def primal(self) -> cp.Problem:
        """The primal as a plain cvxpy problem, in the user's units."""
        return emit(self._duality.primal).problem

    @cached_property
    def dual(self) -> cp.Problem:
        """The Fenchel dual as a plain cvxpy problem, derived by conjugation."""
        return emit(self._duality.dual).problem

    def solve(
        self,
        *,
        method: str = "auto",
        solver: str | None = None,
        tol: float = 1e-7,
        progress: bool | Callable[[str], None] | None = None,
        time_limit: float | None = None,
        max_size: float | None = None,
        **solver_options: Any,
    ) -> Result:
        """Solve both sides, and verify the gap and the constraint qualification outside the solver.

        Args:
            method: "conic" solves both emitted problems, "newton" uses the dual's structure, and "auto"
                is conic on small problems or if a solver is named.
            solver: the conic solver to try first; Clarabel by default.
            tol: the relative gap and residual that count as zero.
            progress: True to report on standard error, or a function that takes each message.
            time_limit: seconds after which no more is tried.
            max_size: replaces the method's limit on the size of the problem.
            solver_options: passed to the conic solver.
        """
        settings = Settings.of(method, solver, tol, progress, time_limit, max_size, **solver_options)
        return solved(self._declaration, settings)

    def path(self, constraint: Constraint, eps_values: Iterable[Any], **options: Any) -> list[Result]:
        """A result for each radius of one constraint. The options are those of ``solve``."""
        return path(self._declaration, constraint, eps_values, Settings.of(**options))

    def latex(self) -> str:
        """Both problems in LaTeX, for a document that loads amsmath and amssymb."""
        sides = display(self._duality.primal), display(self._duality.dual)
        return "\n".join(f"\\[\n{side.latex}\n\\]" for side in sides)

    def __str__(self) -> str:
        sides = {"Primal": self._duality.primal, "Dual": self._duality.dual}
        blocks = [f"{title}\n{textwrap.indent(display(form).text, '  ')}" for title, form in sides.items()]
        return "\n\n".join([*blocks, *(textwrap.fill(note, 100) for note in self._declaration.notes)])

    @cached_property
    def _duality(self) -> Duality:
        return dualise(self._declaration.form)
