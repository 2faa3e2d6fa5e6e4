"""A proximal Newton method on the dual cost, which has one variable for each coupling row.

Progress is measured by Newton's decrement ΔᵀHΔ, relative to the cost. It is about twice what is left to gain.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.duality import Form
from divmin.expressions import Array, Point, Variable
from divmin.functions import Box, Partition
from divmin.solve.attempt import Attempt, Clock, Stop, counted
from divmin.solve.solvers.cost import Cost, Iterate
from divmin.solve.solvers.curvature import Curvature, Damping, curvature_at, led
from divmin.solve.solvers.margins import fitted_margins
from divmin.solve.solvers.penalties import modelled
from divmin.solve.solvers.subproblem import Subproblem
from divmin.solve.structure.rank import Spectrum
from divmin.solve.structure.split import Split

MOST_STEPS = 200  # Optima on a face, where the convergence is linear, take about a hundred.
MOST_IDLE_STEPS = 3  # Steps in a row that gain less than the rounding of the cost.
CONVERGED = 1e-15  # A decrement that is lost in the rounding of the cost.
RUNAWAY = 1e13  # A cost that has fallen by so many of its units has no digit left of where it began.
SUSPICIOUS_FALL = 10  # After a fall by so many units, every iterate is tried as a witness of infeasibility,
WITNESS_PERIOD = 16  # and before that one iterate in so many.
AGREEMENT = 1e-9  # The share of their residuals by which redundant equalities may disagree.
NEWTONS_SHARE = 0.9  # Of the progress that is reported. The rest is the checker's.
USUAL_STEPS = 12  # After so many steps, the progress that is reported is half done.

# The rules of a thrifty run.
LINEAR_BELOW = 1e-10  # At this decrement the primal point is linear in the step, to ten digits.
FORESEEN = 1e-19  # The run stops if the next decrement is foreseen to be below this,
FIRST_RATE = 1e-2  # from the ratio of the last two, or at the first step from the decrement over this.
SAMPLED_ABOVE = 1e-3  # A sampled Hessian errs by a few per cent, which shows only below this decrement.
MOST_SAMPLED_STEPS = 10  # If sampled Hessians have not led there by then, the sample is not telling.
SHORTEST_SAMPLED_STEP = 5e-3  # Nor is it if the line search cuts a step to this.
KEPT_BELOW = 1e-5  # Below this decrement the weights hardly change, so the Hessian is kept,
KEPT_RATE = 1e-3  # for as long as each step cuts the decrement by this factor.
LINEAR_STEPS = 3  # Rough solves with a matrix-free Hessian that take a residual down to rounding.


def obstacle(form: Form) -> str | None:
    """Why Newton's method does not apply, if it does not."""
    for x in form.variables:
        own = form.own(x)
        if not (own and own.function.conjugate.is_smooth and own.function.conjugate.has_link):
            return (
                f"the objective has no separable, strictly convex term in {x.label}, so the dual is not smooth"
            )
    if any(len(term.args) > 1 for term in form.terms):
        return "a term has several arguments"
    return None


def needs_matrix(form: Form) -> bool:
    """Whether some term has a conjugate that only a conic solver can step across."""
    return not all(modelled(term.function, np.zeros(term.size)) for term in form.coupling)


class Decrements(NamedTuple):
    """The relative decrements of the last step and of the one before. They are NaN until there is one."""

    last: float = np.nan
    earlier: float = np.nan

    def then(self, decrement: float) -> Decrements:
        return Decrements(decrement, self.last)

    @property
    def foresee_the_end(self) -> bool:
        rate = self.last / (FIRST_RATE if np.isnan(self.earlier) else max(self.earlier, FORESEEN))
        return self.last <= LINEAR_BELOW and self.last * rate <= FORESEEN

    @property
    def fall_fast(self) -> bool:
        return self.last <= KEPT_BELOW and not self.last > KEPT_RATE * self.earlier


@dataclass(eq=False)
class Descent:
    """The state of one run.

    Attributes:
        step: the last step, before the line search.
        predicted: the primal point after that step, in the linear model.
        leading: for each variable whose ∇f* has a pole, the primal iterate at which the Hessian is taken.
        curvature: the Hessian, if it is to be used again.
    """

    at: Iterate
    first_cost: float
    may_sample: bool
    steps: int = 0
    idle_steps: int = 0
    step: Array | None = None
    predicted: Point = field(default_factory=dict)
    leading: Point = field(default_factory=dict)
    curvature: Curvature | None = None
    damping: Damping = field(default_factory=Damping)
    decrements: Decrements = field(default_factory=Decrements)


@dataclass(frozen=True, eq=False)
class Newton:
    """Damped Newton steps, each of which costs two passes over the features, and one more for a Hessian.

    Attributes:
        thrifty: set to spare passes, by fitting margins in turn, sampling the first Hessians, keeping the last
            for as long as it serves, and stopping as soon as the next step can be foreseen to gain nothing.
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
            run = Descent(at := self._start(start), at.cost, may_sample=self.thrifty)
            del at
            if not np.isfinite(run.first_cost):
                return Attempt(route, Stop.NO_START)
            stop = self._descend(run, most_steps)
        constant = sum(each.constant({}) @ each.affine.offset({}) for each in split.form.pairings)
        value = split.form.sense * float(constant - run.at.cost)
        primal: tuple[Point, ...] = (run.at.point,)
        if run.predicted:
            primal = (run.predicted, *primal) if self.thrifty else (*primal, run.predicted)
        heading = None if run.step is None else split.dual_point(run.step)
        dual = (split.dual_point(run.at.y),)
        return Attempt(route, stop, value, primal, dual, None, heading, counted(run.steps, "step"))

    def _descend(self, run: Descent, most_steps: int) -> Stop:
        if self.thrifty and self._fit_margins(run) or not self.split.basis.shape[1]:
            return Stop.CONVERGED
        while run.steps < most_steps:
            run.steps += 1
            if self.clock.expired:
                return Stop.OUT_OF_TIME
            if stop := self._iterate(run):
                return stop
        return Stop.STEP_LIMIT

    def _fit_margins(self, run: Descent) -> bool:
        """Takes block coordinate steps, where they apply, and returns whether they solved the problem."""
        fit = fitted_margins(self.split, run.at.point, self.clock)
        if fit is None:
            return False
        after = self._cost.at(self._without_redundancy(run.at.y + fit.step))
        if not after.cost <= run.at.cost + self._cost.noise(run.at):
            return False
        run.at = after
        return fit.is_exact

    def _iterate(self, run: Descent) -> Stop | None:
        """One step, and the reason to stop after it, if there is one."""
        cost, z = self._cost, self.split.arguments(run.at.point)
        if self.split.is_wide and self._contradicts(z):
            run.step, run.predicted = None, {}
            return Stop.CONTRADICTION
        curvature = run.curvature = run.curvature or self._curvature(run)
        step = cost.subproblem.step(run.at.y, z, curvature.hessian)
        if step is None:
            if run.damping.is_exhausted:
                return Stop.STALLED
            run.damping, run.curvature = run.damping.after_failure(), None
            return None
        run.step, run.predicted = step, {}
        slope = cost.subproblem.penalty(run.at.y + step) - cost.subproblem.penalty(run.at.y) - z @ step
        if self._is_last(run, curvature, slope):
            self._finish(run, curvature, step)
            return Stop.CONVERGED
        length = self._advance(run, curvature, step, slope)
        self._report(run)
        if stop := self._reason_to_stop(run):
            return stop
        self._adapt(run, curvature, length)
        return None

    def _curvature(self, run: Descent) -> Curvature:
        decrement = run.decrements.last
        is_far = decrement > SAMPLED_ABOVE or np.isnan(decrement) and not run.at.y.any()
        return curvature_at(self.split, run.at, run.leading, run.damping, decrement, run.may_sample and is_far)

    def _is_last(self, run: Descent, curvature: Curvature, slope: float) -> bool:
        """Whether a thrifty run may take this step in the linear model, with no line search, and stop."""
        if not self.thrifty or curvature.is_sampled or not run.damping.is_negligible:
            return False
        return run.decrements.then(self._decrement(run.at, slope)).foresee_the_end

    def _finish(self, run: Descent, curvature: Curvature, step: Array) -> None:
        """Takes the step in the linear model, whose primal point meets the rows to rounding."""
        subproblem, y = self._cost.subproblem, run.at.y + step
        run.at = run.at._replace(scores={})
        point = curvature.moved(run.at.point, self._cost.shifts(step))
        for _ in range(LINEAR_STEPS if self.split.is_wide else 0):
            if (further := subproblem.step(y, self.split.arguments(point), curvature.hessian)) is None:
                break
            y, point = y + further, curvature.moved(point, self._cost.shifts(further))
        for x, link in run.at.links.items():
            # An entry that a bound holds has moved only by the damping, which would leave dust for its 0.
            np.copyto(point[x], link.point, where=link.weights == 0)
        run.at, run.predicted = run.at._replace(y=subproblem.retract(y)), point
        self.clock.report(f"Newton step {run.steps}, the last", NEWTONS_SHARE)

    def _advance(self, run: Descent, curvature: Curvature, step: Array, slope: float) -> float:
        """Searches along the step, records what it gained, and returns the length that was taken."""
        cost, before = self._cost, run.at
        shifts = cost.shifts(step)
        run.leading = {x: run.leading.get(x, before.point[x]) for x in self._poles}
        if self._poles or not self.thrifty:
            moves = curvature.moves(shifts)
            decrement = abs(sum(float(moves[x] @ shifts[x]) for x in moves))
            run.predicted = {x: np.add(before.point[x], move, out=move) for x, move in moves.items()}
        else:
            decrement = max(abs(slope) - cost.noise(before) / 4, 0)
        run.at, length = cost.search(before, step, shifts, min(slope, 0), extrapolate=self.thrifty)
        noise = cost.noise(run.at)
        run.idle_steps = run.idle_steps + 1 if before.cost - run.at.cost <= noise else 0
        run.decrements = run.decrements.then(max(decrement, -slope - noise) / self._scale(run.at))
        return length

    def _reason_to_stop(self, run: Descent) -> Stop | None:
        unit, fall = self.split.units.value, run.first_cost - run.at.cost
        is_converged = run.decrements.last <= CONVERGED and run.damping.is_negligible
        if is_converged or run.idle_steps > MOST_IDLE_STEPS:
            return Stop.CONVERGED
        if run.at.cost < -RUNAWAY * (unit + abs(run.first_cost)):
            return Stop.DUAL_UNBOUNDED
        is_worth_a_look = fall > SUSPICIOUS_FALL * unit or run.steps % WITNESS_PERIOD == 0
        if is_worth_a_look and self._cost.separates(run.at):
            return Stop.DUAL_UNBOUNDED
        return None

    def _adapt(self, run: Descent, curvature: Curvature, length: float) -> None:
        """Decides how the next Hessian is to be made, from how the step fared."""
        run.leading = {x: led(point, run.predicted[x], length) for x, point in run.leading.items()}
        run.damping = run.damping.after_step(length)
        run.may_sample &= run.steps < MOST_SAMPLED_STEPS and length > SHORTEST_SAMPLED_STEP
        is_reusable = self.thrifty and not self.split.is_wide and not curvature.is_sampled
        if not (is_reusable and length == 1 and run.decrements.fall_fast):
            run.curvature = None

    def _decrement(self, at: Iterate, slope: float) -> float:
        """The relative decrement, as far as the slope along the step shows it above rounding."""
        return max(abs(slope) - self._cost.noise(at) / 4, 0) / self._scale(at)

    def _scale(self, at: Iterate) -> float:
        return max(self.split.units.value, abs(at.cost))

    def _report(self, run: Descent) -> None:
        decrement = run.decrements.last
        self.clock.report(f"Newton step {run.steps}, decrement {decrement:.0e}", _share(decrement, run.steps))

    def _contradicts(self, z: Array) -> bool:
        """Whether redundant equalities disagree. Only a written-out basis would leave them out of a step."""
        split, null = self.split, self.split.equalities.null
        residual = (z - split.retract(z)) / split.unit * split.pinned
        leeway = split.rounding / split.unit + AGREEMENT * abs(residual)
        return bool(np.any(abs(residual @ null) > leeway @ abs(null)))

    def _start(self, point: Point | None) -> Iterate:
        """The given point if it is better than 0."""
        split, cost = self.split, self._cost
        origin = cost.at(np.zeros(split.size))
        if not point:
            return origin
        y = self._without_redundancy(split.joined(lambda term: term.multiplier(point)))
        return min(origin, cost.at(cost.subproblem.retract(y)), key=lambda at: at.cost)

    def _without_redundancy(self, y: Array) -> Array:
        """y less its part along redundant equalities, where those are written out."""
        split = self.split
        if split.is_wide or not isinstance(split.equalities, Spectrum):
            return y
        return y - split.equalities.null_part(y * split.unit) / split.unit

    @cached_property
    def _poles(self) -> list[Variable]:
        """The variables whose conjugate has a domain with an upper end."""
        poles = []
        for x, f, *_ in self.split.blocks:
            conjugate = f.conjugate.free if isinstance(f.conjugate, Partition) else f.conjugate
            if isinstance(conjugate.domain, Box) and conjugate.domain.has_upper.any():
                poles.append(x)
        return poles

    @cached_property
    def _cost(self) -> Cost:
        return Cost(self.split, Subproblem(self.split, self.clock, self.by_cones))


def _share(decrement: float, steps: int) -> float:
    """The share of the work that is done. The number of right digits doubles with each of the last steps."""
    most_digits = -np.log10(CONVERGED)
    digits = 0 if np.isnan(decrement) else -np.log10(min(max(decrement, CONVERGED), 1))
    by_digits = np.log2(1 + digits) / np.log2(1 + most_digits)
    return NEWTONS_SHARE * max(by_digits, steps / (steps + USUAL_STEPS))
