"""Products of matrices without rounding. A result is a list of float matrices, whose exact sum it is."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from divmin.proof.intervals import Array
from divmin.proof.matrices import BlockMatrix, PlacedBlock
from divmin.proof.products import (
    LEAST_EXPONENT,
    MatrixEntries,
    free_bits,
    longest_sum,
    slices,
    stored,
    two_sum,
    with_values,
)
from divmin.proof.refusal import require

# Blocks with fewer entries are gathered into one sparse matrix, so that a loop of constraints costs one pass.
SMALL_BLOCK = 50_000
# A product with more entries than this, and than ten times its factors, is not formed.
LARGEST_PRODUCT = 20_000_000


def as_entries(A: MatrixEntries) -> MatrixEntries:
    if not sparse.issparse(A):
        return np.asarray(A, float)
    A = sparse.csc_array(A, dtype=float) if A.format == "csc" else sparse.csr_array(A, dtype=float)
    if not A.has_canonical_format:
        A = A.copy()
        A.sum_duplicates()
    return A.toarray() if 2 * A.nnz > A.shape[0] * A.shape[1] else A


def product(outer: Iterable[MatrixEntries], inner: list[MatrixEntries]) -> list[MatrixEntries]:
    return _distilled([as_entries(piece) for A in outer for B in inner for piece in _product(A, B)])


def _product(A: MatrixEntries, B: MatrixEntries) -> list[MatrixEntries]:
    if not (sparse.issparse(A) and sparse.issparse(B)):
        size = A.shape[0] * B.shape[1]
        require(size <= max(LARGEST_PRODUCT, 10 * (A.size + B.size)), "a product of matrices is too large")
    terms = min(longest_sum(A), longest_sum(B.T))
    if terms == 1 and any(np.isin(stored(M), (-1, 0, 1)).all() for M in sorted((A, B), key=np.size)):
        return [A @ B]
    bits = free_bits(terms) // 2
    right = list(slices(stored(B), bits))
    pieces = []
    for a, e in slices(stored(A), bits):
        for b, f in right:
            require(e + f >= LEAST_EXPONENT, "a product of two coefficients underflows")
            pieces.append(with_values(A, a) @ with_values(B, b))
    return pieces


def _distilled(pieces: list[MatrixEntries]) -> list[MatrixEntries]:
    """The same exact sum in fewer pieces, the first of which is nearly all of it."""
    if len(pieces) > 1 and not all(map(sparse.issparse, pieces)):
        pieces = [each.toarray() if sparse.issparse(each) else each for each in pieces]
    kept = []
    while pieces:
        total, errors = pieces[0], []
        for piece in pieces[1:]:
            total, error = two_sum(total, piece)
            errors += [error] if stored(error).any() else []
        kept.append(as_entries(total))
        pieces = errors
    return kept


def assembled(height: int, width: int, blocks: list[PlacedBlock]) -> BlockMatrix:
    """The blocks, with the small ones gathered. Entries in one place go to different layers."""
    large = [block for block in blocks if block.entries.size >= SMALL_BLOCK]
    small = BlockMatrix(height, width, tuple(block for block in blocks if block.entries.size < SMALL_BLOCK))
    i, j, values = small.triplets()
    while values.size:
        first = np.unique(i * width + j, return_index=True)[1]
        large.append(_cropped(i[first], j[first], values[first]))
        i, j, values = (np.delete(each, first) for each in (i, j, values))
    return BlockMatrix(height, width, tuple(large))


def _cropped(i: Array, j: Array, values: Array) -> PlacedBlock:
    row, column = int(i.min()), int(j.min())
    return PlacedBlock(row, column, as_entries(sparse.csr_array((values, (i - row, j - column)))))
