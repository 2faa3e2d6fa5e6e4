"""The feature map ψ, from each of the ways in which a user may give it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError, did_you_mean
from divmin.kernels import Factor
from divmin.language.inputs import numbers, require_finite, vector
from divmin.linear import Features, LinearMap, Ones, side_by_side
from divmin.symbols import Array, Data


class Table(NamedTuple):
    """The n × d matrix with rows ψᵢ. ``scalar`` is set if it was given as one vector."""

    matrix: Any
    labels: tuple[Any, ...] | None
    scalar: bool = False


def feature_map(features: Any) -> LinearMap | None:
    """Features that are a map already, with a notation of their own: a kernel's factor, or a model's."""
    made = features._features if isinstance(features, Factor) else features
    return made if isinstance(made, LinearMap) else None


def are_columns(values: Any, size: int) -> bool:
    """Whether a function of the points gave a list of features, some of which may be constant, as in [1, t]."""
    return isinstance(values, list | tuple) and {np.shape(v) for v in values} - {()} == {(size,)}


@dataclass(frozen=True, eq=False)
class Support:
    """The points that carry the weights, and their labels if they have any."""

    size: int
    points: Any = None
    index: pd.Index | None = None

    @staticmethod
    def of(support: Any) -> Support:
        if isinstance(support, int | np.integer) and not isinstance(support, bool):
            made = Support(int(support))
        elif isinstance(support, pd.DataFrame | pd.Series):
            made = Support(len(support), support.copy(deep=support.size < 2_000_000), support.index)
        elif isinstance(support, str | Mapping | set | frozenset) or not np.iterable(support):
            raise ModelError(
                f"The support is a {type(support).__name__}. Give a count, a sequence, an array or a DataFrame."
            )
        else:
            points = np.asarray(support if isinstance(support, np.ndarray) else list(support))
            named = points.ndim == 1 and points.dtype.kind in "OUS"
            made = Support(len(points), points, pd.Index(points) if named else None)
        if made.size < 1:
            raise ModelError("The support is empty. Give at least one point.")
        return made

    def column(self, name: Any) -> pd.Series:
        if not isinstance(self.points, pd.DataFrame):
            raise ModelError(
                f"{name!r} names a column, but the support has none. Make the support a DataFrame."
            )
        if name not in self.points.columns:
            raise ModelError(f"The support has no column {name!r}. {did_you_mean(name, self.points.columns)}")
        if isinstance(column := self.points[name], pd.DataFrame):
            raise ModelError(f"The support has two columns named {name!r}. Rename one.")
        return column

    def per_point(self, value: Any, what: str, infinite: bool = False) -> Array:
        """A number, a number for each point, or the name of a column that holds them."""
        if isinstance(value, str):
            value, what = self.column(value), f"{what} {value!r}"
        labels = self.index
        if labels is None and isinstance(value, Mapping) and np.ndim(self.points) == 1:
            labels = pd.Index(self.points)
        return vector(value, self.size, what, labels, infinite)

    def labelled(self, values: Array, name: str) -> Any:
        return values.copy() if self.index is None else pd.Series(values, self.index, name=name, copy=True)

    def map(self, features: Any) -> tuple[LinearMap, Any, bool]:
        """The map with rows ψᵢ, the names of the features, and whether they were given as one vector."""
        if (made := feature_map(features)) is None:
            matrix, labels, scalar = self.features(features)
            return Features(Data("ψ", matrix)), labels, scalar
        if made.shape[0] != self.size:
            raise ModelError(
                f"The factor has {made.shape[0]:,} rows, but there are {self.size:,} points. Factor it anew."
            )
        return made, None, isinstance(made, Ones)

    def features(self, features: Any) -> Table:
        table = self._table(features)
        if table.matrix.shape[0] != self.size or not table.matrix.shape[1]:
            hint = " Transpose it, or write A @ p." if table.matrix.shape[1] == self.size else ""
            raise ModelError(
                f"The features have shape {table.matrix.shape}, but they need a row for each of the "
                f"{self.size:,} points and at least one column.{hint}"
            )
        if table.labels and len(set(table.labels)) < len(table.labels):
            twice = next(label for label in table.labels if table.labels.count(label) > 1)
            raise ModelError(f"Two features are named {twice!r}. Drop or rename one.")
        require_finite(table.matrix, "The features", table.labels, self.index)
        return table

    def _table(self, features: Any) -> Table:
        if callable(features):
            return self._table(self._called(features))
        if isinstance(features, str):
            features = self.column(features)
        if isinstance(features, list | tuple) and features and self._are_names(features):
            return self._joined([(name, self.column(name)) for name in features])
        if isinstance(features, Mapping | pd.DataFrame):
            return self._joined(list(features.items()))
        if isinstance(features, pd.Series | pd.Categorical) or np.asarray(features).dtype.kind in "US":
            name = getattr(features, "name", None)
            table = self._joined([("t" if name is None else name, features)])
            return table._replace(scalar=table.labels in (("t",), (name,)))
        matrix = numbers(features, "The features")
        if matrix.ndim not in (1, 2):
            raise ModelError(f"The features have shape {matrix.shape}. Give a vector, or a row for each point.")
        return Table(matrix.reshape(-1, 1), None, True) if matrix.ndim == 1 else Table(matrix, None)

    def _are_names(self, items: Any) -> bool:
        if not all(isinstance(item, str) for item in items):
            return False
        return len(items) != self.size or isinstance(self.points, pd.DataFrame) and items[0] in self.points

    def _called(self, function: Any) -> Any:
        with np.errstate(all="ignore"):
            values = function(np.arange(self.size) if self.points is None else self.points)
        return np.column_stack(np.broadcast_arrays(*values)) if are_columns(values, self.size) else values

    def _joined(self, columns: list[tuple[Any, Any]]) -> Table:
        blocks, labels = [], []
        for name, values in columns:
            values = self.column(values) if isinstance(values, str) else values
            block, names = self._encoded(name, self._called(values) if callable(values) else values)
            blocks.append(block)
            labels += names
        if not blocks:
            raise ModelError("There are no features. Give at least one.")
        return Table(side_by_side(blocks), tuple(labels))

    def _encoded(self, name: Any, values: Any) -> tuple[Any, list[Any]]:
        """A numeric column as it is, and any other as one indicator per level."""
        if np.shape(values) != (self.size,):
            raise ModelError(
                f"The feature {name!r} has shape {np.shape(values)}. Give it {self.size:,} values."
            )
        column = self.aligned(values, f"the feature {name!r}").infer_objects()
        if pd.api.types.is_numeric_dtype(column):
            return numbers(column, f"The feature {name!r}")[:, None], [name]
        if column.dtype.kind in "mM":
            raise ModelError(
                f"The feature {name!r} holds times. Turn them into numbers, or into a Categorical."
            )
        if column.dtype == object and len({isinstance(v, str) for v in column.dropna()}) > 1:
            row = int(np.argmax([isinstance(v, str) for v in column]))
            raise ModelError(
                f"The feature {name!r} mixes numbers with text, such as {column.iloc[row]!r} in row {row}. "
                "Mend that cell, or declare the column a pandas Categorical."
            )
        levels = pd.Categorical(column)
        if np.any(levels.codes < 0):
            row = int(np.argmax(levels.codes < 0))
            raise ModelError(f"The feature {name!r} is missing in row {row}. Drop that row or give it a level.")
        entries = np.ones(self.size), levels.codes, np.arange(self.size + 1)
        indicators = sparse.csr_array(entries, shape=(self.size, len(levels.categories)))
        return indicators, [f"{name}={level}" for level in levels.categories]

    def aligned(self, column: Any, what: str) -> pd.Series:
        """A value for each point, in their order. A Series is matched by its index."""
        if not isinstance(column, pd.Series):
            return pd.Series(column)
        if self.index is None or column.index.equals(self.index):
            return column
        if self.index.is_unique and column.index.is_unique and column.index.isin(self.index).all():
            return column.reindex(self.index)
        if column.index.equals(pd.RangeIndex(self.size)) and not pd.api.types.is_integer_dtype(self.index):
            return column
        raise ModelError(
            f"The rows of {what} are labelled otherwise than the points. "
            "Give them the same index, or pass a plain array to match by position."
        )
