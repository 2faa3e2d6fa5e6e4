"""The witnesses of a verdict, put into sentences that use the user's names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from divmin.duality import Form, Term, merged
from divmin.errors import listing
from divmin.expressions import Array, Point, RowSums, Variable
from divmin.functions import Ball, Box, Edge
from divmin.functions.epigraphs import Epigraph
from divmin.functions.simplex import without_total
from divmin.language.balls import DivergenceBall
from divmin.language.lowering import Declaration, ReportedTerm
from divmin.problem.precision import is_within_float32
from divmin.solve import Outcome
from divmin.solve.attempt import counted
from divmin.solve.min_radius import radius_of
from divmin.tables.aliases import Label
from divmin.verify import QualificationStatus
from divmin.verify.points import adjoint_sum, split_by_argument
from divmin.verify.witnesses import Face, exposed_face

_MEANINGS = {
    "holds": "A feasible point lies strictly inside every bound, so the dual optimum is attained.",
    "relative": "A feasible point lies in the relative interior, so the dual optimum is attained.",
    "boundary": "The targets lie on the edge of what can be reached, so the dual optimum is not "
    "attained: the multipliers grow without bound along the witness, and those reported mean little.",
    "tangent": "The ball only touches what can be reached, so the dual optimum may not be attained "
    "and the multipliers may mean nothing. Any larger ε restores the qualification.",
    "weakly_infeasible": "The constraints can be met only where the objective, or a bounded divergence, "
    "is infinite. "
    "Allow any ε > 0, or use a divergence that is finite at 0, such as KL.",
    "infeasible": "No point meets the constraints: the witness separates them from what can be reached.",
    "undecided": "No witness was found either way. The targets may lie within rounding of the edge "
    "of what can be reached.",
}
_TANGENT_TO_A_CONE = (
    "No feasible point lies strictly inside every cone, so the dual optimum may not be attained and there may "
    "be a duality gap."
)
_TANGENT_BALL = (
    "No feasible point lies strictly inside the divergence's ball, so the dual optimum may not be attained: "
    "λ may grow without bound, and the multipliers may mean nothing. Any larger ρ restores the qualification."
)
_FLOAT32 = (
    "The conflict is no larger than the rounding of float32, in which some of the input seems to have been "
    "held. Work the targets out in float64, or allow for the rounding with ε."
)
# The ranges of this many conflicting rows are given.
MOST_RANGES = 8
# Margins conflict as wholes if the witness weighs all their rows alike, to a solver's accuracy,
EQUAL_WEIGHTS = 1e-6
# and their signed sum is the same for all weights, to rounding.
CONSTANT_SUM = 1e-12


@dataclass(frozen=True, eq=False)
class Qualification:
    """Whether a constraint qualification holds, and why.

    Attributes:
        status: "holds", "relative", "boundary", "tangent", "weakly_infeasible", "infeasible" or "undecided".
        witness: if it holds, a feasible point inside every steep or open bound. If it fails, a direction y,
            signed like the multipliers, with ⟨y, b⟩ − ε‖y‖_* ≥ ⟨y, Ap⟩ for every p.
        min_eps: the smallest feasible ε, where one ball is too small or just large enough. Where only
            equalities conflict, the smallest tolerance on all of them. Where a bounded divergence is at
            fault, its tightest feasible ρ. None if it could not be enclosed.
        forced: the points that are forced onto a steep or open bound.
    """

    status: str
    holds: bool
    witness: Array | None
    min_eps: float | None
    forced: tuple[object, ...]
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join((f"{self.status}. {self.reasons[0]}", *self.reasons[1:]))


class CouplingRow(NamedTuple):
    """One row of a coupling term, with its entry of some multipliers."""

    term: Term
    place: int
    weight: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """Makes the ``Qualification`` of an outcome, with its reasons in the names of the declaration."""

    declaration: Declaration
    outcome: Outcome

    @property
    def qualification(self) -> Qualification:
        status, min_eps = self.outcome.verdict.qualification, self.outcome.min_eps
        reasons = [_MEANINGS[status], *self._redundancy(), *self._faces()]
        if status is QualificationStatus.TANGENT and self._touches_a_cone:
            reasons[0] = _TANGENT_BALL if self._rests_on_a_ball else _TANGENT_TO_A_CONE
        if status is QualificationStatus.INFEASIBLE:
            reasons += self._conflict()
            if is_within_float32(self.outcome.form, self._direction or {}, self.declaration.priors):
                reasons.append(_FLOAT32)
        if min_eps is not None and self._rests_on_a_ball:
            reasons.append(f"The tightest feasible bound ρ is {min_eps:.6g}.")
        elif min_eps is not None:
            has_ball = any(term.reports_multiplier and radius_of(term) for term in self._merged.coupling)
            what = "feasible ε" if has_ball else "tolerance ε on the equalities that would work"
            reasons.append(f"The smallest {what} is {min_eps:.6g}.")
        forced = tuple(label for _, labels, _ in self._forced for label in labels)
        return Qualification(status.value, status.holds, self._witness, min_eps, forced, tuple(reasons))

    @cached_property
    def _merged(self) -> Form:
        return merged(self.outcome.form)

    @property
    def _touching(self) -> tuple[Point, ...]:
        return self.outcome.certificate.touching[: self.outcome.verdict.faces]

    @property
    def _direction(self) -> Point | None:
        return self.outcome.direction

    @property
    def _rests_on_a_ball(self) -> bool:
        return any(ball.is_priced(self._direction) for ball in self.declaration.balls)

    def _ball_of(self, term: Term) -> DivergenceBall | None:
        return next((ball for ball in self.declaration.balls if ball.is_term(term)), None)

    @property
    def _touches_a_cone(self) -> bool:
        cones = [term for term in self.outcome.form.terms if term.function.domain.may_open_gap]
        return any(term.multiplier(y).any() for term in cones for y in self._touching)

    @property
    def _witness(self) -> Array | None:
        if self.outcome.verdict.qualification.holds:
            point = self.outcome.certificate.interior or {}
            return np.concatenate([np.zeros(0), *(point[x] for x in self.outcome.form.variables)])
        if (direction := self._direction) is None:
            return None
        coupling = self._merged.coupling
        reported_terms = [
            reported.phi(direction)
            for reported in self.declaration.reported_terms
            if reported.multiplier in direction
        ]
        shown = np.concatenate(
            reported_terms or [-term.multiplier(direction) for term in coupling] or [np.zeros(0)]
        )
        length = abs(shown).max(initial=0)
        if len(coupling) == 1 and isinstance(ball := coupling[0].function, Ball):
            length = ball.norm.dual(coupling[0].multiplier(direction))
        return shown / (length or 1) + 0.0

    def _rows(self, multipliers: Point) -> list[CouplingRow]:
        """The coupling rows whose multiplier is not 0."""
        terms = (term for term in self._merged.coupling if term.name in multipliers)
        entries = ((term, term.multiplier(multipliers)) for term in terms)
        rows = []
        for term, y in entries:
            # A divergence ball counts as one row: its level if that has a multiplier, and else its domain.
            places = np.flatnonzero(y)[-1:] if self._ball_of(term) else np.flatnonzero(y)
            rows += [CouplingRow(term, int(j), float(y[j])) for j in places]
        return rows

    def _name(self, row: CouplingRow) -> str:
        if reported := self._reported_terms.get(row.term.name):
            return reported.feature(row.place)
        if ball := self._ball_of(row.term):
            part = "bound on" if row.place == row.term.size - 1 else "domain of"
            return f"the {part} the divergence in {ball.name}"
        arg, place = row.term.args[0], row.place
        is_a_sum = any(isinstance(A, RowSums) for summand in arg.summands for A in summand.maps[-1:])
        if is_a_sum and not row.term.reports_multiplier:
            return "the total mass"
        for arg in row.term.args:
            if place < arg.size:
                break
            place -= arg.size
        return f"the bound on {arg.formula}" + (f"[{place}]" if arg.size > 1 else "")

    @cached_property
    def _reported_terms(self) -> dict[Variable, ReportedTerm]:
        return {reported.multiplier: reported for reported in self.declaration.reported_terms}

    def _names(self, rows: list[CouplingRow]) -> str:
        return listing(map(self._name, rows))

    def _redundancy(self) -> Iterator[str]:
        if not (found := self.outcome.redundancy) or not self.outcome.verdict.qualification.holds:
            return
        count = counted(found.combinations, "combination") if found.combinations else "some combinations"
        consequence = "are not unique" if found.among_equalities else "need not be unique"
        yield (
            f"Redundant features: {count} of {self._names(self._rows(found.rows))} "
            f"cannot vary, so the multipliers {consequence}."
        )

    @cached_property
    def _forced(self) -> list[tuple[str, list[Label], str]]:
        """For each term with entries that are held at a hard edge: its argument, their labels, and where."""
        face, found = Face(self.outcome.form), []
        for direction in self._touching:
            face = exposed_face(face, direction, None) or face
        for before, after in zip(self.outcome.form.terms, face.form.terms, strict=False):
            box, fixed = before.function.domain, after.function.domain
            if isinstance(box, Epigraph) and isinstance(fixed, Epigraph) and after is not before:
                box, fixed, before = box.h.domain, fixed.h.domain, replace(before, args=before.args[:1])
            if after is before or not (isinstance(box, Box) and isinstance(fixed, Box)):
                continue
            edges = np.where(fixed.upper.value == box.lower.value, box.lower_edge, box.upper_edge)
            is_new = fixed.fixed_entries(before.size) & ~box.fixed_entries(before.size)
            if (entries := np.flatnonzero(is_new & (edges > Edge.SOFT))).size:
                owners = (each for each in self.declaration.unknowns if before.acts_on(each.variable))
                owner = next(owners, None)
                where = "a bound" if np.broadcast_to(fixed.upper.value, before.size)[entries].any() else "zero"
                labels: list[Label] = owner.describe(entries) if owner else [*entries.tolist()]
                found.append((before.args[0].formula.text, labels, where))
        return found

    def _faces(self) -> Iterator[str]:
        for name, labels, where in self._forced:
            points = "the point labelled" if len(labels) == 1 else f"the {len(labels):,} points labelled"
            yield f"{name} is forced to {where} at {points} {listing(labels)}."
        if self._touching and (rows := self._rows(self._touching[0])):
            holds = self.outcome.verdict.qualification.holds
            consequence = ", so the multipliers need not be unique" if holds else ""
            yield f"No slack is left in {self._names(rows)}{consequence}."

    def _conflict(self) -> Iterator[str]:
        """Sentences on the rows that the separating witness rests on."""
        rows = self._rows(self._direction or {})
        has_a_ball = any(self._ball_of(row.term) for row in rows)
        if len(rows) > 1 and not has_a_ball and (totals := self._totals(rows)):
            yield totals
            return
        if len(rows) > 1:
            yield f"These cannot hold together: {self._names(rows)}."
        ranges = (self._range(row) for row in rows[:MOST_RANGES] if isinstance(row.term.function, Box | Ball))
        yield from filter(None, ranges)

    def _scores(self, rows: list[CouplingRow], signs: Iterable[float]) -> Point:
        """Aᵀy, for a y that has these signs on these rows."""
        ys = {row.term: np.zeros(row.term.size) for row in rows}
        for row, sign in zip(rows, signs, strict=True):
            ys[row.term][row.place] = sign
        return adjoint_sum(pair for term, y in ys.items() for pair in split_by_argument(term, y))

    def _extreme(self, scores: Point, sign: int) -> float:
        """The greatest (or least) ⟨s, x⟩ within each variable's own bounds, from their support functions."""
        total = 0.0
        for x, s in scores.items():
            if own := self._merged.separable_term(x):
                with np.errstate(all="ignore"):
                    total += own.function.domain.conjugate(sign * s)
            elif s.any():
                total += np.inf
        return 0.0 + sign * total

    def _range(self, row: CouplingRow) -> str | None:
        """A sentence on what one row could reach if it stood alone, or None if that has no limit."""
        scores = self._scores([row], [1])
        least, most = self._extreme(scores, -1), self._extreme(scores, 1)
        if least == most == 0:
            return f"{self._name(row)} has target {_target(row):.10g}, but no point has it."
        if not least <= most or (np.isinf(least) and np.isinf(most)):
            return None
        bounded = [x.label for x in scores if self._has_bounds(x)]
        within = f", within the bounds on {listing(bounded)}" if bounded else ""
        reach = f"can reach from {least:.10g} to {most:.10g}{within}"
        return f"{self._name(row)} has target {_target(row):.10g} and {reach}."

    def _has_bounds(self, x: Variable) -> bool:
        """Whether a cap or a floor holds the variable, and not only its sign and its total."""
        own = self._merged.separable_term(x)
        box = without_total(own.function.domain) if own else None
        return isinstance(box, Box) and any(np.any(np.isfinite(end) & (end != 0)) for end in box.ends)

    def _totals(self, rows: list[CouplingRow]) -> str | None:
        """A sentence on margins whose targets miss the sum that all weights give them, if the rows are such."""
        weights = np.array([row.weight for row in rows])
        if not np.allclose(abs(weights), abs(weights[0]), rtol=EQUAL_WEIGHTS, atol=0):
            return None
        scores = self._scores(rows, np.sign(weights))
        least, most = self._extreme(scores, -1), self._extreme(scores, 1)
        sides = [side for sign in (1, -1) if (side := [row for row in rows if sign * row.weight > 0])]
        totals = [sum(map(_target, side)) for side in sides]
        # Totals that differ only far down are told in full, or they would read as equal.
        digits = 12 if len({f"{total:.12g}" for total in totals}) == len(totals) else 17
        sums = [
            f"{self._names(side)} sum to {total:.{digits}g}" for side, total in zip(sides, totals, strict=True)
        ]
        are_bounds = all(isinstance(row.term.function, Box) and row.term.reports_multiplier for row in rows)
        if len(sides) == 2 and are_bounds and least == 0 and most == np.inf:
            return (
                f"The targets of {sums[1]}, and those of {sums[0]}. "
                "But whatever counts towards the first counts at least as much towards the second."
            )
        if not (np.isfinite(least) and np.isclose(least, most, rtol=CONSTANT_SUM, atol=0)):
            return None
        if len(sides) == 1:
            total = 0.0 + most * np.sign(weights[0])
            return (
                f"The margin has the wrong total: the targets of {sums[0]}, but they must sum to {total:.12g}."
            )
        if most == 0:
            return f"The margins have different totals: the targets of {sums[0]}, and those of {sums[1]}."
        return None


def _target(row: CouplingRow) -> float:
    return 0.0 - float(np.concatenate([arg.offset({}) for arg in row.term.args])[row.place])
