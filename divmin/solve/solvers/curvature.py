"""The Hessian A W Aᵀ of a Newton step, with W = ∇²f* kept off 0 and ∞."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from divmin.expressions import Array, Point, Variable
from divmin.solve.solvers.cost import Iterate
from divmin.solve.structure.columns import HessianWeights, WeightOperator
from divmin.solve.structure.hessian import DenseHessian, Hessian
from divmin.solve.structure.split import Split, VariableBlock

# The damping is a multiple of the even weights, for which A W Aᵀ has entries near 1.
FIRST_DAMPING = 1e-14  # It shows only in directions that have next to no curvature.
LEAST_DAMPING = 1e-18  # Below the rounding of a typical weight.
NEGLIGIBLE_DAMPING = 1e-9  # With less, a small decrement is not the work of the damping.
MOST_DAMPING = 1e3  # With more, the step is one of steepest descent, which is not worth taking.
RELIEF = 100  # A full step divides the damping by this.
SHORT_STEP = 0.05  # A shorter step raises the damping,
AIMED_STEP = 0.1  # by the factor that would have made the step this long,
MOST_RISE = 1e4  # up to this factor,
RISE_FROM = 1e-12  # and from at least this level, below which it changes nothing.
FAILURE_RISE = 1e3  # When no step was found, the damping rises by this factor,
FAILURE_DAMPING = 1e-6  # to at least this, at which any Hessian has a Cholesky factor.

LARGEST_WEIGHT = 1e30  # In even weights. Squares and sums of such weights stay finite.
LEAD_RANGE = (1e-3, 1e12)  # The factors by which a leading iterate may change a weight.
SHORTEST_LEAD = 0.5  # The leading iterate takes at least this share of a step that the dual had to cut,
DEEPEST_FALL = 20  # but no entry shrinks by more than this factor, so that it stays positive.
ACCURACY_RANGE = (1e-4, 0.1)  # For conjugate gradients. √decrement keeps the convergence quadratic.


class Damping(NamedTuple):
    """The Levenberg–Marquardt parameter."""

    level: float = FIRST_DAMPING

    @property
    def is_negligible(self) -> bool:
        return self.level < NEGLIGIBLE_DAMPING

    @property
    def is_exhausted(self) -> bool:
        return self.level > MOST_DAMPING

    def after_failure(self) -> Damping:
        return Damping(max(FAILURE_RISE * self.level, FAILURE_DAMPING))

    def after_step(self, length: float) -> Damping:
        if length >= 1:
            return Damping(max(self.level / RELIEF, LEAST_DAMPING))
        if length >= SHORT_STEP:
            return self
        rise = AIMED_STEP / max(length, AIMED_STEP / MOST_RISE)
        return Damping(max(self.level, RISE_FROM) * rise)


class Curvature(NamedTuple):
    """The weights W of each variable, and their Hessian in the split's basis."""

    blocks: tuple[VariableBlock, ...]
    weights: dict[Variable, HessianWeights]
    hessian: Hessian

    def moves(self, shifts: Point) -> Point:
        """How the primal point moves, to first order, when the scores are shifted."""
        return {x: A.move(self.weights[x], shifts[x]) for x, _, A, _ in self.blocks}

    def moved(self, point: Point, shifts: Point) -> Point:
        return {x: np.add(point[x], move, out=move) for x, move in self.moves(shifts).items()}


def curvature_at(split: Split, at: Iterate, leading: Point, damping: Damping, decrement: float) -> Curvature:
    """The further from the optimum, by the last decrement, the rougher it may be."""
    weights = {block.variable: _weights(split, block, at, leading, damping) for block in split.blocks}
    if split.is_wide:
        accuracy = np.clip(1 if np.isnan(decrement) else np.sqrt(decrement), *ACCURACY_RANGE)
        return Curvature(split.blocks, weights, split.operator(weights, np.zeros(split.size), accuracy))
    return Curvature(split.blocks, weights, DenseHessian(split.gram(weights)))


def next_leading_iterate(leading: Array, predicted: Array, length: float) -> Array:
    """The next leading iterate, which follows the linear model as in a primal-dual interior-point method."""
    share = min(max(length, SHORTEST_LEAD), 1)
    return np.maximum(leading + share * (predicted - leading), leading / DEEPEST_FALL)


def _weights(
    split: Split, block: VariableBlock, at: Iterate, leading: Point, damping: Damping
) -> HessianWeights:
    """∇²f*, damped. Near a pole of ∇f* it is taken at the leading iterate, which allows longer steps."""
    x = block.variable
    _, point, weights = at.links[x]
    even = split.even_weights[x]
    is_one_number = not even.strides[0]
    even = (even[0] if is_one_number else even) / split.units.value
    floor = damping.level * even
    if hessian_at := getattr(block.function.conjugate, "hessian_at", None):
        product = hessian_at(at.scores[x])
        return WeightOperator(lambda V: product(V) + (floor * V.T).T, weights + floor)
    if x in leading:
        weights = weights * np.where(point > 0, leading[x] / point, 1).clip(*LEAD_RANGE)
    weights = weights + floor
    return np.minimum(weights, LARGEST_WEIGHT * even, out=weights)
