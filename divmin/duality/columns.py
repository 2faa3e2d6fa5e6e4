"""The coefficients of one variable in the coupling rows, read in blocks and never copied whole."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from divmin.linear import RowSums, row_blocks
from divmin.symbols import Array


@dataclass(frozen=True, eq=False)
class Columns:
    """A = [F₁ … Fₖ]ᵀ, for n × dⱼ matrices Fⱼ. If x has ``sums``, only moves that keep them count."""

    parts: tuple[Any, ...]
    size: int
    sums: RowSums | None

    def __call__(self, x: Array) -> Array:
        return np.concatenate([F.T @ x for F in self.parts] or [np.zeros(0)])

    def scores(self, y: Array) -> Array:
        """Aᵀy."""
        total, start = np.zeros(self.size), 0
        for F in self.parts:
            total += F @ y[start : start + F.shape[1]]
            start += F.shape[1]
        return total

    def move(self, weights: Array, scores: Array) -> Array:
        """W(s − Λ), with Λ such that the sums stay as they are."""
        if self.sums:
            scores = scores - self.sums.T(self.sums(weights * scores) * _inverse(self.sums(weights)))
        return weights * scores

    def gram(self, weights: Array, basis: Array | None = None) -> Array:
        """Σ wᵢ(ψᵢ − ψ̄)(ψᵢ − ψ̄)ᵀ, with ψ̄ the weighted mean of its row if there are sums, in a basis."""
        if basis is None and all(sparse.issparse(F) for F in self.parts):
            return self._sparse_gram(weights)
        width = sum(F.shape[1] for F in self.parts)
        run = self.size // self.sums.rows if self.sums and self.sums.rows > 1 else 1
        mean = self(weights) * _inverse(weights.sum()) if self.sums and self.sums.rows == 1 else 0
        total = np.zeros(2 * (width if basis is None else basis.shape[1],))
        for rows in row_blocks(self.size, width, run):
            block, w = self._dense(rows) - mean, weights[rows]
            if self.sums and self.sums.rows > 1:
                table, shares = block.reshape(-1, run, width), w.reshape(-1, run)
                table -= (shares * _inverse(shares.sum(axis=1))[:, None])[:, None, :] @ table
            block = block if basis is None else block @ basis
            block *= np.sqrt(w)[:, None]
            total += block.T @ block
        return total

    def _sparse_gram(self, weights: Array) -> Array:
        F = sparse.hstack(self.parts, format="csr")
        weighted = sparse.diags_array(weights) @ F
        total = F.T @ weighted
        if self.sums:
            totals = self.sums.matrix @ weighted
            total = total - totals.T @ sparse.diags_array(_inverse(self.sums(weights))) @ totals
        return total.toarray()

    def _dense(self, rows: slice) -> Array:
        blocks = [F[rows].toarray() if sparse.issparse(F) else F[rows] for F in self.parts]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _inverse(x: Array) -> Array:
    return np.divide(1, x, out=np.zeros(np.shape(x)), where=x > 1e-300)
