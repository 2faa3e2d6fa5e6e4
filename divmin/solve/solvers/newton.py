"""A proximal Newton method on the dual cost, which has one variable for each coupling row.

Progress is measured by Newton's decrement ΔᵀHΔ, relative to the cost. It is about twice what is left to gain.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.duality import Form
from divmin.expressions import Array, Point, Variable
from divmin.functions import Box, Partition
from divmin.functions.epigraphs import Epigraph
from divmin.solve.attempt import Attempt, Clock, Stop, counted
from divmin.solve.solvers.cost import Cost, Iterate
from divmin.solve.solvers.curvature import Curvature, Damping, curvature_at, next_leading_iterate
from divmin.solve.solvers.margins import fitted_margins
from divmin.solve.solvers.penalties import local_model
from divmin.solve.solvers.subproblem import Subproblem
from divmin.solve.structure.rank import Spectrum
from divmin.solve.structure.sampling import is_worth_sampling, sample_of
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
SAMPLED_ABOVE = 1e-3  # A sample's step leaves about a thousandth of this, from where one Hessian is enough.
MOST_SAMPLES = 6  # If samples have not led there by then, they are not telling.
SHORTEST_SAMPLED_STEP = 0.1  # Nor are they if the line search cuts a step to this,
STEPS_ON_A_SAMPLE = 40  # or if the problem of a sample takes more steps. It may well be infeasible.
SAMPLE_SOLVED = 1e-2  # A sample is solved until its decrement is this share of the first. The rest is noise.
KEPT_BELOW = 1e-5  # Below this decrement the weights hardly change, so the Hessian is kept,
KEPT_RATE = 1e-3  # for as long as each step cuts the decrement by this factor.
LINEAR_STEPS = 3  # Rough solves with a matrix-free Hessian that take a residual down to rounding.


def obstacle(form: Form) -> str | None:
    """Why Newton's method does not apply, if it does not."""
    if any(isinstance(f := term.function, Epigraph) and np.any(f.h.cancellation) for term in form.terms):
        return "the dual of a ball is not smooth, and the search for its λ takes one smooth divergence only"
    for x in form.variables:
        own = form.separable_term(x)
        if not (own and own.function.conjugate.is_smooth and own.function.conjugate.has_link):
            return (
                f"the objective has no separable, strictly convex term in {x.label}, so the dual is not smooth"
            )
    if any(len(term.args) > 1 for term in form.terms):
        return "a term has several arguments"
    return None


def needs_matrix(form: Form) -> bool:
    """Whether some term has a conjugate that only a conic solver can step across."""
    return not all(local_model(term.function, np.zeros(term.size)) for term in form.coupling)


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
    first_decrement: float = np.nan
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
        thrifty: set to spare passes, by fitting margins in turn, following samples, keeping a Hessian
            for as long as it serves, and stopping as soon as the next step can be foreseen to gain nothing.
        by_cones: set to leave every step across a kink to a conic solver.
        roughness: the share of the first decrement at which the run may stop.
    """

    split: Split
    clock: Clock
    thrifty: bool = False
    by_cones: bool = False
    roughness: float = 0.0

    def solve(self, start: Point | None = None, route: str = "Newton", most_steps: int = MOST_STEPS) -> Attempt:
        """Damped steps from a dual point, or from 0, until the predicted decrease is lost in rounding."""
        split = self.split
        with np.errstate(all="ignore"):
            run = Descent(at := self._start(start), at.cost)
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
        if self.thrifty and not run.at.y.any() and is_worth_sampling(self.split):
            self._follow_samples(run)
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

    def _follow_samples(self, run: Descent) -> None:
        """Steps to the solutions of small samples, until the optimum is near or a sample misleads."""
        cost, rng = self._cost, np.random.default_rng(0)
        while run.steps < MOST_SAMPLES and not self.clock.expired:
            z, (link,) = self.split.arguments(run.at.point), run.at.links.values()
            if (aim := self._solved_on(sample_of(self.split, link, z, rng), run.at.y)) is None:
                break
            del link  # Its vectors are to be freed with the iterate.
            step, first_cost = aim.y - run.at.y, run.at.cost
            levels = zip(run.at.levels.items(), aim.levels.values(), strict=False)  # KL has no Λ to guess.
            drifts = {x: aimed - level for (x, level), aimed in levels}
            slope = min(cost.slope(run.at.y, z, step), 0)
            run.at, length = cost.search(run.at, step, cost.shifts(step), slope, drifts=drifts)
            run.steps += 1
            decrement = 2 * (first_cost - run.at.cost) / self._scale(run.at)
            self._report(run.steps, decrement)
            if decrement < SAMPLED_ABOVE or length < SHORTEST_SAMPLED_STEP:
                break

    def _solved_on(self, sample: Split, y: Array) -> Iterate | None:
        """The rough minimiser of a sample's cost, from y. None if it was not found."""
        newton = Newton(sample, replace(self.clock, listener=Clock().listener), True, roughness=SAMPLE_SOLVED)
        run = Descent(at := newton._cost.at(y), at.cost)
        is_solved = np.isfinite(at.cost) and newton._descend(run, STEPS_ON_A_SAMPLE) is Stop.CONVERGED
        return run.at if is_solved else None

    def _iterate(self, run: Descent) -> Stop | None:
        """One step, and the reason to stop after it, if there is one."""
        cost, z = self._cost, self.split.arguments(run.at.point)
        if self.split.is_wide and self._contradicts(z):
            run.step, run.predicted = None, {}
            return Stop.CONTRADICTION
        curvature = run.curvature = run.curvature or curvature_at(
            self.split, run.at, run.leading, run.damping, run.decrements.last
        )
        step = cost.subproblem.step(run.at.y, z, curvature.hessian)
        if step is None:
            if run.damping.is_exhausted:
                return Stop.STALLED
            run.damping, run.curvature = run.damping.after_failure(), None
            return None
        run.step, run.predicted = step, {}
        slope = cost.slope(run.at.y, z, step)
        if self._is_last(run, slope):
            self._finish(run, curvature, step)
            return Stop.CONVERGED
        length = self._advance(run, curvature, step, slope)
        self._report(run.steps, run.decrements.last)
        if stop := self._reason_to_stop(run):
            return stop
        self._adapt(run, length)
        return None

    def _is_last(self, run: Descent, slope: float) -> bool:
        """Whether a thrifty run may take this step in the linear model, with no line search, and stop."""
        if not self.thrifty or not run.damping.is_negligible:
            return False
        return run.decrements.then(self._decrement(run.at, slope)).foresee_the_end

    def _finish(self, run: Descent, curvature: Curvature, step: Array) -> None:
        """Takes the step in the linear model, whose primal point meets the rows to rounding."""
        subproblem, y = self._cost.subproblem, run.at.y + step
        run.at = run.at._replace(scores={})
        point = curvature.moved(run.at.point, self._cost.shifts(step))
        for _ in range(LINEAR_STEPS if self.split.is_wide else 0):
            z = self.split.arguments(point)
            if self._holds(z) or (further := subproblem.step(y, z, curvature.hessian)) is None:
                break
            y, point = y + further, curvature.moved(point, self._cost.shifts(further))
        for x, link in run.at.links.items():
            # An entry that a bound holds has moved only by the damping, which would leave dust for its 0.
            np.copyto(point[x], link.point, where=link.weights == 0)
        links = {x: link._replace(point=point[x]) for x, link in run.at.links.items()}
        run.at = run.at._replace(y=subproblem.to_feasible(y), links=links)
        self.clock.report(f"Newton step {run.steps}, the last", NEWTONS_SHARE)

    def _holds(self, z: Array) -> bool:
        """Whether the rows are in their sets, but for the rounding that is typical of them."""
        split = self.split
        rounding = split.joined(lambda term: split.units.rounding(term, generous=False))
        return bool(np.all(abs(z - split.to_feasible(z)) <= rounding))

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
        if np.isnan(run.first_decrement):
            run.first_decrement = run.decrements.last
        return length

    def _reason_to_stop(self, run: Descent) -> Stop | None:
        unit, fall = self.split.units.value, run.first_cost - run.at.cost
        enough = max(CONVERGED, min(self.roughness * run.first_decrement, self.roughness**2))
        is_converged = run.decrements.last <= enough and run.damping.is_negligible
        if is_converged or run.idle_steps > MOST_IDLE_STEPS:
            return Stop.CONVERGED
        if run.at.cost < -RUNAWAY * (unit + abs(run.first_cost)):
            return Stop.DUAL_UNBOUNDED
        is_worth_a_look = fall > SUSPICIOUS_FALL * unit or run.steps % WITNESS_PERIOD == 0
        if is_worth_a_look and self._cost.separates(run.at):
            return Stop.DUAL_UNBOUNDED
        return None

    def _adapt(self, run: Descent, length: float) -> None:
        """Decides how the next Hessian is to be made, from how the step fared."""
        run.leading = {
            x: next_leading_iterate(point, run.predicted[x], length) for x, point in run.leading.items()
        }
        run.damping = run.damping.after_step(length)
        is_reusable = self.thrifty and not self.split.is_wide
        if not (is_reusable and length == 1 and run.decrements.fall_fast):
            run.curvature = None

    def _decrement(self, at: Iterate, slope: float) -> float:
        """The relative decrement, as far as the slope along the step shows it above rounding."""
        return max(abs(slope) - self._cost.noise(at) / 4, 0) / self._scale(at)

    def _scale(self, at: Iterate) -> float:
        return max(self.split.units.value, abs(at.cost))

    def _report(self, steps: int, decrement: float) -> None:
        self.clock.report(f"Newton step {steps}, decrement {decrement:.0e}", _share(decrement, steps))

    def _contradicts(self, z: Array) -> bool:
        """Whether redundant equalities disagree. Only a written-out basis would leave them out of a step."""
        split, null = self.split, self.split.equalities.null
        residual = (z - split.to_feasible(z)) / split.unit * split.is_equality
        leeway = split.rounding / split.unit + AGREEMENT * abs(residual)
        return bool(np.any(abs(residual @ null) > leeway @ abs(null)))

    def _start(self, point: Point | None) -> Iterate:
        """The given point if it is better than 0."""
        split, cost = self.split, self._cost
        origin = cost.at(np.zeros(split.size))
        if not point:
            return origin
        y = self._without_redundancy(split.joined(lambda term: term.multiplier(point)))
        return min(origin, cost.at(cost.subproblem.to_feasible(y)), key=lambda at: at.cost)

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
