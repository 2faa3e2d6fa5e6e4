"""The unknowns: weights on a support, with or without a total, and plain vectors."""

from __future__ import annotations

from functools import cached_property
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from divmin.duality import Term
from divmin.errors import ModelError
from divmin.expressions import (
    ONE,
    Affine,
    Array,
    Constant,
    Data,
    Features,
    LinearMap,
    Ones,
    Point,
    RowSums,
    Shape,
    Variable,
    literal,
)
from divmin.functions import ORIGIN, Box
from divmin.language import inputs
from divmin.language.features import FeatureMap, FeatureValues, columns_of, linear_map_of
from divmin.language.moments import ColumnMoment, Moment
from divmin.language.parameters import features_parameter
from divmin.language.pointwise import Pointwise
from divmin.language.sources import FeaturesLike, Values, source_of
from divmin.language.support import LabelledValues, Support
from divmin.tables.aliases import DenseOrSparse, Label, PerEntry, TableLike

# A count of points, or the points themselves.
SupportLike: TypeAlias = int | TableLike | Support
# A bound on the weights, or None for no bound.
BoundLike: TypeAlias = PerEntry | Pointwise | None

# Bounds are refused at once if their sum misses the mass by more than this share. Nearer, the checker decides.
TOTAL_ROUNDING = 1e-12


class Weights(Moment):
    """A number for each point of a support, between bounds.

    Attributes:
        limits: the lower and the upper bound as they were given, with the way to new points.
        mass: what each row sums to, or None if the total is free.
        rows: the entries fall into this many runs of equal length, as a Conditional's do by input.
    """

    support: Support
    variable: Variable
    bounds: Box
    limits: tuple[Pointwise, Pointwise]
    mass: Constant | None
    rows: int = 1

    def __init__(
        self, support: SupportLike, mass: Constant | None, lower: BoundLike, upper: BoundLike, name: str
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ModelError(f"The name {name!r} is not text. Give a short name such as 'p'.")
        points = support if isinstance(support, Support) else Support.of(support)
        variable = Variable(name, points.size, self._shape_on(points))
        # A Moment is frozen, so its attributes are set directly.
        vars(self).update(support=points, variable=variable, mass=mass)
        low = Pointwise.of(-np.inf if lower is None else lower, points, "The lower bound", infinite=True)
        high = Pointwise.of(np.inf if upper is None else upper, points, "The upper bound", infinite=True)
        vars(self).update(limits=(low, high), bounds=self._bounds(low.values, high.values))
        super().__init__(Affine.of(variable), points.index, False, (self,))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.variable.label} of {self.support.size:,} entries>"

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        bounds = Term.of(self.bounds, self.affine, "ν", shape=self.variable.shape)
        if self.mass is None:
            return (bounds,)
        total = self.affine.through(self._sums) - Affine.of(self.mass, self.rows)
        return bounds, Term.of(ORIGIN, total, "Λ", sign=1)

    def read(self, point: Point) -> LabelledValues:
        return self.support.labelled(point[self.variable], self.variable.label)

    def describe(self, entries: Array) -> list[Label]:
        return (entries if self.support.index is None else self.support.index[entries]).tolist()

    def per_entry(self, value: PerEntry, what: str, infinite: bool = False) -> Array:
        return self.support.per_point(value, what, infinite)

    def moment(self, features: FeaturesLike, values: Values | None = None) -> Moment:
        """Σ pᵢψ(tᵢ). If the features are a source, its ``values`` on the support may come with it."""
        if isinstance(features, cp.Expression):
            rows = features_parameter(features, self.support.size)
            return Moment(self.affine.through(rows.T), None, features.ndim == 1, (self,))
        if linear := factor_on(self.support, features):
            return Moment(self.affine.through(linear.T), None, isinstance(linear, Ones), (self,))
        source = source_of(features, self.support)
        values = source(self.support) if values is None else values
        psi, matrix = FeatureMap.fitted(source, self.support, values)
        affine = self.summed(psi, matrix)
        if (columns := columns_of(values)) is None:
            return Moment(affine, None, psi.scalar, (self,))
        return ColumnMoment(affine, psi.labels, psi.scalar, (self,), columns=columns, source=psi.source)

    def summed(self, psi: FeatureMap, matrix: DenseOrSparse, label: str = "ψ") -> Affine:
        """Σ pᵢψ(tᵢ), for the matrix of the map on this support."""
        return self.affine.through(Features(FeatureValues.of(label, matrix, psi)).T)

    def _shape_on(self, points: Support) -> Shape | None:
        """The shape of the variable, if it is not a list."""
        return None

    @property
    def _sums(self) -> RowSums:
        return RowSums(self.rows, self.support.size)

    def _bounds(self, low: Array, high: Array) -> Box:
        ordered = (low <= high) & (low < np.inf) & (high > -np.inf)
        inputs.require(ordered, low, "The lower bound", "Keep it below the upper bound.", self.support.index)
        if self.mass is not None:
            mass = float(self.mass.value)
            least, most = self._sums(low).max(), self._sums(high).min()
            if least > mass + TOTAL_ROUNDING * abs(mass) or most < mass - TOTAL_ROUNDING * abs(mass):
                raise ModelError(
                    f"The bounds allow totals from {least:g} to {most:g}, but p must sum to {mass:g}. "
                    "Widen the bounds; they apply to the weights themselves, not to their ratio to the prior."
                )
        return Box(
            Data("l", low) if low.shape else literal(low), Data("u", high) if high.shape else literal(high)
        )


def factor_on(support: Support, features: FeaturesLike) -> LinearMap | None:
    """Features that are a linear map already, once it is seen to have a row for each point."""
    if (linear := linear_map_of(features)) and linear.shape[0] != support.size:
        raise ModelError(
            f"The factor has {linear.shape[0]:,} rows, but there are {support.size:,} points. Factor it anew."
        )
    return linear


class Distribution(Weights):
    """Weights p with Σ pᵢ = 1 and lower ≤ p ≤ upper.

    The support is a count, a sequence, an array, or a DataFrame with a row for each point.
    """

    def __init__(
        self, support: SupportLike, *, lower: BoundLike = 0, upper: BoundLike = None, name: str = "p"
    ) -> None:
        super().__init__(support, ONE, lower, upper, name)

    def expect(self, features: FeaturesLike) -> Moment:
        """Σ pᵢψ(tᵢ), for ψ as an array, a DataFrame, column names, a dict or a vectorised callable."""
        return self.moment(features)


class Measure(Weights):
    """Weights p with lower ≤ p ≤ upper and Σ pᵢ = mass, or with any total if the mass is None."""

    def __init__(
        self,
        support: SupportLike,
        *,
        mass: float | None = None,
        lower: BoundLike = 0,
        upper: BoundLike = None,
        name: str = "p",
    ) -> None:
        if mass is not None and (mass := inputs.scalar(mass, "The mass")) <= 0:
            raise ModelError(f"The mass is {mass:g}. Give a positive total, or None to leave it free.")
        super().__init__(support, None if mass is None else Data("M", np.array(mass)), lower, upper, name)

    def total(self, features: FeaturesLike) -> Moment:
        """Σ pᵢψ(tᵢ), for ψ as an array, a DataFrame, column names, a dict or a vectorised callable."""
        return self.moment(features)


class Vector(Weights):
    """Any x ∈ ℝⁿ. Its moments are written A @ x."""

    def __init__(self, n: int, *, name: str = "x") -> None:
        if not isinstance(n, int | np.integer):
            raise ModelError(f"The length of a Vector is {n!r}. Give a whole number.")
        super().__init__(n, None, None, None, name)
