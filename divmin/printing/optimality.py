"""The way back from the dual: the primal solution, the optimality conditions and the qualification."""

from collections.abc import Iterable, Iterator

from divmin.duality import Term
from divmin.duality.steps import Stationarity
from divmin.expressions import Relation, compared
from divmin.expressions.phrases import Listed, Phrase, Sign
from divmin.functions import Box, ConvexSet
from divmin.printing.lettering import Lettering, applied, excesses, formulas, pairing, relaxation, slackness
from divmin.printing.page import Block, Equation, Equations, Prose, prose, series
from divmin.printing.statement import arguments, display, tidied, vanishing_denominators


def recovery(lettering: Lettering) -> Iterator[Block]:
    own = list(lettering.direct_terms.values())
    if own:
        yield prose(
            "At an optimum the Fenchel–Young inequality is tight, so the argument of each function is a "
            "subgradient of its conjugate. A solution of the dual therefore gives"
        )
        yield Equations(tuple(_link(lettering, term) or _inclusion(lettering, term) for term in own))
    remarks = prose("")
    if any(_link(lettering, term) is None for term in own):
        remarks += prose("Where there are several subgradients, the conditions below choose among them.")
    remarks += _provided(lettering, own)
    for x, _, solved in lettering.records(Stationarity):
        if not solved:
            remarks += prose(
                "We find {x} as the multiplier of the constraint that it left in the dual.", x=x.formula
            )
        elif x.variables[0] not in lettering.direct_terms:
            remarks += prose("We find {x} by solving the conditions below.", x=x.formula)
    yield remarks


def closed_forms(lettering: Lettering) -> Iterator[Block]:
    """The unknowns at which the infimum is attained, as far as a formula gives them."""
    terms = (term for term in lettering.names if term.args[0].variables and not term.function.conjugate.is_zero)
    links = {term: link for term in terms if (link := _link(lettering, term))}
    direct = {x: links[term] for x, term in lettering.direct_terms.items() if term in links}
    if shown := list(
        direct.values() if len(direct) == len(lettering.duality.primal.variables) else links.values()
    ):
        yield prose("A solution minimises the Lagrangian at the optimal multipliers, so")
        yield Equations(tuple(shown))
        yield _provided(lettering, links)
    parts = [term.args[0].linear for term in links]
    found = {part.formula for part in parts}
    found |= {part.formula / part.summands[0].factor for part in parts if len(part.summands) == 1}
    if rest := [x.formula for x, _, _ in lettering.records(Stationarity) if x.formula not in found]:
        yield prose("We find {x} by solving the conditions below.", x=series(rest))


def optimality(lettering: Lettering) -> Iterator[Block]:
    terms = [term for term in lettering.names if not (isinstance(f := term.function, Box) and f.is_point)]
    opening = "The duality gap is a sum of Fenchel–Young gaps, none of them negative. "
    if not terms:
        yield prose(opening + "That of an equality is 0, so any feasible pair is optimal.")
        return
    yield prose(opening + "So a feasible pair closes it, and is optimal, exactly when")
    yield Equations(tuple(each for term in terms for each in _no_gap(lettering, term)))
    yield _provided(lettering, terms)
    if any(isinstance(term.function, ConvexSet) or len(term.args) > 1 and relaxation(term) for term in terms):
        yield prose("For a constraint this is complementary slackness: if it is slack, its multiplier is 0.")


def qualification(lettering: Lettering, whose: str = "Fenchel's duality") -> Iterator[Block]:
    strict = [c for term in lettering.names for c in _interior(term)]
    claim = f"By {whose} theorem the optimal values agree, and the dual attains its own if that is finite"
    if not strict:
        yield prose(claim + ". No qualification is needed, as every function is finite everywhere.")
        return
    unknowns = tuple(x.formula for x in lettering.duality.primal.variables)
    point = Listed(unknowns, "()" if len(unknowns) > 1 else "")
    yield prose(claim + ", provided that some {x} satisfies", x=point)
    yield Equations(tuple(map(Equation, tidied(strict))))
    own = [c for term in lettering.names for c in term.function.notation(*formulas(term.args)).conditions]
    if {c.by_entry for c in strict} == {c.by_entry for c in own}:
        yield prose("These are the primal's own conditions, so it is enough that it be feasible.")
    else:
        yield prose(
            "An inequality must be strict where its set is curved, or where the objective is steep at its "
            "edge. A polyhedral constraint needs no slack."
        )


def _interior(term: Term) -> tuple[Relation, ...]:
    return term.function.interior_notation(*formulas(term.args))


def way_back(lettering: Lettering, term: Term) -> Relation | None:
    """z = ∇f*(y) written out, and solved for the unknown if z is that plus a constant."""
    f = term.function.conjugate
    y = arguments(f, lettering.multipliers(term))
    if (gradient := f.gradient_notation(*y)) is None:
        return None
    if term in lettering.conjugates and (
        letters := lettering.dual_statements[lettering.conjugates[term]].variables
    ):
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


def _link(lettering: Lettering, term: Term) -> Equation | None:
    found = way_back(lettering, term)
    return None if found is None else Equation(found.sides[0], "=", found.sides[1])


def _no_gap(lettering: Lettering, term: Term) -> list[Equation]:
    """The way back fixes only the first argument. If the others are levels, slackness says the rest."""
    link, relaxed = _link(lettering, term), relaxation(term)
    if link and len(term.args) == 1:
        return [link]
    if not link or not relaxed or relaxed.cost.variables:
        return [_tightness(lettering, term)]
    prices = formulas(lettering.multipliers(term)[1:])
    return [link, *map(Equation, map(slackness, prices, excesses(relaxed.heights, term.args[1:])))]


def _provided(lettering: Lettering, terms: Iterable[Term]) -> Prose:
    """The ways back that divide by a multiplier say nothing where that is 0."""
    links = [link.right for term in terms if (link := _link(lettering, term))]
    if not (scales := vanishing_denominators(links, display(lettering.duality.dual).conditions)):
        return prose("")
    text = "The division needs {scales}. At 0 we ask instead that the point minimise the Lagrangian."
    return prose(text, scales=series(compared(scale, ">", 0) for scale in scales))


def _inclusion(lettering: Lettering, term: Term) -> Equation:
    return Equation(
        term.args[0].formula,
        "∈",
        Phrase((Sign("∂"), lettering.conjugate_at(term, lettering.multipliers(term)))),
    )


def _tightness(lettering: Lettering, term: Term) -> Equation:
    """⟨y, z⟩ = f(z) + f*(y)."""
    y = lettering.multipliers(term)
    shown = lettering.conjugates[term].args if term in lettering.conjugates else y
    f, conjugate = lettering.stated(term.function, term.args), lettering.stated(term.function.conjugate, shown)
    both = applied(lettering.names[term], term.args) if f.variables else f.value
    both += lettering.conjugate_at(term, shown) if conjugate.variables else conjugate.value
    paired = pairing(y, term.args)
    return Equation(-paired, "=", -both) if paired.is_negative else Equation(paired, "=", both)
