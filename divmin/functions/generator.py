"""Convex functions of one real variable, and the Bregman divergences that they generate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from divmin.expressions import Array, Constant, Data, Derived, Math, formula, literal
from divmin.functions.base import Conic, Statement
from divmin.functions.boxes import EVERYTHING, Box, Edge
from divmin.functions.separable import Gibbs, Separable

Elementwise = Callable[[Array], Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Generator(Separable):
    """Σ h(xᵢ), given by h, h′, h″ and a cvxpy form whose atoms imply every steep or open edge.

    Attributes:
        text: h({x}) as a template, which may also use {negated} for −x, and the ``numbers``.
        ratio_text, ratio_form: q h(p/q), where there is a better way to write it.
        joint_form: q h(p/q) in a form that cvxpy knows to be convex in p and q together.
        slope_text: h′({a}).
        bregman_text, bregman_dual_text: the Bregman divergence of {p} from {q}, and its conjugate at {s}.
        degree: k, if h(σx) is σᵏ h(x) plus an affine function, which is 0 if it ``is_homogeneous``.
        exponential: set if h is t log t, or that plus 1 − t.
    """

    text: str
    value: Elementwise
    slope: Elementwise
    curvature: Elementwise
    form: Callable[[cp.Expression], cp.Expression] | None = None
    interval: Box = EVERYTHING
    smooth: bool = True
    even: bool = False
    numbers: Mapping[str, float] = field(default_factory=dict)
    ratio_text: str | None = None
    ratio_form: Callable[[cp.Expression, cp.Expression], cp.Expression] | None = None
    joint_form: Callable[[cp.Expression, cp.Expression], Conic] | None = None
    slope_text: str = "h′({a})"
    bregman_text: str | None = None
    bregman_dual_text: str | None = None
    degree: float | None = None
    is_homogeneous: bool = False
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

    def values(self, x: Array) -> Array:
        return self.value(self.interval.retract(x))

    def derivative(self, x: Array) -> Array:
        return self.slope(self.interval.retract(x))

    def second_derivative(self, x: Array) -> Array:
        return self.curvature(self.interval.retract(x))

    def size(self, unit: Array) -> float:
        x = self.interval.centre(unit)
        with np.errstate(all="ignore"):
            return float(np.sum(self.second_derivative(x) * self.interval.room(x).clip(max=unit) ** 2))

    def dilated(self, scale: Array) -> Separable | None:
        return self.times(literal(scale**self.degree)) if self.is_homogeneous and self.degree else None

    def conic_entries(self, x: cp.Expression) -> Conic:
        assert self.form, "a generator without a form gives its own conic entries"
        return Conic(self.form(x), self._soft_bounds(x, 1))

    def conic_perspective(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        if self.ratio_form is None:
            return super().conic_perspective(x, scale)
        return Conic(self.ratio_form(x, scale), self._soft_bounds(x, scale))

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        return self.joint_form(x, scale) if self.joint_form else super().conic_joint(x, scale)

    def entry(self, x: Math) -> Statement:
        return Statement(
            formula(self.text, x=x, negated=(-x).positives_first, **self.numbers),
            self.interval.entry(x).conditions,
        )

    def entry_perspective(self, x: Math, scale: Math) -> Statement:
        if self.ratio_text is None:
            return super().entry_perspective(x, scale)
        return Statement(formula(self.ratio_text, p=x, q=scale, negated=(-x).positives_first, **self.numbers))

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
        return Derived(self.h.slope_text, self.h.derivative, (self.prior,), self.h.numbers)

    @cached_property
    def level(self) -> Constant:
        """h*(h′(q)) = q h′(q) − h(q)."""
        return Data("level", self.prior.value * self.tilt.value - self.h.entries(self.prior.value))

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

    def entry(self, x: Math) -> Statement:
        inner, q = self.h.entry(x), self.prior.entry
        if self.h.bregman_text:
            return inner._replace(value=formula(self.h.bregman_text, p=x, q=q, **self.h.numbers))
        level = formula("h({q})", q=q) if inner.variables else self.h.entry(q).value
        return inner._replace(value=inner.value - level - self.tilt.entry * (x - q))


@dataclass(frozen=True, eq=False)
class BregmanConjugate(Separable):
    """Σ h*(sᵢ + h′(qᵢ)) − h*(h′(qᵢ)): a tilt of h is a shift of h*."""

    divergence: Bregman

    @property
    def conjugate(self) -> Separable:
        return self.divergence

    @cached_property
    def domain(self) -> Box:
        inner, tilt = self._h_star.domain, self.divergence.tilt.value
        if inner.is_zero:
            return inner
        lower, upper = inner.ends
        return Box.between(lower - tilt, upper - tilt, inner.lower_edge, inner.upper_edge)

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

    def entry(self, x: Math) -> Statement:
        h, q, tilt = self.divergence.h, self.divergence.prior.entry, self.divergence.tilt.entry
        inner = self._h_star.entry(x + tilt)
        if h.bregman_dual_text:
            return inner._replace(value=formula(h.bregman_dual_text, s=x, q=q, **h.numbers))
        level = formula("h*({t})", t=tilt) if inner.variables else self._h_star.entry(tilt).value
        return inner._replace(value=inner.value - level)

    @property
    def _h_star(self) -> Generator:
        return self.divergence.h.conjugate
