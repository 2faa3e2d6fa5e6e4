"""The elastic net. Adding λ|x| to a square soft-thresholds the argument of its conjugate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Formula, Indices, literal, lp_norm, maximum, squared_length
from divmin.expressions.elementary import sign
from divmin.functions.base import Conic, Reason, Statement
from divmin.functions.boxes import EVERYTHING, Box
from divmin.functions.separable import Separable


class _Even(Separable):
    """An even function that is finite everywhere."""

    @property
    def domain(self) -> Box:
        return EVERYTHING

    @property
    def is_even(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class ElasticNet(_Even):
    """Σ λ|xᵢ| + μxᵢ², with λ for ``threshold`` and μ for ``stiffness``."""

    threshold: Constant
    stiffness: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return Thresholded(self)

    def values(self, x: Array) -> Array:
        return self.threshold.value * abs(x) + self.stiffness.value * x**2

    def derivative(self, x: Array) -> Array:
        return self.threshold.value * np.sign(x) + 2 * self.stiffness.value * x

    def second_derivative(self, x: Array) -> Array:
        return 2 * self.stiffness.value * np.ones_like(x)

    def size(self, unit: Array) -> float:
        return self(unit)

    def times(self, factor: Constant) -> Separable:
        return ElasticNet(factor * self.threshold, factor * self.stiffness)

    def dilated(self, scale: Array) -> Separable:
        return ElasticNet(literal(scale * self.threshold.value), literal(scale**2 * self.stiffness.value))

    def conic_entries(self, x: cp.Expression) -> Conic:
        weights = self.threshold.nonnegative, self.stiffness.nonnegative
        return Conic(cp.multiply(weights[0], cp.abs(x)) + cp.multiply(weights[1], cp.square(x)))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return Statement(self.threshold.at(at) * abs(x) + self.stiffness.at(at) * x**2)

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("Adding an absolute value to a square soft-thresholds the argument of its conjugate:")

    def notation(self, *x: Formula) -> Statement:
        if not (self.threshold.is_scalar and self.stiffness.is_scalar):
            return super().notation(*x)
        return Statement(
            self.threshold.formula * lp_norm(x[0], 1) + self.stiffness.formula * squared_length(x[0])
        )


@dataclass(frozen=True, eq=False)
class Thresholded(_Even):
    """Σ max(|sᵢ| − λ, 0)²/(4μ)."""

    of: ElasticNet

    @property
    def conjugate(self) -> Separable:
        return self.of

    @property
    def is_smooth(self) -> bool:
        return True

    def values(self, x: Array) -> Array:
        return self.of.stiffness.value * self.derivative(x) ** 2

    def derivative(self, x: Array) -> Array:
        return np.sign(x) * np.maximum(abs(x) - self.of.threshold.value, 0) / (2 * self.of.stiffness.value)

    def second_derivative(self, x: Array) -> Array:
        return (abs(x) > self.of.threshold.value) / (2 * self.of.stiffness.value)

    def conic_entries(self, x: cp.Expression) -> Conic:
        return Conic(cp.square(cp.pos(cp.abs(x) - self.of.threshold.expression)) / self._divisor.nonnegative)

    def entry(self, x: Formula, at: Indices) -> Statement:
        return Statement(maximum(abs(x) - self.of.threshold.at(at), 0) ** 2 / self._divisor.at(at))

    def slope_entry(self, x: Formula, at: Indices) -> Formula:
        return sign(x) * maximum(abs(x) - self.of.threshold.at(at), 0) / (2 * self.of.stiffness.at(at))

    @property
    def _divisor(self) -> Constant:
        return literal(4) * self.of.stiffness
