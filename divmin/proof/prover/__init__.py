"""The prover. It reads a solved problem into a statement, and looks for points that the checker accepts.

Only the reading is trusted, and only for the statement being the user's problem.
"""

from divmin.proof.prover.search import prove

__all__ = ["prove"]
