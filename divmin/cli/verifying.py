"""``divmin verify``, which imports neither cvxpy nor a solver."""

from argparse import Namespace

from divmin import proof
from divmin.cli.terminal import harmless


def verify(arguments: Namespace) -> int:
    found = proof.verify(arguments.certificate)
    print(harmless(found))
    return 1 if found.status is proof.ProofStatus.UNPROVED else 0
