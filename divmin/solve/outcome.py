"""What a solve hands back: the checker's verdict, the certificate that earned it, and a log."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from divmin.duality import Form
from divmin.expressions import Point
from divmin.solve.attempt import Attempt
from divmin.verify import Certificate, Omitted, QualificationStatus, Status, Verdict, verify


class Redundancy(NamedTuple):
    """Combinations of rows that no x can change.

    Attributes:
        rows: multipliers that are not 0 on the rows which take part.
        combinations: their number, or None if they were not counted.
        among_equalities: whether some combination is of equalities alone.
    """

    rows: Point
    combinations: int | None
    among_equalities: bool


@dataclass(frozen=True, eq=False)
class Outcome:
    """It holds numbers only, so it does not change later, and it can be copied or pickled.

    Attributes:
        form: the problem as declared, with its Parameters at the values that they had.
        solution: every variable and multiplier, if the status vouches for them.
        routes: the attempts that brought the primal and the dual point.
        min_eps: the smallest feasible radius, if the checker enclosed it from both sides.
        radius_direction: the multipliers that enclose it from below.
        note: what method="auto" chose.
    """

    form: Form
    verdict: Verdict
    certificate: Certificate
    method: str
    tol: float
    solution: Point | None = None
    attempts: tuple[Attempt, ...] = ()
    routes: tuple[str, str] = ("", "")
    redundancy: Redundancy | None = None
    min_eps: float | None = None
    radius_direction: Point | None = None
    is_out_of_time: bool = field(default=False, kw_only=True)
    note: str = field(default="", kw_only=True)

    @property
    def status(self) -> Status:
        return self.verdict.status

    def given(self, omitted: Omitted) -> Outcome:
        """The outcome once the checker knows what the form leaves out of the problem that it stands for."""
        verdict = verify(self.form, self.certificate, self.tol, omitted)
        return replace(self, verdict=verdict, solution=self.solution if verdict.status.has_solution else None)

    @property
    def direction(self) -> Point | None:
        """The witness against the qualification: the separation, or else the first touching direction."""
        if self.verdict.qualification is QualificationStatus.INFEASIBLE:
            return self.certificate.separation
        return next(iter(self.certificate.touching[: self.verdict.faces]), None)
