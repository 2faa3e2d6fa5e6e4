"""A model's data: the features of its inputs, the same features of new inputs, and its labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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
from divmin.language.sources import ColumnNamed, Itself, Named, Source, Values
from divmin.language.support import Support
from divmin.tables.columns import Column
from divmin.tables.frames import as_pandas, is_labelled

# A column whose mean is this many times its range is centred, since its digits would cancel.
FAR = 1e3


@dataclass(frozen=True, eq=False)
class Design:
    """The inputs xᵢ as the rows of a matrix, and the factor of their Gram matrix if there is a kernel.

    Attributes:
        psi: makes the matrix of any inputs. A text column of theirs has a feature for each of its levels.
        rounding: how uncertain each k(xᵢ, xᵢ) is, if the factor stands for the kernel exactly.
        centre: what has been subtracted from each row of the matrix, if anything.
    """

    support: Support
    matrix: Any
    psi: FeatureMap
    factor: Factor | None = None
    rounding: Array | None = None
    centre: Array | None = None

    @staticmethod
    def of(X: Any, kernel: Kernel | None = None) -> Design:
        rows = _rows(X)
        values = Itself()(rows)
        for name, column in (columns := columns_of(values) or {}).items():
            if isinstance(column, Column) and column.may_be_codes:
                raise ModelError(
                    f"The column {name!r} holds whole numbers as text. If they are amounts, convert it with "
                    'pandas.to_numeric. If they are codes, convert it with .astype("category").'
                )
        require_no_dates(columns, DATES_AS_INPUTS)
        psi, matrix = FeatureMap.fitted(
            _FittedColumns(tuple(columns) if isinstance(values, dict) else ()), rows, values
        )
        support = Support(rows.size, index=rows.index)
        if kernel is None:
            return Design(support, matrix, psi)
        L = factor(kernel, matrix)
        return Design(support, matrix, psi, L, None if isinstance(kernel, Factor) else L.rounding)

    @property
    def names(self) -> tuple[Any, ...] | None:
        """Those of the matrix's columns."""
        return self.psi.labels

    def centred(self) -> Design:
        """With columns that lie far from 0 moved there, which changes nothing but a free intercept."""
        if self.factor or sparse.issparse(self.matrix):
            return self
        means, spreads = self.matrix.mean(axis=0), np.ptp(self.matrix, axis=0)
        if not np.any(far := (spreads > 0) & (abs(means) > FAR * spreads)):
            return self
        return replace(self, matrix=self.matrix - far * means, centre=far * means)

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
        if self.centre is not None:
            moved = listing(self.names[j] if self.names else j for j in np.flatnonzero(self.centre))
            return f"Features that lie far from 0 are centred in xᵢ, and w₀ is their intercept: {moved}."
        return self.factor.note if self.factor else ""

    def at(self, X: Any, unseen_allowed: bool = False) -> Any:
        """The features of new inputs. The columns of a DataFrame are matched by name."""
        matrix = self.psi(_rows(X), unseen_allowed)
        if self.centre is not None:
            return points(matrix) - self.centre
        return self.factor.embed(matrix) if self.factor else matrix

    def labels(self, y: Any, most: int | None = None) -> tuple[pd.Index, Array]:
        """The classes in sorted order, and each input's place among them."""
        column = self.column(y)
        classes = pd.factorize(distinct(column), sort=True)[1]
        if most and len(classes) > most:
            raise ModelError(
                f"This model takes {most} classes, but y has {len(classes):,}: {listing(classes)}. "
                "Fit one class against the rest, or use dm.models.logistic."
            )
        if classes.dtype.kind == "f" and len(classes) > max(2, self.size / 2) and np.any(classes % 1):
            raise ModelError("y holds measurements, not classes. Bin it, or use a regression model.")
        return classes, classes.get_indexer(column)

    def responses(self, y: Any, what: str = "y") -> Array:
        return inputs.vector(self.column(y, what).to_numpy(), self.size, what, self.support.index)

    def weights(self, sample_weight: Any) -> Data | None:
        """ω, the number of times that each input counts."""
        if sample_weight is None:
            return None
        values = self.responses(sample_weight, "sample_weight")
        inputs.require(values > 0, values, "sample_weight", "Give a positive weight, or drop that row.")
        return Data("ω", values)

    def column(self, y: Any, what: str = "y") -> pd.Series:
        """A value for each input, in their order."""
        return outcomes(y, self.support, what)


@dataclass(frozen=True)
class _FittedColumns(Source):
    """The inputs themselves. Of a frame, these are the columns that the model was fitted with."""

    columns: tuple[Any, ...]

    def __call__(self, support: Support) -> Values:
        if self.columns and isinstance(support.points, pd.DataFrame):
            return Named({name: ColumnNamed(name) for name in self.columns})(support)
        return Itself()(support)


def _rows(X: Any) -> Support:
    given = as_pandas(X)
    if not np.iterable(given) or isinstance(given, str | dict | Iterator) or not (size := inputs.height(given)):
        raise ModelError("X must be an array, a sparse matrix or a DataFrame, with a row for each input.")
    return Support(size, given, X.index if is_labelled(X) else None)


def outcomes(y: Any, rows: Support | Any, what: str = "y") -> pd.Series:
    """A value for each of the inputs, in their order."""
    support = rows if isinstance(rows, Support) else _rows(rows)
    y = y if is_labelled(y) or as_pandas(y) is y else as_pandas(y).to_numpy()
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    if np.shape(y) not in ((support.size,), (support.size, 1)):
        raise ModelError(
            f"{what} has shape {np.shape(y)}. Give one value for each of the {support.size:,} rows."
        )
    return support.observed(y if np.ndim(y) == 1 else np.ravel(y), what)


def positive(value: Any, name: str) -> Data:
    """A positive number that keeps its name in print."""
    if (number := inputs.scalar(value, name)) <= 0:
        raise ModelError(f"{name} is {number:g}. Give a positive number.")
    return Data(name, np.array(number))


def factor_or_none(C: Any, name: str = "C") -> Data | None:
    """C, or None where it is ∞ and so turns a penalty into a constraint."""
    return None if np.isscalar(C) and np.inf == C else positive(C, name)
