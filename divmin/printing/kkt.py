"""The Karush–Kuhn–Tucker conditions of a form, as formulas."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from divmin.duality import Form, Term
from divmin.expressions import (
    Formula,
    Relation,
    Symbol,
    Variable,
    compared,
    family,
    relation,
    symmetric_part,
    total,
)
from divmin.expressions.phrases import Listed, Phrase, Ranging, Sign
from divmin.functions import Box, ConvexSet, Function, Statement
from divmin.functions.epigraphs import Epigraph
from divmin.functions.matrices import Semidefinite, Symmetric
from divmin.printing.board import formulas, pairing
from divmin.printing.statement import facing, tidied

KINDS = ("stationarity", "primal feasibility", "dual feasibility", "complementary slackness")


class Condition(NamedTuple):
    """A condition of one of the ``KINDS``. One with a ``term`` says that its Fenchel–Young gap is 0."""

    kind: str
    relation: Relation
    term: Term | None = None


def is_priced(f: Function) -> bool:
    """Whether it is a cone, for which the Lagrangian has just the multiplier times the argument."""
    return isinstance(f, ConvexSet) and isinstance(f.conjugate, ConvexSet)


def kkt_conditions(form: Form) -> list[Condition]:
    """Where a function has a gradient in closed form, that stands in the place of its multiplier."""
    balances = {x: [form.gradient(x).formula] for x in form.variables}
    conditions: list[Condition] = []
    for term in form.terms:
        gradient = _gradient(term)
        for position, (arg, y) in enumerate(zip(term.args, term.multipliers, strict=True)):
            slope = y.formula if position or gradient is None else gradient
            for summand in arg.linear.summands:
                image = reduce(lambda z, A: A.T.notation(z), summand.maps[::-1], slope)
                balances[summand.leaf].append(summand.factor * image)  # type: ignore[index]
        conditions += _of_term(term, gradient is not None)
    symmetric = _symmetric_by_domain(form)
    for x, parts in balances.items():
        balance = total(part.reshaped(x.formula.shape) for part in parts)
        balance = symmetric_part(balance) if x in symmetric else balance
        conditions.append(Condition(KINDS[0], compared(balance.unsigned, "=", 0)))
    return [each for kind in KINDS for each in dict.fromkeys(conditions) if each.kind == kind]


def _symmetric_by_domain(form: Form) -> set[Variable]:
    """The variables whose symmetry is part of a function whose gradient leaves out the multiplier of that."""
    terms = (term for term in form.terms if isinstance(term.function.domain, Semidefinite))
    return {
        x for term in terms for x in term.args[0].variables if x.is_symmetric and not is_priced(term.function)
    }


def _gradient(term: Term) -> Formula | None:
    """The multiplier of the first argument as a function of it, and of the multiplier of any level."""
    f, z = term.function, term.args[0].formula
    if not isinstance(f, Epigraph):
        gradient = f.gradient_notation(*formulas(term.args)) if len(term.args) == 1 else None
        return None if gradient is None or f.notation(z).variables else gradient
    price, weight = term.multipliers[1].formula, f.h.square_weight
    if weight is not None and weight.is_scalar and f.sums.rows == 1:
        return 2 * weight.formula * price * z
    row, within = f.sums.indices_of(z)
    slope = f.h.slope_entry(z.entry(row + within), row + within)
    return None if slope is None else family(row + within, price.entry(row) * slope)


def _of_term(term: Term, has_gradient: bool) -> Iterator[Condition]:
    f, z, y = term.function, formulas(term.args), formulas(term.multipliers)
    statement = f.notation(*z)
    if not statement.variables:
        yield from (Condition(KINDS[1], each.weak) for each in tidied(statement.conditions))
    if is_priced(f):
        yield from (Condition(KINDS[2], facing(each)) for each in f.conjugate.notation(*y).conditions)
        if isinstance(f, Box) and not f.is_point:
            at = y[0].indices()
            yield Condition(KINDS[3], compared((y[0].at(*at) * z[0].entry(at)).unsigned, "=", 0))
        elif not isinstance(f, Box | Symmetric):
            yield Condition(KINDS[3], compared(pairing(term.multipliers, term.args).unsigned, "=", 0))
    elif isinstance(f, Epigraph) and not statement.variables:
        row, height = f.height(z[0])
        yield Condition(KINDS[2], relation(y[1], "≥"))
        yield Condition(KINDS[3], compared(y[1].entry(row) * (height.value + z[1].entry(row)), "=", 0))
        if not has_gradient:
            yield _subgradient(term, height._replace(value=y[1].entry(row) * height.value), 1)
    elif isinstance(f, ConvexSet) and not (support := f.conjugate.notation(*y)).variables:
        yield from (Condition(KINDS[2], facing(each)) for each in support.conditions)
        yield Condition(KINDS[3], compared(pairing(term.multipliers, term.args), "=", support.value))
    elif not has_gradient:
        yield _subgradient(term, statement, len(z))


def _subgradient(term: Term, f: Statement, count: int) -> Condition:
    """y ∈ ∂f(z), for the first few arguments z. The conditions of f are part of it."""
    ys, zs = formulas(term.multipliers[:count]), formulas(term.args[:count])
    value = Ranging("min", Listed(f.variables), f.value) if f.variables else f.value
    whole = Phrase((value, Sign(" on "), Listed(f.conditions))) if f.conditions else value
    parts: tuple[Formula, ...] = (Sign("∂"), Listed((whole,), "()"))
    if count > 1 or not isinstance(zs[0], Symbol):
        parts += (Sign(" in "), Listed(tuple(zs), "()" if count > 1 else ""))
    return Condition(
        KINDS[0], Relation((Listed(tuple(ys), "()" if count > 1 else ""), Phrase(parts)), "∈"), term
    )
