"""Generators made of logarithms."""

import cvxpy as cp
import numpy as np
from scipy.special import logit, xlog1py, xlogy

from divmin.expressions import ONE, Array
from divmin.functions.base import pickle_by_name
from divmin.functions.bounds import Edge
from divmin.functions.boxes import Box
from divmin.functions.generator import Generator
from divmin.functions.separable import Gibbs

STEEP_AT_ZERO = Box.between(0, np.inf, Edge.STEEP)
POSITIVE = Box.between(0, np.inf, Edge.OPEN)


def below(end: float, edge: Edge = Edge.OPEN) -> Box:
    return Box.between(-np.inf, end, upper_edge=edge)


# These four are several times faster than np.logaddexp and scipy's xlogy and expit, which are not vectorised.
def _t_log_t(t: Array) -> Array:
    return xlogy(t, t) if not isinstance(t, np.ndarray) else t * np.log(t + (t == 0))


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
    interval=STEEP_AT_ZERO,
    value=_t_log_t,
    slope=lambda t: np.log(t) + 1,
    curvature=lambda t: 1 / t,
    form=lambda t: -cp.entr(t),
    ratio_form=lambda p, q: -cp.entr(p) - cp.multiply(cp.log(q), p),
    exponential=Gibbs(ONE, None, generalised=False),
).with_conjugate(
    Generator(
        value=lambda s: np.exp(s - 1),
        slope=lambda s: np.exp(s - 1),
        curvature=lambda s: np.exp(s - 1),
        form=lambda s: cp.exp(s - 1),
    )
)

KL = Generator(
    interval=STEEP_AT_ZERO,
    ratio_formula=lambda p, q: p * np.log(p / q) - p + q,
    value=lambda t: _t_log_t(t) - (t - 1),
    slope=np.log,
    curvature=lambda t: 1 / t,
    form=lambda t: -cp.entr(t) - t + 1,
    ratio_form=lambda p, q: -cp.entr(p) - cp.multiply(cp.log(q), p) - p + q,
    exponential=Gibbs(ONE, None, generalised=True),
).with_conjugate(
    Generator(
        value=np.expm1,
        slope=np.exp,
        curvature=np.exp,
        form=lambda s: cp.exp(s) - 1,
    )
)

# t log t − t, which von Neumann's divergence takes of each eigenvalue.
FREE_ENTROPY = Generator(
    interval=STEEP_AT_ZERO,
    value=lambda t: xlogy(t, t) - t,
    slope=np.log,
    curvature=lambda t: 1 / t,
    form=lambda t: -cp.entr(t) - t,
).with_conjugate(Generator(value=np.exp, slope=np.exp, curvature=np.exp, form=cp.exp))

REVERSE_KL = Generator(
    interval=POSITIVE,
    ratio_formula=lambda p, q: q * np.log(q / p) + p - q,
    value=lambda t: t - 1 - np.log(t),
    slope=lambda t: 1 - 1 / t,
    curvature=lambda t: t**-2.0,
    form=lambda t: t - 1 - cp.log(t),
    ratio_form=lambda p, q: cp.multiply(q, cp.log(q) - cp.log(p)) + p - q,
).with_conjugate(
    Generator(
        interval=below(1),
        value=lambda s: -np.log1p(-s),
        slope=lambda s: 1 / (1 - s),
        curvature=lambda s: 1 / (1 - s) ** 2,
        form=lambda s: -cp.log(1 - s),
    )
)

BURG = Generator(
    interval=POSITIVE,
    degree=0,
    bregman_formula=lambda p, q: p / q - np.log(p / q) - 1,
    bregman_dual_formula=lambda s, q: -np.log(1 - q * s),
    value=lambda t: -np.log(t),
    slope=lambda t: -1 / t,
    curvature=lambda t: t**-2.0,
    form=lambda t: -cp.log(t),
).with_conjugate(
    Generator(
        interval=below(0),
        formula=lambda s: -1 - np.log(-s),
        slope_formula=lambda s: -1 / s,
        value=lambda s: -1 - np.log(abs(s)),
        slope=lambda s: 1 / abs(s),
        curvature=lambda s: s**-2.0,
        form=lambda s: -1 - cp.log(-s),
    )
)

# −log t − 1, which the log-det divergence takes of each eigenvalue.
FREE_BURG = Generator(
    interval=POSITIVE,
    value=lambda t: -np.log(t) - 1,
    slope=lambda t: -1 / t,
    curvature=lambda t: t**-2.0,
    form=lambda t: -cp.log(t) - 1,
).with_conjugate(
    Generator(
        interval=below(0),
        formula=lambda s: -np.log(-s),
        slope_formula=lambda s: -1 / s,
        value=lambda s: -np.log(abs(s)),
        slope=lambda s: 1 / abs(s),
        curvature=lambda s: s**-2.0,
        form=lambda s: -cp.log(-s),
    )
)

JENSEN_SHANNON = Generator(
    interval=STEEP_AT_ZERO,
    ratio_formula=lambda p, q: p * np.log(2 * p / (p + q)) / 2 + q * np.log(2 * q / (p + q)) / 2,
    value=lambda t: (xlogy(t, 2 * t / (1 + t)) + np.log(2 / (1 + t))) / 2,
    slope=lambda t: np.log(2 * t / (1 + t)) / 2,
    curvature=lambda t: 1 / (2 * t * (1 + t)),
    form=lambda t: (cp.rel_entr(t, (t + 1) / 2) - cp.log((t + 1) / 2)) / 2,
    ratio_form=lambda p, q: (cp.rel_entr(p, (p + q) / 2) + cp.multiply(q, cp.log(2 * q) - cp.log(p + q))) / 2,
).with_conjugate(
    Generator(
        interval=below(np.log(2) / 2),
        formula=lambda s: -np.log(2 - np.exp(2 * s)) / 2,
        slope_formula=lambda s: 1 / (2 * np.exp(-2 * s) - 1),
        value=lambda s: -np.log(np.maximum(2 - np.exp(2 * s), 0)) / 2,
        slope=lambda s: 1 / np.maximum(2 * np.exp(-2 * s) - 1, 0),
        curvature=lambda s: 4 * np.exp(2 * s) / (2 - np.exp(2 * s)) ** 2,
        form=lambda s: -cp.log(2 - cp.exp(2 * s)) / 2,
    )
)

FERMI_DIRAC = Generator(
    interval=Box.between(0, 1, Edge.STEEP, Edge.STEEP),
    ratio_formula=lambda p, q: p * np.log(p / q) + (q - p) * np.log(1 - p / q),
    bregman_formula=lambda p, q: p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)),
    bregman_dual_formula=lambda s, q: np.log(1 - q + q * np.exp(s)),
    value=lambda t: xlogy(t, t) + xlog1py(1 - t, -t),
    slope=logit,
    curvature=lambda t: 1 / (t * (1 - t)),
    form=lambda t: -cp.entr(t) - cp.entr(1 - t),
).with_conjugate(
    Generator(
        formula=lambda s: np.log(1 + np.exp(s)),
        slope_formula=lambda s: 1 / (1 + np.exp(-s)),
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
    h = Generator(
        interval=Box.between(L, U, Edge.STEEP, Edge.STEEP),
        value=lambda t: (xlogy(t - L, (t - L) / (1 - L)) + xlogy(U - t, (U - t) / (U - 1))) / g,
        slope=lambda t: (np.log((t - L) / (U - t)) - o) / g,
        curvature=lambda t: k / ((t - L) * (U - t)),
        form=lambda t: (cp.rel_entr(t - L, 1 - L) + cp.rel_entr(U - t, U - 1)) / g,
    ).with_conjugate(
        Generator(
            formula=lambda s: L * s + k * np.log(share + (1 - share) * np.exp(g * s)),
            slope_formula=lambda s: L + (U - L) / (1 + (U - 1) / (1 - L) * np.exp(-g * s)),
            value=lambda s: L * s + k * (_softplus(g * s + o) + np.log(share)),
            slope=lambda s: L + (U - L) * _sigmoid(g * s + o),
            curvature=lambda s: (U - L) * g * _bell(g * s + o),
            form=lambda s: L * s + k * (cp.logistic(g * s + o) + np.log(share)),
        )
    )
    return h.made_by(bounded_logit, L, U)


pickle_by_name(__name__)
