"""The way from the primal to the dual: the dualiser's records, told as a lecturer would tell them."""

from collections.abc import Iterator

from divmin.duality import Term
from divmin.duality.steps import Conjugation, Merging, Reflection, Stationarity, Vanishing
from divmin.expressions import Affine, Math, formula
from divmin.functions import Generator
from divmin.printing.board import EQUALS, Board, applied, pairing, star
from divmin.printing.page import Block, Equation, Equations, Prose, prose, series
from divmin.printing.rules import inferences
from divmin.printing.statement import display, inner, paired, vector


def primal(board: Board) -> Iterator[Block]:
    declared = board.records(Merging)[0].before
    yield display(declared)
    if declared.sense < 0:
        yield prose("We minimise the negative of this objective, and change the sign back at the end.")


def split(board: Board) -> Iterator[Block]:
    form, names = board.duality.primal, board.names
    definitions = tuple(board.defined(f, term.function, board.dummies(term)[0]) for term, f in names.items())
    total = Math.sum((*(applied(f, term.args) for term, f in names.items()), *map(paired, form.pairings)))
    has_conditions = any(each.conditions for each in definitions)
    opening = "Count a function as $∞$ wherever its conditions fail, so that a constraint is a function too. "
    yield prose(opening * has_conditions + "The problem is to minimise")
    yield Equations((Equation(applied(board.letter("PJ"), form.variables), EQUALS, total),))
    if definitions:
        yield prose("where")
        yield Equations(definitions)
    absorbed = board.records(Merging)[0].absorbed
    if conditions := [c for term in absorbed for c in board.stated(term.function, term.args).conditions]:
        yield prose("We have folded in {c}, which saves carrying multipliers along.", c=series(conditions))


def conjugates(board: Board) -> Iterator[Block]:
    yield prose("The conjugate of a function $h$ is $h*(y) = sup{x:_} (⟨y, x⟩ − h(x))$.", x=formula("x"))
    conjugated = {record.term for record in board.records(Conjugation)}
    for term in filter(conjugated.__contains__, board.names):
        yield from _conjugated(board, term)


def lagrangian(board: Board) -> Iterator[Block]:
    form = board.duality.primal
    parts = (pairing(t.multipliers, t.args) - board.conjugate_at(t, t.multipliers) for t in board.names)
    total = Math.sum((*parts, *map(paired, form.pairings)))
    multipliers = dict.fromkeys(y for term in board.names for each in term.multipliers for y in each.variables)
    yield prose(
        "A closed convex function is the conjugate of its conjugate. So {P} is the supremum over the "
        "multipliers of the Lagrangian",
        P=board.letter("PJ"),
    )
    yield Equations((Equation(applied(formula("ℒ"), (*form.variables, *multipliers)), EQUALS, total),))
    if adjoints := tuple(each for term in board.names for each in _adjoints(term)):
        yield prose("The adjoint moves each linear map off the unknown and onto the multiplier:")
        yield Equations(adjoints)


def stationarity(board: Board) -> Iterator[Block]:
    lead = prose("Taking the infimum before the supremum can only lower the value: this is weak duality.")
    for x, balance, solved in board.records(Stationarity):
        side = _is_entrywise(balance)
        yield lead + prose("As $ℒ$ is linear in {x}, its infimum is $−∞$ unless", x=x.symbol)
        vanishing = -balance if all(summand.factor < 0 for summand in balance.summands) else balance
        yield Equations((Equation(vanishing.notation[side], EQUALS),))
        for y, value in (solved or {}).items():
            template = "This eliminates {y}, as ${left} = {right}$."
            yield prose(template, y=y.symbol, left=Affine.of(y).notation[side], right=value.notation[side])
        if not solved:
            yield prose("No multiplier stands alone here, so this stays as a constraint of the dual.")
        lead = prose("")
    if free := [f for record in board.records(Vanishing) for f in board.starred(record.conjugate)]:
        lead += prose("We drop {f}, which {verb} 0 everywhere.", f=series(free), verb=_is(free))
    if even := [f for record in board.records(Reflection) for f in board.starred(record.before)]:
        lead += prose("As {f} {verb} even, we drop the minus sign inside.", f=series(even), verb=_is(even))
    yield lead


def dual(board: Board) -> Iterator[Block]:
    form = board.duality.dual
    total = -Math.sum(map(paired, form.pairings))
    total -= Math.sum(board.conjugate_at(term, conjugate.args) for term, conjugate in board.conjugates.items())
    yield prose("What remains of the Lagrangian is the dual function")
    yield Equations((Equation(applied(board.letter("DG"), form.variables), EQUALS, total),))
    back = ", and the sign changed back" if form.sense > 0 else ""
    yield prose("With the conjugates written out{back}, the dual is", back=back)
    yield display(form)


def _conjugated(board: Board, term: Term) -> Iterator[Block]:
    x, y = board.dummies(term)
    lead = prose("For {f}:", f=board.names[term])
    for reason, f, conjugate in inferences(term.function, x[0].notation, y[0].notation):
        yield lead + _continued(reason) if lead.parts else reason
        lead = prose("")
        if f is term.function:
            yield Equations((board.defined(star(board.names[term]), conjugate, y),))
            continue
        letter, left, right = board.letter("FH"), x, y
        if isinstance(f, Generator) and not board.stated(conjugate, y).variables:
            letter, left, right = (
                formula("h"),
                (vector(board.letter("tτ"), 1),),
                (vector(board.letter("uσ"), 1),),
            )
        yield Equations((board.defined(letter, f, left), board.defined(star(letter), conjugate, right)))


def _adjoints(term: Term) -> Iterator[Equation]:
    """⟨y, Ax⟩ = ⟨Aᵀy, x⟩ for each map A of the term."""
    for arg, multiplier in zip(term.args, term.multipliers, strict=True):
        y = -multiplier if all(summand.factor < 0 for summand in multiplier.summands) else multiplier
        for x in arg.variables:
            part = arg.coefficient(x)
            part = -part if all(summand.factor < 0 for summand in part.summands) else part
            if any(summand.maps for summand in part.summands):
                image = part.adjoint(x, y)
                moved = inner(image.notation, Affine.of(x).notation, x.size)
                if _is_entrywise(image):
                    moved = formula("Σᵢ {a}", a=x.entry * image.notation.entry)
                yield Equation(inner(y.notation, part.notation, y.size), EQUALS, moved)


def _is_entrywise(affine: Affine) -> bool:
    """Whether it reads better entry by entry, as the scores ⟨φ, ψᵢ⟩ do."""
    entry = affine.notation.entry.text
    return affine.size > 1 and "⟩" in entry and ")ᵢ" not in entry


def _is(subjects: list[Math]) -> str:
    return "is" if len(subjects) == 1 else "are"


def _continued(sentence: Prose) -> Prose:
    first = str(sentence.parts[0])
    return Prose((first[0].lower() + first[1:], *sentence.parts[1:]))
