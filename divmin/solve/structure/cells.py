"""Points with equal features, merged. A million rows of a few categorical columns fill far fewer cells."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from divmin.expressions import Array, RowSums
from divmin.solve.structure.columns import Columns, HessianWeights, WeightOperator
from divmin.solve.structure.parts import Grouping, StoredFeatures

FEWEST_POINTS = 20_000  # With fewer, a pass over the features costs less than finding the cells.
POINTS_PER_CELL = 4  # Gathering the points into cells is a pass itself, so it must shrink the others by this.


@dataclass(frozen=True, eq=False)
class MergedColumns(Columns):
    """A = BG, where G adds up the points of each cell and B has a column for each cell.

    Only the products with A change. Each point keeps its own prior and bounds, so any divergence is served.
    """

    cells: Grouping
    distinct: Columns

    def __call__(self, x: Array, roughly: bool = False) -> Array:
        return self.distinct(self.cells.totals(x, roughly), roughly)

    def scores(self, y: Array) -> Array:
        return self.cells.spread(self.distinct.scores(y))

    def gram(self, weights: HessianWeights, basis: Array | None = None) -> Array:
        if isinstance(weights, WeightOperator):
            return super().gram(weights, basis)
        return self.distinct.gram(self.cells.totals(weights, roughly=True), basis)

    @property
    def can_sample(self) -> bool:
        return False

    def diagonal(self, weights: HessianWeights) -> Array:
        w = weights.diagonal if isinstance(weights, WeightOperator) else weights
        return self.distinct.diagonal(self.cells.totals(w, roughly=True))


def columns_of(parts: tuple[StoredFeatures, ...], size: int, sums: RowSums | None) -> Columns:
    """The columns, merged if every feature is categorical and the cells are few."""
    has_one_total = sums is None or sums.rows == 1
    if size >= FEWEST_POINTS and has_one_total and parts and all(part.margins for part in parts):
        margins = [margin for part in parts for margin in part.margins]
        if cells := _cells(margins, size // POINTS_PER_CELL):
            members = np.empty(cells.count, np.intp)
            members[cells.codes] = np.arange(size)
            rows = tuple(replace(part, F=part.F[members]) for part in parts)
            distinct = Columns(rows, cells.count, sums and RowSums(1, cells.count))
            return MergedColumns(parts, size, sums, cells, distinct)
    return Columns(parts, size, sums)


def _cells(margins: list[Grouping], most: int) -> Grouping | None:
    """The combinations of levels that occur, or None if there are more than so many."""
    codes, count = np.zeros(margins[0].codes.size, np.intp), 1
    for k, margin in enumerate(margins, 1):
        codes *= margin.count
        codes += margin.codes
        count *= margin.count
        if count > most or k == len(margins):
            codes, count = _renumbered(codes, count)
        if count > most:
            return None
    return Grouping(codes, count)


def _renumbered(codes: Array, count: int) -> tuple[Array, int]:
    """Codes below ``count``, numbered again without those that do not occur."""
    if count > 4 * codes.size:  # A table with a byte for each possible code would outweigh a hash table.
        codes, found = pd.factorize(codes)
        return codes, found.size
    occurs = np.zeros(count, bool)
    occurs[codes] = True
    found = np.flatnonzero(occurs)
    numbers = np.empty(count, np.intp)
    numbers[found] = np.arange(found.size)
    return numbers[codes], found.size
