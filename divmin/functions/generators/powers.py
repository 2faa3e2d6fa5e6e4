"""Generators made of powers."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.special import boxcox

from divmin.expressions import Array, Formula, maximum
from divmin.functions.base import pickle_by_name
from divmin.functions.bounds import Edge
from divmin.functions.boxes import EVERYTHING, NONNEGATIVE, Box
from divmin.functions.generator import Generator
from divmin.functions.generators.entropies import POSITIVE, STEEP_AT_ZERO, below


def power(x: cp.Expression, exponent: float) -> cp.Expression:
    """x to this very exponent, which cvxpy would otherwise round to a fraction."""
    return cp.power(x, exponent, approx=exponent in (2, 0.5, -1))


HALF_SQUARE = Generator(
    degree=2,
    even=True,
    bregman_formula=lambda p, q: (p - q) ** 2 / 2,
    bregman_dual_formula=lambda s, q: q * s + s**2 / 2,
    square=0.5,
    value=lambda t: t**2 / 2,
    slope=lambda t: t,
    curvature=np.ones_like,
    form=lambda t: cp.square(t) / 2,
)
HALF_SQUARE = HALF_SQUARE.with_conjugate(HALF_SQUARE)

NONNEGATIVE_HALF_SQUARE = replace(
    HALF_SQUARE,
    interval=NONNEGATIVE,
    bregman_dual_formula=lambda s, q: np.maximum(q + s, 0) ** 2 / 2 - q**2 / 2,
    smooth=False,
    even=False,
).with_conjugate(
    Generator(
        value=lambda s: np.maximum(s, 0) ** 2 / 2,
        slope=lambda s: np.maximum(s, 0),
        curvature=lambda s: (s >= 0).astype(float),
        form=lambda s: cp.square(cp.pos(s)) / 2,
    )
)

SIGNED_PEARSON = Generator(
    ratio_formula=lambda p, q: (p - q) ** 2 / q,
    value=lambda t: (t - 1) ** 2,
    slope=lambda t: 2 * (t - 1),
    curvature=lambda t: np.full_like(t, 2),
    form=lambda t: cp.square(t - 1),
    ratio_form=lambda p, q: cp.square((p - q) / cp.sqrt(q)),
).with_conjugate(
    Generator(
        value=lambda s: s + s**2 / 4,
        slope=lambda s: 1 + s / 2,
        curvature=lambda s: np.full_like(s, 0.5),
        form=lambda s: s + cp.square(s) / 4,
    )
)

PEARSON = replace(SIGNED_PEARSON, interval=NONNEGATIVE, smooth=False).with_conjugate(
    Generator(
        formula=lambda s: np.maximum(1 + s / 2, 0) ** 2 - 1,
        value=lambda s: np.where(s > -2, s + s**2 / 4, -1),
        slope=lambda s: np.maximum(1 + s / 2, 0),
        curvature=lambda s: (s > -2) / 2,
        form=lambda s: cp.square(cp.pos(1 + s / 2)) - 1,
    )
)

NEYMAN = Generator(
    interval=POSITIVE,
    ratio_formula=lambda p, q: (p - q) ** 2 / p,
    value=lambda t: (t - 1) ** 2 / t,
    slope=lambda t: 1 - t**-2.0,
    curvature=lambda t: 2 * t**-3.0,
    form=lambda t: cp.inv_pos(t) + t - 2,
    ratio_form=lambda p, q: cp.multiply(cp.square(q), cp.inv_pos(p)) + p - 2 * q,
).with_conjugate(
    Generator(
        interval=below(1, Edge.STEEP),
        formula=lambda s: 2 - 2 * np.sqrt(1 - s),
        value=lambda s: 2 * s / (1 + np.sqrt(1 - s)),
        slope=lambda s: (1 - s) ** -0.5,
        curvature=lambda s: (1 - s) ** -1.5 / 2,
        form=lambda s: 2 - 2 * cp.sqrt(1 - s),
    )
)

HELLINGER = Generator(
    interval=STEEP_AT_ZERO,
    ratio_formula=lambda p, q: (np.sqrt(p) - np.sqrt(q)) ** 2,
    value=lambda t: (np.sqrt(t) - 1) ** 2,
    slope=lambda t: 1 - t**-0.5,
    curvature=lambda t: t**-1.5 / 2,
    form=lambda t: t + 1 - 2 * cp.sqrt(t),
    ratio_form=lambda p, q: p + q - 2 * cp.multiply(cp.sqrt(q), cp.sqrt(p)),
).with_conjugate(
    Generator(
        interval=below(1),
        value=lambda s: s / (1 - s),
        slope=lambda s: (1 - s) ** -2.0,
        curvature=lambda s: 2 * (1 - s) ** -3.0,
        form=lambda s: cp.inv_pos(1 - s) - 1,
    )
)

SIGNED_TOTAL_VARIATION = Generator(
    smooth=False,
    piecewise_linear=True,
    ratio_formula=lambda p, q: abs(p - q) / 2,
    value=lambda t: abs(t - 1) / 2,
    slope=lambda t: np.sign(t - 1) / 2,
    curvature=np.zeros_like,
    form=lambda t: cp.abs(t - 1) / 2,
    ratio_form=lambda p, q: cp.abs(p - q) / 2,
).with_conjugate(
    Generator(
        interval=Box.between(-0.5, 0.5),
        smooth=False,
        piecewise_linear=True,
        value=lambda s: s,
        slope=np.ones_like,
        curvature=np.zeros_like,
        form=lambda s: s,
    )
)

TOTAL_VARIATION = replace(SIGNED_TOTAL_VARIATION, interval=NONNEGATIVE).with_conjugate(
    Generator(
        interval=below(0.5, Edge.SOFT),
        smooth=False,
        piecewise_linear=True,
        value=lambda s: np.maximum(s, -0.5),
        slope=lambda s: (s > -0.5).astype(float),
        curvature=np.zeros_like,
        form=lambda s: cp.maximum(s, -0.5),
    )
)


def alpha(a: float) -> Generator:
    """(tᵃ − at + a − 1)/(a(a − 1)), with conjugate (zᵇ − 1)/a at z = 1 + (a − 1)s, b = a/(a − 1)."""
    b, c = a / (a - 1), 1 / (a * (a - 1))

    def value(t: Array) -> Array:
        if a < 0.5:
            return (boxcox(t, a) - (t - 1)) / (a - 1)
        return (np.where(t > 0, t * boxcox(t, a - 1), 0) - (t - 1)) / a

    def log_z(s: Array) -> Array:
        return np.log1p(np.maximum((a - 1) * s, -1))

    h = Generator(
        interval=_half_line(a),
        smooth=a < 1,
        formula=lambda t: _over(t**a - a * t + a - 1, 1 / c),
        slope_formula=lambda t: _over(t ** (a - 1) - 1, a - 1),
        ratio_formula=lambda p, q: _over(p**a * q ** (1 - a) - a * p + (a - 1) * q, 1 / c),
        value=value,
        slope=lambda t: boxcox(t, a - 1),
        curvature=lambda t: t ** (a - 2),
        form=lambda t: c * power(t, a) - t / (a - 1) + 1 / a,
        ratio_form=lambda p, q: c * cp.multiply(power(q, 1 - a), power(p, a)) - p / (a - 1) + q / a,
    ).with_conjugate(
        Generator(
            interval=_slopes(a, 1 / (1 - a)),
            formula=lambda s: _over(_printed_base(1 + (a - 1) * s, a) ** b - 1, a),
            slope_formula=lambda s: _printed_base(1 + (a - 1) * s, a) ** (b - 1),
            value=lambda s: np.expm1(b * log_z(s)) / a,
            slope=lambda s: np.exp(log_z(s) / (a - 1)),
            curvature=lambda s: np.where((a - 1) * s > -1, np.exp(log_z(s) * (2 - a) / (a - 1)), 0),
            form=lambda s: (power(_base(1 + (a - 1) * s, a), b) - 1) / a,
        )
    )
    return h.made_by(alpha, a)


def beta(k: float) -> Generator:
    """tᵏ/(k(k − 1)), with conjugate ((k − 1)s)ᵇ/k, b = k/(k − 1)."""
    b, c = k / (k - 1), 1 / (k * (k - 1))

    def z(s: Array) -> Array:
        return abs(np.maximum((k - 1) * s, 0))

    h = Generator(
        interval=_half_line(k),
        smooth=k < 1,
        degree=k,
        bregman_formula=lambda p, q: _over(p**k + (k - 1) * q**k - k * p * q ** (k - 1), 1 / c),
        bregman_dual_formula=lambda s, q: _over(_printed_base(q ** (k - 1) + (k - 1) * s, k) ** b - q**k, k),
        value=lambda t: c * t**k,
        slope=lambda t: t ** (k - 1) / (k - 1),
        curvature=lambda t: t ** (k - 2),
        form=lambda t: c * power(t, k),
    ).with_conjugate(
        Generator(
            interval=_slopes(k, 0),
            formula=lambda s: _printed_base((k - 1) * s, k) ** b / k,
            slope_formula=lambda s: _printed_base((k - 1) * s, k) ** (b - 1),
            value=lambda s: z(s) ** b / k,
            slope=lambda s: z(s) ** (b - 1),
            curvature=lambda s: np.where(z(s) > 0, z(s) ** (b - 2), 0),
            form=lambda s: power(_base((k - 1) * s, k), b) / k,
        )
    )
    return h.made_by(beta, k)


def _over(numerator: Formula, denominator: float) -> Formula:
    """The fraction, with a positive denominator."""
    return numerator / denominator if denominator > 0 else -numerator / -denominator


def _printed_base(z: Formula, order: float) -> Formula:
    return maximum(z, 0) if order > 1 else z


def _half_line(order: float) -> Box:
    if order > 1:
        return NONNEGATIVE
    return STEEP_AT_ZERO if order > 0 else POSITIVE


def _slopes(order: float, end: float) -> Box:
    if order > 1:
        return EVERYTHING
    return below(end, Edge.OPEN if order > 0 else Edge.STEEP)


def _base(z: cp.Expression, order: float) -> cp.Expression:
    return cp.pos(z) if order > 1 else z


pickle_by_name(__name__)
