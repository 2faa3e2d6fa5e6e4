"""A dual problem as a function G of some of its variables, with all the others maximised out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from divmin.crosscheck.expressions import Values, excess, floats, summands, value
from divmin.expressions import Array
from divmin.solve.attempt import Clock, Stop
from divmin.solve.solvers.engine import Engine

INSIDE, OUTSIDE = 1e-7, 1e-5
_ENGINES = Engine(), Engine(options=dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-8))


@dataclass(frozen=True, eq=False)
class Part:
    """A summand ``factor · tree`` of the objective, or a constraint. Ours carry their formula as a label."""

    tree: Any
    factor: float = 1.0
    label: str = ""
    is_norm: bool = False
    _seen: dict[bytes, float] = field(default_factory=dict, init=False)

    @cached_property
    def is_constraint(self) -> bool:
        return isinstance(self.tree, cp.Constraint)

    @cached_property
    def is_constant(self) -> bool:
        return not self.tree.variables()

    @cached_property
    def domain(self) -> list[cp.Constraint]:
        """The constraint itself, or those that the atoms of a summand imply."""
        implied = [each for arg in self.tree.args for each in arg.domain]
        return [self.tree, *implied] if self.is_constraint else self.tree.domain

    def at(self, x: Array, program: Program) -> float:
        """A summand's value, which is −∞ outside its domain, or a constraint's breach."""
        if (key := x.tobytes()) not in self._seen:
            values = program.values(x)
            breach = max((_breach(each, values) for each in self.domain), default=0.0)
            if self.is_constraint or breach > 0:
                self._seen[key] = breach if self.is_constraint else -np.inf if breach > OUTSIDE else np.nan
            else:
                height = self.factor * floats(value(self.tree, values)).item()
                self._seen[key] = height if np.isfinite(height) else np.nan
        return self._seen[key]


class Optimum(NamedTuple):
    """The greatest value: ±∞ if the solver says unbounded or infeasible, and NaN if it cannot tell."""

    value: float
    values: Values | None = None


class HalfSpace(NamedTuple):
    """The x with ⟨normal, x⟩ ≥ level."""

    normal: Array
    level: float


@dataclass(frozen=True, eq=False)
class Program:
    """Maximise the sum of the summands under the constraints. G takes the ``shown`` variables as one vector."""

    parts: tuple[Part, ...]
    shown: tuple[cp.Variable, ...] = ()
    _inners: dict[tuple[Any, ...], _Inner] = field(default_factory=dict)
    _domains: dict[tuple[int, ...], _Domain] = field(default_factory=dict)

    @staticmethod
    def of(problem: cp.Problem) -> Program:
        sign = 1.0 if isinstance(problem.objective, cp.Maximize) else -1.0
        terms = (Part(tree, factor) for factor, tree in summands(problem.objective.expr, sign))
        return Program((*terms, *map(Part, problem.constraints)))

    def showing(self, expressions: Sequence[cp.Expression], names: Sequence[str]) -> Program:
        """As a function of these. One that is not a variable gets a variable that is held equal to it."""
        shown = [
            x if isinstance(x, cp.Variable) else cp.Variable(x.shape, name=name)
            for x, name in zip(expressions, names, strict=True)
        ]
        ties = (Part(z == x) for z, x in zip(shown, expressions, strict=True) if z is not x)
        return Program((*self.parts, *ties), tuple(shown))

    def edited(self, old: Part | None, new: Part | None) -> Program:
        """With one part replaced, dropped or added."""
        parts = [new if part is old else part for part in self.parts] + [new] * (old is None)
        return replace(self, parts=tuple(part for part in parts if part))

    @cached_property
    def variables(self) -> list[cp.Variable]:
        return list({x.id: x for part in self.parts for x in part.tree.variables()}.values())

    @cached_property
    def inner(self) -> tuple[Part, ...]:
        """The parts that hold a variable which is not shown."""
        shown = {x.id for x in self.shown}
        return tuple(part for part in self.parts if any(x.id not in shown for x in part.tree.variables()))

    @cached_property
    def terms(self) -> list[Part]:
        """The summands that need no solve."""
        return [part for part in self.parts if not part.is_constraint and part not in self.inner]

    @cached_property
    def conditions(self) -> list[Part]:
        """The constraints that need no solve."""
        return [part for part in self.parts if part.is_constraint and part not in self.inner]

    def values(self, x: Array) -> dict[int, Array]:
        ends = accumulate(z.size for z in self.shown)
        return {z.id: x[end - z.size : end].reshape(z.shape) for z, end in zip(self.shown, ends, strict=True)}

    def read(self, parts: Sequence[Part], x: Array) -> Array:
        return np.array([part.at(x, self) for part in parts])

    def heights(self, x: Array) -> Array:
        """The value of each of the ``terms``, and last the greatest value of all other summands together."""
        return np.append(self.read(self.terms, x), self.completion(x).value)

    def completion(self, x: Array) -> Optimum:
        if not self.inner:
            return Optimum(0.0, {})
        if self.inner not in self._inners:
            self._inners[self.inner] = _Inner(self.inner, self.shown)
        return self._inners[self.inner].at(x, self.values(x))

    def admits(self, x: Array, unit: Array) -> bool | None:
        """Whether G(x) > −∞, or None where that is too close to call."""
        breach = self.read(self.conditions, x).max(initial=0)
        if breach > OUTSIDE or np.any(self.read(self.terms, x) == -np.inf):
            return False
        if self.completion(x).value == -np.inf:
            nearest = self.projected(x, unit)
            return False if nearest is None or np.any(abs(nearest - x) > 1e-4 * (unit + abs(x))) else None
        return True if breach <= INSIDE and not np.isnan(self.heights(x)).any() else None

    def __call__(self, x: Array, unit: Array) -> float:
        """G(x), or NaN where it is not known."""
        admitted = self.admits(x, unit)
        return float(self.heights(x).sum()) if admitted else np.nan if admitted is None else -np.inf

    def projected(self, x: Array, unit: Array, within: HalfSpace | None = None) -> Array | None:
        """The nearest point of the closure of the domain, in these units."""
        if within is None and self._domain.surely_has(self.values(x)):
            return x
        return self.vector(values) if (values := self._domain.nearest(x, unit, within)) else None

    def optimum(self, bonus: Any = 0, ceiling: float = np.inf, engines: Sequence[Engine] = _ENGINES) -> Optimum:
        """The greatest value with a concave ``bonus`` added, or the ceiling if that is lower."""
        objective, constraints = _written(self.parts)
        objective = objective + bonus if ceiling == np.inf else cp.minimum(objective + bonus, ceiling)
        return maximised(cp.Problem(cp.Maximize(objective), constraints), engines)

    @cached_property
    def is_concave(self) -> bool:
        objective, constraints = _written(self.parts)
        return bool(cp.Problem(cp.Maximize(objective), constraints).is_dcp())

    @property
    def stacked(self) -> cp.Expression:
        return cp.hstack([cp.vec(x, order="C") for x in self.shown])

    def vector(self, values: Values) -> Array:
        return np.concatenate([np.ravel(values.get(x.id, np.zeros(x.size))) for x in self.shown])

    @cached_property
    def _domain(self) -> _Domain:
        """Shared by all edits that leave the constraints alone."""
        constraints = {id(each): each for part in self.parts for each in part.domain if each.is_dcp()}
        if (key := tuple(constraints)) not in self._domains:
            self._domains[key] = _Domain(list(constraints.values()), self.stacked)
        return self._domains[key]


class _Domain:
    """Projections onto the set that some constraints allow, compiled once for all points."""

    def __init__(self, constraints: list[cp.Constraint], x: cp.Expression) -> None:
        self.constraints, self.held = constraints, {z.id for each in constraints for z in each.variables()}
        self.target, self.weights, self.normal = (cp.Parameter(x.size) for _ in range(3))
        self.level = cp.Parameter()
        nearness = cp.Maximize(-cp.sum_squares(cp.multiply(self.weights, x) - self.target))
        self.whole = cp.Problem(nearness, constraints)
        self.cut = cp.Problem(nearness, [*constraints, self.normal @ x >= self.level])

    def surely_has(self, values: Values) -> bool:
        return self.held <= values.keys() and all(np.all(excess(c, values) <= 0) for c in self.constraints)

    def nearest(self, x: Array, unit: Array, within: HalfSpace | None) -> Values | None:
        self.weights.value = 1 / (unit * max(1, abs(x / unit).max()))
        self.target.value = x * self.weights.value
        if within:
            self.normal.value, self.level.value = within
        return maximised(self.cut if within else self.whole).values


class _Inner:
    """The maximisation over the hidden variables, compiled once for all values of the shown ones."""

    def __init__(self, parts: Sequence[Part], shown: Sequence[cp.Variable]) -> None:
        objective, constraints = _written(parts)
        self.fixed = {x.id: cp.Parameter(x.shape) for x in shown}
        constraints += [x == self.fixed[x.id] for x in shown]
        self.problem = cp.Problem(cp.Maximize(objective), constraints)
        self.seen: dict[bytes, Optimum] = {}

    def at(self, x: Array, values: Values) -> Optimum:
        if x.tobytes() not in self.seen:
            for key, parameter in self.fixed.items():
                parameter.value = values[key]
            self.seen[x.tobytes()] = maximised(self.problem)
        return self.seen[x.tobytes()]


def maximised(problem: cp.Problem, engines: Sequence[Engine] = _ENGINES) -> Optimum:
    for engine in engines if problem.is_dcp() else ():
        run = engine.run(problem, Clock())
        if run.stop is Stop.CONVERGED and run.value is not None:
            return Optimum(
                run.value, {x.id: floats(x.value) for x in problem.variables() if x.value is not None}
            )
        if run.stop in (Stop.INFEASIBLE, Stop.UNBOUNDED):
            return Optimum(np.inf if run.stop is Stop.UNBOUNDED else -np.inf)
    return Optimum(np.nan)


def _written(parts: Sequence[Part]) -> tuple[cp.Expression, list[cp.Constraint]]:
    terms = (part.factor * cp.sum(part.tree) for part in parts if not part.is_constraint)
    return sum(terms, cp.Constant(0)), [part.tree for part in parts if part.is_constraint]


def _breach(constraint: cp.Constraint, values: Values) -> float:
    """The excess, relative to how much it changes when the point moves by its own length."""
    here = excess(constraint, values)
    if np.all(here <= 0):
        return 0.0
    nudged = {
        k: z + abs(z).max() * np.cos(np.arange(z.size) * 2.4 + 0.3).reshape(z.shape) for k, z in values.items()
    }
    change = abs(np.nan_to_num(excess(constraint, nudged) - here, posinf=0, neginf=0))
    sides = sum(abs(floats(value(arg, values))).max() for arg in constraint.args)
    return float(np.nan_to_num(np.max(here / (change.max() + sides)), nan=np.inf))
