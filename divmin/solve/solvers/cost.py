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

ARMIJO = 1e-4  # The share of the decrease that the slope promises which a step must deliver.
CUT_RANGE = (0.3, 0.5)  # A step that fails is cut to the minimum of a parabola, kept within these shares.
SHORTEST_STEP = 1e-12  # A direction that does not descend over this length is given up.
FLATTER = 0.55  # A quadratic gains half of what its slope promises. Above this share, a longer step may pay,
CLEAR_OF_NOISE = 1e4  # unless the gain is within so many times its rounding.
STRETCH = 1.6  # Each longer step is this many times the last,
LONGEST_STEP = 6  # until one exceeds this.
COST_ROUNDINGS = 16  # The error that is allowed for in each term of the cost.
SEPARATION = 1e-10  # The share of its terms by which a separation must clear 0 to end a run.


class Iterate(NamedTuple):
    """A dual point y, its scores s = −Aᵀy − g, each f* with its derivatives at s, each Λ, and the cost."""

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

    def slope(self, y: Array, z: Array, step: Array) -> float:
        """The change of the cost over a step, with f* taken as linear. z are the rows at y."""
        return float(self.subproblem.penalty(y + step) - self.subproblem.penalty(y) - z @ step)

    def search(
        self,
        at: Iterate,
        step: Array,
        shifts: Point,
        slope: float,
        extrapolate: bool = False,
        drifts: Point | None = None,
    ) -> tuple[Iterate, float]:
        """Backtracking, with Armijo's condition relaxed by the rounding of the cost.

        With ``extrapolate`` it also tries longer steps, as a trial needs no pass over the features.
        ``drifts`` say what the step adds to each Λ, if a better guess than the linear one is at hand.
        """
        blocks = (block for block in self.split.blocks if block.variable in at.levels)
        drifts = drifts or {x: A.level(at.links[x].weights, shifts[x]) for x, _, A, _ in blocks}

        def trial(length: float) -> Iterate:
            y = self.subproblem.to_feasible(aim := at.y + length * step)
            if length > 1 and np.any(y != aim):
                return at
            scores = {x: _shifted(s, length, shifts[x]) for x, s in at.scores.items()}
            return self._of(y, scores, {x: at.levels[x] + length * drift for x, drift in drifts.items()})

        length, noise = 1.0, self.noise(at)
        best = trial(length)
        while best.cost > at.cost + ARMIJO * length * slope + noise:
            vertex = -slope * length / (2 * (best.cost - at.cost - length * slope))
            length *= np.clip(np.nan_to_num(vertex), *CUT_RANGE)
            if length < SHORTEST_STEP:
                return at, 0.0
            del best  # Its vectors are freed before the next are made.
            best = trial(length)
        if extrapolate and length == 1 and at.cost - best.cost > max(-FLATTER * slope, CLEAR_OF_NOISE * noise):
            while length < LONGEST_STEP and (longer := trial(STRETCH * length)).cost < best.cost:
                best, length = longer, STRETCH * length
        return best, length

    def noise(self, at: Iterate) -> float:
        """The rounding of the cost."""
        sizes = abs(at.y) @ (self.split.unit + abs(self.split.offset)) + self.split.units.value
        return float(COST_ROUNDINGS * EPSILON * (sizes + sum(abs(link.value) for link in at.links.values())))

    def separates(self, at: Iterate) -> bool:
        """Whether the cost falls without end along y itself, so that there is no feasible point."""
        split = self.split
        overlap = sum(term.function.domain.conjugate(part) for term, part in split.parts(at.y))
        for x, f, *_ in split.blocks if np.isfinite(overlap) else ():
            overlap += f.domain.conjugate(at.scores[x] + split.form.gradient(x)({}))
        return bool(overlap - split.offset @ at.y < -SEPARATION * abs(at.y) @ (split.unit + abs(split.offset)))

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


def _shifted(scores: Array, length: float, shifts: Array) -> Array:
    if length == 1:
        return scores + shifts
    total = length * shifts
    total += scores
    return total
