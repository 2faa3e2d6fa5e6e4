"""The dualiser's records as most courses tell them: the ordinary Lagrangian, its infimum and the KKT list."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from divmin.duality import Term
from divmin.duality.presentation import Presentation
from divmin.duality.steps import Stationarity
from divmin.expressions import Formula, Relation, Symbol, Variable, compared, inner, relation, subscript, total
from divmin.expressions.phrases import Listed, Ranging, call
from divmin.functions import Box, Statement
from divmin.printing.board import LAGRANGIAN, Board, applied, formulas, pairing
from divmin.printing.kkt import KINDS, is_priced, kkt_conditions
from divmin.printing.page import Block, Equation, Equations, prose, series
from divmin.printing.statement import display, paired, tidied


@dataclass(frozen=True, eq=False)
class Lecture:
    shown: Presentation

    @cached_property
    def board(self) -> Board:
        return Board(self.shown.unfolded)

    @cached_property
    def _inner(self) -> dict[Term, Formula]:
        """Each term that is not just priced, with the unknown over which its infimum is taken.

        That is an unknown of the problem if the term's multiplier was solved for in it, and else a new letter.
        """
        duality, found = self.board.duality, {}
        own = {y: record.variable for record in self.board.records(Stationarity) for y in record.solved or ()}
        terms = [term for term in duality.primal.terms if not is_priced(term.function)]
        for term in terms:
            if term.name in own and term.args[0].linear.is_just(own[term.name]):
                found[term] = own[term.name].formula
        others = [term for term in terms if term not in found]
        for k, term in enumerate(others, 1):
            label = self.board.letter("zrξ", subscript(k) if len(others) > 1 else "").text
            found[term] = Variable(label, term.args[0].size, term.args[0].formula.shape).formula
        return found

    def lagrangian(self) -> Iterator[Block]:
        form, new = self.board.duality.primal, [term for term in self._inner if not self._is_direct(term)]
        if new:
            equations = series(compared(self._inner[term], "=", term.args[0].formula) for term in new)
            yield prose(
                "We add the constraint{s} {e}, so that each function has an unknown of its own.",
                s="s" * (len(new) > 1),
                e=equations,
            )
        costs, prices, implicit = [*map(paired, form.pairings)], [], []
        for term in form.terms:
            if term not in self._inner:
                prices.append(pairing(term.multipliers, term.args))
                continue
            z = term.args[0].formula if self._is_direct(term) else self._inner[term]
            statement = self._relaxed(term, z)
            costs.append(statement.value)
            implicit += statement.conditions
            if self._is_bound(term):
                prices.append(pairing(term.multipliers[1:], term.args[1:]))
            if not self._is_direct(term):
                prices.append(inner(term.multipliers[0].formula, term.args[0].formula - z))
        unknowns = (*(x.formula for x in form.variables), *(self._inner[term] for term in new))
        value = total((*costs, *prices))
        yield prose("Each constraint is added to the objective with a multiplier. The Lagrangian is")
        yield Equations(
            (Equation(call(LAGRANGIAN, *unknowns, *self._multipliers), "=", value, tidied(implicit)),)
        )
        if signs := tidied(each for term in form.terms for each in self._signs(term)):
            yield prose(
                "With {signs} it is at most the objective at every feasible point.", signs=series(signs)
            )

    def infimum(self) -> Iterator[Block]:
        yield prose("The infimum over the unknowns is then a lower bound. It separates into parts.")
        direct = {term.name: term for term in self._inner if self._is_direct(term)}
        for x, balance, solved in self.board.records(Stationarity):
            if term := next((direct[y] for y in solved or () if y in direct), None):
                yield prose("The terms in {x} give", x=x.formula)
                yield Equations((self._least(term, term.args[0].formula, x.formula),))
                continue
            yield prose("{L} is linear in {x}, so its infimum is −∞ unless", L=LAGRANGIAN, x=x.formula)
            yield Equations((Equation(compared(balance.formula.unsigned, "=", 0)),))
            for y, value in (solved or {}).items():
                yield prose(
                    "This eliminates {y}, as {how}.", y=y.formula, how=compared(y.formula, "=", value.formula)
                )
        for term, z in self._inner.items():
            if not self._is_direct(term):
                yield prose("The terms in {z} give", z=z)
                yield Equations((self._least(term, z, z),))

    def dual_function(self) -> Iterator[Block]:
        dual = display(replace(self.board.duality.dual, sense=-1))
        given = self.board.duality.dual.variables
        value, others = dual.objective, dual.variables[len(given) :]
        value = Ranging("max", Listed(others), value) if others else value
        yield prose("The parts add up to the dual function, which is −∞ wherever a condition fails:")
        yield Equations((Equation(applied(self.board.letter("gGD"), given), "=", value, dual.conditions),))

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
        if new := [y.formula for y in shown.dual.variables if y not in self._all_multipliers and y in kept]:
            yield prose("That shifts the multiplier of the function, which we now call {y}.", y=series(new))
        back = ", with the sign changed back," if shown.dual.sense > 0 else ""
        yield prose("The best lower bound{back} is given by the dual", back=back)
        yield display(shown.dual)

    def conditions(self) -> Iterator[Block]:
        yield prose("A point and multipliers are optimal, with no gap between them, exactly when these hold.")
        conditions = kkt_conditions(self.shown.stated)
        for kind in KINDS:
            if equations := tuple(Equation(each.relation) for each in conditions if each.kind == kind):
                yield prose(kind.capitalize() + ":")
                yield Equations(equations)

    def _least(self, term: Term, z: Formula, over: Formula) -> Equation:
        """inf f(x + c) − ⟨y, x⟩ = ⟨y, c⟩ − f*(y)."""
        y = self.board.multipliers(term)
        conjugate = self.board.stated(term.function.conjugate, y)
        value = conjugate.value
        value = Ranging("min", Listed(conjugate.variables), value) if conjugate.variables else value
        body = self._relaxed(term, z).value - inner(y[0].formula, over)
        return Equation(
            Ranging("inf", over, body), "=", inner(y[0].formula, z - over) - value, tidied(conjugate.conditions)
        )

    def _relaxed(self, term: Term, z: Formula) -> Statement:
        """The term's part in the Lagrangian, with z for its first argument."""
        f, prices = term.function, formulas(term.multipliers[1:])
        return f.relaxed_notation(z, *prices) or f.notation(z, *formulas(term.args[1:]))

    def _signs(self, term: Term) -> tuple[Relation, ...]:
        y = formulas(term.multipliers)
        if term not in self._inner:
            return term.function.conjugate.notation(*y).conditions
        return tuple(relation(price, "≥") for price in y[1:]) if self._is_bound(term) else ()

    def _is_bound(self, term: Term) -> bool:
        return term.function.relaxed_notation(*formulas((term.args[0], *term.multipliers[1:]))) is not None

    def _is_direct(self, term: Term) -> bool:
        unknown = self._inner[term]
        return isinstance(unknown, Symbol) and unknown.source in term.args[0].variables

    @cached_property
    def _all_multipliers(self) -> set[Variable]:
        return {y for term in self.shown.ordinary.terms for each in term.multipliers for y in each.variables}

    @property
    def _multipliers(self) -> list[Formula]:
        found = []
        for term in self.board.duality.primal.terms:
            skipped = term in self._inner and self._is_direct(term)
            found += [each.variables[0].formula for each in term.multipliers[skipped:]]
        return found
