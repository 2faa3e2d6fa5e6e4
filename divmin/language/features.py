"""The feature map ψ: fitted once on a support, and applied to any points."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array, LinearMap, dense, side_by_side
from divmin.kernels import Factor
from divmin.language.inputs import Borrowed, digest, require_finite
from divmin.language.sources import FeaturesLike, Source, Values, ValuesByName, levels_of
from divmin.language.support import Support
from divmin.tables.aliases import DenseOrSparse, Label
from divmin.tables.columns import Column, ColumnKind, Levels
from divmin.tables.labels import LevelLabel, lookup

# So many points from each end of the support are kept, to try a user's function on them again.
PROBED = 8
# The share of a feature's size by which it may differ there. Products of matrices round by their batch.
PROBE_TOLERANCE = 1e-6
# That size is the largest value on about this many points.
SIZED = 1000
DATES_AS_INPUTS = 'For a count of days, subtract a date and take .dt.days. For levels, use .astype("category").'


class Probe(NamedTuple):
    """A few points of the support, their features, and the scale on which those are compared."""

    points: Support
    values: Array
    sizes: Array


class FeatureMap:
    """ψ, with what it learnt from the support: which columns are numbers, and the levels of the others.

    Attributes:
        levels: for each named column its levels, or None for numbers. It is None if the features have no names.
        labels: the name of each feature, where a level's indicator is ``column=level``.
        scalar: whether ψ was given as one vector, so that its moment is one number.
    """

    def __init__(self, source: Source, values: Values) -> None:
        self.source = source.for_new_points()
        self.levels: dict[Label, tuple[str, ...] | None] | None = None
        self.labels: tuple[Label, ...] | None = None
        self._probes: list[Probe] = []
        self._kept: Array | None = None
        if (columns := columns_of(values)) is None:
            assert not isinstance(values, dict | Column)
            self.scalar = values.ndim == 1
            self.width = 1 if self.scalar else values.shape[1]
            return
        if not columns:
            raise ModelError("There are no features. Give at least one.")
        self.levels = {name: levels_of(v).names if _has_levels(v) else None for name, v in columns.items()}
        self.labels = _labels(self.levels)
        self.scalar = isinstance(values, Column) and not _has_levels(values)
        self.width = len(self.labels)

    @staticmethod
    def fitted(
        source: Source, support: Support, values: Values | None = None
    ) -> tuple[FeatureMap, DenseOrSparse]:
        """The map, and the matrix with a row ψᵢ for each point. ``values`` are the source's, if at hand."""
        values = source(support) if values is None else values
        psi = FeatureMap(source, values)
        matrix = psi.encoded(values, support)
        if matrix.shape[0] != support.size or not matrix.shape[1]:
            hint = " Transpose it, or write A @ p." if matrix.shape[1] == support.size else ""
            raise ModelError(
                f"The features have shape {matrix.shape}, but they need a row for each of the "
                f"{support.size:,} points and at least one column.{hint}"
            )
        require_finite(matrix, "The features", psi.labels, support.index)
        if source.runs_code and (count := min(PROBED, support.size // 2)):
            ends = np.arange(count), np.arange(support.size - count, support.size)
            sizes = dense(abs(matrix[:: 1 + support.size // SIZED]).max(axis=0)).ravel()
            for rows in ends:
                seen = dense(matrix[rows])
                psi._probes.append(Probe(support.take(rows), seen, np.maximum(sizes, abs(seen))))
        return psi, matrix

    def __call__(self, points: Support, unseen_allowed: bool = False) -> DenseOrSparse:
        """The matrix of any points. With ``unseen_allowed``, a new level has 0 for every indicator."""
        try:
            values = self.source(points)
        except ModelError:
            raise
        except (KeyError, AttributeError, IndexError, TypeError, ValueError) as failure:
            raise ModelError(
                f"A feature's function failed on the new points ({failure!r}). Give them in the form of the "
                "support, with every column that the features use."
            ) from failure
        self.require_pointwise()
        matrix = self.encoded(values, points, unseen_allowed)
        if matrix.shape != (points.size, self.width):
            hint = " One input alone is [x]." if matrix.shape == (self.width, 1) else ""
            raise ModelError(
                f"The model has {self.width} features, but these {points.size:,} inputs give the shape "
                f"{matrix.shape}.{hint}"
            )
        require_finite(matrix, "The features", self.labels, points.index)
        return matrix if self._kept is None else matrix[:, self._kept]

    def giving(self, columns: Array) -> FeatureMap:
        """The map that gives only these of the features."""
        narrower = copy(self)
        narrower._kept = columns
        return narrower

    def require_pointwise(self) -> None:
        """Refuses a function that gives a few points of the support other values than they had among all."""
        for probe in self._probes:
            try:
                again = dense(self.encoded(self.source(probe.points), probe.points))
            except Exception:  # It is the user's code, on points that it took before.
                again = np.zeros(0)
            room = PROBE_TOLERANCE * probe.sizes
            if again.shape != probe.values.shape or not np.all(abs(again - probe.values) <= room):
                raise ModelError(
                    "A feature's function no longer gives the values that it gave when it was declared. It "
                    "has changed, or it looks at other points than its own, as t - t.mean() does. Work out "
                    "such a mean beforehand, and use the number."
                )

    def encoded(self, values: Values, points: Support, unseen_allowed: bool = False) -> DenseOrSparse:
        """The source's values as a matrix: numbers as they are, and an indicator for each level."""
        columns = columns_of(values)
        if self.levels is None or columns is None:
            return as_matrix(values)
        if isinstance(values, Column) and len(self.levels) == 1:
            columns = dict.fromkeys(self.levels, values)
        blocks = []
        for name, known in self.levels.items():
            if name not in columns:
                raise ModelError(f"The new points have no column {name!r}. {did_you_mean(name, columns)}")
            if known is None:
                blocks.append(_numbers(columns[name])[:, None])
            else:
                blocks.append(_indicators(name, levels_of(columns[name]), known, points, unseen_allowed))
        return side_by_side(blocks)


@dataclass(frozen=True, eq=False)
class FeatureValues(Borrowed):
    """The matrix of a support, as a constant that knows the map that made it."""

    psi: FeatureMap = field(kw_only=True)

    @staticmethod
    def of(label: str, matrix: DenseOrSparse, psi: FeatureMap) -> FeatureValues:
        """A matrix that was joined from named columns is a copy, which nobody else can change."""
        return FeatureValues(label, matrix, digest=None if psi.levels else digest(matrix), psi=psi)


def linear_map_of(features: FeaturesLike) -> LinearMap | None:
    """Features that are a map already, with a notation of their own: a kernel's factor, or a model's."""
    made = features.features if isinstance(features, Factor) else features
    return made if isinstance(made, LinearMap) else None


def columns_of(values: Values) -> ValuesByName | None:
    if isinstance(values, Column):
        return {values.name: values}
    return values if isinstance(values, dict) else None


def require_no_dates(columns: ValuesByName, remedy: str) -> None:
    """Dates have no unit as a number, and are seldom meant as levels, so the user must choose."""
    for name, values in columns.items():
        if isinstance(values, Column) and values.kind is ColumnKind.DATE:
            raise ModelError(f"The feature {name!r} holds dates. {remedy}")


def _has_levels(values: Column | Levels | Array) -> bool:
    return isinstance(values, Levels) or (isinstance(values, Column) and values.holds_levels)


def _labels(levels: dict[Label, tuple[str, ...] | None]) -> tuple[Label, ...]:
    labels: dict[Label, None] = {}
    for name, names in levels.items():
        own = [name] if names is None else [LevelLabel(name, level) for level in names]
        for label in own:
            if label in labels:
                raise ModelError(f"Two features are named {label!r}. Drop or rename one.")
            labels[label] = None
    return tuple(labels)


def _numbers(values: Column | Levels | Array) -> Array:
    assert not isinstance(values, Levels)
    return values.numbers() if isinstance(values, Column) else values


def as_matrix(values: Any) -> DenseOrSparse:
    """The values as numbers by position, whatever their names."""
    if (columns := columns_of(values)) is not None:
        return np.column_stack([_numbers(each) for each in columns.values()])
    return values.reshape(-1, 1) if values.ndim == 1 else values


def _indicators(
    name: Label, found: Levels, known: tuple[str, ...], points: Support, unseen_allowed: bool
) -> sparse.csr_array:
    codes = found.codes if found.names == known else lookup(found.names, known)[found.codes]
    if (codes < 0).any() and not unseen_allowed:
        row = int(np.argmin(codes))
        level = found.names[found.codes[row]]
        raise ModelError(
            f"{name!r} has the level {level!r} in {points.place(row)}, but the features were fitted without "
            f"{name}={level}: no point of the support has it. {did_you_mean(level, known)} If it is real, "
            "merge it with another level, or leave its rows out."
        )
    entries = np.where(codes < 0, 0.0, found.scale), codes.clip(0), np.arange(codes.size + 1)
    return sparse.csr_array(entries, shape=(codes.size, len(known)))
