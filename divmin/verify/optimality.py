"""The duality gap of two feasible points, with its rounding added."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from divmin.expressions import Array, nodes
from divmin.functions import ConvexSet, Perspective, Separable
from divmin.functions.strips import Strips
from divmin.verify.points import Argument, DualPoint, PrimalPoint, has_nonzero
from divmin.verify.tolerances import LARGE_MASS, NEAR_ZERO, UNIT_ROUNDOFF, VALUE_ROUNDINGS


@dataclass(frozen=True)
class Gap:
    """Two values between which the optimum lies, up to ``rounding``.

    Attributes:
        rounding: the error of evaluating both, and the misses of each side at the other side's prices.
        scale: what the gap is measured against. It is the size of the value unless that is near 0.
        primal_residual, dual_residual: the largest miss of a row, relative to its own terms.
    """

    primal: float
    dual: float
    rounding: float
    scale: float
    primal_residual: float
    dual_residual: float

    @property
    def width(self) -> float:
        """|primal − dual| + rounding."""
        return abs(self.primal - self.dual) + self.rounding

    @property
    def relative(self) -> float:
        """The width over the scale, which must not exceed tol."""
        return _over(self.width, self.scale)

    @property
    def relative_without_rounding(self) -> float:
        return _over(abs(self.primal - self.dual), self.scale)

    def through(self, increasing: Callable[[float], float]) -> float:
        """The relative gap of an increasing function of the value, from its values at both ends."""
        low = increasing(min(self.primal, self.dual) - self.rounding)
        high = increasing(max(self.primal, self.dual) + self.rounding)
        return _over(high - low, max(abs(increasing(self.primal)), abs(increasing(min(self.scale, 1.0)))))


def duality_gap(primal: PrimalPoint, dual: DualPoint, tol: float) -> Gap:
    """For feasible points of one form."""
    share = VALUE_ROUNDINGS * UNIT_ROUNDOFF
    mass, declared_mass = _masses(primal)
    rounding = share * (float(np.sum(np.abs(primal.values + dual.values))) + mass)
    rounding += sensitivity(primal, dual.multipliers, share)
    for argument, y in zip(primal.arguments, dual.multipliers, strict=True):
        if argument.excess is not None:
            rounding += float(abs(y) @ argument.excess)
    misses = ((x, residual) for x, residual in dual.residual.items() if has_nonzero(residual))
    rounding += sum(float(abs(primal.point[x] * residual).sum()) for x, residual in misses)

    scale = max(min(abs(primal.cost), abs(dual.value)), min(mass, 1.0), LARGE_MASS * declared_mass)
    if scale < 1 and abs(primal.cost - dual.value) + rounding > NEAR_ZERO * tol * scale:
        scale = max(scale, min(sensitivity(primal, dual.multipliers, NEAR_ZERO * tol) / tol, 1.0))
    return Gap(primal.cost, dual.value, rounding, scale, primal.backward_error, dual.backward_error)


def sensitivity(primal: PrimalPoint, multipliers: tuple[Array, ...], share: float) -> float:
    """How far the value moves if every term of every row changes by this share of its size.

    To first order that is share·|y|ᵀ(|A||x| + |c|). A coefficient that is idle at the point adds nothing.
    """
    linear = (abs(each.constant({})) @ each.affine.magnitude(primal.point) for each in primal.form.pairings)
    total = share * float(sum(linear))
    for argument, y, value in zip(primal.arguments, multipliers, primal.values, strict=False):
        change = share * argument.priced(y) if has_nonzero(y) else 0.0
        if not isinstance(argument.term.function, ConvexSet) and not argument.is_variable:
            change = max(change, _rise(argument, y, value, share))
        total += change
    return total


def _rise(argument: Argument, y: Array, value: float, share: float) -> float:
    """The same from f itself, which also sees a kink or a minimum, where y may be 0."""
    f, step = argument.term.function, np.where(y < 0, -share, share) * argument.magnitude
    rises = [f(f.domain.to_feasible(argument.inside + sign * step)) - value for sign in (1, -1)]
    return float(np.max(np.nan_to_num(rises, nan=np.inf, posinf=np.inf)))


def _masses(primal: PrimalPoint) -> tuple[float, float]:
    """Σ xᵢ² f″(xᵢ) over the divergences, and over the Csiszár divergences alone. For KL it is the mass.

    A divergence near 0 is the difference of terms of this size.
    """
    mass = declared = 0.0
    for argument in primal.arguments:
        f, x = argument.term.function, argument.inside
        if isinstance(f, Separable) and not isinstance(f, ConvexSet) and argument.is_variable:
            size = 0.0
            for cut, piece in Strips.of(f, x.size).pieces:
                entries = x[cut] * piece.second_derivative(x[cut]) * x[cut]
                size += float(np.sum(np.where(np.isfinite(entries), entries, 0)))
            mass += size
            declared += size if any(isinstance(node, Perspective) for node in nodes(f)) else 0.0
    return mass, declared


def _over(error: float, scale: float) -> float:
    """error/scale, where 0/0 is 0 and whatever is not a number is infinite."""
    if error == 0:
        return 0.0
    ratio = error / scale if scale > 0 else np.inf
    return float(ratio if ratio >= 0 else np.inf)
