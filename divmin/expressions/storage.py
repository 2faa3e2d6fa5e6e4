"""Dense and sparse arrays, where only the numbers matter."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
DenseOrSparse: TypeAlias = Array | sparse.sparray

SPARSE_ABOVE = 64  # Columns up to which SciPy's overhead outweighs what sparse storage saves,
SPARSE_FROM_ROWS = 50_000  # unless the matrix is this tall and all its blocks are sparse.
ONE_NUMBER_FROM = 100_000  # Entries from which writing out a constant vector shows in the time of a solve.


def is_sparse(values: object) -> TypeGuard[sparse.sparray]:
    """SciPy's test, in a form that a type checker follows."""
    return sparse.issparse(values)


def dense(values: DenseOrSparse) -> Array:
    return values.toarray() if is_sparse(values) else values


def side_by_side(blocks: list[DenseOrSparse]) -> DenseOrSparse:
    """[A B …], which is sparse if it is tall and every block is, or if it is wide and some block is."""
    if blocks[0].shape[0] >= SPARSE_FROM_ROWS and all(map(sparse.issparse, blocks)):
        return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
    if sum(block.shape[1] for block in blocks) > SPARSE_ABOVE and any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack([dense(block) for block in blocks])


def entry_by_entry(function: Callable[[Array], Array], x: Array) -> Array:
    """An entrywise function of x. A long vector that is stored as one number stays so."""
    if isinstance(x, np.ndarray) and x.strides == (0,) and x.size >= ONE_NUMBER_FROM:
        return np.broadcast_to(function(x[:1]), x.size)
    return function(x)
