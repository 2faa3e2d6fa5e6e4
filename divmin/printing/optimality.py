"""The way back from the dual: the primal solution, the optimality conditions and the qualification."""

from collections.abc import Iterator

from divmin.duality import Term
from divmin.duality.steps import Stationarity
from divmin.expressions import Math, formula
from divmin.functions import Box, ConvexSet, Partition
from divmin.printing.board import EQUALS, Board, applied, listed, pairing
from divmin.printing.conditions import gradient, interior, slope
from divmin.printing.page import Block, Equation, Equations, prose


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
    for x, _, solved in board.records(Stationarity):
        if not solved:
            remarks += prose(
                "We find {x} as the multiplier of the constraint that it left in the dual.", x=x.symbol
            )
        elif x not in board.own:
            remarks += prose("We find {x} by solving the conditions below.", x=x.symbol)
    yield remarks


def optimality(board: Board) -> Iterator[Block]:
    terms = [term for term in board.names if not (isinstance(f := term.function, Box) and f.is_point)]
    opening = "The duality gap is a sum of Fenchel–Young gaps, none of them negative. "
    if not terms:
        yield prose(opening + "That of an equality is 0, so any feasible pair is optimal.")
        return
    yield prose(opening + "So a feasible pair closes it, and is optimal, exactly when")
    yield Equations(tuple(_link(board, term) or _tightness(board, term) for term in terms))
    if any(isinstance(term.function, ConvexSet) for term in terms):
        yield prose("For a constraint this is complementary slackness: if it is slack, its multiplier is 0.")


def qualification(board: Board) -> Iterator[Block]:
    strict = [c for term in board.names for c in interior(term.function, term.args, board.taken)]
    claim = (
        "By Fenchel's duality theorem the optimal values agree, and the dual attains its own if that is finite"
    )
    if not strict:
        yield prose(claim + ". No qualification is needed, as every function is finite everywhere.")
        return
    point = listed([x.symbol for x in board.duality.primal.variables]).bracketed("a")
    yield prose(claim + ", provided that some {x} satisfies", x=point)
    yield Equations(tuple(map(Equation, dict.fromkeys(strict))))
    if strict == [c for term in board.names for c in board.stated(term.function, term.args).conditions]:
        yield prose("These are the primal's own conditions, so it is enough that it be feasible.")
    else:
        yield prose(
            "An inequality must be strict where its set is curved, or where the objective is steep at its "
            "edge. A polyhedral constraint needs no slack."
        )


def _link(board: Board, term: Term) -> Equation | None:
    """z = ∇f*(y), written out."""
    z, y = term.args[0].notation, board.multipliers(term)[0].notation
    f, normaliser = term.function.conjugate, Math()
    if isinstance(f, Partition) and term in board.conjugates:
        normaliser = Math.sum(board.dual_statements[board.conjugates[term]].variables[:1])
    if entry := slope(f, y.entry, normaliser):
        return Equation(z.entry, EQUALS, entry)
    whole = gradient(f, y)
    return Equation(z.symbol, EQUALS, whole) if whole else None


def _inclusion(board: Board, term: Term) -> Equation:
    subgradients = formula("∂{f}", f=board.conjugate_at(term, board.multipliers(term)))
    return Equation(term.args[0].notation.symbol, formula("∈"), subgradients)


def _tightness(board: Board, term: Term) -> Equation:
    """⟨y, z⟩ = f(z) + f*(y)."""
    y = board.multipliers(term)
    shown = board.conjugates[term].args if term in board.conjugates else y
    f, conjugate = board.stated(term.function, term.args), board.stated(term.function.conjugate, shown)
    total = applied(board.names[term], term.args) if f.variables else f.value
    total += board.conjugate_at(term, shown) if conjugate.variables else conjugate.value
    paired = pairing(y, term.args)
    if all(piece.negative for piece in paired.pieces):
        paired, total = -paired, -total
    return Equation(paired, EQUALS, total)
