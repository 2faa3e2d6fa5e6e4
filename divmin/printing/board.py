"""The letters that a derivation gives to functions and their arguments, and the formulas made of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from divmin.duality import Duality, Term
from divmin.duality.steps import Reflection
from divmin.expressions import Affine, Math, Variable, formula
from divmin.expressions.latex import SUBSCRIPTS
from divmin.functions import Function, Statement
from divmin.printing.page import Equation
from divmin.printing.statement import inner, letters, stated, statements, unused, vector

Kind = TypeVar("Kind")
Arguments = tuple[Affine, ...]
EQUALS = formula("=")


@dataclass(frozen=True, eq=False)
class Board:
    duality: Duality

    def records(self, kind: type[Kind]) -> list[Kind]:
        return [record for record in self.duality.records if isinstance(record, kind)]

    @cached_property
    def taken(self) -> set[str]:
        return letters(self.duality.primal)

    def letter(self, choices: str, index: str = "") -> Math:
        """The first of the letters that the problem does not use."""
        free = (letter for letter in choices if letter + index not in self.taken)
        return unused(next(free, choices[0]) + index, self.taken)

    @cached_property
    def own(self) -> dict[Variable, Term]:
        """The function of each unknown itself, or of the unknown less a constant."""
        primal, found = self.duality.primal, defaultdict(list)
        for term in primal.terms:
            if len(term.args) == 1 and (xs := term.args[0].variables) and term.args[0].linear.is_just(xs[0]):
                found[xs[0]].append(term)
        return {
            x: primal.own(x) or min(found[x], key=lambda t: (t.function.domain is t.function, t.kept))
            for x in primal.variables
            if x in found
        }

    @cached_property
    def dual_statements(self) -> dict[Term, Statement]:
        return statements(self.duality.dual)

    @cached_property
    def names(self) -> dict[Term, Math]:
        """f for the own functions and then g for the others, numbered if there are several."""
        own = dict.fromkeys(self.own.values())
        groups = {"f": list(own), "g": [term for term in self.duality.primal.terms if term not in own]}
        return {
            term: unused(letter + _index(k, terms), self.taken)
            for letter, terms in groups.items()
            for k, term in enumerate(terms, 1)
        }

    @cached_property
    def conjugates(self) -> dict[Term, Term]:
        """For each term of the primal whose conjugate is left in the dual, that term of the dual."""
        unreflected = {after: before for before, after in self.records(Reflection)}
        by_multipliers = {id(unreflected.get(t, t).multipliers): t for t in self.duality.dual.terms}
        return {term: by_multipliers[id(term.args)] for term in self.names if id(term.args) in by_multipliers}

    def starred(self, conjugate: Term) -> list[Math]:
        """The name f* of a term that the dualiser made by conjugation. A constraint that it added has none."""
        name = self._names_by_arguments.get(conjugate.multipliers)
        return [star(name)] if name else []

    @cached_property
    def _names_by_arguments(self) -> dict[Arguments, Math]:
        return {term.args: name for term, name in self.names.items()}

    def dummies(self, term: Term) -> tuple[Arguments, Arguments]:
        """The letters with which a function and its conjugate are defined."""
        z, y = (
            tuple(
                vector(self.letter(choices, _index(k, term.args)), a.size) for k, a in enumerate(term.args, 1)
            )
            for choices in ("zrξ", "yvuη")
        )
        is_bare = any(term.acts_on(x) for x in term.args[0].variables if self.own.get(x) is term)
        is_plain = len(term.args) == 1 and term.multipliers[0].is_just(term.name)
        return term.args if is_bare else z, term.multipliers if is_plain else y

    def multipliers(self, term: Term) -> Arguments:
        """The term's multipliers in the variables of the dual."""
        return tuple(y.substitute(self.duality.eliminated) for y in term.multipliers)

    def stated(self, f: Function, args: Arguments) -> Statement:
        return stated(f, args, self.taken)

    def defined(self, letter: Math, f: Function, args: Arguments) -> Equation:
        return Equation(applied(letter, args), EQUALS, *self.stated(f, args))

    def conjugate_at(self, term: Term, args: Arguments) -> Math:
        return applied(star(self.names[term]), args)


def applied(letter: Math, args: Iterable[Affine | Variable]) -> Math:
    symbols = [arg.symbol if isinstance(arg, Variable) else arg.notation.symbol for arg in args]
    return formula("{f}({x})", f=letter, x=listed(symbols)) if symbols else letter


def star(letter: Math) -> Math:
    return formula("{f:a}*", f=letter)


def listed(items: list[Math]) -> Math:
    if len(items) == 1:
        return items[0]
    return formula("{a}, {b}", a=listed(items[: len(items) // 2]), b=listed(items[len(items) // 2 :]))


def pairing(ys: Arguments, zs: Arguments) -> Math:
    return Math.sum(inner(y.notation, z.notation, z.size) for y, z in zip(ys, zs, strict=True))


def _index(k: int, group: list[Term] | Arguments) -> str:
    return str(k).translate(str.maketrans(SUBSCRIPTS)) * (len(group) > 1)
