"""What all divergences share: a checked prior, weights per point, and a generator put to use."""

from typing import Any

import numpy as np

from divmin.errors import ModelError
from divmin.functions import Bregman, Generator, Separable, csiszar
from divmin.language import inputs
from divmin.language.density import Density
from divmin.language.integrals import bregman_integral, csiszar_integral
from divmin.language.parts import Objective, Part
from divmin.language.unknowns import Distribution, Weights
from divmin.symbols import Array, Data


def prior(p: Weights, q: Any, signed: bool = False, default: float = 1.0) -> tuple[Array, str]:
    """The prior and a note on what was done to it. ``default`` is the uniform value if the mass is free."""
    if isinstance(p, Density):
        raise ModelError("This divergence is no integral over t, so a Density cannot take it. Use another.")
    if not isinstance(p, Weights):
        raise ModelError(
            f"A divergence takes an unknown first, such as a Distribution, not a {type(p).__name__}."
        )
    size = p.support.size
    if q is None:
        return np.full(size, default if p.mass is None else float(p.mass.value) * p.rows / size), ""
    values = np.broadcast_to(p.support.per_point(q, "The prior"), size)
    if not signed or isinstance(p, Distribution):
        inputs.require(values >= 0, values, "The prior", "Give weights ≥ 0.", p.support.index)
        if not values.any():
            raise ModelError("The prior is 0 everywhere. Give some point a positive weight.")
    total = float(values.sum())
    if not isinstance(p, Distribution) or total == 1:
        return values, ""
    note = f"The prior summed to {total:.10g} and was rescaled to sum to 1."
    return values / total, note if abs(total - 1) > 1e-9 else ""


def divergence(f: Separable, p: Weights, q: Array | None, weights: Any, note: str = "") -> Objective:
    if weights is not None:
        w = p.support.per_point(weights, "The weight")
        inputs.require(w > 0, w, "The weight", "Give a positive weight to each point.", p.support.index)
        f = f.times(Data("w", w))
    return Objective((Part(f, p, prior=q, note=note),), unknowns=(p,))


def csiszar_divergence(h: Separable, p: Weights, q: Any, weights: Any) -> Objective:
    """Σ wᵢqᵢ h(pᵢ/qᵢ)."""
    if isinstance(p, Density):
        return csiszar_integral(h, p, q, weights)
    values, note = prior(p, q)
    return divergence(csiszar(h, Data("q", values)), p, values, weights, note)


def bregman_divergence(h: Generator, p: Weights, q: Any, weights: Any, default: float = 1.0) -> Objective:
    """Σ wᵢ(h(pᵢ) − h(qᵢ) − h′(qᵢ)(pᵢ − qᵢ)), which needs h′(q) to be finite."""
    if isinstance(p, Density):
        return bregman_integral(h, p, q, weights)
    values, note = prior(p, q, signed=True, default=default)
    lower, upper = h.domain.ends
    remedy = f"This divergence needs a prior inside ({lower:g}, {upper:g})."
    inputs.require(np.isfinite(h.gradient(values)), values, "The prior", remedy, p.support.index)
    return divergence(Bregman(h, Data("q", values)), p, values, weights, note)


def is_signed(p: Weights) -> bool:
    """Whether some weight may be negative."""
    return isinstance(p, Weights) and bool(np.any(p.bounds.lower.value < 0))
