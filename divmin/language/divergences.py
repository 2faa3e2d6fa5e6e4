"""The named divergences. Below, t = p/q; the prior q is uniform unless given; ``weights`` scale each point.

p is an unknown or a moment. So may q be, wherever the divergence is convex in the two together.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Affine, Data, literal
from divmin.functions import NormPower
from divmin.functions.generators import entropies, powers
from divmin.functions.norms import MahalanobisNorm
from divmin.language import inputs
from divmin.language.density import Density
from divmin.language.moments import Moment
from divmin.language.norms import quadratic_form
from divmin.language.parts import Objective, Part
from divmin.language.priors import (
    PriorLike,
    WeightsLike,
    both_unknown,
    bregman_divergence,
    csiszar_divergence,
    divergence,
    is_signed,
    is_unknown,
    prior,
)
from divmin.language.transform import Transform
from divmin.language.unknowns import Distribution, Vector, Weights
from divmin.tables.aliases import TableLike


def kl(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ p log t − p + q. On a distribution the last two terms cancel."""
    has_equal_masses = isinstance(p, Distribution) and (isinstance(q, Distribution) or not is_unknown(q))
    cancels = has_equal_masses and weights is None
    return csiszar_divergence(entropies.NEG_ENTROPY if cancels else entropies.KL, p, q, weights)


def neg_entropy(p: Moment | Density, *, weights: WeightsLike = None) -> Objective:
    """Σ p log p, or ∫ p log p."""
    if isinstance(p, Density):
        return csiszar_divergence(entropies.NEG_ENTROPY, p, 1, weights)
    return divergence(entropies.NEG_ENTROPY, p, prior(p, None, default=1 / np.e)[0], weights)


def reverse_kl(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ −q log t + p − q, the divergence of empirical likelihood."""
    return csiszar_divergence(entropies.REVERSE_KL, p, q, weights)


def pearson(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ (p − q)²/q."""
    return csiszar_divergence(powers.SIGNED_PEARSON if is_signed(p) else powers.PEARSON, p, q, weights)


def neyman(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ (p − q)²/p."""
    return csiszar_divergence(powers.NEYMAN, p, q, weights)


def hellinger(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ (√p − √q)²."""
    return csiszar_divergence(powers.HELLINGER, p, q, weights)


def total_variation(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """½ Σ |p − q|."""
    h = powers.SIGNED_TOTAL_VARIATION if is_signed(p) else powers.TOTAL_VARIATION
    return csiszar_divergence(h, p, q, weights)


def jensen_shannon(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """½ KL(p‖m) + ½ KL(q‖m), with m = (p + q)/2."""
    return csiszar_divergence(entropies.JENSEN_SHANNON, p, q, weights)


def alpha(p: Moment | Density, q: PriorLike = None, *, order: float, weights: WeightsLike = None) -> Objective:
    """Σ q (tᵃ − at + a − 1)/(a(a − 1)), which is KL at a = 1 and reverse KL at a = 0."""
    a = inputs.scalar(order, "The order")
    named = {1: (1, kl), 0: (1, reverse_kl), 2: (0.5, pearson), 0.5: (2, hellinger), -1: (0.5, neyman)}
    if a in named:
        factor, relative = named[a]
        return factor * relative(p, q, weights=weights)
    return csiszar_divergence(powers.alpha(a), p, q, weights)


def tsallis(
    p: Moment | Density, q: PriorLike = None, *, order: float, weights: WeightsLike = None
) -> Objective:
    """a times the alpha divergence, for a > 0. On a distribution that is (Σ pᵃq¹⁻ᵃ − 1)/(a − 1)."""
    return _positive_order(order) * alpha(p, q, order=order, weights=weights)


def renyi(p: Moment, q: PriorLike = None, *, order: float) -> Objective:
    """R = log(Σ pᵃq¹⁻ᵃ)/(a − 1), for a > 0, on a distribution. It is minimised through the alpha divergence."""
    return _through_alpha(p, q, order, 1, "The Rényi divergence")


def sharma_mittal(p: Moment, q: PriorLike = None, *, order: float, degree: float) -> Objective:
    """(exp((r − 1)R) − 1)/(r − 1), for the Rényi divergence R of order a > 0 and any degree r."""
    return _through_alpha(p, q, order, inputs.scalar(degree, "The degree"), "The Sharma-Mittal divergence")


def bounded_logit(
    p: Moment | Density, q: PriorLike = None, *, lower: float, upper: float, weights: WeightsLike = None
) -> Objective:
    """Deville and Särndal's Σ q[(t − L) log((t − L)/(1 − L)) + (U − t) log((U − t)/(U − 1))]/g on L ≤ t ≤ U.

    Here g = (U − L)/((1 − L)(U − 1)).
    """
    L, U = inputs.scalar(lower, "lower"), inputs.scalar(upper, "upper")
    if not 0 <= L < 1 < U:
        raise ModelError(f"The bounds on p/q are {L:g} and {U:g}. They must satisfy 0 ≤ lower < 1 < upper.")
    return csiszar_divergence(entropies.bounded_logit(L, U), p, q, weights)


def squared_euclidean(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """½ Σ (p − q)². The prior of a Vector is 0 unless given."""
    if is_unknown(q):
        p, q = both_unknown(p, q)
        return divergence(powers.HALF_SQUARE, p - q, None, weights)
    if q is None and isinstance(p, Vector):
        return divergence(powers.HALF_SQUARE, p, np.zeros(p.support.size), weights)
    h = powers.HALF_SQUARE if is_signed(p) else powers.NONNEGATIVE_HALF_SQUARE
    if isinstance(q, cp.Expression) or _has_negative_entries(p, q):
        h = powers.HALF_SQUARE
    return bregman_divergence(h, p, q, weights)


def mahalanobis(p: Moment, q: PriorLike = None, W: TableLike | None = None) -> Objective:
    """½ (p − q)ᵀW(p − q), for W ≻ 0."""
    if is_unknown(q):
        p, q = both_unknown(p, q)
        difference, values, note = p - q, None, ""
    else:
        values, note = prior(p, q, signed=True, default=0 if isinstance(p, Vector) else 1)
        difference = Moment(p.affine - Affine.of(Data("q", values)), p.labels, False, p.unknowns)
    matrix, root = quadratic_form(W, p)
    if len(root) < len(matrix):
        raise ModelError("W is singular. Make it positive definite, or use dm.mahalanobis_norm(p - q, W) ** 2.")
    half_square = NormPower(MahalanobisNorm(Data("W", matrix)), literal(0.5), 2)
    part = Part(half_square, difference, prior=values if isinstance(p, Weights) else None, note=note)
    return Objective((part,), unknowns=difference.unknowns)


def itakura_saito(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ t − log t − 1."""
    return bregman_divergence(entropies.BURG, p, q, weights)


def beta(p: Moment | Density, q: PriorLike = None, *, order: float, weights: WeightsLike = None) -> Objective:
    """Σ (pᵝ + (β − 1)qᵝ − βpqᵝ⁻¹)/(β(β − 1)), which is KL at β = 1 and Itakura-Saito at β = 0."""
    k = inputs.scalar(order, "The order")
    named = {1: kl, 0: itakura_saito, 2: squared_euclidean}
    if k in named:
        return named[int(k)](p, q, weights=weights)
    if is_unknown(q) and 1 < k < 2:
        raise ModelError(
            f"At order {k:g} the beta divergence is jointly convex in p and its prior, but has no conic form. "
            "Give the prior as numbers, or use dm.alpha."
        )
    return bregman_divergence(powers.beta(k), p, q, weights)


def fermi_dirac(p: Moment | Density, q: PriorLike = None, *, weights: WeightsLike = None) -> Objective:
    """Σ p log t + (1 − p) log((1 − p)/(1 − q)), on 0 ≤ p ≤ 1. With a free mass the default prior is ½."""
    if is_unknown(q):
        p, q = both_unknown(p, q)
        ones = csiszar_divergence(entropies.NEG_ENTROPY, p, q, weights)
        return ones + csiszar_divergence(entropies.NEG_ENTROPY, 1 - p, 1 - q, weights)
    return bregman_divergence(entropies.FERMI_DIRAC, p, q, weights, default=0.5)


def _has_negative_entries(p: Moment | Density, q: PriorLike) -> bool:
    return q is not None and isinstance(p, Weights) and bool(np.any(prior(p, q, signed=True)[0] < 0))


def _positive_order(order: float) -> float:
    if (a := inputs.scalar(order, "The order")) <= 0:
        raise ModelError(
            f"The order is {a:g}, for which this divergence is not convex. Use order > 0, or dm.alpha."
        )
    return a


def _through_alpha(p: Moment, q: PriorLike, order: float, r: float, name: str) -> Objective:
    a = _positive_order(order)
    sides = (p, q) if is_unknown(q) else (p,)
    if any(not isinstance(side, Distribution) or is_signed(side) for side in sides):
        raise ModelError(
            f"{name} is defined on a Distribution with weights ≥ 0. Use dm.alpha for other unknowns."
        )
    return replace(alpha(p, q, order=a), transform=Transform(a, r, name))
