"""Passes over a tall matrix, a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from divmin.expressions.storage import Array, DenseOrSparse
from divmin.expressions.threads import ENTRIES_PER_THREAD, over_blocks

BLOCK_ENTRIES = 80_000


def row_blocks(rows: int, columns: int, multiple_of: int = 1) -> Iterator[slice]:
    """Slices that cut a tall matrix into blocks which fit the processor's cache."""
    height = max(BLOCK_ENTRIES // max(columns, 1), 256)
    height += -height % multiple_of
    return (slice(start, min(start + height, rows)) for start in range(0, rows, height))


def tall_product(F: DenseOrSparse, y: Array) -> Array:
    """Fy. A large dense F goes in blocks, which threads share."""
    if not isinstance(F, np.ndarray) or F.size < ENTRIES_PER_THREAD or np.ndim(y) != 1:
        return F @ y
    image = np.empty(len(F), np.result_type(F, y))
    over_blocks(lambda rows: np.matmul(F[rows], y, out=image[rows]), row_blocks(*F.shape), F.size)
    return image


def absolute_product(A: Array, x: Array) -> tuple[Array, bool]:
    """|A|x for a dense A, and whether |A| is A. Blocks without a negative entry are not copied."""
    is_tall = A.shape[0] >= A.shape[1]
    F = A if is_tall else A.T
    blocks = list(row_blocks(*F.shape)) or [slice(0)]
    is_signed = not F[blocks[0]].min(initial=0) >= 0  # Then looking at the other blocks would be wasted.

    def of_block(rows: slice) -> tuple[Array, bool]:
        is_nonnegative = not is_signed and bool(F[rows].min(initial=0) >= 0)
        block = F[rows] if is_nonnegative else abs(F[rows])
        return block @ x if is_tall else block.T @ np.ascontiguousarray(x[rows]), is_nonnegative

    images, signs = zip(*over_blocks(of_block, blocks, F.size), strict=True)
    return np.concatenate(images) if is_tall else np.sum(images, axis=0), all(signs)
