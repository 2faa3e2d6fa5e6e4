"""One distribution over the labels for each input."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import (
    ONE,
    Affine,
    Array,
    Data,
    Diagonal,
    Features,
    LabelSums,
    LinearMap,
    Ones,
    PerLabel,
    Point,
)
from divmin.language import inputs as checked
from divmin.language.features import (
    DATES_AS_INPUTS,
    FeatureMap,
    FeatureValues,
    columns_of,
    linear_map_of,
    require_no_dates,
)
from divmin.language.moments import Moment
from divmin.language.sources import FeaturesLike, Source, UserFunction, Values, source_of
from divmin.language.support import Points, Support
from divmin.language.unknowns import Weights, factor_on
from divmin.tables.aliases import ColumnLike, Label, PerEntry, TableLike
from divmin.tables.frames import as_pandas
from divmin.tables.snapshots import Snapshot

# A count, or values whose distinct ones are the labels.
LabelSet: TypeAlias = int | ColumnLike | Set[Label]


class Pairs(Support):
    """Every pair of an input and a label, with the label varying fastest."""

    def __init__(self, inputs: Support, labels: pd.Index, rows: Array | None = None) -> None:
        """``rows`` picks some of the pairs."""
        self.inputs, self.labels = inputs, labels
        self._rows = rows
        super().__init__(inputs.size * len(labels) if rows is None else rows.size)

    def arguments(self) -> tuple[Points, Array]:
        """The x and the y of each pair."""
        rows, columns = np.divmod(self.points if self._rows is None else self._rows, len(self.labels))
        x = self.inputs.points.take(rows, axis=0)
        x = x.reset_index(drop=True) if isinstance(x, pd.DataFrame | pd.Series) else x
        return x, self.labels.to_numpy()[columns]

    def take(self, rows: Array) -> Pairs:
        return Pairs(self.inputs, self.labels, rows)

    def others(self, points: TableLike | Support) -> Pairs:
        return Pairs(self.inputs.others(points), self.labels)

    @property
    def shape(self) -> tuple[int, int]:
        return self.inputs.size, len(self.labels)

    def per_point(self, value: Any, what: str, infinite: bool = False) -> Array:
        """A table of inputs by labels; or one number for all, for each label, for each input or each pair."""
        m, k = self.shape
        if isinstance(frame := as_pandas(value), pd.DataFrame) and frame is not value:
            value = frame if self.inputs.index is None else frame.set_axis(self.inputs.index)
        if isinstance(value, pd.DataFrame):
            order = pd.Series(np.arange(value.shape[1]), value.columns)
            columns = checked.vector(order, k, what, self.labels).astype(int)
            value = np.column_stack([self.inputs.per_point(value.iloc[:, j], what, infinite) for j in columns])
        named = isinstance(value, Mapping | pd.Series) and pd.Index(value.keys()).isin(self.labels).all()
        if m == k and not named and np.shape(value) == (k,):
            raise ModelError(f"{what} could be one per input or one per label. Give a {m} × {k} table.")
        if isinstance(value, Mapping) or np.shape(value) == (k,):
            return np.tile(checked.vector(value, k, what, self.labels, infinite), m)
        if isinstance(value, str) or np.shape(value) == (m,):
            return np.repeat(self.inputs.per_point(value, what, infinite), k)
        if np.shape(value) not in ((), (m, k), (m * k,)):
            raise ModelError(
                f"{what} has shape {np.shape(value)}. Give a {m:,} × {k} table of inputs by labels."
            )
        return checked.vector(np.ravel(value) if np.ndim(value) else value, self.size, what, None, infinite)

    def indicators(self, observed: TableLike) -> Array:
        """1 at each input's observed label. A table of shares is taken as it is."""
        if np.ndim(observed) == 2:
            return self.per_point(observed, "The observed share")
        column = self.inputs.column(observed).values if isinstance(observed, str) else observed
        if np.shape(column) != (self.inputs.size,):
            raise ModelError(f"Give one observed label for each of the {self.inputs.size:,} inputs.")
        column = self.inputs.observed(column, "the observed labels")
        if np.any((codes := self.labels.get_indexer(column)) < 0):
            row = int(codes.argmin())
            label = column.tolist()[row]
            raise ModelError(f"The label {label!r} in row {row} is unknown. {did_you_mean(label, self.labels)}")
        return (codes[:, None] == np.arange(len(self.labels))).ravel().astype(float)


@dataclass(frozen=True, eq=False)
class OfPairs(Source):
    """A function ψ(x, y) that is vectorised over pairs."""

    function: Callable[[Any, Array], Any]

    def __call__(self, support: Support) -> Values:
        assert isinstance(support, Pairs)
        x, y = support.arguments()
        return UserFunction(lambda x: self.function(x, y))(Support(support.size, x))

    @property
    def runs_code(self) -> bool:
        return True


class Conditional(Weights):
    """Weights p(y | x) ≥ 0 with Σ_y p(y | x) = 1 for each input x.

    The inputs are given as a support is. The labels are a count, or a sequence whose distinct values they are,
    sorted if any repeats. A divergence sums over all pairs (x, y). ``result[p]`` has a row for each input.
    """

    support: Pairs
    note = "Each i is a pair (k, y) of an input and a label."

    def __init__(self, inputs: int | TableLike | Support, labels: LabelSet, *, name: str = "p") -> None:
        rows = inputs if isinstance(inputs, Support) else Support.of(inputs)
        vars(self).update(rows=rows.size)
        super().__init__(Pairs(rows, distinct(labels)), ONE, 0, None, name)

    def expect(
        self,
        features: FeaturesLike,
        *,
        observed: TableLike | Data | None = None,
        weights: PerEntry | None = None,
    ) -> Moment:
        """Σₖ Σ_y p(y | xₖ) ψ(xₖ, y), less Σₖ ψ(xₖ, yₖ) if the labels yₖ are ``observed``.

        Features with a row for each input, in any of the usual forms, stand for ψ(x, y) = ψ(x) ⊗ e_y: one
        moment for each feature and label. Any other ψ is an array of inputs × labels × features, a matrix
        with a row for each pair, or a callable ψ(x, y) that is vectorised over the pairs. ``weights`` multiply
        the term of each input.
        """
        affine = self.affine
        if observed is not None:
            affine -= Affine.of(observed if isinstance(observed, Data) else self._observed(observed))
        if weights is not None:
            each = np.broadcast_to(self.support.inputs.per_point(weights, "The weight"), self.rows)
            affine = affine.through(Diagonal(Data("ω", np.repeat(each, len(self.support.labels))), affine.size))
        linear, labels, scalar = self._map(features)
        return Moment(affine.through(linear.T), labels, scalar, (self,))

    def read(self, point: Point) -> Array | pd.DataFrame:
        table, index = point[self.variable].reshape(self.support.shape), self.support.inputs.index
        if index is None and isinstance(self.support.labels, pd.RangeIndex):
            return table.copy()
        return pd.DataFrame(table, index, self.support.labels, copy=True)

    def describe(self, entries: Array) -> list[Label]:
        rows, columns = np.divmod(entries, len(self.support.labels))
        named = rows if (index := self.support.inputs.index) is None else index[rows]
        return list(zip(named.tolist(), self.support.labels[columns].tolist(), strict=True))

    @property
    def _sums(self) -> LabelSums:
        return LabelSums(self.rows, self.support.size)

    def _observed(self, labels: TableLike) -> Data:
        return Data("b", self.support.indicators(labels))

    def _map(self, features: Any) -> tuple[LinearMap, tuple[Label, ...] | None, bool]:
        """The map with rows ψ(x, y), the names of its features, and whether its moment is one number."""
        pairs = self.support
        m, k = pairs.shape
        if linear_map_of(features) is None and _takes_two(features):
            return _features(pairs, OfPairs(Snapshot(features)))
        if isinstance(features, list | tuple) and not any(isinstance(item, str) for item in features):
            features = checked.numbers(features, "The features")
        shape: tuple[int, ...] = getattr(features, "shape", ())
        if len(shape) == 3:
            if shape[:2] != (m, k):
                raise ModelError(f"The features have shape {shape}. Give {m:,} inputs × {k} labels × features.")
            return _features(Support(m * k), features.reshape(m * k, -1))
        if shape[:1] == (m * k,):
            return _features(Support(m * k), features)
        linear, names, scalar = _features(pairs.inputs, features)
        assert isinstance(linear, Features)
        if scalar:
            return PerLabel(linear, k), tuple(pairs.labels), False
        labels = names and tuple(f"{name} | {label}" for name in names for label in pairs.labels)
        return PerLabel(linear, k), labels, False


def _features(support: Support, features: FeaturesLike) -> tuple[LinearMap, tuple[Label, ...] | None, bool]:
    """The map with rows ψᵢ, the names of the features, and whether they were given as one vector."""
    if linear := factor_on(support, features):
        return linear, None, isinstance(linear, Ones)
    source = source_of(features, support)
    values = source(support)
    require_no_dates(columns_of(values) or {}, DATES_AS_INPUTS)
    psi, matrix = FeatureMap.fitted(source, support, values)
    return Features(FeatureValues.of("ψ", matrix, psi)), psi.labels, psi.scalar


def distinct(given: LabelSet) -> pd.Index:
    """The set of labels, of which there must be two or more."""
    labels = as_pandas(given)
    if isinstance(labels, int | np.integer):
        index = pd.RangeIndex(max(labels, 0))
    elif isinstance(labels, str | Mapping) or np.ndim(labels) > 1 or not np.iterable(labels):
        raise ModelError("The labels must be a count or a flat sequence, such as ['cat', 'dog'].")
    else:
        index = pd.Index(
            list(labels) if isinstance(labels, set | frozenset | range) else np.asarray(labels, object)
        )
        if index.hasnans:
            raise ModelError(f"The label in row {index.isna().argmax()} is missing. Drop that row.")
        if isinstance(labels, set | frozenset) or not index.is_unique:
            index = pd.factorize(index, sort=True)[1]
        index = index.infer_objects()
    if len(index) < 2:
        raise ModelError(
            f"There must be at least two different labels, but there {'is one' if len(index) else 'are none'}."
        )
    return index


def _takes_two(features: FeaturesLike) -> bool:
    """Whether it is a function of two arguments, x and y."""
    if not callable(features) or isinstance(features, np.ufunc):
        return getattr(features, "nin", 1) == 2
    kinds = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
    return sum(p.kind in kinds and p.default is p.empty for p in signature(features).parameters.values()) == 2
