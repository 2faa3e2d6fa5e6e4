"""The points that carry the weights, and values that are given for each of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean
from divmin.expressions import Array
from divmin.language.inputs import vector
from divmin.tables.aliases import ByLabel, ColumnLike, Label, PerEntry, TableLike
from divmin.tables.columns import Column
from divmin.tables.frames import as_pandas, is_labelled, is_numbered
from divmin.tables.snapshots import COPIED_BELOW

# The points as they are held, with a row for each.
Points: TypeAlias = Array | pd.Series | pd.DataFrame
# A number for each point, as the user gets it back: with the labels of the points if they have any.
LabelledValues: TypeAlias = Array | pd.Series


class Support:
    """Some points, and their labels if they have any. Without ``points``, a point is its position."""

    def __init__(self, size: int, points: Points | None = None, index: pd.Index | None = None) -> None:
        self.size, self._points, self.index = size, points, index
        self._last_order: pd.Index | None = None

    @staticmethod
    def of(support: int | TableLike) -> Support:
        given = as_pandas(support)
        if isinstance(given, int | np.integer) and not isinstance(given, bool):
            made = Support(int(given))
        elif is_labelled(given):
            index = given.index if is_labelled(support) else None
            made = Support(len(given), given.copy(deep=given.size < COPIED_BELOW), index)
        elif isinstance(given, str | Mapping | set | frozenset) or not np.iterable(given):
            raise ModelError(
                f"The support is a {type(given).__name__}. Give a count, a sequence, an array or a DataFrame."
            )
        else:
            points = np.asarray(given if isinstance(given, np.ndarray) else list(given))
            named = points.ndim == 1 and points.dtype.kind in "OUS"
            points = points.copy() if points.size < COPIED_BELOW else points
            made = Support(len(points), points, pd.Index(points) if named else None)
        if made.size < 1:
            raise ModelError("The support is empty. Give at least one point.")
        return made

    @property
    def points(self) -> Any:
        """What a function of the points is given."""
        return np.arange(self.size) if self._points is None else self._points

    @property
    def has_points(self) -> bool:
        return self._points is not None

    def take(self, rows: Array) -> Support:
        return Support(
            rows.size, self.points.take(rows, axis=0), None if self.index is None else self.index[rows]
        )

    def others(self, points: TableLike | Support) -> Support:
        """New points, given in the form that these were."""
        if isinstance(points, Support):
            return points
        return Support.of(np.ravel(points) if np.isscalar(points) else points)

    def has_column(self, name: Label) -> bool:
        return isinstance(self._points, pd.DataFrame) and name in self._points.columns

    def column(self, name: Label) -> Column:
        if not isinstance(self._points, pd.DataFrame):
            raise ModelError(f"{name!r} names a column, but the points have none. Give them as a DataFrame.")
        if not self.has_column(name):
            raise ModelError(f"The points have no column {name!r}. {did_you_mean(name, self._points.columns)}")
        if isinstance(values := self._points[name], pd.DataFrame):
            raise ModelError(f"The points have two columns named {name!r}. Rename one.")
        return Column(name, values)

    def place(self, row: int) -> str:
        """What a message calls this row."""
        return f"row {row}"

    def per_point(self, value: PerEntry, what: str, infinite: bool = False) -> Array:
        """A number, a number for each point, or the name of a column that holds them."""
        if isinstance(value, str):
            value, what = self.column(value).numbers(), f"{what} {value!r}"
        labels = self.index
        if labels is None and isinstance(value, Mapping | pd.Series):
            if self._are_points(value):
                labels = pd.Index(self._points)
            elif isinstance(value, pd.Series) and _is_in_order(value.index):
                value = self.aligned(value, what.lower()).reset_index(drop=True)
        return vector(value, self.size, what, labels, infinite)

    def labelled(self, values: Array, name: str) -> LabelledValues:
        return values.copy() if self.index is None else pd.Series(values, self.index, name=name, copy=True)

    def aligned(self, column: ColumnLike, what: str) -> pd.Series:
        """A value for each point, in their order. A Series is matched by its index."""
        if not isinstance(column, pd.Series):
            return pd.Series(as_pandas(column), copy=True)
        if self.index is None:
            if self._are_points(column):
                return column.reindex(self._points)
            self._require_one_order(column.index, what)
            return column
        if column.index.equals(self.index):
            return column
        if _are_alike(column.index, self.index):
            return column.reindex(self.index)
        if is_numbered(column.index) and not pd.api.types.is_integer_dtype(self.index):
            return column
        raise ModelError(
            f"The rows of {what} are labelled otherwise than the points. "
            "Give them the same index, or pass a plain array to match by position."
        )

    def observed(self, column: ColumnLike, what: str) -> pd.Series:
        """As ``aligned``, for the outcomes of inputs, which are often shuffled or rebuilt apart from them."""
        if isinstance(column, pd.Series) and self.index is not None:
            is_one_numbered = is_numbered(column.index) != is_numbered(self.index)
            if is_one_numbered and _are_alike(column.index, self.index):
                raise ModelError(
                    f"The index of {what} is in another order than that of the inputs, and one of the two is "
                    "only 0, 1, 2, …, as a frame's is when it is made anew. To match by position, pass "
                    "y.to_numpy(). To match by index, pass y.loc[X.index]."
                )
        if self.index is None:
            return pd.Series(as_pandas(column), copy=True)
        return self.aligned(column, what)

    def _are_points(self, value: ByLabel) -> bool:
        """Whether the labels are the points themselves, as the faces of a die may label its prior."""
        if not isinstance(self._points, np.ndarray) or self._points.ndim != 1:
            return False
        if isinstance(value, Mapping):
            return True
        return not is_numbered(value.index) and _are_alike(value.index, pd.Index(self._points))

    def _require_one_order(self, index: pd.Index, what: str) -> None:
        """Points without labels take rows by position, which is right only if all come in one order."""
        last = self._last_order
        if last is not None and not index.equals(last) and _are_alike(index, last):
            raise ModelError(
                f"The labels of {what} are in another order than those given before, and the points have no "
                "labels to match them with. Make the support a DataFrame, or pass a plain array."
            )
        self._last_order = index


def _are_alike(first: pd.Index, second: pd.Index) -> bool:
    """Whether they hold the same labels, once each."""
    return len(first) == len(second) and first.is_unique and second.is_unique and bool(first.isin(second).all())


def _is_in_order(index: pd.Index) -> bool:
    """Whether these are row numbers or dates that only rise, as they do after rows are filtered out."""
    return index.dtype.kind in "iuM" and index.is_monotonic_increasing
