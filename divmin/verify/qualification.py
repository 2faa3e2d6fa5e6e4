"""Slater's condition: a feasible point that is strictly inside whatever is curved, steep or open.

A polyhedron with soft edges needs no room. Any feasible point of it is its own qualification.
"""

import numpy as np

from divmin.duality.form import Form, Term
from divmin.expressions import Affine, Array, Point
from divmin.expressions.storage import is_sparse
from divmin.functions import Ball, Box, ConvexSet, Edge
from divmin.functions.epigraphs import Epigraph
from divmin.verify.points import Argument, PrimalPoint, adjoint_sum, is_light, split_by_argument
from divmin.verify.tolerances import MARGIN, TINY
from divmin.verify.verdict import QualificationStatus


def qualification_at(point: PrimalPoint) -> QualificationStatus:
    """ "holds" if the point has room in every set, "relative" if it has room where it must."""
    if not point.is_feasible:
        return QualificationStatus.UNDECIDED
    tight = [_tight(each) for each in point.arguments]
    needed = [needs_room(each.term.function.domain, each.inside) for each in point.arguments]
    if any(np.any(needs & rows) for needs, rows in zip(needed, tight, strict=True)):
        return QualificationStatus.UNDECIDED
    if any(needs.any() for needs in needed) and not _clears_rounding(point, needed, tight):
        return QualificationStatus.UNDECIDED
    pinned = (each.term.function.domain.fixed_entries(each.term.size) for each in point.arguments)
    is_strict = all(np.all(fixed | ~rows) for fixed, rows in zip(pinned, tight, strict=True))
    return QualificationStatus.HOLDS if is_strict else QualificationStatus.RELATIVE


def needs_room(domain: ConvexSet, z: Array) -> Array:
    """The entries of z that must be strictly inside: all in a curved set, and those by a hard edge."""
    if isinstance(domain, Epigraph) and not domain.is_polyhedral:
        # A soft bound of dom h is a linear constraint beside the curved one (Rockafellar, Theorem 28.2).
        box, entries = domain.h.domain, z[: domain.sums.size]
        is_free = ~(box.has_lower | box.has_upper)
        return np.r_[needs_room(box, entries) | is_free, np.ones(domain.sums.rows, bool)]
    if not isinstance(domain, Box):
        return np.broadcast_to(not domain.is_polyhedral, z.shape)
    below = (domain.lower_edge > Edge.SOFT) & domain.has_lower
    above = (domain.upper_edge > Edge.SOFT) & domain.has_upper
    if np.any(below != above) and np.any(domain.has_lower & domain.has_upper):
        is_lower_nearer = z - domain.lower.value <= domain.upper.value - z
        return (is_lower_nearer & below | ~is_lower_nearer & above) & ~domain.fixed_entries(z.size)
    return (below | above) & ~domain.fixed_entries(z.size)


def widens(form: Form, other: Form) -> bool:
    """Whether the form is the other one, but for balls and boxes that contain those of the other.

    A point that is strictly inside the other's sets then has at least as much room in these.
    """
    is_alike = form.pairings == other.pairings and len(form.terms) == len(other.terms)
    return is_alike and all(map(_is_wider, form.terms, other.terms))


def _is_wider(term: Term, other: Term) -> bool:
    f, g = term.function, other.function
    if term.args != other.args:
        return False
    if f is g:
        return True
    if isinstance(f, Ball) and isinstance(g, Ball):
        return f.norm is g.norm and bool(0 < g.radius.value <= f.radius.value)
    if isinstance(f, Box) and isinstance(g, Box):
        (a, b), (c, d) = f.ends, g.ends
        is_soft = not np.any(f.lower_edge + f.upper_edge)
        return is_soft and bool(np.all((a <= c) & (c < d) & (d <= b)))
    return False


def _room(argument: Argument) -> Array:
    return np.broadcast_to(argument.interior_radius, argument.term.size)


def _tight(argument: Argument) -> Array:
    """The rows whose room rounding could explain. Rows with none, such as equalities, need no allowance."""
    room = _room(argument)
    is_closed = room <= 0
    return is_closed if is_closed.all() else room <= MARGIN * argument.allowance


def _clears_rounding(point: PrimalPoint, needed: list[Array], tight: list[Array]) -> bool:
    """Whether the room is more than the rounding of the tight rows could have made.

    A row that holds to r fixes xⱼ only to r/|Aᵢⱼ|. So weights of 10⁻¹⁷ beside a weight of 1 show nothing.
    """
    held = [(each, rows) for each, rows in zip(point.arguments, tight, strict=True) if rows.any()]
    # More rows only fix x better. So the rows with few stored entries are tried first, to spare a pass.
    light = [(each, rows) for each, rows in held if all(map(is_light, each.term.args))]
    in_rows = {x for each, _ in held for arg in each.term.args for x in arg.variables}
    if light and len(light) < len(held):
        sharpness = _sharpness(light)
        is_covered = in_rows <= sharpness.keys() and all(each.all() for each in sharpness.values())
        if is_covered and _has_room(point, needed, sharpness, _count(light)):
            return True
    return _has_room(point, needed, _sharpness(held), _count(held))


def _sharpness(held: list[tuple[Argument, Array]]) -> Point:
    """Σ |Aᵢⱼ|/rᵢ over the chosen rows, which hold to rᵢ."""
    weights: list[tuple[Affine, Array]] = []
    for argument, rows in held:
        weights += split_by_argument(argument.term, rows / np.maximum(argument.allowance, TINY))
    return adjoint_sum(weights, absolute=True)


def _count(held: list[tuple[Argument, Array]]) -> int:
    return sum(int(np.count_nonzero(rows)) for _, rows in held)


def _has_room(point: PrimalPoint, needed: list[Array], sharpness: Point, tight_rows: int) -> bool:
    """The tight rows hide only moves with Σ sharpnessⱼ|δⱼ| ≤ their count, as each has one allowance.

    Such a move changes a row a by at most Σ |aⱼ| blurⱼ, and by at most the count times max |aⱼ| blurⱼ.
    """
    blur = {x: np.zeros(x.size) for x in point.form.variables if x not in sharpness}
    # The blur includes the margin.
    blur |= {x: np.divide(MARGIN, each, out=each, where=each > 0) for x, each in sharpness.items()}
    for argument, needs in zip(point.arguments, needed, strict=True):
        if not needs.any():
            continue
        is_clear = ~needs | (_drift(argument, blur) < _room(argument))
        if not (is_clear.all() or argument.is_variable):
            is_clear |= tight_rows * _largest_drift(argument, blur) < _room(argument)
        if not is_clear.all():
            return False
    return True


def _drift(argument: Argument, blur: Point) -> Array:
    """How far the argument can move if each variable is known only up to its blur."""
    args = argument.term.args
    if argument.is_variable:
        return blur[args[0].variables[0]]
    return np.concatenate([arg.linear.magnitude(blur) for arg in args])


def _largest_drift(argument: Argument, blur: Point) -> Array:
    """How far each row can move if only one entry of each variable does."""
    parts = []
    for arg in argument.term.args:
        largest = np.zeros(arg.size)
        for x in arg.variables:
            A = arg.matrix(x)
            if is_sparse(A):
                largest += abs(A).multiply(blur[x]).max(axis=1).toarray().ravel()
            else:  # A row at a time, since a copy of the features may not fit.
                largest += [np.max(abs(row) * blur[x]) for row in A]
        parts.append(largest)
    return np.concatenate(parts)
