"""The step of a proximal Newton method: min over Δ of −⟨z, Δ⟩ + ½ ΔᵀHΔ + R(y + Δ), with R = Σ gⱼ*."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from divmin.duality import EPSILON, Split
from divmin.functions import ConvexSet
from divmin.solvers.attempt import Clock
from divmin.solvers.conic import Engine
from divmin.symbols import Array, literal


class _Program(NamedTuple):
    problem: cp.Problem
    step: cp.Variable
    root: cp.Parameter
    slope: cp.Parameter
    start: cp.Parameter


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Hessians are given in the split's basis; points, gradients and steps are not."""

    split: Split
    clock: Clock

    def penalty(self, y: Array) -> float:
        """R(y)."""
        return sum(term.function.conjugate(part) for term, part in self.split.parts(y))

    def retract(self, y: Array) -> Array:
        return self.split.mapped(lambda term, part: term.function.conjugate.domain.retract(part), y)

    def step(self, y: Array, z: Array, hessian: Array) -> Array | None:
        """A plain Newton step where R is smooth along it, and else the solution of a small conic problem."""
        step = self._smooth_step(y, z, hessian)
        return self._conic_step(y, z, hessian) if step is None else step

    def _smooth_step(self, y: Array, z: Array, hessian: Array) -> Array | None:
        parts = [term.function.conjugate.derivatives(part) for term, part in self.split.parts(y)]
        if not (known := [part for part in parts if part]) or len(known) < len(parts):
            return None
        basis, slope = self.split.basis, np.concatenate([gradient for gradient, _ in known])
        gradient = basis.T @ (slope - z)
        total = hessian + basis.T @ block_diag(*(second for _, second in known)) @ basis
        if not np.isfinite(total).all():
            return None
        size = np.sqrt(np.maximum(np.diag(total), 1e-300))
        values, vectors = np.linalg.eigh(total / np.outer(size, size))
        move = -(vectors @ (vectors.T @ (gradient / size) / np.maximum(values, 4 * EPSILON))) / size
        step, predicted = basis @ move, gradient @ move / 2
        if self.split.pinned.all():
            return step
        before, after = self.penalty(y), self.penalty(y + step)
        actual = after - before - z @ step + move @ hessian @ move / 2
        return step if actual <= 0.8 * predicted + 16 * EPSILON * abs(before) else None

    def _conic_step(self, y: Array, z: Array, hessian: Array) -> Array | None:
        program, value, basis = self._program, self.split.units.value, self.split.basis * self._shrink
        values, vectors = np.linalg.eigh(hessian * np.outer(self._shrink, self._shrink) * value)
        program.root.value = (vectors * np.sqrt(np.maximum(values, 0))).T
        program.slope.value = basis.T @ z
        program.start.value = y * self._scale / value
        for engine in (Engine(tight=True), Engine()):
            if engine.run(program.problem, self.clock) in cp.settings.SOLUTION_PRESENT:
                return self.retract(y + value * basis @ program.step.value) - y
        return None

    @cached_property
    def _scale(self) -> Array:
        """The unit of each row, or the size of its set if that is larger."""
        extent = self.split.joined(lambda term: term.function.domain.extent(term.size))
        return np.maximum(self.split.unit, np.where(np.isfinite(extent), extent, 0))

    @cached_property
    def _shrink(self) -> Array:
        ratios = (self.split.unit / self._scale)[~self.split.pinned]
        return np.concatenate([np.ones(self.split.basis.shape[1] - ratios.size), ratios])

    @cached_property
    def _program(self) -> _Program:
        split, value = self.split, self.split.units.value
        size = split.basis.shape[1]
        step, root = cp.Variable(size), cp.Parameter((size, size))
        slope, start = cp.Parameter(size), cp.Parameter(split.size)
        y = start + (self._scale[:, None] * split.basis * self._shrink) @ step
        cost = cp.sum_squares(root @ step) / 2 - slope @ step
        constraints: list[cp.Constraint] = []
        for term, rows in split.parts(np.arange(split.size)):
            scale = self._scale[rows]
            dilated = term.function.dilated(scale)
            function = (dilated or term.function).times(literal(1 / value)).conjugate
            conic = function.conic(y[rows] if dilated else y[rows] / scale)
            cost = cost if isinstance(function, ConvexSet) else cost + conic.expression
            constraints += conic.constraints
        return _Program(cp.Problem(cp.Minimize(cost), constraints), step, root, slope, start)
