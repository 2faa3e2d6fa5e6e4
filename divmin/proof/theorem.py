"""What the checker's findings mean for the user's problem, and the words for that."""

from __future__ import annotations

import os
import textwrap
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from enum import StrEnum
from functools import cached_property
from pathlib import Path

import numpy as np

from divmin.errors import ModelError, listing
from divmin.proof import storage
from divmin.proof.checker import Findings, ProofCertificate, ProofChecker
from divmin.proof.intervals import Interval
from divmin.proof.refusal import Refusal
from divmin.proof.wording import describe_problem

DIGITS = 15
WIDTH = 100


class ProofStatus(StrEnum):
    EXACT = "exact"
    RELAXED = "relaxed"
    INFEASIBLE = "infeasible"
    UNPROVED = "unproved"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """What is proved of a problem, in which every float stands for the rational that it is."""

    _certificate: ProofCertificate | None
    _findings: Findings
    _reason: str = ""

    @property
    def status(self) -> ProofStatus:
        """One of "exact", "relaxed", "infeasible" and "unproved"."""
        if self._findings.is_infeasible:
            return ProofStatus.INFEASIBLE
        if not np.isfinite(self._ends).all():
            return ProofStatus.UNPROVED
        return ProofStatus.RELAXED if self._findings.relaxed else ProofStatus.EXACT

    @property
    def lower(self) -> float:
        """At most the optimal value. It is −∞ where nothing is proved."""
        return self._ends[0]

    @property
    def upper(self) -> float:
        """At least the optimal value, of the relaxed problem if rows are relaxed. Without a proof it is +∞."""
        return self._ends[1]

    @property
    def qualified(self) -> bool:
        """Whether Slater's condition is proved, so that the dual attains the same value."""
        return self._findings.is_qualified and self.status is not ProofStatus.UNPROVED

    @property
    def relaxed(self) -> list[tuple[str, float]]:
        """Each row that may miss its target, and by how much."""
        if self._certificate is None or self.status is not ProofStatus.RELAXED:
            return []
        return [(self._certificate.statement.name(row), miss) for row, miss in self._findings.relaxed]

    @property
    def reason(self) -> str:
        """Why there is no proof, or nothing if there is one."""
        if self.status is not ProofStatus.UNPROVED:
            return ""
        reason = self._reason or "the certificate does not bound the value from both sides"
        return f"{reason[0].upper()}{reason[1:]}."

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the problem and the points, for ``divmin verify`` to check."""
        if self._certificate is None or self.status is ProofStatus.UNPROVED:
            raise ModelError(f"There is no certificate to save, as nothing is proved. {self.reason}")
        storage.save(self._certificate, Path(path))

    def __repr__(self) -> str:
        return f"<Proof {self.status}, {self._enclosure}>"

    def __str__(self) -> str:
        problem = ["Problem.", *describe_problem(self._certificate.statement), ""] if self._certificate else []
        return "\n".join([*problem, *(textwrap.fill(each, WIDTH) for each in self._sentences())])

    @cached_property
    def _ends(self) -> tuple[float, float]:
        if self._certificate is None:
            return -np.inf, np.inf
        statement, lower, upper = self._certificate.statement, self._findings.lower, self._findings.upper
        if statement.transform and not self._findings.is_infeasible:
            with np.errstate(all="ignore"):
                least, most = (statement.transform(Interval.of(end)) for end in (lower, upper))
            lower = float(least.lo) if np.isfinite(least.lo) else -np.inf
            upper = float(most.hi) if np.isfinite(most.hi) else np.inf
        if self._findings.relaxed and not np.isfinite([lower, upper]).all():
            upper = np.inf  # It would be a bound for the relaxed problem alone, which only "relaxed" announces.
        return (-upper, -lower) if statement.is_maximum else (lower, upper)

    @property
    def _enclosure(self) -> str:
        return f"[{outwards(self.lower, ROUND_FLOOR)}, {outwards(self.upper, ROUND_CEILING)}]"

    def _sentences(self) -> list[str]:
        opening = f"Theorem ({self.status}). With every number read as the binary fraction that it is,"
        if self.status is ProofStatus.INFEASIBLE:
            return [f"{opening} no point meets the constraints and has a finite objective."]
        if self.status is ProofStatus.UNPROVED:
            is_known = np.isfinite(self._ends).any()
            known = [f"All that is proved is that the optimal value lies in {self._enclosure}."] * int(is_known)
            return [f"Status: unproved. {self.reason}", *known]
        claim = [f"{opening} the optimal value lies in", f"    {self._enclosure}."]
        misses = [f"{name} by {outwards(miss, ROUND_CEILING, 2)}" for name, miss in self.relaxed]
        if misses:
            claim[1:] = [
                f"    {self._enclosure}",
                f"if these rows may miss their targets: {listing(misses, 50)}. They are combinations of other "
                "rows, and the targets disagree by rounding, so no point meets them all exactly.",
            ]
        qualification = (
            f"Slater's condition holds{' for the relaxed problem' if misses else ''}: a feasible point lies "
            "strictly inside every curved constraint and every steep bound. "
            "So the dual has the same value, and attains it."
        )
        lacking = "No constraint qualification is proved. The enclosure needs none."
        return [*claim, qualification if self.qualified else lacking]


def outwards(x: float, rounding: str, digits: int = DIGITS) -> str:
    if not np.isfinite(x):
        return "-inf" if x < 0 else "inf"
    return f"{Context(digits, rounding).create_decimal(Decimal(x + 0.0)):g}"


def check_certificate(certificate: ProofCertificate) -> Proof:
    """What the certificate proves. If any of its points fails, that is nothing."""
    with np.errstate(all="ignore"):
        try:
            checker = ProofChecker(certificate.statement)
        except Refusal as refusal:
            raise ModelError(f"The certificate holds no problem that can be read: {refusal}.") from None
        try:
            return Proof(certificate, checker.findings(certificate))
        except Refusal as refusal:
            return Proof(certificate, Findings(), f"the certificate does not hold: {refusal}")


def verify(path: str | os.PathLike[str]) -> Proof:
    """What a saved certificate proves. A file that cannot be read raises a ``ModelError``."""
    return check_certificate(storage.load(Path(path)))
