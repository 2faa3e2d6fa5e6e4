"""Generators made of powers."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.special import boxcox

from divmin.expressions import Array
from divmin.functions.base import pickle_by_name
from divmin.functions.boxes import EVERYTHING, NONNEGATIVE, Box, Edge
from divmin.functions.generator import Generator
from divmin.functions.generators.entropies import POSITIVE, STEEP_AT_ZERO, below


def power(x: cp.Expression, exponent: float) -> cp.Expression:
    """x to this very exponent, which cvxpy would otherwise round to a fraction."""
    return cp.power(x, exponent, approx=exponent in (2, 0.5, -1))


def is_even_power(atom: cp.Power) -> bool:
    """Whether cvxpy solves the atom as |x|ᵏ on the whole line, and not as xᵏ on x ≥ 0."""
    k = float(atom.p_used)
    return k > 1 and bool(np.log2(k).is_integer() if isinstance(atom, cp.PowerApprox) else k % 2 == 0)


HALF_SQUARE = Generator(
    text="½ {x:a}²",
    slope_text="{a}",
    bregman_text="½ ({p} − {q:f})²",
    bregman_dual_text="{q:f} {s:f} + ½ {s:a}²",
    degree=2,
    even=True,
    value=lambda t: t**2 / 2,
    slope=lambda t: t,
    curvature=np.ones_like,
    form=lambda t: cp.square(t) / 2,
)
HALF_SQUARE = HALF_SQUARE.with_conjugate(HALF_SQUARE)

NONNEGATIVE_HALF_SQUARE = replace(
    HALF_SQUARE,
    interval=NONNEGATIVE,
    smooth=False,
    even=False,
    bregman_dual_text="½ max({q} + {s}, 0)² − ½ {q:a}²",
).with_conjugate(
    Generator(
        text="½ max({x}, 0)²",
        slope_text="max({a}, 0)",
        value=lambda s: np.maximum(s, 0) ** 2 / 2,
        slope=lambda s: np.maximum(s, 0),
        curvature=lambda s: (s >= 0).astype(float),
        form=lambda s: cp.square(cp.pos(s)) / 2,
    )
)

SIGNED_PEARSON = Generator(
    text="({x} − 1)²",
    ratio_text="({p} − {q:f})²/{q:a}",
    value=lambda t: (t - 1) ** 2,
    slope=lambda t: 2 * (t - 1),
    curvature=lambda t: np.full_like(t, 2),
    form=lambda t: cp.square(t - 1),
    ratio_form=lambda p, q: cp.square((p - q) / cp.sqrt(q)),
).with_conjugate(
    Generator(
        text="{x} + ¼ {x:a}²",
        slope_text="1 + {a:f}/2",
        value=lambda s: s + s**2 / 4,
        slope=lambda s: 1 + s / 2,
        curvature=lambda s: np.full_like(s, 0.5),
        form=lambda s: s + cp.square(s) / 4,
    )
)

PEARSON = replace(SIGNED_PEARSON, interval=NONNEGATIVE, smooth=False).with_conjugate(
    Generator(
        text="max(1 + {x:f}/2, 0)² − 1",
        slope_text="max(1 + {a:f}/2, 0)",
        value=lambda s: np.where(s > -2, s + s**2 / 4, -1),
        slope=lambda s: np.maximum(1 + s / 2, 0),
        curvature=lambda s: (s > -2) / 2,
        form=lambda s: cp.square(cp.pos(1 + s / 2)) - 1,
    )
)

NEYMAN = Generator(
    text="({x} − 1)²/{x:a}",
    ratio_text="({p} − {q:f})²/{p:a}",
    interval=POSITIVE,
    value=lambda t: (t - 1) ** 2 / t,
    slope=lambda t: 1 - t**-2.0,
    curvature=lambda t: 2 * t**-3.0,
    form=lambda t: cp.inv_pos(t) + t - 2,
    ratio_form=lambda p, q: cp.multiply(cp.square(q), cp.inv_pos(p)) + p - 2 * q,
).with_conjugate(
    Generator(
        text="2 − 2 (1 − {x:f}){half:^}",
        slope_text="1/(1 − {a:f}){half:^}",
        numbers={"half": 0.5},
        interval=below(1, Edge.STEEP),
        value=lambda s: 2 * s / (1 + np.sqrt(1 - s)),
        slope=lambda s: (1 - s) ** -0.5,
        curvature=lambda s: (1 - s) ** -1.5 / 2,
        form=lambda s: 2 - 2 * cp.sqrt(1 - s),
    )
)

HELLINGER = Generator(
    text="({x:r} − 1)²",
    ratio_text="({p:r} − {q:r})²",
    interval=STEEP_AT_ZERO,
    value=lambda t: (np.sqrt(t) - 1) ** 2,
    slope=lambda t: 1 - t**-0.5,
    curvature=lambda t: t**-1.5 / 2,
    form=lambda t: t + 1 - 2 * cp.sqrt(t),
    ratio_form=lambda p, q: p + q - 2 * cp.multiply(cp.sqrt(q), cp.sqrt(p)),
).with_conjugate(
    Generator(
        text="{x:f}/(1 − {x:f})",
        slope_text="1/(1 − {a:f})²",
        interval=below(1),
        value=lambda s: s / (1 - s),
        slope=lambda s: (1 - s) ** -2.0,
        curvature=lambda s: 2 * (1 - s) ** -3.0,
        form=lambda s: cp.inv_pos(1 - s) - 1,
    )
)

SIGNED_TOTAL_VARIATION = Generator(
    text="½ |{x} − 1|",
    ratio_text="½ |{p} − {q:f}|",
    smooth=False,
    value=lambda t: abs(t - 1) / 2,
    slope=lambda t: np.sign(t - 1) / 2,
    curvature=np.zeros_like,
    form=lambda t: cp.abs(t - 1) / 2,
    ratio_form=lambda p, q: cp.abs(p - q) / 2,
).with_conjugate(
    Generator(
        text="{x}",
        interval=Box.between(-0.5, 0.5),
        smooth=False,
        value=lambda s: s,
        slope=np.ones_like,
        curvature=np.zeros_like,
        form=lambda s: s,
    )
)

TOTAL_VARIATION = replace(SIGNED_TOTAL_VARIATION, interval=NONNEGATIVE).with_conjugate(
    Generator(
        text="max({x}, −½)",
        interval=below(0.5, Edge.SOFT),
        smooth=False,
        value=lambda s: np.maximum(s, -0.5),
        slope=lambda s: (s > -0.5).astype(float),
        curvature=np.zeros_like,
        form=lambda s: cp.maximum(s, -0.5),
    )
)


def alpha(a: float) -> Generator:
    """(tᵃ − at + a − 1)/(a(a − 1)), with conjugate (zᵇ − 1)/a at z = 1 + (a − 1)s, b = a/(a − 1)."""
    b, c = a / (a - 1), 1 / (a * (a - 1))
    numbers = {"a": a, "A": abs(a), "n": 1 - a, "M": abs(a - 1), "b": b, "c": 1 / abs(c)}
    z = "max(1 + {M}·{x:f}, 0)" if a > 1 else "(1 − {M}·{x:f})"

    def value(t: Array) -> Array:
        if a < 0.5:
            return (boxcox(t, a) - (t - 1)) / (a - 1)
        return (np.where(t > 0, t * boxcox(t, a - 1), 0) - (t - 1)) / a

    def log_z(s: Array) -> Array:
        return np.log1p(np.maximum((a - 1) * s, -1))

    h = Generator(
        text=_over("{c:a}", (c, "{x:a}{a:^}"), (-a * c, "{A:f}·{x:f}"), (1 / a, "{M:f}")),
        ratio_text=_over(
            "{c:a}", (c, "{p:a}{a:^} {q:a}{n:^}"), (-a * c, "{A:f}·{p:f}"), (1 / a, "{M:f}·{q:f}")
        ),
        numbers=numbers,
        interval=_half_line(a),
        smooth=a < 1,
        value=value,
        slope=lambda t: boxcox(t, a - 1),
        curvature=lambda t: t ** (a - 2),
        form=lambda t: c * power(t, a) - t / (a - 1) + 1 / a,
        ratio_form=lambda p, q: c * cp.multiply(power(q, 1 - a), power(p, a)) - p / (a - 1) + q / a,
    ).with_conjugate(
        Generator(
            text=_over("{A:a}", (a, z + "{b:^}"), (-a, "1")),
            slope_text=z.replace("{x", "{a") + "{e:^}",
            numbers={"A": abs(a), "M": abs(a - 1), "b": b, "e": b - 1},
            interval=_slopes(a, 1 / (1 - a)),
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
    numbers = {"k": k, "K": abs(k), "m": k - 1, "M": abs(k - 1), "b": b, "c": 1 / abs(c)}
    shifted = "max({q:a}{m:^} + {M}·{s:f}, 0)" if k > 1 else "({q:a}{m:^} − {M}·{s:f})"

    def z(s: Array) -> Array:
        return abs(np.maximum((k - 1) * s, 0))

    h = Generator(
        text=_over("{c:a}", (c, "{x:a}{k:^}")),
        slope_text=_over("{M:a}", (k - 1, "{a:a}{m:^}")),
        bregman_text=_over(
            "{c:a}", (c, "{p:a}{k:^}"), (k, "{M:f}·{q:a}{k:^}"), (1 - k, "{K:f}·{p:f} {q:a}{m:^}")
        ),
        bregman_dual_text=_over("{K:a}", (k, shifted + "{b:^}"), (-k, "{q:a}{k:^}")),
        numbers=numbers,
        interval=_half_line(k),
        smooth=k < 1,
        degree=k,
        value=lambda t: c * t**k,
        slope=lambda t: t ** (k - 1) / (k - 1),
        curvature=lambda t: t ** (k - 2),
        form=lambda t: c * power(t, k),
    ).with_conjugate(
        Generator(
            text=_over("{K:a}", (k, ("max({M}·{x:f}, 0)" if k > 1 else "(−{M}·{x:f})") + "{b:^}")),
            slope_text=("max({M}·{a:f}, 0)" if k > 1 else "(−{M}·{a:f})") + "{e:^}",
            numbers=numbers | {"e": b - 1},
            interval=_slopes(k, 0),
            value=lambda s: z(s) ** b / k,
            slope=lambda s: z(s) ** (b - 1),
            curvature=lambda s: np.where(z(s) > 0, z(s) ** (b - 2), 0),
            form=lambda s: power(_base((k - 1) * s, k), b) / k,
        )
    )
    return h.made_by(beta, k)


def _over(denominator: str, *summands: tuple[float, str]) -> str:
    """The template of a fraction whose summands take the signs of the numbers beside them, positives first."""
    plus, minus = ([text for sign, text in summands if side * sign > 0] for side in (1, -1))
    if len(summands) == 1:
        return f"{'−' * len(minus)}{summands[0][1]}/{denominator}"
    return f"({' − '.join([' + '.join(plus), *minus])})/{denominator}"


def _half_line(order: float) -> Box:
    return NONNEGATIVE if order > 1 else STEEP_AT_ZERO if order > 0 else POSITIVE


def _slopes(order: float, end: float) -> Box:
    return EVERYTHING if order > 1 else below(end, Edge.OPEN if order > 0 else Edge.STEEP)


def _base(z: cp.Expression, order: float) -> cp.Expression:
    return cp.pos(z) if order > 1 else z


pickle_by_name(__name__)
