"""What all divergences share: a checked prior, weights per point, and a generator put to use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Array, Data, literal
from divmin.functions import Bregman, Generator, Separable, csiszar
from divmin.language import inputs
from divmin.language.density import Density
from divmin.language.integrals import bregman_integral, csiszar_integral
from divmin.language.parts import Objective, Part
from divmin.language.pointwise import Pointwise
from divmin.language.support import Support
from divmin.language.unknowns import Distribution, Weights


class Family(Enum):
    """How a generator h and a prior q make the term of one point."""

    CSISZAR = auto()  # q h(p/q)
    BREGMAN = auto()  # h(p) − h(q) − h′(q)(p − q)
    PLAIN = auto()  # h(p)


@dataclass(frozen=True, eq=False, kw_only=True)
class Divergence(Part):
    """A sum over the points, with what it was made of, so that its link can be taken at other points."""

    generator: Separable
    family: Family
    reference: Pointwise
    weights: Pointwise
    factor: float = 1.0

    def times(self, factor: float) -> Divergence:
        return replace(self, function=self.function.times(literal(factor)), factor=self.factor * factor)

    def ratio(self, scores: Array, points: Support | None) -> Array:
        """p/q where the derivative of a point's term is its score. None stands for the support."""
        slopes = scores / (self.factor * self.weights.at(points))
        if self.family is Family.CSISZAR:
            return self.generator.conjugate.gradient(slopes)
        q = np.broadcast_to(self.reference.at(points), slopes.size)
        shift = self.generator.gradient(q) if self.family is Family.BREGMAN else 0
        return self.generator.conjugate.gradient(slopes + shift) / q


def prior(p: Weights, q: Any, signed: bool = False, default: float = 1.0) -> tuple[Array, str]:
    """The prior and a note on what was done to it. ``default`` is the uniform value if the mass is free."""
    reference, note = _reference(p, q, signed, default)
    return reference.values, note


def _reference(p: Weights, q: Any, signed: bool = False, default: float = 1.0) -> tuple[Pointwise, str]:
    if isinstance(p, Density):
        raise ModelError("This divergence is no integral over t, so a Density cannot take it. Use another.")
    if not isinstance(p, Weights):
        raise ModelError(
            f"A divergence takes an unknown first, such as a Distribution, not a {type(p).__name__}."
        )
    size = p.support.size
    if q is None:
        uniform = default if p.mass is None else float(p.mass.value) * p.rows / size
        return Pointwise(np.full(size, uniform)), ""
    given = Pointwise.of(q, p.support, "The prior")
    given = replace(given, values=(values := np.broadcast_to(given.values, size)))
    if not signed or isinstance(p, Distribution):
        inputs.require(values >= 0, values, "The prior", "Give weights ≥ 0.", p.support.index)
        if not values.any():
            raise ModelError("The prior is 0 everywhere. Give some point a positive weight.")
    total = float(values.sum())
    if not isinstance(p, Distribution) or total == 1:
        return given, ""
    note = f"The prior summed to {total:.10g} and was rescaled to sum to 1."
    return given.divided(total), note if abs(total - 1) > 1e-9 else ""


def divergence(h: Separable, p: Weights, q: Array | None, weights: Any) -> Objective:
    """Σ wᵢ h(pᵢ). The prior is only what the solution is compared with."""
    reference = Pointwise(np.ones(p.support.size) if q is None else q)
    (part,) = _summed(h, h, Family.PLAIN, p, reference, weights).parts
    return Objective((replace(part, prior=q),), unknowns=(p,))


def _summed(
    f: Separable, h: Separable, family: Family, p: Weights, q: Pointwise, weights: Any, note: str = ""
) -> Objective:
    w = Pointwise.of(1 if weights is None else weights, p.support, "The weight")
    if weights is not None:
        inputs.require(
            w.values > 0, w.values, "The weight", "Give a positive weight to each point.", p.support.index
        )
        f = f.times(Data("w", w.values))
    part = Divergence(f, p, prior=q.values, note=note, generator=h, family=family, reference=q, weights=w)
    return Objective((part,), unknowns=(p,))


def csiszar_divergence(h: Separable, p: Weights, q: Any, weights: Any) -> Objective:
    """Σ wᵢqᵢ h(pᵢ/qᵢ)."""
    if isinstance(p, Density):
        return csiszar_integral(h, p, q, weights)
    reference, note = _reference(p, q)
    return _summed(csiszar(h, Data("q", reference.values)), h, Family.CSISZAR, p, reference, weights, note)


def bregman_divergence(h: Generator, p: Weights, q: Any, weights: Any, default: float = 1.0) -> Objective:
    """Σ wᵢ(h(pᵢ) − h(qᵢ) − h′(qᵢ)(pᵢ − qᵢ)), which needs h′(q) to be finite."""
    if isinstance(p, Density):
        return bregman_integral(h, p, q, weights)
    reference, note = _reference(p, q, signed=True, default=default)
    values = reference.values
    lower, upper = h.domain.ends
    remedy = f"This divergence needs a prior inside ({lower:g}, {upper:g})."
    inputs.require(np.isfinite(h.gradient(values)), values, "The prior", remedy, p.support.index)
    return _summed(Bregman(h, Data("q", values)), h, Family.BREGMAN, p, reference, weights, note)


def is_signed(p: Weights) -> bool:
    """Whether some weight may be negative."""
    return isinstance(p, Weights) and bool(np.any(p.bounds.lower.value < 0))
