"""The elastic net. Adding λ|x| to a square soft-thresholds the argument of its conjugate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Math, Written, formula, literal
from divmin.functions.base import Conic, Statement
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

    def entry(self, x: Math) -> Statement:
        return Statement(
            self.threshold.entry * formula("|{x}|", x=x) + self.stiffness.entry * formula("{x:a}²", x=x)
        )

    def notation(self, *x: Written) -> Statement:
        if not (self.threshold.is_scalar and self.stiffness.is_scalar):
            return super().notation(*x)
        first, second = (formula(template, x=x[0].symbol) for template in ("‖{x}‖₁", "‖{x}‖₂²"))
        return Statement(self.threshold.symbol * first + self.stiffness.symbol * second)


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

    def entry(self, x: Math) -> Statement:
        return Statement(
            formula("max(|{s}| − {t:f}, 0)²", s=x, t=self.of.threshold.entry) / self._divisor.entry
        )

    @property
    def _divisor(self) -> Constant:
        return literal(4) * self.of.stiffness
