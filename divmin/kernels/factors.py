"""K ≈ LLᵀ by Cholesky's method with pivoting, which is Nyström's approximation on points chosen greedily."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from numbers import Integral, Real

import numpy as np
from scipy.linalg import solve_triangular

from divmin.errors import ModelError
from divmin.expressions import Array, Data, KernelFeatures
from divmin.kernels.families import NamedKernel, inner_products
from divmin.kernels.gram import Kernel, diagonal, gram, indefiniteness, points, require_same_dimension
from divmin.tables.aliases import TableLike
from divmin.tables.snapshots import Snapshot

# The eigenvalues of K cost n³, so they are checked on at most this many points, evenly spaced.
MOST_POINTS_CHECKED = 1_500
# The factor stops growing at about 400 MB.
MOST_ENTRIES = 50_000_000
# It has room for this many columns at first, and doubles that when it is full.
FIRST_RANK = 64
# A pivot must be this many times above the rounding seen in K's eigenvalues, or its column would be noise.
PIVOT_MARGIN = 4
# Small pivots magnify rounding. So K counts as indefinite only if a diagonal entry of K − LLᵀ is negative by
# both this multiple of its rounding and this share of its scale.
INDEFINITE_MULTIPLE, INDEFINITE_SHARE = 1e3, 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Factor:
    """L with K ≈ LLᵀ. It stands wherever features do, and is itself a kernel: k̃(x, y) = ⟨embed(x), embed(y)⟩.

    Attributes:
        matrix: L, with a row for each point.
        landmarks: the points on which k̃ is exact, one for each column of L.
        triangle: the rows of L at the landmarks.
        is_exact: whether the error is only that of rounding.
    """

    kernel: Kernel
    matrix: Array
    landmarks: Array
    triangle: Array
    is_exact: bool
    _residual: Array

    @property
    def rank(self) -> int:
        return self.matrix.shape[1]

    @property
    def error(self) -> float:
        """max |K − LLᵀ| over the entries, which is on the diagonal."""
        return float(self._residual.max())

    @property
    def trace_error(self) -> float:
        """The trace of K − LLᵀ ⪰ 0, which bounds its spectral norm."""
        return float(self._residual.sum())

    def embed(self, X: TableLike) -> Array:
        """The rows of L for any points."""
        columns = gram(self.kernel, self.landmarks, points(X)).astype(float, copy=False)
        return solve_triangular(self.triangle, columns, lower=True).T

    def is_cut_on(self, X: TableLike) -> bool:
        """Whether K may have directions on these points that the factor lacks, however faint they are."""
        return self.rank < len(np.unique(points(X), axis=0))

    def __call__(self, X: TableLike, Y: TableLike | None = None) -> Array:
        return self.embed(X) @ self.embed(X if Y is None else Y).T

    def __repr__(self) -> str:
        return f"<Factor of rank {self.rank:,} on {len(self.matrix):,} points, error {self.error:.2g}>"

    @cached_property
    def features(self) -> KernelFeatures:
        return KernelFeatures(Data("L", self.matrix))

    @property
    def rounding(self) -> Array:
        """How uncertain each k(xᵢ, xᵢ) is: the diagonal of K − LLᵀ, plus one unit in the last place."""
        return self._residual + np.spacing(np.einsum("ij,ij->i", self.matrix, self.matrix))

    @property
    def note(self) -> str:
        if self.is_exact:
            return ""
        return (
            f"The kernel is replaced by its factor of rank {self.rank:,}, and that problem is solved. "
            f"No entry of K is off by more than {self.error:.3g}, and the trace by {self.trace_error:.3g}."
        )


class _LinearFactor(Factor):
    """The factor of the linear kernel, which is the points themselves. It has no landmarks and no error."""

    def embed(self, X: TableLike) -> Array:
        rows = points(X)
        require_same_dimension(self.rank, rows.shape[1])
        return rows.copy()

    def is_cut_on(self, X: TableLike) -> bool:
        return False

    @property
    def rounding(self) -> Array:
        return np.zeros(len(self.matrix))


def factor(kernel: Kernel, X: TableLike, *, rank: int | None = None, tol: float = 0.0) -> Factor:
    """L with K ≈ LLᵀ on the points X. A singular K gives fewer columns, and an indefinite one is refused.

    It is exact but for rounding, unless it stops at ``rank`` columns, or once max |K − LLᵀ| ≤ ``tol``.
    The factor of ``linear()`` is X itself, since XXᵀ would lose the digits of its smaller columns.
    For n points and rank r it takes O(nr) memory and O(nr²) time.
    """
    rows = points(X)
    if rank is not None and (not isinstance(rank, Integral) or rank < 1):
        raise ModelError(f"The rank is {rank!r}. Give a whole number ≥ 1, or None.")
    if not isinstance(tol, Real) or not 0 <= float(tol) < np.inf:
        raise ModelError(f"tol is {tol!r}. Give a number ≥ 0.")
    is_whole = rank is None and not tol
    if is_whole and isinstance(kernel, Factor):
        return _on_other_points(kernel, rows)
    if is_whole and isinstance(kernel, NamedKernel) and kernel.formula is inner_products and rows.any():
        return _LinearFactor(kernel, rows.copy(), rows[:0].copy(), np.empty((0, 0)), True, np.zeros(len(rows)))
    return _factorise(kernel, rows, rank, tol)


def _factorise(kernel: Kernel, X: Array, rank: int | None, tol: float) -> Factor:
    checked = slice(None, None, ceil(len(X) / MOST_POINTS_CHECKED))
    K, residual = gram(kernel, X[checked], X[checked]), diagonal(kernel, X)
    scale = _scale(residual)
    floor = max(PIVOT_MARGIN * indefiniteness(K, scale[checked]), _precision(len(X))) * scale
    if residual.max() <= 0:
        raise ModelError("The kernel is 0 at every point, so it tells none apart. Use another kernel.")

    def column(j: int) -> Array:
        return K[j] if len(K) == len(X) else gram(kernel, X[[j]], X)[0]

    # An approximate factor removes the largest error first, and an exact one the largest relative error.
    priority = np.ones(len(X)) if rank or tol else 1 / scale
    L, pivots = _pivoted_cholesky(column, residual, priority, np.maximum(tol, floor), rank or len(X))
    if np.any(residual < -np.maximum(INDEFINITE_MULTIPLE * floor, INDEFINITE_SHARE * scale)):
        raise ModelError("The Gram matrix is indefinite. Use a positive semidefinite kernel.")
    kept = kernel if isinstance(kernel, NamedKernel | Factor) else Snapshot(kernel)
    return Factor(kept, L, X[pivots], L[pivots], bool(np.all(residual <= floor)), abs(residual))


def _pivoted_cholesky(
    column: Callable[[int], Array], residual: Array, priority: Array, floor: Array, rank: int
) -> tuple[Array, list[int]]:
    """L and its pivots. There is at least one, and no more than ``rank``.

    Args:
        column: gives a column of K.
        residual: the diagonal of K, which is updated in place to that of K − LLᵀ.
        priority: the next pivot has the largest residual times this.
        floor: a point whose residual is at most this is not taken.
    """
    size = len(residual)
    rows = np.empty((min(rank, size, FIRST_RANK), size))
    pivots: list[int] = []
    for r in range(min(rank, size)):
        is_open = residual > floor if r else np.ones(size, bool)
        if not is_open.any():
            break
        if r == len(rows):
            if r * size > MOST_ENTRIES:
                raise ModelError(
                    f"The factor of {size:,} points is past rank {r:,}, with error {residual.max():.2g}. "
                    "Use dm.kernels.factor(kernel, X, rank=...) with a lower rank as the kernel."
                )
            rows = np.vstack([rows, np.empty((min(r, rank - r, size - r), size))])
        j = int(np.argmax(np.where(is_open, residual * priority, 0)))
        rows[r] = (column(j) - rows[:r, j] @ rows[:r]) / np.sqrt(residual[j])
        rows[r, pivots], rows[r, j] = 0, np.sqrt(residual[j])
        residual -= rows[r] ** 2
        residual[j] = 0
        pivots.append(j)
    return np.ascontiguousarray(rows[: len(pivots)].T), pivots


def _on_other_points(made: Factor, X: Array) -> Factor:
    """The same landmarks, with the rows and the error of other points."""
    L, whole = made.embed(X), diagonal(made.kernel, X)
    residual = abs(whole - np.einsum("ij,ij->i", L, L))
    inherited = 2 * made.error if made.is_exact else 0.0
    exact = bool(np.all(residual <= _precision(len(X)) * _scale(whole) + inherited))
    return replace(made, matrix=L, is_exact=exact, _residual=residual)


def _scale(diagonal: Array) -> Array:
    """max(Kᵢᵢ, the median Kⱼⱼ), to which each point's rounding is relative. A far point affects no other."""
    positive = diagonal[diagonal > 0]
    return np.maximum(diagonal, np.median(positive) if positive.size else 1)


def _precision(size: int) -> float:
    """The usual n·eps of a numerical rank, with n held between 32 and 1000."""
    return min(max(size, 32), 1000) * float(np.finfo(float).eps)
