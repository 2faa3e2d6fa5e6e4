"""Moments: affine functions of the unknowns, whose entries may have names."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeAlias

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError, did_you_mean, listing
from divmin.expressions import (
    Affine,
    Array,
    Constant,
    Data,
    Diagonal,
    Features,
    LinearMap,
    Matrix,
    Ones,
    literal,
)
from divmin.functions import Box, ConvexSet
from divmin.language import inputs
from divmin.language.features import linear_map_of, require_no_dates
from divmin.language.parameters import features_parameter
from divmin.language.parts import Constraint, EntryLabels, Objective, Operand, Residual, united
from divmin.language.sources import Margins, Source, ValuesByName
from divmin.tables.aliases import PerEntry, RadiusLike
from divmin.tables.frames import as_pandas
from divmin.tables.labels import as_margins, by_label, has_labels

# What a moment is compared with: numbers, by position or by label, a table of margins, or a Parameter.
TargetLike: TypeAlias = PerEntry | pd.DataFrame | cp.Expression | Constant


@dataclass(frozen=True, eq=False)
class Moment(Residual, Operand):
    """Σ pᵢψ(tᵢ), or any other affine function of the unknowns. Compare it with a target for a constraint."""

    __hash__ = object.__hash__
    __iter__ = None

    def __repr__(self) -> str:
        return f"<moment {self.affine.formula}>"

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Objective):
            return other + self
        if not isinstance(other, Moment):
            return self._with(self.affine + Affine.of(self.target(other), self.affine.size))
        other = self.aligned(other)
        scalar = self.scalar and other.scalar
        return Moment(self.affine + other.affine, self.labels_or(other), scalar, united(self, other))

    __radd__ = __add__

    def __neg__(self) -> Moment:
        return self._with(-self.affine)

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, Moment | Objective):
            return self + -other
        return self._with(self.affine - Affine.of(self.target(other), self.affine.size))

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, factor: PerEntry | Constant) -> Moment:
        if isinstance(factor, Moment | Objective):
            raise ModelError("A product of two unknown quantities is not convex. Multiply by numbers only.")
        if isinstance(factor, Constant):
            return self._with(self.affine.through(Diagonal(factor, self.affine.size)))
        weights = self.per_entry(factor, "The factor")
        scale = Data("w", weights) if weights.shape else literal(weights)
        return self._with(self.affine.through(Diagonal(scale, self.affine.size)))

    __rmul__ = __mul__

    def __truediv__(self, divisor: PerEntry) -> Moment:
        if isinstance(divisor, Moment | Objective):
            raise ModelError("A ratio of two unknown quantities is not convex. Multiply out the denominator.")
        values = self.per_entry(divisor, "The divisor")
        inputs.require(values != 0, values, "The divisor", "Divide by a number other than 0.", self.labels)
        return self * (Data("w", values) if values.shape else literal(values)).reciprocal

    def __pow__(self, k: object) -> NoReturn:
        raise ModelError("A moment has no powers. For a penalty write dm.norm(moment - b) ** k.")

    def __rmatmul__(self, matrix: Any) -> Moment:
        """A @ p for a d × n matrix, or a scalar for a vector of length n."""
        if linear_map := linear_map_of(matrix):
            return self._through(linear_map)
        labels = tuple(matrix.index) if isinstance(matrix, pd.DataFrame) else None
        if isinstance(matrix, pd.Series) and self.labels is not None:
            matrix = self.per_entry(matrix, "The vector before @")
        elif isinstance(matrix, pd.DataFrame) and self.labels is not None:
            positions = pd.Series(np.arange(matrix.shape[1]), matrix.columns)
            matrix = matrix.iloc[:, self.per_entry(positions, "The matrix before @").astype(int)]
        A = inputs.numbers(matrix, "The matrix before @")
        if A.ndim not in (1, 2) or A.shape[-1] != self.affine.size or not A.shape[0]:
            hint = " Transpose it." if A.ndim == 2 and A.shape[0] == self.affine.size else ""
            raise ModelError(f"A @ p needs {self.affine.size:,} columns, but A has shape {A.shape}.{hint}")
        F = A.reshape(1, -1).T if A.ndim == 1 else A.T
        F = sparse.csr_array(F) if sparse.issparse(A) and A.ndim == 2 else F
        inputs.require_finite(F, "The transpose of the matrix before @", labels)
        linear = Features(Data("a", F), True) if A.ndim == 1 else Matrix(inputs.borrowed("A", F.T))
        return Moment(self.affine.through(linear), labels, A.ndim == 1, self.unknowns)

    def __matmul__(self, matrix: Any) -> Moment:
        if linear_map := linear_map_of(matrix):
            return self._through(linear_map.T)
        if isinstance(matrix, cp.Expression):
            rows = features_parameter(matrix, self.affine.size)
            return Moment(self.affine.through(rows.T), None, matrix.ndim == 1, self.unknowns)
        if isinstance(frame := as_pandas(matrix), pd.DataFrame) and frame is not matrix:
            return replace(self @ inputs.numbers(frame, "The matrix after @"), labels=tuple(frame.columns))
        return self.__rmatmul__(matrix.T if hasattr(matrix, "T") else np.transpose(matrix))

    def __getitem__(self, key: Any) -> Moment:
        """Some of the entries, by label or by position."""
        rows = self.positions(key)
        picked = np.atleast_1d(rows)
        choice = Matrix(Data("S", sparse.eye_array(self.affine.size, format="csr")[picked]))
        names = None if self.labels is None else tuple(self.labels[j] for j in picked)
        return Moment(self.affine.through(choice), names, not rows.shape, self.unknowns)

    def positions(self, key: Any) -> Array:
        """The entries that a key picks: labels, or anything by which NumPy indexes."""
        keys = key if isinstance(key, list) else [key]
        labels = self.labels
        try:
            if labels is not None and any(isinstance(k, str) for k in keys):
                position = {label: j for j, label in enumerate(labels)}
                key = [position[k] for k in keys] if isinstance(key, list) else position[key]
            rows = np.arange(self.affine.size)[key]
        except (KeyError, IndexError) as failure:
            hint = (
                f"There are {self.affine.size:,}." if labels is None else did_you_mean(failure.args[0], labels)
            )
            raise ModelError(f"There is no entry {key!r}. {hint}") from None
        if not rows.size:
            raise ModelError("The selection is empty. Choose at least one entry.")
        return rows

    def __eq__(self, target: Any) -> Constraint:  # type: ignore[override]
        return self._compared(target, below=True, above=True)

    def __le__(self, target: TargetLike | Moment) -> Constraint:
        return self._compared(target, below=True, above=False)

    def __ge__(self, target: TargetLike | Moment) -> Constraint:
        return self._compared(target, below=False, above=True)

    def __lt__(self, target: object) -> NoReturn:
        raise ModelError("A strict inequality has no minimiser on its edge. Write <= or >=.")

    __gt__ = __lt__

    def __ne__(self, target: object) -> NoReturn:
        raise ModelError("!= is not a convex constraint. Write ==, <= or >=.")

    def __abs__(self) -> AbsoluteResidual:
        return AbsoluteResidual(self.oriented)

    def within(self, region: ConvexSet) -> Constraint:
        return Constraint(self, region)

    @property
    def oriented(self) -> Moment:
        """b − m turned into m − b, so that a multiplier is ∂value/∂b however the residual is written."""
        backwards = self.affine.offset.summands and all(s.factor < 0 for s in self.affine.linear.summands)
        return -self if backwards else self

    def labels_or(self, other: Moment) -> EntryLabels:
        return other.labels if self.labels is None else self.labels

    def target(self, value: TargetLike, label: str = "b") -> Constant:
        """A target as a named constant."""
        if isinstance(value, Constant):
            return value
        size = self.affine.size
        return inputs.parameter(value, label, size, "The target") or Data(
            label, self.per_entry(value, "The target")
        )

    def as_prior(self, values: Array) -> Data:
        """The prior of a divergence of this moment, under the letter that it has in print."""
        return Data("q", values)

    def per_entry(self, value: Any, what: str, infinite: bool = False) -> Array:
        """One number, or one per feature. A dict or a Series is matched by label."""
        if has_labels(value) and isinstance(self.labels, tuple) and list(value.keys()) != list(self.labels):
            try:
                value = by_label(value, self.labels)
            except ModelError as refusal:
                raise ModelError(f"{what}: {refusal} To match by position, pass a plain array.") from None
        return inputs.vector(value, self.affine.size, what, self.labels, infinite)

    def _compared(self, target: Any, below: bool, above: bool) -> Constraint:
        """The constraint that the moment is ``below`` the target, ``above`` it, or both."""
        if isinstance(target, Objective | AbsoluteResidual):
            raise ModelError("A moment cannot be compared with a norm or a divergence. Bound that by a number.")
        if self.oriented is not self:
            return self.oriented._compared(_negated(target, self), below=above, above=below)
        binding = np.array(True)
        if not isinstance(target, Moment) and not inputs.parameter(target, "b", self.affine.size, "The target"):
            target = self.per_entry(target, "The target", infinite=True)
            # An entry of m ≤ ∞ or m ≥ −∞ says nothing. It stays in the moment, with no bound.
            is_idle = (target == (np.inf if below else -np.inf)) & (below != above)
            inputs.require(
                np.isfinite(target) | is_idle, target, "The target", "Nothing meets it.", self.labels
            )
            target = np.where(is_idle, 0, target)
            if is_idle.any():
                binding = ~is_idle
        lower, upper = np.where(binding & above, 0, -np.inf), np.where(binding & below, 0, np.inf)
        return (self - target).within(Box.between(lower, upper))

    def _with(self, affine: Affine) -> Moment:
        return Moment(affine, self.labels, self.scalar, self.unknowns)

    def _through(self, A: LinearMap) -> Moment:
        if A.shape[1] != self.affine.size:
            raise ModelError(f"The factor needs {A.shape[1]:,} entries on this side, not {self.affine.size:,}.")
        return Moment(self.affine.through(A), None, isinstance(A, Ones) and A.transposed, self.unknowns)

    def aligned(self, other: Moment) -> Moment:
        """The other moment, with its entries in the order of this one's labels."""
        if other.affine.size != self.affine.size:
            raise ModelError(
                f"Moments of {self.affine.size} and {other.affine.size} entries cannot be combined."
            )
        if self.labels is None or other.labels is None or self.scalar or other.scalar:
            return other
        mine, theirs = pd.Index(self.labels), pd.Index(other.labels)
        if mine.equals(theirs) or not mine.isin(theirs).any():
            return other
        if not (theirs.is_unique and mine.is_unique and mine.isin(theirs).all()):
            raise ModelError(
                f"The moments' features differ: {listing(mine.symmetric_difference(theirs, sort=False))}. "
                "Give both the same names, or names with none in common to match by position."
            )
        return replace(other[theirs.get_indexer(mine)], labels=self.labels)


@dataclass(frozen=True, eq=False, repr=False)
class ColumnMoment(Moment):
    """The moments of named columns. A target that names levels has them taken level by level.

    So codes may be stored as numbers, and a target that is indexed by two columns crosses them.
    """

    columns: ValuesByName = field(kw_only=True)
    source: Source = field(kw_only=True)

    def __sub__(self, other: Any) -> Any:
        return Moment.__sub__(*self._by_level_for(other))

    def __rsub__(self, other: Any) -> Any:
        return -(self - other)

    def _compared(self, target: Any, below: bool, above: bool) -> Constraint:
        moment, target = self._by_level_for(target)
        return Moment._compared(moment, target, below, above)

    def _by_level_for(self, target: Any) -> tuple[Moment, Any]:
        """The moment with the columns that the target names levels of taken by level, and the nested target."""
        target, named = as_margins(target, list(self.columns))
        margins = Margins(self.source, named)
        columns = margins.of(self.columns)
        require_no_dates(columns, "For a count of days, subtract a date. For a share of each, name the dates.")
        moment = self.unknowns[0].moment(margins, columns) if named else self  # type: ignore[attr-defined]
        return Moment(moment.affine, moment.labels, moment.scalar, moment.unknowns), target


@dataclass(frozen=True, eq=False)
class AbsoluteResidual(Operand):
    """abs(moment − b), which takes a radius for each feature."""

    residual: Moment

    def __le__(self, eps: RadiusLike | PerEntry) -> Constraint:
        radius = as_radius(eps, self.residual)
        return self.residual.within(Box(-radius, radius))

    def __ge__(self, eps: object) -> NoReturn:
        raise ModelError("Only abs(moment - b) <= eps is convex. For a penalty write dm.norm(moment - b, 1).")

    __lt__ = __gt__ = __eq__ = __add__ = __radd__ = __mul__ = __rmul__ = __pow__ = __ge__


def as_radius(eps: RadiusLike | PerEntry, residual: Moment | None = None) -> Constant:
    """A number ≥ 0 or a Parameter; with a residual, one for each of its entries will do too."""
    if isinstance(eps, Moment | Objective):
        raise ModelError("The radius ε depends on an unknown. Give a number or a cvxpy Parameter.")
    what = "The radius ε"
    radius = inputs.parameter(eps, "ε", residual.affine.size if residual else 1, what)
    if radius is None:
        values = residual.per_entry(eps, what, infinite=True) if residual else inputs.scalar(eps, what)
        radius = Data("ε", np.asarray(values))
    if not radius.is_parametric or radius.source.value is not None:
        labels = residual.labels if residual else None
        inputs.require(radius.value >= 0, radius.value, what, "Give a radius ≥ 0.", labels)
    return radius


def _negated(target: Any, moment: Moment) -> Any:
    plain = isinstance(target, Moment) or inputs.parameter(target, "b", moment.affine.size, "The target")
    return -target if plain else -moment.per_entry(target, "The target", infinite=True)
