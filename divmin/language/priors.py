"""What all divergences share: a checked prior, weights per point, and a generator put to use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeAlias, TypeGuard

import cvxpy as cp
import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array, Data, RowSums, literal
from divmin.functions import Bregman, Generator, Perspective, Separable, csiszar
from divmin.functions.epigraphs import JointPerspective
from divmin.language import inputs
from divmin.language.density import Density
from divmin.language.integrals import bregman_integral, csiszar_integral
from divmin.language.moments import Moment
from divmin.language.parameters import prior_parameter
from divmin.language.parts import Objective, Part, united
from divmin.language.pointwise import OfDensity, Pointwise
from divmin.language.support import Support
from divmin.language.unknowns import Distribution, Weights
from divmin.tables.aliases import PerEntry

# A factor for each point's term. That of a Density is a function of t.
WeightsLike: TypeAlias = PerEntry | Pointwise | OfDensity | None
# A prior is given as weights are, or else is an unknown or a Parameter. None is the uniform one.
PriorLike: TypeAlias = WeightsLike | Moment | cp.Expression

# A prior whose total misses 1 by less than this was meant to sum to 1, and is rescaled without a note.
UNIT_MASS = 1e-9


class DivergenceKind(Enum):
    """How a generator h and a prior q make the term of one point."""

    CSISZAR = auto()  # q h(p/q)
    BREGMAN = auto()  # h(p) − h(q) − h′(q)(p − q)
    PLAIN = auto()  # h(p)


@dataclass(frozen=True, eq=False, kw_only=True)
class Divergence(Part):
    """A sum over the points, with what it was made of, so that its link can be taken at other points."""

    generator: Separable
    family: DivergenceKind
    reference: Pointwise
    weights: Pointwise
    factor: float = 1.0

    def times(self, factor: float) -> Divergence:
        return replace(self, function=self.function.times(literal(factor)), factor=self.factor * factor)

    def ratio(self, scores: Array, points: Support | None) -> Array:
        """p/q where the derivative of a point's term is its score. None stands for the support."""
        slopes = scores / (self.factor * self.weights.at(points))
        if self.family is DivergenceKind.CSISZAR:
            return self.generator.conjugate.gradient(slopes)
        q = np.broadcast_to(self.reference.at(points), slopes.size)
        shift = self.generator.gradient(q) if self.family is DivergenceKind.BREGMAN else 0
        return self.generator.conjugate.gradient(slopes + shift) / q


def prior(p: Moment, q: PriorLike, signed: bool = False, default: float = 1.0) -> tuple[Array, str]:
    """The prior and a note on what was done to it. ``default`` is the uniform value if the mass is free."""
    reference, note = _checked_prior(p, q, signed, default)
    return reference.values, note


def require_moment(p: object) -> None:
    if isinstance(p, Density):
        raise ModelError("This divergence is no integral over t, so a Density cannot take it. Use another.")
    if not isinstance(p, Moment):
        raise ModelError(
            f"A divergence takes an unknown first, such as a Distribution, not a {type(p).__name__}. "
            "For KL with the unknown second, write dm.reverse_kl(unknown, data)."
        )


def _per_entry(given: Any, p: Moment, what: str) -> Pointwise:
    if isinstance(p, Weights):
        return Pointwise.of(given, p.support, what)
    return Pointwise(p.per_entry(given, what), what)


def _checked_prior(
    p: Moment, q: PriorLike, signed: bool = False, default: float = 1.0
) -> tuple[Pointwise, str]:
    """As ``prior``, with the way to new points. A moment is taken as a Measure with a free mass."""
    require_moment(p)
    size = p.affine.size
    if q is None:
        uniform = float(p.mass.value) * p.rows / size if isinstance(p, Weights) and p.mass else default
        return Pointwise(np.broadcast_to(uniform, size)), ""
    given = _per_entry(q, p, "The prior")
    values = np.broadcast_to(given.values, size)
    given = replace(given, values=values)
    if not signed or isinstance(p, Distribution):
        inputs.require(values >= 0, values, "The prior", "Give weights ≥ 0.", p.labels)
        if not values.any():
            raise ModelError("The prior is 0 everywhere. Give some point a positive weight.")
    total = float(values.sum())
    if not isinstance(p, Distribution) or total == 1:
        return given, ""
    note = f"The prior summed to {total:.10g} and was rescaled to sum to 1."
    return given.divided(total), note if abs(total - 1) > UNIT_MASS else ""


def divergence(h: Separable, p: Moment, q: Array | None, weights: WeightsLike) -> Objective:
    """Σ wᵢ h(pᵢ). The prior is only what the solution is compared with."""
    reference = Pointwise(np.ones(p.affine.size) if q is None else q)
    (part,) = _summed(h, h, DivergenceKind.PLAIN, p, reference, weights).parts
    return Objective((replace(part, prior=q if isinstance(p, Weights) else None),), unknowns=p.unknowns)


def _weighted(f: Separable, p: Moment, weights: WeightsLike) -> tuple[Separable, Pointwise]:
    w = _per_entry(1 if weights is None else weights, p, "The weight")
    if weights is None:
        return f, w
    inputs.require(w.values > 0, w.values, "The weight", "Give a positive weight to each point.", p.labels)
    return f.times(Data("w", w.values)), w


def _summed(
    f: Separable,
    h: Separable,
    family: DivergenceKind,
    p: Moment,
    q: Pointwise,
    weights: WeightsLike,
    note: str = "",
) -> Objective:
    f, w = _weighted(f, p, weights)
    if not isinstance(p, Weights):
        return Objective((Part(f, p),), unknowns=p.unknowns)
    part = Divergence(f, p, prior=q.values, note=note, generator=h, family=family, reference=q, weights=w)
    return Objective((part,), unknowns=(p,))


def csiszar_divergence(h: Separable, p: Moment | Density, q: Any, weights: Any) -> Objective:
    """Σ wᵢqᵢ h(pᵢ/qᵢ). It is a perspective, and so convex in p and q together."""
    if is_unknown(q):
        p, q = both_unknown(p, q)
        joint = JointPerspective(_weighted(h, p, weights)[0], RowSums(p.affine.size, p.affine.size))
        return Objective((Part(joint, p, second=q),), unknowns=united(p, q))
    if isinstance(p, Density):
        return csiszar_integral(h, p, q, weights)
    if isinstance(q, cp.Expression):
        return _with_parameter(Perspective, h, p, q, weights, (0, np.inf))
    reference, note = _checked_prior(p, q)
    return _summed(
        csiszar(h, p.as_prior(reference.values)), h, DivergenceKind.CSISZAR, p, reference, weights, note
    )


def bregman_divergence(
    h: Generator, p: Moment | Density, q: Any, weights: Any, default: float = 1.0
) -> Objective:
    """Σ wᵢ(h(pᵢ) − h(qᵢ) − h′(qᵢ)(pᵢ − qᵢ)), which needs h′(q) to be finite."""
    if is_unknown(q):
        raise ModelError(
            "A Bregman divergence is in general not jointly convex in p and its prior, so this prior cannot be "
            "an unknown. Give numbers, or use a Csiszár divergence such as dm.kl, or dm.squared_euclidean."
        )
    if isinstance(p, Density):
        return bregman_integral(h, p, q, weights)
    if isinstance(q, cp.Expression):
        return _with_parameter(
            Bregman, h, p, q, weights, (float(h.domain.lower.value), float(h.domain.upper.value))
        )
    reference, note = _checked_prior(p, q, signed=True, default=default)
    values = reference.values
    lower, upper = h.domain.ends
    remedy = f"This divergence needs a prior inside ({lower:g}, {upper:g})."
    inputs.require(np.isfinite(h.gradient(values)), values, "The prior", remedy, p.labels)
    return _summed(Bregman(h, p.as_prior(values)), h, DivergenceKind.BREGMAN, p, reference, weights, note)


def _with_parameter(
    kind: Callable[..., Separable],
    h: Separable,
    p: Moment,
    q: cp.Expression,
    weights: WeightsLike,
    ends: tuple[float, float],
) -> Objective:
    """A divergence whose prior is a Parameter, which must lie strictly between the ends."""
    require_moment(p)
    prior = prior_parameter(q, p.affine.size, isinstance(p, Distribution), ends)
    part = Part(_weighted(kind(h, prior), p, weights)[0], p, parametric_prior=prior)
    return Objective((part,), unknowns=p.unknowns)


def is_unknown(q: object) -> TypeGuard[Moment | Density]:
    return isinstance(q, Moment | Density)


def both_unknown(p: Moment | Density, q: Moment | Density) -> tuple[Moment, Moment]:
    """p, and an unknown prior q with its entries in the order of p's."""
    if isinstance(p, Density) or isinstance(q, Density):
        raise ModelError("A Density must be the only unknown of its problem. Use Distributions on a grid.")
    require_moment(p)
    return p, p.aligned(q)


def is_signed(p: Moment | Density) -> bool:
    """Whether some weight may be negative. A moment has no bounds, so it may."""
    return bool(np.any(p.bounds.lower.value < 0)) if isinstance(p, Weights) else isinstance(p, Moment)
