"""The strategy for a relative entropy on a table whose only other terms are on its two marginals."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from divmin.duality import Form, Term
from divmin.expressions import Array, Point, Summand, Variable
from divmin.expressions.tables import MarginalSums
from divmin.functions import Box, Function, Separable
from divmin.functions.calculus import Restricted
from divmin.functions.separable import Gibbs
from divmin.solve.attempt import Attempt, Clock, Stop, counted
from divmin.solve.outcome import Redundancy
from divmin.solve.search import Search
from divmin.solve.solvers.scaling import Side, Transport

ROUTE = "matrix scaling"
# A plan serves as its own interior point if no entry is below this share of the largest.
ROOMY = 1e-8
# A line with the target 0 gets a potential that leaves it less than e⁻⁶⁰ of its prior.
EMPTIED = 60


def scaling(search: Search) -> None:
    """The plan and the potentials, and a witness for or against the qualification."""
    if search.options.method == "greedy" or search.options.is_named and not search.attempts:
        return
    if any(attempt.route == ROUTE for attempt in search.attempts):
        return
    if not (table := Table.of(search.formulation.form)):
        return
    if table.is_balanced and not search.face and _offer_imbalance(search, table):
        return
    if not table.is_scalable:
        return
    attempt = table.solved(search.options.clock)
    if attempt.stop is Stop.CONVERGED:
        search.offer(attempt)
    else:
        search.log(attempt)
    if search.is_closed and not search.is_decided:
        _offer_witness(search, table)


def at_size(search: Search) -> None:
    """In place of Newton's method, whose every step would pass over the table many times."""
    if search.options.method == "newton":
        scaling(search)


@dataclass(frozen=True, eq=False)
class Table:
    """A form read as ⟨C, P⟩ + κ KL(P‖q) with a term on each marginal. Lines with the target 0 are not live."""

    form: Form
    variable: Variable
    temperature: float
    prior: Array
    terms: tuple[Term, Term]
    sides: tuple[Side, Side]

    @staticmethod
    def of(form: Form) -> Table | None:
        if len(form.variables) != 1 or len(form.coupling) != 2:
            return None
        (x,) = form.variables
        own, sums = form.own(x), {A.axis: (A, term) for term in form.coupling if (A := _sums(term))}
        if not own or len(sums) != 2 or not (entropy := _entropy(own.function, x.size)):
            return None
        (A, first), (_, second) = sums[0], sums[1]
        rows, columns = _side(first), _side(second)
        if not (rows and columns):
            return None
        return Table(form, x, entropy[0], entropy[1].reshape(A.table), (first, second), (rows, columns))

    @property
    def is_balanced(self) -> bool:
        return all(side.weight == np.inf for side in self.sides)

    @property
    def live(self) -> tuple[Array, Array]:
        return self.sides[0].target > 0, self.sides[1].target > 0

    @property
    def is_scalable(self) -> bool:
        """Whether every line that needs mass has a pair that can carry it."""
        prior = self.on_live(self.prior)
        is_signed = any(np.any(side.target < 0) for side in self.sides)
        return bool(prior.size and not is_signed and prior.max(axis=0).all() and prior.max(axis=1).all())

    @property
    def idle(self) -> tuple[Array, Array]:
        """The lines with the target 0 in which the prior allows some mass."""
        rows, columns = ~self.live[0], ~self.live[1]
        rows[rows], columns[columns] = self.prior[rows].any(axis=1), self.prior[:, columns].any(axis=0)
        return rows, columns

    def on_live(self, table: Array) -> Array:
        return table if all(live.all() for live in self.live) else table[np.ix_(*self.live)]

    def solved(self, clock: Clock) -> Attempt:
        cost = self.form.gradient(self.variable)({}).reshape(self.prior.shape)
        found = self._transport(cost, self.prior, self.sides).solve(clock)
        potentials = [np.zeros(side.target.size) for side in self.sides]
        for potential, live, values in zip(potentials, self.live, found.potentials, strict=True):
            potential[live] = values
        if any(lines.any() for lines in self.idle):
            low = -max(abs(each).max() for each in potentials) - abs(cost).max() - EMPTIED * self.temperature
            for potential, lines in zip(potentials, self.idle, strict=True):
                potential[lines] = low
        dual = self.multipliers(*potentials)
        return Attempt(
            ROUTE, found.stop, None, (self._point(found.plan),), (dual,), detail=counted(found.steps, "step")
        )

    def multipliers(self, u: Array, v: Array) -> Point:
        return self.terms[0].point_with(-u) | self.terms[1].point_with(-v)

    def interior(self, clock: Clock) -> Point:
        """A plan that is far from 0 wherever it may be: the product of the marginals, scaled if need be."""
        a, b = (side.target[live] for side, live in zip(self.sides, self.live, strict=True))
        if self.on_live(self.prior).all():
            return self._point(
                np.outer(a / a.sum(), b) if self.sides[1].weight == np.inf else np.outer(a, b / b.sum())
            )
        rows, columns = (Side(side.target, np.inf if side.weight == np.inf else 1.0) for side in self.sides)
        free = self._transport(np.broadcast_to(0.0, self.prior.shape), 1.0 * (self.prior > 0), (rows, columns))
        return self._point(replace(free, temperature=1.0).solve(clock).plan)

    def _transport(self, cost: Array, prior: Array, sides: tuple[Side, Side]) -> Transport:
        rows, columns = (side._replace(target=side.target[side.target > 0]) for side in sides)
        return Transport(self.on_live(cost), self.on_live(prior), self.temperature, (rows, columns))

    def _point(self, live_plan: Array) -> Point:
        plan = live_plan
        if live_plan.shape != self.prior.shape:
            plan = np.zeros(self.prior.shape)
            plan[np.ix_(*self.live)] = live_plan
        return {self.variable: plan.ravel()}


def _offer_imbalance(search: Search, table: Table) -> bool:
    """Fixed marginals with different totals are separated by the potentials 1 on one and −1 on the other."""
    a, b = (side.target for side in table.sides)
    if abs(a.sum() - b.sum()) <= 64 * np.spacing(a.sum()):
        return False
    sign = np.sign(a.sum() - b.sum())
    direction = table.multipliers(np.full(a.size, sign), np.full(b.size, -sign))
    return search.offer_separation(search.formulation.declared_multipliers(direction, of_domains=True))


def _offer_witness(search: Search, table: Table) -> None:
    """A target of 0 holds its line on the steep edge of the entropy. If there is none, there is an interior."""
    rows, columns = table.idle
    if rows.any() or columns.any():
        search.offer_touching(table.multipliers(-1.0 * rows, -1.0 * columns))
        return
    solution = search.certificate.primal or {}
    plan = solution[table.variable]
    is_roomy = plan.min() > ROOMY * plan.max()
    if (
        search.offer_interior(solution if is_roomy else table.interior(search.options.clock))
        and table.is_balanced
    ):
        # The totals of the two marginals are one sum. Zeros in the prior may tie further sums together.
        every_row = table.multipliers(*(np.ones(side.target.size) for side in table.sides))
        search.redundancy = Redundancy(every_row, 1 if table.prior.all() else None, among_equalities=True)
        search.witnesses = replace(search.witnesses, is_redundant=True)


def _sums(term: Term) -> MarginalSums | None:
    match term.args[0].linear.summands:
        case (Summand(maps=(MarginalSums() as sums,), factor=1),) if len(term.args) == 1:
            return sums
    return None


def _side(term: Term) -> Side | None:
    f, offset = term.function, term.args[0].offset({})
    if isinstance(f, Box):
        return Side(f.lower.value - offset) if f.is_point else None
    entropy = None if offset.any() else _entropy(f, term.size)
    return entropy and Side(entropy[1], entropy[0])


def _entropy(f: Function, size: int) -> tuple[float, Array] | None:
    """κ and q, if f is κ KL(·‖q) and a constant. Entries that a face holds at 0 get the prior 0."""
    held = None
    if isinstance(f, Restricted):
        lower, upper = f.domain.ends
        if np.any(lower != 0) or not np.all((upper == 0) | (upper == np.inf)):
            return None
        f, held = f.h, upper == 0
    gibbs: Gibbs | None = f.gibbs if isinstance(f, Separable) else None
    if gibbs is None:
        return None
    prior = gibbs.prior.value if gibbs.prior else np.ones(())
    prior = prior if gibbs.generalised else prior / np.e
    prior = prior if held is None else np.where(held, 0, prior)
    return float(gibbs.temperature.value), np.broadcast_to(prior, size)
