"""Least-squares corrections of a primal point that take passes over the features, and never copy them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from divmin.expressions import Array, Point, Variable
from divmin.solve.structure.columns import HessianWeights, WeightOperator
from divmin.solve.structure.hessian import DenseHessian
from divmin.solve.structure.split import Split

# How far the rows are aimed inside their sets, in turn. At 0 a curved set can be missed by rounding.
DEPTHS = (1e-15, 1e-13, 1e-11, 1e-9)
MOST_SLACK = 1e3  # In units. An idle row's room is cut to this, to keep the Gram matrix well scaled.
AIM = 1e-14  # In units, the residual that conjugate gradients should leave.
TIGHTEST, LOOSEST = 1e-9, 0.1  # The range of their relative accuracy.


def corrected_points(split: Split, point: Point) -> Iterator[Point]:
    """Points ever nearer to feasibility, for a split of the constraints alone."""
    centre = split.mapped(lambda term, unit: term.function.domain.centre(unit), split.unit)
    for depth in DEPTHS:
        z = split.arguments(point)
        target = split.to_feasible(z)
        target += depth * (centre - target)
        moved = least_move(split, point, target - z, row_rooms(split, target), strictly=False)
        if moved is None:
            return
        point = moved
        yield point


def centres(split: Split) -> tuple[Point, Array]:
    """A central point of each own set, and of the sets of the coupling rows."""
    own = {x: f.domain.centre(np.full(x.size, unit)) for x, f, _, unit in split.blocks}
    return own, split.mapped(lambda term, unit: term.function.domain.centre(unit), split.unit)


def weights_by_room(split: Split, point: Point) -> Point:
    """The even weights, lowered where an entry is within its unit of an edge, and raised where it is large."""
    weights = {}
    for x, f, _, unit in split.blocks:
        weights[x] = np.minimum(f.domain.interior_radius(point[x]), abs(point[x]) + unit)
        weights[x] *= ~f.domain.fixed_entries(x.size) * (unit * x.size)
    return weights


def least_move(split: Split, point: Point, residual: Array, slack: Array, strictly: bool) -> Point | None:
    """The least move, relative to the room of each entry and row, that cancels the residual.

    An entry's move counts as Δ²/room, as in an entropy, or ``strictly`` as Δ²/room², as in a barrier.
    """
    weights, basis = weights_by_room(split, point), split.basis
    if not all(np.all(weights[x] >= 0) for x in weights):
        return None
    if strictly:
        weights = {x: (weights[x] / (unit * x.size)) ** 2 for x, _, _, unit in split.blocks}
    weights = _with_mobilities(split, point, weights)
    give = np.where(split.is_equality, 0, np.minimum(slack, MOST_SLACK * split.unit)) ** 2
    if split.is_wide:
        worst = np.max(abs(residual / split.unit), initial=AIM)
        accuracy = np.clip(AIM / worst, TIGHTEST, LOOSEST)
        y = basis @ split.operator(weights, give, accuracy).solve(basis.T @ residual)
    elif np.isfinite(gram := split.gram(weights) + basis.T @ sparse.diags_array(give) @ basis).all():
        y = basis @ DenseHessian(gram).solve(basis.T @ residual)
    else:
        return None
    return split.form.clipped({x: point[x] + A.move(weights[x], A.scores(y)) for x, _, A, _ in split.blocks})


def _with_mobilities(split: Split, point: Point, weights: Point) -> Any:
    """The entries of a matrix have no room of their own. Its set says how it may move as a whole."""
    found: dict[Variable, HessianWeights] = dict(weights)
    for x, f, _, unit in split.blocks:
        if mobility := f.domain.mobility(point[x]):
            scale = unit * x.size
            found[x] = WeightOperator(partial(_scaled, mobility, scale), np.broadcast_to(scale * unit, x.size))
    return found


def _scaled(mobility: Callable[[Array], Array], scale: Array | float, forces: Array) -> Array:
    return np.mean(scale) * mobility(forces)


def row_rooms(split: Split, z: Array) -> Array:
    return split.mapped(lambda term, part: term.function.domain.interior_radius(part), z)
