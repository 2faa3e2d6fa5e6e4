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
from divmin.kernels import Factor, factor
from divmin.kernels.gram import Kernel, points
from divmin.language import inputs
from divmin.language.conditional import distinct
from divmin.language.features import Support
from divmin.linear import Features, Ones
from divmin.symbols import Array, Data

FAR = 1e3


@dataclass(frozen=True, eq=False)
class Design:
    """The inputs xᵢ as the rows of a matrix, and the factor of their Gram matrix if there is a kernel.

    Attributes:
        names: those of the matrix's columns. A text column of the inputs has one for each of its levels.
        columns: those of the DataFrame in which the inputs came.
        rounding: how uncertain each k(xᵢ, xᵢ) is, if the factor stands for the kernel exactly.
        centre: what has been subtracted from each row of the matrix, if anything.
    """

    support: Support
    matrix: Any
    names: tuple[Any, ...] | None
    columns: pd.Index | None
    factor: Factor | None = None
    rounding: Array | None = None
    centre: Array | None = None

    @staticmethod
    def of(X: Any, kernel: Kernel | None = None) -> Design:
        if not np.iterable(X) or isinstance(X, str | dict | Iterator) or not (size := inputs.height(X)):
            raise ModelError("X must be an array, a sparse matrix or a DataFrame, with a row for each input.")
        support = Support(size, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None)
        matrix, names, _ = support.features(X)
        columns = X.columns if isinstance(X, pd.DataFrame) else None
        if kernel is None:
            return Design(support, matrix, names, columns)
        L = factor(kernel, matrix)
        return Design(support, matrix, names, columns, L, None if isinstance(kernel, Factor) else L._rounding)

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

    @cached_property
    def features(self) -> Features:
        """The rows xᵢ, or k(xᵢ, ·)."""
        return self.factor._features if self.factor else Features(Data("x", self.matrix))

    @cached_property
    def ones(self) -> Ones:
        return Ones.of(self.size)

    @property
    def note(self) -> str:
        if self.centre is not None:
            moved = listing(self.names[j] if self.names else j for j in np.flatnonzero(self.centre))
            return f"Features that lie far from 0 are centred in xᵢ, and w₀ is their intercept: {moved}."
        return self.factor._note if self.factor else ""

    def at(self, X: Any, unseen_allowed: bool = False) -> Any:
        """The features of new inputs. The columns of a DataFrame are matched by name."""
        if self.columns is not None and isinstance(X, pd.DataFrame):
            X = pd.concat([Support.of(X).column(name) for name in self.columns], axis=1)
        new = Design.of(X)
        named = self.names and new.names and (self.columns is None) == (new.columns is None)
        matrix = (
            self._by_name(new, unseen_allowed)
            if named and (self.columns is not None or self._has_levels)
            else new.matrix
        )
        if matrix.shape[1] != (width := self.matrix.shape[1]):
            hint = " One input alone is [x]." if matrix.shape == (width, 1) else ""
            raise ModelError(f"The model has {width} features, but these inputs have {matrix.shape[1]}.{hint}")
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

    def column(self, y: Any, what: str = "y") -> pd.Series:
        """A value for each input, in their order."""
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
        if np.shape(y) not in ((self.size,), (self.size, 1)):
            raise ModelError(
                f"{what} has shape {np.shape(y)}. Give one value for each of the {self.size:,} rows."
            )
        return self.support.aligned(y if np.ndim(y) == 1 else np.ravel(y), what)

    @property
    def _has_levels(self) -> bool:
        return len(self.names or ()) > 1

    def _by_name(self, new: Design, unseen_allowed: bool) -> Any:
        """The columns in this design's order, with 0 for each level that the new inputs lack."""
        places = pd.Index(self.names).get_indexer(pd.Index(new.names))
        unseen = [name for name, place in zip(new.names or (), places, strict=True) if place < 0]
        if unseen and not unseen_allowed:
            raise ModelError(
                f"The model was fitted without {listing(unseen)}. Drop those rows, or fit it again."
            )
        shape = len(places), self.matrix.shape[1]
        return new.matrix @ sparse.csr_array(
            (1.0 * (places >= 0), places.clip(0), np.arange(len(places) + 1)), shape
        )


def positive(value: Any, name: str) -> Data:
    """A positive number that keeps its name in print."""
    if (number := inputs.scalar(value, name)) <= 0:
        raise ModelError(f"{name} is {number:g}. Give a positive number.")
    return Data(name, np.array(number))


def price(C: Any, name: str = "C") -> Data | None:
    """C, or None where it is ∞ and so turns a penalty into a constraint."""
    return None if np.isscalar(C) and np.inf == C else positive(C, name)
