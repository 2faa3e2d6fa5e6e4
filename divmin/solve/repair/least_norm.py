"""Shortest least-squares solutions, by whichever method is quick for the size and the pattern of the matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import qdldl
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import lsmr

from divmin.expressions import Array, dense
from divmin.solve.attempt import Clock

QUICK_DENSE_WORK = 2e7  # Flops up to which a dense factorisation beats a sparse one.
MOST_DENSE_WORK = 1e9  # The same for rows that the sparse one did not resolve.
DEPENDENT_ROWS = 1e-14  # A singular value below this share of the largest is rounding.
RIDGE = 1e-13  # Of a row's squared length. With less, rounding could turn the sign of a pivot.
VISIBLE = 4e-15  # A column's own weight is at least this share of what its rows add to it, or it would be lost.
LEAST_RIDGE = 1e-23  # It damps singular values below its root, 3·10⁻¹².
REFINEMENTS = 4  # Each takes back most of what the ridge left, and mends the rounding of the small pivots.
FLOPS_PER_SECOND = 1e9  # Of a sparse factorisation, which cannot be interrupted.
DENSE_LINE = 10  # The ordering puts a line last if it has more entries than this times the root of the order.
MOST_PRODUCTS = 200  # Of the iterative method, between two looks at the clock.


def least_norm(M: Any, r: Array, is_hard: bool, clock: Clock) -> Array:
    """The shortest least-squares solution of Mv = r, for rows of size about 1.

    A pivoted QR resolves nearly dependent rows. Where that is too dear, the augmented system is factorised.
    It is quasi-definite, so it needs no pivoting, which would fill it in around rows with many entries.
    The price is that its solution is only about the shortest.
    """
    m, n = M.shape
    work = m * n * min(m, n)
    is_quick = work <= QUICK_DENSE_WORK or not sparse.issparse(M)
    if is_quick or work <= MOST_DENSE_WORK and (is_hard or M.nnz > 0.2 * m * n):
        return linalg.lstsq(dense(M), r, cond=DEPENDENT_ROWS, lapack_driver="gelsy", check_finite=False)[0]
    squares = M.multiply(M)
    ridge = RIDGE * squares.sum(axis=1) + LEAST_RIDGE
    weights = np.maximum(1, VISIBLE * (squares.T @ (1 / ridge)))
    system = sparse.block_array(
        [[sparse.diags_array(weights), M.T], [M, sparse.diags_array(-ridge)]], format="csc"
    )
    if not _has_time(system, n, clock):
        return lsmr(M, r, atol=DEPENDENT_ROWS, btol=DEPENDENT_ROWS, maxiter=MOST_PRODUCTS)[0]
    try:
        factors = qdldl.Solver(system)
    except (RuntimeError, ValueError):  # A pivot was 0.
        return np.zeros(n)
    v = np.zeros(n)
    for _ in range(REFINEMENTS):
        v += factors.solve(np.r_[np.zeros(n), r - M @ v])[:n]
    return v


def _has_time(system: Any, n: int, clock: Clock) -> bool:
    """Whether one of two simple orderings would factorise it in the time left. Minimum degree is seldom worse.

    One eliminates a whole diagonal block and takes the rest as dense. The other stays within an envelope.
    """
    counts, allowed = np.diff(system.indptr), FLOPS_PER_SECOND * clock.remaining
    core = min(np.count_nonzero(part > 2) for part in np.split(counts, [n]))  # Ends of chains fill nothing in.
    if float(core) ** 3 / 3 <= allowed:
        return True
    is_light = counts <= DENSE_LINE * np.sqrt(counts.size)
    light = system[is_light][:, is_light]
    places = np.argsort(reverse_cuthill_mckee(light, symmetric_mode=True))
    widths = places - np.minimum.reduceat(places[light.indices], light.indptr[:-1])
    heavy = float(np.count_nonzero(~is_light))
    return bool(np.sum((widths + heavy) ** 2) + heavy**3 / 3 <= allowed)
