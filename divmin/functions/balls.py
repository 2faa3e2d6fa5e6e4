"""The ball of a norm, and powers of a norm. Conjugation turns each into a power of the dual norm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.expressions import ONE, Array, Constant, Data, Formula, Symbol, compared, literal
from divmin.expressions.phrases import DOT, Listed, call
from divmin.functions.base import H_STAR, Conic, ConvexSet, Function, H, Reason, Statement
from divmin.functions.boxes import EVERYTHING, ORIGIN
from divmin.functions.generators.powers import power
from divmin.functions.norms import Lp, MahalanobisNorm, Norm, WeightedNorm


@dataclass(frozen=True, eq=False)
class Ball(ConvexSet):
    """‖x‖ ≤ ε, with conjugate ε‖y‖_*."""

    norm: Norm
    radius: Constant

    @cached_property
    def conjugate(self) -> Function:
        return EVERYTHING if self.radius.equals(0) else NormPower(self.norm.dual, self.radius)

    @property
    def is_polyhedral(self) -> bool:
        return self.norm.is_polyhedral or self.radius.equals(0)

    @property
    def is_even(self) -> bool:
        return True

    def to_feasible(self, x: Array) -> Array:
        if self.norm.is_maximum:
            return np.clip(x, -self.extent(x.size), self.extent(x.size))
        length = self.norm(x)
        return x if length <= self.radius.value else x * (self.radius.value / length)

    def centre(self, unit: Array) -> Array:
        return np.zeros_like(unit)

    def interior_radius(self, x: Array) -> Array:
        return (self.radius.value - self.norm(x)) / (x.size * self.norm.axis_lengths(x.size))

    def fixed_entries(self, size: int) -> Array:
        return np.full(size, self.radius.value == 0)

    def extent(self, size: int) -> Array:
        return self.radius.value / self.norm.axis_lengths(size)

    def dilated(self, scale: Array) -> ConvexSet:
        if self.radius.equals(0):
            return ORIGIN
        return Ball(_dilated(self.norm, scale / self.radius.value), ONE)

    def conic(self, *x: cp.Expression) -> Conic:
        if self.radius.equals(0):
            return ORIGIN.conic(*x)
        return Conic(cp.Constant(0), (self.norm.conic(*x) <= self.radius.expression,))

    def notation(self, *x: Formula) -> Statement:
        if self.radius.equals(0):
            return ORIGIN.notation(*x)
        if self.norm.is_maximum and isinstance(self.norm, Lp) and len(x[0].shape) > 1:
            return Statement(conditions=(compared(abs(x[0]), "≤", self.radius.formula).by_entry,))
        return Statement(conditions=(compared(self.norm.notation(*x), "≤", self.radius.formula),))

    def reason(self, x: Formula, y: Formula) -> Reason:
        if self.radius.equals(0):
            return ORIGIN.reason(x, y)
        text, slots, _ = self.norm.reason(x, y)
        rule = "The conjugate of the indicator of a ball is its radius times the dual norm."
        return Reason(f"{rule} {text} So", slots)


@dataclass(frozen=True, eq=False)
class NormPower(Function):
    """λ‖x‖ᵏ. The conjugate is the ball ‖y‖_* ≤ λ if k = 1, and else (kλ)^(1−k′) ‖y‖_*^k′/k′."""

    norm: Norm
    factor: Constant = ONE
    k: float = 1

    def __call__(self, x: Array) -> float:
        return float(self.factor.value * np.float64(self.norm(x)) ** self.k)

    @cached_property
    def conjugate(self) -> Function:
        k = self.k
        if k == 1:
            return Ball(self.norm.dual, self.factor)
        k_dual = k / (k - 1)
        if k == 2:
            return NormPower(self.norm.dual, (literal(4) * self.factor).reciprocal, 2)
        factor = self.factor.map(partial(_conjugate_factor, k=k))
        return NormPower(self.norm.dual, factor, k_dual)

    @property
    def domain(self) -> ConvexSet:
        return EVERYTHING

    @property
    def is_even(self) -> bool:
        return True

    def size(self, unit: Array) -> float:
        return self(unit)

    def times(self, factor: Constant) -> Function:
        return NormPower(self.norm, factor * self.factor, self.k)

    def dilated(self, scale: Array) -> Function:
        return NormPower(_dilated(self.norm, scale * self.factor.value ** (1 / self.k)), ONE, self.k)

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        k, factor, length = self.k, self.factor.value, self.norm(x)
        if k == 2 and self.norm == Lp(2):
            return 2 * factor * x, 2 * factor * np.eye(x.size)
        if (inner := self.norm.derivatives(x)) is None:
            return None
        gradient, hessian = inner
        slope = factor * k * length ** (k - 1)
        return slope * gradient, slope * (hessian + (k - 1) / length * np.outer(gradient, gradient))

    def conic(self, *x: cp.Expression) -> Conic:
        norm, z = self.norm, x[0]
        while isinstance(norm, WeightedNorm):
            z, norm = cp.multiply(norm.weights.expression, z), norm.norm
        if isinstance(norm, MahalanobisNorm):
            z, norm = norm.root.expression @ z, Lp(2)
        if self.k == 2 and isinstance(norm, Lp) and (norm.p == 2 or z.size == 1):
            value = cp.sum_squares(z)
        else:
            value = norm.conic(z) if self.k == 1 else power(norm.conic(z), self.k)
        return Conic(value if self.factor.equals(1) else self.factor.nonnegative * value)

    def notation(self, *x: Formula) -> Statement:
        power = self.norm.squared_notation(*x) if self.k == 2 else self.norm.notation(*x) ** self.k
        return Statement(self.factor.formula * power)

    def gradient_notation(self, *x: Formula) -> Formula | None:
        metric = self.norm.metric_notation(*x) if self.k == 2 else None
        return None if metric is None else 2 * self.factor.formula * metric

    def reason(self, x: Formula, y: Formula) -> Reason:
        text, slots, _ = self.norm.reason(x, y)
        if self.k == 1:
            return Reason(
                f"The conjugate of a norm is the indicator of a ball of the dual norm. {text} So", slots
            )
        length, k, m, c = Listed((DOT,), "‖‖"), self.k, self.k / (self.k - 1), Symbol("c")
        rule = "The power {power} of a norm has the conjugate {dual_power} in the dual norm."
        if not self.factor.equals(1 / k):
            rule += " A multiple {multiple} has the conjugate {scaled}."
        slots = {**slots, "power": length**k / k, "dual_power": length**m / m}
        slots |= {"multiple": c * call(H, DOT), "scaled": c * call(H_STAR, DOT / c)}
        return Reason(f"{rule} {text} So", slots)


def _conjugate_factor(factor: Any, k: float) -> Any:
    k_dual = k / (k - 1)
    return (k * factor) ** (1 - k_dual) / k_dual


def _dilated(norm: Norm, scale: Array) -> Norm:
    if isinstance(norm, WeightedNorm):
        return _dilated(norm.norm, scale * norm.weights.value)
    return WeightedNorm(norm, Data("w", np.asarray(scale, float)))
