"""From a declared form and a certificate to a status."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from divmin.duality.form import Form
from divmin.expressions import Point
from divmin.verify.certificate import Certificate, Omitted
from divmin.verify.optimality import Gap, duality_gap
from divmin.verify.points import DualPoint, PrimalPoint
from divmin.verify.qualification import qualification_at, widens
from divmin.verify.tolerances import DEFAULT_TOL, EMITTED_AGREEMENT, row_allowance
from divmin.verify.verdict import Flaw, QualificationStatus, Status, Verdict
from divmin.verify.witnesses import Face, descends, exposed_face, separates

NOTHING_OMITTED = Omitted()


def verify(
    form: Form, certificate: Certificate, tol: float = DEFAULT_TOL, omitted: Omitted = NOTHING_OMITTED
) -> Verdict:
    """The status that the certificate earns for the form, whose Parameters must have been given values."""
    return Checker(form, tol).verdict(certificate, omitted)


class Interior(NamedTuple):
    """A point that was offered as interior, and the qualification that it shows."""

    checked: PrimalPoint
    qualification: QualificationStatus


@dataclass(frozen=True, eq=False)
class Checker:
    """The judge of one form. It remembers its last evaluations, as a search asks about a point again.

    Attributes:
        reported: an increasing function of the cost, if that is reported in place of the cost.
    """

    form: Form
    tol: float = DEFAULT_TOL
    reported: Callable[[float], float] | None = None
    _last: dict[str, PrimalPoint | DualPoint | Interior] = field(default_factory=dict)
    _gaps: dict[tuple[PrimalPoint, DualPoint], Gap] = field(default_factory=dict)

    def verdict(self, certificate: Certificate, omitted: Omitted = NOTHING_OMITTED) -> Verdict:
        with np.errstate(all="ignore"):
            return self._verdict(certificate, omitted)

    def primal(self, point: Point) -> PrimalPoint:
        last = self._last.get("primal")
        if not (isinstance(last, PrimalPoint) and last.point is point):
            last = self._last["primal"] = PrimalPoint(self.form, point)
        return last

    def dual(self, point: Point) -> DualPoint:
        last = self._last.get("dual")
        if not (isinstance(last, DualPoint) and last.point is point):
            last = self._last["dual"] = DualPoint(self.form, point)
        return last

    def interior(self, point: Point) -> Interior:
        last = self._last.get("interior")
        if not (isinstance(last, Interior) and last.checked.point is point):
            checked = self._last.get("primal")
            if not (isinstance(checked, PrimalPoint) and checked.point is point):
                checked = PrimalPoint(self.form, point)
            last = self._last["interior"] = Interior(checked, qualification_at(checked))
        return last

    def inherit_interior(self, earlier: Checker) -> Point | None:
        """The last point that another checker found strictly inside, if this form only widens its sets."""
        last = earlier._last.get("interior")
        if not (isinstance(last, Interior) and last.qualification is QualificationStatus.HOLDS):
            return None
        if not widens(self.form, earlier.form):
            return None
        self._last["interior"] = last
        return last.checked.point

    def gap(self, primal: PrimalPoint, dual: DualPoint) -> Gap:
        if (primal, dual) not in self._gaps:
            self._gaps.clear()
            self._gaps[primal, dual] = duality_gap(primal, dual, self.tol)
        return self._gaps[primal, dual]

    def _verdict(self, certificate: Certificate, omitted: Omitted) -> Verdict:
        primal = None if certificate.primal is None else self.primal(certificate.primal)
        primal = primal if primal and primal.is_feasible else None
        qualification = self._qualification(certificate)
        has_room = qualification.holds
        is_feasible = has_room or primal is not None

        if certificate.separation is not None and separates(self.form, certificate.separation):
            return _without_solution(QualificationStatus.INFEASIBLE, is_feasible, omitted)

        face, faces = self._face(certificate, primal)
        qualification = face.qualification or qualification
        if qualification.is_infeasible:
            # A point that only rounding keeps off an open edge proves nothing, unless it has room there.
            return _without_solution(qualification, has_room, omitted, faces)
        if not omitted.spares_witnesses:
            qualification = QualificationStatus.UNDECIDED

        # With a qualification the multipliers must serve the whole problem, and not only a face of it.
        gap, flaw = self._optimality(certificate, primal, Face(self.form) if qualification.holds else face)
        if is_feasible and certificate.ray is not None and descends(self.form, certificate.ray):
            if flaw is not Flaw.DUAL:
                return Verdict(Status.UNVERIFIED, qualification, flaw=Flaw.CONTRADICTION)
            return Verdict(Status.UNBOUNDED, qualification)
        if flaw is None and not omitted.error <= self.tol:
            flaw = Flaw.OMITTED
        if flaw is not None:
            return Verdict(Status.UNVERIFIED, qualification, gap, flaw, faces)
        return Verdict(
            Status.VERIFIED if qualification.holds else Status.DEGENERATE, qualification, gap, None, faces
        )

    def _qualification(self, certificate: Certificate) -> QualificationStatus:
        if certificate.interior is None:
            return QualificationStatus.UNDECIDED
        found = self.interior(certificate.interior).qualification
        return QualificationStatus.RELATIVE if found.holds and certificate.is_redundant else found

    def _face(self, certificate: Certificate, primal: PrimalPoint | None) -> tuple[Face, int]:
        """The face after the touching directions that are confirmed, and their number."""
        face = Face(self.form)
        for count, multipliers in enumerate(certificate.touching):
            if (smaller := exposed_face(face, multipliers, primal)) is None:
                return face, count
            face = smaller
        return face, len(certificate.touching)

    def _optimality(
        self, certificate: Certificate, primal: PrimalPoint | None, face: Face
    ) -> tuple[Gap | None, Flaw | None]:
        """The gap on the face, which holds every feasible point, and why it does not count as closed."""
        is_whole = face.form is self.form
        dual = None
        if certificate.dual is not None:
            dual = self.dual(certificate.dual) if is_whole else DualPoint(face.form, certificate.dual)
        if primal is not None and not is_whole:
            primal = PrimalPoint(face.form, primal.point)
        if dual is None or not dual.is_feasible:
            return None, Flaw.DUAL if primal or certificate.interior else Flaw.PRIMAL
        if primal is None or not primal.is_feasible:
            return None, Flaw.PRIMAL
        gap = self.gap(primal, dual)
        if not gap.relative <= self.tol:
            agree = abs(gap.primal - gap.dual) <= gap.rounding or gap.relative_without_rounding <= self.tol / 2
            return gap, Flaw.ROUNDING if agree else Flaw.GAP
        if self.reported and not gap.through(self.reported) <= self.tol:
            return gap, Flaw.TRANSFORM
        if certificate.emitted and not self._agrees_with_emitted(certificate, gap):
            return gap, Flaw.EMITTED
        return gap, None

    def _agrees_with_emitted(self, certificate: Certificate, gap: Gap) -> bool:
        leeway = EMITTED_AGREEMENT * max(self.tol, DEFAULT_TOL)
        for emitted, value in zip(certificate.emitted or (), (gap.primal, gap.dual), strict=True):
            # The emitted dual works out again each multiplier that it eliminated, and rounds as it does so.
            allowed = leeway * gap.scale + row_allowance(0) * emitted.size
            if not (
                abs(self.form.sense * emitted.objective - value) <= allowed and emitted.violation <= leeway
            ):
                return False
        return True


def _without_solution(
    qualification: QualificationStatus, is_feasible: bool, omitted: Omitted, faces: int = 0
) -> Verdict:
    """ "infeasible", unless a feasible point passed as well or the witness does not cover the whole problem."""
    if is_feasible:
        return Verdict(Status.UNVERIFIED, flaw=Flaw.CONTRADICTION)
    if not omitted.spares_witnesses:
        return Verdict(Status.UNVERIFIED, flaw=Flaw.OMITTED)
    return Verdict(Status.INFEASIBLE, qualification, faces=faces)
