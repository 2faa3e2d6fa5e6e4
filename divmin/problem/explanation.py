"""The evidence of a verdict, put into sentences that use the user's names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from divmin.duality import Term
from divmin.errors import listing
from divmin.expressions import Array
from divmin.functions import Ball
from divmin.language.lowering import Declaration, Sheet
from divmin.solvers.attempt import counted
from divmin.verify import Decision, Standing
from divmin.verify.separation import Direction, axis

_MEANINGS = {
    Standing.HOLDS: "A feasible point lies strictly inside every bound, so the dual optimum is attained.",
    Standing.RELATIVE: "It holds in its weaker form, so the dual optimum is attained.",
    Standing.BOUNDARY: "The targets lie on the edge of what can be reached, so the dual optimum is not "
    "attained: the multipliers grow without bound along the witness, and those reported mean little.",
    Standing.TANGENT: "The ball only touches what can be reached, so the dual optimum may not be attained "
    "and the multipliers may mean nothing. Any larger ε restores the qualification.",
    Standing.WEAKLY_INFEASIBLE: "The constraints can be met only where the objective is infinite. "
    "Allow any ε > 0, or use a divergence that is finite at 0, such as KL.",
    Standing.INFEASIBLE: "No point meets the constraints: the witness separates them from what can be reached.",
    Standing.UNDECIDED: "No witness was found either way. The targets may lie within rounding of the edge "
    "of what can be reached; a slightly larger ε would settle it.",
}
_TANGENT_TO_A_CONE = (
    "No feasible point lies strictly inside every cone, so the dual optimum may not be attained and there may "
    "be a duality gap."
)


@dataclass(frozen=True, eq=False)
class Qualification:
    """Whether a constraint qualification holds, and why.

    Attributes:
        status: "holds", "relative", "boundary", "tangent", "weakly_infeasible", "infeasible" or "undecided".
        witness: if it holds, a feasible point inside every steep or open bound. If it fails, a direction y,
            signed like the multipliers, with ⟨y, b⟩ − ε‖y‖_* ≥ ⟨y, Ap⟩ for every p.
        min_eps: the smallest feasible ε, where one ball is too small or just large enough. Where only
            equalities conflict, the smallest tolerance on all of them.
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


@dataclass(frozen=True, eq=False)
class Explanation:
    declaration: Declaration
    decision: Decision

    @property
    def qualification(self) -> Qualification:
        decision = self.decision
        reasons = [_MEANINGS[decision.standing], *self._redundancy(), *self._faces()]
        has_cone = any(face.term.function.domain.may_open_gap for face in decision.faces)
        if decision.standing is Standing.TANGENT and has_cone:
            reasons[0] = _TANGENT_TO_A_CONE
        if decision.standing is Standing.INFEASIBLE:
            reasons += self._conflict(decision.directions[0])
        if decision.min_eps is not None:
            has_ball = any(
                not term.function.domain.pinned(term.size).all() for term in self._kept if term.function.is_even
            )
            what = "feasible ε" if has_ball else "tolerance ε on the equalities that would work"
            reasons.append(f"The smallest {what} is {decision.min_eps:.6g}.")
        forced = tuple(label for _, labels, _ in self._forced() for label in labels)
        return Qualification(
            decision.standing.value, decision.holds, self._witness, decision.min_eps, forced, tuple(reasons)
        )

    @property
    def _kept(self) -> list[Term]:
        return [term for term in self.decision.split.coupling if term.kept]

    @property
    def _witness(self) -> Array | None:
        decision = self.decision
        if decision.holds:
            return np.concatenate([np.zeros(0), *(decision.point or {}).values()])
        if not decision.directions:
            return None
        split, y = decision.directions[0].split, decision.directions[0].y
        prices = split.dual_point(y)
        sheets = [sheet for sheet in self.declaration.sheets if sheet.multiplier in prices]
        shown = np.concatenate([sheet.prices(prices) for sheet in sheets] or list(prices.values()))
        balls = [term.function for term in split.coupling if isinstance(term.function, Ball)]
        length = balls[0].norm.dual(y) if len(balls) == len(split.coupling) == 1 else abs(shown).max()
        return shown / (length or 1) + 0.0

    def _row(self, j: int) -> tuple[Term, Sheet | None, int]:
        split = self.decision.split
        term, rows = next((term, rows) for term, rows in split.parts(np.arange(split.size)) if j in rows)
        sheet = next((sheet for sheet in self.declaration.sheets if sheet.multiplier is term.name), None)
        return term, sheet, j - int(rows[0])

    def _name(self, j: Any) -> str:
        term, sheet, row = self._row(j)
        if sheet:
            return sheet.feature(row)
        return (
            "the total mass"
            if term.name.label == "Λ"
            else f"the bound on {term.args[0].notation.symbol}[{row}]"
        )

    def _redundancy(self) -> Iterator[str]:
        null, split = self.decision.null, self.decision.split
        if null is None or not null.size:
            return
        rows = np.flatnonzero(abs(null).max(axis=1) > 1e-6)
        count = "some combinations" if split.is_wide else counted(null.shape[1], "combination")
        consequence = "are not unique" if split.equalities.null.size else "need not be unique"
        yield (
            f"Redundant features: {count} of {listing(map(self._name, rows))} "
            f"cannot vary, so the multipliers {consequence}."
        )

    def _forced(self) -> Iterator[tuple[str, list[Any], str]]:
        for face in self.decision.faces:
            if (entries := np.flatnonzero(face.forced)).size:
                owners = (each for each in self.declaration.unknowns if face.term.acts_on(each.variable))
                owner = next(owners, None)
                at_zero = not face.set.retract(np.ones(face.forced.size))[entries].any()
                labels = owner.describe(entries) if owner else entries.tolist()
                yield face.term.args[0].notation.symbol.text, labels, "zero" if at_zero else "a bound"

    def _faces(self) -> Iterator[str]:
        for name, labels, where in self._forced():
            yield f"{name} is forced to {where} at {len(labels):,} of its points: {listing(labels)}."
        if self.decision.faces:
            rows = np.flatnonzero(abs(self.decision.directions[0].y) * self.decision.split.unit > 1e-9)
            unique = ", so the multipliers need not be unique" if self.decision.holds else ""
            yield f"No slack is left in {listing(map(self._name, rows))}{unique}."

    def _conflict(self, direction: Direction) -> Iterator[str]:
        rows = np.flatnonzero(direction.y)
        if rows.size > 1 and (totals := self._totals(direction, rows)):
            yield totals
            return
        if rows.size > 1:
            yield f"These cannot hold together: {listing(map(self._name, rows))}."
        yield from (self._range(j) for j in rows[:8])

    def _target(self, j: int) -> float:
        term, _, row = self._row(j)
        declared = next(each for each in self.declaration.form.terms if each.name is term.name)
        return 0.0 - float(np.concatenate([arg.offset({}) for arg in declared.args])[row])

    def _range(self, j: int) -> str:
        """What one row could reach if it stood alone."""
        split, name, target = self.decision.split, self._name(j), self._target(j)
        least, most = (
            target + split.offset[j] - sign * Direction(split, axis(split, j, sign)).reach * split.unit[j]
            for sign in (1, -1)
        )
        least, most = (0.0 if abs(end) <= split.rounding[j] else end for end in (least, most))
        if least == most == 0:
            return f"{name} has target {target:.10g}, but no point has it."
        return f"{name} has target {target:.10g} and can reach from {least:.10g} to {most:.10g}."

    def _totals(self, direction: Direction, rows: Array) -> str | None:
        """Margins that must have the same sum, or sum to the mass, whatever the weights are."""
        y = direction.y / abs(direction.y).max()
        if abs(abs(y[rows]) - 1).max() > 1e-6 or any(margin.any() for margin in direction.margins.values()):
            return None
        sides = [side for side in (rows[y[rows] > 0], rows[y[rows] < 0]) if side.size]
        sums = [
            f"{listing(map(self._name, side))} sum to {sum(map(self._target, side)):.12g}" for side in sides
        ]
        if len(sides) == 2 and abs(direction.reach) < 1e-9:
            return f"The margins have different totals: the targets of {sums[0]}, and those of {sums[1]}."
        if len(sides) == 1:
            cancelled = sum(self._target(j) + direction.split.offset[j] for j in rows)
            total = cancelled - direction.reach / direction.y[rows[0]]
            return (
                f"The margin has the wrong total: the targets of {sums[0]}, but they must sum to {total:.12g}."
            )
        return None
