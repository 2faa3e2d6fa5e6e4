"""Newton's method under one divergence ball: a search for the multiplier λ at which the ball is just met.

With t = 1/λ, each trial minimises D(x) + t·cost(x), from the multipliers of the trials before it. D rises
from its least value as t² at first, so log t is interpolated as a function of log(D − least).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from divmin.duality import Form, Pairing, Term
from divmin.expressions import Array, Point, literal
from divmin.functions import ConvexSet, Separable
from divmin.functions.cones import ROUNDING
from divmin.functions.strips import can_be_cut
from divmin.solve.attempt import Attempt, Clock, Stop
from divmin.solve.formulation import Formulation
from divmin.solve.rewrites.penalising import Penalised
from divmin.solve.solvers.newton import MOST_STEPS, Newton

MOST_TRIALS = 60  # Enough for bisection alone to reach rounding.
LONGEST_STRIDE = 30.0  # The most by which t grows at a time, so that each trial starts near its solution.
PAST_THE_POLE = 0.05  # The first stride beyond a pole, as a share of t. Later ones grow.
ACCURACY = 1e-3  # The share of tol that the search may leave in the gap.
FAINT = 1e-6  # The weight that stands for t = 0, where D alone does not determine x.
CLEAR_EXCESS = 1e-6  # Below this share of its terms, an excess that is a difference has too few digits.
FURTHER = 10  # In a far larger ball, D is taken to rise by at most so many times what it has risen.
KNEE_ACCURACY = 0.01  # In the logarithm of a weight. It is only a first guess.
SETTLED = (Stop.CONVERGED, Stop.STALLED)


class Trial(NamedTuple):
    """The minimiser of D + t·cost, the multipliers of its coupling rows, and its excess D − ρ."""

    t: float
    point: Point
    multipliers: Point
    excess: float
    stop: Stop = Stop.CONVERGED


class Crossing(NamedTuple):
    """The trial at which the search ended, the one with the least D, and how many there were."""

    last: Trial
    deepest: Trial
    trials: int
    is_idle: bool = False


@dataclass(frozen=True, eq=False)
class BallNewton:
    """The search for one ball's λ.

    Attributes:
        formulation: of the penalised form at λ = 1.
        thrifty: as for ``Newton``.
    """

    penalised: Penalised
    formulation: Formulation
    clock: Clock
    tol: float
    thrifty: bool = False
    most_steps: int = MOST_STEPS

    def solve(self) -> Crossing:
        """If even the least D is not inside the ball, the search ends there, as ``stalled``."""
        divergence_size, cost_size = self._sizes
        natural = divergence_size / cost_size
        deepest = self._trial(0.0 if self._is_alone else FAINT * natural, None)
        if not (deepest.excess < 0 and deepest.stop in SETTLED):
            stop = Stop.STALLED if deepest.stop is Stop.CONVERGED else deepest.stop
            return Crossing(deepest._replace(stop=stop), deepest, 1)
        room = -deepest.excess
        accuracy = max(ACCURACY * self.tol, ROUNDING * divergence_size / room)
        trials, inside, outside = [deepest], deepest, None
        knee, pole = self._knee_and_pole(deepest.point, room)
        past = pole * (1 + min(PAST_THE_POLE, room / divergence_size / 2))  # There D rises as log t.
        t = min(natural * min(np.sqrt(2 * room / divergence_size), 1), knee, past)
        while len(trials) < MOST_TRIALS and not self.clock.expired:
            trials.append(trial := self._trial(t, _ahead(trials, t)))
            if not np.isfinite(trial.excess):
                break
            inside, outside = (trial, outside) if trial.excess < 0 else (inside, trial)
            self.clock.report(
                f"λ = {1 / t:.6g}, excess {trial.excess:.0e}", 0.9 * len(trials) / (len(trials) + 4)
            )
            if outside and _mixing_error(inside, outside, room) <= accuracy:
                return Crossing(_between(inside, outside, accuracy * room), deepest, len(trials))
            if -inside.excess <= accuracy * room:
                return Crossing(inside, deepest, len(trials))
            reach = min(-inside.excess, FURTHER * (max(inside.excess + room, 0) + divergence_size))
            if not outside and t > natural and reach / t <= ACCURACY * self.tol * cost_size:
                return Crossing(inside, deepest, len(trials), is_idle=True)
            t = _next(trials, inside, outside, accuracy)
            if not outside:
                t = min(t, pole + max(PAST_THE_POLE * pole, LONGEST_STRIDE**0.5 * (inside.t - pole)))
        stop = Stop.OUT_OF_TIME if self.clock.expired else Stop.STEP_LIMIT
        return Crossing(inside._replace(stop=stop), deepest, len(trials))

    def _trial(self, t: float, start: Point | None) -> Trial:
        split, form = self.formulation.split, self._weighted(t)
        split = replace(split, form=form, units=replace(split.units, form=form))
        newton = Newton(split, replace(self.clock, listener=Clock().listener), self.thrifty)
        attempt = newton.solve(start, most_steps=self.most_steps)
        if not attempt.primal:
            return Trial(t, {}, {}, np.nan, attempt.stop)
        point = form.clipped(attempt.primal[0 if self.thrifty else -1])
        return Trial(t, point, attempt.dual[0], self._excess(form, point, attempt), attempt.stop)

    def _excess(self, form: Form, point: Point, attempt: Attempt) -> float:
        """D + v. Under a linear cost it is the optimal value less t·cost, which spares evaluating D."""
        is_linear = all(self._is_ball(term) or isinstance(term.function, ConvexSet) for term in form.terms)
        is_quick = self.thrifty and is_linear and self.penalised.is_exact
        if is_quick and attempt.stop is Stop.CONVERGED and attempt.value is not None:
            cost = sum(each(point) for each in form.pairings[:-1])
            if abs(attempt.value - cost) > CLEAR_EXCESS * (self._sizes[0] + abs(cost)):
                return attempt.value - cost
        return self.penalised.excess(point)

    def _knee_and_pole(self, centre: Point, room: float) -> tuple[float, float]:
        """About the t at which the best point alone fills the ball, and at which its score ends dom h*.

        Under heavy tails D rises steeply near the first. Under reverse KL that one point gathers mass from the
        second on, and Newton's method takes many steps there.
        """
        form, divergence = self.formulation.form, self.penalised.divergence
        if not (self.thrifty and self._is_alone and len(centre) == 1):
            return np.inf, np.inf
        ((x, weights),) = centre.items()
        costs = Form(form.terms, form.pairings[:-1]).gradient(x)({})
        gains, ends = costs @ weights / weights.sum() - costs, divergence.conjugate.domain.upper.value
        if np.isfinite(ends).any():
            rate = np.max(gains / ends)
            return np.inf, float(1 / rate) if 0 < rate < np.inf else np.inf
        best = int(np.argmax(gains * (weights > 0)))
        if not (gains[best] > 0 and weights[best] > 0 and can_be_cut(divergence, x.size)):
            return np.inf, np.inf
        alone = divergence.take(slice(best, best + 1))  # type: ignore[arg-type]
        return _rise_of_slope(alone, weights[best], weights.sum(), room) / gains[best], np.inf

    def _weighted(self, t: float) -> Form:
        """D + v + t·cost. The last pairing is v."""
        form = self.formulation.form
        terms = [term if self._is_ball(term) else _times(term, t) for term in form.terms]
        if not t:  # A cost that gives way to its domain turns separable, and must not become the own term.
            terms.sort(key=lambda term: not self._is_ball(term))
        costs = (Pairing(each.constant.times(t), each.affine) for each in form.pairings[:-1] if t)
        return Form(tuple(terms), (*costs, form.pairings[-1]))

    def _is_ball(self, term: Term) -> bool:
        return term.name is self.penalised.ball.name

    @cached_property
    def _is_alone(self) -> bool:
        """Whether D is the own term of the only variable."""
        form = self.formulation.form
        return all((own := form.separable_term(x)) and self._is_ball(own) for x in form.variables)

    @cached_property
    def _sizes(self) -> tuple[float, float]:
        """Typical values of D and of the cost."""
        form, units = self.formulation.form, self.formulation.units
        ball = Form(tuple(term for term in form.terms if self._is_ball(term)))
        cost = Form(tuple(term for term in form.terms if not self._is_ball(term)), form.pairings[:-1])
        for x in form.variables:
            units.variable(x)
        return replace(units, form=ball).value, replace(units, form=cost).value


def _times(term: Term, t: float) -> Term:
    return replace(term, function=term.function.times(literal(t)) if t else term.function.domain)


def _ahead(trials: list[Trial], t: float) -> Point:
    """The multipliers at t, on the line through the two nearest trials."""
    first, *others = sorted(trials, key=lambda trial: abs(trial.t - t))
    if not others or others[0].t == first.t:
        return first.multipliers
    return _mixed(first.multipliers, others[0].multipliers, (t - first.t) / (others[0].t - first.t))


def _rise_of_slope(h: Separable, start: float, most: float, room: float) -> float:
    """h′(p) − h′(start), for the p at which h has left its tangent by the room, or ∞ if that is too far."""
    base, slope = h(np.array([start])), h.gradient(np.array([start]))[0]

    def excess(log_p: float) -> float:
        return h(p := np.exp([log_p])) - base - slope * (p[0] - start) - room

    if not (most > start and excess(np.log(start)) < 0 < excess(np.log(most)) < np.inf):
        return np.inf
    log_p = brentq(excess, np.log(start), np.log(most), xtol=KNEE_ACCURACY)
    return float(h.gradient(np.exp([log_p]))[0] - slope) or np.inf


def _next(trials: list[Trial], inside: Trial, outside: Trial | None, accuracy: float) -> float:
    """Inverse interpolation through the three nearest trials, kept within the bracket.

    The first step takes D to rise as t². The last aims just across the edge, for a mixture to end the search.
    """
    room, last = -trials[0].excess, trials[-1]
    nearest = sorted(
        ((np.log1p(each.excess / room), np.log(each.t)) for each in trials[1:]), key=lambda z: abs(z[0])
    )
    heights, logs = np.array(nearest[: 3 if outside else 2]).T
    aim = -accuracy / heights[0] / 2 if heights[0] ** 2 > accuracy else 0.0
    t = last.t * np.exp(-heights[0] / 2)
    for count in range(2, heights.size + 1):
        guess = np.exp(_interpolated(heights[:count], logs[:count], aim))
        t = guess if count == 2 or outside and inside.t < guess < outside.t else t
    if outside is None:
        return float(t if inside.t < t < LONGEST_STRIDE * inside.t else LONGEST_STRIDE * inside.t)
    is_slow = len(trials) > 3 and abs(last.excess) > abs(trials[-3].excess) / 2
    if inside.t < t < outside.t and not is_slow:
        return float(max(t, outside.t / LONGEST_STRIDE**2))
    return float(np.sqrt(max(inside.t, outside.t / LONGEST_STRIDE**2) * outside.t))


def _interpolated(knots: Array, values: Array, at: float) -> float:
    """Neville's scheme. It is not a number if two knots coincide."""
    for k in range(1, knots.size):
        values = ((at - knots[k:]) * values[:-1] - (at - knots[:-k]) * values[1:]) / (knots[:-k] - knots[k:])
    return float(values[0])


def _mixing_error(inside: Trial, outside: Trial, room: float) -> float:
    """The relative error of linear interpolation, which is of the second order."""
    return min(-inside.excess * outside.excess / room**2, 1 - inside.t / outside.t)


def _between(inside: Trial, outside: Trial, margin: float) -> Trial:
    """The mixture whose excess would be −margin if D were linear. As D is convex, it is no greater."""
    share = max((-margin - inside.excess) / (outside.excess - inside.excess), 0)
    point = _mixed(inside.point, outside.point, share)
    multipliers = _mixed(inside.multipliers, outside.multipliers, share)
    return Trial(inside.t + share * (outside.t - inside.t), point, multipliers, -margin)


def _mixed(first: Point, second: Point, share: float) -> Point:
    return {x: value + share * (second[x] - value) for x, value in first.items()}
