"""The step of a proximal Newton method: min over Δ of −⟨z, Δ⟩ + ½ ΔᵀHΔ + R(y + Δ), with R = Σ gⱼ*."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from divmin.expressions import Array, dense, literal
from divmin.functions import ConvexSet
from divmin.solve.attempt import Clock
from divmin.solve.solvers.active_set import ActiveSet
from divmin.solve.solvers.engine import Engine, reusable
from divmin.solve.solvers.penalties import Kinked, Piece, free, local_model
from divmin.solve.structure.hessian import DenseHessian, Hessian
from divmin.solve.structure.split import Split
from divmin.solve.structure.units import EPSILON

# A plain step must gain this share of what its quadratic model of R predicts. If not, it has met a kink.
LEAST_GAIN = 0.8
PENALTY_ROUNDINGS = 16  # The error that is allowed for in a difference of two values of R.


class _Program(NamedTuple):
    problem: cp.Problem
    step: cp.Variable
    root: cp.Parameter
    slope: cp.Parameter
    start: cp.Parameter


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Hessians are given in the split's basis; points, gradients and steps are not.

    With ``by_cones`` set, every step across a kink is left to a conic solver.
    """

    split: Split
    clock: Clock
    by_cones: bool = False

    def penalty(self, y: Array) -> float:
        """R(y)."""
        return sum(term.function.conjugate(part) for term, part in self.split.parts(y))

    def to_feasible(self, y: Array) -> Array:
        return self.split.mapped(lambda term, part: term.function.conjugate.domain.to_feasible(part), y)

    def step(self, y: Array, z: Array, hessian: Hessian) -> Array | None:
        """A plain Newton step where R is smooth along it, or else by active sets, or else by a conic solver."""
        if not hessian.is_finite:
            return None
        if not isinstance(hessian, DenseHessian):
            return self._active_step(y, z, hessian)
        step = self._smooth_step(y, z, hessian)
        if step is None and not self.by_cones:
            step = self._active_step(y, z, hessian)
        return self._conic_step(y, z, hessian.matrix) if step is None else step

    def _smooth_step(self, y: Array, z: Array, hessian: DenseHessian) -> Array | None:
        split, basis = self.split, self.split.basis
        if split.is_equality.all():
            return basis @ hessian.solve(basis.T @ (z - split.to_feasible(z)))
        parts = [term.function.conjugate.derivatives(part) for term, part in split.parts(y)]
        known = [part for part in parts if part]
        if len(known) < len(parts):
            return None
        gradient = basis.T @ (np.concatenate([first for first, _ in known]) - z)
        second = known[0][1] if len(known) == 1 else block_diag(*(second for _, second in known))
        total = DenseHessian(hessian.matrix + basis.T @ second @ basis)
        if not total.is_finite:
            return None
        move = -total.solve(gradient)
        step, predicted = basis @ move, gradient @ move / 2
        before, after = self.penalty(y), self.penalty(y + step)
        actual = after - before - z @ step + move @ (hessian @ move) / 2
        rounding = PENALTY_ROUNDINGS * EPSILON * abs(before)
        return step if actual <= LEAST_GAIN * predicted + rounding else None

    def _active_step(self, y: Array, z: Array, hessian: Hessian) -> Array | None:
        """The unknowns are the whitened equalities, if any, and then the other rows of y as they are."""
        split = self.split
        models = [local_model(term.function, part) for term, part in split.parts(y)]
        known = [model for model in models if model]
        if len(known) < len(models):
            return None
        kept = ~split.is_equality | split.is_wide
        whitened = split.basis.shape[1] - kept.sum()
        pieces: list[tuple[slice, Piece]] = [(slice(0, whitened), free(whitened))]
        gradients, diagonals = [], [np.zeros(whitened)]
        for (_, own), (piece, gradient, diagonal) in zip(split.parts(kept), known, strict=True):
            if isinstance(piece, Kinked):
                # On the rows that were whitened R is linear, so it goes into the gradient.
                gradient = gradient + np.where(own, 0, piece.left)
                piece = piece.taken(own)
            start = pieces[-1][0].stop
            pieces.append((slice(start, start + own.sum()), piece))
            gradients.append(np.broadcast_to(gradient, own.size))
            diagonals.append(np.broadcast_to(diagonal, own.size)[own])
        scale = np.append(np.ones(whitened), split.unit[kept])
        problem = ActiveSet(hessian.scaled(scale, np.concatenate(diagonals)), pieces)
        origin = np.append(np.zeros(whitened), y[kept])
        v = problem.minimiser(origin, scale * (split.basis.T @ (np.concatenate(gradients) - z)))
        if v is None:
            return None
        step = split.basis @ np.append(v[:whitened], np.zeros(kept.sum()))
        step[kept] = (v - origin)[whitened:]
        return step if np.isfinite(step).all() else None

    def _conic_step(self, y: Array, z: Array, hessian: Array) -> Array | None:
        program, value, basis = self._program, self.split.units.value, self._shrunk
        scaled = hessian * np.outer(self._shrink, self._shrink) * value
        slope, start = basis.T @ z, y * self._scale / value
        if not all(np.isfinite(data).all() for data in (scaled, slope, start)):
            return None
        values, vectors = np.linalg.eigh(scaled)
        program.slope.value, program.start.value = slope, start
        program.root.value = (vectors * np.sqrt(np.maximum(values, 0))).T
        for engine in (Engine(tight=True), Engine()):
            if engine.run(program.problem, self.clock).value is not None:
                return self.to_feasible(y + value * basis @ program.step.value) - y
        return None

    @cached_property
    def _scale(self) -> Array:
        """The unit of each row, or the size of its set if that is larger."""
        extent = self.split.joined(lambda term: term.function.domain.extent(term.size))
        return np.maximum(self.split.unit, np.where(np.isfinite(extent), extent, 0))

    @cached_property
    def _shrink(self) -> Array:
        ratios = (self.split.unit / self._scale)[~self.split.is_equality]
        return np.concatenate([np.ones(self.split.basis.shape[1] - ratios.size), ratios])

    @cached_property
    def _shrunk(self) -> Array:
        basis = self.split.basis
        return dense(basis) * self._shrink

    @cached_property
    def _program(self) -> _Program:
        split, value = self.split, self.split.units.value
        size = split.basis.shape[1]
        step, root = cp.Variable(size), cp.Parameter((size, size))
        slope, start = cp.Parameter(size), cp.Parameter(split.size)
        y = start + (self._scale[:, None] * self._shrunk) @ step
        cost = cp.sum_squares(root @ step) / 2 - slope @ step
        constraints: list[cp.Constraint] = []
        for term, rows in split.parts(np.arange(split.size)):
            scale = self._scale[rows]
            dilated = term.function.dilated(scale)
            function = (dilated or term.function).times(literal(1 / value)).conjugate
            conic = function.conic(y[rows] if dilated else y[rows] / scale)
            cost = cost if isinstance(function, ConvexSet) else cost + conic.expression
            constraints += conic.constraints
        return _Program(reusable(cp.Problem(cp.Minimize(cost), constraints)), step, root, slope, start)
