"""Sums of functions of one entry each, with their multiples and perspectives, which are conjugate."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cvxpy as cp
import numpy as np

from divmin.expressions import (
    Array,
    Constant,
    Data,
    Formula,
    Indices,
    Relation,
    family,
    literal,
    rebuild,
    total,
)
from divmin.expressions.phrases import call
from divmin.expressions.rearranging import cleared, scaled_inside, shortest
from divmin.functions.base import H_STAR, Conic, Function, H, Link, Reason, Statement
from divmin.functions.bounds import BoxSet
from divmin.functions.cases import summed_by_cases
from divmin.functions.perspective import perspective


class Gibbs(NamedTuple):
    """Says that f(p) = κ Σ p log(p/q), less κ Σ (p − q) if ``generalised``. No q means q = 1."""

    temperature: Constant
    prior: Constant | None
    generalised: bool


class Separable(Function):
    """f(x) = Σ hᵢ(xᵢ). Subclasses give hᵢ, hᵢ′ and hᵢ″ for arguments within the domain."""

    @abstractmethod
    def values(self, x: Array) -> Array: ...

    @abstractmethod
    def derivative(self, x: Array) -> Array: ...

    @abstractmethod
    def second_derivative(self, x: Array) -> Array: ...

    @abstractmethod
    def conic_entries(self, x: cp.Expression) -> Conic: ...

    @abstractmethod
    def entry(self, x: Formula, at: Indices) -> Statement:
        """The formula of hᵢ(x), for the i with these indices."""

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        """The formula of hᵢ′(x), if hᵢ is smooth and it has one."""
        return None

    @property
    @abstractmethod
    def conjugate(self) -> Separable: ...

    @property
    @abstractmethod
    def domain(self) -> BoxSet: ...

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether its epigraph is a polyhedron."""
        return False

    @property
    def cancellation(self) -> Array | float:
        """The size of the terms that cancel in each hᵢ and hᵢ* where those are near 0, as a divergence's do."""
        return 0.0

    def entries(self, x: Array) -> Array:
        """hᵢ(xᵢ), which is +∞ outside the domain."""
        with np.errstate(all="ignore"):
            return self.domain.extended(self.values(x), x, np.inf, np.inf)

    def gradient(self, x: Array) -> Array:
        """A subgradient, continued as ∓∞ below and above the domain."""
        with np.errstate(all="ignore"):
            return self.domain.extended(self.derivative(x), x, -np.inf, np.inf)

    def __call__(self, x: Array) -> float:
        return float(self.entries(x).sum())

    def link(self, s: Array) -> Link:
        with np.errstate(all="ignore"):
            return Link(self(s), self.gradient(s), self.second_derivative(s))

    def derivatives(self, x: Array) -> tuple[Array, Array] | None:
        if not self.is_differentiable_at(x):
            return None
        with np.errstate(all="ignore"):
            return self.derivative(x), np.diag(self.second_derivative(x))

    def is_differentiable_at(self, x: Array) -> bool:
        return self.is_smooth and bool(np.all(self.domain.interior_radius(x) > 0))

    def conic(self, *x: cp.Expression) -> Conic:
        entries = self.conic_entries(*x)
        return entries._replace(expression=cp.sum(entries.expression))

    def conic_perspective(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        """The entries scale · hᵢ(xᵢ/scale), for a positive constant scale."""
        entries = self.conic_entries(x / scale)
        return entries._replace(expression=cp.multiply(scale, entries.expression))

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        """The same entries, convex in x and a variable scale together."""
        return perspective(self.conic_entries, x, scale)

    def notation(self, *x: Formula) -> Statement:
        at = x[0].indices()
        return summed_by_cases(self.cases(at), at, lambda h: h.entry(x[0].at(*at), at))

    def gradient_notation(self, *x: Formula) -> Formula | None:
        at = x[0].indices()
        slope = self.slope_entry(x[0].at(*at), at)
        return None if slope is None else family(at, slope)

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        conditions, box = self.notation(*x).conditions, self.domain
        is_steep = np.any(box.lower_edge + box.upper_edge > 0)
        return tuple(each.strict for each in conditions) if is_steep else conditions

    def cases(self, at: Indices) -> tuple[tuple[Separable, Relation | None], ...]:
        """The functions whose ``entry`` serves a group of entries, each with what marks out its group."""
        return ((self, None),)

    def entry_perspective(self, x: Formula, scale: Formula, at: Indices) -> Statement:
        """The formula of scale · hᵢ(x/scale). The caller states the domain."""
        inner = self.entry(x / scale, at)
        termwise = total(scale * term for term in inner.value.terms)
        value = shortest(scale * inner.value, termwise, scaled_inside(scale, inner.value))
        return inner._replace(value=cleared(value, scale))

    def times(self, factor: Constant) -> Separable:
        """Σ wᵢ hᵢ(xᵢ), for w > 0."""
        return self if factor.equals(1) else Weighted(self, factor)

    def dilated(self, scale: Array) -> Separable | None:
        return None

    def take(self, kept: Array) -> Self:
        """The function of the entries that the mask keeps."""

        def part(node: object) -> Data | Separable | None:
            if isinstance(node, Data) and not node.is_scalar:
                return node.take(kept)
            return node.take(kept) if node is not self and isinstance(node, Separable) else None

        return rebuild(self, part)

    @property
    def gibbs(self) -> Gibbs | None:
        return None

    @property
    def square_weight(self) -> Constant | None:
        """w, if hᵢ(x) = wᵢx²."""
        return None


@dataclass(frozen=True, eq=False)
class Weighted(Separable):
    """Σ wᵢ h(xᵢ) for w > 0, with conjugate Σ wᵢ h*(sᵢ/wᵢ)."""

    h: Separable
    weights: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return Perspective(self.h.conjugate, self.weights)

    @property
    def domain(self) -> BoxSet:
        return self.h.domain

    @property
    def is_smooth(self) -> bool:
        return self.h.is_smooth

    @property
    def is_even(self) -> bool:
        return self.h.is_even

    @property
    def unit(self) -> float | None:
        return self.h.unit

    @property
    def gibbs(self) -> Gibbs | None:
        inner = self.h.gibbs if self.weights.is_scalar else None
        return inner and inner._replace(temperature=inner.temperature * self.weights)

    @property
    def is_piecewise_linear(self) -> bool:
        return self.h.is_piecewise_linear

    @property
    def cancellation(self) -> Array | float:
        return self.weights.value * self.h.cancellation

    def values(self, x: Array) -> Array:
        return self.weights.value * self.h.values(x)

    def derivative(self, x: Array) -> Array:
        return self.weights.value * self.h.derivative(x)

    def second_derivative(self, x: Array) -> Array:
        return self.weights.value * self.h.second_derivative(x)

    def size(self, unit: Array) -> float:
        return float(np.mean(self.weights.value)) * self.h.size(unit)

    def times(self, factor: Constant) -> Separable:
        return self.h.times(factor * self.weights)

    def dilated(self, scale: Array) -> Separable | None:
        inner = self.h.dilated(scale)
        return inner and inner.times(self.weights)

    def conic_entries(self, x: cp.Expression) -> Conic:
        inner = self.h.conic_entries(x)
        return inner._replace(expression=cp.multiply(self.weights.nonnegative, inner.expression))

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        inner = self.h.conic_joint(x, scale)
        return inner._replace(expression=cp.multiply(self.weights.nonnegative, inner.expression))

    def entry(self, x: Formula, at: Indices) -> Statement:
        inner = self.h.entry(x, at)
        return inner._replace(value=self.weights.at(at) * inner.value)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        inner = self.h.slope_entry(x, at)
        return None if inner is None else self.weights.at(at) * inner

    def reason(self, x: Formula, y: Formula) -> Reason:
        at = x.indices()
        w = self.weights.at(at)
        slots = {"f": w * call(H, x.at(*at)), "h": H, "conjugate": w * call(H_STAR, y.entry(at) / w)}
        return Reason("A multiple {f} of a function {h} has the conjugate {conjugate}:", slots, (self.h,))

    @property
    def square_weight(self) -> Constant | None:
        inner = self.h.square_weight
        return inner and inner * self.weights

    def entry_perspective(self, x: Formula, scale: Formula, at: Indices) -> Statement:
        inner = self.h.entry_perspective(x, scale, at)
        return inner._replace(value=self.weights.at(at) * inner.value)


@dataclass(frozen=True, eq=False)
class Perspective(Separable):
    """Σ qᵢ h(xᵢ/qᵢ) for q > 0, with conjugate Σ qᵢ h*(sᵢ). A Csiszár divergence is one."""

    h: Separable
    scale: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return Weighted(self.h.conjugate, self.scale)

    @cached_property
    def domain(self) -> BoxSet:
        return self.h.domain.stretched(self.scale)

    @property
    def is_smooth(self) -> bool:
        return self.h.is_smooth

    @property
    def is_even(self) -> bool:
        return self.h.is_even

    @property
    def unit(self) -> float:
        return float(np.mean(self.scale.value))

    @property
    def gibbs(self) -> Gibbs | None:
        inner = self.h.gibbs
        return inner._replace(prior=self.scale) if inner and inner.prior is None else None

    @property
    def is_piecewise_linear(self) -> bool:
        return self.h.is_piecewise_linear

    @property
    def cancellation(self) -> Array | float:
        return self.scale.value

    def values(self, x: Array) -> Array:
        return self.scale.value * self.h.values(x / self.scale.value)

    def derivative(self, x: Array) -> Array:
        return self.h.derivative(x / self.scale.value)

    def second_derivative(self, x: Array) -> Array:
        return self.h.second_derivative(x / self.scale.value) / self.scale.value

    def size(self, unit: Array) -> float:
        return float(min(unit.sum(), self.unit * unit.size))

    def dilated(self, scale: Array) -> Separable:
        return Perspective(self.h, Data("q", self.scale.value / scale)).times(literal(scale))

    def conic_entries(self, x: cp.Expression) -> Conic:
        return self.h.conic_perspective(x, self.scale.nonnegative)

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        return self.h.conic_joint(x, cp.multiply(self.scale.nonnegative, scale))

    def entry_perspective(self, x: Formula, scale: Formula, at: Indices) -> Statement:
        return self.h.entry_perspective(x, scale * self.scale.at(at), at)

    def entry(self, x: Formula, at: Indices) -> Statement:
        inner = self.h.entry_perspective(x, self.scale.at(at), at)
        if inner.variables or self.h.domain.is_zero:
            return inner
        return inner._replace(conditions=self.domain.entry_conditions(x, at))

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        return self.h.slope_entry(x / self.scale.at(at), at)

    def reason(self, x: Formula, y: Formula) -> Reason:
        at = x.indices()
        q = self.scale.at(at)
        slots = {"f": q * call(H, x.at(*at) / q), "h": H, "conjugate": q * call(H_STAR, y.entry(at))}
        return Reason("The perspective {f} of a function {h} has the conjugate {conjugate}:", slots, (self.h,))

    @property
    def square_weight(self) -> Constant | None:
        inner = self.h.square_weight
        return inner and inner * self.scale.reciprocal
