"""The features x ⊗ e_y of pairs (x, y), which are held as the features of the inputs x alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions.arrays import inner, outer
from divmin.expressions.formula import Formula, Index, Indices
from divmin.expressions.indexing import Entry
from divmin.expressions.maps import Features, LinearMap, RowSums
from divmin.expressions.passes import row_blocks
from divmin.expressions.phrases import Alias
from divmin.expressions.series import family, over
from divmin.expressions.storage import Array, DenseOrSparse, dense
from divmin.expressions.symbols import IdentityMatrix


@dataclass(frozen=True, eq=False)
class Kronecker:
    """The matrix X ⊗ I, for an identity of size k, never written out."""

    X: DenseOrSparse
    k: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0] * self.k, self.X.shape[1] * self.k

    @property
    def T(self) -> Kronecker:
        return Kronecker(self.X.T, self.k)

    def __mul__(self, factor: float) -> Kronecker:
        return Kronecker(self.X * factor, self.k)

    def __matmul__(self, y: Array) -> Array:
        return (self.X @ y.reshape(self.X.shape[1], -1)).reshape(self.shape[0], *y.shape[1:])

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        block = np.kron(dense(self.X[start // self.k : -(-stop // self.k)]), np.eye(self.k))
        return block[start % self.k :][: stop - start]

    def tocsr(self) -> sparse.csr_array:
        return sparse.kron(sparse.csr_array(self.X), sparse.eye_array(self.k), format="csr")

    @staticmethod
    def gram(parts: Sequence[Kronecker], weights: Array, centred: bool) -> Array:
        """FᵀWF for the parts side by side, as Σ xᵢxᵢᵀ ⊗ Wᵢ. If centred, Wᵢ = diag(wᵢ) − wᵢwᵢᵀ/Σwᵢ."""
        k, width = parts[0].k, sum(F.X.shape[1] for F in parts)
        table, total = weights.reshape(-1, k), np.zeros((k, k, width, width))
        shares = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        for rows in row_blocks(len(table), width):
            block = np.hstack([dense(F.X[rows]) for F in parts])
            for a, b in combinations_with_replacement(range(k), 2):
                if centred != (a == b):
                    root = block * np.sqrt(table[rows, a] * (shares[rows, b] if centred else 1))[:, None]
                    total[a, b] += root.T @ root
        if centred:
            between = total + total.swapaxes(0, 1)
            total = -between
            total[np.diag_indices(k)] = between.sum(axis=1)
        return total.transpose(2, 0, 3, 1).reshape(width * k, width * k)


@dataclass(frozen=True, eq=False)
class PerLabel(LinearMap):
    """The rows xᵢ ⊗ e_y. It maps φ, read as a d × k matrix, to the scores ⟨φ_y, xᵢ⟩ of all pairs (i, y)."""

    features: Features
    labels: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.operator.shape

    @property
    def T(self) -> PerLabel:
        return replace(self, features=self.features.T)

    @property
    def operator(self) -> Kronecker:
        return Kronecker(self.features.matrix, self.labels)

    @property
    def matrix(self) -> DenseOrSparse:
        return self.operator.tocsr()

    @property
    def stored(self) -> int:
        return self.features.stored * self.labels

    def __call__(self, x: Array) -> Array:
        return self.operator @ x

    def magnitude(self, x: Array) -> Array:
        return self.features.magnitude(x.reshape(-1, self.labels)).ravel()

    def conic(self, x: cp.Expression) -> cp.Expression:
        table = cp.reshape(x, (self.features.shape[1], self.labels), order="C")
        return cp.reshape(self.features.conic(table), self.shape[0], order="C")

    def notation(self, x: Formula) -> Formula:
        """The inputs have the index k and the labels y, and the column of φ for the label y is written φ_y."""
        F = self.features
        inputs, width = F.shape[::-1] if F.transposed else F.shape
        k, y = (Index("k", inputs),) if inputs > 1 else (), Index("y", self.labels)
        if F.transposed:
            unit = Entry(IdentityMatrix("e", (self.labels, self.labels)), (y,))
            return over((*k, y), x.entry((*k, y)) * outer(F.row(k), unit))
        table = x.reshaped((width, self.labels))
        column = table.at(y) if width == 1 else Alias(Entry(x, (y,)), table.T.at(y))
        return family((*k, y), inner(column, F.row(k)))


@dataclass(frozen=True, eq=False)
class LabelSums(RowSums):
    """The sum over the labels y, for each input k."""

    @property
    def indices(self) -> tuple[Indices, Indices]:
        row, within = super().indices
        return row, tuple(replace(index, label="y") for index in within)
