"""From what the user hands in to a candidate: a cvxpy problem, or a function of the multipliers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.crosscheck.derived import DerivedDual, Slot
from divmin.crosscheck.trees import Array, detached
from divmin.errors import ModelError, listing

# The most ways that are tried to pass single numbers as scalars or as vectors of one.
MOST_SHAPES = 32
# A dict with more keys than this is not the data of a problem.
MOST_KEYS = 50


@dataclass(frozen=True, eq=False)
class Candidate:
    """A private copy of the user's dual.

    Attributes:
        arguments: the variables that it was handed, each with the multiplier that it stands for.
        constants: the arrays that its author has names for.
        names: the Python names of its variables, by id.
    """

    problem: cp.Problem
    arguments: tuple[tuple[Slot, cp.Variable], ...]
    constants: Mapping[str, Array]
    names: Mapping[int, str]

    @property
    def is_maximised(self) -> bool:
        return isinstance(self.problem.objective, cp.Maximize)


def readings(dual: object, derived: Callable[[], DerivedDual], names: Mapping[str, Any]) -> list[Candidate]:
    """The ways to read the dual. There are two if it is a bare expression that could go either way.

    ``names`` holds values by the names that the user has for them.
    """
    if isinstance(dual, cp.Problem):
        return [_candidate(dual, [], names)]
    if not callable(dual) or isinstance(dual, cp.Expression):
        raise ModelError(
            f"The dual is a {type(dual).__name__}. Give a cvxpy Problem, or a function that takes one "
            "cvxpy variable for each constraint and returns the expression to maximise."
        )
    slots, parameters = _signature(dual, derived())
    variables, returned = _called(dual, slots, parameters)
    arguments = [(slot, x) for slot, x in zip(slots, variables, strict=True) if slot.expression is not None]
    return [
        _candidate(each, arguments, names_in(dual) | dict(names))
        for each in _problems(returned, derived().sense)
    ]


def names_in(function: object) -> dict[str, Any]:
    """The values that a function reads from outside itself, by name."""
    if not inspect.isfunction(function):
        return {}
    outer = inspect.getclosurevars(function)
    return {**outer.nonlocals, **outer.globals}


def names_of_caller() -> dict[str, Any]:
    """The names in the code that called divmin, and the keys of its dicts. They serve only to quote things."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "divmin":
        frame = frame.f_back
    found: dict[str, Any] = {}
    for scope in (frame.f_locals, frame.f_globals) if frame else ():
        own = {name: x for name, x in scope.items() if _is_public(name)}
        for table in own, *(x for x in own.values() if type(x) is dict and len(x) <= MOST_KEYS):
            for name, x in table.items():
                if _is_public(name) and (isinstance(x, np.ndarray | cp.Variable) or sparse.issparse(x)):
                    found.setdefault(name, x)
    return found


def _is_public(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier() and not name.startswith("_")


def _candidate(
    problem: cp.Problem, arguments: Sequence[tuple[Slot, cp.Variable]], names: Mapping[str, Any]
) -> Candidate:
    copy, twins = detached(problem)
    arrays = {name: x for name, x in names.items() if isinstance(x, np.ndarray) or sparse.issparse(x)}
    variables = {name: x for name, x in names.items() if isinstance(x, cp.Variable) and x.id in twins}
    return Candidate(
        copy,
        tuple((slot, twins.get(x.id, x)) for slot, x in arguments),
        {name: x for name, x in arrays.items() if x.dtype.kind in "fiub"},
        {twins[x.id].id: name for name, x in variables.items()},
    )


def _signature(dual: Callable[..., Any], derived: DerivedDual) -> tuple[Sequence[Slot], list[str]]:
    """The first list of multipliers that the function takes, and its own names for them."""
    for slots in derived.signatures:
        try:
            bound = inspect.signature(dual).bind(*slots)
        except TypeError:
            continue
        names = [name for name, value in bound.arguments.items() if isinstance(value, Slot)]
        return slots, names + [slot.name for slot in slots[len(names) :]]
    usual = derived.signatures[0]
    raise ModelError(
        f"The candidate cannot be called with {len(usual)} variable{'' if len(usual) == 1 else 's'}. Give it "
        f"one parameter for each constraint, in order ({listing(slot.name for slot in usual) or 'none'}), and "
        "create any other variable inside it."
    )


def _called(dual: Callable[..., Any], slots: Sequence[Slot], names: list[str]) -> tuple[list[cp.Variable], Any]:
    """A single number may be written as one or as a vector of one, so both are tried."""
    options = [dict.fromkeys([s.shape, (), (1,)]) if np.prod(s.shape) == 1 else [s.shape] for s in slots]
    failures: list[Exception] = []
    for shapes in islice(product(*options), MOST_SHAPES):
        variables = [cp.Variable(shape, name=name) for shape, name in zip(shapes, names, strict=True)]
        try:
            returned = dual(*variables)
        except (ValueError, TypeError, IndexError, RuntimeError) as failure:
            failures.append(failure)
            continue
        objective = returned[0] if isinstance(returned, tuple | list) and returned else returned
        if not isinstance(objective, cp.Expression) or objective.size == 1:
            return variables, returned
        failures.append(ValueError(f"it returns an expression of shape {objective.shape}, not one number"))
    shown = listing(f"{name} of shape {slot.shape}" for name, slot in zip(names, slots, strict=True))
    message = f"The candidate fails on {shown or 'no variables'}: {str(failures[0]).strip()}"
    raise ModelError(message) from failures[0]


def _problems(returned: Any, sense: int) -> list[cp.Problem]:
    """A bare expression is maximised. The dual of a maximisation is minimised, unless it was negated."""
    if isinstance(returned, cp.Problem):
        return [returned]
    is_pair = isinstance(returned, tuple | list) and len(returned) == 2
    objective, constraints = returned if is_pair else (returned, [])
    constraints = list(constraints) if isinstance(constraints, tuple | list) else [constraints]
    if isinstance(objective, int | float | np.number):
        objective = cp.Constant(objective)
    is_objective = isinstance(objective, cp.Maximize | cp.Minimize | cp.Expression)
    if not is_objective or not all(isinstance(each, cp.Constraint) for each in constraints):
        raise ModelError(
            f"The candidate returns a {type(returned).__name__} that is not a dual. Return a cvxpy expression "
            "to maximise, or a pair of that and a list of cvxpy constraints."
        )
    if not isinstance(objective, cp.Expression):
        return [cp.Problem(objective, constraints)]
    if sense > 0 or objective.is_concave() and not objective.is_convex():
        senses = [cp.Maximize]
    else:
        is_only_convex = objective.is_convex() and not objective.is_concave()
        senses = [cp.Minimize] if is_only_convex else [cp.Minimize, cp.Maximize]
    return [cp.Problem(each(cp.sum(objective)), constraints) for each in senses]
