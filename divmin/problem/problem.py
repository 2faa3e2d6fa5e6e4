"""A declared problem: its primal, its derived dual, and the way to a verified solution."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
from numpy.typing import ArrayLike

from divmin.crosscheck import Check, Reference, check_dual, reference_of
from divmin.duality import emit
from divmin.duality.presentation import Presentation, build_presentation
from divmin.expressions import Data, nodes, spelt
from divmin.language.lowering import Declaration, ObjectiveLike, lower_problem
from divmin.language.parts import Constraint
from divmin.printing import Derivation, Display, derive, display, html_division, latex_document, script
from divmin.printing.statement import remarks
from divmin.problem.legend import legend
from divmin.problem.paths import path
from divmin.problem.result import Result
from divmin.problem.solving import discretised, solve_declaration
from divmin.solve import Options


class Problem:
    """Minimise the objective subject to the constraints.

    For min f(p) subject to ‖Ap − b‖ ≤ ε, the derived dual is max ⟨φ, b⟩ − f*(Aᵀφ) − ε‖φ‖_*.
    """

    def __init__(self, objective: ObjectiveLike, constraints: Iterable[Constraint] = ()) -> None:
        self.declaration = lower_problem(objective, constraints)

    @classmethod
    def of(cls, declaration: Declaration) -> Self:
        """The problem that another front end has lowered."""
        problem = cls.__new__(cls)
        problem.declaration = declaration
        return problem

    @cached_property
    def primal(self) -> cp.Problem:
        """The primal as a plain cvxpy problem, in the user's units."""
        return emit(self._presentation.primal, shaped=True).problem

    @cached_property
    def dual(self) -> cp.Problem:
        """The dual as a plain cvxpy problem. Where the printed form is not DCP, this is an equivalent one."""
        return emit(self._presentation.dual, shaped=True).problem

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
            method: "conic" solves both emitted problems, "newton" uses the dual's structure, "greedy"
                is Zhang's algorithm, and "auto" is conic on small problems or if a solver is named.
            solver: the conic solver to try first; Clarabel by default.
            tol: the relative duality gap that counts as closed.
            progress: True to report on standard error, or a function that takes each message.
            time_limit: seconds after which no more is tried.
            max_size: replaces the method's limit on the size of the problem.
            solver_options: passed to the conic solver.
        """
        options = Options.of(method, solver, tol, progress, time_limit, max_size, **solver_options)
        return solve_declaration(self.declaration, options)

    def path(self, constraint: Constraint, eps_values: Iterable[ArrayLike], **options: Any) -> list[Result]:
        """A result for each radius of one constraint. The options are those of ``solve``."""
        return path(self.declaration, constraint, eps_values, Options.of(**options))

    def derivation(self, style: str | None = None) -> Derivation:
        """The steps from the primal to its dual and back, as the dualiser took them.

        The style is "fenchel", with conjugates and φ = ∂value/∂b, or "lagrange", with the ordinary Lagrangian
        and the KKT conditions. A declared problem defaults to the first, and one from cvxpy to the second.
        Print it, show it in a notebook, or call its ``latex()`` or ``html()``.
        """
        is_default = style is None or style == self._shown.style
        shown = self._presentation if is_default else build_presentation(self._shown.form, str(style))
        symbols = legend(self._shown, shown)
        notes = [*remarks(map(display, (shown.primal, shown.dual)), symbols.labels), *self._shown.notes]
        return derive(shown, symbols, notes)

    def latex(self, document: bool = False) -> str:
        """Both problems for a document that loads amsmath and amssymb, or else a whole ``document``."""
        body = "\n".join(f"\\[\n{side.latex}\n\\]" for side in self._sides.values())
        return latex_document(body) if document else body

    def to_python(self) -> str:
        """The source of a cvxpy script that holds the data, defines ``primal`` and ``dual`` and solves both."""
        constants = (node for node in nodes(self._presentation.primal) if isinstance(node, Data))
        sources = ((x.source.args[0] if isinstance(x.source, cp.reshape) else x.source, x) for x in constants)
        parameters = {source.id: spelt(x.label) for source, x in sources if isinstance(source, cp.Parameter)}
        sides = self._sides
        problems = {"primal": (self.primal, sides["Primal"].text), "dual": (self.dual, sides["Dual"].text)}
        return script(problems, parameters)

    def check_dual(
        self,
        candidate: Callable[..., Any] | cp.Problem,
        *,
        progress: bool | Callable[[str], None] | None = None,
    ) -> Check:
        """Compare your dual with the derived one, g(φ) = inf over p of L(p, φ), and say what is wrong.

        The candidate takes one cvxpy variable φ for each constraint. It returns an expression to maximise, or
        ``(expression, constraints)``, and may bring variables of its own. A cvxpy problem will do too.
        The answer has ``.status``, ``.findings`` and ``.counterexample``. "correct" is evidence, not proof.
        """
        return check_dual(self, candidate, progress=progress)

    def __str__(self) -> str:
        blocks = [f"{title}\n{textwrap.indent(side.text, '  ')}" for title, side in self._sides.items()]
        return "\n\n".join([*blocks, *(textwrap.fill(note, 100) for note in self._notes)])

    def _repr_html_(self) -> str:
        blocks = [f"<h4>{title}</h4>{side.html}" for title, side in self._sides.items()]
        return html_division("".join([*blocks, *(f"<p>{html.escape(note)}</p>" for note in self._notes)]))

    def _repr_latex_(self) -> str:
        return self.latex()

    @property
    def _notes(self) -> list[str]:
        return [*remarks(self._sides.values()), *self._shown.notes]

    @cached_property
    def _sides(self) -> dict[str, Display]:
        return {"Primal": display(self._presentation.primal), "Dual": display(self._presentation.dual)}

    @cached_property
    def _shown(self) -> Declaration:
        return discretised(self.declaration)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._shown)

    @cached_property
    def _presentation(self) -> Presentation:
        """What every view shows."""
        return build_presentation(self._shown.form, self._shown.style)


reference_of.register(Problem, lambda problem: problem._reference.renewed())
