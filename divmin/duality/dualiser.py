"""Fenchel duality: the dual of min Σ fᵢ(Aᵢx + cᵢ) is max Σ ⟨cᵢ, yᵢ⟩ − fᵢ*(yᵢ) with Σ Aᵢᵀyᵢ = 0."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from divmin.duality.form import Form, Pairing, Term
from divmin.duality.merging import merged
from divmin.duality.steps import Conjugation, Merging, Record, Reflection, Stationarity, Vanishing
from divmin.functions import ORIGIN
from divmin.linear import Affine, Diagonal
from divmin.symbols import Point, Variable


@dataclass(frozen=True, eq=False)
class Duality:
    """A primal and its dual.

    Attributes:
        eliminated: each multiplier that was solved for, written in those that remain.
        records: the steps that led from the declared form to the dual.
    """

    primal: Form
    dual: Form
    eliminated: Mapping[Variable, Affine]
    records: tuple[Record, ...] = ()

    def completed(self, point: Point) -> Point:
        """A point of the dual with every multiplier filled in. One that the dual ignores is 0."""
        names = (x for term in self.primal.terms for y in term.multipliers for x in y.variables)
        known = {y: point[y] if y in point else np.zeros(y.size) for y in names if y not in self.eliminated}
        return known | {y: value(known) for y, value in self.eliminated.items()}


def dualise(form: Form) -> Duality:
    """Merge, conjugate every term, and solve each stationarity condition that has an identity in it."""
    primal = merged(form)
    dual = _conjugated(primal)
    records: list[Record] = [Merging(form, primal), *map(Conjugation, primal.terms, dual.terms)]
    balances = {x: _stationarity(primal, x) for x in primal.variables}
    eliminated: dict[Variable, Affine] = {}
    for x in sorted(primal.variables, key=lambda x: primal.own(x) is None):
        solved = _solved(balances[x], _candidates(primal, x))
        records.append(Stationarity(x, balances[x], solved))
        if solved:
            dual = dual.substitute(solved)
            balances = {z: balance.substitute(solved) for z, balance in balances.items() if z is not x}
            eliminated = {y: value.substitute(solved) for y, value in eliminated.items()} | solved
    conditions = tuple(Term(ORIGIN, (balance,), (-Affine.of(x),)) for x, balance in balances.items())
    records += [Vanishing(term) for term in dual.terms if term.function.is_zero]
    tidied = {term: _tidied(term) for term in dual.terms + conditions if not term.function.is_zero}
    records += [Reflection(before, after) for before, after in tidied.items() if after is not before]
    return Duality(primal, replace(dual, terms=tuple(tidied.values())), eliminated, tuple(records))


def _conjugated(primal: Form) -> Form:
    """The cost Σ fᵢ*(yᵢ) − ⟨cᵢ, yᵢ⟩, less the primal's constant."""
    terms = tuple(Term(term.function.conjugate, term.multipliers, term.args) for term in primal.terms)
    pairs = [pair for term in primal.terms for pair in zip(term.args, term.multipliers, strict=True)]
    pairings = [Pairing(-arg.offset, y) for arg, y in pairs]
    pairings += [Pairing(-each.constant, each.affine.offset) for each in primal.pairings]
    present = tuple(each for each in pairings if each.constant.summands and each.affine.summands)
    return Form(terms, present, -primal.sense)


def _stationarity(primal: Form, x: Variable) -> Affine:
    """Σ Aᵢᵀyᵢ + g, which must vanish for the Lagrangian to be bounded below in x."""
    pairs = (pair for term in primal.terms for pair in zip(term.args, term.multipliers, strict=True))
    return sum((arg.adjoint(x, y) for arg, y in pairs), primal.gradient(x))


def _candidates(primal: Form, x: Variable) -> list[Variable]:
    """The multipliers, in the order in which a person would part with them."""
    own = primal.own(x)
    terms = sorted(primal.terms, key=lambda term: (term is not own, term.kept, not term.acts_on(x)))
    return [variable for term in terms for y in term.multipliers for variable in y.variables]


def _solved(balance: Affine, candidates: list[Variable]) -> dict[Variable, Affine] | None:
    """``balance = 0`` solved for the first candidate whose coefficient is an invertible diagonal."""
    for y in candidates:
        match [summand for summand in balance.summands if summand.leaf is y]:
            case [only]:
                inverses = [A.inverse for A in only.maps[::-1] if isinstance(A, Diagonal) and A.inverse]
                if len(inverses) == len(only.maps):
                    rest = balance.substitute({y: Affine(y.size)})
                    return {y: rest.through(*inverses).times(-1 / only.factor)}
    return None


def _tidied(term: Term) -> Term:
    """An even function of −y, written as a function of y."""
    summands = [summand for arg in term.args for summand in arg.summands]
    if term.function.is_even and summands and all(summand.factor < 0 for summand in summands):
        return Term(term.function, tuple(-arg for arg in term.args), tuple(-z for z in term.multipliers))
    return term
