"""Products of a matrix and a vector in which BLAS does not round.

Both are cut into slices whose entries are short integers times one power of 2 (the error-free splitting of
Ozaki, Ogita, Oishi and Rump). Each partial sum of a product of two slices is then an integer below 2⁵³ times
a power of 2, so it is exact in any order, with or without fused operations.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from divmin.proof.intervals import ULP, UNDERFLOW, Array
from divmin.proof.refusal import require

MatrixEntries: TypeAlias = Any
"""A two-dimensional NumPy array, or a SciPy matrix in CSR or CSC format with no duplicate entries."""

LARGEST = 1e120
"""No number may be larger, so that no slice and no product of two slices overflows."""

LEAST_EXPONENT = -1074
"""Every float is an integer times 2⁻¹⁰⁷⁴."""

# A tile of this size stays in the processor's cache, and its sums leave 41 bits for a product of two slices.
TILE_ENTRIES, TILE_COLUMNS = 81_920, 4096


def stored(A: MatrixEntries) -> Array:
    return A.data if sparse.issparse(A) else A


def with_values(A: MatrixEntries, values: Array) -> MatrixEntries:
    return type(A)((values, A.indices, A.indptr), A.shape) if sparse.issparse(A) else values


def longest_sum(A: MatrixEntries) -> int:
    """The most products that an entry of Ax adds up."""
    if not sparse.issparse(A):
        return A.shape[1]
    counts = np.diff(A.indptr) if A.format == "csr" else np.bincount(A.indices)
    return int(counts.max(initial=1))


def free_bits(terms: int) -> int:
    """The bits that two factors may have between them, if a sum of so many products is to be exact."""
    return 53 - (terms - 1).bit_length()


def tiles(A: MatrixEntries) -> Iterator[tuple[slice, slice, MatrixEntries]]:
    rows, columns = A.shape
    if sparse.issparse(A):
        yield slice(0, rows), slice(0, columns), A
        return
    width = min(columns, TILE_COLUMNS)
    height = TILE_ENTRIES // width
    for i in range(0, rows, height):
        for j in range(0, columns, width):
            down, across = slice(i, min(i + height, rows)), slice(j, min(j + width, columns))
            yield down, across, A[down, across]


def peak(values: Array) -> float:
    largest = max(values.max(initial=0), -values.min(initial=0))
    require(largest <= LARGEST, f"a number is not finite, or is larger than {LARGEST:g}")
    return float(largest)


def leading(values: Array, bits: int, least: int = LEAST_EXPONENT) -> tuple[Array, int]:
    """The values rounded to multiples of 2ᵉ, which are at most 2ᵉ⁺ᵇⁱᵗˢ; and e. The remainder is a float."""
    e = max(math.frexp(peak(values))[1] - bits, least)
    shift = math.ldexp(1.5, e + 52)  # The floats around it are 2ᵉ apart.
    head = values + shift
    head -= shift
    return head, e


def slices(values: Array, bits: int) -> Iterator[tuple[Array, int]]:
    """Slices that add up to the values exactly, each with its exponent."""
    while True:
        head, e = leading(values, bits)
        values = values - head
        yield head, e
        if not values.any():
            return


def exact_product(A: MatrixEntries, x: Array) -> Array:
    """Ax·2²¹⁴⁸, in Python's integers."""
    total = np.zeros(A.shape[0], object)
    for down, across, tile in tiles(A):
        bits = free_bits(longest_sum(tile))
        # A slice of the matrix costs more than one of the vector, so it gets two thirds of the bits.
        cuts = [(np.ldexp(part, -e), e) for part, e in slices(x[across], bits // 3)]
        integers = np.array([part for part, _ in cuts]).T
        for part, e in slices(stored(tile), bits - bits // 3):
            sums = np.ldexp(with_values(tile, part) @ integers, -e).astype(np.int64)
            units = np.array([1 << (e + f - 2 * LEAST_EXPONENT) for _, f in cuts], object)
            total[down] += sums.astype(object) @ units
    return total


def split_product(A: MatrixEntries, x: Array) -> tuple[Array, Array, Array]:
    """Ax as an exact head, a rounded tail, and twice a bound on the error of the tail.

    With A = A₁ + A₂ and x = x₁ + x₂, the head is A₁x₁ and the tail A₂x + A₁x₂. For k terms in a row it errs by
    at most (k + 2)u(|A₂||x| + |A₁||x₂|), and by underflow.
    """
    terms = longest_sum(A)
    bits, least = free_bits(terms) // 2, LEAST_EXPONENT // 2
    high, x_high = leading(stored(A), bits, least)[0], leading(x, bits, least)[0]
    low, x_low = stored(A) - high, x - x_high
    head = with_values(A, high) @ x_high
    tail, size, underflow = np.zeros_like(head), np.zeros_like(head), 0.0
    for values, vector in (low, x), (high, x_low):
        if vector.any() and values.any():
            tail += with_values(A, values) @ vector
            size += with_values(A, np.abs(values, out=values)) @ abs(vector)
            underflow = UNDERFLOW
    return head, tail, (terms + 2) * ULP * size + terms * underflow


def two_sum(a: MatrixEntries, b: MatrixEntries) -> tuple[MatrixEntries, MatrixEntries]:
    """The rounded sum and its exact error, by Knuth's method."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)
