"""Transport: Hall's condition for the qualification, and matrix scaling or sifting for the plan."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from divmin.expressions import Array, Point
from divmin.solve.attempt import Attempt, Clock, Stop, counted
from divmin.solve.outcome import Redundancy
from divmin.solve.search import Search
from divmin.solve.solvers.scaling import EPSILON, EntropicTransport, ScaledPlan
from divmin.solve.solvers.sifting import Sifting
from divmin.solve.structure.table import MarginalTerm, TransportForm

ROUTE = "matrix scaling"
SIFTING = "sifting"
# Pairs up to which the simplex method takes the whole table of an exact transport, in a tenth of a second.
SIFTED_ABOVE = 10_000
# A line with less than this share of the mass is faint. The product of two such is lost in their rounding.
FAINT = 1e-9
# Totals that differ by more than this share are offered to the checker as a conflict, which may refuse it.
UNEVEN = 64 * EPSILON
# A line with the target 0 gets a potential that leaves it less than e⁻⁶⁰ of its prior.
EMPTIED = 60
# Hall's condition is tested after so many steps of scaling the pattern of the prior, in turn.
LOOKS = (4, 16, 64)


def hall(search: Search) -> None:
    """Rows S can send mass only to their neighbours N(S). So a(S) > b(N(S)) is infeasible, and = is an edge.

    The scalings of a pattern grow fastest on such rows, so the sets that are tried are their level sets.
    A target of 0 is an edge too: it holds its line where the entropy is steep.
    """
    if not (table := TransportForm.of(search.formulation.form)):
        return
    u, v = (-1.0 * lines for lines in table.idle)
    if table.is_balanced:
        a, b = (side.target for side in table.sides)
        sign = np.sign(a.sum() - b.sum())
        is_uneven = abs(a.sum() - b.sum()) > UNEVEN * a.sum()
        if is_uneven and _offer_separation(search, table, np.full(a.size, sign), np.full(b.size, -sign)):
            return
        for steps in () if table.is_full else LOOKS:
            ranks, is_scaled = _ranks(table, steps, search.options.clock)
            reached, excess = _excesses(table, ranks)
            if excess.max() > UNEVEN:
                worst = excess.argmax()
                if _offer_separation(search, table, 1.0 * (ranks <= worst), -1.0 * (reached <= worst)):
                    return
            if is_scaled or steps == LOOKS[-1]:
                # Each tight set gives the direction 1 on S and −1 on N(S). These are their sums.
                tight = np.flatnonzero(abs(excess[:-1]) <= 4 * EPSILON)
                u += tight.size - np.searchsorted(tight, ranks)
                v -= tight.size - np.searchsorted(tight, reached)
                break
    if table.temperature and (u.any() or v.any()) and np.any((u[:, None] < -v) & (table.prior > 0)):
        search.offer_touching(table.multipliers(u, v))


def scaling(search: Search) -> None:
    """The plan and the potentials. An interior point is checked first, while no other table is in memory."""
    if search.options.method == "greedy" or any(attempt.route == ROUTE for attempt in search.attempts):
        return
    if not search.is_decided:
        spread_out(search)
    if not (table := _scalable(search)):
        return
    attempt = _attempt(table, search.options.clock)
    del table  # A prior with zeros is written out in it.
    if attempt.stop is Stop.CONVERGED:
        search.offer(attempt)
    else:
        search.log(attempt)


def spread_out(search: Search) -> None:
    """An interior point that gives some mass to every pair that is allowed."""
    if table := _scalable(search):
        point, redundancy = _interior(table, search.options.clock), _redundancy(table)
        del table
        _offer_interior(search, point, redundancy)


def scaling_at_size(search: Search) -> None:
    """Before Newton's method on the whole dual, whose every step would pass over the table many times."""
    if search.options.method == "newton":
        scaling(search)


def sifting_at_size(search: Search) -> None:
    """Before the simplex method on the whole table."""
    if sum(x.size for x in search.form.variables) > SIFTED_ABOVE:
        sifting(search)


def sifting(search: Search) -> None:
    """Exact transport, unless the user has named a solver."""
    if search.options.is_named or any(attempt.route == SIFTING for attempt in search.attempts):
        return
    if not (table := TransportForm.of(search.formulation.form)) or not (table.is_linear and table.is_scalable):
        return
    a, b = (side.target for side in table.sides)
    cost = table.cost if table.prior.all() else np.where(table.prior, table.cost, np.inf)
    for found in Sifting(cost, (a, b), search.options.clock).solutions():
        plan = {table.variable: np.bincount(found.pairs, found.masses, table.prior.size)}
        if not search.is_decided and search.checker.primal(plan).is_feasible:
            _offer_interior(search, plan, _redundancy(table))  # Before the multipliers take up memory.
        dual = search.formulation.declared_multipliers(table.multipliers(*found.potentials))
        search.log(Attempt(SIFTING, Stop.CONVERGED, detail=counted(found.rounds, "round")))
        search.consider(SIFTING, [plan], [dual])  # A repair would write out every pair.
        if search.is_closed:
            return
    search.log(Attempt(SIFTING, Stop.OUT_OF_TIME if search.options.clock.expired else Stop.STALLED))


def _scalable(search: Search) -> TransportForm | None:
    table = TransportForm.of(search.formulation.form)
    return table if table and table.temperature and table.is_scalable else None


def _attempt(table: TransportForm, clock: Clock) -> Attempt:
    cost = table.cost
    problem = EntropicTransport(
        table.on_live(cost), table.on_live(table.prior), table.temperature, table.live_sides
    )
    found = problem.solve(clock)
    potentials = [np.zeros(side.target.size) for side in table.sides]
    for potential, live, values in zip(potentials, table.live, found.potentials, strict=True):
        potential[live] = values
    if any(lines.any() for lines in table.idle):
        low = -max(abs(each).max() for each in potentials) - abs(cost).max() - EMPTIED * table.temperature
        for potential, lines in zip(potentials, table.idle, strict=True):
            potential[lines] = low
    points = (table.point(found.plan),), (table.multipliers(*potentials),)
    return Attempt(ROUTE, found.stop, None, *points, detail=counted(found.steps, "step"))


def _scaled_pattern(table: TransportForm, steps: int, clock: Clock, weights: Array | None = None) -> ScaledPlan:
    """The plan nearest to these weights on the pairs that the prior allows."""
    pattern = table.on_live(table.prior) > 0
    rows, columns = (side if side.is_fixed else MarginalTerm(side.target, 1.0) for side in table.live_sides)
    no_cost = np.broadcast_to(0.0, pattern.shape)
    prior = pattern if weights is None else np.multiply(weights, pattern, out=weights)
    return EntropicTransport(no_cost, prior, 1.0, (rows, columns), steps).solve(clock)


def _ranks(table: TransportForm, steps: int, clock: Clock) -> tuple[Array, bool]:
    """Each row's place in the order of its scaling for each unit of target, and whether those are final."""
    rows, columns = table.live
    scores, is_scaled = np.full(rows.size, -np.inf), True
    if table.is_scalable:
        found = _scaled_pattern(table, steps, clock)
        scores[rows] = found.potentials[0] - np.log(table.sides[0].target[rows])
        is_scaled = found.stop is Stop.CONVERGED
    else:
        scores[rows] = ~table.on_live(table.prior).any(axis=1)
    return np.argsort(np.argsort(-scores, kind="stable")), is_scaled


def _excesses(table: TransportForm, ranks: Array) -> tuple[Array, Array]:
    """The first rank that reaches each column, and (a(S) − b(N(S)))/Σa for the rows S up to each rank."""
    (a, _), (b, _) = table.sides
    order = np.argsort(ranks)
    pattern = (table.prior > 0)[order]
    reached = np.where(pattern.any(axis=0), pattern.argmax(axis=0), a.size)
    # Running sums in double precision would drift by more than a tight set may miss.
    steps = np.append(a[order], 0).astype(np.longdouble)
    np.subtract.at(steps, reached, b)
    return reached, (np.cumsum(steps[:-1]) / a.sum()).astype(float)


def _offer_separation(search: Search, table: TransportForm, u: Array, v: Array) -> bool:
    direction = search.formulation.declared_multipliers(table.multipliers(u, v), of_domains=True)
    return search.offer_separation(direction)


def _redundancy(table: TransportForm) -> Redundancy | None:
    """The totals of two fixed marginals are one sum. Zeros in the prior may tie further sums together."""
    if not table.is_balanced:
        return None
    every_row = table.multipliers(*(np.ones(side.target.size) for side in table.sides))
    return Redundancy(every_row, 1 if table.prior.all() else None, among_equalities=True)


def _offer_interior(search: Search, point: Point, redundancy: Redundancy | None) -> None:
    if search.offer_interior(point) and redundancy:
        search.redundancy = redundancy
        search.witnesses = replace(search.witnesses, is_redundant=True)


def _interior(table: TransportForm, clock: Clock) -> Point:
    """The product of the marginals, which a pattern has to scale. Two faint lines get more than that."""
    (a, _), columns = table.live_sides
    b = columns.target
    if a.min() < FAINT * a.sum() and b.min() < FAINT * b.sum():
        return table.point(_scaled_pattern(table, LOOKS[-1], clock, np.minimum.outer(a, b)).plan)
    if not table.is_full:
        return table.point(_scaled_pattern(table, LOOKS[-1], clock).plan)
    return table.point(np.outer(a / a.sum(), b) if columns.is_fixed else np.outer(a, b / b.sum()))
