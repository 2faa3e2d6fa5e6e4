"""Which combinations of some rows no x can change, and how far x must move to change the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from divmin.expressions import Array

RESOLVED = 1e-6  # Eigenvalues of a Gram matrix above this share of the largest have ten right digits.
MOST_PRODUCTS = 400  # For one run of LSQR. Rows that need more are left unsettled.
MOST_REDUNDANCIES = 10  # Each costs a run of LSQR.
MOST_CONDITION = 1e8  # Beyond this, LSQR cannot tell a small singular value from 0.
LSQR_ACCURACY = {"atol": 1e-17, "btol": 3e-15}  # LSQR is to go on until the residual is rounding.
ROUNDING = 1e-15  # A vector whose image is this share of it is null as it stands.
NULL = 1e-12  # The same for one that LSQR has stripped, with the error of that run.
NULL_ENTRY = 1e-8  # Smaller entries of a stripped vector are that error too.
NEW_DIRECTION = 1e-7  # The share of a null vector that must lie outside the span of those found before.
LARGE_REMAINDER = 0.1  # A remainder above this share of the vector is accurate relative to its own size.


class Spectrum(NamedTuple):
    """Orthonormal directions of rows in their units: those that x can move, by how much, and the rest."""

    moved: Array
    singular_values: Array
    null: Array

    @staticmethod
    def of(gram: Array, directions: Array, rounding: Array, gram_along: Callable[[Array], Array]) -> Spectrum:
        """From the Gram matrix of some directions. Small values are found again from the projected features."""
        moved, values = [directions[:, :0]], [np.zeros(0)]
        while directions.shape[1]:
            squares, vectors = np.linalg.eigh(gram)
            directions, sizes = directions @ vectors, np.sqrt(abs(squares))
            real = sizes > abs(directions.T) @ rounding
            is_first = len(moved) == 1
            largest = max(squares.max(), 1) if is_first else squares.max()
            settled = real & (squares >= RESOLVED * largest)
            moved.append(directions[:, settled])
            values.append(sizes[settled])
            directions = directions[:, ~settled]
            if not directions.size or len(moved) > 2 and not settled.any():
                break
            gram = gram_along(directions)
        return Spectrum(np.hstack(moved), np.concatenate(values), directions)

    @property
    def is_settled(self) -> bool:
        return True

    @property
    def null_basis(self) -> Array:
        return self.null

    def null_part(self, y: Array) -> Array:
        """The nearest multipliers whose scores are all 0."""
        return self.null @ (self.null.T @ y)

    def mismatch(self, residual: Array) -> Array:
        """Multipliers with no scores, which price the part of a residual that no x can change."""
        return self.null_part(residual)

    def repair(self, residual: Array, noise: Array) -> float:
        """‖W^(−½)Δx‖ for the least Δx that cancels a residual known up to the noise; ∞ if there is none."""
        if not np.all(abs(self.null.T @ residual) <= abs(self.null.T) @ noise):
            return np.inf
        sizes = abs(self.moved.T @ residual) + abs(self.moved.T) @ noise
        return float(np.linalg.norm(sizes / self.singular_values))


@dataclass(frozen=True, eq=False)
class IterativeRank:
    """What a ``Spectrum`` tells, for thousands of rows, from products with M = W^½AᵀS alone.

    S = diag(``scale``) gives M columns of length at most 1. LSQR strips a random vector of its part in the
    range of Mᵀ. What is left is a redundancy. The run's Ritz values θ bound the least singular value σ that
    is not 0: its residual polynomial Π(1 − σ²/θ) is above 1 − σ² Σ 1/θ, so it would have left a smaller one.
    """

    M: LinearOperator
    scale: Array
    rows: Array

    @property
    def null(self) -> Array:
        """One combination of all the redundancies, or none."""
        rest = self._random[0]
        y = self._spread(rest * self.scale * (abs(rest) > NULL_ENTRY))
        return y[:, None] / np.linalg.norm(y) if y.any() and self.is_settled else np.zeros((y.size, 0))

    @property
    def null_basis(self) -> Array:
        """Orthonormal redundancies: all of them, if there are only a few."""
        found, rng = self.null, np.random.default_rng(1)
        while 0 < found.shape[1] < MOST_REDUNDANCIES:
            y = self.null_part(rng.standard_normal(self.rows.size))
            if np.linalg.norm(rest := y - found @ (found.T @ y)) <= NEW_DIRECTION * np.linalg.norm(y):
                break
            found = np.column_stack([found, rest / np.linalg.norm(rest)])
        return found

    @property
    def is_settled(self) -> bool:
        return bool(np.isfinite(self._random[1]))

    def null_part(self, y: Array) -> Array:
        return self._spread(self._refine(y[self.rows] / self.scale) * self.scale)

    def mismatch(self, residual: Array) -> Array:
        return self._spread(self._refine(residual[self.rows] * self.scale) * self.scale)

    def repair(self, residual: Array, noise: Array) -> float:
        if not np.all(abs(residual) <= noise):
            return np.inf
        return 2 * self._random[1] * float(np.linalg.norm((abs(residual) + noise)[self.rows] * self.scale))

    @cached_property
    def _random(self) -> tuple[Array, float]:
        return self._stripped(np.random.default_rng(0).standard_normal(self.scale.size))

    def _stripped(self, v: Array) -> tuple[Array, float]:
        """The part of v with Mv = 0, and √(Σ 1/θ), which is ∞ if that was not reached."""
        if np.linalg.norm(image := self.M @ v) <= ROUNDING * np.linalg.norm(v):
            return v, 0.0
        run = lsqr(self.M, image, conlim=MOST_CONDITION, iter_lim=MOST_PRODUCTS, **LSQR_ACCURACY)
        rest, (size, condition) = v - run[0], run[5:7]
        is_null = np.linalg.norm(self.M @ rest) <= NULL * np.linalg.norm(v)
        return rest, condition / size if is_null and size else np.inf

    def _refine(self, v: Array) -> Array:
        """A small remainder is stripped again, so that it is null relative to its own size."""
        rest = self._stripped(v)[0]
        share = np.linalg.norm(rest) / (np.linalg.norm(v) or 1)
        if share > LARGE_REMAINDER:
            return rest
        return self._stripped(rest)[0] if share > NULL else np.zeros_like(v)

    def _spread(self, values: Array) -> Array:
        whole = np.zeros(self.rows.size)
        whole[self.rows] = values
        return whole
