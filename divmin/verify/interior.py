"""The witness of a qualification: a feasible point that is provably in the relative interior of every set."""

import numpy as np
from scipy import sparse

from divmin.duality import EPSILON, Split
from divmin.duality.hessian import inverse_times
from divmin.expressions import Array, Point

# How far the point, and how far the rows, are moved towards their centres.
DEPTHS = (
    (1e-3, 1e-3), (1e-7, 1e-3), (0.3, 0.3), (1e-6, 1e-6),
    (1e-9, 1e-5), (1e-10, 0.3), (1e-9, 1e-9), (1e-11, 1e-11),
)  # fmt: skip


def centres(split: Split) -> tuple[Point, Array]:
    """A central point of each own set, and of the sets of the coupling rows."""
    own = {x: f.domain.centre(np.full(x.size, unit)) for x, f, _, unit in split.blocks}
    return own, split.mapped(lambda term, unit: term.function.domain.centre(unit), split.unit)


def interior_point(split: Split, near: Point) -> Point | None:
    """Mix a nearly feasible point with the centre, then correct it onto the constraints.

    The last witness for the same rows is tried first, and so is ``near`` itself if no row needs room.
    """
    key = ("witness", split.form.variables, *(term.args for term in split.coupling))
    if (last := split.memo.get(key)) and _is_within(split, last[0]) and is_interior(split, *last):
        return last[0]
    near = split.form.clipped(near)
    z_near = split.arguments(near)
    if split.pinned.all() and is_interior(split, near, z_near, spare=100):
        return near
    own_centre, row_centre = centres(split)
    rows = split.retract(z_near)
    for depth, row_depth in DEPTHS:
        if depth != row_depth and split.pinned.all():
            continue
        point = {x: near[x] + depth * (own_centre[x] - near[x]) for x in near}
        target = rows + row_depth * (row_centre - rows)
        for _ in range(4 if split.is_wide else 3):
            z = split.arguments(point)
            if is_interior(split, point, z):
                split.memo[key] = point, z
                return point
            corrected = _corrected(split, point, target - z, _rooms(split, target), depth != row_depth)
            if corrected is None:
                break
            point = corrected
    return None


def is_interior(split: Split, point: Point, z: Array, spare: float = 1) -> bool:
    """Whether there is room to repair what is left of the equalities' residual, rounding included.

    The least-squares repair moves xᵢ by at most √wᵢ δ, with δ = ‖residual / singular values‖.
    """
    rooms = _rooms(split, z)
    if not np.all((rooms > 0) | split.pinned):
        return False
    residual = np.where(split.pinned, z - split.retract(z), 0) / split.unit
    sizes = [float(np.mean(abs(point[x]) / unit)) for x, _, _, unit in split.blocks]
    noise = split.rounding / split.unit * max([1.0, *sizes])
    repair = spare * split.equalities.repair(residual, noise)
    for x, f, _, unit in split.blocks:
        needed = 4 * EPSILON * abs(point[x]) + unit * (np.sqrt(x.size) * repair + 4 * EPSILON**2)
        if not np.all((f.domain.room(point[x]) > needed) | f.domain.pinned(x.size)):
            return False
    drift = repair * np.sqrt(split.even_diagonal) if repair and not split.pinned.all() else 0
    return bool(np.isfinite(repair) and np.all((rooms > drift + noise * split.unit) | split.pinned))


def _is_within(split: Split, point: Point) -> bool:
    return all(np.array_equal(moved, point[x]) for x, moved in split.form.clipped(point).items())


def weights_by_room(split: Split, point: Point) -> Point:
    """The even weights, lowered where an entry is within its unit of an edge, and raised where it is large."""
    weights = {}
    for x, f, _, unit in split.blocks:
        weights[x] = np.minimum(f.domain.room(point[x]), abs(point[x]) + unit)
        weights[x] *= ~f.domain.pinned(x.size) * (unit * x.size)
    return weights


def _corrected(split: Split, point: Point, residual: Array, slack: Array, strictly: bool) -> Point | None:
    """The least move, relative to the room of each entry and row, that cancels the residual.

    An entry's move counts as Δ²/room, as in an entropy, or ``strictly`` as Δ²/room², as in a barrier.
    """
    weights, basis = weights_by_room(split, point), split.basis
    if not all(np.all((weights[x] > 0) | f.domain.pinned(x.size)) for x, f, *_ in split.blocks):
        return None
    if strictly:
        weights = {x: (weights[x] / (unit * x.size)) ** 2 for x, _, _, unit in split.blocks}
    give = np.where(split.pinned, 0, np.minimum(slack, 1e3 * split.unit)) ** 2
    if split.is_wide:
        accuracy = np.clip(1e-14 / np.max(abs(residual / split.unit), initial=1e-300), 1e-9, 0.1)
        y = basis @ inverse_times(split.implicit(weights, give, accuracy), basis.T @ residual)
    elif np.isfinite(gram := split.gram(weights) + basis.T @ sparse.diags_array(give) @ basis).all():
        y = basis @ inverse_times(gram, basis.T @ residual)
    else:
        return None
    return split.form.clipped({x: point[x] + A.move(weights[x], A.scores(y)) for x, _, A, _ in split.blocks})


def _rooms(split: Split, z: Array) -> Array:
    return split.mapped(lambda term, part: term.function.domain.room(part), z)
