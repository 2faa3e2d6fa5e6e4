"""Convex functions of one real variable, and the Bregman divergences that they generate."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Data, Derived, Formula, Indices, entrywise, literal
from divmin.expressions.phrases import call, primed
from divmin.functions.base import H_STAR, Conic, H, Reason, Statement
from divmin.functions.bounds import Edge
from divmin.functions.boxes import EVERYTHING, Box
from divmin.functions.separable import Gibbs, Separable

Elementwise = Callable[[Any], Any]
Printed = Callable[..., Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Generator(Separable):
    """Σ h(xᵢ), given by h, h′, h″ and a cvxpy form whose atoms imply every steep or open edge.

    Attributes:
        formula, slope_formula: h and h′ as they are printed, if not as ``value`` and ``slope`` compute them.
            They are called on a formula, which takes arithmetic and NumPy's elementary functions.
        ratio_formula, ratio_form: q h(p/q), where there is a better way to write it.
        bregman_formula, bregman_dual_formula: the Bregman divergence of p from q, and its conjugate at s and q.
        degree: k, if h(σx) is σᵏ h(x) plus an affine function, which is 0 if it ``is_homogeneous``.
        square: w, if h is wt².
        exponential: set if h is t log t, or that plus 1 − t.
    """

    value: Elementwise
    slope: Elementwise
    curvature: Elementwise
    form: Callable[[cp.Expression], cp.Expression] | None = None
    interval: Box = EVERYTHING
    smooth: bool = True
    even: bool = False
    piecewise_linear: bool = False
    formula: Printed | None = None
    slope_formula: Printed | None = None
    ratio_formula: Printed | None = None
    ratio_form: Callable[[cp.Expression, cp.Expression], cp.Expression] | None = None
    bregman_formula: Printed | None = None
    bregman_dual_formula: Printed | None = None
    degree: float | None = None
    is_homogeneous: bool = False
    square: float | None = None
    exponential: Gibbs | None = None
    partner: Callable[[], Generator] | None = None

    def with_conjugate(self, conjugate: Generator) -> Generator:
        """This function and ``conjugate``, each made known to the other."""
        h: Generator = replace(self, partner=lambda: h_star)
        h_star: Generator = replace(conjugate, partner=lambda: h)
        h_star.made_by(getattr, h, "conjugate")
        return h

    @property
    def conjugate(self) -> Generator:
        assert self.partner, "a generator is declared together with its conjugate"
        return self.partner()

    @property
    def domain(self) -> Box:
        return self.interval

    @property
    def is_smooth(self) -> bool:
        return self.smooth

    @property
    def is_even(self) -> bool:
        return self.even

    @property
    def gibbs(self) -> Gibbs | None:
        return self.exponential

    @property
    def is_piecewise_linear(self) -> bool:
        return self.piecewise_linear

    def values(self, x: Array) -> Array:
        return self.value(self.interval.to_feasible(x))

    def derivative(self, x: Array) -> Array:
        return self.slope(self.interval.to_feasible(x))

    def second_derivative(self, x: Array) -> Array:
        return self.curvature(self.interval.to_feasible(x))

    def size(self, unit: Array) -> float:
        x = self.interval.centre(unit)
        with np.errstate(all="ignore"):
            return float(
                np.sum(self.second_derivative(x) * self.interval.interior_radius(x).clip(max=unit) ** 2)
            )

    def dilated(self, scale: Array) -> Separable | None:
        return self.times(literal(scale**self.degree)) if self.is_homogeneous and self.degree else None

    def conic_entries(self, x: cp.Expression) -> Conic:
        assert self.form, "a generator without a form gives its own conic entries"
        return Conic(self.form(x), self._soft_bounds(x, 1))

    def conic_perspective(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        if self.ratio_form is None:
            return super().conic_perspective(x, scale)
        return Conic(self.ratio_form(x, scale), self._soft_bounds(x, scale))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return Statement(self.value_at(x), self.interval.entry_conditions(x, at))

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        return _printed(self.slope_formula or self.slope, x) if self.smooth else None

    def value_at(self, x: Formula) -> Formula:
        """h(x), which goes by that name if it cannot be written out."""
        value = _printed(self.formula or self.value, x)
        return entrywise("h", x, numeric=self.values) if value is None else value

    def slope_at(self, x: Formula) -> Formula:
        """h′(x) inside the domain, which goes by that name if it cannot be written out."""
        slope = _printed(self.slope_formula or self.slope, x)
        return entrywise("h′", x, numeric=self.derivative) if slope is None else slope

    def reason(self, x: Formula, y: Formula) -> Reason:
        return Reason("A sum is conjugated entry by entry, each time by maximising over one number:")

    @property
    def square_weight(self) -> Constant | None:
        return literal(self.square) if self.square and self.interval.is_zero else None

    def entry_perspective(self, x: Formula, scale: Formula, at: Indices) -> Statement:
        if self.ratio_formula is None:
            return super().entry_perspective(x, scale, at)
        return Statement(self.ratio_formula(x, scale))

    def _soft_bounds(self, x: cp.Expression, scale: cp.Expression | float) -> tuple[cp.Constraint, ...]:
        box, (lower, upper) = self.interval, map(float, self.interval.ends)
        below = [x >= (lower and lower * scale)] if box.has_lower and box.lower_edge == Edge.SOFT else []
        above = [x <= (upper and upper * scale)] if box.has_upper and box.upper_edge == Edge.SOFT else []
        return (*below, *above)


@dataclass(frozen=True, eq=False)
class Bregman(Separable):
    """Σ h(pᵢ) − h(qᵢ) − h′(qᵢ)(pᵢ − qᵢ): the generator, tilted so that it is least at q."""

    h: Generator
    prior: Constant

    @cached_property
    def tilt(self) -> Constant:
        """h′(q)."""
        return Derived(self.h.derivative, (self.prior,), self.h.slope_at)

    @cached_property
    def level(self) -> Constant:
        """h*(h′(q)) = q h′(q) − h(q)."""
        return Derived(
            partial(_level, self.h), (self.prior,), partial(entrywise, "level", numeric=partial(_level, self.h))
        )

    @cached_property
    def conjugate(self) -> Separable:
        return BregmanConjugate(self)

    @property
    def domain(self) -> Box:
        return self.h.domain

    @property
    def is_smooth(self) -> bool:
        return self.h.is_smooth

    @property
    def unit(self) -> float | None:
        return float(np.mean(abs(self.prior.value))) or None

    @property
    def cancellation(self) -> Array | float:
        return abs(self.h.values(self.prior.value)) + abs(self.prior.value * self.tilt.value)

    def values(self, x: Array) -> Array:
        q = self.prior.value
        return self.h.values(x) - self.h.values(q) - self.tilt.value * (x - q)

    def derivative(self, x: Array) -> Array:
        return self.h.derivative(x) - self.tilt.value

    def second_derivative(self, x: Array) -> Array:
        return self.h.second_derivative(x)

    def size(self, unit: Array) -> float:
        return self.h.size(unit)

    def dilated(self, scale: Array) -> Separable | None:
        if self.h.degree is None:
            return None
        return Bregman(self.h, Data("q", self.prior.value / scale)).times(literal(scale**self.h.degree))

    def conic_entries(self, x: cp.Expression) -> Conic:
        inner = self.h.conic_entries(x)
        tilted = inner.expression - cp.multiply(self.tilt.expression, x) + self.level.expression
        return inner._replace(expression=tilted)

    def entry(self, x: Formula, at: Indices) -> Statement:
        inner, q = self.h.entry(x, at), self.prior.at(at)
        if self.h.bregman_formula:
            return inner._replace(value=self.h.bregman_formula(x, q))
        return inner._replace(value=inner.value - self.h.value_at(q) - self.tilt.at(at) * (x - q))

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        inner = self.h.slope_entry(x, at)
        return None if inner is None else inner - self.tilt.at(at)

    def reason(self, x: Formula, y: Formula) -> Reason:
        at = x.indices()
        tilt = call(primed(H), self.prior.at(at))
        text = "A Bregman divergence is its generator {h} less the tangent at {q}. Subtracting a slope shifts "
        conjugate = call(H_STAR, y.entry(at) + tilt) - call(H_STAR, tilt)
        slots = {"h": H, "q": self.prior.at(at), "conjugate": conjugate}
        return Reason(text + "the conjugate, which becomes {conjugate}:", slots, (self.h,))


@dataclass(frozen=True, eq=False)
class BregmanConjugate(Separable):
    """Σ h*(sᵢ + h′(qᵢ)) − h*(h′(qᵢ)): a tilt of h is a shift of h*."""

    divergence: Bregman

    @property
    def conjugate(self) -> Separable:
        return self.divergence

    @cached_property
    def domain(self) -> Box:
        inner, tilt = self._h_star.domain, self.divergence.tilt
        lower, upper = (
            Derived(operator.sub, (end, tilt)) if np.isfinite(end.value).all() else end
            for end in (inner.lower, inner.upper)
        )
        return inner if inner.is_zero else Box(lower, upper, inner.lower_edge, inner.upper_edge)

    @property
    def is_smooth(self) -> bool:
        return self._h_star.is_smooth

    def values(self, x: Array) -> Array:
        return self._h_star.values(x + self.divergence.tilt.value) - self.divergence.level.value

    def derivative(self, x: Array) -> Array:
        return self._h_star.derivative(x + self.divergence.tilt.value)

    def second_derivative(self, x: Array) -> Array:
        return self._h_star.second_derivative(x + self.divergence.tilt.value)

    def conic_entries(self, x: cp.Expression) -> Conic:
        inner = self._h_star.conic_entries(x + self.divergence.tilt.expression)
        return inner._replace(expression=inner.expression - self.divergence.level.expression)

    def entry(self, x: Formula, at: Indices) -> Statement:
        h, q, tilt = self.divergence.h, self.divergence.prior.at(at), self.divergence.tilt.at(at)
        inner = self._h_star.entry(x + tilt, at)
        if h.bregman_dual_formula:
            return inner._replace(value=h.bregman_dual_formula(x, q))
        return inner._replace(value=inner.value - (q * tilt - h.value_at(q)))

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        return self._h_star.slope_entry(x + self.divergence.tilt.at(at), at)

    @property
    def _h_star(self) -> Generator:
        return self.divergence.h.conjugate


def _level(h: Generator, q: Array) -> Array:
    return q * h.derivative(q) - h.entries(q)


def _printed(function: Printed, x: Formula) -> Formula | None:
    """The function of a formula, or None if it does more than a formula can, such as to compare numbers."""
    try:
        value = function(x)
    except (TypeError, AttributeError, ValueError):
        return None
    return value if isinstance(value, Formula) else None
