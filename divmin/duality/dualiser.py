"""Fenchel duality: the dual of min Σ fᵢ(Aᵢx + cᵢ) is max Σ ⟨cᵢ, yᵢ⟩ − fᵢ*(yᵢ) with Σ Aᵢᵀyᵢ = 0."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from divmin.duality.blocks import blocks
from divmin.duality.form import Form, Pairing, Term
from divmin.duality.merging import merged
from divmin.duality.steps import Conjugation, Merging, Record, Reflection, Stationarity, Vanishing
from divmin.expressions import Affine, Diagonal, Point, Variable
from divmin.functions import ORIGIN, Box

# A multiplier is not eliminated if that would write more summands than this into other formulas,
MOST_FILL = 128
# or a longer chain of maps. Along a loop's time steps both would grow with every step.
MOST_DEPTH = 16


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


def dualise(form: Form, for_readers: bool = False) -> Duality:
    """Merge, conjugate every term, and solve each stationarity condition that has an identity in it.

    ``for_readers`` a condition may be solved block by block, and the multiplier of a bound such as x ≥ l stays,
    since what it equals would stand in the objective as well as in its sign condition.
    """
    primal = merged(form)
    dual = _conjugated(primal)
    records: list[Record] = [Merging(form, primal), *map(Conjugation, primal.terms, dual.terms)]
    system = _Elimination(primal, for_readers)
    for x in sorted(primal.variables, key=lambda x: primal.separable_term(x) is None):
        record = system.step(x)
        parts = system.split(x) if for_readers and not record.solved else []
        records += [system.step(part) for part in parts] or [record]
    balances, eliminated = system.balances, system.eliminated
    dual = dual.substitute(eliminated)
    conditions = tuple(Term(ORIGIN, (balance,), (-system.unknowns[x],)) for x, balance in balances.items())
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


class _Elimination:
    """Gauss-Jordan elimination on the stationarity conditions, with pivots that are diagonal maps.

    Attributes:
        balances: for each x that is left, Σ Aᵢᵀyᵢ + g, which must vanish for the Lagrangian to be bounded in x.
        unknowns: what each key of the balances stands for: a variable, or a block of one.
        eliminated: each multiplier that was solved for, written in those that remain.
    """

    def __init__(self, primal: Form, for_readers: bool) -> None:
        parts: dict[Variable, list[Affine]] = {x: [] for x in primal.variables}
        for each in primal.pairings:
            for x in each.affine.variables:
                parts[x].append(each.affine.adjoint(x, each.constant))
        self._places: dict[Variable, tuple[int, Term]] = {}
        for term in primal.terms:
            for arg, multiplier in zip(term.args, term.multipliers, strict=True):
                for x in arg.variables:
                    parts[x].append(arg.adjoint(x, multiplier))
                for y in multiplier.variables:
                    self._places.setdefault(y, (len(self._places), term))
        self._primal, self._for_readers = primal, for_readers
        self.unknowns = {x: Affine.of(x) for x in parts}
        self.balances = {x: Affine.sum(x.size, parts[x]) for x in parts}
        self.eliminated: dict[Variable, Affine] = {}
        # For each multiplier, the keys of the balances and of the eliminated multipliers in which it may stand.
        self._uses: dict[Variable, set[Variable]] = defaultdict(set)
        for x, balance in self.balances.items():
            for y in balance.variables:
                self._uses[y].add(x)

    def step(self, x: Variable) -> Stationarity:
        return Stationarity(self.unknowns[x], self.balances[x], self._solve(x))

    def split(self, x: Variable) -> list[Variable]:
        """Replace the balance of x by those of its blocks, if it has any, and give their keys."""
        keys = []
        for selection, balance in blocks(self.balances[x]).items():
            keys.append(key := Variable(x.label, balance.size))
            self.unknowns[key], self.balances[key] = Affine.of(x).through(selection), balance
            for y in balance.variables:
                self._uses[y].add(key)
                self._uses[y].discard(x)
        if keys:
            del self.balances[x]
        return keys

    def _solve(self, x: Variable) -> dict[Variable, Affine] | None:
        """The balance of x solved for the first multiplier that is a good pivot, and put in everywhere."""
        balance = self.balances[x]
        for y in self._candidates(x):
            others = len(self._uses[y]) - 1
            if others * (len(balance.summands) - 1) > MOST_FILL or (value := _solve_for(balance, y)) is None:
                continue
            if self._for_readers and len(value.summands) > 1 and _is_shifted_bound(self._places[y][1]):
                continue
            tables = {
                key: self.balances if key in self.balances else self.eliminated
                for key in self._uses[y]
                if key is not x and (key in self.balances or key in self.eliminated)
            }
            if any(
                _depth(value) + _depth(table[key].coefficient(y)) > MOST_DEPTH for key, table in tables.items()
            ):
                continue
            for key, table in tables.items():
                table[key] = table[key].substitute({y: value})
            del self.balances[x]
            self.eliminated[y] = value
            for z in value.variables:
                self._uses[z].update(tables, [y])
                self._uses[z].discard(x)
            return {y: value}
        return None

    def _candidates(self, x: Variable) -> list[Variable]:
        """The multipliers in the balance of x, in the order in which a person would part with them."""
        own = self._primal.separable_term(x)

        def rank(y: Variable) -> tuple[bool, bool, bool, int]:
            position, term = self._places[y]
            return term is not own, term.reports_multiplier, not term.acts_on(x), position

        return sorted((y for y in self.balances[x].variables if y in self._places), key=rank)


def _solve_for(balance: Affine, y: Variable) -> Affine | None:
    """``balance = 0`` solved for y, if its coefficient is an invertible diagonal."""
    match balance.coefficient(y).summands:
        case [only]:
            inverses = [A.inverse for A in only.maps[::-1] if isinstance(A, Diagonal) and A.inverse]
            if len(inverses) == len(only.maps):
                rest = Affine(balance.size, tuple(s for s in balance.summands if s is not only))
                return rest.through(*inverses).times(-1 / only.factor)
    return None


def _is_shifted_bound(term: Term) -> bool:
    f = term.function
    return (
        term.reports_multiplier and isinstance(f, Box) and not f.is_point and bool(term.args[0].offset.summands)
    )


def _depth(affine: Affine) -> int:
    return max((len(summand.maps) for summand in affine.summands), default=0)


def _tidied(term: Term) -> Term:
    """An even function of −y, written as a function of y."""
    summands = [summand for arg in term.args for summand in arg.summands]
    if term.function.is_even and summands and all(summand.factor < 0 for summand in summands):
        return Term(term.function, tuple(-arg for arg in term.args), tuple(-z for z in term.multipliers))
    return term
