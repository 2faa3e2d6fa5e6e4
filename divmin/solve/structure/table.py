"""A form read as transport: a cost and perhaps an entropy on a table, and a term on each marginal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.duality import Form, Term
from divmin.expressions import Array, Data, Point, Summand, Variable, rebuild
from divmin.expressions.tables import InnerProducts, MarginalSums
from divmin.functions import Box, Function, Separable
from divmin.functions.bounds import BoxSet
from divmin.functions.calculus import Restricted
from divmin.functions.piecewise import Piecewise


class MarginalTerm(NamedTuple):
    """A marginal r, held at the target a if the weight ρ is ∞, and otherwise charged ρ KL(r‖a)."""

    target: Array
    weight: float = np.inf

    @property
    def is_fixed(self) -> bool:
        return self.weight == np.inf


@dataclass(frozen=True, eq=False)
class TransportForm:
    """⟨C, P⟩ + κ KL(P‖q), with a term on each marginal. A row or column is live if its target is positive.

    At the temperature κ = 0 the transport is exact, and q is true for the pairs that are allowed.
    """

    form: Form
    variable: Variable
    temperature: float
    prior: Array
    terms: tuple[Term, Term]
    sides: tuple[MarginalTerm, MarginalTerm]

    @staticmethod
    def of(form: Form) -> TransportForm | None:
        if len(form.variables) != 1 or len(form.coupling) != 2:
            return None
        (x,) = form.variables
        own, sums = form.separable_term(x), {A.axis: (A, term) for term in form.coupling if (A := _sums(term))}
        if not own or len(sums) != 2 or not (entropy := _entropy(own.function, x.size)):
            return None
        (A, first), (_, second) = sums[0], sums[1]
        rows, columns = _side(first), _side(second)
        if not (rows and columns) or min(rows.target.min(), columns.target.min()) < 0:
            return None
        return TransportForm(form, x, entropy[0], entropy[1].reshape(A.table), (first, second), (rows, columns))

    @property
    def is_balanced(self) -> bool:
        return all(side.is_fixed for side in self.sides)

    @property
    def is_linear(self) -> bool:
        return self.is_balanced and not self.temperature

    @property
    def cost(self) -> Array:
        """C, which is a view of the declared table if that is the only cost. It is not to be written to."""
        gradient = self.form.gradient(self.variable)
        match gradient.summands:
            case (Summand(leaf=Data() as weight, maps=(InnerProducts() as costs,), factor=1),) if weight.equals(
                1
            ):
                if len(costs.entries.value) == 1:
                    return costs.entries.value.reshape(self.prior.shape)
        return gradient({}).reshape(self.prior.shape)

    @cached_property
    def live(self) -> tuple[Array, Array]:
        return self.sides[0].target > 0, self.sides[1].target > 0

    @cached_property
    def is_full(self) -> bool:
        """Whether every live row may be paired with every live column."""
        return bool(self.on_live(self.prior).all())

    @cached_property
    def is_scalable(self) -> bool:
        """Whether every live line has a pair that can carry mass."""
        prior = self.on_live(self.prior)
        return bool(prior.size and (self.is_full or prior.any(axis=0).all() and prior.any(axis=1).all()))

    @cached_property
    def idle(self) -> tuple[Array, Array]:
        """The lines with the target 0 in which the prior allows some mass."""
        rows, columns = ~self.live[0], ~self.live[1]
        rows[rows], columns[columns] = self.prior[rows].any(axis=1), self.prior[:, columns].any(axis=0)
        return rows, columns

    @property
    def live_sides(self) -> tuple[MarginalTerm, MarginalTerm]:
        rows, columns = (side._replace(target=side.target[side.target > 0]) for side in self.sides)
        return rows, columns

    def on_live(self, table: Array) -> Array:
        return table if all(live.all() for live in self.live) else table[np.ix_(*self.live)]

    def point(self, live_plan: Array) -> Point:
        plan = live_plan
        if live_plan.shape != self.prior.shape:
            plan = np.zeros(self.prior.shape)
            plan[np.ix_(*self.live)] = live_plan
        return {self.variable: plan.ravel()}

    def multipliers(self, u: Array, v: Array) -> Point:
        """Those of the two marginals' terms, for the potentials u and v."""
        return self.terms[0].point_with(-u) | self.terms[1].point_with(-v)


def _sums(term: Term) -> MarginalSums | None:
    match term.args[0].linear.summands:
        case (Summand(maps=(MarginalSums() as sums,), factor=1),) if len(term.args) == 1:
            return sums
    return None


def _side(term: Term) -> MarginalTerm | None:
    f, offset = term.function, term.args[0].offset({})
    if isinstance(f, Box):
        return MarginalTerm(f.lower.value - offset) if f.is_point else None
    entropy = None if offset.any() else _entropy(f, term.size)
    return entropy and MarginalTerm(entropy[1], entropy[0])


def _entropy(f: Function, size: int) -> tuple[float, Array] | None:
    """κ and q, if f is κ KL(·‖q) and a constant. Entries that a face holds at 0 get the prior 0."""
    if isinstance(f, Box):
        allowed = _allowed(f)
        return None if allowed is None else (0.0, np.broadcast_to(allowed, size))
    if isinstance(f, Piecewise):
        is_held = isinstance(f.second, Box) and f.second.is_point and not f.second.lower.value.any()
        if not (is_held and (first := _entropy(f.first, int(np.count_nonzero(f.in_first))))):
            return None
        prior = np.zeros(size)
        prior[f.in_first] = first[1]
        return first[0], prior
    free = f
    while (inner := rebuild(free, lambda node: node.h if isinstance(node, Restricted) else None)) is not free:
        free = inner
    if not (isinstance(f, Separable) and isinstance(free, Separable) and (gibbs := free.gibbs)):
        return None
    prior = gibbs.prior.value if gibbs.prior else np.ones(())
    prior = prior if gibbs.generalised else prior / np.e
    if free is not f:
        if (allowed := _allowed(f.domain)) is None:
            return None
        prior = prior * allowed
    return float(gibbs.temperature.value), np.broadcast_to(prior, size)


def _allowed(box: BoxSet) -> Array | None:
    """The entries that are only ≥ 0, if all others are held at 0."""
    lower, upper = box.ends
    return upper > 0 if np.all(lower == 0) and np.all((upper == 0) | (upper == np.inf)) else None
