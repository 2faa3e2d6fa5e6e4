"""The checker's own table of convex functions h of one number, with h′ and the conjugate h*.

Bounds rest on ``value`` and ``conjugate``, and for a Bregman divergence on ``slope``. Each is called only on
the closure of its domain.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from divmin.proof.intervals import Array, Interval, IntervalLike, exp, log, power, sqrt, where, xlogx
from divmin.proof.refusal import require

IntervalFunction = Callable[[Interval], Interval]


@dataclass(frozen=True)
class IntervalGenerator:
    """A closed convex function of one number.

    Attributes:
        domain, slopes: the ends of the domains of h and of h*.
        is_steep: set if h or h′ is infinite at the finite ends of the domain.
    """

    text: str
    value: IntervalFunction
    slope: IntervalFunction
    conjugate: IntervalFunction
    domain: tuple[Array | float, Array | float] = (-np.inf, np.inf)
    slopes: tuple[IntervalLike, IntervalLike] = (-np.inf, np.inf)
    is_steep: bool = False


def _steep(
    text: str,
    value: IntervalFunction,
    slope: IntervalFunction,
    conjugate: IntervalFunction,
    most: IntervalLike = np.inf,
) -> IntervalGenerator:
    """A function of t ≥ 0 whose slopes run from −∞ to ``most``."""
    return IntervalGenerator(text, value, slope, conjugate, (0, np.inf), (-np.inf, most), is_steep=True)


def _softplus(s: Interval) -> Interval:
    return s.clip(0) + log(1 + exp(-abs(s)))


def _binary_entropy(t: Interval) -> Interval:
    return xlogx(t) + xlogx(1 - t)


def _jump(t: Interval, left: Array | float, right: Array | float) -> Interval:
    """The subgradients of a kink at 0."""
    return Interval(np.where(t.lo > 0, right, left), np.where(t.hi < 0, left, right))


def jensen_shannon() -> IntervalGenerator:
    return _steep(
        "(t log(2t/(1 + t)) + log(2/(1 + t)))/2",
        lambda t: (xlogx(t) - (1 + t) * log((1 + t) / 2)) / 2,
        lambda t: log(2 * t / (1 + t)) / 2,
        lambda s: -log(2 - exp(2 * s)) / 2,
        log(Interval.of(2.0)) / 2,
    )


def alpha(order: Array) -> IntervalGenerator:
    require(np.all((order != 0) & (order != 1)), "an order is 0 or 1")
    a = Interval.of(order)
    return IntervalGenerator(
        "(tᵃ − at + a − 1)/(a(a − 1))",
        lambda t: (power(t, a) - 1 - a * (t - 1)) / (a * (a - 1)),
        lambda t: where((t.hi == 0) & (order > 1), -1.0, power(t, a - 1) - 1) / (a - 1),
        lambda s: (power((1 + (a - 1) * s).clip(0), a / (a - 1)) - 1) / a,
        domain=(0, np.inf),
        slopes=(-np.inf, where(order > 1, np.inf, 1 / (1 - a))),
        is_steep=bool(np.any(order < 1)),
    )


def beta(order: Array) -> IntervalGenerator:
    require(np.all((order != 0) & (order != 1)), "an exponent is 0 or 1")
    a = Interval.of(order)
    return IntervalGenerator(
        "tᵃ/(a(a − 1))",
        lambda t: power(t, a) / (a * (a - 1)),
        lambda t: where((t.hi == 0) & (order > 1), 0.0, power(t, a - 1)) / (a - 1),
        lambda s: power(((a - 1) * s).clip(0), a / (a - 1)) / a,
        domain=(0, np.inf),
        slopes=(-np.inf, np.where(order > 1, np.inf, 0)),
        is_steep=bool(np.any(order < 1)),
    )


def monomial(degree: Array) -> IntervalGenerator:
    """σtᵃ on t ≥ 0, with the sign σ that makes it convex. That is c times beta's, for c = |a(a − 1)|."""
    h, a = beta(degree), Interval.of(degree)
    c = abs(a * (a - 1))
    return replace(
        h,
        text="±tᵃ, signed to be convex",
        value=lambda t: c * h.value(t),
        slope=lambda t: c * h.slope(t),
        conjugate=lambda s: c * h.conjugate(s / c),
    )


def even_power(degree: Array) -> IntervalGenerator:
    require(np.all(degree > 1), "the power of an absolute value is not above 1")
    h = monomial(degree)
    return IntervalGenerator(
        "|t|ᵃ",
        lambda t: h.value(abs(t)),
        lambda t: h.slope(t.clip(0)) - h.slope((-t).clip(0)),
        lambda s: h.conjugate(abs(s)),
    )


def bounded_logit(least: Array, most: Array) -> IntervalGenerator:
    require(np.all((least < 1) & (most > 1)), "the bounds of a logit do not enclose 1")
    L, U = Interval.of(least), Interval.of(most)
    below, above = 1 - L, U - 1
    g = (U - L) / (below * above)
    return IntervalGenerator(
        "((t − a) log((t − a)/(1 − a)) + (b − t) log((b − t)/(b − 1)))·(1 − a)(b − 1)/(b − a)",
        lambda t: (below * xlogx(((t - L) / below).clip(0)) + above * xlogx(((U - t) / above).clip(0))) / g,
        lambda t: log((t - L) * above / ((U - t) * below)) / g,
        lambda s: L * s + below * above * (_softplus(g * s + log(below / above)) + log(above / (U - L))),
        domain=(least, most),
        is_steep=True,
    )


def kink(left: Array, right: Array) -> IntervalGenerator:
    """max(at, bt), the support function of [a, b]. An infinite slope leaves half the line."""
    require(np.all((left <= right) & (left < np.inf) & (right > -np.inf)), "the slopes of a kink decrease")
    a, b = np.where(np.isfinite(left), left, 0), np.where(np.isfinite(right), right, 0)
    return IntervalGenerator(
        "max(at, bt)",
        lambda t: t.clip(most=0) * a + t.clip(0) * b,
        lambda t: _jump(t, left, right),
        lambda s: Interval.of(np.zeros_like(s.lo)),
        domain=(np.where(left > -np.inf, -np.inf, 0), np.where(right < np.inf, np.inf, 0)),
        slopes=(left, right),
    )


def huber(threshold: Array) -> IntervalGenerator:
    require(np.all(threshold > 0), "the threshold of Huber's function is not positive")
    end = Interval.of(threshold).times_exactly(2.0)
    return IntervalGenerator(
        "t² for |t| ≤ a, and 2a|t| − a² beyond",
        lambda t: abs(t).clip(most=threshold).square() + end * (abs(t) - threshold).clip(0),
        lambda t: 2 * t.clip(-threshold, threshold),
        lambda s: s.square() / 4,
        slopes=(-end, end),
    )


GENERATORS: dict[str, Callable[..., IntervalGenerator]] = {
    "kl": lambda: _steep("t log t − t + 1", lambda t: xlogx(t) - (t - 1), log, lambda s: exp(s) - 1),
    "neg_entropy": lambda: _steep("t log t", xlogx, lambda t: log(t) + 1, lambda s: exp(s - 1)),
    "reverse_kl": lambda: _steep(
        "t − 1 − log t", lambda t: t - 1 - log(t), lambda t: 1 - 1 / t, lambda s: -log(1 - s), 1.0
    ),
    "burg": lambda: _steep("−log t", lambda t: -log(t), lambda t: -1 / t, lambda s: -1 - log(-s), 0.0),
    "neyman": lambda: _steep(
        "(t − 1)²/t", lambda t: (t - 1).square() / t, lambda t: 1 - 1 / t.square(),
        lambda s: 2 - 2 * sqrt(1 - s), 1.0,
    ),
    "hellinger": lambda: _steep(
        "(√t − 1)²", lambda t: (sqrt(t) - 1).square(), lambda t: 1 - 1 / sqrt(t), lambda s: s / (1 - s), 1.0
    ),
    "pearson": lambda: IntervalGenerator(
        "(t − 1)²", lambda t: (t - 1).square(), lambda t: 2 * (t - 1), lambda s: s + s.square() / 4
    ),
    "total_variation": lambda: IntervalGenerator(
        "|t − 1|/2", lambda t: abs(t - 1) / 2, lambda t: _jump(t - 1, -0.5, 0.5), lambda s: s,
        slopes=(-0.5, 0.5),
    ),
    "fermi_dirac": lambda: IntervalGenerator(
        "t log t + (1 − t) log(1 − t)", _binary_entropy, lambda t: log(t / (1 - t)), _softplus, (0, 1),
        is_steep=True,
    ),
    "half_square": lambda: IntervalGenerator(
        "t²/2", lambda t: t.square() / 2, lambda t: t, lambda s: s.square() / 2
    ),
    "square": lambda: IntervalGenerator("t²", Interval.square, lambda t: 2 * t, lambda s: s.square() / 4),
    "positive_square": lambda: IntervalGenerator(
        "max(t, 0)²", lambda t: t.clip(0).square(), lambda t: 2 * t.clip(0), lambda s: s.square() / 4,
        slopes=(0.0, np.inf),
    ),
    "exp": lambda: IntervalGenerator("exp(t)", exp, exp, lambda s: xlogx(s) - s, slopes=(0.0, np.inf)),
    "logistic": lambda: IntervalGenerator(
        "log(1 + exp(t))", _softplus, lambda t: exp(-_softplus(-t)), _binary_entropy, slopes=(0.0, 1.0)
    ),
    "jensen_shannon": jensen_shannon,
    "alpha": alpha,
    "beta": beta,
    "power": monomial,
    "even_power": even_power,
    "bounded_logit": bounded_logit,
    "kink": kink,
    "huber": huber,
}  # fmt: skip
