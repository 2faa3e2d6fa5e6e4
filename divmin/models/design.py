"""A model's data: the features of its inputs, the same features of new inputs, and its labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.errors import ModelError, listing
from divmin.expressions import Array, Data, Features, Ones
from divmin.kernels import Factor, factor
from divmin.kernels.gram import Kernel, points
from divmin.language import inputs
from divmin.language.conditional import distinct
from divmin.language.features import DATES_AS_INPUTS, FeatureMap, columns_of, require_no_dates
from divmin.language.sources import ColumnNamed, Itself, NamedColumns, Source, Values
from divmin.language.support import Support
from divmin.tables.aliases import ColumnLike, DenseOrSparse, Label, TableLike
from divmin.tables.columns import Column
from divmin.tables.frames import as_pandas

# A column whose mean is this many times its range is centred, since its digits would cancel.
FAR_FROM_ZERO = 1e3


@dataclass(frozen=True, eq=False)
class Design:
    """The inputs xᵢ as the rows of a matrix, and the factor of their Gram matrix if there is a kernel.

    Attributes:
        psi: makes the matrix of any inputs. A text column of theirs has a feature for each of its levels.
        rounding: how uncertain each k(xᵢ, xᵢ) is, if the factor stands for the kernel exactly.
        centre: what has been subtracted from each row of the matrix, if anything.
    """

    support: Support
    matrix: DenseOrSparse
    psi: FeatureMap
    factor: Factor | None = None
    rounding: Array | None = None
    centre: Array | None = None

    @staticmethod
    def of(X: TableLike, kernel: Kernel | None = None) -> Design:
        """The design of a model's inputs X, which are checked here."""
        rows = _rows(X)
        values = Itself()(rows)
        columns = columns_of(values) or {}
        for name, column in columns.items():
            if isinstance(column, Column) and column.may_be_codes:
                raise ModelError(
                    f"The column {name!r} holds whole numbers as text. If they are amounts, convert it with "
                    'pandas.to_numeric. If they are codes, convert it with .astype("category").'
                )
        require_no_dates(columns, DATES_AS_INPUTS)
        source = _FittedColumns(tuple(columns) if isinstance(values, dict) else ())
        psi, matrix = FeatureMap.fitted(source, rows, values)
        support = Support(rows.size, index=rows.index)
        if kernel is None:
            return Design(support, matrix, psi)
        L = factor(kernel, matrix)
        return Design(support, matrix, psi, L, None if isinstance(kernel, Factor) else L.rounding)

    @property
    def names(self) -> tuple[Label, ...] | None:
        """The names of the matrix's columns, if they have any."""
        return self.psi.labels

    def centred(self) -> Design:
        """The design with its far columns centred. That changes only a free intercept."""
        if self.factor or sparse.issparse(self.matrix):
            return self
        means, spreads = self.matrix.mean(axis=0), np.ptp(self.matrix, axis=0)
        is_far = (spreads > 0) & (abs(means) > FAR_FROM_ZERO * spreads)
        if not is_far.any():
            return self
        centre = np.where(is_far, means, 0.0)
        return replace(self, matrix=self.matrix - centre, centre=centre)

    @property
    def size(self) -> int:
        return self.support.size

    @property
    def is_cut(self) -> bool:
        """Whether the factor stands for a kernel that may have further directions, below its rounding."""
        return self.factor is not None and self.rounding is not None and self.factor.is_cut_on(self.matrix)

    @cached_property
    def features(self) -> Features:
        """The rows xᵢ, or k(xᵢ, ·)."""
        return self.factor.features if self.factor else Features(inputs.borrowed("x", self.matrix))

    @cached_property
    def ones(self) -> Ones:
        return Ones.of(self.size)

    @property
    def note(self) -> str:
        """What the user should know of how the features differ from the inputs, or ""."""
        if self.centre is not None:
            moved = listing(self.names[j] if self.names else j for j in np.flatnonzero(self.centre))
            return f"Features that lie far from 0 are centred in xᵢ, and w₀ is their intercept: {moved}."
        return self.factor.note if self.factor else ""

    def at(self, X: TableLike, unseen_allowed: bool = False) -> DenseOrSparse:
        """The features of new inputs. The columns of a DataFrame are matched by name."""
        matrix = self.psi(_rows(X), unseen_allowed)
        if self.centre is not None:
            return points(matrix) - self.centre
        return self.factor.embed(matrix) if self.factor else matrix

    def labels(self, y: ColumnLike, most: int | None = None) -> tuple[pd.Index, Array]:
        """The classes in sorted order, and each input's place among them."""
        column = outcomes(y, self.support)
        classes = pd.factorize(distinct(column), sort=True)[1]
        if most and len(classes) > most:
            raise ModelError(
                f"This model takes {most} classes, but y has {len(classes):,}: {listing(classes)}. "
                "Fit one class against the rest, or use dm.models.logistic."
            )
        if classes.dtype.kind == "f" and len(classes) > max(2, self.size / 2) and np.any(classes % 1):
            raise ModelError("y holds measurements, not classes. Bin it, or use a regression model.")
        return classes, classes.get_indexer(column)

    def responses(self, y: ColumnLike, what: str = "y") -> Array:
        """A finite number for each input, in their order."""
        return inputs.vector(outcomes(y, self.support, what).to_numpy(), self.size, what, self.support.index)

    def weights(self, sample_weight: ColumnLike | None) -> Data | None:
        """ω, the number of times that each input counts."""
        if sample_weight is None:
            return None
        values = self.responses(sample_weight, "sample_weight")
        inputs.require(values > 0, values, "sample_weight", "Give a positive weight, or drop that row.")
        return Data("ω", values)


@dataclass(frozen=True)
class _FittedColumns(Source):
    """The inputs themselves. Of a frame, these are the columns that the model was fitted with."""

    columns: tuple[Label, ...]

    def __call__(self, support: Support) -> Values:
        if self.columns and isinstance(support.points, pd.DataFrame):
            return NamedColumns({name: ColumnNamed(name) for name in self.columns})(support)
        return Itself()(support)


def _rows(X: TableLike) -> Support:
    given = as_pandas(X)
    if not np.iterable(given) or isinstance(given, str | dict | Iterator) or not (size := inputs.height(given)):
        raise ModelError("X must be an array, a sparse matrix or a DataFrame, with a row for each input.")
    return Support(size, given, X.index if isinstance(X, pd.DataFrame | pd.Series) else None)


def outcomes(y: ColumnLike, rows: Support | TableLike, what: str = "y") -> pd.Series:
    """A value for each of the inputs, in their order."""
    support = rows if isinstance(rows, Support) else _rows(rows)
    values = as_pandas(y)
    if values is not y:  # The rows of other libraries have no labels, and are matched by position.
        values = values.to_numpy()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    shape = np.shape(values)
    if shape not in ((support.size,), (support.size, 1)):
        raise ModelError(f"{what} has shape {shape}. Give one value for each of the {support.size:,} rows.")
    return support.observed(values if len(shape) == 1 else np.ravel(values), what)


def positive(value: float, name: str) -> Data:
    """A positive number that keeps its name in print."""
    if (number := inputs.scalar(value, name)) <= 0:
        raise ModelError(f"{name} is {number:g}. Give a positive number.")
    return Data(name, np.array(number))


def factor_or_none(C: float, name: str = "C") -> Data | None:
    """C, or None where it is ∞ and so turns a penalty into a constraint."""
    return None if np.isscalar(C) and np.inf == C else positive(C, name)
