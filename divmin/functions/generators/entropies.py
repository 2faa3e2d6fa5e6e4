"""Generators made of logarithms."""

import cvxpy as cp
import numpy as np
from scipy.special import logit, xlog1py, xlogy

from divmin.expressions import ONE, Array
from divmin.functions.base import pickle_by_name
from divmin.functions.boxes import Box, Edge
from divmin.functions.generator import Generator
from divmin.functions.separable import Gibbs

STEEP_AT_ZERO = Box.between(0, np.inf, Edge.STEEP)
POSITIVE = Box.between(0, np.inf, Edge.OPEN)


def below(end: float, edge: Edge = Edge.OPEN) -> Box:
    return Box.between(-np.inf, end, upper_edge=edge)


# These three are several times faster than np.logaddexp and scipy's expit, which are not vectorised.
def _softplus(s: Array) -> Array:
    return np.maximum(s, 0) + np.log1p(np.exp(-abs(s)))


def _sigmoid(s: Array) -> Array:
    e = np.exp(-abs(s))
    return np.where(s > 0, 1, e) / (1 + e)


def _bell(s: Array) -> Array:
    e = np.exp(-abs(s))
    return e / (1 + e) ** 2


# The ratio forms avoid rel_entr, with which solvers return wrong optima when q is tiny.
NEG_ENTROPY = Generator(
    text="{x:f} log {x:a}",
    ratio_text="{p:f} log({p:f}/{q:a})",
    interval=STEEP_AT_ZERO,
    value=lambda t: xlogy(t, t),
    slope=lambda t: np.log(t) + 1,
    curvature=lambda t: 1 / t,
    form=lambda t: -cp.entr(t),
    ratio_form=lambda p, q: -cp.entr(p) - cp.multiply(cp.log(q), p),
    exponential=Gibbs(ONE, None, generalised=False),
).with_conjugate(
    Generator(
        text="exp({x} − 1)",
        slope_text="exp({a} − 1)",
        value=lambda s: np.exp(s - 1),
        slope=lambda s: np.exp(s - 1),
        curvature=lambda s: np.exp(s - 1),
        form=lambda s: cp.exp(s - 1),
    )
)

KL = Generator(
    text="{x:f} log {x:a} − {x} + 1",
    ratio_text="{p:f} log({p:f}/{q:a}) − {p} + {q}",
    interval=STEEP_AT_ZERO,
    value=lambda t: xlogy(t, t) - (t - 1),
    slope=np.log,
    curvature=lambda t: 1 / t,
    form=lambda t: -cp.entr(t) - t + 1,
    ratio_form=lambda p, q: -cp.entr(p) - cp.multiply(cp.log(q), p) - p + q,
    exponential=Gibbs(ONE, None, generalised=True),
).with_conjugate(
    Generator(
        text="exp({x}) − 1",
        slope_text="exp({a})",
        value=np.expm1,
        slope=np.exp,
        curvature=np.exp,
        form=lambda s: cp.exp(s) - 1,
    )
)

REVERSE_KL = Generator(
    text="{x} − 1 − log {x:a}",
    ratio_text="{q:f} log({q:f}/{p:a}) + {p} − {q}",
    interval=POSITIVE,
    value=lambda t: t - 1 - np.log(t),
    slope=lambda t: 1 - 1 / t,
    curvature=lambda t: t**-2.0,
    form=lambda t: t - 1 - cp.log(t),
    ratio_form=lambda p, q: cp.multiply(q, cp.log(q) - cp.log(p)) + p - q,
).with_conjugate(
    Generator(
        text="−log(1 − {x:f})",
        slope_text="1/(1 − {a:f})",
        interval=below(1),
        value=lambda s: -np.log1p(-s),
        slope=lambda s: 1 / (1 - s),
        curvature=lambda s: 1 / (1 - s) ** 2,
        form=lambda s: -cp.log(1 - s),
    )
)

BURG = Generator(
    text="−log {x:a}",
    slope_text="−1/{a:a}",
    bregman_text="{p:f}/{q:a} − log({p:f}/{q:a}) − 1",
    bregman_dual_text="−log(1 − {q:f} {s:f})",
    interval=POSITIVE,
    degree=0,
    value=lambda t: -np.log(t),
    slope=lambda t: -1 / t,
    curvature=lambda t: t**-2.0,
    form=lambda t: -cp.log(t),
).with_conjugate(
    Generator(
        text="−1 − log(−{x:f})",
        slope_text="−1/{a:a}",
        interval=below(0),
        value=lambda s: -1 - np.log(abs(s)),
        slope=lambda s: 1 / abs(s),
        curvature=lambda s: s**-2.0,
        form=lambda s: -1 - cp.log(-s),
    )
)

JENSEN_SHANNON = Generator(
    text="½ {x:f} log(2{x:a}/(1 + {x})) + ½ log(2/(1 + {x}))",
    ratio_text="½ {p:f} log(2{p:a}/({p} + {q})) + ½ {q:f} log(2{q:a}/({p} + {q}))",
    interval=STEEP_AT_ZERO,
    value=lambda t: (xlogy(t, 2 * t / (1 + t)) + np.log(2 / (1 + t))) / 2,
    slope=lambda t: np.log(2 * t / (1 + t)) / 2,
    curvature=lambda t: 1 / (2 * t * (1 + t)),
    form=lambda t: (cp.rel_entr(t, (t + 1) / 2) - cp.log((t + 1) / 2)) / 2,
    ratio_form=lambda p, q: (cp.rel_entr(p, (p + q) / 2) + cp.multiply(q, cp.log(2 * q) - cp.log(p + q))) / 2,
).with_conjugate(
    Generator(
        text="−½ log(2 − exp(2{x:a}))",
        slope_text="1/(2 exp(−2{a:a}) − 1)",
        interval=below(np.log(2) / 2),
        value=lambda s: -np.log(np.maximum(2 - np.exp(2 * s), 0)) / 2,
        slope=lambda s: 1 / np.maximum(2 * np.exp(-2 * s) - 1, 0),
        curvature=lambda s: 4 * np.exp(2 * s) / (2 - np.exp(2 * s)) ** 2,
        form=lambda s: -cp.log(2 - cp.exp(2 * s)) / 2,
    )
)

FERMI_DIRAC = Generator(
    text="{x:f} log {x:a} + (1 − {x:f}) log(1 − {x:f})",
    slope_text="logit {a:a}",
    bregman_text="{p:f} log({p:f}/{q:a}) + (1 − {p:f}) log((1 − {p:f})/(1 − {q:f}))",
    bregman_dual_text="log(1 − {q:f} + {q:f} exp({s}))",
    interval=Box.between(0, 1, Edge.STEEP, Edge.STEEP),
    value=lambda t: xlogy(t, t) + xlog1py(1 - t, -t),
    slope=logit,
    curvature=lambda t: 1 / (t * (1 - t)),
    form=lambda t: -cp.entr(t) - cp.entr(1 - t),
).with_conjugate(
    Generator(
        text="log(1 + exp({x}))",
        slope_text="1/(1 + exp(−{a:f}))",
        value=_softplus,
        slope=_sigmoid,
        curvature=_bell,
        form=cp.logistic,
    )
)


def bounded_logit(L: float, U: float) -> Generator:
    """Deville and Särndal's [(t − L) log((t − L)/(1 − L)) + (U − t) log((U − t)/(U − 1))]/g on [L, U]."""
    g, o = (U - L) / ((1 - L) * (U - 1)), np.log((1 - L) / (U - 1))
    k, share = (U - L) / g, (U - 1) / (U - L)
    numbers = {"L": L, "U": U, "A": 1 - L, "B": U - 1, "g": g, "k": k, "u": share, "v": 1 - share}
    h = Generator(
        text="(({x} − {L:f}) log(({x} − {L:f})/{A}) + ({U} − {x:f}) log(({U} − {x:f})/{B}))/{g}",
        numbers=numbers,
        interval=Box.between(L, U, Edge.STEEP, Edge.STEEP),
        value=lambda t: (xlogy(t - L, (t - L) / (1 - L)) + xlogy(U - t, (U - t) / (U - 1))) / g,
        slope=lambda t: (np.log((t - L) / (U - t)) - o) / g,
        curvature=lambda t: k / ((t - L) * (U - t)),
        form=lambda t: (cp.rel_entr(t - L, 1 - L) + cp.rel_entr(U - t, U - 1)) / g,
    ).with_conjugate(
        Generator(
            text="{L:f}·{x:f} + {k} log({u} + {v} exp({g}·{x:f}))",
            slope_text="{L} + {w}/(1 + {r} exp(−{g}·{a:f}))",
            numbers=numbers | {"w": U - L, "r": (U - 1) / (1 - L)},
            value=lambda s: L * s + k * (_softplus(g * s + o) + np.log(share)),
            slope=lambda s: L + (U - L) * _sigmoid(g * s + o),
            curvature=lambda s: (U - L) * g * _bell(g * s + o),
            form=lambda s: L * s + k * (cp.logistic(g * s + o) + np.log(share)),
        )
    )
    return h.made_by(bounded_logit, L, U)


pickle_by_name(__name__)
