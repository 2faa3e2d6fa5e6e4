"""Divergences of a density, whose prior and weights are functions of t."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from divmin.errors import ModelError
from divmin.expressions import Affine, Array, Data
from divmin.functions import Bregman, Generator, Perspective, Separable, csiszar
from divmin.functions.generators import entropies
from divmin.language import inputs
from divmin.language.density import Density, Integral, evaluate_on_points
from divmin.language.parts import Objective, Residual
from divmin.language.pointwise import OfDensity
from divmin.quadrature import Mesh, Rule, integrate
from divmin.quadrature.rules import lobatto
from divmin.tables.snapshots import Snapshot

# The values of a function at the nodes of any rule.
OnRules = Callable[[Rule], Array]

# The relative error to which a prior's mass is integrated.
MASS_TOLERANCE = 1e-9
# A prior whose mass is further than this from 1 gets a note.
UNIT_MASS = 1e-7
# A prior that is 0 at the first nodes is sought by a rule of this many pieces to a panel.
SEARCH_PIECES = 20_000


def csiszar_integral(h: Separable, p: Density, q: OfDensity | None, weights: OfDensity | None) -> Objective:
    """∫ q h(p/q). Against a prior of infinite mass, KL drops its terms −p + q."""
    if h is entropies.NEG_ENTROPY:
        prior = _on_rules(p, 1, "The prior")
        return _integral(partial(_entropy_sum, h), p, prior, weights)
    flat = _uniform(p) or 1  # On an infinite domain the default is Lebesgue measure.
    prior = _on_rules(p, flat if q is None else q, "The prior")
    mass, mesh = _mass(p, prior)
    note = f"The prior integrates to {mass:.10g} and is used as given." if abs(mass - 1) > UNIT_MASS else ""
    if not mass:
        raise ModelError(
            "The prior is 0 wherever it was tried. If it is narrow and far from 0, narrow the domain."
        )
    if mass == np.inf:
        if h is not entropies.KL:
            raise ModelError(
                f"This divergence needs a prior of finite mass on {p.domain}, and there is none. "
                "Give a pdf as q, or use dm.neg_entropy(p)."
            )
        h, note = entropies.NEG_ENTROPY, "The prior has infinite mass, so KL is taken as ∫ p log(p/q)."
    summed = partial(_csiszar_sum, h, prior)
    return _integral(summed, p, prior, weights, None if q is None else mesh, note, is_ratio=True)


def bregman_integral(h: Generator, p: Density, q: OfDensity | None, weights: OfDensity | None) -> Objective:
    """∫ h(p) − h(q) − h′(q)(p − q). On an infinite domain the prior is 0 unless given."""
    prior = _on_rules(p, _uniform(p) if q is None else q, "The prior")
    p.require(np.isfinite(h.gradient(prior(p.rule))), p.rule, "The prior is outside this divergence's domain")
    summed = partial(_bregman_sum, h, prior)
    return _integral(summed, p, prior, weights, None if q is None else _mass(p, prior)[1])


def _entropy_sum(h: Separable, rule: Rule) -> Separable:
    return Perspective(h, Data("w", rule.weights))


def _csiszar_sum(h: Separable, prior: OnRules, rule: Rule) -> Separable:
    return csiszar(h, Data("q", _masses(prior, rule)))


def _bregman_sum(h: Generator, prior: OnRules, rule: Rule) -> Separable:
    return Perspective(Bregman(h, Data("q", prior(rule))), Data("w", rule.weights))


def _weighted_sum(plain: Callable[[Rule], Separable], factors: OnRules | None, rule: Rule) -> Separable:
    return plain(rule).times(Data("ω", factors(rule))) if factors else plain(rule)


def _masses(prior: OnRules, rule: Rule) -> Array:
    return rule.weights * prior(rule)


def _integral(
    plain: Callable[[Rule], Separable],
    p: Density,
    prior: _FunctionOnRules,
    weights: OfDensity | None,
    mesh: Mesh | None = None,
    note: str = "",
    is_ratio: bool = False,
) -> Objective:
    factors = None if weights is None else _on_rules(p, weights, "The weight")
    if factors:
        p.require(factors(p.rule) > 0, p.rule, "The weight is 0")
    summed = partial(_weighted_sum, plain, factors)
    f = summed(p.rule)
    if not f.conjugate.is_smooth:
        raise ModelError(
            "This divergence is not strictly convex, so its multipliers do not determine a density, and the "
            "minimiser is often no density at all. Use another, or a Distribution on a grid."
        )
    masses = Residual(Affine.of(p.variable), None, False, (p,))
    reference = partial(_masses, prior)
    part = Integral(
        f,
        masses,
        note=note,
        summed=summed,
        reference=reference,
        prior_at=prior.at,
        mesh=mesh,
        is_ratio=is_ratio,
    )
    return Objective((part,), unknowns=(p,))


def _on_rules(p: Density, given: OfDensity, what: str) -> _FunctionOnRules:
    """A number ≥ 0, a vectorised callable, or anything with a ``pdf``, as its values on any rule."""
    function: Any = getattr(given, "pdf", given)
    if not callable(function) and np.ndim(function):
        raise ModelError(f"{what} of a Density is a function of t or one number, not a list of values.")
    sampled = _FunctionOnRules(p, Snapshot(function) if callable(function) else function, what)
    p.require(np.isfinite(p.rule.sample(sampled.at, positive=True)), p.rule, f"{what} is not finite")
    return sampled


@dataclass(frozen=True, eq=False)
class _FunctionOnRules:
    """A function ≥ 0 of t, or a number, on any rule."""

    p: Density
    function: float | Snapshot
    what: str

    def __call__(self, rule: Rule) -> Array:
        found = rule.sample(self.at, positive=True)
        self.p.require(~(found < 0), rule, f"{self.what} is negative")
        return np.where(np.isnan(found), 0, found)

    def at(self, points: Array) -> Array:
        given = (
            evaluate_on_points(self.function, self.p.argument(points))
            if callable(self.function)
            else self.function
        )
        found = inputs.numbers(given, self.what)
        if found.shape not in ((), (len(points),), (len(points), 1)):
            raise ModelError(
                f"{self.what} has shape {found.shape} for {len(points):,} points. Give a value for each."
            )
        return np.broadcast_to(found.ravel(), len(points))


def _uniform(p: Density) -> float:
    """The uniform density, which is 0 on an infinite domain."""
    return float(1 / np.prod(p.box[:, 1] - p.box[:, 0]))


def _mass(p: Density, prior: OnRules) -> tuple[float, Mesh | None]:
    """∫ q, and panels that resolve q if that is finite and positive."""
    mesh = Mesh.over(p.box)
    if len(p.box) == 1 and not mesh.probe().tabulated(prior).any():
        dense = mesh.widened(mesh.axes[0].count).sampled(lobatto(3, SEARCH_PIECES))
        mesh = mesh.cut_at(dense.rule.points[dense.tabulated(prior).argmax()])
    estimate = integrate(mesh, lambda rule: (rule.weights * prior(rule))[:, None], MASS_TOLERANCE)
    if estimate.is_endless or estimate.outside > 0.5 or not np.isfinite(estimate.total[0]):
        return np.inf, None
    return float(estimate.total[0]), estimate.mesh if estimate.total[0] else None
