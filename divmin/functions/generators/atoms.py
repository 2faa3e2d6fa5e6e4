"""The generators behind cvxpy's elementwise atoms. Each conjugate has a joint form, for compositions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from scipy.special import huber, rel_entr, xlogy

from divmin.expressions import Array, Constant, Formula, Indices, entrywise, literal, maximum, minimum
from divmin.functions.base import Choice, Conic, Reason, Statement, pickle_by_name
from divmin.functions.boxes import EVERYTHING, NONNEGATIVE, Box, Edge
from divmin.functions.cones import signed
from divmin.functions.generator import Generator
from divmin.functions.generators import entropies
from divmin.functions.generators.entropies import POSITIVE, STEEP_AT_ZERO, below
from divmin.functions.generators.powers import power
from divmin.functions.separable import Separable


def _mean_bound(x: cp.Expression, y: cp.Expression, z: cp.Expression, share: float) -> cp.Constraint:
    """|z| ≤ xᵃy¹⁻ᵃ, entry by entry."""
    return cp.SOC(x + y, cp.vstack([2 * z, x - y])) if share == 0.5 else cp.PowCone3D(x, y, z, share)


def _joint_power(x: cp.Expression, scale: cp.Expression, k: float, factor: float = 1) -> Conic:
    """λ(x/λ)ᵏ times a factor that makes it convex. For k > 1 it takes |x|."""
    w = cp.Variable(x.shape, name="w")
    order = (w, scale, x, 1 / k) if k > 1 else (x, scale, w, k) if k > 0 else (w, x, scale, 1 / (1 - k))
    tight = Choice(w, lambda x, scale: _finite(scale * abs(x / scale) ** k), (x, scale))
    return Conic(w if factor == 1 else factor * w, (_mean_bound(*order),), (tight,))


def _finite(values: Array) -> Array:
    """0 in place of a perspective's value on the face λ = 0, where the cone alone judges the point."""
    return np.where(np.isfinite(values), values, 0)


def _joint_entropy(x: cp.Expression, y: cp.Expression, rest: cp.Expression | None = None) -> Conic:
    """x log(x/y) + rest. As a cone it stays finite where a solver leaves x or y just below 0."""
    w = cp.Variable(x.shape, name="w")
    tight = Choice(w, lambda x, y: _finite(rel_entr(x, y)), (x, y))
    return Conic(w if rest is None else w + rest, (cp.ExpCone(-w, x, y),), (tight,))


def _joint_binary_entropy(x: cp.Expression, scale: cp.Expression) -> Conic:
    first = _joint_entropy(x, scale)
    both = _joint_entropy(scale - x, scale, first.expression)
    return Conic(both.expression, first.constraints + both.constraints, first.choices + both.choices)


def _joint_exp(x: cp.Expression, scale: cp.Expression, less_one: bool = False) -> Conic:
    """λ exp(x/λ), or λ(exp(x/λ) − 1)."""
    w = cp.Variable(x.shape, name="w")
    tight = Choice(w, lambda x, scale: _finite(scale * np.exp(x / scale)), (x, scale))
    return Conic(w - scale if less_one else w, (cp.ExpCone(x, scale, w),), (tight,))


EXP = Generator(value=np.exp, slope=np.exp, curvature=np.exp, form=cp.exp).with_conjugate(
    Generator(
        interval=STEEP_AT_ZERO,
        value=lambda s: xlogy(s, s) - s,
        slope=np.log,
        curvature=lambda s: 1 / s,
        form=lambda s: -cp.entr(s) - s,
        joint_form=lambda s, scale: _joint_entropy(s, scale, -s),
    )
)

NEG_ENTROPY = replace(entropies.NEG_ENTROPY, joint_form=_joint_entropy).with_conjugate(
    replace(entropies.NEG_ENTROPY.conjugate, joint_form=lambda s, scale: _joint_exp(s - scale, scale))
)

KL = entropies.KL.with_conjugate(
    replace(entropies.KL.conjugate, joint_form=lambda s, scale: _joint_exp(s, scale, less_one=True))
)

REVERSE_KL = entropies.REVERSE_KL.with_conjugate(
    replace(entropies.REVERSE_KL.conjugate, joint_form=lambda s, scale: _joint_entropy(scale, scale - s))
)

NEG_LOG = entropies.BURG.with_conjugate(
    replace(
        entropies.BURG.conjugate,
        joint_form=lambda s, scale: _joint_entropy(scale, signed(-1, s), -scale),
    )
)

LOGISTIC = entropies.FERMI_DIRAC.conjugate.with_conjugate(
    replace(
        entropies.FERMI_DIRAC,
        ratio_formula=lambda p, q: p * np.log(p / q) + (q - p) * np.log(1 - p / q),
        joint_form=_joint_binary_entropy,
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
    joint_form=lambda t, scale: _joint_power(t, scale, 2),
).with_conjugate(
    Generator(
        even=True,
        square=0.25,
        value=lambda s: s**2 / 4,
        slope=lambda s: s / 2,
        curvature=lambda s: np.full_like(s, 0.5),
        form=lambda s: cp.square(s) / 4,
        joint_form=lambda s, scale: _joint_power(s, scale, 2, 0.25),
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
        return abs(s) if even else maximum(s, 0) if k > 1 else -s

    def z(s: Array) -> Array:
        return abs(s) if even else abs(np.maximum(inner * s, 0))

    def joint(s: cp.Expression, scale: cp.Expression) -> Conic:
        if even or k < 1:
            return _joint_power(s if even else signed(-1, s), scale, b, c)
        above = cp.Variable(s.shape, name="u")
        value, constraints, choices = _joint_power(above, scale, b, c)
        least = Choice(above, lambda s: np.maximum(s, 0), (s,))
        return Conic(value, (*constraints, above >= s), (least, *choices))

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
            form=lambda s: c * power(cp.abs(s) if even else cp.pos(s) if k > 1 else signed(-1, s), b),
            joint_form=joint,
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

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        return QUARTER_SQUARE.conic_joint(x, scale)

    def entry(self, x: Formula, at: Indices) -> Statement:
        return QUARTER_SQUARE.entry(x, at).plus(self.domain.entry(x, at))


pickle_by_name(__name__)
