"""The way back from the dual: the primal solution, the optimality conditions and the qualification."""

from collections.abc import Iterable, Iterator

from divmin.duality import Term
from divmin.duality.steps import Stationarity
from divmin.expressions import Relation, compared
from divmin.expressions.phrases import Listed, Phrase, Sign
from divmin.functions import Box, ConvexSet
from divmin.printing.board import Board, applied, excesses, formulas, pairing, relaxation, slackness
from divmin.printing.page import Block, Equation, Equations, Prose, prose, series
from divmin.printing.statement import arguments, display, tidied, vanishing_denominators


def recovery(board: Board) -> Iterator[Block]:
    own = list(board.own.values())
    if own:
        yield prose(
            "At an optimum the Fenchel–Young inequality is tight, so the argument of each function is a "
            "subgradient of its conjugate. A solution of the dual therefore gives"
        )
        yield Equations(tuple(_link(board, term) or _inclusion(board, term) for term in own))
    remarks = prose("")
    if any(_link(board, term) is None for term in own):
        remarks += prose("Where there are several subgradients, the conditions below choose among them.")
    remarks += _provided(board, own)
    for x, _, solved in board.records(Stationarity):
        if not solved:
            remarks += prose(
                "We find {x} as the multiplier of the constraint that it left in the dual.", x=x.formula
            )
        elif x.variables[0] not in board.own:
            remarks += prose("We find {x} by solving the conditions below.", x=x.formula)
    yield remarks


def closed_forms(board: Board) -> Iterator[Block]:
    """The unknowns at which the infimum is attained, as far as a formula gives them."""
    terms = (term for term in board.names if term.args[0].variables and not term.function.conjugate.is_zero)
    links = {term: link for term in terms if (link := _link(board, term))}
    direct = {x: links[term] for x, term in board.own.items() if term in links}
    if shown := list(direct.values() if len(direct) == len(board.duality.primal.variables) else links.values()):
        yield prose("A solution minimises the Lagrangian at the optimal multipliers, so")
        yield Equations(tuple(shown))
        yield _provided(board, links)
    found = {term.args[0].linear.formula for term in links}
    if rest := [x.formula for x, _, _ in board.records(Stationarity) if x.formula not in found]:
        yield prose("We find {x} by solving the conditions below.", x=series(rest))


def optimality(board: Board) -> Iterator[Block]:
    terms = [term for term in board.names if not (isinstance(f := term.function, Box) and f.is_point)]
    opening = "The duality gap is a sum of Fenchel–Young gaps, none of them negative. "
    if not terms:
        yield prose(opening + "That of an equality is 0, so any feasible pair is optimal.")
        return
    yield prose(opening + "So a feasible pair closes it, and is optimal, exactly when")
    yield Equations(tuple(each for term in terms for each in _no_gap(board, term)))
    yield _provided(board, terms)
    if any(isinstance(term.function, ConvexSet) or len(term.args) > 1 and relaxation(term) for term in terms):
        yield prose("For a constraint this is complementary slackness: if it is slack, its multiplier is 0.")


def qualification(board: Board, whose: str = "Fenchel's duality") -> Iterator[Block]:
    strict = [c for term in board.names for c in _interior(term)]
    claim = f"By {whose} theorem the optimal values agree, and the dual attains its own if that is finite"
    if not strict:
        yield prose(claim + ". No qualification is needed, as every function is finite everywhere.")
        return
    unknowns = tuple(x.formula for x in board.duality.primal.variables)
    point = Listed(unknowns, "()" if len(unknowns) > 1 else "")
    yield prose(claim + ", provided that some {x} satisfies", x=point)
    yield Equations(tuple(map(Equation, tidied(strict))))
    own = [c for term in board.names for c in term.function.notation(*formulas(term.args)).conditions]
    if {c.by_entry for c in strict} == {c.by_entry for c in own}:
        yield prose("These are the primal's own conditions, so it is enough that it be feasible.")
    else:
        yield prose(
            "An inequality must be strict where its set is curved, or where the objective is steep at its "
            "edge. A polyhedral constraint needs no slack."
        )


def _interior(term: Term) -> tuple[Relation, ...]:
    return term.function.interior_notation(*formulas(term.args))


def way_back(board: Board, term: Term) -> Relation | None:
    """z = ∇f*(y) written out, and solved for the unknown if z is that plus a constant."""
    f = term.function.conjugate
    y = arguments(f, board.multipliers(term))
    if (gradient := f.gradient_notation(*y)) is None:
        return None
    if term in board.conjugates and (letters := board.dual_statements[board.conjugates[term]].variables):
        renamed = dict(zip(f.notation(*y).variables, letters, strict=True))
        gradient = gradient.substituted(renamed.get)
    z = term.args[0]
    if len(z.linear.summands) == 1 and not z.linear.summands[0].maps:
        shape, factor = z.linear.formula.shape, z.linear.summands[0].factor
        left, right = (
            z.linear.formula / factor,
            (gradient.reshaped(shape) - z.offset.formula.reshaped(shape)) / factor,
        )
        return compared(left, "=", right)
    return compared(z.formula, "=", gradient)


def _link(board: Board, term: Term) -> Equation | None:
    found = way_back(board, term)
    return None if found is None else Equation(found.sides[0], "=", found.sides[1])


def _no_gap(board: Board, term: Term) -> list[Equation]:
    """The way back fixes only the first argument. If the others are levels, slackness says the rest."""
    link, relaxed = _link(board, term), relaxation(term)
    if link and len(term.args) == 1:
        return [link]
    if not link or not relaxed or relaxed.cost.variables:
        return [_tightness(board, term)]
    prices = formulas(board.multipliers(term)[1:])
    return [link, *map(Equation, map(slackness, prices, excesses(relaxed.heights, term.args[1:])))]


def _provided(board: Board, terms: Iterable[Term]) -> Prose:
    """The ways back that divide by a multiplier say nothing where that is 0."""
    links = [link.right for term in terms if (link := _link(board, term))]
    if not (scales := vanishing_denominators(links, display(board.duality.dual).conditions)):
        return prose("")
    text = "The division needs {scales}. At 0 we ask instead that the point minimise the Lagrangian."
    return prose(text, scales=series(compared(scale, ">", 0) for scale in scales))


def _inclusion(board: Board, term: Term) -> Equation:
    return Equation(
        term.args[0].formula, "∈", Phrase((Sign("∂"), board.conjugate_at(term, board.multipliers(term))))
    )


def _tightness(board: Board, term: Term) -> Equation:
    """⟨y, z⟩ = f(z) + f*(y)."""
    y = board.multipliers(term)
    shown = board.conjugates[term].args if term in board.conjugates else y
    f, conjugate = board.stated(term.function, term.args), board.stated(term.function.conjugate, shown)
    both = applied(board.names[term], term.args) if f.variables else f.value
    both += board.conjugate_at(term, shown) if conjugate.variables else conjugate.value
    paired = pairing(y, term.args)
    return Equation(-paired, "=", -both) if paired.is_negative else Equation(paired, "=", both)
