"""Dense and sparse arrays, where only the numbers matter."""

from typing import Any

import numpy as np
from scipy import sparse

SPARSE_ABOVE = 64


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values


def side_by_side(blocks: list[Any]) -> Any:
    """[A B …], which is sparse only if it is wide and some block is sparse."""
    if sum(block.shape[1] for block in blocks) > SPARSE_ABOVE and any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack([dense(block) for block in blocks])
