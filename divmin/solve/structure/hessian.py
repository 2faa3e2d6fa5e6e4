"""A positive semidefinite matrix such as A W Aᵀ, either written out or known only by its products."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from divmin.deadline import checkpoint
from divmin.expressions import Array
from divmin.solve.structure.units import EPSILON, TINY

MOST_PRODUCTS = 300  # Conjugate gradients that need more are better restarted at the next Newton step.
FEW_ROWS = 60  # Up to here an eigendecomposition is so cheap that no ridge is added to avoid it.
LEAST_PIVOT = 1e-12  # Below it, a Cholesky factor of a matrix with unit diagonal keeps under four digits.


@dataclass(frozen=True, eq=False)
class DenseHessian:
    """H, written out. Systems are solved by Cholesky's method."""

    matrix: Array

    def __matmul__(self, v: Array) -> Array:
        return self.matrix @ v

    @property
    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.matrix).all())

    def scaled(self, scale: Array, extra: Array) -> DenseHessian:
        """S H S + diag(extra), for S = diag(scale)."""
        return DenseHessian(self.matrix * np.outer(scale, scale) + np.diag(extra))

    def solve(self, g: Array, ridge: float = 0.0) -> Array:
        """H⁻¹g. The ridge is added once H has a unit diagonal, and eigenvalues are kept above rounding."""
        if not g.any():
            return np.zeros_like(g)
        size = np.sqrt(np.maximum(self.diagonal, TINY))
        equilibrated = self.matrix / np.outer(size, size)
        is_large = g.size > FEW_ROWS
        equilibrated.flat[:: g.size + 1] += max(ridge, EPSILON * g.size) if is_large else ridge
        root, failed = lapack.dpotrf(equilibrated)
        if not failed and (is_large or root.diagonal().min() ** 2 > LEAST_PIVOT):
            return lapack.dpotrs(root, g / size)[0] / size
        values, vectors = np.linalg.eigh(equilibrated)
        return vectors @ (vectors.T @ (g / size) / np.maximum(values, 4 * EPSILON)) / size


@dataclass(frozen=True, eq=False)
class HessianOperator:
    """H, by its product with a vector. Systems are solved by conjugate gradients.

    Attributes:
        diagonal: an estimate, which serves as the preconditioner.
        accuracy: the relative residual at which a system counts as solved.
    """

    product: Callable[[Array], Array]
    diagonal: Array
    accuracy: float

    def __matmul__(self, v: Array) -> Array:
        checkpoint()
        return self.product(v)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.diagonal).all())

    def scaled(self, scale: Array, extra: Array) -> HessianOperator:
        """S H S + diag(extra), for S = diag(scale)."""

        def product(v: Array) -> Array:
            return scale * self.product(scale * v) + extra * v

        return HessianOperator(product, self.diagonal * scale**2 + extra, self.accuracy)

    def solve(self, g: Array, ridge: float = 0.0) -> Array:
        """H⁻¹g. A ridge that does not show at this accuracy keeps the steps finite if H is singular."""
        if not g.any():
            return np.zeros_like(g)
        size = np.sqrt(np.maximum(self.diagonal, TINY))
        ridge = max(ridge, self.accuracy**2 / 10, LEAST_PIVOT)
        equilibrated = LinearOperator(
            (g.size, g.size), lambda v: self.product(v / size) / size + ridge * v, dtype=float
        )
        return cg(equilibrated, g / size, rtol=self.accuracy, maxiter=MOST_PRODUCTS)[0] / size


Hessian: TypeAlias = DenseHessian | HessianOperator
