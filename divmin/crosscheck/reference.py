"""The derived dual, made ready for comparison: its optimum, its formulas, and points at which to try it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.crosscheck.expressions import floats, value
from divmin.crosscheck.programs import Part, Program
from divmin.crosscheck.walls import Chart, walls
from divmin.duality import Duality, Form, dualise, frozen
from divmin.expressions import Affine, Array, Variable
from divmin.functions import ConvexSet, NormPower
from divmin.printing.statement import facing, paired, statements
from divmin.solve import Options, Outcome, solve
from divmin.solve.structure.centring import centred
from divmin.solve.structure.units import Units
from divmin.verify import Status, Verdict

RADII = (0.3, 1, 3, 0.1, 1, 10, 0.3, 3, 1, 10, 3, 0.03, 10, 3, 100, 30)
REMOTE = (1e4, -1e4, 1e6, -1e6)
MARGIN = 1e-3


@dataclass(frozen=True, eq=False)
class Multiplier:
    """An affine function of the dual's variables, with its optimal value and a typical size for each entry."""

    name: str
    expression: cp.Expression
    best: Array
    unit: Array


@dataclass(frozen=True, eq=False)
class Reference:
    """Values are those of the form's cost, so that the dual is always maximised."""

    form: Form
    _multipliers: dict[tuple[Variable, Any], Multiplier] = field(default_factory=dict)
    _surveys: dict[tuple[Multiplier, ...], Survey] = field(default_factory=dict)

    @cached_property
    def duality(self) -> Duality:
        return dualise(frozen(self.form))

    @cached_property
    def outcome(self) -> Outcome:
        return solve(self.form, Options.of())

    @property
    def verdict(self) -> Verdict:
        return self.outcome.verdict

    @cached_property
    def optimum(self) -> float:
        """The primal optimum, or NaN if it could not be verified."""
        if self.verdict.status in (Status.VERIFIED, Status.DEGENERATE) and self.verdict.gap:
            return self.verdict.gap.primal
        return {Status.INFEASIBLE: np.inf, Status.UNBOUNDED: -np.inf}.get(self.verdict.status, np.nan)

    @cached_property
    def scale(self) -> float:
        """The size against which differences of value are measured."""
        return self.verdict.gap.scale if self.verdict.gap else min(1.0, self._units.value)

    @property
    def slack(self) -> float:
        """How far a solver's optimum may lie from the true one. It is more where that is not attained."""
        return self.scale * (1e-5 if self.verdict.status is Status.VERIFIED else 1e-3)

    @cached_property
    def program(self) -> Program:
        dual, variables = self.duality.dual, self._variables
        unknowns = tuple(y.symbol for y in dual.variables)
        parts = [
            Part(each.constant.conic({}) @ each.affine.conic(variables), -1.0, (-paired(each)).text)
            for each in dual.pairings
        ]
        for term, statement in statements(dual).items():
            conic = term.function.conic(*(arg.conic(variables) for arg in term.args))
            if not isinstance(term.function, ConvexSet):
                is_norm = isinstance(term.function, NormPower) and term.function.k == 1
                parts.append(Part(conic.expression, -1.0, (-statement.value).text, is_norm))
            conditions = ", ".join(facing(each, unknowns).text for each in statement.conditions)
            parts += [Part(constraint, label=conditions) for constraint in conic.constraints]
        return Program(tuple(parts))

    def multiplier(self, y: Variable, root: Any = None) -> Multiplier:
        """One of the primal's multipliers, or Rᵀ times it for a ``root`` R."""
        if (y, root) not in self._multipliers:
            self._multipliers[y, root] = self._multiplier(y, root)
        return self._multipliers[y, root]

    def seen_through(self, multipliers: tuple[Multiplier, ...]) -> Survey:
        if multipliers not in self._surveys:
            program = self.program.showing([y.expression for y in multipliers], [y.name for y in multipliers])
            best, unit = np.hstack([(y.best, y.unit) for y in multipliers])
            self._surveys[multipliers] = Survey(program, best, unit, self.scale)
        return self._surveys[multipliers]

    def _multiplier(self, y: Variable, root: Any) -> Multiplier:
        affine = self.duality.eliminated.get(y) or Affine.of(y)
        terms = [t for t in self._units.form.terms if any(y in each.variables for each in t.multipliers)]
        args = [a for t in terms for a, each in zip(t.args, t.multipliers, strict=True) if y in each.variables]
        unit = (
            self._units.value / self._units.spread(args[0])
            if args and args[0].size == y.size
            else np.ones(y.size)
        )
        if root is not None:
            affine, unit = affine.through(root.T), root.T.magnitude(unit)
        expression = affine.conic(self._variables)
        best = floats(value(expression, self._best)).ravel()
        is_sure = self.verdict.status is Status.VERIFIED
        unit = np.maximum(unit, np.median(abs(best)) / 3 + abs(best) if is_sure else 0)
        return Multiplier(y.label, expression, best, np.where(unit > 0, unit, 1))

    @cached_property
    def _units(self) -> Units:
        return Units(centred(self.duality.primal))

    @cached_property
    def _variables(self) -> dict[Variable, cp.Variable]:
        terms = (*self.duality.primal.terms, *self.form.terms)
        multipliers = (y for term in terms for each in term.multipliers for y in each.variables)
        return {y: cp.Variable(y.size, name=y.label) for y in (*self.duality.dual.variables, *multipliers)}

    @cached_property
    def _best(self) -> dict[int, Array]:
        solution = self.outcome.solution or {}
        return {z.id: solution.get(y, np.zeros(y.size)) for y, z in self._variables.items()}


@dataclass(frozen=True, eq=False)
class Survey:
    """The derived dual as a function of some multipliers, with points in and around its domain."""

    program: Program
    best: Array
    unit: Array
    scale: float

    @cached_property
    def scattered(self) -> list[Array]:
        """Random points, near to and far from the optimum and 0."""
        rng, near = np.random.default_rng(0), np.clip(self.best, -10 * self.unit, 10 * self.unit)
        steps = [radius * self.unit * rng.standard_normal(self.unit.size) for radius in RADII]
        return [near * (k % 3 < 2) + step * (-1) ** (k // 2) for k, step in enumerate(steps)] + [
            -s for s in steps[-4:]
        ]

    @cached_property
    def remote(self) -> list[Array]:
        """Points so far out that they meet even a bound which is slack by orders of magnitude."""
        return [radius * self.unit * np.copysign(1, self.scattered[k // 2]) for k, radius in enumerate(REMOTE)]

    @cached_property
    def edge(self) -> list[Array]:
        """The point of the domain that is nearest to each of those, and the optimum."""
        nearest = (self.program.projected(x, self.unit) for x in self.scattered)
        stopped = ((x, self.program.projected(x, self.unit)) for x in self.remote)
        bounds = (y for x, y in stopped if y is not None and abs(y / x).max() < 0.1)
        return [*(x for x in nearest if x is not None), *bounds, self.best]

    @cached_property
    def centre(self) -> Array:
        return np.mean(self.edge[:10], axis=0)

    @cached_property
    def inside(self) -> list[Array]:
        points = [self.centre + (1 - MARGIN) * (x - self.centre) for x in self.edge]
        halfway = [(x + self.centre) / 2 for x in self.edge[:4]]
        small = MARGIN * self.centre  # Where most terms vanish, a stray constant shows best.
        return [x for x in (*halfway, *points, small) if np.isfinite(self.program(x, self.unit))]

    @property
    def chart(self) -> Chart:
        return Chart(self.centre, self.unit)

    @cached_property
    def walls(self) -> Array:
        return walls(self.program, lambda phi: phi, self.chart, self.edge)

    @cached_property
    def outside(self) -> list[Array]:
        points = [self.centre + (1 + 3 * MARGIN) * (x - self.centre) for x in self.edge]
        return [
            x
            for x in (*self.scattered[:8], *points, *self.remote)
            if self.program.admits(x, self.unit) is False
        ]
