"""A whole cvxpy problem as a form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.conversion.affine import Walk
from divmin.conversion.attributes import attributes, is_implied, with_symmetry_absorbed
from divmin.conversion.checks import check, rounded_exponents
from divmin.conversion.constraints import Held, epigraphs, held, shaped, term_of
from divmin.conversion.labels import relabelling
from divmin.conversion.names import Names, given_name
from divmin.conversion.weights import as_constant, has_hidden_zeros, pairing
from divmin.duality import Form, Pairing, Term
from divmin.errors import listing
from divmin.linear import Affine
from divmin.symbols import ONE, Point, Variable, rebuild


@dataclass(frozen=True, eq=False)
class Converted:
    """A form, and the places in it of the user's variables and constraints.

    Attributes:
        multipliers: each constraint with the function that reads its multiplier from a point.
        plain: each affine constraint with its position in the user's list, from 1, and its term.
    """

    form: Form
    variables: tuple[tuple[cp.Variable, Variable], ...]
    multipliers: tuple[tuple[cp.Constraint, Callable[[Point], Any]], ...]
    plain: tuple[tuple[cp.Constraint, int, Term], ...]
    notes: tuple[str, ...]


def converted(problem: cp.Problem, frozen: bool = False) -> Converted:
    """With ``frozen``, each Parameter is read as its present value."""
    check(problem)
    names = Names([problem], frozen)
    walk = Walk(names)
    users = [
        (x, Variable(given_name(x) or names.fresh("XYW" if x.ndim > 1 else "xwzv"), x.size))
        for x in problem.variables()
    ]
    walk.leaves |= {x.id: Affine.of(variable) for x, variable in users}
    required = [term for x, _ in users for term in attributes(walk, x)]
    sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
    objective, pairings = _objective(walk, walk(problem.objective.expr).times(sense))
    terms = objective + epigraphs(walk)
    constraints: list[tuple[cp.Constraint, int, Held]] = []
    for k, constraint in {id(c): (k, c) for k, c in enumerate(problem.constraints, 1)}.values():
        found = held(walk, constraint, sense) if constraint.size else None
        if found is None or found.plain and is_implied(found.terms[0], objective):
            found = Held([], lambda _, shape=constraint.shape: shaped(np.zeros(shape).ravel(), shape))  # type: ignore[misc]
        constraints.append((constraint, k, found))
        terms += found.terms
    form = Form(tuple(term for term in with_symmetry_absorbed(terms, required) if term.size), pairings, sense)
    renamed, meanings = relabelling(form, [variable for _, variable in users], names)
    multipliers = [y for term in form.terms for affine in term.multipliers for y in affine.variables]
    form, plain = rebuild(
        (form, tuple((c, k, found.terms[0]) for c, k, found in constraints if found.plain)),
        lambda node: renamed.get(id(node)),
    )

    def reader(found: Held) -> Callable[[Point], Any]:
        return lambda point: found.read({y: point.get(renamed[id(y)], np.zeros(y.size)) for y in multipliers})

    readers = tuple((constraint, reader(found)) for constraint, _, found in constraints)
    rounded = [
        remark for part in (problem.objective, *problem.constraints) for remark in rounded_exponents(part)
    ]
    return Converted(form, tuple(users), readers, plain, _notes(names, names.remarks + meanings + rounded))


def _objective(walk: Walk, cost: Affine) -> tuple[list[Term], tuple[Pairing, ...]]:
    """Each atom becomes a term with its weight. One that cannot stays pending, and its level is paid for."""
    atoms, terms = walk.pending[:], []
    walk.pending.clear()
    for atom in atoms:
        weights = cost.adjoint(atom.level, Affine.of(ONE)).times(atom.reading.sign)
        uses = (
            None if has_hidden_zeros(weights) else atom.reading.priced(as_constant(weights, walk.names, "wav"))
        )
        if uses is None:
            walk.pending.append(atom)
        else:
            terms += [term_of(walk, use) for use in uses]
            cost = Affine(1, tuple(summand for summand in cost.summands if summand.leaf is not atom.level))
    return terms, tuple(map(pairing, cost.summands))


def _notes(names: Names, meanings: list[str]) -> tuple[str, ...]:
    shapes = [
        f"{label} ({' × '.join(map(str, shape)) or 'a number'})" for label, shape in names.invented.items()
    ]
    notes = [f"Constants without a name, in the order met: {listing(shapes, 20)}."] if shapes else []
    return (*notes, f"{'; '.join(dict.fromkeys(meanings))}.") if meanings else tuple(notes)
