"""A dual problem as a list of summands and constraints, which can be evaluated at a point and edited.

The derived dual and the candidate are both held so, and both are maximised.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import cvxpy as cp
import numpy as np

from divmin.crosscheck.conic import ConicProgram, Solution
from divmin.crosscheck.trees import Array, Evaluator, Node, Values, evaluator, subtrees, summands, violation
from divmin.cvxpy_compat import kind

# A constraint holds if its relative breach is below INSIDE, and fails if above OUTSIDE. Between is unknown.
INSIDE, OUTSIDE = 1e-7, 1e-5
# Work is counted in nominal milliseconds, so that a search ends at the same place on every computer.
COMPILATION_WORK, EVALUATION_WORK = 10.0, 0.1
MOST_REMEMBERED = 2000
LARGE = 80


@dataclass(eq=False)
class Space:
    """Variables end to end as one vector x, with a typical size for each entry and the work done so far."""

    variables: tuple[cp.Variable, ...]
    unit: Array
    work: float = 0.0
    # The items are kept beside their program, since their ids are its key.
    _compiled: dict[tuple[int, ...], tuple[ConicProgram, object]] = field(default_factory=dict)

    @cached_property
    def slices(self) -> dict[int, slice]:
        ends = accumulate(x.size for x in self.variables)
        return {x.id: slice(end - x.size, end) for x, end in zip(self.variables, ends, strict=True)}

    @property
    def is_large(self) -> bool:
        """Whether a solve is so slow that fewer points are tried."""
        return self.unit.size > LARGE

    def values(self, x: Array) -> dict[int, Array]:
        return {z.id: x[self.slices[z.id]].reshape(z.shape) for z in self.variables}

    def entries(self, variables: Iterable[cp.Variable]) -> list[int]:
        spans = [self.slices[x.id] for x in variables]
        return [j for span in spans for j in range(span.start, span.stop)]

    def linearised(self, node: cp.Expression) -> tuple[Array, Array]:
        """M and m with node = Mx + m, for an affine node."""
        evaluate, x = evaluator(node), np.zeros(self.unit.size)
        values = self.values(x)  # These are views of x.
        offset = evaluate(values).flatten()
        matrix = np.zeros((offset.size, x.size))
        step = 2.0 ** np.ceil(np.log2(1 + abs(offset).max()))  # Long enough that the offset costs no digits.
        for j in self.entries(node.variables()):
            x[j] = step
            matrix[:, j] = (evaluate(values).ravel() - offset) / step
            x[j] = 0
        return matrix, offset

    def charged(self, solution: Solution) -> Solution:
        self.work += solution.work
        return solution

    def compiled(self, parts: Sequence[DualPart], only_domain: bool = False) -> ConicProgram:
        """The maximisation of these parts or, ``only_domain``, those of their constraints that are DCP."""
        items = [each for part in parts for each in part.convex_domain] if only_domain else parts
        key = (only_domain, *map(id, items))
        if key not in self._compiled:
            self.work += COMPILATION_WORK
            objective, constraints = (cp.Constant(0), items) if only_domain else written(parts)
            self._compiled[key] = ConicProgram.of(objective, constraints, self.variables), items
        return self._compiled[key][0]


@dataclass(frozen=True, eq=False)
class DualPart:
    """A summand ``factor · tree`` of the objective, or a constraint."""

    tree: Node
    factor: float = 1.0
    _seen: dict[bytes, float] = field(default_factory=dict, init=False)

    @cached_property
    def is_constraint(self) -> bool:
        return isinstance(self.tree, cp.Constraint)

    @cached_property
    def variables(self) -> list[cp.Variable]:
        return list(self.tree.variables())

    @cached_property
    def is_linear_equation(self) -> bool:
        return kind(self.tree) in ("Equality", "Zero") and bool(self.tree.expr.is_affine())

    @cached_property
    def is_dcp(self) -> bool:
        if self.is_constraint:
            return bool(self.tree.is_dcp())
        return bool(self.tree.is_concave() if self.factor > 0 else self.tree.is_convex())

    @cached_property
    def domain(self) -> list[cp.Constraint]:
        """The constraint itself, and those that the atoms imply."""
        if self.is_constraint:
            return [self.tree, *(each for arg in self.tree.args for each in arg.domain if each.variables())]
        return [each for each in self.tree.domain if each.variables()]

    @cached_property
    def convex_domain(self) -> list[cp.Constraint]:
        return [each for each in self.domain if each.is_dcp()]

    @cached_property
    def work(self) -> float:
        """That of one evaluation, with its domain."""
        trees = self.domain if self.is_constraint else [self.tree, *self.domain]
        return EVALUATION_WORK * (0.5 + sum(1 for tree in trees for _ in subtrees(tree)) / 12)

    @cached_property
    def evaluate(self) -> Evaluator:
        return evaluator(self.tree)

    @cached_property
    def conditions(self) -> list[tuple[cp.Constraint, list[Evaluator]]]:
        """Each constraint of the domain, with the evaluators of its arguments."""
        return [(each, [evaluator(arg) for arg in each.args]) for each in self.domain]

    def at(self, x: Array, space: Space) -> float:
        """A constraint's breach; or a summand's value, which is −∞ outside its domain and NaN if unknown."""
        key = x.tobytes()
        if key not in self._seen:
            if len(self._seen) > MOST_REMEMBERED:
                self._seen.clear()
            self._seen[key] = self._at(x, space)
        return self._seen[key]

    def breach(self, x: Array, space: Space) -> float:
        """The worst violation in the domain, relative to how much it changes over the length of x."""
        if not self.conditions:
            return 0.0
        values, worst = space.values(x), 0.0
        for constraint, evaluators in self.conditions:
            args = [each(values) for each in evaluators]
            here = violation(constraint, args)
            if here.max(initial=0) <= 0:
                continue
            moved = space.values(x + _irregular_step(x, space))
            change = violation(constraint, [each(moved) for each in evaluators]) - here
            sizes = [abs(each[np.isfinite(each)]).max(initial=0) for each in (change, *args)]
            worst = np.maximum(worst, here.max() / sum(sizes))
        return float(worst)

    def _at(self, x: Array, space: Space) -> float:
        space.work += self.work
        breach = self.breach(x, space)
        if self.is_constraint:
            return breach
        if not breach <= INSIDE:
            return -np.inf if breach > OUTSIDE else np.nan
        height = self.factor * self.evaluate(space.values(x)).item()
        return height if np.isfinite(height) else np.nan


@dataclass(frozen=True, eq=False)
class DualProgram:
    """Maximise the sum of the summands under the constraints."""

    parts: tuple[DualPart, ...]
    space: Space

    @staticmethod
    def of(problem: cp.Problem) -> DualProgram:
        """A minimisation is negated. The variables stand in the order in which they were made."""
        sign = 1.0 if isinstance(problem.objective, cp.Maximize) else -1.0
        terms = (DualPart(tree, factor) for factor, tree in summands(problem.objective.expr, sign))
        variables = tuple(sorted(problem.variables(), key=lambda x: x.id))
        space = Space(variables, np.ones(sum(x.size for x in variables)))
        return DualProgram((*terms, *map(DualPart, problem.constraints)), space)

    @cached_property
    def terms(self) -> list[DualPart]:
        return [part for part in self.parts if not part.is_constraint]

    @cached_property
    def constraints(self) -> list[DualPart]:
        return [part for part in self.parts if part.is_constraint]

    @cached_property
    def is_dcp(self) -> bool:
        return all(part.is_dcp for part in self.parts)

    def edited(self, old: Sequence[DualPart], new: Sequence[DualPart]) -> DualProgram:
        """With the new parts where the first of the old ones stood, or else at the end."""
        place = self.parts.index(old[0]) if old else len(self.parts)
        before, after = ([p for p in half if p not in old] for half in (self.parts[:place], self.parts[place:]))
        return DualProgram((*before, *new, *after), self.space)

    def negated(self) -> DualProgram:
        terms = (replace(part, factor=-part.factor) for part in self.terms)
        return DualProgram((*terms, *self.constraints), self.space)

    def __call__(self, x: Array) -> float:
        """The objective, evaluated without a solver: −∞ if x is infeasible, and NaN if that is unclear."""
        breaches = np.array([part.at(x, self.space) for part in self.constraints])
        heights = np.array([part.at(x, self.space) for part in self.terms])
        if np.any(breaches > OUTSIDE) or np.any(heights == -np.inf):
            return -np.inf
        return float(heights.sum()) if np.all(breaches <= self._tolerances) else np.nan

    @cached_property
    def _tolerances(self) -> Array:
        """A quotient may jump at its domain's edge, as λ exp(1/λ) does. Bounds on its divisor get none."""
        nodes = (node for part in self.parts for node in (part.tree, *(n for _, n, _ in subtrees(part.tree))))
        divisors = {x.id for node in nodes if kind(node) == "DivExpression" for x in node.args[1].variables()}
        is_sharp = [
            kind(p.tree) == "Inequality" and any(x.id in divisors for x in p.variables)
            for p in self.constraints
        ]
        return np.where(is_sharp, 0, INSIDE)

    def size(self, x: Array) -> float:
        """The sum of the magnitudes of the summands that vary."""
        heights = np.array([part.at(x, self.space) for part in self.terms if part.variables])
        return float(abs(heights[np.isfinite(heights)]).sum())


def written(parts: Sequence[DualPart]) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The objective and the constraints, for cvxpy."""
    terms = [part.factor * cp.sum(part.tree) for part in parts if not part.is_constraint]
    return sum(terms, cp.Constant(0)), [part.tree for part in parts if part.is_constraint]


def holds(parts: Sequence[DualPart], values: Values) -> bool:
    """Whether every constraint of the parts' domains holds exactly."""
    return all(
        np.all(violation(constraint, [each(values) for each in evaluators]) <= 0)
        for part in parts
        for constraint, evaluators in part.conditions
    )


def _irregular_step(x: Array, space: Space) -> Array:
    """A step as long as x, that follows no pattern which a constraint could share."""
    length = max(abs(x / space.unit).max(initial=0), 0.1)
    return length * np.cos(2.4 * np.arange(x.size) + 0.3) * space.unit
