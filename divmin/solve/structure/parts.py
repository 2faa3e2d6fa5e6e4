"""The features of one constraint as they are stored, with what is done to them on the way: (F − 𝟙mᵀ)M."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions import (
    Affine,
    Array,
    Formula,
    Kronecker,
    LinearMap,
    Matrix,
    PerLabel,
    Variable,
    row_blocks,
)
from divmin.expressions.summation import weighted_sum

COPIED_BELOW = 100_000


@dataclass(frozen=True, eq=False)
class Part:
    """An n × d matrix, never written out. F is sparse, a ``Kronecker``, or dense and with any m."""

    F: Any
    centre: Array | None = None
    mix: Any = None

    @staticmethod
    def of(arg: Affine, x: Variable) -> Part:
        """The transposed coefficient of the variable."""
        match [summand for summand in arg.summands if summand.leaf is x]:
            case [only] if only.maps and only.maps[0].stored >= COPIED_BELOW:
                first, *rest = only.maps
                if isinstance(first, Matrix | PerLabel | Recentred) and first.shape[0] <= x.size:
                    part = first.part if isinstance(first, Recentred) else Part(_by_rows(first.operator.T))
                    if not rest and only.factor == 1:
                        return part
                    scaled = only.factor * sparse.eye_array(first.shape[0], format="csr")
                    return replace(part, mix=reduce(lambda M, A: M @ A.matrix.T, rest, scaled))
        return Part(_by_rows(arg.operator(x).T))

    @property
    def width(self) -> int:
        return self.F.shape[1] if self.mix is None else self.mix.shape[1]

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.F.X if isinstance(self.F, Kronecker) else self.F)

    def totals(self, x: Array, roughly: bool = False) -> Array:
        """Σ xᵢψᵢ. ``roughly`` lets the rounding grow with the number of points."""
        if self.centre is None:
            total = self.F.T @ x if roughly else weighted_sum(self.F, x)
        else:
            sums = [weighted_sum(self.F[rows] - self.centre, x[rows]) for rows in row_blocks(*self.F.shape)]
            total = np.column_stack(sums).sum(axis=1)
        return total if self.mix is None else self.mix.T @ total

    def scores(self, y: Array) -> Array:
        """⟨y, ψᵢ⟩ for each i, in a new array."""
        y = y if self.mix is None else self.mix @ y
        if self.centre is None:
            return self.F @ y
        scores = np.empty(len(self.F))
        for rows in row_blocks(*self.F.shape):
            scores[rows] = (self.F[rows] - self.centre) @ y
        return scores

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
            return Part(F.X).squares(weights.reshape(-1, F.k)).ravel()
        blocks = row_blocks(len(weights), self.stored_width)
        return sum(((self.block(rows) ** 2).T @ weights[rows] for rows in blocks), np.zeros(()))

    @property
    def stored_width(self) -> int:
        """The entries of a typical row, as far as they decide the size of a block."""
        return max(self.F.nnz // (8 * self.F.shape[0]), 1) if sparse.issparse(self.F) else self.F.shape[1]


@dataclass(frozen=True, eq=False)
class Recentred(LinearMap):
    """x ↦ Σ xᵢ(ψᵢ − m), or its adjoint, with m subtracted from one block of rows at a time."""

    part: Part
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
        return x


def _by_rows(F: Any) -> Any:
    """F in a form that gives up its rows quickly. Indicators that came as a large dense array turn sparse."""
    if isinstance(F, np.ndarray) and F.size >= COPIED_BELOW and np.mean(F[:: len(F) // 200 | 1] != 0) < 0.11:
        return sparse.vstack([sparse.csr_array(F[rows]) for rows in row_blocks(*F.shape)], format="csr")
    return sparse.csr_array(F) if sparse.issparse(F) else F
