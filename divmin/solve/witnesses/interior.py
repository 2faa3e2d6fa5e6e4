"""The search for a feasible point in the relative interior of every set, from a nearly feasible one."""

import numpy as np

from divmin.expressions import Array, Point
from divmin.solve.attempt import Clock
from divmin.solve.repair.structured import centres, least_move, row_rooms
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import EPSILON

# How far the point, and how far the rows, are moved towards their centres.
DEPTHS = (
    (1e-3, 1e-3), (1e-7, 1e-3), (0.3, 0.3), (1e-6, 1e-6),
    (1e-9, 1e-5), (1e-10, 0.3), (1e-9, 1e-9), (1e-11, 1e-11), (1e-4, 1e-4), (1e-5, 1e-5),
)  # fmt: skip


def interior_point(split: Split, near: Point, clock: Clock) -> Point | None:
    """Mix a nearly feasible point with the centre, then correct it onto the constraints.

    The last witness for the same rows is tried first, and so is ``near`` itself if no row needs room.
    """
    key = ("witness", split.form.variables, *(term.args for term in split.coupling))
    if (last := split.memo.get(key)) and _is_within(split, last[0]) and is_interior(split, *last):
        return last[0]
    near = split.form.clipped(near)
    z_near = split.arguments(near)
    if split.is_equality.all() and is_interior(split, near, z_near, spare=100):
        return near
    own_centre, row_centre = centres(split)
    rows = split.to_feasible(z_near)
    distance = np.max(abs(row_centre - rows) / split.unit, initial=EPSILON)
    for depth, row_depth in DEPTHS:
        if clock.expired or depth != row_depth and split.is_equality.all():
            continue
        point = {x: near[x] + depth * (own_centre[x] - near[x]) for x in near}
        # In a set that is small beside its unit, a short move goes much of the way to the centre.
        target = rows + np.clip(row_depth / distance, row_depth, 0.5) * (row_centre - rows)
        for _ in range(4 if split.is_wide else 3):
            z = split.arguments(point)
            if is_interior(split, point, z):
                split.memo[key] = point, z
                return point
            moved = least_move(split, point, target - z, row_rooms(split, target), depth != row_depth)
            if moved is None:
                break
            point = moved
    return None


def is_interior(split: Split, point: Point, z: Array, spare: float = 1) -> bool:
    """Whether there is room to repair what is left of the equalities' residual, rounding included.

    The least-squares repair moves xᵢ by at most √wᵢ δ, with δ = ‖residual / singular values‖.
    """
    rooms = row_rooms(split, z)
    if not np.all((rooms > 0) | split.is_equality):
        return False
    residual = np.where(split.is_equality, z - split.to_feasible(z), 0) / split.unit
    sizes = [float(np.mean(abs(point[x]) / unit)) for x, _, _, unit in split.blocks]
    noise = split.rounding / split.unit * max([1.0, *sizes])
    repair = spare * split.equalities.repair(residual, noise)
    for x, f, _, unit in split.blocks:
        needed = 4 * EPSILON * abs(point[x]) + unit * (np.sqrt(x.size) * repair + 4 * EPSILON**2)
        if not np.all((f.domain.interior_radius(point[x]) > needed) | f.domain.fixed_entries(x.size)):
            return False
    drift = repair * np.sqrt(split.even_diagonal) if repair and not split.is_equality.all() else 0
    return bool(np.isfinite(repair) and np.all((rooms > drift + noise * split.unit) | split.is_equality))


def _is_within(split: Split, point: Point) -> bool:
    return all(np.array_equal(moved, point[x]) for x, moved in split.form.clipped(point).items())
