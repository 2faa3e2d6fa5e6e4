"""The search for multipliers y that separate the constraints, or nearly. The checker has the last word.

For a feasible x the overlap Σ σⱼ(yⱼ) − ⟨c, y⟩ + σ_P(−Aᵀy) is the sum of the slacks of x and of each
row in the direction y. Below 0 there is no feasible point. At 0 every feasible point lies on a face.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from divmin.expressions import Array, Point
from divmin.functions import Simplex
from divmin.solve.structure.split import Split

NEGLIGIBLE = 1e-6  # In units, a multiplier or a margin that a solver cannot tell from 0.
NOISE = 1e-9  # A multiplier that is dropped without a trial.
MOST_TRIALS = 50  # Rows that are left out in turn to shorten a conflict. Each costs a pass.
LEAK_PRICE = 1e8  # Scores outside their domain outweigh any margin of ordinary size.
IN_NULL_SPACE = 1e-8  # A row with a smaller entry in each null vector takes part in no dependency.
ROOM_SHARES = (1e-3, 0.5, 1e-8)  # Guesses at the room below which an entry is on its way to a bound.
FLAT = 1e-13  # A row whose variance has fallen to this share is constant on the entries that have room.


@dataclass(frozen=True, eq=False)
class Direction:
    """Multipliers of the coupling rows, of which the largest is 1 in its row's unit."""

    split: Split
    y: Array

    @staticmethod
    def along(split: Split, y: Array) -> Direction:
        y = split.mapped(lambda term, part: term.function.conjugate.domain.to_feasible(part), np.nan_to_num(y))
        return Direction(split, y / (np.max(abs(y) * split.unit, initial=0) or 1))

    @cached_property
    def scores(self) -> Point:
        return {block.variable: -block.columns.scores(self.y) for block in self.split.blocks}

    @cached_property
    def _reach(self) -> tuple[float, float]:
        """σ_P(−Aᵀy) at the nearest scores for which it is finite, and how far those are."""
        reach = leak = 0.0
        for x, f, _, unit in self.split.blocks:
            inside = f.conjugate.domain.to_feasible(self.scores[x])
            reach += f.conjugate(inside)
            leak += float(np.sum(unit * abs(self.scores[x] - inside)))
        return reach, leak

    @property
    def reach(self) -> float:
        """The most that −⟨y, Ax⟩ can be."""
        return self._reach[0] if self._reach[1] <= self._noise(generous=True) else np.inf

    @cached_property
    def overlap(self) -> float:
        """A leak beyond rounding counts heavily against it, as the checker would refuse it."""
        reach, leak = self._reach
        rows = sum(term.function.conjugate(part) for term, part in self.split.parts(self.y))
        return (
            rows - self.split.offset @ self.y + reach + LEAK_PRICE * max(leak - self._noise(generous=True), 0)
        )

    @property
    def separates(self) -> bool:
        return bool(self.overlap < -self._noise(generous=True))

    @property
    def touches(self) -> bool:
        return bool(self.y.any() and abs(self.overlap) <= self._noise(generous=False))

    @cached_property
    def margins(self) -> Point:
        """Each score above the normaliser, in units, with 0 for those that tie."""
        margins = {}
        for x, f, _, unit in self.split.blocks:
            s = self.scores[x]
            s = s - f.sums.T(f.threshold(s)) if isinstance(f, Simplex) else s
            margins[x] = np.where(abs(s) * unit * x.size > NEGLIGIBLE, s * unit * x.size, 0)
        return margins

    @cached_property
    def polished(self) -> Direction:
        """The nearest direction in which what nearly ties does so exactly, and what is nearly 0 is 0."""
        split = self.split
        rows = abs(self.y) * split.unit > NEGLIGIBLE
        ties = {x: w * (self.margins[x] == 0) for x, w in split.even_weights.items()}
        return self.tied(rows, ties)

    def tied(self, rows: Array, ties: Point) -> Direction:
        """The nearest direction on these rows in which all the entries that have weight tie."""
        split = self.split
        return Direction.along(split, split.spectrum(rows, ties).null_part(self.y * split.unit) / split.unit)

    def pruned(self) -> Direction:
        """A separating direction that uses as few rows as dropping them one by one can find."""
        sizes = abs(self.y) * self.split.unit
        largest = int(np.argmax(sizes))
        alone = Direction.along(self.split, axis(self.split, largest, np.sign(self.y[largest])))
        if alone.separates:
            return alone
        cleaned = Direction.along(self.split, self.y * (sizes > NOISE))
        best = cleaned if cleaned.separates else self
        for j in sorted(np.flatnonzero(best.y), key=lambda j: sizes[j])[:MOST_TRIALS]:
            fewer = Direction.along(self.split, np.where(np.arange(self.y.size) == j, 0, best.y))
            best = fewer if fewer.separates else best
        return best

    def _noise(self, generous: bool) -> float:
        return float(abs(self.y) @ self.split.joined(lambda term: self.split.units.rounding(term, generous)))


def axis(split: Split, row: int, sign: float) -> Array:
    return sign * (np.arange(split.size) == row) / split.unit


def axes(split: Split) -> Iterator[Direction]:
    """Each row alone, from above and from below."""
    directions = (Direction.along(split, axis(split, j, sign)) for j in range(split.size) for sign in (1, -1))
    return (direction for direction in directions if direction.y.any())


def mismatch(split: Split, point: Point) -> Direction:
    """The part of the equalities' residual that no x can change, among as few rows as will show it."""
    z = split.arguments(point)
    residual = (z - split.to_feasible(z)) / split.unit
    direction = Direction.along(split, split.equalities.mismatch(residual) / split.unit)
    if not direction.separates:
        return direction
    null = split.equalities.null_basis
    order = np.argsort(abs(direction.y) * split.unit)
    order = order[abs(null[order]).max(axis=1, initial=0) > IN_NULL_SPACE]
    kinds = np.round(null[order] / np.linalg.norm(null[order], axis=1, keepdims=True), 6) + 0.0
    for j in order[np.sort(np.unique(kinds, axis=0, return_index=True)[1])][:MOST_TRIALS]:
        if null.shape[1] > 1 and abs(null[j]).max() > IN_NULL_SPACE:
            without = null @ np.linalg.svd(null[j : j + 1])[2][1:].T
            fewer = Direction.along(split, without @ (without.T @ residual) / split.unit)
            null, direction = (without, fewer) if fewer.separates else (null, direction)
    return direction


def leanings(split: Split, guesses: list[Direction], rooms: Point) -> Iterator[Direction]:
    """Directions read off dual points that were running away, and off the primal point that went with them.

    Such a y is t·n + O(1) for a normal n of the face that is in the way, and the entries off that face have
    been pushed to their bounds. So n is the part of y on which the entries that still have room all tie.
    """
    for share in ROOM_SHARES:
        ties = {x: w * (rooms[x] > share * w) for x, w in split.even_weights.items()}
        flat = split.variances(ties) < FLAT * split.even_diagonal
        for guess in guesses:
            if flat.any():
                yield Direction.along(split, np.sign(guess.y) * flat / split.unit)
            yield guess.tied(split.is_equality | (abs(guess.y) * split.unit > NEGLIGIBLE), ties)
    for guess in guesses[:1]:
        largest = np.argsort(-abs(guess.y) * split.unit)[:3]
        yield from (Direction.along(split, axis(split, j, np.sign(guess.y[j]))) for j in largest)
