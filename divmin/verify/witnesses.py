"""Witnesses that there is no solution, or no interior: separations, touching directions and rays.

For multipliers with Σ Aᵢᵀyᵢ = 0 and any feasible x, the sum Σ σᵢ(yᵢ) − ⟨cᵢ, yᵢ⟩ adds up the slacks
σᵢ(yᵢ) − ⟨yᵢ, Aᵢx + cᵢ⟩ ≥ 0. If it is negative there is no such x. If it is 0, no feasible x has slack.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from divmin.duality.form import Form, Pairing, Term
from divmin.expressions import Array, Point
from divmin.functions import Box, ConvexSet, Edge, Separable, restricted
from divmin.functions.bounds import BoxSet
from divmin.functions.epigraphs import Epigraph
from divmin.functions.spectral import ScaledSpectral, Spectral
from divmin.verify.optimality import sensitivity
from divmin.verify.points import Argument, DualPoint, PrimalPoint, split_by_argument
from divmin.verify.tolerances import (
    MARGIN,
    NEGLIGIBLE_SLACK,
    TINY,
    TOUCHING_ROUNDINGS,
    UNIT_ROUNDOFF,
    row_allowance,
)
from divmin.verify.verdict import QualificationStatus


def constraints_of(form: Form) -> Form:
    """The form with every function replaced by its domain. Its dual value is Σ ⟨cᵢ, yᵢ⟩ − σᵢ(yᵢ)."""
    return Form(tuple(replace(term, function=term.function.domain) for term in form.terms))


def recession_of(form: Form) -> Form:
    """Σ fᵢ∞(Aᵢd) + ⟨g, d⟩, where the recession function f∞ is the support function of dom f*."""
    terms = tuple(
        Term(term.function.conjugate.domain.conjugate, tuple(arg.linear for arg in term.args), term.multipliers)
        for term in form.terms
    )
    return Form(terms, tuple(Pairing(each.constant, each.affine.linear) for each in form.pairings))


def separates(form: Form, multipliers: Point) -> bool:
    """Whether the multipliers show that no point is feasible, with a margin above rounding."""
    direction = DualPoint(constraints_of(form), multipliers)
    return direction.is_feasible and direction.value > MARGIN * _allowance(form) * _size(direction)


def descends(form: Form, ray: Point) -> bool:
    """Whether the objective falls without end along the ray, at a rate above rounding."""
    direction = PrimalPoint(recession_of(form), ray)
    if not direction.is_feasible:
        return False
    share = MARGIN * _allowance(form)
    no_prices = tuple(np.zeros(term.size) for term in form.terms)
    return -direction.cost > sensitivity(direction, no_prices, share) + share * np.sum(np.abs(direction.values))


@dataclass(frozen=True, eq=False)
class Face:
    """The form on the face to which all feasible points are confined.

    Attributes:
        edge: the hardest edge of a function's domain that they lie on.
        is_curved: whether they lie on the edge of a curved set.
    """

    form: Form
    edge: Edge = Edge.SOFT
    is_curved: bool = False

    @property
    def qualification(self) -> QualificationStatus | None:
        """How the qualification fails, if the face shows that it does."""
        if self.edge is Edge.OPEN:
            return QualificationStatus.WEAKLY_INFEASIBLE
        if self.edge is Edge.STEEP:
            return QualificationStatus.BOUNDARY
        return QualificationStatus.TANGENT if self.is_curved else None


def exposed_face(face: Face, multipliers: Point, feasible: PrimalPoint | None) -> Face | None:
    """The smaller face that a direction exposes, or None if it does not touch the feasible set."""
    direction = DualPoint(constraints_of(face.form), multipliers)
    if not direction.is_feasible:
        return None
    rounding = TOUCHING_ROUNDINGS * UNIT_ROUNDOFF * _size(direction)
    if direction.value < -rounding:
        return None
    sharpness = {x: 1 / np.maximum(r, TINY) * (r > 0) for x, r in direction.allowance().items()}
    terms: list[Term] = []
    further: list[Term] = []
    edge, is_curved = face.edge, face.is_curved
    for term, y in zip(face.form.terms, direction.multipliers, strict=True):
        # An entry of y counts only if the equations would not hold as well without it.
        weight = np.concatenate([arg.linear.magnitude(sharpness) for arg in term.args])
        y = np.where((abs(y) * weight > MARGIN) | (weight == 0), y, 0)
        domain = term.function.domain
        if 0 < _priced_radius(term, y) <= rounding:
            return None
        if isinstance(domain, Box):
            if feasible is not None:
                largest = Argument(term, feasible.point).magnitude.max()
                y = np.where(rounding <= NEGLIGIBLE_SLACK * largest * abs(y), y, 0) if largest else y
            term, hardest = _on_bounds(term, domain, y)
            edge = max(edge, hardest)
        elif isinstance(domain, Epigraph) and term.function is domain and not y[domain.sums.size :].any():
            # With λ = 0 the direction does not see the graph of h. It pushes on the bounds of dom h alone.
            inner, hardest = _on_bounds(
                replace(term, function=domain.h), domain.h.domain, y[: domain.sums.size]
            )
            if inner.function is not domain.h and isinstance(inner.function, Separable):
                term, edge = replace(term, function=replace(domain, h=inner.function)), max(edge, hardest)
        elif y.any() and not domain.is_polyhedral:
            is_curved = True
            if isinstance(term.function, Spectral | ScaledSpectral):
                edge = max(edge, term.function.edge_along(y))
            if term.function is domain and (point := domain.exposed_point(y)) is not None:
                # The face is one point. A feasible point gives it to rounding, and y only to its own accuracy.
                z = point if feasible is None else Argument(term, feasible.point).inside
                pinned = zip(split_by_argument(term, z), term.multipliers, strict=True)
                term, *others = (
                    Term(Box.between(at, at), (arg,), (y,), term.reports_multiplier) for (arg, at), y in pinned
                )
                further += others
        terms.append(term)
    return Face(replace(face.form, terms=(*terms, *further)), edge, is_curved)


def _priced_radius(term: Term, y: Array) -> float:
    """λρ for a divergence ball. If rounding hides it, the direction cannot tell the ball from its centre.

    That is no small error, since the ball reaches about √ρ from there.
    """
    if not (isinstance(ball := term.function, Epigraph) and np.any(ball.h.cancellation)):
        return 0.0
    return -float(y[ball.sums.size :] @ term.args[1].offset({}))


def _on_bounds(term: Term, box: BoxSet, y: Array) -> tuple[Term, Edge]:
    """The term with each entry that y pushes on fixed at that bound, and the hardest such edge."""
    lower, upper = (np.broadcast_to(end, y.shape) for end in box.ends)
    down, up = (y < 0) & (lower < upper), (y > 0) & (lower < upper)
    if not (down | up).any():
        return term, Edge.SOFT
    edge = Edge(int(np.where(down, box.lower_edge, np.where(up, box.upper_edge, Edge.SOFT)).max()))
    floor = np.where(up, upper, lower) if up.any() else box.lower.value
    ceiling = np.where(down, lower, upper) if down.any() else box.upper.value
    face = Box.between(floor, ceiling, box.lower_edge, box.upper_edge)
    f = term.function
    if isinstance(f, ConvexSet):
        return replace(term, function=face), edge
    return (replace(term, function=restricted(f, face)) if isinstance(f, Separable) else term), edge


def _allowance(form: Form) -> float:
    return row_allowance(sum(x.size for x in form.variables))


def _size(direction: DualPoint) -> float:
    """Σ |yᵢ|ᵀ|cᵢ| + |σᵢ(yᵢ)|, which is the size of the separation if nothing cancels."""
    size = 0.0
    for term, y in zip(direction.form.terms, direction.multipliers, strict=True):
        size += float(abs(y) @ np.concatenate([arg.offset.magnitude({}) for arg in term.args]))
        support = term.function.conjugate
        if not isinstance(support, ConvexSet):
            size += float(abs(support.entries(y)).sum() if isinstance(support, Separable) else abs(support(y)))
        if isinstance(ball := term.function, Epigraph) and not ball.is_polyhedral:
            # λ Σ h*(s/λ) is near 0 at the centre of a ball, as the difference of terms that are not.
            cancelled = ball.sums(np.broadcast_to(ball.h.cancellation, ball.sums.size))
            size += float(y[ball.sums.size :] @ cancelled)
    return size
