"""Strategies that look for a witness: of a qualification, of its failure, or of unboundedness."""

from dataclasses import replace

import numpy as np

from divmin.expressions import Array, Point, Variable
from divmin.solve.formulation import Formulation
from divmin.solve.outcome import Redundancy
from divmin.solve.search import Search
from divmin.solve.strategies import linear
from divmin.solve.structure.split import WIDE_IF_SPARSE, Split
from divmin.solve.witnesses.interior import interior_point
from divmin.solve.witnesses.programs import margin
from divmin.solve.witnesses.qualification import WitnessSearch
from divmin.solve.witnesses.rays import rays
from divmin.solve.witnesses.separation import NEGLIGIBLE, Direction
from divmin.verify.qualification import needs_room

SMALL = 100  # Coupling rows up to which the stronger qualification is looked for in a general problem.
FAR = 1e300  # Beyond every finite bound.


def near_the_points(search: Search) -> None:
    search.options.clock.report("checking the constraint qualification", 0.9)
    split = search.formulation.constraints
    if search.primals and _is_polyhedron(search):
        point = search.certificate.primal or {}
        inside = (
            interior_point(split, point, search.options.clock)
            if split.size <= SMALL or _is_structured(search)
            else None
        )
        if inside is None or not offer_interior(search, point if inside is point else point | inside):
            offer_interior(search, point)
        return
    if split.is_wide and not search.primals and not search.options.is_large(search.formulation.form):
        linear.feasibility(search)
    if split.size > SMALL and not _is_structured(search) and not search.is_decided:
        _deep_point(search)
    if not search.is_decided and (search.primals or not _is_polyhedron(search) or _is_structured(search)):
        is_large = search.options.is_large(search.formulation.form)
        _by_facial_reduction(search, may_solve=search.may_write_out and not is_large, explicit=False)


def near_the_points_again(search: Search) -> None:
    """Only if there are new points or new units since the first look."""
    if search.attempts_seen < len(search.attempts):
        near_the_points(search)
    if not search.is_decided and search.options.method == "conic":
        _deep_point(search)


def by_every_means(search: Search) -> None:
    """With auxiliary programs and written-out matrices even if large, and last the solution itself."""
    form = search.formulation.form
    if search.primals and _is_polyhedron(search):
        near_the_points(search)
    elif search.attempts_seen < len(search.attempts) or search.options.is_large(form):
        _by_facial_reduction(search, search.may_write_out, explicit=search.options.admits_matrix(form))
    if not search.is_decided and search.may_write_out:
        _deep_point(search)
    if not search.is_decided and (point := search.certificate.primal):
        offer_interior(search, point)


def ray(search: Search) -> None:
    """Only a problem whose dual has no feasible point can be unbounded."""
    formulation = search.formulation
    if search.duals or not search.may_write_out or not (search.primals or search.qualification.holds):
        return
    for direction in rays(search.form, formulation.units, search.options.clock):
        if search.offer_ray(direction):
            return


def _by_facial_reduction(search: Search, may_solve: bool, explicit: bool) -> None:
    formulation, near = search.formulation, search.nearest
    if formulation.constraints.size > WIDE_IF_SPARSE and not _is_structured(search):
        _by_one_program(search)
        return
    finder = WitnessSearch(
        formulation.form, formulation.units, search.options.clock, may_solve, formulation.memo, explicit
    )
    proposal = finder.propose(near, search.guesses, search.is_closed)
    search.attempts_seen = len(search.attempts)

    def multipliers(direction: Direction) -> Point:
        return formulation.declared_multipliers(_with_hulls(direction.split, direction.y), of_domains=True)

    if any(search.offer_separation(multipliers(direction)) for direction in proposal.separating):
        return
    search.face, search.witnesses = None, replace(search.witnesses, touching=())
    for direction in proposal.touching:
        if not search.offer_touching(_with_hulls(direction.split, direction.y)):
            break
    if proposal.point is not None and not search.is_decided:
        # A point found on a face leaves out the variables that no constraint mentions.
        point = (near or {}) | proposal.point
        is_solution = near is not None and all(point[x] is near[x] for x in near)
        offer_interior(search, near if near and is_solution else point)


def _by_one_program(search: Search) -> None:
    """For many rows of no known structure: the multipliers of the margin program, repaired as any others."""
    split, search.attempts_seen = search.formulation.constraints, len(search.attempts)
    for _, y in margin(split, search.options.clock) if search.may_write_out else ():
        direction = _with_hulls(split, y)
        separation = search.formulation.declared_multipliers(direction, of_domains=True)
        if y.any() and (search.offer_separation(separation) or search.offer_touching(direction)):
            return


def _with_hulls(split: Split, y: Array) -> Point:
    """The multipliers of the sets. One that was split into a solid and rows Ez = e gets Eᵀ of theirs too."""
    point = split.dual_point(y)
    for term, part in split.parts(y):
        match term.multipliers[0].summands:
            case (only,) if len(only.maps) == 1 and isinstance(name := only.leaf, Variable):
                point[name] = point.get(name, 0.0) + only.maps[0].T(part) / only.factor
    return point


def _deep_point(search: Search) -> None:
    if (point := search.deep_point(is_dual=False)) is not None:
        offer_interior(search, point)


def offer_interior(search: Search, point: Point, rows: Formulation | None = None) -> bool:
    """With it, the rows (or those of another formulation) are examined for redundancy, where that is cheap."""
    if not search.offer_interior(point):
        return False
    formulation = rows or search.formulation
    split = formulation.constraints
    two_sided = np.isfinite(split.joined(lambda term: term.function.domain.extent(term.size)))
    is_redundant = bool(two_sided.any())
    if is_redundant and (split.size <= WIDE_IF_SPARSE or formulation.is_smooth):
        spectrum = split.spectrum(two_sided)
        is_redundant = bool(spectrum.null.size) or not spectrum.is_settled
        if spectrum.null.size:
            involved = split.dual_point(1.0 * (abs(spectrum.null).max(axis=1) > NEGLIGIBLE))
            count = None if split.is_wide else spectrum.null.shape[1]
            search.redundancy = Redundancy(involved, count, bool(split.equalities.null.size))
    search.witnesses = replace(search.witnesses, is_redundant=is_redundant)
    return True


def _is_polyhedron(search: Search) -> bool:
    """Whether nothing is curved, steep or open, so that every feasible point is a qualification."""
    for term in search.form.terms:
        domain = term.function.domain
        if any(needs_room(domain, np.broadcast_to(end, term.size)).any() for end in (-FAR, FAR)):
            return False
    return True


def _is_structured(search: Search) -> bool:
    """Whether the problem is f(x) + Σ gⱼ(Aⱼx + cⱼ) with a divergence for f, as the language declares it."""
    return search.formulation.is_smooth
