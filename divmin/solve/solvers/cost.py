"""The dual cost f*(−Aᵀy − g) − ⟨c, y⟩ + R(y), which has one variable for each coupling row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.expressions import Array, Point, Variable
from divmin.functions import Link, Separable
from divmin.functions.normalised import SeparablePartition
from divmin.functions.strips import Strips
from divmin.solve.solvers.subproblem import Subproblem
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import EPSILON


class Iterate(NamedTuple):
    """A dual point, its scores, what each conjugate makes of them and with which normalisers, and the cost."""

    y: Array
    scores: Point
    links: dict[Variable, Link]
    levels: Point
    cost: float

    @property
    def point(self) -> Point:
        return {x: link.point for x, link in self.links.items()}


@dataclass(frozen=True, eq=False)
class Cost:
    split: Split
    subproblem: Subproblem

    def at(self, y: Array) -> Iterate:
        scores = self.shifts(y)
        for x, s in scores.items():
            if (tilt := self.split.form.gradient(x)).summands:
                s -= tilt({})
        return self._of(y, scores, {})

    def shifts(self, step: Array) -> Point:
        """What a step adds to the scores."""
        return {x: A.scores(-step) for x, _, A, _ in self.split.blocks}

    def search(
        self, at: Iterate, step: Array, shifts: Point, slope: float, keen: bool = False
    ) -> tuple[Iterate, float]:
        """Backtracking, with Armijo's condition relaxed by the rounding of the cost.

        A ``keen`` search also tries longer steps, as a trial needs no pass over the features.
        """
        blocks = (block for block in self.split.blocks if block.variable in at.levels)
        drifts = {x: A.level(at.links[x].weights, shifts[x]) for x, _, A, _ in blocks}

        def trial(length: float) -> Iterate:
            y = self.subproblem.retract(aim := at.y + length * step)
            if length > 1 and np.any(y != aim):
                return at
            scores = {x: s + (shifts[x] if length == 1 else length * shifts[x]) for x, s in at.scores.items()}
            return self._of(y, scores, {x: at.levels[x] + length * drift for x, drift in drifts.items()})

        length, noise = 1.0, self.noise(at)
        while (best := trial(length)).cost > at.cost + 1e-4 * length * slope + noise:
            fitted = -slope * length / (2 * (best.cost - at.cost - length * slope))
            del best
            if (length := length * np.clip(np.nan_to_num(fitted), 0.3, 0.5)) < 1e-12:
                return at, 0.0
        if keen and length == 1 and at.cost - best.cost > max(-0.55 * slope, 1e4 * noise):
            while length < 6 and (longer := trial(1.6 * length)).cost < best.cost:
                best, length = longer, 1.6 * length
        return best, length

    def noise(self, at: Iterate) -> float:
        sizes = abs(at.y) @ (self.split.unit + abs(self.split.offset)) + self.split.units.value
        return float(16 * EPSILON * (sizes + sum(abs(link.value) for link in at.links.values())))

    def separates(self, at: Iterate) -> bool:
        """Whether the cost falls without end along y itself, so that there is no feasible point."""
        split = self.split
        overlap = sum(term.function.domain.conjugate(part) for term, part in split.parts(at.y))
        for x, f, *_ in split.blocks if np.isfinite(overlap) else ():
            overlap += f.domain.conjugate(at.scores[x] + split.form.gradient(x)({}))
        return bool(overlap - split.offset @ at.y < -1e-10 * abs(at.y) @ (split.unit + abs(split.offset)))

    def _of(self, y: Array, scores: Point, guesses: Point) -> Iterate:
        links, levels = {}, {}
        for x, f, *_ in self.split.blocks:
            if isinstance(conjugate := f.conjugate, SeparablePartition):
                guess = guesses.get(x, np.zeros(conjugate.simplex.sums.rows))
                links[x], levels[x] = conjugate.link_from(scores[x], guess)
            else:
                links[x] = self._strips.get(x, conjugate).link(scores[x])
        cost = sum(link.value for link in links.values()) - self.split.offset @ y + self.subproblem.penalty(y)
        return Iterate(y, scores, links, levels, float(cost) if np.isfinite(cost) else np.inf)

    @cached_property
    def _strips(self) -> dict[Variable, Strips]:
        blocks = self.split.blocks
        return {x: Strips.of(f.conjugate, x.size) for x, f, *_ in blocks if isinstance(f.conjugate, Separable)}
