"""The letters that a derivation gives to functions and their arguments, and the formulas made of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TypeVar

from divmin.duality import Duality, Term
from divmin.duality.steps import Reflection
from divmin.expressions import (
    Affine,
    Formula,
    Relation,
    Shape,
    Symbol,
    Variable,
    compared,
    inner,
    subscript,
    total,
)
from divmin.expressions.phrases import Sign, call, starred
from divmin.expressions.series import by_entry
from divmin.functions import Box, Function, Statement
from divmin.functions.base import CostAndBounds
from divmin.printing.page import Equation
from divmin.printing.statement import letters, stated, statements, unused

Kind = TypeVar("Kind")
Arguments = tuple[Affine, ...]
LAGRANGIAN = Sign("ℒ")


@dataclass(frozen=True, eq=False)
class Lettering:
    duality: Duality

    def records(self, kind: type[Kind]) -> list[Kind]:
        return [record for record in self.duality.records if isinstance(record, kind)]

    @cached_property
    def taken(self) -> set[str]:
        return letters(self.duality.primal)

    def letter(self, choices: str, index: str = "") -> Formula:
        """The first of the letters that the problem does not use."""
        free = (letter for letter in choices if letter + index not in self.taken)
        return Symbol(unused(next(free, choices[0]) + index, self.taken))

    @cached_property
    def direct_terms(self) -> dict[Variable, Term]:
        """The function of each unknown itself, or of the unknown less a constant."""
        primal, found = self.duality.primal, defaultdict(list)
        for term in primal.terms:
            for x in term.args[0].variables[:1]:
                if term.args[0].linear.is_just(x) and (len(term.args) == 1 or relaxation(term)):
                    found[x].append(term)

        def rank(term: Term) -> tuple[bool, bool, bool]:
            """A cost goes before a set, any set before a box, and an implied set before the user's."""
            return (
                isinstance(term.function, Box),
                term.function.domain is term.function,
                term.reports_multiplier,
            )

        return {x: primal.separable_term(x) or min(found[x], key=rank) for x in primal.variables if x in found}

    @cached_property
    def dual_statements(self) -> dict[Term, Statement]:
        return statements(self.duality.dual)

    @cached_property
    def names(self) -> dict[Term, Formula]:
        """f for the own functions and then g for the others, numbered if there are several."""
        own = dict.fromkeys(self.direct_terms.values())
        groups = {"f": list(own), "g": [term for term in self.duality.primal.terms if term not in own]}
        return {
            term: Symbol(unused(letter + _index(k, terms), self.taken))
            for letter, terms in groups.items()
            for k, term in enumerate(terms, 1)
        }

    @cached_property
    def conjugates(self) -> dict[Term, Term]:
        """For each term of the primal whose conjugate is left in the dual, that term of the dual."""
        unreflected = {after: before for before, after in self.records(Reflection)}
        by_multipliers = {id(unreflected.get(t, t).multipliers): t for t in self.duality.dual.terms}
        return {term: by_multipliers[id(term.args)] for term in self.names if id(term.args) in by_multipliers}

    def starred(self, conjugate: Term) -> list[Formula]:
        """The name f* of a term that the dualiser made by conjugation. A constraint that it added has none."""
        name = self._names_by_arguments.get(conjugate.multipliers)
        return [starred(name)] if name else []

    @cached_property
    def _names_by_arguments(self) -> dict[Arguments, Formula]:
        return {term.args: name for term, name in self.names.items()}

    def dummies(self, term: Term) -> tuple[Arguments, Arguments]:
        """The letters with which a function and its conjugate are defined."""
        z, y = (
            tuple(
                dummy(self.letter(choices, _index(k, term.args)), a.formula.shape)
                for k, a in enumerate(term.args, 1)
            )
            for choices in ("zrξ", "yvuη")
        )
        is_bare = any(
            term.args[0].is_just(x) for x in term.args[0].variables if self.direct_terms.get(x) is term
        )
        if len(z) > 1 and relaxation(term):
            first = term.args[0] if is_bare else dummy(self.letter("zrξ"), term.args[0].formula.shape)
            levels = (self.letter("vwτ", _index(k, z[1:])) for k in range(1, len(z)))
            z = (
                first,
                *(dummy(v, arg.formula.shape) for v, arg in zip(levels, term.args[1:], strict=True)),
            )
        elif is_bare:
            z = term.args
        is_plain = all(len(each.variables) == 1 and each.is_just(*each.variables) for each in term.multipliers)
        return z, term.multipliers if is_plain else y

    def multipliers(self, term: Term) -> Arguments:
        """The term's multipliers in the variables of the dual."""
        return tuple(y.substitute(self.duality.eliminated) for y in term.multipliers)

    def stated(self, f: Function, args: Arguments) -> Statement:
        return stated(f, args, self.taken)

    def defined(self, letter: Formula, f: Function, args: Arguments) -> Equation:
        return Equation(applied(letter, args), "=", *self.stated(f, args))

    def conjugate_at(self, term: Term, args: Arguments) -> Formula:
        return applied(starred(self.names[term]), args)


def dummy(letter: Formula, shape: Shape) -> Affine:
    """A free array that goes by this letter."""
    return Affine.of(Variable(letter.text, prod(shape), shape if len(shape) > 1 else None))


def applied(letter: Formula, args: Iterable[Affine | Variable]) -> Formula:
    return call(letter, *(_whole(arg.formula) for arg in args))


def _whole(x: Formula) -> Formula:
    """A sum whose parts are given entry by entry, as one such array."""
    return by_entry(x, lambda entry, at: entry.positives_first) if x.reads_by_entry else x


def formulas(affines: Iterable[Affine]) -> list[Formula]:
    return [affine.formula for affine in affines]


def pairing(ys: Arguments, zs: Arguments) -> Formula:
    return total(inner(y.formula, z.formula) for y, z in zip(ys, zs, strict=True))


def relaxation(term: Term) -> CostAndBounds | None:
    return term.function.relaxation(term.args[0].formula)


def excesses(heights: Iterable[Formula], levels: Arguments) -> list[Formula]:
    """h(x) + v for each bound h(x) + v ≤ 0."""
    return [h + v.formula.reshaped(h.shape) for h, v in zip(heights, levels, strict=True)]


def slackness(price: Formula, excess: Formula) -> Relation:
    """λᵢ eᵢ = 0."""
    at = excess.indices(max(excess.shape, price.shape, key=len))
    return compared((price.entry(at) * excess.entry(at)).unsigned, "=", 0)


def _index(k: int, group: list[Term] | Arguments) -> str:
    return subscript(k) if len(group) > 1 else ""
