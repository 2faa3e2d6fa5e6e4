"""The way from the primal to the dual: the dualiser's records, told as a lecturer would tell them."""

from collections.abc import Iterator

from divmin.duality import Form, Term
from divmin.duality.steps import Conjugation, Merging, Reflection, Stationarity, Vanishing
from divmin.expressions import Affine, Formula, Symbol, compared, inner, total
from divmin.expressions.phrases import Ranging, call, starred
from divmin.functions import Box, Function, Generator
from divmin.functions.base import H_STAR, H, Reason
from divmin.printing.lettering import LAGRANGIAN, Lettering, applied, dummy, pairing
from divmin.printing.page import Block, Equation, Equations, Prose, prose, series
from divmin.printing.statement import Display, apart, display, paired, vanishing_denominators


def primal(declared: Form) -> Iterator[Block]:
    yield display(declared)
    if declared.sense < 0:
        yield prose("We minimise the negative of this objective, and change the sign back at the end.")


def split(lettering: Lettering, stated: Form) -> Iterator[Block]:
    form, names = lettering.duality.primal, lettering.names
    definitions = tuple(
        lettering.defined(f, term.function, lettering.dummies(term)[0]) for term, f in names.items()
    )
    value = total((*(applied(f, term.args) for term, f in names.items()), *map(paired, form.pairings)))
    has_conditions = any(each.conditions for each in definitions)
    opening = "Count a function as ∞ wherever its conditions fail, so that a constraint is a function too. "
    yield prose(opening * has_conditions + "The problem is to minimise")
    yield Equations((Equation(applied(lettering.letter("PJ"), form.variables), "=", value),))
    if definitions:
        yield prose("where")
        yield Equations(definitions)
    absorbed = [term for term in Merging(stated, form).absorbed if isinstance(term.function, Box)]
    if conditions := [c for term in absorbed for c in lettering.stated(term.function, term.args).conditions]:
        yield prose("We have folded in {c}, which saves carrying multipliers along.", c=series(conditions))


def conjugates(lettering: Lettering) -> Iterator[Block]:
    x, y = Symbol("x", (2,)), Symbol("y", (2,))
    definition = compared(call(H_STAR, y), "=", Ranging("sup", x, inner(y, x) - call(H, x)))
    yield prose("The conjugate of a function {h} is {definition}.", h=H, definition=definition)
    conjugated = {record.term for record in lettering.records(Conjugation)}
    for term in filter(conjugated.__contains__, lettering.names):
        yield from conjugation(lettering, term)


def lagrangian(lettering: Lettering) -> Iterator[Block]:
    form = lettering.duality.primal
    parts = (pairing(t.multipliers, t.args) - lettering.conjugate_at(t, t.multipliers) for t in lettering.names)
    value = total((*parts, *map(paired, form.pairings)))
    multipliers = dict.fromkeys(
        y for term in lettering.names for each in term.multipliers for y in each.variables
    )
    yield prose(
        "A closed convex function is the conjugate of its conjugate. So {P} is the supremum over the "
        "multipliers of the Lagrangian",
        P=lettering.letter("PJ"),
    )
    yield Equations((Equation(applied(LAGRANGIAN, (*form.variables, *multipliers)), "=", value),))
    if adjoints := tuple(each for term in lettering.names for each in _adjoints(term)):
        yield prose("The adjoint moves each linear map off the unknown and onto the multiplier:")
        yield Equations(adjoints)


def stationarity(lettering: Lettering) -> Iterator[Block]:
    lead = prose("Taking the infimum before the supremum can only lower the value: this is weak duality.")
    for unknown, balance, solved in lettering.records(Stationarity):
        yield lead + prose("As {L} is linear in {x}, its infimum is −∞ unless", L=LAGRANGIAN, x=unknown.formula)
        yield vanishing(balance)
        for y, value in (solved or {}).items():
            yield prose(
                "This eliminates {y}, as {how}.", y=y.formula, how=compared(y.formula, "=", value.formula)
            )
        if not solved:
            yield prose("This stays as a constraint of the dual.")
        lead = prose("")
    if free := [f for record in lettering.records(Vanishing) for f in lettering.starred(record.conjugate)]:
        lead += prose("We drop {f}, which {verb} 0 everywhere.", f=series(free), verb=_is(free))
    if even := [f for record in lettering.records(Reflection) for f in lettering.starred(record.before)]:
        lead += prose("As {f} {verb} even, we drop the minus sign inside.", f=series(even), verb=_is(even))
    yield lead


def vanishing(balance: Affine) -> Equations:
    return Equations(tuple(map(Equation, apart(compared(balance.formula.unsigned, "=", 0)))))


def limits(dual: Display) -> Prose:
    """What a quotient means where its denominator is allowed to be 0."""
    if not (scales := vanishing_denominators((dual.objective,), dual.conditions)):
        return prose("")
    return prose("Where {scales} is 0, the objective is read as its limit.", scales=series(scales, "or"))


def dual(lettering: Lettering) -> Iterator[Block]:
    form = lettering.duality.dual
    value = -total(map(paired, form.pairings))
    value -= total(
        lettering.conjugate_at(term, conjugate.args) for term, conjugate in lettering.conjugates.items()
    )
    yield prose("What remains of the Lagrangian is the dual function")
    yield Equations((Equation(applied(lettering.letter("DG"), form.variables), "=", value),))
    back = ", and the sign changed back" if form.sense > 0 else ""
    yield prose("With the conjugates written out{back}, the dual is", back=back)
    yield (shown := display(form))
    yield limits(shown)


def conjugation(lettering: Lettering, term: Term) -> Iterator[Block]:
    """The rules that lead to the term's conjugate, innermost first."""
    x, y = lettering.dummies(term)
    lead = prose("For {f}:", f=lettering.names[term])
    for reason, f in _inferences(term.function, x[0].formula, y[0].formula):
        sentence = prose(reason.text, **reason.slots)
        yield lead + _continued(sentence) if lead.parts else sentence
        lead = prose("")
        if f is term.function:
            yield Equations((lettering.defined(starred(lettering.names[term]), f.conjugate, y),))
            continue
        letter, left, right = lettering.letter("FH"), x[:1], y[:1]
        if isinstance(f, Generator) and not lettering.stated(f.conjugate, y[:1]).variables:
            letter, left, right = H, (dummy(lettering.letter("tτ"), ()),), (dummy(lettering.letter("uσ"), ()),)
        yield Equations(
            (lettering.defined(letter, f, left), lettering.defined(starred(letter), f.conjugate, right))
        )


def _inferences(f: Function, x: Formula, y: Formula) -> Iterator[tuple[Reason, Function]]:
    reason = f.reason(x, y)
    for premise in reason.premises:
        yield from _inferences(premise, x, y)
    yield reason, f


def _adjoints(term: Term) -> Iterator[Equation]:
    """⟨y, Ax⟩ = ⟨Aᵀy, x⟩ for each map A of the term."""
    for arg, multiplier in zip(term.args, term.multipliers, strict=True):
        y = -multiplier if multiplier.formula.is_negative else multiplier
        for x in arg.variables:
            part = arg.coefficient(x)
            part = -part if part.formula.is_negative else part
            before, after = inner(y.formula, part.formula), inner(part.adjoint(x, y).formula, x.formula)
            if any(summand.maps for summand in part.summands) and before != after:
                yield Equation(before, "=", after)


def _is(subjects: list[Formula]) -> str:
    return "is" if len(subjects) == 1 else "are"


def _continued(sentence: Prose) -> Prose:
    first = str(sentence.parts[0])
    if first.split(" ")[0].endswith("'s"):  # A person's name keeps its capital.
        return sentence
    return Prose((first[0].lower() + first[1:], *sentence.parts[1:]))
