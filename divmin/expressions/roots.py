"""A factor R of a positive semidefinite matrix, P = RᵀR, that keeps every row whatever its scale."""

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from divmin.expressions.storage import DenseOrSparse

EPSILON = float(np.finfo(float).eps)
# How far from semidefinite a matrix of unit diagonal may be. It is the tolerance of cvxpy's own test.
INDEFINITE_BEYOND = 1e-10


def semidefinite_root(P: DenseOrSparse) -> sparse.csr_array | None:
    """R of full row rank with RᵀR = P for a symmetric P, or None if P is not semidefinite.

    It is Cholesky's factor, with pivoting, of P scaled to a unit diagonal. So what it takes for 0 is the
    rounding of √(PᵢᵢPⱼⱼ) in entry (i, j), and never a row that is merely small beside the others.
    """
    P = sparse.csr_array(P)
    diagonal = P.diagonal()
    is_coupled = abs(P - sparse.diags_array(diagonal)).sum(axis=1) > 0
    if np.any(diagonal < 0) or np.any(is_coupled & (diagonal == 0)):
        return None
    scales = sparse.diags_array(np.sqrt(diagonal), format="csr")
    blocks = [scales[np.flatnonzero(~is_coupled & (diagonal > 0))]]
    if (coupled := np.flatnonzero(is_coupled)).size:
        roots = np.sqrt(diagonal[coupled])
        unit = P[coupled][:, coupled].toarray() / roots / roots[:, None]
        np.fill_diagonal(unit, 1)
        triangle, pivots, rank, _ = dpstrf(unit, tol=rounding(coupled.size))
        triangle, order = np.triu(triangle[:rank]), pivots - 1
        rest, columns = order[rank:], triangle[:, rank:]
        if not np.all(abs(unit[np.ix_(rest, rest)] - columns.T @ columns) <= INDEFINITE_BEYOND):
            return None
        blocks.append(sparse.csr_array(triangle) @ scales[coupled[order]])
    return sparse.csr_array(sparse.vstack(blocks))


def rounding(order: int) -> float:
    """The relative error that Cholesky's method may leave in an entry of a matrix of this order."""
    return 4 * order * EPSILON
