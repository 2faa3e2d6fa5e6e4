"""A matrix that is the exact sum of dense and sparse blocks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from flint import fmpq
from scipy import sparse

from divmin.proof.intervals import ULP, Array, Interval
from divmin.proof.products import LEAST_EXPONENT, MatrixEntries, exact_product, split_product, tiles, two_sum


def rational(x: float) -> fmpq:
    return fmpq(*float(x).as_integer_ratio())


@dataclass(frozen=True, eq=False)
class PlacedBlock:
    """Entries, or their negatives, with the first of them at this row and column."""

    row: int
    column: int
    entries: MatrixEntries
    is_negated: bool = False

    @property
    def rows(self) -> slice:
        return slice(self.row, self.row + self.entries.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.entries.shape[1])

    def factor(self, x: Array) -> Array:
        """The vector that the entries multiply."""
        return -x[self.columns] if self.is_negated else x[self.columns]


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """Blocks may overlap. That is how a coefficient such as 0.1·0.3, which is no float, is held exactly."""

    height: int
    width: int
    blocks: tuple[PlacedBlock, ...]

    def transposed(self, negated: bool = False) -> BlockMatrix:
        blocks = (PlacedBlock(b.column, b.row, b.entries.T, b.is_negated != negated) for b in self.blocks)
        return BlockMatrix(self.width, self.height, tuple(blocks))

    def take_rows(self, rows: Array) -> BlockMatrix:
        """For indices that increase. A block that is taken whole is not copied."""
        blocks = []
        for block in self.blocks:
            first, last = np.searchsorted(rows, [block.rows.start, block.rows.stop])
            if last > first:
                is_whole = last - first == block.entries.shape[0]
                entries = block.entries if is_whole else block.entries[rows[first:last] - block.row]
                blocks.append(PlacedBlock(int(first), block.column, entries, block.is_negated))
        return BlockMatrix(rows.size, self.width, tuple(blocks))

    def take_columns(self, columns: Array) -> BlockMatrix:
        return self.transposed().take_rows(columns).transposed()

    def enclose(self, x: Array) -> Interval:
        """Ax. An entry in which nothing was rounded is a single point."""
        head, tail, radius = np.zeros((3, self.height))
        for block in self.blocks:
            if not (factor := block.factor(x)).any():
                continue
            for down, across, tile in tiles(block.entries):
                rows = slice(block.row + down.start, block.row + down.stop)
                exact, rounded, error = split_product(tile, factor[across])
                head[rows], lost = two_sum(head[rows], exact)
                lost += rounded
                tail[rows] += lost
                # Each term is twice what is needed, which more than pays for the rounding of the radius.
                radius[rows] += error + ULP * (abs(lost) + abs(tail[rows]))
        middle, lost = two_sum(head, tail)
        radius += 2 * abs(lost)
        margin = (radius + abs(middle) * ULP) * (radius != 0)
        return Interval(middle - margin, middle + margin)

    def exact(self, x: Array) -> list[fmpq]:
        """Ax in rationals."""
        total = np.zeros(self.height, object)
        for block in self.blocks:
            total[block.rows] += exact_product(block.entries, block.factor(x))
        unit = fmpq(1, 1 << -2 * LEAST_EXPONENT)
        return [unit * each for each in total]

    def rationals(self) -> list[dict[int, fmpq]]:
        """For each row, the entries that are not 0, by column."""
        rows: list[dict[int, fmpq]] = [defaultdict(fmpq) for _ in range(self.height)]
        for i, j, value in zip(*(part.tolist() for part in self.triplets()), strict=True):
            rows[i][j] += rational(value)
        return [{j: value for j, value in row.items() if value} for row in rows]

    def triplets(self) -> tuple[Array, Array, Array]:
        """Rows, columns and values. Values in one place add up."""
        parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for block in self.blocks:
            entries = sparse.coo_array(block.entries)
            i, j = (index.astype(int) for index in entries.coords)
            parts.append((i + block.row, j + block.column, -entries.data if block.is_negated else entries.data))
        rows, columns, values = (np.concatenate(each) for each in zip(*parts, strict=True))
        return rows, columns, values

    def count(self) -> int:
        """How many entries are stored."""
        return sum(block.entries.size for block in self.blocks)

    def magnitude(self, x: Array) -> Array:
        """|A||x|, roughly."""
        total = np.zeros(self.height)
        for block in self.blocks:
            factor = abs(x[block.columns])
            for down, across, tile in tiles(block.entries):
                total[block.rows][down] += abs(tile) @ factor[across]
        return total
