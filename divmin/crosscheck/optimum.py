"""All that the check takes from the solve path: a verified optimal value, and the display of progress."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from divmin.crosscheck.derived import Declaration
from divmin.solve import Options, solve
from divmin.solve.progress import Progress
from divmin.verify import Status

__all__ = ["PrimalOptimum", "Progress", "primal_optimum"]


class PrimalOptimum(NamedTuple):
    """The least cost: ±∞ if the primal is infeasible or unbounded, and NaN if nothing was verified.

    Unless ``is_qualified``, the dual may only approach it, and a solver comes less near.
    """

    cost: float
    is_qualified: bool = False


def primal_optimum(declaration: Declaration) -> PrimalOptimum:
    verdict = solve(declaration.form, Options.of(progress=False)).verdict
    if verdict.status in (Status.VERIFIED, Status.DEGENERATE) and verdict.gap:
        return PrimalOptimum(verdict.gap.primal, verdict.status is Status.VERIFIED)
    return PrimalOptimum({Status.INFEASIBLE: np.inf, Status.UNBOUNDED: -np.inf}.get(verdict.status, np.nan))
