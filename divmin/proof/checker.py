"""The checker: weak duality, in intervals. It believes nothing that a certificate says about its points.

The cost of a point that meets every constraint exactly is an upper bound. For any y, the vector u = (−Aᵀy, y)
has ⟨u, v⟩ = 0 at every x, so the cost is at least −sup (⟨u, v⟩ − cost(v)), taken over all v in the bounds,
which falls apart term by term. Without the objective, a positive lower bound shows that no x is feasible.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from divmin.proof.intervals import Array, Interval, joined
from divmin.proof.norms import PowerOfNorm
from divmin.proof.points import ExactPoint, LinearSide, PointWithBasis, no_indices
from divmin.proof.refusal import Refusal, require
from divmin.proof.separable import SeparableSum, support
from divmin.proof.statement import StatedProblem, StatedTerm
from divmin.proof.validation import are_indices, validate

MOST_MISS = 2.0**-42
"""A relaxed row may miss by this share of |A||x| + |b|: 2,048 roundings, as in a sum of four million terms."""


@dataclass(frozen=True, eq=False)
class RelaxedRows:
    """Equations that may miss their targets, as they are combinations of the ``basis`` equations.

    The coefficients of a combination are those that make it agree with its row in the ``columns``.
    """

    rows: Array = field(default_factory=no_indices)
    basis: Array = field(default_factory=no_indices)
    columns: Array = field(default_factory=no_indices)


@dataclass(frozen=True, eq=False)
class ProofCertificate:
    """A problem and points, any of which may be missing. The points have the names that divmin.verify uses."""

    statement: StatedProblem
    primal: PointWithBasis | None = None
    dual: PointWithBasis | None = None
    interior: PointWithBasis | None = None
    separation: PointWithBasis | None = None
    relaxation: RelaxedRows = field(default_factory=RelaxedRows)


class Feasible(NamedTuple):
    """What a feasible point shows: a cost, perhaps Slater's condition, and how far each relaxed row misses."""

    cost: float
    is_interior: bool
    misses: Array


@dataclass(frozen=True)
class Findings:
    """Bounds on the least cost, with each relaxed row (an entry of v) and the amount that it may miss by."""

    lower: float = -np.inf
    upper: float = np.inf
    is_infeasible: bool = False
    is_qualified: bool = False
    relaxed: tuple[tuple[int, float], ...] = ()


class ProofChecker:
    """Each method proves one claim about the statement or raises ``Refusal``. It recalls what it has proved."""

    def __init__(self, statement: StatedProblem) -> None:
        validate(statement)
        self.statement = statement
        self.primal, self.dual = LinearSide.primal(statement), LinearSide.dual(statement)
        self._feasible: dict[tuple[PointWithBasis, RelaxedRows], Feasible] = {}
        self._bounds: dict[tuple[PointWithBasis, bool], tuple[float, Interval]] = {}
        self._dependent: set[RelaxedRows] = set()

    def findings(self, certificate: ProofCertificate) -> Findings:
        if certificate.separation:
            self.separate(certificate.separation)
            return Findings(np.inf, np.inf, is_infeasible=True)
        relaxation, lower = certificate.relaxation, -np.inf
        offered = filter(None, [certificate.primal, certificate.interior])
        points = [self.feasible(each, relaxation) for each in offered]
        # Each miss is the same at all points, as it follows from equations that hold at all of them.
        rows = relaxation.rows + self.statement.A.width if points else no_indices()
        misses = points[0].misses if points else np.zeros(0)
        if certificate.dual:
            lower, u = self._bound(certificate.dual, with_objective=True)
            if rows.size:
                lower = float((lower - (abs(u[rows]) * misses).sum()).lo)
        return Findings(
            lower,
            min((each.cost for each in points), default=np.inf),
            is_qualified=any(each.is_interior for each in points),
            relaxed=tuple((int(row), float(miss)) for row, miss in zip(rows, misses, strict=True) if miss),
        )

    def feasible(self, witness: PointWithBasis, relaxation: RelaxedRows) -> Feasible:
        if (witness, relaxation) not in self._feasible:
            self._feasible[witness, relaxation] = self._evaluated(witness, relaxation)
        return self._feasible[witness, relaxation]

    def lower_bound(self, witness: PointWithBasis) -> float:
        return self._bound(witness, with_objective=True)[0]

    def separate(self, witness: PointWithBasis) -> None:
        require(self._bound(witness, with_objective=False)[0] > 0, "the separating direction does not separate")

    def terms(self, with_objective: bool) -> list[StatedTerm]:
        return [term for term in self.statement.terms if with_objective or term.is_constraint]

    def dual_box(self, u: Interval, with_objective: bool) -> tuple[Array, Array]:
        """Where u must lie for the supremum to be finite, as far as bounds can say it. A level's is ≤ 0."""
        least, most = np.zeros((2, u.lo.size))
        for term in self.terms(with_objective):
            f = priced(term, u)
            ends = f.slopes() if isinstance(f, SeparableSum) else (-np.inf, np.inf)
            least[term.entries], most[term.entries] = ends
            least[term.levels] = -np.inf
        lower, upper = self._with_free_levels(*self.statement.outer_box)
        return np.where(lower > -np.inf, -np.inf, least), np.where(upper < np.inf, np.inf, most)

    def _evaluated(self, witness: PointWithBasis, relaxation: RelaxedRows) -> Feasible:
        statement, point = self.statement, ExactPoint(self.primal, witness)
        self.require_dependence(relaxation)
        missing = point.outside(*statement.inner_box)
        relaxed = relaxation.rows + statement.A.width
        self._require_none(np.setdiff1d(missing, relaxed), "the point misses a bound on {}")
        v = point.enclosure
        misses = abs(v[relaxed] - statement.lower[relaxed]).hi
        sizes = statement.A.take_rows(relaxation.rows).magnitude(witness.base)
        self._require_none(relaxed[~(misses <= MOST_MISS * sizes)], "{} misses by more than rounding")
        costs, is_interior = [Interval.of(np.zeros(1))], True
        for term in statement.terms:
            self._require_none(np.intersect1d(relaxed, term.entries) if relaxed.size else relaxed,
                               "{} is relaxed, but is the argument of a function")  # fmt: skip
            z = v[term.entries]
            totals = term.function.totals(z, term.runs)
            if term.is_constraint:
                room = v[term.levels].lo
                self._require_none(term.levels[~(totals.hi <= room)], "the point exceeds {}")
                is_interior &= _is_polyhedral(term.function) or bool(np.all(totals.hi < room))
            else:
                costs.append(totals)
            is_interior &= _is_off_steep_edges(term.function, z)
        cost = float(joined(costs).sum().hi)
        require(np.isfinite(cost), "the objective is not finite at the point")
        return Feasible(cost, is_interior, misses)

    def require_dependence(self, relaxation: RelaxedRows) -> None:
        """Each relaxed row is a combination of other equations, in every column that is not fixed."""
        if relaxation in self._dependent:
            return
        statement, A = self.statement, self.statement.A
        rows, basis = relaxation.rows, relaxation.basis
        is_fixed = statement.lower == statement.upper
        require(
            are_indices(rows, A.height) and are_indices(basis, A.height)
            and is_fixed[statement.rows][np.union1d(rows, basis)].all() and not np.isin(rows, basis).any(),
            "the rows of a relaxation are not distinct equations",
        )  # fmt: skip
        slack = np.where(is_fixed, np.inf, 0)
        slack[statement.rows] = np.inf
        for row in rows:
            y = (np.arange(A.height) == row).astype(float)
            combination = PointWithBasis(y, relaxation.columns, np.zeros(relaxation.columns.shape), basis)
            require(
                not ExactPoint(self.dual, combination).outside(-slack, slack).size,
                f"{statement.name(A.width + row)} misses, and is no exact combination of other equations",
            )
        self._dependent.add(relaxation)

    def _bound(self, witness: PointWithBasis, with_objective: bool) -> tuple[float, Interval]:
        """The lower bound, and the multipliers u."""
        if (witness, with_objective) in self._bounds:
            return self._bounds[witness, with_objective]
        point = ExactPoint(self.dual, witness)
        u = point.enclosure
        missing = point.outside(*self.dual_box(u, with_objective))
        self._require_none(missing, "the multiplier of {} is outside the domain of the dual")
        lower, upper = self.statement.outer_box
        suprema, is_plain = [], np.ones(u.lo.size, bool)
        for term in self.terms(with_objective):
            f, at = priced(term, u), term.entries
            if isinstance(f, SeparableSum):
                suprema.append(f.conjugate(u[at], lower[at], upper[at]).reshape(1))
            else:
                suprema.append(f.conjugate(u[at], term.runs).reshape(1))
            is_plain[at] = is_plain[term.levels] = False
        suprema.append(support(u[is_plain], lower[is_plain], upper[is_plain]))
        bound = -float(joined(suprema).sum().hi)
        require(np.isfinite(bound), "the dual objective is not finite at the multipliers")
        self._bounds[witness, with_objective] = bound, u
        return bound, u

    def _with_free_levels(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The lower bound makes no use of any bounds on levels. To drop a constraint can only lower it."""
        levels = np.concatenate([no_indices(), *(term.levels for term in self.statement.terms)])
        if levels.size:
            lower, upper = lower.copy(), upper.copy()
            lower[levels], upper[levels] = -np.inf, np.inf
        return lower, upper

    def _require_none(self, entries: Array, reason: str) -> None:
        if entries.size:
            raise Refusal(reason.format(self.statement.name(int(entries[0]))))


def priced(term: StatedTerm, u: Interval) -> SeparableSum | PowerOfNorm:
    """f, or λf for a constraint f(z) ≤ t. There λ = −uₜ ≥ 0, so that uₜt ≤ −λf(z)."""
    return term.function.priced(-u[term.levels], term.entries.size) if term.is_constraint else term.function


def _is_polyhedral(f: SeparableSum | PowerOfNorm) -> bool:
    return (
        f.name in ("kink", "total_variation")
        if isinstance(f, SeparableSum)
        else f.k == 1 and f.norm.is_polyhedral
    )


def _is_off_steep_edges(f: SeparableSum | PowerOfNorm, z: Interval) -> bool:
    if not isinstance(f, SeparableSum) or not f.h.is_steep:
        return True
    first, last = f.domain()
    return bool(np.all((first.hi < z.lo) & (z.hi < last.lo)))
