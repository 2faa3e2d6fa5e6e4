"""The search for a witness of the constraint qualification, or against it, by facial reduction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from divmin.duality import Form, Term
from divmin.expressions import Array, Point
from divmin.functions import Ball, Edge
from divmin.solve.attempt import Clock
from divmin.solve.repair.structured import centres, weights_by_room
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import Units
from divmin.solve.witnesses.faces import exposed_faces, on_faces
from divmin.solve.witnesses.interior import interior_point
from divmin.solve.witnesses.programs import margin
from divmin.solve.witnesses.separation import Direction, axes, leanings, mismatch

MOST_AXES = 400  # Up to so many rows, each is tried alone as a direction. That costs a pass for each.
MOST_REDUCTIONS = 12  # Real problems need one or two. More suggest that rounding is being chased.
FEW_ROWS = (2, 3, 4, 6)  # Sizes of a conflict that a reader can take in.
MOST_ENTRIES = 2e5  # In a larger problem a shorter conflict is not worth further programs.


@dataclass(frozen=True, eq=False)
class Proposal:
    """Witnesses to put before the checker.

    Attributes:
        point: a feasible point inside every steep or open edge and every curved set, on the last face.
        separating: directions that seem to separate, the one with the fewest rows first.
        touching: the directions that exposed faces, in turn.
    """

    point: Point | None = None
    separating: tuple[Direction, ...] = ()
    touching: tuple[Direction, ...] = ()


@dataclass(frozen=True, eq=False)
class WitnessSearch:
    """Looks for a witness, near the solvers' points and then, if ``may_solve``, by a program of its own.

    ``memo`` and ``explicit`` are those of a ``Split``.
    """

    form: Form
    units: Units
    clock: Clock
    may_solve: bool = True
    memo: dict[Any, Any] = field(default_factory=dict)
    explicit: bool = False

    @cached_property
    def split(self) -> Split:
        return Split(self.form.feasibility, self.units, self.memo, self.explicit)

    def propose(self, near: Point | None, guesses: list[Point], is_closed: bool = True) -> Proposal:
        """``near`` is a primal point, and ``guesses`` are dual points, which lean towards a separation.

        If they do not close the gap of a large problem, the separation is looked for first.
        """
        split = self.split
        hopeful = _leading(split, guesses) if not (is_closed or self.may_solve) else []
        if found := next((direction for direction in hopeful if direction.separates), None):
            return Proposal(separating=(self._sparse(found), found))
        touching: tuple[Direction, ...] = ()
        for _ in range(MOST_REDUCTIONS):
            if self.clock.expired:
                break
            match self._witness(split, near, guesses):
                case dict() as point:
                    return Proposal(point, touching=touching)
                case (direction, _) if direction.separates:
                    return Proposal() if touching else Proposal(separating=(self._sparse(direction), direction))
                case (direction, point):
                    faces, touching = exposed_faces(direction, point), (*touching, direction)
                    if any(face.edge is Edge.OPEN or not face.exact and face.curved for face in faces):
                        break
                    split, near = replace(split, form=on_faces(split.form, faces)), point
                case _:
                    break
        return Proposal(touching=touching)

    def _witness(
        self, split: Split, near: Point | None, guesses: list[Point]
    ) -> Point | tuple[Direction, Point] | None:
        """An interior point; or a direction that separates, or else one that exposes a face, with a point."""
        start = near or centres(split)[0]
        if (point := interior_point(split, start, self.clock)) is not None:
            return near | point if near else point
        near = split.form.clipped(start)
        simple = list(axes(split)) if self.may_solve and split.size <= MOST_AXES else []
        simple += [mismatch(split, near)]
        touching = [direction.y for direction in simple if direction.touches and exposed_faces(direction, near)]
        simple += [Direction.along(split, np.sum(touching, axis=0))] if touching else []
        if found := _telling(simple[::-1] if touching else simple, near):
            return found, near
        for point, y in margin(split, self.clock) if self.may_solve else ():
            if (inside := interior_point(split, point, self.clock)) is not None:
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

    def _sparse(self, direction: Direction) -> Direction:
        """A separation by few rows: the program is tried again on those that weigh most."""
        best, split = direction.pruned(), direction.split
        order = np.argsort(-abs(best.y) * split.unit)
        if not self.may_solve or split.form.size >= MOST_ENTRIES:
            return best
        for count in FEW_ROWS:
            if count < np.count_nonzero(best.y) and best.reach != 0:
                rows = np.isin(np.arange(split.size), order[:count])
                for _, y in margin(split, self.clock, rows):
                    if (fewer := Direction.along(split, y * rows)).separates:
                        return fewer.pruned()
        return best


def _leading(split: Split, guesses: list[Point]) -> list[Direction]:
    """The directions of dual points from the origin."""
    # The rows of a hull have the multiplier of their set, which a guess on the coupling rows may lack.
    zeros = {
        y: np.zeros(y.size) for term in split.coupling for each in term.multipliers for y in each.variables
    }
    rows = (split.joined(partial(Term.multiplier, point=zeros | y)) for y in guesses)
    directions = (Direction.along(split, y) for y in rows)
    return [direction for direction in directions if direction.y.any()]


def _refinements(direction: Direction, near: Point) -> Iterator[Direction]:
    """The direction, with its ties made exact, and with the normal of each curved ball at ``near``."""
    if not direction.y.any():
        return
    yield from (direction.polished, direction)
    split = direction.split
    if not all(term.function.domain.is_polyhedral for term in split.coupling):
        snapped = on_faces(
            split.form, [face for face in exposed_faces(direction, near) if not face.curved]
        ).clipped(near)

        def normal(term: Term, y: Array) -> Array:
            f = term.function
            slope = f.norm.derivatives(term.argument(snapped)) if isinstance(f, Ball) else None
            return slope[0] * f.norm.dual(y) if isinstance(f, Ball) and slope and not f.is_polyhedral else y

        yield Direction.along(split, split.mapped(normal, direction.y)).polished


def _telling(directions: list[Direction], near: Point) -> Direction | None:
    """The first direction that separates, or else the first that exposes a face."""
    separating = (direction for direction in directions if direction.separates)
    touching = (direction for direction in directions if direction.touches and exposed_faces(direction, near))
    return next(separating, None) or next(touching, None)
