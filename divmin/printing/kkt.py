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
    inner,
    relation,
    subscript,
    symmetric_part,
    total,
)
from divmin.expressions.leaves import varies
from divmin.expressions.phrases import ForAll, Listed, Phrase, Ranging, Sign
from divmin.functions import Box, ConvexSet
from divmin.functions.matrices import Semidefinite, Symmetric
from divmin.printing.lettering import dummy, excesses, formulas, pairing, relaxation, slackness
from divmin.printing.statement import apart, facing, letters, tidied, unused

KINDS = ("stationarity", "primal feasibility", "dual feasibility", "complementary slackness")
STATIONARITY, PRIMAL_FEASIBILITY, DUAL_FEASIBILITY, SLACKNESS = KINDS


class Condition(NamedTuple):
    """A condition of one of the ``KINDS``. One with a ``term`` says that its Fenchel–Young gap is 0."""

    kind: str
    relation: Relation
    term: Term | None = None


def is_priced(term: Term) -> bool:
    """Whether it is a cone, for which the Lagrangian has just the multiplier times the argument."""
    f = term.function
    return isinstance(f, ConvexSet) and isinstance(f.conjugate, ConvexSet) and not relaxation(term)


def kkt_conditions(form: Form) -> list[Condition]:
    """Where a function has a gradient in closed form, that stands in the place of its multiplier."""
    balances = {x: [form.gradient(x).formula] for x in form.variables}
    conditions: list[Condition] = []
    letter = unused("z", letters(form))
    for term in form.terms:
        slopes, gradient = formulas(term.multipliers), _gradient(term)
        if gradient is not None:
            is_mapped = any(summand.maps for summand in term.args[0].linear.summands)
            if is_mapped and gradient.reads_by_entry:  # A map of a formula for entries cannot be read.
                sign = -1 if slopes[0].is_negative else 1
                conditions.append(Condition(STATIONARITY, compared(sign * slopes[0], "=", sign * gradient)))
            else:
                slopes[0] = gradient
        for arg, slope in zip(term.args, slopes, strict=True):
            for x in arg.variables:
                for summand in arg.coefficient(x).summands:
                    image = reduce(lambda z, A: A.T.notation(z), summand.maps[::-1], slope)
                    balances[x].append(summand.factor * image)
        conditions += _of_term(term, gradient is not None, letter)
    symmetric = _symmetric_by_domain(form)
    for x, parts in balances.items():
        balance = total(part.reshaped(x.formula.shape) for part in parts)
        balance = symmetric_part(balance) if x in symmetric else balance
        conditions += (Condition(STATIONARITY, each) for each in apart(compared(balance.unsigned, "=", 0)))
    return [each for kind in KINDS for each in dict.fromkeys(conditions) if each.kind == kind]


def _symmetric_by_domain(form: Form) -> set[Variable]:
    """The variables whose symmetry is part of a function whose gradient leaves out the multiplier of that."""
    terms = (term for term in form.terms if isinstance(term.function.domain, Semidefinite))
    return {x for term in terms for x in term.args[0].variables if x.is_symmetric and not is_priced(term)}


def _gradient(term: Term) -> Formula | None:
    """The multiplier of the first argument as a function of it, and of the multiplier of any level."""
    f, z = term.function, term.args[0].formula
    if len(term.args) > 1:
        return f.relaxed_gradient(z, *formulas(term.multipliers[1:]))
    return None if f.notation(z).variables else f.gradient_notation(z)


def _of_term(term: Term, has_gradient: bool, letter: str) -> Iterator[Condition]:
    f, z, y = term.function, formulas(term.args), formulas(term.multipliers)
    statement, relaxed = f.notation(*z), relaxation(term)
    if not statement.variables:
        # A perspective may be taken at its limit, where its strict conditions hold only weakly.
        conditions = (each.weak if len(z) > 1 else each for each in tidied(statement.conditions))
        yield from (Condition(PRIMAL_FEASIBILITY, each) for each in conditions)
    if is_priced(term) and not f.conjugate.notation(*y).variables:
        yield from (Condition(DUAL_FEASIBILITY, facing(each)) for each in f.conjugate.notation(*y).conditions)
        if isinstance(f, Box) and not f.is_point:
            yield Condition(SLACKNESS, slackness(y[0], z[0]))
        elif not isinstance(f, Box | Symmetric):
            yield Condition(SLACKNESS, compared(pairing(term.multipliers, term.args).unsigned, "=", 0))
    elif relaxed and not statement.variables:
        for price, excess in zip(y[1:], excesses(relaxed.heights, term.args[1:]), strict=True):
            yield Condition(DUAL_FEASIBILITY, relation(price, "≥"))
            yield Condition(SLACKNESS, slackness(price, excess))
        if not has_gradient:
            yield _subgradient(term, 1, letter)
    elif isinstance(f, ConvexSet) and not (support := f.conjugate.notation(*y)).variables:
        yield from (Condition(DUAL_FEASIBILITY, facing(each)) for each in support.conditions)
        yield Condition(SLACKNESS, compared(pairing(term.multipliers, term.args), "=", support.value))
    elif not has_gradient:
        yield _subgradient(term, len(z), letter)


def _subgradient(term: Term, count: int, letter: str) -> Condition:
    """y ∈ ∂f(z) in the first few arguments, with any later ones priced, and with a letter for each z."""
    f, args, y = term.function, formulas(term.args[:count]), formulas(term.multipliers)
    z = [
        x
        if isinstance(x, Symbol) and varies(x)
        else dummy(Symbol(letter + (subscript(k) if count > 1 else "")), x.shape).formula
        for k, x in enumerate(args, 1)
    ]
    if count < len(y) and (relaxed := f.relaxation(z[0])):
        function = relaxed.cost._replace(value=total((relaxed.cost.value, *map(inner, y[1:], relaxed.heights))))
    else:
        function = f.notation(*z)
    body = Ranging("min", Listed(function.variables), function.value) if function.variables else function.value
    if function.conditions:
        body = Phrase((body, Sign(" on "), Listed(tuple(map(ForAll, tidied(function.conditions))))))
    parts = [Sign("∂"), Listed((body,), "()")]
    if named := tuple(compared(new, "=", x) for new, x in zip(z, args, strict=True) if new is not x):
        parts += [Sign(" at "), Listed(named)]
    left = y[0] if count == 1 else Listed(tuple(y), "()")
    return Condition(STATIONARITY, Relation((left, Phrase(tuple(parts))), "∈"), term)
