"""The coefficients of one variable in the coupling rows, read in blocks and never copied whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from divmin.expressions import Array, Kronecker, RowSums, dense, row_blocks
from divmin.expressions.threads import MOST_THREADS, over_blocks
from divmin.solve.structure.parts import StoredFeatures, odd_stride
from divmin.solve.structure.units import TINY

SAMPLED_SHARE = 32  # A sample has one point in so many, at which its Gram matrix costs less than a pass,
POINTS_PER_FEATURE = 100  # and at least so many for each feature, at which that errs by about a tenth.
LEAST_SAVING = 3  # A sample that is not so many times smaller than the whole is not drawn.
MOSTLY_SPARSE = 0.8  # With this share of sparse features, all are multiplied as sparse.
LEAST_LEFT = 0.01  # Of a sum of squares once its mean is taken out. Less would lose over two digits.
BATCH_ENTRIES = 2_000_000  # The scores that are held at once, for products with a W that is not diagonal.
EVEN = 1e-14  # Weights that differ by no more than this share are one number, but for rounding.


class WeightOperator(NamedTuple):
    """A W that is not diagonal, known by its product with a vector or a matrix, and by its diagonal."""

    product: Callable[[Array], Array]
    diagonal: Array


HessianWeights: TypeAlias = Array | WeightOperator


@dataclass(frozen=True, eq=False)
class Columns:
    """A = [F₁ … Fₖ]ᵀ, for n × dⱼ matrices Fⱼ. If x has ``sums``, only moves that keep them count."""

    parts: tuple[StoredFeatures, ...]
    size: int
    sums: RowSums | None

    def __call__(self, x: Array, roughly: bool = False) -> Array:
        return np.concatenate([part.totals(x, roughly) for part in self.parts] or [np.zeros(0)])

    def scores(self, y: Array) -> Array:
        """Aᵀy, in a new array."""
        each = (part.scores(y[columns]) for part, columns in self._places if y[columns].any())
        total = next(each, None)
        for scores in each:
            total += scores
        return np.zeros(self.size) if total is None else total

    def level(self, weights: Array, scores: Array) -> Array:
        """The weighted mean score of each row."""
        assert self.sums
        if self.sums.rows == 1:
            return (weights @ scores) * _inverse(self.sums(weights))
        return self.sums(weights * scores) * _inverse(self.sums(weights))

    def move(self, weights: HessianWeights, scores: Array) -> Array:
        """W(s − Λ), with Λ such that the sums stay as they are."""
        if isinstance(weights, WeightOperator):
            return weights.product(scores)
        levelled = self.levelled(weights, scores)
        return weights * scores if levelled is scores else np.multiply(weights, levelled, out=levelled)

    def levelled(self, weights: Array, scores: Array) -> Array:
        """s − Λ."""
        return (self.sums.table(scores) - self.level(weights, scores)[:, None]).ravel() if self.sums else scores

    def gram(self, weights: HessianWeights, basis: Array | None = None) -> Array:
        """Σ wᵢ(ψᵢ − ψ̄)(ψᵢ − ψ̄)ᵀ, with ψ̄ the weighted mean of its row if there are sums, in a basis."""
        if isinstance(weights, WeightOperator):
            return self._operator_gram(weights, np.eye(self.width) if basis is None else basis)
        if basis is not None:
            return self._centred_gram(weights, basis)
        if _is_even(weights):
            return weights[0] * self._even_gram
        return self._plain_gram(weights)

    @property
    def can_sample(self) -> bool:
        """Whether the points can be sampled one by one, and are so many that it pays."""
        has_rows = self._run == 1 and not any(isinstance(part.F, Kronecker) for part in self.parts)
        return has_rows and LEAST_SAVING * self._sample_size <= self.size

    def sampled_gram(self, weights: Array) -> Array:
        """An estimate of the Gram matrix, from evenly spaced points."""
        if not self.can_sample:
            return self.gram(weights)
        chosen = self.sample
        return self.taken(chosen).gram(weights[chosen]) * (self.size / chosen.size)

    def squared_lengths(self, unit: Array) -> Array:
        """‖ψᵢ/unit‖² for each point."""
        scale, width = unit**-2.0, sum(part.stored_width for part in self.parts)

        lengths = np.empty(self.size)

        def of_block(rows: slice) -> None:
            first, *rest = (part.block(rows) ** 2 @ scale[columns] for part, columns in self._places)
            lengths[rows] = sum(rest, first)

        over_blocks(of_block, row_blocks(self.size, width), self.size * width)
        return lengths

    @property
    def sample(self) -> Array:
        """The indices of evenly spaced points."""
        return np.arange(0, self.size, odd_stride(self.size, self._sample_size))

    def taken(self, points: Array) -> Columns:
        """A copy of the columns of some points, which keep their own total."""
        parts = tuple(replace(part, F=_rows(part.F, points)) for part in self.parts)
        return Columns(parts, points.size, self.sums and RowSums(1, points.size))

    def diagonal(self, weights: HessianWeights) -> Array:
        """Σ wᵢψᵢ², which is no less than the diagonal of the Gram matrix."""
        w = weights.diagonal if isinstance(weights, WeightOperator) else weights
        if self.sums and self.sums.rows > 1 and all(isinstance(part.F, Kronecker) for part in self.parts):
            w = w * (1 - w * self.sums.T(_inverse(self.sums(w))))
        return np.concatenate([part.squares(w) for part in self.parts] or [np.zeros(0)])

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @cached_property
    def _even_gram(self) -> Array:
        return self._plain_gram(np.broadcast_to(1.0, self.size))

    @property
    def _sample_size(self) -> int:
        return max(self.size // SAMPLED_SHARE, POINTS_PER_FEATURE * self.width, 1)

    @cached_property
    def _places(self) -> list[tuple[StoredFeatures, slice]]:
        ends = np.cumsum([part.width for part in self.parts], dtype=int)
        return [(part, slice(end - part.width, end)) for part, end in zip(self.parts, ends, strict=True)]

    @property
    def _run(self) -> int:
        return self.size // self.sums.rows if self.sums and self.sums.rows > 1 else 1

    def _plain_gram(self, weights: Array) -> Array:
        """In one pass, with the mean taken out afterwards, unless that would cancel too many digits."""
        stored = [part.F for part in self.parts]
        if sum(part.width for part in self.parts if sparse.issparse(part.F)) > MOSTLY_SPARSE * self.width:
            return self._sparse_gram(weights)
        labels = {part.F.k if isinstance(part.F, Kronecker) and part.mix is None else 0 for part in self.parts}
        if labels == {self._run} and self._run > 1:
            return Kronecker.gram(stored, weights, centred=True)
        if self._run > 1:
            return self._centred_gram(weights, None)
        total, first = self._moments(weights)
        centred = total - np.outer(first, first) * _inverse(weights.sum())
        if np.all(np.diag(centred) >= LEAST_LEFT * np.diag(total)):
            return centred
        return self._centred_gram(weights, None)

    def _moments(self, weights: Array) -> tuple[Array, Array]:
        """Σ wᵢψᵢψᵢᵀ, and Σ wᵢψᵢ if there are sums."""
        is_unweighted = not weights.strides[0] and weights[0] == 1

        def of_blocks(blocks: list[slice]) -> tuple[Array, Array]:
            total, first = np.zeros((self.width, self.width)), np.zeros(self.width)
            for rows in blocks:
                roots = np.sqrt(weights[rows])
                block = self._dense(rows) if is_unweighted else self._dense(rows) * roots[:, None]
                total += block.T @ block
                first += roots @ block if self.sums else 0
            return total, first

        blocks = list(row_blocks(self.size, self.width))
        shares = (blocks[k::MOST_THREADS] for k in range(min(MOST_THREADS, len(blocks))))
        totals, firsts = zip(*over_blocks(of_blocks, shares, self.size * self.width), strict=True)
        return sum(totals[1:], totals[0]), sum(firsts[1:], firsts[0])

    def _centred_gram(self, weights: Array, basis: Array | None) -> Array:
        width, run = self.width if basis is None else basis.shape[1], self._run
        total = np.zeros((width, width))
        for rows, block in self._about_the_mean(weights, basis):
            w = weights[rows]
            if run > 1:
                table, shares = block.reshape(-1, run, width), w.reshape(-1, run)
                block = table - (shares * _inverse(shares.sum(axis=1))[:, None])[:, None, :] @ table
            block = block.reshape(-1, width) * np.sqrt(w)[:, None]
            total += block.T @ block
        return total

    def _about_the_mean(self, weights: Array, basis: Array | None) -> Iterator[tuple[slice, Array]]:
        is_whole = self.sums and self.sums.rows == 1
        mean = (
            self(np.ascontiguousarray(weights)) * _inverse(weights.sum()) if is_whole else np.zeros(self.width)
        )
        if basis is None:
            yield from (
                (rows, self._dense(rows) - mean) for rows in row_blocks(self.size, self.width, self._run)
            )
            return
        used = [(part, columns) for part, columns in self._places if basis[columns].any()]
        width = max(sum(part.stored_width for part, _ in used), basis.shape[1])
        for rows in row_blocks(self.size, width, self._run) if used else ():
            first, *rest = (part.projected(rows, basis[columns], mean[columns]) for part, columns in used)
            yield rows, sum(rest, first)

    def _sparse_gram(self, weights: Array) -> Array:
        total, first = np.zeros((self.width, self.width)), np.zeros(self.width)
        for rows in row_blocks(self.size, max(part.stored_width for part in self.parts), self._run):
            F = sparse.hstack([sparse.csr_array(part.block(rows)) for part in self.parts], format="csr")
            weighted = sparse.diags_array(weights[rows]) @ F
            product = F.T @ weighted
            if self._run > 1:
                sums = RowSums(F.shape[0] // self._run, F.shape[0])
                totals = sums.matrix @ weighted
                product = product - totals.T @ sparse.diags_array(_inverse(sums(weights[rows]))) @ totals
            elif self.sums:
                first += weighted.sum(axis=0)
            total += product.toarray()
        return total - np.outer(first, first) * _inverse(weights.sum())

    def _operator_gram(self, weights: WeightOperator, basis: Array) -> Array:
        stride, rows = max(BATCH_ENTRIES // self.size, 1), []
        for start in range(0, basis.shape[1], stride):
            scores = np.column_stack([self.scores(y) for y in basis.T[start : start + stride]])
            rows += [self(move) @ basis for move in weights.product(scores).T]
        return (np.array(rows) + np.array(rows).T) / 2

    def _dense(self, rows: slice) -> Any:
        blocks = [dense(part.block(rows)) for part in self.parts]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _rows(F: Any, points: Array) -> Any:
    is_by_rows = isinstance(F, np.ndarray) and F.flags.c_contiguous
    return F.take(points, axis=0) if is_by_rows else F[points]


def _is_even(weights: Array) -> bool:
    if not weights.strides[0]:
        return bool(np.isfinite(weights[0]))
    return bool(weights[0] == weights[-1] and np.ptp(weights) <= EVEN * weights[0])


def _inverse(x: Array) -> Array:
    return np.divide(1, x, out=np.zeros(np.shape(x)), where=x > TINY)
