"""Norms of a residual. Bound one for a constraint, or add it or a power of it to the objective."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import cvxpy as cp
import numpy as np
import pandas as pd

from divmin.errors import ModelError, listing
from divmin.expressions import Array, Constant, Data, Derived, Matrix, dense, literal
from divmin.expressions.maps import Root
from divmin.expressions.roots import semidefinite_root
from divmin.functions import Ball, Box, Function, NormPower
from divmin.functions.generators.powers import power
from divmin.functions.norms import (
    Absolute,
    GroupNorm,
    Lp,
    MahalanobisNorm,
    Norm,
    Schatten,
    TopK,
    WeightedNorm,
)
from divmin.language import inputs
from divmin.language.moments import Moment, as_radius
from divmin.language.parts import Constraint, Objective, Part, numeric_factor
from divmin.tables.aliases import ByLabel, PerEntry, RadiusLike, TableLike


@dataclass(frozen=True)
class Raising:
    """x ↦ xᵏ, or the k-th root, of a constant. A proof encloses it, as its float is rounded."""

    k: float
    is_root: bool = False

    def __call__(self, x: Any) -> Any:
        exponent = 1 / self.k if self.is_root else self.k
        return power(x, exponent) if isinstance(x, cp.Expression) else x**exponent


@dataclass(frozen=True, eq=False, repr=False)
class Penalty(Objective):
    """A function of one residual r. In the objective, ``result[penalty]`` is the multiplier of r."""

    @property
    def key(self) -> object:
        return self.parts[0].key

    def __mul__(self, factor: Any) -> Objective:
        if isinstance(factor, Constant):
            return self._times(factor)
        if weight := inputs.parameter(factor, "λ", 1, "The factor"):
            if not factor.is_nonneg():
                raise ModelError("A Parameter that multiplies a penalty must be declared with nonneg=True.")
            return self._times(weight)
        c = numeric_factor(factor)
        return self._times(literal(c)) if c > 0 else super().__mul__(c)

    def _times(self, factor: Constant) -> Self:
        return self._with(self.parts[0].function.times(factor))

    def _with(self, function: Function) -> Self:
        return replace(self, parts=(replace(self.parts[0], function=function),))


@dataclass(frozen=True, eq=False, repr=False)
class Length(Penalty):
    """λ‖r‖ᵏ. Bounded by ε, it is the ball ‖r‖ ≤ (ε/λ)^(1/k)."""

    @staticmethod
    def measuring(residual: Moment, norm: Norm, root: Matrix | None = None, note: str = "") -> Length:
        """‖r‖, or ‖Rr‖ with a root R."""
        part = Part(NormPower(norm), residual.oriented, key=object(), root=root, note=note)
        return Length((part,), unknowns=residual.unknowns)

    def __pow__(self, k: float) -> Length:
        f, k = self._power, inputs.scalar(k, "The exponent")
        if f.k * k < 1:
            raise ModelError(f"A norm to the power {f.k * k:g} is not convex. Use an exponent ≥ 1.")
        is_plain = f.factor.equals(1) or (k == 2 and f.factor.is_literal)
        factor = f.factor * f.factor if is_plain else Derived(Raising(k), (f.factor,))
        return self._with(NormPower(f.norm, factor, f.k * k))

    def __le__(self, eps: RadiusLike) -> Constraint:
        f, radius = self._power, as_radius(eps)
        (part,) = self.parts
        if not f.factor.equals(1):
            radius = radius * f.factor.reciprocal
        if f.k != 1:
            radius = Derived(Raising(f.k, is_root=True), (radius,))
        return Constraint(part.residual, Ball(f.norm, radius), root=part.root, note=part.note)

    def __ge__(self, eps: object) -> Constraint:
        raise ModelError("A norm can only be bounded from above, with <=: anything else is not convex.")

    __lt__ = __gt__ = __eq__ = __ge__  # type: ignore[assignment]
    __hash__ = object.__hash__

    @property
    def _power(self) -> NormPower:
        assert isinstance(f := self.parts[0].function, NormPower)
        return f


def norm(residual: Moment, ord: float | str = 2, *, weights: PerEntry | None = None) -> Length:
    """‖w ∘ r‖ₚ = (Σ |wⱼrⱼ|ᵖ)^(1/p) for any p ≥ 1, with dual ‖φ/w‖ₚ′ where 1/p + 1/p′ = 1."""
    lp = Lp(inputs.order(ord))
    return _weighted(residual, Absolute() if _size(residual) == 1 else lp, weights)


def group_norm(
    residual: Moment,
    groups: Iterable[Any] | ByLabel,
    *,
    inner: float | str = 2,
    outer: float | str = 1,
    weights: PerEntry | None = None,
) -> Length:
    """The outer norm of the inner norms of disjoint groups. The dual norm takes the dual of each.

    ``groups`` lists the features of each group, by label or position, or gives each feature its group.
    """
    size = _size(residual)
    given = list(groups.values() if isinstance(groups, Mapping) else groups)
    if all(isinstance(group, Iterable) and not isinstance(group, str) for group in given):
        members = [residual.positions(list(group)) for group in given]
    elif len(given) == size:
        codes = pd.factorize(pd.Series(given), use_na_sentinel=False)[0]
        if isinstance(groups, Mapping | pd.Series):
            codes = residual.per_entry(dict(zip(groups.keys(), codes, strict=True)), "The grouping")
        members = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    else:
        raise ModelError(f"There are {len(given)} group labels for {size} features. Give one for each.")
    if (astray := np.flatnonzero(np.bincount(np.concatenate(members), minlength=size) != 1)).size:
        names = astray if residual.labels is None else [residual.labels[j] for j in astray]
        raise ModelError(f"Each feature must be in exactly one group, but not so: {listing(names)}.")
    within, across = Lp(inputs.order(inner)), Lp(inputs.order(outer))
    return _weighted(residual, GroupNorm(tuple(members), within, across), weights)


def mahalanobis_norm(residual: Moment, W: TableLike) -> Length:
    """√(rᵀWr) for W ⪰ 0, with dual √(φᵀW⁻¹φ). A singular W = RᵀR is handled as ‖Rr‖₂."""
    matrix, root = quadratic_form(W, residual)
    if len(root) == len(matrix):
        return Length.measuring(residual, MahalanobisNorm(Data("W", matrix)))
    return Length.measuring(residual, Lp(2), Root(Data("R", root), square=Data("W", matrix)))


def top_k_norm(residual: Moment, k: int) -> Length:
    """The sum of the k largest |rⱼ|, with dual max(‖φ‖∞, ‖φ‖₁/k)."""
    if not isinstance(k, int | np.integer) or not 1 <= k <= _size(residual):
        raise ModelError(
            f"k is {k!r}. Give a whole number from 1 to {_size(residual)}, the number of features."
        )
    return Length.measuring(residual, TopK(int(k)))


def nuclear_norm(residual: Moment, shape: tuple[int, int]) -> Length:
    """The sum of the singular values of r, read row by row as a matrix. Its dual is the spectral norm."""
    return Length.measuring(residual, Schatten(_shape(residual, shape), nuclear=True))


def spectral_norm(residual: Moment, shape: tuple[int, int]) -> Length:
    """The largest singular value of r, read row by row as a matrix. Its dual is the nuclear norm."""
    return Length.measuring(residual, Schatten(_shape(residual, shape), nuclear=False))


def hinge(residual: Moment) -> Penalty:
    """Σ max(rⱼ, 0): a constraint r ≤ 0 that may be broken at a price. With the factor C, it bounds |φ| by C."""
    _size(residual)
    oriented = residual.oriented
    part = Part(Box.between(0, 1).conjugate, oriented, key=object(), negated=oriented is not residual)
    return Penalty((part,), unknowns=residual.unknowns)


def quadratic_form(W: Any, residual: Moment) -> tuple[Array, Array]:
    """W, and a factor R with RᵀR = W that has a row for each unit of its rank."""
    size = _size(residual)
    if isinstance(W, pd.DataFrame) and residual.labels is not None:
        rows, columns = (residual.per_entry(pd.Series(range(len(a)), a), "W").astype(int) for a in W.axes)
        W = W.iloc[rows, columns]
    matrix = inputs.numbers(dense(W), "W")
    if matrix.shape != (size, size):
        raise ModelError(f"W has shape {matrix.shape}. Give a {size} × {size} matrix.")
    inputs.require_finite(matrix, "W", None)
    scale = np.sqrt(np.where(np.diag(matrix) == 0, 1, abs(np.diag(matrix))))
    unit = matrix / np.outer(scale, scale)
    if abs(unit - unit.T).max() > inputs.ASYMMETRY:
        raise ModelError("W is not symmetric. If only the form rᵀWr matters, pass (W + W.T) / 2.")
    matrix = matrix / 2 + matrix.T / 2
    if (root := semidefinite_root(matrix)) is None or not root.shape[0]:
        raise ModelError(
            "W has a negative eigenvalue or is zero, so it gives no norm. Make it positive definite."
        )
    return matrix, root.toarray()


def _size(residual: Moment) -> int:
    if not isinstance(residual, Moment):
        raise ModelError(f"A norm or a hinge takes a moment minus its target, not a {type(residual).__name__}.")
    return residual.affine.size


def _weighted(residual: Moment, plain: Norm, weights: PerEntry | None) -> Length:
    if weights is None:
        return Length.measuring(residual, plain)
    w = residual.per_entry(weights, "The weight")
    inputs.require(w > 0, w, "The weight", "Give a positive weight, or drop the feature.", residual.labels)
    return Length.measuring(residual, WeightedNorm(plain, Data("w", w)))


def _shape(residual: Moment, shape: tuple[int, int]) -> tuple[int, int]:
    if np.shape(shape) != (2,) or min(shape) < 1 or shape[0] * shape[1] != _size(residual):
        raise ModelError(f"{_size(residual)} features do not fill the shape {shape}. Give (rows, columns).")
    return int(shape[0]), int(shape[1])
