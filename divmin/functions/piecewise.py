"""One separable function on some entries and another on the rest: zeros in a prior, and fixed weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from divmin.expressions import Array, Constant, Data, Formula, Indices, Relation, compared, literal, rebuild
from divmin.expressions.algebra import factors_of
from divmin.functions.base import Choice, Conic, Reason, Statement
from divmin.functions.boxes import Box, BoxSupport, indicator
from divmin.functions.calculus import Restricted
from divmin.functions.separable import Gibbs, Perspective, Separable


@dataclass(frozen=True, eq=False)
class Piecewise(Separable):
    """``first`` on the entries that the mask keeps and ``second`` on the others, where the prior is 0.

    The ``prior`` is given on the kept entries alone, as are all constants of the first function.
    """

    in_first: Array
    first: Separable
    second: Separable
    prior: Constant

    @cached_property
    def conjugate(self) -> Separable:
        return replace(self, first=self.first.conjugate, second=self.second.conjugate)

    @cached_property
    def domain(self) -> Box:
        boxes = self.first.domain, self.second.domain
        lower, upper = map(self._by_entry, *(box.ends for box in boxes))
        edges = map(partial(self._by_entry, kind=np.int8), *((box.lower_edge, box.upper_edge) for box in boxes))
        return Box.between(lower, upper, *edges)

    def _by_entry(self, first: Any, second: Any, kind: type = float) -> Any:
        """A value for each entry, or one number if both pieces have the same."""
        if not (getattr(first, "ndim", 0) or getattr(second, "ndim", 0)):
            # A look-up, as np.where is slow on a mask with no pattern.
            return first if first == second else np.array([second, first], kind)[self.in_first.view(np.uint8)]
        joined: Array = np.empty(self.in_first.size, kind)
        joined[self.in_first], joined[~self.in_first] = first, second
        return joined

    @property
    def is_smooth(self) -> bool:
        second = self.second
        is_linear = second.is_zero or isinstance(second, BoxSupport) and second.box.is_point
        return self.first.is_smooth and (second.is_smooth or is_linear)

    def is_differentiable_at(self, x: Array) -> bool:
        return all(f.is_differentiable_at(x[where]) for f, where in self._pieces)

    @property
    def unit(self) -> float | None:
        return self.first.unit

    @property
    def gibbs(self) -> Gibbs | None:
        inner, rest = self.first.gibbs, self.second
        if not (inner and inner.prior and isinstance(rest, Box) and rest.is_point and rest.lower.equals(0)):
            return None
        prior = np.zeros(self.in_first.size)
        prior[self.in_first] = inner.prior.value
        return inner._replace(prior=Data(inner.prior.formula.text, prior))

    @property
    def is_piecewise_linear(self) -> bool:
        return self.first.is_piecewise_linear and self.second.is_piecewise_linear

    @property
    def cancellation(self) -> Array | float:
        return self._joined(lambda f, _: f.cancellation)

    def values(self, x: Array) -> Array:
        return self._joined(lambda f, where: f.values(x[where]))

    def derivative(self, x: Array) -> Array:
        return self._joined(lambda f, where: f.derivative(x[where]))

    def gradient(self, x: Array) -> Array:
        return self._joined(lambda f, where: f.gradient(x[where]))

    def entries(self, x: Array) -> Array:
        return self._joined(lambda f, where: f.entries(x[where]))

    def second_derivative(self, x: Array) -> Array:
        return self._joined(lambda f, where: f.second_derivative(x[where]))

    def size(self, unit: Array) -> float:
        return self.first.size(unit[self.in_first])

    def times(self, factor: Constant) -> Separable:
        return self.each(lambda f, where: f.times(_part(factor, where)))

    def dilated(self, scale: Array) -> Separable | None:
        first, second = (f.dilated(scale[where] if np.ndim(scale) else scale) for f, where in self._pieces)
        return first and second and replace(self, first=first, second=second)

    def take(self, kept: Array) -> Self:
        first, second = self._of_each_piece(kept)
        return replace(
            self,
            in_first=self.in_first[kept],
            first=self.first.take(first),
            second=self.second.take(second),
            prior=_part(self.prior, first),
        )

    def _of_each_piece(self, chosen: Array | slice) -> tuple[Any, Any]:
        """A mask or a slice of all entries, as one of each piece's own entries."""
        if not isinstance(chosen, slice):
            return chosen[self.in_first], chosen[~self.in_first]
        start, stop, _ = chosen.indices(self.in_first.size)
        before, within = np.count_nonzero(self.in_first[:start]), np.count_nonzero(self.in_first[chosen])
        return slice(before, before + within), slice(start - before, stop - before - within)

    def each(self, change: Callable[[Separable, Array], Separable]) -> Self:
        return replace(
            self, first=change(self.first, self.in_first), second=change(self.second, ~self.in_first)
        )

    def conic_entries(self, x: cp.Expression) -> Conic:
        return self._conic(lambda f, places: f.conic_entries(x[places]))

    def conic_joint(self, x: cp.Expression, scale: cp.Expression) -> Conic:
        return self._conic(lambda f, places: f.conic_joint(x[places], scale[places]))

    def _conic(self, form: Callable[[Separable, Array], Conic]) -> Conic:
        values = []
        constraints: list[cp.Constraint] = []
        choices: list[Choice] = []
        for f, where in self._pieces:
            if where.any():
                entries = form(f, np.flatnonzero(where))
                values.append(sparse.eye_array(where.size, format="csc")[:, where] @ entries.expression)
                constraints += entries.constraints
                choices += entries.choices
        return Conic(sum(values[1:], values[0]), tuple(constraints), tuple(choices))

    def entry(self, x: Formula, at: Indices) -> Statement:
        return self._printed[0].entry(x, at)

    def slope_entry(self, x: Formula, at: Indices) -> Formula | None:
        """The first function's, where that gives the 0 that the second does at a prior of 0."""
        slope = self._printed[0].slope_entry(x, at) if self.second.is_zero else None
        factors = [] if slope is None else [base.text for base, k in factors_of(slope) if k > 0]
        return slope if self._prior_at(at).text in factors else None

    def interior_notation(self, *x: Formula) -> tuple[Relation, ...]:
        places = self._places(x[0].indices())
        pieces = zip(self._printed, places, strict=True)
        return tuple(each.by_entry.where(place) for f, place in pieces for each in f.interior_notation(*x))

    def reason(self, x: Formula, y: Formula) -> Reason:
        text = "Where {zero} the summand is its limit, which is linear or allows one value only. "
        slots = {"zero": self._places(x.indices())[1]}
        return Reason(text + "Each group of entries is conjugated apart:", slots, self._printed[:1])

    def cases(self, at: Indices) -> tuple[tuple[Separable, Relation | None], ...]:
        return tuple(zip(self._printed, self._places(at), strict=True))

    def _places(self, at: Indices) -> tuple[Relation, Relation]:
        return compared(self._prior_at(at), ">", 0), compared(self._prior_at(at), "=", 0)

    def _prior_at(self, at: Indices) -> Formula:
        return (_spread(self.in_first, self.prior) or self.prior).at(at)

    @cached_property
    def _printed(self) -> tuple[Separable, ...]:
        """The two functions with constants of the full length, so that one index serves them all."""
        return tuple(rebuild(f, partial(_spread, where)) for f, where in self._pieces)

    @property
    def _pieces(self) -> tuple[tuple[Separable, Array], ...]:
        return (self.first, self.in_first), (self.second, ~self.in_first)

    def _joined(self, values: Callable[[Separable, Array], Array | float]) -> Array:
        joined = np.empty(self.in_first.size)
        for f, where in zip((self.first, self.second), self._positions, strict=True):
            joined[where] = values(f, where)
        return joined

    @cached_property
    def _positions(self) -> tuple[Array, Array]:
        """Indexing by these is several times as fast as by a mask with no pattern."""
        return np.flatnonzero(self.in_first), np.flatnonzero(~self.in_first)


def csiszar(h: Separable, prior: Constant) -> Separable:
    """Σ qᵢ h(pᵢ/qᵢ). Where qᵢ = 0 the term is its limit h∞ pᵢ, the support function of dom h*."""
    positive = prior.value > 0
    if positive.all():
        return Perspective(h, prior)
    slopes = indicator(h.conjugate.domain)
    recession = (slopes if slopes.is_zero else Box(slopes.lower, slopes.upper)).conjugate
    part = _part(prior, np.flatnonzero(positive))
    return Piecewise(positive, Perspective(h, part), recession, part)


def restricted(h: Separable, box: Box) -> Separable:
    """h on the box, without the bounds that its domain implies already."""
    if isinstance(h, Piecewise):
        return h.each(lambda f, where: restricted(f, box.take(where)))
    if h.is_zero:
        return box
    (lower, upper), (least, most) = box.ends, h.domain.ends
    binding = Box(
        box.lower if np.any(lower > least) else literal(-np.inf),
        box.upper if np.any(upper < most) else literal(np.inf),
    )
    if binding.is_zero:
        return h
    if isinstance(h, Box):
        return Box(
            _tighter(h.lower, binding.lower, np.maximum, "l"),
            _tighter(h.upper, binding.upper, np.minimum, "u"),
        )
    return Restricted(h, binding)


def _tighter(a: Constant, b: Constant, choose: np.ufunc, label: str) -> Constant:
    value = choose(a.value, b.value)
    return next((end for end in (a, b) if np.all(end.value == value)), Data(label, value))


def _part(constant: Constant, where: Array) -> Constant:
    return constant if constant.is_scalar else Data(constant.formula.text, constant.value[where])


def _spread(where: Array, node: object) -> Data | None:
    """A constant of the chosen entries, with 0 on the others."""
    if not isinstance(node, Data) or node.is_scalar:
        return None
    values = np.zeros(where.size)
    values[where] = node.value
    return Data(node.label, values)
