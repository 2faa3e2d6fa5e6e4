"""The dualiser's records as most courses tell them: the ordinary Lagrangian, its infimum and the KKT list."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from divmin.duality import Term
from divmin.duality.presentation import Presentation
from divmin.duality.steps import Stationarity
from divmin.expressions import (
    Formula,
    Relation,
    Symbol,
    Variable,
    compared,
    inner,
    nodes,
    relation,
    subscript,
    total,
)
from divmin.expressions.phrases import ForAll, Listed, Ranging, call
from divmin.functions import Box
from divmin.functions.base import CostAndBounds
from divmin.functions.cones import NormBound
from divmin.printing.fenchel import limits, vanishing
from divmin.printing.kkt import KINDS, is_priced, kkt_conditions
from divmin.printing.lettering import LAGRANGIAN, Lettering, applied, dummy, excesses, formulas, relaxation
from divmin.printing.page import Block, Equation, Equations, prose, series
from divmin.printing.statement import display, paired, tidied


@dataclass(frozen=True, eq=False)
class LagrangeSteps:
    shown: Presentation

    @cached_property
    def lettering(self) -> Lettering:
        return Lettering(self.shown.unfolded)

    @cached_property
    def _direct(self) -> dict[Term, Formula]:
        """The terms whose infimum is taken over an unknown of the problem, each with that unknown."""
        solved = {y: x.formula for x, _, solved in self.lettering.records(Stationarity) for y in solved or ()}
        return {
            term: solved[term.name]
            for term in self.lettering.duality.primal.terms
            if not is_priced(term)
            and len(_own(term)) == 1
            and solved.get(term.name) == term.args[0].linear.formula
        }

    @cached_property
    def _introduced(self) -> dict[Term, list[Formula]]:
        """The other terms that are not just priced, with a new unknown for each argument but a level."""
        terms = [t for t in self.lettering.duality.primal.terms if not is_priced(t) and t not in self._direct]
        count = sum(len(_own(term)) for term in terms)
        letters = (self.lettering.letter("zrξ", subscript(k) if count > 1 else "") for k in range(1, count + 1))
        return {term: [dummy(next(letters), arg.shape).formula for arg in _own(term)] for term in terms}

    @property
    def _has_parts(self) -> bool:
        """Whether the infimum is taken over several unknowns, each on its own."""
        return len(self.lettering.records(Stationarity)) + len(self._introduced) > 1

    def lagrangian(self) -> Iterator[Block]:
        form, new = self.lettering.duality.primal, self._introduced
        links = [compared(z, "=", arg) for term in new for z, arg in zip(new[term], _own(term), strict=True)]
        if links:
            yield prose(
                "We add the constraint{s} {e}, so that each function has an unknown of its own.",
                s="s" if len(links) > 1 else "",
                e=series(links),
            )
        costs = [*map(paired, form.pairings)]
        prices: list[Formula] = []
        implicit: list[Relation] = []
        for term in form.terms:
            y, args = formulas(term.multipliers), formulas(term.args)
            if is_priced(term):
                prices += map(_priced, y, args)
                continue
            cost, heights = _relaxed(term, new.get(term, args[:1]))
            costs.append(cost.value)
            implicit += cost.conditions
            if heights:
                prices += map(_priced, y[1:], excesses(heights, term.args[1:]))
            prices += (_priced(y[k], args[k] - z) for k, z in enumerate(new.get(term, ())))
        unknowns = *(x.formula for x in form.variables), *(z for each in new.values() for z in each)
        left = call(LAGRANGIAN, *unknowns, *self._multipliers)
        yield prose("Each constraint is added to the objective with a multiplier. The Lagrangian is")
        yield Equations((Equation(left, "=", total((*costs, *prices)), tidied(implicit)),))
        if signs := tidied(each for term in form.terms for each in _signs(term)):
            yield prose(
                "With {signs} it is at most the objective at every feasible point.", signs=series(signs)
            )

    def infimum(self) -> Iterator[Block]:
        parts = " It separates into parts." if self._has_parts else ""
        yield prose("The infimum over the unknowns is then a lower bound.{parts}", parts=parts)
        direct = {term.name: term for term in self._direct}
        for x, balance, solved in self.lettering.records(Stationarity):
            if term := next((direct[y] for y in solved or () if y in direct), None):
                yield prose("The terms in {x} give", x=x.formula)
                yield Equations((self._least(term, _own(term), [x.formula]),))
                continue
            yield prose("{L} is linear in {x}, so its infimum is −∞ unless", L=LAGRANGIAN, x=x.formula)
            yield vanishing(balance)
            for y, value in (solved or {}).items():
                yield prose(
                    "This eliminates {y}, as {how}.", y=y.formula, how=compared(y.formula, "=", value.formula)
                )
        for term, z in self._introduced.items():
            yield prose("The terms in {z} give", z=series(z))
            yield Equations((self._least(term, z, z),))

    def dual_function(self) -> Iterator[Block]:
        dual = display(replace(self.lettering.duality.dual, sense=-1))
        given = self.lettering.duality.dual.variables
        value, others = dual.objective, dual.variables[len(given) :]
        value = Ranging("max", Listed(others), value) if others else value
        lead = "The parts add up to" if self._has_parts else "With the remaining terms, that gives"
        yield prose("{lead} the dual function, which is −∞ wherever a condition fails:", lead=lead)
        yield Equations((Equation(applied(self.lettering.letter("gGD"), given), "=", value, dual.conditions),))

    def dual(self) -> Iterator[Block]:
        shown, kept = self.shown, set(self.shown.dual.variables)
        folded = {term.name for term in shown.duality.primal.terms}
        sets = [
            term for term in shown.ordinary.terms if isinstance(term.function, Box) and term.name not in folded
        ]
        if sets:
            conditions = tidied(
                c for term in sets for c in term.function.notation(*formulas(term.args)).conditions
            )
            text = "The maximum over {y} can be taken first, which is the same as keeping {c} in the domain."
            yield prose(text, y=series(term.name.formula for term in sets), c=series(conditions))
        for term in self.lettering.duality.primal.terms:
            price = term.multipliers[-1].variables[0]
            is_left = price in self.lettering.duality.dual.variables and price not in kept
            if isinstance(term.function, NormBound) and is_left:
                length = term.function.norm.dual.notation(self.lettering.multipliers(term)[0].formula)
                text = "The best {price} is the least that is allowed, {least}."
                yield prose(text, price=price.formula, least=compared(price.formula, "=", length))
        solved = (
            pair for record in self.lettering.records(Stationarity) for pair in (record.solved or {}).items()
        )
        if changes := [compared(y.formula, "=", value.formula) for y, value in solved if y in kept]:
            yield prose("We change variables, and write {changes}.", changes=series(changes))
        if new := [y.formula for y in shown.dual.variables if y not in self._all_multipliers and y in kept]:
            yield prose("That shifts the multiplier of the function, which we now call {y}.", y=series(new))
        back = ", with the sign changed back," if shown.dual.sense > 0 else ""
        yield prose("The best lower bound{back} is given by the dual", back=back)
        yield (dual := display(shown.dual))
        yield limits(dual)

    def conditions(self) -> Iterator[Block]:
        yield prose("A point and multipliers are optimal, with no gap between them, exactly when these hold.")
        conditions = kkt_conditions(self.shown.priced)
        for kind in KINDS:
            if equations := tuple(Equation(each.relation) for each in conditions if each.kind == kind):
                yield prose(kind.capitalize() + ":")
                yield Equations(equations)

    def _least(self, term: Term, z: list[Formula], over: list[Formula]) -> Equation:
        """inf f(x + c) − ⟨y, x⟩ = ⟨y, c⟩ − f*(y), where x ranges over the domain."""
        y = self.lettering.multipliers(term)
        conjugate = self.lettering.stated(term.function.conjugate, y)
        value = conjugate.value
        value = Ranging("min", Listed(conjugate.variables), value) if conjugate.variables else value
        cost, heights = _relaxed(term, z)
        body = total((cost.value, *map(inner, formulas(y[1:]), heights)))
        body -= total(map(inner, formulas(y), over))
        domain = tidied(cost.conditions)
        mentioned = {node.text for node in nodes(tuple(domain)) if isinstance(node, Symbol)}
        free = [x for x in over if len(over) > 1 and x.text not in mentioned]
        ranges = Listed((*map(ForAll, domain), *free) if domain else (*over, *cost.variables))
        right = total(inner(y[k].formula, z[k] - x) for k, x in enumerate(over)) - value
        return Equation(Ranging("inf", ranges, body), "=", right, tidied(conjugate.conditions))

    @cached_property
    def _all_multipliers(self) -> set[Variable]:
        return {y for term in self.shown.ordinary.terms for each in term.multipliers for y in each.variables}

    @property
    def _multipliers(self) -> list[Formula]:
        """Those in the Lagrangian. A function of an unknown itself needs none for its first argument."""
        found: list[Formula] = []
        for term in self.lettering.duality.primal.terms:
            multipliers = term.multipliers[1:] if term in self._direct else term.multipliers
            found += (y.variables[0].formula for y in multipliers)
        return found


def _own(term: Term) -> list[Formula]:
    """The arguments that stay inside the function. The others are levels, which are priced."""
    return formulas(term.args[:1] if relaxation(term) else term.args)


def _relaxed(term: Term, z: list[Formula]) -> CostAndBounds:
    """The term's part in the Lagrangian, with z for its own arguments."""
    f = term.function
    return f.relaxation(z[0]) or CostAndBounds(f.notation(*z), ())


def _priced(y: Formula, z: Formula) -> Formula:
    """⟨y, z⟩, with a minus sign of y moved to z."""
    return inner(-y, -z) if y.is_negative else inner(y, z)


def _signs(term: Term) -> tuple[Relation, ...]:
    y = formulas(term.multipliers)
    if is_priced(term):
        return term.function.conjugate.notation(*y).conditions
    return tuple(relation(price, "≥") for price in y[1:]) if relaxation(term) else ()
