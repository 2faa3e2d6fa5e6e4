"""Each witness of a certificate, from the solver's point of the same name."""

from __future__ import annotations

import numpy as np

from divmin.proof.checker import ProofChecker, RelaxedRows
from divmin.proof.intervals import ULP, Array, Interval
from divmin.proof.norms import PowerOfNorm
from divmin.proof.points import ExactPoint, PointWithBasis, no_indices
from divmin.proof.prover import bases
from divmin.proof.prover.correction import Region, find_witness_near
from divmin.proof.prover.cuts import Cuts, dual_cuts, primal_cuts, slope_cuts
from divmin.proof.refusal import Refusal, require
from divmin.proof.separable import SeparableSum

# A price that is not held at 0 is at least this share of the largest multiplier, as λf*(s/λ) needs λ > 0.
LEAST_PRICE = 1e-15
# Below these shares, in turn, a price is taken for 0. An interior-point solver leaves it near its tolerance.
IDLE_PRICES = (1e-14, 1e-10, 1e-7)
# What stands for the largest multiplier if all are 0. It is far from underflow, and too small to show.
NO_PRICES = 1e-50


def primal_witness(
    checker: ProofChecker, x: Array, given: RelaxedRows | None = None
) -> tuple[PointWithBasis, RelaxedRows]:
    """A feasible point. With a ``given`` relaxation it must be an interior one, and relaxes no other rows."""
    statement = checker.statement
    lower, upper = statement.inner_box
    equations = np.flatnonzero(statement.lower[statement.rows] == statement.upper[statement.rows])
    constraints = [term for term in statement.terms if term.is_constraint]
    relaxations = {(): given or RelaxedRows()}
    chosen = relaxations[()]
    if given and given.rows.size:
        lower, upper = lower.copy(), upper.copy()
        lower[statement.rows][given.rows], upper[statement.rows][given.rows] = -np.inf, np.inf

    def accept(witness: PointWithBasis) -> None:
        nonlocal chosen
        chosen = relaxations[()]
        if not given and (left_out := np.setdiff1d(equations, witness.rows)).size:
            values = ExactPoint(checker.primal, witness).outside(lower, upper) - statement.A.width
            missed = tuple(np.intersect1d(values, left_out))
            if missed not in relaxations:
                relaxations[missed] = _relaxation(checker, equations, np.array(missed, np.int64))
            chosen = relaxations[missed]
        is_interior = checker.feasible(witness, chosen).is_interior
        require(is_interior or not given, "no point was found strictly inside the curved constraints")

    def cuts(v: Interval, sizes: Array) -> list[Cuts]:
        return [primal_cuts(term, v, sizes) for term in constraints]

    return find_witness_near(
        Region(checker.primal, lower, upper, cuts if constraints else None, accept), x
    ), chosen


def _relaxation(checker: ProofChecker, equations: Array, missed: Array) -> RelaxedRows:
    statement = checker.statement
    others = np.setdiff1d(equations, missed)
    E, is_free = statement.A.take_rows(others), (statement.lower < statement.upper)[statement.unknowns]
    columns = bases.sample(E, is_free.astype(float))
    rows, pivots = bases.basis(bases.as_sparse(E.take_columns(columns)).toarray())
    return RelaxedRows(missed, others[rows], columns[pivots])


def dual_witness(checker: ProofChecker, y: Array, with_objective: bool) -> PointWithBasis:
    """Multipliers that give a lower bound or, without the objective, that show infeasibility.

    The price of an idle constraint is first held at 0, as the dual's equations may demand. Failing that it is
    raised a little, which leaves the constraint's other multipliers room to move.
    """
    terms = [term for term in checker.terms(with_objective) if term.is_constraint]
    u = np.concatenate([np.zeros(checker.statement.A.width), np.nan_to_num(y)])
    largest = abs(u).max() or NO_PRICES
    floor = LEAST_PRICE * largest
    for term in terms:
        f = term.function
        if isinstance(f, PowerOfNorm) and f.k == 1:
            least = f.dual_lengths(Interval.of(u[term.entries]), term.runs).hi / f.weight.lo * (1 + 8 * ULP)
            u[term.levels] = np.minimum(u[term.levels], -least)
        else:
            u[term.levels] = np.minimum(u[term.levels], -floor)
    levels = np.concatenate([no_indices(), *(term.levels for term in terms)])
    exact, *wider = (levels[-u[levels] <= share * largest] for share in IDLE_PRICES)
    choices = {idle.size: idle for idle in (exact, no_indices(), *wider)}
    has_sums = any(isinstance(term.function, SeparableSum) for term in terms)
    refusals = []
    for idle in choices.values():
        for moves_prices in (False, True)[: 1 + has_sums]:
            try:
                return _corrected_dual(checker, u, idle, floor, with_objective, moves_prices)
            except Refusal as refusal:
                refusals.append(refusal)
    raise refusals[0]


def _corrected_dual(
    checker: ProofChecker, u: Array, idle: Array, floor: float, with_objective: bool, moves_prices: bool
) -> PointWithBasis:
    """The multipliers of a bounded sum lie between its slopes times its price, which is 0 at the idle levels.

    With the price held those are plain bounds. If an equation ties several prices they must move too.
    """
    terms, u = checker.terms(with_objective), u.copy()
    u[idle] = 0
    lower, upper = checker.dual_box(Interval.of(u), with_objective)
    lower[idle] = 0
    cones = []
    for term in terms:
        if not term.is_constraint:
            continue
        f, at, is_idle = term.function, term.entries, np.isin(term.levels, idle)
        if isinstance(f, PowerOfNorm):
            still = at.reshape(term.runs, -1)[is_idle]
            lower[still] = upper[still] = 0
            if f.k == 1:
                continue
        levels = term.levels[~is_idle]
        upper[levels] = -floor
        is_tied = [np.isfinite(end[at]) & (end[at] != 0) for end in (lower, upper)]
        if np.any(is_tied) and not moves_prices:
            lower[levels] = upper[levels] = u[levels]
        elif np.any(is_tied):
            prices = -np.repeat(u[term.levels], at.size // term.runs)
            least, most = np.where(is_tied, [lower[at] / prices, upper[at] / prices], np.nan)
            cones.append((term, least, most))
            lower[at[is_tied[0]]], upper[at[is_tied[1]]] = -np.inf, np.inf

    def cuts(v: Interval, sizes: Array) -> list[Cuts]:
        of_norms = [found for term in terms if (found := dual_cuts(term, v, sizes))]
        return of_norms + [slope_cuts(term, v, sizes, least, most) for term, least, most in cones]

    has_cuts = cones or any(isinstance(term.function, PowerOfNorm) for term in terms)
    accept = checker.lower_bound if with_objective else checker.separate
    region = Region(checker.dual, lower, upper, cuts if has_cuts else None, accept)
    return find_witness_near(region, u[checker.statement.rows])
