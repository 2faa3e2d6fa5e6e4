"""A concave maximisation compiled once to Clarabel's matrices, and then solved many times with added rows.

A check needs hundreds of small solves, and cvxpy's own overhead on each would be most of its time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.crosscheck.trees import Array
from divmin.cvxpy_compat import dims_to_solver_cones

# The accuracy asked for, and the least that is accepted. Values are compared to 1e-6.
TOLERANCE, LEAST_TOLERANCE = 1e-10, 1e-7


class Solution(NamedTuple):
    """The greatest value: ±∞ if the solver says unbounded or infeasible, and NaN if it cannot tell.

    ``size`` is the sum of the magnitudes of the terms of that value, ``error`` an estimate of its error,
    and ``work`` the nominal milliseconds that it took.
    """

    value: float
    x: Array | None = None
    size: float = 0.0
    error: float = 0.0
    work: float = 0.0


@dataclass(frozen=True, eq=False)
class ConicProgram:
    """Minimise ½zᵀPz + qᵀz + offset with b − Az in the cones. The caller's variables are x = select · z."""

    P: sparse.csc_array
    q: Array
    offset: float
    A: sparse.csc_array
    b: Array
    cones: tuple[object, ...]
    select: sparse.csr_array
    linear_rows: int

    @staticmethod
    def of(
        objective: cp.Expression, constraints: Sequence[cp.Constraint], variables: Sequence[cp.Variable]
    ) -> ConicProgram:
        """The maximisation of a DCP objective. x holds the variables end to end, each in row-major order."""
        # cvxpy swaps a variable with a sign for another, so such a one is read through a plain twin.
        plain = [cp.Variable(x.shape) if x.is_nonneg() or x.is_nonpos() else x for x in variables]
        ties = [twin == x for twin, x in zip(plain, variables, strict=True) if twin is not x]
        anchor = cp.Variable() == 0  # cvxpy does not compile a problem without variables.
        problem = cp.Problem(cp.Minimize(-objective), [*constraints, *ties, anchor])
        data, _, inverses = problem.get_problem_data(cp.CLARABEL)
        starts, width = data["param_prob"].var_id_to_col, data["c"].size
        columns = [np.empty(0, int)]
        for x in plain:
            start = starts.get(x.id, width)
            width += 0 if x.id in starts else x.size
            columns.append(start + np.arange(x.size).reshape(x.shape, order="F").ravel())
        A, P = sparse.csc_array(data["A"]), sparse.csc_array(data.get("P", (1, 1)))
        A.resize((A.shape[0], width))
        P.resize((width, width))
        q = np.pad(data["c"], (0, width - data["c"].size))
        select = sparse.eye_array(width, format="csr")[np.concatenate(columns)]
        dims = data["dims"]
        cones, offset = tuple(dims_to_solver_cones(dims)), float(inverses[-1]["offset"])
        upper = sparse.triu(P, format="csc")
        return ConicProgram(upper, q, offset, A, data["b"], cones, select, dims.zero + dims.nonneg)

    @property
    def is_curved(self) -> bool:
        return self.b.size > self.linear_rows

    def rescaled(self, unit: Array) -> ConicProgram:
        """The same program with x measured in these units, and its linear rows of length 1."""
        columns = sparse.diags_array(1 + self.select.T @ (unit - 1))
        A = self.A @ columns
        lengths = np.sqrt((A * A).sum(axis=1))
        is_scaled = (lengths > 0) & (np.arange(lengths.size) < self.linear_rows)
        rows = 1 / np.where(is_scaled, lengths, 1)
        return replace(
            self,
            P=sparse.csc_array(columns @ self.P @ columns),
            q=columns @ self.q,
            A=sparse.csc_array(sparse.diags_array(rows) @ A),
            b=rows * self.b,
            select=self.select @ columns,
        )

    def with_rows(self, rows: Array, is_equality: bool) -> ConicProgram:
        """With rows · x = r, or rows · x ≤ r, for an r that is passed to ``solve``."""
        if not len(rows):
            return self
        cone = clarabel.ZeroConeT if is_equality else clarabel.NonnegativeConeT
        A = sparse.vstack([self.A, sparse.csr_array(rows) @ self.select], format="csc")
        return replace(self, A=A, cones=(*self.cones, cone(len(rows))))

    def with_distance(self, rows: Array) -> ConicProgram:
        """With ½‖rows · x‖² taken off the objective. A slope of rowsᵀt then draws rows · x towards t."""
        matrix = sparse.csr_array(rows) @ self.select
        return replace(self, P=sparse.triu(self.P + matrix.T @ matrix, format="csc"))

    def solve(self, right: Array | Sequence[float] = (), slope: Array | None = None) -> Solution:
        """``right`` holds r for all the added rows, and ⟨slope, x⟩ is added to the objective."""
        q = self.q if slope is None else self.q - self.select.T @ slope
        b, work = np.concatenate([self.b, right]), 0.0
        if not (np.isfinite(q).all() and np.isfinite(right).all() and np.isfinite(self.A.data).all()):
            return Solution(np.nan)
        for step in 0.99, 0.8:  # Shorter steps get through most stalls near an exponential cone's edge.
            found = clarabel.DefaultSolver(self.P, q, self.A, b, list(self.cones), _settings(step)).solve()
            status, z = str(found.status), np.array(found.x)
            work += 0.3 + found.iterations * (0.01 + (self.A.nnz + 2 * b.size) / 4000)
            if status in ("Solved", "AlmostSolved"):
                size = abs(q) @ abs(z) + abs(found.obj_val - q @ z)
                # To first order, each residual moves the value by its multiplier.
                error = abs(np.array(found.z)) @ abs(self.A @ z + found.s - b) + abs(
                    found.obj_val - found.obj_val_dual
                )
                return Solution(
                    -(found.obj_val + self.offset), self.select @ z, float(size), float(error), work
                )
            if status in ("PrimalInfeasible", "DualInfeasible"):
                return Solution(-np.inf if status == "PrimalInfeasible" else np.inf, work=work)
        return Solution(np.nan, work=work)


def _settings(step: float) -> object:
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_step_fraction, settings.max_threads = False, step, 1
    settings.max_iter, settings.chordal_decomposition_enable = 100, False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = TOLERANCE
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = settings.reduced_tol_feas = LEAST_TOLERANCE
    return settings
