"""From what the user hands in to a trial: a cvxpy problem, or a function of the multipliers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.crosscheck.answer import Check
from divmin.crosscheck.expressions import detached
from divmin.crosscheck.matching import Matching
from divmin.crosscheck.programs import Program
from divmin.crosscheck.reference import Reference
from divmin.crosscheck.trial import Trial
from divmin.crosscheck.wording import Wording
from divmin.duality import Form, distinctly_named
from divmin.errors import ModelError, listing
from divmin.expressions import Data, Variable, nodes, spelt
from divmin.language.lowering import Declaration
from divmin.language.parts import Constraint

RANKS = ("inconclusive", "correct", "equivalent", "loose", "wrong")


class Slot(NamedTuple):
    """One argument of a candidate: the shapes that it may take, and the multiplier that it stands for."""

    name: str
    shapes: tuple[tuple[int, ...], ...]
    multiplier: Variable | None
    root: Any = None


@dataclass(frozen=True, eq=False)
class Examiner:
    """Holds candidates against the dual of one problem. ``data`` lends its names to what is quoted."""

    declaration: Declaration
    data: Mapping[str, Any] = field(default_factory=dict)

    def check(self, candidate: Any) -> Check:
        if isinstance(candidate, cp.Problem):
            return self._tried(candidate, [])
        if not callable(candidate) or isinstance(candidate, cp.Expression):
            raise ModelError(
                f"The dual is a {type(candidate).__name__}. Give a cvxpy Problem, or a function that takes one "
                "cvxpy variable for each constraint and returns the expression to maximise."
            )
        slots = self._slots(candidate)
        variables, returned = _called(candidate, slots)
        pairs = list(zip(slots, variables, strict=True))
        checks = [self._tried(problem, pairs) for problem in _readings(returned, self._form.sense)]
        return min(checks, key=lambda each: (RANKS.index(each.status) or len(RANKS), len(each.findings) or 9))

    @property
    def is_reusable(self) -> bool:
        """Whether what it has learnt stays true, as it does unless a Parameter can change."""
        return not any(isinstance(x, Data) and x.is_parametric for x in nodes(self.declaration.form))

    def _tried(self, problem: cp.Problem, pairs: list[tuple[Slot, cp.Variable]]) -> Check:
        copy, twins = detached(problem)
        matched = [(slot, twins.get(x.id, x)) for slot, x in pairs if slot.multiplier]
        ours = tuple(self._reference.multiplier(s.multiplier, s.root) for s, _ in pairs if s.multiplier)
        given = Matching(ours, tuple(x for _, x in matched)) if matched and len(matched) == len(pairs) else None
        sense = self._form.sense
        wording = Wording(self._constants, sense, isinstance(problem.objective, cp.Minimize) == (sense > 0))
        with np.errstate(all="ignore"):
            return Trial(self._reference, Program.of(copy), wording, given).check()

    def _slots(self, candidate: Callable[..., Any]) -> list[Slot]:
        """One for each constraint; or if it asks, for the penalties too, or for the dual's variables."""
        renamed, slots = self._named[1], {}
        for sheet in self.declaration.sheets:
            y, size = renamed.get(sheet.multiplier, sheet.multiplier), sheet.residual.affine.size
            shape = (
                sheet.key.shape
                if isinstance(sheet.key, cp.Constraint)
                else ()
                if sheet.residual.scalar
                else (size,)
            )
            slots[id(sheet.key)] = Slot(y.identifier, _shapes(shape), y, sheet.root)
        keys = [key for key, _ in self.declaration.readers if isinstance(key, Constraint | cp.Constraint)]
        plain = [slots.get(id(key)) or Slot(f"y{k}", _shapes(key.shape), None) for k, key in enumerate(keys, 1)]  # type: ignore[union-attr]
        variables = [Slot(y.identifier, _shapes((y.size,)), y) for y in self._reference.duality.dual.variables]
        for choice in plain, list(slots.values()), variables:
            try:
                inspect.signature(candidate).bind(*choice)
            except TypeError:
                continue
            return choice
        raise ModelError(
            f"The candidate cannot be called with {len(plain)} variable{'s' * (len(plain) != 1)}. Give it one "
            f"parameter for each constraint, in order ({listing(slot.name for slot in plain) or 'none'}), and "
            "create any other variable inside it."
        )

    @cached_property
    def _named(self) -> tuple[Form, dict[Variable, Variable]]:
        return distinctly_named(self.declaration.form)

    @property
    def _form(self) -> Form:
        return self._named[0]

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._form)

    @cached_property
    def _constants(self) -> dict[str, Any]:
        given = {key: x for key, x in self.data.items() if isinstance(x, np.ndarray) or sparse.issparse(x)}
        ours = {spelt(x.label): x.value for x in nodes(self._form) if isinstance(x, Data) and x.label}
        return {key: x for key, x in (given or ours).items() if x.dtype.kind in "fiub"}


def _shapes(shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """A single number may be written as one or as a vector of one."""
    return tuple(dict.fromkeys([shape, (), (1,)])) if np.prod(shape) == 1 else (shape,)


def _called(candidate: Callable[..., Any], slots: Sequence[Slot]) -> tuple[list[cp.Variable], Any]:
    failures = []
    for shapes in islice(product(*(slot.shapes for slot in slots)), 32):
        variables = [cp.Variable(shape, name=slot.name) for slot, shape in zip(slots, shapes, strict=True)]
        try:
            returned = candidate(*variables)
        except (ValueError, TypeError, IndexError, RuntimeError) as failure:
            failures.append(failure)
            continue
        objective = returned[0] if isinstance(returned, tuple | list) and returned else returned
        if not isinstance(objective, cp.Expression) or objective.size == 1:
            return variables, returned
        failures.append(ValueError(f"it returns an expression of shape {objective.shape}, not one number"))
    shown = listing(f"{slot.name} of shape {slot.shapes[0]}" for slot in slots) or "no variables"
    raise ModelError(f"The candidate fails on {shown}: {str(failures[0]).strip()}") from failures[0]


def _readings(returned: Any, sense: int) -> list[cp.Problem]:
    """A bare expression is maximised. The dual of a maximisation is minimised, unless it was negated."""
    if isinstance(returned, cp.Problem):
        return [returned]
    objective, constraints = (
        returned if isinstance(returned, tuple | list) and len(returned) == 2 else (returned, [])
    )
    constraints = list(constraints) if isinstance(constraints, tuple | list) else [constraints]
    if isinstance(objective, int | float | np.number):
        objective = cp.Constant(objective)
    is_stated = isinstance(objective, cp.Maximize | cp.Minimize)
    if not (is_stated or isinstance(objective, cp.Expression)) or not all(
        isinstance(c, cp.Constraint) for c in constraints
    ):
        raise ModelError(
            f"The candidate returns a {type(returned).__name__} that is not a dual. Return a cvxpy expression "
            "to maximise, or a pair of that and a list of cvxpy constraints."
        )
    if is_stated:
        return [cp.Problem(objective, constraints)]
    senses = [cp.Minimize] * (sense < 0 and (objective.is_convex() or not objective.is_concave()))
    senses += [cp.Maximize] * (not senses or objective.is_concave())
    return [cp.Problem(each(cp.sum(objective)), constraints) for each in senses]
