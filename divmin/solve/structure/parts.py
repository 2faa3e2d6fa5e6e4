"""The features of one constraint as they are stored, with what is done to them on the way: (F − 𝟙mᵀ)M."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions import (
    Affine,
    Array,
    Data,
    Formula,
    Kronecker,
    LinearMap,
    Matrix,
    PerLabel,
    Variable,
    row_blocks,
)
from divmin.expressions.passes import tall_product
from divmin.expressions.summation import weighted_sum
from divmin.expressions.threads import over_blocks

COPIED_BELOW = 100_000  # A matrix with fewer entries fits the cache, and is simply multiplied out.
SPARSE_BELOW = 0.11  # Indicators of ten levels or more are quicker to multiply by as a sparse matrix.
PROBED_ROWS = 200  # About so many rows tell whether a dense matrix is that sparse.
SPARSE_BLOCKS = 8  # Blocks of a sparse matrix are this much larger, as SciPy takes long to cut one.


@dataclass(frozen=True, eq=False)
class Grouping:
    """A partition of the points, such as by the levels of one column: point i is in group ``codes[i]``."""

    codes: Array
    count: int

    def totals(self, x: Array, roughly: bool = False) -> Array:
        """The sum of x over each group. ``roughly`` lets the rounding grow with the size of the group."""
        if roughly:
            return np.bincount(self.codes, x, self.count)
        return weighted_sum(self._indicators, x)

    def spread(self, values: Array) -> Array:
        """The value of each point's group."""
        return values.take(self.codes)

    @cached_property
    def _indicators(self) -> Any:
        n = self.codes.size
        return sparse.csr_array((np.ones(n), self.codes, np.arange(n + 1)), shape=(n, self.count))


@dataclass(frozen=True, eq=False)
class StoredFeatures:
    """An n × d matrix, never written out. F is sparse, a ``Kronecker``, or dense and with any m."""

    F: Any
    centre: Array | None = None
    mix: Any = None

    @staticmethod
    def of(arg: Affine, x: Variable) -> StoredFeatures:
        """The transposed coefficient of the variable."""
        match [summand for summand in arg.summands if summand.leaf is x]:
            case [only] if only.maps and only.maps[0].stored >= COPIED_BELOW:
                first, *rest = only.maps
                if isinstance(first, Matrix | PerLabel | Recentred) and first.shape[0] <= x.size:
                    part = (
                        first.part
                        if isinstance(first, Recentred)
                        else StoredFeatures(_by_rows(first.operator.T))
                    )
                    if not rest and only.factor == 1:
                        return part
                    scaled = only.factor * sparse.eye_array(first.shape[0], format="csr")
                    return replace(part, mix=reduce(lambda M, A: M @ A.matrix.T, rest, scaled))
        return StoredFeatures(_by_rows(arg.operator(x).T))

    @property
    def width(self) -> int:
        return self.F.shape[1] if self.mix is None else self.mix.shape[1]

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.F.X if isinstance(self.F, Kronecker) else self.F)

    @cached_property
    def margins(self) -> tuple[Grouping, ...]:
        """The categorical columns, if F is nothing but their indicators, side by side."""
        F = self.F
        if not sparse.issparse(F) or self.mix is not None or not F.nnz or F.nnz % F.shape[0]:
            return ()
        per_row = F.nnz // F.shape[0]
        if np.any(np.diff(F.indptr) != per_row) or np.any(F.data != 1):
            return ()
        codes = F.indices.reshape(-1, per_row).T
        starts = [0, *(int(column.min()) for column in codes[1:]), F.shape[1]]
        margins = []
        for column, (start, stop) in zip(codes, pairwise(starts), strict=True):
            if column.max() >= stop:
                return ()
            margins.append(Grouping(np.ascontiguousarray(column - start if start else column), stop - start))
        return tuple(margins)

    def totals(self, x: Array, roughly: bool = False) -> Array:
        """Σ xᵢψᵢ. ``roughly`` lets the rounding grow with the number of points."""
        if self.centre is None:
            total = self.F.T @ x if roughly else weighted_sum(self.F, x)
        else:
            sums = self._over_rows(lambda rows: weighted_sum(self.F[rows] - self.centre, x[rows]))
            total = np.column_stack(sums).sum(axis=1)
        return total if self.mix is None else self.mix.T @ total

    def scores(self, y: Array) -> Array:
        """⟨y, ψᵢ⟩ for each i, in a new array."""
        y = y if self.mix is None else self.mix @ y
        if self.centre is None:
            return tall_product(self.F, y)
        scores = np.empty(len(self.F))
        self._over_rows(lambda rows: np.matmul(self.F[rows] - self.centre, y, out=scores[rows]))
        return scores

    def _over_rows(self, work: Callable[[slice], Array]) -> list[Array]:
        return over_blocks(work, row_blocks(*self.F.shape), self.F.size)

    def block(self, rows: slice) -> Any:
        """Some of the ψᵢ, which are sparse if F is."""
        block = self.F[rows] if self.centre is None else self.F[rows] - self.centre
        return block if self.mix is None else block @ self.mix

    def projected(self, rows: slice, basis: Array, mean: Array) -> Array:
        """Tᵀ(ψᵢ − ψ̄) for some i. Dense rows lose the mean first, which keeps digits."""
        if (
            isinstance(F := self.F, Kronecker)
            and self.mix is None
            and not (rows.start % F.k or rows.stop % F.k)
        ):
            return Kronecker(F.X[rows.start // F.k : rows.stop // F.k], F.k) @ basis - mean @ basis
        block = self.block(rows)
        return block @ basis - mean @ basis if sparse.issparse(block) else (block - mean) @ basis

    def squares(self, weights: Array) -> Array:
        """Σ wᵢψᵢ², feature by feature."""
        if isinstance(F := self.F, Kronecker) and self.mix is None:
            return StoredFeatures(F.X).squares(weights.reshape(-1, F.k)).ravel()
        if self.margins:
            return self.totals(np.ascontiguousarray(weights), roughly=True)
        blocks = row_blocks(len(weights), self.stored_width)
        if sparse.issparse(self.F) and self.mix is None:
            return sum((_squared_rows(self.F, rows).T @ weights[rows] for rows in blocks), np.zeros(()))
        return sum(((self.block(rows) ** 2).T @ weights[rows] for rows in blocks), np.zeros(()))

    @property
    def stored_width(self) -> int:
        """The entries of a typical row, as far as they decide the size of a block."""
        if sparse.issparse(self.F):
            return max(self.F.nnz // (SPARSE_BLOCKS * self.F.shape[0]), 1)
        return self.F.shape[1]


@dataclass(frozen=True, eq=False)
class Recentred(LinearMap):
    """x ↦ Σ xᵢ(ψᵢ − m), or its adjoint, with m subtracted from one block of rows at a time."""

    part: StoredFeatures
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.part.F.shape if self.transposed else self.part.F.shape[::-1]

    @property
    def T(self) -> Recentred:
        return replace(self, transposed=not self.transposed)

    @property
    def matrix(self) -> Any:
        whole = self.part.block(slice(None))
        return whole if self.transposed else whole.T

    @property
    def stored(self) -> int:
        return self.part.F.size

    def __call__(self, x: Array) -> Array:
        return self.part.scores(x) if self.transposed else self.part.totals(x)

    def magnitude(self, x: Array) -> Array:
        blocks = ((rows, abs(self.part.block(rows))) for rows in row_blocks(*self.part.F.shape))
        if self.transposed:
            return np.concatenate([block @ x for _, block in blocks])
        return np.sum([x[rows] @ block for rows, block in blocks], axis=0)

    def conic(self, x: cp.Expression) -> cp.Expression:
        return self.matrix @ x

    def notation(self, x: Formula) -> Formula:
        return Matrix(Data("A", self.matrix)).notation(x)


def odd_stride(size: int, count: int) -> int:
    """The stride that takes about so many of the rows. It is odd, as data often alternate in pairs."""
    return size // count | 1


def _squared_rows(F: Any, rows: slice) -> Any:
    """Consecutive rows of a CSR matrix, squared entry by entry. SciPy's slicing would copy the indices too."""
    starts = F.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    parts = F.data[stored] ** 2, F.indices[stored], starts - starts[0]
    return sparse.csr_array(parts, shape=(starts.size - 1, F.shape[1]))


def _by_rows(F: Any) -> Any:
    """F in a form that gives up its rows quickly. Indicators that came as a large dense array turn sparse."""
    if isinstance(F, np.ndarray) and F.size >= COPIED_BELOW:
        probed = F[:: odd_stride(len(F), PROBED_ROWS)]
        if np.mean(probed != 0) < SPARSE_BELOW:
            return sparse.vstack([sparse.csr_array(F[rows]) for rows in row_blocks(*F.shape)], format="csr")
    return sparse.csr_array(F) if sparse.issparse(F) else F
