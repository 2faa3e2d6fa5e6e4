"""What the checker answers."""

from dataclasses import dataclass
from enum import Enum, StrEnum

from divmin.verify.optimality import Gap


class Status(StrEnum):
    VERIFIED = "verified"
    DEGENERATE = "degenerate"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    UNVERIFIED = "unverified"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def has_solution(self) -> bool:
        return self in (Status.VERIFIED, Status.DEGENERATE)


class QualificationStatus(StrEnum):
    HOLDS = "holds"
    RELATIVE = "relative"
    BOUNDARY = "boundary"
    TANGENT = "tangent"
    WEAKLY_INFEASIBLE = "weakly_infeasible"
    INFEASIBLE = "infeasible"
    UNDECIDED = "undecided"

    @property
    def holds(self) -> bool:
        return self in (QualificationStatus.HOLDS, QualificationStatus.RELATIVE)

    @property
    def is_infeasible(self) -> bool:
        return self in (QualificationStatus.INFEASIBLE, QualificationStatus.WEAKLY_INFEASIBLE)


class Flaw(Enum):
    """Why a certificate earns no claim."""

    PRIMAL = "no point was found that meets the constraints to rounding"
    DUAL = "no multipliers were found that meet the dual's constraints to rounding"
    GAP = "no pair of points closed the gap"
    ROUNDING = "the two values agree, but their terms cancel so far that rounding could hide a gap"
    TRANSFORM = "the gap is closed, but the reported function of the value magnifies it beyond tol"
    EMITTED = "the gap is closed, but the emitted cvxpy problems do not take these values at the solution"
    OMITTED = "what the finite problem leaves out could change the answer"
    CONTRADICTION = "within rounding, the data support two answers that exclude each other"


@dataclass(frozen=True, eq=False)
class Verdict:
    """A status, and the figures that it rests on.

    Attributes:
        gap: the two values and their distance, if both points are feasible.
        flaw: why the status is "unverified".
        faces: how many of the touching directions were confirmed.
    """

    status: Status
    qualification: QualificationStatus = QualificationStatus.UNDECIDED
    gap: Gap | None = None
    flaw: Flaw | None = None
    faces: int = 0
