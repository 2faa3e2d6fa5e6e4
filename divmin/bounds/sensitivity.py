"""The dual cost L(φ, b) = F(φ) − ⟨b, φ⟩ + λ‖φ‖_*ᵏ: how it answers a change of b, and how λ relates to ε."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from divmin.duality import Term, merged
from divmin.errors import ModelError
from divmin.expressions import Point
from divmin.functions import Ball, Box, NormPower
from divmin.functions.norms import Lp, MahalanobisNorm, Norm, WeightedNorm
from divmin.functions.simplex import without_total
from divmin.language import inputs
from divmin.language.parts import Constraint, Objective
from divmin.problem import Result

# A ball is slack if its residual is this share inside. Its multiplier is then only the solver's noise.
SLACK = 1e-3


class Stability(NamedTuple):
    """Bounds for every target b′ within δ of b, where φ′ is its multiplier. One that does not apply is ∞.

    Attributes:
        radius: ‖φ′‖_* ≤ ((‖b‖ + δ + C)/(kλ))^(1/(k − 1)), with C ≥ ‖Ap‖ for every p (Lemma 6).
        shift: ‖φ′ − φ‖_* ≤ δ/(2λ) for a squared Hilbert norm (Lemma 17), and else ‖φ‖_* + radius.
        fall: the optimal value falls by at most δ‖φ‖_* (Theorems 16 and 18).
        rise: it rises by at most δ‖φ‖_* + δ²/(4λ) for a squared Hilbert norm, and else δ·radius.
        excess: L(φ, b′) − L(φ′, b′) ≤ δ²/(4λ) for a squared Hilbert norm, and else δ·shift (Theorem 19).
    """

    radius: float
    shift: float
    fall: float
    rise: float
    excess: float


def stability(result: Result, term: Constraint | Objective, deviation: float) -> Stability:
    """What can change if the target b of one penalty or ball moves by at most δ = ``deviation``, in its norm.

    With δ from ``epsilon`` and b′ the population's moments, these are risk bounds at that confidence.
    """
    found, norm, point = _norm_term(result, term)
    if (delta := inputs.scalar(deviation, "The deviation")) < 0:
        raise ModelError(f"The deviation is {delta:g}. Give a distance ≥ 0.")
    length, f = norm.dual(found.multiplier(point)), found.function.conjugate
    radius = np.inf
    if isinstance(f, Ball):
        radius = float(f.radius.value)
    elif isinstance(f, NormPower) and f.k > 1:
        weight = float(f.factor.value)
        slope = norm(found.args[0].offset({})) + delta + _lipschitz_constant(result, found, norm)
        radius = (slope / (f.k * weight)) ** (1 / (f.k - 1))
        if f.k == 2 and _is_hilbert(norm, found.size):
            excess = delta**2 / (4 * weight)
            return Stability(radius, delta / (2 * weight), delta * length, delta * length + excess, excess)
    rise, excess = (delta * radius, delta * (length + radius)) if delta else (0.0, 0.0)
    return Stability(radius, length + radius, delta * length, rise, excess)


def penalty_weight(result: Result, constraint: Constraint, k: float = 2) -> float:
    """The c = ‖φ‖_*/(kε^(k−1)) for which ``c * norm(r) ** k`` has the solution that ``norm(r) <= ε`` had.

    It is 0 if the constraint is slack. For k = 2 the dual's penalty is then λ‖φ‖_*² with λ = 1/(4c).
    """
    found, norm, point = _norm_term(result, constraint)
    if not isinstance(ball := found.function, Ball):
        raise ModelError("This is a penalty already. Use dm.bounds.penalty_radius for its ε.")
    if (power := inputs.scalar(k, "k")) < 1:
        raise ModelError(f"k is {power:g}. A power of a norm is convex only for k ≥ 1.")
    if not result.qualification.holds:
        raise ModelError("No qualification holds, so there may be no multiplier and no weight. Use a larger ε.")
    eps, length = float(ball.radius.value), norm.dual(found.multiplier(point))
    if not eps and power > 1:
        raise ModelError("No finite weight gives ε = 0 with k > 1. Use k=1, whose penalty is exact.")
    is_slack = norm(found.argument(point)) < (1 - SLACK) * eps
    return 0.0 if is_slack else length / (power * eps ** (power - 1))


def penalty_radius(result: Result, penalty: Objective) -> float:
    """The ε = ‖Ap − b‖ for which ``norm(r) <= ε`` has the solution that this penalty had."""
    found, norm, point = _norm_term(result, penalty)
    if isinstance(found.function, Ball):
        raise ModelError("This is a constraint already. Use dm.bounds.penalty_weight for its weight.")
    return norm(found.argument(point))


def checked_solution(result: Result) -> Point:
    """Every variable and multiplier of a result whose dual is the one that the paper studies."""
    if not isinstance(result, Result):
        raise ModelError(f"A {type(result).__name__} is not a result. Pass what problem.solve() returns.")
    if transform := result.declaration.transform:
        raise ModelError(f"{transform.name} is minimised through the alpha divergence. Use dm.alpha here.")
    return result.solution


def _norm_term(result: Result, key: Constraint | Objective) -> tuple[Term, Norm, Point]:
    """The term of a ball or a penalty, its norm, and the solution."""
    point = checked_solution(result)
    reported = next((s for s in result.declaration.reported_terms if s.key is getattr(key, "key", key)), None)
    if reported is None:
        raise ModelError(f"{key!r} is no constraint or penalty of this problem. Pass the very object.")
    term = next(term for term in result.outcome.form.terms if term.name is reported.multiplier)
    if not isinstance(term.function, Ball | NormPower):
        raise ModelError("This constraint has no norm. Write it as dm.norm(moment - b) <= eps.")
    return term, term.function.norm, point


def _lipschitz_constant(result: Result, term: Term, norm: Norm) -> float:
    """C = sup Σ pᵢ‖ψᵢ‖ over the allowed p ≥ 0, a Lipschitz constant of F. It is ∞ where none is known."""
    form, total = merged(result.outcome.form), 0.0
    for x in term.args[0].variables:
        if result.declaration.expectation or (own := form.separable_term(x)) is None:
            return np.inf
        domain = own.function.domain
        box = without_total(domain)
        if not isinstance(box, Box) or np.any(box.lower.value < 0):
            return np.inf
        features = term.args[0].matrix(x).T
        if sparse.issparse(features):
            features = (row.toarray().ravel() for row in sparse.csr_array(features))
        total += domain.conjugate(np.array([norm(row) for row in features]))
    return total


def _is_hilbert(norm: Norm, size: int) -> bool:
    if isinstance(norm, WeightedNorm):
        return _is_hilbert(norm.norm, size)
    return size == 1 or isinstance(norm, MahalanobisNorm) or isinstance(norm, Lp) and norm.p == 2
