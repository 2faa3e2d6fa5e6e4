"""The least feasible radius by Newton's method, with an entropy for the objective."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from divmin.duality import Form, Split, Term, Units
from divmin.duality.split import Block
from divmin.expressions import Affine, Array, Data, Matrix, Point, Variable, literal
from divmin.functions import Ball, Box, Function, NormPower, Perspective, Simplex, normalised, restricted
from divmin.functions.generators.entropies import NEG_ENTROPY
from divmin.functions.generators.powers import HALF_SQUARE
from divmin.functions.norms import Lp, Norm
from divmin.solvers import Attempt, Clock, Newton, needs_matrix, obstacle
from divmin.verify.gap import evaluate, violation
from divmin.verify.separation import Direction

MOST_RAISES = 3
MOST_STAGES = 20
MOST_BOUNDED_ROWS = 100


def least_radius_by_newton(direction: Direction, balls: list[Term], clock: Clock) -> float | None:
    """The least ε that makes the problem feasible as the radius of one ball, or as a bound on every row."""
    clock.report("finding the smallest feasible ε", 0.9)
    search = _Radius(direction.split, balls, replace(clock, listener=Clock().listener))
    is_flat = direction.split.is_wide and not any(margin.any() for margin in direction.margins.values())
    if is_flat or obstacle(Form((*search.fixed, *balls))):
        return None
    return search.from_below(direction.y) or search.from_above()


@dataclass(frozen=True, eq=False)
class _Radius:
    split: Split
    balls: list[Term]
    clock: Clock

    def from_below(self, y: Array) -> float | None:
        """A direction separates up to some radius. Just above that there is a point, or another direction."""
        split, units = self.split, None
        for _ in range(MOST_RAISES if self.norm.is_polyhedral else 0):
            direction = Direction.along(split, y)
            own = [(term, part) for term, part in split.parts(direction.y) if term in self.balls]
            slack = sum(term.function.conjugate(part) for term, part in own) - direction.overlap
            least = slack / self.norm.dual(np.concatenate([part for _, part in own]))
            if not 0 < least < np.inf:
                break
            wider = (
                replace(term, function=Ball(self.norm, literal(least * (1 + 1e-7)))) for term in self.balls
            )
            form = Form((*self.fixed, *wider))
            attempt = self._solved(form, units := units or Units(form, dict(self.known)), None)
            if self._radius(attempt) <= least * (1 + 1e-6) + 1e-14 * self.scale:
                return float(least)
            if not attempt.dual:
                break
            y = split.joined(partial(Term.multiplier, point=attempt.dual[0]))
        return None

    def from_above(self) -> float | None:
        """The minimiser of entropy + λ‖r‖² has ‖r‖ = ε + O(1/λ), and its multipliers become linear in λ."""
        k = 1 if self.norm.is_polyhedral else 2
        penalty = replace(self.balls[0], function=NormPower(self.norm, literal(self.scale**-k), k))
        rows: tuple[Term, ...] = ()
        if self.norm.is_maximum:
            if sum(term.size for term in self.balls) > MOST_BOUNDED_ROWS:
                return None
            penalty, rows = _bounded(self.balls, self.norm, self.scale)
        units = Units(
            Form((*self.fixed, *rows, penalty)), dict.fromkeys(penalty.args[0].variables, 1.0) | self.known
        )
        radii: list[float] = []
        duals: list[Point] = []
        for stage in range(MOST_STAGES):
            dearer = replace(penalty, function=penalty.function.times(literal(10.0**stage)))
            start = {y: v + 10 * (v - duals[-2][y]) for y, v in duals[-1].items()} if stage > 1 else None
            attempt = self._solved(Form((*self.fixed, *rows, dearer)), units, start)
            if not attempt.status.startswith("converged"):
                break
            duals.append(attempt.dual[0])
            radii.append(self._radius(attempt))
            if stage > 1 and abs(radii[-2] - radii[-1]) <= 1e-7 * min(radii) + 1e-13 * self.scale:
                return float(min(radii))
        return float(min(radii)) if len(radii) > 2 and abs(radii[-2] - radii[-1]) < 1e-4 * min(radii) else None

    @cached_property
    def norm(self) -> Norm:
        ball = self.balls[0].function
        return ball.norm if len(self.balls) == 1 and isinstance(ball, Ball) else Lp(np.inf)

    @cached_property
    def scale(self) -> float:
        return self.norm(np.concatenate([self.split.units.rows(term.args) for term in self.balls]))

    @cached_property
    def known(self) -> dict[Variable, Array | float]:
        return {x: unit for x, _, _, unit in self.split.blocks}

    @cached_property
    def fixed(self) -> tuple[Term, ...]:
        """The entropies, and the other constraints."""
        own = (_entropy(block) for block in self.split.blocks)
        return *filter(None, own), *(term for term in self.split.coupling if term not in self.balls)

    def _solved(self, form: Form, units: Units, start: Point | None) -> Attempt:
        split = Split(form, units, self.split.memo)
        if split.is_wide and needs_matrix(form):
            return Attempt("Newton", "not tried")
        return Newton(split, self.clock).solve(start, most_steps=60)

    def _radius(self, attempt: Attempt) -> float:
        """The radius that the attempt's point needs, if it meets the other constraints."""
        others = Form(tuple(term for term in self.split.form.terms if term not in self.balls))
        found = evaluate(others, attempt.primal[-1]) if attempt.primal else None
        if not found or violation(others, self.split.units, found) > 1e-9:
            return np.inf
        return self.norm(
            np.concatenate([term.argument(attempt.primal[-1] | found.point) for term in self.balls])
        )


def _entropy(block: Block) -> Term | None:
    """A strictly convex function on the variable's own set, of size 1."""
    x, domain, _, unit = block
    box = domain.box if isinstance(domain, Simplex) else domain
    if not isinstance(box, Box):
        return None
    h = NEG_ENTROPY if np.all(box.lower.value >= 0) else HALF_SQUARE
    sizes = np.asarray(unit)
    f: Function = restricted(Perspective(h, literal(sizes)).times(literal(1 / (sizes * x.size))), box)
    if isinstance(domain, Simplex):
        f = normalised(f, domain.sums, domain.mass)  # type: ignore[arg-type]
    return Term.of(f, Affine.of(x), "s", sign=1)


def _bounded(balls: list[Term], norm: Norm, scale: float) -> tuple[Term, tuple[Term, ...]]:
    """½t² for a new variable t, and rows which say that the largest residual is at most t times the scale."""
    t, rows = Variable("t", 1), []
    for term in balls:
        reach = Affine.of(t).through(Matrix(Data("𝟙", (scale / norm.axis_lengths(term.size))[:, None])))
        rows += [Term.of(Box.between(0, np.inf), reach + term.args[0].times(sign), "ν") for sign in (1, -1)]
    return Term.of(HALF_SQUARE, Affine.of(t), "s", sign=1), tuple(rows)
