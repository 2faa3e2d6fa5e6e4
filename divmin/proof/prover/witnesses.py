"""Each witness of a certificate, from the solver's point of the same name."""

from __future__ import annotations

import numpy as np

from divmin.proof.checker import ProofChecker, RelaxedRows
from divmin.proof.intervals import ULP, Array, Interval
from divmin.proof.norms import PowerOfNorm
from divmin.proof.points import ExactPoint, PointWithBasis
from divmin.proof.prover import bases
from divmin.proof.prover.correction import Region, corrected
from divmin.proof.prover.cuts import Cuts, dual_cuts, primal_cuts
from divmin.proof.refusal import require

# The price of an idle constraint is raised to this share of the largest multiplier, as λf*(s/λ) needs λ > 0.
LEAST_PRICE = 1e-15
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

    return corrected(Region(checker.primal, lower, upper, cuts if constraints else None, accept), x), chosen


def _relaxation(checker: ProofChecker, equations: Array, missed: Array) -> RelaxedRows:
    statement = checker.statement
    others = np.setdiff1d(equations, missed)
    E, is_free = statement.A.take_rows(others), (statement.lower < statement.upper)[statement.unknowns]
    columns = bases.sample(E, is_free.astype(float))
    rows, pivots = bases.basis(bases.as_sparse(E.take_columns(columns)).toarray())
    return RelaxedRows(missed, others[rows], columns[pivots])


def dual_witness(checker: ProofChecker, y: Array, with_objective: bool) -> PointWithBasis:
    """Multipliers that give a lower bound or, without the objective, that show infeasibility."""
    statement, terms = checker.statement, checker.terms(with_objective)
    u = np.concatenate([np.zeros(statement.A.width), np.nan_to_num(y)])
    floor = LEAST_PRICE * (abs(u).max() or NO_PRICES)
    for term in terms:
        f = term.function
        if term.is_constraint and isinstance(f, PowerOfNorm) and f.k == 1:
            least = f.dual_lengths(Interval.of(u[term.entries]), term.runs).hi / f.weight.lo * (1 + 8 * ULP)
            u[term.levels] = np.minimum(u[term.levels], -least)
        else:
            u[term.levels] = np.minimum(u[term.levels], -floor)
    lower, upper = checker.dual_box(Interval.of(u), with_objective)
    for term in terms:
        if term.is_constraint and not (isinstance(term.function, PowerOfNorm) and term.function.k == 1):
            upper[term.levels] = -floor
            if np.isfinite(lower[term.entries]).any() or np.isfinite(upper[term.entries]).any():
                lower[term.levels] = upper[term.levels] = u[term.levels]  # Those bounds are for this price.

    def cuts(v: Interval, sizes: Array) -> list[Cuts]:
        return [found for term in terms if (found := dual_cuts(term, v, sizes))]

    has_cuts = any(isinstance(term.function, PowerOfNorm) for term in terms)
    accept = checker.lower_bound if with_objective else checker.separate
    return corrected(Region(checker.dual, lower, upper, cuts if has_cuts else None, accept), u[statement.rows])
