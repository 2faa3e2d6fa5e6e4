"""Other data of the same kind. Whatever structure a derivation may have relied on is kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from divmin.crosscheck import accuracy
from divmin.crosscheck.trees import Array

# At full strength a number moves by up to this many powers of ten, and the size of an array by this many.
NUMBER_DECADES, ARRAY_DECADES = 2.5, 1.5
# A sparse matrix with more entries than this, its zeros included, is left as it is.
MOST_DENSE = 10**7
# Exponents are drawn from short lists, since cvxpy rounds any other to a fraction.
ORDERS_BELOW_ONE, ORDERS_ABOVE_ONE = (0.25, 0.5, 0.75), (1.25, 1.5, 2.0, 3.0, 4.0)


@dataclass(frozen=True)
class Draw:
    """One way to draw other data.

    Attributes:
        strength: from 0, which changes nothing, to 1, which draws afresh.
        orders: the keys of the numbers that serve as exponents or counts.
        keeps_signs: whether an array of one sign stays so.
    """

    rng: np.random.Generator
    strength: float = 1.0
    orders: Collection[str] = ()
    keeps_signs: bool = True

    def data(self, data: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
        """The data with these entries drawn again."""
        return {key: self._entry(key, x) if key in keys else x for key, x in data.items()}

    def _entry(self, key: str, x: Any) -> Any:
        if sparse.issparse(x):
            return type(x)(self._array(x.toarray().astype(float))) if np.prod(x.shape) < MOST_DENSE else x
        if not isinstance(x, int | float | np.number | np.ndarray | list | tuple | pd.Series | pd.DataFrame):
            return x
        if isinstance(x, list | tuple) and x and not np.isscalar(x[0]) and not isinstance(x[0], list | tuple):
            return [self._entry(key, each) for each in x]
        try:
            array = np.asarray(x)
        except ValueError:
            return [self._entry(key, each) for each in x]  # type: ignore[union-attr]
        if array.dtype.kind not in "fiu" or not array.size or not np.isfinite(array).all():
            return x
        if not array.shape:
            return self._order(x) if key in self.orders else self._number(float(array))
        drawn = self._array(array.astype(float))
        if isinstance(x, pd.Series | pd.DataFrame):
            return type(x)(drawn, *x.axes)
        return drawn if isinstance(x, np.ndarray) else drawn.tolist()

    def _order(self, x: Any) -> Any:
        if isinstance(x, int | np.integer) and x > 1:
            return max(int(x) + int(self.rng.choice([-1, 1])), 2)
        if x <= 0 or x == 1:
            return x
        return float(self.rng.choice(ORDERS_ABOVE_ONE if x > 1 else ORDERS_BELOW_ONE))

    def _number(self, x: float) -> float:
        size = 10 ** (self.strength * NUMBER_DECADES * self.rng.uniform(-1, 1))
        sign = 1 if self.keeps_signs else self.rng.choice([-1, 1])
        return float(f"{sign * size * (x or 0.1):.3g}")

    def _array(self, A: Array) -> Array:
        """Labels, incidence matrices and orthonormal bases stay. Vectors of all 0 or all 1 are only numbers."""
        is_square = A.ndim == 2 and len(A) == len(A.T) > 1
        tall = A if A.ndim < 2 or len(A) >= len(A.T) else A.T
        is_orthonormal = A.ndim == 2 and np.allclose(tall.T @ tall, np.eye(min(A.shape)))
        is_even = A.ndim == 1 and not np.ptp(A) or not A.any()
        if np.isin(A, (-1, 0, 1)).all() and not is_even or is_orthonormal:
            return A
        if is_square and np.allclose(A, A.T) and A.any():
            return self._symmetric(A)
        drawn = self._entries(A)
        if is_square and np.allclose(A, -A.T):
            return (drawn - drawn.T) / 2 if A.any() else A
        if A.ndim == 2 and (rank := np.linalg.matrix_rank(A)) < min(A.shape) and A.all():
            if A.min() > 0 or A.max() < 0:
                return A * self._factors((len(A), 1)) * self._factors((1, len(A.T)))
            U, s, Vt = np.linalg.svd(drawn, full_matrices=False)
            drawn = U[:, :rank] * s[:rank] @ Vt[:rank]
        if A.ndim == 1 and A.size > 3 and not is_even:
            order = np.sign(np.diff(A))
            drawn = np.sort(drawn)[:: int(order[0])] if abs(order.sum()) == order.size else drawn
        return _normalised_like(A, drawn) if A.any() else drawn

    def _entries(self, A: Array) -> Array:
        """Fresh entries of another size. A matrix keeps its zeros, and an array of one sign keeps that."""
        size = np.sqrt(np.mean(A**2)) or 1.0
        fresh = size * self.rng.standard_t(4, A.shape)
        if self.keeps_signs and (A.min() >= 0 or A.max() <= 0):
            fresh = np.copysign(size, A.sum()) * self._factors(A.shape, 1.0) / 2
        drawn = (1 - self.strength) * A + self.strength * fresh
        if A.ndim > 1 and A.any():
            drawn = np.where(A == 0, 0, drawn)
            for axis in range(A.ndim):  # A column of ones is an intercept.
                drawn = np.where(np.all(A == 1, axis=axis, keepdims=True), np.nan, drawn)
        return np.nan_to_num(drawn * self._size(), nan=1.0)

    def _symmetric(self, A: Array) -> Array:
        """A congruence keeps the rank and the definiteness, and a diagonal one the signs of the entries too."""
        is_laplacian = np.allclose(A.sum(axis=0), 0, atol=accuracy.ALGEBRA * abs(A).max())
        if is_laplacian or np.allclose(A.sum(axis=0), 1):
            return A * self._size() if is_laplacian else A
        eigenvalues = np.linalg.eigvalsh(A)
        is_definite = min(-eigenvalues[0], eigenvalues[-1]) <= accuracy.ALGEBRA * abs(eigenvalues).max()
        if not is_definite:
            drawn = self._entries(A)
            drawn = np.triu(drawn) + np.triu(drawn, 1).T
        else:
            T = np.diag(self._factors((len(A),), self.strength / 2))
            if A.all() and (A.min() < 0 or len(A) < 4):
                T = T + self.strength * self.rng.standard_normal(A.shape) / (2 * np.sqrt(len(A)))
            drawn = self._size() * T @ A @ T.T
            drawn = (drawn + drawn.T) / 2
        if np.allclose(np.diag(A), 1):
            scales = np.sqrt(np.diag(drawn)) if is_definite else np.ones(len(A))
            drawn = drawn / np.outer(scales, scales)
            np.fill_diagonal(drawn, 1)
        return drawn

    def _factors(self, shape: tuple[int, ...], spread: float | None = None) -> Array:
        return np.exp((self.strength if spread is None else spread) * self.rng.standard_normal(shape))

    def _size(self) -> float:
        """Half of the draws keep the size, so that the other data stay in proportion."""
        return float(10 ** (self.rng.integers(2) * self.strength * ARRAY_DECADES * self.rng.uniform(-1, 1)))


def _normalised_like(A: Array, drawn: Array) -> Array:
    """With the sums of 0 or 1, lengths of 1 and deviations of 1 that A has along any axis."""

    def length(B: Array, axis: int | None, keepdims: bool) -> Array:
        return np.sqrt(np.sum(B**2, axis, keepdims=keepdims))

    for _ in range(200 if A.ndim > 1 else 1):  # Rows and columns are scaled in turn, as in Sinkhorn's method.
        before = drawn
        for axis in (*range(A.ndim), None):
            if np.allclose(A.sum(axis), 0, atol=accuracy.ALGEBRA * abs(A).max()):
                drawn = drawn - drawn.mean(axis, keepdims=True)
            for measure in np.sum, np.std, length:
                if np.allclose(measure(A, axis, keepdims=True), 1):
                    drawn = drawn / measure(drawn, axis, keepdims=True)
                    break
        if np.allclose(drawn, before, rtol=accuracy.ROUNDING, atol=0):
            break
    return drawn
