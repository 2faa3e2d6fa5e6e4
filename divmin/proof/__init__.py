"""Rigorous bounds on the optimal value, and certificates that anyone can check.

This package is the checker, which imports neither cvxpy nor a solver. The subpackage ``prover`` proposes.
"""

from divmin.proof.theorem import Proof, ProofStatus, verify

__all__ = ["Proof", "ProofStatus", "verify"]
