"""Deciding the constraint qualification. The gap has no say in it: only a witness does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from divmin.duality import Form, Split, Term, Units
from divmin.expressions import Array, Point
from divmin.functions import Ball, Box, Edge, Simplex
from divmin.solvers import Clock
from divmin.verify.faces import Face, exposed, on_faces
from divmin.verify.gap import evaluate, violation
from divmin.verify.interior import centres, interior_point, weights_by_room
from divmin.verify.programs import least_radius, margin
from divmin.verify.relative import relative_point
from divmin.verify.separation import Direction, axes, leanings, mismatch
from divmin.verify.smoothing import least_radius_by_newton

MOST_AXES = 400
MOST_REDUCTIONS = 12


class Standing(StrEnum):
    HOLDS = "holds"
    RELATIVE = "relative"
    BOUNDARY = "boundary"
    TANGENT = "tangent"
    WEAKLY_INFEASIBLE = "weakly_infeasible"
    INFEASIBLE = "infeasible"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Decision:
    """A standing with its evidence.

    Attributes:
        point: a feasible point inside every steep or open edge and every curved set.
        directions: the direction that separates, or those that exposed the ``faces`` in turn.
        null: combinations of two-sided rows that no x can change, one to a column.
    """

    standing: Standing
    split: Split
    point: Point | None = None
    directions: list[Direction] = field(default_factory=list)
    faces: list[Face] = field(default_factory=list)
    null: Array | None = None
    min_eps: float | None = None

    @property
    def holds(self) -> bool:
        return self.standing in (Standing.HOLDS, Standing.RELATIVE)

    @property
    def is_feasible(self) -> bool:
        return self.holds or self.standing in (Standing.BOUNDARY, Standing.TANGENT)

    @property
    def is_infeasible(self) -> bool:
        return self.standing in (Standing.INFEASIBLE, Standing.WEAKLY_INFEASIBLE)


@dataclass(frozen=True, eq=False)
class Qualifier:
    """Looks for a witness, near the solvers' points and then, if ``may_solve``, by a program of its own.

    ``memo`` and ``explicit`` are those of a ``Split``.
    """

    form: Form
    units: Units
    clock: Clock
    may_solve: bool = True
    memo: dict[Any, Any] = field(default_factory=dict)
    explicit: bool = False

    def decide(self, near: Point | None, guesses: list[Point], is_closed: bool = True) -> Decision:
        """``near`` is a primal point, and ``guesses`` are dual points, which lean towards a separation.

        If they do not close the gap of a large problem, the separation is looked for first.
        """
        self.clock.report("checking the constraint qualification", 0.9)
        with np.errstate(all="ignore"):
            first = Split(self.form.feasibility, self.units, self.memo, self.explicit)
            hopeful = _leading(first, guesses) if not (is_closed or self.may_solve) else []
            if found := next((direction for direction in hopeful if direction.separates), None):
                return self._with_min_eps(
                    Decision(Standing.INFEASIBLE, first, directions=[self._sparse(found)])
                )
            decision = self._reduce(first, near, guesses)
            if decision.standing is Standing.UNDECIDED and self._is_plainly_feasible(first, near):
                return Decision(Standing.RELATIVE, first, near)
            is_open = self.may_solve and not (decision.holds or decision.is_infeasible)
            if is_open and (point := relative_point(first, self.clock)):
                return Decision(Standing.RELATIVE, first, point)
            return decision if decision.holds and not decision.faces else self._with_min_eps(decision)

    def _reduce(self, first: Split, near: Point | None, guesses: list[Point]) -> Decision:
        split, found = first, Decision(Standing.UNDECIDED, first)
        for _ in range(MOST_REDUCTIONS):
            match self._witness(split, near, guesses):
                case dict() as point:
                    return self._concluded(replace(found, point=point), near)
                case (direction, _) if direction.separates:
                    if found.faces:
                        return Decision(Standing.UNDECIDED, first)
                    return Decision(Standing.INFEASIBLE, first, directions=[self._sparse(direction)])
                case (direction, point):
                    faces = exposed(direction, point)
                    found = replace(found, directions=[*found.directions, direction], faces=found.faces + faces)
                    if any(face.edge is Edge.OPEN or not face.exact and face.curved for face in faces):
                        break
                    split, near = replace(split, form=on_faces(split.form, faces)), point
                case _:
                    break
        return self._concluded(found, near)

    def _witness(
        self, split: Split, near: Point | None, guesses: list[Point]
    ) -> Point | tuple[Direction, Point] | None:
        """An interior point; or a direction that separates, or else one that exposes a face, with a point."""
        start = near or centres(split)[0]
        if (point := interior_point(split, start)) is not None:
            return near | point if near else point
        near = split.form.clipped(start)
        simple = list(axes(split)) if self.may_solve and split.size <= MOST_AXES else []
        simple += [mismatch(split, near)]
        touching = [direction.y for direction in simple if direction.touches and exposed(direction, near)]
        simple += [Direction.along(split, np.sum(touching, axis=0))] if touching else []
        if found := _telling(simple[::-1] if touching else simple, near):
            return found, near
        for point, y in margin(split, self.clock) if self.may_solve else ():
            if (inside := interior_point(split, point)) is not None:
                return near | inside
            if found := _telling(list(_refinements(Direction.along(split, y), point)), point):
                return found, point
        leading = _leading(split, guesses)
        if found := next((direction for direction in leading if direction.separates), None):
            return found, near
        refined = (each for direction in leading for each in _refinements(direction, near))
        for direction in chain(leanings(split, leading, weights_by_room(split, near)), refined):
            if self.clock.expired:
                break
            if _telling([direction], near):
                return direction, near
        return None

    def _concluded(self, found: Decision, near: Point | None) -> Decision:
        edge = max((face.edge for face in found.faces), default=Edge.SOFT)
        if edge is Edge.OPEN:
            return replace(found, standing=Standing.WEAKLY_INFEASIBLE)
        if edge is Edge.STEEP:
            return replace(found, standing=Standing.BOUNDARY)
        if any(face.curved for face in found.faces):
            return replace(found, standing=Standing.TANGENT)
        if found.point is None:
            return Decision(Standing.UNDECIDED, found.split)
        split = found.split
        spectrum = split.spectrum(
            np.isfinite(split.joined(lambda term: term.function.domain.extent(term.size)))
        )
        is_weaker = found.faces or spectrum.null.size or not spectrum.is_settled
        return replace(found, standing=Standing.RELATIVE if is_weaker else Standing.HOLDS, null=spectrum.null)

    def _is_plainly_feasible(self, split: Split, near: Point | None) -> bool:
        """Polyhedra with soft edges need no interior: a point that is feasible but for rounding will do."""
        for term in split.form.terms:
            domain = term.function.domain
            box = domain.box if isinstance(domain, Simplex) else domain
            hard = isinstance(box, Box) and np.any(
                (box.lower_edge + box.upper_edge > 0) & ~box.pinned(term.size)
            )
            if hard or not domain.is_polyhedral:
                return False
        found = evaluate(split.form, near) if near else None
        return found is not None and violation(split.form, self.units, found) <= 0

    def _sparse(self, direction: Direction) -> Direction:
        """A separation by few rows: the program is tried again on those that weigh most."""
        best, split = direction.pruned(), direction.split
        order = np.argsort(-abs(best.y) * split.unit)
        for count in (2, 3, 4, 6) if self.may_solve and split.form.size < 2e5 else ():
            if count < np.count_nonzero(best.y) and best.reach != 0:
                rows = np.isin(np.arange(split.size), order[:count])
                for _, y in margin(split, self.clock, rows):
                    if (fewer := Direction.along(split, y * rows)).separates:
                        return fewer.pruned()
        return best

    def _with_min_eps(self, decision: Decision) -> Decision:
        split = decision.split
        balls = [term for term in split.coupling if term.kept and radius(term) is not None]
        if len(balls) == 1 and any(_pushes(direction, balls[0]) for direction in decision.directions):
            if decision.standing is not Standing.INFEASIBLE:
                return replace(decision, min_eps=radius(balls[0]))
        elif balls or decision.standing is not Standing.INFEASIBLE:
            return decision
        balls = balls or [term for term in split.coupling if term.kept and term.function.domain.pinned(1).all()]
        if not balls:
            return decision
        if self.may_solve:
            return replace(decision, min_eps=least_radius(split, balls, self.clock))
        return replace(decision, min_eps=least_radius_by_newton(decision.directions[0], balls, self.clock))


def radius(term: Term) -> float | None:
    """The ε of a ball, or of a box with one radius for all its rows."""
    f = term.function
    if isinstance(f, Ball):
        return float(f.radius.value)
    is_ball = isinstance(f, Box) and f.is_even and f.upper.is_scalar and not f.upper.is_literal
    return float(f.upper.value) if isinstance(f, Box) and is_ball else None


def _leading(split: Split, guesses: list[Point]) -> list[Direction]:
    directions = (Direction.along(split, split.joined(partial(Term.multiplier, point=y))) for y in guesses)
    return [direction for direction in directions if direction.y.any()]


def _pushes(direction: Direction, term: Term) -> bool:
    return any(part.any() for other, part in direction.split.parts(direction.y) if other.args is term.args)


def _refinements(direction: Direction, near: Point) -> Iterator[Direction]:
    """The direction, with its ties made exact, and with the normal of each curved ball at ``near``."""
    if not direction.y.any():
        return
    yield from (direction.polished, direction)
    split = direction.split
    if not all(term.function.domain.is_polyhedral for term in split.coupling):
        snapped = on_faces(split.form, [face for face in exposed(direction, near) if not face.curved]).clipped(
            near
        )

        def normal(term: Term, y: Array) -> Array:
            f = term.function
            slope = f.norm.derivatives(term.argument(snapped)) if isinstance(f, Ball) else None
            return slope[0] * f.norm.dual(y) if isinstance(f, Ball) and slope and not f.is_polyhedral else y

        yield Direction.along(split, split.mapped(normal, direction.y)).polished


def _telling(directions: list[Direction], near: Point) -> Direction | None:
    separating = (direction for direction in directions if direction.separates)
    touching = (direction for direction in directions if direction.touches and exposed(direction, near))
    return next(separating, None) or next(touching, None)
