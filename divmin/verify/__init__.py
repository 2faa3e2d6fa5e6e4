"""The checker. It takes a problem as it was declared and a certificate, and it alone makes a status.

It imports no solver and no dualiser, so no rewrite, scaling or solver has to be trusted.
"""

from divmin.verify.certificate import Certificate, EmittedValue, Omitted
from divmin.verify.checker import Checker, verify
from divmin.verify.optimality import Gap
from divmin.verify.points import DualPoint, PrimalPoint
from divmin.verify.verdict import Flaw, QualificationStatus, Status, Verdict

__all__ = [
    "Certificate", "Checker", "DualPoint", "EmittedValue", "Flaw", "Gap", "Omitted", "PrimalPoint",
    "QualificationStatus", "Status", "Verdict", "verify",
]  # fmt: skip
