"""A witness of the qualification for a large problem, at the cost of one pass over the features."""

import numpy as np

from divmin.expressions import Array, Point
from divmin.functions import ConvexSet, Simplex
from divmin.solve.search import Search
from divmin.solve.solvers.newton import NEWTONS_SHARE
from divmin.solve.structure.hessian import DenseHessian
from divmin.solve.structure.split import Split
from divmin.verify import QualificationStatus

# The share of the centre in the witness. It lifts every weight clear of the rounding of a sum of 10⁷, and
# its correction, which falls on a sample, still moves those points by only a fraction of themselves.
DEPTH = 1e-4
# The most of its room that a point gives up, and the most of the way that the rows go towards their centres.
HALF = 0.5


def witness_from_a_sample(search: Search) -> None:
    """Only for rows that are independent. Where it fails, the general search follows.

    Along a path the radius rises, so the first witness serves for all that follow.
    """
    formulation, solution = search.formulation, search.certificate.primal
    if not (solution and search.is_closed and formulation.is_smooth):
        return
    split = formulation.constraints
    if not search.options.is_large(formulation.form) or len(split.blocks) != 1 or split.is_wide:
        return
    if not split.blocks[0].columns.can_sample or split.spectrum(np.ones(split.size, bool)).null.size:
        return
    search.options.clock.report("checking the constraint qualification", NEWTONS_SHARE)
    key = ("sampled witness", split.blocks[0].columns)
    inherited = search.checker.inherit_interior(split.memo[key]) if key in split.memo else None
    point = inherited or _candidate(split, solution)
    if point and search.checker.interior(point).qualification is QualificationStatus.HOLDS:
        search.offer_interior(point)
        split.memo[key] = search.checker


def _candidate(split: Split, solution: Point) -> Point | None:
    """The solution, moved inwards unless it has room already."""
    ((x, f, _, unit),) = split.blocks
    has_room = split.is_equality.all() and np.all(f.domain.interior_radius(solution[x]) > DEPTH * unit)
    return solution if has_room else _moved_inwards(split, solution)


def _moved_inwards(split: Split, solution: Point) -> Point | None:
    """The solution mixed with the centre, and then corrected by least squares on a sample of points.

    The correction takes the rows as deep into their sets as the sample has room for, since the rounding that
    the checker allows for in a ball grows with the number of points.
    """
    ((x, f, A, unit),) = split.blocks
    point = _centre(f.domain, unit, x.size) - solution[x]
    point *= DEPTH
    point += solution[x]
    z = split.arguments({x: point})
    edge = split.to_feasible(z)
    centre = split.mapped(lambda term, size: term.function.domain.centre(size), split.unit)

    chosen = A.sample
    sample = A.taken(chosen)
    largest = abs(point[chosen]) + np.broadcast_to(unit, x.size)[chosen]
    room = np.clip(np.broadcast_to(f.domain.interior_radius(point), x.size)[chosen], 0, largest)
    lengths = sample.squared_lengths(split.unit)
    weights = room / (1 + lengths / lengths.mean())  # An outlier would otherwise run out of room first.
    gram = DenseHessian(sample.gram(weights))
    if not gram.is_finite:
        return None
    back, inwards = (sample.move(weights, sample.scores(gram.solve(way))) for way in (edge - z, centre - edge))
    strain = np.max(abs(inwards) / room, where=room > 0, initial=1)
    point[chosen] += back + HALF / strain * inwards
    return {x: point}


def _centre(domain: ConvexSet, unit: Array | float, size: int) -> Array | float:
    """A central point, as one number if the entries share a total and have the same bounds."""
    if isinstance(domain, Simplex) and not any(end.ndim for end in domain.box.ends):
        return float(domain.mass.value) * domain.sums.rows / size
    return domain.centre(np.broadcast_to(unit, size))
