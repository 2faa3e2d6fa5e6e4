"""One distribution over the labels for each input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean
from divmin.language import inputs as checked
from divmin.language.features import Support, feature_map
from divmin.language.moments import Moment
from divmin.language.unknowns import Weights
from divmin.linear import Affine, Features, LabelSums, LinearMap, PerLabel
from divmin.symbols import ONE, Array, Data, Point


@dataclass(frozen=True, eq=False)
class Pairs(Support):
    """Every pair of an input and a label, with the label varying fastest."""

    inputs: Support = field(kw_only=True)
    labels: pd.Index = field(kw_only=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.inputs.size, len(self.labels)

    def per_point(self, value: Any, what: str, infinite: bool = False) -> Array:
        """A table of inputs by labels; or one number for all, for each label, for each input or each pair."""
        m, k = self.shape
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

    def indicators(self, observed: Any) -> Array:
        """1 at each input's observed label. A table of shares is taken as it is."""
        if np.ndim(observed) == 2:
            return self.per_point(observed, "The observed share")
        column = self.inputs.column(observed) if isinstance(observed, str) else observed
        if np.shape(column) != (self.inputs.size,):
            raise ModelError(f"Give one observed label for each of the {self.inputs.size:,} inputs.")
        column = self.inputs.aligned(column, "the observed labels")
        if np.any((codes := self.labels.get_indexer(column)) < 0):
            label = column.tolist()[row := int(codes.argmin())]
            raise ModelError(f"The label {label!r} in row {row} is unknown. {did_you_mean(label, self.labels)}")
        return (codes[:, None] == np.arange(len(self.labels))).ravel().astype(float)


class Conditional(Weights):
    """Weights p(y | x) ≥ 0 with Σ_y p(y | x) = 1 for each input x.

    The inputs are given as a support is. The labels are a count, or a sequence whose distinct values they are,
    sorted if any repeats. A divergence sums over all pairs (x, y). ``result[p]`` has a row for each input.
    """

    support: Pairs
    note = "Each i is a pair (k, y) of an input and a label."

    def __init__(self, inputs: Any, labels: Any, *, name: str = "p") -> None:
        rows, columns = inputs if isinstance(inputs, Support) else Support.of(inputs), distinct(labels)
        vars(self).update(rows=rows.size)
        super().__init__(Pairs(rows.size * len(columns), inputs=rows, labels=columns), ONE, 0, None, name)

    def expect(self, features: Any, *, observed: Any = None) -> Moment:
        """Σₖ Σ_y p(y | xₖ) ψ(xₖ, y), less Σₖ ψ(xₖ, yₖ) if the labels yₖ are ``observed``.

        Features with a row for each input, in any of the usual forms, stand for ψ(x, y) = ψ(x) ⊗ e_y: one
        moment for each feature and label. Any other ψ is an array of inputs × labels × features, a matrix
        with a row for each pair, or a callable ψ(x, y) that is vectorised over the pairs.
        """
        affine = self.affine
        if observed is not None:
            affine -= Affine.of(observed if isinstance(observed, Data) else self._observed(observed))
        linear, labels, scalar = self._map(features)
        return Moment(affine.through(linear.T), labels, scalar, (self,))

    def read(self, point: Point) -> Any:
        table, index = point[self.variable].reshape(self.support.shape), self.support.inputs.index
        if index is None and isinstance(self.support.labels, pd.RangeIndex):
            return table.copy()
        return pd.DataFrame(table, index, self.support.labels, copy=True)

    def describe(self, entries: Array) -> list[Any]:
        rows, columns = np.divmod(entries, len(self.support.labels))
        named = rows if (index := self.support.inputs.index) is None else index[rows]
        return list(zip(named.tolist(), self.support.labels[columns].tolist(), strict=True))

    def per_entry(self, value: Any, what: str, infinite: bool = False) -> Array:
        return self.support.per_point(value, what, infinite)

    @property
    def _sums(self) -> LabelSums:
        return LabelSums(self.rows, self.support.size)

    def _observed(self, labels: Any) -> Data:
        return Data("b", self.support.indicators(labels))

    def _map(self, features: Any) -> tuple[LinearMap, Any, bool]:
        pairs, (m, k) = self.support, self.support.shape
        if feature_map(features) is None and _takes_two(features):
            points, rows = pairs.inputs.points, np.repeat(np.arange(m), k)
            x = rows if points is None else points.take(rows, axis=0)
            x = x.reset_index(drop=True) if isinstance(x, pd.DataFrame | pd.Series) else x
            of_pairs, y = features, np.tile(pairs.labels.to_numpy(), m)
            return Support(m * k, x).map(lambda x: of_pairs(x, y))
        if isinstance(features, list | tuple) and not any(isinstance(item, str) for item in features):
            features = checked.numbers(features, "The features")
        shape: tuple[int, ...] = getattr(features, "shape", ())
        if len(shape) == 3:
            if shape[:2] != (m, k):
                raise ModelError(f"The features have shape {shape}. Give {m:,} inputs × {k} labels × features.")
            return Support(m * k).map(features.reshape(m * k, -1))
        if shape[:1] == (m * k,):
            return Support(m * k).map(features)
        linear, names, scalar = pairs.inputs.map(features)
        assert isinstance(linear, Features)
        if scalar:
            return PerLabel(linear, k), tuple(pairs.labels), False
        labels = names and tuple(f"{name} | {label}" for name in names for label in pairs.labels)
        return PerLabel(linear, k), labels, False


def distinct(labels: Any) -> pd.Index:
    """The set of labels, of which there must be two or more."""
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


def _takes_two(features: Any) -> bool:
    if not callable(features) or isinstance(features, np.ufunc):
        return getattr(features, "nin", 1) == 2
    kinds = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
    return sum(p.kind in kinds and p.default is p.empty for p in signature(features).parameters.values()) == 2
