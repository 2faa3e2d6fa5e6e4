"""A proximal Newton method on the dual cost, which has one variable for each coupling row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.duality import Form
from divmin.expressions import Array, Point, Variable
from divmin.functions import Box, Partition
from divmin.solve.attempt import Attempt, Clock, Stop, counted
from divmin.solve.solvers.cost import Cost, Iterate
from divmin.solve.solvers.penalties import modelled
from divmin.solve.solvers.subproblem import Subproblem
from divmin.solve.structure.columns import Entangled, Weights
from divmin.solve.structure.hessian import Implicit
from divmin.solve.structure.rank import Spectrum
from divmin.solve.structure.split import Split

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


def needs_matrix(form: Form) -> bool:
    """Whether some term has a conjugate that only a conic solver can step across."""
    return not all(modelled(term.function, np.zeros(term.size)) for term in form.coupling)


class Descent(NamedTuple):
    """The last iterate, why it is the last, the step to it, and the primal point that its model predicted."""

    at: Iterate
    stop: Stop
    steps: int = 0
    step: Array | None = None
    predicted: Point | None = None


@dataclass(frozen=True, eq=False)
class Newton:
    """Damped Newton steps, each of which costs two passes over the features, and one more for a Hessian.

    Attributes:
        thrifty: set to spare passes, by sampling the first Hessians, keeping the last for as long as it
            serves, and stopping as soon as the next step can be foreseen to gain nothing.
        by_cones: set to leave every step across a kink to a conic solver.
    """

    split: Split
    clock: Clock
    thrifty: bool = False
    by_cones: bool = False

    def solve(self, start: Point | None = None, route: str = "Newton", most_steps: int = MOST_STEPS) -> Attempt:
        """Damped steps from a dual point, or from 0, until the predicted decrease is lost in rounding."""
        split = self.split
        with np.errstate(all="ignore"):
            at, stop, count, step, predicted = self._descend(start, most_steps)
        if not np.isfinite(at.cost):
            return Attempt(route, Stop.NO_START)
        constant = sum(each.constant({}) @ each.affine.offset({}) for each in split.form.pairings)
        value = split.form.sense * float(constant - at.cost)
        primal = (at.point, predicted) if predicted else (at.point,)
        primal = primal[::-1] if self.thrifty else primal
        heading = None if step is None else split.dual_point(step)
        return Attempt(
            route, stop, value, primal, (split.dual_point(at.y),), None, heading, counted(count, "step")
        )

    def _descend(self, start: Point | None, most_steps: int) -> Descent:
        split, cost, value = self.split, self._cost, self.split.units.value
        at, step, predicted = self._start(start), None, dict[Variable, Array]()
        if not split.basis.shape[1] or not np.isfinite(at.cost):
            return Descent(at, Stop.CONVERGED)
        leading: Point = {}
        may_sample = self.thrifty
        first_cost, hessian, damping, idle, left = at.cost, None, 1e-14, 0, np.nan
        for count in range(1, most_steps + 1):
            if self.clock.expired:
                return Descent(at, Stop.OUT_OF_TIME, count, step, predicted)
            z = split.arguments(at.point)
            if split.is_wide and self._contradicts(z):
                return Descent(at, Stop.CONTRADICTION, count)
            if hessian is None:
                weights = {x: self._weights(x, at, leading, damping) for x in at.links}
                hessian = self._hessian(weights, left, may_sample)
            if (found := cost.subproblem.step(at.y, z, hessian)) is None:
                if damping > 1e3:
                    return Descent(at, Stop.STALLED, count, step, predicted)
                damping, hessian = max(1e3 * damping, 1e-6), None
                continue
            step, leading, before = found, {x: leading.get(x, at.point[x]) for x in self._poles}, at.cost
            predicts = self._poles or not self.thrifty
            at, length, decrement, predicted = self._advance(at, z, step, weights if predicts else {})
            idle = idle + 1 if before - at.cost <= cost.noise(at) else 0
            earlier, left = left, decrement / max(value, abs(at.cost))
            self.clock.report(f"Newton step {count}, decrement {left:.0e}", _share(left, count))
            is_foreseen = left <= 1e-10 and left**2 <= 1e-19 * (earlier if count > 1 else 0.01)
            if self.thrifty and length == 1 and is_foreseen and damping < 1e-9:
                return Descent(at, Stop.CONVERGED, count, step, self._feasible_point(at, hessian, weights))
            if left <= 1e-15 and damping < 1e-9 or idle > 3:
                return Descent(at, Stop.CONVERGED, count, step, predicted)
            if at.cost < -1e13 * value - 1e13 * abs(first_cost):
                return Descent(at, Stop.DUAL_UNBOUNDED, count, step, predicted)
            if (at.cost < first_cost - 10 * value or count % 16 == 0) and cost.separates(at):
                return Descent(at, Stop.DUAL_UNBOUNDED, count, step, predicted)
            leading = {x: _led(leading[x], predicted[x], min(length, 1)) for x in leading}
            damping = max(damping / 100, 1e-18) if length >= 1 else damping
            damping = max(damping, 1e-12) * min(0.1 / max(length, 1e-9), 1e4) if length < 0.05 else damping
            may_sample = may_sample and count < 10 and length > 0.005
            serves = self.thrifty and length == 1 and left <= 1e-5 and not left > 1e-3 * earlier
            hessian = hessian if serves and not split.is_wide else None
        return Descent(at, Stop.STEP_LIMIT, most_steps, step, predicted)

    def _feasible_point(
        self, at: Iterate, hessian: Array | Implicit, weights: dict[Variable, Weights]
    ) -> Point:
        """The primal point after one more step, taken in the linear model, which meets the rows to rounding.

        An implicit Hessian is only solved roughly, so it takes several such steps.
        """
        point, y = at.point, at.y
        for _ in range(3 if self.split.is_wide else 1):
            if (step := self._cost.subproblem.step(y, self.split.arguments(point), hessian)) is None:
                break
            shifts, y = self._cost.shifts(step), y + step
            point = {x: point[x] + A.move(weights[x], shifts.pop(x)) for x, _, A, _ in self.split.blocks}
        return point

    def _advance(
        self, at: Iterate, z: Array, step: Array, weights: dict[Variable, Weights]
    ) -> tuple[Iterate, float, float, Point]:
        """The next iterate, the length taken, the decrement, and the primal point that the weights predict."""
        cost, shifts, predicted = self._cost, self._cost.shifts(step), {}
        slope = cost.subproblem.penalty(at.y + step) - cost.subproblem.penalty(at.y) - z @ step
        curvature = 0.0 if weights else max(abs(slope) - cost.noise(at) / 4, 0)
        for x, _, columns, _ in self.split.blocks if weights else ():
            predicted[x] = columns.move(weights[x], shifts[x])
            curvature += float(predicted[x] @ shifts[x])
            predicted[x] += at.point[x]
        after, length = cost.search(at, step, shifts, min(slope, 0), keen=self.thrifty)
        return after, length, max(abs(curvature), -slope - cost.noise(after)), predicted

    def _weights(self, x: Variable, at: Iterate, leading: Point, damping: float) -> Weights:
        """∇²f*, kept off 0 and ∞. Near a pole of ∇f* it is taken at a primal iterate that leads."""
        (_, point, weights), even = at.links[x], self.split.even_weights[x]
        even = (even if even.strides[0] else even[0]) / self.split.units.value
        conjugate = next(f.conjugate for z, f, *_ in self.split.blocks if z is x)
        if hessian_at := getattr(conjugate, "hessian_at", None):
            product = hessian_at(at.scores[x])
            return Entangled(lambda V: product(V) + (damping * even * V.T).T, weights + damping * even)
        if x in leading:
            weights = weights * np.where(point > 0, leading[x] / point, 1).clip(1e-3, 1e12)
        weights = weights + damping * even
        return np.minimum(weights, 1e30 * even, out=weights)

    def _hessian(self, weights: dict[Variable, Weights], left: float, may_sample: bool) -> Array | Implicit:
        """The further from the optimum, the rougher it may be."""
        if not self.split.is_wide:
            return self.split.gram(weights, roughly=may_sample and left > 1e-3)
        accuracy = np.clip(np.sqrt(np.nan_to_num(left, nan=1)), 1e-4, 0.1)
        return self.split.implicit(weights, np.zeros(self.split.size), accuracy)

    def _contradicts(self, z: Array) -> bool:
        """Whether redundant equalities disagree. Only a written-out basis would leave them out of a step."""
        split, null = self.split, self.split.equalities.null
        residual = (z - split.retract(z)) / split.unit * split.pinned
        return bool(
            np.any(abs(residual @ null) > (split.rounding / split.unit + 1e-9 * abs(residual)) @ abs(null))
        )

    def _start(self, point: Point | None) -> Iterate:
        """The given point if it is better than 0, without its part along redundant equalities."""
        split, cost = self.split, self._cost
        origin = cost.at(np.zeros(split.size))
        if not point:
            return origin
        y = split.joined(lambda term: term.multiplier(point))
        if isinstance(split.equalities, Spectrum):
            y = y - split.equalities.null_part(y * split.unit) / split.unit
        return min(origin, cost.at(cost.subproblem.retract(y)), key=lambda at: at.cost)

    @cached_property
    def _poles(self) -> list[Variable]:
        """The variables whose conjugate has a domain with an upper end."""
        ends = {x: f.conjugate for x, f, *_ in self.split.blocks}
        domains = {x: (f.free if isinstance(f, Partition) else f).domain for x, f in ends.items()}
        return [x for x, domain in domains.items() if isinstance(domain, Box) and domain.has_upper.any()]

    @cached_property
    def _cost(self) -> Cost:
        return Cost(self.split, Subproblem(self.split, self.clock, self.by_cones))


def _led(current: Array, predicted: Array, length: float) -> Array:
    return np.maximum(current + max(length, 0.5) * (predicted - current), current / 20)


def _share(left: float, count: int) -> float:
    """The share of the work that is done. The number of right digits doubles with each of the last steps."""
    digits = -np.log10(np.clip(np.nan_to_num(left, nan=1), 1e-16, 1))
    return 0.9 * max(np.log2(1 + digits) / np.log2(17), count / (count + 12))
