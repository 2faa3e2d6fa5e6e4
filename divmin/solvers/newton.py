"""Newton's method on the dual cost f*(−Aᵀy − g) − ⟨c, y⟩ + R(y), which has one variable per coupling row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.duality import EPSILON, Form, Split
from divmin.functions import Box, Link, Partition
from divmin.solvers.attempt import Attempt, Clock
from divmin.solvers.subproblem import Subproblem
from divmin.symbols import Array, Point, Variable

MOST_STEPS = 200


def obstacle(form: Form) -> str | None:
    """Why Newton's method does not apply, if it does not."""
    for x in form.variables:
        if not ((own := form.own(x)) and own.function.conjugate.is_smooth and own.function.conjugate.has_link):
            return (
                f"the objective has no separable, strictly convex term in {x.label}, so the dual is not smooth"
            )
    if any(len(term.args) > 1 for term in form.terms):
        return "a term has several arguments"
    return None


class Iterate(NamedTuple):
    """A dual point, its scores, what each conjugate makes of them, and the cost."""

    y: Array
    scores: Point
    links: dict[Variable, Link]
    cost: float


@dataclass(frozen=True, eq=False)
class Newton:
    split: Split
    clock: Clock

    def solve(self, start: Point | None = None, route: str = "Newton") -> Attempt:
        """Damped steps from a dual point, or from 0, until the predicted decrease is lost in rounding."""
        split = self.split
        with np.errstate(all="ignore"):
            at = self._start(start)
            if not np.isfinite(at.cost):
                return Attempt(route, "no starting point")
            at, predicted, status = self._descend(at)
        linked = {x: link.point for x, link in at.links.items()}
        constant = sum(each.constant({}) @ each.affine.offset({}) for each in split.form.pairings)
        value = split.form.sense * float(constant - at.cost)
        return Attempt(
            route, status, value, (linked, predicted)[: 1 + bool(predicted)], (split.dual_point(at.y),)
        )

    def _descend(self, at: Iterate) -> tuple[Iterate, Point, str]:
        """Returns the last iterate, the primal point that its linearisation predicts, and why it stopped."""
        split, value = self.split, self.split.units.value
        predicted: Point = {}
        leading: Point = {}
        damping, idle = 1e-14, 0
        if not split.basis.size:
            return at, predicted, "converged"
        for count in range(1, MOST_STEPS + 1):
            if self.clock.expired:
                return at, predicted, "out of time"
            self.clock.report(f"Newton step {count}")
            points = {x: link.point for x, link in at.links.items()}
            z = split.arguments(points)
            floor = {x: damping / value * w for x, w in split.even_weights.items()}
            weights = {x: self._weights(x, link, leading) + floor[x] for x, link in at.links.items()}
            hessian = split.gram(weights, split.basis)
            step = self._subproblem.step(at.y, z, hessian) if np.isfinite(hessian).all() else None
            if step is None:
                if damping > 1e3:
                    return at, predicted, f"stalled after {count} steps"
                damping = max(1e3 * damping, 1e-6)
                continue
            shifts = {block.variable: -block.columns.scores(step) for block in split.blocks}
            moves = {x: columns.move(weights[x], shifts[x]) for x, _, columns, _ in split.blocks}
            predicted = {x: points[x] + moves[x] for x in points}
            curvature = sum(float(moves[x] @ shifts[x]) for x in points)
            slope = self._subproblem.penalty(at.y + step) - self._subproblem.penalty(at.y) - z @ step
            after, length = self._search(at, step, shifts, min(slope, 0))
            idle = idle + 1 if at.cost - after.cost <= self._noise(at) else 0
            at = after
            decrement = max(abs(curvature), -slope - self._noise(at))
            if decrement <= 1e-15 * max(value, abs(at.cost)) and damping < 1e-9 or idle > 3:
                return at, predicted, f"converged in {count} steps"
            if at.cost < -1e13 * value - 1e13 * abs(self._cost_at_zero):
                return at, predicted, "diverged"
            leading = {x: self._led(x, leading.get(x, points[x]), predicted[x], length) for x in self._poles}
            damping = max(damping / 100, 1e-18) if length == 1 else damping
            damping = max(damping, 1e-12) * min(0.1 / max(length, 1e-9), 1e4) if length < 0.05 else damping
        return at, predicted, f"stopped after {MOST_STEPS} steps"

    def _search(self, at: Iterate, step: Array, shifts: Point, slope: float) -> tuple[Iterate, float]:
        """Backtracking, with Armijo's condition relaxed by the rounding of the cost."""
        length = 1.0
        while length > 1e-12:
            scores = {x: s + length * shifts[x] for x, s in at.scores.items()}
            trial = self._at(at.y + length * step, scores)
            if trial.cost <= at.cost + 1e-4 * length * slope + self._noise(at):
                return trial, length
            length /= 2 if length > 0.1 else 5
        return at, 0.0

    def _weights(self, x: Variable, link: Link, leading: Point) -> Array:
        """Near a pole of ∇f*, the curvature is taken at a primal iterate that leads the dual one."""
        weights = link.weights
        if x in leading:
            weights = weights * np.where(link.point > 0, leading[x] / link.point, 1).clip(1e-3, 1e12)
        return np.minimum(weights, 1e30 * self.split.even_weights[x] / self.split.units.value)

    def _led(self, x: Variable, current: Array, predicted: Array, length: float) -> Array:
        return np.maximum(current + max(length, 0.5) * (predicted - current), current / 20)

    def _start(self, point: Point | None) -> Iterate:
        """The given point if it is better than 0, without its part along redundant equalities."""
        split = self.split
        starts = [np.zeros(split.size)]
        if point:
            y, null = split.joined(lambda term: term.multiplier(point)), split.equalities.null
            starts.append(self._subproblem.retract(y - null @ (null.T @ (y * split.unit)) / split.unit))
        iterates = []
        for y in starts:
            scores = {x: -A.scores(y) - split.form.gradient(x)({}) for x, _, A, _ in split.blocks}
            iterates.append(self._at(y, scores))
        return min(iterates, key=lambda at: at.cost)

    def _at(self, y: Array, scores: Point) -> Iterate:
        links = {x: f.conjugate.link(scores[x]) for x, f, *_ in self.split.blocks}
        cost = sum(link.value for link in links.values()) - self.split.offset @ y + self._subproblem.penalty(y)
        return Iterate(y, scores, links, float(cost) if np.isfinite(cost) else np.inf)

    def _noise(self, at: Iterate) -> float:
        sizes = abs(at.y) @ (self.split.unit + abs(self.split.offset)) + self.split.units.value
        return float(16 * EPSILON * (sizes + sum(abs(link.value) for link in at.links.values())))

    @cached_property
    def _cost_at_zero(self) -> float:
        return float(np.nan_to_num(self._start(None).cost, posinf=0))

    @cached_property
    def _poles(self) -> list[Variable]:
        """The variables whose conjugate has a domain with an upper end."""
        ends = {x: f.conjugate for x, f, *_ in self.split.blocks}
        domains = {x: (f.free if isinstance(f, Partition) else f).domain for x, f in ends.items()}
        return [x for x, domain in domains.items() if isinstance(domain, Box) and domain.has_upper.any()]

    @cached_property
    def _subproblem(self) -> Subproblem:
        return Subproblem(self.split, self.clock)
