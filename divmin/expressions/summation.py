"""Σ xᵢψᵢ over many rows. A running sum of n like terms drifts by about n roundings, as they share a sign."""

import numpy as np
from scipy import sparse

from divmin.expressions.storage import Array, DenseOrSparse
from divmin.expressions.threads import over_blocks

RUN = 512  # Rows in a running sum, which then drifts by less than the checker allows for in any row.
BATCH = 64  # Runs in one call of NumPy.


def weighted_sum(F: DenseOrSparse, x: Array) -> Array:
    """Fᵀx, as a pairwise sum over blocks of rows.

    For a sparse F the leading digits of x go first, on a grid so coarse that indicators add up exactly.
    """
    if x.ndim > 1 or x.size < 4 * RUN:
        return F.T @ x
    if sparse.issparse(F):
        ceiling = 2.0 ** np.frexp(abs(x).sum())[1] * 4
        leading = x + ceiling
        leading -= ceiling
        return F.T @ leading + F.T @ (x - leading)
    if not isinstance(F, np.ndarray):
        return F.T @ x
    end = x.size - x.size % RUN
    weights, rows = np.ascontiguousarray(x[:end]).reshape(-1, 1, RUN), F[:end].reshape(-1, RUN, F.shape[1])
    batches = (slice(start, start + BATCH) for start in range(0, len(rows), BATCH))
    runs = np.concatenate(over_blocks(lambda batch: weights[batch] @ rows[batch], batches, F.size))
    return np.ascontiguousarray(runs[:, 0].T).sum(axis=1) + x[end:] @ F[end:]
