"""The generators behind cvxpy's elementwise atoms."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy.special import huber, xlogy

from divmin.expressions import Array, Constant, Formula, Indices, entrywise, literal, maximum, minimum
from divmin.functions.base import Conic, Reason, Statement, pickle_by_name
from divmin.functions.bounds import Edge
from divmin.functions.boxes import EVERYTHING, NONNEGATIVE, Box
from divmin.functions.cones import signed
from divmin.functions.generator import Generator
from divmin.functions.generators.entropies import POSITIVE, STEEP_AT_ZERO, below
from divmin.functions.generators.powers import power
from divmin.functions.separable import Separable

EXP = Generator(value=np.exp, slope=np.exp, curvature=np.exp, form=cp.exp).with_conjugate(
    Generator(
        interval=STEEP_AT_ZERO,
        value=lambda s: xlogy(s, s) - s,
        slope=np.log,
        curvature=lambda s: 1 / s,
        form=lambda s: -cp.entr(s) - s,
    )
)

SQUARE = Generator(
    degree=2,
    is_homogeneous=True,
    even=True,
    square=1,
    value=np.square,
    slope=lambda t: 2 * t,
    curvature=lambda t: np.full_like(t, 2),
    form=cp.square,
).with_conjugate(
    Generator(
        even=True,
        square=0.25,
        value=lambda s: s**2 / 4,
        slope=lambda s: s / 2,
        curvature=lambda s: np.full_like(s, 0.5),
        form=lambda s: cp.square(s) / 4,
    )
)
QUARTER_SQUARE = SQUARE.conjugate

POSITIVE_SQUARE = Generator(
    degree=2,
    is_homogeneous=True,
    value=lambda t: np.maximum(t, 0) ** 2,
    slope=lambda t: 2 * np.maximum(t, 0),
    curvature=lambda t: 2.0 * (t > 0),
    form=lambda t: cp.square(cp.pos(t)),
).with_conjugate(replace(QUARTER_SQUARE, interval=NONNEGATIVE, smooth=False, even=False))


def monomial(k: float, even: bool = False) -> Generator:
    """σtᵏ on t ≥ 0, signed to be convex, or |t|ᵏ. The conjugate is σ(k − 1)(σs/k)ᵇ, b = k/(k − 1)."""
    if k == 2 and even:
        return SQUARE
    b, sign = k / (k - 1), -1 if 0 < k < 1 else 1
    c, inner = sign * (k - 1) * abs(k) ** -b, 1 if k > 1 else -1

    def base(s: Formula) -> Formula:
        if even:
            return abs(s)
        return maximum(s, 0) if k > 1 else -s

    def conic_base(s: cp.Expression) -> cp.Expression:
        if even:
            return cp.abs(s)
        return cp.pos(s) if k > 1 else signed(-1, s)

    def z(s: Array) -> Array:
        return abs(s) if even else abs(np.maximum(inner * s, 0))

    h = Generator(
        degree=k,
        is_homogeneous=True,
        interval=EVERYTHING if even else NONNEGATIVE if k > 1 else STEEP_AT_ZERO if k > 0 else POSITIVE,
        smooth=even or k < 1,
        even=even,
        formula=lambda t: sign * (abs(t) if even else t) ** k,
        slope_formula=lambda t: sign * k * (np.sign(t) * abs(t) ** (k - 1) if even else t ** (k - 1)),
        value=lambda t: sign * abs(t) ** k,
        slope=lambda t: sign * k * np.where(t < 0, -1, 1) * abs(t) ** (k - 1),
        curvature=lambda t: sign * k * (k - 1) * abs(t) ** (k - 2),
        form=lambda t: -power(t, k) if sign < 0 else power(cp.abs(t) if even else t, k),
    ).with_conjugate(
        Generator(
            interval=EVERYTHING if k > 1 else below(0, Edge.OPEN if k > 0 else Edge.STEEP),
            even=even,
            formula=lambda s: c * base(s) ** b,
            slope_formula=lambda s: c * b * (np.sign(s) if even else inner) * base(s) ** (b - 1),
            value=lambda s: c * z(s) ** b,
            slope=lambda s: c * b * (np.sign(s) if even else inner) * z(s) ** (b - 1),
            curvature=lambda s: np.where(z(s) > 0, c * b * (b - 1) * z(s) ** (b - 2), 0),
            form=lambda s: c * power(conic_base(s), b),
        )
    )
    return h.made_by(monomial, k, even)


def _huber(x: Array, threshold: Array) -> Array:
    return 2 * huber(threshold, x)


@dataclass(frozen=True, eq=False)
class Huber(Separable):
    """t² where |t| ≤ M, and 2M|t| − M² beyond."""

    threshold: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return HuberConjugate(self)

    @property
    def domain(self) -> Box:
        return EVERYTHING

    @property
    def is_smooth(self) -> bool:
        return True

    @property
    def is_even(self) -> bool:
        return True

    def values(self, x: Array) -> Array:
        return _huber(x, self.threshold.value)

    def derivative(self, x: Array) -> Array:
        return 2 * np.clip(x, -self.threshold.value, self.threshold.value)

    def second_derivative(self, x: Array) -> Array:
        return 2.0 * (abs(x) < self.threshold.value)

    def size(self, unit: Array) -> float:
        return self(unit)

    def conic_entries(self, x: cp.Expression) -> Conic:
        return Conic(cp.huber(x, self.threshold.expression))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return Statement(entrywise("huber", x.unsigned, self.threshold.at(at), numeric=_huber))

    def slope_entry(self, x: Formula, at: Indices) -> Formula:
        return 2 * minimum(maximum(x, -self.threshold.at(at)), self.threshold.at(at))

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason(
            "Huber's function is a square whose slope is capped, so its conjugate is a square on a box:"
        )


@dataclass(frozen=True, eq=False)
class HuberConjugate(Separable):
    """s²/4 on |s| ≤ 2M."""

    of: Huber

    @property
    def conjugate(self) -> Separable:
        return self.of

    @cached_property
    def domain(self) -> Box:
        end = literal(2) * self.of.threshold
        return Box(-end, end)

    @property
    def is_even(self) -> bool:
        return True

    def values(self, x: Array) -> Array:
        return x**2 / 4

    def derivative(self, x: Array) -> Array:
        return x / 2

    def second_derivative(self, x: Array) -> Array:
        return np.full_like(x, 0.5)

    def conic_entries(self, x: cp.Expression) -> Conic:
        return Conic(cp.square(x) / 4, self.domain.constraints(x))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return QUARTER_SQUARE.entry(x, at).plus(self.domain.entry(x, at))


pickle_by_name(__name__)
