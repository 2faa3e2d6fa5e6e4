"""Candidates for the least feasible radius of a large problem, by Newton's method with an entropy added."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from divmin.duality import Form, Term
from divmin.expressions import Affine, Array, Data, Matrix, Point, Variable, literal
from divmin.functions import Ball, Box, Function, NormPower, Perspective, Simplex, normalised, restricted
from divmin.functions.generators.entropies import NEG_ENTROPY
from divmin.functions.generators.powers import HALF_SQUARE
from divmin.functions.norms import Norm
from divmin.functions.simplex import without_total
from divmin.solve.attempt import Attempt, Clock, Stop
from divmin.solve.formulation import Formulation
from divmin.solve.solvers.newton import Newton, needs_matrix, obstacle
from divmin.solve.structure.split import Split, VariableBlock
from divmin.solve.structure.units import Units
from divmin.verify import DualPoint

MOST_RAISES = 3  # Of the radius. If a few directions do not reach it, many will be needed.
JUST_ABOVE = 1 + 1e-7  # Well within the accuracy to which a radius is reported.
MOST_STAGES = 20  # Each raises the penalty tenfold, so these outlast double precision.
MOST_BOUNDED_ROWS = 100  # For a maximum norm each row becomes two inequalities, which the active set pays for.
NEWTON_STEPS = 60
Candidates = Iterator[tuple[list[Point], Point]]


@dataclass(frozen=True, eq=False)
class Smoothing:
    """For min ‖r‖ over some constraints, where the last term of the form is that norm."""

    formulation: Formulation
    norm: Norm
    clock: Clock

    def candidates(self, separation: Point) -> Candidates:
        """Primal points, and multipliers of the coupling rows in which those of r have dual norm 1."""
        if obstacle(Form((*self._fixed, self._distance))) is None:
            yield from self._from_below(separation)
            yield from self._from_above()

    def _from_below(self, y: Point) -> Candidates:
        """A direction separates up to some radius. Just above that there is a point, or another direction."""
        formulation, units = self.formulation, None
        for _ in range(MOST_RAISES if self.norm.is_polyhedral else 0):
            y = self._normalised(y)
            least = DualPoint(formulation.merged.declared, formulation.declared_multipliers(y)).value
            if not 0 < least < np.inf:
                return
            wider = replace(self._distance, function=Ball(self.norm, literal(least * JUST_ABOVE)))
            form = Form((*self._fixed, wider))
            attempt = self._solve(form, units := units or Units(form, dict(self._sizes)), None)
            yield self._points(attempt), y
            if not attempt.dual:
                return
            y = attempt.dual[0]

    def _from_above(self) -> Candidates:
        """The minimiser of entropy + λ‖r‖² has ‖r‖ = ε + O(1/λ), and its multipliers become linear in λ."""
        k, distance = 1 if self.norm.is_polyhedral else 2, self._distance
        scale = self.norm(self.formulation.units.rows(distance.args))
        penalty = replace(distance, function=NormPower(self.norm, literal(scale**-k), k))
        rows: tuple[Term, ...] = ()
        if self.norm.is_maximum:
            if distance.size > MOST_BOUNDED_ROWS:
                return
            penalty, rows = _bounded(distance, self.norm, scale)
        sizes = dict.fromkeys(penalty.args[0].variables, 1.0) | self._sizes
        units = Units(Form((*self._fixed, *rows, penalty)), sizes)
        duals: list[Point] = []
        for stage in range(MOST_STAGES):
            dearer = replace(penalty, function=penalty.function.times(literal(10.0**stage)))
            start = {y: v + 10 * (v - duals[-2][y]) for y, v in duals[-1].items()} if stage > 1 else None
            attempt = self._solve(Form((*self._fixed, *rows, dearer)), units, start)
            if attempt.stop is not Stop.CONVERGED:
                return
            duals.append(y := attempt.dual[0])
            # The multipliers are λy* + O(1), so the difference of two stages is nearer to y* than either.
            y = {name: value - duals[-2][name] for name, value in y.items()} if stage else y
            if rows:
                y = y | distance.point_with(rows[0].multiplier(y) - rows[1].multiplier(y))
            yield self._points(attempt), self._normalised(y)

    @property
    def _distance(self) -> Term:
        return self.formulation.form.terms[-1]

    @cached_property
    def _sizes(self) -> dict[Variable, Array | float]:
        return {x: unit for x, _, _, unit in self.formulation.split.blocks}

    @cached_property
    def _fixed(self) -> tuple[Term, ...]:
        """The entropies, and the other constraints."""
        own = (_entropy(block) for block in self.formulation.split.blocks)
        return *filter(None, own), *self.formulation.form.coupling[:-1]

    def _normalised(self, y: Point) -> Point:
        length = self.norm.dual(self._distance.multiplier(y)) or 1.0
        return {name: value / length for name, value in self.formulation.coupling_multipliers(y).items()}

    def _points(self, attempt: Attempt) -> list[Point]:
        return [self.formulation.form.clipped(point) for point in attempt.primal[-1:]]

    def _solve(self, form: Form, units: Units, start: Point | None) -> Attempt:
        split = Split(form, units, self.formulation.memo)
        if split.is_wide and needs_matrix(form):
            return Attempt("Newton", Stop.FAILED)
        return Newton(split, self.clock).solve(start, most_steps=NEWTON_STEPS)


def _entropy(block: VariableBlock) -> Term | None:
    """A strictly convex function on the variable's own set, of size 1."""
    x, domain, _, unit = block
    box = without_total(domain)
    if not isinstance(box, Box):
        return None
    h = NEG_ENTROPY if np.all(box.lower.value >= 0) else HALF_SQUARE
    sizes = np.asarray(unit)
    f: Function = restricted(Perspective(h, literal(sizes)).times(literal(1 / (sizes * x.size))), box)
    if isinstance(domain, Simplex):
        f = normalised(f, domain.sums, domain.mass)  # type: ignore[arg-type]
    return Term.of(f, Affine.of(x), "s", sign=1)


def _bounded(distance: Term, norm: Norm, scale: float) -> tuple[Term, tuple[Term, ...]]:
    """½t² for a new variable t, and rows which say that the largest residual is at most t times the scale."""
    t = Variable("t", 1)
    reach = Affine.of(t).through(Matrix(Data("𝟙", (scale / norm.axis_lengths(distance.size))[:, None])))
    rows = (Term.of(Box.between(0, np.inf), reach + distance.args[0].times(sign), "ν") for sign in (1, -1))
    return Term.of(HALF_SQUARE, Affine.of(t), "s", sign=1), tuple(rows)
