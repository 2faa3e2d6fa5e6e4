"""Where the values of features come from: columns, functions of the points, or arrays that were given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError
from divmin.expressions import LinearMap
from divmin.language.inputs import numbers
from divmin.language.support import Points, Support
from divmin.tables.aliases import Label, TableLike
from divmin.tables.columns import Column, Levels
from divmin.tables.frames import as_pandas
from divmin.tables.snapshots import Snapshot

# Features as a user gives them: a table of values, names of columns, a vectorised function, a kernel's factor,
# a Parameter, or a dict of such by name.
FeaturesLike: TypeAlias = TableLike | Callable[..., object] | Mapping[Any, object] | LinearMap | cp.Expression
ValuesByName: TypeAlias = dict[Any, Column | Levels | np.ndarray]
# Named columns; one column, whose moment is one number; or a vector or a matrix without names.
Values: TypeAlias = ValuesByName | Column | np.ndarray | sparse.csr_array

# Floats hold whole numbers exactly up to here.
_EXACT = 2**53
# A function's values on whole numbers and on floats agree if they differ by no more than this share.
_ROUNDING = 1e-12
_UNNAMED = "t"


class Source(ABC):
    """A way to get the features of points."""

    @abstractmethod
    def __call__(self, support: Support) -> Values: ...

    @property
    def runs_code(self) -> bool:
        """Whether it calls a user's function, which may look at more than one point at a time."""
        return False

    def for_new_points(self) -> Source:
        """Without the values that were given for the support alone."""
        return self


def source_of(features: FeaturesLike, support: Support) -> Source:
    """The source that an argument of ``expect`` stands for."""
    if isinstance(features, Source):
        return features
    if callable(features):
        return UserFunction(Snapshot(features))
    if isinstance(features, str):
        return ColumnNamed(features)
    if isinstance(features, list | tuple) and features and _are_names(features, support):
        return _named([(name, name) for name in features], support)
    if isinstance(features, Mapping | pd.DataFrame):
        return _named(list(features.items()), support)
    if isinstance(frame := as_pandas(features), pd.DataFrame):
        return _named([(name, values.array) for name, values in frame.items()], support)
    if isinstance(features, pd.Series) and _is_a_column(features, support):
        return ColumnNamed(features.name)
    return GivenValues(features)


def _is_a_column(series: pd.Series, support: Support) -> bool:
    return support.has_column(series.name) and series.equals(support.column(series.name).values)


def _are_names(items: Sequence[object], support: Support) -> bool:
    """Whether a list names columns. With a text for each point, it does only if the first is a name."""
    if not all(isinstance(item, str) for item in items):
        return False
    return len(items) != support.size or support.has_column(items[0])


def _named(items: list[tuple[Label, FeaturesLike]], support: Support) -> NamedColumns:
    _require_distinct([name for name, _ in items])
    return NamedColumns({name: source_of(values, support) for name, values in items})


def _require_distinct(names: list[Label]) -> None:
    if (twice := pd.Index(names, tupleize_cols=False).duplicated()).any():
        raise ModelError(f"Two features are named {names[np.argmax(twice)]!r}. Drop or rename one.")


@dataclass(frozen=True)
class ColumnNamed(Source):
    name: Label

    def __call__(self, support: Support) -> Values:
        return support.column(self.name)


@dataclass(frozen=True, eq=False)
class GivenValues(Source):
    """Values for the points of the support, and for no others."""

    values: TableLike | None

    def __call__(self, support: Support) -> Values:
        if self.values is None:
            raise ModelError(
                "Some features were given only as an array of values, so they are not known at new points. "
                "Declare them as columns of the support, or as a function of the points."
            )
        return values_of(self.values, support)

    def for_new_points(self) -> Source:
        return GivenValues(None)


class Itself(Source):
    """The points are their own features, as the inputs of a model are."""

    def __call__(self, support: Support) -> Values:
        return values_of(support.points, support)


@dataclass(frozen=True, eq=False)
class NamedColumns(Source):
    """One column from each source."""

    sources: dict[Label, Source]

    def __call__(self, support: Support) -> Values:
        return {name: _one_column(name, source(support), support) for name, source in self.sources.items()}

    @property
    def runs_code(self) -> bool:
        return any(source.runs_code for source in self.sources.values())

    def for_new_points(self) -> Source:
        return NamedColumns({name: source.for_new_points() for name, source in self.sources.items()})


@dataclass(frozen=True, eq=False)
class UserFunction(Source):
    """A vectorised function. Whole numbers wrap round past their dtype, so it is tried on floats as well."""

    function: Callable[[Any], Any]

    def __call__(self, support: Support) -> Values:
        points = support.points
        if not (whole_columns := _whole_columns(points)):
            return self._at(points, support)
        real = self._tried(_recast(points, whole_columns, float), support)
        if real is None:  # It needs whole numbers, as an index or for their bits.
            return self._at(points, support)
        whole = self._tried(points, support)
        if whole is None or _agree(whole, real):
            return real if whole is None else whole
        # Python's own integers never wrap, so they tell an overflow from a difference such as "1" and "1.0".
        exact = self._tried(_recast(points, whole_columns, object), support)
        return whole if exact is not None and _agree(whole, exact) else _with_numbers_of(real, whole)

    @property
    def runs_code(self) -> bool:
        return True

    def _at(self, points: Points, support: Support) -> Values:
        with np.errstate(all="ignore"):
            return values_of(_stacked(self.function(points), support.size), support)

    def _tried(self, points: Points, support: Support) -> Values | None:
        try:
            return self._at(points, support)
        except Exception:  # It is the user's code, on a dtype that it may not take.
            return None


@dataclass(frozen=True, eq=False)
class Margins(Source):
    """Another source's columns, of which some are taken level by level, alone or crossed with each other."""

    source: Source
    margins: dict[Label, tuple[Label, ...]]

    def __call__(self, support: Support) -> Values:
        return self.of(self.source(support))

    def of(self, values: Values) -> ValuesByName:
        columns = {values.name: values} if isinstance(values, Column) else values
        assert isinstance(columns, dict)
        made: ValuesByName = {}
        for name, column in columns.items():
            uses = {margin: names for margin, names in self.margins.items() if name in names}
            for margin, names in uses.items():
                if margin not in made:
                    made[margin] = reduce(Levels.crossed, (levels_of(columns[each]) for each in names))
            if not uses:
                made[name] = column
        return made

    @property
    def runs_code(self) -> bool:
        return self.source.runs_code

    def for_new_points(self) -> Source:
        return Margins(self.source.for_new_points(), self.margins)


def levels_of(values: Column | Levels | np.ndarray) -> Levels:
    if isinstance(values, Levels):
        return values
    return (values if isinstance(values, Column) else Column("", pd.Series(values))).levels


def values_of(given: Any, support: Support) -> Values:
    """The features of the points, from anything that holds a row for each."""
    converted = as_pandas(given)
    if isinstance(converted, Mapping | pd.DataFrame):
        _require_distinct(list(converted.keys()))
        items = converted.items() if converted is given else ((k, v.array) for k, v in converted.items())
        return {name: _one_column(name, _entry(name, values, support), support) for name, values in items}
    if isinstance(converted, pd.Series | pd.api.extensions.ExtensionArray) or _is_column_of_objects(given):
        name = getattr(converted, "name", None)
        return _column(_UNNAMED if name is None else name, given, support)
    matrix = numbers(given, "The features")
    if matrix.ndim not in (1, 2):
        raise ModelError(f"The features have shape {matrix.shape}. Give a vector, or a row for each point.")
    return matrix


def _entry(name: Label, values: Any, support: Support) -> Values:
    if isinstance(values, str) or callable(values):
        return source_of(values, support)(support)
    return _column(name, values, support)


def _column(name: Label, values: Any, support: Support) -> Column:
    if np.shape(values) != (support.size,):
        raise ModelError(f"The feature {name!r} has shape {np.shape(values)}. Give it {support.size:,} values.")
    return Column(name, support.aligned(values, f"the feature {name!r}"))


def _is_column_of_objects(given: TableLike) -> bool:
    """Whether it is a flat sequence of text, dates or other things that are not plainly numbers."""
    is_flat = isinstance(given, list | tuple) and all(map(pd.api.types.is_scalar, given))
    is_flat = is_flat or (isinstance(given, np.ndarray) and given.ndim == 1)
    return is_flat and np.asarray(given).dtype.kind in "USOMm"


def _stacked(values: Any, size: int) -> Any:
    """A function may give a list of features, some of which are constant, as in [1, t]."""
    is_list = isinstance(values, list | tuple) and {np.shape(each) for each in values} - {()} == {(size,)}
    return np.column_stack(np.broadcast_arrays(*values)) if is_list else values


def _one_column(name: Label, values: Values, support: Support) -> Column | Levels | np.ndarray:
    if isinstance(values, Column):
        return Column(name, values.values) if values.name == _UNNAMED else values
    if isinstance(values, np.ndarray) and values.shape == (support.size,):
        return values
    shape = (support.size, len(values)) if isinstance(values, dict) else values.shape
    raise ModelError(f"The feature {name!r} has shape {shape}. Give it {support.size:,} values.")


def _whole_columns(points: Points) -> list[Label]:
    """The names of the columns of whole numbers that floats can hold. An array is one column."""
    columns = points.items() if isinstance(points, pd.DataFrame) else [(None, points)]
    return [name for name, values in columns if _is_whole(values)]


def _recast(points: Points, names: list[Label], dtype: type) -> Points:
    dtypes: Any = dict.fromkeys(names, dtype) if isinstance(points, pd.DataFrame) else dtype
    return points.astype(dtypes)


def _is_whole(values: Any) -> bool:
    if getattr(values, "dtype", np.dtype(object)).kind not in "iu" or pd.isna(values).all():
        return False
    return int(values.min()) >= -_EXACT and int(values.max()) <= _EXACT


def _agree(first: Any, second: Any) -> bool:
    """Whether their numbers are the same but for rounding. Levels are not compared."""
    if isinstance(first, dict):
        return len(first) == len(second) and all(map(_agree, first.values(), second.values()))
    if _holds_levels(first) or _holds_levels(second) or sparse.issparse(first):
        return True
    a, b = (each.numbers() if isinstance(each, Column) else each for each in (first, second))
    return np.array_equal(a, b) or (a.shape == b.shape and np.allclose(a, b, _ROUNDING, 0, equal_nan=True))


def _holds_levels(values: object) -> bool:
    return isinstance(values, Column) and values.holds_levels


def _with_numbers_of(real: Any, whole: Any) -> Any:
    """Names and levels keep the spelling that they have in whole numbers: 1, and not 1.0."""
    if isinstance(whole, dict) and len(whole) == len(real):
        return {name: _with_numbers_of(a, b) for a, (name, b) in zip(real.values(), whole.items(), strict=True)}
    return whole if _holds_levels(whole) else real
