"""Facial reduction: each set gives way to its face on which a touching direction holds every feasible point."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from divmin.duality import Form, Term
from divmin.expressions import Array, Point
from divmin.functions import (
    Ball,
    Box,
    ConvexSet,
    Edge,
    Normalised,
    Separable,
    Simplex,
    normalised,
    restricted,
)
from divmin.solve.witnesses.separation import NEGLIGIBLE, Direction

SUM_ROUNDING = 1e-14  # Bounds that add up to the mass within this share of it leave no room.


@dataclass(frozen=True, eq=False)
class TermFace:
    """The face of one term's domain.

    Attributes:
        forced: the entries that are held at a steep or open edge, the hardest of which is ``edge``.
        curved: set if the domain is not polyhedral.
        exact: unset if ``set`` is only one point of the face.
    """

    term: Term
    set: ConvexSet
    forced: Array
    edge: Edge = Edge.SOFT
    curved: bool = False
    exact: bool = True


def exposed_faces(direction: Direction, near: Point) -> list[TermFace]:
    """The faces that are smaller than their sets. ``near`` is a feasible point, as far as one is known."""
    split = direction.split
    pushes = [(split.form.separable_term(x), margin) for x, margin in direction.margins.items()]
    pushes += split.parts(np.where(abs(direction.y) * split.unit > NEGLIGIBLE, direction.y, 0))
    pushes = [(term, np.where(term.function.domain.fixed_entries(y.size), 0, y)) for term, y in pushes if term]
    return [face for term, y in pushes if term and y.any() and (face := _face(term, y, near))]


def on_faces(form: Form, faces: list[TermFace]) -> Form:
    """The form with its functions confined to the faces, where that leaves it the same problem."""
    for face in faces:
        form = replace(form, terms=tuple(_confined(term, face) for term in form.terms))
    return form


def _confined(term: Term, face: TermFace) -> Term:
    f, smaller = term.function, face.set
    if term.args is not face.term.args:
        return term
    if isinstance(f, ConvexSet):
        return replace(term, function=smaller)
    if isinstance(f, Normalised) and isinstance(smaller, Simplex):
        return replace(term, function=normalised(restricted(f.f, smaller.box), f.sums, f.mass))
    if isinstance(f, Separable) and isinstance(smaller, Box):
        return replace(term, function=restricted(f, smaller))
    return term


def _face(term: Term, y: Array, near: Point) -> TermFace | None:
    domain = term.function.domain
    if isinstance(domain, Ball) and domain.norm.is_maximum:
        domain = Box.between(-domain.extent(y.size), domain.extent(y.size))
    if isinstance(domain, Box):
        return _box_face(term, domain, y)
    if isinstance(domain, Simplex):
        face = _box_face(term, domain.box, y)
        if face and isinstance(face.set, Box):
            least, most = (domain.sums(end) - domain.mass.value for end in face.set.ends)
            slack = SUM_ROUNDING * abs(domain.mass.value)
            y = np.where(y != 0, y, domain.sums.T(1.0 * (most <= slack) - (least >= -slack)))
            face = _box_face(term, domain.box, y)
        return face and replace(face, set=replace(domain, box=face.set))  # type: ignore[arg-type]
    smooth = None if domain.is_polyhedral else domain.conjugate.derivatives(y)
    point = smooth[0] if smooth else domain.to_feasible(term.argument(near))
    nothing = np.zeros(y.size, bool)
    return TermFace(
        term, Box.between(point, point), nothing, curved=not domain.is_polyhedral, exact=bool(smooth)
    )


def _box_face(term: Term, box: Box, y: Array) -> TermFace | None:
    lower, upper = (np.broadcast_to(end, y.shape) for end in box.ends)
    down, up = (y < 0) & np.isfinite(lower) & (lower < upper), (y > 0) & np.isfinite(upper) & (lower < upper)
    if not (down | up).any():
        return None
    edges = np.where(down, box.lower_edge, np.where(up, box.upper_edge, Edge.SOFT))
    face = Box.between(np.where(up, upper, lower), np.where(down, lower, upper), box.lower_edge, box.upper_edge)
    return TermFace(term, face, edges > Edge.SOFT, Edge(int(edges.max())))
