"""The witness of a qualification: a feasible point that is provably in the relative interior of every set."""

import numpy as np

from divmin.duality import EPSILON, Split
from divmin.symbols import Array, Point

DEPTHS = (1e-3, 0.3, 1e-6, 1e-9, 1e-11)


def centres(split: Split) -> tuple[Point, Array]:
    """A central point of each own set, and of the sets of the coupling rows."""
    own = {x: f.domain.centre(np.full(x.size, unit)) for x, f, _, unit in split.blocks}
    return own, split.mapped(lambda term, unit: term.function.domain.centre(unit), split.unit)


def interior_point(split: Split, near: Point) -> Point | None:
    """Mix a nearly feasible point with the centre, then correct it onto the constraints."""
    own_centre, row_centre = centres(split)
    near = split.form.clipped(near)
    rows = _retracted(split, split.arguments(near))
    for depth in DEPTHS:
        point = {x: near[x] + depth * (own_centre[x] - near[x]) for x in near}
        target = rows + depth * (row_centre - rows)
        for _ in range(3):
            z = split.arguments(point)
            if is_interior(split, point, z):
                return point
            if (corrected := _corrected(split, point, target - z, _rooms(split, target))) is None:
                break
            point = corrected
    return None


def is_interior(split: Split, point: Point, z: Array) -> bool:
    """Whether there is room to repair what is left of the equalities' residual, rounding included.

    The least-squares repair moves xᵢ by at most √wᵢ δ, with δ = ‖residual / singular values‖.
    """
    moved, singular_values, null = split.equalities
    residual = np.where(split.pinned, z - _retracted(split, z), 0) / split.unit
    noise = (
        split.rounding / split.unit * max([1, *(abs(point[b.variable]).mean() / b.unit for b in split.blocks)])
    )
    if not np.all(abs(null.T @ residual) <= abs(null.T) @ noise):
        return False
    repair = np.linalg.norm((abs(moved.T @ residual) + abs(moved.T) @ noise) / singular_values)
    for x, f, _, unit in split.blocks:
        needed = unit * np.sqrt(x.size) * repair + 4 * EPSILON * (abs(point[x]) + unit * EPSILON)
        if not np.all((f.domain.room(point[x]) > needed) | f.domain.pinned(x.size)):
            return False
    drift = repair * np.sqrt(abs(np.diag(split.even_gram))) if repair else 0
    return bool(np.all((_rooms(split, z) > drift + noise * split.unit) | split.pinned))


def _corrected(split: Split, point: Point, residual: Array, slack: Array) -> Point | None:
    """The least move, relative to the room of each entry and row, that cancels the residual."""
    weights = {}
    for x, f, _, unit in split.blocks:
        room = np.where(f.domain.pinned(x.size), 0, f.domain.room(point[x]))
        if not np.all(room >= 0):
            return None
        weights[x] = np.minimum(room, abs(point[x]) + unit) * unit * x.size
    basis = split.basis
    give = np.where(split.pinned, 0, np.minimum(slack, 1e3 * split.unit)) ** 2
    gram = split.gram(weights, basis) + (basis.T * give) @ basis
    if not np.isfinite(gram).all():
        return None
    y = basis @ np.linalg.lstsq(gram, basis.T @ residual, rcond=1e-15)[0]
    return split.form.clipped({x: point[x] + A.move(weights[x], A.scores(y)) for x, _, A, _ in split.blocks})


def _retracted(split: Split, z: Array) -> Array:
    return split.mapped(lambda term, part: term.function.domain.retract(part), z)


def _rooms(split: Split, z: Array) -> Array:
    return split.mapped(lambda term, part: term.function.domain.room(part), z)
