"""A whole cvxpy problem as a form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp

from divmin.cvxpy_compat import given_name
from divmin.cvxpy_import.attributes import attributes, is_implied, nonnegative_by_domain, with_symmetry_absorbed
from divmin.cvxpy_import.checks import check, rounded_exponents
from divmin.cvxpy_import.composites import COMPOSITES
from divmin.cvxpy_import.constraints import (
    LoweredConstraint,
    MultiplierReader,
    Price,
    epigraphs,
    lower_constraint,
    term_of,
)
from divmin.cvxpy_import.graph import leaves, parts
from divmin.cvxpy_import.labels import relabelling
from divmin.cvxpy_import.names import Names
from divmin.cvxpy_import.readings import Application
from divmin.cvxpy_import.walk import Walk
from divmin.cvxpy_import.weights import as_constant, has_hidden_zeros, pairing
from divmin.duality import Form, Pairing, Term
from divmin.errors import ModelError
from divmin.expressions import ONE, Affine, Variable, rebuild


@dataclass(frozen=True, eq=False)
class Converted:
    """A form, and the places in it of the user's variables and constraints.

    Attributes:
        multipliers: each constraint with the function that reads its multiplier from a point.
        plain: each affine constraint with its position in the user's list, from 1, and its term.
    """

    form: Form
    variables: tuple[tuple[cp.Variable, Variable], ...]
    multipliers: tuple[tuple[cp.Constraint, MultiplierReader], ...]
    plain: tuple[tuple[cp.Constraint, int, Term], ...]
    notes: tuple[str, ...]


def convert_problem(problem: cp.Problem, frozen: bool = False) -> Converted:
    """With ``frozen``, each Parameter is read as its present value."""
    try:
        check(problem)
        return _converted(problem, frozen)
    except RecursionError:
        raise ModelError(
            "An expression is nested too deeply for cvxpy's own checks. Raise sys.setrecursionlimit, or give "
            "the steps of the loop variables of their own, tied together by equality constraints."
        ) from None


def _converted(problem: cp.Problem, frozen: bool) -> Converted:
    names = Names(parts(problem), frozen)
    walk = Walk(names, COMPOSITES)
    users = [(x, _variable(x, names)) for x in leaves(parts(problem)) if isinstance(x, cp.Variable)]
    for x, variable in users:
        walk.declare(x, Affine.of(variable))
    required = [term for x, _ in users for term in attributes(walk, x)]
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    objective, pairings = _objective(walk, walk(problem.objective.expr).times(sense))
    terms = objective + epigraphs(walk)
    implied = nonnegative_by_domain(objective)
    constraints: list[tuple[cp.Constraint, int, LoweredConstraint]] = []
    for k, constraint in {id(c): (k, c) for k, c in enumerate(problem.constraints, 1)}.values():
        found = lower_constraint(walk, constraint, sense) if constraint.size else None
        if found is None or found.plain and is_implied(found.terms[0], implied):
            found = LoweredConstraint([], Price(Affine(constraint.size), constraint.shape))
        constraints.append((constraint, k, found))
        terms += found.terms
    terms = with_symmetry_absorbed(terms + walk.definitions, required)
    form = Form(tuple(term for term in terms if term.size), pairings, sense)
    renamed = relabelling(form, {variable for _, variable in users}, names)
    readers = tuple((constraint, found.read) for constraint, _, found in constraints)
    plain = tuple((constraint, k, found.terms[0]) for constraint, k, found in constraints if found.plain)
    form, readers, plain = rebuild((form, readers, plain), lambda node: renamed.get(id(node)))
    remarks = dict.fromkeys([*names.remarks, *rounded_exponents(problem)])
    notes = (f"{'; '.join(remarks)}.",) if remarks else ()
    return Converted(form, tuple(users), readers, plain, notes)


def _objective(walk: Walk, cost: Affine) -> tuple[list[Term], tuple[Pairing, ...]]:
    """Each atom becomes a term with its weight. One that cannot stays pending, and its level is paid for."""
    priced: dict[Variable, Sequence[Application]] = {}
    for level, atom in list(walk.pending.items()):
        weights = cost.adjoint(level, Affine.of(ONE)).times(atom.reading.sign)
        if not walk.can_spend(level) or has_hidden_zeros(weights):
            continue
        if (uses := atom.reading.as_objective(as_constant(weights, walk.names, "wav"))) is not None:
            priced[walk.spend(level).level] = uses
    terms = [term_of(walk, use) for uses in priced.values() for use in uses]
    return terms, tuple(pairing(summand) for summand in cost.summands if summand.leaf not in priced)


def _variable(x: cp.Variable, names: Names) -> Variable:
    label = given_name(x) or names.fresh("XYW" if x.ndim > 1 else "xwzv")
    return Variable(label, x.size, x.shape, is_symmetric=x.ndim == 2 and x.size > 1 and x.is_symmetric())
