"""The arguments of ``solve``, checked, and the limits on the size of a problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Any

import cvxpy as cp

from divmin.duality import Form
from divmin.errors import ModelError, did_you_mean
from divmin.solve.attempt import Clock
from divmin.solve.progress import Progress
from divmin.solve.solvers.engine import Engine
from divmin.solve.solvers.greedy import roughness
from divmin.solve.solvers.newton import needs_matrix, obstacle
from divmin.solve.structure.table import TransportForm
from divmin.verify.tolerances import DEFAULT_TOL

METHODS = ("auto", "conic", "newton", "greedy")
NEWTON_ABOVE = 60_000  # Up to this size a conic solve takes about a second, and it solves both sides.
CONIC_LIMIT = 5_000_000  # About 2 GB in a conic solver.
NEWTON_LIMIT = 25_000_000  # Entries of Newton's matrix, which take 200 MB.


@dataclass(frozen=True)
class Options:
    """The arguments of one call.

    Attributes:
        is_named: whether the user named a conic solver or gave it options.
        note: what "auto" chose, if it was asked to choose.
        seeks_radius: whether the smallest feasible radius is looked for, where the qualification fails.
    """

    method: str
    engine: Engine
    tol: float
    clock: Clock
    progress: Progress
    max_size: float | None = None
    is_named: bool = False
    note: str = ""
    seeks_radius: bool = True

    @staticmethod
    def of(
        method: str = "auto",
        solver: str | None = None,
        tol: float = DEFAULT_TOL,
        progress: bool | Callable[[str], None] | None = None,
        time_limit: float | None = None,
        max_size: float | None = None,
        **options: Any,
    ) -> Options:
        if not isinstance(method, str) or method not in METHODS:
            raise ModelError(f"There is no method {method!r}. {did_you_mean(method, METHODS)}")
        name = str(solver or "CLARABEL").upper()
        if name not in ("CLARABEL", "SCS", "HIGHS") and name not in _installed():
            raise ModelError(f"The solver {solver!r} is not installed. {did_you_mean(name, _installed())}")
        if not (_is_positive(tol) and tol < 1):
            raise ModelError(f"tol is {tol!r}. Give a relative tolerance between 0 and 1, such as 1e-7.")
        if time_limit is not None and not _is_positive(time_limit):
            raise ModelError(f"time_limit is {time_limit!r}. Give a positive number of seconds, or None.")
        if max_size is not None and not _is_positive(max_size):
            raise ModelError(f"max_size is {max_size!r}. Give a positive number, or None.")
        listener, engine = Progress(progress), Engine(name, options=options)
        if method != "greedy":
            engine.check_options()
        method = "conic" if method == "auto" and solver else method
        clock = Clock(time_limit or float("inf"), listener)
        return Options(method, engine, float(tol), clock, listener, max_size, bool(solver or options))

    def resolved(self, form: Form) -> Options:
        """With "auto" decided. A problem that the method cannot take is refused here, before any work."""
        method, note, reason = self.method, "", obstacle(form)
        if method == "auto":
            method, note = self._choice(form, reason)
        if method == "greedy" and (why := roughness(form)):
            raise ModelError(f"Zhang's greedy algorithm does not apply: {why}.")
        if method == "newton" and reason:
            raise ModelError(f'Newton\'s method does not apply: {reason}. Use method="conic".')
        if method == "newton" and not self.admits_newton(form):
            raise ModelError(
                f"With {_rows(form):,} constraint rows and this norm, Newton's matrix has more than the limit "
                f'of {self.max_size or NEWTON_LIMIT:,.0f} entries. Use method="conic", or raise max_size.'
            )
        if method == "conic" and not (self.admits_conic(form) or self._can_sift(form)):
            fewer = (
                "Use fewer points or features (a kernel can be cut to dm.kernels.factor(kernel, X, rank=...))"
            )
            other = fewer if reason else 'Use method="newton"'
            raise ModelError(
                f"The size {form.size:,} is above the limit of {self.max_size or CONIC_LIMIT:,.0f} for "
                f"conic solvers, which need about 400 bytes for each unit. {other}, or raise max_size."
            )
        return replace(self, method=method, note=note)

    @property
    def is_chosen(self) -> bool:
        """Whether "auto" chose the method, so that another may be tried after it."""
        return bool(self.note)

    def admits_conic(self, form: Form) -> bool:
        return form.size <= (self.max_size or CONIC_LIMIT)

    def admits_matrix(self, form: Form) -> bool:
        """Whether Newton's matrix may be written out."""
        return _rows(form) ** 2 <= (self.max_size or NEWTON_LIMIT)

    def admits_newton(self, form: Form) -> bool:
        return self.admits_matrix(form) or not needs_matrix(form)

    def is_large(self, form: Form) -> bool:
        """Whether nothing of the size of the problem is to go to a conic solver, unless all else fails."""
        return self.method == "newton" and form.size > NEWTON_ABOVE

    def _can_sift(self, form: Form) -> bool:
        """Whether it is an exact transport, of which the simplex method sees only a few pairs."""
        table = TransportForm.of(form)
        return table is not None and table.is_linear and not self.is_named

    def _choice(self, form: Form, obstacle: str | None) -> tuple[str, str]:
        conic = 'method="auto" chose the conic solvers: '
        if form.size <= NEWTON_ABOVE:
            return "conic", f"{conic}the size {form.size:,} is at most {NEWTON_ABOVE:,}."
        if obstacle or not self.admits_newton(form):
            return "conic", f"{conic}{obstacle or 'there are too many constraint rows'}."
        return (
            "newton",
            f'method="auto" chose Newton\'s method: the size {form.size:,} exceeds {NEWTON_ABOVE:,}.',
        )

    @property
    def fallbacks(self) -> list[Engine]:
        """The solvers to try after the first. SCS is never one, since it prints even when told not to."""
        others = Engine("CLARABEL", tight=True), Engine("HIGHS")
        return [engine for engine in others if engine.solver != self.engine.solver]


def _rows(form: Form) -> int:
    return sum(term.size for term in form.coupling)


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and float(value) > 0


@cache
def _installed() -> list[str]:
    return list(cp.installed_solvers())
